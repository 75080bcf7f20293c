"""Trees to and from R's layout: tables of nodes by trees, padded to the largest tree."""

from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Schema
from pyrandomforest.interop.r_files.values import Value, as_integers
from pyrandomforest.storage.state import require
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import LEAF, Trees

MAX_R_LEVELS = 53
"""R keeps a split's left levels as the binary digits of one double."""

_R_LEAF = -1
_SECONDS_A_DAY = 86_400


def in_days(seconds: Floats) -> Floats:
    """Divide as times are read, so that a time on a threshold goes the way that it goes in R."""
    finite = np.isfinite(seconds)  # A split of the missing values from all others is at infinity.
    days, rest = np.divmod(np.where(finite, seconds, 0), _SECONDS_A_DAY)
    return np.where(finite, days + rest / _SECONDS_A_DAY, seconds)


def in_seconds(days: Floats) -> Floats:
    """Multiply so that a time of whole milliseconds goes the same way in R as here."""
    seconds = days * _SECONDS_A_DAY
    nearest = np.round(seconds, 3)
    below = np.minimum(seconds, np.nextafter(nearest, -np.inf))
    return np.where(in_days(nearest) <= days, np.maximum(seconds, nearest), below)


def read_trees(forest: Value, schema: Schema, ntree: int, n_classes: int, own: bool) -> Trees:
    """Return checked trees. `own` marks a file from `saveRDS` here, whose times are in days."""
    height, sizes = forest["nrnodes"].count(), forest["ndbigtree"].integers(ntree)
    require(len(forest["nodestatus"]) == height * ntree, "nodestatus has the wrong size")
    require(((sizes > 0) & (sizes <= height)).all(), "ndbigtree is out of range")
    used = np.arange(height) < sizes[:, None]

    def nodes(name: str) -> Floats:
        return forest[name].numbers(height, ntree).T[used]

    splits = nodes("nodestatus") != _R_LEAF
    column = as_integers(np.where(splits, nodes("bestvar"), 0), "bestvar") - 1
    require(
        ((column[splits] >= 0) & (column[splits] < len(schema.names))).all(),
        "a split is on an unknown column",
    )
    threshold, value = nodes("xbestsplit"), nodes("nodepred")
    n_levels = schema.n_levels
    require(n_levels.max() <= MAX_R_LEVELS, "a factor has more levels than R allows")
    ncat = forest["ncat"].integers(len(n_levels))
    require((ncat == np.maximum(n_levels, 1)).all(), "ncat does not match the levels")
    sets = threshold[np.append(n_levels, 0)[column] > 0]
    require(
        ((sets >= 0) & (sets < 2.0**64) & (sets == np.floor(sets))).all(),
        "a factor split is not valid",
    )
    timed = np.array([*(not own and each.zone is not None for each in schema.predictors), False])
    threshold[timed[column]] = in_days(threshold[timed[column]])
    trees = assemble(
        np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]),
        column,
        threshold,
        np.where(splits, value * 0, value - 1) if n_classes else value,
        np.zeros(len(column), np.int32),  # R does not keep the nodes' sizes.
        sets.astype(np.uint64),
        n_levels,
        n_classes,
    )
    if n_classes:
        left, right = forest["treemap"].numbers(height, 2, ntree).transpose(1, 2, 0)[:, used]
    else:
        left, right = nodes("leftDaughter"), nodes("rightDaughter")
    in_order = (left == trees.nodes["left"] + 1) & (right == left + 1)
    require(in_order[splits].all(), "a tree's nodes are not in the order in which R makes them")
    return trees


def refuse_too_few_levels(trees: Trees, schema: Schema) -> None:
    """Check a classifier's ordered factors. A regression can split beyond a column's range."""
    counts = [len(each.levels) if each.kind == "ordered" else np.inf for each in schema.predictors]
    beyond = trees.nodes["threshold"] >= np.array([*counts, np.inf])[trees.nodes["column"]]
    if beyond.any():
        variable = schema.predictors[trees.nodes["column"][beyond][0]]
        raise ValueError(f"{variable.name!r} had more than {len(variable.levels)} levels in R")


def tree_tables(trees: Trees, schema: Schema, classifies: bool) -> dict[str, Any]:
    """Return the arrays of R's `forest` that describe the nodes."""
    sizes, column = np.diff(trees.starts), trees.nodes["column"]
    height, splits = int(sizes.max()), column != LEAF
    require_memory(48 * height * trees.n_trees, "R's tables of the trees", "Use fewer trees.")
    used = np.arange(height) < sizes[:, None]

    def table(values: np.ndarray, dtype: type) -> np.ndarray:
        padded: np.ndarray = np.zeros(used.shape, dtype)
        padded[used] = values
        return padded.T

    threshold = trees.nodes["threshold"].copy()
    threshold[np.append(schema.n_levels, 0)[column] > 0] = trees.level_sets
    left, right = (table(np.where(splits, trees.nodes["left"] + k, 0), np.int32) for k in (1, 2))
    tables = {
        "ndbigtree": sizes,
        "nodestatus": table(np.where(splits, 1 if classifies else -3, _R_LEAF), np.int32),
        "bestvar": table(column + 1, np.int32),
        "xbestsplit": table(threshold, np.float64),
        "nrnodes": height,
    }
    if classifies:
        votes = table(np.where(splits, 0, trees.value + 1), np.int32)
        return tables | {"treemap": np.stack([left, right], axis=1), "nodepred": votes}
    means = table(trees.value, np.float64)
    return tables | {"leftDaughter": left, "rightDaughter": right, "nodepred": means}
