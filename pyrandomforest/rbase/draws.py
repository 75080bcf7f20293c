"""R's `sample`, `runif`, `rnorm` and `rbinom`, with their arguments checked."""

import math
import numbers
from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrandomforest._util.arguments import flag, named_arguments, number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import kernel, routine
from pyrandomforest.rbase.generator import State, uniform
from pyrandomforest.rbase.random import is_seeded, stream

_MAX_ITEMS = 4_500_000_000_000_000  # R's limit.
_FEW_VALUES = 20


@named_arguments
def sample(
    x: Any, size: float | None = None, replace: bool = False, prob: ArrayLike | None = None
) -> Any:
    """Draw a sample, as R's `sample` does.

    Args:
        x: A number n, to draw positions from 0 to n - 1 (R's result less 1), or the items to
            draw from. An Index or Categorical gives one of its own kind, and any other sequence an
            array. A Series gives an array of its dtype without its row labels, so the result can
            be assigned to a column. Up to 20 numbers, drawn more often than there are numbers,
            may be meant as labels from 1, so they must be given as a list or range.
        size: How many to draw; by default, as many as there are. A fraction is cut off.
        replace: Whether an item may come up again.
        prob: A weight for each item, in order. They need not sum to 1.

    >>> from pyrandomforest import set_seed
    >>> set_seed(1)
    >>> sample(506, 3)
    array([504, 323, 166])
    >>> sample(["train", "test"], 4, replace=True, prob=[0.7, 0.3]).tolist()
    ['test', 'train', 'test', 'test']
    """
    n, take = _population(x)
    count = n if size is None else int(number("size", size, least=0))
    replace = flag("replace", replace)
    if count > 0 and n == 0:
        raise ValueError(f"x has no items, so a sample of {count:,} cannot be drawn from it.")
    if count > n and not replace:
        raise ValueError(
            f"size is {count:,}, but x has only {n:,} items. Lower size, or pass replace=True."
        )
    if isinstance(x, numbers.Real) and n <= _FEW_VALUES and count > n:
        raise ValueError(
            f"sample({n}, {count}, replace=True) is ambiguous: R's values start at 1, and Python's "
            f"positions at 0. Write sample({list(range(1, n + 1))}, ...) for R's values, or "
            f"sample(range({n}), ...) for positions. The draws are the same."
        )
    weights = None if prob is None else _weights(prob, n, 1 if replace else count)
    if weights is not None and not replace and not is_seeded():
        return take(_by_random_keys(weights, count))
    with stream() as current:
        return take(current.sample(n, count, replace, weights))


@named_arguments
def runif(n: float, min: ArrayLike = 0.0, max: ArrayLike = 1.0) -> Floats:
    """Draw n uniform numbers, as R's `runif` does. `min` and `max` are recycled to that length.

    >>> from pyrandomforest import set_seed
    >>> set_seed(1)
    >>> runif(2)
    array([0.26550866, 0.3721239 ])
    """
    values, upper = _recycled(n, min=min, max=max)
    if (upper < values).any():
        raise ValueError("min must not be above max.")
    varies = upper > values  # R makes no draw for the others.
    with stream() as current:
        values[varies] += (upper - values)[varies] * current.runif(int(varies.sum()))
    return values


