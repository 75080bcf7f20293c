"""The tree loop: it chooses each node's split, partitions its samples and writes the tree out."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.engine.growers.parallel.factors import (
    FactorWorkspace,
    SmallFactors,
    order_levels,
    search_small_factors,
)
from pyrandomforest.engine.growers.parallel.lanes import Rows, copy_pair, n_lanes_of, store
from pyrandomforest.engine.growers.parallel.numeric import (
    cut_above,
    search_numbers,
    search_random_splits,
)
from pyrandomforest.engine.growers.parallel.pruning import READ, Bins, is_pruned, read_ranks
from pyrandomforest.engine.growers.parallel.ranks import (
    DENSE,
    Ranks,
    begin_node,
    list_off_mode,
    rank_of,
    varies,
)
from pyrandomforest.engine.growers.parallel.rule_table import AnyRule
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, INDEX_MASK, Node, Samples
from pyrandomforest.engine.growers.parallel.sampling import (
    draw_column,
    list_columns,
    restore_weights,
)
from pyrandomforest.engine.growers.parallel.split_rule import NO_SPLIT, SplitRule
from pyrandomforest.engine.growers.parallel.workspace import (
    COLUMN,
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    SIDE,
    Extras,
    RankedData,
    Workspace,
    sided_rank,
)
from pyrandomforest.engine.growers.params import MAX_DEPTH, TreeParams
from pyrandomforest.trees.format import LEAF, Trees
from pyrandomforest.trees.routing import link_set, link_vector, write_level_set

MAX_DRAWS_TO_GIVE_UP = 20
"""A larger node whose `mtry` columns cannot split it goes on drawing columns until one can.

In smaller nodes that fits noise, and raises the error on noisy tables.
"""


class Split(NamedTuple):
    """The best split that a node's search has found."""

    score: float
    column: int
    cut: int
    """In a split on ranks, the lowest rank that goes right."""
    side: int
    """Where that split sends missing values."""
    left_codes: int
    """In a split by a set of levels, a bit for each code that goes left."""
    sorted_row: int
    """Where the samples' keys, sorted by the column, start in `work.keys`."""
    sorted_lane: int
    """Their lane, or -1 if they were not kept."""


