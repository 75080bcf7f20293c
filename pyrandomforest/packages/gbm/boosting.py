"""Boosting: for each tree a bag, residuals, splits, leaf values and losses.

A tree grows best split first. Each column's rows are sorted once for the whole fit. A tree keeps
those of its bag, and every split partitions them stably, so a leaf's rows are one sorted range of
each column's list.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.threads import spans, stop_if_abandoned
from pyrandomforest.packages.gbm.trees import (
    STEPS_PER_CALL,
    UNUSED,
    BoostedTrees,
    apply_split,
    layout,
)
from pyrandomforest.rbase.arithmetic import in_order_sum, r_log, shell_sort
from pyrandomforest.rbase.generator import State, uniform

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
def _set_missing_aside(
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
def _search_numbers(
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
def _search_levels(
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


class SortedData(NamedTuple):
    """The rows of one fit, with those that train first. `x` is `(n_columns, n_rows)`."""

    x: Floats
    n_levels: Ints
    y: Floats
    w: Floats
    order: RowOrder
    """The training rows as sorted by each column, `(n_columns, n_train)`."""


class Candidates(NamedTuple):
    """The best split of each node."""

    gain: Floats
    column: Ints
    threshold: Floats
    level_sets: Words
    sums: Floats
    """The sums of its three children, `(n_nodes, 3, 3)`."""


class GbmWorkspace(NamedTuple):
    """The arrays in which each tree is grown in turn."""

    in_bag: Bools
    residuals: Floats
    terms: Floats
    """For each row of the bag, its weighted residual and its weight, `(n_train, 2)`."""
    at: Ints
    """The node of every row, whether in the bag or not."""
    rows: RowOrder
    """The bag's rows as sorted by each column, `(n_columns, bag_size + 1)`."""
    spare: RowOrder
    bounds: Longs
    """Where each node starts and stops in `rows`, `(n_nodes, 2)`."""
    sums: Floats
    leaves: Ints
    candidates: Candidates
    level_sums: LevelSums


def _new_workspace(data: SortedData, bag: int, trees: BoostedTrees) -> GbmWorkspace:
    (columns, training), nodes = data.order.shape, trees.value.shape[1]
    n_levels = data.n_levels.max()
    return GbmWorkspace(
        np.zeros(training, np.bool_),
        np.zeros(training),
        np.zeros((training, 2)),
        np.zeros(data.x.shape[1], np.int32),
        np.zeros((columns, bag + 1), np.uint32),  # Filtering without a branch writes one too many.
        np.zeros((2, bag + 1), np.uint32),
        np.zeros((nodes, 2), np.int64),
        np.zeros((nodes, 3)),
        np.zeros(nodes, np.int32),
        Candidates(
            np.zeros(nodes),
            np.zeros(nodes, np.int32),
            np.zeros(nodes),
            np.zeros((nodes, trees.level_sets.shape[2]), np.uint64),
            np.zeros((nodes, 3, 3)),
        ),
        LevelSums(np.zeros((n_levels, 3)), np.zeros(n_levels), np.zeros(n_levels, np.int64)),
    )


@inlined
def _put_sums(target: Floats, sums: Sums) -> None:
    target[0], target[1], target[2] = sums


@routine
def _keep_bag(order: RowOrder, in_bag: Bools, rows: RowOrder) -> None:
    kept = uint64(0)
    for place in range(uint64(len(order))):
        rows[kept] = order[place]
        kept += uint64(in_bag[order[place]])


@routine
def _partition(rows: RowOrder, at: Ints, left: int, spare: RowOrder) -> tuple[int, int]:
    """Put the left child's rows first, then the right's and the missing. Count the first two."""
    lefts = rights = others = uint64(0)
    for place in range(uint64(len(rows))):
        row = rows[place]
        side = at[row] - left
        rows[lefts] = spare[0, rights] = row
        lefts += uint64(side == 0)
        rights += uint64(side == 1)
        if side == 2:
            spare[1, others] = row
            others += uint64(1)
    for place in range(rights):
        rows[lefts + place] = spare[0, place]
    for place in range(others):
        rows[lefts + rights + place] = spare[1, place]
    return int64(lefts), int64(rights)


