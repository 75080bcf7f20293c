"""Sending a whole table down a whole forest, on threads and in short steps."""

from collections.abc import Callable

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.trees.format import Trees, take
from pyrandomforest.trees.routing import BLOCK, find_leaves, routable_rows

_MAX_VALUES = 1 << 16
"""The most values in a block of rows. A larger block reuses a tree, but overflows the cache."""

_ROWS_TIMES_TREES = 1 << 18
"""The size of a step: some milliseconds, so that Ctrl-C is soon heard."""


def _visit(
    trees: Trees,
    x: Floats,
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
    x: Floats,
    n_levels: Ints,
    add: Callable[[Trees, Ints, np.ndarray], None],
    totals: np.ndarray,
    n_jobs: int,
) -> np.ndarray:
    """Call `add(trees, leaves, totals)` until every tree has added to every row's `totals`."""
    _visit(trees, x, n_levels, n_jobs, lambda some, at, _, rows: add(some, at, totals[rows]))
    return totals


def all_leaves(trees: Trees, x: Floats, n_levels: Ints, n_jobs: int) -> Ints:
    """Return every row's leaf in every tree, as `(n_trees, n_rows)`."""
    leaves = np.empty((trees.n_trees, x.shape[1]), np.int32)

    def keep(_: Trees, found: Ints, which: slice, rows: slice) -> None:
        leaves[which, rows] = found

    _visit(trees, x, n_levels, n_jobs, keep)
    return leaves
