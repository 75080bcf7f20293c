"""Making trees from outside arrays, checked so that no kernel can go astray in them."""

import numpy as np

from pyrandomforest.arrays import Floats, Ints, Longs, Words
from pyrandomforest.state import require
from pyrandomforest.trees.format import LEAF, NODE, Trees


def _sums_before(counts: Longs, starts: Longs) -> tuple[Longs, Longs]:
    """Return the sum of the counts before each node within its tree, and before each tree."""
    before = np.concatenate([[0], np.cumsum(counts)])
    return before[:-1] - np.repeat(before[starts[:-1]], np.diff(starts)), before[starts]


def set_words(column: Ints, levels: Ints) -> Longs:
    """Return how many words of `level_sets` each node has."""
    return np.append((levels.astype(np.int64) + 63) // 64, 0)[column]


def assemble(
    starts: Longs,
    column: Ints,
    threshold: Floats,
    value: Floats,
    weight: Ints,
    level_sets: Words,
    levels: Ints,
    classes: int,
) -> Trees:
    """Build trees from their nodes in breadth-first order, or raise ValueError.

    Children and the places of level sets follow from that order. They are worked out here and
    never read from outside, so they cannot form a loop or point out of range.
    """
    count = len(column)
    require(len(threshold) == len(value) == len(weight) == count, "node arrays differ in length")
    require(len(starts) > 1 and starts[0] == 0 and starts[-1] == count, "trees and nodes disagree")
    require((starts[1:] > starts[:-1]).all(), "a tree has no nodes")
    require(((column >= LEAF) & (column < len(levels))).all(), "a split is on an unknown column")
    require(not np.isnan(threshold).any(), "a threshold is missing")
    require(np.isfinite(value).all() and (weight >= 0).all(), "a node has an impossible value")
    if classes:
        is_class = (value >= 0) & (value < classes) & (value == np.floor(value))
        require(is_class.all(), "a leaf has an unknown class")

    splits = column != LEAF
    sizes = np.diff(starts)
    splits_before, tree_splits = _sums_before(splits.astype(np.int64), starts)
    place = np.arange(count) - np.repeat(starts[:-1], sizes)
    require((sizes == 2 * np.diff(tree_splits) + 1).all(), "a split lacks its children")
    require((place <= 2 * splits_before).all(), "a node has no parent")
    words = set_words(column, levels)
    words_before, set_starts = _sums_before(words, starts)
    require(set_starts[-1] == len(level_sets), "factor splits and level sets disagree")

    nodes = np.empty(count, NODE)
    nodes["column"] = column
    nodes["left"] = np.where(splits, 2 * splits_before + 1, 0)
    nodes["threshold"] = np.where(words > 0, words_before, np.where(splits, threshold, 0.0))
    return Trees(starts, nodes, value, weight, set_starts, level_sets)
