"""Cost-complexity pruning, and its cross-validation."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    named_arguments,
    not_ported,
    number,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.messages import progress, warn
from pyrandomforest.data import TrainingSet, encode_training_rows, encode_with_response
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.packages.inputs import row_weights
from pyrandomforest.packages.single_tree import MIN_SHARE, NO_PARENT, Links
from pyrandomforest.packages.tree.fitted import FittedTree, NodeTable, as_ensemble
from pyrandomforest.packages.tree.grower import grow_tree
from pyrandomforest.packages.tree.model import Tree, fitted_tree
from pyrandomforest.rbase.arithmetic import r_log, sums_by
from pyrandomforest.rbase.printing import format_numbers, format_table
from pyrandomforest.rbase.random import draws_for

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


@inlined
def _reprice(node: int, right: int, costs: Floats, table: Floats) -> None:
    below, leaves, price, lowest = table[0], table[1], table[2], table[3]
    below[node], leaves[node] = below[node + 1] + below[right], leaves[node + 1] + leaves[right]
    price[node] = (costs[node] - below[node]) / (leaves[node] - 1)
    lowest[node] = min(min(price[node], lowest[node + 1]), lowest[right])


@kernel
def _collapse(links: Links, costs: Floats, table: Floats, queue: Longs, steps: Longs) -> int:
    """List the node of each pruning step in `steps`, and return their count.

    `table` has four figures for the subtree below each node, `(4, n_nodes)`: its cost, its leaves,
    its price, and the lowest price in it. A collapsed node keeps the price (`k`) of its step.
    """
    below, leaves, price, lowest = table[0], table[1], table[2], table[3]
    for node in range(len(costs) - 1, -1, -1):
        below[node], leaves[node], price[node], lowest[node] = costs[node], 1, np.inf, np.inf
        if links.right[node]:
            _reprice(node, links.right[node], costs, table)
    # In small units R's 1 would exceed the whole tree's cost, and make all prices equal.
    count, unit = 0, min(1.0, costs[0])
    while math.isfinite(lowest[0]):
        least = lowest[0]
        # Of equally weak nodes the shallowest go first, so the search is breadth first.
        queue[0], place, end, tolerance = 0, 0, 1, _TOLERANCE * (unit + abs(least))
        while place < end:
            node, place = queue[place], place + 1
            if price[node] == least or price[node] - least < tolerance:
                below[node], leaves[node], price[node], lowest[node] = costs[node], 1, least, np.inf
                steps[count], count = node, count + 1
                while links.parent[node] != NO_PARENT:
                    node = links.parent[node]
                    _reprice(node, links.right[node], costs, table)
                continue
            for child in (node + 1, links.right[node]):
                if lowest[child] == least or lowest[child] - least < tolerance:
                    queue[end], end = child, end + 1
    return count


@kernel
def _add_losses(
    steps: Longs,
    leaf_from: Longs,
    gone_from: Longs,
    as_leaf: Floats,
    as_split: Floats,
    totals: Floats,
) -> None:
    """Add up the nodes' losses, in their order, after each of the ascending numbers of steps."""
    for node in range(len(leaf_from)):
        for place in range(len(steps)):
            if steps[place] >= gone_from[node]:
                break
            totals[place] += as_leaf[node] if leaf_from[node] <= steps[place] else as_split[node]


class Subtrees:
    """The nested subtrees of one tree, numbered by how many pruning steps lead to each.

    `leaf_from` and `gone_from`, `(n_nodes,)`, are the steps at which a node becomes a leaf or goes.
    """

    def __init__(self, nodes: NodeTable, misclass: bool) -> None:
        self.nodes, self.misclass = nodes, misclass
        self.costs = nodes.errors if misclass else nodes.deviance
        table, (queue, steps) = np.empty((4, len(nodes))), np.empty((2, len(nodes)), np.int64)
        steps = steps[: _collapse(nodes.links, self.costs, table, queue, steps)]
        self.prices = table[2, steps]
        never = len(steps) + 1
        self.leaf_from = np.where(nodes.is_leaf, 0, never)
        self.leaf_from[steps] = range(1, never)
        self.gone_from = np.full(len(nodes), never)
        for node, above in enumerate(nodes.links.parent.tolist()[1:], 1):
            self.gone_from[node] = min(self.gone_from[above], self.leaf_from[above])

    def every_k(self) -> Floats:
        """Return the price from which each subtree is the best, starting with the whole tree."""
        return np.array([-math.inf, *dict.fromkeys(self.prices.tolist())])

    def steps_at(self, k: Floats) -> Longs:
        return np.searchsorted(np.sort(self.prices), k, side="right")

    def sizes(self, k: Floats) -> Longs:
        gone = np.searchsorted(np.sort(self.gone_from), self.steps_at(k), side="right")
        return (len(self.nodes) - gone + 1) // 2

    def losses(self, k: Floats, routed: RoutedRows | None, eps: float) -> Floats:
        """Return the loss of the subtree at each k, on these rows or else the training rows."""
        as_leaf, as_split = self.costs, np.zeros(len(self.nodes))
        if routed is not None:
            as_leaf, as_split = _node_losses(self.nodes, routed, self.misclass, eps)
        distinct, places = np.unique(self.steps_at(k), return_inverse=True)
        totals = np.zeros(len(distinct))
        _add_losses(distinct, self.leaf_from, self.gone_from, as_leaf, as_split, totals)
        return totals[places]


