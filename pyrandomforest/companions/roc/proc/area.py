"""The whole or partial area under a curve, by trapezoids."""

import math
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import flag, number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest.companions.roc.proc.coordinates import abbreviated, along, interpolate
from pyrandomforest.companions.roc.proc.results import Auc, Partial, Roc
from pyrandomforest.rbase.arithmetic import r_sum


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
