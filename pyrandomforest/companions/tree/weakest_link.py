"""Cost-complexity pruning: the order in which a tree's splits go, and what each subtree costs."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest.companions.ordering import in_order_sum, sums_by
from pyrandomforest.companions.tree.nodes import NO_PARENT, NodeTable
from pyrandomforest.rbase.arithmetic import r_log

_TOLERANCE = 1e-4
"""R takes prices within this share of 1 + k as equal."""


class RoutedRows(NamedTuple):
    """The node in which each row ends, its response and its weight, each `(n_rows,)`."""

    where: Longs
    y: Floats
    w: Floats


def _node_losses(
    nodes: NodeTable, routed: RoutedRows, misclass: bool, eps: float
) -> tuple[Floats, Floats]:
    """Return each node's loss on the rows that pass through it, and on those that end in it."""
    parent, _, depth = nodes.links
    y, w = routed.y, routed.w
    shares = np.where(nodes.shares > 0, nodes.shares, eps)
    logs = r_log(shares)

    def losses(at: Longs, rows: Longs) -> Floats:
        if misclass:
            each = w[rows] * (y[rows] != nodes.value[at])
        elif logs.size:
            each = -2 * w[rows] * logs[at, y[rows].astype(np.intp)]
        else:
            each = w[rows] * (y[rows] - nodes.value[at]) * (y[rows] - nodes.value[at])
        return sums_by(at, each, len(nodes))

    passing, at = np.zeros(len(nodes)), routed.where.copy()
    for level in range(depth.max(), -1, -1):  # A level at a time keeps each sum in row order.
        rows = np.flatnonzero(depth[at] == level)
        passing += losses(at[rows], rows)
        at[rows] = parent[at[rows]]
    return passing, losses(routed.where, np.arange(len(y)))


def _collapses(nodes: NodeTable, costs: Floats) -> list[tuple[int, float]]:
    """Return each pruning step's node, and the cost per leaf (`k`) at which it is taken."""
    parent, right, depth = (links.tolist() for links in nodes.links)
    cost, below, leaves = costs.tolist(), costs.tolist(), [1] * len(nodes)
    prices: dict[int, float] = {}
    heap: list[tuple[float, int]] = []  # An entry is stale once its node has another price or none.

    def reprice(node: int) -> None:
        below[node] = below[node + 1] + below[right[node]]
        leaves[node] = leaves[node + 1] + leaves[right[node]]
        prices[node] = (cost[node] - below[node]) / (leaves[node] - 1)
        heapq.heappush(heap, (prices[node], node))

    def collapse(node: int) -> None:
        removed = [node]
        for each in removed:
            if prices.pop(each, None) is not None:
                removed += [each + 1, right[each]]
        below[node], leaves[node] = cost[node], 1
        while (node := parent[node]) != NO_PARENT:
            reprice(node)

    for node in np.flatnonzero(~nodes.is_leaf)[::-1].tolist():
        reprice(node)
    # In small units R's 1 would exceed the whole tree's cost, and make all prices equal.
    steps, unit = [], min(1.0, cost[0])
    while prices:
        least, node = heapq.heappop(heap)
        if prices.get(node) != least:
            continue
        weakest = {node}
        while heap and heap[0][0] - least < _TOLERANCE * (unit + abs(least)):
            price, node = heapq.heappop(heap)
            if prices.get(node) == price:
                weakest.add(node)
        for node in sorted(weakest, key=lambda node: (depth[node], node)):
            if node in prices:
                collapse(node)
                steps.append((node, least))
    return steps


class Subtrees:
    """The nested subtrees of one tree, numbered by how many pruning steps lead to each.

    `leaf_from` and `gone_from`, `(n_nodes,)`, are the steps at which a node becomes a leaf or goes.
    """

    def __init__(self, nodes: NodeTable, misclass: bool) -> None:
        self.nodes, self.misclass = nodes, misclass
        self.costs = nodes.errors if misclass else nodes.deviance
        steps = _collapses(nodes, self.costs)
        self.prices = np.array([price for _, price in steps])
        never = len(steps) + 1
        self.leaf_from = np.where(nodes.is_leaf, 0, never)
        self.leaf_from[[node for node, _ in steps]] = range(1, never)
        self.gone_from = np.full(len(nodes), never)
        for node, above in enumerate(nodes.links.parent.tolist()[1:], 1):
            self.gone_from[node] = min(self.gone_from[above], self.leaf_from[above])

    def every_k(self) -> Floats:
        return np.array([-math.inf, *dict.fromkeys(self.prices.tolist())])

    def steps_at(self, k: Floats) -> Longs:
        return np.searchsorted(np.sort(self.prices), k, side="right")

    def collapsed_at(self, k: float) -> Bools:
        return self.leaf_from <= self.steps_at(np.array([k]))

    def sizes(self, k: Floats) -> Longs:
        gone = np.searchsorted(np.sort(self.gone_from), self.steps_at(k), side="right")
        return (len(self.nodes) - gone + 1) // 2

    def losses(self, k: Floats, routed: RoutedRows | None = None, eps: float = 1.0) -> Floats:
        """Return the loss of the subtree at each k, on these rows or else the training rows."""
        as_leaf, as_split = self.costs, np.zeros(len(self.nodes))
        if routed is not None:
            as_leaf, as_split = _node_losses(self.nodes, routed, self.misclass, eps)
        distinct, places = np.unique(self.steps_at(k), return_inverse=True)
        totals, alive = [], np.arange(len(self.nodes))
        for steps in distinct:
            alive = alive[self.gone_from[alive] > steps]
            is_leaf = self.leaf_from[alive] <= steps
            totals.append(in_order_sum(np.where(is_leaf, as_leaf[alive], as_split[alive])))
        return np.array(totals)[places]
