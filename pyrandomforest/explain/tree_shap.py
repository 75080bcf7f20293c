"""Exact path-dependent TreeSHAP, in one walk of each tree for a block of rows.

Take a leaf and a feature j that its path splits on. Let z be the product of the path's shares of
the training weight at those splits, and let o be 1 if a row passes them all, or else 0. With
f_j(t) = z (1 - t) + o t, the leaf adds to feature i's Shapley value

    value * (o_i - z_i) * (the integral from 0 to 1 of the product of f_j(t) over all j but i).

That product is a polynomial, so Gauss-Legendre quadrature with half as many points as the path has
features is exact. The walk carries the product over all j down the tree at those points, and sums
it, times the leaves' values, on the way back. An edge credits its feature with that sum times
(o - z) / f, less the same ratio at the last edge above it on that feature, so that each leaf
counts once. Time is nodes times points. No factor is negative, so depth costs no accuracy, as it
does with a polynomial's coefficients.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.messages import progress
from pyrandomforest._util.threads import in_order, spans
from pyrandomforest.trees.format import LEAF, Trees
from pyrandomforest.trees.routing import is_left_level, set_start

_MAX_ROWS = 192
_WORKSPACE_CELLS = 1 << 21
_NODES_AT_ONCE = 1 << 16
"""About how many nodes make a group of trees: some milliseconds, so that Ctrl-C is soon heard."""

# A row's state on an edge, counting only the path's splits on that edge's feature.
_FAILED_ABOVE, _FAILS_HERE, _PASSES = 0.0, 1.0, 2.0


class _TreeData(NamedTuple):
    """What the walk reads beside the trees. All but the first two are `(n_nodes,)`."""

    n_levels: Ints
    feature: Ints
    value: Floats
    weight: Floats
    above: Ints
    """The depth to which the last split above on the same feature leads, or else 0."""


class _Path(NamedTuple):
    """The workspace. Each array has an entry for each depth, and describes the edge into it."""

    node: Longs
    next_side: Longs
    z: Floats
    goes_left: Floats
    """1 or 0 for each row at the node's own split, `(n_depths, n_rows)`."""
    state: Floats
    """`(n_depths, n_rows)`."""
    products: Floats
    """`(n_depths, n_points, n_rows)`."""
    sums: Floats
    """The products at the leaves below, times their values, `(n_depths, n_points, n_rows)`."""


@cache
def _gauss_legendre(count: int) -> Floats:
    """Return the points and weights on [0, 1], `(2, count)`. NumPy's would depend on LAPACK."""
    x = np.array([math.cos(math.pi * (k + 0.75) / (count + 0.5)) for k in range(count)])
    for _ in range(8):  # Newton's method, on the Legendre polynomial.
        before, value = np.ones(count), x
        for n in range(2, count + 1):
            before, value = value, ((2 * n - 1) * x * value - (n - 1) * before) / n
        slope = count * (before - x * value) / (1 - x * x)
        x = x - value / slope
    return np.array([(1 + x) / 2, 1 / ((1 - x * x) * slope * slope)])


@kernel
def _measure_paths(trees: Trees, data: _TreeData, work: Ints) -> tuple[int, int]:
    """Set the splits' `weight` and `above`. Return the most splits and features on any path."""
    parent, depth, n_features = work[0], work[1], work[2]
    deepest = widest = 0
    for tree in range(len(trees.starts) - 1):
        start = trees.starts[tree]
        nodes, weight = trees.nodes[start : trees.starts[tree + 1]], data.weight[start:]
        parent[0], depth[0], n_features[0] = -1, 0, 0
        for node in range(len(nodes)):
            column, left = nodes[node]["column"], nodes[node]["left"]
            deepest, widest = max(deepest, depth[node]), max(widest, n_features[node])
            if column == LEAF:
                continue
            up = parent[node]
            while up >= 0 and data.feature[nodes[up]["column"]] != data.feature[column]:
                up = parent[up]
            data.above[start + node] = 0 if up < 0 else depth[up] + 1
            for child in range(left, left + 2):
                parent[child], depth[child] = node, depth[node] + 1
                n_features[child] = n_features[node] + (up < 0)
        for node in range(len(nodes) - 1, -1, -1):
            if nodes[node]["column"] != LEAF:
                weight[node] = weight[nodes[node]["left"]] + weight[nodes[node]["left"] + 1]
    return deepest, widest