@dataclass(repr=False, eq=False)
class TreeSequence(RList):
    """Nested subtrees: each one's leaves, its loss, and the price per leaf at which it is best."""

    size: Longs
    """Each subtree's number of leaves."""
    dev: Floats
    """Each subtree's loss."""
    k: Floats
    """The price of a leaf from which each subtree is the best."""
    method: str
    """The loss that was measured: "deviance" or "misclass"."""

    def __repr__(self) -> str:
        columns = map(format_numbers, (self.size, self.dev, self.k))
        table = format_table([""] * len(self.k), ["size", "dev", "k"], columns)
        return f"Pruning by {self.method}:\n{table}"


def _subtrees_of(fitted: FittedTree, method: str) -> Subtrees:
    misclass = choice("method", method, ["deviance", "misclass"]) == "misclass"
    if misclass and not fitted.schema.classes:
        raise ValueError(
            "Pruning by misclassification needs a classification tree, but the response was "
            f"numeric. Use prune_tree. {HOW_TO_CLASSIFY}"
        )
    return Subtrees(fitted.nodes, misclass)


def _read_prices(k: Any) -> Floats:
    prices = np.array(k, dtype=object, ndmin=1).ravel().tolist()
    if not prices or not all(isinstance(p, numbers.Real) and not math.isnan(p) for p in prices):
        raise TypeError(f"k must be one or more numbers, not {k!r:.60}.")
    return np.array(prices, np.float64)


def _k_for_size(subtrees: Subtrees, best: Any) -> float:
    if np.ndim(best):
        if np.size(best) != 1:
            raise ValueError(f"best must be one size, not {np.size(best)}. Take the least of them.")
        best = np.ravel(best)[0]
    prices = subtrees.every_k()
    sizes = subtrees.sizes(prices)
    if number("best", best, least=1) > sizes[0]:
        warn(f"best is bigger than tree size: the tree has only {sizes[0]:,} leaves.")
        return -math.inf
    return prices[sizes >= best][-1]


def _route_new_rows(fitted: FittedTree, newdata: Any) -> RoutedRows:
    (x, _), y = encode_with_response(fitted.schema, newdata, argument="newdata")
    if y is None or not np.isfinite(y).all():
        assert fitted.schema.response is not None
        raise ValueError(f"newdata must hold the response {fitted.schema.response.name!r} in full.")
    return RoutedRows(fitted.ensemble.where(x), y, np.ones(len(y)))


@unported_arguments("nwts", "loss")
@named_arguments
def prune_tree(
    tree: Tree,
    k: Any = None,
    best: float | None = None,
    newdata: Any = None,
    *,
    method: str = "deviance",
    eps: float = MIN_SHARE,
) -> Any:
    """Return one pruned `Tree`, for `best` or a single `k`; or else the sequence of them.

    Args:
        tree: The tree, which is left as it is.
        k: The price of a leaf in units of loss, or several prices.
        best: A number of leaves. If no subtree in the sequence has it, the next larger is taken.
        newdata: Rows, with their response, on which to measure the sequence's loss.
        method: The loss: "deviance", or "misclass" for the number of errors.
        eps: What a class's share of 0 counts as in the deviance of `newdata`.

    >>> from pyrandomforest import load_dataset, tree
    >>> grown = tree("medv ~ .", load_dataset("Boston"))
    >>> prune_tree(grown).size
    array([9, 8, 7, 6, 5, 4, 3, 2, 1])
    >>> prune_tree(grown, best=3).frame.index.tolist()
    [1, 2, 4, 5, 3]
    """
    fitted, eps = fitted_tree(tree, "tree"), number("eps", eps, 5e-324, 1)
    if k is not None and best is not None:
        raise TypeError("Give k or best, not both.")
    subtrees = _subtrees_of(fitted, method)
    prices = subtrees.every_k() if k is None else _read_prices(k)
    if best is None and (k is None or len(prices) > 1):
        routed = None if newdata is None else _route_new_rows(fitted, newdata)
        losses = subtrees.losses(prices, routed, eps)
        return TreeSequence(subtrees.sizes(prices), losses, prices, method)
    if newdata is not None:
        raise not_ported("newdata with best or a single k", "Prune first, and then predict.")
    price = prices[0] if best is None else _k_for_size(subtrees, best)
    nodes, moved = fitted.nodes.snip(subtrees.leaf_from <= subtrees.steps_at(np.array([price])))
    function = "prune_misclass" if subtrees.misclass else "prune_tree"
    wanted = f"k = {price:g}" if best is None else f"best = {np.ravel(best)[0]:g}"
    call = f"{function}({fitted.call}, {wanted})"
    return Tree(replace(fitted, call=call, nodes=nodes, where=moved[fitted.where]))


