"""caret's figures for one set of predictions, and their summary over resamples."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pyrandomforest.arithmetic import r_mean, r_sum
from pyrandomforest.arrays import Floats, Longs
from pyrandomforest.data.formula.moments import column_mean, variance

REGRESSION = ("RMSE", "Rsquared", "MAE")
CLASSIFICATION = ("Accuracy", "Kappa")
LOSSES = ("RMSE", "MAE")


def _correlation(a: Floats, b: Floats) -> float:
    """Follow R's `cor`, which works in long doubles where the platform has them."""
    if a.min() == a.max() or b.min() == b.max():
        return math.nan
    x, y = (each - np.cumsum(each)[-1] / len(each) for each in np.array([a, b], np.longdouble))
    xy, xx, yy = (np.cumsum(each)[-1] / (len(a) - 1) for each in (x * y, x * x, y * y))
    return float(np.clip(xy / (np.sqrt(xx) * np.sqrt(yy)), -1, 1))


def regression_figures(predicted: Floats, observed: Floats) -> list[float]:
    errors, correlation = predicted - observed, _correlation(predicted, observed)
    return [math.sqrt(r_mean(errors * errors)), correlation * correlation, r_mean(np.abs(errors))]


def cross_table(predicted: ArrayLike, observed: ArrayLike, classes: int) -> Longs:
    """Count pairs of classes from 0, with predictions in rows."""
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
    """Summarise one figure over the resamples that have it."""
    known = figures[~np.isnan(figures)]
    return column_mean(known), math.sqrt(variance(known))
