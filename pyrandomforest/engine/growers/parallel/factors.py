"""Splits on factors: by sets of levels or, past 53 levels, by an order that each tree gives them.

With a numeric response or two classes, the best set of levels is a cut in the order of their
means. With more classes every set is tried, or 512 random ones if over 10 levels are present.
Levels that are absent from the node go where R sends them. Each rule's `search_factor` sums the
levels and chooses among these searches.

A set is one word with a bit for each code. Missing values count as a level, with the code 0.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.intrinsics import count_ones, leading_zeros, trailing_zeros
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.base import MAX_SET_LEVELS
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    Rows,
    greatest_of,
    in_lane,
    lane_numbers,
    lesser,
    load,
    n_lanes_of,
    narrow_numbers,
    pick,
    rows_of_lanes,
    spread,
    store,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of, set_rank
from pyrandomforest.engine.growers.parallel.samples import Node, Samples, sort_keys, sums_at
from pyrandomforest.engine.growers.parallel.sampling import below, random_bits
from pyrandomforest.engine.growers.parallel.split_rule import (
    NO_SPLIT,
    HistogramRule,
    best_of_lanes,
    consider,
    score_of,
    start_search,
)
from pyrandomforest.engine.growers.parallel.workspace import Extras

FEW_LEVELS = 10
RANDOM_SETS = 512

_CODES = 1 + MAX_SET_LEVELS


class FactorWorkspace(NamedTuple):
    """One thread's arrays for a factor. A level's place is its position among those in the node."""

    sums: Rows
    """Each code's sums, a row for each slot. All 0 between searches.

    The samples take turns at the lanes, so that one seldom waits for the sum of the one before.
    """
    codes: Longs
    """Each place's code."""
    terms: Floats
    """Each place's terms of the separation, `(n_terms, n_codes)`."""
    weights: Floats
    """Each place's weight."""
    draws: Floats
    """Each place's draws, if there is a `min_bucket`."""
    members: Rows
    """1 where a lane's set includes a place, `(n_codes, n_lanes)`."""


def make_factors(slots: int) -> FactorWorkspace:
    """Allocate one thread's workspace."""
    sums = rows_of_lanes(_CODES * slots, np.float64, NARROW)
    sums["lanes"] = 0.0
    return FactorWorkspace(
        sums,
        np.empty(_CODES, np.int64),
        np.empty((slots, _CODES)),
        np.empty(_CODES),
        np.empty(_CODES),
        rows_of_lanes(_CODES, np.float64, NARROW),
    )


@inlined
def are_few(present: int) -> bool:
    """Say whether a set of codes has few enough levels for all its subsets to be tried."""
    return count_ones(present >> 1) <= FEW_LEVELS


@inlined
def list_levels(
    present: int,
    samples: Samples,
    ranks: Ranks,
    column: int,
    factors: FactorWorkspace,
    extras: Extras | None,
) -> int:
    """Give each code in a set its place, and return how many there are."""
    count, rest = count_ones(present), present
    for place in range(count):
        factors.codes[place], factors.draws[place] = trailing_zeros(rest), 0.0
        rest &= rest - 1
    if extras is not None and extras.min_bucket > 1:
        for index in range(len(samples)):
            lower_codes = (1 << rank_of(ranks, column, samples[index].row)) - 1
            factors.draws[count_ones(present & lower_codes)] += samples[index].draws
    return count


@inlined
def oriented(left: int, present: int, n_levels: int) -> int:
    """In a small factor, send the last level present right, with the absent ones, as R does."""
    if n_levels > FEW_LEVELS:
        return left
    return (left ^ -(left >> (63 - leading_zeros(present)) & 1)) & present


@inlined
def search_sets(
    node: Node,
    factors: FactorWorkspace,
    n_terms: int,
    present: int,
    n_levels: int,
    extras: Extras | None,
    stream: Words,
) -> tuple[float, int]:
    """Try every set of places, or random ones. Return the best score and its set of codes."""
    count, n_random = count_ones(present), 0 if are_few(present) else RANDOM_SETS
    if extras is not None:
        n_random = extras.num_random_splits or n_random
    numbers = narrow_numbers()
    splits = start_search(numbers, stream, True)
    for first in range(0, n_random or 1 << (count - 1), NARROW):
        sets = spread(0, numbers) if n_random else numbers + first
        for lane in range(min(NARROW, n_random - first)):
            drawn = 1 + below(stream, (1 << count) - 2)
            sets = where((numbers ^ lane) > 0, sets, drawn)
        score = _score_sets(node, factors, n_terms, count, sets)
        if extras is not None and extras.min_bucket > 1:
            score = where(_smaller_side(node, factors, count) < extras.min_bucket, NO_SPLIT, score)
        splits = consider(splits, score, sets)
    score, _, best = best_of_lanes(splits, numbers, 2 if count == 2 and not n_random else NARROW)
    left = int64(random_bits(stream)) & ~present
    for place in range(count):
        left |= (best >> place & 1) << factors.codes[place]
    return score, oriented(left, present, n_levels)


