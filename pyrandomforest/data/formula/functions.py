"""The operators and functions that a formula may use, giving R's doubles to the last bit.

Parameters have R's names, with underscores for dots. Errors continue "Cannot compute TERM: ".
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest.data.columns.column import (
    DESCRIPTIONS,
    Column,
    as_factor,
    as_numbers,
    read_column,
    recode,
    relabel,
)
from pyrandomforest.data.columns.factors import make_factor, report_unseen
from pyrandomforest.data.columns.labels import MAX_LEVELS, NUMBER, Label, r_labels, text_order
from pyrandomforest.data.columns.missing import median
from pyrandomforest.rbase.arithmetic import (
    column_mean,
    r_exp,
    r_log,
    r_mean,
    r_quantiles,
    r_sum,
    r_variance,
)

Learned = tuple[Column, dict[str, Column]]
"""A result, and the arguments learned from the training rows (such as a centre) that repeat it."""

MAX_CONSTANTS = 100_000
_COMPARISONS = {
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


def _by_math(function: Callable[..., float], rough: np.ufunc, *arguments: Floats) -> Floats:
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
    return np.where(exponent == 2, base * base, _by_math(math.pow, np.power, base, exponent))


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
    """Apply one of R's arithmetic, logical or comparison operators to two columns."""
    if sign in _COMPARISONS:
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


def _text_as_dates(column: Column, other: Column) -> Column:
    """Read text as dates in `other`'s time zone, if `other` holds dates, as R does."""
    if other.kind != "date" or not column.labelled:
        return column
    for level in column.levels:
        if not _ISO_TIME.fullmatch(str(level)):
            raise ValueError(f'write {level!r:.40} as "2024-12-31" or "2024-12-31 23:59:59".')
    times = [pd.Timestamp(str(level), tz=other.zone) for level in column.levels]
    days = read_column(pd.Series(times, dtype=object), "it").values
    return other._replace(values=column.lookup(days))


def _compare(sign: str, left: Column, right: Column) -> Column:
    left, right = _text_as_dates(left, right), _text_as_dates(right, left)
    missing = np.isnan(left.values) | np.isnan(right.values)
    if left.kind == right.kind == "text":  # Codes into sorted levels compare as the texts do.
        left, right = _common_kind([left, right])
    elif sign not in ("==", "!="):
        left, right = Column(numbers(left)), Column(numbers(right))
    elif {left.kind, right.kind} & {"text", "factor", "ordered", "integer"}:
        left = as_factor(left)
        right = recode(as_factor(right), left.levels)[0]
    return logical(_COMPARISONS[sign](left.values, right.values), missing)


def as_text(column: Column) -> Column:
    """Return R's `as.character` of a column, with its levels sorted."""
    column = as_factor(column)
    words = r_labels(column.levels)
    levels: list[str] = sorted(set(words), key=text_order)
    return recode(relabel(column._replace(kind="text"), words), levels)[0]


def _common_kind(columns: list[Column]) -> list[Column]:
    """Convert columns to one kind, so that their values can be mixed: text, if any has labels."""
    if any(column.labelled for column in columns):
        texts = [as_text(column) for column in columns]
        levels = sorted({str(level) for each in texts for level in each.levels}, key=text_order)
        return [recode(each, levels)[0] for each in texts]
    columns = [as_numbers(column, "") for column in columns]
    given = [column for column in columns if not column.all_missing] or columns
    like = given[0] if len({column.kind for column in given}) == 1 else Column(np.empty(0))
    return [like._replace(values=column.values) for column in columns]


def constant(*values: float) -> Column:
    return Column(np.array(values, np.float64))


def listed(labels: Sequence[Label]) -> Column:
    """Return a column with one row for each label, in their order."""
    return Column(np.arange(1.0, len(labels) + 1), "factor", tuple(labels))


TRUE, FALSE = logical(np.array([True])), logical(np.array([False]))


def _labels(column: Column) -> list[Label]:
    """Return the label of each value that is not missing, in order."""
    column = as_factor(column)
    return [column.levels[int(code) - 1] for code in column.values if not math.isnan(code)]


def _one(name: str, column: Column) -> float:
    values = numbers(column)
    if len(values) != 1 or not math.isfinite(values[0]):
        raise ValueError(f"{name} must be one finite number, or TRUE or FALSE.")
    return float(values[0])


