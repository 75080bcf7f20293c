"""The standard errors of a ranger forest's predictions.

Both jackknives are a sum of squares of one weighted sum of the trees' predictions for each training
row, less the part that is due to having only so many trees.

To calibrate them, the true variances are taken to come from a smooth prior, fitted by maximum
likelihood (Efron's g-modelling). Each estimate is replaced by its posterior mean, which as in
ranger is worked out at the quartiles and the extremes, and is linear in between.
"""

import math
from collections.abc import Iterator

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.messages import warn
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.data.compact import take_rows
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.engine.quantiles import row_blocks
from pyrandomforest.model.ensemble import leaf_values
from pyrandomforest.packages.ranger.fitted import RangerForest
from pyrandomforest.rbase.arithmetic import r_exp, r_log
from pyrandomforest.rbase.random import Stream
from pyrandomforest.trees.routing import all_leaves

_TRAINING_ROWS = 128
"""The training rows whose weights are held at once. They then stay in the cache."""

_STEP = 64


@kernel
def _add_product(left: Floats, right: Floats, out: Floats) -> None:
    """Add a matrix product to `out`. Unlike the BLAS, it sums in one order on every machine."""
    for row in range(len(left)):
        own = out[row]
        for inner in range(len(right)):
            factor, other = left[row, inner], right[inner]
            for column in range(len(own)):
                own[column] += factor * other[column]


def _multiply(left: Floats, right: Floats, out: Floats, n_jobs: int) -> Floats:
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    pieces = [slice(piece.start, piece.stop) for piece in spans(0, len(left), _STEP)]
    for_each(lambda rows: _add_product(left[rows], right, out[rows]), pieces, n_jobs)
    return out


class Jackknife:
    """The jackknife after bootstrap, or the infinitesimal one, for bags `(n_trees, n_rows)`.

    For the first, every row must be out of some bag. Its published correction for the number of
    trees holds only for `usual_bags`, which leave out about 1/e of the rows.
    """

    def __init__(
        self, inbag: Ints, infinitesimal: bool, n_new: int, n_jobs: int, usual_bags: bool = True
    ) -> None:
        self._inbag, self._infinitesimal, self._n_jobs = inbag, infinitesimal, n_jobs
        n_trees, n_rows = inbag.shape
        if infinitesimal:
            spread = math.fsum((weights * weights).sum() for weights in self._weights())
            # Without replacement the bags vary less, by the finite population correction.
            self._scale = 1.0 if inbag.max() > 1 else 1 / (1 - inbag.mean()) ** 2
            self._bias = self._scale * spread / n_trees
        elif usual_bags:
            self._scale = (n_rows - 1) / n_rows
            self._bias = (math.e - 1) * n_rows / n_trees**2
        else:
            # A mean of k of the trees strays from that of all by (1/k - 1/n_trees) variances.
            strays = math.fsum(1 / np.count_nonzero(inbag == 0, axis=0) - 1 / n_trees)
            self._scale = (n_rows - 1) / n_rows
            self._bias = self._scale * strays / (n_trees - 1)
        # For many new rows, it is cheaper to sum over the training rows once and for all.
        self._gram: Floats | None = None
        if n_new * n_rows > n_trees * (n_new + n_rows):
            self._gram = np.zeros((n_trees, n_trees))
            for weights in self._weights():
                _multiply(weights, weights.T, self._gram, n_jobs)

    def _weights(self) -> Iterator[Floats]:
        """Yield the weights of the trees for a few training rows at a time, `(n_trees, n_rows)`."""
        for first in range(0, self._inbag.shape[1], _TRAINING_ROWS):
            counts = self._inbag[:, first : first + _TRAINING_ROWS]
            if self._infinitesimal:
                yield (counts - counts.mean(axis=0)) / len(counts)
            else:
                yield (counts == 0) / (counts == 0).sum(axis=0)

    def variances(self, predictions: Floats) -> Floats:
        """Return the variance, which may be negative, of the means of `(n_rows, n_trees)`."""
        centred = np.ascontiguousarray(predictions)
        centred = centred - centred.mean(axis=1, keepdims=True)
        if self._gram is not None:
            product = _multiply(centred, self._gram, np.zeros(centred.shape), self._n_jobs)
            squares = (product * centred).sum(axis=1)
        else:
            squares = np.zeros(len(centred))
            for weights in self._weights():
                sums = np.zeros((len(centred), weights.shape[1]))
                squares += np.square(_multiply(centred, weights, sums, self._n_jobs)).sum(axis=1)
        return self._scale * squares - self._bias * (centred * centred).sum(axis=1)


_GRID = 1000
_KNOTS = 200
_UNIFORM_SHARE = 0.1
"""The flat part of the prior, which keeps a large variance from being shrunk away."""


def _prior(coefficients: Floats, grid: Floats) -> Floats:
    exponent = grid * (coefficients[0] + coefficients[1] * grid)
    smooth = r_exp(exponent - exponent.max())
    return (1 - _UNIFORM_SHARE) * smooth / smooth.sum() + _UNIFORM_SHARE / len(grid)


