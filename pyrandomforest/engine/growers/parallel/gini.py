"""The Gini rule, for three classes or more, and for two that have costs or `counts_apart`.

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
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.factors import (
    DRAWS,
    TERMS,
    WEIGHT,
    FactorWorkspace,
    list_levels,
    search_sets,
)
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    Rows,
    add_at,
    greater,
    lesser,
    load,
    pick,
    pick_pairs,
    put,
    spread,
    store,
    sum_of,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import rank_of
from pyrandomforest.engine.growers.parallel.samples import INDEX_MASK, Node, Samples, Statistics
from pyrandomforest.engine.growers.parallel.sampling import uniform
from pyrandomforest.engine.growers.parallel.split_rule import (
    TIE,
    BestSplits,
    consider_split,
    counts_apart,
    draw_weights,
    score_of,
    within_limits,
    write_shares,
)
from pyrandomforest.engine.growers.parallel.workspace import NO_SPLIT
from pyrandomforest.engine.growers.params import TreeParams

_CLASS = np.dtype(
    [("weight", "f8"), ("cost", "f8"), ("term", "f8"), ("draws", "i4"), ("slot", "i4")]
)
_SLOT = np.dtype([("total", np.float64), ("label", np.int64), ("remainder", np.float64)])


class ClassTotals(NamedTuple):
    """This rule's own totals of a node, beside those that it keeps for each slot."""

    squares: float
    """The sum of the squared class totals, each times its cost."""


