"""A ROC curve, its whole or partial area, and the area's variance by DeLong's method."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, confidence_level, flag, not_ported, number
from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import warn
from pyrandomforest.data.columns.column import as_categorical
from pyrandomforest.data.columns.labels import Label, r_labels
from pyrandomforest.metrics.roc import Scored, count_curve, r_area
from pyrandomforest.rbase.arithmetic import r_sum
from pyrandomforest.rbase.generator import quantile
from pyrandomforest.rbase.printing import format_number, significant


def _shown(value: float, percent: bool) -> str:
    return ("NA" if math.isnan(value) else significant([value], 4)[0]) + "%" * percent


class Partial(NamedTuple):
    """The range of specificity or sensitivity that a partial area covers."""

    high: float
    low: float
    focus: str
    correct: bool


class Auc(float):
    """The area under the curve `roc`: a number, which prints as it does in R."""

    roc: "Roc"
    partial: Partial | None

    def __repr__(self) -> str:
        title, part, percent = "Area under the curve", self.partial, self.roc.percent
        if part is not None:
            title = "Corrected partial" if part.correct else "Partial"
            bounds = "-".join(format_number(bound) + "%" * percent for bound in part[:2])
            title += f" area under the curve ({part.focus} {bounds})"
        return f"{title}: {_shown(self, percent)}"

    def __format__(self, spec: str) -> str:
        return format(float(self), spec)  # Within text it is a number, as in R's paste().


class AucInterval(tuple[float, float, float]):
    """The lower bound, the area and the upper bound."""

    conf_level: float
    percent: bool

    def __repr__(self) -> str:
        bounds = "-".join(_shown(bound, self.percent) for bound in self[::2])
        return f"{format_number(100 * self.conf_level)}% CI: {bounds} (DeLong)"


def _thresholds(scores: Floats) -> Floats:
    """Return a value below, between and above the increasing `scores`."""
    middles = scores[:-1] / 2 + scores[1:] / 2
    # Between neighbouring doubles the middle can round down, and would then part nothing.
    middles = np.where(middles > scores[:-1], middles, scores[1:])
    return np.concatenate([[-np.inf], middles, [np.inf]])


class Roc(RList):
    """A ROC curve, as `roc` returns it.

    The controls are the rows of the negative class, and the cases are those of the positive one.
    """

    call = ""

    def __init__(
        self,
        rows: Scored,
        levels: tuple[Label, Label],
        direction: str,
        percent: bool,
        names: tuple[str, str] | None,
    ) -> None:
        """`names` are those of the response and the predictor, for the printout."""
        self._rows, self._levels, self._names = rows, levels, names
        self._direction, self._percent = direction, percent
        self._is_control, self._is_case = class_masks(rows, levels)
        self._used = self._is_control | self._is_case
        self._sign = 1.0 if direction == "<" else -1.0
        self._scale = 100.0 if percent else 1.0
        self._curve = count_curve(self._sign * rows.scores[self._used], self._is_case[self._used])
        self._auc: Auc | None = None
        self._ci: AucInterval | None = None

    levels = property(lambda self: list(self._levels))
    """The class of the controls, then that of the cases."""
    direction = property(lambda self: self._direction)
    """It is "<" if cases score higher than controls, and ">" if they score lower."""
    percent = property(lambda self: self._percent)
    """Whether rates and areas run to 100."""
    auc = property(lambda self: self._auc)
    """The area under the curve, or None if it was not asked for."""
    ci = property(lambda self: self._ci)
    """The area's confidence interval, or None if it was not asked for."""

    @property
    def thresholds(self) -> Floats:
        """The threshold of each point, in order of rising specificity."""
        return self._sign * _thresholds(self._curve.scores[::-1]) + 0.0

    @property
    def sensitivities(self) -> Floats:
        """At each threshold, the share of the cases that are classified rightly."""
        return self._curve.tp[::-1] / self._curve.n_pos * self._scale

    @property
    def specificities(self) -> Floats:
        """At each threshold, the share of the controls that are classified rightly."""
        return self._curve.tn[::-1] / self._curve.n_neg * self._scale

    @property
    def controls(self) -> Floats:
        """The scores of the controls."""
        return self._rows.scores[self._is_control]

    @property
    def cases(self) -> Floats:
        """The scores of the cases."""
        return self._rows.scores[self._is_case]

    @property
    def original_response(self) -> pd.Series:
        """The true classes, as they were given."""
        return pd.Series(as_categorical(self._rows.classes), self._rows.labels)

    @property
    def original_predictor(self) -> pd.Series:
        """The scores, as they were given."""
        return pd.Series(self._rows.scores, self._rows.labels, copy=True)

    @property
    def response(self) -> pd.Series:
        """The true classes of the rows that the curve uses."""
        return self.original_response[self._used]

    @property
    def predictor(self) -> pd.Series:
        """The scores of the rows that the curve uses."""
        return self.original_predictor[self._used]

    def __repr__(self) -> str:
        groups = [f"{self._curve.n_neg} controls", f"{self._curve.n_pos} cases"]
        if self._names is not None:
            response, predictor = self._names
            control, case = r_labels(self._levels)
            groups[0] = f"{predictor} in {groups[0]} ({response} {control})"
            groups[1] += f" ({response} {case})"
        lines: list[Any] = ["", "Call:", self.call, ""]
        lines.append(f"Data: {groups[0]} {self.direction} {groups[1]}.")
        lines.append("Area under the curve not computed." if self.auc is None else self.auc)
        return "\n".join(str(line) for line in [*lines, self.ci] if line is not None)


