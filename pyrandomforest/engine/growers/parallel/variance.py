"""The criterion for regression, and for two classes, whose Gini impurity is twice their variance.

A sample's weighted sum is its weight times its deviation from the node's mean, over the node's
range. A split's separation is the square of their total on its left. A bin first holds two pairs of
a weight and a weighted sum, for the positive and the negative deviations. Once it is cumulative,
its rows are the weight, the positive weighted sums and the negative ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Words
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
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    as_bits,
    greater,
    greatest_of,
    least_of,
    lesser,
    narrow_numbers,
    spread,
    sum_of,
    to_floats,
    where,
)
from pyrandomforest.engine.growers.parallel.rng import uniform
from pyrandomforest.engine.growers.parallel.rows import (
    Rows,
    add_at,
    copy_pair,
    lane_numbers,
    load,
    load_pairs,
    n_lanes_of,
    pick_pairs,
    put,
    store,
    store_pairs,
)
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_MASK,
    NodeStatistics,
    Samples,
    Statistics,
)

SLOTS = 4
WEIGHT, POSITIVE, NEGATIVE = range(3)

_MIN_RANGE = 1e-300


class Variance(NamedTuple):
    class_weights: tuple[float, float]
    """The weight of one draw of each class. Both are 1 in regression."""
    classifies: bool
    mean: float
    """The training rows' mean response."""


@implements(node_statistics)
def _node_statistics(
    criterion: Variance, samples: Samples, nodesize: int, stats: Statistics
) -> NodeStatistics:
    # Subtracting one of the node's own responses keeps precision when they share a large offset.
    origin, numbers = samples[0].y, narrow_numbers()
    draws = spread(0, numbers)
    weights = totals = lows = highs = spread(0.0, numbers)
    for first in range(0, len(samples), NARROW):
        drawn, own, y = _read_samples(criterion, samples, first, origin)
        draws, weights, totals = draws + drawn, weights + own, totals + own * y
        lows, highs = lesser(lows, y), greater(highs, y)
    n_draws, weight, low, high = sum_of(draws), sum_of(weights), least_of(lows), greatest_of(highs)
    mean = sum_of(totals) / weight
    value, size = origin + mean, len(samples) if criterion.classifies else n_draws
    if size <= nodesize or low == high:
        return NodeStatistics(value, n_draws, False, 0.0, SLOTS, 0.0, 0.0, 0.0, 0.0)
    extent = max(high - low, _MIN_RANGE)
    scale = 1 / extent
    for first in range(0, len(samples), NARROW):
        _, own, y = _read_samples(criterion, samples, first, origin)
        weighted_sums = own * ((y - mean) * scale)
        store_pairs(stats.sums, first, own, weighted_sums)
        put(stats.slot, numbers + first, where(weighted_sums < 0.0, SLOTS // 2, 0))
    unit, top = math.sqrt(weight * (1 + criterion.classifies)) * extent, (high - mean) * scale
    return NodeStatistics(value, n_draws, True, weight, SLOTS, unit, extent, top, 0.0)


@inlined
def _read_samples(
    criterion: Variance, samples: Samples, first: int, origin: float
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a sample's draws, weight and response less `origin` in each lane. Others get 0."""
    numbers = narrow_numbers()
    row_and_draws, y = load_pairs(samples, first, numbers)
    is_sample = numbers < len(samples) - first
    draws = where(is_sample, as_bits(row_and_draws) >> 32, 0)
    weight = where(y > 0.5, criterion.class_weights[1], criterion.class_weights[0])
    return draws, to_floats(draws) * weight, where(is_sample, y - origin, 0.0)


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
    keys: Rows,
    count: int,
    splits: BestSplits,
) -> BestSplits:
    left = weighted_sum = spread(0.0, splits[0])
    for position in range(count - 1):
        key = load(keys, position)
        own_weight, own_sum = pick_pairs(stats.sums, keys, position)
        left, weighted_sum = left + own_weight, weighted_sum + own_sum
        score = score_of(weighted_sum * weighted_sum, left, node.weight)
        splits = consider_split(splits, score, key, load(keys, position + 1))
    return splits


@implements(add_to_bin)
def _add_to_bin(
    criterion: Variance, own: tuple[float, float], sums: Rows, place: int, lane: int
) -> None:
    add_at(sums, place + 2 * lane, own)


@implements(copy_bin)
def _copy_bin(criterion: Variance, node: NodeStatistics, sums: Rows, row: int, lane: int) -> None:
    n_pairs = n_lanes_of(sums) // 2
    for place in range(row * n_pairs + lane, (row + SLOTS) * n_pairs, 2 * n_pairs):
        copy_pair(sums, place, sums, place - 1)


@inlined
def _read_pairs(sums: Rows, row: int) -> tuple[Lanes, Lanes]:
    """Return the weights and the weighted sums that two rows of a bin hold as pairs."""
    return load_pairs(sums, row * (n_lanes_of(sums) // 2), lane_numbers(sums))


@implements(accumulate)
def _accumulate(
    criterion: Variance, node: NodeStatistics, sums: Rows, row: int
) -> tuple[Lanes, Lanes]:
    before = load(sums, row - SLOTS + WEIGHT)
    positive_weight, positive = _read_pairs(sums, row)
    negative_weight, negative = _read_pairs(sums, row + 2)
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


@implements(write_terms)
def _write_terms(
    criterion: Variance, node: NodeStatistics, sums: Rows, row: int
) -> tuple[Lanes, int]:
    positive_weight, positive = _read_pairs(sums, row)
    negative_weight, negative = _read_pairs(sums, row + 2)
    store(sums, row, positive + negative)
    return positive_weight + negative_weight, 1


@implements(write_remainder)
def _write_remainder(
    criterion: Variance,
    node: NodeStatistics,
    stats: Statistics,
    keys: Rows,
    lane: int,
    count: int,
    index: int,
) -> int:
    weight, weighted_sum = node.weight, 0.0
    for position in range(count):
        own = uint64(keys[position, lane] & INDEX_MASK)
        weight, weighted_sum = weight - stats.sums[own, 0], weighted_sum - stats.sums[own, 1]
    stats.sums[index, 0], stats.sums[index, 1] = weight, weighted_sum
    return index + 1


@implements(merge_bins)
def _merge_bins(
    criterion: Variance,
    node: NodeStatistics,
    sums: Rows,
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
