"""The predictors as small integers, which sort faster than their values and in the same order."""

import numpy as np

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.growers.r_stream.sorting import ORIGIN, Sorter, new_sorter, r_sort
from pyrandomforest.kernel import kernel

_CELLS_AT_A_TIME = 2**16


def rank_columns(x: Floats, levels: Ints) -> Ints:
    """Count the distinct values below each value in its column. A factor gets its code less 1."""
    ranks = np.zeros(x.shape, np.int32)
    step = 1 + _CELLS_AT_A_TIME // x.shape[1]
    for first in range(0, len(x), step):
        values = x[first : first + step]
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        rises = np.cumsum(ordered[:, 1:] > ordered[:, :-1], axis=1, dtype=np.int32)
        np.put_along_axis(ranks[first : first + step], order[:, 1:], rises, axis=1)
    for column in np.flatnonzero(levels):
        ranks[column] = x[column] - 1
    return ranks


def presort(ranks: Ints, columns: np.ndarray) -> Ints:
    """Replace these columns' ranks by each row's place after R's sort. Return ranks by place."""
    sorter = new_sorter(ranks.shape[1])
    sorted_ranks = np.empty((len(columns), ranks.shape[1]), np.int32)
    for column, ordered in zip(columns, sorted_ranks, strict=True):
        _presort(sorter, ranks[column], ordered)
    return sorted_ranks


@kernel
def _presort(sorter: Sorter, ranks: Ints, sorted_ranks: Ints) -> None:
    for row in range(len(ranks)):
        sorter.items[row] = ranks[row] << 32 | row
    r_sort(sorter, len(ranks))
    for place in range(len(ranks)):
        item = sorter.items[place]
        ranks[item & ORIGIN], sorted_ranks[place] = place, item >> 32
