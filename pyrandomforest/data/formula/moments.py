"""R's sums, means and variance, for formulas."""

import math

from pyrandomforest._util.arrays import Floats


def mean(values: Floats) -> float:
    from pyrandomforest.rbase.arithmetic import (
        r_mean,  # It loads Numba, which reading data seldom needs.
    )

    return r_mean(values)


def total(values: Floats) -> float:
    from pyrandomforest.rbase.arithmetic import r_sum

    return r_sum(values)


def column_mean(values: Floats) -> float:
    """Average without the second pass that `mean` makes, as `scale` does."""
    from pyrandomforest.rbase.arithmetic import r_row_sums

    return float(r_row_sums(values[None], len(values))[0]) if len(values) else math.nan


def variance(values: Floats) -> float:
    from pyrandomforest.rbase.arithmetic import r_variance

    return r_variance(values)
