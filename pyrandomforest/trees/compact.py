"""The compact stored form of trees, which leaves out all that can be worked out from the rest."""

from types import SimpleNamespace

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest.data import Schema
from pyrandomforest.storage.records import NOT_NEGATIVE, Array, Record, Sizes
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import LEAF, Trees

_MAX_COUNT = np.iinfo(np.int32).max


def _node_counts(column: Ints) -> Sizes:
    n_leaves = int(np.count_nonzero(column == LEAF))
    return {"n_nodes": len(column), "n_leaves": n_leaves, "n_splits": len(column) - n_leaves}


_COMPACT = Record(
    SimpleNamespace,
    key="compact",
    column=Array(np.int32, None, within=(LEAF, "n_columns - 1"), sizes=_node_counts),
    tree_sizes=Array(np.int64, "n_trees", within=(1, "n_nodes"), key="sizes"),
    threshold=Array(np.float64, None),
    level_sets=Array(np.uint64, None),
    value=Array(np.float64, "n_leaves"),
    count=Array(np.int32, "n_leaves"),
    split_value=Array(np.float64, "n_splits", default=None),
    missing_go_to_left=Array(np.bool_, "n_splits", default=None),
    has_vector=Array(np.bool_, "n_leaves", default=None),
    leaf_vectors=Array(np.float64, None, None, within=NOT_NEGATIVE, default=None),
)


def splits_by_depth(trees: Trees) -> list[tuple[Longs, Longs]]:
    """Return, for each depth from the roots down, its splits and their left children."""
    roots = trees.starts[:-1]
    left = trees.nodes["left"] + np.repeat(roots, np.diff(trees.starts))
    column, level, levels = trees.nodes["column"], roots, []
    while len(level := level[column[level] != LEAF]):
        levels.append((level, left[level]))
        level = np.concatenate([left[level], left[level] + 1])
    return levels


def _from_leaves(trees: Trees) -> tuple[Floats, Floats]:
    """Return each node's count and mean, as the leaves below it give them."""
    counts, means = trees.n_node_samples.astype(np.float64), trees.value.copy()
    for splits, left in reversed(splits_by_depth(trees)):
        counts[splits] = counts[left] + counts[left + 1]
        share = counts[left] / np.maximum(counts[splits], 1)
        with np.errstate(over="ignore"):
            means[splits] = share * means[left] + (1 - share) * means[left + 1]
    return counts, means


def write_compact_trees(trees: Trees, schema: Schema, state: State) -> None:
    column, threshold = trees.nodes["column"], trees.nodes["threshold"]
    is_leaf = column == LEAF
    arrays = {
        "column": column,
        "tree_sizes": np.diff(trees.starts),
        "threshold": threshold[~is_leaf & (schema.n_levels[column] == 0)],
        "level_sets": trees.level_sets,
        "value": trees.value[is_leaf],
        "count": trees.n_node_samples[is_leaf],
    }
    if not schema.class_labels:
        rounding = 1e-12 * np.abs(trees.value).max()
        if not np.allclose(_from_leaves(trees)[1], trees.value, rtol=0, atol=rounding):
            arrays["split_value"] = trees.value[~is_leaf]  # As when the counts are unknown.
    if len(trees.missing_go_to_left):
        arrays["missing_go_to_left"] = trees.missing_go_to_left[~is_leaf]
    if trees.leaf_vectors.shape[1]:
        arrays |= {"has_vector": threshold[is_leaf] != 0, "leaf_vectors": trees.leaf_vectors}
    _COMPACT.write(state, arrays)


def _spread(values: np.ndarray, nodes: Bools) -> np.ndarray:
    """Return an array for all the nodes, with `values` at those that are marked and 0 elsewhere."""
    whole = np.zeros(len(nodes), values.dtype)
    whole[nodes] = values
    return whole


def read_compact_trees(state: State, schema: Schema, n_trees: int) -> Trees:
    """Rebuild the trees, with every shape and index checked."""
    found = _COMPACT.read(state, n_trees=n_trees, **schema.sizes())
    n_levels, n_classes, is_leaf = schema.n_levels, len(schema.class_labels), found.column == LEAF
    on_numbers, sides = ~is_leaf & (n_levels[found.column] == 0), found.missing_go_to_left
    require(len(found.threshold) == on_numbers.sum(), "compact.threshold has the wrong shape")
    require((sides is not None) == schema.learns_missing, "the trees lack or add missing values")
    threshold, value = _spread(found.threshold, on_numbers), _spread(found.value, is_leaf)
    if found.split_value is not None:
        value[~is_leaf] = found.split_value
    if found.leaf_vectors is not None:
        require(found.has_vector is not None, "compact.has_vector is missing")
        threshold[_spread(found.has_vector, is_leaf)] = 1
    trees = assemble(
        np.concatenate([[0], np.cumsum(found.tree_sizes)]),
        found.column,
        threshold,
        value,
        _spread(found.count, is_leaf),
        found.level_sets,
        n_levels,
        n_classes,
        None if sides is None else _spread(sides, ~is_leaf) != 0,
        found.leaf_vectors,
    )
    counts, means = _from_leaves(trees)
    require(counts.max() <= _MAX_COUNT and np.isfinite(means).all(), "a node is out of range")
    value = value if n_classes or found.split_value is not None else means
    return trees._replace(value=value, n_node_samples=counts.astype(np.int32))
