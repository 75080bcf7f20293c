"""R's sums, means, variance, `exp`, `log` and sorts, to the last bit.

R's sums work in 80-bit floats on x86. NumPy's long double is another type on Arm and on Windows, so
the 80-bit sums are made here with integers, and are the same everywhere.

R takes `exp` and `log` from the platform's C library, and so do these. NumPy has routines of its
own, which differ in the last digit on processors with AVX-512.
"""

import math
import sys
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import inlined, kernel, routine

Extended = tuple[bool, np.uint64, int]
"""An 80-bit float: whether it is negative, 64 digits (0, or with the top one set), an exponent."""

_NONE, _ONE, _TOP = np.uint64(0), np.uint64(1), np.uint64(1 << 63)
_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


def r_sum(values: ArrayLike) -> float:
    """Add the values up in order, as R's `sum` does.

    >>> r_sum([1e16, 1, 1])
    1.0000000000000002e+16
    """
    numbers = _flat(values)
    if not np.isfinite(numbers).all():
        return _non_finite_sum(numbers)
    return _double(_sum_less(numbers, Fraction(0)))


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


def r_variance(values: ArrayLike) -> float:
    """Return R's `var`: NaN for fewer than two values, or if any is not finite.

    >>> r_variance([1, 2, 3, 4])
    1.6666666666666667
    """
    numbers = _flat(values)
    if len(numbers) < 2 or not np.isfinite(numbers).all():
        return math.nan
    centre = Fraction(r_mean(numbers))
    return _double(_covariance(numbers, centre, numbers, centre))


def r_correlation(a: Floats, b: Floats) -> float:
    """Return R's `cor(use="pairwise.complete.obs")` of finite values that vary.

    >>> r_correlation(np.array([1.0, 2, 3]), np.array([1.0, 3, 2]))
    0.5
    """
    x, y = (
        (each, _rounded(_sum_less(each, Fraction(0)) / len(each))) for each in map(_flat, (a, b))
    )
    spreads = _rounded(_root(_covariance(*x, *x)) * _root(_covariance(*y, *y)))
    return float(_rounded(_covariance(*x, *y) / spreads))


def r_plain_correlation(a: Floats, b: Floats) -> float:
    """Return R's `cor(a, b)` of finite values that vary.

    With its default `use`, R rounds at other steps than it does for pairwise observations.

    >>> r_plain_correlation([1.0, 2, 3], [1.0, 3, 2])
    0.5
    """
    x, y = ((each, Fraction(r_mean(each))) for each in map(_flat, (a, b)))
    spreads = float(_root(_covariance(*x, *x))) * float(_root(_covariance(*y, *y)))
    return max(-1.0, min(float(_covariance(*x, *y)) / spreads, 1.0))


def r_row_sums(table: Floats, divisor: int = 1) -> Floats:
    """Return R's `rowSums` of `(n_rows, n_columns)`; or `rowMeans`, if divided by `n_columns`.

    >>> r_row_sums(np.array([[1e16, 1, 1], [1, 2, 3]]), 2).tolist()
    [5000000000000001.0, 3.0]
    """
    table = np.require(table, np.float64, ["C", "W"])
    sums = np.empty(len(table))
    _sum_rows(table, divisor, sums)
    return sums


def column_mean(values: Floats) -> float:
    """Average `(n,)` values as R's `colMeans` does, without the second pass that `mean` makes."""
    return float(r_row_sums(values[None], len(values))[0]) if len(values) else math.nan


def r_exp(values: ArrayLike) -> Floats:
    """Return R's `exp` of each value, in the same shape.

    >>> r_exp([0, 1000]).tolist()
    [1.0, inf]
    """
    result = np.array(values, np.float64, order="C")
    _exp_in_place(result.reshape(-1))
    return result


def r_log(values: ArrayLike) -> Floats:
    """Return R's `log` of each value, in the same shape.

    >>> r_log([1, 0, -1]).tolist()
    [0.0, -inf, nan]
    """
    result = np.array(values, np.float64, order="C")
    _log_in_place(result.reshape(-1))
    return result


