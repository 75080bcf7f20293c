"""A tree in the forests' format, for whatever reads trees in general."""

import numpy as np

from pyrandomforest.companions.three_way import ThreeWayNodes, WeightedTrees, binary_trees
from pyrandomforest.companions.tree.fitted import FittedTree
from pyrandomforest.companions.tree.nodes import LEFT, STAY
from pyrandomforest.trees.format import LEAF, pack_sets


def as_trees(fitted: FittedTree) -> WeightedTrees:
    """Return one tree that predicts the same, and takes missing values.

    In classification every leaf has a vector of class shares, and its `value` is its class.
    """
    nodes, count = fitted.nodes, len(fitted.nodes)
    # Each node gets a copy that is a leaf, for the rows that stop there.
    own, both = np.arange(count), np.tile(np.arange(count), 2)
    children = np.column_stack([(own + 1) % count, nodes.links.right, own + count])
    stopped = np.maximum(nodes.weight - nodes.weight[children[:, :2]].sum(axis=1), 0)
    three_way = ThreeWayNodes(
        column=np.concatenate([nodes.column, np.full_like(nodes.column, LEAF)]),
        children=children[both],
        threshold=nodes.threshold[both],
        left_levels=pack_sets(nodes.sides == LEFT)[both],
        known_levels=pack_sets(nodes.sides != STAY)[both],
        value=nodes.value[both],
        weight=np.concatenate([nodes.weight, stopped]),
        shares=nodes.shares[both] if fitted.schema.classes else None,
    )
    return binary_trees(three_way, np.zeros(1, np.int64), fitted.schema.n_levels)
