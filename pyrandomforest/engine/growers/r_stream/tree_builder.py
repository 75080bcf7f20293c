"""The arrays in which one of R's trees is built node by node, for regression or classes."""

from typing import NamedTuple

import numpy as np
from numba import int32, int64, types, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest._util.references import ClosureType
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.tie_breaks import OLD_RELEASE
from pyrandomforest.trees.format import LEAF, NODE, Nodes, Trees
from pyrandomforest.trees.routing import link_set, write_level_set

Progress = tuple[int, int, int]
"""The next node to split, the tree's number of nodes, and its number of words of level sets."""
NEW_TREE = 0, 1, 0

_PROGRESS = types.UniTuple(int64, 3)
STEP = ClosureType(types.Tuple([_PROGRESS, int64]), int32[::1], _PROGRESS, int64)
"""`step(inbag, progress, n_values)` splits nodes until it has searched so many values.

It returns its progress and what is left of `n_values`. The first step counts each row's draws in
`inbag`. A step that returns `NEW_TREE` asks for another bag.
"""


class TreeBuilder(NamedTuple):
    """Arrays for the largest tree allowed. A node's rows are those from `start` to `stop`."""

    nodes: Nodes
    value: Floats
    n_node_samples: Ints
    impurity_decrease: Floats
    level_sets: Words
    start: Ints
    stop: Ints
    starts: Longs
    """This and `set_starts`, `(2,)`, are as in `Trees`, once the tree is finished."""
    set_starts: Longs


def new_builder(data: TrainingArrays, params: TreeParams, release: str) -> TreeBuilder:
    """Allocate room for as many nodes as this release of randomForest allows."""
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
        *np.zeros((2, 2), np.int64),
    )


@inlined
def append_tree(
    tree: TreeBuilder, progress: Progress, place: int, trees: Trees, impurity_decrease: Floats
) -> None:
    """Finish the builder's tree, and copy it to its place among `trees`."""
    _, size, words = progress
    first, first_word = trees.starts[place], trees.set_starts[place]
    tree.starts[1], trees.starts[place + 1] = size, first + size
    tree.set_starts[1], trees.set_starts[place + 1] = words, first_word + words
    for node in range(size):
        at = uint64(first + node)
        trees.nodes[at], trees.value[at] = tree.nodes[node], tree.value[node]
        trees.n_node_samples[at] = tree.n_node_samples[node]
        impurity_decrease[at] = tree.impurity_decrease[node]
    for word in range(words):
        trees.level_sets[uint64(first_word + word)] = tree.level_sets[word]


@inlined
def add_leaf(tree: TreeBuilder, node: int, start: int, stop: int) -> None:
    """Make a leaf of the rows from `start` to `stop`."""
    leaf = tree.nodes[node]
    leaf["threshold"], leaf["column"], leaf["left"] = 0.0, LEAF, 0
    tree.value[node] = tree.impurity_decrease[node] = 0.0
    tree.start[node], tree.stop[node] = start, stop


@inlined
def add_split(tree: TreeBuilder, node: int, column: int, left: int, left_size: int) -> None:
    """Turn a leaf into a split. Its first `left_size` rows go to the left child."""
    split = tree.nodes[node]
    split["column"], split["left"] = column, left
    middle = tree.start[node] + left_size
    add_leaf(tree, left, int64(tree.start[node]), middle)
    add_leaf(tree, left + 1, middle, int64(tree.stop[node]))


@inlined
def add_level_set(tree: TreeBuilder, node: int, words: int, keys: Floats, bound: float) -> int:
    """Give a node the set of the levels with a key below the bound. Return the words now used."""
    link_set(tree.nodes[node], words)
    write_level_set(tree.level_sets[words:], keys, bound)
    return words + (len(keys) + 63) // 64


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
