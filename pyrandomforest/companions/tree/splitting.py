"""Choosing a node's split: which candidates a column offers, and which of them wins."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest.companions.sums import in_order_sum, sums_by
from pyrandomforest.companions.tree.nodes import LEFT, RIGHT, STAY, Sides
from pyrandomforest.companions.tree.search import best_gap, score_sets
from pyrandomforest.data import Variable

MAX_LEVELS_SEARCHED = 24
"""With three or more classes every set of levels is tried, so each level doubles the work."""

_SETS_AT_ONCE = 1 << 15


class Split(NamedTuple):
    score: float
    threshold: float = 0.0
    sides: Sides | None = None


class Response(NamedTuple):
    """A node's responses and weights, in row order."""

    y: Floats
    w: Floats
    classes: int


def best_split(values: Floats, variable: Variable, response: Response, mincut: float) -> Split:
    """Return a column's best split, whose score is infinite if none is allowed."""
    if variable.levels:
        return _best_of_levels(values.astype(np.intp) - 1, variable, response, mincut)
    order, tallies = np.arange(len(values), dtype=np.int64), np.zeros((2, response.classes or 1))
    return Split(*best_gap(values, *response, mincut, order, tallies))


def _tally(groups: np.ndarray, count: int, response: Response) -> Floats:
    y, w, classes = response
    if not classes:
        return sums_by(groups, w * y, count).reshape(count, 1)
    return sums_by(groups * classes + y.astype(np.intp), w, count * classes).reshape(count, -1)


def _best_of_levels(
    codes: np.ndarray, variable: Variable, response: Response, mincut: float
) -> Split:
    y, w, classes = response
    weights = sums_by(codes, w)
    present = np.flatnonzero(weights)
    tallies, weights = _tally(codes, len(weights), response)[present], weights[present]
    squares = in_order_sum(w * y * y)
    best, chosen = math.inf, np.arange(len(present)) == 0
    if len(present) == 2 and weights.min() >= mincut:
        best = _score_of_two(tallies, weights, squares, classes)
    elif len(present) > 2:
        whole, weight = _tally(np.zeros_like(codes), 1, response)[0], in_order_sum(w)
        totals = whole, weight, squares, classes, mincut
        for sets in _candidate_sets(variable, tallies, weights, classes):
            scores = np.empty(len(sets))
            score_sets(sets, tallies, weights, *totals, np.empty_like(whole), scores)
            if scores.min() < best:
                best, chosen = scores.min(), sets[scores.argmin()]
    sides = np.full(len(variable.levels), STAY, np.int8)
    sides[present] = np.where(chosen, LEFT, RIGHT)
    return Split(best, sides=sides)


def _score_of_two(tallies: Floats, weights: Floats, squares: float, classes: int) -> float:
    """Score two levels. R adds these terms in another order, which can decide a tie."""
    if not classes:
        return squares - in_order_sum(tallies[:, 0] * tallies[:, 0] / weights)
    score = 0.0
    for counts, weight in zip(tallies.tolist(), weights.tolist(), strict=True):
        for count in filter(None, counts):
            score -= count * math.log(count)
        score += weight * math.log(weight)
    return 2 * score


def _candidate_sets(
    variable: Variable, tallies: Floats, weights: Floats, classes: int
) -> Iterator[Bools]:
    """Yield tables of splits by levels, true where the level goes left."""
    count = len(weights)
    if variable.kind == "ordered" or classes <= 2:
        keys = np.arange(count) if variable.kind == "ordered" else tallies[:, -1] / weights
        cuts = np.unique(keys)[1:, None]
        step = 1 + 32 * _SETS_AT_ONCE // count
        for first in range(0, len(cuts), step):
            yield keys < cuts[first : first + step]
        return
    if count > MAX_LEVELS_SEARCHED:
        raise ValueError(
            f"With {classes} classes a tree tries every set of a factor's levels, and "
            f"{variable.name!r} has {count:,}; the limit is {MAX_LEVELS_SEARCHED}. Merge rare "
            "levels, make it ordered, or leave it out."
        )
    stop = 2**count - 1
    for first in range(1, stop, 2 * _SETS_AT_ONCE):
        odd = np.arange(first, min(first + 2 * _SETS_AT_ONCE, stop), 2, dtype="<u4")
        bits = np.unpackbits(odd.view(np.uint8).reshape(-1, 4), 1, count, bitorder="little")
        yield bits.view(np.bool_)
