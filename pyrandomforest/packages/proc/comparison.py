"""`roc_test`: DeLong's test of whether two areas differ."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    confidence_level,
    flag,
    not_ported,
    unknown_argument,
    unported_arguments,
)
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import warn
from pyrandomforest.data.columns.column import same_values
from pyrandomforest.data.columns.labels import match_labels, r_labels
from pyrandomforest.metrics.roc import Scored
from pyrandomforest.packages.proc.calls import roc
from pyrandomforest.packages.proc.curve import (
    Auc,
    Roc,
    abbreviated,
    area_under,
    curve_of,
    placements,
    require_delong,
)
from pyrandomforest.rbase.generator import quantile
from pyrandomforest.rbase.printing import format_number, format_numbers, right_aligned

_ALTERNATIVES = {"two.sided": "not equal to", "less": "less than", "greater": "greater than"}


@record
class RocTest(RList):
    """The result of `roc_test`. A paired test has `conf_int`, and an unpaired one `parameter`."""

    method: str
    """The name of the test."""
    data_names: str
    """What was compared, in words."""
    statistic: float
    """The test statistic."""
    parameter: float | None
    """The degrees of freedom of an unpaired test."""
    p_value: float
    """The p-value."""
    alternative: str
    """The alternative hypothesis."""
    conf_int: tuple[float, float] | None
    """A paired test's confidence interval for the difference between the areas."""
    conf_level: float
    """The level of that interval."""
    estimate: pd.Series
    """The two areas."""
    roc1: Roc
    """The first curve."""
    roc2: Roc
    """The second curve."""
    null_value: float = 0.0
    """The difference between the areas under the null hypothesis."""

    def __repr__(self) -> str:
        figures = f"Z = {format_number(self.statistic, 5)}"
        if self.parameter is not None:
            figures = f"D{figures[1:]}, df = {format_number(self.parameter, 5)}"
        p = "< 2.2e-16" if self.p_value < 2**-52 else f"= {format_number(self.p_value, 4)}"
        lines = ["", f"\t{self.method}", "", f"data:  {self.data_names}"]
        lines.append(f"{figures}, p-value {p}")
        relation = _ALTERNATIVES[self.alternative]
        lines.append(f"alternative hypothesis: true difference in AUC is {relation} 0")
        if self.conf_int is not None:
            lines.append(f"{format_number(100 * self.conf_level)} percent confidence interval:")
            lines.append(" " + " ".join(right_aligned(format_numbers(self.conf_int))))
        lines.append("sample estimates:")
        cells = right_aligned([*self.estimate.index, *format_numbers(self.estimate)])
        lines += [" ".join(row) + " " for row in (cells[:2], cells[2:])]
        return "\n".join([*lines, ""])


def _pairing(first: Roc, second: Roc) -> Longs | None:
    """Return where each row of one curve is in the other, or None if their responses differ."""
    ours, theirs = first._rows, second._rows
    same_levels = match_labels(first.levels, second.levels) == [0, 1]
    if len(ours.scores) != len(theirs.scores) or not same_levels:
        return None
    orders = [np.arange(len(ours.scores))]
    if ours.labels is not None and theirs.labels is not None and theirs.labels.is_unique:
        by_label = theirs.labels.get_indexer(ours.labels)
        if ours.labels.is_unique and (by_label >= 0).all():
            orders.insert(0, by_label)
    return next((o for o in orders if same_values(ours.classes, theirs.classes.take(o))), None)


def _on_shared_rows(first: Roc, second: Roc, order: Longs) -> list[Roc]:
    """Build both curves again on the rows that both have a score for, in one order."""
    shared = np.flatnonzero(first._used & second._used[order])
    curves = []
    for curve, places in ((first, shared), (second, order[shared])):
        classes, scores, labels, _ = curve._rows
        labels = None if labels is None else labels[places]
        rows = Scored(classes.take(places), scores[places], labels)
        curves.append(Roc(rows, curve._levels, curve.direction, curve.percent, curve._names))
    return curves


def _paired(first: Roc, second: Roc) -> tuple[float, float]:
    """Return the difference of the areas and its variance."""
    a, b = placements(first), placements(second)
    shared = a.covariance(b)
    return a.area - b.area, max((a.variance() - shared) + (b.variance() - shared), 0.0)


def _unpaired(first: Roc, second: Roc) -> tuple[float, float, float]:
    """Return the difference of the areas, its variance, and Welch's degrees of freedom."""
    a, b = placements(first), placements(second)
    variances = np.array([a.variance(), b.variance()])
    counts = np.array([first._used.sum(), second._used.sum()])
    with np.errstate(invalid="ignore"):
        freedom = np.square(variances.sum()) / (np.square(variances) / (counts - 1)).sum()
    return a.area - b.area, float(variances.sum()), float(freedom)


