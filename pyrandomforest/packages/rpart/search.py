"""The best split of each column at one node, and the best surrogate for the chosen split.

A node's rows are `order[column, start:stop]`: ascending in a number, with missing values last.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint32
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.intrinsics import leading_zeros
from pyrandomforest._util.kernel import allocating_kernel, inlined, routine

LEFT, NEITHER, RIGHT = -1, 0, 1
Sides = NDArray[np.int8]
"""One of those for each level of a factor, or for each row."""
COUNT, GAIN, CUT, BELOW, ADJUSTED = range(N_FIGURES := 5)
"""A split's figures: its rows, its improvement or a surrogate's agreement, its cut, the side to
which values below the cut go, and a surrogate's agreement beyond that of the majority."""


class Problem(NamedTuple):
    """The training rows, and what the search needs to know of the settings."""

    x: Floats
    n_levels: Ints
    y: Floats
    weights: Floats
    targets: Floats
    """Each row's response, and its weight times its class's altered prior, `(n_rows, 2)`.

    That is how losses and priors shape the splits. The two are together to share a cache line.
    """
    n_classes: int
    min_bucket: int
    by_information: bool


@inlined
def _impurity(share: float, by_information: bool) -> float:
    if by_information:
        return -share * math.log(share) if share > 0 else 0.0
    return share * (1.0 - share)


@inlined
def _score(
    p: Problem, left: Floats, right: Floats, left_weight: float, right_weight: float
) -> float:
    """Return a figure that is larger for a better split. The sides hold sums by class, or of y."""
    if not p.n_classes:
        return left[0] * left[0] / left_weight + right[0] * right[0] / right_weight
    total = 0.0
    for k in range(p.n_classes):
        total += left_weight * _impurity(left[k] / left_weight, p.by_information)
        total += right_weight * _impurity(right[k] / right_weight, p.by_information)
    return -total


@inlined
def _lower_side(left: Floats, right: Floats, left_weight: float, right_weight: float) -> int:
    """Return `LEFT` if the left rows have the lower mean response or class. Such rows go left."""
    if len(left) == 1:
        return LEFT if left[0] < right[0] else RIGHT
    one = other = 0.0
    for k in range(len(left)):
        one += left[k] / left_weight * k
        other += right[k] / right_weight * k
    return LEFT if one < other else RIGHT


@routine
def _gather(
    p: Problem, column: int, rows: Ints, work: Floats, totals: Floats
) -> tuple[int, float, float]:
    """Copy the usable rows' value, class, amount and weight to `work`, `(n_rows, 4)`.

    An amount is what a row adds to its side's sums. Return the count, the weight and the score of
    no split.
    """
    count, weight, x = 0, 0.0, p.x[column]
    totals[:] = 0.0
    for row in rows:
        value, y, own = x[uint32(row)], p.targets[uint32(row), 0], p.targets[uint32(row), 1]
        if value == value and own > 0:
            label = int(y) if p.n_classes else 0
            amount = own if p.n_classes else y
            work[count, 0], work[count, 1] = value, label
            work[count, 2], work[count, 3] = amount, own
            totals[label] += amount if p.n_classes else amount * own
            count, weight = count + 1, weight + own
    if not weight > 0:
        return 0, 0.0, 0.0
    if not p.n_classes:
        mean, totals[0] = totals[0] / weight, 0.0
        for i in range(count):
            work[i, 2] = (work[i, 2] - mean) * work[i, 3]
    score = 0.0
    for k in range(p.n_classes):
        score -= weight * _impurity(totals[k] / weight, p.by_information)
    return count, weight, score


@routine
def _search_cuts(
    p: Problem, work: Floats, sums: Floats, weight: float, base: float, found: Floats
) -> None:
    """Move the rows across one by one. `base` is the score of no split."""
    left, right, left_weight, best = sums[0], sums[1], 0.0, base
    for i in range(len(work) - max(p.min_bucket, 1)):
        label = int(work[i, 1])
        left[label], right[label] = left[label] + work[i, 2], right[label] - work[i, 2]
        left_weight, weight = left_weight + work[i, 3], weight - work[i, 3]
        if i + 1 >= p.min_bucket and work[i + 1, 0] != work[i, 0]:
            score = _score(p, left, right, left_weight, weight)
            if score > best and weight > 0:
                best, found[CUT] = score, _between(work[i, 0], work[i + 1, 0])
                found[BELOW] = _lower_side(left, right, left_weight, weight)
    found[GAIN] = best - base


