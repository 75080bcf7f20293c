"""Permutation importance by the Brier score, from the leaves before and after permutation."""

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.kernel import allocating_kernel, inlined
from pyrandomforest.trees.format import Nodes, Trees
from pyrandomforest.trees.permutation import Permuted, list_oob_rows, permuted_leaves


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
