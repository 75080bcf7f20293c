"""The order in which R's sort leaves each column, which a classification keeps for every node."""

import numpy as np

from pyrandomforest.arrays import Ints
from pyrandomforest.growers.r_stream.sorting import ORIGIN, Sorter, new_sorter, r_sort
from pyrandomforest.kernel import kernel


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
