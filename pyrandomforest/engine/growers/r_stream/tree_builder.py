"""The arrays in which one of R's trees is built node by node, for regression or classes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.base import GrownTrees, TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.tie_breaks import OLD_RELEASE
from pyrandomforest.trees.format import LEAF, NODE, Nodes, empty_trees
from pyrandomforest.trees.routing import link_set, write_level_set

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
    )


class FinishedTrees:
    """Copies of the trees that a builder has held, end to end.

    They are kept as bytes, which are many times quicker to append than NumPy's records.
    """

    def __init__(self, tree: TreeBuilder) -> None:
        arrays = tree[:5]  # All but `start` and `stop`.
        self._sources: list[tuple[memoryview, np.dtype]] = [
            (array.view(np.uint8).data, array.dtype) for array in arrays
        ]
        self._clear()

    def _clear(self) -> None:
        self._copies = [bytearray() for _ in self._sources]
        self._starts, self._set_starts = [0], [0]

    def add(self, size: int, words: int) -> None:
        """Copy the builder's tree, which has this many nodes and words of level sets."""
        counts = size, size, size, size, words
        for copy, (source, dtype), count in zip(self._copies, self._sources, counts, strict=True):
            copy.extend(source[: count * dtype.itemsize])
        self._starts.append(self._starts[-1] + size)
        self._set_starts.append(self._set_starts[-1] + words)

    def take(self, inbag: Ints, x: Floats) -> GrownTrees:
        """Hand over the trees added since the last call. `inbag` is `(n_trees, n_rows)`."""
        nodes, value, n_node_samples, impurity_decrease, level_sets = (
            np.frombuffer(copy, dtype)
            for copy, (_, dtype) in zip(self._copies, self._sources, strict=True)
        )
        trees = _NO_NODES._replace(
            starts=np.array(self._starts, np.int64),
            nodes=nodes,
            value=value,
            n_node_samples=n_node_samples,
            set_starts=np.array(self._set_starts, np.int64),
            level_sets=level_sets,
            vector_starts=np.zeros(len(self._starts), np.int64),
        )
        self._clear()
        return GrownTrees(trees, impurity_decrease, inbag, x)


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


_VALUES_PER_STEP = 1 << 22

Progress = tuple[int, int, int]
"""The next node to split, the tree's number of nodes, and its number of words of level sets."""


def grow_in_steps(grow: Callable[..., Progress], *arguments: object) -> tuple[int, int]:
    """Call `grow(*arguments, progress, n_values)` until no node is left. Return the tree's sizes.

    Each call splits nodes until it has searched `n_values` values. The calls are kept short, since
    Ctrl-C is heard only between them.
    """
    node, size, words = 0, 1, 0
    while node < size:
        node, size, words = grow(*arguments, (node, size, words), _VALUES_PER_STEP)
    return size, words
