"""The best split of a node on a factor of up to 53 levels.

With a numeric response or two classes, the best set of levels is a cut in the order of their
means. With more classes every set is tried, or 512 random ones if over 10 levels are present.
Levels that are absent from the node go where R sends them.

A set is one word with a bit for each code. Missing values count as a level, with the code 0.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from pyrandomforest._util.arrays import Floats, Longs, Words
from pyrandomforest._util.intrinsics import count_ones, leading_zeros, trailing_zeros
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.base import MAX_SET_LEVELS
from pyrandomforest.engine.growers.parallel.best_split import (
    NO_SPLIT,
    best_of_lanes,
    consider,
    score_of,
    start_search,
)
from pyrandomforest.engine.growers.parallel.criteria import implements, scan
from pyrandomforest.engine.growers.parallel.extras import Extras
from pyrandomforest.engine.growers.parallel.gini import Gini, cost_of
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    lesser,
    narrow_numbers,
    spread,
    sum_of,
    where,
)
from pyrandomforest.engine.growers.parallel.numeric import restrict_keys
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rng import below, random_bits
from pyrandomforest.engine.growers.parallel.rows import (
    Rows,
    add_at,
    lane_numbers,
    load,
    load_pairs,
    rows_of_lanes,
    store,
)
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    NodeStatistics,
    Samples,
    Statistics,
    sums_at,
)
from pyrandomforest.engine.growers.parallel.small_factors import SmallFactors, make_small_factors
from pyrandomforest.engine.growers.parallel.sorting import sort_keys
from pyrandomforest.engine.growers.parallel.variance import Variance

FEW_LEVELS = 10
RANDOM_SETS = 512

_CODES = 1 + MAX_SET_LEVELS
_PLACE_BITS = 6


class FactorWorkspace(NamedTuple):
    """A level's place is its position among the levels that the node has."""

    sums: Rows
    """Each code's sums, a row for each slot. All 0 between searches.

    The samples take turns at the lanes, so that one seldom waits for the sum of the one before.
    """
    codes: Longs
    """Each place's code."""
    terms: Floats
    """Each place's terms of the separation, and then its weight, `(n_terms + 1, n_codes)`."""
    draws: Floats
    """Each place's draws, if there is a `min_bucket`."""
    members: Rows
    """1 where a lane's set includes a place, `(n_codes, n_lanes)`."""
    small: SmallFactors


def make_factors(slots: int, width: int) -> FactorWorkspace:
    """Allocate one thread's workspace."""
    sums = rows_of_lanes(_CODES * slots, np.float64, NARROW)
    sums["lanes"] = 0.0
    return FactorWorkspace(
        sums,
        np.empty(_CODES, np.int64),
        np.empty((slots + 1, _CODES)),
        np.empty(_CODES),
        rows_of_lanes(_CODES, np.float64, NARROW),
        make_small_factors(slots, width),
    )


def search_factor(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    column: int,
    n_levels: int,
    best_score: float,
    factors: FactorWorkspace,
    extras: Extras | None,
    keys: Rows,
    stream: Words,
) -> tuple[float, int]:
    """Return the top score and, if that beats `best_score`, the set that goes left."""
    raise NotImplementedError


@implements(search_factor)
def _search_for_variance(
    criterion: Variance,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    column: int,
    n_levels: int,
    best_score: float,
    factors: FactorWorkspace,
    extras: Extras | None,
    keys: Rows,
    stream: Words,
) -> tuple[float, int]:
    present, terms = 0, factors.terms
    for index in range(len(samples)):
        code = rank_of(ranks, column, samples[index].row)
        present |= 1 << code
        add_at(factors.sums, 2 * (code * NARROW + index % NARROW), sums_at(stats, index))
    count = _list_levels(present, samples, ranks, column, factors, extras)
    for place in range(count):
        code = factors.codes[place]
        weights, weighted_sums = load_pairs(factors.sums, code * NARROW, narrow_numbers())
        terms[0, place], terms[1, place] = sum_of(weighted_sums), sum_of(weights)
        store(factors.sums, 2 * code, 0.0)
        store(factors.sums, 2 * code + 1, 0.0)
    if count < 2:
        return NO_SPLIT, 0
    # Under `min_bucket`, the best set need not be a cut in the order of the means.
    if extras is not None and (_n_random(extras) or (len(extras.heap) > 1 and _are_few(present))):
        return _search_sets(node, factors, 1, present, n_levels, extras, stream)
    score, cut = _search_by_means(
        criterion, node, stats, samples, factors, count, extras, keys, stream
    )
    if score <= best_score:
        return score, 0

    # R orders two classes' levels by the first class's share, with the absent ones first, and puts
    # the lower ones on the left. In regression an absent level has the response's mean.
    lower, upper = uint32(keys[cut - 1, 0]) - len(samples), uint32(keys[cut, 0]) - len(samples)
    middle = (terms[0, lower] / terms[1, lower] + terms[0, upper] / terms[1, upper]) / 2
    left = 0
    for position in range(cut):
        left |= 1 << factors.codes[uint32(keys[position, 0]) - len(samples)]
    if criterion.classifies:
        return score, _oriented(~left, present, n_levels)
    return score, left | ~present if node.value + middle * node.scale > criterion.mean else left


