"""The predictors as small integers, which sort faster than their values and in the same order."""

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.threads import for_each, spans

_VALUES_AT_ONCE = 1 << 16
_PROBES = 128


def rank_columns(x: Floats, n_levels: Ints, n_jobs: int = 1) -> Ints:
    """Count the distinct values below each one in its column, `(n_columns, n_rows)`.

    A factor's rank is its code less 1. A missing value is below all others: in a factor, -1.
    """
    ranks = np.empty(x.shape, np.int32)

    def rank_block(span: range) -> None:
        block = slice(span.start, span.stop)
        values, factors = x[block], n_levels[block] > 0
        if np.isnan(values.max()):
            values = np.fmax(values, np.where(factors, 0, -np.inf)[:, None])
        if not factors.all():
            if _has_few_values(values):
                _look_up(values, np.sort(values), ranks[block])
            else:
                _count_steps(values, values.argsort(), ranks[block])
        ranks[block][factors] = values[factors] - 1

    for_each(rank_block, spans(0, len(x), max(1, _VALUES_AT_ONCE // x.shape[1])), n_jobs)
    return ranks


def _has_few_values(values: Floats) -> bool:
    """Say whether most values in long columns are repeats, on which `argsort` is slow."""
    if values.shape[1] < 32 * _PROBES:
        return False
    probes = np.sort(values[:, :: values.shape[1] // _PROBES])
    return bool(np.mean(probes[:, 1:] == probes[:, :-1]) > 0.75)


@kernel
def _look_up(values: Floats, ordered: Floats, ranks: Ints) -> None:
    for column in range(len(values)):
        distinct, count = ordered[column], 1
        for position in range(1, len(distinct)):
            if distinct[position] > distinct[count - 1]:
                distinct[count], count = distinct[position], count + 1
        for row in range(values.shape[1]):
            value, rank, left = values[column, row], 0, count
            while left > 1:
                half = left >> 1
                rank, left = rank + half * (distinct[uint64(rank + half)] <= value), left - half
            ranks[column, row] = rank


@kernel
def _count_steps(values: Floats, order: Longs, ranks: Ints) -> None:
    for column in range(len(values)):
        rank, previous = 0, values[column, order[column, 0]]
        for position in range(values.shape[1]):
            row = uint64(order[column, position])
            rank += values[column, row] > previous
            ranks[column, row], previous = rank, values[column, row]
