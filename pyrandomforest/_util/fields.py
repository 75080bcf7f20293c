"""The fields of a result: read-only, found by R's names, and with the text of its `call`."""

import copy
import functools
import inspect
import numbers
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, dataclass_transform

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import scalar
from pyrandomforest._util.messages import suggestion


def _fields(result: object) -> list[str]:
    return [field for field in dir(result) if not field.startswith("_")]


def _no_field(result: object, name: str) -> str:
    return f"{type(result).__name__} has no field {name!r}.{suggestion(name, _fields(result))}"


def _read_only(result: object, name: str) -> str:
    remedy = "Fit again to change a setting, and keep values of your own in a variable."
    if name == "cutoff":
        remedy = "Pass it when you predict: predict(rf, newdata, cutoff=...)."
    return f"{name} cannot be assigned, since a {type(result).__name__} is a result. {remedy}"


class RList:
    """Makes `result["err.rate"]` the attribute `err_rate`, like R's `result[["err.rate"]]`."""

    def __getitem__(self, name: str) -> Any:
        field = str(name).replace(".", "_")
        for spelling in (field, field + "_"):
            if spelling in _fields(self):
                return getattr(self, spelling)
        raise KeyError(_no_field(self, field))

    if not TYPE_CHECKING:  # A type checker would take it to mean that any attribute exists.

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(_no_field(self, name))  # As for `rf.err.rate`.

        def __setattr__(self, name: str, value: Any) -> None:
            # A field is a view of the model, so a new value would change no prediction.
            declared = getattr(type(self), "__dataclass_fields__", ())
            is_unset = name in declared and name not in vars(self)
            if not (is_unset or name.startswith("_") or name == "call"):
                raise AttributeError(_read_only(self, name))
            super().__setattr__(name, value)

    def __setitem__(self, name: str, value: Any) -> None:
        raise TypeError(_read_only(self, name))

    # Without this, Python would iterate by asking for the fields 0, 1, 2 and so on.
    __iter__ = None


Fields = TypeVar("Fields", bound=RList)


@dataclass_transform(frozen_default=True)
def record(cls: type[Fields]) -> type[Fields]:
    """Make a result class a frozen dataclass, keeping `RList`'s error for an assignment."""
    frozen = dataclass(frozen=True, repr="__repr__" not in vars(cls))(cls)
    del frozen.__setattr__
    return frozen


Value = TypeVar("Value")

_COPIES_ON_WRITE = not pd.__version__.startswith("2.")


def defensive_copy(value: Any) -> Any:
    """Return a copy of a value or, for a large array, a read-only view."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.copy(deep=not _COPIES_ON_WRITE)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return np.broadcast_to(value, value.shape)  # Too large to copy, and this view is read-only.
    return copy.deepcopy(value)


class cached_field(property, Generic[Value]):
    """A cached property that returns a copy or a read-only view, so callers cannot change it."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.__doc__, self._function = function.__doc__, function

    def __get__(self, result: Any, owner: type | None = None) -> Value:  # type: ignore[override]
        if result is None:
            return self  # type: ignore[return-value]
        known = vars(result).setdefault("_known_fields", {})
        if self._function.__name__ not in known:
            known[self._function.__name__] = self._function(result)
        return defensive_copy(known[self._function.__name__])


Parameters = ParamSpec("Parameters")
Model = TypeVar("Model")

_MAX_ITEMS = 10
_DATA = {"x", "y", "data", "xtest", "ytest", "subset", "weights", "strata", "clusters"}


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
