"""`postResample`, `RMSE`, `MAE` and `R2`: judging a vector of predictions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments
from pyrandomforest._util.arrays import Floats
from pyrandomforest.data.columns.column import Column, as_factor, as_numbers, recode
from pyrandomforest.data.columns.tables import as_series, has_index, read_vector
from pyrandomforest.metrics import scores as metrics
from pyrandomforest.rbase.arithmetic import r_mean, r_plain_correlation, r_sum, r_variance


def _read_pair(pred: Any, obs: Any) -> tuple[Column, Column]:
    index = as_series(pred, "pred").index if has_index(pred) else None
    predicted, observed = read_vector(pred, "pred"), read_vector(obs, "obs", index)
    if len(predicted.values) != len(observed.values):
        raise ValueError(
            f"pred has {len(predicted.values):,} values, but obs has {len(observed.values):,}."
        )
    return predicted, observed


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
    predicted, observed = _numbers(_read_pair(pred, obs), flag("na_rm", na_rm))
    return r_mean(np.abs(predicted - observed) ** power) if len(observed) else math.nan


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
    """Return the mean absolute error.

    Args:
        pred: The predictions.
        obs: The true values.
        na_rm: Whether to leave out rows with a missing value. If not, they make the result NaN.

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
    predicted, observed = _numbers(_read_pair(pred, obs), flag("na_rm", na_rm))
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
    pair = _read_pair(pred, obs)
    if not any(column.labelled for column in pair) and not all(each.discrete for each in pair):
        predicted, observed = _numbers(pair, drop_missing=True)
        return pd.Series(metrics.regression_figures(predicted, observed, True), metrics.REGRESSION)
    guessed, truth = map(as_factor, pair)
    others = recode(guessed, truth.levels)[1]
    if others and len(others) == len(guessed.used_levels()) and len(truth.levels) > 1:
        raise ValueError("pred holds none of the classes of obs. Give both one coding.")
    levels = [*truth.levels, *others]
    codes = np.array([recode(each, levels)[0].values - 1 for each in (guessed, truth)])
    rows, columns = codes[:, ~np.isnan(codes).any(axis=0)]
    counts = metrics.cross_table(rows, columns, len(levels))
    return pd.Series(metrics.agreement(counts), metrics.CLASSIFICATION)
