"""Splits on numeric columns, one in each lane: the best cut, or the best of a few random ones."""

from collections.abc import Callable

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import (
    Lanes,
    Rows,
    as_bits,
    as_floats,
    greater,
    in_lane,
    lane_numbers,
    lesser,
    load,
    spread,
    store,
    where,
    width_of,
    with_lane,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of, ranks_of
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, Node, Samples, sort_keys
from pyrandomforest.engine.growers.parallel.sampling import uniform
from pyrandomforest.engine.growers.parallel.split_rule import (
    SplitRule,
    best_of_lanes,
    consider,
    start_search,
)
from pyrandomforest.engine.growers.parallel.workspace import (
    COLUMN,
    LAST_RANK,
    MISSING_LEFT,
    NO_SPLIT,
    SIDE,
    Split,
)


@inlined
def _candidates(lanes: Rows, n_lanes: int) -> Lanes:
    """Return each lane's column. Spare lanes repeat one that is being fetched anyway."""
    return where(lane_numbers(lanes) < n_lanes, load(lanes, COLUMN), lanes[COLUMN, 0])


@piece
def search_numbers(
    rule: SplitRule,
    ranks: Ranks,
    lanes: Rows,
    all_keys: Rows,
    left: Rows,
    max_sorted: int,
    prune: Callable[[Node, int, float], int],
    node: Node,
    n_lanes: int,
    first_key: int,
    best_score: float,
    stream: Words,
) -> Split:
    """Find the best cut, and leave the sorted keys from the row `first_key` on.

    A node of more than `max_sorted` samples is pruned first, and must have `first_key` 0. A split
    that cannot beat `best_score` may then be missed.
    """
    samples, keys, numbers = node.samples, all_keys[first_key:], lane_numbers(lanes)
    count = len(samples)
    if count > max_sorted:
        count = prune(node, n_lanes, best_score)
    else:
        columns = _candidates(lanes, n_lanes)
        missing_rank = where(load(lanes, SIDE) > MISSING_LEFT, LAST_RANK, 0)
        for index in range(count):
            rank = ranks_of(ranks, columns, samples[index].row)
            store(keys, index, where(rank > 0, rank, missing_rank) << INDEX_BITS | index)
    sort_keys(keys, count)
    splits = rule.scan(node, keys, count, left, start_search(numbers, stream, False))
    score, lane, cut = best_of_lanes(splits, numbers, n_lanes)
    return Split(score, lanes[COLUMN, lane], lane, lanes[SIDE, lane], cut, 0.0, 0)


@piece
def search_random_splits(
    rule: SplitRule,
    x: Floats,
    ranks: Ranks,
    order_slots: Ints,
    lanes: Rows,
    values: Rows,
    left: Rows,
    n_thresholds: int,
    node: Node,
    n_lanes: int,
    first_key: int,
    best_score: float,
    stream: Words,
) -> Split:
    """Try thresholds drawn uniformly over each column's range in the node."""
    samples, numbers = node.samples, lane_numbers(lanes)
    columns = _candidates(lanes, n_lanes)
    for index in range(len(samples)):
        store(values, index, _values_at(x, columns, samples[index].row))
    for lane in range(n_lanes):
        if order_slots[lanes[COLUMN, lane]] >= 0:
            _take_ranks(samples, ranks, lanes[COLUMN, lane], values, lane)
    low, high, top = _place_missing(values, len(samples), load(lanes, SIDE))
    splits = start_search(numbers, stream, False)
    for _ in range(n_thresholds):
        share = _draw_shares(lanes, n_lanes, stream)
        drawn = low * (1.0 - share) + high * share
        drawn = where((drawn > low) & (drawn < high), drawn, low)
        score = where(top > drawn, rule.score_thresholds(node, values, drawn, left), NO_SPLIT)
        splits = consider(splits, score, as_bits(drawn))
    best, lane, _ = best_of_lanes(splits, numbers, n_lanes)
    threshold = in_lane(as_floats(splits[1]), lane)
    return Split(best, lanes[COLUMN, lane], lane, lanes[SIDE, lane], 0, threshold, 0)


@inlined
def _values_at(x: Floats, columns: Lanes, row: int) -> Lanes:
    """Return a row's value in each lane's column."""
    values = spread(0.0, columns)
    for lane in range(width_of(columns)):
        values = with_lane(values, lane, x[uint64(in_lane(columns, lane)), row])
    return values


@inlined
def _take_ranks(samples: Samples, ranks: Ranks, column: int, values: Rows, lane: int) -> None:
    """Replace the codes of a factor whose levels were put in order by their ranks."""
    for index in range(len(samples)):
        if values[index, lane] == values[index, lane]:
            values[index, lane] = rank_of(ranks, column, samples[index].row)


@inlined
def _place_missing(values: Rows, count: int, sides: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Put missing values at the infinity on their side.

    Return the least and the greatest of the other values, and the greatest of all.
    """
    end = where(sides > MISSING_LEFT, np.inf, -np.inf)
    low, high, top = spread(np.inf, sides), spread(-np.inf, sides), spread(-np.inf, sides)
    for index in range(count):
        value = load(values, index)
        placed = where(value > -np.inf, value, end)
        store(values, index, placed)
        low, high, top = lesser(value, low), greater(value, high), greater(placed, top)
    return low, high, top


@inlined
def _draw_shares(lanes: Rows, n_lanes: int, stream: Words) -> Lanes:
    """Draw from [0, 1) for each column. One that has two lanes gets the same draw in both."""
    numbers = lane_numbers(lanes)
    shares = spread(0.0, numbers)
    for lane in range(n_lanes):
        if lanes[SIDE, lane] <= MISSING_LEFT:
            shares = where(numbers < lane, shares, uniform(stream))
    return shares