@routine
def _find_candidate(data: SortedData, workspace: GbmWorkspace, node: int, min_rows: int) -> None:
    candidates, terms = workspace.candidates, workspace.terms
    whole = workspace.sums[node, 0], workspace.sums[node, 1], workspace.sums[node, 2]
    start, stop = workspace.bounds[node, 0], workspace.bounds[node, 1]
    candidates.gain[node] = 0.0
    for column in range(len(data.x)):
        values, n_levels, best = data.x[column], data.n_levels[column], candidates.gain[node]
        rest, missing = _set_missing_aside(values, workspace.rows[column, start:stop], terms, whole)
        rows = workspace.rows[column, start + int(missing[2]) : stop]
        if n_levels:
            gain, cut, left, right = _search_levels(
                values, rows, terms, rest, missing, min_rows, best, n_levels, workspace.level_sums
            )
        else:
            gain, cut, left, right = _search_numbers(
                values, rows, terms, rest, missing, min_rows, best
            )
        if gain > best:
            candidates.gain[node] = gain
            candidates.column[node], candidates.threshold[node] = column, cut
            _put_sums(candidates.sums[node, 0], left)
            _put_sums(candidates.sums[node, 1], right)
            _put_sums(candidates.sums[node, 2], missing)
            for word in range(candidates.level_sets.shape[1]):
                candidates.level_sets[node, word] = 0
            for place in range(int(cut) if n_levels else 0):
                level = workspace.level_sums.order[place]
                candidates.level_sets[node, level >> 6] |= uint64(1) << uint64(level & 63)


@routine
def _record_split(
    data: SortedData, workspace: GbmWorkspace, trees: BoostedTrees, tree: int, split: int, node: int
) -> None:
    candidates, column = workspace.candidates, workspace.candidates.column[node]
    trees.node[tree, split], trees.column[tree, split] = node, column
    trees.threshold[tree, split] = 0.0 if data.n_levels[column] else candidates.threshold[node]
    trees.gain[tree, split] = candidates.gain[node]
    for word in range(candidates.level_sets.shape[1]):
        trees.level_sets[tree, split, word] = candidates.level_sets[node, word]
    for side in range(3):
        for part in range(3):
            workspace.sums[3 * split + 1 + side, part] = candidates.sums[node, side, part]
    apply_split(trees, tree, split, data.x[column], data.n_levels[column] > 0, workspace.at)


@routine
def _partition_node(workspace: GbmWorkspace, node: int, left: int) -> None:
    bounds = workspace.bounds
    start, stop = bounds[node, 0], bounds[node, 1]
    lefts = rights = 0
    for column in range(len(workspace.rows)):
        rows = workspace.rows[column, start:stop]
        lefts, rights = _partition(rows, workspace.at, left, workspace.spare)
    bounds[left, 0] = start
    bounds[left, 1] = bounds[left + 1, 0] = start + lefts
    bounds[left + 1, 1] = bounds[left + 2, 0] = start + lefts + rights
    bounds[left + 2, 1] = stop


@routine
def _grow(
    data: SortedData, workspace: GbmWorkspace, trees: BoostedTrees, tree: int, min_rows: int
) -> int:
    """Grow on the bag, whose sums are already in the root. Return the number of splits."""
    depth, leaves, gains = trees.node.shape[1], workspace.leaves, workspace.candidates.gain
    for column in range(len(data.x)):
        _keep_bag(data.order[column], workspace.in_bag, workspace.rows[column])
    workspace.at[:] = 0
    for split in range(depth):
        trees.node[tree, split] = UNUSED
    leaves[0], workspace.bounds[0, 1] = 0, int(workspace.sums[0, 2])
    for split in range(depth):
        for node in range(max(0, 3 * split - 2), 3 * split + 1):
            _find_candidate(data, workspace, node, min_rows)
        best = 0
        for place in range(1, 2 * split + 1):
            if gains[leaves[place]] > gains[leaves[best]]:
                best = place
        node, left = int64(leaves[best]), 3 * split + 1
        if gains[node] == 0:
            return split
        _record_split(data, workspace, trees, tree, split, node)
        leaves[best], leaves[2 * split + 1], leaves[2 * split + 2] = left, left + 1, left + 2
        if split + 1 < depth:
            _partition_node(workspace, node, left)
    return depth


