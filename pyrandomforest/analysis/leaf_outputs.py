"""Which of a classifier's two kinds of probability a model gives, and a leaf's part in it."""

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.forest.model import RandomForest, forest_of
from pyrandomforest.trees.format import LEAF, Trees


def averages_shares(model: object) -> bool:
    """Tell whether a model's probabilities are the mean of its leaves' class shares, not votes."""
    model = getattr(model, "finalModel", model)
    # An estimator's `forest_` has the shares too, but its own `predict` counts votes.
    return forest_of(model).params.class_shares and not isinstance(model, RandomForest)


def class_outputs(trees: Trees, which: int, shares: bool) -> Floats:
    """Return each leaf's vote for a class, or with `shares` its share of it, as `(n_nodes,)`."""
    outputs = (trees.value == which).astype(np.float64)
    if shares and len(trees.leaf_vectors):
        # The vectors are in the order of their leaves.
        has_vector = (trees.nodes["column"] == LEAF) & (trees.nodes["threshold"] != 0)
        outputs[has_vector] = trees.leaf_vectors[:, which]
    return outputs
