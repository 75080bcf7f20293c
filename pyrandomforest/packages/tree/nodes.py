"""One tree's nodes, listed depth first and left first, as in R's `frame`.

Unlike a forest's, these trees let a row stop at an inner node: on a missing value, or on a level
that the node never saw.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest.storage.state import require
from pyrandomforest.trees.format import LEAF

LEFT, RIGHT, STAY = 0, 1, 2
Sides = NDArray[np.int8]

NO_PARENT = -1

MIN_SHARE = 1e-3
"""What a class's share of 0 counts as under a logarithm."""


class Links(NamedTuple):
    """Positions in the list. A split's left child is the next node."""

    parent: Longs
    right: Longs
    depth: Longs


@dataclass(frozen=True)
class NodeTable:
    """Arrays of shape `(n_nodes,)`, unless stated. The fields' names are keys in saved files."""

    column: Ints
    threshold: Floats
    """A number goes left if it is below this. NaN where the split is on levels."""
    sides: Sides
    """LEFT, RIGHT or STAY for each level, `(n_nodes, max_levels)`."""
    weight: Floats
    deviance: Floats
    value: Floats
    """The mean response, or the class from 0."""
    counts: Floats
    """Each class's weight, `(n_nodes, n_classes)`."""
    errors: Floats
    """The weight of the rows that are not of the node's class."""

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def is_leaf(self) -> Bools:
        return self.column == LEAF

    @cached_property
    def shares(self) -> Floats:
        return self.counts / self.weight[:, None]

    @cached_property
    def links(self) -> Links:
        """Derive the links from the order of the nodes, so that a file holds none to check."""
        parent, right, depth = [NO_PARENT] * len(self), [0] * len(self), [0] * len(self)
        waiting = [NO_PARENT]
        for node, is_leaf in enumerate(self.is_leaf.tolist()):
            require(waiting, "a node has no parent")
            parent[node] = above = waiting.pop()
            if above != NO_PARENT:
                right[above], depth[node] = node, depth[above] + 1
            if not is_leaf:
                waiting += [node, node]
        require(not waiting, "a split lacks its children")
        return Links(np.array(parent), np.array(right), np.array(depth))

    @cached_property
    def numbers(self) -> list[int]:
        """R's node numbers: the root is 1, and the children of i are 2i and 2i + 1."""
        numbers = [1]
        for node, above in enumerate(self.links.parent.tolist()[1:], 1):
            numbers.append(2 * numbers[above] + (node != above + 1))
        return numbers

    def route(self, x: Floats) -> Longs:
        """Return the node at which each row of `x`, `(n_columns, n_rows)`, stops."""
        where = np.zeros(x.shape[1], np.int64)
        moving = np.arange(x.shape[1])
        while len(moving := moving[~self.is_leaf[where[moving]]]):
            at = where[moving]
            values, threshold = x[self.column[at], moving], self.threshold[at]
            side = np.where(np.isnan(values), STAY, np.where(values < threshold, LEFT, RIGHT))
            coded = np.isnan(threshold) & (side != STAY)
            side[coded] = self.sides[at[coded], values[coded].astype(np.intp) - 1]
            where[moving] = np.choose(side, [at + 1, self.links.right[at], at])
            moving = moving[side != STAY]
        return where

    def snip(self, collapsed: Bools) -> tuple["NodeTable", Longs]:
        """Make these nodes leaves. Also return the new position that takes each old node's rows."""
        kept = np.ones(len(self), np.bool_)
        for node, above in enumerate(self.links.parent.tolist()[1:], 1):
            kept[node] = kept[above] and not collapsed[above]
        nodes = NodeTable(*(getattr(self, field.name)[kept] for field in fields(self)))
        leaves = collapsed[kept]
        nodes.column[leaves], nodes.threshold[leaves], nodes.sides[leaves] = LEAF, 0.0, STAY
        return nodes, np.cumsum(kept) - 1