@kernel
def grow_trees(
    data: RankedData,
    params: TreeParams,
    rule: AnyRule,
    work: Workspace,
    bins: Bins | None,
    factors: FactorWorkspace | None,
    small: SmallFactors | None,
    extras: Extras | None,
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
        if extras is not None:
            order_levels(data.x, data.ranks, data.n_levels, samples[:n_samples], extras, work.keys)
        queue[0], head, tail, nodes = 0, 0, 1, 1
        while head < tail:
            place = int64(queue[head if breadth_first else tail - 1])
            head, tail = head + breadth_first, tail - (not breadth_first)
            record = records[uint64(place)]
            start, own = int64(record.start), samples[record.start : record.stop]
            nodesize = params.nodesize if nodes > 1 else 0  # R always tries the root.
            node = rule.node_statistics(own, nodesize, work.stats)
            record.n_node_samples = node.n_node_samples
            split = Split(NO_SPLIT, 0, 0, NO_MISSING, 0, 0, -1)
            is_small = node.n_node_samples <= max(params.min_node_size, 2 * params.min_bucket - 1)
            is_limited = (nodes >= len(records)) | (record.depth >= params.max_depth)
            if node.searchable and not (is_small | is_limited):
                if bins is not None and is_pruned(own, bins):
                    begin_node(bins.sparse, start % half, start % half + len(own), place == 0)
                split = _choose_split(
                    data, params, rule, node, place, work, bins, factors, small, extras, stream
                )
            if split.score == NO_SPLIT:
                record.value = rule.leaf_value(node, stream)
                record.column, record.impurity_decrease = LEAF, 0.0
                continue
            start = start - half if start >= half else start + half
            moved, column = samples[start : start + len(own)], split.column
            if factors is not None and 0 < data.n_levels[column] <= params.max_set_levels:
                n_left, side = _split_by_set(own, data.ranks, column, split.left_codes, moved)
                record.left_codes = split.left_codes
            elif bins is not None and split.sorted_lane < 0:
                n_left, record.lower_row, record.upper_row, side = _split_at(
                    own, data.ranks, split, bins, extras, work.keys, moved
                )
            else:
                n_left, record.lower_row, record.upper_row, side = _split_sorted(
                    own, data.ranks, split, work.keys, moved
                )
            record.value = node.value
            record.column, record.left, record.missing_side = column, nodes, side
            record.impurity_decrease = split.score * node.unit * node.unit
            left, right = records[uint64(nodes)], records[uint64(nodes + 1)]
            left.start, left.stop = start, start + n_left
            right.start, right.stop = start + n_left, start + len(own)
            left.depth = right.depth = min(record.depth + 1, MAX_DEPTH)
            queue[tail], queue[tail + 1] = nodes, nodes + 1
            tail, nodes = tail + 2, nodes + 2
        _write_tree(data, work, extras, nodes, trees, tree, impurity_decrease)
        _write_vectors(rule, work, trees, tree)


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
    rule: Any,
    node: Node,
    place: int,
    work: Workspace,
    bins: Bins | None,
    factors: FactorWorkspace | None,
    small: SmallFactors | None,
    extras: Extras | None,
    stream: Words,
) -> Split:
    """Search `mtry` random columns, and more if need be. `place` is the node's record.

    `bins` and `small` are given only with a `HistogramRule`.
    """
    best, best_column, best_cut, best_side, left_codes = NO_SPLIT, 0, 0, NO_MISSING, 0
    keeps_order = bins is None or (not is_pruned(node.samples, bins) and params.min_bucket == 1)
    first_key, sorted_row, sorted_lane = 0, 0, -1
    ranks, lanes = data.ranks, work.lanes
    n_wanted, n_drawn, n_lanes = params.mtry + len(params.always_split), 0, 0
    lanes_per_column = 1 + (extras is not None and params.na_learn)
    n_small, goes_on = 0, True
    while goes_on:
        column = draw_column(params, extras, work.columns, n_drawn, stream)
        n_drawn, keys = n_drawn + (column >= 0), work.keys[first_key:]
        if column < 0 or (n_drawn > n_wanted and not _may_vary(ranks, column, node.samples, bins)):
            pass
        elif small is not None and 0 < data.n_levels[column] <= small.max_levels:
            small.columns[0, n_small], n_small = column, n_small + 1
        elif factors is not None and 0 < data.n_levels[column] <= params.max_set_levels:
            count = int64(data.n_levels[column])
            score, left = rule.search_factor(
                node, ranks, column, count, best, factors, extras, keys, stream
            )
            if score > best:
                best, best_column, left_codes = score, column, left
        elif extras is not None and bins is not None and params.num_random_splits:
            score, threshold, side = search_random_splits(
                rule, node, data.x, ranks, column, bins.sums, extras, stream
            )
            if score > best:
                best, best_column, best_side = score, column, side
                best_cut = cut_above(node.samples, data.x, ranks, column, threshold, extras)
                extras.thresholds[place] = threshold
        else:
            n_lanes = _add_candidate(lanes, n_lanes, column, extras)
        is_last = column < 0 or n_drawn >= n_wanted
        if n_lanes + lanes_per_column > n_lanes_of(lanes) or (n_lanes and is_last):
            score, lane, cut = search_numbers(
                rule, node, ranks, lanes, n_lanes, best, bins, extras, keys, stream
            )
            if score > best:
                best, best_cut = score, cut
                best_column, best_side = lanes[COLUMN, lane], lanes[SIDE, lane]
                if keeps_order:
                    sorted_row, sorted_lane = first_key, lane
                    first_key = work.spare_keys - first_key
            n_lanes = 0
        if small is not None and (n_small == n_lanes_of(lanes) or (n_small and is_last)):
            score, winner, left = search_small_factors(
                rule, node, ranks, data.n_levels, small, n_small, stream
            )
            if score > best:
                best, best_column, left_codes = score, winner, left
            n_small = 0
        needs_more = best == NO_SPLIT and node.n_node_samples > MAX_DRAWS_TO_GIVE_UP
        goes_on = column >= 0 and (needs_more or not is_last)
    if extras is not None and len(extras.column_sums):
        restore_weights(params, extras.column_sums, work.columns[:n_drawn])
    return Split(best, int64(best_column), best_cut, best_side, left_codes, sorted_row, sorted_lane)


