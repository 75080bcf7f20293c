"""Grouping rows by stratum, for the resampling functions."""

import numpy as np

from pyrandomforest._util.arrays import Longs


def rows_by_code(codes: np.ndarray) -> list[Longs]:
    """Return the rows of each stratum that has any, by ascending code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
