"""The statistics of a square table of counts, with predictions in rows."""

import math

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.companions.caret.metrics import agreement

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
