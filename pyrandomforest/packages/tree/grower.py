"""Growing one tree depth first, and the limits that stop it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numba import uint32

from pyrandomforest._util.arguments import named_arguments, number
from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel, routine
from pyrandomforest.data import Schema
from pyrandomforest.packages.single_tree import MAX_LEVELS_SEARCHED, level_counts
from pyrandomforest.packages.tree.fitted import (
    LEFT,
    STAY,
    NodeTable,
    Sides,
    TreeControl,
    as_ensemble,
)
from pyrandomforest.packages.tree.splits import Search, add_rows, best_split
from pyrandomforest.rbase.arithmetic import large_offset, r_log
from pyrandomforest.trees.format import LEAF

_NODES_AT_ONCE = 256
_VALUES_AT_ONCE = 1 << 22
"""A kernel returns once it has searched so many values or sets, since Ctrl-C is heard only then."""

_NEGLIGIBLE = 1e-6
"""The share of the root's deviance below which a node counts as pure."""

_MIN_ROWS_TO_MISROUTE = 100
"""The rows that each child needs before a rounded threshold may send one row the wrong way."""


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


def _start_search(schema: Schema, x: Floats, y: Floats, w: Floats, mincut: float) -> Search:
    x, y, w = (np.require(each, np.float64, ["C", "W"]) for each in (x, y, w))
    rows, n_levels, n_classes = np.flatnonzero(w), level_counts(schema), len(schema.classes)
    is_ordered = np.array([variable.kind == "ordered" for variable in schema.predictors])
    for column in np.flatnonzero((n_levels > MAX_LEVELS_SEARCHED) & ~is_ordered & (n_classes > 2)):
        if (count := len(np.unique(x[column, rows]))) > MAX_LEVELS_SEARCHED:
            raise ValueError(
                f"With {n_classes} classes a tree tries every set of a factor's levels, and "
                f"{schema.predictors[column].name!r} has {count:,}; the limit is "
                f"{MAX_LEVELS_SEARCHED}. Merge rare levels, make it ordered, or leave it out."
            )
    order, numeric = np.empty((len(x) + 1, len(rows)), np.int32), np.flatnonzero(n_levels == 0)
    order[-1], step = rows, 1 + (1 << 16) // len(y)
    for first in range(0, len(numeric), step):
        columns = numeric[first : first + step]
        order[columns] = rows[np.argsort(x[columns].take(rows, axis=1))]
    is_exact = bool(n_classes and (w == w.round()).all() and w.sum() < 2**53)
    whole_numbers = np.arange(w.sum() + 1 if is_exact and w.mean() < 8 else 0.0)
    width, n_sums = max(n_levels.max(), 2), n_classes or 1
    return Search(
        *(x, y, w, n_classes, float(mincut), n_levels, is_ordered),
        sums_are_exact=is_exact,
        x_log_x=whole_numbers * r_log(np.maximum(whole_numbers, 1)),
        order=order,
        keys=np.empty(len(rows)),
        items=np.empty(len(rows), np.int64),
        bounds=np.empty(len(x)),
        whole=np.empty(n_sums),
        sums=np.empty((2 + width, n_sums)),
        weights=np.empty(width),
        levels=np.empty(width, np.int64),
        goes_left=np.empty(max(width, len(y)), np.bool_),
    )


@routine
def _node_statistics(
    search: Search, rows: Ints, weight: float, parent_class: int
) -> tuple[float, float, float]:
    """Return a node's deviance, value and errors. `search.whole` must hold its sums."""
    y, w, whole, logs = search.y, search.w, search.whole, search.sums[0]
    deviance = errors = 0.0
    if not search.n_classes:
        mean = whole[0] / weight
        for row in rows:
            deviance += w[row] * (y[row] - mean) * (y[row] - mean)
        return deviance, mean, errors
    largest = parent_class
    for k in range(search.n_classes):
        logs[k], largest = math.log(whole[k] / weight), k if whole[k] > whole[largest] else largest
    for row in rows:
        deviance += w[row] * logs[int(y[row])]
        errors += w[row] * (y[row] != largest)
    return 0.0 - 2 * deviance, float(largest), errors


