"""Sums in row order, on which the last digits of tree and gbm depend."""

import numpy as np

from pyrandomforest._util.arrays import Floats


def in_order_sum(values: Floats) -> float:
    """Add from first to last, which NumPy's `sum` does not."""
    return float(np.cumsum(values)[-1])


def sums_by(groups: np.ndarray, values: Floats, count: int = 0) -> Floats:
    """Add up each group's values, from first to last."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)
