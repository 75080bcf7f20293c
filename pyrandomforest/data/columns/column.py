"""One column of any pandas type, as numbers or as codes with levels."""

import datetime
import numbers
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest.data.columns.labels import (
    EXACT_INTEGERS,
    MAX_LEVELS,
    Label,
    as_label,
    match_labels,
    text_order,
)

Kind = Literal[
    "number", "logical", "date", "duration", "integer", "text", "factor", "ordered", "survival"
]

DESCRIPTIONS: dict[Kind, str] = {
    "number": "numbers",
    "logical": "True and False",
    "date": "dates",
    "duration": "durations",
    "integer": "numbers",
    "text": "text",
    "factor": "categories",
    "ordered": "ordered categories",
    "survival": "survival times",
}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Column(NamedTuple):
    """One column's values, `(n_rows,)`: numbers, days, or codes from 1. NaN is missing.

    The kind "integer" is for integers that a double cannot hold: they are kept as levels.
    """

    values: Floats
    kind: Kind = "number"
    levels: tuple[Label, ...] = ()
    zone: str | None = None
    categories: pd.Index | None = None
    """The user's own values that the levels stand for, in any order."""

    @property
    def labelled(self) -> bool:
        return self.kind in ("text", "factor", "ordered")

    @property
    def discrete(self) -> bool:
        return self.labelled or self.kind == "logical"

    @property
    def all_missing(self) -> bool:
        return bool(np.isnan(self.values).all())

    def take(self, rows: Longs | Bools | None) -> "Column":
        return self if rows is None else self._replace(values=self.values[rows])

    def counts(self) -> Longs:
        """Count the rows of each level."""
        return np.bincount(self.codes(), minlength=len(self.levels) + 1)[1:]

    def used_levels(self) -> list[Label]:
        return [self.levels[place] for place in np.flatnonzero(self.counts())]

    def unused_levels(self) -> list[Label]:
        return [self.levels[place] for place in np.flatnonzero(self.counts() == 0)]

    def lookup(self, by_level: Sequence[float] | Floats) -> Floats:
        """Replace each code by its level's entry in `by_level`, `(n_levels,)`. NaN stays NaN."""
        return np.concatenate(([np.nan], by_level))[self.codes()]

    def codes(self) -> Longs:
        """Return the codes as whole numbers, with 0 for missing."""
        return np.fmax(self.values, 0).astype(np.intp)


def read_column(series: pd.Series, what: str) -> Column:
    """Read a Series. `what` names it in errors. The values may be the caller's memory."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kind: Kind = "ordered" if dtype.ordered else "factor"
        column = _coded(series.array.codes, map(as_label, dtype.categories), kind)
        return column._replace(categories=dtype.categories)
    if isinstance(dtype, pd.SparseDtype):
        return read_column(pd.Series(np.asarray(series)), what)
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(series.dt.to_timestamp(), what)
    if isinstance(dtype, pd.IntervalDtype):
        return read_column(series.astype("category"), what)
    if dtype.kind in "biuf":
        return _read_numbers(series)
    if isinstance(dtype, pd.ArrowDtype):
        return read_column(series.array.__arrow_array__().to_pandas(), what)
    if dtype.kind == "M":
        zone = getattr(dtype, "tz", None)
        times = series if zone is None else series.dt.tz_convert(None)
        return Column(_days(times.to_numpy()), "date", zone=None if zone is None else str(zone))
    if dtype.kind == "m":
        return Column(_days(series.to_numpy()), "duration")
    return _read_objects(series, what)


def _read_numbers(series: pd.Series) -> Column:
    values = series.to_numpy(np.float64, na_value=np.nan)
    if series.dtype.kind in "iu" and (np.abs(values) >= EXACT_INTEGERS).any():
        codes, distinct = pd.factorize(series, sort=True)
        return _coded(codes, distinct.tolist(), "integer")
    return Column(values, "logical" if series.dtype.kind == "b" else "number")


def _days(times: np.ndarray) -> Floats:
    """Convert times to days. Whole days are split off first, so any unit gives the same double."""
    per_day = 86_400 * _PER_SECOND[np.datetime_data(times.dtype)[0]]
    days, rest = np.divmod(times.astype(np.int64), per_day)
    return np.where(np.isnat(times), np.nan, days + rest / per_day)


def _read_objects(series: pd.Series, what: str) -> Column:
    """Read a column of text or Python objects, whose types decide its kind."""
    try:
        codes, uniques = pd.factorize(series.to_numpy() if series.dtype == object else series)
    except TypeError:
        raise _not_single_values(what, "lists or other collections") from None
    distinct = list(uniques) if series.dtype == object else uniques.tolist()
    types = set(map(type, distinct))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(each, kinds) for each in types)

    def spread(values: Iterable[float], kind: Kind, zone: str | None = None) -> Column:
        return Column(np.array([*values, np.nan], np.float64)[codes], kind, zone=zone)

    if types and all_are(bool, np.bool_):
        return spread(distinct, "logical")
    if types and all_are(datetime.timedelta, np.timedelta64):
        return spread(_days(pd.to_timedelta(distinct).to_numpy()), "duration")
    if types and all_are(datetime.time):
        return spread(_days(pd.to_timedelta(list(map(str, distinct))).to_numpy()), "duration")
    if all_are(numbers.Real, Decimal, np.bool_):
        if any(isinstance(v, numbers.Integral) and abs(int(v)) > EXACT_INTEGERS for v in distinct):
            return _sorted(_coded(codes, map(as_label, distinct), "integer"))
        return spread(map(float, distinct), "number")
    if all_are(datetime.date, np.datetime64):
        zones = [getattr(value, "tzinfo", None) for value in distinct]
        if len({zone is None for zone in zones}) > 1:
            raise ValueError(f"{what} mixes times with and without a time zone. Give all one.")
        days = _days(np.array(list(map(_utc_time, distinct)), "datetime64[us]"))
        return spread(days, "date", None if zones[0] is None else str(zones[0]))
    for each in types:
        if issubclass(each, Collection | complex) and not issubclass(each, str | bytes):
            raise _not_single_values(what, f"{each.__name__} values")
    try:
        words = distinct if types == {str} else [str(as_label(value)) for value in distinct]
    except UnicodeDecodeError:
        raise ValueError(f"{what} holds bytes that are not UTF-8. Use .str.decode().") from None
    text = _coded(codes, words, "text")
    if len(text.levels) > MAX_LEVELS:
        return text  # So many are usually refused, so sorting waits.
    if types != {str}:
        own = sorted(distinct, key=lambda value: text_order(str(as_label(value))))
        text = text._replace(categories=pd.Index(own, dtype=object, tupleize_cols=False))
    return _sorted(text)


def _utc_time(value: datetime.date | np.datetime64) -> np.datetime64:
    """Convert through NumPy, since pandas 2 reads lists as nanoseconds, which end in 2262."""
    if isinstance(value, datetime.datetime) and (offset := value.utcoffset()) is not None:
        return np.datetime64(value.replace(tzinfo=None), "us") - np.timedelta64(offset)
    return np.datetime64(value, "us")  # type: ignore[call-overload]


def _not_single_values(what: str, found: str) -> TypeError:
    return TypeError(f"{what} holds {found}. Each cell must be one real number, date or label.")


def _coded(codes: np.ndarray, labels: Iterable[Label], kind: Kind) -> Column:
    """Build a column from pandas' codes, which count from 0 and have -1 for missing."""
    given = tuple(labels)
    return relabel(Column(np.where(codes < 0, np.nan, codes + 1.0), kind, given), given)


