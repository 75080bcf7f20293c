"""Growing an rpart tree, and cross-validating its table of complexities."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.references import by_reference
from pyrandomforest._util.sparse import has_missing
from pyrandomforest._util.threads import in_order, stop_if_abandoned
from pyrandomforest.packages.rpart import search
from pyrandomforest.packages.rpart.nodes import Nodes, Splits
from pyrandomforest.packages.rpart.search import ADJUSTED, BELOW, COUNT, GAIN, NEITHER, Problem
from pyrandomforest.packages.rpart.settings import Control, Costs
from pyrandomforest.rbase.arithmetic import sums_by

_ROUNDING = 1e-10
_ROWS_FOR_THREADS = 2_000


@dataclass
class _Node:
    number: int
    n_rows: int
    weight: float
    risk: float
    value: float
    counts: Floats
    complexity: float = 0.0
    n_splits: int = 0
    majority: int = NEITHER
    splits: list[tuple[Any, ...]] = field(default_factory=list)
    """The column, the figures and the sides of each."""


class _Branch(NamedTuple):
    """What is left of a branch at the price that would remove its top split."""

    node: _Node
    risk: float
    n_splits: int


def _weakest_link(node: _Node, left: _Branch, right: _Branch) -> _Branch:
    """Set a split node's complexity: the risk that its branch saves for each split.

    A child of less complexity than that would be pruned first, and then counts as a leaf.
    """
    sides = [left, right]

    def saving() -> float:
        risk, n_splits = sides[0].risk + sides[1].risk, sides[0].n_splits + sides[1].n_splits
        return (node.risk - risk) / (n_splits + 1)

    for k in (0, 1) if right.node.complexity > left.node.complexity else (1, 0):
        if saving() <= (child := sides[k].node).complexity:
            break
        sides[k] = _Branch(child, child.risk, 0)
    node.complexity = saving()
    return _Branch(node, sides[0].risk + sides[1].risk, sides[0].n_splits + sides[1].n_splits + 1)


class _Grower:
    """Grows one tree, depth first, and does not search where no branch could be worth its price."""

    def __init__(
        self, problem: Problem, costs: Costs, control: Control, order: Ints, for_fold: bool
    ) -> None:
        self._p, self._costs, self._control, self._order = problem, costs, control, order
        self._goes, self._largest_gain = np.zeros(len(problem.y), np.int8), 0.0
        self._for_fold, self._is_complete = for_fold, ~has_missing(problem.x, 1)
        self._shared = by_reference(problem)  # A kernel is then quick to call.
        self._most_levels = int(problem.n_levels.max())
        self.nodes: list[_Node] = []

    def measure(self, number: int, start: int, stop: int) -> _Node:
        """Return a leaf with the prediction and the risk of these rows."""
        rows = self._order[0, start:stop]
        y, weights, n_classes = self._p.y[rows], self._p.weights[rows], self._p.n_classes
        weight = float(weights.sum())
        if not n_classes:
            mean = float((weights * y).sum()) / (weight or 1.0)
            squares = float((weights * (y - mean) ** 2).sum())
            return _Node(number, len(rows), weight, squares, mean, np.empty(0))
        counts = sums_by(y.astype(np.intp), weights, n_classes)
        risks = self._costs.risks(counts)
        return _Node(number, len(rows), weight, float(risks.min()), int(risks.argmin()), counts)

    def _empty_splits(self) -> tuple[Floats, np.ndarray]:
        width = len(self._order)
        return np.zeros((width, search.N_FIGURES)), np.zeros((width, self._most_levels), np.int8)

    def _split(self, node: _Node, start: int, stop: int) -> tuple[int, int] | None:
        """Choose the node's splits and divide its rows. Return where each child's rows end."""
        p, control, goes, (found, sides) = self._p, self._control, self._goes, self._empty_splits()
        search.find_splits(self._shared, self._order, start, stop, found, sides)
        gains = found[:, GAIN]
        gains /= 1.0 if p.n_classes else node.risk
        largest = np.maximum(np.maximum.accumulate(gains), self._largest_gain)
        self._largest_gain, ranked = largest[-1], np.argsort(-gains, kind="stable")
        ranked = ranked[(gains > largest * _ROUNDING)[ranked]]
        if not len(ranked):
            return None
        n_competitors = 0 if self._for_fold else control.maxcompete
        node.splits = [(k, found[k], sides[k]) for k in ranked[: 1 + n_competitors]]
        node.n_splits, rows, best = len(node.splits), self._order[0, start:stop], ranked[0]
        goes[rows] = NEITHER
        count, left, right = search.send(p.x[best], rows, p.weights, found[best], sides[best], goes)
        # As in R, training rows follow the majority only if surrogates are looked for.
        node.majority = int(np.sign(right - left)) if control.maxsurrogate else NEITHER
        # A fold's surrogates matter only if some row, even a held-out one, may need them.
        decides_all = self._is_complete[best] and sides[best, : p.n_levels[best]].all()
        if control.maxsurrogate and not (self._for_fold and decides_all):
            totals = (0.0, 0.0) if control.surrogatestyle else (left, right)
            self._add_surrogates(node, start, stop, totals, count < len(rows))
        if count < len(rows) and control.usesurrogate == 2:
            goes[rows[goes[rows] == NEITHER]] = node.majority
        return search.partition(self._order, start, stop, goes)

    def _add_surrogates(
        self, node: _Node, start: int, stop: int, totals: tuple[float, float], are_needed: bool
    ) -> None:
        p, (found, sides), rows = self._p, self._empty_splits(), self._order[0, start:stop]
        search.find_surrogates(
            self._shared, self._order, start, stop, self._goes, totals, found, sides
        )
        found[node.splits[0][0], ADJUSTED] = 0.0
        ranked = np.argsort(-found[:, GAIN], kind="stable")
        for k in ranked[found[ranked, ADJUSTED] > _ROUNDING][: self._control.maxsurrogate]:
            node.splits.append((k, found[k], sides[k]))
            if are_needed and self._control.usesurrogate:
                found[k, COUNT] = search.send(
                    p.x[k], rows, p.weights, found[k], sides[k], self._goes
                )[0]

    def grow(self, node: _Node, start: int, stop: int, ceiling: float, price: float) -> _Branch:
        """Grow a branch whose complexity cannot matter above `ceiling`. A split costs `price`."""
        stop_if_abandoned()
        place, control, most = len(self.nodes), self._control, min(node.risk, ceiling)
        self.nodes.append(node)
        node.complexity = price
        may_split = node.n_rows >= control.minsplit and node.number < 2**control.maxdepth
        may_split = may_split and node.risk != 0 and most > price
        if not may_split or (ends := self._split(node, start, stop)) is None:
            return _Branch(node, node.risk, 0)
        child = self.measure(2 * node.number, start, ends[0])
        left = self.grow(child, start, ends[0], most - price, price)
        most = max((node.risk - left.risk) / (left.n_splits + 1), node.risk - child.risk)
        child = self.measure(2 * node.number + 1, *ends)
        right = self.grow(child, *ends, min(most, ceiling) - price, price)
        branch = _weakest_link(node, left, right)
        if node.complexity > price:
            return branch
        del self.nodes[place + 1 :]
        node.splits, node.n_splits = [], 0
        return _Branch(node, node.risk, 0)

    def as_nodes(self, unit: float) -> Nodes:
        """Return the arrays. No node has more complexity than its parent."""
        ceilings, own = {0: np.inf}, self.nodes
        for node in own:
            ceilings[node.number] = min(node.complexity, ceilings[node.number // 2])
        splits = [split for node in own for split in node.splits]
        columns, figures, sides = zip(*splits, strict=True) if splits else ((), (), ())
        table = Splits(
            np.array(columns, np.int32),
            np.array(figures, np.float64).reshape(len(splits), search.N_FIGURES),
            np.array(sides, np.int8).reshape(len(splits), self._most_levels),
        )
        table.figures[self._p.n_levels[table.column] > 0, BELOW] = NEITHER
        return Nodes(
            number=np.array([node.number for node in own]),
            n_rows=np.array([node.n_rows for node in own]),
            weight=np.array([node.weight for node in own]),
            risk=np.array([node.risk for node in own]),
            value=np.array([node.value for node in own], np.float64),
            counts=np.array([node.counts for node in own]),
            complexity=np.array([ceilings[node.number] for node in own]) / unit,
            n_splits=np.array([node.n_splits for node in own]),
            n_surrogates=np.array([len(node.splits) - node.n_splits for node in own]),
            splits=table,
        )


class Grown(NamedTuple):
    nodes: Nodes
    majority: Longs
    """The side to which each node's split sent more weight."""


