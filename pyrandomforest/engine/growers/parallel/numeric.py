"""The best split of a node among several numeric columns, one in each lane."""

from pyrandomforest._util.arrays import Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.parallel.best_split import best_of_lanes, start_search
from pyrandomforest.engine.growers.parallel.bins import Bins, is_pruned
from pyrandomforest.engine.growers.parallel.candidates import COLUMN, HIGH, LOW, SIDE, limit_cuts
from pyrandomforest.engine.growers.parallel.criteria import scan
from pyrandomforest.engine.growers.parallel.extras import LAST_RANK, MISSING_RIGHT, Extras
from pyrandomforest.engine.growers.parallel.lanes import where
from pyrandomforest.engine.growers.parallel.pruning import prune_bins
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rows import Rows, lane_numbers, load, store
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    PADDING,
    NodeStatistics,
    Samples,
    Statistics,
)
from pyrandomforest.engine.growers.parallel.sorting import sort_keys


@inlined
def search_numbers(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    lanes: Rows,
    n_lanes: int,
    best_score: float,
    bins: Bins | None,
    extras: Extras | None,
    keys: Rows,
    stream: Words,
) -> tuple[float, int, int]:
    """Return the best score, its lane, and its cut: the lowest rank that goes right.

    `lanes` has the candidates. A split that cannot beat `best_score` may be missed.
    """
    count = len(samples)
    if extras is not None and len(extras.heap) > 1:
        limit_cuts(samples, ranks, lanes, n_lanes, extras.heap)
    if bins is not None and is_pruned(samples, bins):
        count = prune_bins(
            criterion, node, stats, samples, ranks, lanes, n_lanes, best_score, bins, extras, keys
        )
    else:
        columns = load(lanes, COLUMN)
        missing_rank = where(load(lanes, SIDE) > MISSING_RIGHT - 1, LAST_RANK, 0)
        for index in range(count):
            rank = rank_of(ranks, columns, samples[index].row)
            if extras is not None:
                rank = where(rank > 0, rank, missing_rank)
            store(keys, index, rank << INDEX_BITS | index)
    sort_keys(keys, count)
    if extras is not None and len(extras.heap) > 1:
        restrict_keys(keys, count, load(lanes, LOW), load(lanes, HIGH))
    splits = start_search(lane_numbers(keys), stream, False)
    splits = scan(criterion, node, stats, keys, count, splits)
    return best_of_lanes(splits, lane_numbers(keys), n_lanes)


@inlined
def restrict_keys(keys: Rows, count: int, low: int, high: int) -> None:
    """Change sorted keys so that the only cuts left are above `low` and at most `high`."""
    for position in range(count):
        key = load(keys, position)
        rank = key >> INDEX_BITS
        store(keys, position, where(rank > high, PADDING, where(rank > low, key, key & INDEX_MASK)))
