"""R's sums, means and variance, for formulas."""

import functools
import math
from collections.abc import Iterable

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
    from pyrandomforest.arithmetic import r_row_sums

    return float(r_row_sums(values[None], len(values))[0]) if len(values) else math.nan


def variance(values: Floats) -> float:
    from pyrandomforest.arithmetic import r_variance

    return r_variance(values)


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
