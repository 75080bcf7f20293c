"""Partial dependence: every row's prediction at each value of a column, in one pass per tree.

Rows and grid points go down a tree as two sets. A split on the column divides the points, and any
other split divides the rows, so the part of a path that points have in common is walked once.
Each cell still gets its trees in order, and so the very sum that `predict` makes.
"""

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.trees.format import LEAF, Trees, take
from pyrandomforest.trees.routing import is_left_level, set_start, vector_number

_MAX_ROWS = 4096
_CELLS_AT_ONCE = 1 << 25
"""Rows by points by trees in one call: some tens of milliseconds, so that Ctrl-C is soon heard."""


@inlined
def _partition(
    items: Ints, first: int, stop: int, values: Floats, sets: Words, split: tuple
) -> int:
    """Move the items that go left to the front, and return where they end.

    Only a missing value takes a branch that depends on the data.
    """
    node, is_factor, missing_go_to_left = split
    threshold, start = node["threshold"], set_start(node)
    middle = uint64(first)
    for place in range(uint64(first), uint64(stop)):
        item = items[place]
        value = values[uint32(item)]
        items[place] = items[middle]
        items[middle] = item
        goes_left = value <= threshold
        if value != value:
            goes_left = missing_go_to_left
        elif is_factor:
            goes_left = is_left_level(sets, start, value)
        middle += uint64(goes_left)
    return int64(middle)


@inlined
def _add(totals: Floats, rows: Ints, output: int, points: Ints, increment: float) -> None:
    for place in range(uint64(len(rows))):
        for point in range(uint64(len(points))):
            totals[uint32(rows[place]), uint64(output), uint32(points[point])] += increment


@inlined
def _push(stack: Longs, top: int, node: int, rows: tuple, points: tuple) -> int:
    """Push a node with its ranges of rows and of points, unless one is empty. Return the top."""
    stack[top, 0] = node
    stack[top, 1], stack[top, 2] = rows
    stack[top, 3], stack[top, 4] = points
    return top + (rows[0] < rows[1] and points[0] < points[1])


@kernel
def _sweep(
    trees: Trees,
    x: Floats,
    n_levels: Ints,
    swept: int,
    grid: Floats,
    shares: bool,
    rows: Ints,
    points: Ints,
    stack: Longs,
    totals: Floats,
) -> None:
    votes, takes_missing = totals.shape[1] > 1, len(trees.missing_go_to_left) > 0
    for tree in range(len(trees.starts) - 1):
        start, sets = trees.starts[tree], trees.level_sets[trees.set_starts[tree] :]
        top = _push(stack, 0, 0, (0, len(rows)), (0, len(points)))
        while top > 0:
            top -= 1
            at, first, stop = start + stack[top, 0], stack[top, 1], stack[top, 2]
            low, high, node = stack[top, 3], stack[top, 4], trees.nodes[at]
            column, left = node["column"], node["left"]
            if column == LEAF:
                own_rows, own_points, value = rows[first:stop], points[low:high], trees.value[at]
                if shares and vector_number(node):
                    vector = trees.leaf_vectors[trees.vector_starts[tree] + vector_number(node) - 1]
                    for label in range(len(vector)):
                        _add(totals, own_rows, label, own_points, vector[label])
                else:
                    output, increment = (int(value), 1.0) if votes else (0, value)
                    _add(totals, own_rows, output, own_points, increment)
                continue
            split = node, n_levels[column] > 0, takes_missing and trees.missing_go_to_left[at]
            if column == swept:
                middle = _partition(points, low, high, grid, sets, split)
                top = _push(stack, top, left + 1, (first, stop), (middle, high))
                top = _push(stack, top, left, (first, stop), (low, middle))
            else:
                middle = _partition(rows, first, stop, x[column], sets, split)
                top = _push(stack, top, left + 1, (middle, stop), (low, high))
                top = _push(stack, top, left, (first, middle), (low, high))


def sweep_totals(
    trees: Trees,
    x: Floats,
    n_levels: Ints,
    column: int,
    grid: Floats,
    n_classes: int,
    shares: bool,
    n_jobs: int,
) -> Floats:
    """Return votes, `(n_rows, n_classes, n_points)`, or sums, `(n_rows, 1, n_points)`.

    With `shares`, the leaves' class shares take the place of votes. `x` is
    `(n_predictors, n_rows)`, and but for `column` its rows must be within `routable_rows`.
    """
    count = x.shape[1]
    totals = np.zeros((count, max(n_classes, 1), len(grid)))
    deepest = int(np.diff(trees.starts).max()) // 2
    length = min(_MAX_ROWS, 1 + count // n_jobs)
    for group in spans(0, trees.n_trees, 1 + _CELLS_AT_ONCE // (length * len(grid))):
        some = take(trees, group.start, group.stop)

        def step(piece: range, some: Trees = some) -> None:
            rows = np.arange(piece.start, piece.stop, dtype=np.int32)
            points, stack = np.arange(len(grid), dtype=np.int32), np.empty((deepest + 2, 5), int)
            _sweep(some, x, n_levels, column, grid, shares, rows, points, stack, totals)

        for_each(step, spans(0, count, length), n_jobs)
    return totals
