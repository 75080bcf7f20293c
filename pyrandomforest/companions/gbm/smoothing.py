"""R's `loess` with its defaults, for values at 1, 2, 3 and so on."""

import numpy as np

from pyrandomforest.arrays import Floats


def _knots(low: int, high: int, longest: int) -> list[int]:
    if high - low + 1 <= longest:
        return []
    middle = (low + high) // 2
    return [*_knots(low, middle, longest), middle, *_knots(middle + 1, high, longest)]


def _value_and_slope(x: Floats, y: Floats, knot: float, neighbours: int) -> Floats:
    """Fit a quadratic with tricube weights about a knot."""
    reach = np.partition(np.abs(x - knot), neighbours - 1)[neighbours - 1]
    near = np.abs(x - knot) < reach
    offsets = (x[near] - knot) / reach
    roots = np.sqrt((1 - np.abs(offsets) ** 3) ** 3)
    design = np.vander(offsets, 3, increasing=True) * roots[:, None]
    return np.linalg.lstsq(design, y[near] * roots)[0][:2] / [1, reach]


def smooth(y: Floats) -> Floats:
    """Smooth with about a parameter for every ten values, from 4 to 50, as `gbm.perf` does."""
    from scipy.interpolate import CubicHermiteSpline

    count = len(y)
    span = count * 3.6 / min(max(4, count / 10), 50)
    if span < 5:  # Too few values to fit a quadratic to.
        return y
    x, margin = np.arange(1.0, count + 1), 0.005 * (count - 1)
    knots = [1 - margin, *_knots(1, count, int(span / 5)), count + margin]
    fits = np.array([_value_and_slope(x, y, knot, int(span + 1e-5)) for knot in knots])
    return CubicHermiteSpline(knots, *fits.T)(x)
