"""Fitting one forest on one resample, and judging it on the rows left out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest.arrays import Longs
from pyrandomforest.companions.caret import metrics
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.forest import RandomForest, randomForest
from pyrandomforest.messages import quietly
from pyrandomforest.random import Stream


class Trial(NamedTuple):
    figures: list[float]
    table: Longs | None = None
    """A classifier's held-out counts, with predictions in rows."""
    predictions: pd.DataFrame | None = None


@dataclass(frozen=True)
class Fitter:
    """The rows and settings that all the forests of one `train` share."""

    x: pd.DataFrame
    y: pd.Series
    strata: pd.Categorical | None
    settings: dict[str, Any]
    r_stream: Stream | None
    """None on the parallel engine."""

    @property
    def classes(self) -> int:
        return len(getattr(self.y.dtype, "categories", ()))

    def fit(
        self, mtry: float, seed: int | None, rows: Longs | None = None, **changes: Any
    ) -> RandomForest:
        """Grow a forest on some rows, or on all. With no seed, R's stream carries on."""
        settings, chosen = self.settings | changes, slice(None) if rows is None else rows
        if self.r_stream is None:
            settings["random_state"] = seed
        elif seed is not None:
            self.r_stream.reseed(seed)
        if self.strata is not None:
            settings["strata"] = self.strata[chosen]
        return randomForest(self.x.iloc[chosen], self.y.iloc[chosen], mtry=mtry, **settings)

    def can_judge(self, rows: Longs) -> bool:
        """Say whether a resample trains on every class, and leaves some row out."""
        if self.classes and self.y.iloc[rows].nunique() < self.classes:
            return False
        return len(np.unique(rows)) < len(self.y)

    def trial(self, mtry: float, seed: int, rows: Longs | None, control: Control) -> Trial:
        """Judge `mtry` on a resample or, with no rows, out of bag."""
        needless = {"proximity": False, "oob_prox": False, "keep_inbag": False}
        if self.r_stream is None:  # On R's stream the shuffles draw, and so change later trees.
            needless |= {"importance": False, "localImp": False}
        # What holds of the data and the settings, the final fit will say once.
        with quietly():
            forest = self.fit(mtry, seed, rows, **needless)
            if rows is None:
                return _out_of_bag(forest)
            return self._held_out(forest, np.delete(np.arange(len(self.y)), rows), control)

    def _held_out(self, forest: RandomForest, rows: Longs, control: Control) -> Trial:
        x, observed, n_jobs = self.x.iloc[rows], self.y.iloc[rows], self.settings.get("n_jobs")
        predicted, saved = forest.predict(x, n_jobs=n_jobs), None
        if control.savePredictions != "none":
            parts = [predicted.rename("pred"), observed.rename("obs")]
            if self.classes and control.classProbs:
                parts.append(forest.predict(x, type="prob", n_jobs=n_jobs))
            parts.append(pd.Series(rows, name="rowIndex"))
            saved = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        if not self.classes:
            figures = metrics.regression_figures(predicted.to_numpy(), observed.to_numpy())
            return Trial(figures, None, saved)
        table = metrics.cross_table(predicted.cat.codes, observed.cat.codes, self.classes)
        return Trial(metrics.agreement(table), table, saved)


def _out_of_bag(forest: RandomForest) -> Trial:
    if forest.confusion is not None and forest.err_rate is not None:
        kappa = metrics.agreement(forest.confusion.iloc[:, :-1].to_numpy())[1]
        return Trial([1 - forest.err_rate.iloc[-1, 0], kappa])
    assert forest.mse is not None
    assert forest.rsq is not None
    return Trial([math.sqrt(forest.mse[-1]), forest.rsq[-1]])
