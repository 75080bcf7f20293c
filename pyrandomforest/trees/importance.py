"""Permutation importance, from the leaves before and after each permutation."""

import numpy as np
from numba import uint32

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.kernel import allocating_kernel, inlined, kernel, routine
from pyrandomforest.trees.format import Nodes, Trees
from pyrandomforest.trees.permutation import Permuted, list_oob_rows, permuted_leaves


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
def _score(nodes: Nodes, value: Floats, vectors: Floats, leaf: int, truth: int) -> float:
    """Return the square of the share that a leaf gives to the wrong classes."""
    number = int(nodes[leaf]["threshold"])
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
                    cost = _score(nodes, value, vectors, after[used, 0, i], truth)
                    cost -= _score(nodes, value, vectors, before[i], truth)
                    local[permuted.columns[place], rows[i]] += cost
                    total += cost
            figures[place, 0] = total / max(count, 1)
    return figures
