"""Summing a large node's samples into bins of neighbouring ranks, a histogram for each lane.

In a column with missing values, bin 0 holds them and nothing else. The lane that sends them right
copies the other lane's histogram without that bin, so its samples are summed only once.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.candidates import SIDE
from pyrandomforest.engine.growers.parallel.criteria import add_to_bin, copy_bin
from pyrandomforest.engine.growers.parallel.extras import MISSING_RIGHT, NO_MISSING, Extras
from pyrandomforest.engine.growers.parallel.lanes import greatest_of
from pyrandomforest.engine.growers.parallel.ranks import Ranks, prefetch_ranks, rank_of
from pyrandomforest.engine.growers.parallel.rows import Rows, load, n_lanes_of, rows_of_lanes, store
from pyrandomforest.engine.growers.parallel.samples import (
    NodeStatistics,
    Samples,
    Statistics,
    sums_at,
)
from pyrandomforest.engine.growers.parallel.sparse import (
    SparseColumns,
    SparseWorkspace,
    make_sparse,
)

MAX_SORTED = 128
"""A node with more samples is pruned before it is sorted."""

SAMPLES_PER_BIN = 4
_USUAL_BINS = 256
_MAX_SAMPLES_PER_BIN = 32
"""A very large node gets more than the usual bins, or the kept ones would be slow to sort."""
_MAX_SUMS = 4 * 4096
"""The most rows of a histogram that stay in the cache."""
_ROWS_AT_ONCE = 64
RECENT = 1024

LOWEST, SHIFT, LAST, KEYS, ANY_MISSING, READ, _N_ROWS = range(7)


class Bins(NamedTuple):
    ranks: NDArray[np.uint32]
    """The node's ranks in each lane's column, `(n_lanes, n_samples)`."""
    sums: Rows
    """The histogram (see `criteria`). Its first bin is empty."""
    bounds: Rows
    lanes: Rows
    """Each lane's lowest rank, the bits that it drops, its last bin, its number of keys, whether it
    has missing values, and the column that it has in `ranks`, or -1."""
    recent: NDArray[np.uint32]
    places: NDArray[np.uint32]
    """Where in `sums` each sample of a block adds, `(n_lanes * _ROWS_AT_ONCE,)`."""
    sparse: SparseWorkspace


def make_bins(rows: int, slots: int, sparse: SparseColumns, width: int) -> Bins:
    """Allocate one thread's bins."""
    lanes = rows_of_lanes(_N_ROWS, np.int64, width)
    lanes["lanes"][READ] = -1
    return Bins(
        np.empty((width, rows), np.uint32),
        rows_of_lanes(max(_USUAL_BINS * slots, _MAX_SUMS) + 3 * slots, np.float64, width),
        rows_of_lanes(_MAX_SUMS + 3, np.float64, width),
        lanes,
        np.zeros(RECENT, np.uint32),
        np.empty(width * _ROWS_AT_ONCE, np.uint32),
        make_sparse(sparse),
    )


@inlined
def is_pruned(samples: Samples, bins: Bins | None) -> bool:
    return bins is not None and len(samples) > MAX_SORTED


@inlined
def is_copy(lanes: Rows, lane: int, extras: Extras | None) -> bool:
    """Say whether a lane has the column of the lane before, with its missing values sent right."""
    return extras is not None and lanes[SIDE, lane] == MISSING_RIGHT


@inlined
def bin_of(rank: int, lowest: int, shift: int, extras: Extras | None) -> int:
    if extras is None:
        return (rank - lowest) >> shift
    return max(rank - lowest, 0) >> shift


@routine
def read_ranks(samples: Samples, ranks: Ranks, bins: Bins) -> None:
    """Copy the ranks of the `READ` columns, in blocks whose rows stay in the cache."""
    some_column = greatest_of(load(bins.lanes, READ))
    for first in range(0, len(samples), _ROWS_AT_ONCE):
        prefetch_ranks(ranks, some_column, samples, first + _ROWS_AT_ONCE, _ROWS_AT_ONCE)
        some = samples[first : first + _ROWS_AT_ONCE]
        for lane in range(n_lanes_of(bins.lanes)):
            own, column = bins.ranks[lane, first:], bins.lanes[READ, lane]
            for index in range(len(some) if column >= 0 else 0):
                own[index] = rank_of(ranks, column, some[index].row)


