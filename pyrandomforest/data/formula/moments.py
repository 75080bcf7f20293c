"""R's sums, means and variance, which round each step to the 64 digits of an 80-bit float.

The steps are made on Python's integers, so the results are the same on every machine.
"""

import functools
import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from pyrandomforest.arrays import Floats


def mean(values: Floats) -> float:
    from pyrandomforest.arithmetic import r_mean  # It loads Numba, which reading data seldom needs.

    return r_mean(values)


def total(values: Floats) -> float:
    from pyrandomforest.arithmetic import r_sum

    return r_sum(values)


def column_mean(values: Floats) -> float:
    """Average without the second pass that `mean` makes, as `scale` does."""
    if not len(values) or not np.isfinite(values).all():
        return mean(values)
    integers, exponent = _as_integers(values)
    return _quotient(_total(integers), len(values), exponent)


def variance(values: Floats) -> float:
    if len(values) < 2 or not np.isfinite(values).all():
        return math.nan
    (*integers, centre), exponent = _as_integers(np.append(values, mean(values)))
    squares = (_rounded(_rounded(value - centre) ** 2) for value in integers)
    return _quotient(_total(squares), len(values) - 1, 2 * exponent)


def _as_integers(values: Floats) -> tuple[list[int], int]:
    """Write the values as integers times one power of two."""
    fractions, exponents = np.frexp(values)
    least = int(exponents.min())
    digits, shifts = np.ldexp(fractions, 53).astype(np.int64), exponents - least
    return [d << s for d, s in zip(digits.tolist(), shifts.tolist(), strict=True)], least - 53


def _rounded(value: int) -> int:
    """Keep 64 binary digits, with ties to even."""
    excess = value.bit_length() - 64
    if excess <= 0:
        return value
    return (value + (1 << excess - 1) - 1 + (value >> excess & 1)) >> excess << excess


def _total(integers: Iterable[int]) -> int:
    return functools.reduce(lambda so_far, value: _rounded(so_far + value), integers, 0)


def _quotient(top: int, count: int, exponent: int) -> float:
    spare = 256  # Digits enough that the division's remainder cannot decide the rounding.
    return float(_rounded((top << spare) // count) * Fraction(2) ** (exponent - spare))
