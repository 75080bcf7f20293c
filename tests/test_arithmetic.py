import math
from fractions import Fraction

import numpy as np
import pytest

from pyrandomforest.arithmetic import r_mean, r_sum


def to_64_digits(value):
    scale = Fraction(1)
    while value and abs(value) * scale < 2**63:
        scale *= 2
    while abs(value) * scale >= 2**64:
        scale /= 2
    return round(value * scale) / scale


def slow_sum(values, centre=0):
    total = Fraction(0)
    for value in values:
        total = to_64_digits(total + to_64_digits(Fraction(value) - centre))
    return total


def slow_mean(values):
    estimate = to_64_digits(slow_sum(values) / len(values))
    return to_64_digits(estimate + to_64_digits(slow_sum(values, estimate) / len(values)))


@pytest.mark.parametrize("seed", range(4))
def test_every_step_rounds_to_64_digits(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        # Powers of two far apart make ties and carries; cancelling them lays the last digits bare.
        digits = rng.integers(-3, 4, 6) if seed % 2 else rng.normal(size=6)
        values = digits * 2.0 ** rng.choice([0, 1, 11, 52, 62, 63, 64, 65, 66], 6)
        values = np.concatenate([values, -rng.permutation(values)])
        assert r_sum(values) == float(slow_sum(values))
        assert r_mean(values) == float(slow_mean(values))


def test_a_sum_may_pass_the_largest_double_on_its_way():
    assert r_sum([1e308, 1e308, -1e308]) == 1e308
    assert r_sum([-1e308, -1e308]) == -math.inf
    assert r_mean([1e308, 1e308]) == 1e308
    assert r_sum([5e-324, 5e-324]) == 1e-323


def test_empty_and_non_finite_values_give_what_R_gives():
    assert r_sum([]) == 0
    assert r_sum([1, math.inf]) == r_mean([1, math.inf]) == math.inf
    assert all(map(math.isnan, [r_mean([]), r_mean([1, math.nan]), r_sum([math.inf, -math.inf])]))
