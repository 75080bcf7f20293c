"""Growing trees: choosing each node's split, and partitioning its samples."""

from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.engine.growers.parallel.best_split import NO_SPLIT
from pyrandomforest.engine.growers.parallel.bins import Bins, is_pruned
from pyrandomforest.engine.growers.parallel.candidates import (
    COLUMN,
    SIDE,
    draw_column,
    list_columns,
    restore_weights,
    varies,
)
from pyrandomforest.engine.growers.parallel.criteria import leaf_value, node_statistics
from pyrandomforest.engine.growers.parallel.extras import (
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    Extras,
)
from pyrandomforest.engine.growers.parallel.factors import FactorWorkspace, search_factor
from pyrandomforest.engine.growers.parallel.gini import Gini
from pyrandomforest.engine.growers.parallel.level_order import order_levels
from pyrandomforest.engine.growers.parallel.numeric import search_numbers
from pyrandomforest.engine.growers.parallel.partition import split_at, split_by_set, split_sorted
from pyrandomforest.engine.growers.parallel.random_splits import cut_above, search_random_splits
from pyrandomforest.engine.growers.parallel.ranks import Ranks
from pyrandomforest.engine.growers.parallel.rows import Rows, n_lanes_of, store
from pyrandomforest.engine.growers.parallel.samples import NodeStatistics, Samples
from pyrandomforest.engine.growers.parallel.small_factors import (
    MAX_SMALL_LEVELS,
    search_small_factors,
)
from pyrandomforest.engine.growers.parallel.sparse import begin_node
from pyrandomforest.engine.growers.parallel.variance import Variance
from pyrandomforest.engine.growers.parallel.workspace import SPARE_KEYS, RankedData, Workspace
from pyrandomforest.engine.growers.parallel.writing import write_tree
from pyrandomforest.engine.growers.params import MAX_DEPTH, TreeParams
from pyrandomforest.trees.format import LEAF, Trees

MAX_DRAWS_TO_GIVE_UP = 20
"""A larger node whose `mtry` columns cannot split it goes on drawing columns until one can.

In smaller nodes that fits noise, and raises the error on noisy tables.
"""

Split = tuple[float, int, int, int, int]
"""A score, a column, a cut or a set of levels, and the side that missing values go to. Last comes
the place of the first of the samples' sorted keys in `work.keys`, counted in lanes, or else -1.
"""


