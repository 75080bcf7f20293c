"""R's three searches for the levels of a factor to send left in a classification tree."""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.r_stream.sorting import ORIGIN, Sorter, r_sort
from pyrandomforest.rbase.generator import State, uniform

_MAX_ENUMERATED = 10
_SETS = 512

LEFT_BELOW = 0.5
"""A level's side is 0 for left and 1 for right, so a set is a split with this threshold."""

Codes = NDArray[np.uint8]
"""Levels from 0. The search mostly waits for them, and as bytes far more of them stay cached."""


class LevelTotals(NamedTuple):
    """A factor's levels in the current node, and what the searches of their sets work with."""

    state: State
    sorter: Sorter
    totals: Floats
    """The node's weight in each level and class, `(n_levels, n_classes)`."""
    weights: Floats
    present: Ints
    left: Floats
    """The class totals that each set of levels sends left, `(n_sets, n_classes)`."""
    trial: Floats
    """1 for each level that the random set being tried sends left."""
    shares: Floats
    """Each level's share of the first of two classes."""
    sides: Floats
    """Each level's side in the best set so far."""


def make_level_totals(state: State, sorter: Sorter, n_levels: int, n_classes: int) -> LevelTotals:
    """Allocate the arrays for factors of up to `n_levels` levels."""
    totals, left = np.empty((n_levels, n_classes)), np.empty((_SETS, n_classes))
    weights, trial, shares, sides = np.empty((4, n_levels))
    present = np.empty(n_levels, np.int32)
    return LevelTotals(state, sorter, totals, weights, present, left, trial, shares, sides)


def factor_codes(ranks: Ints, n_levels: Ints) -> Codes:
    """Copy the factors' ranks, `(n_columns, n_rows)`. Other columns are left unset."""
    codes = np.empty(ranks.shape if n_levels.any() else (0, 0), np.uint8)
    for column in np.flatnonzero(n_levels):
        codes[column] = ranks[column]  # R takes too few levels for a byte to overflow.
    return codes


@inlined
def sum_by_level(
    levels: LevelTotals, n_levels: int, codes: Codes, rows: Ints, labels: Ints, weights: Floats
) -> int:
    """Total the node's weights by level and class. List the levels present, and count them."""
    for level in range(n_levels):
        for label in range(levels.totals.shape[1]):
            levels.totals[level, label] = 0.0
    for i in range(len(rows)):
        levels.totals[uint32(codes[uint32(rows[i])]), uint32(labels[i])] += weights[i]
    n_present = 0
    for level in range(n_levels):
        weight = 0.0
        for label in range(levels.totals.shape[1]):
            weight += levels.totals[level, label]
        levels.weights[level], levels.present[uint64(n_present)] = weight, level
        n_present += weight > 0
    return n_present


@inlined
def search_sets(
    levels: LevelTotals, n_levels: int, n_present: int, totals: Floats, weight: float, best: float
) -> float:
    """Return the best score. If a set beats `best`, write it to `levels.sides`."""
    if n_levels <= _MAX_ENUMERATED:
        return _try_every_set(levels, n_levels, n_present, totals, weight, best)
    if len(totals) == 2:
        return _try_ordered_sets(levels, n_levels, n_present, totals, weight, best)
    return _try_random_sets(levels, n_levels, n_present, totals, weight, best)


@inlined
def _score(left: Floats, totals: Floats, weight: float) -> float:
    left_weight = left_squares = right_squares = 0.0
    for label in range(len(totals)):
        right = totals[label] - left[label]
        left_weight += left[label]
        left_squares += left[label] * left[label]
        right_squares += right * right
    if left_weight <= 1e-8 or weight - left_weight <= 1e-5:
        return -np.inf
    return left_squares / left_weight + right_squares / (weight - left_weight)


@inlined
def _try_every_set(
    levels: LevelTotals, n_levels: int, n_present: int, totals: Floats, weight: float, best: float
) -> float:
    """Try the sets without the last level. Absent levels change no score, so they stay right."""
    movable = n_present - (levels.present[n_present - 1] == n_levels - 1)
    left, winner = levels.left, 0
    for label in range(len(totals)):
        left[0, label] = 0.0
    for bit in range(movable):
        added = levels.totals[uint32(levels.present[bit])]
        for rest in range(1 << bit):
            pattern = uint64(1 << bit | rest)
            for label in range(len(totals)):
                left[pattern, label] = left[rest, label] + added[label]
            score = _score(left[pattern], totals, weight)
            if score > best:
                winner, best = 1 << bit | rest, score
    if winner:
        for level in range(n_levels):
            levels.sides[level] = 1
        for bit in range(movable):
            levels.sides[levels.present[bit]] = ~winner >> bit & 1
    return best


@routine
def _try_random_sets(
    levels: LevelTotals, n_levels: int, n_present: int, totals: Floats, weight: float, best: float
) -> float:
    state, left, goes_left = levels.state, levels.left[0], levels.trial
    for _ in range(_SETS):
        for level in range(n_levels):
            goes_left[level] = uniform(state) > 0.5
        for label in range(len(totals)):
            total = 0.0
            for i in range(n_present):
                level = uint32(levels.present[i])
                total += goes_left[level] * levels.totals[level, label]
            left[label] = total
        score = _score(left, totals, weight)
        if score > best:
            best = score
            for level in range(n_levels):
                levels.sides[level] = 1 - goes_left[level]
    return best


@routine
def _try_ordered_sets(
    levels: LevelTotals, n_levels: int, n_present: int, totals: Floats, weight: float, best: float
) -> float:
    """Put the levels in order of the first of two classes' share, and try each cut."""
    shares, items = levels.shares, levels.sorter.items
    for level in range(n_levels):
        present = levels.weights[level] > 0
        shares[level] = levels.totals[level, 0] / levels.weights[level] if present else 0.0
    for level in range(n_levels):
        rank = int(shares[level] > 0)
        for other in range(n_present if rank else 0):
            rank += shares[levels.present[other]] < shares[level]
        items[level] = rank << 32 | level
    r_sort(levels.sorter, n_levels)
    left_0, left_1, left_weight = 0.0, 0.0, 0.0
    right_0, right_1, right_weight = totals[0], totals[1], weight
    cut = np.nan
    for i in range(n_levels - 1):
        level, following = items[i] & ORIGIN, items[i + 1] & ORIGIN
        left_0, right_0 = left_0 + levels.totals[level, 0], right_0 - levels.totals[level, 0]
        left_1, right_1 = left_1 + levels.totals[level, 1], right_1 - levels.totals[level, 1]
        left_weight += levels.weights[level]
        right_weight -= levels.weights[level]
        if shares[level] < shares[following] and min(left_weight, right_weight) > 1e-5:
            score = (left_0 * left_0 + left_1 * left_1) / left_weight
            score += (right_0 * right_0 + right_1 * right_1) / right_weight
            if score > best:
                best, cut = score, 0.5 * (shares[level] + shares[following])
    if cut >= 0:
        for level in range(n_levels):
            levels.sides[level] = shares[level] >= cut
    return best
