"""R's randomForest for Python.

>>> from pyrandomforest import load_dataset, randomForest, set_seed
>>> set_seed(71)
>>> rf = randomForest("Species ~ .", data=load_dataset("iris"), importance=True)
>>> print(round(rf.err_rate["OOB"].iloc[-1], 8))
0.04666667
"""

import lazy_loader

__version__ = "0.2.0"

# A part loads when one of its names is first used, so a plain fit pays for none of the others.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    found = _load(name)
    from pyrandomforest._util.signatures import readable  # It loads NumPy.

    return readable(found)
