"""The best split of one leaf on one column, with every sum in R's order."""

from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.companions.ordering import shell_sort

RowOrder = NDArray[np.uint32]

Sums = tuple[float, float, float]
"""Some rows' sum of weighted residuals, their weight and their number."""

ScoredSplit = tuple[float, float, Sums, Sums]
"""A split's gain; its threshold, or how many levels go left; and its left and right sums."""

_MARGIN = 1e-12


class LevelSums(NamedTuple):
    """The workspace for a factor: sums, `(n_levels, 3)`, and mean residuals, `(n_levels,)`."""

    sums: Floats
    means: Floats
    order: Longs
    """After a search, the levels by ascending mean."""


@inlined
def _moved(source: Sums, target: Sums, part: Sums) -> tuple[Sums, Sums]:
    return (
        (source[0] - part[0], source[1] - part[1], source[2] - part[2]),
        (target[0] + part[0], target[1] + part[1], target[2] + part[2]),
    )


@inlined
def _row_sums(terms: Floats, row: np.uint32) -> Sums:
    return terms[row, 0], terms[row, 1], 1.0


@inlined
def _contrast(one: Sums, other: Sums) -> float:
    difference = one[0] / one[1] - other[0] / other[1]
    return one[1] * other[1] * difference * difference


@inlined
def _gain(left: Sums, right: Sums, missing: Sums) -> float:
    if missing[2] == 0:
        return _contrast(left, right) / (left[1] + right[1])
    contrasts = _contrast(left, right) + _contrast(left, missing) + _contrast(right, missing)
    return contrasts / (left[1] + right[1] + missing[1])


@inlined
def _cannot_beat(left: Sums, right: Sums, best: float) -> bool:
    """Say, with no division and a margin for rounding, that a two-way gain is below the best."""
    one, other = left[0] * right[1], right[0] * left[1]
    spread = abs(one - other) + _MARGIN * abs(one)
    return spread * spread < best * (1 - _MARGIN) * (left[1] * right[1] * (left[1] + right[1]))


@routine
def set_missing_aside(
    values: Floats, rows: RowOrder, terms: Floats, whole: Sums
) -> tuple[Sums, Sums]:
    """Return the sums of the rows with a value and of those without, which come first."""
    present, missing = whole, (0.0, 0.0, 0.0)
    for place in range(len(rows)):
        if not np.isnan(values[rows[place]]):
            break
        present, missing = _moved(present, missing, _row_sums(terms, rows[place]))
    return present, missing


@routine
def search_numbers(
    values: Floats,
    rows: RowOrder,
    terms: Floats,
    right: Sums,
    missing: Sums,
    min_rows: int,
    best: float,
) -> ScoredSplit:
    """Find the first best split point among rows sorted by value, if its gain is above `best`."""
    left = (0.0, 0.0, 0.0)
    found = (best, 0.0, left, right)
    two_way = missing[2] == 0
    for place in range(uint64(max(0, min(len(rows) - 1, int(right[2]) - min_rows)))):
        right, left = _moved(right, left, _row_sums(terms, rows[place]))
        if two_way and _cannot_beat(left, right, best):
            continue
        low, high = values[rows[place]], values[rows[place + uint64(1)]]
        if low < high and left[2] >= min_rows:
            gain = _gain(left, right, missing)
            if gain > best:
                best, middle = gain, 0.5 * low + 0.5 * high
                # Between neighbouring doubles the middle can round down, and send both right.
                found = (gain, middle if middle > low else high, left, right)
    return found


@routine
def search_levels(
    codes: Floats,
    rows: RowOrder,
    terms: Floats,
    right: Sums,
    missing: Sums,
    min_rows: int,
    best: float,
    n_levels: int,
    workspace: LevelSums,
) -> ScoredSplit:
    """Find the first best cut in `workspace.order`, if its gain is above `best`."""
    sums, means, order = workspace
    for level in range(n_levels):
        sums[level, 0] = sums[level, 1] = sums[level, 2] = 0.0
    for place in range(len(rows)):
        row = rows[place]
        code = uint64(codes[row] - 1)
        sums[code, 0] += terms[row, 0]
        sums[code, 1] += terms[row, 1]
        sums[code, 2] += 1.0
    present = 0
    for level in range(n_levels):
        order[level] = level
        means[level] = sums[level, 0] / sums[level, 1] if sums[level, 2] else np.inf
        present += sums[level, 2] > 0
    shell_sort(means, order, n_levels)
    left = (0.0, 0.0, 0.0)
    found = (best, 0.0, left, right)
    for place in range(present - 1):
        level = order[place]
        right, left = _moved(right, left, (sums[level, 0], sums[level, 1], sums[level, 2]))
        gain = _gain(left, right, missing)
        if left[2] >= min_rows and right[2] >= min_rows and gain > found[0]:
            found = (gain, place + 1.0, left, right)
    return found
