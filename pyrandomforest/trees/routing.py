"""Sending rows down trees."""

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Words
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.trees.format import LEAF, Nodes, Trees

BLOCK = 256
"""How many rows go down a tree together."""

_CACHED_VALUES = 1 << 17
_FEW_COLUMNS = 48

NO_LEAF = -1
"""In a table of leaves, a row that was not sent down that tree."""


@inlined
def is_left_level(level_sets: Words, start: float, code: float) -> bool:
    bit = uint64(code) - uint64(1)
    return (level_sets[uint64(start) + (bit >> uint64(6))] >> (bit & uint64(63))) & uint64(1) != 0


@routine
def descend(
    tree: tuple[Nodes, Words, Bools],
    x: Floats,
    n_levels: Ints,
    rows: Ints,
    at: Ints,
    count: int,
    leaves: Ints,
    origin: int,
) -> None:
    """Take the first `count` of `rows` from their nodes `at` to their leaves, overwriting both.

    `tree` is one tree's nodes, level sets and sides for missing values.
    Row i is `x[:, origin + i]` and ends in `leaves[i]`. All move one level at a time and without
    a branch, so the processor overlaps their loads and has no branch to guess. Unsigned indices
    spare Numba's test for negative ones.
    """
    nodes, level_sets, missing_go_to_left = tree
    has_factors = len(level_sets) > 0
    while count > 0:
        moving = uint64(0)
        for i in range(uint64(count)):
            row = rows[i]
            node = nodes[uint32(at[i])]
            leaves[uint32(row)] = at[i]
            splits = node["column"] != LEAF
            column = uint32(node["column"] if splits else 0)
            value = x[column, uint64(origin + row)]
            goes_left = value <= node["threshold"]
            if value != value:
                goes_left = missing_go_to_left[uint32(at[i])]
            elif has_factors and splits and n_levels[column] > 0:
                goes_left = is_left_level(level_sets, node["threshold"], value)
            child = node["left"] + 1 - goes_left
            prefetch(nodes, child)
            rows[moving], at[moving] = row, child
            moving += uint64(splits)
        count = int64(moving)


@kernel
def _fill_leaves(
    trees: Trees, x: Floats, n_levels: Ints, origin: int, wanted: Bools, leaves: Ints, work: Ints
) -> None:
    rows, at = work[0], work[1]
    # Rows that outgrow the cache are fetched for each tree, unless a path meets few of the columns.
    fetched = len(x) if len(x) * leaves.shape[1] > _CACHED_VALUES and len(x) <= _FEW_COLUMNS else 0
    for tree in range(len(leaves)):
        first, stop = trees.starts[tree], trees.starts[tree + 1]
        level_sets = trees.level_sets[trees.set_starts[tree] : trees.set_starts[tree + 1]]
        own = trees.nodes[first:stop], level_sets, trees.missing_go_to_left[first:stop]
        chosen, found = wanted[min(tree, len(wanted) - 1)], leaves[tree]
        count = 0
        for row in range(len(found)):
            found[row] = NO_LEAF
            rows[uint64(count)] = row
            at[uint64(count)] = 0
            count += chosen[row]
            for column in range(fetched if row % 8 == 0 else 0):
                prefetch(x, column * x.shape[1] + origin + row)
            if count == BLOCK or row == len(found) - 1:
                descend(own, x, n_levels, rows, at, count, found, origin)
                count = 0


def find_leaves(trees: Trees, x: Floats, n_levels: Ints, wanted: Bools, origin: int = 0) -> Ints:
    """Return the leaves, `(n_trees, n_rows)`, of the rows of `x` from `origin` on.

    `wanted` marks the rows to send, as `(n_trees, n_rows)` or `(1, n_rows)`. It must be within
    `routable_rows`.
    """
    leaves = np.empty((trees.n_trees, wanted.shape[1]), np.int32)
    _fill_leaves(trees, x, n_levels, origin, wanted, leaves, np.empty((2, BLOCK), np.int32))
    return leaves


def routable_rows(trees: Trees, x: Floats) -> Bools:
    """Mark, as `(1, n_rows)`, the rows that reach a leaf: all, or else the complete ones."""
    if len(trees.missing_go_to_left):
        return np.ones((1, x.shape[1]), np.bool_)
    return ~np.isnan(x).any(axis=0).reshape(1, -1)
