"""The criterion for regression, and for two classes, whose Gini impurity is twice their variance.

A sample's weighted sum is its weight times its deviation from the node's mean, over the node's
range. A split's separation is the square of their total on its left. A bin first holds two pairs of
a weight and a weighted sum, for the positive and the negative deviations. Once it is cumulative,
its rows are the weight, the positive weighted sums and the negative ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Floats, Longs, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.growers.parallel.best_split import TIE, BestSplits, consider_split, score_of
from pyrandomforest.growers.parallel.criteria import (
    accumulate,
    add_to_bin,
    copy_bin,
    implements,
    leaf_value,
    merge_bins,
    node_statistics,
    scan,
    write_remainder,
)
from pyrandomforest.growers.parallel.lanes import (
    LANES,
    Lanes,
    add_pair,
    copy_pair,
    greater,
    lane_at,
    lesser,
    load,
    load_pairs,
    pick_pairs,
    spread,
    store,
)
from pyrandomforest.growers.parallel.rng import uniform
from pyrandomforest.growers.parallel.samples import INDEX_MASK, NodeStatistics, Samples, Statistics

SLOTS = 4
WEIGHT, POSITIVE, NEGATIVE = range(3)

_MIN_RANGE = 1e-300


class Variance(NamedTuple):
    class_weights: Floats
    """The weight of one draw of each class, `(2,)`. Both are 1 in regression."""
    classifies: bool
    mean: float
    """The training rows' mean response."""


@implements(node_statistics)
def _node_statistics(
    criterion: Variance, samples: Samples, nodesize: int, stats: Statistics
) -> NodeStatistics:
    # Subtracting one of the node's own responses keeps precision when they share a large offset.
    origin = samples[0].y
    draws, weight, total, low, high = 0, 0.0, 0.0, 0.0, 0.0
    first_weight, second_weight = criterion.class_weights[0], criterion.class_weights[1]
    for i in range(len(samples)):
        y, n_draws = samples[i].y, int64(samples[i].draws)
        own = n_draws * (second_weight if y > 0.5 else first_weight)
        draws, weight, total = draws + n_draws, weight + own, total + own * (y - origin)
        low, high = min(low, y - origin), max(high, y - origin)
        stats.sums[i, 0] = own
    mean = total / weight
    value, size = origin + mean, len(samples) if criterion.classifies else draws
    if size <= nodesize or low == high:
        return NodeStatistics(value, draws, False, 0.0, SLOTS, 0.0, 0.0, 0.0, 0.0)
    extent = max(high - low, _MIN_RANGE)
    scale = 1 / extent
    for i in range(len(samples)):
        weighted_sum = stats.sums[i, 0] * ((samples[i].y - origin - mean) * scale)
        stats.sums[i, 1] = weighted_sum
        stats.slot[i] = LANES * (weighted_sum < 0)
    unit, top = math.sqrt(weight * (1 + criterion.classifies)) * extent, (high - mean) * scale
    return NodeStatistics(value, draws, True, weight, SLOTS, unit, extent, top, 0.0)


@implements(leaf_value)
def _leaf_value(criterion: Variance, node: NodeStatistics, stream: Words) -> float:
    if criterion.classifies:
        return np.float64(node.value > 0.5 + (uniform(stream) - 0.5) * TIE)
    return node.value


@implements(scan)
def _scan(
    criterion: Variance,
    node: NodeStatistics,
    stats: Statistics,
    keys: Longs,
    count: int,
    splits: BestSplits,
) -> BestSplits:
    left = weighted_sum = spread(0.0)
    for position in range(count - 1):
        key = load(keys, position)
        own_weight, own_sum = pick_pairs(stats.sums, keys, position)
        left, weighted_sum = left + own_weight, weighted_sum + own_sum
        score = score_of(weighted_sum * weighted_sum, left, node.weight)
        splits = consider_split(splits, score, key, load(keys, position + 1))
    return splits


@implements(add_to_bin)
def _add_to_bin(
    criterion: Variance, stats: Statistics, index: int, sums: Floats, row: int, lane: int
) -> None:
    add_pair(sums, row * (LANES // 2) + stats.slot[uint64(index)] + lane, stats.sums, index)


@implements(copy_bin)
def _copy_bin(criterion: Variance, node: NodeStatistics, sums: Floats, row: int, lane: int) -> None:
    for place in range(row * (LANES // 2) + lane, (row + SLOTS) * (LANES // 2), LANES):
        copy_pair(sums, place, sums, place - 1)


@implements(accumulate)
def _accumulate(
    criterion: Variance, node: NodeStatistics, sums: Floats, row: int
) -> tuple[Lanes, Lanes]:
    before = load(sums, row - SLOTS + WEIGHT)
    positive_weight, positive = load_pairs(sums, row)
    negative_weight, negative = load_pairs(sums, row + 2)
    after = before + positive_weight + negative_weight
    all_positive = load(sums, row - SLOTS + POSITIVE) + positive
    all_negative = load(sums, row - SLOTS + NEGATIVE) + negative
    store(sums, row + WEIGHT, after)
    store(sums, row + POSITIVE, all_positive)
    store(sums, row + NEGATIVE, all_negative)
    weighted_sum = all_positive + all_negative

    # Within the bin, the left side's sum rises no faster than the largest deviation allows, and by
    # no more than `positive`, and likewise downwards. The score is convex in the left side's weight
    # and sum, so it is largest at a corner of that region.
    climb = positive * (1 / max(node.top, _MIN_RANGE))
    fall = negative * (1 / min(node.top - 1, -_MIN_RANGE))
    peak, dip = weighted_sum - negative, weighted_sum - positive
    over = score_of(peak * peak, _lighter_side(before + climb, after - fall, node), node.weight)
    under = score_of(dip * dip, _lighter_side(before + fall, after - climb, node), node.weight)
    return score_of(weighted_sum * weighted_sum, after, node.weight), greater(over, under)


@inlined
def _lighter_side(least: Lanes, most: Lanes, node: NodeStatistics) -> Lanes:
    """Return the least weight of either side, if the left one weighs from `least` to `most`."""
    return lesser(least, node.weight - most)


@implements(write_remainder)
def _write_remainder(
    criterion: Variance,
    node: NodeStatistics,
    stats: Statistics,
    keys: Longs,
    lane: int,
    count: int,
    index: int,
) -> int:
    weight, weighted_sum = node.weight, 0.0
    for position in range(count):
        own = uint64(lane_at(keys, position, lane) & INDEX_MASK)
        weight, weighted_sum = weight - stats.sums[own, 0], weighted_sum - stats.sums[own, 1]
    stats.sums[index, 0], stats.sums[index, 1] = weight, weighted_sum
    return index + 1


@implements(merge_bins)
def _merge_bins(
    criterion: Variance,
    node: NodeStatistics,
    sums: Floats,
    rows: tuple[int, int],
    lane: int,
    stats: Statistics,
    index: int,
) -> int:
    first, last = rows
    stats.sums[index, 0] = sums[last + WEIGHT, lane] - sums[first + WEIGHT, lane]
    positive = sums[last + POSITIVE, lane] - sums[first + POSITIVE, lane]
    negative = sums[last + NEGATIVE, lane] - sums[first + NEGATIVE, lane]
    stats.sums[index, 1] = positive + negative
    return index + (stats.sums[index, 0] > 0)
