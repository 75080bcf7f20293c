"""Routing: the leaf that each row reaches in each tree, found on threads and in short steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.intrinsics import prefetch, trailing_zeros
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.sparse import SparseTable, StoredValues, Table, has_missing
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.trees.format import LEAF, Nodes, Trees, take

BLOCK = 256
"""How many rows go down a tree together."""

_CACHED_VALUES = 1 << 15
"""How many values of `x` stay in the cache beside a tree."""
_FEW_COLUMNS = 48
_VALUES_PER_LINE = 8

NO_LEAF = -1
"""In a table of leaves, a row that was not sent down that tree."""


@inlined
def set_start(node: np.void) -> float:
    """Return the word at which a factor split's set starts among its tree's `level_sets`."""
    return node["threshold"]


@inlined
def vector_number(leaf: np.void) -> int:
    """Return a leaf's place, from 1, among its tree's `leaf_vectors`, or 0 if it has none."""
    return int(leaf["threshold"])


@inlined
def link_set(node: np.void, start: int) -> None:
    """Set what `set_start` returns."""
    node["threshold"] = start


@inlined
def link_vector(leaf: np.void, number: int) -> None:
    """Set what `vector_number` returns."""
    leaf["threshold"] = number


@routine
def write_level_set(words: Words, keys: np.ndarray, bound: float) -> None:
    """Write the set of the levels whose key, `(n_levels,)`, is below a bound."""
    for level in range(len(keys)):
        if level & 63 == 0:
            words[level >> 6] = 0
        words[level >> 6] |= uint64(keys[level] < bound) << uint64(level & 63)


@inlined
def _level_bit(start: float, code: float) -> int:
    """Return a level's bit among the level sets. It is safe to call with any two floats."""
    bit = 64 * start + (code - 1)
    return int64(min(bit if bit > 0 else 0.0, 2.0**62))


@inlined
def _is_set(level_sets: Words, bit: int) -> bool:
    return int64(level_sets[uint64(bit >> 6)]) >> (bit & 63) & 1 != 0


