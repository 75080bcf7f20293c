"""`exp` and `log`, to the last digit."""

import numpy as np

from pyrandomforest.rbase.arithmetic import r_exp, r_log
from tests.cases.case import Case

LIVE, RECORDED = 100, 1


def _case(name, powers, numbers):
    return Case(
        name,
        "list(exp = exp(powers), log = suppressWarnings(log(numbers)))",
        lambda powers, numbers: {"exp": r_exp(powers), "log": r_log(numbers)},
        {"powers": powers, "numbers": numbers},
    )


_EDGES = np.array([0, 1, 5e-324, 2.0**-1022, 15 / 16, 1 + 265 / 4096, 512, 709.78, 745.13, 1000])
_EDGES = np.concatenate([_EDGES, np.nextafter(_EDGES, 0), [1e308, np.inf, np.nan]])

FIXED = [_case("edges", np.concatenate([_EDGES, -_EDGES]), np.concatenate([_EDGES, -_EDGES]))]


def draw(rng):
    def between(low, high, count):
        return low + (high - low) * rng.rand(count)

    powers = [between(-8, 8, 3000), between(-750, 715, 500), between(-746, -700, 500)]
    any_size = np.ldexp(between(1, 2, 500), rng.randint(-1074, 1023, 500, np.int32))
    numbers = [between(0, 4, 2500), between(0.9, 1.1, 1000), any_size]
    return _case("", np.concatenate(powers), np.concatenate(numbers))
