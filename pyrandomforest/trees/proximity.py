"""Proximities: how often two rows share a leaf, counted from the rows in each leaf."""

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Words
from pyrandomforest._util.intrinsics import count_ones
from pyrandomforest._util.kernel import allocating_kernel, inlined, kernel
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.trees.routing import NO_LEAF

_WORK_PER_CALL = 1 << 27


def require_proximity_memory(rows: int, others: int, n_trees: int) -> None:
    """Refuse a matrix that cannot fit, counting the tables of leaves that it is made from."""
    require_memory(
        8 * rows * others + 16 * n_trees * others,
        f"A proximity matrix of {rows:,} x {others:,}",
        "Use fewer rows, or pass proximity=False.",
    )


@allocating_kernel
def _group_by_leaf(leaves: Ints, members: Ints, bounds: Ints) -> None:
    """Sort a tree's rows by leaf, and note where the rows of each row's leaf start and stop."""
    size = 0
    for row in range(len(leaves)):
        size = max(size, leaves[row] + 1)
    starts, stops = np.zeros(size + 1, np.int32), np.zeros(size + 1, np.int32)
    for row in range(len(leaves)):
        starts[leaves[row] + 1] += leaves[row] != NO_LEAF
    for leaf in range(size):
        starts[leaf + 1] += starts[leaf]
        stops[leaf] = starts[leaf]
    for row in range(len(leaves)):
        if leaves[row] != NO_LEAF:
            members[stops[leaves[row]]] = row
            stops[leaves[row]] += 1
    for row in range(len(bounds)):
        # NO_LEAF reads the spare last stop, 0, which makes an empty range.
        bounds[row, 0], bounds[row, 1] = starts[leaves[row]], stops[leaves[row]]


@inlined
def _trees_in_common(masks: Words, row: int, other: int) -> int:
    count = 0
    for word in range(masks.shape[1]):
        count += count_ones(int64(masks[row, word] & masks[other, word]))
    return count


@kernel
def _count_shared(members: Ints, bounds: Ints, first: int, shared: Floats) -> None:
    for i in range(len(shared)):
        for tree in range(len(members)):
            for k in range(bounds[tree, first + i, 0], bounds[tree, first + i, 1]):
                shared[i, uint32(members[tree, uint64(k)])] += 1


@kernel
def _rescale(masks: Words, first: int, to_shares: bool, table: Floats) -> None:
    """Turn counts into shares of the trees that score both rows, or shares into counts."""
    for i in range(len(table)):
        for other in range(table.shape[1]):
            if table[i, other] > 0:
                count = _trees_in_common(masks, first + i, other)
                value = table[i, other]
                table[i, other] = value / count if to_shares else np.rint(value * count)


def _row_spans(table: Floats, n_trees: int) -> list[range]:
    return spans(0, len(table), min(256, 1 + _WORK_PER_CALL // (1 + table.shape[1] * n_trees)))


def count_shared_leaves(leaves: Ints, shared: Floats, n_jobs: int) -> None:
    """Count in `shared`, `(n_first, n_rows)`, the trees in which two rows share a leaf."""
    members = np.empty_like(leaves)
    bounds = np.empty((len(leaves), len(shared), 2), np.int32)
    for tree in range(len(leaves)):
        _group_by_leaf(leaves[tree], members[tree], bounds[tree])

    def count(rows: range) -> None:
        _count_shared(members, bounds, rows.start, shared[rows.start : rows.stop])

    for_each(count, _row_spans(shared, len(leaves)), n_jobs)


def _rescale_all(table: Floats, scored: Bools, to_shares: bool, n_jobs: int) -> None:
    masks = np.zeros((scored.shape[1], -(-len(scored) // 64) * 8), np.uint8)
    masks[:, : -(-len(scored) // 8)] = np.packbits(scored, axis=0).T

    def rescale(rows: range) -> None:
        _rescale(masks.view(np.uint64), rows.start, to_shares, table[rows.start : rows.stop])

    for_each(rescale, _row_spans(table, len(scored) // 64), n_jobs)


def counts_to_shares(table: Floats, scored: Bools, n_jobs: int) -> None:
    """Divide, in place, by the trees that score both rows. `scored` is `(n_trees, n_rows)`."""
    _rescale_all(table, scored, True, n_jobs)
    np.fill_diagonal(table, 1.0)


def shares_to_counts(table: Floats, scored: Bools, n_jobs: int) -> None:
    """Undo `counts_to_shares`, so that more trees can be added."""
    _rescale_all(table, scored, False, n_jobs)
    np.fill_diagonal(table, 0.0)
