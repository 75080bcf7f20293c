"""`coords`: the points of a curve, and the rates and counts at them."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import (
    flag,
    named_arguments,
    not_ported,
    number,
    unported_arguments,
)
from pyrandomforest._util.arrays import Floats
from pyrandomforest.packages.proc.curve import (
    Auc,
    Partial,
    Roc,
    abbreviated,
    curve_of,
    interpolate,
    partial_of,
    rates_by,
)

_USUAL = ("threshold", "specificity", "sensitivity")
_SYNONYMS = {"npe": "1-npv", "ppe": "1-ppv", "topleft": "closest.topleft", "t": "threshold"}


def _points_at(curve: Roc, at: Floats, input: str) -> Floats:
    if input == "threshold":
        n_below = np.searchsorted(curve._curve.scores[::-1], curve._sign * at)
        return np.array([at, curve.specificities[n_below], curve.sensitivities[n_below]])
    if ((at < 0) | (at > curve._scale)).any():
        raise ValueError(f"x must be from 0 to {curve._scale:g}, since it is a {input}.")
    x = rates_by(curve, input)[0]
    step = 1 if input == "specificity" else -1
    after = np.searchsorted(x, at)
    thresholds = np.where(x[after] == at, curve.thresholds[::step][after], np.nan)
    return np.array([thresholds, *interpolate(curve, input, at)[::step]])


def _points_within(curve: Roc, part: Partial | None, with_ends: bool) -> Sequence[Floats]:
    """Return thresholds, specificities and sensitivities, each `(n_points,)`."""
    whole = curve.thresholds, curve.specificities, curve.sensitivities
    if part is None:
        return whole
    points = np.array(whole)
    rates = points[_USUAL.index(part.focus)]
    pieces = [points[:, (rates >= part.low) & (rates <= part.high)]]
    for end in (part.low, part.high):
        if with_ends and end not in rates:
            point = _points_at(curve, np.array([end]), part.focus)
            point[_USUAL.index(part.focus)] = end
            is_first = (end == part.low) == (part.focus == "specificity")
            pieces.insert(0 if is_first else len(pieces), point)
    return list(np.hstack(pieces))


class _Points:
    """Some points of a curve. Their counts of rows are worked out when a column needs them."""

    def __init__(self, curve: Roc, points: Sequence[Floats], weight: float) -> None:
        self.threshold, self.sp, self.se = points
        self.scale, self.weight = curve._scale, weight
        self.n_cases, self.n_controls = curve._curve.n_pos, curve._curve.n_neg

    tp = cached_property(lambda p: p.se * p.n_cases / p.scale)
    tn = cached_property(lambda p: p.sp * p.n_controls / p.scale)
    fn = cached_property(lambda p: p.n_cases - p.tp)
    fp = cached_property(lambda p: p.n_controls - p.tn)
    accuracy = cached_property(lambda p: p.scale * (p.tp + p.tn) / (p.n_cases + p.n_controls))
    npv = cached_property(lambda p: p.scale * p.tn / (p.tn + p.fn))
    ppv = cached_property(lambda p: p.scale * p.tp / (p.tp + p.fp))


_COLUMNS: dict[str, Callable[[_Points], Floats]] = {
    "threshold": lambda p: p.threshold,
    "specificity": lambda p: p.sp,
    "sensitivity": lambda p: p.se,
    **{name: attrgetter(name) for name in ("accuracy", "tn", "tp", "fn", "fp", "npv", "ppv")},
    "fdr": lambda p: p.scale * p.fp / (p.tp + p.fp),
    "fpr": lambda p: p.scale - p.sp,
    "tpr": lambda p: p.se,
    "tnr": lambda p: p.sp,
    "fnr": lambda p: p.scale * p.fn / (p.tp + p.fn),
    "1-specificity": lambda p: p.scale - p.sp,
    "1-sensitivity": lambda p: p.scale - p.se,
    "1-accuracy": lambda p: p.scale - p.accuracy,
    "1-npv": lambda p: p.scale - p.npv,
    "1-ppv": lambda p: p.scale - p.ppv,
    "precision": lambda p: p.ppv,
    "recall": lambda p: p.se,
    "lr_pos": lambda p: p.se / p.scale / (1 - p.sp / p.scale),
    "lr_neg": lambda p: (1 - p.se / p.scale) / (p.sp / p.scale),
    "youden": lambda p: p.se + p.weight * p.sp,
    "closest.topleft": lambda p: (
        (np.square(p.scale - p.se) + p.weight * np.square(p.scale - p.sp)) / p.scale
    ),
}
"""Everything that `ret` can name, in the order of `ret="all"`."""


@lru_cache(64)
def _headings(ret: tuple[str, ...]) -> pd.Index:
    """Read `ret`. That and making an index take longer than all the rest for a small curve."""
    known = list(_COLUMNS)
    names = (abbreviated("ret", _SYNONYMS.get(name, name), known) for name in ret)
    return pd.Index(known if ret == ("all",) else list(dict.fromkeys(names)))


def _specificity_weight(best_weights: Any) -> float:
    pair = list(best_weights) if is_list_like(best_weights) else []
    pair = [number("best_weights", value) for value in pair]
    if len(pair) != 2 or pair[0] <= 0 or not 0 < pair[1] < 1:
        raise ValueError(
            "best_weights must be a cost above 0 and a prevalence between 0 and 1, "
            f"not {best_weights!r:.60}."
        )
    cost, prevalence = pair
    return (1 - prevalence) / (cost * prevalence)


def _read_places(x: Any) -> Floats:
    values = list(x) if is_list_like(x) else [x]
    return np.array([v if v in (np.inf, -np.inf) else number("x", v) for v in values], np.float64)


@unported_arguments("as_list", "as_matrix", "drop")
@named_arguments
def coords(
    roc: Roc | Auc,
    x: Any = "all",
    input: str = "threshold",
    ret: str | Sequence[str] = _USUAL,
    *,
    ignore_partial_auc: bool = False,
    best_method: str = "youden",
    best_weights: Sequence[float] = (1, 0.5),
    transpose: bool = False,
) -> pd.DataFrame:
    """Return a table with a row for each chosen point of a curve.

    Args:
        roc: A curve from `roc`.
        x: "all", "best" (several rows if they tie), or one or more numbers.
        input: What those numbers are: "threshold", "specificity" or "sensitivity". A point
            between two of the curve's own is interpolated, and has no threshold.
        ret: The columns, such as "accuracy", "ppv", "npv" and "tp", or "all". The start of a
            name will do.
        ignore_partial_auc: Whether "all" and "best" look beyond the range of a partial area.
        best_method: "youden" takes the largest sum of the two rates, and "closest.topleft" the
            point nearest to a perfect classifier.
        best_weights: The cost of a false negative relative to a false positive, and the share
            of cases in the population.
        transpose: Whether to give a column for each point.

    >>> from pyrandomforest.pROC import roc
    >>> coords(roc([0, 0, 1, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6, 7], quiet=True), "best")
       threshold  specificity  sensitivity
    0        4.5          1.0         0.75
    """
    curve, weight = curve_of(roc, "roc"), _specificity_weight(best_weights)
    if x is None or isinstance(x, str):
        x = abbreviated("x", x or "all", ("all", "best", "local maximas"))
        if x == "local maximas":
            raise not_ported('x="local maximas"', 'Use "all" or "best".')
        part = None if flag("ignore_partial_auc", ignore_partial_auc) else partial_of(roc)
        points = _points_within(curve, part, with_ends=x == "all")
        if x == "best":
            methods = ("youden", "closest.topleft", "topleft")
            method = abbreviated("best_method", best_method, methods)
            merit = _COLUMNS[_SYNONYMS.get(method, method)](_Points(curve, points, weight))
            merit = merit if method == "youden" else -merit
            best = np.flatnonzero(merit == merit.max(initial=-np.inf))
            points = [each[best] for each in points]
    else:
        points = list(_points_at(curve, _read_places(x), abbreviated("input", input, _USUAL)))
    names = _headings(tuple(ret) if is_list_like(ret) else (str(ret),))
    chosen, values = _Points(curve, points, weight), np.empty((len(names), len(points[0])))
    with np.errstate(invalid="ignore", divide="ignore"):
        for place, name in enumerate(names.tolist()):
            values[place] = _COLUMNS[name](chosen)
    table = pd.DataFrame(values.T, columns=names.copy(), copy=False)
    return table.T if flag("transpose", transpose) else table