# Functions of one row at a time.


def _elementary(function: Callable[[float], float], rough: np.ufunc) -> Callable[..., Column]:
    return lambda x: Column(_by_math(function, rough, numbers(x)))


def _by_numpy(function: np.ufunc) -> Callable[..., Column]:
    return lambda x: Column(function(numbers(x)))


def _log(x: Column, base: Column | None = None) -> Column:
    if base is None:
        return Column(r_log(numbers(x)))
    if name := {2: "log2", 10: "log10"}.get(_one("base", base)):  # type: ignore[call-overload]
        return BY_ROW[name](x)
    return Column(_log(x).values / _log(base).values)


def _round(x: Column, digits: Column = FALSE) -> Column:
    """Round as R does: to the nearer candidate as a double, and to the even one on a tie."""
    values, places = numbers(x), min(308, max(-308, math.floor(_one("digits", digits) + 0.5)))
    if places == 0:
        return Column(np.rint(values))
    size, unit = np.abs(values), 10.0**places
    below = np.floor(size * unit)
    down, up = below / unit, np.ceil(size * unit) / unit
    lower = (size - down < up - size) | ((size - down == up - size) & (below % 2 == 0))
    unchanged = ~np.isfinite(values) | (places + (np.frexp(size)[1] - 0.5) * math.log10(2) > 15)
    return Column(np.where(unchanged, values, np.copysign(np.where(lower, down, up), values)))


def _ifelse(test: Column, yes: Column, no: Column) -> Column:
    truth, (yes, no) = numbers(test), _common_kind([yes, no])
    values = np.where(np.isnan(truth), np.nan, np.where(truth != 0, yes.values, no.values))
    return yes._replace(values=values)


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Column]:
    def extreme(x: Column, *others: Column, na_rm: Column = FALSE) -> Column:
        choose = lenient if _one("na.rm", na_rm) else strict
        return Column(functools.reduce(choose, map(numbers, others), numbers(x)))

    return extreme


def _as_date(x: Column) -> Column:
    if x.kind == "date":
        return x._replace(values=np.floor(x.values))
    if not x.labelled:
        return Column(numbers(x), "date")
    if any(len(str(level)) != len("2024-12-31") for level in x.levels):
        raise ValueError('dates must be written as "2024-12-31".')
    days = np.array(list(map(str, x.levels)), "datetime64[D]").astype(np.float64)
    return Column(x.lookup(days), "date")


BY_ROW: dict[str, Callable[..., Column]] = {
    "I": lambda x: x,
    "offset": lambda x: x,
    "log": _log,
    "round": _round,
    "ifelse": _ifelse,
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "is.na": lambda x: logical(np.isnan(x.values)),
    "as.logical": lambda x: logical(numbers(x) != 0, np.isnan(x.values)),
    "as.character": lambda x: as_text(x),
    "as.Date": _as_date,
    "as.factor": lambda x: as_factor(x),
    "as.ordered": lambda x: make_factor(x, ordered=True)[0] if x.kind != "ordered" else x,
    "exp": lambda x: Column(r_exp(numbers(x))),
    "ceiling": _by_numpy(np.ceil),
    **{name: _by_numpy(getattr(np, name)) for name in ["abs", "sqrt", "floor", "trunc", "sign"]},
    **{
        name: _elementary(getattr(math, name), getattr(np, name))
        for name in "expm1 log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh".split()  # noqa: SIM905
    },
}


# Functions that give a constant, which is stored with the model.


def _present(x: Column, na_rm: Column) -> Floats:
    present = numbers(x)[~np.isnan(x.values)]
    if len(present) < len(x.values) and not _one("na.rm", na_rm):
        raise ValueError("it summarises a column with missing values. Add na.rm = TRUE.")
    return present


def _summary(function: Callable[[Floats], float]) -> Callable[..., Column]:
    def summary(x: Column, *, na_rm: Column = FALSE) -> Column:
        present = _present(x, na_rm)
        value = constant(function(present) if len(present) else math.nan)
        return x._replace(values=value.values) if x.kind == "date" else value

    return summary