@inlined
def _score_sets(
    node: Node, factors: FactorWorkspace, n_terms: int, count: int, sets: Lanes
) -> Lanes:
    """Score a set of places in each lane."""
    left = separation = spread(0.0, sets)
    for place in range(count):
        member = where((sets >> place & 1) > 0, 1.0, 0.0)
        store(factors.members, place, member)
        left = left + member * factors.weights[place]
    for row in range(n_terms):
        term = spread(0.0, sets)
        for place in range(count):
            term = term + load(factors.members, place) * factors.terms[row, place]
        separation = separation + term * term
    is_split = (sets > 0) & (sets < (1 << count) - 1)
    return where(is_split, score_of(separation, left, node.weight), NO_SPLIT)


@inlined
def _smaller_side(node: Node, factors: FactorWorkspace, count: int) -> Lanes:
    """Return the draws on the smaller side of the sets that were last scored."""
    n_left = spread(0.0, narrow_numbers())
    for place in range(count):
        n_left = n_left + load(factors.members, place) * factors.draws[place]
    return lesser(n_left, node.n_node_samples - n_left)


MAX_SMALL_LEVELS = 6
"""A factor with more levels has enough sets to fill the lanes by itself."""


class SmallFactors(NamedTuple):
    """One thread's arrays for searching several small factors, one in each lane."""

    max_levels: int
    """The most levels of a factor that is searched in this way, which is 0 in regression."""
    columns: Rows
    """The candidates, in one row."""
    sums: Rows
    """A histogram with a bin for each code."""
    terms: Rows
    """Each bin's terms of the separation, in the same rows."""
    weights: Rows
    """Each code's weight."""


def make_small_factors(slots: int, width: int, classifies: bool) -> SmallFactors:
    """Allocate one thread's workspace."""
    n_codes = 1 + MAX_SMALL_LEVELS
    sums, terms, weights = (
        rows_of_lanes(n_codes * n, np.float64, width) for n in (slots, slots, 1)
    )
    columns = rows_of_lanes(1, np.int64, width)
    return SmallFactors(MAX_SMALL_LEVELS * classifies, columns, sums, terms, weights)


@inlined
def search_small_factors(
    rule: HistogramRule,
    node: Node,
    ranks: Ranks,
    n_levels: Ints,
    small: SmallFactors,
    n_lanes: int,
    stream: Words,
) -> tuple[float, int, int]:
    """Return the best score of the first `n_lanes` candidates, its column and its left codes.

    Every set of the levels present is tried. The last one and the absent ones go right, as in R.
    """
    numbers = lane_numbers(small.columns)
    columns = where(numbers < n_lanes, load(small.columns, 0), small.columns[0, 0])
    n_codes = 1 + greatest_of(pick(n_levels, columns))
    width = n_lanes_of(small.sums)
    for place in range(node.slots, n_codes * node.slots):
        store(small.sums, place, 0.0)
    for index in range(len(node.samples)):
        row, own = node.samples[index].row, sums_at(node.stats, index)
        first = node.stats.slot[index] * width
        for lane in range(width):
            if lane < n_lanes:
                code = rank_of(ranks, in_lane(columns, lane), row)
                rule.add_to_bin(own, small.sums, code * (node.slots * width) + first, lane)
    present = movable = spread(0, numbers)
    n_subsets, n_terms = spread(1, numbers), 0
    for code in range(1, n_codes):
        weight, n_terms = rule.write_terms(node, small.sums, code * node.slots, small.terms)
        store(small.weights, code, weight)
        movable = where(weight > 0.0, present, movable)
        n_subsets = where((weight > 0.0) & (present > 0), n_subsets * 2, n_subsets)
        present = where(weight > 0.0, present | 1 << code, present)
    sets, splits = spread(0, numbers), start_search(numbers, stream, True)
    for subset in range(1, greatest_of(n_subsets)):
        sets = (sets - movable) & movable  # The next subset of the movable codes.
        score = _score_small_sets(node, small, n_codes - 1, n_terms, sets)
        splits = consider(splits, where(n_subsets > subset, score, NO_SPLIT), sets)
    best, lane, left = best_of_lanes(splits, numbers, n_lanes)
    return best, small.columns[0, lane], left


