"""The order that each tree gives the levels of a large factor, which is then split like a number.

The order comes from the tree's bag alone. Searching sets of many levels at each node would overfit.
It is by mean response or, with three classes or more, by the first principal component of the
levels' class shares (Coppersmith, Hong and Hosking, 1999).
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import routine
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import NARROW, Rows, rows_of_lanes, store
from pyrandomforest.engine.growers.parallel.ranks import Ranks, set_rank
from pyrandomforest.engine.growers.parallel.samples import BLOCK, Samples, sort_keys

_CODE_BITS = 11
_MAX_ITERATIONS = 100
_CONVERGED = 1 - 1e-9


class LevelOrders(NamedTuple):
    """One thread's orders of levels, and its arrays for finding them."""

    slots: Ints
    """Each column's row of `level_ranks`, or -1 if its levels are not put in order."""
    level_ranks: Ints
    """The rank that each level has in the current tree, `(n_ordered, 1 + max_levels)`."""
    weights: Floats
    """Each code's draws in the bag, `(1 + max_levels,)`."""
    deviations: Floats
    """How far its mean or its class shares are from the bag's, `(1 + max_levels, n_sums)`."""
    component: Floats
    """The estimate of a principal component and the next one, `(2, n_sums)`."""
    keys: Rows


def make_orders(n_levels: Ints, max_set_levels: int, n_classes: int) -> LevelOrders:
    """Allocate one thread's arrays for the factors that have more than `max_set_levels`."""
    is_ordered, n_sums = n_levels > max_set_levels, n_classes if n_classes > 2 else 1
    n_codes = 1 + int(n_levels.max()) * bool(is_ordered.any())
    return LevelOrders(
        slots=np.where(is_ordered, np.cumsum(is_ordered) - 1, -1).astype(np.int32),
        level_ranks=np.zeros((np.count_nonzero(is_ordered), n_codes), np.int32),
        weights=np.empty(n_codes),
        deviations=np.empty((n_codes, n_sums)),
        component=np.empty((2, n_sums)),
        keys=rows_of_lanes(n_codes + BLOCK, np.int64, NARROW),
    )


@piece
def order_levels(
    x: Floats, ranks: Ranks, n_levels: Ints, orders: LevelOrders, samples: Samples
) -> None:
    """Rank the levels of each factor that has a slot, and write the samples' ranks to `ranks`."""
    for column in range(len(x)):
        if orders.slots[column] < 0:
            continue
        weights = orders.weights[: 1 + n_levels[column]]
        own = orders.level_ranks[orders.slots[column]]
        sums = orders.deviations[: len(weights)]
        _level_deviations(x[column], samples, weights, sums)
        _first_component(weights, sums, orders.component)
        _rank_levels(sums, orders.component[0], orders.keys, own)
        for i in range(len(samples)):
            set_rank(ranks, column, samples[i].row, own[_code(x[column, samples[i].row])])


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
