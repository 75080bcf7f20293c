"""A gbm's trees in the forests' format, for whatever reads trees in general."""

import numpy as np

from pyrandomforest.companions.gbm.ensemble import UNUSED
from pyrandomforest.companions.gbm.fitted import FittedGbm
from pyrandomforest.companions.three_way import ThreeWayNodes, WeightedTrees, binary_trees
from pyrandomforest.trees.format import LEAF


def as_trees(fitted: FittedGbm, n_trees: int) -> WeightedTrees:
    """Return the first `n_trees`, at least one, as regression trees that take missing values.

    A prediction on the link scale is `fitted.start` plus the sum of their values.
    """
    trees = fitted.result.trees
    value, weight = trees.value[:n_trees].ravel(), trees.weight[:n_trees].ravel()
    count, roots = len(value), np.arange(n_trees) * trees.value.shape[1]
    tree, split = made = np.nonzero(trees.node[:n_trees] != UNUSED)
    at = roots[tree] + trees.node[made]
    column, threshold = np.full(count, LEAF, np.int32), np.zeros(count)
    children = np.zeros((count, 3), np.int64)
    sets = np.zeros((count, trees.level_sets.shape[2]), np.uint64)
    column[at], threshold[at] = trees.column[made], trees.threshold[made]
    children[at] = (roots[tree] + 3 * split)[:, None] + [1, 2, 3]
    sets[at] = trees.level_sets[made]
    nodes = ThreeWayNodes(column, children, threshold, sets, ~np.zeros_like(sets), value, weight)
    return binary_trees(nodes, roots, fitted.schema.n_levels)
