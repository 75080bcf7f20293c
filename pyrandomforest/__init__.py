"""R's randomForest for Python.

>>> from pyrandomforest import load_dataset, randomForest, set_seed
>>> set_seed(71)
>>> rf = randomForest("Species ~ .", data=load_dataset("iris"), importance=True)
>>> print(round(rf.err_rate["OOB"].iloc[-1], 8))
0.04666667
"""

import lazy_loader

from pyrandomforest import _registry  # noqa: F401
from pyrandomforest._util import VERSION

__version__ = VERSION

# A part loads when one of its names is first used, so a plain fit pays for none of the others.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
