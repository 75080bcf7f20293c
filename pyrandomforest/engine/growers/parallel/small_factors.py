"""The best split of a classification's node among several small factors, one in each lane.

Every set of the levels present is tried. The last of them and the absent ones go right, as in R.
"""

from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Ints, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.parallel.best_split import (
    NO_SPLIT,
    best_of_lanes,
    consider,
    score_of,
    start_search,
)
from pyrandomforest.engine.growers.parallel.criteria import add_to_bin, write_terms
from pyrandomforest.engine.growers.parallel.lanes import Lanes, greatest_of, in_lane, spread, where
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rows import (
    Rows,
    lane_numbers,
    load,
    n_lanes_of,
    pick,
    rows_of_lanes,
    store,
)
from pyrandomforest.engine.growers.parallel.samples import (
    NodeStatistics,
    Samples,
    Statistics,
    sums_at,
)

MAX_SMALL_LEVELS = 6
"""A factor with more levels has enough sets to fill the lanes by itself."""


class SmallFactors(NamedTuple):
    columns: Rows
    """The candidates, in one row."""
    sums: Rows
    """A histogram with a bin for each code. Its sums become the terms of the separation."""
    weights: Rows
    """Each code's weight."""


def make_small_factors(slots: int, width: int) -> SmallFactors:
    """Allocate one thread's workspace."""
    return SmallFactors(
        rows_of_lanes(1, np.int64, width),
        rows_of_lanes((1 + MAX_SMALL_LEVELS) * slots, np.float64, width),
        rows_of_lanes(1 + MAX_SMALL_LEVELS, np.float64, width),
    )


@inlined
def search_small_factors(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    n_levels: Ints,
    small: SmallFactors,
    n_lanes: int,
    stream: Words,
) -> tuple[float, int, int]:
    """Return the best score of the first `n_lanes` candidates, its column and its left codes."""
    numbers = lane_numbers(small.columns)
    columns = where(numbers < n_lanes, load(small.columns, 0), small.columns[0, 0])
    n_codes = 1 + greatest_of(pick(n_levels, columns))
    _sum_levels(criterion, node, stats, samples, ranks, columns, n_codes, small, n_lanes)
    present = movable = spread(0, numbers)
    n_subsets, n_terms = spread(1, numbers), 0
    for code in range(1, n_codes):
        weight, n_terms = write_terms(criterion, node, small.sums, code * node.slots)
        store(small.weights, code, weight)
        movable = where(weight > 0.0, present, movable)
        n_subsets = where((weight > 0.0) & (present > 0), n_subsets * 2, n_subsets)
        present = where(weight > 0.0, present | 1 << code, present)
    sets, splits = spread(0, numbers), start_search(numbers, stream, True)
    for subset in range(1, greatest_of(n_subsets)):
        sets = (sets - movable) & movable  # The next subset of the movable codes.
        score = _score_sets(node, small, n_codes - 1, n_terms, sets)
        splits = consider(splits, where(n_subsets > subset, score, NO_SPLIT), sets)
    best, lane, left = best_of_lanes(splits, numbers, n_lanes)
    return best, small.columns[0, lane], left


@inlined
def _sum_levels(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    ranks: Ranks,
    columns: Lanes,
    n_codes: int,
    small: SmallFactors,
    n_lanes: int,
) -> None:
    width = n_lanes_of(small.sums)
    for row in range(node.slots, n_codes * node.slots):
        store(small.sums, row, 0.0)
    for index in range(len(samples)):
        row, own, first = samples[index].row, sums_at(stats, index), stats.slot[index] * width
        for lane in range(width):
            if lane < n_lanes:
                code = rank_of(ranks, in_lane(columns, lane), row)
                add_to_bin(criterion, own, small.sums, code * (node.slots * width) + first, lane)


@inlined
def _score_sets(
    node: NodeStatistics, small: SmallFactors, last_code: int, n_terms: int, sets: Lanes
) -> Lanes:
    left = separation = spread(0.0, sets)
    for code in range(1, last_code):
        left = left + where((sets & 1 << code) > 0, load(small.weights, code), 0.0)
    for row in range(n_terms):
        term = spread(0.0, sets)
        for code in range(1, last_code):
            own = load(small.sums, code * node.slots + row)
            term = term + where((sets & 1 << code) > 0, own, 0.0)
        separation = separation + term * term
    return score_of(separation, left, node.weight)