@inlined
def _may_vary(ranks: Ranks, column: int, samples: Samples, bins: Bins | None) -> bool:
    """Say whether a column is worth searching."""
    # In a large node, a sparse column is quicker to search than to check.
    if bins is not None and is_pruned(samples, bins) and bins.sparse.columns.places[column] >= 0:
        return True
    return varies(ranks, column, samples)


@inlined
def _add_candidate(lanes: Rows, n_lanes: int, column: int, extras: Extras | None) -> int:
    """Put a column in the next lane, or in two if it has missing values. Count the lanes used."""
    if n_lanes == 0:  # Spare lanes repeat a column that is being fetched anyway.
        store(lanes, COLUMN, column)
    lanes[COLUMN, n_lanes] = column
    if extras is not None:
        lanes[SIDE, n_lanes] = MISSING_LEFT if extras.has_missing[column] else NO_MISSING
        if extras.has_missing[column]:
            n_lanes += 1
            lanes[COLUMN, n_lanes], lanes[SIDE, n_lanes] = column, MISSING_RIGHT
    return n_lanes + 1


@inlined
def _move(samples: Samples, i: int, goes_left: bool, n_left: int, moved: Samples) -> int:
    """Copy a sample to the first and the last free place of `moved`, and take up one of them."""
    copy_pair(moved, n_left, samples, i)
    copy_pair(moved, n_left + len(samples) - 1 - i, samples, i)
    return n_left + goes_left


@inlined
def _lane_with_ranks(samples: Samples, ranks: Ranks, column: int, bins: Bins, keys: Rows) -> int:
    """Return a lane of `bins.ranks` that holds a column, which the search may have left there."""
    for lane in range(n_lanes_of(bins.lanes) if is_pruned(samples, bins) else 0):
        if bins.lanes[READ, lane] == column:
            return lane
    place, own = int64(bins.sparse.columns.places[column]), bins.ranks[0]
    store(bins.lanes, READ, -1)
    if place == DENSE or not is_pruned(samples, bins):
        bins.lanes[READ, 0] = column
        read_ranks(samples, ranks, bins)
        bins.lanes[READ, 0] = -1
        return 0
    for position in range(len(samples)):
        own[position] = bins.sparse.columns.modes[place]
    for position in range(list_off_mode(bins.sparse, place, samples, keys, 0)):
        index = uint64(keys[position, 0])
        own[index] = rank_of(ranks, column, samples[index].row)
    return 0


@routine
def _split_at(
    samples: Samples,
    ranks: Ranks,
    split: Split,
    bins: Bins,
    extras: Extras | None,
    keys: Rows,
    moved: Samples,
) -> tuple[int, int, int, int]:
    """Move the samples to the children of a split on ranks, which lie side by side in `moved`.

    Return how many samples went left, the two rows nearest the cut, and the side if any took it.
    """
    cut, side = split.cut, split.side
    own = bins.ranks[_lane_with_ranks(samples, ranks, split.column, bins, keys)]
    n_left, lower, upper, any_zero = 0, uint64(0), ~uint64(0), False
    for i in range(len(samples)):
        if extras is not None:
            any_zero, own[i] = any_zero | (own[i] == 0), sided_rank(own[i], side)
        # Negative distances wrap round, so the nearest on the left is the largest of all.
        marked = uint64((int64(own[i]) - cut) << 32 | i)
        lower, upper = max(lower, marked), min(upper, marked)
    for i in range(len(samples)):
        n_left = _move(samples, i, own[i] < uint32(cut), n_left, moved)
    nearest = samples[uint32(lower)].row, samples[uint32(upper)].row
    return n_left, nearest[0], nearest[1], side if any_zero else NO_MISSING


@inlined
def _split_sorted(
    samples: Samples, ranks: Ranks, split: Split, keys: Rows, moved: Samples
) -> tuple[int, int, int, int]:
    """Do what `_split_at` does, from the sorted keys that the search has left."""
    n_left, side = 0, split.side
    for position in range(len(samples)):
        key = keys[split.sorted_row + position, split.sorted_lane]
        copy_pair(moved, position, samples, key & INDEX_MASK)
        n_left += key < split.cut << INDEX_BITS
    if side != NO_MISSING and rank_of(ranks, split.column, moved[-(side == MISSING_RIGHT)].row):
        side = NO_MISSING
    return n_left, moved[uint64(n_left - 1)].row, moved[uint64(n_left)].row, side


