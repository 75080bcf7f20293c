"""Growing one tree, depth first, and the limits that stop it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import named_arguments, number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest.data import Schema
from pyrandomforest.packages.tree.nodes import LEFT, RIGHT, STAY, NodeTable
from pyrandomforest.packages.tree.splitting import ColumnSplit, Response, best_split
from pyrandomforest.rbase.arithmetic import in_order_sum, large_offset, r_log, sums_by
from pyrandomforest.trees.format import LEAF


@record
class TreeControl(RList):
    """What `tree_control` returns."""

    mincut: float
    minsize: float
    mindev: float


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
    width = max(len(variable.levels) for variable in schema.predictors)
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
    where[w == 0] = nodes.route(x[:, w == 0])
    return nodes, where
