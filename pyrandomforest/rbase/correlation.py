"""R's `cor` with its default `use`, which rounds at other steps than the pairwise one."""

from fractions import Fraction

from pyrandomforest._util.arrays import Floats
from pyrandomforest.rbase.arithmetic import _covariance, _flat, _root, r_mean


def r_plain_correlation(a: Floats, b: Floats) -> float:
    """Return R's `cor(a, b)` of finite values that vary.

    >>> r_plain_correlation([1.0, 2, 3], [1.0, 3, 2])
    0.5
    """
    x, y = ((each, Fraction(r_mean(each))) for each in map(_flat, (a, b)))
    spreads = float(_root(_covariance(*x, *x))) * float(_root(_covariance(*y, *y)))
    return max(-1.0, min(float(_covariance(*x, *y)) / spreads, 1.0))