def class_masks(rows: Scored, levels: tuple[Label, Label]) -> tuple[Bools, Bools]:
    """Mark the controls and the cases that have a score. Each class must have some."""
    masks = []
    for level, role in zip(levels, ("control", "case"), strict=True):
        code = rows.classes.levels.index(level) + 1
        masks.append((rows.classes.values == code) & ~np.isnan(rows.scores))
        if not masks[-1].any():
            raise ValueError(f"No {role} observation: no row of the class {level!r} has a score.")
    return masks[0], masks[1]


def curve_of(value: Any, what: str) -> Roc:
    """Return a curve, or the curve that an area belongs to."""
    if not isinstance(value, Roc | Auc):
        raise TypeError(f"{what} must be a curve from roc(), not {type(value).__name__}.")
    return value.roc if isinstance(value, Auc) else value


def partial_of(value: Roc | Auc) -> Partial | None:
    """Return the range of an area, or of a curve's area, if it is partial."""
    area = value if isinstance(value, Auc) else value.auc
    return None if area is None else area.partial


def abbreviated(name: str, value: Any, allowed: Sequence[str]) -> str:
    """Return the allowed word that `value` is, or that it alone is the start of."""
    begun = [word for word in allowed if isinstance(value, str) and word.startswith(value)]
    return begun[0] if len(begun) == 1 else choice(name, value, allowed)


def rates_by(curve: Roc, focus: str) -> tuple[Floats, Floats]:
    """Return the rate that `focus` names, rising, and the other rate, each `(n_points,)`."""
    if focus == "specificity":
        return curve.specificities, curve.sensitivities
    return curve.sensitivities[::-1], curve.specificities[::-1]


def interpolate(curve: Roc, focus: str, at: Floats) -> Floats:
    """Return both rates, `(2, n_at)`, where the first is `at`. At a step, take the highest."""
    rates = np.array(rates_by(curve, focus))
    x = rates[0]
    after = np.searchsorted(x, at)
    # Starting from the more specific neighbour gives R's last digit.
    start, end = (after, after - 1) if focus == "specificity" else (after - 1, after)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = (x[start] - at) / (x[start] - x[end])
        between = rates[:, start] - share * (rates[:, start] - rates[:, end])
    return np.where(x[after] == at, rates[:, after], between)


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


def _partial_area(curve: Roc, part: Partial) -> float:
    x, y = rates_by(curve, part.focus)
    inside = (x >= part.low) & (x <= part.high)
    ends = np.array([part.low, part.high])
    if not inside.any():  # On one segment, R measures each end from the point beyond it.
        near = np.searchsorted(x, part.low) + np.array([-1, 0])
        x, y = x[near], y[near]
        return r_area(ends, y + (ends - x) / (x[::-1] - x) * (y[::-1] - y))
    heights = interpolate(curve, part.focus, ends)[1]
    x, y = x[inside], y[inside]
    above = r_area(np.array([x[-1], part.high]), np.array([y[-1], heights[1]]))
    below = r_area(np.array([part.low, x[0]]), np.array([heights[0], y[0]]))
    return r_area(x, y) + above + below


def _standardized(area: float, part: Partial, scale: float) -> float:
    """Apply McClish's correction, after which the diagonal has 0.5 and a perfect curve 1."""
    most = part.high - part.low
    least = ((scale - part.high) + (scale - part.low)) * most / 2 / scale
    if area < least and not math.isclose(area, least, rel_tol=1e-12):
        warn("Partial AUC correction not defined for ROC curves below the diagonal.")
        return math.nan
    return (scale + (area - least) * scale / (most - least)) / 2


def area_under(curve: Roc, part: Partial | None = None) -> Auc:
    """Return the whole or partial area under a curve, in percent if the curve is."""
    value = r_area(*rates_by(curve, "specificity")) if part is None else _partial_area(curve, part)
    value /= curve._scale
    area = Auc(_standardized(value, part, curve._scale) if part and part.correct else value)
    area.roc, area.partial = curve, part
    return area


class Placements(NamedTuple):
    """DeLong's placement values: the share of the other class that each row is ranked past.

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
    """Return DeLong's placement values, from the curve's counts and not from pairs of rows."""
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


def interval(of: Roc | Auc, conf_level: Any, method: Any) -> AucInterval:
    """Return the normal interval around the area, cut off at 0 and 1."""
    require_delong(method, of)
    curve, level = curve_of(of, "roc"), confidence_level(conf_level, "conf_level")
    placed = placements(curve)
    if placed.area == 1:
        warn("ci_auc() of a ROC curve with AUC == 1 is always 1-1 and can be misleading.")
    tail, error = (1 - level) / 2, math.sqrt(placed.variance())
    bounds = placed.area + error * np.array([quantile(tail), 0, quantile(1 - tail)])
    found = AucInterval((np.clip(bounds, 0, 1) * curve._scale).tolist())
    found.conf_level, found.percent = level, curve.percent
    return found
