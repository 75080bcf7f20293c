"""Averaging the predictions of regression trees, in R's order of operations."""

import numpy as np
from numba import uint64

from pyrandomforest.arrays import Bools, Floats, Ints
from pyrandomforest.kernel import kernel
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF


@kernel
def sum_values(trees: Trees, leaves: Ints, totals: Floats) -> None:
    """Add each tree's prediction for each row, or NaN if it reached no leaf."""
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
def squared_error(means: Floats, times: Ints, y: Floats, line: Floats) -> float:
    """Return the mean squared error of the corrected means, over the rows that have one."""
    total = count = 0.0
    for row in range(len(y)):
        if times[row] > 0:
            residual = y[row] - (line[0] + line[1] * means[row])
            total += residual * residual
            count += 1
    return total / count


@kernel
def follow_means(
    trees: Trees,
    leaves: Ints,
    scored: Bools,
    means: Floats,
    times: Ints,
    y: Floats,
    refit: bool,
    lines: Floats,
    errors: Floats,
) -> None:
    """Add each tree to the running means of the rows it scores, and note the error after it.

    `lines` has the bias correction after each tree, which `refit` works out here.
    """
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for row in range(len(means)):
            if scored[tree, row]:
                value = trees.value[start + leaves[tree, row]]
                means[row] = (times[row] * means[row] + value) / (times[row] + 1)
                times[row] += 1
        if refit:
            fit_line(means, times, y, lines[tree])
        errors[tree, 0] = squared_error(means, times, y, lines[tree])
