"""Looking inside the trees: their nodes, their sizes and the predictors that they use."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, number
from pyrandomforest._util.arrays import Ints, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of, forest_without_preprocessing
from pyrandomforest.packages.randomforest.fields import tree_numbers
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.trees.format import LEAF, Trees, read_sets, take

_BITS_IN_A_DOUBLE = 53


def _split_points(tree: Trees, n_levels: Ints) -> np.ndarray:
    """Return the thresholds, and for factors the integers whose bits are the left levels."""
    columns = tree.nodes["column"]
    points = np.where(columns == LEAF, 0.0, tree.nodes["threshold"])  # A leaf's is not a threshold.
    points = points.astype(object if n_levels.max() > _BITS_IN_A_DOUBLE else float)
    for column in np.intersect1d(np.flatnonzero(n_levels), columns):
        splits = np.flatnonzero(columns == column)
        goes_left = read_sets(tree, splits, int(n_levels[column]))
        sets = np.packbits(goes_left, axis=1, bitorder="little")
        points[splits] = [int.from_bytes(each.tobytes(), "little") for each in sets]
    return points


def _named(numbers: Longs, names: list[Label]) -> pd.Categorical:
    return pd.Categorical.from_codes(numbers - 1, names)


@named_arguments
def getTree(rfobj: RandomForest, k: int = 1, labelVar: bool = False) -> pd.DataFrame:
    """Return one tree as a table of its nodes. As in R, everything in it counts from 1.

    A row goes to the left daughter if its value is at most the split point. For a factor, the
    split point's binary digits, lowest first, mark the levels that go left. A leaf has status -1.
    If the trees take missing values, a last column has the daughter to which those go.

    Args:
        rfobj: The forest.
        k: Which tree.
        labelVar: Whether to give predictors and classes by name, and not by number.

    >>> from pyrandomforest import load_dataset, randomForest, set_seed
    >>> set_seed(1)
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), maxnodes=3)
    >>> getTree(rf, 1, labelVar=True).iloc[:, 2:]
          split var  split point  status  prediction
    1  Petal.Length         2.45       1         NaN
    2           NaN         0.00      -1      setosa
    3  Petal.Length         4.95       1         NaN
    4           NaN         0.00      -1  versicolor
    5           NaN         0.00      -1   virginica
    """
    forest, labelled = forest_without_preprocessing(rfobj, "rfobj"), flag("labelVar", labelVar)
    if not (number("k", k).is_integer() and 1 <= k <= forest.n_trees):
        raise ValueError(f"k must be a tree's number, from 1 to {forest.n_trees:,}, not {k}.")
    tree = take(kept_trees(forest), int(k) - 1, int(k))
    column, left = (tree.nodes[field].astype(np.int64) + 1 for field in ("column", "left"))
    splits = tree.nodes["column"] != LEAF
    prediction: Any = tree.value.copy()
    if classes := list(forest.schema.class_labels):
        prediction = np.where(splits, 0, prediction.astype(np.int64) + 1)
        prediction = _named(prediction, classes) if labelled else prediction
    table = {
        "left daughter": np.where(splits, left, 0),
        "right daughter": np.where(splits, left + 1, 0),
        "split var": _named(column, forest.schema.names) if labelled else column,
        "split point": _split_points(tree, forest.schema.n_levels),
        "status": np.where(splits, 1 if forest.n_classes else -3, -1),
        "prediction": prediction,
    }
    if len(tree.missing_go_to_left):
        table["missing daughter"] = np.where(splits, left + ~tree.missing_go_to_left, 0)
    return pd.DataFrame(table, pd.RangeIndex(1, len(splits) + 1))


@named_arguments
def treesize(x: RandomForest, terminal: bool = True) -> Longs:
    """Count each tree's leaves.

    Args:
        x: The forest.
        terminal: Whether to count only the leaves. If not, all the nodes are counted.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), maxnodes=4, random_state=1)
    >>> treesize(rf)[:3], treesize(rf, terminal=False)[:3]
    (array([4, 4, 4]), array([7, 7, 7]))
    """
    nodes = np.diff(kept_trees(forest_of(x)).starts)
    return (nodes + 1) // 2 if flag("terminal", terminal) else nodes


@named_arguments
def varUsed(x: RandomForest, by_tree: bool = False, count: bool = True) -> Any:
    """Count the splits on each predictor, as a Series by name.

    Args:
        x: The forest.
        by_tree: Whether to count tree by tree, in a DataFrame of predictors by trees.
        count: If False, list the names of the predictors that are used: one list in all, or one
            for each tree.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), mtry=13, maxnodes=2, random_state=1)
    >>> varUsed(rf, count=False), int(varUsed(rf).sum())
    (['rm', 'lstat'], 500)
    """
    forest, by_tree, count = forest_of(x), flag("by_tree", by_tree), flag("count", count)
    trees, names = kept_trees(forest), forest.schema.names
    bounds = trees.starts if by_tree else trees.starts[[0, -1]]
    parts = (part[part != LEAF] for part in np.split(trees.nodes["column"], bounds[1:-1]))
    if not count:
        used = [[names[column] for column in np.unique(part)] for part in parts]
        return used if by_tree else used[0]
    require_memory(
        16 * len(names) * (len(bounds) - 1),
        f"A table of {len(names):,} predictors by {forest.n_trees:,} trees",
        "Pass count=False.",
    )
    counts = np.array([np.bincount(part, minlength=len(names)) for part in parts])
    if by_tree:
        return pd.DataFrame(counts.T, names, tree_numbers(forest.n_trees))
    return pd.Series(counts[0], names, name="splits")
