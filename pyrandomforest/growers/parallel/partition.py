"""Moving a node's samples to its children, which lie side by side in `moved`."""

from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.growers.parallel.candidates import sided_rank
from pyrandomforest.growers.parallel.extras import MISSING_LEFT, MISSING_RIGHT, NO_MISSING, Extras
from pyrandomforest.growers.parallel.lanes import copy_pair, lane_at
from pyrandomforest.growers.parallel.ranks import Ranks, prefetch_ranks, rank_of
from pyrandomforest.growers.parallel.samples import INDEX_BITS, INDEX_MASK, Samples

_BLOCK = 64


@inlined
def _move(samples: Samples, i: int, goes_left: int, n_left: int, moved: Samples) -> int:
    """Copy a sample to the front or back of `moved`. `goes_left` is -1 or 0, to need no branch."""
    copy_pair(moved, n_left + ((len(samples) - 1 - i) & ~goes_left), samples, i)
    return n_left - goes_left


@routine
def split_at(
    samples: Samples,
    ranks: Ranks,
    column: int,
    cut: int,
    side: int,
    extras: Extras | None,
    moved: Samples,
) -> tuple[int, int, int, int]:
    """Send ranks below `cut` left, and missing values to `side`.

    Return how many samples went left, the two rows nearest the cut, and the side if any took it.
    """
    n_left, lower, upper, any_zero = 0, uint64(0), ~uint64(0), False
    for first in range(0, len(samples), _BLOCK):
        prefetch_ranks(ranks, column, samples, first + _BLOCK, _BLOCK)
        for i in range(first, min(first + _BLOCK, len(samples))):
            row = int64(samples[uint64(i)].row)
            rank = rank_of(ranks, column, row)
            if extras is not None:
                any_zero, rank = any_zero | (rank == 0), sided_rank(rank, side)
            # Negative distances wrap round, so the nearest on the left is the largest of all.
            marked = (rank - cut) << 32 | row
            lower, upper = max(lower, uint64(marked)), min(upper, uint64(marked))
            n_left = _move(samples, i, marked >> 63, n_left, moved)
    return n_left, uint32(lower), uint32(upper), side if any_zero else NO_MISSING


@inlined
def split_sorted(
    samples: Samples,
    ranks: Ranks,
    column: int,
    keys: Longs,
    lane: int,
    cut: int,
    side: int,
    moved: Samples,
) -> tuple[int, int, int, int]:
    """Do what `split_at` does, given a lane that holds the sorted keys of all the samples."""
    n_left = 0
    for position in range(len(samples)):
        key = lane_at(keys, position, lane)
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
        n_left = _move(samples, i, left << (63 - code) >> 63, n_left, moved)
    return n_left, (MISSING_LEFT if left & 1 else MISSING_RIGHT) if present & 1 else NO_MISSING
