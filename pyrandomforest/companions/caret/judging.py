"""Turning held-out predictions into tables and figures, and choosing a candidate by them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.companions.caret import metrics
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.companions.caret.summaries import SUMMARIES
from pyrandomforest.companions.caret.trials import HeldOut
from pyrandomforest.data import TrainingSet

_TOLERANCE_PERCENT = 1.5
_COLUMNS = ("pred", "obs", "rowIndex")


@dataclass(frozen=True)
class Judge:
    training: TrainingSet
    control: Control
    method_name: str
    follows_r: bool
    metric: str | None
    """The figure that the user asked to choose by."""
    maximize: bool | None
    """Whether the user said that more of it is better."""

    @property
    def usual_metrics(self) -> tuple[str, ...]:
        """What is measured without a `summaryFunction`."""
        names = metrics.CLASSIFICATION if self.training.schema.classes else metrics.REGRESSION
        return names[:2] if self.control.method == "oob" else names

    @property
    def _has_own_summary(self) -> bool:
        return self.control.summaryFunction not in (None, *SUMMARIES.values())

    def metric_among(self, measured: Sequence[str]) -> str:
        """Return the metric to choose by. As in R, the first stands in for one not measured."""
        wanted = self.metric or self.usual_metrics[0]
        return wanted if wanted in measured else measured[0]

    def check_class_names(self, parameters: Iterable[str]) -> None:
        """Refuse a class whose probabilities would share a name in a table that the user gets."""
        control, taken = self.control, set()
        if not (control.classProbs and control.resamples):
            return
        if self._has_own_summary:
            taken |= {*_COLUMNS, *["weights"] * (self.training.weights is not None)}
        if control.savePredictions != "none" or control.method == "LOOCV":
            taken |= {*_COLUMNS, *parameters, "Resample"}
        if names := [label for label in self.training.schema.classes if label in taken]:
            raise ValueError(
                f"The class {listing(names)} has the name of another column of the held-out "
                "predictions, so classProbs=True cannot give it one of its own. Rename the class."
            )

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
        if classes and not self._has_own_summary:
            # Numbered classes cannot share a name with another column.
            codes = list(range(len(classes)))
            pair = {"pred": found.predicted, "obs": self.training.targets[found.rows]}
            shares = {} if found.prob is None else dict(enumerate(found.prob.T))
            return function(pd.DataFrame(pair | shares), codes).to_dict()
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
