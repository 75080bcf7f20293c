"""The variance rule, for regression and for two classes, whose Gini impurity is twice it.

A sample's weighted sum is its weight times its deviation from the node's mean, over the node's
range. A split's separation is the square of their total on its left. A bin first holds two pairs of
a weight and a weighted sum, for the positive and the negative deviations. Once it is cumulative,
its rows are the weight, the positive weighted sums and the negative ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from pyrandomforest._util.arrays import Floats, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.factors import (
    DRAWS,
    TERMS,
    WEIGHT,
    FactorWorkspace,
    are_few,
    list_levels,
    oriented,
    search_sets,
)
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    Rows,
    add_at,
    as_bits,
    copy_pair,
    greater,
    greatest_of,
    lane_numbers,
    least_of,
    lesser,
    load,
    load_pairs,
    n_lanes_of,
    narrow_numbers,
    pick_pairs,
    put,
    spread,
    store,
    store_pairs,
    sum_of,
    to_floats,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import rank_of
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    Node,
    Samples,
    Statistics,
    sort_keys,
    sums_at,
)
from pyrandomforest.engine.growers.parallel.sampling import uniform
from pyrandomforest.engine.growers.parallel.split_rule import (
    TIE,
    BestSplits,
    best_of_lanes,
    consider_split,
    counts_apart,
    draw_weights,
    score_of,
    start_search,
    within_limits,
    write_shares,
)
from pyrandomforest.engine.growers.parallel.workspace import NO_SPLIT
from pyrandomforest.engine.growers.params import TreeParams

_SLOTS = 4
_WEIGHT, _POSITIVE, _NEGATIVE = range(3)

_MIN_RANGE = 1e-300
_PLACE_BITS = 6


class ResponseRange(NamedTuple):
    """This rule's own totals of a node."""

    mean: float
    extent: float
    """The largest response less the least, which is the unit of the weighted sums."""
    top: float
    """The largest deviation from the mean, in that unit."""


