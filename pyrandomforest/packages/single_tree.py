"""What `tree` and `rpart` share: the order of their nodes, their printout and their `Model`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Ints, Longs
from pyrandomforest.data import Schema, Variable
from pyrandomforest.model.base import Importance, Model
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.rbase.printing import right_aligned
from pyrandomforest.storage.state import require

NO_PARENT = -1
MAX_LEVELS_SEARCHED = 24
"""With three or more classes every set of levels is tried, so each level doubles the work."""

MIN_SHARE = 1e-3
"""What a class's share of 0 counts as under a logarithm."""

Conditions = tuple[str, str, str]
"""A split's variable, and what follows its name on the left branch and on the right."""


class Links(NamedTuple):
    """Each node's parent, right child and depth, `(n_nodes,)`. A left child is the next node."""

    parent: Longs
    right: Longs
    """It is 0 for a leaf."""
    depth: Longs

    def numbers(self) -> list[int]:
        """Return R's node numbers: the root is 1, and the children of i are 2i and 2i + 1."""
        numbers = [1]
        for node, above in enumerate(self.parent.tolist()[1:], 1):
            numbers.append(2 * numbers[above] + (node != above + 1))
        return numbers


class PreorderNodes(ABC):
    """A tree's nodes as in R's `frame`: each one before its left branch and then its right one."""

    @property
    @abstractmethod
    def is_leaf(self) -> Bools: ...

    @cached_property
    def inner(self) -> Longs:
        """The positions of the nodes that are not leaves."""
        return np.flatnonzero(~self.is_leaf)

    @cached_property
    def links(self) -> Links:
        """Derive the links from the order of the nodes, so that a file holds none to check."""
        count, waiting = len(self.is_leaf), [NO_PARENT]
        parent, right, depth = [NO_PARENT] * count, [0] * count, [0] * count
        for node, is_leaf in enumerate(self.is_leaf.tolist()):
            require(waiting, "a node has no parent")
            parent[node] = above = waiting.pop()
            if above != NO_PARENT:
                right[above], depth[node] = node, depth[above] + 1
            if not is_leaf:
                waiting += [node, node]
        require(not waiting, "a split lacks its children")
        return Links(np.array(parent), np.array(right), np.array(depth))

    def listing(
        self, heading: str, conditions: Callable[[int], Conditions], *columns: Iterable[object]
    ) -> str:
        """Return R's printout: a line for each node, with its number, condition and `columns`."""
        labels = ["root"] * len(self.is_leaf)
        for node in self.inner.tolist():
            name, left, right = conditions(node)
            labels[node + 1], labels[self.links.right[node]] = name + left, name + right
        numbers = right_aligned(f"{number})" for number in self.links.numbers())
        marks = np.where(self.is_leaf, "*", " ")
        rows = zip(self.links.depth, numbers, labels, *columns, marks, strict=True)
        lines = ["  " * depth + " ".join(map(str, cells)) for depth, *cells in rows]
        top = f"node), split, n, {heading}"
        return "\n".join([top, "      * denotes terminal node", "", *lines])


def level_counts(schema: Schema) -> Ints:
    """Return each predictor's number of levels. Unlike `Schema.n_levels`, ordered ones count."""
    return np.array([len(variable.levels) for variable in schema.predictors], np.int32)


def time_text(variable: Variable, threshold: float) -> str | None:
    """Write a threshold on a date or a duration, to the second. Return None for other variables."""
    if variable.kind not in ("date", "duration"):
        return None
    return str(variable.decode([threshold]).dt.round("s").iloc[0])


class SingleTreeModel(Model):
    """A `Tree` or an `Rpart` as the general functions see it."""

    splits_between_levels = False

    def __init__(self, fit: Any) -> None:
        super().__init__(fit, fit._fitted.schema)

    def ensemble(self) -> Ensemble:
        return self.fit._fitted.ensemble

    def importance(self) -> Importance:
        return Importance(self.fit._fitted.importance())
