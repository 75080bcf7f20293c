"""Fitting one forest on one resample, and judging it on the rows left out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest.arrays import Floats, Longs
from pyrandomforest.companions.caret import metrics
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.data import Label, Schema, by_label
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
    y: Floats
    """Numbers, or classes from 0."""
    schema: Schema
    strata: pd.Categorical | None
    settings: dict[str, Any]
    r_stream: Stream | None
    """None on the parallel engine."""

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.schema.classes

    @property
    def needs_every_class(self) -> bool:
        """R's forest refuses a class with no rows, so R's figures leave such resamples out."""
        return bool(self.classes) and self.r_stream is not None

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
        x = self.x.iloc[chosen]
        y = self.schema.decode_response(self.y[chosen], x.index)
        return randomForest(x, y, mtry=mtry, **settings)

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
                forest = self.fit(mtry, seed, rows, **needless | self._cut_settings(rows))
            if self.classes:
                return self._judge_classes(forest, self._classes_in(rows), held_out, control)
            assert forest is not None
            return self._judge_values(forest, held_out, control)

    def _classes_in(self, rows: Longs) -> Longs:
        return np.flatnonzero(np.bincount(self.y[rows].astype(np.intp)))

    def _cut_settings(self, rows: Longs) -> dict[str, Floats]:
        """Cut what is given for each class or stratum to those that the resample has."""
        if not self.classes:
            return {}
        classes = self.classes, self._classes_in(rows), "classes"
        groups = dict.fromkeys(["classwt", "cutoff", "sampsize"], classes)
        if self.strata is not None:
            present = np.unique(self.strata.codes[rows])
            groups["sampsize"] = tuple(self.strata.categories), present, "strata"
        return {
            name: by_label(name, given, labels, what)[present]
            for name, (labels, present, what) in groups.items()
            if len(present) < len(labels)
            and is_list_like(given := self.settings.get(name, ()))
            and len(given) > 1
        }

    def _predict(self, forest: RandomForest, rows: Longs, type: str = "response") -> Any:
        return forest.predict(self.x.iloc[rows], type, n_jobs=self.settings.get("n_jobs"))

    def _saved(self, predicted: Floats, rows: Longs, *others: pd.DataFrame) -> pd.DataFrame:
        decode = self.schema.decode_response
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
            codes = self.schema.encode_response(self._predict(forest, rows))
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
