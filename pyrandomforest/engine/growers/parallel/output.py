"""Writing a grown tree's node records as `Trees`."""

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.level_order import LevelOrders
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.split_rule import SplitRule
from pyrandomforest.engine.growers.parallel.workspace import MISSING_LEFT, NO_MISSING, Workspace
from pyrandomforest.trees.format import LEAF, Trees
from pyrandomforest.trees.routing import link_set, link_vector, write_level_set

_AHEAD = 16
"""How many nodes ahead `write_tree` prefetches."""


@piece
def write_tree(
    x: Floats,
    prefetched: Floats,
    ranks: Ranks,
    n_levels: Ints,
    orders: LevelOrders,
    work: Workspace,
    is_random: bool,
    n_nodes: int,
    trees: Trees,
    tree: int,
    impurity_decrease: Floats,
) -> None:
    """Append the node records to `trees`, in breadth-first order.

    `prefetched` is the memory of `x`, or any array if that is sparse.
    """
    order, records, start = work.queue, work.records, trees.starts[tree]
    level_sets = trees.level_sets[trees.set_starts[tree] :]
    order[0], listed, n_words = 0, 1, 0
    for position in range(n_nodes):
        prefetch(records, order[min(position + 2 * _AHEAD, listed - 1)])
        coming = records[order[min(position + _AHEAD, listed - 1)]]
        prefetch(prefetched, coming.column * x.shape[1] + coming.lower_row)
        prefetch(prefetched, coming.column * x.shape[1] + coming.upper_row)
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
        count = int64(n_levels[column])
        if count == 0:
            node.threshold = record.threshold if is_random else _threshold(x, record)
            continue
        link_set(node, n_words)
        if orders.slots[column] >= 0:
            last = int64(record.threshold) if is_random else _last_level(ranks, record, count)
            level_ranks = orders.level_ranks[orders.slots[column], 1 : 1 + count]
            write_level_set(level_sets[n_words:], level_ranks, last + 1)
        else:
            level_sets[n_words] = record.left_codes >> 1 & (1 << count) - 1
        n_words += (count + 63) >> 6
    trees.starts[tree + 1] = start + n_nodes
    trees.set_starts[tree + 1] = trees.set_starts[tree] + n_words


@inlined
def _sends_missing_left(record: np.void, work: Workspace) -> bool:
    """Where a split saw no missing value, they follow the larger child."""
    if record["missing_side"] != NO_MISSING:
        return record["missing_side"] == MISSING_LEFT
    return 2 * work.records[record["left"]]["n_node_samples"] >= record["n_node_samples"]


@inlined
def _last_level(ranks: Ranks, record: np.void, n_levels: int) -> int:
    """Return the highest rank that goes left, in a factor whose levels were put in order."""
    lower = rank_of(ranks, record["column"], record["lower_row"])
    upper = rank_of(ranks, record["column"], record["upper_row"])
    # Rank 0 on either side means that only missing values are there.
    return 0 if lower == 0 else (n_levels if upper == 0 else (lower + upper) // 2)


@inlined
def _threshold(x: Floats, record: np.void) -> float:
    """Return the midpoint, or the lower value if rounding would send the upper one left.

    If one side holds only missing values, every number goes to the other.
    """
    lower = np.float64(x[record["column"], record["lower_row"]])
    upper = np.float64(x[record["column"], record["upper_row"]])
    middle = lower / 2 + upper / 2
    if middle != middle:
        return np.inf if lower == lower else -np.inf
    return middle if lower <= middle < upper else lower


@inlined
def write_vectors(rule: SplitRule, work: Workspace, trees: Trees, tree: int) -> None:
    """Append the vectors of the leaves that `write_tree` has just written."""
    nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
    first, count = trees.vector_starts[tree], 0
    for position in range(len(nodes) if trees.leaf_vectors.shape[1] else 0):
        record = work.records[work.queue[position]]
        if record.column == LEAF:
            own = work.samples[record.start : record.stop]
            n_written = rule.write_leaf_vectors(own, trees.leaf_vectors, first + count)
            link_vector(nodes[position], count + 1 if n_written else 0)
            count += n_written
    trees.vector_starts[tree + 1] = first + count
