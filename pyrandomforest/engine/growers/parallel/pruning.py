"""Pruning a large node to the few keys that could hold its best split, before they are sorted.

Each lane's samples are summed into bins by the high bits of their ranks. A bin's sums give an upper
bound on the score of any split inside it. A bin is kept, with all its samples, if that bound
reaches the best score known. Each run of other bins is merged into its totals, so the splits in the
kept bins still have their true scores, and the best split is exact.

A sparse column needs no histogram: its mode is merged, and its few other samples are kept.
"""

import numpy as np
from numba import int64
from numpy.typing import NDArray

from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.bins import (
    KEYS,
    LAST,
    LOWEST,
    READ,
    RECENT,
    SAMPLES_PER_BIN,
    SHIFT,
    Bins,
    bin_of,
    fill_bins,
    is_copy,
    read_ranks,
)
from pyrandomforest.engine.growers.parallel.candidates import COLUMN, HIGH, LOW, SIDE, sided_rank
from pyrandomforest.engine.growers.parallel.criteria import accumulate, merge_bins, write_remainder
from pyrandomforest.engine.growers.parallel.extras import LAST_RANK, NO_MISSING, Extras
from pyrandomforest.engine.growers.parallel.lanes import greater, in_lane, spread, where
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rows import (
    Rows,
    add_at,
    copy_pair,
    lane_numbers,
    load,
    store,
)
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    PADDING,
    NodeStatistics,
    Samples,
    Statistics,
    sums_at,
)
from pyrandomforest.engine.growers.parallel.sparse import DENSE, list_off_mode

_MARGIN = 1 - 1e-9
"""Lowers the best score by far more than rounding and the tie-breaking noise can move a score."""
_WORTH_MERGING = 64


@routine
def prune_bins(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    lanes: Rows,
    n_lanes: int,
    best_score: float,
    bins: Bins,
    extras: Extras | None,
    keys: Rows,
) -> int:
    """Write the first `n_lanes` lanes' kept and merged keys. Return the most that a lane has."""
    size = free = len(samples)
    store(bins.lanes, KEYS, 0)
    summed = 0  # A bit for each lane that needs a histogram of its own.
    for lane in range(n_lanes):
        if bins.sparse.columns.places[lanes[COLUMN, lane]] != DENSE:
            free = _list_sparse(
                criterion, node, stats, free, samples, ranks, lanes, lane, bins, keys
            )
        summed |= (bins.lanes[KEYS, lane] == 0 and not is_copy(lanes, lane, extras)) << lane
    is_summed = (spread(summed, lane_numbers(keys)) >> lane_numbers(keys) & 1) > 0
    store(bins.lanes, READ, where(is_summed, load(lanes, COLUMN), -1))
    if summed:
        read_ranks(samples, ranks, bins)
    n_bins = fill_bins(criterion, node, stats, size, lanes, n_lanes, summed, bins, extras)
    best = highest = spread(0.0, load(lanes, COLUMN))
    for bin_ in range(n_bins):
        score, inside = accumulate(criterion, node, bins.sums, (bin_ + 1) * node.slots)
        score = where(load(bins.lanes, LAST) > bin_, score, 0.0)
        bound = where(load(bins.lanes, SHIFT) > 0, greater(score, inside), score)
        if extras is not None:
            cut = load(bins.lanes, LOWEST) + (spread(bin_ + 1, score) << load(bins.lanes, SHIFT))
            score = where((cut > load(lanes, LOW)) & (cut < load(lanes, HIGH) + 1), score, 0.0)
            if bin_ == 0:
                has_missing = load(lanes, SIDE) > NO_MISSING
                score, bound = where(has_missing, 0.0, score), where(has_missing, -1.0, bound)
        store(bins.bounds, bin_, bound)
        best, highest = greater(score, best), greater(bound, highest)
    for lane in range(n_lanes):
        best_score = max(best_score, in_lane(best, lane))
    best_score *= _MARGIN

    longest = 0
    for lane in range(n_lanes):
        if bins.lanes[KEYS, lane] == 0 and in_lane(highest, lane) >= best_score:
            copied = is_copy(lanes, lane, extras)
            kept = _list_kept(
                bins, lane, bins.ranks[lane - copied, :size], best_score, extras, keys
            )
            if kept > _WORTH_MERGING:
                kept = _merge_ties(stats, free, bins.recent, keys, lane, kept)
                free += kept
            free = _list_merged(criterion, node, stats, free, bins, lane, best_score, keys, kept)
            if copied and bins.lanes[LAST, lane]:
                keys[bins.lanes[KEYS, lane], lane] = LAST_RANK << INDEX_BITS
                bins.lanes[KEYS, lane] += 1
        longest = max(longest, bins.lanes[KEYS, lane])
    for row in range(longest):
        store(keys, row, where(load(bins.lanes, KEYS) > row, load(keys, row), PADDING))
    return longest


