"""The loop of a fit: bag, residuals, tree, leaf values, losses."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.threads import spans, stop_if_abandoned
from pyrandomforest.packages.gbm.growing import (
    GbmWorkspace,
    SortedData,
    grow,
    new_workspace,
    put_sums,
)
from pyrandomforest.packages.gbm.trees import STEPS_PER_CALL, BoostedTrees, layout
from pyrandomforest.rbase.arithmetic import in_order_sum, r_log
from pyrandomforest.rbase.generator import State, uniform


class Settings(NamedTuple):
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
    put_sums(workspace.sums[0], (total, weight, float(size)))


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
        splits = grow(data, workspace, result.trees, tree, min_rows)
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


class Booster:
    """One fit, on the first `count` rows. The others validate it."""

    def __init__(
        self, x: Floats, n_levels: Ints, y: Floats, w: Floats, count: int, settings: Settings
    ) -> None:
        self.settings = settings
        total, weight = in_order_sum((w * y)[:count]), in_order_sum(w[:count])
        self.start = float(
            r_log(total / (weight - total)) if settings.bernoulli else total / weight
        )
        order = np.empty((len(x), count), np.uint32)
        for column, values in enumerate(x[:, :count]):
            order[column] = np.argsort(np.where(np.isnan(values), -np.inf, values), kind="stable")
        self.data = SortedData(x, n_levels, y, w, order)
        shapes = layout(settings.n_trees, settings.interaction_depth, n_levels)
        trees = BoostedTrees(*(np.zeros(shape, kind) for kind, shape in shapes))
        self.result = BoostingResult(
            trees, np.full(len(y), self.start), *np.zeros((3, settings.n_trees))
        )

    def batches(self, state: State) -> Iterator[range]:
        """Grow the trees a few at a time, and yield which are new."""
        data, settings, count = self.data, self.settings, self.data.order.shape[1]
        workspace = new_workspace(data, int(settings.bag_fraction * count), self.result.trees)
        steps = (data.order.size + 4 * len(data.y)) * settings.interaction_depth
        for some in spans(0, settings.n_trees, 1 + STEPS_PER_CALL // steps):
            stop_if_abandoned()
            _boost(data, settings, state, workspace, self.result, some.start, some.stop)
            yield some
