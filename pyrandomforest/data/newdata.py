"""Finding a model's columns in new data, and telling a single row from a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.labels import Label, near_match
from pyrandomforest.data.columns.tables import (
    as_frame,
    column_places,
    duplicate_error,
    r_name_places,
)
from pyrandomforest.data.formula.evaluation import Sources

FEW_ROWS = 16
"""So few rows are quicker to read cell by cell than through pandas."""


class NewData(NamedTuple):
    """A table, and the position in it of each column that the model reads."""

    frame: pd.DataFrame
    places: dict[str, int]
    labelled: bool

    def sources(self) -> Sources:
        sources = Sources(self.frame, {})
        sources.places = self.places
        return sources


def match_columns(
    names: Sequence[Label],
    has_labels: bool,
    inputs: list[str],
    argument: str,
    fitted_unnamed: bool,
    by_number: bool,
) -> dict[str, int]:
    """Match columns by name, or by position if either side has no names. Only text is a name.

    With `by_number`, a formula called columns by their numbers, so those serve as names.
    """
    places = column_places(names)
    if not places.keys() >= set(inputs):  # R may have rewritten the names, as read.csv does.
        places = places | r_name_places(names, inputs)
    missing = [name for name in inputs if name not in places]
    numbers = [str(name) for name in names if not isinstance(name, str)]
    unnamed = len(numbers) == len(names)
    reordered = not missing and len(names) == len(inputs) and list(places) != inputs
    if by_number:
        by_name = (not missing and (has_labels or not reordered)) or not unnamed
    elif fitted_unnamed:  # Named columns may stand beside the very numbers that the fit had.
        by_name = not unnamed and sorted(numbers) == sorted(inputs)
    else:
        by_name = not unnamed
    if by_name:
        if missing:
            raise ValueError(
                f"{argument} lacks the column{'s' * (len(missing) > 1)} {listing(missing, 20)}."
                + near_match(missing[0], sorted(places.keys() - inputs))
            )
        if twice := [name for name in inputs if places[name] < 0]:
            raise duplicate_error(listing(twice), argument)
        return places
    if reordered and (has_labels or by_number):
        raise ValueError(
            f"{argument} has the columns {listing(names)}, and the fit had them in the order "
            f"{listing([_unquoted(name) for name in inputs])}. Numbers are not names, so "
            "put the columns in the fit's order, or name them with text."
        )
    if len(names) != len(inputs):
        raise ValueError(
            f"{argument} has {len(names):,} columns, but the model has {len(inputs):,}"
            + ("" if fitted_unnamed else f" ({listing(inputs)})")
            + ". Where either has no column names, they are matched by position."
        )
    return {name: j for j, name in enumerate(inputs)}


def one_row(data: Any, inputs: list[str]) -> pd.DataFrame | None:
    """Read a vector as one row, unless it is the column of a model with one predictor."""
    if isinstance(data, pd.Series):
        names_it = data.index.dtype.kind not in "iu" and inputs[0] in data.index
        if len(inputs) == 1 and not names_it and data.index.tolist() != [_unquoted(inputs[0])]:
            return None
        index = None if data.name is None else [data.name]
        return pd.DataFrame([data.tolist()], index, data.index, dtype=object)
    if len(inputs) == 1:
        return None
    if isinstance(data, np.ndarray) and data.ndim == 1 and not data.dtype.names:
        return as_frame(data[np.newaxis])
    if isinstance(data, list | tuple) and len(data) and not is_list_like(data[0]):
        return pd.DataFrame([list(data)], dtype=object)
    return None


def plain_rows(data: Any) -> tuple[tuple[Label, ...], Any] | None:
    """Return the column names and the rows of a dict, a vector or a short list of rows."""
    if type(data) is dict:
        return (tuple(data), [list(data.values())]) if set(map(type, data)) == {str} else None
    if type(data) is np.ndarray and data.dtype.kind in "biuf" and data.ndim == 1:
        data = data.tolist()
    if type(data) is not list or not data:
        return None
    if type(data[0]) is dict and len(data) == 1:
        return plain_rows(data[0])
    rows = data if type(data[0]) is list else [data]
    if len(rows) > FEW_ROWS or any(type(r) is not list or len(r) != len(rows[0]) for r in rows):
        return None
    return tuple(range(len(rows[0]))), rows


def _unquoted(name: str) -> Label:
    return int(name) if name.isdecimal() else name
