"""R's `rbinom`, by the algorithms of Kachitvichyanukul and Schmeiser (1988)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import kernel, routine
from pyrandomforest.rbase.random.draws import recycled
from pyrandomforest.rbase.random.streams import stream
from pyrandomforest.rbase.random.twister import State, uniform

_LARGE_MEAN = 30
_MAX_STEPS = 110
_HUGE_SIZE = 2**31 - 1


@routine
def _by_inversion(state: State, n: float, p: float) -> float:
    """Take each count's probability off a uniform draw until it is used up."""
    odds = p / (1 - p)
    while True:
        u, mass = uniform(state), math.pow(1 - p, n)
        for count in range(_MAX_STEPS + 2):
            if u < mass:
                return float(count)
            u -= mass
            mass *= odds * (n + 1) / (count + 1) - odds


@routine
def _stirling_error(x: float) -> float:
    square = x * x
    return (13860 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320


@routine
def _is_accepted(count: float, height: float, n: float, p: float, mode: float) -> bool:
    """Say whether `height` is within the count's probability, relative to the mode's."""
    q, distance = 1 - p, abs(count - mode)
    variance = n * p * q
    if distance <= 20 or distance >= variance / 2 - 1:
        odds, ratio = p / q, 1.0
        for step in range(int(min(count, mode)) + 1, int(max(count, mode)) + 1):
            factor = odds * (n + 1) / step - odds
            ratio = ratio * factor if count > mode else ratio / factor
        return height <= ratio
    # The normal approximation decides, unless the height is within its margin of error.
    margin = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    normal, log_height = -distance * distance / (2 * variance), math.log(height)
    if abs(log_height - normal) > margin:
        return log_height < normal
    x, f, z, w = count + 1, mode + 1, n + 1 - mode, n - count + 1
    bound = (mode + 0.5) * math.log(f / x) + (n - mode + 0.5) * math.log(z / w)
    bound += (count - mode) * math.log(w * p / (x * q))
    errors = _stirling_error(f) + _stirling_error(z) + _stirling_error(x) + _stirling_error(w)
    return log_height <= bound + errors


@routine
def _by_rejection(state: State, n: float, p: float) -> float:
    """Algorithm BTPE: draw under a triangle, two parallelograms and two exponential tails."""
    q, peak = 1 - p, n * p + p
    mode = np.floor(peak)
    radius = np.floor(2.195 * math.sqrt(n * p * q) - 4.6 * q) + 0.5
    middle = mode + 0.5
    left, right = middle - radius, middle + radius
    band = 0.134 + 20.5 / (15.3 + mode)
    a, b = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate, right_rate = a * (1 + 0.5 * a), b * (1 + 0.5 * b)
    # The areas of the regions, each added to those before it. The triangle's is `radius`.
    to_bands = radius * (1 + band + band)
    to_left_tail = to_bands + band / left_rate
    total = to_left_tail + band / right_rate
    while True:
        u = uniform(state) * total
        v = uniform(state)
        if u <= radius:
            return np.floor(middle - radius * v + u)
        if u <= to_bands:
            x = left + (u - radius) / band
            v = v * band + 1 - abs(middle - x) / radius
        elif u <= to_left_tail:
            x = left + math.log(v) / left_rate
            v = v * (u - to_bands) * left_rate
        else:
            x = right - math.log(v) / right_rate
            v = v * (u - to_left_tail) * right_rate
        count = np.trunc(x)
        if 0 <= count <= n and 0 < v <= 1 and _is_accepted(count, v, n, p, mode):
            return count


@kernel
def _fill(state: State, sizes: Floats, probs: Floats, values: Floats) -> None:
    """Draw a count for each size. For a huge size, leave the uniform draw to be inverted."""
    for i in range(len(values)):
        n, p = sizes[i], min(probs[i], 1 - probs[i])
        if n == 0 or p == 0:
            values[i] = n * probs[i]
        elif n >= _HUGE_SIZE:
            values[i] = uniform(state)
        else:
            count = (
                _by_inversion(state, n, p) if n * p < _LARGE_MEAN else _by_rejection(state, n, p)
            )
            values[i] = n - count if probs[i] > 0.5 else count


@named_arguments
def rbinom(n: float, size: ArrayLike, prob: ArrayLike) -> Longs:
    """Draw n counts of successes in `size` trials, as R's `rbinom` does.

    `size` and `prob`, the chance of success in one trial, are recycled to that length.

    >>> from pyrandomforest import set_seed
    >>> set_seed(1)
    >>> rbinom(8, 1, 0.5)
    array([0, 0, 1, 1, 0, 1, 1, 1])
    """
    sizes, probs = recycled(n, size=size, prob=prob)
    if ((sizes < 0) | (sizes > 1e15) | (sizes != np.floor(sizes))).any():
        raise ValueError("size must be whole numbers from 0 to 1e15.")
    if ((probs < 0) | (probs > 1)).any():
        raise ValueError("prob must be from 0 to 1.")
    values = np.empty(len(sizes))
    with stream() as source:
        _fill(source.state, sizes, probs, values)
    if (huge := (sizes >= _HUGE_SIZE) & (probs > 0) & (probs < 1)).any():
        from scipy.stats import binom

        values[huge] = binom.isf(values[huge], sizes[huge], probs[huge])
    return values.astype(np.int64)