@inlined
def is_left_level(level_sets: Words, start: float, code: float) -> bool:
    """Say whether the set that starts at the word `start` sends a level's code left."""
    return _is_set(level_sets, _level_bit(start, code))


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
    Row i is `x[:, origin + i]` and ends in `leaves[i]`.
    """
    while count > 0:
        if len(tree[1]) or len(tree[2]):
            count = _move_down(tree, x, n_levels, rows, at, count, leaves, origin, False)
        else:
            count = _move_down(tree, x, n_levels, rows, at, count, leaves, origin, True)


@inlined
def _move_down(
    tree: tuple[Nodes, Words, Bools],
    x: Floats,
    n_levels: Ints,
    rows: Ints,
    at: Ints,
    count: int,
    leaves: Ints,
    origin: int,
    only_numbers: bool,
) -> int:
    """Move rows down one level, drop those that were in a leaf, and count the rest.

    Masks of all ones or all zeros stand in for branches, which the processor could not guess.
    Unsigned indices spare Numba's test for negative ones.
    """
    nodes, level_sets, missing_go_to_left = tree
    moving = uint64(0)
    for i in range(uint64(count)):
        row, place = uint32(rows[i]), uint32(at[i])
        node, leaves[row] = nodes[place], place
        in_leaf = int64(node["column"]) >> 63
        column = uint64(node["column"] & ~in_leaf)
        value = x[column, uint64(origin + row)]
        goes_right = int64(value > node["threshold"])
        if not only_numbers and value != value:
            goes_right = int64(not missing_go_to_left[place])
        elif not only_numbers and len(level_sets):
            is_factor = -int64(n_levels[column]) >> 63 & ~in_leaf
            bit = _level_bit(set_start(node), value) & is_factor
            goes_right ^= (goes_right ^ (not _is_set(level_sets, bit))) & is_factor
        child = node["left"] + goes_right
        prefetch(nodes, child)
        rows[moving], at[moving] = row, child
        moving += uint64(1 + in_leaf)
    return int64(moving)


@inlined
def _fetch(x: Floats, start: int, stop: int) -> float:
    """Bring some rows into the cache by summing a value of each line. Prefetches get dropped."""
    total = 0.0
    for column in range(len(x)):
        for row in range(start, stop, _VALUES_PER_LINE):
            total += x[column, uint64(row)]
    return total


@kernel
def fill_leaves(
    trees: Trees, x: Floats, n_levels: Ints, origin: int, wanted: Bools, leaves: Ints, work: Ints
) -> float:
    """Fill `leaves` a block of rows at a time. The result stops LLVM dropping `_fetch`."""
    rows, at, fetched = work[0], work[1], 0.0
    n_rows, step = leaves.shape[1], max(_CACHED_VALUES // len(x), 2 * BLOCK)
    for start in range(0, n_rows, step):
        stop = min(start + step, n_rows)
        if len(x) <= _FEW_COLUMNS * len(leaves):  # Otherwise the paths meet few of the values.
            fetched += _fetch(x, origin + start, origin + stop)
        for tree in range(len(leaves)):
            first, last = trees.starts[tree], trees.starts[tree + 1]
            level_sets = trees.level_sets[trees.set_starts[tree] : trees.set_starts[tree + 1]]
            own = trees.nodes[first:last], level_sets, trees.missing_go_to_left[first:last]
            chosen, found, count = wanted[min(tree, len(wanted) - 1)], leaves[tree], 0
            for row in range(uint64(start), uint64(stop)):
                found[row], rows[uint64(count)], at[uint64(count)] = NO_LEAF, row, 0
                count += chosen[row]
                if count == BLOCK:
                    descend(own, x, n_levels, rows, at, count, found, origin)
                    count = 0
            descend(own, x, n_levels, rows, at, count, found, origin)
    return fetched


_WORD = 64


@inlined
def _descend_sparse(
    trees: Trees, tree: int, x: Any, first: int, stored: Longs, stack: Longs, leaves: Ints
) -> None:
    """Take the set of rows in `stack[0]` down a tree. Those with a 0 in a column move as one.

    A set has a bit for each row from `first` on, and `stored` has the set of each column's values.
    """
    start, top = trees.starts[tree], 1
    while top:
        top -= 1
        place, rows = stack[top, 0], stack[top, 1]
        node = trees.nodes[uint64(start + place)]
        while node["column"] != LEAF:
            zero_goes_right = int64(node["threshold"] < 0)
            rest, turning = rows & stored[uint32(node["column"])], 0
            while rest:
                value = x[node["column"], first + trailing_zeros(rest)]
                goes_right = value > node["threshold"]
                if value != value:
                    goes_right = not trees.missing_go_to_left[start + place]
                turning |= rest & -rest if goes_right != zero_goes_right else 0
                rest &= rest - 1
            place = node["left"] + (zero_goes_right ^ (turning == rows))
            if turning and turning != rows:
                stack[top, 0], stack[top, 1] = node["left"] + 1 - zero_goes_right, turning
                top, rows = top + 1, rows ^ turning
            node = trees.nodes[uint64(start + place)]
        while rows:
            leaves[trailing_zeros(rows)], rows = place, rows & rows - 1


@kernel
def _fill_sparse_leaves(
    trees: Trees,
    x: StoredValues,
    origin: int,
    wanted: Bools,
    leaves: Ints,
    stored: Longs,
    stack: Longs,
) -> None:
    """Fill `leaves` 64 rows at a time. `stored`, `(n_columns,)`, is all 0 before and after."""
    for start in range(0, leaves.shape[1], _WORD):
        first, count = origin + start, min(_WORD, leaves.shape[1] - start)
        for row in range(count):
            for place in range(x.starts[first + row], x.starts[first + row + 1]):
                stored[uint32(x.columns[place])] |= 1 << row
        for tree in range(len(leaves)):
            chosen, rows = wanted[min(tree, len(wanted) - 1)], 0
            for row in range(count):
                leaves[tree, start + row], rows = NO_LEAF, rows | chosen[start + row] << row
            stack[0, 0], stack[0, 1] = 0, rows
            if rows:
                _descend_sparse(trees, tree, x, first, stored, stack, leaves[tree, start:])
        for place in range(x.starts[first], x.starts[first + count]):
            stored[uint32(x.columns[place])] = 0


def find_leaves(trees: Trees, x: Table, n_levels: Ints, wanted: Bools, origin: int = 0) -> Ints:
    """Return the leaves, `(n_trees, n_rows)`, of the rows of `x` from `origin` on.

    `wanted` marks the rows to send, as `(n_trees, n_rows)` or `(1, n_rows)`. It must be within
    `routable_rows`. A sparse `x` has no factors.
    """
    leaves = np.empty((trees.n_trees, wanted.shape[1]), np.int32)
    if isinstance(x, SparseTable):
        work = np.zeros(len(x), np.int64), np.empty((_WORD, 2), np.int64)
        _fill_sparse_leaves(trees, x.stored, origin, wanted, leaves, *work)
    else:
        fill_leaves(trees, x, n_levels, origin, wanted, leaves, np.empty((2, BLOCK), np.int32))
    return leaves


def routable_rows(trees: Trees, x: Table) -> Bools:
    """Mark, as `(1, n_rows)`, the rows that reach a leaf: all, or else the complete ones."""
    if len(trees.missing_go_to_left):
        return np.ones((1, x.shape[1]), np.bool_)
    return ~has_missing(x, 0).reshape(1, -1)


_MAX_VALUES = 1 << 16
"""The most values in a block of rows. A larger block reuses a tree, but overflows the cache."""

_ROWS_TIMES_TREES = 1 << 18
"""The size of a step: some milliseconds, so that Ctrl-C is soon heard."""


def _visit(
    trees: Trees,
    x: Table,
    n_levels: Ints,
    n_jobs: int,
    use: Callable[[Trees, Ints, slice, slice], None],
) -> None:
    """Call `use(some trees, their leaves, which trees, which rows)`, in tree order for each row."""
    count, complete = x.shape[1], routable_rows(trees, x)
    if count * trees.n_trees <= _ROWS_TIMES_TREES // 8:
        use(trees, find_leaves(trees, x, n_levels, complete), slice(None), slice(None))
        return
    most_rows = BLOCK * min(max(_MAX_VALUES // (BLOCK * len(x)), 1), 16)
    pieces = spans(0, count, min(most_rows, max(BLOCK // 4, -(-count // n_jobs))))
    for group in spans(0, trees.n_trees, _ROWS_TIMES_TREES // len(pieces[0])):
        some, which = take(trees, group.start, group.stop), slice(group.start, group.stop)

        def step(piece: range, some: Trees = some, which: slice = which) -> None:
            rows = slice(piece.start, piece.stop)
            use(some, find_leaves(some, x, n_levels, complete[:, rows], piece.start), which, rows)

        for_each(step, pieces, n_jobs)


def add_up(
    trees: Trees,
    x: Table,
    n_levels: Ints,
    add: Callable[[Trees, Ints, np.ndarray], None],
    totals: np.ndarray,
    n_jobs: int,
) -> np.ndarray:
    """Call `add(trees, leaves, totals)` until every tree has added to every row's `totals`."""
    _visit(trees, x, n_levels, n_jobs, lambda some, at, _, rows: add(some, at, totals[rows]))
    return totals


def all_leaves(trees: Trees, x: Table, n_levels: Ints, n_jobs: int) -> Ints:
    """Return every row's leaf in every tree, as `(n_trees, n_rows)`."""
    leaves = np.empty((trees.n_trees, x.shape[1]), np.int32)

    def keep(_: Trees, found: Ints, which: slice, rows: slice) -> None:
        leaves[which, rows] = found

    _visit(trees, x, n_levels, n_jobs, keep)
    return leaves
