"""The log-rank statistic of a node's splits, and the Nelson-Aalen estimate in a leaf.

At each time of an event, let the node have Y draws at risk and d events, of which Y1 and d1 are on
one side. A split's score is |U| / sqrt(V), where U sums d1 - Y1 d / Y, and V sums
(Y1 / Y) (1 - Y1 / Y) d (Y - d) / (Y - 1). Both engines use these functions.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.intrinsics import leading_zeros
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest._util.references import by_reference
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    Rows,
    greater,
    load,
    narrow_numbers,
    pick,
    pick_pairs,
    put,
    rows_of_lanes,
    spread,
    square_root,
    store,
    where,
)
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, INDEX_MASK, Samples
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.sorting import Sorter, new_sorter, stable_sort
from pyrandomforest.trees.format import HAZARD, INCIDENCE, IS_LAST, POINT

NO_SCORE = -1.0

_AT_RISK, _EVENTS, _POINT, _END = range(4)
DRAWS, RESIDUAL = range(2)


class RiskSets(NamedTuple):
    """The training rows' times, and one thread's arrays for those of a node.

    A node's own times are those of its events. They count from 1, and 0 stands before them all.
    """

    codes: Ints
    """This and `points` are as in `Timeline`."""
    code_bits: int
    points: Ints
    min_bucket: int
    sorter: Sorter
    """Its items are the node's samples in the order of their codes."""
    n_times: Longs
    """The number of the node's own times, `(1,)`."""
    table: Floats
    """Their draws at risk, events, time points, and where their samples end, `(n_times, 4)`."""
    own_times: Ints
    """The last of those at which each sample is at risk."""
    counts: Floats
    """Each sample's draws, and its observed less its expected events, `(n_samples, 2)`."""
    coefficients: Floats
    """V sums a Y1 - b Y1 Y1. These are the sums of a and of b up to each sample's time."""
    segments: Rows


def make_risk_sets(data: TrainingArrays, params: TreeParams, size: int) -> Any:
    """Allocate the arrays for nodes of up to `size` samples, to be passed by reference."""
    assert data.timeline is not None
    codes, points = data.timeline
    n_times = min(size, len(points)) + 1
    sets = RiskSets(
        *(codes, int(codes.max() + 1).bit_length(), points, params.min_bucket, new_sorter(size)),
        *(np.zeros(1, np.int64), np.empty((n_times, 4)), np.empty(size, np.int32)),
        *(np.empty((size, 2)), np.empty((size, 2))),
        rows_of_lanes(3 << n_times.bit_length(), np.float64, NARROW),
    )
    return by_reference(sets)


@routine
def tabulate(sets: RiskSets, samples: Samples) -> float:
    """Describe a node in `sets`. Return the sum of a, which is 0 if no split has a variance."""
    items, table, at_risk = sets.sorter.items, sets.table, 0.0
    for index in range(len(samples)):
        items[index] = int64(sets.codes[samples[index].row]) << INDEX_BITS | index
        at_risk += samples[index].draws
    stable_sort(sets.sorter, len(samples), sets.code_bits)
    table[0, _AT_RISK], table[0, _EVENTS], table[0, _END] = at_risk, 0.0, 0.0
    time, last_code = 0, -1
    for position in range(len(samples)):
        code, draws = items[position] >> INDEX_BITS, samples[uint32(items[position])].draws
        if code & 1 == 0 and code != last_code:
            time, last_code = time + 1, code
            table[time, _AT_RISK], table[time, _EVENTS] = at_risk, 0.0
            table[time, _POINT] = sets.points[code >> 1]
        table[uint64(time), _EVENTS] += draws * (1 - (code & 1))
        table[uint64(time), _END], at_risk = position + 1, at_risk - draws
    sets.n_times[0], first = time, 0
    hazard = linear = quadratic = 0.0
    for time in range(sets.n_times[0] + 1):
        at_risk, events, end = table[time, _AT_RISK], table[time, _EVENTS], int64(table[time, _END])
        term = events * (at_risk - events) / (max(at_risk - 1, 1.0) * at_risk)
        hazard, linear = hazard + events / at_risk, linear + term
        quadratic += term / at_risk
        for position in range(first, end):
            index, is_event = uint32(items[position]), 1 - (items[position] >> INDEX_BITS & 1)
            sets.counts[index, DRAWS] = draws = samples[index].draws
            sets.counts[index, RESIDUAL], sets.own_times[index] = draws * (is_event - hazard), time
            sets.coefficients[index, 0], sets.coefficients[index, 1] = linear, quadratic
        first = end
    return linear