class Gini(NamedTuple):
    """The `HistogramRule`, with one thread's working arrays."""

    classes: NDArray[np.void]
    """A record for each class. `term` is its T times its cost, and `draws` is 0 between nodes."""
    slots: NDArray[np.void]
    costs: Floats | None
    """Each slot's cost. Here and in the next field, None stands for all 1 and compiles no code."""
    draws_by_weight: Floats | None
    """The draws that a weight of 1 stands for, in each slot."""
    min_bucket: int

    @staticmethod
    def suits(data: TrainingArrays, params: TreeParams) -> bool:
        return data.n_classes > 2 or len(params.class_costs) > 0 or counts_apart(data, params)

    @staticmethod
    def make(data: TrainingArrays, params: TreeParams) -> "Gini":
        weights, has_costs = draw_weights(data, params), len(params.class_costs) > 0
        classes = np.zeros(len(weights), _CLASS)
        classes["weight"], classes["cost"] = weights, params.class_costs if has_costs else 1.0
        # One compiled form serves both of these rare cases.
        is_rare = has_costs or counts_apart(data, params)
        costs, draws = np.empty((2, len(classes))) if is_rare else (None, None)
        return Gini(classes, np.empty(len(classes) + 1, _SLOT), costs, draws, params.min_bucket)

    @staticmethod
    def own_totals() -> ClassTotals:
        return ClassTotals(0.0)

    @property
    def n_slots(self) -> int:
        return len(self.classes)

    def node_statistics(self, samples: Samples, nodesize: int, stats: Statistics) -> Node:
        slots = _count_draws(self, samples)
        draws, weight, squares = 0, 0.0, 0.0
        for slot in range(slots):
            label = self.slots[slot].label
            own = self.classes[uint64(label)]
            _set_factor(self.costs, slot, own.cost)
            _set_factor(self.draws_by_weight, slot, 1 / own.weight)
            self.slots[slot].total = total = own.draws * own.weight
            own.term, own.slot = total * _factor_of(self.costs, slot), slot
            draws, weight, squares = draws + own.draws, weight + total, squares + total * own.term
            own.draws = 0
        totals = ClassTotals(squares)
        if slots == 1 or len(samples) <= nodesize:
            return Node(samples, stats, 0.0, draws, self.min_bucket, False, 0.0, slots, 0.0, totals)
        for i in range(len(samples)):
            own = self.classes[uint64(int64(samples[i].y))]
            sample_weight = int64(samples[i].draws) * own.weight
            stats.sums[i, 0], stats.sums[i, 1] = sample_weight, sample_weight * own.term
            stats.slot[i] = own.slot
        unit = 1 / math.sqrt(weight)
        return Node(samples, stats, 0.0, draws, self.min_bucket, True, weight, slots, unit, totals)

    def leaf_value(self, node: Node, stream: Words) -> float:
        commonest, most = self.slots[0].label, -1.0
        for slot in range(node.slots if node.slots > 1 else 0):
            label = self.slots[slot].label
            total = self.classes[uint64(label)].term * (1 + uniform(stream) * TIE)
            commonest += (label - commonest) * (total > most)
            most = max(most, total)
        return float(commonest)

    def write_leaf_vectors(self, samples: Samples, vectors: Floats, place: int) -> int:
        return write_shares(samples, self.classes["weight"], vectors, place)

    def scan(
        self, node: Node, keys: Rows, count: int, left: Rows, splits: BestSplits
    ) -> BestSplits:
        for slot in range(node.slots):
            store(left, slot, 0.0)
        weight = draws = squares = weighted_sum = spread(0.0, splits[0])
        for position in range(count - 1):
            key = load(keys, position)
            own, own_sum = pick_pairs(node.stats.sums, keys, position)
            slot_of = pick(node.stats.slot, key & INDEX_MASK)
            before = pick(left, slot_of)
            after = before + own
            put(left, slot_of, after)
            weight, draws = weight + own, draws + own * _factors_of(self.draws_by_weight, slot_of)
            squares = squares + own * (before + after) * _factors_of(self.costs, slot_of)
            weighted_sum = weighted_sum + own_sum
            cross = weight * node.own.squares - weighted_sum * (2 * node.weight)
            separation = squares * (node.weight * node.weight) + weight * cross
            score = within_limits(score_of(separation, weight, node.weight), draws, draws, node)
            splits = consider_split(splits, score, key, load(keys, position + 1))
        return splits

    def score_thresholds(self, node: Node, values: Rows, thresholds: Lanes, left: Rows) -> Lanes:
        for slot in range(node.slots):
            store(left, slot, 0.0)
        for index in range(len(node.samples)):
            own = where(load(values, index) > thresholds, 0.0, node.stats.sums[index, 0])
            store(left, node.stats.slot[index], load(left, node.stats.slot[index]) + own)
        weight, draws, _ = self.write_terms(node, left, 0, left)
        separation = spread(0.0, thresholds)
        for slot in range(node.slots):
            separation = separation + load(left, slot) * load(left, slot)
        return within_limits(score_of(separation, weight, node.weight), draws, draws, node)

    def search_factor(
        self, node: Node, column: int, best_score: float, factors: FactorWorkspace, stream: Words
    ) -> tuple[float, int]:
        """Try every set of the levels present, or random sets if there are many."""
        ranks, present = factors.ranks, 0
        for index in range(len(node.samples)):
            code = rank_of(ranks, column, node.samples[index].row)
            present |= 1 << code
            row = code * node.slots + node.stats.slot[index]
            factors.sums[row, index % NARROW] += node.stats.sums[index, 0]
        count = list_levels(present, factors)
        for place in range(count):
            row, totals = factors.codes[place] * node.slots, factors.totals[place]
            weight = draws = 0.0
            for slot in range(node.slots):
                totals[TERMS + slot] = own = sum_of(load(factors.sums, row + slot))
                store(factors.sums, row + slot, 0.0)
                weight, draws = weight + own, draws + own * _factor_of(self.draws_by_weight, slot)
            for slot in range(node.slots):
                term = totals[TERMS + slot] * node.weight - weight * self.slots[slot].total
                totals[TERMS + slot] = term * math.sqrt(_factor_of(self.costs, slot))
            totals[WEIGHT], totals[DRAWS] = weight, draws
        if count < 2:
            return NO_SPLIT, 0
        return search_sets(node, factors, node.slots, present, column, stream)

    def add_to_bin(self, own: tuple[float, float], sums: Rows, place: int, lane: int) -> None:
        add_at(sums, place + lane, own[:1])

    def copy_bin(self, node: Node, sums: Rows, row: int, lane: int) -> None:
        for slot in range(node.slots):
            sums[row + slot, lane] = sums[row + slot, lane - 1]

    def accumulate(self, node: Node, sums: Rows, row: int) -> tuple[Lanes, Lanes]:
        before, draws_before = _bin_totals(self, node, sums, row - node.slots)
        inside, draws_inside = _bin_totals(self, node, sums, row)
        after, draws, top_cost = before + inside, draws_before + draws_inside, 0.0
        separation = most = spread(0.0, before)
        for slot in range(node.slots):
            total, own = self.slots[slot].total, load(sums, row + slot)
            left = load(sums, row - node.slots + slot) + own
            store(sums, row + slot, left)
            # A class's term is highest if its rows come first in the bin, and lowest if last.
            term = left * node.weight - after * total
            highest, lowest = term + (inside - own) * total, term - own * (node.weight - total)
            cost = _factor_of(self.costs, slot)
            separation, top_cost = separation + term * term * cost, max(top_cost, cost)
            most = most + greater(highest * highest, lowest * lowest) * cost
        bound = score_of(most, lesser(before, node.weight - after), node.weight)
        # That is loose near either end, where a side of weight w separates by at most 2 (W w)^2.
        side = lesser(after, node.weight - before)
        most_at_an_end = side * side * (2 * top_cost * node.weight * node.weight)
        at_an_end = score_of(most_at_an_end, side, node.weight)
        score = within_limits(score_of(separation, after, node.weight), draws, draws, node)
        return score, within_limits(lesser(bound, at_an_end), draws_before, draws, node)

    def write_terms(
        self, node: Node, sums: Rows, row: int, terms: Rows
    ) -> tuple[Lanes, Lanes, int]:
        weight, draws = _bin_totals(self, node, sums, row)
        for slot in range(node.slots):
            term = load(sums, row + slot) * node.weight - weight * self.slots[slot].total
            store(terms, row + slot, term * math.sqrt(_factor_of(self.costs, slot)))
        return weight, draws, node.slots

    def write_remainder(self, node: Node, keys: Rows, lane: int, count: int, index: int) -> int:
        for slot in range(node.slots):
            self.slots[slot].remainder = self.slots[slot].total
        for position in range(count):
            own = uint64(keys[position, lane] & INDEX_MASK)
            self.slots[node.stats.slot[own]].remainder -= node.stats.sums[own, 0]
        for slot in range(node.slots):
            weight = self.slots[slot].remainder
            _write_total(self, slot, weight, node.stats, index)
            index += weight > self.slots[slot].total * 1e-10  # Less is what rounding has left.
        return index

    def merge_bins(
        self, node: Node, sums: Rows, rows: tuple[int, int], lane: int, index: int
    ) -> int:
        first, last = rows
        for slot in range(node.slots):
            weight = sums[last + slot, lane] - sums[first + slot, lane]
            _write_total(self, slot, weight, node.stats, index)
            index += weight > 0
        return index


