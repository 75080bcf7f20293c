"""An rpart tree as arrays: sending rows down it, and cutting it back."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel
from pyrandomforest.packages.rpart.search import LEFT, NEITHER, side_of


class Splits(NamedTuple):
    """Node by node: the chosen split, its competitors and its surrogates."""

    column: Ints
    figures: Floats
    """As `search` names them, `(n_splits, N_FIGURES)`."""
    sides: np.ndarray
    """Where each level of an unordered factor goes, `(n_splits, most_levels)`."""


@kernel
def _route(x: Floats, splits: Splits, links: Longs, stops: Longs) -> None:
    """`links` has each node's split, its surrogates' range, its right child and its last resort."""
    for row in range(len(stops)):
        node = 0
        while links[node, 3]:
            split, surrogate, end = links[node, 0], links[node, 1], links[node, 2]
            side = side_of(x[splits.column[split], row], splits.figures[split], splits.sides[split])
            while side == NEITHER and surrogate < end:
                value = x[splits.column[surrogate], row]
                side = side_of(value, splits.figures[surrogate], splits.sides[surrogate])
                surrogate += 1
            side = links[node, 4] if side == NEITHER else side
            if side == NEITHER:
                break
            node = node + 1 if side == LEFT else links[node, 3]
        stops[row] = node


@dataclass(frozen=True)
class Nodes:
    """The nodes, each before its left branch and then its right one. Arrays are `(n_nodes,)`."""

    number: Longs
    """The children of node k are 2k and 2k + 1."""
    n_rows: Longs
    weight: Floats
    risk: Floats
    """The sum of squares, or the loss of the rows that are not of the node's class."""
    value: Floats
    counts: Floats
    """The weight of each class, `(n_nodes, n_classes)`."""
    complexity: Floats
    """The price of a split at which this node becomes a leaf, as a share of the root's risk."""
    n_splits: Longs
    """The chosen split with its competitors, or 0 for a leaf."""
    n_surrogates: Longs
    splits: Splits

    def __len__(self) -> int:
        return len(self.number)

    @property
    def is_leaf(self) -> Bools:
        return self.n_splits == 0

    @cached_property
    def first_split(self) -> Longs:
        return np.cumsum(own := self.n_splits + self.n_surrogates) - own

    def _places(self, numbers: Longs) -> Longs:
        order = np.argsort(self.number)
        return order[np.searchsorted(self.number, numbers, sorter=order).clip(max=len(self) - 1)]

    @cached_property
    def parent(self) -> Longs:
        """The root is its own."""
        return self._places(self.number // 2)

    @cached_property
    def right(self) -> Longs:
        """The right child, or 0 for a leaf. The left one is the next node."""
        return np.where(self.is_leaf, 0, self._places(2 * self.number + 1))

    @property
    def depth(self) -> Longs:
        return np.frexp(self.number)[1].astype(np.int64) - 1

    @property
    def larger_side(self) -> Longs:
        """The side whose child has more rows."""
        return np.sign(self.n_rows[self.right] - np.roll(self.n_rows, -1))

    def final_nodes(self, x: Floats, usesurrogate: int, majority: Longs | None = None) -> Longs:
        """Return the node at which each row of `x`, `(n_columns, n_rows)`, stops."""
        start = self.first_split + self.n_splits
        last_resort = (self.larger_side if majority is None else majority) * (usesurrogate == 2)
        end = start + self.n_surrogates * (usesurrogate > 0)
        links = np.column_stack([self.first_split, start, end, self.right, last_resort])
        x, stops = np.require(x, np.float64, ["C", "W"]), np.empty(x.shape[1], np.int64)
        _route(x, self.splits, links, stops)
        return stops

    def pruned(self, cp: float) -> tuple[Self, Longs]:
        """Keep the splits of more complexity than `cp`. Also return where each node has gone."""
        splits = ~self.is_leaf & (self.complexity > cp)
        kept = splits[self.parent] | (self.number == 1)
        used = np.repeat(splits, self.n_splits + self.n_surrogates)
        own = replace(
            self, n_splits=self.n_splits * splits, n_surrogates=self.n_surrogates * splits
        )
        arrays: dict[str, Any] = {f.name: getattr(own, f.name)[kept] for f in fields(self)[:-1]}
        table = Splits._make(each[used] for each in self.splits)
        return type(self)(**arrays, splits=table), np.cumsum(kept) - 1

    def by_price(self, prices: Floats, as_leaf: Floats, as_split: Floats) -> Floats:
        """Sum the nodes' figures, `(n_nodes, width)`, in the tree pruned at each falling price."""
        # A node is split from the first price that is below its complexity.
        since = np.searchsorted(-prices, -self.complexity, side="right")
        since[self.is_leaf] = len(prices)
        born, sums = (
            since[self.parent] * (self.number > 1),
            np.zeros((len(prices), as_leaf.shape[1])),
        )
        for node, (first, stop) in enumerate(zip(born.tolist(), since.tolist(), strict=True)):
            sums[first:stop] += as_leaf[node]
        steps = np.zeros((len(prices) + 1, as_leaf.shape[1]))
        np.add.at(steps, since, as_split)
        return sums + steps[:-1].cumsum(axis=0)
