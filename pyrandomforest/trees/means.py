"""Averaging the predictions of regression trees, in R's order of operations."""

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.kernel import kernel
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF


@kernel
def sum_values(trees: Trees, leaves: Ints, totals: Floats) -> None:
    """Add each tree's prediction to `totals`, `(n_rows,)`, or NaN where a row reached no leaf."""
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for row in range(leaves.shape[1]):
            leaf = leaves[tree, row]
            totals[row] += np.nan if leaf == NO_LEAF else trees.value[uint64(start + leaf)]


@kernel
def fit_line(means: Floats, times: Ints, y: Floats, line: Floats) -> None:
    """Set `line` to the intercept and slope of `y` on `means`, or to no correction if flat."""
    count = mean_x = mean_y = 0.0
    first, varies = 0.0, False
    for row in range(len(y)):
        if times[row] > 0:
            first = means[row] if count == 0 else first
            varies |= means[row] != first
            count += 1
            mean_x += means[row]
            mean_y += y[row]
    mean_x /= count
    mean_y /= count
    spread = product = 0.0
    for row in range(len(y)):
        if times[row] > 0:
            spread += (means[row] - mean_x) * (means[row] - mean_x)
            product += (means[row] - mean_x) * (y[row] - mean_y)
    varies &= spread > 0
    line[1] = product / spread if varies else 1.0
    line[0] = mean_y - line[1] * mean_x if varies else 0.0


@kernel
def squared_errors(means: Floats, times: Ints, y: Floats, line: Floats, loss: Floats) -> None:
    """Set `loss`, `(2, 1)`, to the sum and the count of the corrected means' squared errors."""
    total, count = 0.0, 0
    for row in range(len(y)):
        residual = y[row] - (line[0] + line[1] * means[row])
        total += residual * residual if times[row] > 0 else 0.0
        count += times[row] > 0
    loss[0, 0], loss[1, 0] = total, count


@kernel
def update_means(
    trees: Trees,
    leaves: Ints,
    scored: Bools,
    origin: int,
    shift: float,
    means: Floats,
    times: Ints,
    y: Floats,
    refit: bool,
    lines: Floats,
    losses: Floats,
) -> None:
    """Add each tree to the running means of a block of rows, and note the loss after it.

    `leaves` and `scored` are `(n_trees, n_rows)`, and the block starts at their row `origin`.
    `shift` is added to the trees' values. `lines`, `(n_trees, 2)`, has the bias correction after
    each tree, which `refit` works out here.
    """
    for tree in range(len(leaves)):
        value = trees.value[trees.starts[tree] :]
        own, counted = leaves[tree, origin:], scored[tree, origin:]
        for row in range(len(means)):
            # Every row is worked out, since the processor cannot guess which ones count.
            prediction = value[uint64(max(own[row], 0))] + shift
            mean = (times[row] * means[row] + prediction) / (times[row] + 1)
            means[row] = mean if counted[row] else means[row]
            times[row] += counted[row]
        if refit:
            fit_line(means, times, y, lines[tree])
        squared_errors(means, times, y, lines[tree], losses[tree])