@inlined
def _between(low: float, high: float) -> float:
    """Return a cut that `low` is below and `high` is not, even if they are neighbours or huge."""
    middle = low / 2 + high / 2
    return middle if middle > low else high


@allocating_kernel
def _search_sets(
    p: Problem, work: Floats, sums: Floats, weight: float, base: float, found: Floats, sides: Sides
) -> None:
    """Move the levels across one by one: in the order of their means, or else through every set."""
    left, right, width = sums[0], sums[1], sums.shape[1]
    amounts, weights = np.zeros((len(sides), width)), np.zeros(len(sides))
    counts = np.zeros(len(sides), np.int64)
    for value, label, amount, own in work:
        level = int(value) - 1
        amounts[level, int(label)] += amount
        weights[level], counts[level] = weights[level] + own, counts[level] + 1
    levels, now = np.flatnonzero(counts), np.minimum(counts, 1) * RIGHT
    n_moves = len(levels) - 1 if width <= 2 else (1 << len(levels) - 1) - 1
    if width <= 2:
        levels = levels[np.argsort(amounts[levels, 0] / weights[levels], kind="mergesort")]
    best, left_weight, n_left = base, 0.0, 0
    for move in range(1, n_moves + 1):
        # In a Gray code, the bit that changes is the lowest one that the counter has set.
        level = levels[move - 1 if width <= 2 else 63 - leading_zeros(move & -move)]
        sign, now[level] = now[level], -now[level]
        for k in range(width):
            left[k] += sign * amounts[level, k]
            right[k] -= sign * amounts[level, k]
        left_weight, weight = left_weight + sign * weights[level], weight - sign * weights[level]
        n_left += sign * counts[level]
        if min(n_left, len(work) - n_left) >= p.min_bucket and min(left_weight, weight) > 0:
            score = _score(p, left, right, left_weight, weight)
            if score > best:
                best, flip = score, -_lower_side(left, right, left_weight, weight)
                for each in range(len(sides)):
                    sides[each] = flip * now[each]
    found[GAIN] = best - base


@allocating_kernel
def find_splits(
    p: Problem, order: Ints, start: int, stop: int, found: Floats, sides: Sides
) -> None:
    """Fill in each column's `(N_FIGURES,)` and, for a factor, the side of each level."""
    work, sums = np.empty((stop - start, 4)), np.zeros((2, max(p.n_classes, 1)))
    for column in range(len(p.x)):
        sums[0, :] = 0.0
        count, weight, base = _gather(p, column, order[column, start:stop], work, sums[1])
        found[column, COUNT], n_levels = count, p.n_levels[column]
        if count and n_levels:
            _search_sets(
                p, work[:count], sums, weight, base, found[column], sides[column, :n_levels]
            )
        elif count:
            _search_cuts(p, work[:count], sums, weight, base, found[column])


@routine
def _agreeing_cut(
    x: Floats, rows: Ints, weights: Floats, goes: Sides, found: Floats
) -> tuple[float, float]:
    """Find the cut that sends the most weight as `goes` does, with at least two rows on each side.

    Return the weights that go left and right among the rows that have a value.
    """
    n_above, left, right = 0, 0.0, 0.0
    for row in rows:
        if x[row] == x[row] and goes[row] != NEITHER:
            n_above += weights[row] > 0
            left += weights[row] * (goes[row] == LEFT)
            right += weights[row] * (goes[row] == RIGHT)
    best, n_below, last = max(left, right), 0, x[rows[0]]
    left_above, right_above, left_below, right_below = left, right, 0.0, 0.0
    for row in rows:
        if x[row] != x[row] or n_above < 2:
            break
        if n_below > 1 and x[row] != last:
            for below, agreed in (
                (RIGHT, left_above + right_below),
                (LEFT, left_below + right_above),
            ):
                if agreed > best:
                    best = found[GAIN] = agreed
                    found[CUT], found[BELOW] = _between(last, x[row]), below
                    break
        last, own = x[row], weights[row]
        if goes[row] != NEITHER and own > 0:
            n_above, n_below = n_above - 1, n_below + 1
            if goes[row] == LEFT:
                left_above, left_below = left_above - own, left_below + own
            else:
                right_above, right_below = right_above - own, right_below + own
    return left, right


