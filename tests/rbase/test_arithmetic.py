import math
from fractions import Fraction

import numpy as np
import pytest

from pyrandomforest.rbase.arithmetic import r_mean, r_row_sums, r_sum, r_variance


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


@pytest.mark.parametrize("count", [2, 3, 7, 40])
def test_variances_and_row_means_round_each_step_too(count):
    rng = np.random.default_rng(count)
    table = rng.normal(size=(60, count)) * 2.0 ** rng.choice([0, 0, 11, 30], (60, count))
    means = [float(to_64_digits(slow_sum(row) / count)) for row in table]
    assert r_row_sums(table, count).tolist() == means
    assert r_row_sums(table).tolist() == [float(slow_sum(row)) for row in table]
    for row in table:
        centre = Fraction(float(slow_mean(row)))
        squares = [to_64_digits(to_64_digits(Fraction(value) - centre) ** 2) for value in row]
        assert r_variance(row) == float(to_64_digits(slow_sum(squares) / (count - 1)))


def test_variances_and_row_sums_at_the_edges():
    assert r_variance([0.1] * 3) == 0
    assert r_variance([1e200, -1e200]) == math.inf
    assert all(map(math.isnan, [r_variance([1]), r_variance([1, math.inf])]))
    table = np.array([[1, math.inf], [math.inf, -math.inf], [1, math.nan], [1, -1]])
    np.testing.assert_array_equal(r_row_sums(table), [math.inf, math.nan, math.nan, 0])


def test_a_sum_may_pass_the_largest_double_on_its_way():
    assert r_sum([1e308, 1e308, -1e308]) == 1e308
    assert r_sum([-1e308, -1e308]) == -math.inf
    assert r_mean([1e308, 1e308]) == 1e308
    assert r_sum([5e-324, 5e-324]) == 1e-323


def test_empty_and_non_finite_values_give_what_R_gives():
    assert r_sum([]) == 0
    assert r_sum([1, math.inf]) == r_mean([1, math.inf]) == math.inf
    assert all(map(math.isnan, [r_mean([]), r_mean([1, math.nan]), r_sum([math.inf, -math.inf])]))
