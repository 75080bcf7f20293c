"""Reading a proximity matrix, whether a forest's or the user's own."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest.forest.model import RandomForest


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
