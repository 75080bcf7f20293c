"""The criterion for three classes or more.

Each class present in the node gets a slot. With class totals T in the node and L on the left, and
their sums W and w, a split's separation is the sum over the classes of (W L - w T) squared. A
sample's weighted sum is its weight times its class's T. ranger's class weights multiply each
class's term by a cost, and also serve for two classes.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.parallel.best_split import (
    TIE,
    BestSplits,
    consider_split,
    score_of,
)
from pyrandomforest.engine.growers.parallel.criteria import (
    accumulate,
    add_to_bin,
    copy_bin,
    implements,
    leaf_value,
    merge_bins,
    node_statistics,
    scan,
    write_remainder,
    write_terms,
)
from pyrandomforest.engine.growers.parallel.lanes import Lanes, greater, lesser, spread
from pyrandomforest.engine.growers.parallel.rng import uniform
from pyrandomforest.engine.growers.parallel.rows import (
    Rows,
    add_at,
    lane_numbers,
    load,
    pick,
    pick_pairs,
    put,
    rows_of_lanes,
    store,
)
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_MASK,
    NodeStatistics,
    Samples,
    Statistics,
)

CLASS = np.dtype(
    [("weight", np.float64), ("term", np.float64), ("draws", np.int64), ("slot", np.int64)]
)
SLOT = np.dtype([("total", np.float64), ("label", np.int64)])


class Gini(NamedTuple):
    classes: NDArray[np.void]
    """A record for each class. `term` is its T times its cost, and `draws` is 0 between nodes."""
    slots: NDArray[np.void]
    left: Rows
    """Each slot's total on the left during a scan, `(n_classes, n_lanes)`."""
    costs: Floats | None
    """If the classes' terms have costs, those by slot and then by class, `(2 * n_classes,)`."""


def make_gini(class_weights: Floats, class_costs: Floats, width: int) -> Gini:
    """Return the criterion, with one thread's working arrays."""
    count = len(class_weights)
    classes = np.zeros(count, CLASS)
    classes["weight"] = class_weights
    costs = np.tile(class_costs, 2) if len(class_costs) else None
    return Gini(classes, np.empty(count + 1, SLOT), rows_of_lanes(count, np.float64, width), costs)


@inlined
def cost_of(costs: Floats | None, slot: int) -> float:
    if costs is None:
        return 1.0
    return costs[slot]


@inlined
def _costs_of(costs: Floats | None, slots: Lanes) -> Lanes:
    if costs is None:
        return spread(1.0, slots)
    return pick(costs, slots)


