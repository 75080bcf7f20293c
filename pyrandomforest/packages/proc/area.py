"""The whole or partial area under a curve, and its variance by DeLong's method."""

import math
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, flag, not_ported, number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest.packages.proc.coordinates import abbreviated, along, interpolate
from pyrandomforest.packages.proc.results import (
    Auc,
    AucInterval,
    Partial,
    Roc,
    curve_of,
    partial_of,
)
from pyrandomforest.rbase.arithmetic import r_sum
from pyrandomforest.rbase.generator import quantile


def read_partial(curve: Roc, bounds: Any, focus: Any, correct: Any) -> Partial | None:
    """Read the arguments `partial_auc`, `partial_auc_focus` and `partial_auc_correct`."""
    if bounds is None or bounds is False:
        return None
    ends = list(bounds) if is_list_like(bounds) else []
    ends = sorted(number("partial_auc", end, 0, curve._scale) for end in ends)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError(f"partial_auc must be two bounds, such as (1, 0.8), not {bounds!r:.60}.")
    focus = abbreviated("partial_auc_focus", focus, ("specificity", "sensitivity"))
    return Partial(ends[1], ends[0], focus, flag("partial_auc_correct", correct))


def _trapezoids(x: Floats, y: Floats) -> float:
    return r_sum((y[1:] + y[:-1]) / 2 * np.diff(x))


def _partial_area(curve: Roc, part: Partial) -> float:
    x, y = along(curve, part.focus)
    inside = (x >= part.low) & (x <= part.high)
    ends = np.array([part.low, part.high])
    if not inside.any():  # On one segment, R measures each end from the point beyond it.
        near = np.searchsorted(x, part.low) + np.array([-1, 0])
        x, y = x[near], y[near]
        return _trapezoids(ends, y + (ends - x) / (x[::-1] - x) * (y[::-1] - y))
    heights = interpolate(curve, part.focus, ends)[1]
    x, y = x[inside], y[inside]
    above = _trapezoids(np.array([x[-1], part.high]), np.array([y[-1], heights[1]]))
    below = _trapezoids(np.array([part.low, x[0]]), np.array([heights[0], y[0]]))
    return _trapezoids(x, y) + above + below


def _standardized(area: float, part: Partial, scale: float) -> float:
    """Apply McClish's correction, after which the diagonal has 0.5 and a perfect curve 1."""
    most = part.high - part.low
    least = ((scale - part.high) + (scale - part.low)) * most / 2 / scale
    if area < least and not math.isclose(area, least, rel_tol=1e-12):
        warn("Partial AUC correction not defined for ROC curves below the diagonal.")
        return math.nan
    return (scale + (area - least) * scale / (most - least)) / 2


def area_under(curve: Roc, part: Partial | None = None) -> Auc:
    """Return the area, on the curve's own scale."""
    value = (
        _trapezoids(*along(curve, "specificity")) if part is None else _partial_area(curve, part)
    )
    value /= curve._scale
    area = Auc(_standardized(value, part, curve._scale) if part and part.correct else value)
    area.roc, area.partial = curve, part
    return area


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
