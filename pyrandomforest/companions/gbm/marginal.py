"""A gbm's prediction from a few predictors, with the others averaged out inside each tree."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.threads import spans
from pyrandomforest.companions.gbm.ensemble import STEPS_A_CALL, UNUSED, Ensemble
from pyrandomforest.trees.routing import is_left_level


@kernel
def _add_marginal(
    trees: Ensemble,
    first: int,
    stop: int,
    slots: Longs,
    levels: Ints,
    points: Floats,
    f: Floats,
    work: Longs,
    shares: Floats,
) -> None:
    """`slots` has each column's row in `points`, or -1. Leaves are added in R's order."""
    split_of, stack = work[0], work[1]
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
                elif levels[column]:
                    code = points[slots[column], point]
                    stack[top] = left + 1 - is_left_level(trees.level_sets[tree, split], 0.0, code)
                else:
                    value = points[slots[column], point]
                    stack[top] = left + (value >= trees.threshold[tree, split])


def add_marginal(
    trees: Ensemble, count: int, columns: list[int], levels: Ints, points: Floats, f: Floats
) -> None:
    """Add the first trees' predictions at `points`, which has a row for each of the columns."""
    slots, nodes = np.full(len(levels), -1, np.int64), trees.value.shape[1]
    slots[columns] = range(len(columns))
    work, shares = np.empty((2, nodes), np.int64), np.empty(nodes)
    for some in spans(0, count, 1 + STEPS_A_CALL // (nodes * len(f))):
        _add_marginal(trees, some.start, some.stop, slots, levels, points, f, work, shares)
