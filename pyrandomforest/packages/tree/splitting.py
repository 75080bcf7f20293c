"""The best split of one node on one column, with every sum in R's order.

A split's score is the deviance that it leaves. `y` holds numbers or, if `n_classes` is above 0,
class codes. The `sums` of some rows are the weighted sum of `y`, `(1,)`, or each class's weight,
`(n_classes,)`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.data import Variable
from pyrandomforest.packages.tree.nodes import LEFT, RIGHT, STAY, Sides
from pyrandomforest.rbase.arithmetic import in_order_sum, r_log, shell_sort, sums_by

MAX_LEVELS_SEARCHED = 24
"""With three or more classes every set of levels is tried, so each level doubles the work."""

_SETS_AT_ONCE = 1 << 15


class ColumnSplit(NamedTuple):
    score: float
    threshold: float = 0.0
    sides: Sides | None = None


class Response(NamedTuple):
    """A node's responses and weights, in row order."""

    y: Floats
    w: Floats
    n_classes: int


def best_split(
    values: Floats, variable: Variable, response: Response, mincut: float
) -> ColumnSplit:
    """Return a column's best split, whose score is infinite if none is allowed."""
    if variable.levels:
        return _best_of_levels(values.astype(np.intp) - 1, variable, response, mincut)
    order, sums = np.arange(len(values), dtype=np.int64), np.zeros((2, response.n_classes or 1))
    return ColumnSplit(*_best_threshold(values, *response, mincut, order, sums))


def _group_sums(groups: np.ndarray, count: int, response: Response) -> Floats:
    y, w, n_classes = response
    if not n_classes:
        return sums_by(groups, w * y, count).reshape(count, 1)
    return sums_by(groups * n_classes + y.astype(np.intp), w, count * n_classes).reshape(count, -1)


def _best_of_levels(
    codes: np.ndarray, variable: Variable, response: Response, mincut: float
) -> ColumnSplit:
    y, w, n_classes = response
    weights = sums_by(codes, w)
    present = np.flatnonzero(weights)
    sums, weights = _group_sums(codes, len(weights), response)[present], weights[present]
    squares = in_order_sum(w * y * y)
    best, chosen = math.inf, np.arange(len(present)) == 0
    if len(present) == 2 and weights.min() >= mincut:
        best = _score_of_two(sums, weights, squares, n_classes)
    elif len(present) > 2:
        whole, weight = _group_sums(np.zeros_like(codes), 1, response)[0], in_order_sum(w)
        totals = whole, weight, squares, n_classes, mincut
        for sets in _candidate_sets(variable, sums, weights, n_classes):
            scores = np.empty(len(sets))
            _score_sets(sets, sums, weights, *totals, np.empty_like(whole), scores)
            if scores.min() < best:
                best, chosen = scores.min(), sets[scores.argmin()]
    sides = np.full(len(variable.levels), STAY, np.int8)
    sides[present] = np.where(chosen, LEFT, RIGHT)
    return ColumnSplit(best, sides=sides)


def _score_of_two(sums: Floats, weights: Floats, squares: float, n_classes: int) -> float:
    """Score two levels. R adds these terms in another order, which can decide a tie."""
    if not n_classes:
        return squares - in_order_sum(sums[:, 0] * sums[:, 0] / weights)
    score = 0.0
    for counts, weight in zip(sums.tolist(), weights.tolist(), strict=True):
        for count in filter(None, counts):
            score -= count * float(r_log(count))
        score += weight * float(r_log(weight))
    return 2 * score


def _candidate_sets(
    variable: Variable, sums: Floats, weights: Floats, n_classes: int
) -> Iterator[Bools]:
    """Yield splits in batches, `(n_splits, n_levels)`, true where the level goes left."""
    count = len(weights)
    if variable.kind == "ordered" or n_classes <= 2:
        keys = np.arange(count) if variable.kind == "ordered" else sums[:, -1] / weights
        cuts = np.unique(keys)[1:, None]
        step = 1 + 32 * _SETS_AT_ONCE // count
        for first in range(0, len(cuts), step):
            yield keys < cuts[first : first + step]
        return
    if count > MAX_LEVELS_SEARCHED:
        raise ValueError(
            f"With {n_classes} classes a tree tries every set of a factor's levels, and "
            f"{variable.name!r} has {count:,}; the limit is {MAX_LEVELS_SEARCHED}. Merge rare "
            "levels, make it ordered, or leave it out."
        )
    stop = 2**count - 1
    for first in range(1, stop, 2 * _SETS_AT_ONCE):
        odd = np.arange(first, min(first + 2 * _SETS_AT_ONCE, stop), 2, dtype="<u4")
        bits = np.unpackbits(odd.view(np.uint8).reshape(-1, 4), 1, count, bitorder="little")
        yield bits.view(np.bool_)


@inlined
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@inlined
def _add_row(sums: Floats, y: float, weight: float, n_classes: int) -> None:
    if n_classes:
        sums[int(y)] += weight
    else:
        sums[0] += weight * y


@routine
def _score(
    left: Floats, whole: Floats, left_weight: float, weight: float, squares: float, n_classes: int
) -> float:
    right_weight = weight - left_weight
    if not n_classes:
        right = whole[0] - left[0]
        return squares - left[0] * left[0] / left_weight - right * right / right_weight
    score = _x_log_x(left_weight) + _x_log_x(right_weight)
    for k in range(n_classes):
        score -= _x_log_x(left[k]) + _x_log_x(whole[k] - left[k])
    return 2 * score


@kernel
def _best_threshold(
    values: Floats, y: Floats, w: Floats, n_classes: int, mincut: float, order: Longs, sums: Floats
) -> tuple[float, float]:
    """Return the lowest score and its threshold. `values` is sorted in place, with `order`."""
    shell_sort(values, order, len(values))
    left, whole = sums[0], sums[1]
    weight = squares = left_weight = 0.0
    for row in order:
        _add_row(whole, y[row], w[row], n_classes)
        weight += w[row]
        squares += w[row] * y[row] * y[row]
    best, threshold = np.inf, 0.0
    for place in range(len(order) - 1):
        row = order[place]
        _add_row(left, y[row], w[row], n_classes)
        left_weight += w[row]
        low, high = values[place], values[place + 1]
        if low < high and left_weight >= mincut and weight - left_weight >= mincut:
            score = _score(left, whole, left_weight, weight, squares, n_classes)
            if score < best:
                middle = 0.5 * low + 0.5 * high
                best, threshold = score, middle if middle > low else high
    return best, threshold


@kernel
def _score_sets(
    goes_left: Bools,
    sums: Floats,
    weights: Floats,
    whole: Floats,
    weight: float,
    squares: float,
    n_classes: int,
    mincut: float,
    left: Floats,
    scores: Floats,
) -> None:
    """Score each row of `goes_left`, `(n_splits, n_levels)`, into `scores`."""
    for split in range(len(scores)):
        left[:] = 0.0
        left_weight = 0.0
        for level in range(len(weights)):
            if goes_left[split, level]:
                left_weight += weights[level]
                for k in range(len(left)):
                    left[k] += sums[level, k]
        scores[split] = np.inf
        if left_weight >= mincut and weight - left_weight >= mincut:
            scores[split] = _score(left, whole, left_weight, weight, squares, n_classes)
