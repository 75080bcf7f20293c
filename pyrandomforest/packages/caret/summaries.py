"""`postResample` and the other figures that judge predictions, and the summary functions.

A summary takes a table with the columns `obs`, `pred` and, under `classProbs`, one for each class.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, Schema, Variable, as_frame, as_label, as_series
from pyrandomforest.data.columns.column import Column, as_factor, as_numbers, read_column, recode
from pyrandomforest.data.columns.labels import repeated
from pyrandomforest.data.columns.tables import column_names, duplicate_error, has_index, read_vector
from pyrandomforest.metrics import scores as metrics
from pyrandomforest.metrics.roc import Curve, count_curve, r_area
from pyrandomforest.rbase.arithmetic import (
    column_mean,
    in_order_sum,
    r_log,
    r_mean,
    r_plain_correlation,
    r_sum,
    r_variance,
)


def read_pair(pred: Any, obs: Any, names: Sequence[str] = ("pred", "obs")) -> tuple[Column, Column]:
    """Read predictions and true values, which `names` stand for in errors."""
    index = as_series(pred, names[0]).index if has_index(pred) else None
    predicted, observed = read_vector(pred, names[0]), read_vector(obs, names[1], index)
    if len(predicted.values) != len(observed.values):
        raise ValueError(
            f"{names[0]} has {len(predicted.values):,} values, but {names[1]} has "
            f"{len(observed.values):,}."
        )
    return predicted, observed


def class_codes(column: Column, levels: Sequence[Label]) -> Floats:
    """Return each row's position among `levels`, `(n_rows,)`, or NaN."""
    return recode(as_factor(column), levels)[0].values - 1


def _numbers(pair: tuple[Column, Column], drop_missing: bool) -> Floats:
    """Return both as `(2, n_rows)`. A missing value that is not dropped leaves no rows."""
    for name, column in zip(("pred", "obs"), pair, strict=True):
        if column.labelled:
            raise ValueError(f"{name} holds classes where numbers are needed.")
    both = np.array([as_numbers(column, "Each vector").values for column in pair])
    if np.isinf(both).any():
        raise ValueError("pred or obs has infinite values.")
    known = ~np.isnan(both).any(axis=0)
    return both[:, known & (drop_missing or known.all())]


def _error(pred: Any, obs: Any, na_rm: Any, power: int) -> float:
    predicted, observed = _numbers(read_pair(pred, obs), flag("na_rm", na_rm))
    return r_mean(np.abs(predicted - observed) ** power)


@named_arguments
def RMSE(pred: Any, obs: Any, na_rm: bool = False) -> float:
    """Return the square root of the mean squared error.

    Args:
        pred: The predictions.
        obs: The true values.
        na_rm: Whether to leave out rows with a missing value. If not, they make the result NaN.

    >>> RMSE([1, 5], [2, 12])
    5.0
    """
    return math.sqrt(_error(pred, obs, na_rm, 2))


@named_arguments
def MAE(pred: Any, obs: Any, na_rm: bool = False) -> float:
    """Return the mean absolute error. `pred`, `obs` and `na_rm` are as in `RMSE`.

    >>> MAE([1, 5], [2, 12])
    4.0
    """
    return _error(pred, obs, na_rm, 1)


@named_arguments
def R2(
    pred: Any, obs: Any, formula: str = "corr", na_rm: bool = False, *, form: str | None = None
) -> float:
    """Return R squared, a measure of how well predictions follow the true values.

    Args:
        pred: The predictions.
        obs: The true values.
        formula: "corr" gives the squared correlation, and "traditional" the share of the variance
            that is explained.
        na_rm: Whether to leave out rows with a missing value. If not, they make the result NaN.
        form: The short name for `formula` that R's help page uses.

    >>> R2([1, 2, 3, 4], [1, 3, 3, 5], formula="traditional")
    0.75
    """
    kind = choice("formula", form or formula, ("corr", "traditional"))
    predicted, observed = _numbers(read_pair(pred, obs), flag("na_rm", na_rm))
    if kind == "corr":
        varies = len(observed) and np.ptp(predicted) and np.ptp(observed)
        correlation = r_plain_correlation(predicted, observed) if varies else math.nan
        return correlation * correlation
    total = (len(observed) - 1) * r_variance(observed)
    return 1 - r_sum((observed - predicted) ** 2) / total if total > 0 else math.nan


