"""An rpart tree as arrays: sending rows down it, and cutting it back."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel
from pyrandomforest.packages.rpart.search import LEFT, NEITHER, side_of
from pyrandomforest.packages.single_tree import PreorderNodes


class Splits(NamedTuple):
    """Node by node: the chosen split, its competitors and its surrogates."""

    column: Ints
    figures: Floats
    """As `search` names them, `(n_splits, N_FIGURES)`."""
    sides: np.ndarray
    """Where each level of an unordered factor goes, `(n_splits, most_levels)`."""


class _Routes(NamedTuple):
    """How each node passes a row on, `(n_nodes,)`. The first three are positions in `Splits`."""

    split: Longs
    first_surrogate: Longs
    surrogates_end: Longs
    right: Longs
    """The right child, or 0 for a leaf."""
    last_resort: Longs
    """The side for a row that no split decides. With `NEITHER`, the row stops here."""


@kernel
def _route(x: Floats, splits: Splits, routes: _Routes, stops: Longs) -> None:
    for row in range(len(stops)):
        node = 0
        while routes.right[node]:
            split, surrogate = routes.split[node], routes.first_surrogate[node]
            side = side_of(x[splits.column[split], row], splits.figures[split], splits.sides[split])
            while side == NEITHER and surrogate < routes.surrogates_end[node]:
                value = x[splits.column[surrogate], row]
                side = side_of(value, splits.figures[surrogate], splits.sides[surrogate])
                surrogate += 1
            side = routes.last_resort[node] if side == NEITHER else side
            if side == NEITHER:
                break
            node = node + 1 if side == LEFT else routes.right[node]
        stops[row] = node


@dataclass(frozen=True)
class Nodes(PreorderNodes):
    """The nodes of an rpart tree. Each array is `(n_nodes,)`, unless stated."""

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

    @cached_property
    def is_leaf(self) -> Bools:
        return self.n_splits == 0

    @cached_property
    def first_split(self) -> Longs:
        """The position in `splits` of each inner node's chosen split."""
        return np.cumsum(own := self.n_splits + self.n_surrogates) - own

    @property
    def larger_side(self) -> Longs:
        """The side whose child has more rows."""
        return np.sign(self.n_rows[self.links.right] - np.roll(self.n_rows, -1))

    def final_nodes(self, x: Floats, usesurrogate: int, majority: Longs | None = None) -> Longs:
        """Return the node at which each row of `x`, `(n_columns, n_rows)`, stops."""
        start = self.first_split + self.n_splits
        last_resort = (self.larger_side if majority is None else majority) * (usesurrogate == 2)
        end = start + self.n_surrogates * (usesurrogate > 0)
        routes = _Routes(self.first_split, start, end, self.links.right, last_resort)
        x, stops = np.require(x, np.float64, ["C", "W"]), np.empty(x.shape[1], np.int64)
        _route(x, self.splits, routes, stops)
        return stops

    def pruned(self, cp: float) -> tuple[Self, Longs]:
        """Keep the splits of more complexity than `cp`. Also return where each node has gone."""
        splits = ~self.is_leaf & (self.complexity > cp)
        kept = splits[self.links.parent] | (self.number == 1)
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
        born = since[self.links.parent] * (self.number > 1)
        sums = np.zeros((len(prices), as_leaf.shape[1]))
        for node, (first, stop) in enumerate(zip(born.tolist(), since.tolist(), strict=True)):
            sums[first:stop] += as_leaf[node]
        steps = np.zeros((len(prices) + 1, as_leaf.shape[1]))
        np.add.at(steps, since, as_split)
        return sums + steps[:-1].cumsum(axis=0)
