"""`treeInfo`: one tree as ranger's table."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest.forest.accumulators.trees import KeptTrees
from pyrandomforest.forest.model import refuse_preprocessing
from pyrandomforest.forest.ranger.model import Ranger, ranger_forest_of, require_trees
from pyrandomforest.forest.ranger.prediction import labelled
from pyrandomforest.forest.ranger.standard_errors import leaf_values
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.trees.format import LEAF, Trees, read_sets, take
from pyrandomforest.trees.routing import NO_LEAF


def _split_values(tree: Trees, n_levels: np.ndarray) -> Any:
    """Return the thresholds or, if a factor is split by sets, text with the codes that go right."""
    columns = tree.nodes["column"]
    values = np.where(columns == LEAF, np.nan, tree.nodes["threshold"])
    by_sets = np.flatnonzero(np.append(n_levels, 0)[columns])
    if not len(by_sets):
        return values
    texts = [None if np.isnan(value) else format_number(value, 15) for value in values]
    for node in by_sets:
        goes_left = read_sets(tree, np.array([node]), int(n_levels[columns[node]]))[0]
        texts[node] = ",".join(map(str, np.flatnonzero(~goes_left) + 1))
    return texts


@named_arguments
def treeInfo(object: Ranger, tree: int = 1) -> pd.DataFrame:
    """Return a tree of a ranger forest, with a row for each node.

    As in R, trees count from 1, and nodes and predictors from 0. A value up to `splitval` goes
    left. For a factor that is split into sets, `splitval` lists the levels that go right, from 1.

    Args:
        object: A forest from `ranger`.
        tree: The number of the tree.

    >>> from pyrandomforest import load_dataset, ranger
    >>> fit = ranger("Species ~ .", load_dataset("iris"), num_trees=50, max_depth=1, seed=1)
    >>> treeInfo(fit, 1).terminal.tolist()
    [False, True, True]
    """
    refuse_preprocessing(object)
    require_trees(forest := ranger_forest_of(object, "object"))
    number = whole_number("tree", tree, most=forest.n_trees)
    own = take(forest[KeptTrees].trees, number - 1, number)
    columns, left = own.nodes["column"], own.nodes["left"]
    terminal, nodes = columns == LEAF, np.arange(len(columns), dtype=np.int32)

    def of_splits(values: np.ndarray) -> pd.Series:
        return pd.Series(values, dtype="Int64").mask(terminal)

    table = {
        "nodeID": nodes.astype(np.int64),
        "leftChild": of_splits(left),
        "rightChild": of_splits(left + 1),
        "splitvarID": of_splits(columns),
        "splitvarName": np.array([*forest.schema.names, None], "O")[columns],
        "splitval": _split_values(own, forest.schema.n_levels),
        "terminal": terminal,
    }
    has_value = terminal | (forest.modes.node_stats and not forest.n_classes)
    leaves = np.where(has_value, nodes, NO_LEAF)[None]
    if forest.params.class_shares:
        for code, label in enumerate(forest.schema.classes):
            table[f"pred.{label}"] = leaf_values(own, leaves, code)[0]
    else:
        values = leaf_values(own, leaves)[0]
        values = np.nan_to_num(values, nan=-1) if forest.n_classes else values
        table["prediction"] = labelled(forest, values, pd.RangeIndex(len(nodes)))
    if forest.modes.node_stats:
        table["numSamples"] = own.n_node_samples.astype(np.int64)
    return pd.DataFrame(table)
