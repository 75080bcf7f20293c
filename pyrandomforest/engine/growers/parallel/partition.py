"""Moving a node's samples to its children, which lie side by side in `moved`."""

from numba import int64, uint32, uint64

from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.bins import READ, Bins, is_pruned, read_ranks
from pyrandomforest.engine.growers.parallel.candidates import sided_rank
from pyrandomforest.engine.growers.parallel.extras import (
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    Extras,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rows import Rows, copy_pair, n_lanes_of, store
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, INDEX_MASK, Samples
from pyrandomforest.engine.growers.parallel.sparse import DENSE, list_off_mode


@inlined
def _move(samples: Samples, i: int, goes_left: bool, n_left: int, moved: Samples) -> int:
    """Copy a sample to the first and the last free place of `moved`, and take up one of them."""
    copy_pair(moved, n_left, samples, i)
    copy_pair(moved, n_left + len(samples) - 1 - i, samples, i)
    return n_left + goes_left


@inlined
def _lane_with_ranks(samples: Samples, ranks: Ranks, column: int, bins: Bins, keys: Rows) -> int:
    """Return a lane of `bins.ranks` that holds a column, which the search may have left there."""
    for lane in range(n_lanes_of(bins.lanes) if is_pruned(samples, bins) else 0):
        if bins.lanes[READ, lane] == column:
            return lane
    place, own = int64(bins.sparse.columns.places[column]), bins.ranks[0]
    store(bins.lanes, READ, -1)
    if place == DENSE or not is_pruned(samples, bins):
        bins.lanes[READ, 0] = column
        read_ranks(samples, ranks, bins)
        bins.lanes[READ, 0] = -1
        return 0
    for position in range(len(samples)):
        own[position] = bins.sparse.columns.modes[place]
    for position in range(list_off_mode(bins.sparse, place, samples, keys, 0)):
        index = uint64(keys[position, 0])
        own[index] = rank_of(ranks, column, samples[index].row)
    return 0


@routine
def split_at(
    samples: Samples,
    ranks: Ranks,
    column: int,
    cut: int,
    side: int,
    bins: Bins,
    extras: Extras | None,
    keys: Rows,
    moved: Samples,
) -> tuple[int, int, int, int]:
    """Send ranks below `cut` left, and missing values to `side`.

    Return how many samples went left, the two rows nearest the cut, and the side if any took it.
    """
    own = bins.ranks[_lane_with_ranks(samples, ranks, column, bins, keys)]
    n_left, lower, upper, any_zero = 0, uint64(0), ~uint64(0), False
    for i in range(len(samples)):
        if extras is not None:
            any_zero, own[i] = any_zero | (own[i] == 0), sided_rank(own[i], side)
        # Negative distances wrap round, so the nearest on the left is the largest of all.
        marked = uint64((int64(own[i]) - cut) << 32 | i)
        lower, upper = max(lower, marked), min(upper, marked)
    for i in range(len(samples)):
        n_left = _move(samples, i, own[i] < uint32(cut), n_left, moved)
    nearest = samples[uint32(lower)].row, samples[uint32(upper)].row
    return n_left, nearest[0], nearest[1], side if any_zero else NO_MISSING


@inlined
def split_sorted(
    samples: Samples,
    ranks: Ranks,
    column: int,
    keys: Rows,
    lane: int,
    cut: int,
    side: int,
    moved: Samples,
) -> tuple[int, int, int, int]:
    """Do what `split_at` does, given a lane that holds the sorted keys of all the samples."""
    n_left = 0
    for position in range(len(samples)):
        key = keys[position, lane]
        copy_pair(moved, position, samples, key & INDEX_MASK)
        n_left += key < cut << INDEX_BITS
    if side != NO_MISSING and rank_of(ranks, column, moved[-(side == MISSING_RIGHT)].row):
        side = NO_MISSING
    return n_left, moved[uint64(n_left - 1)].row, moved[uint64(n_left)].row, side


@inlined
def split_by_set(
    samples: Samples, ranks: Ranks, column: int, left: int, moved: Samples
) -> tuple[int, int]:
    """Send a set of codes left. Return how many samples went, and the side of missing values."""
    n_left, present = 0, 0
    for i in range(len(samples)):
        code = rank_of(ranks, column, samples[i].row)
        present |= 1 << code
        n_left = _move(samples, i, left >> code & 1 != 0, n_left, moved)
    return n_left, (MISSING_LEFT if left & 1 else MISSING_RIGHT) if present & 1 else NO_MISSING