@kernel
def _exp_in_place(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = math.exp(values[i])


@kernel
def _log_in_place(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = math.log(values[i])


def _double(value: Fraction) -> float:
    if abs(value) > sys.float_info.max:
        return math.inf if value > 0 else -math.inf
    return float(value)


def _flat(values: ArrayLike) -> Floats:
    return np.require(np.ravel(values), np.float64, ["C", "W"])


def _non_finite_sum(numbers: Floats) -> float:
    return sum(np.unique(numbers[~np.isfinite(numbers)]).tolist())


def _sum_less(numbers: Floats, centre: Fraction) -> Fraction:
    """Sum the numbers, each less the centre, rounding every step to 80 bits."""
    return _fraction(_accumulate(numbers, _extended(-centre)))


def _covariance(a: Floats, a_centre: Fraction, b: Floats, b_centre: Fraction) -> Fraction:
    products = _sum_products(a, _extended(-a_centre), b, _extended(-b_centre))
    return _rounded(_fraction(products) / (len(a) - 1))


def _root(value: Fraction) -> Fraction:
    spare = 160  # Digits enough that what `isqrt` drops cannot decide the rounding.
    root = math.isqrt(value.numerator * value.denominator << 2 * spare)
    return _rounded(Fraction(root, value.denominator << spare))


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
        total = _add(total, _add(_widen(number), offset))
    return total


@kernel
def _sum_products(a: Floats, a_offset: Extended, b: Floats, b_offset: Extended) -> Extended:
    total = (False, _NONE, 0)
    for i in range(len(a)):
        total = _add(total, _multiply(_add(_widen(a[i]), a_offset), _add(_widen(b[i]), b_offset)))
    return total


@kernel
def _sum_rows(table: Floats, divisor: int, sums: Floats) -> None:
    for row in range(len(table)):
        total, non_finite = (False, _NONE, 0), 0.0
        for number in table[row]:
            if math.isfinite(number):
                total = _add(total, _widen(number))
            else:
                non_finite += number
        negative, digits, exponent = _divide(total, np.uint64(divisor))
        size = math.ldexp(np.float64(digits), exponent)
        sums[row] = non_finite if non_finite != 0 else -size if negative else size


@inlined
def _widen(number: float) -> Extended:
    fraction, exponent = math.frexp(abs(number))
    return number < 0, np.uint64(fraction * 2.0**64), exponent - 64


@inlined
def _multiply(a: Extended, b: Extended) -> Extended:
    """Multiply half a word at a time."""
    a_high, a_low, b_high, b_low = a[1] >> _HALF, a[1] & _LOW_HALF, b[1] >> _HALF, b[1] & _LOW_HALF
    first = a_high * b_low + (a_low * b_low >> _HALF)
    second = a_low * b_high + (first & _LOW_HALF)
    high = a_high * b_high + (first >> _HALF) + (second >> _HALF)
    return _nearest(a[0] != b[0], high, a[1] * b[1], a[2] + b[2] + 64)


@inlined
def _divide(a: Extended, count: np.uint64) -> Extended:
    """Divide by a count below 2**31, half a word at a time."""
    upper, rest = divmod(a[1] % count << _HALF, count)
    lower, rest = divmod(rest << _HALF, count)
    return _nearest(a[0], a[1] // count, upper << _HALF | lower | np.uint64(rest != _NONE), a[2])


@inlined
def _add(a: Extended, b: Extended) -> Extended:
    """Add two 80-bit floats."""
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
    return _nearest(negative, digits, low, exponent)


@inlined
def _nearest(negative: bool, digits: np.uint64, low: np.uint64, exponent: int) -> Extended:
    """Round two words to one whose top digit is set, with ties to even."""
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


_MAX_SPREADS = 1e4
"""How far from 0 values may lie, in typical distances from their median. Squares then lose 8 of
their 16 digits."""


def large_offset(values: Floats) -> float:
    """Return what to subtract from `(n,)` values so that their sums of squares stay accurate.

    That is the median if they lie far from 0, and otherwise 0, which keeps R's digits.

    >>> large_offset(np.array([1.0, 2.0, 4.0])), large_offset(1e9 + np.array([1.0, 2.0, 4.0]))
    (0.0, 1000000002.0)
    """
    median = float(np.quantile(values, 0.5, method="lower"))
    distances = np.abs(values[values != median] - median)
    spread = float(np.median(distances)) if len(distances) else 0.0
    return median if abs(median) > _MAX_SPREADS * spread else 0.0


def in_order_sum(values: Floats) -> float:
    """Sum `(n,)` values from first to last in doubles, as a C loop does. NumPy sums pairwise."""
    return float(np.cumsum(values)[-1])


def sums_by(groups: np.ndarray, values: Floats, count: int) -> Floats:
    """Sum `(n,)` values by group code, from first to last. Returns at least `count` sums."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


@routine
def shell_sort(keys: Floats, items: Longs, count: int) -> None:
    """Sort the first `count` keys, moving the items with them. Ties fall in R's order."""
    stride = 1
    while stride <= count // 9:
        stride = 3 * stride + 1
    while stride > 0:
        for first in range(stride, count):
            key, item, place = keys[first], items[first], first
            while place >= stride and keys[place - stride] > key:
                keys[place], items[place] = keys[place - stride], items[place - stride]
                place -= stride
            keys[place], items[place] = key, item
        stride //= 3


def rows_by_code(codes: np.ndarray) -> list[Longs]:
    """Group the positions of `(n,)` codes: one array for each code that occurs, ascending."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def r_quantiles(values: Floats, probabilities: Floats) -> Floats:
    """Return R's default quantiles (type 7) along the last axis. Missing values are left out."""
    values, count = np.sort(values), np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    place = 1 + np.maximum(count - 1, 0) * probabilities
    low = np.take_along_axis(values, np.floor(place).astype(np.intp) - 1, -1)
    high = np.take_along_axis(values, np.ceil(place).astype(np.intp) - 1, -1)
    share = place - np.floor(place)
    return np.where(low == high, low, (1 - share) * low + share * high)
