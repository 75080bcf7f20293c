"""Importance: how much worse out-of-bag rows are predicted when a column is permuted among them.

The sums of the splits' impurity decreases are here too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import uint32

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import allocating_kernel, inlined, kernel, routine
from pyrandomforest._util.sparse import Table, for_kernels
from pyrandomforest.trees.format import LEAF, Nodes, Trees
from pyrandomforest.trees.routing import BLOCK, descend, vector_number


class Permuted(NamedTuple):
    """The permutations of some trees. Only the columns that a tree splits on are permuted."""

    columns: Ints
    """Those columns, ascending, for one tree after another."""
    column_starts: Longs
    n_oob: Longs
    """Each tree's number of out-of-bag rows."""
    n_permutations: int
    leaves: Ints
    """For one tree after another, an array `(n_used, n_permutations, n_oob)`.

    Each entry is the leaf that a row reaches. `reroute` works these out in place, from the rows
    that lend their values, since a second array would double the largest use of memory.
    """
    leaf_starts: Longs


def draw_permutations(
    trees: Trees,
    oob_mask: Bools,
    n_columns: int,
    n_permutations: int,
    draw: Callable[[Longs, int, Longs], Ints],
) -> Permuted:
    """Choose the permutations by `draw(n_used, n_permutations, n_oob)`, which a grower provides."""
    columns, starts, n_oob, leaf_starts = _list_columns(trees, oob_mask, n_columns, n_permutations)
    donors = draw(starts[1:] - starts[:-1], n_permutations, n_oob)
    return Permuted(columns, starts, n_oob, n_permutations, donors, leaf_starts)


@allocating_kernel
def _list_columns(
    trees: Trees, oob_mask: Bools, n_columns: int, n_permutations: int
) -> tuple[Ints, Longs, Longs, Longs]:
    """Return the fields of `Permuted` that need no draws."""
    n_trees = len(oob_mask)
    columns = np.empty(min(n_trees * n_columns, len(trees.nodes)) + 1, np.int32)
    starts, leaf_starts = np.zeros(n_trees + 1, np.int64), np.zeros(n_trees + 1, np.int64)
    n_oob, is_used = np.zeros(n_trees, np.int64), np.zeros(n_columns + 1, np.int32)
    for tree in range(n_trees):
        for node in range(trees.starts[tree], trees.starts[tree + 1]):
            is_used[trees.nodes[node]["column"]] = 1  # A leaf marks the spare last place.
        count, rows = starts[tree], 0
        for column in range(n_columns):
            columns[count] = column
            count += is_used[column]
            is_used[column] = 0
        for row in range(oob_mask.shape[1]):
            rows += oob_mask[tree, row]
        starts[tree + 1], n_oob[tree] = count, rows
        leaf_starts[tree + 1] = leaf_starts[tree] + (count - starts[tree]) * n_permutations * rows
    return columns[: starts[-1]], starts, n_oob, leaf_starts


@allocating_kernel
def permuted_leaves(permuted: Permuted, tree: int) -> Ints:
    """Return one tree's part of `permuted.leaves`, as `(n_used, n_permutations, n_oob)`."""
    n_used = permuted.column_starts[tree + 1] - permuted.column_starts[tree]
    own = permuted.leaves[permuted.leaf_starts[tree] : permuted.leaf_starts[tree + 1]]
    return own.reshape((n_used, permuted.n_permutations, permuted.n_oob[tree]))


@routine
def list_oob_rows(oob_mask: Bools, leaves: Ints, rows: Ints, their_leaves: Ints) -> int:
    """Write one tree's out-of-bag rows and their leaves, and return how many there are."""
    count = 0
    for row in range(len(oob_mask)):
        rows[uint32(count)], their_leaves[uint32(count)] = row, leaves[row]
        count += oob_mask[row]
    return count


@routine
def _renumber_columns(nodes: Nodes, places: Ints, renumbered: Nodes, parents: Ints) -> None:
    """Copy a tree with each column replaced by its place among those used, and list the parents."""
    for node in range(len(nodes)):
        column, left = nodes[node]["column"], nodes[node]["left"]
        renumbered[node] = nodes[node]
        renumbered[node]["column"] = places[column]
        parents[left] = node  # A leaf writes to the root's entry, which is never read.
        parents[left + (column != LEAF)] = node


@routine
def _list_affected_rows(
    nodes: Nodes, parents: Ints, leaves: Ints, counts: Ints, affected: Ints, highest: Ints
) -> None:
    """List for each column the rows whose path splits on it, and the highest node that does.

    Both lists are `(n_used, 1 + n_rows)` and start at 1, after an entry that is no row.
    """
    for place in range(len(counts)):
        counts[place], affected[place, 0] = 0, -1
    for i in range(len(leaves)):
        node = uint32(leaves[i])
        while node > 0:
            node = uint32(parents[node])
            place = uint32(nodes[node]["column"])
            count = uint32(counts[place] + (affected[place, uint32(counts[place])] != i))
            counts[place], affected[place, count], highest[place, count] = count, i, node


