"""The text of a call, for a model's printout."""

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping, Sized
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pyrandomforest._util.arguments import scalar

Parameters = ParamSpec("Parameters")
Model = TypeVar("Model")

_MAX_ITEMS = 10
_DATA = {"x", "y", "data", "xtest", "ytest", "subset", "weights", "strata"}


def _shape(value: Any) -> str:
    if isinstance(value, Mapping) and value:
        return f"<{np.size(next(iter(value.values()))):,} x {len(value):,}>"
    shape: Any = getattr(value, "shape", None)
    if shape is None:
        shape = (len(value),) if isinstance(value, Sized) else ()
    if len(shape) == 1:
        return f"<{shape[0]:,} values>"
    return f"<{' x '.join(f'{size:,}' for size in shape) or type(value).__name__}>"


def _describe(name: str, value: Any) -> str:
    """Show a setting as it is, and data by its shape alone, since the text is saved."""
    if name == "formula":
        return " ".join(str(value).split())
    value = value if name in _DATA or isinstance(value, list) else scalar(value)
    if isinstance(value, str):
        return f'"{value}"'
    if value is None or isinstance(value, numbers.Number | np.bool_):
        return str(value)
    if inspect.isfunction(value):
        return value.__name__
    is_vector = hasattr(value, "__len__") and getattr(value, "ndim", 1) == 1
    if name in _DATA or not is_vector or len(value) > _MAX_ITEMS:
        return _shape(value)
    if hasattr(value, "items"):
        pairs = (f"{_describe('', key)}: {_describe('', item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    return "[" + ", ".join(_describe("", item) for item in value) + "]"


def call_text(function: str, given: Mapping[str, Any]) -> str:
    """Write a call as R echoes it. A formula given as `x` is shown as one, with `y` its data."""
    if isinstance(given.get("x"), str):
        given = {{"x": "formula", "y": "data"}.get(name, name): v for name, v in given.items()}
    names = sorted(given, key=lambda name: (name != "formula", name != "data"))
    return f"{function}({', '.join(f'{name} = {_describe(name, given[name])}' for name in names)})"


def records_call(function: Callable[Parameters, Model]) -> Callable[Parameters, Model]:
    """Set the `call` of the model that a function returns to the arguments that were given."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def recorded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Model:
        model: Any = function(*args, **kwargs)
        model.call = call_text(function.__name__, signature.bind(*args, **kwargs).arguments)
        return model

    return recorded
