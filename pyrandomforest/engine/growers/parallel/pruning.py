"""Histograms that cut a large node down to the few keys that could hold its best split.

Each lane's samples are summed into bins by the high bits of their ranks. A bin's sums give an upper
bound on the score of any split inside it. A bin is kept, with all its samples, if that bound
reaches the best score known. Each run of other bins is merged into its totals, so the splits in the
kept bins still have their true scores, and the best split is exact.

A sparse column needs no histogram: its mode is merged, and its few other samples are kept.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import (
    Rows,
    add_at,
    copy_pair,
    greater,
    in_lane,
    lane_numbers,
    load,
    n_lanes_of,
    rows_of_lanes,
    spread,
    store,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks, prefetch_ranks, rank_of
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    PADDING,
    Node,
    Samples,
    Statistics,
    sums_at,
)
from pyrandomforest.engine.growers.parallel.sparse_columns import (
    DENSE,
    SparseWorkspace,
    list_off_mode,
    prefetch_entries,
)
from pyrandomforest.engine.growers.parallel.split_rule import HistogramRule
from pyrandomforest.engine.growers.parallel.workspace import (
    COLUMN,
    LAST_RANK,
    MISSING_RIGHT,
    NO_MISSING,
    SIDE,
    sided_rank,
)

MAX_SORTED = 128
"""A node with more samples is pruned before it is sorted."""

_SAMPLES_PER_BIN = 4
_USUAL_BINS = 256
_MAX_SAMPLES_PER_BIN = 32
"""A very large node gets more than the usual bins, or the kept ones would be slow to sort."""
_MAX_SUMS = 4 * 4096
"""The most rows of a histogram that stay in the cache."""
_ROWS_AT_ONCE = 64
_RECENT = 1024

LOWEST, SHIFT, LAST, KEYS, ANY_MISSING, READ, _N_ROWS = range(7)


class NodeRanks(NamedTuple):
    """The ranks that the search of a large node has read, which its partition can use again."""

    columns: Longs
    """The column in each lane, or -1, `(n_lanes,)`."""
    ranks: NDArray[np.uint32]
    """`(n_lanes, n_samples)`."""


class Bins(NamedTuple):
    """One thread's histograms, one for each lane, whose bins hold neighbouring ranks.

    In a column with missing values, bin 0 holds them and nothing else. The lane that sends them
    right copies the other lane's histogram without that bin, so its samples are summed only once.
    """

    read: NodeRanks
    sums: Rows
    """The histogram (see `HistogramRule`). Its first bin is empty."""
    bounds: Rows
    """The highest score that a split inside each bin can have."""
    lanes: Rows
    """Each lane's lowest rank, the bits that it drops, its last bin, its number of keys, whether it
    has missing values, and the memory of `read.columns`."""
    recent: NDArray[np.uint32]
    """A hash table of the keys that `_merge_ties` has lately kept."""
    places: NDArray[np.uint32]
    """Where in `sums` each sample of a block adds, `(n_lanes * _ROWS_AT_ONCE,)`."""


def make_bins(rows: int, slots: int, width: int) -> Bins:
    """Allocate one thread's bins."""
    lanes = rows_of_lanes(_N_ROWS, np.int64, width)
    lanes["lanes"][READ] = -1
    return Bins(
        NodeRanks(lanes["lanes"][READ], np.empty((width, rows), np.uint32)),
        rows_of_lanes(max(_USUAL_BINS * slots, _MAX_SUMS) + 3 * slots, np.float64, width),
        rows_of_lanes(_MAX_SUMS + 3, np.float64, width),
        lanes,
        np.zeros(_RECENT, np.uint32),
        np.empty(width * _ROWS_AT_ONCE, np.uint32),
    )


@inlined
def _is_copy(lanes: Rows, lane: int) -> bool:
    """Say whether a lane has the column of the lane before, with its missing values sent right."""
    return lanes[SIDE, lane] == MISSING_RIGHT


@routine
def read_ranks(samples: Samples, ranks: Ranks, read: NodeRanks) -> None:
    """Copy the ranks of `read.columns`, in blocks whose rows stay in the cache."""
    some_column = 0
    for lane in range(len(read.columns)):
        some_column = max(some_column, read.columns[lane])
    for first in range(0, len(samples), _ROWS_AT_ONCE):
        prefetch_ranks(ranks, some_column, samples, first + _ROWS_AT_ONCE, _ROWS_AT_ONCE)
        some = samples[first : first + _ROWS_AT_ONCE]
        for lane in range(len(read.columns)):
            own, column = read.ranks[lane, first:], read.columns[lane]
            for index in range(len(some) if column >= 0 else 0):
                own[index] = rank_of(ranks, column, some[index].row)


