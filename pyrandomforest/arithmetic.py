"""R's `sum` and `mean`, which work in 80-bit floats on x86.

NumPy's long double is another type on Arm and on Windows, so the 80-bit sums are made here with
integers, and are the same everywhere.
"""

import math
import sys
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pyrandomforest.arrays import Floats
from pyrandomforest.kernel import inlined, kernel

Extended = tuple[bool, np.uint64, int]
"""An 80-bit float: whether it is negative, 64 digits (0, or with the top one set), an exponent."""

_NONE, _ONE, _TOP = np.uint64(0), np.uint64(1), np.uint64(1 << 63)


def r_sum(values: ArrayLike) -> float:
    """Add the values up in order, as R's `sum` does.

    >>> r_sum([1e16, 1, 1])
    1.0000000000000002e+16
    """
    numbers = _flat(values)
    if not np.isfinite(numbers).all():
        return _non_finite_sum(numbers)
    total = _sum_less(numbers, Fraction(0))
    if abs(total) > sys.float_info.max:
        return math.inf if total > 0 else -math.inf
    return float(total)


def r_mean(values: ArrayLike) -> float:
    """Average the values as R's `mean` does: a first estimate, then the mean of what it missed.

    >>> r_mean([0.1, 0.2, 0.3])
    0.2
    """
    numbers = _flat(values)
    if len(numbers) == 0:
        return math.nan
    if not np.isfinite(numbers).all():
        return _non_finite_sum(numbers)
    estimate = _rounded(_sum_less(numbers, Fraction(0)) / len(numbers))
    correction = _rounded(_sum_less(numbers, estimate) / len(numbers))
    return float(_rounded(estimate + correction))


def _flat(values: ArrayLike) -> Floats:
    return np.require(np.ravel(values), np.float64, ["C", "W"])


def _non_finite_sum(numbers: Floats) -> float:
    return sum(np.unique(numbers[~np.isfinite(numbers)]).tolist())


def _sum_less(numbers: Floats, centre: Fraction) -> Fraction:
    """Sum the numbers, each less the centre, rounding every step to 80 bits."""
    return _fraction(_accumulate(numbers, _extended(-centre)))


def _rounded(value: Fraction) -> Fraction:
    return _fraction(_extended(value))


def _extended(value: Fraction) -> Extended:
    exponent = value.numerator.bit_length() - value.denominator.bit_length() - 64
    while (digits := round(abs(value) / Fraction(2) ** exponent)) >> 64:
        exponent += 1
    return value < 0, np.uint64(digits), exponent


def _fraction(value: Extended) -> Fraction:
    negative, digits, exponent = value
    return (-1 if negative else 1) * int(digits) * Fraction(2) ** exponent


@kernel
def _accumulate(numbers: Floats, offset: Extended) -> Extended:
    total = (False, _NONE, 0)
    for number in numbers:
        fraction, exponent = math.frexp(abs(number))
        term = (number < 0, np.uint64(fraction * 2.0**64), exponent - 64)
        total = _add(total, _add(term, offset))
    return total


@inlined
def _add(a: Extended, b: Extended) -> Extended:
    """Add two 80-bit floats, rounding to nearest and ties to even."""
    if a[1] == _NONE:
        return b
    if b[1] == _NONE:
        return a
    if b[2] > a[2] or (b[2] == a[2] and b[1] > a[1]):
        a, b = b, a
    negative, digits, exponent = a
    high, low = _shift_right(b[1], exponent - b[2])
    if negative == b[0]:
        digits += high
        if digits < high:  # It carried.
            low = digits << np.uint64(63) | low >> _ONE | low & _ONE
            digits, exponent = _TOP | digits >> _ONE, exponent + 1
    else:
        digits, low = digits - high - np.uint64(low != _NONE), _NONE - low
        if digits == _NONE and low == _NONE:
            return False, _NONE, 0
        while digits < _TOP:
            digits, low, exponent = digits << _ONE | low >> np.uint64(63), low << _ONE, exponent - 1
    digits += np.uint64((low | digits & _ONE) > _TOP)
    return (negative, _TOP, exponent + 1) if digits == _NONE else (negative, digits, exponent)


@inlined
def _shift_right(digits: np.uint64, places: int) -> tuple[np.uint64, np.uint64]:
    """Shift into two words. The last bit is set if any digit fell off their end."""
    if places == 0:
        return digits, _NONE
    if places < 64:
        return digits >> np.uint64(places), digits << np.uint64(64 - places)
    beyond = np.uint64(min(places - 64, 63))
    kept = digits >> beyond
    return _NONE, kept | np.uint64(kept << beyond != digits)