@inlined
def _split_by_set(
    samples: Samples, ranks: Ranks, column: int, left: int, moved: Samples
) -> tuple[int, int]:
    """Send a set of codes left. Return how many samples went, and the side of missing values."""
    n_left, present = 0, 0
    for i in range(len(samples)):
        code = rank_of(ranks, column, samples[i].row)
        present |= 1 << code
        n_left = _move(samples, i, left >> code & 1 != 0, n_left, moved)
    return n_left, (MISSING_LEFT if left & 1 else MISSING_RIGHT) if present & 1 else NO_MISSING


_AHEAD = 16
"""How many nodes ahead `_write_tree` prefetches."""


@routine
def _write_tree(
    data: RankedData,
    work: Workspace,
    extras: Extras | None,
    n_nodes: int,
    trees: Trees,
    tree: int,
    impurity_decrease: Floats,
) -> None:
    """Append the node records to `trees`, in breadth-first order."""
    order, records, start = work.queue, work.records, trees.starts[tree]
    level_sets = trees.level_sets[trees.set_starts[tree] :]
    order[0], listed, n_words = 0, 1, 0
    for position in range(n_nodes):
        prefetch(records, order[min(position + 2 * _AHEAD, listed - 1)])
        coming = records[order[min(position + _AHEAD, listed - 1)]]
        prefetch(data.x, coming.column * data.x.shape[1] + coming.lower_row)
        prefetch(data.x, coming.column * data.x.shape[1] + coming.upper_row)
        record, place = records[order[position]], uint64(start + position)
        node, column = trees.nodes[place], int64(record.column)
        node.column, node.left, node.threshold = column, 0, 0.0
        trees.value[place], trees.n_node_samples[place] = record.value, record.n_node_samples
        impurity_decrease[place] = record.impurity_decrease
        if len(trees.missing_go_to_left):
            trees.missing_go_to_left[place] = column != LEAF and _sends_missing_left(record, work)
        if column == LEAF:
            continue
        node.left, order[listed], order[listed + 1] = listed, record.left, record.left + 1
        listed += 2
        n_levels = int64(data.n_levels[column])
        if n_levels == 0:
            values = data.x[column]
            node.threshold = _threshold(values[record.lower_row], values[record.upper_row])
            if extras is not None and len(extras.thresholds):
                node.threshold = extras.thresholds[order[position]]
            continue
        link_set(node, n_words)
        if extras is not None and extras.order_slots[column] >= 0:
            lower = rank_of(data.ranks, column, record.lower_row)
            upper = rank_of(data.ranks, column, record.upper_row)
            level_ranks = extras.level_ranks[extras.order_slots[column], 1 : 1 + n_levels]
            # Rank 0 on either side means that only missing values are there.
            last = 0 if lower == 0 else (n_levels if upper == 0 else (lower + upper) // 2)
            write_level_set(level_sets[n_words:], level_ranks, last + 1)
        else:
            level_sets[n_words] = record.left_codes >> 1 & (1 << n_levels) - 1
        n_words += (n_levels + 63) >> 6
    trees.starts[tree + 1] = start + n_nodes
    trees.set_starts[tree + 1] = trees.set_starts[tree] + n_words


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


@inlined
def _write_vectors(rule: SplitRule, work: Workspace, trees: Trees, tree: int) -> None:
    """Append the vectors of the leaves that `_write_tree` has just written."""
    nodes, first = (
        trees.nodes[trees.starts[tree] : trees.starts[tree + 1]],
        trees.vector_starts[tree],
    )
    count = 0
    for position in range(len(nodes) if trees.leaf_vectors.shape[1] else 0):
        record = work.records[work.queue[position]]
        if record.column == LEAF:
            own = work.samples[record.start : record.stop]
            if rule.write_leaf_vector(own, trees.leaf_vectors, first + count):
                count += 1
                link_vector(nodes[position], count)
    trees.vector_starts[tree + 1] = first + count
