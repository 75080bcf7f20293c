"""Building a tree node by node, for both regression and classification."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.growers.base import GrownTrees, TrainingArrays
from pyrandomforest.growers.params import TreeParams
from pyrandomforest.growers.r_stream.tie_breaks import OLD_RELEASE
from pyrandomforest.trees.format import LEAF, NODE, Nodes, empty_trees

_NO_NODES = empty_trees(1)


class TreeBuilder(NamedTuple):
    """Arrays for the largest tree allowed. A node's rows are those from `start` to `stop`."""

    nodes: Nodes
    value: Floats
    n_node_samples: Ints
    impurity_decrease: Floats
    level_sets: Words
    start: Ints
    stop: Ints


def new_builder(data: TrainingArrays, params: TreeParams, release: str) -> TreeBuilder:
    splits = int(params.sampsize.sum())
    if release == OLD_RELEASE:
        splits //= max(1, params.nodesize if data.n_classes else params.nodesize - 4)
    splits = min(splits, params.maxnodes - 1)
    size = 2 * splits + 1
    return TreeBuilder(
        np.empty(size, NODE),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size),
        np.empty(splits * ((int(data.n_levels.max()) + 63) // 64), np.uint64),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )


def finish_tree(tree: TreeBuilder, size: int, words: int, inbag: Ints, x: Floats) -> GrownTrees:
    """Copy out a finished tree, which has this many nodes and words of level sets."""
    trees = _NO_NODES._replace(
        starts=np.array((0, size), np.int64),
        # NumPy copies records field by field, which is many times slower than copying bytes.
        nodes=np.frombuffer(bytearray(tree.nodes[:size].view(np.uint8)), NODE),
        value=tree.value[:size].copy(),
        n_node_samples=tree.n_node_samples[:size].copy(),
        set_starts=np.array((0, words), np.int64),
        level_sets=tree.level_sets[:words].copy(),
    )
    return GrownTrees(trees, tree.impurity_decrease[:size].copy(), inbag[None], x)


@inlined
def add_leaf(tree: TreeBuilder, node: int, start: int, stop: int) -> None:
    leaf = tree.nodes[node]
    leaf["threshold"], leaf["column"], leaf["left"] = 0.0, LEAF, 0
    tree.value[node] = tree.impurity_decrease[node] = 0.0
    tree.start[node], tree.stop[node] = start, stop


@inlined
def add_split(
    tree: TreeBuilder, node: int, column: int, threshold: float, left: int, left_size: int
) -> None:
    """Turn a leaf into a split. Its first `left_size` rows go to the left child."""
    split = tree.nodes[node]
    split["threshold"], split["column"], split["left"] = threshold, column, left
    middle = tree.start[node] + left_size
    add_leaf(tree, left, int64(tree.start[node]), middle)
    add_leaf(tree, left + 1, middle, int64(tree.stop[node]))


@inlined
def add_level_set(level_sets: Words, words: int, keys: Floats, threshold: float) -> int:
    """Append the set of the levels with a key below the threshold. Return the words now used."""
    for level in range(len(keys)):
        if level % 64 == 0:
            level_sets[words] = 0
            words += 1
        level_sets[words - 1] |= uint64(keys[level] < threshold) << uint64(level % 64)
    return words


@inlined
def partition(rows: Ints, values: Floats, threshold: float, spare: Ints) -> int:
    """Move the rows whose value is at most the threshold to the front, and count them.

    `values[i]` belongs to `rows[i]`. Both sides keep their order.
    """
    left = 0
    for i in range(len(rows)):
        rows[uint64(left)] = spare[uint64(i - left)] = rows[i]
        left += values[i] <= threshold
    for i in range(len(rows) - left):
        rows[uint64(left + i)] = spare[i]
    return left