class Settings(NamedTuple):
    """The checked arguments of `gbm` that shape the trees."""

    bernoulli: bool
    n_trees: int
    interaction_depth: int
    n_minobsinnode: int
    shrinkage: float
    bag_fraction: float


class BoostingResult(NamedTuple):
    """The trees, and the losses after each of them, `(n_trees,)`."""

    trees: BoostedTrees
    f: Floats
    """Each row's prediction so far, as log odds for bernoulli."""
    train_error: Floats
    valid_error: Floats
    oobag_improve: Floats


@inlined
def _log_one_plus_exp(f: float) -> float:
    return math.log(1.0 + math.exp(f)) if f < 700 else f


@routine
def _draw_bag(state: State, workspace: GbmWorkspace, size: int) -> None:
    """Mark the rows of the bag, and list them in the first row of `spare`."""
    count, wanted = len(workspace.in_bag), size
    for row in range(count):
        taken = int(uniform(state) * (count - row)) < wanted
        workspace.in_bag[row] = taken
        workspace.spare[0, np.uint64(size - wanted)] = row
        wanted -= taken


@routine
def _set_residuals(
    data: SortedData, workspace: GbmWorkspace, size: int, f: Floats, bernoulli: bool
) -> None:
    y, w, z = data.y, data.w, workspace.residuals
    total = weight = 0.0
    for place in range(size):
        row = workspace.spare[0, place]
        z[row] = y[row] - (1.0 / (1.0 + math.exp(-f[row])) if bernoulli else f[row])
        workspace.terms[row, 0], workspace.terms[row, 1] = w[row] * z[row], w[row]
        total += w[row] * z[row]
        weight += w[row]
    _put_sums(workspace.sums[0], (total, weight, float(size)))


@routine
def _newton_steps(workspace: GbmWorkspace, y: Floats, value: Floats, divisor: Floats) -> None:
    z = workspace.residuals
    value[:] = 0.0
    divisor[:] = 0.0
    for row in range(len(z)):
        if workspace.in_bag[row]:
            node, weight = workspace.at[row], workspace.terms[row, 1]
            value[node] += workspace.terms[row, 0]
            divisor[node] += weight * (y[row] - z[row]) * (1 - y[row] + z[row])
    for node in range(len(value)):
        value[node] = value[node] / divisor[node] if divisor[node] else 0.0


@routine
def _average_upward(sums: Floats, nodes: Ints, splits: int, min_rows: int, value: Floats) -> None:
    """Give each inner node its children's mean. Too small a missing leaf takes that value."""
    for split in range(splits - 1, -1, -1):
        left, missing = 3 * split + 1, 3 * split + 3
        stands_alone = sums[missing, 2] >= min_rows
        total = weight = 0.0
        for child in range(left, missing + stands_alone):
            total += sums[child, 1] * value[child]
            weight += sums[child, 1]
        value[nodes[split]] = total / weight
        if not stands_alone:
            value[missing] = total / weight


