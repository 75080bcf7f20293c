"""Trees in a small file: each split's threshold and each leaf's value, and nothing that follows."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data import Schema
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import LEAF, Trees

_MAX_COUNT = np.iinfo(np.int32).max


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
    state.put("compact.sizes", np.diff(trees.starts))
    state.put("compact.column", np.ascontiguousarray(column))
    state.put("compact.threshold", threshold[~is_leaf & (schema.n_levels[column] == 0)])
    state.put("compact.level_sets", trees.level_sets)
    state.put("compact.value", trees.value[is_leaf])
    state.put("compact.count", trees.n_node_samples[is_leaf])
    if not schema.class_labels:
        rounding = 1e-12 * np.abs(trees.value).max()
        if not np.allclose(_from_leaves(trees)[1], trees.value, rtol=0, atol=rounding):
            state.put("compact.split_value", trees.value[~is_leaf])  # As when counts are unknown.
    if len(trees.missing_go_to_left):
        state.put("compact.missing_go_to_left", trees.missing_go_to_left[~is_leaf])
    if trees.leaf_vectors.shape[1]:
        state.put("compact.has_vector", threshold[is_leaf] != 0)
        state.put("compact.leaf_vectors", trees.leaf_vectors)


def read_compact_trees(state: State, schema: Schema, n_trees: int) -> Trees:
    """Rebuild the trees, with every shape and index checked."""
    n_levels, n_classes = schema.n_levels, len(schema.class_labels)
    column = state.array("compact.column", np.int32, None, within=(LEAF, len(n_levels) - 1))
    is_leaf = column == LEAF

    def spread(name: str, dtype: type, nodes: np.ndarray) -> np.ndarray:
        """Read an array that has an entry for some of the nodes. The others get 0."""
        whole: np.ndarray = np.zeros(len(column), dtype)
        whole[nodes] = state.array(f"compact.{name}", dtype, int(nodes.sum()))
        return whole

    threshold = spread("threshold", np.float64, ~is_leaf & (n_levels[column] == 0))
    value, sides, vectors = spread("value", np.float64, is_leaf), None, None
    if has_split_values := "compact.split_value" in state:
        value[~is_leaf] = spread("split_value", np.float64, ~is_leaf)[~is_leaf]
    if "compact.missing_go_to_left" in state:
        sides = spread("missing_go_to_left", np.bool_, ~is_leaf) != 0
    require((sides is not None) == schema.learns_missing, "the trees lack or add missing values")
    if "compact.leaf_vectors" in state:
        threshold[spread("has_vector", np.bool_, is_leaf)] = 1
        vectors = state.array("compact.leaf_vectors", np.float64, None, None, within=(0, 1))
    sizes = state.array("compact.sizes", np.int64, n_trees, within=(1, len(column)))
    trees = assemble(
        np.concatenate([[0], np.cumsum(sizes)]),
        column,
        threshold,
        value,
        spread("count", np.int32, is_leaf),
        state.array("compact.level_sets", np.uint64, None),
        n_levels,
        n_classes,
        sides,
        vectors,
    )
    counts, means = _from_leaves(trees)
    require(counts.max() <= _MAX_COUNT and np.isfinite(means).all(), "a node is out of range")
    value = value if n_classes or has_split_values else means
    return trees._replace(value=value, n_node_samples=counts.astype(np.int32))
