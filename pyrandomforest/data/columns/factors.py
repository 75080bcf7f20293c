"""Factors: R's `factor` and `ordered`, arguments given by level, and levels unseen in training."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from pyrandomforest._util.arguments import flag, named_arguments, number
from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.messages import listing, set_in_context, warn
from pyrandomforest.data.columns.column import (
    Column,
    as_categorical,
    as_factor,
    drop_unused,
    read_column,
    recode,
    relabel,
)
from pyrandomforest.data.columns.labels import (
    NUMBER,
    Label,
    as_label,
    match_labels,
    refuse_respelled,
    unknown_labels,
)
from pyrandomforest.data.columns.tables import as_frame, as_series, has_index
from pyrandomforest.data.columns.text import text_fault
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require


def category_places(categories: pd.Index, levels: Sequence[Label]) -> list[int] | None:
    """Return each level's position among the categories, or None if any is not there."""
    places: dict[Label, int] = {}
    for place, category in enumerate(categories):
        places.setdefault(as_label(category), place)
    found = [places.get(level, -1) for level in levels]
    return None if -1 in found else found


def own_categories(categories: pd.Index | None, levels: Sequence[Label]) -> pd.Index | None:
    """Return the user's categories if the levels alone cannot rebuild them, or else None."""
    if categories is None or (categories.dtype == np.int64 and categories.tolist() == [*levels]):
        return None
    if category_places(categories, levels) is None:
        return None
    plain = pd.Index(list(levels))
    same = plain.dtype == categories.dtype and plain.equals(categories)
    return None if same else categories.rename(None)


def categories_to_json(categories: pd.Index) -> dict[str, Any]:
    """Store categories as row labels are stored. Arrays go as bytes, since JSON has no infinity."""
    state = State()
    put_index(state, "labels", categories)
    arrays = {name: [each.dtype.str, each.tobytes().hex()] for name, each in state.arrays.items()}
    return {"count": len(categories), "header": state.header, "arrays": arrays}


def categories_from_json(stored: Any) -> pd.Index | None:
    """Rebuild categories. Return None if they were objects whose stored texts are not distinct."""
    try:
        arrays = {
            name: np.frombuffer(bytes.fromhex(digits), dtype).copy()
            for name, (dtype, digits) in stored["arrays"].items()
        }
        require(stored["count"] <= 2**24, "there are too many")
        categories = get_index(State(stored["header"], arrays), "labels", stored["count"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"A variable's categories are not valid: {error}.") from error
    return categories if categories.is_unique and not categories.hasnans else None


def make_factor(
    column: Column,
    levels: Sequence[Label] | None = None,
    labels: Sequence[Label] | None = None,
    ordered: bool | None = None,
) -> tuple[Column, list[Label]]:
    """Do what R's factor() does. Also return the values that are not among the levels."""
    column, unknown = as_factor(column), list[Label]()
    if levels is None:
        column = drop_unused(column)
    elif len(set(levels)) < len(levels):
        raise ValueError(f"levels must be distinct, but they are {listing(levels)}.")
    else:
        column, unknown = recode(column, levels)
    if labels is not None:
        if len(labels) == 1 and len(column.levels) > 1:
            labels = [f"{labels[0]}{code + 1}" for code in range(len(column.levels))]
        if len(labels) != len(column.levels):
            raise ValueError(
                f"labels has {len(labels):,} values for the {len(column.levels):,} levels "
                f"{listing(column.levels)}."
            )
        column = relabel(column, labels)
    if ordered is not None:
        column = column._replace(kind="ordered" if ordered else "factor")
    return column, unknown


@named_arguments
def factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool | None = None) -> Any:
    """Make categories as R does. A Series gives a Series, and anything else a Categorical.

    The levels are the values in use, sorted, unless `levels` lists them. `labels` renames them.

    A table gives a DataFrame whose text columns are factors, as R's `stringsAsFactors` does. Call
    it before splitting the rows, so that every part has the same levels. Text that is unlikely to
    be categories, such as identifiers or misread numbers, stays text, so that a fit can say why.

    >>> factor(pd.DataFrame({"g": ["b", "a"], "n": [1, 2]})).dtypes.map(str).tolist()
    ['category', 'int64']
    >>> factor([3.0, 1.0, 3.0]).categories.tolist()
    [1, 3]
    >>> list(factor([0, 1, 1], levels=[1, 0], labels=["yes", "no"]))
    ['no', 'yes', 'yes']
    """
    if hasattr(x, "columns"):
        if levels is None and labels is None and ordered is None:
            return _strings_as_factors(as_frame(x, "x"))
        if len(x.columns) > 1:
            raise TypeError("levels, labels and ordered are for one column, but x is a table.")
    series = as_series(x, "x")
    wanted = _label_list(levels)
    column, unknown = make_factor(
        read_column(series, "x"),
        wanted,
        _label_list(labels),
        None if ordered is None else flag("ordered", ordered),
    )
    if unknown and wanted is not None:
        warn(unknown_labels("x", unknown, wanted, "levels") + " Those values are now missing.")
    values = as_categorical(column)
    return pd.Series(values, series.index, name=series.name) if has_index(x) else values


