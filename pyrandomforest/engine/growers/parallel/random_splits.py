"""The best of a few random thresholds in one column, as in extremely randomised trees."""

import numpy as np
from numba import int64

from pyrandomforest._util.arrays import Floats, Words
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.best_split import NO_SPLIT, TIE
from pyrandomforest.engine.growers.parallel.criteria import accumulate, add_to_bin, copy_bin
from pyrandomforest.engine.growers.parallel.extras import (
    LAST_RANK,
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    Extras,
)
from pyrandomforest.engine.growers.parallel.lanes import in_lane
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.rng import uniform
from pyrandomforest.engine.growers.parallel.rows import Rows, n_lanes_of, store
from pyrandomforest.engine.growers.parallel.samples import (
    NodeStatistics,
    Samples,
    Statistics,
    sums_at,
)


@routine
def search_random_splits(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    samples: Samples,
    x: Floats,
    ranks: Ranks,
    column: int,
    sums: Rows,
    extras: Extras,
    stream: Words,
) -> tuple[float, float, int]:
    """Return the best score, its threshold and the side of its missing values.

    Bin 0 holds the missing values, and the thresholds divide the other bins. Lane 0 has the
    missing values on the left, and lane 1 leaves them out, which puts them on the right.
    """
    values, thresholds, draws = extras.values, extras.cuts[0, 2:], extras.cuts[1]
    low, high = np.inf, -np.inf
    for i in range(len(samples)):
        values[i] = value = _value(x, ranks, column, samples[i].row, extras)
        low, high = value if value < low else low, value if value > high else high
    if not (low < high or (low == high and extras.has_missing[column])):
        return NO_SPLIT, 0.0, NO_MISSING
    _draw_thresholds(low, high, thresholds, stream)
    for row in range((len(draws) + 1) * node.slots):
        store(sums, row, 0.0)
    for bin_ in range(len(draws)):
        draws[bin_] = 0
    for i in range(len(samples)):
        bin_ = int64(values[i] == values[i])
        for place in range(len(thresholds)):
            bin_ += values[i] > thresholds[place]
        draws[bin_] += samples[i].draws
        row = (bin_ + 1) * node.slots + stats.slot[i]
        add_to_bin(criterion, sums_at(stats, i), sums, row * n_lanes_of(sums), 0)
    for bin_ in range(1, len(draws)):
        copy_bin(criterion, node, sums, (bin_ + 1) * node.slots, 1)

    best, best_threshold, best_side, n_present = NO_SPLIT, 0.0, NO_MISSING, 0.0
    accumulate(criterion, node, sums, node.slots)
    for place in range(len(thresholds)):
        scores = accumulate(criterion, node, sums, (place + 2) * node.slots)[0]
        n_present += draws[place + 1]
        for lane in range(2 if draws[0] else 1):
            n_left = n_present + draws[0] * (lane == 0)
            score = in_lane(scores, lane) * (1 + uniform(stream) * TIE)
            if score > best and min(n_left, node.n_node_samples - n_left) >= len(extras.heap):
                best, best_threshold = score, thresholds[place]
                best_side = (MISSING_RIGHT if lane else MISSING_LEFT) if draws[0] else NO_MISSING
    return best, best_threshold, best_side


@inlined
def _value(x: Floats, ranks: Ranks, column: int, row: int, extras: Extras) -> float:
    """Return a value or, for a factor whose levels were put in order, its rank."""
    if extras.order_slots[column] >= 0 and x[column, row] == x[column, row]:
        return float(rank_of(ranks, column, row))
    return x[column, row]


@inlined
def _draw_thresholds(low: float, high: float, thresholds: Floats, stream: Words) -> None:
    """Draw uniformly from `low` up to `high`, and keep the draws in ascending order."""
    for count in range(len(thresholds)):
        share, place = uniform(stream), count
        drawn = low * (1 - share) + high * share
        drawn = drawn if low <= drawn < high else low
        while place and thresholds[place - 1] > drawn:
            thresholds[place], place = thresholds[place - 1], place - 1
        thresholds[place] = drawn


@routine
def cut_above(
    samples: Samples, x: Floats, ranks: Ranks, column: int, threshold: float, extras: Extras
) -> int:
    """Return the lowest rank of a sample that is above a threshold."""
    cut = LAST_RANK
    for i in range(len(samples)):
        is_above = _value(x, ranks, column, samples[i].row, extras) > threshold
        cut = min(cut, rank_of(ranks, column, samples[i].row) if is_above else LAST_RANK)
    return cut
