"""Pruning a large node to the few keys that could hold its best split, before they are sorted.

Each lane's samples are summed into bins by the high bits of their ranks. A bin's sums give an upper
bound on the score of any split inside it. A bin is kept, with all its samples, if that bound
reaches the best score known. Each run of other bins is merged into its totals, so the splits in the
kept bins still have their true scores, and the best split is exact.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.growers.parallel.criteria import accumulate, add_to_bin, merge_bins
from pyrandomforest.growers.parallel.lanes import (
    LANES,
    greater,
    in_lane,
    load,
    rows_of_lanes,
    spread,
    store,
    where,
)
from pyrandomforest.growers.parallel.ranks import Ranks, prefetch_rank, rank_of
from pyrandomforest.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    PADDING,
    NodeStatistics,
    Samples,
    Statistics,
)

_SAMPLES_PER_BIN = 4
_USUAL_BINS = 256
_MAX_SAMPLES_PER_BIN = 32
"""A very large node gets more than the usual bins, or the kept ones would be slow to sort."""
_MAX_SUMS = 3 * 4096
"""The most rows of a histogram that stay in the cache."""
_MARGIN = 1 - 1e-9
"""Lowers the best score by far more than rounding and the tie-breaking noise can move a score."""
_ROWS_AT_ONCE = 64
_RECENT = 1024
_WORTH_MERGING = 64

_LOWEST, _SHIFT, _LAST, _KEYS = range(4)


class Bins(NamedTuple):
    ranks: NDArray[np.uint32]
    """The node's ranks in each lane's column, `(LANES, n_samples)`."""
    sums: Floats
    """The histogram (see `criteria`). Its first bin is empty."""
    bounds: Floats
    lanes: Longs
    """Each lane's lowest rank, the bits that it drops, its last bin and its count of keys."""
    recent: NDArray[np.uint32]


def make_bins(rows: int, slots: int) -> Bins:
    """Allocate one thread's bins."""
    return Bins(
        np.empty((LANES, rows), np.uint32),
        rows_of_lanes(max(_USUAL_BINS * slots, _MAX_SUMS) + slots, np.float64),
        rows_of_lanes(_MAX_SUMS + 1, np.float64),
        rows_of_lanes(4, np.int64),
        np.zeros(_RECENT, np.uint32),
    )


