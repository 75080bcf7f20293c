"""Shrinking noisy estimates of variances by empirical Bayes, which also makes them positive.

The true variances are taken to come from a smooth prior, which is fitted to the estimates by
maximum likelihood (Efron's g-modelling). Each estimate is replaced by its posterior mean, which
as in ranger is worked out at the quartiles and the extremes, and is linear in between.
"""

import math

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.rbase.arithmetic import r_exp, r_log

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
