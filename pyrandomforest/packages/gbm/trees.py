"""A gbm's trees, and their predictions from all the predictors or from a few.

Unlike a forest's, these trees are tiny and fork three ways. Splits are listed as they were made.
The k-th, from 0, sends the rows of one earlier node to node 3k + 1 (left), 3k + 2 (right) or
3k + 3 (missing). Every tree has room for as many splits as `interaction_depth` allows.
"""

from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import kernel, routine
from pyrandomforest._util.threads import spans
from pyrandomforest.trees.routing import is_left_level

UNUSED = -1
"""The `node` of a split that was not made."""

STEPS_PER_CALL = 20_000_000
"""Roughly how much one call of a kernel does. Ctrl-C waits for it."""

_BLOCK = 2048


class BoostedTrees(NamedTuple):
    """Splits, `(n_trees, depth)`, and nodes, `(n_trees, 3 * depth + 1)`, named as in files."""

    node: Ints
    """The node that each split divides."""
    column: Ints
    threshold: Floats
    """A number goes left if it is below this."""
    level_sets: Words
    """A bit for each level that goes left, `(n_trees, depth, n_words)`."""
    gain: Floats
    value: Floats
    """What each node adds to a prediction, after shrinkage."""
    weight: Floats
    """The weight of the bag's rows in each node."""


def layout(n_trees: int, depth: int, n_levels: Ints) -> list[tuple[type, tuple[int, ...]]]:
    """Return the type and shape of each array of a `BoostedTrees`."""
    splits, nodes = (n_trees, depth), (n_trees, 3 * depth + 1)
    sets = (*splits, -(-int(n_levels.max()) // 64))
    kinds = np.int32, np.int32, np.float64, np.uint64, np.float64, np.float64, np.float64
    return list(zip(kinds, [splits, splits, splits, sets, splits, nodes, nodes], strict=True))


@routine
def apply_split(
    trees: BoostedTrees, tree: int, split: int, values: Floats, is_factor: bool, at: Ints
) -> None:
    """Send a node's rows to its children. `at`, `(n_rows,)`, is the node of each value."""
    node, threshold = trees.node[tree, split], trees.threshold[tree, split]
    left = np.int32(3 * split + 1)
    if is_factor:
        left_levels = trees.level_sets[tree, split]
        for row in range(len(at)):
            if at[row] == node:
                if np.isnan(values[row]):
                    at[row] = left + 2
                else:
                    at[row] = left + 1 - is_left_level(left_levels, 0.0, values[row])
    else:
        for row in range(len(at)):  # With no branch, this runs on many rows at once.
            child = left + (values[row] >= threshold) + 2 * np.isnan(values[row])
            at[row] = child if at[row] == node else at[row]


@kernel
def _add_trees(
    trees: BoostedTrees,
    first: int,
    stop: int,
    x: Floats,
    n_levels: Ints,
    origin: int,
    f: Floats,
    at: Ints,
) -> None:
    for tree in range(first, stop):
        at[:] = 0
        for split in range(trees.node.shape[1]):
            if trees.node[tree, split] != UNUSED:
                column = trees.column[tree, split]
                values = x[column, origin : origin + len(f)]
                apply_split(trees, tree, split, values, n_levels[column] > 0, at)
        for row in range(len(f)):
            f[row] += trees.value[tree, np.uint32(at[row])]


def add_trees(trees: BoostedTrees, which: range, x: Floats, n_levels: Ints, f: Floats) -> None:
    """Add what these trees predict for each row of `x` to `f`."""
    at = np.empty(_BLOCK, np.int32)
    for rows in spans(0, len(f), _BLOCK):
        part = f[rows.start : rows.stop]
        for some in spans(which.start, which.stop, STEPS_PER_CALL // _BLOCK):
            _add_trees(trees, some.start, some.stop, x, n_levels, rows.start, part, at[: len(part)])


@kernel
def _add_marginal(
    trees: BoostedTrees,
    first: int,
    stop: int,
    slots: Longs,
    n_levels: Ints,
    points: Floats,
    f: Floats,
    split_of: Longs,
    stack: Longs,
    shares: Floats,
) -> None:
    """Add leaves to `f` in R's order. `slots` has each column's row in `points`, or -1."""
    for tree in range(first, stop):
        split_of[:] = UNUSED
        for split in range(trees.node.shape[1]):
            if trees.node[tree, split] != UNUSED:
                split_of[trees.node[tree, split]] = split
        for point in range(len(f)):
            stack[0], shares[0], top = 0, 1.0, 0
            while top >= 0:
                split = split_of[stack[top]]
                if split == UNUSED:
                    f[point] += shares[top] * trees.value[tree, stack[top]]
                    top -= 1
                    continue
                column, left = trees.column[tree, split], 3 * split + 1
                if slots[column] < 0:
                    share, weights = shares[top], trees.weight[tree]
                    shares[top] = share * weights[left + 1] / (weights[left] + weights[left + 1])
                    shares[top + 1] = share - shares[top]
                    stack[top], stack[top + 1] = left + 1, left
                    top += 1
                elif n_levels[column]:
                    code = points[slots[column], point]
                    stack[top] = left + 1 - is_left_level(trees.level_sets[tree, split], 0.0, code)
                else:
                    value = points[slots[column], point]
                    stack[top] = left + (value >= trees.threshold[tree, split])


def add_marginal(
    trees: BoostedTrees, count: int, columns: list[int], n_levels: Ints, points: Floats, f: Floats
) -> None:
    """Add the predictions at `points`, `(len(columns), n_points)`, averaging other columns out."""
    slots, nodes = np.full(len(n_levels), -1, np.int64), trees.value.shape[1]
    slots[columns] = range(len(columns))
    workspace = np.empty(nodes, np.int64), np.empty(nodes, np.int64), np.empty(nodes)
    for some in spans(0, count, 1 + STEPS_PER_CALL // (nodes * len(f))):
        _add_marginal(trees, some.start, some.stop, slots, n_levels, points, f, *workspace)
