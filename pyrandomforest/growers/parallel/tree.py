"""Growing trees: choosing each node's split, partitioning its samples, and writing the tree out."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.growers.parallel.best_split import NO_SPLIT
from pyrandomforest.growers.parallel.bins import Bins
from pyrandomforest.growers.parallel.criteria import node_statistics
from pyrandomforest.growers.parallel.factors import FactorWorkspace, has_level, search_factor
from pyrandomforest.growers.parallel.gini import Gini
from pyrandomforest.growers.parallel.lanes import LANES, store
from pyrandomforest.growers.parallel.numeric import search_numbers
from pyrandomforest.growers.parallel.ranks import Ranks, prefetch_rank, rank_of
from pyrandomforest.growers.parallel.rng import below
from pyrandomforest.growers.parallel.samples import NodeStatistics, Samples, Statistics
from pyrandomforest.growers.parallel.variance import Variance
from pyrandomforest.growers.params import TreeParams
from pyrandomforest.trees.format import LEAF, Trees

NODE_RECORD = np.dtype(
    [
        ("value", np.float64),
        ("impurity_decrease", np.float64),
        ("start", np.uint32),
        ("stop", np.uint32),
        ("n_node_samples", np.int32),
        ("column", np.int32),
        ("left", np.uint32),
    ]
)
"""A node of a growing tree. `start` and `stop` bound its samples. Once it is split, they are the
rows on either side of its threshold, or `start` is where its set of levels starts.
"""

_AHEAD = 16
"""How many nodes ahead `_write_tree` prefetches."""


class RankedData(NamedTuple):
    """The fields of `TrainingArrays` that trees grow from, with the predictors' ranks."""

    x: Floats
    ranks: Ranks
    n_levels: Ints
    y: Floats
    classifies: bool


class Workspace(NamedTuple):
    """One thread's working arrays."""

    samples: Samples
    """`(2 * (max_samples + 1),)`. A split moves a node's samples from one half to the other."""
    stats: Statistics
    keys: Longs
    columns: Ints
    candidates: Longs
    records: NDArray[np.void]
    pending: NDArray[np.uint32]
    level_sets: Longs


@kernel
def grow_trees(
    data: RankedData,
    params: TreeParams,
    criterion: Variance | Gini,
    work: Workspace,
    bins: Bins | None,
    factors: FactorWorkspace | None,
    inbag: Ints,
    streams: Words,
    first: int,
    trees: Trees,
    impurity_decrease: Floats,
) -> int:
    """Grow a tree from each bag of `inbag`, `(n_trees, n_rows)`, from `first` on. Return n_trees.

    If a classification tree finds no split, write it and return its index, for a new bag.
    """
    samples, records, pending = work.samples, work.records, work.pending
    half = len(samples) // 2
    # Depth first is kinder to the cache, but R's order matters if `maxnodes` can be reached.
    breadth_first = params.maxnodes < half - 1
    for tree in range(first, len(inbag)):
        stream = streams[tree]
        records[0].start, records[0].stop = 0, _load_bag(inbag[tree], data.y, samples)
        for column in range(len(work.columns)):
            work.columns[column] = column
        pending[0], head, tail, nodes, words = 0, 0, 1, 1, 0
        while head < tail:
            record = records[pending[head if breadth_first else tail - 1]]
            head, tail = head + breadth_first, tail - (not breadth_first)
            start, stop = int64(record.start), int64(record.stop)
            own = samples[start:stop]
            nodesize = params.nodesize if nodes > 1 else 0  # The root is always tried.
            node = node_statistics(criterion, own, nodesize, work.stats, stream)
            record.value, record.n_node_samples = node.value, node.n_node_samples
            record.column, record.impurity_decrease = LEAF, 0.0
            if not node.searchable or nodes >= len(records):
                continue
            score, column, cut = _choose_split(
                data, params, criterion, node, own, work, bins, factors, stream
            )
            if score == NO_SPLIT:
                continue
            start = start - half if start >= half else start + half
            moved = samples[start : start + len(own)]
            if factors is not None and data.n_levels[column]:
                n_left = _split_by_set(own, data.ranks, column, factors.chosen, moved)
                record.start = words
                for word in range((data.n_levels[column] + 63) >> 6):
                    work.level_sets[words] = factors.chosen[word]
                    words += 1
            else:
                n_left, record.start, record.stop = _split_at(own, data.ranks, column, cut, moved)
            record.column, record.left = column, nodes
            record.impurity_decrease = score * node.unit * node.unit
            records[nodes].start, records[nodes].stop = start, start + n_left
            records[nodes + 1].start, records[nodes + 1].stop = start + n_left, start + len(own)
            pending[tail], pending[tail + 1] = nodes, nodes + 1
            tail, nodes = tail + 2, nodes + 2
        _write_tree(data, work, nodes, trees, tree, impurity_decrease)
        if nodes == 1 and data.classifies:
            return tree
    return len(inbag)


@inlined
def _load_bag(counts: Ints, y: Floats, samples: Samples) -> int:
    """Make a sample of each row that was drawn, and count them."""
    size = 0
    for row in range(len(counts)):
        sample = samples[uint64(size)]
        sample.row, sample.draws, sample.y = row, counts[row], y[row]
        size += counts[row] > 0
    return size


