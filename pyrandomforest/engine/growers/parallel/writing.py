"""Writing a grown tree's node records out in the forest's format."""

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.extras import MISSING_LEFT, NO_MISSING, Extras
from pyrandomforest.engine.growers.parallel.ranks import rank_of
from pyrandomforest.engine.growers.parallel.samples import Samples
from pyrandomforest.engine.growers.parallel.workspace import RankedData, Workspace
from pyrandomforest.trees.format import LEAF, Trees

_AHEAD = 16
"""How many nodes ahead `write_tree` prefetches."""


@routine
def write_tree(
    data: RankedData,
    work: Workspace,
    extras: Extras | None,
    n_nodes: int,
    trees: Trees,
    tree: int,
    impurity_decrease: Floats,
) -> None:
    """Append the node records to `trees`, in breadth-first order."""
    order, records, start = work.pending, work.records, trees.starts[tree]
    level_sets = trees.level_sets[trees.set_starts[tree] :]
    vectors = trees.leaf_vectors[trees.vector_starts[tree] :]
    order[0], listed, n_words, n_vectors = 0, 1, 0, 0
    for position in range(n_nodes):
        prefetch(records, order[min(position + 2 * _AHEAD, listed - 1)])
        coming = records[order[min(position + _AHEAD, listed - 1)]]
        prefetch(data.x, coming.column * data.x.shape[1] + coming.start)
        prefetch(data.x, coming.column * data.x.shape[1] + coming.stop)
        record, place = records[order[position]], uint64(start + position)
        node, column = trees.nodes[place], int64(record.column)
        node.column, node.left, node.threshold = column, 0, 0.0
        trees.value[place], trees.n_node_samples[place] = record.value, record.n_node_samples
        impurity_decrease[place] = record.impurity_decrease
        if len(trees.missing_go_to_left):
            trees.missing_go_to_left[place] = column != LEAF and _sends_missing_left(record, work)
        if column == LEAF:
            own = work.samples[record.start : record.stop]
            if vectors.shape[1] and _write_shares(own, data.class_weights, vectors, n_vectors):
                n_vectors += 1
                node.threshold = n_vectors
            continue
        node.left, order[listed], order[listed + 1] = listed, record.left, record.left + 1
        listed += 2
        if data.classifies:
            trees.value[place] = 0.0
        n_levels = int64(data.n_levels[column])
        if n_levels == 0:
            node.threshold = _threshold(data.x[column, record.start], data.x[column, record.stop])
            if extras is not None and len(extras.thresholds):
                node.threshold = extras.thresholds[order[position]]
            continue
        node.threshold = n_words
        if extras is not None and extras.order_slots[column] >= 0:
            lower = rank_of(data.ranks, column, record.start)
            upper = rank_of(data.ranks, column, record.stop)
            level_ranks = extras.level_ranks[extras.order_slots[column], 1 : 1 + n_levels]
            _write_lower_levels(level_ranks, lower, upper, level_sets[n_words:])
        else:
            codes = int64(record.stop) << 32 | int64(record.start)
            level_sets[n_words] = codes >> 1 & (1 << n_levels) - 1
        n_words += (n_levels + 63) >> 6
    trees.starts[tree + 1] = start + n_nodes
    trees.set_starts[tree + 1] = trees.set_starts[tree] + n_words
    trees.vector_starts[tree + 1] = trees.vector_starts[tree] + n_vectors


@inlined
def _sends_missing_left(record: np.void, work: Workspace) -> bool:
    """Where a split saw no missing value, they follow the larger child."""
    if record["missing_side"] != NO_MISSING:
        return record["missing_side"] == MISSING_LEFT
    return 2 * work.records[record["left"]]["n_node_samples"] >= record["n_node_samples"]


@inlined
def _threshold(lower: float, upper: float) -> float:
    """Return the midpoint, or the lower value if rounding would send the upper one left.

    If one side holds only missing values, every number goes to the other.
    """
    middle = lower / 2 + upper / 2
    if middle != middle:
        return np.inf if lower == lower else -np.inf
    return middle if lower <= middle < upper else lower


@routine
def _write_lower_levels(level_ranks: Ints, lower: int, upper: int, words: Words) -> None:
    """Write the set of the levels that are below a cut between two ranks. Rank 0 is missing."""
    last = 0 if lower == 0 else (len(level_ranks) if upper == 0 else (lower + upper) // 2)
    for level in range(len(level_ranks)):
        if level & 63 == 0:
            words[level >> 6] = 0
        words[level >> 6] |= uint64(level_ranks[level] <= last) << uint64(level & 63)


@routine
def _write_shares(samples: Samples, class_weights: Floats, vectors: Floats, place: int) -> bool:
    """Write a leaf's class shares, and return True, unless it holds a single class."""
    total, is_mixed = 0.0, False
    for i in range(len(samples)):
        total += samples[i].draws * class_weights[uint32(samples[i].y)]
        is_mixed |= samples[i].y != samples[0].y
    if is_mixed:
        for label in range(vectors.shape[1]):
            vectors[place, label] = 0.0
        for i in range(len(samples)):
            vectors[place, uint32(samples[i].y)] += samples[i].draws
        for label in range(vectors.shape[1]):
            vectors[place, label] = vectors[place, label] * class_weights[label] / total
    return is_mixed
