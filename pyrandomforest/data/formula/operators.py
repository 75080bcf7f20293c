"""R's operators and elementary functions on columns, with R's exact doubles."""

import math
import operator
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest.data.columns.collation import text_order
from pyrandomforest.data.columns.column import (
    DESCRIPTIONS,
    Column,
    as_factor,
    as_numbers,
    read_column,
    recode,
    relabel,
)
from pyrandomforest.data.columns.labels import r_labels

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ISO_TIME = re.compile(r"\d{4}([-/])\d\d?\1\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?")


def numbers(column: Column) -> Floats:
    """Return the values of a column that arithmetic applies to."""
    if column.labelled:
        raise ValueError(f"it needs numbers, but was given {DESCRIPTIONS[column.kind]}.")
    return as_numbers(column, "").values


def logical(truth: Bools, missing: Bools | bool = False) -> Column:
    return Column(np.where(missing, np.nan, truth), "logical")


def exactly(function: Callable[..., float], rough: np.ufunc, *arguments: Floats) -> Floats:
    """Apply a function of `math`, since NumPy's may differ from R's in the last place.

    NumPy's version supplies the results that are not finite, for which `math` would raise.
    """
    arrays = np.broadcast_arrays(*arguments)
    result: Floats = rough(*arrays)
    finite = np.isfinite(result)
    result[finite] = list(map(function, *(array[finite].tolist() for array in arrays)))
    return result


def _power(base: Floats, exponent: Floats) -> Floats:
    if (exponent == 2).all():
        return base * base * np.ones_like(exponent)
    return np.where(exponent == 2, base * base, exactly(math.pow, np.power, base, exponent))


_ARITHMETIC: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}


def binary(sign: str, left: Column, right: Column) -> Column:
    if sign in COMPARISONS:
        return _compare(sign, left, right)
    a, b = numbers(left), numbers(right)
    if sign in ("&", "|"):
        missing = np.isnan(a) | np.isnan(b)
        if sign == "&":
            false = (a == 0) | (b == 0)
            return logical(~false, missing & ~false)
        true = (np.abs(a) > 0) | (np.abs(b) > 0)
        return logical(true, missing & ~true)
    values = _ARITHMETIC[sign](a, b)
    dates = [side for side in (left, right) if side.kind == "date"]
    if len(dates) == 1 and sign in ("+", "-"):
        return dates[0]._replace(values=values)
    return Column(values)


def unary(sign: str, column: Column) -> Column:
    values = numbers(column)
    if sign == "!":
        return logical(values == 0, np.isnan(values))
    return Column(-values if sign == "-" else values)


def dates_beside(column: Column, other: Column) -> Column:
    """Read text as dates if it stands beside dates, as R does, and in their time zone."""
    if other.kind != "date" or not column.labelled:
        return column
    for level in column.levels:
        if not _ISO_TIME.fullmatch(str(level)):
            raise ValueError(f'write {level!r:.40} as "2024-12-31" or "2024-12-31 23:59:59".')
    times = [pd.Timestamp(str(level), tz=other.zone) for level in column.levels]
    return other._replace(
        values=column.lookup(read_column(pd.Series(times, dtype=object), "it").values)
    )


def _compare(sign: str, left: Column, right: Column) -> Column:
    left, right = dates_beside(left, right), dates_beside(right, left)
    missing = np.isnan(left.values) | np.isnan(right.values)
    if not {left.kind, right.kind} & {"text", "factor", "ordered", "integer"}:
        return logical(COMPARISONS[sign](left.values, right.values), missing)
    if left.kind == right.kind == "text":  # Codes into sorted levels compare as the texts do.
        left, right = in_common([left, right])
        return logical(COMPARISONS[sign](left.values, right.values), missing)
    if sign not in ("==", "!="):
        return logical(COMPARISONS[sign](numbers(left), numbers(right)), missing)
    left = as_factor(left)
    right = recode(as_factor(right), left.levels)[0]
    return logical(COMPARISONS[sign](left.values, right.values), missing)


def as_text(column: Column) -> Column:
    column = as_factor(column)
    words = r_labels(column.levels)
    levels: list[str] = sorted(set(words), key=text_order)
    return recode(relabel(column._replace(kind="text"), words), levels)[0]


def in_common(columns: list[Column]) -> list[Column]:
    """Bring columns to one kind, so that their values can be mixed: text, if any has labels."""
    if any(column.labelled for column in columns):
        texts = [as_text(column) for column in columns]
        levels = sorted({str(level) for each in texts for level in each.levels}, key=text_order)
        return [recode(each, levels)[0] for each in texts]
    columns = [as_numbers(column, "") for column in columns]
    given = [column for column in columns if not np.isnan(column.values).all()] or columns
    like = given[0] if len({column.kind for column in given}) == 1 else Column(np.empty(0))
    return [like._replace(values=column.values) for column in columns]