def reroute(
    trees: Trees, x: Table, n_levels: Ints, oob_mask: Bools, leaves: Ints, permuted: Permuted
) -> None:
    """Replace each lending row in `permuted.leaves` by the leaf that its value leads to."""
    _reroute(trees, for_kernels(x), n_levels, oob_mask, leaves, permuted)


@allocating_kernel
def _reroute(
    trees: Trees, x: Floats, n_levels: Ints, oob_mask: Bools, leaves: Ints, permuted: Permuted
) -> None:
    """Send the out-of-bag rows down again, once for each permutation.

    A block of rows is copied into a small table of the used columns. Only rows whose path splits
    on the permuted column, and whose value has changed, go down again, and only from that split.
    """
    rows, before = np.empty(x.shape[1] + 1, np.int32), np.empty(x.shape[1] + 1, np.int32)
    places, kept = np.empty(x.shape[0] + 1, np.int32), np.empty(BLOCK)
    moving, at = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
    places[LEAF] = LEAF
    for number in range(len(leaves)):
        n_oob = list_oob_rows(oob_mask[number], leaves[number], rows, before)
        original = trees.nodes[trees.starts[number] : trees.starts[number + 1]]
        level_sets = trees.level_sets[trees.set_starts[number] : trees.set_starts[number + 1]]
        missing_go_to_left = trees.missing_go_to_left[trees.starts[number] :]
        after = permuted_leaves(permuted, number)
        columns, n_used = permuted.columns[permuted.column_starts[number] :], len(after)
        used_levels, counts = np.empty(n_used, np.int32), np.empty(n_used, np.int32)
        for place in range(n_used):
            places[columns[place]], used_levels[place] = place, n_levels[columns[place]]
        nodes, parents = np.empty_like(original), np.empty(len(original), np.int32)
        _renumber_columns(original, places, nodes, parents)
        tree, width = (nodes, level_sets, missing_go_to_left), min(BLOCK, n_oob)
        table, affected = np.empty((n_used, width)), np.empty((n_used, 1 + width), np.int32)
        highest = np.empty_like(affected)
        for first in range(0, n_oob, BLOCK):
            stop = min(first + BLOCK, n_oob)
            _list_affected_rows(nodes, parents, before[first:stop], counts, affected, highest)
            for place in range(n_used):
                _gather(x, columns[place], rows[first:stop], table[place])
            for place in range(n_used):
                column, own = uint32(columns[place]), table[place]
                _copy(own, kept, width)
                for repeat in range(after.shape[1]):
                    donors = after[place, repeat, first:stop]
                    count = 0
                    for k in range(1, 1 + counts[place]):
                        i = uint32(affected[place, k])
                        moving[uint32(count)], at[uint32(count)] = i, highest[place, k]
                        own[i] = x[column, uint32(rows[uint32(donors[i])])]
                        count += own[i] != kept[i]
                    _copy(before[first:stop], donors, stop - first)
                    descend(tree, table, used_levels, moving, at, count, donors, 0)
                _copy(kept, own, width)


@routine
def _gather(x: Floats, column: int, rows: Ints, gathered: Floats) -> None:
    for i in range(len(rows)):
        gathered[i] = x[uint32(column), uint32(rows[i])]


@routine
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):  # A slice assignment takes seconds to compile.
        target[i] = source[i]


@inlined
def _square(value: float) -> float:
    return value * value


@routine
def _mse_increase(value: Floats, truth: Floats, before: Ints, after: Ints, out: Floats) -> None:
    """Set `out`, `(n_used, 1)`, to the increase in mean squared error for each used column."""
    unpermuted = 0.0
    for i in range(len(before)):
        unpermuted += _square(value[uint32(before[i])] - truth[i])
    for place in range(len(after)):
        total = 0.0
        for repeat in range(after.shape[1]):
            for i in range(len(before)):
                total += _square(value[uint32(after[place, repeat, i])] - truth[i])
        out[place, 0] = (total / after.shape[1] - unpermuted) / len(before)


@routine
def _accuracy_decrease(
    value: Floats, truth: Floats, before: Ints, after: Ints, moved: Ints, sizes: Floats, out: Floats
) -> None:
    """Set `out`, `(n_used, n_classes + 1)`, to the decrease in accuracy by class and then overall.

    `moved` and `sizes` are scratch space, for the rows and for the columns of `out`.
    """
    overall = len(sizes) - 1
    for group in range(overall):
        sizes[group] = 0
    for i in range(len(before)):
        sizes[uint32(truth[i])] += 1
    sizes[overall] = len(before)
    for place in range(len(after)):
        for repeat in range(after.shape[1]):
            leaves, count, total = after[place, repeat], 0, 0
            for i in range(len(before)):
                moved[uint32(count)] = i
                count += leaves[i] != before[i]
            for k in range(count):
                i = uint32(moved[k])
                old, new = value[uint32(before[i])], value[uint32(leaves[i])]
                lost = int(old == truth[i]) - int(new == truth[i])
                out[place, uint32(truth[i])] += lost
                total += lost
            out[place, overall] += total
        for group in range(len(sizes)):
            out[place, group] /= max(1.0, sizes[group] * after.shape[1])


