"""The best split of a node on one factor.

With a numeric response or two classes, the best set of levels is a cut in the order of their
means. With more classes every set is tried, or 512 random ones if over 10 levels are present.
Levels that are absent from the node go where R sends them.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Longs, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.growers.parallel.best_split import (
    NO_SPLIT,
    best_of_lanes,
    consider,
    score_of,
    start_search,
)
from pyrandomforest.growers.parallel.criteria import implements, scan
from pyrandomforest.growers.parallel.gini import Gini
from pyrandomforest.growers.parallel.lanes import (
    LANES,
    Lanes,
    in_lane,
    lane_numbers,
    load,
    rows_of_lanes,
    spread,
    store,
    where,
)
from pyrandomforest.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.growers.parallel.rng import random_bits
from pyrandomforest.growers.parallel.samples import INDEX_BITS, NodeStatistics, Samples, Statistics
from pyrandomforest.growers.parallel.sorting import sort_keys
from pyrandomforest.growers.parallel.variance import Variance

FEW_LEVELS = 10
RANDOM_SETS = 512

_PLACE_BITS = 10
"""Enough to number 1,024 levels."""


class FactorWorkspace(NamedTuple):
    sums: Floats
    """Each level's sums, `(n_levels, n_slots)`. All 0 between searches."""
    seen: NDArray[np.uint8]
    """Whether each level is in `present`. All 0 between searches."""
    present: NDArray[np.uint32]
    """The levels in the node. A level's *place* is its position here."""
    terms: Floats
    """Each place's W L - w T for each class (see `gini`), then its w, `(n_slots + 1, n_levels)`."""
    members: Floats
    """1 where a lane's set includes a place, `(n_levels, LANES)`."""
    chosen: Longs
    """The left levels of the best split so far, as bits."""


def words_for(n_levels: int) -> int:
    """Return how many words hold a set of levels."""
    return (n_levels + 63) >> 6


def make_factors(n_levels: int, slots: int) -> FactorWorkspace:
    """Allocate one thread's workspace for factors of up to `n_levels` levels."""
    return FactorWorkspace(
        np.zeros((n_levels, slots)),
        np.zeros(n_levels, np.uint8),
        np.empty(n_levels + 1, np.uint32),
        np.empty((slots + 1, n_levels)),
        rows_of_lanes(n_levels, np.float64),
        np.empty(words_for(n_levels), np.int64),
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
    keys: Longs,
    stream: Words,
) -> float:
    """Return the top score. If it beats `best_score`, put its left levels in `factors.chosen`."""
    raise NotImplementedError


@inlined
def has_level(words: Longs, level: int) -> int:
    """Return 1 if a set has a level, and otherwise 0."""
    return words[uint64(level >> 6)] >> (level & 63) & 1


@inlined
def _set_level(words: Longs, level: int, goes_left: int) -> None:
    words[level >> 6] ^= (has_level(words, level) ^ goes_left) << (level & 63)


@inlined
def _note_level(factors: FactorWorkspace, level: int, count: int) -> int:
    """List a level if it is new, and return the number listed."""
    factors.present[uint64(count)] = level
    count += 1 - factors.seen[uint64(level)]
    factors.seen[uint64(level)] = 1
    return count


@inlined
def _orient_set(factors: FactorWorkspace, n_levels: int, count: int, classifies: bool) -> None:
    """Clear the bits past the last level, and choose the sides of a small factor as R does.

    In classification, R sends the last level present to the right, and the absent ones with it.
    """
    if classifies and n_levels <= FEW_LEVELS:
        present = last = 0
        for place in range(count):
            present |= 1 << factors.present[place]
            last = max(last, factors.present[place])
        factors.chosen[0] = (factors.chosen[0] ^ -has_level(factors.chosen, last)) & present
    elif n_levels & 63:
        factors.chosen[n_levels >> 6] &= (1 << (n_levels & 63)) - 1