@inlined
def _score_small_sets(
    node: Node, small: SmallFactors, last_code: int, n_terms: int, sets: Lanes
) -> Lanes:
    left = separation = spread(0.0, sets)
    for code in range(1, last_code):
        left = left + where((sets & 1 << code) > 0, load(small.weights, code), 0.0)
    for row in range(n_terms):
        term = spread(0.0, sets)
        for code in range(1, last_code):
            own = load(small.terms, code * node.slots + row)
            term = term + where((sets & 1 << code) > 0, own, 0.0)
        separation = separation + term * term
    return score_of(separation, left, node.weight)


_CODE_BITS = 11
_MAX_ITERATIONS = 100
_CONVERGED = 1 - 1e-9


@routine
def order_levels(
    x: Floats, ranks: Ranks, n_levels: Ints, samples: Samples, extras: Extras, keys: Rows
) -> None:
    """Rank the levels of each factor that has a slot, and write the samples' ranks to `ranks`.

    This is done once for each tree, from its bag alone, and the factor is then split like a number.
    Searching sets of many levels at each node would overfit. The order is by mean response or, with
    three classes or more, by the first principal component of the levels' class shares
    (Coppersmith, Hong and Hosking, 1999).
    """
    for column in range(len(x)):
        if extras.order_slots[column] < 0:
            continue
        weights = extras.level_weights[: 1 + n_levels[column]]
        sums, own = extras.level_deviations[: len(weights)], extras.level_ranks
        _level_deviations(x[column], samples, weights, sums)
        _first_component(weights, sums, extras.component)
        _rank_levels(sums, extras.component[0], keys, own[extras.order_slots[column]])
        for i in range(len(samples)):
            code = _code(x[column, samples[i].row])
            set_rank(ranks, column, samples[i].row, own[extras.order_slots[column], code])


@routine
def _code(value: float) -> int:
    return int64(value) if value == value else 0


@routine
def _level_deviations(codes: Floats, samples: Samples, weights: Floats, sums: Floats) -> None:
    """Set each level's weight, and how far its mean or its shares are from those of the bag.

    Row 0 is for missing values, and is left with no weight. A level that the bag lacks has no
    deviation, and so stands in the middle of the order.
    """
    for code in range(len(sums)):
        weights[code] = 0.0
        for term in range(sums.shape[1]):
            sums[code, term] = 0.0
    for i in range(len(samples)):
        sample, code = samples[i], _code(codes[samples[i].row])
        weights[code] += sample.draws
        if sums.shape[1] > 1:
            sums[code, uint32(sample.y)] += sample.draws
        else:
            sums[code, 0] += sample.draws * (sample.y - samples[0].y)
    for term in range(sums.shape[1]):
        weight = total = 0.0
        for code in range(len(sums)):
            weight, total = weight + weights[code], total + sums[code, term]
        for code in range(len(sums)):
            if weights[code]:
                sums[code, term] = sums[code, term] / weights[code] - total / weight
    weights[0] = 0.0


@routine
def _project(deviations: Floats, direction: Floats) -> float:
    total = 0.0
    for term in range(len(direction)):
        total += deviations[term] * direction[term]
    return total


@routine
def _first_component(weights: Floats, sums: Floats, component: Floats) -> None:
    """Set `component[0]` by power iteration, whose sums are in the same order on any machine."""
    current, following = component[0], component[1]
    for term in range(len(current)):
        current[term] = 1 / math.sqrt(1 + term)  # Deviations of shares sum to 0, so it must vary.
    for iteration in range(_MAX_ITERATIONS if len(current) > 1 else 0):
        for term in range(len(current)):
            following[term] = 0.0
        for code in range(len(sums)):
            along = weights[code] * _project(sums[code], current)
            for term in range(len(current)):
                following[term] += along * sums[code, term]
        squares = agreement = 0.0
        for term in range(len(current)):
            squares += following[term] * following[term]
            agreement += following[term] * current[term]
        if squares == 0:
            return
        for term in range(len(current)):
            current[term] = following[term] / math.sqrt(squares)
        if iteration and agreement > _CONVERGED * math.sqrt(squares):
            return


@routine
def _rank_levels(sums: Floats, direction: Floats, keys: Rows, level_ranks: Ints) -> None:
    """Give the levels the ranks from 1, by their deviations along a direction."""
    largest = 1e-300
    for code in range(1, len(sums)):
        largest = max(largest, abs(_project(sums[code], direction)))
    for code in range(1, len(sums)):
        score = _project(sums[code], direction) / largest
        store(keys, code - 1, int64(score * 2.0**50) << _CODE_BITS | code)
    sort_keys(keys, len(sums) - 1)
    for rank in range(1, len(sums)):
        level_ranks[keys[rank - 1, 0] & (1 << _CODE_BITS) - 1] = rank
