"""Handing a forest's own trees to the shap package, which takes numeric predictors only."""

import numpy as np
import shap

from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of
from pyrandomforest.trees.format import LEAF, take


def _tree(one, n_classes, shares):
    column, left, threshold = (one.nodes[name] for name in ("column", "left", "threshold"))
    is_leaf, values = column == LEAF, one.value[:, None]
    if n_classes:
        values = np.eye(n_classes)[one.value.astype(int)]
    for leaf in np.flatnonzero(is_leaf & (threshold > 0) & shares):
        values[leaf] = one.leaf_vectors[int(threshold[leaf]) - 1]
    goes_right = ~one.missing_go_to_left if len(one.missing_go_to_left) else 0
    return {
        "children_left": np.where(is_leaf, -1, left),
        "children_right": np.where(is_leaf, -1, left + 1),
        "children_default": np.where(is_leaf, -1, left + goes_right),
        "features": column.copy(),
        "thresholds": threshold.copy(),
        "values": values,
        "node_sample_weight": one.n_node_samples.astype(float),
    }


def tree_explainer(model, shares=False):
    forest = forest_of(model)
    trees = [
        _tree(take(kept_trees(forest), k, k + 1), forest.n_classes, shares)
        for k in range(forest.n_trees)
    ]
    for tree in trees:
        tree["values"] = tree["values"] / len(trees)
    doubles = {"input_dtype": np.float64, "internal_dtype": np.float64}
    return shap.TreeExplainer({"trees": trees, **doubles})