@inlined
def _fill_bins(
    rule: HistogramRule, node: Node, lanes: Rows, n_lanes: int, summed: int, bins: Bins
) -> int:
    """Make a histogram for each lane with a bit in `summed`. Return the most bins of any."""
    size = len(node.samples)
    max_bins = max(_USUAL_BINS, min(size // _MAX_SAMPLES_PER_BIN, _MAX_SUMS // node.slots))
    max_bins, n_bins = min(max_bins, size // _SAMPLES_PER_BIN), 0
    store(bins.lanes, LAST, 0)
    for lane in range(n_lanes):
        if summed >> lane & 1:
            has_missing = lanes[SIDE, lane] != NO_MISSING
            _choose_bins(size, max_bins, has_missing, bins, lane)
            n_bins = max(n_bins, bins.lanes[LAST, lane] + 1 + has_missing)
    for row in range((n_bins + 1) * node.slots):
        store(bins.sums, row, 0.0)
    for first in range(0, size if summed else 0, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, size - first)
        for lane in range(n_lanes):
            own = bins.read.ranks[lane, first:][: count * (summed >> lane & 1)]
            _find_places(own, node.stats.slot[first:], node.slots, bins, lane)
        # The lanes take turns, so that a run of samples in one bin does not wait on its own sum.
        for index in range(count):
            own_sums = sums_at(node.stats, first + index)
            for lane in range(n_lanes_of(lanes)):
                if summed >> lane & 1:
                    place = int64(bins.places[uint64(lane * _ROWS_AT_ONCE + index)])
                    rule.add_to_bin(own_sums, bins.sums, place, lane)
    for lane in range(n_lanes):
        if _is_copy(lanes, lane) and summed >> (lane - 1) & 1:
            _copy_without_missing(rule, node, bins, lane)
    return n_bins


@inlined
def _find_places(
    ranks: NDArray[np.uint32],
    slot: NDArray[np.uint32],
    slots: int,
    bins: Bins,
    lane: int,
) -> None:
    """Set a lane's `bins.places` for a block of samples, in 32 bits so that it vectorises."""
    lowest, shift = int32(bins.lanes[LOWEST, lane]), bins.lanes[SHIFT, lane] & 31
    for index in range(len(ranks)):
        distance = max(int32(int32(ranks[index]) - lowest), int32(0))
        bin_ = uint32(uint32(distance) >> uint32(shift))
        row = uint32(uint32(bin_ + uint32(1)) * uint32(slots)) + slot[index]
        bins.places[uint64(lane * _ROWS_AT_ONCE + index)] = row * n_lanes_of(bins.sums)


@inlined
def _choose_bins(size: int, max_bins: int, has_missing: bool, bins: Bins, lane: int) -> None:
    """Choose how many low bits of its ranks a lane drops, to have about `max_bins` bins or less."""
    own, first = bins.read.ranks[lane], uint32(has_missing)
    least, most, any_zero = uint32(own[0] - first), own[0], False
    for index in range(size):  # A missing value's rank wraps round, and so is never the least.
        least, most = min(least, uint32(own[index] - first)), max(most, own[index])
    for index in range(size if has_missing else 0):
        any_zero |= own[index] == 0
    bins.lanes[ANY_MISSING, lane] = any_zero
    highest = max(int64(most), int64(first))
    lowest = min(int64(least) + int64(first), highest)
    last, shift = highest - lowest, 0
    while last >= max_bins:
        last, shift = last >> 1, shift + 1
    bins.lanes[LOWEST, lane] = lowest - (int64(first) << shift)
    bins.lanes[SHIFT, lane] = shift
    bins.lanes[LAST, lane] = last + int64(first) if most else 0


@inlined
def _copy_without_missing(rule: HistogramRule, node: Node, bins: Bins, lane: int) -> None:
    """Copy the lane before, but for bin 0. If that bin is empty, leave this lane with no bins."""
    any_missing, last = bins.lanes[ANY_MISSING, lane - 1], bins.lanes[LAST, lane - 1]
    bins.lanes[LOWEST, lane] = bins.lanes[LOWEST, lane - 1]
    bins.lanes[SHIFT, lane] = bins.lanes[SHIFT, lane - 1] * any_missing
    if any_missing and last:
        bins.lanes[LAST, lane] = last + 1  # So the split after the last value is scored too.
        for bin_ in range(1, last + 1):
            rule.copy_bin(node, bins.sums, (bin_ + 1) * node.slots, lane)


_MARGIN = 1 - 1e-9
"""Lowers the best score by far more than rounding and the tie-breaking noise can move a score."""
_WORTH_MERGING = 64


@piece
def prune_bins(
    rule: HistogramRule,
    ranks: Ranks,
    sparse: SparseWorkspace,
    lanes: Rows,
    bins: Bins,
    keys: Rows,
    plain_keys: Longs,
    node: Node,
    n_lanes: int,
    best_score: float,
) -> int:
    """Write the first `n_lanes` lanes' kept and merged keys. Return the most that a lane has.

    `keys` and `plain_keys` are the same memory.
    """
    size = free = len(node.samples)
    store(bins.lanes, KEYS, 0)
    summed = 0  # A bit for each lane that needs a histogram of its own.
    for lane in range(n_lanes):
        prefetch_entries(sparse, lanes[COLUMN, lane])
    for lane in range(n_lanes):
        place = int64(sparse.columns.places[lanes[COLUMN, lane]])
        if place != DENSE:
            kept = list_off_mode(ranks, sparse, lanes[COLUMN, lane], node.samples, plain_keys, lane)
            if kept <= size // _SAMPLES_PER_BIN:
                mode = int64(sparse.columns.modes[place])
                free = _list_sparse(
                    rule, node, free, lanes[SIDE, lane], lane, mode, kept, bins, keys
                )
        summed |= (bins.lanes[KEYS, lane] == 0 and not _is_copy(lanes, lane)) << lane
    is_summed = (spread(summed, lane_numbers(keys)) >> lane_numbers(keys) & 1) > 0
    store(bins.lanes, READ, where(is_summed, load(lanes, COLUMN), -1))
    if summed:
        read_ranks(node.samples, ranks, bins.read)
    n_bins = _fill_bins(rule, node, lanes, n_lanes, summed, bins)
    best = highest = spread(0.0, load(lanes, COLUMN))
    for bin_ in range(n_bins):
        score, inside = rule.accumulate(node, bins.sums, (bin_ + 1) * node.slots)
        score = where(load(bins.lanes, LAST) > bin_, score, 0.0)
        bound = where(load(bins.lanes, SHIFT) > 0, greater(score, inside), score)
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
            copied = _is_copy(lanes, lane)
            kept = _list_kept(bins, lane, bins.read.ranks[lane - copied, :size], best_score, keys)
            if kept > _WORTH_MERGING:
                kept = _merge_ties(node.stats, free, bins.recent, keys, lane, kept)
                free += kept
            free = _list_merged(rule, node, free, bins, lane, best_score, keys, kept)
            if copied and bins.lanes[LAST, lane]:
                keys[bins.lanes[KEYS, lane], lane] = LAST_RANK << INDEX_BITS
                bins.lanes[KEYS, lane] += 1
        longest = max(longest, bins.lanes[KEYS, lane])
    for row in range(longest):
        store(keys, row, where(load(bins.lanes, KEYS) > row, load(keys, row), PADDING))
    return longest


@inlined
def _list_sparse(
    rule: HistogramRule,
    node: Node,
    free: int,
    side: int,
    lane: int,
    mode: int,
    kept: int,
    bins: Bins,
    keys: Rows,
) -> int:
    """Add keys for the mode to the `kept` keys of the other samples. Return the next free index."""
    for position in range(kept if side == MISSING_RIGHT else 0):
        key = keys[position, lane]
        keys[position, lane] = sided_rank(key >> INDEX_BITS, side) << INDEX_BITS | key & INDEX_MASK
    if kept > _WORTH_MERGING:
        kept = _merge_ties(node.stats, free, bins.recent, keys, lane, kept)
        free += kept
    made = rule.write_remainder(node, keys, lane, kept, free)
    for index in range(free, made):
        keys[kept, lane] = sided_rank(mode, side) << INDEX_BITS | index
        kept += 1
    bins.lanes[KEYS, lane] = kept
    return made


@inlined
def _list_kept(
    bins: Bins,
    lane: int,
    ranks: NDArray[np.uint32],
    best_score: float,
    keys: Rows,
) -> int:
    """Write and count the keys of the samples in kept bins. Bins of one rank need none."""
    lowest, shift = bins.lanes[LOWEST, lane], bins.lanes[SHIFT, lane]
    kept = 0
    for index in range(len(ranks) if shift else 0):
        rank = int64(ranks[index])
        keys[kept, lane] = rank << INDEX_BITS | index
        kept += bins.bounds[max(rank - lowest, 0) >> shift, lane] >= best_score
    return kept


@routine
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
        place = (rank + 67 * slot) & (_RECENT - 1)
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
    rule: HistogramRule,
    node: Node,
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
            made = rule.merge_bins(node, bins.sums, rows, lane, free)
            for index in range(free, made):
                keys[kept, lane] = max(lowest + (first << shift), 0) << INDEX_BITS | index
                kept += 1
            free, first = made, bin_ + 1
    bins.lanes[KEYS, lane] = kept
    return free
