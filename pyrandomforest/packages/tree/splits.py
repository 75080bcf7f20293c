"""Finding a node's best split, with every sum in R's order.

A split's score is the deviance that it leaves. The sums of some rows are the weighted sum of `y`,
`(1,)`, or each class's weight, `(n_classes,)`.

R sorts every column at every node, and the order in which it leaves ties decides the last digits of
a score. Here the columns are sorted once, and R's sort is made only for one that may be the best.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint32

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.packages.tree.fitted import LEFT, RIGHT, STAY, Sides
from pyrandomforest.rbase.arithmetic import shell_sort
from pyrandomforest.trees.format import LEAF


class Search(NamedTuple):
    """A tree's training rows, and the working arrays of the search for its splits."""

    x: Floats
    y: Floats
    """Numbers or, if `n_classes` is above 0, class codes."""
    w: Floats
    n_classes: int
    mincut: float
    n_levels: Ints
    is_ordered: Bools
    sums_are_exact: bool
    """Whether they are whole numbers, and so the same in any order."""
    x_log_x: Floats
    """Of 0, 1 and so on up to the weight of all the rows, or empty."""
    order: Ints
    """Each node's rows side by side, sorted by each numeric column and last by their number,
    `(n_columns + 1, n_rows)`."""
    keys: Floats
    items: Longs
    bounds: Floats
    """No split on a column scores less, `(n_columns,)`."""
    whole: Floats
    """The node's sums."""
    sums: Floats
    """Two spare sets of sums, and then each level's."""
    weights: Floats
    """Each level's."""
    levels: Longs
    """The levels that the node has."""
    goes_left: Bools
    """For each of `levels`, or for each row while a node is being split."""


@inlined
def _x_log_x(x: float, known: Floats) -> float:
    if len(known):
        return known[uint32(x)]
    return x * math.log(x) if x > 0 else 0.0


@inlined
def _add_row(sums: Floats, y: float, weight: float, n_classes: int) -> None:
    if n_classes:
        sums[uint32(y)] += weight
    else:
        sums[0] += weight * y


@routine
def add_rows(search: Search, rows: Ints, sums: Floats) -> tuple[float, float]:
    """Set `sums` to those of the rows, and return their weight and weighted sum of squares."""
    sums[:] = 0.0
    weight = squares = total = 0.0
    for row in rows:
        y, w = search.y[uint32(row)], search.w[uint32(row)]
        weight, squares, total = weight + w, squares + w * y * y, total + w * y
        if search.n_classes:
            sums[uint32(y)] += w
    if not search.n_classes:
        sums[0] = total
    return weight, squares


@inlined
def _score(
    search: Search, whole: Floats, left_weight: float, weight: float, squares: float
) -> float:
    """Score the split whose left side has the first of the spare sums."""
    left, right_weight, known = search.sums[0], weight - left_weight, search.x_log_x
    if not search.n_classes:
        right = whole[0] - left[0]
        return squares - left[0] * left[0] / left_weight - right * right / right_weight
    score = _x_log_x(left_weight, known) + _x_log_x(right_weight, known)
    for k in range(search.n_classes):
        score -= _x_log_x(left[k], known) + _x_log_x(whole[k] - left[k], known)
    return 2 * score


@routine
def _scan(
    search: Search,
    values: Floats,
    rows: Ints,
    whole: Floats,
    weight: float,
    squares: float,
    mincut: float,
) -> tuple[float, float]:
    """Return the lowest score and its threshold, for rows in the order of their values."""
    left, left_weight, best, threshold = search.sums[0], 0.0, np.inf, 0.0
    left[:] = 0.0
    for place in range(len(rows) - 1):
        row = uint32(rows[place])
        _add_row(left, search.y[row], search.w[row], search.n_classes)
        left_weight += search.w[row]
        low, high = values[row], values[uint32(rows[place + 1])]
        if low < high and left_weight >= mincut and weight - left_weight >= mincut:
            score = _score(search, whole, left_weight, weight, squares)
            if score < best:
                middle = 0.5 * low + 0.5 * high
                best, threshold = score, middle if middle > low else high
    return best, threshold


@routine
def _best_threshold(search: Search, column: int, start: int, stop: int) -> tuple[float, float]:
    """Return a numeric column's lowest score, to R's last digit, and its threshold."""
    values, rows, whole = search.x[column], search.order[column, start:stop], search.sums[1]
    has_ties = False
    for place in range(0 if search.sums_are_exact else len(rows) - 1):
        has_ties |= values[uint32(rows[place])] == values[uint32(rows[place + 1])]
    if has_ties:
        for place, row in enumerate(search.order[-1, start:stop]):
            search.keys[place], search.items[place] = values[row], row
        shell_sort(search.keys, search.items, len(rows))
        for place in range(len(rows)):
            rows[place] = search.items[place]
    weight, squares = add_rows(search, rows, whole)
    return _scan(search, values, rows, whole, weight, squares, search.mincut)


