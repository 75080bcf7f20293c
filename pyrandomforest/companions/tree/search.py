"""The best split of one node on one column, with every sum in R's order.

A score is the deviance that a split leaves. `y` holds numbers or, if there are `classes`, their
codes. A tally is what a score needs of some rows: the weighted sum of `y`, or each class's weight.
"""

import math

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.companions.shell_sort import shell_sort


@inlined
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@inlined
def _add_row(tally: Floats, y: float, weight: float, classes: int) -> None:
    if classes:
        tally[int(y)] += weight
    else:
        tally[0] += weight * y


@routine
def _score(
    left: Floats, whole: Floats, left_weight: float, weight: float, squares: float, classes: int
) -> float:
    right_weight = weight - left_weight
    if not classes:
        right = whole[0] - left[0]
        return squares - left[0] * left[0] / left_weight - right * right / right_weight
    score = _x_log_x(left_weight) + _x_log_x(right_weight)
    for k in range(classes):
        score -= _x_log_x(left[k]) + _x_log_x(whole[k] - left[k])
    return 2 * score


@kernel
def best_gap(
    values: Floats, y: Floats, w: Floats, classes: int, mincut: float, order: Longs, tallies: Floats
) -> tuple[float, float]:
    """Return the lowest score and its threshold. `values` is sorted in place, with `order`."""
    shell_sort(values, order, len(values))
    left, whole = tallies[0], tallies[1]
    weight = squares = left_weight = 0.0
    for row in order:
        _add_row(whole, y[row], w[row], classes)
        weight += w[row]
        squares += w[row] * y[row] * y[row]
    best, threshold = np.inf, 0.0
    for place in range(len(order) - 1):
        row = order[place]
        _add_row(left, y[row], w[row], classes)
        left_weight += w[row]
        low, high = values[place], values[place + 1]
        if low < high and left_weight >= mincut and weight - left_weight >= mincut:
            score = _score(left, whole, left_weight, weight, squares, classes)
            if score < best:
                middle = 0.5 * low + 0.5 * high
                best, threshold = score, middle if middle > low else high
    return best, threshold


@kernel
def score_sets(
    goes_left: Bools,
    tallies: Floats,
    weights: Floats,
    whole: Floats,
    weight: float,
    squares: float,
    classes: int,
    mincut: float,
    left: Floats,
    scores: Floats,
) -> None:
    """Score each row of `goes_left`, a set of the levels that have these tallies and weights."""
    for split in range(len(scores)):
        left[:] = 0.0
        left_weight = 0.0
        for level in range(len(weights)):
            if goes_left[split, level]:
                left_weight += weights[level]
                for k in range(len(left)):
                    left[k] += tallies[level, k]
        scores[split] = np.inf
        if left_weight >= mincut and weight - left_weight >= mincut:
            scores[split] = _score(left, whole, left_weight, weight, squares, classes)