@implements(search_factor)
def _search_by_means(
    criterion: Variance,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    column: int,
    n_levels: int,
    best_score: float,
    factors: FactorWorkspace,
    keys: Longs,
    stream: Words,
) -> float:
    count, free = 0, len(samples)
    for index in range(free):
        level = rank_of(ranks, column, samples[index].row)
        count = _note_level(factors, level, count)
        factors.sums[level, 0] += stats.weight[index]
        factors.sums[level, 1] += stats.weighted_sum[index]
    for place in range(count):
        level = factors.present[place]
        weight, weighted_sum = factors.sums[level, 0], factors.sums[level, 1]
        factors.sums[level, 0] = factors.sums[level, 1] = factors.seen[level] = 0
        stats.weight[free + place], stats.weighted_sum[free + place] = weight, weighted_sum
        # A mean is between -1 and 1, so this keeps all the digits that matter to the order.
        store(keys, place, int(weighted_sum / weight * 2.0**51) << _PLACE_BITS | place)
    sort_keys(keys, count)
    for position in range(count):
        place = keys[position, 0] & (1 << _PLACE_BITS) - 1
        store(keys, position, position << INDEX_BITS | free + place)
    splits = start_search(stream, criterion.classifies)
    score, _, cut = best_of_lanes(scan(criterion, node, stats, keys, count, splits), 1)
    if score <= best_score:
        return score

    # R orders two classes' levels by the first class's share, with the absent ones first, and puts
    # the lower ones on the left. In regression an absent level has the response's mean.
    lower, upper = uint32(keys[cut - 1, 0]), uint32(keys[cut, 0])
    middle = (
        stats.weighted_sum[lower] / stats.weight[lower]
        + stats.weighted_sum[upper] / stats.weight[upper]
    ) / 2
    absent_left = criterion.classifies or node.value + middle * node.scale > criterion.mean
    for word in range(len(factors.chosen)):
        factors.chosen[word] = -int64(absent_left)
    for position in range(count):
        level = factors.present[uint32(keys[position, 0]) - free]
        _set_level(factors.chosen, int64(level), int64((position < cut) != criterion.classifies))
    _orient_set(factors, n_levels, count, criterion.classifies)
    return score


@implements(search_factor)
def _search_sets(
    criterion: Gini,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    column: int,
    n_levels: int,
    best_score: float,
    factors: FactorWorkspace,
    keys: Longs,
    stream: Words,
) -> float:
    count = 0
    for index in range(len(samples)):
        level = rank_of(ranks, column, samples[index].row)
        count = _note_level(factors, level, count)
        factors.sums[level, stats.slot[index]] += stats.weight[index]
    for place in range(count):
        level, weight = factors.present[place], 0.0
        for slot in range(node.slots):
            weight += factors.sums[level, slot]
        for slot in range(node.slots):
            expected = weight * criterion.slots[slot].total
            factors.terms[slot, place] = factors.sums[level, slot] * node.weight - expected
            factors.sums[level, slot] = 0.0
        factors.terms[node.slots, place] = weight
        factors.seen[level] = 0
    if count < 2:
        return NO_SPLIT

    # A set is one word with a bit for each place. `_bits_for` extends it past 64 places.
    exhaustive = count <= FEW_LEVELS
    splits = start_search(stream, True)
    for first in range(0, 1 << (count - 1) if exhaustive else RANDOM_SETS, LANES):
        sets = lane_numbers() + first
        if not exhaustive:
            for lane in range(LANES):
                keys[0, lane] = random_bits(stream)
            sets = load(keys, 0)
        splits = consider(splits, _score_sets(node, factors, count, sets), sets)
    score, _, best = best_of_lanes(splits, 2 if count == 2 else LANES)
    if score <= best_score:
        return score

    for word in range(len(factors.chosen)):
        factors.chosen[word] = random_bits(stream)
    bits = spread(best)
    for place in range(count):
        bits = _bits_for(bits, place)
        _set_level(
            factors.chosen, int64(factors.present[place]), in_lane(bits, 0) >> (place & 63) & 1
        )
    _orient_set(factors, n_levels, count, True)
    return score


@inlined
def _bits_for(bits: Lanes, place: int) -> Lanes:
    """Return the word that has this place's bit. Every 64th place hashes it into a new word."""
    if place and not place & 63:
        bits = (bits ^ bits >> 32) * 0x2545F4914F6CDD1D + 1
        bits = (bits ^ bits >> 32) * 0x2545F4914F6CDD1D
        bits = bits ^ bits >> 32
    return bits


@inlined
def _score_sets(node: NodeStatistics, factors: FactorWorkspace, count: int, bits: Lanes) -> Lanes:
    """Score a set of places in each lane."""
    size = left = separation = spread(0.0)
    for place in range(count):
        bits = _bits_for(bits, place)
        member = where((bits >> (place & 63) & 1) > 0, 1.0, 0.0)
        store(factors.members, place, member)
        size, left = size + member, left + member * factors.terms[node.slots, place]
    for slot in range(node.slots):
        term = spread(0.0)
        for place in range(count):
            term = term + load(factors.members, place) * factors.terms[slot, place]
        separation = separation + term * term
    return where((size > 0) & (size < count), score_of(separation, left, node.weight), NO_SPLIT)