@routine
def _sum_levels(search: Search, column: int, rows: Ints) -> int:
    """Set the `levels` that the rows have, with their sums and weights, and return their count."""
    sums, weights, count = search.sums[2:], search.weights, 0
    sums[: search.n_levels[column]], weights[: search.n_levels[column]] = 0.0, 0.0
    for each in rows:
        row = uint32(each)
        level = uint32(search.x[column, row] - 1)
        _add_row(sums[level], search.y[row], search.w[row], search.n_classes)
        weights[level] += search.w[row]
    for level in range(search.n_levels[column]):
        if weights[level]:
            search.levels[count], weights[count] = level, weights[level]
            for k in range(sums.shape[1]):
                sums[count, k] = sums[level, k]
            count += 1
    return count


@routine
def _score_of_two(search: Search, squares: float) -> float:
    """Score two levels. R adds these terms in another order, which can decide a tie."""
    sums, weights, score = search.sums[2:], search.weights, 0.0
    if min(weights[0], weights[1]) < search.mincut:
        return np.inf
    if not search.n_classes:
        return squares - (
            sums[0, 0] * sums[0, 0] / weights[0] + sums[1, 0] * sums[1, 0] / weights[1]
        )
    for level in range(2):
        for count in sums[level]:
            score -= _x_log_x(count, search.x_log_x)
        score += _x_log_x(weights[level], search.x_log_x)
    return 2 * score


@routine
def _best_levels(search: Search, column: int, count: int, weight: float, squares: float) -> float:
    """Return the lowest score of the `count` levels that were just summed, and set `goes_left`.

    Levels that have an order are cut at each of their keys. Otherwise a cut's bits are a set.
    """
    left, sums, weights, keys = search.sums[0], search.sums[2:], search.weights, search.keys
    if count <= 2:
        search.goes_left[0], search.goes_left[1] = True, False
        return _score_of_two(search, squares) if count == 2 else np.inf
    by_key = search.is_ordered[column] or search.n_classes <= 2
    for level in range(count):
        keys[level] = level if search.is_ordered[column] else sums[level, -1] / weights[level]
    best, best_cut = np.inf, 0.0
    for tried in range(count if by_key else (1 << count - 1) - 1):
        cut, left_weight = keys[tried] if by_key else 2.0 * tried + 1, 0.0
        left[:] = 0.0
        for level in range(count):
            if _is_left(keys, level, cut, by_key):
                left_weight += weights[level]
                for k in range(len(left)):
                    left[k] += sums[level, k]
        if left_weight >= search.mincut and weight - left_weight >= search.mincut:
            score = _score(search, search.whole, left_weight, weight, squares)
            if score < best or (score == best and cut < best_cut):
                best, best_cut = score, cut
    for level in range(count):
        search.goes_left[level] = _is_left(keys, level, best_cut, by_key)
    return best


@inlined
def _is_left(keys: Floats, level: int, cut: float, by_key: bool) -> bool:
    return keys[level] < cut if by_key else int(cut) >> level & 1 == 1


@routine
def best_split(
    search: Search, start: int, stop: int, weight: float, squares: float, best: float, sides: Sides
) -> tuple[int, float]:
    """Return the first column of the lowest score below `best`, and its threshold.

    For a factor that is NaN, and `sides` is set. `search.whole` must hold the node's sums.
    """
    rows, bounds, likeliest = search.order[-1, start:stop], search.bounds, 0
    # The most by which another order of the rows can change a weight, and with it a score.
    slack, steepest = 2e-15 * len(rows) * weight, 256.0 if search.n_classes else 0.0
    for row in rows:
        steepest = max(steepest, 4 * search.y[uint32(row)] ** 2)
    for tried in range(len(bounds)):
        bounds[tried] = -np.inf
        if not search.n_levels[tried]:
            ascending, least = search.order[tried, start:stop], search.mincut - slack
            score, _ = _scan(
                search, search.x[tried], ascending, search.whole, weight, squares, least
            )
            bounds[tried] = score - slack * steepest
            if search.n_levels[likeliest] or bounds[tried] < bounds[likeliest]:
                likeliest = tried
    column, threshold = LEAF, 0.0
    for turn in range(len(bounds)):
        tried, count = likeliest if turn == 0 else 0 if turn == likeliest else turn, 0
        if bounds[tried] > best:
            continue
        if search.n_levels[tried]:
            count = _sum_levels(search, tried, rows)
            score, found = _best_levels(search, tried, count, weight, squares), np.nan
        else:
            score, found = _best_threshold(search, tried, start, stop)
        if score < best or (score == best and tried < column):
            best, column, threshold = score, tried, found
            sides[:] = STAY
            for place in range(count):
                sides[search.levels[place]] = LEFT if search.goes_left[place] else RIGHT
    return column, threshold