@inlined
def _set_cost(costs: Floats | None, slot: int, label: int) -> None:
    if costs is not None:
        costs[slot] = costs[len(costs) // 2 + label]


@inlined
def _count_draws(criterion: Gini, samples: Samples) -> int:
    """Add up each class's draws, give the classes present their slots, and count those."""
    slots, classes = 0, criterion.classes
    if len(samples) > 2 * len(classes):
        for i in range(len(samples)):
            classes[uint64(int64(samples[i].y))].draws += samples[i].draws
        for label in range(len(classes)):
            criterion.slots[uint64(slots)].label = label
            slots += classes[label].draws > 0
        return slots
    for i in range(len(samples)):
        label = int64(samples[i].y)
        own = classes[uint64(label)]
        criterion.slots[uint64(slots)].label = label
        slots += own.draws == 0
        own.draws += samples[i].draws
    return slots


@implements(node_statistics)
def _node_statistics(
    criterion: Gini, samples: Samples, nodesize: int, stats: Statistics
) -> NodeStatistics:
    slots = _count_draws(criterion, samples)
    draws, weight, squares = 0, 0.0, 0.0
    for slot in range(slots):
        label = criterion.slots[slot].label
        own = criterion.classes[uint64(label)]
        _set_cost(criterion.costs, slot, label)
        criterion.slots[slot].total = total = own.draws * own.weight
        own.term, own.slot = total * cost_of(criterion.costs, slot), slot
        draws, weight, squares = draws + own.draws, weight + total, squares + total * own.term
        own.draws = 0
    value = float(criterion.slots[0].label)
    if slots == 1 or len(samples) <= nodesize:
        return NodeStatistics(value, draws, False, 0.0, slots, 0.0, 0.0, 0.0, 0.0)
    for i in range(len(samples)):
        own = criterion.classes[uint64(int64(samples[i].y))]
        sample_weight = int64(samples[i].draws) * own.weight
        stats.sums[i, 0], stats.sums[i, 1] = sample_weight, sample_weight * own.term
        stats.slot[i] = own.slot
    return NodeStatistics(
        value, draws, True, weight, slots, 1 / math.sqrt(weight), 0.0, 0.0, squares
    )


@implements(leaf_value)
def _leaf_value(criterion: Gini, node: NodeStatistics, stream: Words) -> float:
    commonest, most = int64(node.value), -1.0
    for slot in range(node.slots if node.slots > 1 else 0):
        label = criterion.slots[slot].label
        total = criterion.classes[uint64(label)].term * (1 + uniform(stream) * TIE)
        commonest += (label - commonest) * (total > most)
        most = max(most, total)
    return float(commonest)


@implements(scan)
def _scan(
    criterion: Gini,
    node: NodeStatistics,
    stats: Statistics,
    keys: Rows,
    count: int,
    splits: BestSplits,
) -> BestSplits:
    for slot in range(node.slots):
        store(criterion.left, slot, 0.0)
    left = squares = weighted_sum = spread(0.0, splits[0])
    for position in range(count - 1):
        key = load(keys, position)
        weight, own_sum = pick_pairs(stats.sums, keys, position)
        slot_of = pick(stats.slot, key & INDEX_MASK)
        before = pick(criterion.left, slot_of)
        after = before + weight
        put(criterion.left, slot_of, after)
        left = left + weight
        squares = squares + weight * (before + after) * _costs_of(criterion.costs, slot_of)
        weighted_sum = weighted_sum + own_sum
        cross = left * node.squares - weighted_sum * (2 * node.weight)
        score = score_of(squares * (node.weight * node.weight) + left * cross, left, node.weight)
        splits = consider_split(splits, score, key, load(keys, position + 1))
    return splits


@implements(add_to_bin)
def _add_to_bin(
    criterion: Gini, own: tuple[float, float], sums: Rows, place: int, lane: int
) -> None:
    add_at(sums, place + lane, own[:1])


@implements(copy_bin)
def _copy_bin(criterion: Gini, node: NodeStatistics, sums: Rows, row: int, lane: int) -> None:
    for slot in range(node.slots):
        sums[row + slot, lane] = sums[row + slot, lane - 1]


@implements(accumulate)
def _accumulate(criterion: Gini, node: NodeStatistics, sums: Rows, row: int) -> tuple[Lanes, Lanes]:
    before = inside = separation = most = spread(0.0, lane_numbers(sums))
    for slot in range(node.slots):
        before = before + load(sums, row - node.slots + slot)
        inside = inside + load(sums, row + slot)
    after, top_cost = before + inside, 0.0
    for slot in range(node.slots):
        total, own = criterion.slots[slot].total, load(sums, row + slot)
        left = load(sums, row - node.slots + slot) + own
        store(sums, row + slot, left)
        # A class's term is highest if its rows come first in the bin, and lowest if last.
        term = left * node.weight - after * total
        highest, lowest = term + (inside - own) * total, term - own * (node.weight - total)
        cost = cost_of(criterion.costs, slot)
        separation, top_cost = separation + term * term * cost, max(top_cost, cost)
        most = most + greater(highest * highest, lowest * lowest) * cost
    bound = score_of(most, lesser(before, node.weight - after), node.weight)
    # That bound is loose near either end, where a side of weight w separates by at most 2 (W w)^2.
    side = lesser(after, node.weight - before)
    at_an_end = score_of(
        side * side * (2 * top_cost * node.weight * node.weight), side, node.weight
    )
    return score_of(separation, after, node.weight), lesser(bound, at_an_end)


@implements(write_terms)
def _write_terms(criterion: Gini, node: NodeStatistics, sums: Rows, row: int) -> tuple[Lanes, int]:
    weight = load(sums, row)
    for slot in range(1, node.slots):
        weight = weight + load(sums, row + slot)
    for slot in range(node.slots):
        term = load(sums, row + slot) * node.weight - weight * criterion.slots[slot].total
        store(sums, row + slot, term * math.sqrt(cost_of(criterion.costs, slot)))
    return weight, node.slots


@implements(write_remainder)
def _write_remainder(
    criterion: Gini,
    node: NodeStatistics,
    stats: Statistics,
    keys: Rows,
    lane: int,
    count: int,
    index: int,
) -> int:
    for slot in range(node.slots):
        criterion.left[slot, 0] = criterion.slots[slot].total
    for position in range(count):
        own = uint64(keys[position, lane] & INDEX_MASK)
        criterion.left[stats.slot[own], 0] -= stats.sums[own, 0]
    for slot in range(node.slots):
        weight = criterion.left[slot, 0]
        _write_total(criterion, slot, weight, stats, index)
        index += weight > criterion.slots[slot].total * 1e-10  # Less is what rounding has left.
    return index


@inlined
def _write_total(criterion: Gini, slot: int, weight: float, stats: Statistics, index: int) -> None:
    term = criterion.slots[slot].total * cost_of(criterion.costs, slot)
    stats.sums[index, 0], stats.sums[index, 1], stats.slot[index] = weight, weight * term, slot


@implements(merge_bins)
def _merge_bins(
    criterion: Gini,
    node: NodeStatistics,
    sums: Rows,
    rows: tuple[int, int],
    lane: int,
    stats: Statistics,
    index: int,
) -> int:
    first, last = rows
    for slot in range(node.slots):
        weight = sums[last + slot, lane] - sums[first + slot, lane]
        _write_total(criterion, slot, weight, stats, index)
        index += weight > 0
    return index
