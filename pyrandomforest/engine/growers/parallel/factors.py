"""Splits on factors of up to 53 levels, by sets of those levels.

With a numeric response or two classes, the best set of levels is a cut in the order of their
means. With more classes every set is tried, or 512 random ones if over 10 levels are present.
Levels that are absent from the node go where R sends them. Each rule's `search_factor` sums the
levels and chooses among these searches.

A set is one word with a bit for each code. Missing values count as a level, with the code 0.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.intrinsics import count_ones, leading_zeros, trailing_zeros
from pyrandomforest._util.kernel import inlined
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    WIDE,
    Lanes,
    Rows,
    as_rows,
    greatest_of,
    in_lane,
    lane_numbers,
    load,
    n_lanes_of,
    narrow_numbers,
    pick,
    rows_of_lanes,
    spread,
    store,
    sum_of,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.samples import BLOCK, Node, sums_at
from pyrandomforest.engine.growers.parallel.sampling import below, random_bits
from pyrandomforest.engine.growers.parallel.split_rule import (
    HistogramRule,
    SplitRule,
    best_of_lanes,
    consider,
    score_of,
    start_search,
    within_limits,
)
from pyrandomforest.engine.growers.parallel.workspace import NO_MISSING, NO_SPLIT, Split
from pyrandomforest.engine.growers.params import MAX_SET_LEVELS

FEW_LEVELS = 10
RANDOM_SETS = 512

_CODES = 1 + MAX_SET_LEVELS

WEIGHT, DRAWS, TERMS = range(3)
"""A level's totals: its weight, its draws if there is a `min_bucket`, and then its terms."""

_GROUP = 4
"""The totals of every subset of this many levels are listed, so that a set needs few additions."""


class FactorWorkspace(NamedTuple):
    """One thread's arrays for a factor. A level's place is its position among those in the node."""

    ranks: Ranks
    n_levels: Ints
    sums: Rows
    """Each code's sums, a row for each slot. All 0 between searches.

    The samples take turns at the lanes, so that one seldom waits for the sum of the one before.
    """
    codes: Longs
    """Each place's code."""
    totals: Floats
    """Each place's totals, `(n_codes, n_totals)`, with room to fill whole rows of lanes."""
    total_rows: Rows
    """The same memory, as rows."""
    subsets: Rows
    """For each group of places, the totals of each of its subsets."""
    keys: Rows
    num_random_splits: int


