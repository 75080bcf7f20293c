"""R's `exp` and `log` as they are on x86-64 Linux, with the same last digit on any machine.

R calls the C library, whose last digit differs between systems, and between processors with and
without a fused multiply-add. These are the table-driven methods of the GNU C library from 2.28 on.
Each rounding is where it falls there on a processor that has the instruction, so keep the order.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.intrinsics import fma
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.rbase.exp_log_tables import (
    EXP_SERIES,
    INVERSES,
    LOG2_HIGH,
    LOG2_LOW,
    LOG_SERIES,
    LOGS,
    NEAR_ONE_SERIES,
    POWER_ERRORS,
    POWERS,
    STEP_HIGH,
    STEP_LOW,
    STEPS,
    STEPS_PER_UNIT,
)

_ROUNDER = 1.5 * 2**52
"""Adding this leaves no digit after the point."""
_LEAST_NORMAL = 2.0**-1022
_FIRST_STEP = int(np.float64(11 / 16).view(np.int64))


def r_exp(values: ArrayLike) -> Floats:
    """Return R's `exp` of each value, in the same shape.

    >>> r_exp([0, 1, 1000]).tolist()
    [1.0, 2.718281828459045, inf]
    """
    result = np.array(values, np.float64, order="C")
    _exp_in_place(result.reshape(-1))
    return result


def r_log(values: ArrayLike) -> Floats:
    """Return R's `log` of each value, in the same shape.

    >>> r_log([2, 0, -1]).tolist()
    [0.6931471805599453, -inf, nan]
    """
    result = np.array(values, np.float64, order="C")
    _log_in_place(result.reshape(-1))
    return result


@kernel
def _exp_in_place(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = exp(values[i])


@kernel
def _log_in_place(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = log(values[i])


@routine
def exp(x: float) -> float:
    """Split x into whole steps, whose power is in a table, and a rest that a series takes."""
    if not abs(x) < 1000:
        return 0.0 if x < 0 else x * math.inf
    steps = fma(x, STEPS_PER_UNIT, _ROUNDER) - _ROUNDER
    rest = fma(steps, -STEP_LOW, fma(steps, -STEP_HIGH, x))
    doublings, step = divmod(int(steps), STEPS)
    square, (c2, c3, c4, c5) = rest * rest, EXP_SERIES
    excess = fma(square, fma(rest, c3, c2), POWER_ERRORS[step] + rest)
    excess = fma(square * square, fma(rest, c5, c4), excess)
    if x <= -512:
        return _tiny_exp(POWERS[step] * _two_to(doublings + 1022), excess)
    # In two halves, since the whole power of two may overflow where the result does not.
    half = doublings >> 1
    return fma(POWERS[step], excess, POWERS[step]) * _two_to(half) * _two_to(doublings - half)


@inlined
def _two_to(power: int) -> float:
    return np.int64((power + 1023) << 52).view(np.float64)


@inlined
def _tiny_exp(power: float, excess: float) -> float:
    """Return power * (1 + excess) times the least normal float, without rounding it twice."""
    value = power + power * excess
    if value < 1:
        lifted = 1 + value
        value = lifted + (1 - lifted + value + (power - value + power * excess)) - 1
    return value * _LEAST_NORMAL


@routine
def log(x: float) -> float:
    """Split x into a power of two, a point whose log is in a table, and a factor near 1."""
    if 1 - 16 / 256 <= x < 1 + 16.5625 / 256:
        return _log_near_one(x - 1)
    if not 0 < x < math.inf:
        return -math.inf if x == 0 else x if x > 0 else math.nan
    lift = 52 * (x < _LEAST_NORMAL)
    bits = np.float64(x * _two_to(lift)).view(np.int64)
    doublings, step = divmod((bits - _FIRST_STEP) // (2**52 // STEPS), STEPS)
    rest = fma(np.int64(bits - (doublings << 52)).view(np.float64), INVERSES[step], -1.0)
    known = (doublings - lift) * LOG2_HIGH + LOGS[step]
    high = known + rest
    square, (c2, c3, c4, c5, c6) = rest * rest, LOG_SERIES
    low = fma(square, c2, fma(doublings - lift, LOG2_LOW, known - high + rest))
    return fma(rest * square, fma(square, fma(rest, c6, c5), fma(rest, c4, c3)), low) + high


@inlined
def _log_near_one(rest: float) -> float:
    """Return log(1 + rest) by a longer series, whose first two terms keep extra digits."""
    square, c = rest * rest, NEAR_ONE_SERIES
    cube, tail = rest * square, c[10]
    for k in (7, 4, 1):
        tail = fma(cube, tail, fma(square, c[k + 2], fma(rest, c[k + 1], c[k])))
    upper = rest + rest * 2.0**27 - rest * 2.0**27  # Half the digits, so its square is exact.
    second = upper * upper * c[0]
    high = rest + second
    low = fma(c[0] * (rest - upper), upper + rest, rest - high + second)
    return fma(cube, tail, low) + high
