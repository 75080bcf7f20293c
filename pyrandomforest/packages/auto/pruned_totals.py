"""What trees would predict out of bag if they had stopped growing sooner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import uint32

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import Accumulator, Forest
from pyrandomforest.trees.format import LEAF, Trees
from pyrandomforest.trees.routing import vector_number

NODE_SIZES = np.array([1, 5, 20, 100])


@inlined
def _fill_shares(trees: Trees, tree: int, outputs: Floats) -> None:
    """Give each of a tree's nodes, `(n_nodes, n_classes)`, the class shares of its rows."""
    start = trees.starts[tree]
    for place in range(trees.starts[tree + 1] - start - 1, -1, -1):
        node, sizes = trees.nodes[start + place], trees.n_node_samples[start:]
        number = vector_number(node) if node.column == LEAF else 0
        for label in range(outputs.shape[1]):
            if node.column != LEAF:
                total = outputs[node.left, label] * sizes[node.left]
                total += outputs[node.left + 1, label] * sizes[node.left + 1]
                outputs[place, label] = total / sizes[place]
            elif number:
                vector = trees.vector_starts[tree] + number - 1
                outputs[place, label] = trees.leaf_vectors[vector, label]
            else:
                outputs[place, label] = trees.value[start + place] == label


@kernel
def _add_pruned(
    trees: Trees,
    leaves: Ints,
    oob_mask: Bools,
    node_sizes: Longs,
    origin: float,
    outputs: Floats,
    parents: Ints,
    sums: Floats,
) -> None:
    """Add the trees to `PrunedTotals.sums`. `outputs` and `parents` are room for a tree's nodes."""
    width = outputs.shape[1]
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for place in range(trees.starts[tree + 1] - start):
            node = trees.nodes[start + place]
            outputs[place, 0] = trees.value[start + place] - origin
            if node.column != LEAF:
                parents[node.left] = parents[node.left + 1] = place
        if width > 1:
            _fill_shares(trees, tree, outputs)
        sizes = trees.n_node_samples[start:]
        for row in range(leaves.shape[1]):
            place = uint32(leaves[tree, row])
            for k in range(len(node_sizes) if oob_mask[tree, row] else 0):
                while place and sizes[uint32(parents[place])] <= node_sizes[k]:
                    place = uint32(parents[place])
                for label in range(width):
                    sums[row, k, label] += outputs[place, label]
                    sums[row, k, width] += outputs[place, label] * outputs[place, label]


@dataclass
class PrunedTotals(Accumulator):
    """The out-of-bag predictions at each of `NODE_SIZES`. Only a pilot forest has them."""

    sums: Floats
    """`(n_rows, n_sizes, n_outputs + 1)`, of which the last is the sum of squared outputs."""
    times: Longs
    """How many trees have left out each row, `(n_rows,)`."""
    origin: float
    """What is subtracted from numbers, so that their squares keep their digits."""

    @classmethod
    def start(cls, forest: Forest) -> Self:
        shape = len(forest.rows), len(NODE_SIZES), max(forest.n_classes, 1) + 1
        origin = 0.0 if forest.n_classes else float(forest.rows.targets[0])
        return cls(np.zeros(shape), np.zeros(shape[0], np.int64), origin)

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.route_oob = True

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        n_nodes = np.diff(batch.trees.starts).max()
        work = np.empty((n_nodes, self.sums.shape[2] - 1)), np.empty(n_nodes, np.int32)
        rows = batch.leaves, batch.oob_mask
        _add_pruned(batch.trees, *rows, NODE_SIZES, self.origin, *work, self.sums)
        self.times += batch.oob_mask.sum(axis=0)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> None:
        """No finished forest has one."""
