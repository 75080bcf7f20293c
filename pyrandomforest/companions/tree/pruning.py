"""`prune_tree` and `prune_misclass`."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, named_arguments, number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import warn
from pyrandomforest.companions.tree.fitted import Cases, FittedTree
from pyrandomforest.companions.tree.model import Tree, fitted_tree
from pyrandomforest.companions.tree.weakest_link import Subtrees
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.data import reread
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.rbase.printing import format_numbers, format_table

LEAST_SHARE = 1e-3
"""What a class's share of 0 counts as in the deviance of new rows."""


@dataclass(repr=False, eq=False)
class TreeSequence(RList):
    """Nested subtrees: each one's leaves, its loss, and the price per leaf at which it is best."""

    size: Longs
    dev: Floats
    k: Floats
    method: str

    def __repr__(self) -> str:
        columns = map(format_numbers, (self.size, self.dev, self.k))
        table = format_table([""] * len(self.k), ["size", "dev", "k"], columns)
        return f"Pruning by {self.method}:\n{table}"


def subtrees_of(fitted: FittedTree, method: str) -> Subtrees:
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


def _new_cases(fitted: FittedTree, newdata: Any) -> Cases:
    (x, _), y = reread(fitted.schema, newdata, argument="newdata")
    if y is None or not np.isfinite(y).all():
        assert fitted.schema.response is not None
        raise ValueError(f"newdata must hold the response {fitted.schema.response.name!r} in full.")
    return Cases(fitted.nodes.reach(x), y, np.ones(len(y)))


@unported_arguments("nwts", "loss")
@named_arguments
def prune_tree(
    tree: Tree,
    k: Any = None,
    best: float | None = None,
    newdata: Any = None,
    *,
    method: str = "deviance",
    eps: float = LEAST_SHARE,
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
    subtrees = subtrees_of(fitted, method)
    prices = subtrees.every_k() if k is None else _read_prices(k)
    if best is None and (k is None or len(prices) > 1):
        cases = None if newdata is None else _new_cases(fitted, newdata)
        return TreeSequence(
            subtrees.sizes(prices), subtrees.losses(prices, cases, eps), prices, method
        )
    if newdata is not None:
        raise not_ported("newdata with best or a single k", "Prune first, and then predict.")
    price = prices[0] if best is None else _k_for_size(subtrees, best)
    nodes, moved = fitted.nodes.snip(subtrees.collapsed_at(price))
    function = "prune_misclass" if subtrees.misclass else "prune_tree"
    wanted = f"k = {price:g}" if best is None else f"best = {np.ravel(best)[0]:g}"
    cases = fitted.cases._replace(where=moved[fitted.cases.where])
    return Tree(
        replace(fitted, nodes=nodes, cases=cases, call=f"{function}({fitted.call}, {wanted})")
    )


@unported_arguments("nwts", "loss", "eps")
@named_arguments
def prune_misclass(
    tree: Tree, k: Any = None, best: float | None = None, newdata: Any = None
) -> Any:
    """Prune by the number of errors: `prune_tree` with `method="misclass"`.

    >>> from pyrandomforest import load_dataset, tree
    >>> prune_misclass(tree("Species ~ .", load_dataset("iris"))).dev
    array([  4.,   4.,   6.,  50., 100.])
    """
    return prune_tree(tree, k, best, newdata, method="misclass")