@routine
def _add_tree(
    data: SortedData,
    workspace: GbmWorkspace,
    value: Floats,
    f: Floats,
    settings: Settings,
    first: int,
    stop: int,
) -> tuple[float, float]:
    """Add a tree to some rows of `f`. Return their loss, and its decrease outside the bag."""
    y, w, shrinkage = data.y, data.w, settings.shrinkage
    loss = weight = decrease = outside = 0.0
    for row in range(np.uint64(first), np.uint64(stop)):
        before, step = f[row], value[np.uint32(workspace.at[row])]
        f[row] = after = before + shrinkage * step
        out = w[row] * (first == 0 and not workspace.in_bag[row])
        if settings.bernoulli:
            normaliser = _log_one_plus_exp(after)
            loss += w[row] * (y[row] * after - normaliser)
            if out:
                decrease += out * y[row] * shrinkage * step
                decrease += out * (_log_one_plus_exp(before) - normaliser)
        else:
            loss += w[row] * (y[row] - after) * (y[row] - after)
            decrease += out * shrinkage * step * (2.0 * (y[row] - before) - shrinkage * step)
        weight += w[row]
        outside += out
    return (-2 * loss if settings.bernoulli else loss) / weight, decrease / outside


@kernel
def _boost(
    data: SortedData,
    settings: Settings,
    state: State,
    workspace: GbmWorkspace,
    result: BoostingResult,
    first: int,
    stop: int,
) -> None:
    bernoulli, min_rows, f = settings.bernoulli, settings.n_minobsinnode, result.f
    size, n_train, n_rows = workspace.rows.shape[1] - 1, len(workspace.in_bag), len(f)
    for tree in range(first, stop):
        _draw_bag(state, workspace, size)
        _set_residuals(data, workspace, size, f, bernoulli)
        splits = _grow(data, workspace, result.trees, tree, min_rows)
        value, weight = result.trees.value[tree], result.trees.weight[tree]
        if bernoulli:
            _newton_steps(workspace, data.y, value, weight)
        weight[:] = 0.0
        for node in range(3 * splits + 1):
            weight[node] = workspace.sums[node, 1]
            if not bernoulli:
                value[node] = workspace.sums[node, 0] / weight[node]
        _average_upward(workspace.sums, result.trees.node[tree], splits, min_rows, value)
        loss, decrease = _add_tree(data, workspace, value, f, settings, 0, n_train)
        result.train_error[tree], result.oobag_improve[tree] = loss, decrease
        loss, _ = _add_tree(data, workspace, value, f, settings, n_train, n_rows)
        result.valid_error[tree] = loss
        for node in range(len(value)):
            value[node] *= settings.shrinkage


class GbmInput(NamedTuple):
    """The rows of a fit, of which the first `n_train` train. The others validate it."""

    x: Floats
    n_levels: Ints
    y: Floats
    w: Floats
    n_train: int
    settings: Settings


class Booster:
    """One fit, whose trees are grown by `batches`."""

    def __init__(self, given: GbmInput) -> None:
        x, n_levels, y, w, count, settings = given
        total, weight = in_order_sum((w * y)[:count]), in_order_sum(w[:count])
        start = r_log(total / (weight - total)) if settings.bernoulli else total / weight
        self.settings, self.start = settings, float(start)
        order = np.empty((len(x), count), np.uint32)
        for column, values in enumerate(x[:, :count]):
            order[column] = np.argsort(np.where(np.isnan(values), -np.inf, values), kind="stable")
        self.data = SortedData(x, n_levels, y, w, order)
        shapes = layout(settings.n_trees, settings.interaction_depth, n_levels)
        trees = BoostedTrees(*(np.zeros(shape, kind) for kind, shape in shapes))
        losses = np.zeros((3, settings.n_trees))
        self.result = BoostingResult(trees, np.full(len(y), self.start), *losses)

    def batches(self, state: State) -> Iterator[range]:
        """Grow the trees a few at a time, and yield which are new."""
        data, settings, count = self.data, self.settings, self.data.order.shape[1]
        workspace = _new_workspace(data, int(settings.bag_fraction * count), self.result.trees)
        steps = (data.order.size + 4 * len(data.y)) * settings.interaction_depth
        for some in spans(0, settings.n_trees, 1 + STEPS_PER_CALL // steps):
            stop_if_abandoned()
            _boost(data, settings, state, workspace, self.result, some.start, some.stop)
            yield some