@inlined
def _list_sparse(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    free: int,
    samples: Samples,
    ranks: Ranks,
    lanes: Rows,
    lane: int,
    bins: Bins,
    keys: Rows,
) -> int:
    """Write all of a lane's keys, if most samples have its mode. Return the next free index."""
    column, side = lanes[COLUMN, lane], lanes[SIDE, lane]
    place = int64(bins.sparse.columns.places[column])
    kept = list_off_mode(bins.sparse, place, samples, keys, lane)
    if kept > len(samples) // SAMPLES_PER_BIN:
        return free
    for position in range(kept):
        rank = rank_of(ranks, column, samples[keys[position, lane]].row)
        keys[position, lane] |= sided_rank(rank, side) << INDEX_BITS
    if kept > _WORTH_MERGING:
        kept = _merge_ties(stats, free, bins.recent, keys, lane, kept)
        free += kept
    made = write_remainder(criterion, node, stats, keys, lane, kept, free)
    for index in range(free, made):
        keys[kept, lane] = (
            sided_rank(int64(bins.sparse.columns.modes[place]), side) << INDEX_BITS | index
        )
        kept += 1
    bins.lanes[KEYS, lane] = kept
    return made


@inlined
def _list_kept(
    bins: Bins,
    lane: int,
    ranks: NDArray[np.uint32],
    best_score: float,
    extras: Extras | None,
    keys: Rows,
) -> int:
    """Write and count the keys of the samples in kept bins. Bins of one rank need none."""
    lowest, shift = bins.lanes[LOWEST, lane], bins.lanes[SHIFT, lane]
    kept = 0
    for index in range(len(ranks) if shift else 0):
        rank = int64(ranks[index])
        keys[kept, lane] = rank << INDEX_BITS | index
        kept += bins.bounds[bin_of(rank, lowest, shift, extras), lane] >= best_score
    return kept


@inlined
def _merge_ties(
    stats: Statistics, free: int, recent: NDArray[np.uint32], keys: Rows, lane: int, count: int
) -> int:
    """Merge the statistics of keys with the same rank and slot. Return how many keys are left.

    Otherwise a common value, such as a column's zeros, would be sorted row by row at every node.
    """
    kept = 0
    for position in range(count):
        rank, index = keys[position, lane] >> INDEX_BITS, keys[position, lane] & INDEX_MASK
        slot = stats.slot[index]
        place = (rank + 67 * slot) & (RECENT - 1)
        old = int64(recent[place])
        if old < kept and keys[old, lane] >> INDEX_BITS == rank and stats.slot[free + old] == slot:
            add_at(stats.sums, 2 * (free + old), sums_at(stats, index))
        else:
            new = free + kept
            copy_pair(stats.sums, new, stats.sums, index)
            stats.slot[new] = slot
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
    keys: Rows,
    kept: int,
) -> int:
    """Append keys for each run of pruned bins to the `kept` keys. Return the next free index."""
    lowest, shift = bins.lanes[LOWEST, lane], bins.lanes[SHIFT, lane]
    count = bins.lanes[LAST, lane] + 1
    bins.bounds[count, lane] = np.inf
    first = 0
    for bin_ in range(count + 1):
        if bins.bounds[bin_, lane] >= best_score:
            stop = min(bin_ + (shift == 0), count)
            rows = first * node.slots, stop * node.slots
            made = merge_bins(criterion, node, bins.sums, rows, lane, stats, free)
            for index in range(free, made):
                keys[kept, lane] = max(lowest + (first << shift), 0) << INDEX_BITS | index
                kept += 1
            free, first = made, bin_ + 1
    bins.lanes[KEYS, lane] = kept
    return free