@allocating_kernel
def permutation_importance(
    trees: Trees, y: Floats, n_classes: int, oob_mask: Bools, leaves: Ints, permuted: Permuted
) -> Floats:
    """Return a row of figures for each of `permuted.columns`: by class, if any, then overall."""
    figures, sizes = np.zeros((len(permuted.columns), n_classes + 1)), np.empty(n_classes + 1)
    rows, before = np.empty(len(y) + 1, np.int32), np.empty(len(y) + 1, np.int32)
    truth = np.empty(len(y))
    for tree in range(len(leaves)):
        count = list_oob_rows(oob_mask[tree], leaves[tree], rows, before)
        for i in range(count):
            truth[i] = y[uint32(rows[i])]
        value, after = trees.value[trees.starts[tree] :], permuted_leaves(permuted, tree)
        out = figures[permuted.column_starts[tree] :]
        if n_classes:
            _accuracy_decrease(value, truth, before[:count], after, rows, sizes, out)
        elif count:
            _mse_increase(value, truth, before[:count], after, out)
    return figures


@kernel
def add_importance(
    columns: Ints, figures: Floats, unit: float, sums: Floats, squares: Floats
) -> None:
    """Add each row of figures to its column's sums, and to their squares in units of `unit`."""
    for place in range(len(columns)):
        for group in range(figures.shape[1]):
            sums[columns[place], group] += figures[place, group]
            squares[columns[place], group] += _square(figures[place, group] / unit)


@allocating_kernel
def add_local_importance(
    trees: Trees,
    y: Floats,
    classifies: bool,
    oob_mask: Bools,
    leaves: Ints,
    permuted: Permuted,
    local: Floats,
) -> None:
    """Add what each permutation cost each row to `local`, `(n_columns, n_rows)`."""
    rows, before = np.empty(len(y) + 1, np.int32), np.empty(len(y) + 1, np.int32)
    for tree in range(len(leaves)):
        count = list_oob_rows(oob_mask[tree], leaves[tree], rows, before)
        value, after = trees.value[trees.starts[tree] :], permuted_leaves(permuted, tree)
        for place in range(len(after)):
            own = local[permuted.columns[permuted.column_starts[tree] + place]]
            for repeat in range(after.shape[1]):
                for i in range(count):
                    truth, old, new = y[rows[i]], value[before[i]], value[after[place, repeat, i]]
                    if not classifies:
                        cost = _square(new - truth) - _square(old - truth)
                    elif new == old:
                        cost = 0.0
                    else:
                        cost = -1.0 if new == truth else 1.0
                    own[rows[i]] += cost / after.shape[1]


@kernel
def add_impurity_decrease(nodes: Nodes, decrease: Floats, totals: Floats) -> None:
    """Add each node's decrease to its column's total. A leaf adds 0 to the last column."""
    for node in range(len(nodes)):
        totals[nodes[node]["column"]] += decrease[node]


@inlined
def _brier(nodes: Nodes, value: Floats, vectors: Floats, leaf: int, truth: int) -> float:
    """Return the square of the share that a leaf gives to the wrong classes."""
    number = vector_number(nodes[leaf])
    wrong = 1.0 - vectors[number - 1, truth] if number else 1.0 * (value[leaf] != truth)
    return wrong * wrong


@allocating_kernel
def brier_increase(
    trees: Trees, y: Floats, oob_mask: Bools, leaves: Ints, permuted: Permuted, local: Floats
) -> Floats:
    """Return the mean increase for each of `permuted.columns`, as a column of figures.

    Each row's own increase is added to `local`, `(n_columns, n_rows)`.
    """
    figures = np.zeros((len(permuted.columns), 1))
    rows, before = np.empty(len(y) + 1, np.int32), np.empty(len(y) + 1, np.int32)
    for tree in range(len(leaves)):
        count = list_oob_rows(oob_mask[tree], leaves[tree], rows, before)
        nodes, value = trees.nodes[trees.starts[tree] :], trees.value[trees.starts[tree] :]
        vectors = trees.leaf_vectors[trees.vector_starts[tree] :]
        after = permuted_leaves(permuted, tree)
        for used in range(len(after)):
            place, total = permuted.column_starts[tree] + used, 0.0
            for i in range(count):
                if after[used, 0, i] != before[i]:
                    truth = int(y[rows[i]])
                    cost = _brier(nodes, value, vectors, after[used, 0, i], truth)
                    cost -= _brier(nodes, value, vectors, before[i], truth)
                    local[permuted.columns[place], rows[i]] += cost
                    total += cost
            figures[place, 0] = total / max(count, 1)
    return figures
