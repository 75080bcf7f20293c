"""Survival trees' leaves, which hold the steps of a cumulative hazard, and the curves they sum to.

A leaf's value is its risk score: the sum of its cumulative hazard over all the time points.
"""

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.kernel import kernel
from pyrandomforest.rbase.arithmetic import r_exp
from pyrandomforest.trees.format import HAZARD, IS_LAST, LEAF, POINT, Trees
from pyrandomforest.trees.routing import NO_LEAF, vector_number


@kernel
def fill_risks(trees: Trees, n_points: int) -> None:
    """Set each leaf's value from its steps, and every other node's to 0."""
    for tree in range(len(trees.starts) - 1):
        steps = trees.leaf_vectors[trees.vector_starts[tree] :]
        for node in range(trees.starts[tree], trees.starts[tree + 1]):
            place = vector_number(trees.nodes[node]) if trees.nodes[node].column == LEAF else 0
            risk = 0.0
            while place:
                step = steps[place - 1]
                end = n_points if step[IS_LAST] else steps[place, POINT]
                risk += step[HAZARD] * (end - step[POINT])
                place = 0 if step[IS_LAST] else place + 1
            trees.value[node] = risk


@kernel
def sum_hazards(trees: Trees, leaves: Ints, field: int, in_order: bool, sums: Floats) -> None:
    """Add the curves of the rows' leaves, `(n_trees, n_rows)`, to zeros, `(n_rows, n_points)`.

    `in_order` adds each tree at every point, as ranger's digits need. Otherwise the trees add
    only their jumps, which is far quicker.
    """
    n_points = sums.shape[1]
    for row in range(leaves.shape[1]):
        curve = sums[row]
        for tree in range(len(leaves)):
            leaf, steps = leaves[tree, row], trees.leaf_vectors[trees.vector_starts[tree] :]
            place = 0 if leaf == NO_LEAF else vector_number(trees.nodes[trees.starts[tree] + leaf])
            before = 0.0
            while place:
                step = steps[place - 1]
                point, hazard = int64(step[POINT]), step[field]
                if in_order:
                    end = n_points if step[IS_LAST] else int64(steps[place, POINT])
                    for later in range(uint64(point), uint64(end)):
                        curve[later] += hazard
                else:
                    curve[point] += hazard - before
                place, before = 0 if step[IS_LAST] else place + 1, hazard
        for point in range(1, 0 if in_order else n_points):
            curve[point] += curve[point - 1]


def mean_hazards(
    trees: Trees, leaves: Ints, n_points: int, in_order: bool, field: int = HAZARD
) -> Floats:
    """Return the mean curve of each row's leaves, `(n_rows, n_points)`, or NaN if it has none."""
    sums, counts = np.zeros((leaves.shape[1], n_points)), (leaves != NO_LEAF).sum(axis=0)
    sum_hazards(trees, np.ascontiguousarray(leaves), field, in_order, sums)
    return np.divide(sums, np.where(counts > 0, counts, np.nan)[:, None], out=sums)


def steps_of_curves(curves: Floats) -> tuple[Floats, Bools]:
    """Return the steps of leaves' curves, `(n_leaves, n_points)`, and which leaves have any."""
    rises = np.diff(curves, axis=1, prepend=0) != 0
    leaves, points = np.nonzero(rises)
    is_last = np.diff(leaves, append=-1) != 0
    steps = np.column_stack([points, curves[rises], 1 - r_exp(-curves[rises]), is_last])
    return steps, rises.any(axis=1)