@routine
def prune_bins(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    columns: Longs,
    n_lanes: int,
    best_score: float,
    bins: Bins,
    keys: Longs,
) -> int:
    """Write the first `n_lanes` lanes' kept and merged keys. Return the most that a lane has."""
    size = len(samples)
    max_bins = max(_USUAL_BINS, min(size // _MAX_SAMPLES_PER_BIN, _MAX_SUMS // node.slots))
    max_bins = min(max_bins, size // _SAMPLES_PER_BIN)
    store(bins.lanes, _LAST, 0)
    _read_ranks(samples, ranks, columns, n_lanes, bins)
    count = 0
    for lane in range(n_lanes):
        _choose_bins(size, max_bins, bins, lane)
        count = max(count, bins.lanes[_LAST, lane] + 1)
    for row in range((count + 1) * node.slots):
        store(bins.sums, row, 0.0)
    for lane in range(n_lanes):
        lowest, shift = bins.lanes[_LOWEST, lane], bins.lanes[_SHIFT, lane]
        for index in range(size):
            bin_ = (bins.ranks[lane, index] - lowest) >> shift
            add_to_bin(criterion, stats, index, bins.sums, (bin_ + 1) * node.slots, lane)

    best = highest = spread(0.0)
    for bin_ in range(count):
        score, inside = accumulate(criterion, node, bins.sums, (bin_ + 1) * node.slots)
        score = where(load(bins.lanes, _LAST) > bin_, score, 0.0)
        bound = where(load(bins.lanes, _SHIFT) > 0, greater(score, inside), score)
        store(bins.bounds, bin_, bound)
        best, highest = greater(score, best), greater(bound, highest)
    for lane in range(n_lanes):
        best_score = max(best_score, in_lane(best, lane))
    best_score *= _MARGIN

    store(bins.lanes, _KEYS, 0)
    free, longest = size, 0
    for lane in range(n_lanes):
        if in_lane(highest, lane) >= best_score:
            kept = _list_kept(bins, lane, size, best_score, keys)
            if kept > _WORTH_MERGING:
                kept = _merge_ties(stats, free, bins.recent, keys, lane, kept)
                free += kept
            free = _list_merged(criterion, node, stats, free, bins, lane, best_score, keys, kept)
            longest = max(longest, bins.lanes[_KEYS, lane])
    for row in range(longest):
        store(keys, row, where(load(bins.lanes, _KEYS) > row, load(keys, row), PADDING))
    return longest


@inlined
def _read_ranks(samples: Samples, ranks: Ranks, columns: Longs, n_lanes: int, bins: Bins) -> None:
    """Copy each lane's ranks, in blocks small enough that a row's ranks stay in the cache."""
    for first in range(0, len(samples), _ROWS_AT_ONCE):
        for index in range(first, first + _ROWS_AT_ONCE):
            prefetch_rank(ranks, columns[0, 0], samples, index)
        some = samples[first : first + _ROWS_AT_ONCE]
        for lane in range(n_lanes):
            own, column = bins.ranks[lane, first:], columns[0, lane]
            for index in range(len(some)):
                own[index] = rank_of(ranks, column, some[index].row)


@inlined
def _choose_bins(size: int, max_bins: int, bins: Bins, lane: int) -> None:
    """Choose how many low bits of its ranks a lane drops, to have at most `max_bins` bins."""
    own = bins.ranks[lane]
    lowest = highest = own[0]
    for index in range(size):
        lowest, highest = min(lowest, own[index]), max(highest, own[index])
    last, shift = int64(highest - lowest), 0
    while last >= max_bins:
        last, shift = last >> 1, shift + 1
    bins.lanes[_LOWEST, lane] = lowest
    bins.lanes[_SHIFT, lane] = shift
    bins.lanes[_LAST, lane] = last


@inlined
def _list_kept(bins: Bins, lane: int, size: int, best_score: float, keys: Longs) -> int:
    """Write and count the keys of the samples in kept bins. Bins of one rank need none."""
    lowest, shift = bins.lanes[_LOWEST, lane], bins.lanes[_SHIFT, lane]
    kept = 0
    for index in range(size if shift else 0):
        rank = int64(bins.ranks[lane, index])
        keys[uint64(kept), lane] = rank << INDEX_BITS | index
        kept += bins.bounds[uint64((rank - lowest) >> shift), lane] >= best_score
    return kept


@inlined
def _merge_ties(
    stats: Statistics, free: int, recent: NDArray[np.uint32], keys: Longs, lane: int, count: int
) -> int:
    """Merge the statistics of keys with the same rank and slot. Return how many keys are left.

    Otherwise a common value, such as a column's zeros, would be sorted row by row at every node.
    """
    kept = 0
    for position in range(count):
        rank, index = keys[position, lane] >> INDEX_BITS, keys[position, lane] & INDEX_MASK
        slot = stats.slot[index]
        place = (rank + 67 * slot) & (_RECENT - 1)
        old = int64(recent[place])
        if old < kept and keys[old, lane] >> INDEX_BITS == rank and stats.slot[free + old] == slot:
            stats.weight[free + old] += stats.weight[index]
            stats.weighted_sum[free + old] += stats.weighted_sum[index]
        else:
            new = free + kept
            stats.weight[new], stats.slot[new] = stats.weight[index], slot
            stats.weighted_sum[new] = stats.weighted_sum[index]
            keys[kept, lane], recent[place] = rank << INDEX_BITS | new, kept
            kept += 1
    return kept


@inlined
def _list_merged(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    free: int,
    bins: Bins,
    lane: int,
    best_score: float,
    keys: Longs,
    kept: int,
) -> int:
    """Append keys for each run of pruned bins to the `kept` keys. Return the next free index."""
    lowest, shift = bins.lanes[_LOWEST, lane], bins.lanes[_SHIFT, lane]
    count = bins.lanes[_LAST, lane] + 1
    bins.bounds[count, lane] = np.inf
    first = 0
    for bin_ in range(count + 1):
        if bins.bounds[bin_, lane] >= best_score:
            stop = min(bin_ + (shift == 0), count)
            rows = first * node.slots, stop * node.slots
            made = merge_bins(criterion, node, bins.sums, rows, lane, stats, free)
            for index in range(free, made):
                keys[kept, lane] = (lowest + (first << shift)) << INDEX_BITS | index
                kept += 1
            free, first = made, bin_ + 1
    bins.lanes[_KEYS, lane] = kept
    return free
