"""`cv_tree`."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.progress import progress
from pyrandomforest.companions.tree.control import tree_control
from pyrandomforest.companions.tree.fitted import Cases, FittedTree
from pyrandomforest.companions.tree.growing import grow_tree
from pyrandomforest.companions.tree.model import Tree, fitted_tree
from pyrandomforest.companions.tree.pruning import (
    LEAST_SHARE,
    TreeSequence,
    prune_misclass,
    prune_tree,
    subtrees_of,
)
from pyrandomforest.companions.tree.weakest_link import Subtrees
from pyrandomforest.companions.unported import unported_arguments
from pyrandomforest.data import recover
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.data.fingerprint import fingerprint
from pyrandomforest.rbase.random import draws_for


def _read_method(FUN: Any, method: str | None) -> str:
    name = FUN.replace(".", "_") if isinstance(FUN, str) else FUN
    if name in (prune_misclass, "prune_misclass") and method in (None, "misclass"):
        return "misclass"
    if name in (prune_tree, "prune_tree"):
        return method or "deviance"
    raise ValueError("FUN must be prune_tree, which can take a method, or prune_misclass.")


def _predictors(fitted: FittedTree, data: Any) -> Floats:
    if data is None:
        if fitted.x is None:
            raise ValueError(
                "A saved or pickled tree has no training predictors. Pass the table that it was "
                "grown on as data=."
            )
        return fitted.x
    x = recover(fitted.schema, data, fitted.positions)
    if known := fitted.fingerprint:
        same = fingerprint(fitted.schema, x, fitted.cases.y) == known
    else:  # Rounded thresholds send a few training rows elsewhere, but another table sends many.
        same = np.count_nonzero(fitted.nodes.reach(x) != fitted.cases.where) <= 0.05 * x.shape[1]
    if not same:
        raise ValueError(
            "data is not the table that the tree was grown on. Pass the same table as then, "
            "unchanged and in the same order."
        )
    return x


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

    As in R, the folds' trees are grown with the default `tree_control`, whatever this one had.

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
    whole, x = subtrees_of(fitted, method), _predictors(fitted, data)
    y, w = fitted.cases.y, fitted.cases.w if fitted.w_column is None else x[fitted.w_column]
    if rand is None:
        count = whole_number("K", K, least=2, most=2**31 - 1)
        with draws_for(random_state) as (source, _):
            folds: np.ndarray = source.sample(count, len(y), replace=True)
    else:
        folds = _read_folds(rand, fitted.index)
    if len(np.unique(folds[w > 0])) < 2:
        raise ValueError("All the rows are in one fold, which leaves none to grow a tree on.")
    prices, names = whole.every_k(), pd.unique(folds)
    losses = np.zeros(len(prices))
    with progress(len(names), "fold") as report:
        for done, name in enumerate(names, 1):
            held = folds == name
            nodes, _ = grow_tree(fitted.schema, x[:, ~held], y[~held], w[~held], tree_control())
            tested = Cases(nodes.reach(x[:, held]), y[held], w[held])
            losses += Subtrees(nodes, whole.misclass).losses(prices, tested, LEAST_SHARE)
            report(done)
    return TreeSequence(whole.sizes(prices), losses, prices, method)
