"""The tree loop: it draws each node's candidates, keeps the best split and makes the children."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.engine.growers.parallel.output import write_vectors
from pyrandomforest.engine.growers.parallel.partition import split_by_set, split_sorted
from pyrandomforest.engine.growers.parallel.ranks import Ranks, varies
from pyrandomforest.engine.growers.parallel.samples import Node, Samples
from pyrandomforest.engine.growers.parallel.sampling import (
    draw_column,
    list_columns,
    restore_weights,
)
from pyrandomforest.engine.growers.parallel.sparse_columns import DENSE, SparseWorkspace, begin_node
from pyrandomforest.engine.growers.parallel.split_rule import SplitRule
from pyrandomforest.engine.growers.parallel.workspace import (
    COLUMN,
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    NO_SPLIT,
    SIDE,
    Split,
    Workspace,
)
from pyrandomforest.engine.growers.params import MAX_DEPTH, MAX_DRAWS, TreeParams
from pyrandomforest.trees.format import LEAF, Trees

MAX_DRAWS_TO_GIVE_UP = 20
"""A larger node whose `mtry` columns cannot split it goes on drawing columns until one can.

In smaller nodes that fits noise, and raises the error on noisy tables.
"""


class RankedData(NamedTuple):
    """The predictors and the response, as the loop reads them."""

    ranks: Ranks
    sparse: SparseWorkspace
    n_levels: Ints
    has_missing: Bools
    """Whether each column has a missing value, `(n_columns,)`."""
    any_missing: bool
    max_small_levels: int
    """The most levels of a factor that is searched beside others, or 0 if none is."""
    orders_levels: bool
    """Whether any factor has its levels put in order for each tree."""
    y: Floats


class Pieces(NamedTuple):
    """The separately compiled functions that the loop calls, each with its own arrays bound."""

    order_levels: Callable[[Samples], None]
    search_numbers: Callable[[Node, int, int, float, Words], Split]
    search_factor: Callable[[Node, int, float, Words], Split]
    search_small_factors: Callable[[Node, int, float, Words], Split]
    split_unsorted: Callable[[Samples, Split, Samples, np.void], int]
    write_tree: Callable[[int, Trees, int, Floats], None]


@kernel
def grow_trees(
    data: RankedData,
    params: TreeParams,
    rule: SplitRule,
    work: Workspace,
    pieces: Pieces,
    inbag: Ints,
    streams: Words,
    trees: Trees,
    impurity_decrease: Floats,
) -> None:
    """Grow a tree from each bag of `inbag`, `(n_trees, n_rows)`."""
    samples, records, queue = work.samples, work.records, work.queue
    half = len(samples) // 2
    # Depth first is kinder to the cache, but R's order matters if `maxnodes` can be reached.
    breadth_first = params.maxnodes < half - 1
    for tree in range(len(inbag)):
        stream, n_samples = streams[tree], _load_bag(inbag[tree], data.y, samples)
        records[0].start, records[0].stop, records[0].depth = 0, n_samples, 0
        list_columns(params.always_split, work.columns)
        if data.orders_levels:
            pieces.order_levels(samples[:n_samples])
        queue[0], head, tail, nodes = 0, 0, 1, 1
        while head < tail:
            place = int64(queue[head if breadth_first else tail - 1])
            head, tail = head + breadth_first, tail - (not breadth_first)
            record = records[uint64(place)]
            start, own = int64(record.start), samples[record.start : record.stop]
            nodesize = params.nodesize if nodes > 1 else 0  # R always tries the root.
            is_limited = (nodes >= len(records)) | (record.depth >= params.max_depth)
            node = rule.node_statistics(own, MAX_DRAWS if is_limited else nodesize, work.stats)
            record.n_node_samples = node.n_node_samples
            split, sorted_row = _no_split(), 0
            is_small = node.n_node_samples <= max(params.min_node_size, 2 * params.min_bucket - 1)
            if node.searchable and not is_small:
                if len(own) > work.max_sorted:
                    first = start - half if start >= half else start
                    begin_node(data.sparse, first, first + len(own), place == 0)
                split, sorted_row = _choose_split(data, params, node, work, pieces, stream)
            if split.score == NO_SPLIT:
                record.value = rule.leaf_value(node, stream)
                record.column, record.impurity_decrease = LEAF, 0.0
                continue
            start = start - half if start >= half else start + half
            moved = samples[start : start + len(own)]
            if 0 < data.n_levels[split.column] <= params.max_set_levels:
                n_left = split_by_set(data.ranks, own, split, moved, record)
            elif len(own) > work.max_sorted:
                n_left = pieces.split_unsorted(own, split, moved, record)
            else:
                n_left = split_sorted(data.ranks, work.keys[sorted_row:], own, split, moved, record)
            record.value, record.column, record.left = node.value, split.column, nodes
            record.impurity_decrease = split.score * node.unit * node.unit
            left, right = records[uint64(nodes)], records[uint64(nodes + 1)]
            left.start, left.stop = start, start + n_left
            right.start, right.stop = start + n_left, start + len(own)
            left.depth = right.depth = min(record.depth + 1, MAX_DEPTH)
            queue[tail], queue[tail + 1] = nodes, nodes + 1
            tail, nodes = tail + 2, nodes + 2
        pieces.write_tree(nodes, trees, tree, impurity_decrease)
        write_vectors(rule, work, trees, tree)


@inlined
def _no_split() -> Split:
    return Split(NO_SPLIT, 0, 0, NO_MISSING, 0, 0.0, 0)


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
    data: RankedData, params: TreeParams, node: Node, work: Workspace, pieces: Pieces, stream: Words
) -> tuple[Split, int]:
    """Search `mtry` random columns, and more if need be.

    Return the best split and, in a node that is sorted whole, the first row of its keys.
    """
    best, is_sorted = _no_split(), len(node.samples) <= work.max_sorted
    n_wanted, width = params.mtry + len(params.always_split), work.lanes.shape[1]
    n_drawn = n_lanes = n_small = first_key = sorted_row = 0
    goes_on = True
    while goes_on:
        column = draw_column(params, work.column_sums, work.columns, n_drawn, stream)
        n_drawn += column >= 0
        n_levels = data.n_levels[column]
        if column < 0 or (n_drawn > n_wanted and not _may_vary(data, column, node, is_sorted)):
            pass
        elif n_levels == 0 or n_levels > params.max_set_levels:
            n_lanes = _add_candidate(work.lanes, n_lanes, column, data.has_missing[uint64(column)])
        elif n_levels <= data.max_small_levels:
            work.small_factors[uint64(n_small)], n_small = column, n_small + 1
        else:
            found = pieces.search_factor(node, column, best.score, stream)
            best = found if found.score > best.score else best
        is_last = column < 0 or n_drawn >= n_wanted
        if n_lanes + data.any_missing >= width or (n_lanes and is_last):
            found, n_lanes = pieces.search_numbers(node, n_lanes, first_key, best.score, stream), 0
            if found.score > best.score:
                best, sorted_row = found, first_key
                first_key = work.spare_keys - first_key if is_sorted else 0
        if n_small == width or (n_small and is_last):
            found, n_small = pieces.search_small_factors(node, n_small, best.score, stream), 0
            best = found if found.score > best.score else best
        needs_more = best.score == NO_SPLIT and node.n_node_samples > MAX_DRAWS_TO_GIVE_UP
        goes_on = column >= 0 and (needs_more or not is_last)
    if len(work.column_sums):
        restore_weights(params, work.column_sums, work.columns[:n_drawn])
    return best, sorted_row


@inlined
def _may_vary(data: RankedData, column: int, node: Node, is_sorted: bool) -> bool:
    """Say whether a column is worth searching."""
    # In a large node, a sparse column is quicker to search than to check.
    if not is_sorted and data.sparse.columns.places[column] != DENSE:
        return True
    return varies(data.ranks, column, node.samples)


@inlined
def _add_candidate(lanes: Longs, n_lanes: int, column: int, has_missing: bool) -> int:
    """Put a column in the next lane, or in two if it has missing values. Count the lanes used."""
    lane = uint64(n_lanes)
    lanes[COLUMN, lane], lanes[SIDE, lane] = column, MISSING_LEFT if has_missing else NO_MISSING
    if has_missing:
        lanes[COLUMN, n_lanes + 1], lanes[SIDE, n_lanes + 1] = column, MISSING_RIGHT
    return n_lanes + 1 + has_missing