def _grow(p: Problem, costs: Costs, control: Control, order: Ints, unit: float | None) -> Grown:
    """Grow on the rows in `order`. A fold's `unit` of complexity is its part of the whole risk."""
    grower = _Grower(p, costs, control, order, for_fold=unit is not None)
    root = grower.measure(1, 0, order.shape[1])
    unit = (root.risk if unit is None else unit) or 1.0
    grower.grow(root, 0, order.shape[1], root.risk, control.cp * unit)
    return Grown(grower.as_nodes(unit), np.array([node.majority for node in grower.nodes]))


def _held_out_errors(
    p: Problem, costs: Costs, control: Control, grown: Grown, held: Longs, prices: Floats
) -> Floats:
    """Return the weighted sums of the rows' errors and of their squares, `(n_prices, 2)`."""
    nodes, y, weights = grown.nodes, p.y[held], p.weights[held]
    at = nodes.final_nodes(p.x.take(held, axis=1), control.usesurrogate, grown.majority)
    sums: list[Any] = []
    while len(at):  # First at the nodes where the rows stop, and then at each ancestor.
        errors = costs.losses(y, nodes.value[at]) if p.n_classes else (y - nodes.value[at]) ** 2
        powers = [np.bincount(at, weights * errors**k, len(nodes)) for k in (1, 2)]
        sums.append(np.transpose(powers))
        at, y, weights = nodes.links.parent[at[at > 0]], y[at > 0], weights[at > 0]
    return nodes.by_price(prices, np.sum(sums, axis=0), sums[0])