def _quantile(x: Column, probs: Column | None = None, na_rm: Column = FALSE) -> Column:
    shares = np.arange(5) / 4 if probs is None else numbers(probs)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("probs must be between 0 and 1.")
    values = _present(x, na_rm)
    if not len(values):
        raise ValueError("it summarises a column that has only missing values.")
    return Column(r_quantiles(values, shares))


def _concatenate(first: Column, *others: Column) -> Column:
    parts = [first, *others]
    if sum(len(part.values) for part in parts) > MAX_CONSTANTS:
        raise ValueError(f"c() may hold at most {MAX_CONSTANTS:,} values.")
    if any(part.labelled or part.kind == "integer" for part in parts):
        labels = [label for part in parts for label in _labels(part)]
        known = ~np.isnan(np.concatenate([part.values for part in parts]))
        codes = np.where(known, np.cumsum(known), np.nan)
        return relabel(Column(codes, "text"), labels)
    parts = _common_kind(parts)
    return parts[0]._replace(values=np.concatenate([part.values for part in parts]))


def _sequence(from_: Column, to: Column, by: Column | None = None) -> Column:
    start, stop = _one("from", from_), _one("to", to)
    step = math.copysign(1, stop - start) if by is None else _one("by", by)
    if step == 0 or not 0 <= (stop - start) / step < MAX_CONSTANTS:
        raise ValueError(f"a sequence must have between 1 and {MAX_CONSTANTS:,} values.")
    values = start + np.arange(int((stop - start) / step + 1e-10) + 1) * step
    return Column(np.minimum(values, stop) if step > 0 else np.maximum(values, stop))


SUMMARIES: dict[str, Callable[..., Column]] = {
    "mean": _summary(r_mean),
    "median": _summary(median),
    "sum": _summary(r_sum),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "var": _summary(r_variance),
    "sd": _summary(lambda values: math.sqrt(r_variance(values))),
    "quantile": _quantile,
    "c": _concatenate,
    "seq": _sequence,
}


# Functions that learn something from all the training rows, such as a centre or breaks.


def _scale(x: Column, center: Column = TRUE, scale: Column = TRUE) -> Learned:
    values = numbers(x)
    present = ~np.isnan(values)
    shift, spread = _one("center", center), _one("scale", scale)
    if center.kind == "logical" and shift:
        shift = column_mean(values[present])
    values = values - shift
    if scale.kind == "logical":
        squares = values[present] * values[present]
        freedom = max(1, len(squares) - 1)
        spread = math.sqrt(r_sum(squares) / freedom) if spread else 1.0
    if math.isinf(spread):
        raise ValueError("its values are too large to square. Divide them first.")
    return Column(values / spread), {"center": constant(shift), "scale": constant(spread)}


def _cut(
    x: Column,
    breaks: Column,
    labels: Column | None = None,
    include_lowest: Column = FALSE,
    right: Column = TRUE,
    dig_lab: Column | None = None,
    ordered_result: Column = FALSE,
) -> Learned:
    values, counted = numbers(x), len(breaks.values) == 1
    edges = _even_breaks(values, _one("breaks", breaks)) if counted else np.sort(numbers(breaks))
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise ValueError("the breaks must be distinct numbers.")
    closed_right, closed_end = _one("right", right), _one("include.lowest", include_lowest)
    if labels is None:
        digits = 3 if dig_lab is None else int(min(max(_one("dig.lab", dig_lab), 1), 17))
        labels = listed(_interval_labels(edges, digits, closed_right, closed_end))
    if counted:  # New rows beyond the training range belong to the outer intervals.
        edges[[0, -1]] = -np.inf, np.inf
    codes = np.searchsorted(edges, values, "left" if closed_right else "right").astype(np.float64)
    if closed_end:
        codes[values == edges[0]], codes[values == edges[-1]] = 1, len(edges) - 1
    codes[(codes < 1) | (codes >= len(edges))] = np.nan
    learned = {"breaks": Column(edges), "labels": labels}
    if labels.kind == "logical" and labels.values.tolist() == [0]:
        return Column(codes), learned
    names = _labels(labels)
    if len(names) != len(edges) - 1:
        raise ValueError(f"there are {len(names):,} labels for {len(edges) - 1:,} intervals.")
    is_ordered = _one("ordered_result", ordered_result)
    return relabel(Column(codes, "ordered" if is_ordered else "factor"), names), learned


