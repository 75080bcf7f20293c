"""`sample`, `runif` and `rnorm`."""

import numpy as np

from pyrandomforest import rnorm, runif, sample
from tests.cases.case import Case

LIVE, RECORDED = 200, 20

_R = """list(
  positions = sample(n, size, replace, if (weighted) prob) - 1,
  uniform = runif(5, low, low + width),
  normal = rnorm(count, low, width))"""


def _python(n, size, replace, weighted, prob, low, width, count):
    return {
        "positions": sample(n, size, replace, prob if weighted else None),
        "uniform": runif(5, low, low + width),
        "normal": rnorm(count, low, width),
    }


def _case(name, seed=1, sample_kind="Rejection", **given):
    inputs = {"replace": False, "weighted": False, "prob": 1.0, "count": 20} | given
    inputs = {"low": np.zeros(1), "width": np.ones(1)} | inputs
    return Case(name, _R, _python, inputs, seed, sample_kind)


FIXED = [
    _case(f"{name}-{kind}", sample_kind=kind, **given)
    for kind in ("Rejection", "Rounding")
    for name, given in {
        "Boston-rows": {"n": 506, "size": 253},
        "fractional-size": {"n": 10, "size": 7.9},
        "one-item": {"n": 1, "size": 1},
        "many-items": {"n": 20_000_000, "size": 30},
        "beyond-32-bits": {"n": 2.0**40, "size": 30, "replace": True},
    }.items()
] + [_case("normal-tails", n=2, size=1, count=2000), _case("negative-seed", -5, n=9, size=9)]


def draw(rng):
    n, replace = int(rng.choice([2, 7, 64, 201, 500])), bool(rng.rand() < 0.5)
    return _case(
        "",
        int(rng.randint(2**31 - 1)),
        str(rng.choice(["Rejection", "Rounding"])),
        n=n,
        size=int(rng.randint(1, min(n, 60) + 1)),
        replace=replace,
        weighted=bool(rng.rand() < 0.6),
        prob=rng.randint(1, 4, n) / 7 if rng.rand() < 0.5 else rng.rand(n),
        low=rng.randint(-9, 9, 2) / 3,
        width=rng.randint(0, 4, 2) / 3,
    )
