"""The criterion for three classes or more.

Each class present in the node gets a slot. With class totals T in the node and L on the left, and
their sums W and w, a split's separation is the sum over the classes of (W L - w T) squared. An
item's amount is its weight times its class's T.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest.arrays import Floats, Longs, Words
from pyrandomforest.growers.parallel.chance import uniform
from pyrandomforest.growers.parallel.contest import TIE, Contest, enter_gap, score_of
from pyrandomforest.growers.parallel.criteria import (
    accumulate,
    bridge,
    describe,
    implements,
    scan,
    tally,
)
from pyrandomforest.growers.parallel.items import ITEM_MASK, Entries, Items, Summary
from pyrandomforest.growers.parallel.lanes import (
    Lanes,
    greater,
    lesser,
    load,
    pick,
    put,
    rows_of_lanes,
    spread,
    store,
)

CLASS = np.dtype([("weight", np.float64), ("total", np.float64), ("slot", np.int64)])
SLOT = np.dtype([("total", np.float64), ("label", np.int64)])


class Gini(NamedTuple):
    classes: NDArray[np.void]
    """Each class's weight. Its total is 0 between nodes."""
    slots: NDArray[np.void]
    left: Floats
    """Each slot's total on the left, during a scan."""


def make_gini(class_weights: Floats) -> Gini:
    """Return the criterion, with room for one thread to work in."""
    count = len(class_weights)
    classes = np.zeros(count, CLASS)
    classes["weight"] = class_weights
    return Gini(classes, np.empty(count + 1, SLOT), rows_of_lanes(count, np.float64))


@implements(describe)
def _describe(
    criterion: Gini, entries: Entries, nodesize: int, items: Items, stream: Words
) -> Summary:
    draws = slots = 0
    for i in range(len(entries)):
        own = criterion.classes[uint32(entries[i].y)]
        criterion.slots[slots].label = uint32(entries[i].y)
        slots += own.total == 0
        items.weight[i] = entries[i].draws * own.weight
        own.total += items.weight[i]
        draws += int64(entries[i].draws)
    weight = squares = most = 0.0
    commonest = 0
    for slot in range(slots):
        label = criterion.slots[slot].label
        own = criterion.classes[label]
        total, own.total, own.slot = own.total, 0.0, slot
        criterion.slots[slot].total = total
        weight += total
        squares += total * total
        total *= 1 + uniform(stream) * TIE
        commonest += (label - commonest) * (total > most)
        most = max(most, total)
    value = float(commonest)
    if slots == 1 or len(entries) <= nodesize:
        return Summary(value, draws, False, 0.0, slots, 0.0, 0.0, 0.0, 0.0)
    for i in range(len(entries)):
        slot = criterion.classes[uint32(entries[i].y)].slot
        items.slot[i] = slot
        items.amount[i] = items.weight[i] * criterion.slots[uint64(slot)].total
    return Summary(value, draws, True, weight, slots, 1 / math.sqrt(weight), 0.0, 0.0, squares)


@implements(scan)
def _scan(
    criterion: Gini, node: Summary, items: Items, keys: Longs, count: int, contest: Contest
) -> Contest:
    for slot in range(node.slots):
        store(criterion.left, slot, 0.0)
    left = squares = amount = spread(0.0)
    for position in range(count - 1):
        key = load(keys, position)
        weight, slot_of = pick(items.weight, key & ITEM_MASK), pick(items.slot, key & ITEM_MASK)
        before = pick(criterion.left, slot_of)
        after = before + weight
        put(criterion.left, slot_of, after)
        left = left + weight
        squares = squares + weight * (before + after)
        amount = amount + pick(items.amount, key & ITEM_MASK)
        cross = left * node.squares - amount * (2 * node.weight)
        score = score_of(squares * (node.weight * node.weight) + left * cross, left, node.weight)
        contest = enter_gap(contest, score, key, load(keys, position + 1))
    return contest


@implements(tally)
def _tally(criterion: Gini, items: Items, item: int, sums: Floats, row: int, lane: int) -> None:
    sums[uint64(row + items.slot[item]), lane] += items.weight[item]


@implements(accumulate)
def _accumulate(criterion: Gini, node: Summary, sums: Floats, row: int) -> tuple[Lanes, Lanes]:
    before = inside = separation = most = spread(0.0)
    for slot in range(node.slots):
        before = before + load(sums, row - node.slots + slot)
        inside = inside + load(sums, row + slot)
    after = before + inside
    for slot in range(node.slots):
        total, own = criterion.slots[slot].total, load(sums, row + slot)
        left = load(sums, row - node.slots + slot) + own
        store(sums, row + slot, left)
        # A class's term is highest if its rows come first in the bucket, and lowest if last.
        term = left * node.weight - after * total
        highest, lowest = term + (inside - own) * total, term - own * (node.weight - total)
        separation = separation + term * term
        most = most + greater(highest * highest, lowest * lowest)
    bound = score_of(most, lesser(before, node.weight - after), node.weight)
    # That is of no use near either end, where a side of weight w separates by at most 2 (W w)^2.
    side = lesser(after, node.weight - before)
    at_an_end = score_of(side * side * (2 * node.weight * node.weight), side, node.weight)
    return score_of(separation, after, node.weight), lesser(bound, at_an_end)


@implements(bridge)
def _bridge(
    criterion: Gini,
    node: Summary,
    sums: Floats,
    rows: tuple[int, int],
    lane: int,
    items: Items,
    item: int,
) -> int:
    first, last = rows
    for slot in range(node.slots):
        weight = sums[last + slot, lane] - sums[first + slot, lane]
        items.weight[item], items.slot[item] = weight, slot
        items.amount[item] = weight * criterion.slots[slot].total
        item += weight > 0
    return item
