"""A ROC curve, its area and the area's interval, as users hold and print them."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.fields import RList
from pyrandomforest.data.columns.column import as_categorical
from pyrandomforest.data.columns.labels import Label, r_labels
from pyrandomforest.metrics.roc import Scored, count_curve
from pyrandomforest.rbase.printing import format_number


def _shown(value: float, percent: bool) -> str:
    """Round to four digits as R's `signif` does, which scales first and then rounds to even."""
    if math.isnan(value):
        return "NA" + "%" * percent
    power = 10.0 ** (3 - math.floor(math.log10(abs(value) or 1)))
    return format_number(round(value * power) / power) + "%" * percent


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