@named_arguments
def postResample(pred: Any, obs: Any) -> pd.Series:
    """Return RMSE, Rsquared and MAE or, for classes, Accuracy and Kappa.

    Rows with a missing value are left out.

    Args:
        pred: The predictions.
        obs: The true values.

    >>> postResample(["a", "a", "b", "b"], ["a", "b", "b", "b"]).to_dict()
    {'Accuracy': 0.75, 'Kappa': 0.5}
    """
    pair = read_pair(pred, obs)
    if not any(column.labelled for column in pair) and not all(each.discrete for each in pair):
        predicted, observed = _numbers(pair, drop_missing=True)
        return pd.Series(metrics.regression_figures(predicted, observed, True), metrics.REGRESSION)
    guessed, truth = map(as_factor, pair)
    others = recode(guessed, truth.levels)[1]
    if others and len(others) == len(guessed.used_levels()) and len(truth.levels) > 1:
        raise ValueError("pred holds none of the classes of obs. Give both one coding.")
    levels = [*truth.levels, *others]
    codes = np.array([class_codes(each, levels) for each in (guessed, truth)])
    rows, columns = codes[:, ~np.isnan(codes).any(axis=0)]
    counts = metrics.cross_table(rows, columns, len(levels))
    return pd.Series(metrics.agreement(counts), metrics.CLASSIFICATION)


_LEAST_PROBABILITY = 1e-15


class _Classified(NamedTuple):
    observed: Longs
    counts: Longs
    """With predictions in rows."""
    prob: Floats
    """`(n_classes, n_rows)`, or no rows at all if the table lacks them."""


def _read(function: str, data: Any, lev: Any, two: bool, needs_prob: bool = True) -> _Classified:
    frame = as_frame(data)
    frame = frame.set_axis(list(map(str, column_names(frame))), axis=1)
    if "obs" not in frame:
        raise ValueError(f"{function}() needs a table with the true classes in the column 'obs'.")
    columns = {name: read_column(frame[name], name) for name in ("obs", "pred") if name in frame}
    if lev is None and not columns["obs"].discrete:
        raise ValueError(f"{function}() is for classes, but obs holds numbers. Make it a factor.")
    levels = as_factor(columns["obs"]).levels if lev is None else tuple(map(as_label, lev))
    if two and len(levels) != 2:
        raise ValueError(
            f"{function}() is for two classes, not {listing(levels)}. Use multiClassSummary."
        )
    schema = Schema((), Variable("obs", "factor", levels))
    observed, *others = (schema.response_values(each, name) for name, each in columns.items())
    prob = np.empty((0, len(frame)))
    if all(str(level) in frame for level in levels):
        if names := [level for level in levels if level in columns]:
            raise ValueError(
                f"{function}() cannot tell the probabilities of the class {listing(names)} from "
                "the column of classes with that name. Rename the class."
            )
        shares = frame[list(map(str, levels))]
        if twice := repeated(list(shares)):
            raise duplicate_error(listing(twice), "data")
        prob = shares.to_numpy(np.float64).T
    elif needs_prob:
        raise ValueError(
            f"{function}() needs a column of probabilities for each of {listing(levels)}. In "
            "trainControl, pass classProbs=True."
        )
    if not others and two:
        raise ValueError(f"{function}() needs the predicted classes in the column 'pred'.")
    predicted = others[0] if others else np.full(len(frame), np.nan)
    paired = ~np.isnan(predicted + observed)
    counts = metrics.cross_table(predicted[paired], observed[paired], len(levels))
    known = ~np.isnan(observed + prob.sum(axis=0))
    return _Classified(observed[known].astype(np.int64), counts, prob[:, known])


def _area_under_roc(curve: Curve) -> float:
    """Add the area up as pROC does, since its last bit can settle a tie between candidates."""
    if not (curve.n_pos and curve.n_neg):
        return math.nan
    return r_area(curve.tn[::-1] / curve.n_neg, curve.tp[::-1] / curve.n_pos)


def _area_under_precision(curve: Curve) -> float:
    """As in R, the area starts at the recall of the highest score, not at 0."""
    if not (curve.n_pos and curve.n_neg):
        return math.nan
    return r_area(curve.tp[1:] / curve.n_pos, curve.tp[1:] / (curve.tp + curve.fp)[1:])


def _log_loss(read: _Classified) -> float:
    if not len(rows := np.argsort(read.observed, kind="stable")):  # R adds class by class.
        return math.nan
    given = read.prob[read.observed[rows], rows].clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return -1 / len(rows) * in_order_sum(r_log(given))


