"""Sending a whole table down a whole forest, on threads and in short steps."""

from collections.abc import Callable

import numpy as np

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.threads import for_each, spans
from pyrandomforest.trees.format import Trees, take
from pyrandomforest.trees.means import sum_values
from pyrandomforest.trees.routing import BLOCK, complete_rows, find_leaves
from pyrandomforest.trees.votes import count_votes

_MOST_VALUES = 1 << 16
"""In the rows sent down one tree before the next. More reuse its nodes; fewer stay in the cache."""

_ROWS_TIMES_TREES = 1 << 18
"""The size of a step: some milliseconds, so that Ctrl-C is soon heard."""


def _visit(
    trees: Trees,
    x: Floats,
    levels: Ints,
    n_jobs: int,
    use: Callable[[Trees, Ints, slice, slice], None],
) -> None:
    """Call `use(some trees, their leaves, which trees, which rows)`, in tree order for each row."""
    count, complete = x.shape[1], complete_rows(x)
    if count * trees.ntree <= _ROWS_TIMES_TREES // 8:
        use(trees, find_leaves(trees, x, levels, complete), slice(None), slice(None))
        return
    most_rows = BLOCK * min(max(_MOST_VALUES // (BLOCK * len(x)), 1), 16)
    pieces = spans(0, count, min(most_rows, max(BLOCK // 4, -(-count // n_jobs))))
    for group in spans(0, trees.ntree, _ROWS_TIMES_TREES // len(pieces[0])):
        some, which = take(trees, group.start, group.stop), slice(group.start, group.stop)

        def step(piece: range, some: Trees = some, which: slice = which) -> None:
            rows = slice(piece.start, piece.stop)
            use(some, find_leaves(some, x, levels, complete[:, rows], piece.start), which, rows)

        for_each(step, pieces, n_jobs)


def total_predictions(
    trees: Trees, x: Floats, levels: Ints, classes: int, n_jobs: int
) -> np.ndarray:
    """Return the sum of each row's predictions or, given classes, its votes.

    A row with a missing value gets NaN, or no votes.
    """
    if classes:
        votes = np.zeros((x.shape[1], classes), np.int32)
        _visit(trees, x, levels, n_jobs, lambda t, at, _, rows: count_votes(t, at, votes[rows]))
        return votes
    sums = np.zeros(x.shape[1])
    _visit(trees, x, levels, n_jobs, lambda t, at, _, rows: sum_values(t, at, sums[rows]))
    return sums


def all_leaves(trees: Trees, x: Floats, levels: Ints, n_jobs: int) -> Ints:
    """Return every row's leaf in every tree, trees by rows."""
    leaves = np.empty((trees.ntree, x.shape[1]), np.int32)

    def keep(_: Trees, found: Ints, which: slice, rows: slice) -> None:
        leaves[which, rows] = found

    _visit(trees, x, levels, n_jobs, keep)
    return leaves