@inlined
def _choose_split(
    data: RankedData,
    params: TreeParams,
    criterion: Variance | Gini,
    node: NodeStatistics,
    samples: Samples,
    work: Workspace,
    bins: Bins | None,
    factors: FactorWorkspace | None,
    stream: Words,
) -> tuple[float, int, int]:
    """Search `mtry` random columns. Return the best score, its column and its cut."""
    best, best_column, best_cut = NO_SPLIT, 0, 0
    columns, stats, ranks, keys = work.columns, work.stats, data.ranks, work.keys
    lanes, n_lanes = work.candidates, 0
    for pick in range(params.mtry):
        other = uint64(pick + below(stream, len(columns) - pick))
        column = int64(uint32(columns[other]))
        columns[other], columns[pick] = columns[pick], column
        if factors is not None and data.n_levels[column]:
            count = int64(data.n_levels[column])
            score = search_factor(
                criterion, node, stats, samples, ranks, column, count, best, factors, keys, stream
            )
            if score > best:
                best, best_column = score, column
        else:
            if n_lanes == 0:  # Spare lanes repeat a column that is being fetched anyway.
                store(lanes, 0, column)
            lanes[0, n_lanes] = column
            n_lanes += 1
        if n_lanes == LANES or (n_lanes and pick == params.mtry - 1):
            score, column, cut = search_numbers(
                criterion, node, stats, samples, ranks, lanes, n_lanes, best, bins, keys, stream
            )
            if score > best:
                best, best_column, best_cut = score, column, cut
            n_lanes = 0
    return best, best_column, best_cut


@inlined
def _move(samples: Samples, i: int, goes_left: int, n_left: int, moved: Samples) -> int:
    """Copy a sample to the front or back of `moved`, with no branch. Return the new `n_left`."""
    place = n_left + ((len(samples) - 1 - i) & (goes_left - 1))
    sample, copy = samples[i], moved[uint64(place)]
    copy.row, copy.draws, copy.y = sample.row, sample.draws, sample.y
    return n_left + goes_left


@inlined
def _split_at(
    samples: Samples, ranks: Ranks, column: int, cut: int, moved: Samples
) -> tuple[int, int, int]:
    """Send ranks below `cut` left. Return how many went, and the rows nearest the cut."""
    n_left, lower, upper = 0, uint64(0), ~uint64(0)
    for i in range(len(samples)):
        prefetch_rank(ranks, column, samples, i)
        distance = rank_of(ranks, column, samples[i].row) - cut
        # Negative distances wrap round, so the nearest on the left is the largest of all.
        marked = uint64(distance << 32 | int64(samples[i].row))
        lower, upper = max(lower, marked), min(upper, marked)
        n_left = _move(samples, i, int64(distance < 0), n_left, moved)
    return n_left, uint32(lower), uint32(upper)


@inlined
def _split_by_set(
    samples: Samples, ranks: Ranks, column: int, chosen: Longs, moved: Samples
) -> int:
    """Send the chosen levels left, and return how many samples went."""
    n_left = 0
    for i in range(len(samples)):
        goes_left = has_level(chosen, rank_of(ranks, column, samples[i].row))
        n_left = _move(samples, i, goes_left, n_left, moved)
    return n_left


@inlined
def _threshold(lower: float, upper: float) -> float:
    """Return the midpoint, or the lower value if rounding would send the upper one left."""
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


@routine
def _write_tree(
    data: RankedData, work: Workspace, nodes: int, trees: Trees, tree: int, decrease: Floats
) -> None:
    """Append the node records to `trees`, in breadth-first order."""
    order, start, set_start = work.pending, trees.starts[tree], trees.set_starts[tree]
    order[0], listed, words = 0, 1, 0
    for position in range(nodes):
        prefetch(work.records, order[min(position + 2 * _AHEAD, listed - 1)])
        coming = work.records[order[min(position + _AHEAD, listed - 1)]]
        prefetch(data.x, coming.column * data.x.shape[1] + coming.start)
        prefetch(data.x, coming.column * data.x.shape[1] + coming.stop)
        record, place = work.records[order[position]], uint64(start + position)
        node, column = trees.nodes[place], record.column
        node.column, node.left, node.threshold = column, 0, 0.0
        trees.value[place], trees.n_node_samples[place] = record.value, record.n_node_samples
        decrease[place] = record.impurity_decrease
        if column == LEAF:
            continue
        node.left, order[listed], order[listed + 1] = listed, record.left, record.left + 1
        listed += 2
        if data.classifies:
            trees.value[place] = 0.0
        if data.n_levels[column]:
            node.threshold = words
            for word in range((data.n_levels[column] + 63) >> 6):
                trees.level_sets[set_start + words] = work.level_sets[record.start + word]
                words += 1
        else:
            node.threshold = _threshold(data.x[column, record.start], data.x[column, record.stop])
    trees.starts[tree + 1], trees.set_starts[tree + 1] = start + nodes, set_start + words