class Variance(NamedTuple):
    """The variance split rule, a `HistogramRule` that needs no working arrays."""

    class_weights: tuple[float, float]
    """The weight of one draw of each class. Both are 1 in regression."""
    classifies: bool
    mean: float
    """The training rows' mean response."""
    min_bucket: int

    @staticmethod
    def suits(data: TrainingArrays, params: TreeParams) -> bool:
        return data.n_classes <= 2 and not (len(params.class_costs) or counts_apart(data, params))

    @staticmethod
    def make(data: TrainingArrays, params: TreeParams) -> "Variance":
        first, second = draw_weights(data, params)
        mean = float(data.y.mean())
        return Variance((first, second), data.n_classes == 2, mean, params.min_bucket)

    @staticmethod
    def own_totals() -> ResponseRange:
        return ResponseRange(0.0, 0.0, 0.0)

    @property
    def n_slots(self) -> int:
        return _SLOTS

    def node_statistics(self, samples: Samples, nodesize: int, stats: Statistics) -> Node:
        # Subtracting one of the node's responses keeps precision when they share a large offset.
        origin, numbers = samples[0].y, narrow_numbers()
        draws = spread(0, numbers)
        weights = totals = lows = highs = spread(0.0, numbers)
        for first in range(0, len(samples), NARROW):
            drawn, own, y = _read_samples(self, samples, first, origin)
            draws, weights, totals = draws + drawn, weights + own, totals + own * y
            lows, highs = lesser(lows, y), greater(highs, y)
        n_draws, weight = sum_of(draws), sum_of(weights)
        low, high = least_of(lows), greatest_of(highs)
        mean = sum_of(totals) / weight
        value, size = (0.0, len(samples)) if self.classifies else (origin + mean, n_draws)
        if size <= nodesize or low == high:
            response = ResponseRange(origin + mean, 0.0, 0.0)
            return Node(
                samples, stats, value, n_draws, self.min_bucket, False, 0.0, _SLOTS, 0.0, response
            )
        extent = max(high - low, _MIN_RANGE)
        scale = 1 / extent
        for first in range(0, len(samples), NARROW):
            _, own, y = _read_samples(self, samples, first, origin)
            weighted_sums = own * ((y - mean) * scale)
            store_pairs(stats.sums, first, own, weighted_sums)
            put(stats.slot, numbers + first, where(weighted_sums < 0.0, _SLOTS // 2, 0))
        unit = math.sqrt(weight * (1 + self.classifies)) * extent
        response = ResponseRange(origin + mean, extent, (high - mean) * scale)
        return Node(
            samples, stats, value, n_draws, self.min_bucket, True, weight, _SLOTS, unit, response
        )

    def leaf_value(self, node: Node, stream: Words) -> float:
        if self.classifies:
            return np.float64(node.own.mean > 0.5 + (uniform(stream) - 0.5) * TIE)
        return node.own.mean

    def write_leaf_vectors(self, samples: Samples, vectors: Floats, place: int) -> int:
        return write_shares(samples, self.class_weights, vectors, place)

    def scan(
        self, node: Node, keys: Rows, count: int, left: Rows, splits: BestSplits
    ) -> BestSplits:
        weight = weighted_sum = spread(0.0, splits[0])
        for position in range(count - 1):
            key = load(keys, position)
            own_weight, own_sum = pick_pairs(node.stats.sums, keys, position)
            weight, weighted_sum = weight + own_weight, weighted_sum + own_sum
            score = _score(weighted_sum, weight, node)
            splits = consider_split(splits, score, key, load(keys, position + 1))
        return splits

    def score_thresholds(self, node: Node, values: Rows, thresholds: Lanes, left: Rows) -> Lanes:
        weight = weighted_sum = spread(0.0, thresholds)
        for index in range(len(node.samples)):
            goes_right = load(values, index) > thresholds
            own_weight, own_sum = sums_at(node.stats, index)
            weight = weight + where(goes_right, 0.0, own_weight)
            weighted_sum = weighted_sum + where(goes_right, 0.0, own_sum)
        return _score(weighted_sum, weight, node)

    def search_factor(
        self, node: Node, column: int, best_score: float, factors: FactorWorkspace, stream: Words
    ) -> tuple[float, int]:
        """Cut the levels in the order of their means, which finds the best set."""
        samples, ranks = node.samples, factors.ranks
        present, totals, keys = 0, factors.totals, factors.keys
        for index in range(len(samples)):
            code = rank_of(ranks, column, samples[index].row)
            present |= 1 << code
            add_at(factors.sums, 2 * (code * NARROW + index % NARROW), sums_at(node.stats, index))
        count = list_levels(present, factors)
        for place in range(count):
            code = factors.codes[place]
            own_weights, own_sums = load_pairs(factors.sums, code * NARROW, narrow_numbers())
            totals[place, WEIGHT] = totals[place, DRAWS] = sum_of(own_weights)
            totals[place, TERMS] = sum_of(own_sums)
            store(factors.sums, 2 * code, 0.0)
            store(factors.sums, 2 * code + 1, 0.0)
        if count < 2:
            return NO_SPLIT, 0
        # Under `min_bucket`, the best set need not be a cut in the order of the means.
        if factors.num_random_splits or (node.min_bucket > 1 and are_few(present)):
            return search_sets(node, factors, 1, present, column, stream)
        score, cut = _search_by_means(self, node, factors, count, stream)
        if score <= best_score:
            return score, 0

        # R orders two classes' levels by the first class's share, with the absent ones first, and
        # puts the lower ones on the left. In regression an absent level has the response's mean.
        lower, upper = uint32(keys[cut - 1, 0]) - len(samples), uint32(keys[cut, 0]) - len(samples)
        middle = (_level_mean(totals, lower) + _level_mean(totals, upper)) / 2
        left = 0
        for position in range(cut):
            left |= 1 << factors.codes[uint32(keys[position, 0]) - len(samples)]
        if self.classifies:
            return score, oriented(~left, present, factors.n_levels[column])
        absent_go_left = node.own.mean + middle * node.own.extent > self.mean
        return score, left | ~present if absent_go_left else left

    def add_to_bin(self, own: tuple[float, float], sums: Rows, place: int, lane: int) -> None:
        add_at(sums, place + 2 * lane, own)

    def copy_bin(self, node: Node, sums: Rows, row: int, lane: int) -> None:
        n_pairs = n_lanes_of(sums) // 2
        for place in range(row * n_pairs + lane, (row + _SLOTS) * n_pairs, 2 * n_pairs):
            copy_pair(sums, place, sums, place - 1)

    def accumulate(self, node: Node, sums: Rows, row: int) -> tuple[Lanes, Lanes]:
        before = load(sums, row - _SLOTS + _WEIGHT)
        positive_weight, positive = _read_pairs(sums, row)
        negative_weight, negative = _read_pairs(sums, row + 2)
        after = before + positive_weight + negative_weight
        all_positive = load(sums, row - _SLOTS + _POSITIVE) + positive
        all_negative = load(sums, row - _SLOTS + _NEGATIVE) + negative
        store(sums, row + _WEIGHT, after)
        store(sums, row + _POSITIVE, all_positive)
        store(sums, row + _NEGATIVE, all_negative)
        weighted_sum = all_positive + all_negative

        # Within the bin, the left side's sum rises no faster than the largest deviation allows,
        # and by no more than `positive`, and likewise downwards. The score is convex in the left
        # side's weight and sum, so it is largest at a corner of that region.
        climb = positive * (1 / max(node.own.top, _MIN_RANGE))
        fall = negative * (1 / min(node.own.top - 1, -_MIN_RANGE))
        peak, dip = weighted_sum - negative, weighted_sum - positive
        over = score_of(peak * peak, _lighter_side(before + climb, after - fall, node), node.weight)
        under = score_of(dip * dip, _lighter_side(before + fall, after - climb, node), node.weight)
        bound = within_limits(greater(over, under), before, after, node)
        return _score(weighted_sum, after, node), bound

    def write_terms(
        self, node: Node, sums: Rows, row: int, terms: Rows
    ) -> tuple[Lanes, Lanes, int]:
        positive_weight, positive = _read_pairs(sums, row)
        negative_weight, negative = _read_pairs(sums, row + 2)
        store(terms, row, positive + negative)
        weight = positive_weight + negative_weight
        return weight, weight, 1

    def write_remainder(self, node: Node, keys: Rows, lane: int, count: int, index: int) -> int:
        stats = node.stats
        weight, weighted_sum = node.weight, 0.0
        for position in range(count):
            own = uint64(keys[position, lane] & INDEX_MASK)
            weight, weighted_sum = weight - stats.sums[own, 0], weighted_sum - stats.sums[own, 1]
        stats.sums[index, 0], stats.sums[index, 1] = weight, weighted_sum
        return index + 1

    def merge_bins(
        self, node: Node, sums: Rows, rows: tuple[int, int], lane: int, index: int
    ) -> int:
        first, last = rows
        node.stats.sums[index, 0] = sums[last + _WEIGHT, lane] - sums[first + _WEIGHT, lane]
        positive = sums[last + _POSITIVE, lane] - sums[first + _POSITIVE, lane]
        negative = sums[last + _NEGATIVE, lane] - sums[first + _NEGATIVE, lane]
        node.stats.sums[index, 1] = positive + negative
        return index + (node.stats.sums[index, 0] > 0)


@inlined
def _score(weighted_sum: Lanes, weight: Lanes, node: Node) -> Lanes:
    """Score a split by its left side's totals. Under a `min_bucket`, the weight is the draws."""
    score = score_of(weighted_sum * weighted_sum, weight, node.weight)
    return within_limits(score, weight, weight, node)


@inlined
def _level_mean(totals: Floats, place: int) -> float:
    return totals[place, TERMS] / totals[place, WEIGHT]


@inlined
def _read_samples(
    rule: Variance, samples: Samples, first: int, origin: float
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a sample's draws, weight and response less `origin` in each lane. Others get 0."""
    numbers = narrow_numbers()
    row_and_draws, y = load_pairs(samples, first, numbers)
    is_sample = numbers < len(samples) - first
    draws = where(is_sample, as_bits(row_and_draws) >> 32, 0)
    weight = where(y > 0.5, rule.class_weights[1], rule.class_weights[0])
    return draws, to_floats(draws) * weight, where(is_sample, y - origin, 0.0)


@inlined
def _read_pairs(sums: Rows, row: int) -> tuple[Lanes, Lanes]:
    """Return the weights and the weighted sums that two rows of a bin hold as pairs."""
    return load_pairs(sums, row * (n_lanes_of(sums) // 2), lane_numbers(sums))


@inlined
def _lighter_side(least: Lanes, most: Lanes, node: Node) -> Lanes:
    """Return the least weight of either side, if the left one weighs from `least` to `most`."""
    return lesser(least, node.weight - most)


@inlined
def _search_by_means(
    rule: Variance, node: Node, factors: FactorWorkspace, count: int, stream: Words
) -> tuple[float, int]:
    """Sort the levels' keys by mean. Return the best score, and how many levels are below it."""
    free, totals, keys, sums = len(node.samples), factors.totals, factors.keys, node.stats.sums
    for place in range(count):
        sums[free + place, 0], sums[free + place, 1] = totals[place, WEIGHT], totals[place, TERMS]
        # A mean is between -1 and 1, so this keeps all the digits that matter to the order.
        store(keys, place, int(_level_mean(totals, place) * 2.0**53) << _PLACE_BITS | place)
    sort_keys(keys, count)
    for position in range(count):
        place = keys[position, 0] & (1 << _PLACE_BITS) - 1
        store(keys, position, position << INDEX_BITS | free + place)
    splits = start_search(lane_numbers(keys), stream, rule.classifies)
    splits = rule.scan(node, keys, count, factors.sums, splits)
    score, _, cut = best_of_lanes(splits, lane_numbers(keys), 1)
    return score, cut