@routine
def _split_rows(
    trees: Trees, tree: int, node: int, values: Floats, is_factor: bool, goes_left: Floats
) -> None:
    threshold, start = trees.nodes[node]["threshold"], set_start(trees.nodes[node])
    missing = len(trees.missing_go_to_left) > 0 and trees.missing_go_to_left[node]
    if is_factor:
        sets = trees.level_sets[trees.set_starts[tree] :]
        for row in range(uint64(len(goes_left))):
            code = values[row]
            goes_left[row] = missing if code != code else is_left_level(sets, start, code)
    else:
        for row in range(uint64(len(goes_left))):
            value = values[row]
            goes_left[row] = 1.0 if (value <= threshold) | (missing & (value != value)) else 0.0


@inlined
def _by_state(state: float, passes: float, fails_here: float, failed_above: float) -> float:
    failed = fails_here if state == _FAILS_HERE else failed_above
    return passes if state == _PASSES else failed


@inlined
def _factors(t: float, z: float, z_above: float) -> tuple[float, float]:
    """Return what an edge multiplies the product by, for rows that pass it and rows that fail."""
    inverse = 1 / (z_above * (1 - t) + t)
    return (z * (1 - t) + t) * inverse, z * (1 - t) * inverse


@inlined
def _credits(t: float, weight: float, z: float, z_above: float) -> tuple[float, float]:
    """Return the part of an edge's sum that its feature gets, for the same two kinds of row."""
    counted = (1 - z_above) / (z_above * (1 - t) + t)
    return weight * ((1 - z) / (z * (1 - t) + t) - counted), weight * (-1 / (1 - t) - counted)


@inlined
def _descend(path: _Path, depth: int, above: int, share: float, rule: Floats) -> None:
    state = path.state[depth]
    for point in range(rule.shape[1]):
        passes, fails = _factors(rule[0, point], path.z[depth], path.z[above])
        upper, products = path.products[depth - 1, point], path.products[depth, point]
        sums = path.sums[depth, point]
        for row in range(uint64(len(state))):
            products[row] = upper[row] * _by_state(state[row], passes, fails, share)
            sums[row] = 0.0


@inlined
def _ascend(path: _Path, depth: int, above: int, rule: Floats, values: Floats) -> None:
    state = path.state[depth]
    for point in range(rule.shape[1]):
        gain, loss = _credits(rule[0, point], rule[1, point], path.z[depth], path.z[above])
        upper, sums = path.sums[depth - 1, point], path.sums[depth, point]
        for row in range(uint64(len(state))):
            total = sums[row]
            values[row] += total * _by_state(state[row], gain, loss, 0.0)
            upper[row] += total


@inlined
def _visit_leaf(
    path: _Path, depth: int, above: int, share: float, value: float, rule: Floats, values: Floats
) -> None:
    """Descend and ascend at once, since a leaf's products need not be kept."""
    state = path.state[depth]
    for point in range(rule.shape[1]):
        passes, fails = _factors(rule[0, point], path.z[depth], path.z[above])
        gain, loss = _credits(rule[0, point], rule[1, point], path.z[depth], path.z[above])
        products, sums = path.products[depth - 1, point], path.sums[depth - 1, point]
        for row in range(uint64(len(state))):
            own = state[row]
            total = products[row] * _by_state(own, value * passes, value * fails, value * share)
            values[row] += total * _by_state(own, gain, loss, 0.0)
            sums[row] += total


@inlined
def _set_states(path: _Path, depth: int, above: int, side: int) -> None:
    state, before, goes_left = path.state[depth], path.state[above], path.goes_left[depth - 1]
    other_way = float(side)
    for row in range(uint64(len(state))):
        here = _FAILS_HERE if goes_left[row] == other_way else _PASSES
        state[row] = here if before[row] == _PASSES else _FAILED_ABOVE


