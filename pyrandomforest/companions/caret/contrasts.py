"""R's polynomial contrasts, with the same bits on every machine.

A tree can split two values that differ in the last bit, so this rounds as R does. The contrasts
come from a QR decomposition of the levels' powers, by Householder reflections in LINPACK's form
(Dongarra et al. 1979). R leaves the arithmetic to its BLAS, and each BLAS rounds in its own way.
Here the rounding is spelled out.
"""

import math
from fractions import Fraction
from typing import Literal

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.rbase.arithmetic import r_sum

Blas = Literal["avx2", "avx512", "reference"]
"""Whose rounding to follow: OpenBLAS on two kinds of CPU, or the BLAS that comes with R."""

MAX_ORDERED_LEVELS = 22
"""Beyond this, doubles cannot tell the highest powers apart, and R's contrasts are noise."""


def _multiply_add(a: float, b: float, c: float, fused: bool) -> float:
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if fused else a * b + c


def _dot(a: Floats, b: Floats, blas: Blas) -> float:
    total, first_fused = 0.0, len(a) // 4 * 4 if blas == "avx512" else len(a)
    for place, (x, y) in enumerate(zip(a.tolist(), b.tolist(), strict=True)):
        total = _multiply_add(x, y, total, place >= first_fused)
    return total


def _norm(vector: Floats, blas: Blas) -> float:
    if blas == "reference":
        return math.sqrt(_dot(vector, vector, blas))
    squares = sum(Fraction(value) ** 2 for value in vector.tolist())
    return math.isqrt(int(squares * 4**200)) / 2**200  # Rounded once, at the end.


def _reflect(reflector: Floats, vector: Floats, blas: Blas) -> None:
    tail = vector[-len(reflector) :]
    scale = -_dot(reflector, tail, blas) / reflector[0]
    pairs = zip(reflector.tolist(), tail.tolist(), strict=True)
    tail[:] = [_multiply_add(scale, x, y, blas == "avx512") for x, y in pairs]


def polynomial_contrasts(n_levels: int, blas: Blas = "avx2") -> Floats:
    """Return R's `contr.poly(n_levels)`, of shape (n_levels, n_levels - 1)."""
    scores = [Fraction(2 * place - n_levels + 1, 2) for place in range(n_levels)]
    powers = np.array([[float(score**degree) for score in scores] for degree in range(n_levels)])
    reflectors = []
    for degree, power in enumerate(powers[:-1]):
        length = math.copysign(_norm(power[degree:], blas), power[degree] or 1)
        reflectors.append(power[degree:] * (1 / length))
        reflectors[-1][0] += 1
        power[degree] = -length
        for higher in powers[degree + 1 :]:
            _reflect(reflectors[-1], higher, blas)
    contrasts = np.diag(powers.diagonal())[1:]
    for contrast in contrasts:
        for reflector in reversed(reflectors):
            _reflect(reflector, contrast, blas)
        contrast /= math.sqrt(r_sum(contrast * contrast))
    return contrasts.T


def polynomial_suffixes(n_levels: int) -> list[str]:
    """Return what R adds to a factor's name for each of its contrasts."""
    return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, n_levels))][: n_levels - 1]