@named_arguments
def ordered(x: Any, levels: Any = None, labels: Any = None) -> pd.Series | pd.Categorical:
    """Make ordered categories, which a forest splits by their order. See `factor`.

    >>> ordered(["low", "high", "low"], levels=["low", "high"]).codes.tolist()
    [0, 1, 0]
    """
    return factor(x, levels, labels, ordered=True)


def _strings_as_factors(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy()
    for place, (name, series) in enumerate(list(table.items())):
        if infer_dtype(series, skipna=True) == "string":
            column = read_column(series, f"Column {name!r}")
            if column.kind == "text" and not text_fault(column):
                table.isetitem(place, as_categorical(column))
    return table


def _label_list(values: Any) -> list[Label] | None:
    if values is None:
        return None
    if isinstance(values, Mapping | set | frozenset):
        raise TypeError("levels and labels must be lists, in the order of the levels.")
    values = values if is_list_like(values) else [values]
    return [as_label(value) for value in values if pd.isna(value) is not True]


def by_label(argument: str, value: Any, labels: Sequence[Label], what: str) -> Floats:
    """Return one finite number per label, from a list in order, or a dict or Series by label."""
    if isinstance(value, Mapping | pd.Series):
        keys = [as_label(key) for key, _ in value.items()]
        numbers = [number(f"{argument}[{key!r}]", each) for key, each in value.items()]
        unlabelled = isinstance(value, pd.Series) and isinstance(value.index, pd.RangeIndex)
        if not (unlabelled and -1 in match_labels(keys, labels) and keys[0] == 0):
            return _in_label_order(argument, keys, numbers, labels, what)
    values = as_series(value, argument).tolist() if is_list_like(value) else [value]
    if len(values) != len(labels):
        raise ValueError(
            f"{argument} has {len(values):,} values ({listing(values)}) for the "
            f"{len(labels):,} {what} {listing(labels)}. Give one for each."
        )
    return np.array([number(f"Each value of {argument}", each) for each in values])


def _in_label_order(
    argument: str, keys: list[Label], numbers: list[float], labels: Sequence[Label], what: str
) -> Floats:
    result = np.full(len(labels), np.nan)
    for key, value, place in zip(keys, numbers, match_labels(keys, labels), strict=True):
        if place < 0 and value != 0:  # value_counts() gives 0 for a class that has been dropped.
            raise ValueError(unknown_labels(argument, [key], labels, what))
        if place >= 0 and not np.isnan(result[place]):
            raise ValueError(f"{argument} names {key!r} twice.")
        if place >= 0:
            result[place] = value
    if lacking := list(compress(labels, np.isnan(result))):
        raise ValueError(
            f"{argument} has no value for {listing(lacking)}. The {what} are {listing(labels)}."
        )
    return result


class Unseen(NamedTuple):
    """Some labels of one column, and a mask of the rows that hold them, `(n_rows,)`."""

    labels: Sequence[Label]
    rows: Bools


_found: ContextVar[list[Unseen] | None] = ContextVar("found", default=None)


def collecting_unseen(found: list[Unseen]) -> AbstractContextManager[None]:
    """Within the block, `report_unseen` adds to `found` and does not raise, on this thread."""
    return set_in_context(_found, found)


def report_unseen(
    what: str,
    labels: Sequence[Label],
    levels: Sequence[Label],
    given: Column,
    coded: Column,
    remedy: str = "",
) -> None:
    """Record or refuse the unseen labels that `coded` has as NaN, where `given` has a value.

    Other spellings of a level, and codes in the place of words, are mistakes and always refused.
    """
    found = _found.get()
    are_codes = not any(isinstance(label, str) for label in labels) and all(
        isinstance(level, str) and not NUMBER.fullmatch(level) for level in levels
    )
    if found is None or are_codes:
        raise ValueError(unknown_labels(what, labels, levels, "training levels") + remedy)
    refuse_respelled(what, labels, levels)
    found.append(Unseen(labels, np.isnan(coded.values) & ~np.isnan(given.values)))
