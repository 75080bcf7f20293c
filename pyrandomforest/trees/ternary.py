"""Turning the splits of `tree` and `gbm`, which have three outcomes, into `Trees`.

Each becomes two splits on the same column. The first sends right the rows that take the third
branch: those with a missing value or, in `tree`, a level that the node never saw. The second
divides the rest.
"""

from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest.trees.assembly import assemble, set_words
from pyrandomforest.trees.format import LEAF, Trees


class ThreeWayNodes(NamedTuple):
    """The nodes of any number of trees, in any order. Each array has a row for each node."""

    column: Ints
    children: Longs
    """The positions of the left, right and third child, `(n_nodes, 3)`."""
    threshold: Floats
    """A number goes left if it is below this."""
    left_levels: Words
    """The set of levels that go left, `(n_nodes, n_words)`."""
    known_levels: Words
    """The set of levels that go left or right."""
    value: Floats
    weight: Floats
    shares: Floats | None = None
    """The class shares, `(n_nodes, n_classes)`, if the trees classify."""


class WeightedTrees(NamedTuple):
    trees: Trees
    weight: Floats
    """The training weight in each node. It need not be whole, so `n_node_samples` is all 0."""
    source: Longs
    """The three-way node that each node was made from."""


def _breadth_first(children: Longs, column: Ints, roots: Longs) -> tuple[Longs, Longs]:
    """List the nodes under each root in breadth-first order. Also return where each tree starts."""
    nodes, trees = [roots], [np.arange(len(roots))]
    while (splits := column[nodes[-1]] != LEAF).any():
        nodes.append(children[nodes[-1][splits]].ravel())
        trees.append(trees[-1][splits].repeat(2))
    tree = np.concatenate(trees)
    starts = np.concatenate([[0], np.bincount(tree).cumsum()])
    return np.concatenate(nodes)[np.argsort(tree, kind="stable")], starts


def binary_trees(nodes: ThreeWayNodes, roots: Longs, n_levels: Ints) -> WeightedTrees:
    """Return trees that give every row the value that it gets from the trees at `roots`."""
    count, splits = len(nodes.column), np.flatnonzero(nodes.column != LEAF)
    # A split keeps its position for the first of its two splits. The second comes after all nodes.
    sides = nodes.children[splits, :2]
    children = np.concatenate([nodes.children[:, 1:], sides])
    children[splits, 0] = count + np.arange(len(splits))
    source = np.concatenate([np.arange(count), splits])
    order, starts = _breadth_first(children, nodes.column[source], roots)
    source, is_second = source[order], order >= count

    column, shares = nodes.column[source], nodes.shares
    is_leaf = column == LEAF
    threshold = np.where(is_second, np.nextafter(nodes.threshold[source], -np.inf), np.inf)
    words = set_words(column, n_levels)
    sets = np.where(is_second[:, None], nodes.left_levels[source], nodes.known_levels[source])
    trees = assemble(
        starts,
        column,
        np.where(words > 0, 0.0, threshold),  # Not 0 in a leaf, so each has any vector of shares.
        np.where(is_leaf | (shares is None), nodes.value[source], 0.0),
        np.zeros(len(order), np.int32),
        sets[np.arange(sets.shape[1]) < words[:, None]],
        n_levels,
        0 if shares is None else shares.shape[1],
        np.zeros(len(order), np.bool_),
        None if shares is None else shares[source[is_leaf]],
    )
    weight = np.concatenate([nodes.weight, nodes.weight[sides].sum(axis=1)])
    return WeightedTrees(trees, weight[order], source)
