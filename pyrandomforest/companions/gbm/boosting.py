"""The loop of a fit: bag, residuals, tree, leaf values, losses."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.threads import spans
from pyrandomforest.companions.gbm.ensemble import STEPS_A_CALL, Ensemble, layout
from pyrandomforest.companions.gbm.growing import Sapling, Table, grow, new_sapling, put_tally
from pyrandomforest.companions.sums import in_order_sum
from pyrandomforest.rbase.random.twister import State, uniform


class Settings(NamedTuple):
    bernoulli: bool
    n_trees: int
    interaction_depth: int
    n_minobsinnode: int
    shrinkage: float
    bag_fraction: float


class Run(NamedTuple):
    """What a fit fills in."""

    trees: Ensemble
    f: Floats
    """Each row's prediction so far, as log odds for bernoulli."""
    train_error: Floats
    valid_error: Floats
    oobag_improve: Floats


@inlined
def _log_one_plus_exp(f: float) -> float:
    return math.log(1.0 + math.exp(f)) if f < 700 else f


@routine
def _draw_bag(state: State, sapling: Sapling, size: int) -> None:
    """Mark the rows of the bag, and list them in the first row of `spare`."""
    count, wanted = len(sapling.in_bag), size
    for row in range(count):
        taken = int(uniform(state) * (count - row)) < wanted
        sapling.in_bag[row] = taken
        sapling.spare[0, np.uint64(size - wanted)] = row
        wanted -= taken


@routine
def _set_residuals(
    sapling: Sapling, size: int, y: Floats, w: Floats, f: Floats, z: Floats, bernoulli: bool
) -> None:
    total = weight = 0.0
    for place in range(size):
        row = sapling.spare[0, place]
        z[row] = y[row] - (1.0 / (1.0 + math.exp(-f[row])) if bernoulli else f[row])
        sapling.terms[row, 0], sapling.terms[row, 1] = w[row] * z[row], w[row]
        total += w[row] * z[row]
        weight += w[row]
    put_tally(sapling.tallies[0], (total, weight, float(size)))


@routine
def _newton_steps(sapling: Sapling, y: Floats, z: Floats, value: Floats, divisor: Floats) -> None:
    value[:] = 0.0
    divisor[:] = 0.0
    for row in range(len(z)):
        if sapling.in_bag[row]:
            node, weight = sapling.at[row], sapling.terms[row, 1]
            value[node] += sapling.terms[row, 0]
            divisor[node] += weight * (y[row] - z[row]) * (1 - y[row] + z[row])
    for node in range(len(value)):
        value[node] = value[node] / divisor[node] if divisor[node] else 0.0


@routine
def _average_upward(tallies: Floats, nodes: Ints, splits: int, least: int, value: Floats) -> None:
    """Give each inner node its children's mean. Too small a missing leaf takes that value."""
    for split in range(splits - 1, -1, -1):
        left, missing = 3 * split + 1, 3 * split + 3
        stands_alone = tallies[missing, 2] >= least
        total = weight = 0.0
        for child in range(left, missing + stands_alone):
            total += tallies[child, 1] * value[child]
            weight += tallies[child, 1]
        value[nodes[split]] = total / weight
        if not stands_alone:
            value[missing] = total / weight


@routine
def _advance(
    sapling: Sapling,
    value: Floats,
    y: Floats,
    w: Floats,
    f: Floats,
    settings: Settings,
    first: int,
    stop: int,
) -> tuple[float, float]:
    """Add a tree to some rows. Return their loss, and its fall among those outside the bag."""
    shrinkage = settings.shrinkage
    loss = weight = fall = outside = 0.0
    for row in range(np.uint64(first), np.uint64(stop)):
        before, step = f[row], value[np.uint32(sapling.at[row])]
        f[row] = after = before + shrinkage * step
        out = w[row] * (first == 0 and not sapling.in_bag[row])
        if settings.bernoulli:
            normaliser = _log_one_plus_exp(after)
            loss += w[row] * (y[row] * after - normaliser)
            if out:
                fall += out * y[row] * shrinkage * step
                fall += out * (_log_one_plus_exp(before) - normaliser)
        else:
            loss += w[row] * (y[row] - after) * (y[row] - after)
            fall += out * shrinkage * step * (2.0 * (y[row] - before) - shrinkage * step)
        weight += w[row]
        outside += out
    return (-2 * loss if settings.bernoulli else loss) / weight, fall / outside


@kernel
def _boost(
    table: Table,
    y: Floats,
    w: Floats,
    z: Floats,
    settings: Settings,
    state: State,
    sapling: Sapling,
    run: Run,
    first: int,
    stop: int,
) -> None:
    bernoulli, least = settings.bernoulli, settings.n_minobsinnode
    size = sapling.rows.shape[1] - 1
    for tree in range(first, stop):
        _draw_bag(state, sapling, size)
        _set_residuals(sapling, size, y, w, run.f, z, bernoulli)
        splits = grow(table, sapling, run.trees, tree, least)
        value, weight = run.trees.value[tree], run.trees.weight[tree]
        if bernoulli:
            _newton_steps(sapling, y, z, value, weight)
        weight[:] = 0.0
        for node in range(3 * splits + 1):
            weight[node] = sapling.tallies[node, 1]
            if not bernoulli:
                value[node] = sapling.tallies[node, 0] / weight[node]
        _average_upward(sapling.tallies, run.trees.node[tree], splits, least, value)
        loss, fall = _advance(sapling, value, y, w, run.f, settings, int64(0), len(z))
        run.train_error[tree], run.oobag_improve[tree] = loss, fall
        run.valid_error[tree] = _advance(sapling, value, y, w, run.f, settings, len(z), len(y))[0]
        for node in range(len(value)):
            value[node] *= settings.shrinkage


class Booster:
    """One fit, on the first `count` rows. The others validate it."""

    def __init__(
        self, x: Floats, levels: Ints, y: Floats, w: Floats, count: int, settings: Settings
    ) -> None:
        self.y, self.w, self.settings = y, w, settings
        total, weight = in_order_sum((w * y)[:count]), in_order_sum(w[:count])
        self.start = math.log(total / (weight - total)) if settings.bernoulli else total / weight
        order = np.empty((len(x), count), np.uint32)
        for column, values in enumerate(x[:, :count]):
            order[column] = np.argsort(np.where(np.isnan(values), -np.inf, values), kind="stable")
        self.table = Table(x, levels, order)
        shapes = layout(settings.n_trees, settings.interaction_depth, levels)
        trees = Ensemble(*(np.zeros(shape, kind) for kind, shape in shapes))
        self.run = Run(trees, np.full(len(y), self.start), *np.zeros((3, settings.n_trees)))

    def batches(self, state: State) -> Iterator[range]:
        """Grow the trees a few at a time, and yield which are new."""
        table, settings, count = self.table, self.settings, self.table.order.shape[1]
        sapling = new_sapling(table, int(settings.bag_fraction * count), self.run.trees)
        residuals = np.zeros(count)
        steps = (table.order.size + 4 * len(self.y)) * settings.interaction_depth
        for some in spans(0, settings.n_trees, 1 + STEPS_A_CALL // steps):
            _boost(
                table,
                self.y,
                self.w,
                residuals,
                settings,
                state,
                sapling,
                self.run,
                some.start,
                some.stop,
            )
            yield some
