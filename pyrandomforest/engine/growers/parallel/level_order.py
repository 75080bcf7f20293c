"""Putting a factor's levels in order, once for each tree and from its own bag alone.

The factor is then split like a number. Searching sets of many levels at each node would overfit.
The order is by mean response or, with three classes or more, by the first principal component of
the levels' class shares (Coppersmith, Hong and Hosking, 1999).
"""

import math

from numba import int64, uint32

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import routine
from pyrandomforest.engine.growers.parallel.extras import Extras
from pyrandomforest.engine.growers.parallel.ranks import Ranks, set_rank
from pyrandomforest.engine.growers.parallel.rows import Rows, store
from pyrandomforest.engine.growers.parallel.samples import Samples
from pyrandomforest.engine.growers.parallel.sorting import sort_keys

_CODE_BITS = 11
_MAX_ITERATIONS = 100
_CONVERGED = 1 - 1e-9


@routine
def order_levels(
    x: Floats, ranks: Ranks, n_levels: Ints, samples: Samples, extras: Extras, keys: Rows
) -> None:
    """Rank the levels of each factor that has a slot, and write the samples' ranks to `ranks`."""
    for column in range(len(x)):
        if extras.order_slots[column] < 0:
            continue
        sums, own = extras.level_sums[: 1 + n_levels[column]], extras.level_ranks
        _level_deviations(x[column], samples, sums)
        _first_component(sums, extras.component)
        _rank_levels(sums, extras.component[0], keys, own[extras.order_slots[column]])
        for i in range(len(samples)):
            code = _code(x[column, samples[i].row])
            set_rank(ranks, column, samples[i].row, own[extras.order_slots[column], code])


@routine
def _code(value: float) -> int:
    return int64(value) if value == value else 0


@routine
def _level_deviations(codes: Floats, samples: Samples, sums: Floats) -> None:
    """Set each level's weight, and how far its mean or its shares are from those of the bag.

    Row 0 is for missing values, and is left with no weight. A level that the bag lacks has no
    deviation, and so stands in the middle of the order.
    """
    for code in range(len(sums)):
        for term in range(sums.shape[1]):
            sums[code, term] = 0.0
    for i in range(len(samples)):
        sample, code = samples[i], _code(codes[samples[i].row])
        sums[code, 0] += sample.draws
        if sums.shape[1] > 2:
            sums[code, 1 + uint32(sample.y)] += sample.draws
        else:
            sums[code, 1] += sample.draws * (sample.y - samples[0].y)
    for term in range(1, sums.shape[1]):
        weight = total = 0.0
        for code in range(len(sums)):
            weight, total = weight + sums[code, 0], total + sums[code, term]
        for code in range(len(sums)):
            if sums[code, 0]:
                sums[code, term] = sums[code, term] / sums[code, 0] - total / weight
    sums[0, 0] = 0.0


@routine
def _project(deviations: Floats, direction: Floats) -> float:
    total = 0.0
    for term in range(len(direction)):
        total += deviations[1 + term] * direction[term]
    return total


@routine
def _first_component(sums: Floats, component: Floats) -> None:
    """Set `component[0]` by power iteration, whose sums are in the same order on any machine."""
    current, following = component[0], component[1]
    for term in range(len(current)):
        current[term] = 1 / math.sqrt(1 + term)  # Deviations of shares sum to 0, so it must vary.
    for iteration in range(_MAX_ITERATIONS if len(current) > 1 else 0):
        for term in range(len(current)):
            following[term] = 0.0
        for code in range(len(sums)):
            along = sums[code, 0] * _project(sums[code], current)
            for term in range(len(current)):
                following[term] += along * sums[code, 1 + term]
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