def middle_prices(prices: Floats) -> Floats:
    """Return where each row of a `cptable` is judged: at the geometric mean of its range's ends."""
    return np.append(np.inf, np.sqrt((prices[:-1] * prices[1:]).clip(0)))


def grow_tree(
    p: Problem, costs: Costs, control: Control, folds: Longs | None, n_jobs: int
) -> tuple[Grown, Floats]:
    """Return the tree and its `cptable`, which lacks its last two columns if there are no folds."""
    n_jobs = n_jobs if len(p.y) >= _ROWS_FOR_THREADS else 1

    def sort(column: int) -> Ints:
        if p.n_levels[column]:
            return np.arange(len(p.y), dtype=np.int32)
        return np.argsort(p.x[column], kind="stable").astype(np.int32)

    order = np.array(list(in_order(sort, range(len(p.x)), n_jobs)))
    nodes = (grown := _grow(p, costs, control, order.copy(), None)).nodes
    prices = np.append(np.unique(nodes.complexity[nodes.inner])[::-1], control.cp)
    prices, unit = prices if len(nodes) > 1 else nodes.complexity, nodes.risk[0] or 1.0
    risks = np.column_stack([np.zeros(len(nodes)), nodes.risk / unit])
    table = [prices, *nodes.by_price(prices, risks, np.tile([1.0, 0.0], (len(nodes), 1))).T]
    if folds is None:
        return grown, np.column_stack(table)
    middles, total = middle_prices(prices), p.weights.sum()

    def validate(fold: int) -> Floats:
        is_kept = folds != fold
        part = order[is_kept[order]].reshape(len(order), -1)
        own = _grow(p, costs, control, part, unit * p.weights[is_kept].sum() / total)
        return _held_out_errors(p, costs, control, own, np.flatnonzero(~is_kept), middles)

    errors, squares = np.sum(list(in_order(validate, np.unique(folds).tolist(), n_jobs)), axis=0).T
    spreads = np.sqrt(np.maximum(squares - errors * errors / total, 0))
    return grown, np.column_stack([*table, errors / unit, spreads / unit])