def _p_value(statistic: float, freedom: float | None, alternative: str) -> float:
    from scipy.special import ndtr, stdtr

    tail = {"two.sided": -abs(statistic), "less": statistic, "greater": -statistic}[alternative]
    # Without variance there are no degrees of freedom, and the statistic is 0 or infinite.
    p = ndtr(tail) if freedom is None or math.isnan(freedom) else stdtr(freedom, tail)
    return float(p) * (2 if alternative == "two.sided" else 1)


def _read_curves(
    first: Any, second: Any, third: Any, options: dict[str, Any]
) -> tuple[Any, Any, str]:
    """Return two curves or areas, and what the printout calls them."""
    if isinstance(first, Roc | Auc):
        if options:
            known = ["method", "alternative", "paired", "conf_level"]
            raise unknown_argument("roc_test", next(iter(options)), known)
        if third is not None:
            raise TypeError("roc_test() compares two curves. Give its other arguments by name.")
        return first, second, "roc1 and roc2"
    if isinstance(first, str):
        built = roc(first, second, **options)
        curves = list(built.values()) if isinstance(built, dict) else [built]
    else:
        curves = [roc(first, scores, **options) for scores in (second, third) if scores is not None]
    if len(curves) != 2:
        raise TypeError("roc_test() takes two curves, or a response and two scores.")
    (response, a), (_, b) = (curve_of(curve, "Each curve")._names or ("", "") for curve in curves)
    levels = ", ".join(r_labels(curves[0].levels))
    return curves[0], curves[1], f"{a} and {b} by {response} ({levels})"


@unported_arguments("boot_n", "boot_stratified", "sensitivity", "specificity", "ties_method")
def roc_test(
    roc1: Any,
    roc2: Any = None,
    predictor2: Any = None,
    *,
    method: str | None = None,
    alternative: str = "two.sided",
    paired: bool | None = None,
    conf_level: float = 0.95,
    **options: Any,
) -> RocTest:
    """Test whether the areas under two curves differ, by DeLong's method.

    Args:
        roc1, roc2: Two curves. A response and two scores, or a formula with two scores and its
            data, will also do, and further arguments then go to `roc`.
        predictor2: The second score, if `roc1` is a response and `roc2` the first score.
        method: "delong". It must be given if the curves have different directions.
        alternative: "two.sided", or "less" or "greater" for the first area against the second.
        paired: Whether both curves come from the same rows. By default, they do if their
            responses are the same. A row that lacks either score is then left out of both.
        conf_level: The level of the paired test's interval for the difference.
        options: Further arguments of `roc`.

    >>> y = [0, 0, 0, 1, 1, 1]
    >>> test = roc_test(y, [1, 2, 4, 3, 5, 6], [1, 5, 3, 2, 4, 6], quiet=True)
    >>> test.method
    "DeLong's test for two correlated ROC curves"
    """
    *given, data_names = _read_curves(roc1, roc2, predictor2, options)
    first, second = curve_of(given[0], "roc1"), curve_of(given[1], "roc2")
    require_delong(method, *given)
    alternative = abbreviated("alternative", alternative, list(_ALTERNATIVES))
    level = confidence_level(conf_level, "conf_level")
    if first.percent != second.percent:
        raise ValueError("One curve is in percent and the other is not. Build both alike.")
    if first.direction != second.direction:
        if method is None:
            raise not_ported(
                "The bootstrap, which R uses for curves of different directions,",
                'Give both curves the same direction=, or pass method="delong".',
            )
        warn("DeLong's test should not be applied to ROC curves with a different direction.")
    order = _pairing(first, second)
    if paired is not None and flag("paired", paired) != (order is not None):
        if order is None:
            raise ValueError("The curves cannot be paired, since their responses or levels differ.")
        warn("The ROC curves seem to be paired. Consider performing a paired roc_test.")
        order = None
    freedom = bounds = None
    if order is None:
        compared = [first, second]
        difference, variance, freedom = _unpaired(first, second)
    else:
        compared = _on_shared_rows(first, second, order)
        difference, variance = _paired(*compared)
        reach = quantile(1 - (1 - level) / 2) * math.sqrt(variance)
        bounds = (difference - reach, difference + reach)
    with np.errstate(divide="ignore"):
        statistic = 0.0 if difference == variance == 0 else float(difference / np.sqrt(variance))
    areas = [float(area_under(curve)) for curve in compared]
    return RocTest(
        method=f"DeLong's test for two {'' if order is None else 'correlated '}ROC curves",
        data_names=data_names,
        statistic=statistic,
        parameter=freedom,
        p_value=_p_value(statistic, freedom, alternative),
        alternative=alternative,
        conf_int=bounds,
        conf_level=level,
        estimate=pd.Series(areas, ["AUC of roc1", "AUC of roc2"]),
        roc1=first,
        roc2=second,
    )
