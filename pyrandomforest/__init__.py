"""R's randomForest for Python.

>>> from pyrandomforest import load_dataset, randomForest, set_seed
>>> set_seed(71)
>>> rf = randomForest("Species ~ .", data=load_dataset("iris"), importance=True)
>>> print(round(rf.err_rate["OOB"].iloc[-1], 8))
0.04666667
"""

import ast
from importlib import import_module, resources
from typing import Any

# A part loads when one of its names is first used, so a plain fit pays for none of the others.
_HOME = {
    name.name: str(statement.module)
    for statement in ast.parse(resources.files(__name__).joinpath("__init__.pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for name in statement.names
}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOME[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
