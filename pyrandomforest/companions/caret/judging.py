"""Turning held-out predictions into tables and figures, and choosing a candidate by them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Longs
from pyrandomforest.companions.caret import metrics
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.companions.caret.trials import HeldOut
from pyrandomforest.data import TrainingSet

_TOLERANCE_PERCENT = 1.5


@dataclass(frozen=True)
class Judge:
    training: TrainingSet
    control: Control
    method_name: str
    follows_r: bool

    @property
    def usual_metrics(self) -> tuple[str, ...]:
        """What is measured without a `summaryFunction`."""
        names = metrics.CLASSIFICATION if self.training.schema.classes else metrics.REGRESSION
        return names[:2] if self.control.method == "oob" else names

    def counts(self, found: HeldOut) -> Longs:
        observed = self.training.targets[found.rows]
        return metrics.cross_table(found.predicted, observed, len(self.training.schema.classes))

    def table(self, found: HeldOut) -> pd.DataFrame:
        """Return the rows that `pred` holds, and that a `summaryFunction` is given."""
        schema, observed = self.training.schema, self.training.targets[found.rows]
        pair = {"pred": found.predicted, "obs": observed}
        parts = [schema.decode_response(values).rename(name) for name, values in pair.items()]
        if found.prob is not None:
            parts.append(pd.DataFrame(found.prob, columns=list(schema.classes)))
        return pd.concat([*parts, pd.Series(found.rows, name="rowIndex")], axis=1)

    def figures(self, found: HeldOut) -> dict[str, float]:
        classes, function = self.training.schema.classes, self.control.summaryFunction
        if not callable(function):
            if classes:
                values = metrics.agreement(self.counts(found))
            else:
                observed = self.training.targets[found.rows]
                values = metrics.regression_figures(found.predicted, observed, self.follows_r)
            return dict(zip(self.usual_metrics, values, strict=True))
        data = self.table(found)
        if self.training.weights is not None:
            data.insert(2, "weights", self.training.weights[found.rows], allow_duplicates=True)
        given = function(data, list(classes) or None, self.method_name)
        is_named = isinstance(given, Mapping | pd.Series) and len(given)
        if not is_named or not all(
            isinstance(n, str) and np.ndim(v) == 0 for n, v in given.items()
        ):
            raise TypeError(
                'summaryFunction must return one number for each name, such as {"MAE": 1.5}, not '
                f"{given!r:.60}."
            )
        return {name: math.nan if pd.isna(v) else float(v) for name, v in given.items()}


def select(results: pd.DataFrame, metric: str, maximize: bool, control: Control) -> int:
    """Return the index of the chosen row. The simplest candidates come first."""
    if results[metric].isna().all():
        raise ValueError(
            f"No resample has a value of {metric}, as when each leaves out a single row or class. "
            "Use fewer folds or another metric."
        )
    losses = -results[metric] if maximize else results[metric]
    best = losses.idxmin()
    near = losses == losses[best]
    if control.selectionFunction == "oneSE" and control.index:
        near |= losses <= losses[best] + results[f"{metric}SD"][best] / math.sqrt(
            len(control.index)
        )
    elif control.selectionFunction == "tolerance":
        near |= (losses - losses[best]) / abs(losses[best]) * 100 < _TOLERANCE_PERCENT
    return near.idxmax()