def relabel(column: Column, labels: Sequence[Label]) -> Column:
    """Rename the levels, merging those that get the same label."""
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels), 1)}
    if len(codes) < len(labels):
        column = column._replace(values=column.lookup([codes[label] for label in labels]))
    return column._replace(levels=tuple(codes))


def _sorted(column: Column) -> Column:
    order = text_order if column.kind == "text" else Decimal
    return recode(column, sorted(column.levels, key=order))[0]  # type: ignore[arg-type]


def recode(column: Column, levels: Sequence[Label]) -> tuple[Column, list[Label]]:
    """Recode a column to these levels. Also return its labels that are not among them."""
    if column.levels == tuple(levels):
        return column._replace(levels=tuple(levels)), []
    places = np.array(match_labels(column.levels, levels), np.intp)
    lacking = np.flatnonzero((places < 0) & (column.counts() > 0))
    values = column.lookup(np.where(places < 0, np.nan, places + 1.0))
    return column._replace(values=values, levels=tuple(levels)), [column.levels[i] for i in lacking]


def as_factor(column: Column) -> Column:
    """Give a column levels, as R's as.factor does."""
    if column.kind == "text" and len(column.levels) > MAX_LEVELS:
        column = _sorted(column)
    if column.labelled or column.kind == "integer":
        return column if column.kind == "ordered" else column._replace(kind="factor")
    codes, distinct = pd.factorize(column.values, sort=True)
    if column.kind in ("date", "duration"):
        distinct = as_times(distinct, column.kind, column.zone)
    elif column.kind == "logical":
        distinct = distinct.astype(bool)
    coded = _coded(codes, map(as_label, distinct.tolist()), "factor")
    return coded._replace(categories=distinct) if isinstance(distinct, pd.Index) else coded


def same_values(a: Column, b: Column) -> bool:
    """Say whether two columns are equal row by row, comparing factors by label."""
    if a.levels or b.levels:
        b = as_factor(b)
        a, unknown = recode(as_factor(a), b.levels)
        if unknown:
            return False
    return np.array_equal(a.values, b.values, equal_nan=True)


def drop_unused(column: Column) -> Column:
    return recode(column, column.used_levels())[0]


def as_times(days: Floats, kind: Kind, zone: str | None) -> pd.Index:
    """Turn days back into dates or durations, to the nearest 10 microseconds that days hold."""
    spans = (np.round(days * 8_640_000_000) * 10).astype("timedelta64[us]")
    if kind == "duration":
        return pd.Index(spans)
    times = pd.Index(np.datetime64(0, "us") + spans)
    return times if zone is None else times.tz_localize("UTC")


def as_numbers(column: Column, what: str, exact: bool = False) -> Column:
    """Round very large integers to doubles. With `exact`, refuse if that merges any two."""
    if column.kind != "integer":
        return column
    rounded = [float(Decimal(level)) for level in column.levels]
    if exact and len(set(rounded)) < len(rounded):
        raise ValueError(
            f"{what} holds integers beyond 2**53 that a double cannot tell apart. Leave it out "
            "if it is an identifier; otherwise subtract its minimum, or use .astype(float)."
        )
    return Column(column.lookup(rounded))


def as_categorical(column: Column) -> pd.Categorical:
    """Turn codes back into labels."""
    return pd.Categorical.from_codes(column.codes() - 1, [*column.levels], column.kind == "ordered")