@routine
def _partition(
    search: Search, start: int, stop: int, column: int, threshold: float, sides: Sides
) -> int:
    """Put the left child's rows first in each order, and return where the right child's start."""
    goes_left, right, n_left = search.goes_left, search.items, 0
    for row in search.order[-1, start:stop]:
        value = search.x[column, row]
        goes_left[row] = (
            sides[int(value) - 1] == LEFT if search.n_levels[column] else value < threshold
        )
    for each in range(len(search.order)):
        if each == len(search.x) or not search.n_levels[each]:
            rows, n_left, n_right = search.order[each, start:stop], 0, 0
            for row in rows:
                rows[uint32(n_left)] = right[uint32(n_right)] = row
                is_left = goes_left[uint32(row)]
                n_left, n_right = n_left + is_left, n_right + 1 - is_left
            for place in range(n_right):
                rows[uint32(n_left + place)] = right[place]
    return start + n_left


@kernel
def _grow_nodes(
    search: Search,
    minsize: float,
    mindev: float,
    root_deviance: float,
    waiting: Longs,
    n_waiting: int,
    figures: Floats,
    sides: Sides,
    counts: Floats,
) -> tuple[int, int, float]:
    """Grow some nodes, and return their count and the state to go on from.

    `waiting` is a stack of nodes: where their rows start and stop, and their parent's class.
    `figures`, `(n_nodes, 8)`, gets that start and stop, and the vectors of a `NodeTable`.
    """
    node = n_searched = n_sets = 0
    for column in range(len(search.x) if search.n_classes > 2 else 0):
        if not search.is_ordered[column]:
            n_sets += 1 << min(search.n_levels[column], MAX_LEVELS_SEARCHED)
    while n_waiting and node < len(figures) and n_searched < _VALUES_AT_ONCE:
        n_waiting -= 1
        start, stop, parent_class = waiting[n_waiting]
        rows = search.order[-1, start:stop]
        weight, squares = add_rows(search, rows, search.whole)
        deviance, value, errors = _node_statistics(search, rows, weight, parent_class)
        for k in range(search.n_classes):
            counts[node, k] = search.whole[k]
        root_deviance = deviance if len(rows) == search.order.shape[1] else root_deviance
        column, threshold, bar = LEAF, 0.0, deviance - mindev * root_deviance
        if weight >= minsize and bar > _NEGLIGIBLE * root_deviance:
            column, threshold = best_split(search, start, stop, weight, squares, bar, sides[node])
        if column != LEAF:
            middle = _partition(search, start, stop, column, threshold, sides[node])
            for first, last in ((middle, stop), (start, middle)):
                waiting[n_waiting, 0], waiting[n_waiting, 1] = first, last
                waiting[n_waiting, 2], n_waiting = int(value), n_waiting + 1
        found = float(start), float(stop), float(column), threshold, weight, deviance, value, errors
        for place in range(len(found)):
            figures[node, place] = found[place]
        node, n_searched = node + 1, n_searched + len(rows) * len(search.x) + n_sets
    return node, n_waiting, root_deviance


def _grow(
    schema: Schema, x: Floats, y: Floats, w: Floats, control: TreeControl
) -> tuple[NodeTable, Longs]:
    search = _start_search(schema, x, y, w, control.mincut)
    rows, minsize, mindev = search.order[-1], float(control.minsize), float(control.mindev)
    waiting, n_waiting, root_deviance, parts = np.empty((len(rows), 3), np.int64), 1, 0.0, []
    waiting[0] = 0, len(rows), 0
    while n_waiting:
        part = (
            np.empty((_NODES_AT_ONCE, 8)),
            np.full((_NODES_AT_ONCE, search.n_levels.max()), STAY, np.int8),
            np.empty((_NODES_AT_ONCE, search.n_classes)),
        )
        count, n_waiting, root_deviance = _grow_nodes(
            search, minsize, mindev, root_deviance, waiting, n_waiting, *part
        )
        parts.append([each[:count] for each in part])
    figures, sides, counts = map(np.concatenate, zip(*parts, strict=True))
    start, stop, column = figures.T[:3].astype(np.int32, order="C")
    threshold, weight, deviance, value, errors = figures.T[3:].copy()
    for node in np.flatnonzero((column != LEAF) & ~np.isnan(threshold)).tolist():
        values, own_rows = x[column[node]], rows[start[node] : stop[node]]
        threshold[node] = _kept_threshold(threshold[node], values.take(own_rows), values)
    nodes = NodeTable(column, threshold, sides, weight, deviance, value, counts, errors)
    where, leaves = np.zeros(len(y), np.int64), np.flatnonzero(nodes.is_leaf)
    where[rows] = np.repeat(leaves, (stop - start)[leaves])
    if not w.all():
        where[w == 0] = as_ensemble(nodes, schema).where(x[:, w == 0])
    return nodes, where
