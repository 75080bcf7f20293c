"""Growing one tree on a bag, best leaf first.

Each column's rows are sorted once for the whole fit. A tree keeps those of its bag, and every
split partitions them stably, so a leaf's rows are one sorted range of each column's list.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.companions.gbm.ensemble import UNUSED, Ensemble, apply_split
from pyrandomforest.companions.gbm.search import (
    LevelSums,
    RowOrder,
    Sums,
    search_levels,
    search_numbers,
    set_missing_aside,
)


class SortedData(NamedTuple):
    """The rows of one fit, with those that train first. `x` is `(n_columns, n_rows)`."""

    x: Floats
    n_levels: Ints
    y: Floats
    w: Floats
    order: RowOrder
    """The training rows as sorted by each column, `(n_columns, n_train)`."""


class Candidates(NamedTuple):
    """The best split of each node."""

    gain: Floats
    column: Ints
    threshold: Floats
    level_sets: Words
    sums: Floats
    """The sums of its three children, `(n_nodes, 3, 3)`."""


class GbmWorkspace(NamedTuple):
    """The arrays in which each tree is grown in turn."""

    in_bag: Bools
    residuals: Floats
    terms: Floats
    """For each row of the bag, its weighted residual and its weight, `(n_train, 2)`."""
    at: Ints
    """The node of every row, whether in the bag or not."""
    rows: RowOrder
    """The bag's rows as sorted by each column, `(n_columns, bag_size + 1)`."""
    spare: RowOrder
    bounds: Longs
    """Where each node starts and stops in `rows`, `(n_nodes, 2)`."""
    sums: Floats
    leaves: Ints
    candidates: Candidates
    level_sums: LevelSums


def new_workspace(data: SortedData, bag: int, trees: Ensemble) -> GbmWorkspace:
    (columns, training), nodes = data.order.shape, trees.value.shape[1]
    n_levels = data.n_levels.max()
    return GbmWorkspace(
        np.zeros(training, np.bool_),
        np.zeros(training),
        np.zeros((training, 2)),
        np.zeros(data.x.shape[1], np.int32),
        np.zeros((columns, bag + 1), np.uint32),  # Filtering without a branch writes one too many.
        np.zeros((2, bag + 1), np.uint32),
        np.zeros((nodes, 2), np.int64),
        np.zeros((nodes, 3)),
        np.zeros(nodes, np.int32),
        Candidates(
            np.zeros(nodes),
            np.zeros(nodes, np.int32),
            np.zeros(nodes),
            np.zeros((nodes, trees.level_sets.shape[2]), np.uint64),
            np.zeros((nodes, 3, 3)),
        ),
        LevelSums(np.zeros((n_levels, 3)), np.zeros(n_levels), np.zeros(n_levels, np.int64)),
    )


@inlined
def put_sums(target: Floats, sums: Sums) -> None:
    target[0], target[1], target[2] = sums


@routine
def _keep_bag(order: RowOrder, in_bag: Bools, rows: RowOrder) -> None:
    kept = uint64(0)
    for place in range(uint64(len(order))):
        rows[kept] = order[place]
        kept += uint64(in_bag[order[place]])


@routine
def _partition(rows: RowOrder, at: Ints, left: int, spare: RowOrder) -> tuple[int, int]:
    """Put the left child's rows first, then the right's and the missing. Count the first two."""
    lefts = rights = others = uint64(0)
    for place in range(uint64(len(rows))):
        row = rows[place]
        side = at[row] - left
        rows[lefts] = spare[0, rights] = row
        lefts += uint64(side == 0)
        rights += uint64(side == 1)
        if side == 2:
            spare[1, others] = row
            others += uint64(1)
    for place in range(rights):
        rows[lefts + place] = spare[0, place]
    for place in range(others):
        rows[lefts + rights + place] = spare[1, place]
    return int64(lefts), int64(rights)


