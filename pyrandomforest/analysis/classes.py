"""Reading the classes and proximities that analyses take, and figures that go by class."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest.data import Label, Schema, as_label, match_labels
from pyrandomforest.data.columns.column import as_factor, drop_unused
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.forest.model import RandomForest


class ByClass(pd.Series):
    """A figure for each row that `plot` can draw, since it also has their classes, `observed`."""

    _metadata = [*pd.Series._metadata, "observed"]  # noqa: RUF012
    observed: pd.Categorical

    def of_groups(self, groups: Longs, labels: tuple[Label, ...]) -> Self:
        self.observed = pd.Categorical.from_codes(groups, list(labels))
        return self


def class_position(schema: Schema, label: Any, argument: str) -> int:
    """Return where a class stands among the forest's."""
    classes = schema.class_labels
    if not classes:
        raise ValueError(f"{argument} is for classification, not regression. {HOW_TO_CLASSIFY}")
    place = -1 if is_list_like(label) else match_labels([as_label(label)], classes)[0]
    if place < 0:
        raise ValueError(
            f"{argument} must be one of the classes {listing(classes, most=12)}, not "
            f"{label!r:.60}.{suggestion(label, classes)}"
        )
    return place


def read_groups(
    values: Any, argument: str, rows: int, index: pd.Index | None
) -> tuple[Longs, tuple[Label, ...]]:
    """Return each row's group from 0, and the groups' labels. `index` has any row labels."""
    column = drop_unused(as_factor(read_vector(values, argument, index)))
    if len(column.values) != rows:
        raise ValueError(f"{argument} has {len(column.values):,} values for {rows:,} rows.")
    if missing := np.count_nonzero(np.isnan(column.values)):
        raise ValueError(f"{argument} is missing in {missing:,} rows. Each needs a class.")
    return column.values.astype(np.int64) - 1, column.levels


def read_proximity(value: Any, argument: str) -> tuple[Floats, pd.Index | None]:
    """Return a square matrix, which may be the caller's memory, and any labels of its rows."""
    if isinstance(value, RandomForest):
        if value.proximity is None:
            raise ValueError("This forest has no proximities. Fit it with proximity=True.")
        return value.proximity, value._fitted.rows.index
    if value is None:
        raise ValueError(f"{argument} is None. For proximities, fit with proximity=True.")
    try:
        matrix = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"{argument} must be a forest or a proximity matrix, not {type(value).__name__}."
        ) from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(
            f"{argument} must be a square matrix of proximities, not of shape {matrix.shape}."
        )
    if not np.isfinite([matrix.min(), matrix.max()]).all():
        raise ValueError(f"{argument} has missing or infinite proximities. Leave those rows out.")
    return matrix, value.index if isinstance(value, pd.DataFrame) else None
