"""Checking arguments, and saying that one of R's is unknown or not ported."""

import functools
import inspect
import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import numpy as np

from pyrandomforest._util.messages import listing, suggestion

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


# What scikit-learn and ranger call an argument, and what it is called here.
_OTHER_NAMES = {
    "n_estimators": ("ntree", "n_trees", "num_trees"),
    "num_trees": ("ntree", "n_trees"),
    "n_trees": ("ntree", "num_trees"),
    "ntree": ("n_trees", "num_trees"),
    "max_features": ("mtry",),
    "min_samples_split": ("nodesize", "min_node_size"),
    "min_samples_leaf": ("min_bucket", "n_minobsinnode", "nodesize"),
    "min_node_size": ("nodesize",),
    "nodesize": ("min_node_size",),
    "max_leaf_nodes": ("maxnodes",),
    "max_samples": ("sampsize", "sample_fraction"),
    "sample_fraction": ("sampsize",),
    "bootstrap": ("replace",),
    "class_weight": ("classwt", "class_weights"),
    "class_weights": ("classwt",),
    "sample_weight": ("weights", "case_weights"),
    "case_weights": ("weights",),
    "learning_rate": ("shrinkage",),
    "num_threads": ("n_jobs",),
    "seed": ("random_state",),
    "verbose": ("do_trace",),
    "newdata": ("data",),
    "data": ("newdata",),
}

# In R these take `...`, and drop without a word any name but ours and those listed here.
_IGNORE_UNKNOWN_IN_R: dict[str, Sequence[str]] = {
    **dict.fromkeys(["randomForest", "grow", "importance", "margin", "outlier"], ()),
    **dict.fromkeys(["tuneRF", "rfcv", "rfImpute", "ranger"], ()),
    **dict.fromkeys(["RandomForest.predict", "Gbm.predict", "PreProcess.predict"], ()),
    **dict.fromkeys(["Train.predict", "DummyVars.predict"], ("na_action",)),
    "Tree.predict": ("nwts", "eps"),
    "Ranger.predict": ("newdata", "inbag_counts"),  # R stops for lack of data.
}


def unknown_argument(
    function: str, name: str, known: Sequence[str], r_reads: Sequence[str] | None = None
) -> TypeError:
    """Return the error for a keyword that a function or a class's method lacks, with a remedy.

    `r_reads` says that R ignores all but these and the `known` names.
    """
    ours = next((each for each in _OTHER_NAMES.get(name, ()) if each in known), None)
    hint = f" Here it is called {ours!r}." if ours else suggestion(name, known)
    hint = hint or f" It takes {listing(known, most=40)}."
    r_reads = _IGNORE_UNKNOWN_IN_R.get(function, r_reads)
    # R reads the start of a name as the whole name.
    start = name.replace(".", "_")
    if r_reads is not None and not any(each.startswith(start) for each in (*known, *r_reads)):
        hint += f" R ignores {name}=, so if your R script has it, deleting it gives R's digits."
    return TypeError(f"{function.rpartition('.')[2]}() has no argument {name!r}.{hint}")


def named_arguments(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make an unknown keyword an error that suggests the nearest one."""
    parameters = inspect.signature(function).parameters.values()
    known = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]
    known += getattr(function, "further_arguments", ())  # Those that a decorator has added.
    title = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        for name in kwargs:
            if name not in known:
                raise unknown_argument(title, name, [each for each in known if each != "self"])
        return function(*args, **kwargs)

    return checked


def scalar(value: object) -> object:
    """Return the only element of a vector or table, since in R that is a single value too."""
    if isinstance(value, list | tuple):
        return scalar(value[0]) if len(value) == 1 else value
    shape = getattr(value, "shape", None)
    if isinstance(value, np.generic) or not isinstance(shape, tuple) or set(shape) - {1}:
        return value
    return np.asarray(value, dtype=object).item()


def number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """Return one finite number within the bounds."""
    value = scalar(value)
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
    value = scalar(value)
    checked = number(name, value, most=most)
    if checked < least or not checked.is_integer():
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value}.")
    return int(value) if isinstance(value, numbers.Integral) else int(checked)


def flag(name: str, value: object) -> bool:
    """Return True or False. As in R, 1 and 0 will do; the text "FALSE" will not."""
    value = scalar(value)
    if not isinstance(value, numbers.Real | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}.")
    return bool(value)


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    """Return one of the allowed words."""
    value = scalar(value)
    if not isinstance(value, str) or value not in allowed:
        hint = suggestion(value, allowed)
        raise ValueError(f"{name} must be one of {listing(allowed)}, not {value!r:.60}.{hint}")
    return value


def not_ported(what: str, remedy: str = "") -> ValueError:
    """Return the error for a value or a use, such as `split="gini"`."""
    return ValueError(f"{what} is not ported from R. {remedy}".rstrip())


def unported_arguments(
    *names: str, **remedies: str
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Refuse these keywords of R's, some with a remedy. It goes above `named_arguments`.

    None is let through as if it were not given, since it is R's NULL.
    """
    refused = dict.fromkeys(names, "") | remedies

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            for name in [name for name in kwargs if name in refused]:
                if kwargs.pop(name) is not None:
                    raise not_ported(
                        f"The argument {name!r} of {function.__name__}()", refused[name]
                    )
            return function(*args, **kwargs)

        return checked

    return decorate


def confidence_level(level: object, name: str = "level") -> float:
    """Read the share of cases that an interval should cover."""
    if not 0 < (share := number(name, level)) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.95, not {share:g}.")
    return share
