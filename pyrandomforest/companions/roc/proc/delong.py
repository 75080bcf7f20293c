"""The variance of an area by the method of DeLong, DeLong and Clarke-Pearson (1988)."""

import math
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arguments import choice, number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest.companions.roc.proc.results import Auc, AucInterval, Roc, curve_of, partial_of
from pyrandomforest.companions.unported import not_ported
from pyrandomforest.rbase.arithmetic import r_sum
from pyrandomforest.rbase.random.normal import quantile


class Placements(NamedTuple):
    """The share of the other class that each case and each control is ranked rightly against.

    A tie counts half. The shapes are `(n_cases,)` and `(n_controls,)`, and both means are `area`.
    """

    cases: Floats
    controls: Floats
    area: float

    def covariance(self, other: "Placements") -> float:
        """Return the covariance of two areas that were measured on the same rows."""
        total = 0.0
        for ours, theirs in zip(self[:2], other[:2], strict=True):
            products = r_sum((ours - self.area) * (theirs - other.area))
            total += products / (len(ours) - 1) / len(ours) if len(ours) > 1 else math.nan
        return total

    def variance(self) -> float:
        return self.covariance(self)


def placements(curve: Roc) -> Placements:
    """Read the placements off the curve's counts, so that no pair of rows is compared."""
    counts = curve._curve
    of_cases, of_controls = (
        np.searchsorted(-counts.scores, -curve._sign * scores)
        for scores in (curve.cases, curve.controls)
    )
    controls_below = (counts.tn[of_cases] + counts.tn[of_cases + 1]) / 2
    cases_below = (counts.fn[of_controls] + counts.fn[of_controls + 1]) / 2
    area = float(controls_below.sum()) / counts.n_pos / counts.n_neg
    return Placements(controls_below / counts.n_neg, 1 - cases_below / counts.n_pos, area)


def require_delong(method: Any, *curves: Roc | Auc) -> None:
    """Refuse the cases for which R would use another method."""
    others = ("bootstrap", "venkatraman", "sensitivity", "specificity")
    if method is not None and choice("method", method, ("delong", "d", *others)) in others:
        raise not_ported(f'method="{method}"', 'Use method="delong".')
    if any(map(partial_of, curves)):
        raise not_ported("The bootstrap, which a partial area needs,", "Use the whole area.")


def read_confidence(conf_level: Any) -> float:
    level = number("conf_level", conf_level)
    if not 0 < level < 1:
        raise ValueError(f"conf_level must be between 0 and 1, such as 0.95, not {conf_level}.")
    return level


def interval(of: Roc | Auc, conf_level: Any, method: Any) -> AucInterval:
    """Return the normal interval around the area, cut off at 0 and 1."""
    require_delong(method, of)
    curve, level = curve_of(of, "roc"), read_confidence(conf_level)
    placed = placements(curve)
    if placed.area == 1:
        warn("ci_auc() of a ROC curve with AUC == 1 is always 1-1 and can be misleading.")
    tail, error = (1 - level) / 2, math.sqrt(placed.variance())
    bounds = placed.area + error * np.array([quantile(tail), 0, quantile(1 - tail)])
    found = AucInterval((np.clip(bounds, 0, 1) * curve._scale).tolist())
    found.conf_level, found.percent = level, curve.percent
    return found
