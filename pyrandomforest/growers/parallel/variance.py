"""The criterion for regression, and for two classes, whose Gini impurity is twice their variance.

An item's amount is its weight times its deviation from the node's mean, in units of the node's
range. A split's separation is the square of the amounts on its left. A histogram has three slots:
the weight, the positive amounts and the negative amounts.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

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
from pyrandomforest.growers.parallel.lanes import Lanes, greater, lesser, load, pick, spread, store
from pyrandomforest.kernel import inlined

SLOTS = 3
WEIGHT, POSITIVE, NEGATIVE = range(SLOTS)

_LEAST_RANGE = 1e-300


class Variance(NamedTuple):
    class_weights: Floats
    """Two ones in regression."""
    classifies: bool
    mean: float


@implements(describe)
def _describe(
    criterion: Variance, entries: Entries, nodesize: int, items: Items, stream: Words
) -> Summary:
    # Measuring from one of the node's own responses keeps the digits that an offset would take.
    origin = entries[0].y
    draws, weight, total, low, high = 0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(entries)):
        entry = entries[i]
        own = entry.draws * criterion.class_weights[uint32(entry.y > 0.5)]
        items.weight[i] = own
        draws += int64(entry.draws)
        weight += own
        total += own * (entry.y - origin)
        low, high = min(low, entry.y - origin), max(high, entry.y - origin)
    mean = total / weight
    value, size = origin + mean, draws
    if criterion.classifies:
        value, size = np.float64(value > 0.5 + (uniform(stream) - 0.5) * TIE), len(entries)
    if size <= nodesize or low == high:
        return Summary(value, draws, False, 0.0, SLOTS, 0.0, 0.0, 0.0, 0.0)
    extent = max(high - low, _LEAST_RANGE)
    scale = 1 / extent
    for i in range(len(entries)):
        amount = items.weight[i] * ((entries[i].y - origin - mean) * scale)
        items.amount[i] = amount
        items.slot[i] = POSITIVE + (amount < 0)
    unit = math.sqrt(weight * (1 + criterion.classifies)) * extent
    return Summary(value, draws, True, weight, SLOTS, unit, extent, (high - mean) * scale, 0.0)


@implements(scan)
def _scan(
    criterion: Variance, node: Summary, items: Items, keys: Longs, count: int, contest: Contest
) -> Contest:
    left = amount = spread(0.0)
    for position in range(count - 1):
        key = load(keys, position)
        left = left + pick(items.weight, key & ITEM_MASK)
        amount = amount + pick(items.amount, key & ITEM_MASK)
        score = score_of(amount * amount, left, node.weight)
        contest = enter_gap(contest, score, key, load(keys, position + 1))
    return contest


@implements(tally)
def _tally(criterion: Variance, items: Items, item: int, sums: Floats, row: int, lane: int) -> None:
    sums[uint64(row + WEIGHT), lane] += items.weight[item]
    sums[uint64(row + items.slot[item]), lane] += items.amount[item]


@implements(accumulate)
def _accumulate(criterion: Variance, node: Summary, sums: Floats, row: int) -> tuple[Lanes, Lanes]:
    before = load(sums, row - SLOTS + WEIGHT)
    gains, losses = load(sums, row + POSITIVE), load(sums, row + NEGATIVE)
    after = before + load(sums, row + WEIGHT)
    all_gains = load(sums, row - SLOTS + POSITIVE) + gains
    all_losses = load(sums, row - SLOTS + NEGATIVE) + losses
    store(sums, row + WEIGHT, after)
    store(sums, row + POSITIVE, all_gains)
    store(sums, row + NEGATIVE, all_losses)
    amount = all_gains + all_losses

    # Within the bucket, the left side's amount climbs no faster than the largest deviation allows
    # and no higher than all the gains take it, and likewise downwards. The score is convex, so it
    # is largest at a corner of that region.
    climb = gains * (1 / max(node.top, _LEAST_RANGE))
    fall = losses * (1 / min(node.top - 1, -_LEAST_RANGE))
    peak, trough = amount - losses, amount - gains
    over = score_of(peak * peak, _nearer_an_end(before + climb, after - fall, node), node.weight)
    under = score_of(
        trough * trough, _nearer_an_end(before + fall, after - climb, node), node.weight
    )
    return score_of(amount * amount, after, node.weight), greater(over, under)


@inlined
def _nearer_an_end(least: Lanes, most: Lanes, node: Summary) -> Lanes:
    """Return the weight of the lightest side that a left side between these weights can leave."""
    return lesser(least, node.weight - most)


@implements(bridge)
def _bridge(
    criterion: Variance,
    node: Summary,
    sums: Floats,
    rows: tuple[int, int],
    lane: int,
    items: Items,
    item: int,
) -> int:
    first, last = rows
    items.weight[item] = sums[last + WEIGHT, lane] - sums[first + WEIGHT, lane]
    gains = sums[last + POSITIVE, lane] - sums[first + POSITIVE, lane]
    items.amount[item] = gains + (sums[last + NEGATIVE, lane] - sums[first + NEGATIVE, lane])
    return item + (items.weight[item] > 0)
