"""The out-of-bag residuals by which prediction intervals are calibrated."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data.task import Task
from pyrandomforest.engine.accumulators.errors import can_route, routed
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.clusters import clusters_of
from pyrandomforest.engine.forest import Forest, Residuals
from pyrandomforest.rbase.random import Stream
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF

_MAX_ROWS = 10_000
_PER_MILLE = (
    *(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 20, 25, 30, 40),
    *(50, 75, 100, 125, 150, 200, 250, 300, 400),
)
_TAILS = np.array(_PER_MILLE) / 1000
_PROBABILITIES = np.concatenate([_TAILS, [0.5], 1 - _TAILS[::-1]])
"""Only these quantiles are kept, so that a small file does not list the rows' residuals."""
_OFFSET_SHARE = 0.25
"""The offset is this share of the mean spread, so that trees which agree still leave some room."""


def origin_of(trees: Trees) -> float:
    """Return a value near the trees' predictions, to subtract before they are squared."""
    return float(trees.value[trees.starts[1] - 1])


def spread_of(mean_square: Floats, mean: Floats, counts: Floats | int) -> Floats:
    """Return the standard deviation of so many trees' predictions."""
    return np.sqrt(np.maximum(mean_square - mean * mean, 0) * counts / (counts - 1))


def _oob_sums(forest: Forest, rows: Longs) -> Floats:
    """Return the count, the sum and the sum of squares of out-of-bag predictions, `(3, n_rows)`."""
    sums, origin = np.zeros((3, len(rows))), origin_of(forest[KeptTrees].trees)
    for _, trees, leaves in routed(forest, forest.rows.x, only_oob=True, rows=rows):
        places = np.flatnonzero(leaves != NO_LEAF)
        tree, row = np.divmod(places, len(rows))
        values = trees.value[trees.starts[tree] + leaves.ravel()[places]] - origin
        sums += [np.bincount(row, each, len(rows)) for each in (None, values, values * values)]
    return sums


def _measure(forest: Forest) -> Residuals:
    weights = forest.rows.relative_weights
    rows = np.flatnonzero(weights)
    if len(rows) > _MAX_ROWS:  # A stride could fall in step with the table's order.
        rows = np.sort(rows[Stream(1).sample(len(rows), _MAX_ROWS)])
    sums = _oob_sums(forest, rows)
    rows, (counts, totals, squares) = rows[sums[0] > 1], sums[:, sums[0] > 1]
    if not len(rows):
        return Residuals(forest.n_trees, 1.0, np.empty(0), np.empty(0))
    spread = spread_of(squares / counts, totals / counts, counts)
    predicted = totals / counts + origin_of(forest[KeptTrees].trees)
    if line := forest.output_line:
        predicted = line.apply(predicted)
    offset = _OFFSET_SHARE * float(spread.mean()) or 1.0
    order = np.argsort(scaled := (forest.rows.targets[rows] - predicted) / (spread + offset))
    # With equal weights, the k-th of n has the probability k / (n + 1), as conformal methods need.
    own = weights[rows][order] / weights[rows].mean()
    probabilities = (own.cumsum() - own / 2 + 0.5) / (len(rows) + 1)
    # A new cluster is one more draw, however many rows it has.
    count = len(np.unique(clusters_of(forest.rows)[rows]))
    least = max(probabilities[0], 1 - probabilities[-1], 1 / (count + 1)) * (1 - 1e-9)
    kept = _PROBABILITIES[np.minimum(_PROBABILITIES, 1 - _PROBABILITIES) >= least]
    return Residuals(forest.n_trees, offset, kept, np.interp(kept, probabilities, scaled[order]))


def rows_needed(tail: float) -> int:
    """Return the fewest rows of equal weight that tell the quantiles at `tail` and 1 less it."""
    return round(1 / _TAILS[tail * (1 + 1e-9) >= _TAILS][-1] - 0.51)


def residuals_of(forest: Forest) -> Residuals | None:
    """Return a regression's residuals, if it has them or the trees and rows to work them out."""
    if forest.residuals is None or forest.residuals.n_trees != forest.n_trees:
        has_rows = forest.task == Task.REGRESSION and forest.training is not None
        forest.residuals = _measure(forest) if has_rows and can_route(forest, forest.rows) else None
    return forest.residuals