@inlined
def fill_bins(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    size: int,
    lanes: Rows,
    n_lanes: int,
    summed: int,
    bins: Bins,
    extras: Extras | None,
) -> int:
    """Make each lane's histogram, and return the most bins that a lane has."""
    max_bins = max(_USUAL_BINS, min(size // _MAX_SAMPLES_PER_BIN, _MAX_SUMS // node.slots))
    max_bins, n_bins = min(max_bins, size // SAMPLES_PER_BIN), 0
    store(bins.lanes, LAST, 0)
    for lane in range(n_lanes):
        if summed >> lane & 1:
            has_missing = extras is not None and lanes[SIDE, lane] != NO_MISSING
            _choose_bins(size, max_bins, has_missing, bins, lane)
            n_bins = max(n_bins, bins.lanes[LAST, lane] + 1 + has_missing)
    for row in range((n_bins + 1) * node.slots):
        store(bins.sums, row, 0.0)
    for first in range(0, size if summed else 0, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, size - first)
        for lane in range(n_lanes):
            own = bins.ranks[lane, first:][: count * (summed >> lane & 1)]
            _find_places(own, stats.slot[first:], node.slots, bins, lane, extras)
        # The lanes take turns, so that a run of samples in one bin does not wait on its own sum.
        for index in range(count):
            own_sums = sums_at(stats, first + index)
            for lane in range(n_lanes_of(lanes)):
                if summed >> lane & 1:
                    place = int64(bins.places[uint64(lane * _ROWS_AT_ONCE + index)])
                    add_to_bin(criterion, own_sums, bins.sums, place, lane)
    for lane in range(n_lanes):
        # `is_copy` tests `extras` too, but only a test here keeps the copy from being compiled.
        if extras is not None and is_copy(lanes, lane, extras) and summed >> (lane - 1) & 1:
            _copy_without_missing(criterion, node, bins, lane)
    return n_bins


@inlined
def _find_places(
    ranks: NDArray[np.uint32],
    slot: NDArray[np.uint32],
    slots: int,
    bins: Bins,
    lane: int,
    extras: Extras | None,
) -> None:
    """Set a lane's `bins.places` for a block of samples, in 32 bits so that it vectorises."""
    lowest, shift = int32(bins.lanes[LOWEST, lane]), bins.lanes[SHIFT, lane] & 31
    for index in range(len(ranks)):
        distance = int32(int32(ranks[index]) - lowest)
        if extras is not None:
            distance = max(distance, int32(0))
        bin_ = uint32(uint32(distance) >> uint32(shift))
        row = uint32(uint32(bin_ + uint32(1)) * uint32(slots)) + slot[index]
        bins.places[uint64(lane * _ROWS_AT_ONCE + index)] = row * n_lanes_of(bins.sums)


@inlined
def _choose_bins(size: int, max_bins: int, has_missing: bool, bins: Bins, lane: int) -> None:
    """Choose how many low bits of its ranks a lane drops, to have about `max_bins` bins or less."""
    own, first = bins.ranks[lane], uint32(has_missing)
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
def _copy_without_missing(criterion: tuple, node: NodeStatistics, bins: Bins, lane: int) -> None:
    """Copy the lane before, but for bin 0. If that bin is empty, leave this lane with no bins."""
    any_missing, last = bins.lanes[ANY_MISSING, lane - 1], bins.lanes[LAST, lane - 1]
    bins.lanes[LOWEST, lane] = bins.lanes[LOWEST, lane - 1]
    bins.lanes[SHIFT, lane] = bins.lanes[SHIFT, lane - 1] * any_missing
    if any_missing and last:
        bins.lanes[LAST, lane] = last + 1  # So the split after the last value is scored too.
        for bin_ in range(1, last + 1):
            copy_bin(criterion, node, bins.sums, (bin_ + 1) * node.slots, lane)