def calibrated(estimates: Floats, noise: float) -> Floats:
    """Return the posterior means of variances whose estimates have this standard deviation."""
    from scipy.optimize import minimize

    spread = float(estimates.std())
    if not (noise > 0 and spread > 0):
        return np.maximum(estimates, 0)
    grid = np.linspace(0, max(estimates.max() / spread + 2, 1), _GRID)
    # Evenly spaced order statistics stand for all the estimates, so the cost does not grow.
    ascending = np.sort(estimates) / spread
    knots = ascending[np.linspace(0, len(estimates) - 1, min(_KNOTS, len(estimates))).astype(int)]

    def likelihoods(points: Floats) -> Floats:
        squares = np.square((points[:, None] - grid) * (spread / noise))
        squares -= squares.min(axis=1, keepdims=True)
        return r_exp(-0.5 * squares)

    def cost(coefficients: Floats) -> float:
        return -math.fsum(r_log((at_knots * _prior(coefficients, grid)).sum(axis=1)))

    at_knots = likelihoods(knots)
    prior = _prior(minimize(cost, [-1.0, -0.1], method="Nelder-Mead").x, grid)
    points = np.unique(np.quantile(ascending, [0, 0.25, 0.5, 0.75, 1]))
    posterior = likelihoods(points) * prior
    means = (posterior * grid).sum(axis=1) / posterior.sum(axis=1)
    return spread * np.interp(estimates / spread, points, means)


_MAX_UNCALIBRATED = 20

_USUAL_MARGIN = 0.05
"""Bags whose out-of-bag share is this near 1/e get ranger's correction of the jackknife."""


def _bags(forest: RangerForest) -> tuple[Ints, bool]:
    """Return the counts of the rows that some bag left out, and whether the bags are as usual."""
    if (inbag := forest.bags) is None:
        raise ValueError("Standard errors need the bags. Fit with keep_inbag=True.")
    left_out = inbag.min(axis=0) == 0  # ranger passes over a row that is in every bag.
    if not left_out.any() or forest.n_trees < 2:
        raise ValueError(
            "Standard errors need several trees, and bags that leave rows out. Raise num_trees, "
            "or lower sample_fraction."
        )
    usual = abs(1 - np.count_nonzero(inbag) / inbag.size - 1 / math.e) < _USUAL_MARGIN
    return inbag if left_out.all() else inbag[:, left_out], bool(usual)


def _variances(
    forest: RangerForest, x: Floats, infinitesimal: bool, subsets: list[Longs], n_jobs: int
) -> Floats:
    """Return the variances from each subset of the trees, `(n_subsets, n_rows, n_outputs)`."""
    trees, (inbag, usual) = kept_trees(forest), _bags(forest)
    labels = range(forest.n_classes) if forest.n_classes else [None]
    n_new = x.shape[1] * len(labels)
    jackknives = [Jackknife(inbag[some], infinitesimal, n_new, n_jobs, usual) for some in subsets]
    table = np.empty((len(subsets), x.shape[1], len(labels)))
    for rows in row_blocks(x.shape[1], forest.n_trees):
        leaves = all_leaves(trees, take_rows(x, rows), forest.schema.n_levels, n_jobs)
        for output, label in enumerate(labels):
            values = leaf_values(trees, leaves, label)
            for place, (some, jackknife) in enumerate(zip(subsets, jackknives, strict=True)):
                table[place, rows, output] = jackknife.variances(values[some].T)
    return table


def standard_errors(
    forest: RangerForest, x: Floats, method: str, source: Stream, n_jobs: int
) -> Floats:
    """Return them as `(n_rows, n_outputs)`. `source` chooses the trees that calibrate them."""
    if forest.treetype == "Classification":
        raise ValueError("For the standard errors of a classification, fit with probability=True.")
    if forest.has_clusters:
        raise ValueError(
            "These standard errors take the rows to be independent, which rows in clusters are "
            'not. For the range of a new value, use interval="prediction".'
        )
    if method == "jack" and forest.n_classes:
        raise ValueError('se_method="jack" is for regression. Use "infjack".')
    n_trees, n_half = forest.n_trees, -(-forest.n_trees // 2)
    every = np.arange(n_trees)
    if method == "jack":
        return np.sqrt(np.maximum(_variances(forest, x, False, [every], n_jobs)[0], 0))
    if x.shape[1] <= _MAX_UNCALIBRATED:
        variances = _variances(forest, x, True, [every], n_jobs)[0]
        warn(
            f"With {_MAX_UNCALIBRATED} rows or fewer, standard errors are not calibrated, and an "
            "estimate of a variance below 0 gives NaN. Predict more rows at once."
        )
        return np.sqrt(np.where(variances < 0, np.nan, variances))
    # ranger draws a half of the trees for each class. One serves as well, and costs less.
    halves = [source.sample(n_trees, n_half) for _ in range(max(forest.n_classes, 1))]
    variances, from_half = _variances(forest, x, True, [every, halves[0]], n_jobs)
    share = n_half / n_trees
    inflation = (share**2 + (1 - share) ** 2) / (2 * (1 - share) ** 2)
    for whole, half in zip(variances.T, from_half.T, strict=True):
        if (known := ~np.isnan(whole)).any():
            noise = math.sqrt(inflation * np.square(half - whole)[known].mean())
            whole[known] = calibrated(whole[known], noise)
    return np.sqrt(variances)
