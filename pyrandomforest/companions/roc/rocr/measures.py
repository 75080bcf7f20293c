"""`performance`: ROCR's measures, at every cutoff or as one number."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arguments import choice, named_arguments, number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest.companions.ordering import in_order_sum
from pyrandomforest.companions.roc.curve import Curve
from pyrandomforest.companions.roc.rocr.runs import Prediction, cutoffs_of
from pyrandomforest.companions.unported import not_ported


@record
class Performance(RList):
    """ROCR's slots. The values are lists with an array for each run, or empty if unused."""

    x_name: str
    """The name of the measure on the x axis."""
    y_name: str
    """The name of the measure on the y axis."""
    alpha_name: str
    """The name of what varies along a curve of two measures."""
    x_values: list[Floats]
    """The values on the x axis."""
    y_values: list[Floats]
    """The values on the y axis, or the area."""
    alpha_values: list[Floats]
    """The cutoff at each point of a curve of two measures."""

    def __repr__(self) -> str:
        lines = ["A performance instance", f"  '{self.y_name}'"]
        if self.x_values:
            lines[1] = f"  '{self.x_name}' vs. '{self.y_name}' (alpha: '{self.alpha_name}')"
        if len(self.y_values) > 1:
            lines.append(f"  for {len(self.y_values)} cross validation runs ")
        elif self.x_values:
            lines.append(f"  with {len(self.x_values[0])} data points")
        return "\n".join(lines)


class _Counts(NamedTuple):
    """One run's counts, `(n_cutoffs,)`, as doubles so that products cannot overflow."""

    cutoffs: Floats
    tp: Floats
    fp: Floats
    tn: Floats
    fn: Floats
    pos: int
    neg: int
    n: int
    alpha: float
    cost_fp: float
    cost_fn: float


def _phi(c: _Counts) -> Floats:
    roots = np.sqrt(c.pos) * np.sqrt(c.neg) * np.sqrt(c.tp + c.fp) * np.sqrt(c.tn + c.fn)
    return (c.tn * c.tp - c.fn * c.fp) / roots


def _f_measure(c: _Counts) -> Floats:
    precision, recall = c.tp / (c.tp + c.fp), c.tp / c.pos
    return 1 / (c.alpha * (1 / precision) + (1 - c.alpha) * (1 / recall))


def _cost(c: _Counts) -> Floats:
    return c.pos / c.n * (c.fn / c.pos) * c.cost_fn + c.neg / c.n * (c.fp / c.neg) * c.cost_fp


# Each formula, with the names that it goes by and their axis labels.
_FORMULAS: list[tuple[Callable[[_Counts], Floats], dict[str, str]]] = [
    (lambda c: c.cutoffs, {"cutoff": "Cutoff"}),
    (lambda c: (c.tp + c.tn) / c.n, {"acc": "Accuracy"}),
    (lambda c: (c.fp + c.fn) / c.n, {"err": "Error Rate"}),
    (lambda c: c.fp / c.neg, {"fpr": "False positive rate", "fall": "Fallout"}),
    (lambda c: c.tp / c.pos, {"tpr": "True positive rate", "rec": "Recall", "sens": "Sensitivity"}),
    (lambda c: c.fn / c.pos, {"fnr": "False negative rate", "miss": "Miss"}),
    (lambda c: c.tn / c.neg, {"tnr": "True negative rate", "spec": "Specificity"}),
    (lambda c: c.tp / (c.tp + c.fp), {"ppv": "Positive predictive value", "prec": "Precision"}),
    (lambda c: c.tn / (c.tn + c.fn), {"npv": "Negative predictive value"}),
    (lambda c: 1 - c.tp / (c.tp + c.fp), {"pcfall": "Prediction-conditioned fallout"}),
    (lambda c: 1 - c.tn / (c.tn + c.fn), {"pcmiss": "Prediction-conditioned miss"}),
    (lambda c: (c.tp + c.fp) / c.n, {"rpp": "Rate of positive predictions"}),
    (lambda c: (c.tn + c.fn) / c.n, {"rnp": "Rate of negative predictions"}),
    (_phi, {"phi": "Phi correlation coefficient", "mat": "Matthews correlation coefficient"}),
    (lambda c: c.tp * c.tn / (c.fn * c.fp), {"odds": "Odds ratio"}),
    (lambda c: (c.tp / c.pos) / ((c.tp + c.fp) / c.n), {"lift": "Lift value"}),
    (_f_measure, {"f": "Precision-Recall F measure"}),
    (_cost, {"cost": "Explicit cost"}),
]
_BY_CUTOFF = {name: (title, how) for how, names in _FORMULAS for name, title in names.items()}
_NOT_PORTED = ("aucpr", "mi", "chisq", "rch", "prbe", "cal", "mxe", "rmse", "sar", "ecost")