@unported_arguments("nwts", "loss", "eps")
@named_arguments
def prune_misclass(
    tree: Tree, k: Any = None, best: float | None = None, newdata: Any = None
) -> Any:
    """Prune by the number of errors: `prune_tree` with `method="misclass"`.

    `tree`, `k`, `best` and `newdata` are as in `prune_tree`.

    >>> from pyrandomforest import load_dataset, tree
    >>> prune_misclass(tree("Species ~ .", load_dataset("iris"))).dev
    array([  4.,   4.,   6.,  50., 100.])
    """
    return prune_tree(tree, k, best, newdata, method="misclass")


def _read_method(FUN: Any, method: str | None) -> str:
    name = FUN.replace(".", "_") if isinstance(FUN, str) else FUN
    if name in (prune_misclass, "prune_misclass") and method in (None, "misclass"):
        return "misclass"
    if name in (prune_tree, "prune_tree"):
        return method or "deviance"
    raise ValueError("FUN must be prune_tree, which can take a method, or prune_misclass.")


def _training_set(fitted: FittedTree, data: Any) -> TrainingSet:
    """Return the training rows with their predictors, taken from `data` if it is given."""
    fitted.require_rows("Grow it again to cross-validate it.")
    training = fitted.training
    if data is None:
        if not training.has_x:
            raise ValueError(
                "A saved or pickled tree has no training predictors. Pass the table that it was "
                "grown on as data=."
            )
        return training
    found = training.with_x(encode_training_rows(fitted.schema, data, training.positions))
    if training.fingerprint:
        same = found.fingerprint == training.fingerprint
    else:  # Rounded thresholds send a few training rows elsewhere, but another table sends many.
        same = int(np.sum(fitted.ensemble.where(found.x) != fitted.where)) <= 0.05 * len(found)
    if not same:
        raise ValueError(
            "data is not the table that the tree was grown on. Pass the same table as then, "
            "unchanged and in the same order."
        )
    return found


def _read_folds(rand: Any, index: pd.Index) -> Floats:
    folds = read_vector(rand, "rand", index).values
    if len(folds) != len(index) or np.isnan(folds).any():
        raise ValueError(f"rand must give a fold for each of the tree's {len(index):,} rows.")
    return folds


@unported_arguments("k", "loss", "eps")
@named_arguments
def cv_tree(
    object: Tree,
    rand: Any = None,
    FUN: Any = prune_tree,
    K: int = 10,
    *,
    method: str | None = None,
    data: Any = None,
    random_state: Any = None,
) -> TreeSequence:
    """Cross-validate a tree's pruning sequence: `dev` is each size's loss on rows held out.

    Each fold's tree is grown with this tree's `mincut`, `minsize` and `mindev`.

    Args:
        object: The tree.
        rand: Each training row's fold. By default they are drawn.
        FUN: `prune_tree` or `prune_misclass`.
        K: The number of folds to draw.
        method: The `method` for `prune_tree`.
        data: The table that the tree was grown on, if the tree was saved or pickled since.
        random_state: A seed for the folds, which leaves R's stream alone.

    >>> from pyrandomforest import load_dataset, set_seed, tree
    >>> set_seed(1)
    >>> cv_tree(tree("medv ~ .", load_dataset("Boston"))).dev[:2].round(2)
    array([11744.91, 12306.7 ])
    """
    fitted, method = fitted_tree(object, "object"), _read_method(FUN, method)
    if fitted.control is None:
        raise ValueError(
            "This tree's file does not hold its mincut, minsize and mindev, which the folds' trees "
            "need. Grow it again to cross-validate it."
        )
    whole, training = _subtrees_of(fitted, method), _training_set(fitted, data)
    x, y, w = training.x, training.targets, row_weights(training)
    if rand is None:
        count = whole_number("K", K, least=2, most=2**31 - 1)
        with draws_for(random_state) as (source, _):
            folds: np.ndarray = source.sample(count, len(y), replace=True)
    else:
        folds = _read_folds(rand, training.index)
    if len(np.unique(folds[w > 0])) < 2:
        raise ValueError("All the rows are in one fold, which leaves none to grow a tree on.")
    prices, names = whole.every_k(), pd.unique(folds)
    losses = np.zeros(len(prices))
    with progress(len(names), "fold") as report:
        for done, name in enumerate(names, 1):
            held = folds == name
            nodes, _ = grow_tree(fitted.schema, x[:, ~held], y[~held], w[~held], fitted.control)
            where = as_ensemble(nodes, fitted.schema).where(x[:, held])
            tested = RoutedRows(where, y[held], w[held])
            losses += Subtrees(nodes, whole.misclass).losses(prices, tested, MIN_SHARE)
            report(done)
    return TreeSequence(whole.sizes(prices), losses, prices, method)