def make_factor_workspace(
    ranks: Ranks, n_levels: Ints, slots: int, num_random_splits: int
) -> FactorWorkspace:
    """Allocate one thread's workspace."""
    sums, n_rows = rows_of_lanes(_CODES * slots, np.float64, NARROW), -(-(TERMS + slots) // WIDE)
    totals = np.zeros((_CODES, n_rows * WIDE))
    sums["lanes"] = 0.0
    return FactorWorkspace(
        ranks,
        n_levels,
        sums,
        np.empty(_CODES, np.int64),
        totals,
        as_rows(totals.reshape(-1, WIDE)),
        rows_of_lanes(-(-_CODES // _GROUP) * n_rows << _GROUP, np.float64, WIDE),
        rows_of_lanes(_CODES + BLOCK, np.int64, NARROW),
        num_random_splits,
    )


@piece
def search_factor(
    rule: SplitRule,
    factors: FactorWorkspace,
    node: Node,
    column: int,
    best_score: float,
    stream: Words,
) -> Split:
    """Search one factor. Its set is found only if it beats `best_score`."""
    score, left = rule.search_factor(node, column, best_score, factors, stream)
    return set_split(score, column, left)


@inlined
def set_split(score: float, column: int, left_codes: int) -> Split:
    """Return a split by a set of levels."""
    return Split(score, column, 0, NO_MISSING, 0, 0.0, left_codes)


@inlined
def are_few(present: int) -> bool:
    """Say whether a set of codes has few enough levels for all its subsets to be tried."""
    return count_ones(present >> 1) <= FEW_LEVELS


@inlined
def list_levels(present: int, factors: FactorWorkspace) -> int:
    """Give each code in a set its place, and return how many there are."""
    count, rest = count_ones(present), present
    for place in range(count):
        factors.codes[place] = trailing_zeros(rest)
        rest &= rest - 1
    return count


@inlined
def oriented(left: int, present: int, n_levels: int) -> int:
    """In a small factor, send the last level present right, with the absent ones, as R does."""
    if n_levels > FEW_LEVELS:
        return left
    return (left ^ -(left >> (63 - leading_zeros(present)) & 1)) & present


@inlined
def search_sets(
    node: Node, factors: FactorWorkspace, n_terms: int, present: int, column: int, stream: Words
) -> tuple[float, int]:
    """Try every set of places, or random ones. Return the best score and its set of codes."""
    count, n_rows = count_ones(present), (TERMS + n_terms + WIDE - 1) // WIDE
    n_random = factors.num_random_splits or (0 if are_few(present) else RANDOM_SETS)
    _list_subsets(factors, count, n_terms, n_rows)
    numbers = narrow_numbers()
    splits = start_search(numbers, stream, True)
    n_sets = n_random or 1 << (count - 1)
    for first in range(0, n_sets, NARROW):
        sets = spread(0, numbers)
        separation = weight = draws = spread(0.0, numbers)
        for lane in range(min(NARROW, n_sets - first)):
            drawn = 1 + below(stream, (1 << count) - 2) if n_random else first + lane
            totals, squares = _set_totals(factors.subsets, count, n_rows, drawn)
            others = (numbers ^ lane) > 0
            sets, separation = where(others, sets, drawn), where(others, separation, squares)
            weight = where(others, weight, in_lane(totals, WEIGHT))
            draws = where(others, draws, in_lane(totals, DRAWS))
        score = where(sets > 0, score_of(separation, weight, node.weight), NO_SPLIT)
        splits = consider(splits, within_limits(score, draws, draws, node), sets)
    score, _, best = best_of_lanes(splits, numbers, NARROW)
    left = int64(random_bits(stream)) & ~present
    for place in range(count):
        left |= (best >> place & 1) << factors.codes[place]
    return score, oriented(left, present, factors.n_levels[column])


@inlined
def _list_subsets(factors: FactorWorkspace, count: int, n_terms: int, n_rows: int) -> None:
    """Write `n_rows` rows of totals for each subset of each group of the `count` places."""
    subsets, stride = factors.subsets, factors.totals.shape[1] // WIDE
    for place in range(count):
        start, size = (place // _GROUP << _GROUP) * n_rows, n_rows << place % _GROUP
        for row in range(n_rows):
            is_total = lane_numbers(subsets) < TERMS + n_terms - row * WIDE
            own = where(is_total, load(factors.total_rows, place * stride + row), 0.0)
            store(subsets, start + row, 0.0)
            for without in range(start + row, start + size, n_rows):
                store(subsets, without + size, load(subsets, without) + own)


@inlined
def _set_totals(subsets: Rows, count: int, n_rows: int, places: int) -> tuple[Lanes, float]:
    """Return the first row of a set's totals, and the sum of the squares of all its terms."""
    numbers = lane_numbers(subsets)
    totals = squares = spread(0.0, numbers)
    for row in range(n_rows - 1, -1, -1):
        totals, rest = spread(0.0, numbers), places
        for start in range(0, (count + _GROUP - 1) // _GROUP << _GROUP, 1 << _GROUP):
            totals = totals + load(subsets, (start + (rest & (1 << _GROUP) - 1)) * n_rows + row)
            rest >>= _GROUP
        squares = squares + where(numbers < TERMS - row * WIDE, 0.0, totals * totals)
    return totals, sum_of(squares)


MAX_SMALL_LEVELS = 6
"""A factor with more levels has enough sets to fill the lanes by itself."""


class SmallFactors(NamedTuple):
    """One thread's arrays for searching several small factors, one in each lane."""

    columns: Rows
    """The candidates, in one row."""
    sums: Rows
    """A histogram with a bin for each code."""
    terms: Rows
    """Each bin's terms of the separation, in the same rows."""
    weights: Rows
    """Each code's weight, and then each code's draws."""


_SMALL_CODES = 1 + MAX_SMALL_LEVELS


def make_small_factors(slots: int, columns: Longs) -> SmallFactors:
    """Allocate one thread's workspace, for the candidates in `columns`, `(n_lanes,)`."""
    sums, terms, weights = (
        rows_of_lanes(_SMALL_CODES * n, np.float64, len(columns)) for n in (slots, slots, 2)
    )
    return SmallFactors(as_rows(columns[None]), sums, terms, weights)


@piece
def search_small_factors(
    rule: HistogramRule,
    ranks: Ranks,
    n_levels: Ints,
    small: SmallFactors,
    node: Node,
    n_lanes: int,
    _: float,
    stream: Words,
) -> Split:
    """Return the best split on the first `n_lanes` candidates.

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
        weight, draws, n_terms = rule.write_terms(node, small.sums, code * node.slots, small.terms)
        store(small.weights, code, weight)
        store(small.weights, _SMALL_CODES + code, draws)
        movable = where(weight > 0.0, present, movable)
        n_subsets = where((weight > 0.0) & (present > 0), n_subsets * 2, n_subsets)
        present = where(weight > 0.0, present | 1 << code, present)
    sets, splits = spread(0, numbers), start_search(numbers, stream, True)
    for subset in range(1, greatest_of(n_subsets)):
        sets = (sets - movable) & movable  # The next subset of the movable codes.
        score = _score_small_sets(node, small, n_codes - 1, n_terms, sets)
        splits = consider(splits, where(n_subsets > subset, score, NO_SPLIT), sets)
    best, lane, left = best_of_lanes(splits, numbers, n_lanes)
    return set_split(best, small.columns[0, lane], left)


@inlined
def _score_small_sets(
    node: Node, small: SmallFactors, last_code: int, n_terms: int, sets: Lanes
) -> Lanes:
    left, separation = _set_sum(small.weights, 0, 1, last_code, sets), spread(0.0, sets)
    for row in range(n_terms):
        term = _set_sum(small.terms, row, node.slots, last_code, sets)
        separation = separation + term * term
    score = score_of(separation, left, node.weight)
    if node.min_bucket == 1:
        return score
    draws = _set_sum(small.weights, _SMALL_CODES, 1, last_code, sets)
    return within_limits(score, draws, draws, node)


@inlined
def _set_sum(rows: Rows, first: int, step: int, last_code: int, sets: Lanes) -> Lanes:
    """Add up the rows of the codes in each lane's set. A code's row is `first + code * step`."""
    total = spread(0.0, sets)
    for code in range(1, last_code):
        total = total + where((sets & 1 << code) > 0, load(rows, first + code * step), 0.0)
    return total
