"""The best split of a node among up to four numeric columns, one in each lane."""

from pyrandomforest._util.arrays import Longs, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.growers.parallel.best_split import best_of_lanes, start_search
from pyrandomforest.growers.parallel.bins import Bins, prune_bins
from pyrandomforest.growers.parallel.criteria import scan
from pyrandomforest.growers.parallel.lanes import load, store
from pyrandomforest.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.growers.parallel.samples import INDEX_BITS, NodeStatistics, Samples, Statistics
from pyrandomforest.growers.parallel.sorting import sort_keys

MAX_SORTED = 128
"""A node with more samples is pruned before it is sorted."""


@inlined
def search_numbers(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    columns: Longs,
    n_lanes: int,
    best_score: float,
    bins: Bins | None,
    keys: Longs,
    stream: Words,
) -> tuple[float, int, int]:
    """Return the best score, its column, and its cut: the lowest rank that goes right.

    `columns` is `(1, LANES)`. A split that cannot beat `best_score` may be missed.
    """
    count = len(samples)
    if bins is not None and count > MAX_SORTED:
        count = prune_bins(
            criterion, node, stats, samples, ranks, columns, n_lanes, best_score, bins, keys
        )
    else:
        candidates = load(columns, 0)
        for index in range(count):
            store(keys, index, rank_of(ranks, candidates, samples[index].row) << INDEX_BITS | index)
    sort_keys(keys, count)
    splits = scan(criterion, node, stats, keys, count, start_search(stream, False))
    score, lane, cut = best_of_lanes(splits, n_lanes)
    return score, columns[0, lane], cut