@routine
def _walk(
    trees: Trees, tree: int, data: _TreeData, x: Floats, rule: Floats, path: _Path, values: Floats
) -> None:
    start, depth = trees.starts[tree], 0
    path.node[0], path.next_side[0] = start, 0
    while True:
        node, side = path.node[depth], path.next_side[depth]
        if side == 2:
            if depth == 0:
                return
            parent = path.node[depth - 1]
            own = values[data.feature[trees.nodes[parent]["column"]]]
            _ascend(path, depth, data.above[parent], rule, own)
            depth -= 1
            continue
        column, above = trees.nodes[node]["column"], data.above[node]
        if side == 0:
            is_factor = data.n_levels[column] > 0
            _split_rows(trees, tree, node, x[column], is_factor, path.goes_left[depth])
        path.next_side[depth] += 1
        child = start + trees.nodes[node]["left"] + side
        is_leaf = trees.nodes[child]["column"] == LEAF
        if is_leaf and data.value[child] == 0:
            continue
        share = data.weight[child] / data.weight[node] if data.weight[node] > 0 else 0.5
        path.z[depth + 1] = path.z[above] * share
        _set_states(path, depth + 1, above, side)
        if is_leaf:
            own = values[data.feature[column]]
            _visit_leaf(path, depth + 1, above, share, data.value[child], rule, own)
        else:
            depth += 1
            path.node[depth], path.next_side[depth] = child, 0
            _descend(path, depth, above, share, rule)


@kernel
def _add_trees(
    trees: Trees,
    first: int,
    stop: int,
    data: _TreeData,
    x: Floats,
    rule: Floats,
    path: _Path,
    values: Floats,
) -> None:
    for tree in range(first, stop):
        if trees.nodes[trees.starts[tree]]["column"] != LEAF:
            _walk(trees, tree, data, x, rule, path, values)


def _aligned(*shape: int) -> Floats:
    """Allocate an array that starts on a cache line, so that no vector of rows straddles two."""
    room = np.empty(math.prod(shape) + 7)
    skip = -room.ctypes.data // room.itemsize % 8
    return room[skip : skip + math.prod(shape)].reshape(shape)


def _new_path(n_depths: int, n_points: int, n_rows: int) -> _Path:
    node, next_side = np.empty((2, n_depths), np.int64)
    goes_left, state = _aligned(2, n_depths, n_rows)
    products, sums = _aligned(2, n_depths, n_points, n_rows)
    path = _Path(node, next_side, np.ones(n_depths), goes_left, state, products, sums)
    path.state[0], path.products[0], path.sums[0] = _PASSES, 1.0, 0.0
    return path


def _tree_groups(trees: Trees) -> Iterator[tuple[int, int]]:
    """Cut the trees by their sizes alone, so that no sum's order depends on the rows or threads."""
    firsts = np.unique(trees.starts[:-1] // _NODES_AT_ONCE, return_index=True)[1]
    return pairwise([*firsts.tolist(), trees.n_trees])


def tree_shap(
    trees: Trees,
    value: Floats,
    weight: Floats,
    n_levels: Ints,
    feature: Ints,
    x: Floats,
    values: Floats,
    n_jobs: int,
) -> None:
    """Add the Shapley values of the sum of the trees to `values`, `(n_features, n_rows)`.

    `value` and `weight` are `(n_nodes,)`, and only their leaves are read. `feature` numbers the
    feature that each column of `x` belongs to. All rows must be within `routable_rows`.
    """
    data = _TreeData(
        n_levels, feature, value, weight.astype(np.float64), np.empty(len(value), np.int32)
    )
    work = np.empty((3, np.diff(trees.starts).max()), np.int32)
    deepest, widest = _measure_paths(trees, data, work)
    rule = _gauss_legendre(max((widest + 1) // 2, 1))
    cells = 2 * (deepest + 1) * (rule.shape[1] + 1) + len(x)
    blocks = spans(0, x.shape[1], min(max(_WORKSPACE_CELLS // cells // 32, 1) * 32, _MAX_ROWS))
    groups = list(_tree_groups(trees))

    def step(task: tuple[range, tuple[int, int]]) -> tuple[range, int, Floats]:
        rows, (first, stop) = task
        block, part = _aligned(len(x), len(rows)), _aligned(len(values), len(rows))
        block[:], part[:] = x[:, rows.start : rows.stop], 0.0
        path = _new_path(deepest + 1, rule.shape[1], len(rows))
        _add_trees(trees, first, stop, data, block, rule, path, part)
        return rows, stop, part

    with progress(x.shape[1], "row") as show:
        for rows, n_trees, part in in_order(step, product(blocks, groups), n_jobs):
            values[:, rows.start : rows.stop] += part
            show(rows.start + len(rows) * n_trees // trees.n_trees)
