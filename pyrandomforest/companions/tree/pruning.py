"""`prune_tree`, `prune_misclass`, and `cv_tree`, which cross-validates them."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import warn
from pyrandomforest._util.progress import progress
from pyrandomforest.companions.inputs import row_weights
from pyrandomforest.companions.tree.fitted import FittedTree
from pyrandomforest.companions.tree.growing import grow_tree
from pyrandomforest.companions.tree.model import Tree, fitted_tree
from pyrandomforest.companions.tree.weakest_link import RoutedRows, Subtrees
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.data import TrainingSet, recover, reread
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.rbase.printing import format_numbers, format_table
from pyrandomforest.rbase.random import draws_for

_MIN_SHARE = 1e-3
"""What a class's share of 0 counts as in the deviance of new rows."""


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
    (x, _), y = reread(fitted.schema, newdata, argument="newdata")
    if y is None or not np.isfinite(y).all():
        assert fitted.schema.response is not None
        raise ValueError(f"newdata must hold the response {fitted.schema.response.name!r} in full.")
    return RoutedRows(fitted.nodes.route(x), y, np.ones(len(y)))


@unported_arguments("nwts", "loss")
@named_arguments
def prune_tree(
    tree: Tree,
    k: Any = None,
    best: float | None = None,
    newdata: Any = None,
    *,
    method: str = "deviance",
    eps: float = _MIN_SHARE,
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
        return TreeSequence(
            subtrees.sizes(prices), subtrees.losses(prices, routed, eps), prices, method
        )
    if newdata is not None:
        raise not_ported("newdata with best or a single k", "Prune first, and then predict.")
    price = prices[0] if best is None else _k_for_size(subtrees, best)
    nodes, moved = fitted.nodes.snip(subtrees.collapsed_at(price))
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
    found = training.with_x(recover(fitted.schema, data, training.positions))
    if training.fingerprint:
        same = found.fingerprint == training.fingerprint
    else:  # Rounded thresholds send a few training rows elsewhere, but another table sends many.
        same = int(np.sum(fitted.nodes.route(found.x) != fitted.where)) <= 0.05 * len(found)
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
            tested = RoutedRows(nodes.route(x[:, held]), y[held], w[held])
            losses += Subtrees(nodes, whole.misclass).losses(prices, tested, _MIN_SHARE)
            report(done)
    return TreeSequence(whole.sizes(prices), losses, prices, method)
