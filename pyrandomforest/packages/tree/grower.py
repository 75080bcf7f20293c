"""Growing one tree depth first, with every sum in R's order, and the limits that stop it.

A split's score is the deviance that it leaves. `y` holds numbers or, if `n_classes` is above 0,
class codes. The `sums` of some rows are the weighted sum of `y`, `(1,)`, or each class's weight,
`(n_classes,)`.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arguments import named_arguments, number
from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.data import Schema, Variable
from pyrandomforest.packages.tree.fitted import (
    LEFT,
    RIGHT,
    STAY,
    NodeTable,
    Sides,
    TreeControl,
    as_ensemble,
    level_counts,
)
from pyrandomforest.rbase.arithmetic import in_order_sum, large_offset, r_log, shell_sort, sums_by
from pyrandomforest.trees.format import LEAF

MAX_LEVELS_SEARCHED = 24
"""With three or more classes every set of levels is tried, so each level doubles the work."""

_SETS_AT_ONCE = 1 << 15


class ColumnSplit(NamedTuple):
    """A split at a threshold or, for a factor, with a side for each level."""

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


@named_arguments
def tree_control(
    nobs: float | None = None,
    mincut: float | None = None,
    minsize: float | None = None,
    mindev: float | None = None,
) -> TreeControl:
    """Set the limits of a tree's growth. `tree` also takes the last three itself.

    Args:
        nobs: The number of rows. R needs it to reserve memory; here it has no effect.
        mincut: The fewest rows in a child: 5, or half of `minsize` if that is less.
        minsize: The fewest rows in a node that is split: 10, or twice `mincut` if that is more.
        mindev: The share of the root's deviance that a split must remove: 0.01.

    >>> tree_control(506, minsize=2, mindev=0)
    TreeControl(mincut=1.0, minsize=2.0, mindev=0.0)
    """
    if nobs is not None:
        number("nobs", nobs, least=0)
    cut = 5.0 if mincut is None else number("mincut", mincut, least=0)
    size = 10.0 if minsize is None else number("minsize", minsize, least=0)
    if cut > size / 2:
        if mincut is None:
            cut = size // 2
        elif minsize is None:
            size = 2 * cut
        else:
            raise ValueError(
                f"mincut is {mincut}, more than half of minsize, {minsize}. Give only one of them."
            )
    share = 0.01 if mindev is None else number("mindev", mindev, least=0)
    return TreeControl(max(cut, 1.0), max(size, 2.0), share)


def read_control(control: Any, **limits: float | None) -> TreeControl:
    """Read `control`, or the limits that were given one by one in its place."""
    if control is None:
        return tree_control(**limits)
    if given := [name for name, limit in limits.items() if limit is not None]:
        raise TypeError(f"Give {given[0]} inside control, or leave control out.")
    if isinstance(control, Mapping):
        return tree_control(**control)
    if not isinstance(control, TreeControl):
        raise TypeError(f"control must come from tree_control(), not be {control!r:.60}.")
    return control


_NEGLIGIBLE = 1e-6
"""The share of the root's deviance below which a node counts as pure."""

_MIN_ROWS_TO_MISROUTE = 100
"""The rows that each child needs before a rounded threshold may send one row the wrong way."""


def _node_statistics(response: Response, parent_value: float) -> tuple[float, float, float, Floats]:
    """Return a node's weight, deviance, value and class weights."""
    y, w, n_classes = response
    weight = in_order_sum(w)
    if not n_classes:
        mean = in_order_sum(w * y) / weight
        return weight, in_order_sum(w * (y - mean) * (y - mean)), mean, np.empty(0)
    codes = y.astype(np.intp)
    counts = sums_by(codes, w, n_classes)
    logs = r_log(np.where(counts > 0, counts / weight, 1.0))
    largest = parent_value if counts[int(parent_value)] == counts.max() else counts.argmax()
    return weight, 0.0 - 2 * in_order_sum(w * logs[codes]), float(largest), counts


def _kept_threshold(exact: float, values: Floats, column: Floats) -> float:
    """Round to six digits as R does, unless that spoils the split, as it would on 20240115.5.

    `values` is the node's part of `column`. In a large node of ordinary numbers one row can lie
    between the two thresholds by chance, and R's is then kept.
    """
    rounded, left = float(f"{exact:g}"), np.count_nonzero(values < exact)
    misrouted = abs(np.count_nonzero(values < rounded) - left)
    if misrouted == 1 and min(left, len(values) - left) >= _MIN_ROWS_TO_MISROUTE:
        return rounded if abs(exact) <= np.ptp(column) else exact
    return exact if misrouted else rounded


def grow_tree(
    schema: Schema, x: Floats, y: Floats, w: Floats, control: TreeControl
) -> tuple[NodeTable, Longs]:
    """Return the nodes, and the one in which each row ends. Rows of weight 0 shape nothing."""
    if schema.classes:
        return _grow(schema, x, y, w, control)
    # Scores are differences of sums of squares, which an offset swamps and a unit can overflow.
    # Scaling by a power of two changes no digit.
    offset = large_offset(y[w > 0])
    _, exponent = math.frexp(np.abs(y[w > 0] - offset).max())
    nodes, where = _grow(schema, x, np.ldexp(y - offset, -exponent), w, control)
    value, deviance = np.ldexp(nodes.value, exponent), np.ldexp(nodes.deviance, 2 * exponent)
    return replace(nodes, value=offset + value, deviance=deviance), where


def _grow(
    schema: Schema, x: Floats, y: Floats, w: Floats, control: TreeControl
) -> tuple[NodeTable, Longs]:
    width = level_counts(schema).max()
    where = np.zeros(len(y), np.int64)
    grown: list[tuple] = []
    waiting = [(np.flatnonzero(w), 0.0)]
    root_deviance = 0.0
    while waiting:
        rows, parent_value = waiting.pop()
        where[rows] = len(grown)
        response = Response(y[rows], w[rows], len(schema.classes))
        weight, deviance, value, counts = _node_statistics(response, parent_value)
        root_deviance = root_deviance if grown else deviance

        column, best = LEAF, ColumnSplit(deviance - control.mindev * root_deviance)
        if weight >= control.minsize and best.score > _NEGLIGIBLE * root_deviance:
            for tried, variable in enumerate(schema.predictors):
                split = best_split(x[tried][rows], variable, response, control.mincut)
                if split.score < best.score:
                    column, best = tried, split

        threshold, sides = 0.0, np.full(width, STAY, np.int8)
        if column != LEAF:
            values = x[column][rows]
            if best.sides is None:
                side = np.where(values < best.threshold, LEFT, RIGHT)
                threshold = _kept_threshold(best.threshold, values, x[column])
            else:
                side = best.sides[values.astype(np.intp) - 1]
                threshold, sides[: len(best.sides)] = math.nan, best.sides
            waiting += [(rows[side == RIGHT], value), (rows[side == LEFT], value)]
        errors = in_order_sum(response.w * (response.y != value)) if response.n_classes else 0.0
        grown.append((np.int32(column), threshold, sides, weight, deviance, value, counts, errors))
    nodes = NodeTable(*map(np.array, zip(*grown, strict=True)))
    if not w.all():
        where[w == 0] = as_ensemble(nodes, schema).where(x[:, w == 0])
    return nodes, where