@kernel
def grow_trees(
    data: RankedData,
    params: TreeParams,
    criterion: Variance | Gini,
    work: Workspace,
    bins: Bins | None,
    factors: FactorWorkspace | None,
    extras: Extras | None,
    inbag: Ints,
    streams: Words,
    trees: Trees,
    impurity_decrease: Floats,
) -> None:
    """Grow a tree from each bag of `inbag`, `(n_trees, n_rows)`."""
    samples, records, pending = work.samples, work.records, work.pending
    half = len(samples) // 2
    # Depth first is kinder to the cache, but R's order matters if `maxnodes` can be reached.
    breadth_first = params.maxnodes < half - 1
    for tree in range(len(inbag)):
        stream, n_samples = streams[tree], _load_bag(inbag[tree], data.y, samples)
        records[0].start, records[0].stop, records[0].depth = 0, n_samples, 0
        list_columns(params.always_split, work.columns)
        if extras is not None:
            order_levels(data.x, data.ranks, data.n_levels, samples[:n_samples], extras, work.keys)
        pending[0], head, tail, nodes = 0, 0, 1, 1
        while head < tail:
            place = int64(pending[head if breadth_first else tail - 1])
            head, tail = head + breadth_first, tail - (not breadth_first)
            record = records[uint64(place)]
            start, own = int64(record.start), samples[record.start : record.stop]
            nodesize = params.nodesize if nodes > 1 else 0  # R always tries the root.
            node = node_statistics(criterion, own, nodesize, work.stats)
            record.n_node_samples, score = node.n_node_samples, NO_SPLIT
            is_small = node.n_node_samples <= max(params.min_node_size, 2 * params.min_bucket - 1)
            is_limited = (nodes >= len(records)) | (record.depth >= params.max_depth)
            if node.searchable and not (is_small | is_limited):
                if bins is not None and is_pruned(own, bins):
                    begin_node(bins.sparse, start % half, start % half + len(own), place == 0)
                score, column, cut, side, sorted_at = _choose_split(
                    data, params, criterion, node, place, own, work, bins, factors, extras, stream
                )
            if score == NO_SPLIT:
                record.value = leaf_value(criterion, node, stream)
                record.column, record.impurity_decrease = LEAF, 0.0
                continue
            start = start - half if start >= half else start + half
            moved = samples[start : start + len(own)]
            if factors is not None and 0 < data.n_levels[column] <= params.max_set_levels:
                n_left, side = split_by_set(own, data.ranks, column, cut, moved)
                record.start, record.stop = uint32(cut), uint32(cut >> 32)
            elif bins is not None and sorted_at < 0:
                n_left, record.start, record.stop, side = split_at(
                    own, data.ranks, column, cut, side, bins, extras, work.keys, moved
                )
            else:
                n_left, record.start, record.stop, side = split_sorted(
                    own, data.ranks, column, work.keys, sorted_at, cut, side, moved
                )
            record.value = node.value
            record.column, record.left, record.missing_side = column, nodes, side
            record.impurity_decrease = score * node.unit * node.unit
            left, right = records[uint64(nodes)], records[uint64(nodes + 1)]
            left.start, left.stop = start, start + n_left
            right.start, right.stop = start + n_left, start + len(own)
            left.depth = right.depth = min(record.depth + 1, MAX_DEPTH)
            pending[tail], pending[tail + 1] = nodes, nodes + 1
            tail, nodes = tail + 2, nodes + 2
        write_tree(data, work, extras, nodes, trees, tree, impurity_decrease)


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
    place: int,
    samples: Samples,
    work: Workspace,
    bins: Bins | None,
    factors: FactorWorkspace | None,
    extras: Extras | None,
    stream: Words,
) -> Split:
    """Search `mtry` random columns, and more if need be. `place` is the node's record."""
    best, best_column, best_cut, best_side, sorted_at = NO_SPLIT, 0, 0, NO_MISSING, -1
    keeps_order, first_key = not is_pruned(samples, bins) and params.min_bucket == 1, 0
    stats, ranks, lanes = work.stats, data.ranks, work.lanes
    n_wanted, n_drawn, n_lanes = params.mtry + len(params.always_split), 0, 0
    lanes_per_column = 1 + (extras is not None and params.na_learn)
    most_levels = MAX_SMALL_LEVELS * (data.classifies and extras is None)
    n_small, goes_on = 0, True
    while goes_on:
        column = draw_column(params, extras, work.columns, n_drawn, stream)
        n_drawn, keys = n_drawn + (column >= 0), work.keys[first_key:]
        if column < 0 or (n_drawn > n_wanted and not _may_vary(ranks, column, samples, bins)):
            pass
        elif factors is not None and 0 < data.n_levels[column] <= most_levels:
            factors.small.columns[0, n_small], n_small = column, n_small + 1
        elif factors is not None and 0 < data.n_levels[column] <= params.max_set_levels:
            count = int64(data.n_levels[column])
            score, left = search_factor(
                criterion, node, stats, samples, ranks, column, count, best, factors, extras, keys,
                stream,
            )  # fmt: skip
            if score > best:
                best, best_column, best_cut = score, column, left
        elif extras is not None and bins is not None and params.num_random_splits:
            score, threshold, side = search_random_splits(
                criterion, node, stats, samples, data.x, ranks, column, bins.sums, extras, stream
            )
            if score > best:
                best, best_column, best_side = score, column, side
                best_cut = cut_above(samples, data.x, ranks, column, threshold, extras)
                extras.thresholds[place] = threshold
        else:
            n_lanes = _add_candidate(lanes, n_lanes, column, extras)
        is_last = column < 0 or n_drawn >= n_wanted
        if n_lanes + lanes_per_column > n_lanes_of(lanes) or (n_lanes and is_last):
            score, lane, cut = search_numbers(
                criterion, node, stats, samples, ranks, lanes, n_lanes, best, bins, extras, keys,
                stream,
            )  # fmt: skip
            if score > best:
                best, best_cut = score, cut
                best_column, best_side = lanes[COLUMN, lane], lanes[SIDE, lane]
                if keeps_order:
                    sorted_at, first_key = (
                        first_key * n_lanes_of(lanes) + lane,
                        SPARE_KEYS - first_key,
                    )
            n_lanes = 0
        if factors is not None and (n_small == n_lanes_of(lanes) or (n_small and is_last)):
            score, winner, left = search_small_factors(
                criterion, node, stats, samples, ranks, data.n_levels, factors.small, n_small,
                stream,
            )  # fmt: skip
            if score > best:
                best, best_column, best_cut = score, winner, left
            n_small = 0
        needs_more = best == NO_SPLIT and node.n_node_samples > MAX_DRAWS_TO_GIVE_UP
        goes_on = column >= 0 and (needs_more or not is_last)
    if extras is not None and len(extras.column_sums):
        restore_weights(params, extras.column_sums, work.columns[:n_drawn])
    return best, best_column, best_cut, best_side, sorted_at


@inlined
def _may_vary(ranks: Ranks, column: int, samples: Samples, bins: Bins | None) -> bool:
    """In a large node, a sparse column is quicker to search than to check."""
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