@inlined
def expected_events(sets: RiskSets, samples: Samples, index: int) -> float:
    """Return the events that the node's hazard would give to a sample."""
    is_event = 1 - (sets.codes[samples[index].row] & 1)
    return is_event * sets.counts[index, DRAWS] - sets.counts[index, RESIDUAL]


@inlined
def _score(sets: RiskSets, excess: Lanes, variance: Lanes, n_side: Lanes) -> Lanes:
    """Return the score, unless a side is too small or the variance is 0 but for rounding."""
    n_draws, fewest = sets.table[0, _AT_RISK], sets.min_bucket - 0.5
    is_valid = (variance > 0.25 / n_draws) & (n_side > fewest) & (n_side < n_draws - fewest)
    return where(is_valid, greater(excess, 0.0 - excess) / square_root(variance), NO_SCORE)


@routine
def score_cuts(sets: RiskSets, keys: Rows, count: int, scores: Rows) -> None:
    """Score the cut after each of the node's sorted keys but the last, in n log n time.

    A sample that joins the left side adds to V a term for each one already there: the sum of b up
    to the earlier of their times. A segment tree over the times totals those terms. Its left
    children hold their samples' sums of b, and its right children their draws.
    """
    segments, depth = sets.segments, 64 - leading_zeros(sets.n_times[0])
    width = 1 << depth
    for place in range(3 * width):  # The last third has the draws of each single time.
        store(segments, place, 0.0)
    excess = variance = n_left = spread(0.0, narrow_numbers())
    for position in range(count - 1):
        key = load(keys, position)
        draws, residual = pick_pairs(sets.counts, keys, position)
        linear, quadratic = pick_pairs(sets.coefficients, keys, position)
        place = pick(sets.own_times, key & INDEX_MASK) + width
        tied = pick(segments, place + width)
        put(segments, place + width, tied + draws)
        shared = tied * quadratic
        for _ in range(depth):
            is_right, sibling = (place & 1) > 0, pick(segments, place ^ 1)
            shared = shared + where(is_right, sibling, sibling * quadratic)
            put(segments, place, pick(segments, place) + where(is_right, draws, draws * quadratic))
            place = place >> 1
        variance = variance + draws * (linear - shared - shared - draws * quadratic)
        excess, n_left = excess + residual, n_left + draws
        differs = load(keys, position + 1) > (key | INDEX_MASK)
        store(scores, position, where(differs, _score(sets, excess, variance, n_left), NO_SCORE))


@routine
def score_sides(sets: RiskSets, count: int, values: Rows, thresholds: Lanes) -> Lanes:
    """Score the splits that send right the samples with `values` above a threshold.

    The sums run through the times in order, and so have ranger's last digit.
    """
    items, table, first = sets.sorter.items, sets.table, 0
    excess = variance = n_right = spread(0.0, thresholds)
    for index in range(count):
        n_right = n_right + where(load(values, index) > thresholds, sets.counts[index, DRAWS], 0.0)
    remaining = n_right
    for time in range(sets.n_times[0] + 1):
        at_risk, events, end = table[time, _AT_RISK], table[time, _EVENTS], int64(table[time, _END])
        own_at_risk, own_events = remaining, spread(0.0, thresholds)
        for position in range(first, end):
            index, is_event = uint32(items[position]), 1 - (items[position] >> INDEX_BITS & 1)
            draws = where(load(values, index) > thresholds, sets.counts[index, DRAWS], 0.0)
            remaining, own_events = remaining - draws, own_events + draws * is_event
        first = end
        if at_risk > 1:
            share = own_at_risk / at_risk
            excess = excess + (own_events - own_at_risk * (events / at_risk))
            tie_correction = (at_risk - events) / (at_risk - 1)
            variance = variance + share * (1.0 - share) * tie_correction * events
    return _score(sets, excess, variance, n_right)


@routine
def write_steps(sets: RiskSets, steps: Floats, first: int) -> int:
    """Write the steps of the node's cumulative hazard from the row `first` on, and count them."""
    table, hazard, surviving, place = sets.table, 0.0, 1.0, first - 1
    for time in range(1, sets.n_times[0] + 1):
        hazard += table[time, _EVENTS] / table[time, _AT_RISK]
        surviving *= 1 - table[time, _EVENTS] / table[time, _AT_RISK]
        if table[time, _POINT] >= 0:
            place += place < first or steps[place, POINT] != table[time, _POINT]
            steps[place, POINT], steps[place, HAZARD] = table[time, _POINT], hazard
            steps[place, INCIDENCE], steps[place, IS_LAST] = 1 - surviving, 0.0
    if place >= first:
        steps[place, IS_LAST] = 1.0
    return place + 1 - first