@routine
def _find_candidate(data: SortedData, workspace: GbmWorkspace, node: int, min_rows: int) -> None:
    candidates, terms = workspace.candidates, workspace.terms
    whole = workspace.sums[node, 0], workspace.sums[node, 1], workspace.sums[node, 2]
    start, stop = workspace.bounds[node, 0], workspace.bounds[node, 1]
    candidates.gain[node] = 0.0
    for column in range(len(data.x)):
        values, n_levels, best = data.x[column], data.n_levels[column], candidates.gain[node]
        rest, missing = set_missing_aside(values, workspace.rows[column, start:stop], terms, whole)
        rows = workspace.rows[column, start + int(missing[2]) : stop]
        if n_levels:
            gain, cut, left, right = search_levels(
                values, rows, terms, rest, missing, min_rows, best, n_levels, workspace.level_sums
            )
        else:
            gain, cut, left, right = search_numbers(
                values, rows, terms, rest, missing, min_rows, best
            )
        if gain > best:
            candidates.gain[node] = gain
            candidates.column[node], candidates.threshold[node] = column, cut
            put_sums(candidates.sums[node, 0], left)
            put_sums(candidates.sums[node, 1], right)
            put_sums(candidates.sums[node, 2], missing)
            for word in range(candidates.level_sets.shape[1]):
                candidates.level_sets[node, word] = 0
            for place in range(int(cut) if n_levels else 0):
                level = workspace.level_sums.order[place]
                candidates.level_sets[node, level >> 6] |= uint64(1) << uint64(level & 63)


@routine
def _record_split(
    data: SortedData, workspace: GbmWorkspace, trees: Ensemble, tree: int, split: int, node: int
) -> None:
    candidates, column = workspace.candidates, workspace.candidates.column[node]
    trees.node[tree, split], trees.column[tree, split] = node, column
    trees.threshold[tree, split] = 0.0 if data.n_levels[column] else candidates.threshold[node]
    trees.gain[tree, split] = candidates.gain[node]
    for word in range(candidates.level_sets.shape[1]):
        trees.level_sets[tree, split, word] = candidates.level_sets[node, word]
    for side in range(3):
        for part in range(3):
            workspace.sums[3 * split + 1 + side, part] = candidates.sums[node, side, part]
    apply_split(trees, tree, split, data.x[column], data.n_levels[column] > 0, workspace.at)


@routine
def _partition_node(workspace: GbmWorkspace, node: int, left: int) -> None:
    bounds = workspace.bounds
    start, stop = bounds[node, 0], bounds[node, 1]
    lefts = rights = 0
    for column in range(len(workspace.rows)):
        rows = workspace.rows[column, start:stop]
        lefts, rights = _partition(rows, workspace.at, left, workspace.spare)
    bounds[left, 0] = start
    bounds[left, 1] = bounds[left + 1, 0] = start + lefts
    bounds[left + 1, 1] = bounds[left + 2, 0] = start + lefts + rights
    bounds[left + 2, 1] = stop


@routine
def grow(
    data: SortedData, workspace: GbmWorkspace, trees: Ensemble, tree: int, min_rows: int
) -> int:
    """Grow on the bag, whose sums are already in the root. Return the number of splits."""
    depth, leaves, gains = trees.node.shape[1], workspace.leaves, workspace.candidates.gain
    for column in range(len(data.x)):
        _keep_bag(data.order[column], workspace.in_bag, workspace.rows[column])
    workspace.at[:] = 0
    for split in range(depth):
        trees.node[tree, split] = UNUSED
    leaves[0], workspace.bounds[0, 1] = 0, int(workspace.sums[0, 2])
    for split in range(depth):
        for node in range(max(0, 3 * split - 2), 3 * split + 1):
            _find_candidate(data, workspace, node, min_rows)
        best = 0
        for place in range(1, 2 * split + 1):
            if gains[leaves[place]] > gains[leaves[best]]:
                best = place
        node, left = int64(leaves[best]), 3 * split + 1
        if gains[node] == 0:
            return split
        _record_split(data, workspace, trees, tree, split, node)
        leaves[best], leaves[2 * split + 1], leaves[2 * split + 2] = left, left + 1, left + 2
        if split + 1 < depth:
            _partition_node(workspace, node, left)
    return depth