@allocating_kernel
def _agreeing_set(
    x: Floats, rows: Ints, weights: Floats, goes: Sides, found: Floats, sides: Sides
) -> tuple[float, float]:
    """Send each level of a factor where most of its weight goes, and return the same."""
    sums = np.zeros((2, len(sides)))
    for row in rows:
        if x[row] == x[row] and goes[row] != NEITHER:
            sums[int(goes[row] == RIGHT), int(x[row]) - 1] += weights[row]
    left, right = sums[0].sum(), sums[1].sum()
    for level in range(len(sides)):
        one, other = sums[0, level], sums[1, level]
        if one or other:
            goes_left = one > other or (one == other and left > right)
            sides[level] = LEFT if goes_left else RIGHT
            found[GAIN] += max(one, other)
    n_agreeing = n_others = 0
    for row in rows:
        if x[row] == x[row] and goes[row] != NEITHER and weights[row] > 0:
            agrees = sides[int(x[row]) - 1] == goes[row]
            n_agreeing, n_others = n_agreeing + agrees, n_others + (not agrees)
    if min(n_agreeing, n_others) < 2:  # R keeps no factor that imitates the split so well.
        found[GAIN] = 0.0
    return left, right


@allocating_kernel
def find_surrogates(
    p: Problem,
    order: Ints,
    start: int,
    stop: int,
    goes: Sides,
    totals: tuple[float, float],
    found: Floats,
    sides: Sides,
) -> None:
    """Fill in each column's best imitation of `goes`, `(n_rows,)`.

    The agreement is a share of `totals`, the weights that go left and right. If those are 0, it is
    a share of the rows that have a value in the column.
    """
    for column in range(len(p.x)):
        x, rows, own = p.x[column], order[column, start:stop], found[column]
        n_levels = p.n_levels[column]
        if n_levels:
            left, right = _agreeing_set(x, rows, p.weights, goes, own, sides[column, :n_levels])
        else:
            left, right = _agreeing_cut(x, rows, p.weights, goes, own)
        if totals[0] + totals[1] > 0:
            left, right = totals
        if own[GAIN] > 0 and min(left, right) > 0:
            own[GAIN], majority = own[GAIN] / (left + right), max(left, right) / (left + right)
            own[ADJUSTED] = (own[GAIN] - majority) / (1 - majority)


@inlined
def side_of(value: float, figures: Floats, sides: Sides) -> int:
    """Return where a split sends a value. A split on a factor has `NEITHER` as its `BELOW`."""
    if value != value:
        return NEITHER
    if figures[BELOW] == NEITHER:
        return int(sides[int(value) - 1])
    return int(figures[BELOW] if value < figures[CUT] else -figures[BELOW])


@allocating_kernel
def send(
    x: Floats, rows: Ints, weights: Floats, figures: Floats, sides: Sides, goes: Sides
) -> tuple[int, float, float]:
    """Let a split decide the rows that go `NEITHER` way. Count them, and weigh each side."""
    count, left, right = 0, 0.0, 0.0
    for row in rows:
        if goes[row] == NEITHER:
            goes[row] = side = side_of(x[row], figures, sides)
            count += side != NEITHER
            left += weights[row] * (side == LEFT)
            right += weights[row] * (side == RIGHT)
    return count, left, right


@allocating_kernel
def partition(order: Ints, start: int, stop: int, goes: Sides) -> tuple[int, int]:
    """Put the left rows first and the right ones next, in order. Return where each side ends."""
    spare, middle, n_right = np.empty(stop - start + 1, np.int32), start, 0
    for column in range(len(order)):
        rows, middle, n_right = order[column], start, 0
        for place in range(start, stop):
            row = rows[place]
            rows[middle] = spare[n_right] = row
            middle, n_right = middle + (goes[row] == LEFT), n_right + (goes[row] == RIGHT)
        for place in range(n_right):
            rows[middle + place] = spare[place]
    return middle, middle + n_right
