"""Metrics for regression and classification, under caret's names."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.rbase.arithmetic import (
    column_mean,
    in_order_sum,
    r_correlation,
    r_mean,
    r_sum,
    r_variance,
)

REGRESSION = ("RMSE", "Rsquared", "MAE")
CLASSIFICATION = ("Accuracy", "Kappa")
MEAN_RATES = (
    *("F1", "Sensitivity", "Specificity", "Pos Pred Value", "Neg Pred Value", "Precision"),
    *("Recall", "Detection Rate", "Balanced Accuracy"),
)
_LOSSES = ("RMSE", "MAE", "logLoss")
_GAINS = (
    *("Rsquared", *CLASSIFICATION, "ROC", "Sens", "Spec", "AUC", "prAUC", "F"),
    *(mean + rate.replace(" ", "_") for mean in ("", "Mean_") for rate in MEAN_RATES),
)


def direction_of(metric: str) -> bool | None:
    """Say whether more of a metric is better, or return None if it is not one of caret's."""
    return metric in _GAINS if metric in (*_GAINS, *_LOSSES) else None


def _fast_correlation(a: Floats, b: Floats) -> float:
    x, y = (each - r_mean(each) for each in (a, b))
    x, y = (each / np.abs(each).max() for each in (x, y))
    return in_order_sum(x * y) / math.sqrt(in_order_sum(x * x) * in_order_sum(y * y))


def regression_figures(predicted: Floats, observed: Floats, as_r: bool) -> list[float]:
    """Return RMSE, Rsquared and MAE. `as_r` gives R's last digits, which is slower."""
    if not len(predicted):
        return [math.nan] * len(REGRESSION)
    errors, correlation = predicted - observed, math.nan
    if np.ptp(predicted) and np.ptp(observed):
        correlation = (r_correlation if as_r else _fast_correlation)(predicted, observed)
        correlation = min(abs(correlation), 1.0)
    return [math.sqrt(r_mean(errors * errors)), correlation * correlation, r_mean(np.abs(errors))]


def cross_table(predicted: ArrayLike, observed: ArrayLike, classes: int) -> Longs:
    """Return the confusion matrix, `(classes, classes)`, of codes from 0. Rows are predictions."""
    cells = np.asarray(predicted, np.int64) * classes + np.asarray(observed, np.int64)
    return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)


def agreement(table: Longs) -> list[float]:
    """Return the accuracy and Cohen's kappa."""
    total = int(table.sum())
    if not total:
        return [math.nan, math.nan]
    accuracy = int(table.trace()) / total
    chance = r_sum(table.sum(axis=1) / total * (table.sum(axis=0) / total))
    return [accuracy, (accuracy - chance) / (1 - chance) if chance < 1 else math.nan]


def mean_and_sd(figures: Floats) -> tuple[float, float]:
    """Return the mean and standard deviation of a metric over resamples, leaving out NaN."""
    known = figures[~np.isnan(figures)]
    return column_mean(known), math.sqrt(r_variance(known))


_TAIL = 0.025


def _mcnemar(table: Longs) -> float:
    from scipy.stats import chi2

    upper = np.triu_indices(len(table), 1)
    gaps, sums = np.abs(table - table.T)[upper].astype(float), (table + table.T)[upper]
    if not sums.all():
        return math.nan
    if len(table) == 2:
        gaps = np.maximum(gaps - 1, 0)
    return chi2.sf((gaps * gaps / sums).sum(), len(sums))


def overall_figures(table: Longs) -> pd.Series:
    """Return accuracy and kappa for a confusion matrix, with caret's interval and tests."""
    from scipy.stats import beta, binom

    (accuracy, kappa), total, right = agreement(table), table.sum(), table.trace()
    null = table.sum(axis=0).max() / total
    return pd.Series(
        {
            "Accuracy": accuracy,
            "Kappa": kappa,
            "AccuracyLower": beta.ppf(_TAIL, right, total - right + 1) if right else 0.0,
            "AccuracyUpper": beta.ppf(1 - _TAIL, right + 1, total - right) if right < total else 1,
            "AccuracyNull": null,
            "AccuracyPValue": binom.sf(right - 1, total, null),
            "McnemarPValue": _mcnemar(table),
        }
    )


def class_rates(table: Longs, prevalence: Floats | None) -> pd.DataFrame:
    """Return each class's rates against the rest. One with nothing to count is NaN."""
    total, found = table.sum(), table.diagonal()
    predicted, present = table.sum(axis=1), table.sum(axis=0)
    share = present / total if prevalence is None else prevalence
    with np.errstate(invalid="ignore"):
        recall, precision = found / present, found / predicted
        specificity = (total - present - predicted + found) / (total - present)
        hits, rejections = recall * share, specificity * (1 - share)
        rates = {
            "Sensitivity": recall,
            "Specificity": specificity,
            "Pos Pred Value": hits / (hits + (1 - specificity) * (1 - share)),
            "Neg Pred Value": rejections / ((1 - recall) * share + rejections),
            "Precision": precision,
            "Recall": recall,
            "F1": 2 * precision * recall / (precision + recall),
            "Prevalence": share,
            "Detection Rate": found / total,
            "Detection Prevalence": predicted / total,
            "Balanced Accuracy": (recall + specificity) / 2,
        }
    return pd.DataFrame(rates)
