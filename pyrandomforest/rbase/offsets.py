"""Finding an offset, such as a timestamp's, that would swamp the differences between values."""

import numpy as np

from pyrandomforest._util.arrays import Floats

_MAX_SPREADS = 1e4
"""How far from 0 values may lie, in typical distances from their median. Squares then lose 8 of
their 16 digits."""


def large_offset(values: Floats) -> float:
    """Return the median if the values lie far from 0, and otherwise 0, which keeps R's digits.

    >>> large_offset(np.array([1.0, 2.0, 4.0])), large_offset(1e9 + np.array([1.0, 2.0, 4.0]))
    (0.0, 1000000002.0)
    """
    median = float(np.quantile(values, 0.5, method="lower"))
    distances = np.abs(values[values != median] - median)
    spread = float(np.median(distances)) if len(distances) else 0.0
    return median if abs(median) > _MAX_SPREADS * spread else 0.0