def _roc_area(curve: Curve, fpr_stop: float) -> float:
    x, y = curve.fp / curve.n_neg, curve.tp / curve.n_pos
    if fpr_stop < 1:
        n_kept = np.searchsorted(x, fpr_stop, "right")
        (x0, x1), (y0, y1) = x[n_kept - 1 : n_kept + 1], y[n_kept - 1 : n_kept + 1]
        height = y0 + (y1 - y0) * ((fpr_stop - x0) / (x1 - x0))
        x, y = np.append(x[:n_kept], fpr_stop), np.append(y[:n_kept], height)
    return in_order_sum(0.5 * np.diff(x) * (y[1:] + y[:-1]))


def _read_measure(argument: str, name: str) -> str:
    if name in _NOT_PORTED:
        raise not_ported(f"The measure {name!r}")
    return choice(argument, name, ["auc", *_BY_CUTOFF])


@named_arguments
def performance(
    prediction_obj: Prediction,
    measure: str,
    x_measure: str = "cutoff",
    *,
    fpr_stop: float = 1,
    alpha: float = 0.5,
    cost_fp: float = 1,
    cost_fn: float = 1,
) -> Performance:
    """Work out a measure at every cutoff, one measure against another, or an area.

    Args:
        prediction_obj: What `prediction` returned.
        measure: "auc", the area under the ROC curve; or "acc", "err", "tpr", "rec", "sens", "fpr",
            "fall", "tnr", "spec", "fnr", "miss", "ppv", "prec", "npv", "pcfall", "pcmiss", "rpp",
            "rnp", "phi", "mat", "odds", "lift", "f" or "cost".
        x_measure: The measure on the x axis. ("tpr", "fpr") is the ROC curve.
        fpr_stop: The false positive rate at which "auc" stops.
        alpha: The weight of precision in "f".
        cost_fp, cost_fn: What a false positive and a false negative add to "cost".

    >>> from pyrandomforest.ROCR import prediction
    >>> performance(prediction([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]), "auc").y_values
    [array([0.75])]
    """
    if not isinstance(prediction_obj, Prediction):
        raise TypeError(
            "performance() takes the result of prediction(scores, labels), "
            f"not {type(prediction_obj).__name__}."
        )
    measure, x_measure = _read_measure("measure", measure), _read_measure("x_measure", x_measure)
    curves, stop = prediction_obj._curves, number("fpr_stop", fpr_stop, 0, 1)
    if x_measure == "auc" or (measure == "auc" and x_measure != "cutoff"):
        raise ValueError('An area is one number, so ask for it alone: performance(pred, "auc").')
    if measure == "auc":
        areas = [np.array([_roc_area(curve, stop)]) for curve in curves]
        return Performance("None", "Area under the ROC curve", "none", [], areas, [])
    settings = number("alpha", alpha, 0, 1), number("cost_fp", cost_fp), number("cost_fn", cost_fn)
    runs = []
    for c in curves:
        tp, fp, tn, fn = np.array([c.tp, c.fp, c.tn, c.fn], np.float64)
        runs.append(
            _Counts(cutoffs_of(c), tp, fp, tn, fn, c.n_pos, c.n_neg, c.n_pos + c.n_neg, *settings)
        )
    (x_name, x_of), (y_name, y_of) = _BY_CUTOFF[x_measure], _BY_CUTOFF[measure]
    with np.errstate(invalid="ignore", divide="ignore"):
        x_values, y_values = list(map(x_of, runs)), list(map(y_of, runs))
    if x_measure == "cutoff":
        return Performance(x_name, y_name, "none", x_values, y_values, [])
    return Performance(x_name, y_name, "Cutoff", x_values, y_values, prediction_obj.cutoffs)