def defaultSummary(data: Any, lev: Any = None, model: Any = None) -> pd.Series:
    """Return `postResample` of the columns `pred` and `obs`.

    This and the other summaries can be the `summaryFunction` of `trainControl`.

    Args:
        data: A table with the predictions in the column `pred` and the true values in `obs`. A
            summary that needs probabilities finds them in a column for each class, under its label.
        lev: The labels of the classes, in order. By default, the levels of `obs`.
        model: The method's name, which `train` passes. It has no effect.

    >>> defaultSummary({"obs": ["a", "b"], "pred": ["a", "a"]}).to_dict()
    {'Accuracy': 0.5, 'Kappa': 0.0}
    """
    return postResample(data["pred"], data["obs"])


def twoClassSummary(data: Any, lev: Any = None, model: Any = None) -> pd.Series:
    """Return the area under the ROC curve, and the first class's sensitivity and specificity.

    `data`, `lev` and `model` are as in `defaultSummary`.

    >>> held_out = {"obs": ["a", "b"], "pred": ["a", "a"], "a": [0.9, 0.6], "b": [0.1, 0.4]}
    >>> twoClassSummary(held_out).to_dict()
    {'ROC': 1.0, 'Sens': 1.0, 'Spec': 0.0}
    """
    read = _read("twoClassSummary", data, lev, two=True)
    area = _area_under_roc(count_curve(-read.prob[0], read.observed == 1))
    rates = metrics.class_rates(read.counts, None).iloc[0]
    return pd.Series({"ROC": area, "Sens": rates["Sensitivity"], "Spec": rates["Specificity"]})


def prSummary(data: Any, lev: Any = None, model: Any = None) -> pd.Series:
    """Return the first class's area under the precision-recall curve, precision, recall and F.

    `data`, `lev` and `model` are as in `defaultSummary`.

    >>> held_out = {"obs": ["a", "b"], "pred": ["a", "a"], "a": [0.9, 0.6], "b": [0.1, 0.4]}
    >>> float(prSummary(held_out).Precision)
    0.5
    """
    read = _read("prSummary", data, lev, two=True)
    rates = metrics.class_rates(read.counts, None).iloc[0][["Precision", "Recall", "F1"]]
    area = _area_under_precision(count_curve(read.prob[0], read.observed == 0))
    return pd.Series([area, *rates], ["AUC", "Precision", "Recall", "F"])


def mnLogLoss(data: Any, lev: Any = None, model: Any = None) -> pd.Series:
    """Return the mean of minus the logarithm of the probability given to the true class.

    `data`, `lev` and `model` are as in `defaultSummary`.

    >>> mnLogLoss({"obs": ["a", "b"], "a": [0.5, 0.5], "b": [0.5, 0.5]}).round(4).to_dict()
    {'logLoss': 0.6931}
    """
    return pd.Series({"logLoss": _log_loss(_read("mnLogLoss", data, lev, two=False))})


def multiClassSummary(data: Any, lev: Any = None, model: Any = None) -> pd.Series:
    """Return accuracy, kappa, and the mean over the classes of each one's rates against the rest.

    With probabilities, `logLoss`, `AUC` and `prAUC` come first. Of two classes, the rates are the
    first one's.

    `data`, `lev` and `model` are as in `defaultSummary`.

    >>> held_out = {"obs": ["a", "b", "c", "c"], "pred": ["a", "b", "c", "a"]}
    >>> float(multiClassSummary(held_out).Mean_Recall.round(4))
    0.8333
    """
    read, figures = _read("multiClassSummary", data, lev, two=False, needs_prob=False), {}
    if len(read.prob):
        figures["logLoss"] = _log_loss(read)
        curves = [count_curve(prob, read.observed == k) for k, prob in enumerate(read.prob)]
        for name, area in (("AUC", _area_under_roc), ("prAUC", _area_under_precision)):
            values = np.array(list(map(area, curves)))
            figures[name] = column_mean(values[~np.isnan(values)])
    figures |= dict(zip(metrics.CLASSIFICATION, metrics.agreement(read.counts), strict=True))
    rates = metrics.class_rates(read.counts, None)
    for rate in metrics.MEAN_RATES:
        name, values = rate.replace(" ", "_"), rates[rate].to_numpy(copy=True)
        figures |= {name: values[0]} if len(rates) == 2 else {f"Mean_{name}": column_mean(values)}
    return pd.Series(figures)


SUMMARIES: dict[str, Callable[..., pd.Series]] = {
    function.__name__: function
    for function in (defaultSummary, twoClassSummary, prSummary, mnLogLoss, multiClassSummary)
}
NEED_PROBABILITIES = (twoClassSummary, prSummary, mnLogLoss)
