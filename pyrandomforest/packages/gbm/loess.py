"""R's `loess` with its defaults, which smooths a gbm's out-of-bag improvements."""

import math

import numpy as np

from pyrandomforest._util.arrays import Floats


def _knots(low: int, high: int, longest: int) -> list[int]:
    """Halve a range until no part is longer than `longest`, and return the cuts in order."""
    if high - low + 1 <= longest:
        return []
    middle = (low + high) // 2
    return [*_knots(low, middle, longest), middle, *_knots(middle + 1, high, longest)]


def _value_and_slope(x: Floats, y: Floats, knot: float, neighbours: int) -> tuple[float, float]:
    """Fit a quadratic with tricube weights about a knot."""
    reach = np.partition(np.abs(x - knot), neighbours - 1)[neighbours - 1]
    near = np.abs(x - knot) < reach
    offsets = (x[near] - knot) / reach
    closeness = 1 - np.abs(offsets * offsets * offsets)
    terms = np.vander(offsets, 5, increasing=True).T * (closeness * closeness * closeness)
    s0, s1, s2, s3, s4 = map(math.fsum, terms)
    t0, t1, t2 = map(math.fsum, terms[:3] * y[near])
    # The normal equations, with the square's coefficient eliminated.
    a, b, c = s0 - s2 * s2 / s4, s1 - s2 * s3 / s4, s2 - s3 * s3 / s4
    u, v = t0 - s2 * t2 / s4, t1 - s3 * t2 / s4
    determinant = a * c - b * b
    return (u * c - v * b) / determinant, (v * a - u * b) / determinant / reach


def _interpolate(knots: Floats, values: Floats, slopes: Floats, x: Floats) -> Floats:
    """Join the knots by cubics that have these values and slopes at their ends."""
    left = np.searchsorted(knots, x, side="right") - 1
    width, rise = np.diff(knots)[left], np.diff(values)[left]
    t = (x - knots[left]) / width
    bend = (1 - t) * (width * slopes[left] - rise) - t * (width * slopes[left + 1] - rise)
    return values[left] + t * rise + t * (1 - t) * bend


def loess(y: Floats) -> Floats:
    """Return R's `loess` of `(n_trees,)`, with a parameter for every ten values, from 4 to 50.

    It chooses a number of trees, so it avoids LAPACK, whose last digits vary with the CPU.
    """
    count = len(y)
    span = count * 3.6 / min(max(4, count / 10), 50)
    if span < 5:  # Too few values to fit a quadratic to.
        return y
    x, margin = np.arange(1.0, count + 1), 0.005 * (count - 1)
    knots = [1 - margin, *_knots(1, count, int(span / 5)), count + margin]
    fits = np.array([_value_and_slope(x, y, knot, int(span + 1e-5)) for knot in knots])
    return _interpolate(np.array(knots), fits[:, 0], fits[:, 1], x)