def _even_breaks(values: Floats, count: float) -> Floats:
    finite = values[np.isfinite(values)]
    if not 2 <= count <= MAX_LEVELS or not len(finite):
        raise ValueError(f"it needs some numbers, and from 2 to {MAX_LEVELS:,} intervals.")
    low, high = finite.min(), finite.max()
    margin = ((high - low) or abs(low) or 1) / 1000
    start, stop = (low, high) if low < high else (low - margin, high + margin)
    edges = start + np.arange(int(count) + 1) * ((stop - start) / int(count))
    edges[[0, -1]] = low - margin, high + margin
    return edges


def _interval_labels(edges: Floats, least: int, right: float, closed_end: float) -> list[Label]:
    for digits in range(least, max(least, 12) + 1):
        ends = [f"{edge + 0:.{digits}g}".replace("-inf", "-Inf") for edge in edges.tolist()]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(edges))]
    infinity = " Inf" if ends[0] == "-Inf" else "Inf"  # R pads it to the width of -Inf.
    pairs = [f"{low},{high}".replace("inf", infinity) for low, high in pairwise(ends)]
    labels: list[Label] = [f"({pair}]" if right else f"[{pair})" for pair in pairs]
    if closed_end:
        labels[0 if right else -1] = f"[{pairs[0 if right else -1]}]"
    return labels


def _factor(
    x: Column,
    levels: Column | None = None,
    labels: Column | None = None,
    ordered: Column | None = None,
    strict: Column = FALSE,
) -> Learned:
    """R's `factor`. With `strict`, a value outside the levels is an error, not missing."""
    wanted = None if levels is None else _labels(levels)
    is_ordered = None if ordered is None else bool(_one("ordered", ordered))
    names = None if labels is None else _labels(labels)
    result, unknown = make_factor(x, wanted, names, is_ordered)
    if unknown and wanted is not None and _one("strict", strict):
        report_unseen("it", unknown, wanted, x, result)
    if labels is None or levels is not None:
        return result, {}  # Its levels are matched by label later.
    return result, {"levels": listed(make_factor(x)[0].levels), "strict": TRUE}


def _ordered(
    x: Column, levels: Column | None = None, labels: Column | None = None, strict: Column = FALSE
) -> Learned:
    return _factor(x, levels, labels, TRUE, strict)


def _as_numeric(x: Column, levels: Column | None = None) -> Learned:
    """R's `as.numeric`: parse text, or give a factor's codes, numbered by `levels` if given."""
    if levels is not None:
        return Column(_factor(x, levels, strict=TRUE)[0].values), {}
    if x.kind == "text":
        texts = [str(level).strip() for level in x.levels]
        return Column(x.lookup([float(t) if NUMBER.fullmatch(t) else np.nan for t in texts])), {}
    if x.labelled:
        return Column(x.values), {"levels": listed(x.levels)}
    return Column(as_numbers(x, "").values), {}


def _as_integer(x: Column, levels: Column | None = None) -> Learned:
    column, learned = _as_numeric(x, levels)
    return Column(np.trunc(column.values)), learned


def _is_in(x: Column, table: Column) -> Learned:
    table = _text_as_dates(table, x)
    if x.levels or table.levels:
        found = ~np.isnan(recode(as_factor(x), list(dict.fromkeys(_labels(table))))[0].values)
    else:
        found = np.isin(x.values, table.values)
    return logical(found | (np.isnan(x.values) & np.isnan(table.values).any())), {}


LEARNERS: dict[str, Callable[..., Learned]] = {
    "scale": _scale,
    "cut": _cut,
    "factor": _factor,
    "ordered": _ordered,
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": _as_integer,
    "%in%": _is_in,
}

_SAME_IN_PYTHON = "log log2 log10 log1p exp expm1 sqrt abs floor sign sin cos tan tanh mean median"
ALIASES = {
    f"{module}.{python}": r
    for module in ("np", "numpy", "math")
    for python, r in {
        **{name: name for name in _SAME_IN_PYTHON.split()},
        **{"where": "ifelse", "ceil": "ceiling", "minimum": "pmin", "maximum": "pmax"},
        "isnan": "is.na",
    }.items()
} | {"C": "as.factor"}
