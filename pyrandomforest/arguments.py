"""Checks on the plain arguments of public functions."""

import functools
import inspect
import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import numpy as np

from pyrandomforest.messages import listing, suggestion

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def named_arguments(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make an unknown keyword an error that suggests the nearest one."""
    parameters = inspect.signature(function).parameters.values()
    known = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]

    @functools.wraps(function)
    def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        for name in kwargs:
            if name not in known:
                names = [each for each in known if each != "self"]
                hint = suggestion(name, names) or f" It takes {listing(names, most=40)}."
                raise TypeError(f"{function.__name__}() has no argument {name!r}.{hint}")
        return function(*args, **kwargs)

    return checked


def number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """Return one finite number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be one number, not {value!r:.60}.")
    if not abs(value) <= sys.float_info.max:  # type: ignore[operator]
        raise ValueError(f"{name} must be a finite number, not {value!s:.60}.")
    if float(value) < least:
        raise ValueError(f"{name} must be at least {least:,}, not {value}.")
    if float(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}.")
    return float(value)


def whole_number(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return one whole number within the bounds. A float such as 10.0 will do."""
    checked = number(name, value, most=most)
    if checked < least or not checked.is_integer():
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value}.")
    return int(value) if isinstance(value, numbers.Integral) else int(checked)


def flag(name: str, value: object) -> bool:
    """Return True or False. As in R, 1 and 0 will do; the text "FALSE" will not."""
    if not isinstance(value, numbers.Real | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}.")
    return bool(value)


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    """Return one of the allowed words."""
    if not isinstance(value, str) or value not in allowed:
        hint = suggestion(value, allowed)
        raise ValueError(f"{name} must be one of {listing(allowed)}, not {value!r:.60}.{hint}")
    return value