@inlined
def _factor_of(factors: Floats | None, slot: int) -> float:
    if factors is None:
        return 1.0
    return factors[slot]


@inlined
def _factors_of(factors: Floats | None, slots: Lanes) -> Lanes:
    if factors is None:
        return spread(1.0, slots)
    return pick(factors, slots)


@inlined
def _set_factor(factors: Floats | None, slot: int, factor: float) -> None:
    if factors is not None:
        factors[slot] = factor


@inlined
def _bin_totals(rule: Gini, node: Node, sums: Rows, row: int) -> tuple[Lanes, Lanes]:
    """Return the weight and the draws of the bin that starts at this row."""
    weight = draws = spread(0.0, load(sums, row))
    for slot in range(node.slots):
        own = load(sums, row + slot)
        weight, draws = weight + own, draws + own * _factor_of(rule.draws_by_weight, slot)
    return weight, draws


@inlined
def _count_draws(rule: Gini, samples: Samples) -> int:
    """Add up each class's draws, give the classes present their slots, and count those."""
    slots, classes = 0, rule.classes
    if len(samples) > 2 * len(classes):
        for i in range(len(samples)):
            classes[uint64(int64(samples[i].y))].draws += samples[i].draws
        for label in range(len(classes)):
            rule.slots[uint64(slots)].label = label
            slots += classes[label].draws > 0
        return slots
    for i in range(len(samples)):
        label = int64(samples[i].y)
        own = classes[uint64(label)]
        rule.slots[uint64(slots)].label = label
        slots += own.draws == 0
        own.draws += samples[i].draws
    return slots


@inlined
def _write_total(rule: Gini, slot: int, weight: float, stats: Statistics, index: int) -> None:
    term = rule.slots[slot].total * _factor_of(rule.costs, slot)
    stats.sums[index, 0], stats.sums[index, 1], stats.slot[index] = weight, weight * term, slot