@named_arguments
def rnorm(n: float, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Floats:
    """Draw n normal numbers, as R's `rnorm` does. `mean` and `sd` are recycled to that length.

    >>> from pyrandomforest import set_seed
    >>> set_seed(1)
    >>> rnorm(2)
    array([-0.62645381,  0.18364332])
    """
    values, spread = _recycled(n, mean=mean, sd=sd)
    if (spread < 0).any():
        raise ValueError(f"sd must be at least 0, not {spread.min()}.")
    varies = spread > 0  # R makes no draw for the others.
    with stream() as current:
        values[varies] += spread[varies] * current.rnorm(int(varies.sum()))
    return values


def _by_random_keys(weights: Floats, count: int) -> Longs:
    """Draw without replacement by the Gumbel top-k method, which suits weights of any range."""
    items = np.flatnonzero(weights)
    keys = np.log(weights[items]) + np.random.default_rng().gumbel(size=len(items))
    return items[np.argsort(-keys)[:count]]


def _population(x: Any) -> tuple[int, Callable[[Longs], Any]]:
    """Return how many items there are, and how to get those at some positions."""
    if isinstance(x, numbers.Real):
        return int(number("x", x, 0, _MAX_ITEMS)), lambda positions: positions
    if isinstance(x, range):
        return len(x), lambda positions: x.start + x.step * positions
    if len(getattr(x, "shape", ())) > 1:
        raise TypeError(
            f"x must be a number or a sequence, not a table of shape {x.shape}. "
            "To sample its rows, draw their positions with sample(len(x), size)."
        )
    if isinstance(x, str | bytes | Set | Mapping) or not _is_sized(x):
        raise TypeError(f"x must be a number, or items in order such as a list, not {x!r:.60}.")
    if isinstance(x, pd.Series):  # By its labels, pandas would put each value back where it was.
        x = x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array
    items = x if hasattr(x, "take") and hasattr(x, "dtype") else _as_array(list(x))
    return len(items), items.take


def _is_sized(x: Any) -> bool:
    return hasattr(x, "__len__") and getattr(x, "ndim", 1) == 1


def _as_array(items: list[Any]) -> np.ndarray:
    """Keep each item as it is: NumPy alone would turn [1, "a"] into text and tuples into rows."""
    plain = all(isinstance(item, numbers.Real | np.bool_) for item in items)
    return np.array(items) if plain else np.fromiter(items, object, len(items))


def _weights(prob: ArrayLike, n: int, needed: int) -> Floats:
    weights = _finite_numbers("prob", prob)
    if len(weights) != n:
        raise ValueError(f"prob has {len(weights):,} values, but x has {n:,} items.")
    if (weights < 0).any():
        raise ValueError(f"prob must not be negative, but has {weights.min()}.")
    if np.count_nonzero(weights) < needed:
        raise ValueError(
            f"prob has {np.count_nonzero(weights):,} values above 0, "
            f"but this sample needs {needed:,}."
        )
    with np.errstate(over="ignore"):
        if np.isinf(weights.sum()):
            raise ValueError("prob's sum overflows. Divide it by its largest value.")
    return weights


def _recycled(n: Any, **arguments: ArrayLike) -> list[Floats]:
    """Repeat each argument to n values. As in R, a sequence for n stands for its length."""
    if isinstance(n, tuple):
        raise TypeError(f"n must be one number, not the shape {n}. Reshape the result instead.")
    if _is_sized(n) and not isinstance(n, str):
        n = next(iter(n)) if len(n) == 1 else len(n)
    count = int(number("n", n, least=0))
    columns = []
    for name, given in arguments.items():
        values = _finite_numbers(name, given)
        if len(values) == 0 < count:
            raise ValueError(f"{name} is empty.")
        columns.append(np.tile(values, count // max(len(values), 1) + 1)[:count])
    return columns


def _finite_numbers(name: str, given: ArrayLike) -> Floats:
    try:
        values = np.atleast_1d(np.asarray(given, np.float64))
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numbers, not {given!r:.60}.") from None
    if values.ndim > 1:
        raise ValueError(f"{name} must be a number or a sequence, not of shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, with no missing value.")
    return values


# Binomial draws use the algorithms of Kachitvichyanukul and Schmeiser (1988).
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
def _fill_binomial(state: State, sizes: Floats, probs: Floats, values: Floats) -> None:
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
    sizes, probs = _recycled(n, size=size, prob=prob)
    if ((sizes < 0) | (sizes > 1e15) | (sizes != np.floor(sizes))).any():
        raise ValueError("size must be whole numbers from 0 to 1e15.")
    if ((probs < 0) | (probs > 1)).any():
        raise ValueError("prob must be from 0 to 1.")
    values = np.empty(len(sizes))
    with stream() as source:
        _fill_binomial(source.state, sizes, probs, values)
    if (huge := (sizes >= _HUGE_SIZE) & (probs > 0) & (probs < 1)).any():
        from scipy.stats import binom

        values[huge] = binom.isf(values[huge], sizes[huge], probs[huge])
    return values.astype(np.int64)
