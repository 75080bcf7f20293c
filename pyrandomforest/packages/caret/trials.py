"""Fitting one model on one resample, and predicting the rows left out."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, quietly
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.packages.caret.control import Control
from pyrandomforest.packages.caret.methods.base import Candidate, FitRequest, Method, PredictRequest
from pyrandomforest.packages.caret.preprocessing import Options, PreProcess, learn
from pyrandomforest.packages.caret.splitting import balanced_rows
from pyrandomforest.rbase.random import Stream, own_stream, stream, without_draws


class HeldOut(NamedTuple):
    """One candidate's predictions of some rows."""

    rows: Longs
    predicted: Floats
    """Numbers, or classes from 0."""
    prob: Floats | None
    """`(n_rows, n_classes)`, under `classProbs`."""


def kept_columns(schema: Schema, learned: PreProcess | None) -> Schema:
    """Return the variables that a model sees after preprocessing."""
    if learned is None:
        return schema
    kept = tuple(schema.predictors[place] for place in np.flatnonzero(learned._kept))
    # The fills of na_roughfix are on the old scale, and are made before the preprocessing.
    missing = schema.missing if schema.learns_missing else None
    return replace(schema, predictors=kept).handling(missing)


@dataclass(frozen=True)
class Fitter:
    """The rows and settings that all the fits of one `train` share."""

    method: Method
    training: TrainingSet
    """With a formula's factors as numeric columns."""
    settings: dict[str, Any]
    steps: list[str]
    control: Control
    r_stream: Stream | None
    """None on the parallel engine."""

    @property
    def y(self) -> Floats:
        return self.training.targets

    def preprocess(self, rows: Longs | None = None) -> tuple[TrainingSet, PreProcess | None]:
        """Learn the steps from some rows, and apply them to all."""
        whole, schema = self.training, self.training.schema
        if not self.steps:
            return whole, None
        numeric = np.array([variable.kind == "number" for variable in schema.predictors])
        x, options = whole.x if rows is None else whole.x[:, rows], self.control.preProcOptions
        learned = learn(x, schema.names, numeric, self.steps, Options.read(options or {}))
        if not learned._kept.any():
            raise ValueError("preProcess removes every column. Drop a step or loosen its options.")
        x, schema = learned._step().apply(whole.x), kept_columns(schema, learned)
        tolerated = self.method.keeps_missing or schema.learns_missing
        if not tolerated and (unfilled := np.flatnonzero(np.isnan(x).any(axis=1))).size:
            names = listing(schema.names[place] for place in unfilled)
            raise ValueError(
                f"medianImpute leaves missing values in {names}"
                ": it fills only numbers, and needs some known ones in every resample. Pass "
                "na_action=na_roughfix or na_action=na_learn."
            )
        return replace(whole, schema=schema, x=x), learned

    def _fit(
        self, candidate: Candidate, seed: int | None, rows: Longs | None, **options: Any
    ) -> tuple[Any, TrainingSet, PreProcess | None]:
        """Balance, preprocess and fit. On R's stream the caller has set the seed."""
        seed = seed if self.r_stream is None else None
        if self.control.sampling:
            rows = np.arange(len(self.y)) if rows is None else rows
            with stream() if seed is None else nullcontext(Stream(seed)) as source:
                rows = rows[balanced_rows(source, self.y[rows], self.control.sampling)]
        training, learned = self.preprocess(rows)
        options["probabilities"] = self.control.classProbs
        seed = None if seed is None else seed % 2**32  # The user's seeds may be negative.
        request = FitRequest(training, rows, candidate | self.settings, seed, **options)
        return self.method.fit(request), training, learned

    def fit_final(
        self,
        candidate: Candidate,
        seed: int | None,
        n_jobs: int,
        copies_of_predictors: tuple[str, ...],
    ) -> tuple[Any, PreProcess | None]:
        """Fit all the rows. With no seed, R's stream carries on."""
        if self.r_stream is not None and seed is not None:
            self.r_stream.reseed(seed)
        options = {"n_jobs": n_jobs, "is_final": True, "copies_of_predictors": copies_of_predictors}
        model, _, learned = self._fit(candidate, seed, None, **options)
        return model, learned

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """Give this thread the stream that R has after `set.seed(seed)`, if the fits follow R."""
        if self.r_stream is None:
            return nullcontext()
        return own_stream(Stream(seed, self.r_stream.sample_kind, self.r_stream.release))

    def classes_in(self, rows: Longs) -> Longs:
        return np.flatnonzero(np.bincount(self.y[rows].astype(np.intp)))

    def check_settings(self, candidates: list[Candidate], seed: int, n_jobs: int) -> None:
        """Raise the first fault if no candidate fits all the rows, as the final model must."""
        faults = []
        for candidate in candidates:
            try:
                with self.seeded(seed), quietly():
                    self._fit(candidate, seed, None, n_jobs=n_jobs, is_final=False)
                return
            except ValueError as fault:
                faults.append(fault.with_traceback(None))
        raise faults[0]

    def out_of_bag(self, candidate: Candidate, seed: int, n_jobs: int) -> list[float]:
        assert self.method.out_of_bag is not None
        with quietly():
            model = self._fit(candidate, seed, None, n_jobs=n_jobs, is_final=False)[0]
            return self.method.out_of_bag(model)

    def trial(
        self, candidates: list[Candidate], seed: int, rows: Longs, held_out: Longs, n_jobs: int
    ) -> list[HeldOut]:
        """Fit the first candidate to `rows`, and predict `held_out` for each."""
        n_classes, follows_r = len(self.training.schema.classes), self.r_stream is not None
        learned = self.classes_in(rows) if n_classes else np.empty(0, np.int64)
        with quietly():  # What holds of the data and the settings, the final fit will say once.
            if len(learned) != 1:  # With a single class there is nothing to learn.
                model, data, _ = self._fit(candidates[0], seed, rows, n_jobs=n_jobs, is_final=False)
                x, index = data.x.take(held_out, axis=1), pd.RangeIndex(len(held_out))

            def predict(candidate: Candidate, probabilities: bool) -> Floats:
                if len(learned) == 1:
                    return np.ones((len(held_out), 1)) if probabilities else np.zeros(len(held_out))
                request = PredictRequest(data.schema, x, index, candidate, probabilities, n_jobs)
                with nullcontext() if follows_r else without_draws():
                    return self.method.predict(model, request)

            def judge(candidate: Candidate) -> HeldOut:
                values, prob = predict(candidate, False), None
                if n_classes and self.control.classProbs:
                    prob = np.zeros((len(held_out), n_classes))  # A class not learned gets 0.
                    prob[:, learned] = predict(candidate, True)
                if n_classes:
                    values = learned[values.astype(np.intp)].astype(np.float64)
                return HeldOut(held_out, values, prob)

            return list(map(judge, candidates))
