"""The tables that tidymodels' functions are given."""

from typing import Any

import pandas as pd

from pyrandomforest._util.fields import defensive_copy
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest.data import as_frame
from pyrandomforest.data.columns.column import Column, read_column
from pyrandomforest.data.columns.labels import repeated
from pyrandomforest.data.columns.tables import column_names, duplicate_error


def own_table(data: Any, argument: str = "data") -> pd.DataFrame:
    """Return a copy of a table, whose columns are named by distinct texts."""
    frame = defensive_copy(as_frame(data, argument))
    if twice := repeated(names := column_names(frame)):
        raise duplicate_error(listing(twice), argument)
    frame.columns = list(map(str, names))
    return frame


def named_column(frame: pd.DataFrame, name: Any, argument: str) -> Column:
    """Read the column that an argument names."""
    if not isinstance(name, str | int):
        raise TypeError(f"{argument} must be the name of a column, not {type(name).__name__}.")
    if str(name) not in frame:
        raise ValueError(f"{argument} is {name!r}, which is no column.{suggestion(name, frame)}")
    return read_column(frame[str(name)], f"Column {name!r}")
