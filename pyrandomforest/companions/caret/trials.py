"""Fitting one forest on one resample, and judging it on the rows left out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import quietly
from pyrandomforest._util.threads import thread_count
from pyrandomforest.analysis.refits import Refits
from pyrandomforest.companions.caret import metrics
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.data import Label
from pyrandomforest.forest.model import RandomForest, forest_of
from pyrandomforest.forest.prediction import Request, predict_encoded
from pyrandomforest.rbase.random import Stream


class Trial(NamedTuple):
    figures: list[float]
    table: Longs | None = None
    """A classifier's held-out counts, with predictions in rows."""
    predictions: pd.DataFrame | None = None


@dataclass(frozen=True)
class Fitter:
    """The rows and settings that all the forests of one `train` share."""

    refits: Refits
    r_stream: Stream | None
    """None on the parallel engine."""

    @property
    def y(self) -> Floats:
        return self.refits.training.targets

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.refits.training.schema.classes

    @property
    def needs_every_class(self) -> bool:
        """R's forest refuses a class with no rows, so R's figures leave such resamples out."""
        return bool(self.classes) and self.r_stream is not None

    def fit(
        self, mtry: float, seed: int | None, rows: Longs | None = None, **changes: Any
    ) -> RandomForest:
        """Grow a forest on some rows, or on all. With no seed, R's stream carries on."""
        if self.r_stream is None:
            changes["random_state"] = seed
        elif seed is not None:
            self.r_stream.reseed(seed)
        return RandomForest(self.refits.fit(rows, mtry=mtry, **changes))

    def can_judge(self, rows: Longs) -> bool:
        if self.needs_every_class and len(self._classes_in(rows)) < len(self.classes):
            return False
        return len(np.unique(rows)) < len(self.y)

    def trial(self, mtry: float, seed: int, rows: Longs | None, control: Control) -> Trial:
        """Judge `mtry` on a resample or, with no rows, out of bag."""
        needless: dict[str, Any] = {"proximity": False, "oob_prox": False, "keep_inbag": False}
        if self.r_stream is None:  # On R's stream the shuffles draw, and so change later trees.
            needless |= {"importance": False, "localImp": False}
        # What holds of the data and the settings, the final fit will say once.
        with quietly():
            if rows is None:
                return _out_of_bag(self.fit(mtry, seed, **needless))
            held_out = np.delete(np.arange(len(self.y)), rows)
            forest = None  # With a single class there is nothing to learn.
            if not self.classes or len(self._classes_in(rows)) > 1:
                forest = self.fit(mtry, seed, rows, **needless)
            if self.classes:
                return self._judge_classes(forest, self._classes_in(rows), held_out, control)
            assert forest is not None
            return self._judge_values(forest, held_out, control)

    def _classes_in(self, rows: Longs) -> Longs:
        return np.flatnonzero(np.bincount(self.y[rows].astype(np.intp)))

    def _predict(self, forest: RandomForest, rows: Longs, type: str = "response") -> Any:
        request = Request(type, n_jobs=thread_count(self.refits.arguments.get("n_jobs")))
        x = self.refits.training.x.take(rows, axis=1)
        return predict_encoded(forest_of(forest), x, pd.RangeIndex(len(rows)), request)

    def _saved(self, predicted: Floats, rows: Longs, *others: pd.DataFrame) -> pd.DataFrame:
        decode = self.refits.training.schema.decode_response
        pair = pd.DataFrame({"pred": decode(predicted), "obs": decode(self.y[rows])})
        return pd.concat([pair, *others, pd.Series(rows, name="rowIndex")], axis=1)

    def _judge_values(self, forest: RandomForest, rows: Longs, control: Control) -> Trial:
        predicted, observed = self._predict(forest, rows).to_numpy(), self.y[rows]
        figures = metrics.regression_figures(predicted, observed, self.r_stream is not None)
        saved = None if control.savePredictions == "none" else self._saved(predicted, rows)
        return Trial(figures, None, saved)

    def _judge_classes(
        self, forest: RandomForest | None, learned: Longs, rows: Longs, control: Control
    ) -> Trial:
        """`learned` are the classes that the forest was grown on. The others get no votes."""
        codes = np.full(len(rows), float(learned[0]))
        if forest is not None:
            codes = self.refits.training.schema.encode_response(self._predict(forest, rows))
        table = metrics.cross_table(codes, self.y[rows], len(self.classes))
        saved, others = None, []
        if control.savePredictions != "none":
            if control.classProbs:
                shares = np.zeros((len(rows), len(self.classes)))
                shares[:, learned] = 1 if forest is None else self._predict(forest, rows, "prob")
                others.append(pd.DataFrame(shares, columns=list(self.classes)))
            saved = self._saved(codes, rows, *others)
        return Trial(metrics.agreement(table), table, saved)


def _out_of_bag(forest: RandomForest) -> Trial:
    if forest.confusion is not None and forest.err_rate is not None:
        kappa = metrics.agreement(forest.confusion.iloc[:, :-1].to_numpy())[1]
        return Trial([1 - forest.err_rate.iloc[-1, 0], kappa])
    assert forest.mse is not None
    assert forest.rsq is not None
    return Trial([math.sqrt(forest.mse[-1]), forest.rsq[-1]])