@implements(search_factor)
def _search_for_gini(
    criterion: Gini,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    column: int,
    n_levels: int,
    best_score: float,
    factors: FactorWorkspace,
    extras: Extras | None,
    keys: Rows,
    stream: Words,
) -> tuple[float, int]:
    present = 0
    for index in range(len(samples)):
        code = rank_of(ranks, column, samples[index].row)
        present |= 1 << code
        factors.sums[code * node.slots + stats.slot[index], index % NARROW] += stats.sums[index, 0]
    count = _list_levels(present, samples, ranks, column, factors, extras)
    for place in range(count):
        row, weight = factors.codes[place] * node.slots, 0.0
        for slot in range(node.slots):
            factors.terms[slot, place] = own = sum_of(load(factors.sums, row + slot))
            store(factors.sums, row + slot, 0.0)
            weight += own
        for slot in range(node.slots):
            term = factors.terms[slot, place] * node.weight - weight * criterion.slots[slot].total
            factors.terms[slot, place] = term * math.sqrt(cost_of(criterion.costs, slot))
        factors.terms[node.slots, place] = weight
    if count < 2:
        return NO_SPLIT, 0
    return _search_sets(node, factors, node.slots, present, n_levels, extras, stream)


@inlined
def _n_random(extras: Extras) -> int:
    return extras.cuts.shape[1] - 2


@inlined
def _are_few(present: int) -> bool:
    return count_ones(present >> 1) <= FEW_LEVELS


@inlined
def _list_levels(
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
    if extras is not None and len(extras.heap) > 1:
        for index in range(len(samples)):
            lower_codes = (1 << rank_of(ranks, column, samples[index].row)) - 1
            factors.draws[count_ones(present & lower_codes)] += samples[index].draws
    return count


@inlined
def _oriented(left: int, present: int, n_levels: int) -> int:
    """In a small factor, send the last level present right, with the absent ones, as R does."""
    if n_levels > FEW_LEVELS:
        return left
    return (left ^ -(left >> (63 - leading_zeros(present)) & 1)) & present


@inlined
def _search_by_means(
    criterion: Variance,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    factors: FactorWorkspace,
    count: int,
    extras: Extras | None,
    keys: Rows,
    stream: Words,
) -> tuple[float, int]:
    """Sort the levels' keys by mean. Return the best score, and how many levels are below it."""
    free = len(samples)
    for place in range(count):
        weighted_sum, weight = factors.terms[0, place], factors.terms[1, place]
        stats.sums[free + place, 0], stats.sums[free + place, 1] = weight, weighted_sum
        # A mean is between -1 and 1, so this keeps all the digits that matter to the order.
        store(keys, place, int(weighted_sum / weight * 2.0**53) << _PLACE_BITS | place)
    sort_keys(keys, count)
    n_left, low, high = 0.0, 0, 0
    for position in range(count):
        place = keys[position, 0] & (1 << _PLACE_BITS) - 1
        store(keys, position, position << INDEX_BITS | free + place)
        if extras is not None:
            low = position if n_left < len(extras.heap) else low
            high = position if node.n_node_samples - n_left >= len(extras.heap) else high
            n_left += factors.draws[place]
    if extras is not None and len(extras.heap) > 1:
        restrict_keys(keys, count, low, high)
    splits = start_search(lane_numbers(keys), stream, criterion.classifies)
    splits = scan(criterion, node, stats, keys, count, splits)
    score, _, cut = best_of_lanes(splits, lane_numbers(keys), 1)
    return score, cut


@inlined
def _search_sets(
    node: NodeStatistics,
    factors: FactorWorkspace,
    n_terms: int,
    present: int,
    n_levels: int,
    extras: Extras | None,
    stream: Words,
) -> tuple[float, int]:
    """Try every set of places, or random ones. Return the best score and its set of codes."""
    count, n_random = count_ones(present), 0 if _are_few(present) else RANDOM_SETS
    if extras is not None:
        n_random = _n_random(extras) or n_random
    numbers = narrow_numbers()
    splits = start_search(numbers, stream, True)
    for first in range(0, n_random or 1 << (count - 1), NARROW):
        sets = spread(0, numbers) if n_random else numbers + first
        for lane in range(min(NARROW, n_random - first)):
            drawn = 1 + below(stream, (1 << count) - 2)
            sets = where((numbers ^ lane) > 0, sets, drawn)
        score = _score_sets(node, factors, n_terms, count, sets)
        if extras is not None and len(extras.heap) > 1:
            score = where(_smaller_side(node, factors, count) < len(extras.heap), NO_SPLIT, score)
        splits = consider(splits, score, sets)
    score, _, best = best_of_lanes(splits, numbers, 2 if count == 2 and not n_random else NARROW)
    left = int64(random_bits(stream)) & ~present
    for place in range(count):
        left |= (best >> place & 1) << factors.codes[place]
    return score, _oriented(left, present, n_levels)


@inlined
def _score_sets(
    node: NodeStatistics, factors: FactorWorkspace, n_terms: int, count: int, sets: Lanes
) -> Lanes:
    """Score a set of places in each lane."""
    left = separation = spread(0.0, sets)
    for place in range(count):
        member = where((sets >> place & 1) > 0, 1.0, 0.0)
        store(factors.members, place, member)
        left = left + member * factors.terms[n_terms, place]
    for row in range(n_terms):
        term = spread(0.0, sets)
        for place in range(count):
            term = term + load(factors.members, place) * factors.terms[row, place]
        separation = separation + term * term
    is_split = (sets > 0) & (sets < (1 << count) - 1)
    return where(is_split, score_of(separation, left, node.weight), NO_SPLIT)


@inlined
def _smaller_side(node: NodeStatistics, factors: FactorWorkspace, count: int) -> Lanes:
    """Return the draws on the smaller side of the sets that were last scored."""
    n_left = spread(0.0, narrow_numbers())
    for place in range(count):
        n_left = n_left + load(factors.members, place) * factors.draws[place]
    return lesser(n_left, node.n_node_samples - n_left)
