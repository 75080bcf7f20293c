"""Calibration: the last step from the trees' mean to a prediction, fitted out of bag."""

from typing import NamedTuple, Self

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.rbase.arithmetic import r_exp, r_log

MAX_SLOPE = 10.0
SHARE_OFFSET = 0.01
"""It is added to a class's share, so that a share of 0 does not rule the class out."""
_MAX_STEPS, _TOLERANCE = 50, 1e-9


class Line(NamedTuple):
    """A straight line, `offset + slope * (value - center)`."""

    offset: float = 0.0
    slope: float = 1.0
    center: float = 0.0

    def apply(self, values: Floats) -> Floats:
        return self.offset + self.slope * (values - self.center)


class Calibration(NamedTuple):
    """How far predictions are stretched away from the mean, or shrunk towards it.

    A number `p` becomes `mean + slope * (p - center)`. A class with the share `p` gets a
    probability in proportion to `mean * ((p + SHARE_OFFSET) / (mean + SHARE_OFFSET)) ** slope`.
    """

    slope: float
    mean: Floats
    """The mean response, `(1,)`, or the classes' shares of the rows, `(n_classes,)`."""
    center: float = 0.0
    """For numbers, the mean of the predictions that it was fitted to."""

    @classmethod
    def fitted(cls, outputs: Floats, truth: Floats, weights: Floats, prior: Floats) -> Self:
        """Fit outputs to the truth, both `(n_rows, n_outputs)`, with weights whose mean is 1.

        `prior` has the classes' shares of all the rows, since these may lack a class.
        """
        own = cls(1.0, prior if len(prior) > 1 else np.average(truth, 0, weights))
        if len(prior) > 1:
            return own._replace(slope=own._likeliest_slope(outputs, truth, weights))
        center = np.average(outputs[:, 0], 0, weights)
        gaps, wanted = outputs[:, 0] - center, truth[:, 0] - own.mean
        spread = (weights * gaps * gaps).sum()
        slope = (weights * gaps * wanted).sum() / spread if spread else 1.0
        return own._replace(slope=float(np.clip(slope, 0, MAX_SLOPE)), center=float(center))

    def _likeliest_slope(self, shares: Floats, truth: Floats, weights: Floats) -> float:
        """Use Newton's method, with a unit ridge penalty towards 1 for the sake of few rows."""
        logs, slope, low, high = self._log_ratios(shares), 1.0, 0.0, MAX_SLOPE
        observed = (logs * truth).sum(axis=1)
        for _ in range(_MAX_STEPS):
            chances = _normalised(self.mean * r_exp(slope * logs))
            expected = (chances * logs).sum(axis=1)
            variance = (chances * logs * logs).sum(axis=1) - expected * expected
            gradient = (weights * (expected - observed)).sum() + slope - 1
            step = gradient / ((weights * variance).sum() + 1)
            low, high = (low, slope) if gradient > 0 else (slope, high)
            if min(abs(step), high - low) < _TOLERANCE:
                break
            slope = slope - step if low < slope - step < high else (low + high) / 2
        return float(slope)

    def _log_ratios(self, shares: Floats) -> Floats:
        return r_log((shares + SHARE_OFFSET) / (self.mean + SHARE_OFFSET))

    def odds(self, shares: Floats) -> Floats:
        """Return what the classes' probabilities are in proportion to, `(..., n_classes)`."""
        return self.mean * r_exp(self.slope * self._log_ratios(shares))

    @property
    def line(self) -> Line:
        """For numbers, the calibration as a straight line."""
        return Line(float(self.mean[0]), self.slope, self.center)

    def apply(self, outputs: Floats) -> Floats:
        """Calibrate numbers or the classes' shares, `(n_rows, n_outputs)`."""
        if len(self.mean) > 1:
            return _normalised(self.odds(outputs))
        return self.line.apply(outputs)


def _normalised(odds: Floats) -> Floats:
    return odds / odds.sum(axis=1, keepdims=True)
