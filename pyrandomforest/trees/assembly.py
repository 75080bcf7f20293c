"""Making trees from outside arrays, checked so that no kernel can go astray in them."""

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest.storage.state import require
from pyrandomforest.trees.format import LEAF, NODE, Trees, empty_trees


def _sums_before(counts: Longs, starts: Longs) -> tuple[Longs, Longs]:
    """Return the sum of the counts before each node within its tree, and before each tree."""
    before = np.concatenate([[0], np.cumsum(counts)])
    return before[:-1] - np.repeat(before[starts[:-1]], np.diff(starts)), before[starts]


def set_words(column: Ints, n_levels: Ints) -> Longs:
    """Return how many words of `level_sets` each node has."""
    return np.append((n_levels.astype(np.int64) + 63) // 64, 0)[column]


def assemble(
    starts: Longs,
    column: Ints,
    threshold: Floats,
    value: Floats,
    n_node_samples: Ints,
    level_sets: Words,
    n_levels: Ints,
    n_classes: int,
    missing_go_to_left: Bools | None = None,
    leaf_vectors: Floats | None = None,
) -> Trees:
    """Build trees from their nodes in breadth-first order, or raise ValueError.

    Children, and the places of level sets and leaf vectors, follow from that order. They are worked
    out here and never read from outside, so they cannot form a loop or point out of range. A leaf
    has a vector if its threshold is not 0.
    """
    count = len(column)
    require(
        len(threshold) == len(value) == len(n_node_samples) == count, "node arrays differ in length"
    )
    require(len(starts) > 1 and starts[0] == 0 and starts[-1] == count, "trees and nodes disagree")
    require((starts[1:] > starts[:-1]).all(), "a tree has no nodes")
    require(((column >= LEAF) & (column < len(n_levels))).all(), "a split is on an unknown column")
    require(not np.isnan(threshold).any(), "a threshold is missing")
    require(
        np.isfinite(value).all() and (n_node_samples >= 0).all(), "a node has an impossible value"
    )
    if n_classes:
        is_class = (value >= 0) & (value < n_classes) & (value == np.floor(value))
        require(is_class.all(), "a leaf has an unknown class")

    splits = column != LEAF
    sizes = np.diff(starts)
    splits_before, tree_splits = _sums_before(splits.astype(np.int64), starts)
    place = np.arange(count) - np.repeat(starts[:-1], sizes)
    require((sizes == 2 * np.diff(tree_splits) + 1).all(), "a split lacks its children")
    require((place <= 2 * splits_before).all(), "a node has no parent")
    words = set_words(column, n_levels)
    words_before, set_starts = _sums_before(words, starts)
    require(set_starts[-1] == len(level_sets), "factor splits and level sets disagree")

    nodes = np.empty(count, NODE)
    nodes["column"] = column
    nodes["left"] = np.where(splits, 2 * splits_before + 1, 0)
    nodes["threshold"] = np.where(words > 0, words_before, np.where(splits, threshold, 0.0))
    trees = empty_trees(len(sizes))._replace(
        starts=starts,
        nodes=nodes,
        value=value,
        n_node_samples=n_node_samples,
        set_starts=set_starts,
        level_sets=level_sets,
    )
    if missing_go_to_left is not None:
        require(len(missing_go_to_left) == count, "node arrays differ in length")
        trees = trees._replace(missing_go_to_left=missing_go_to_left)
    if leaf_vectors is not None:
        has_vector = ~splits & (threshold != 0)
        vectors_before, vector_starts = _sums_before(has_vector.astype(np.int64), starts)
        require(leaf_vectors.shape == (vector_starts[-1], n_classes), "leaves and vectors disagree")
        nodes["threshold"][has_vector] = vectors_before[has_vector] + 1
        trees = trees._replace(vector_starts=vector_starts, leaf_vectors=leaf_vectors)
    return trees
