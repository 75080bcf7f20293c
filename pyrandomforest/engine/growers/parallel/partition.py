"""Moving a node's samples to its two children, which lie side by side in `moved`.

Each function notes in the node's record what will describe the split, and returns how many samples
went left.
"""

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import copy_pair
from pyrandomforest.engine.growers.parallel.pruning import NodeRanks, read_ranks
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, INDEX_MASK, Samples
from pyrandomforest.engine.growers.parallel.sparse_columns import (
    DENSE,
    SparseWorkspace,
    list_off_mode,
)
from pyrandomforest.engine.growers.parallel.workspace import (
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    Split,
    sided_rank,
)


@inlined
def _move(samples: Samples, i: int, goes_left: bool, n_left: int, moved: Samples) -> int:
    """Copy a sample to the first and the last free place of `moved`, and take up one of them."""
    copy_pair(moved, n_left, samples, i)
    copy_pair(moved, n_left + len(samples) - 1 - i, samples, i)
    return n_left + goes_left


@inlined
def _lane_with_ranks(
    samples: Samples,
    ranks: Ranks,
    column: int,
    sparse: SparseWorkspace,
    read: NodeRanks,
    keys: Longs,
) -> int:
    """Return a lane of `read` that holds a column, which the search may have left there."""
    for lane in range(len(read.columns)):
        if read.columns[lane] == column:
            return lane
    place, own = int64(sparse.columns.places[column]), read.ranks[0]
    if place == DENSE:
        for lane in range(len(read.columns)):
            read.columns[lane] = -1 if lane else column
        read_ranks(samples, ranks, read)
        return 0
    for position in range(len(samples)):
        own[position] = sparse.columns.modes[place]
    for position in range(list_off_mode(ranks, sparse, column, samples, keys, 0)):
        own[uint32(keys[position, 0])] = keys[position, 0] >> INDEX_BITS
    return 0


@piece
def split_at_rank(
    ranks: Ranks,
    sparse: SparseWorkspace,
    read: NodeRanks,
    keys: Longs,
    samples: Samples,
    split: Split,
    moved: Samples,
    record: np.void,
) -> int:
    """Split a node that was pruned, and so has no sorted keys."""
    cut, side = split.cut, split.side
    own = read.ranks[_lane_with_ranks(samples, ranks, split.column, sparse, read, keys)]
    n_left, lower, upper, any_zero = 0, uint64(0), ~uint64(0), False
    for i in range(len(samples) if side != NO_MISSING else 0):
        any_zero, own[i] = any_zero | (own[i] == 0), sided_rank(own[i], side)
    for i in range(len(samples)):
        # Negative distances wrap round, so the nearest on the left is the largest of all.
        marked = uint64((int64(own[i]) - cut) << 32 | i)
        lower, upper = max(lower, marked), min(upper, marked)
    for i in range(len(samples)):
        n_left = _move(samples, i, own[i] < uint32(cut), n_left, moved)
    record["lower_row"] = samples[uint32(lower)].row
    record["upper_row"] = samples[uint32(upper)].row
    record["missing_side"] = side if any_zero else NO_MISSING
    return n_left


@piece
def split_at_threshold(
    x: Floats,
    ranks: Ranks,
    order_slots: Ints,
    samples: Samples,
    split: Split,
    moved: Samples,
    record: np.void,
) -> int:
    """Split a node at a random threshold."""
    n_left, any_missing, column = 0, False, uint64(split.column)
    for i in range(len(samples)):
        value = np.float64(x[column, samples[i].row])
        is_missing = value != value
        if order_slots[column] >= 0:
            value = np.float64(rank_of(ranks, split.column, samples[i].row))
        goes_left = split.side == MISSING_LEFT if is_missing else bool(value <= split.threshold)
        n_left, any_missing = _move(samples, i, goes_left, n_left, moved), any_missing | is_missing
    record["threshold"] = split.threshold
    record["missing_side"] = split.side if any_missing else NO_MISSING
    return n_left


@inlined
def split_sorted(
    ranks: Ranks, keys: Longs, samples: Samples, split: Split, moved: Samples, record: np.void
) -> int:
    """Split a node by the sorted keys that the search has left."""
    n_left, side = 0, split.side
    for position in range(len(samples)):
        key = keys[position, uint64(split.lane)]
        copy_pair(moved, position, samples, key & INDEX_MASK)
        n_left += key < split.cut << INDEX_BITS
    if side != NO_MISSING and rank_of(ranks, split.column, moved[-(side == MISSING_RIGHT)].row):
        side = NO_MISSING
    record["lower_row"] = moved[uint64(n_left - 1)].row
    record["upper_row"] = moved[uint64(n_left)].row
    record["missing_side"] = side
    return n_left


@inlined
def split_by_set(
    ranks: Ranks, samples: Samples, split: Split, moved: Samples, record: np.void
) -> int:
    """Send a set of codes left."""
    n_left, present, left = 0, 0, split.left_codes
    for i in range(len(samples)):
        code = rank_of(ranks, split.column, samples[i].row)
        present |= 1 << code
        n_left = _move(samples, i, left >> code & 1 != 0, n_left, moved)
    side = MISSING_LEFT if left & 1 else MISSING_RIGHT
    record["left_codes"], record["missing_side"] = left, side if present & 1 else NO_MISSING
    return n_left
