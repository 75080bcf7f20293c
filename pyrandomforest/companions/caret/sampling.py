"""Giving every class the same number of rows."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.companions.ordering import rows_by_code
from pyrandomforest.data import as_frame, as_series, factor
from pyrandomforest.data.columns.column import as_factor
from pyrandomforest.data.columns.tables import align, has_index, read_vector
from pyrandomforest.rbase.random import Stream, draws_for


def balanced_rows(source: Stream, codes: Floats, direction: str) -> Longs:
    """Draw rows class by class: "down" to the smallest class, or "up" to the largest."""
    classes = rows_by_code(codes)
    if direction == "down":
        size = min(map(len, classes))
        return np.concatenate([rows[source.sample(len(rows), size)] for rows in classes])
    size = max(map(len, classes))
    extra = [rows[source.sample(len(rows), size - len(rows), replace=True)] for rows in classes]
    return np.concatenate([part for pair in zip(classes, extra, strict=True) for part in pair])


def _balance(direction: str, x: Any, y: Any, as_dict: bool, yname: str, random_state: Any) -> Any:
    frame, labels = as_frame(x, "x"), as_series(y, "y")
    if has_index(y) and has_index(x):
        labels = align(labels, frame.index, "y")
    if len(labels) != len(frame):
        raise ValueError(f"y has {len(labels):,} values, but x has {len(frame):,} rows.")
    column = read_vector(labels, "y")
    if not column.discrete or not len(labels) or np.isnan(column.values).any():
        raise ValueError("y must give every row a class. For numbers, pass factor(y).")
    if not as_dict and yname in frame.columns:
        raise ValueError(f"x has a column {yname!r}. Drop it, or choose another yname.")
    with draws_for(random_state) as (source, _):
        rows = balanced_rows(source, as_factor(column).values, direction)
    chosen, classes = (
        each.iloc[rows].reset_index(drop=True) for each in (frame, pd.Series(factor(labels)))
    )
    if as_dict:
        return {"x": chosen, "y": classes}
    chosen[yname] = classes
    return chosen


@named_arguments
def downSample(
    x: Any, y: Any, list: bool = False, yname: str = "Class", *, random_state: Any = None
) -> Any:
    """Keep as many rows of each class as the smallest class has.

    Args:
        x: The predictors.
        y: Each row's class.
        list: Whether to return a dict of `x` and `y`. If not, the result is one table.
        yname: The name of that table's column of classes.
        random_state: A seed for this call alone. With it, R's stream is left alone even after
            `set_seed`.

    >>> downSample({"a": [1, 2, 3]}, ["no", "no", "yes"]).Class.tolist()
    ['no', 'yes']
    """
    return _balance("down", x, y, flag("list", list), yname, random_state)


@named_arguments
def upSample(
    x: Any, y: Any, list: bool = False, yname: str = "Class", *, random_state: Any = None
) -> Any:
    """Repeat rows until each class has as many as the largest.

    `x`, `y`, `list`, `yname` and `random_state` are as in `downSample`.

    >>> upSample({"a": [1, 2, 3]}, ["no", "no", "yes"]).a.tolist()
    [1, 2, 3, 3]
    """
    return _balance("up", x, y, flag("list", list), yname, random_state)
