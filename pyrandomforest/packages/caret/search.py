"""Fitting every candidate to every resample, scoring the fits, and choosing the best."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, quietly, warn
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.metrics import scores as metrics
from pyrandomforest.model.base import model_of
from pyrandomforest.model.resampling import fits_at_once, run_trials, seeded
from pyrandomforest.model.steps import Recode
from pyrandomforest.packages.caret.control import Control
from pyrandomforest.packages.caret.grid import Grid
from pyrandomforest.packages.caret.methods import Candidate, FitRequest, Method, outcome_for
from pyrandomforest.packages.caret.preprocessing import Options, PreProcess, learn
from pyrandomforest.packages.caret.splits import balanced_rows
from pyrandomforest.packages.caret.summaries import SUMMARIES
from pyrandomforest.rbase.random import Stream, stream

Split = tuple[Longs, Longs] | None
"""The positions of the rows to fit and of those to predict."""

_TOLERANCE_PERCENT = 1.5
_COLUMNS = ("pred", "obs", "rowIndex")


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
    kept = learned._variables(schema.predictors)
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
        x, schema = whole.x, kept_columns(schema, learned)
        for step in learned._changes():
            x = step.apply(x)
        tolerated = self.method.keeps_missing or schema.learns_missing
        if not tolerated and (unfilled := np.flatnonzero(np.isnan(x).any(axis=1))).size:
            names = listing(schema.names[place] for place in unfilled)
            raise ValueError(
                f"medianImpute leaves missing values in {names}: it fills only numbers, and needs "
                "some known ones in every resample. Pass na_action=na_roughfix or "
                "na_action=na_learn."
            )
        return replace(whole, schema=schema, x=x), learned

    def fit(
        self, candidate: Candidate, rows: Longs | None, seed: int | None, n_jobs: int, **more: Any
    ) -> tuple[Any, TrainingSet, PreProcess | None]:
        """Balance, preprocess and fit some rows, or all. With no seed, draw from R's stream.

        Return the model, all the rows as it reads them, and what the preprocessing learned.
        `more` has any of the optional fields of `FitRequest`.
        """
        if self.control.sampling:
            rows = np.arange(len(self.training)) if rows is None else rows
            with stream() if seed is None else nullcontext(Stream(seed)) as source:
                rows = rows[
                    balanced_rows(source, self.training.targets[rows], self.control.sampling)
                ]
        training, learned = self.preprocess(rows)
        seed = None if seed is None else seed % 2**32  # The user's seeds may be negative.
        how = candidate | self.settings, seed, n_jobs, self.control.classProbs
        return self.method.fit(FitRequest(training, rows, *how, **more)), training, learned

    def classes_in(self, rows: Longs) -> Longs:
        return np.flatnonzero(np.bincount(self.training.targets[rows].astype(np.intp)))

    def check_settings(self, candidates: list[Candidate], seed: int, n_jobs: int) -> None:
        """Raise the first fault if no candidate fits all the rows, as the final model must."""
        faults = []
        for candidate in candidates:
            try:
                with seeded(seed, self.r_stream) as random_state, quietly():
                    self.fit(candidate, None, random_state, n_jobs)
                return
            except ValueError as fault:
                faults.append(fault.with_traceback(None))
        raise faults[0]

    def trial(
        self,
        candidates: list[Candidate],
        rows: Longs,
        held_out: Longs,
        seed: int | None,
        n_jobs: int,
    ) -> list[HeldOut]:
        """Fit the first candidate to `rows`, and predict `held_out` for each."""
        schema = self.training.schema
        assert schema.response is not None
        learned = self.classes_in(rows) if schema.classes else np.empty(0, np.int64)

        def in_all_classes(predicted: np.ndarray, shares: Floats | float | None) -> HeldOut:
            prob = None
            if self.control.classProbs:
                prob = np.zeros((len(held_out), len(schema.classes)))  # One not learned gets 0.
                prob[:, learned] = shares
            return HeldOut(held_out, learned[predicted].astype(np.float64), prob)

        if len(learned) == 1:  # With a single class there is nothing to learn.
            return [in_all_classes(np.zeros_like(held_out), 1.0)] * len(candidates)
        fit, data, _ = self.fit(candidates[0], rows, seed, n_jobs, is_resample=True)
        model, found = model_of(fit), []
        x = Recode(data.schema, model.schema).apply(data.x.take(held_out, axis=1))
        outcome = outcome_for(schema.response, model)
        for candidate in candidates:
            totals = self.method.totals(fit, candidate, x, n_jobs)
            predicted = outcome.predicted(totals)
            if seed is None:
                predicted = self.method.break_ties(model, x, totals, predicted, n_jobs)
            if schema.classes:
                found.append(in_all_classes(predicted, outcome.probabilities(totals)))
            else:
                found.append(HeldOut(held_out, predicted, None))
        return found


@dataclass(frozen=True)
class Scorer:
    """Turns held-out predictions into figures, by the control's `summaryFunction`."""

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
        """Cross the predicted classes, in rows, with the true ones, `(n_classes, n_classes)`."""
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
        observed = self.training.targets[found.rows]
        if not callable(function):
            if classes:
                values = metrics.agreement(self.counts(found))
            else:
                values = metrics.regression_figures(found.predicted, observed, self.follows_r)
            return dict(zip(self.usual_metrics, values, strict=True))
        if classes and not self._has_own_summary:
            # Numbered classes cannot share a name with another column.
            pair = {"pred": found.predicted, "obs": observed}
            shares = {} if found.prob is None else dict(enumerate(found.prob.T))
            return function(pd.DataFrame(pair | shares), range(len(classes))).to_dict()
        data = self.table(found)
        if self.training.weights is not None:
            data.insert(2, "weights", self.training.weights[found.rows], allow_duplicates=True)
        given = function(data, list(classes) or None, self.method_name)
        pairs = list(given.items()) if isinstance(given, Mapping | pd.Series) else []
        if not pairs or not all(isinstance(name, str) and np.ndim(v) == 0 for name, v in pairs):
            raise TypeError(
                'summaryFunction must return one number for each name, such as {"MAE": 1.5}, not '
                f"{given!r:.60}."
            )
        return {name: math.nan if pd.isna(v) else float(v) for name, v in pairs}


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
        standard_error = results[f"{metric}SD"][best] / math.sqrt(len(control.index))
        near |= losses <= losses[best] + standard_error
    elif control.selectionFunction == "tolerance":
        near |= (losses - losses[best]) / abs(losses[best]) * 100 < _TOLERANCE_PERCENT
    return near.idxmax()


@dataclass
class Search:
    """What the trials found. A place is the position of a candidate in the grid."""

    grid: Grid
    scorer: Scorer
    resamples: list[str]
    figures: dict[tuple[int, int], dict[str, float]] = field(default_factory=dict)
    """By resample and place. Under "oob" and "LOOCV" each place has one set, at resample 0."""
    tables: dict[int, Longs] = field(default_factory=dict)
    """Each place's held-out counts, summed over the resamples."""
    predictions: list[tuple[int, int, HeldOut]] = field(default_factory=list)

    @property
    def has_spread(self) -> bool:
        """Whether each resample has figures of its own."""
        return self.scorer.control.resamples and self.scorer.control.method != "LOOCV"

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.figures.values())))

    def maximizes(self) -> bool:
        """Say whether the best candidate has the most of the metric, or the least."""
        metric, given = self.scorer.metric_among(self.metrics), self.scorer.maximize
        direction = metrics.direction_of(metric) if given is None else given
        if direction is None and len(self.grid.candidates) > 1:
            raise ValueError(
                f"The metric {metric!r} is not one of caret's, so train() cannot tell which "
                "candidate is best. Pass maximize=False if less of it is better, or maximize=True."
            )
        return direction is not False

    def add(self, resample: int, places: list[int], result: list[Any]) -> None:
        """Record one fit: its out-of-bag figures, or its `HeldOut` for each of these places."""
        if not self.scorer.control.resamples:
            self.figures[0, places[0]] = dict(zip(self.scorer.usual_metrics, result, strict=True))
            return
        for place, found in zip(places, result, strict=True):
            if self.has_spread:
                self.figures[resample, place] = self.scorer.figures(found)
            if self.scorer.training.schema.classes:
                self.tables[place] = self.scorer.counts(found) + self.tables.get(place, 0)
            if not self.has_spread or self.scorer.control.savePredictions != "none":
                self.predictions.append((resample, place, found))

    def pool(self) -> None:
        """Judge each candidate on all its held-out rows at once."""
        by_place: dict[int, list[HeldOut]] = {}
        for _, place, found in self.predictions:
            by_place.setdefault(place, []).append(found)
        for place, parts in by_place.items():
            self.figures[0, place] = self.scorer.figures(_joined(parts))

    def _table(self, keys: list[tuple[int, int]]) -> pd.DataFrame:
        rows = [self.figures.get(key, {}) for key in keys]
        return pd.DataFrame(rows, range(len(rows)), self.metrics, np.float64)

    def results(self) -> pd.DataFrame:
        """Return each metric's mean and SD, simplest first, with the places as the index."""
        places, names = self.grid.simplest_first, self.metrics
        if clash := set(names) & {*self.grid.columns, "Resample", *(f"{n}SD" for n in names)}:
            raise ValueError(f"summaryFunction may not call a figure {listing(clash)}.")
        resamples = range(len(self.resamples) if self.has_spread else 1)
        figures = self._table(list(itertools.product(resamples, places))).to_numpy()
        figures = figures.reshape(-1, len(places), len(names))
        means, spreads = np.apply_along_axis(metrics.mean_and_sd, 0, figures)
        table = self.grid.table(places)
        table[names] = means
        if self.has_spread:
            table[[f"{name}SD" for name in names]] = spreads
        return table

    def by_resample(self, best: int, which: str) -> pd.DataFrame | None:
        if which == "none" or not self.has_spread:
            return None
        places = [best] if which == "final" else self.grid.simplest_first
        table = self._table(list(itertools.product(range(len(self.resamples)), places)))
        if which == "all":
            table = table.join(self.grid.table(places * len(self.resamples)).reset_index(drop=True))
        return table.assign(Resample=np.repeat(self.resamples, len(places)))

    def saved_predictions(self, best: int, which: str) -> pd.DataFrame | None:
        parts = [part for part in self.predictions if which != "final" or part[1] == best]
        if not parts:
            return None
        resamples, places, found = zip(*parts, strict=True)
        about = self.grid.table(list(places))
        if self.has_spread:
            about["Resample"] = [self.resamples[resample] for resample in resamples]
        about = about.iloc[np.repeat(np.arange(len(about)), [len(each.rows) for each in found])]
        return pd.concat([self.scorer.table(_joined(found)), about.reset_index(drop=True)], axis=1)


def _joined(parts: Sequence[HeldOut]) -> HeldOut:
    rows, predicted, prob = zip(*parts, strict=True)
    shares = None if prob[0] is None else np.concatenate(prob)
    return HeldOut(np.concatenate(rows), np.concatenate(predicted), shares)


def _splits(fitter: Fitter, index: dict[str, Longs]) -> dict[str, Split]:
    """Pair each resample's training rows with those that judge it. None passes it over."""
    control, n_classes = fitter.control, len(fitter.training.schema.classes)
    every_row = np.arange(len(fitter.training))
    given = control.indexOut and control.indexOut.values()
    held_out = given or (np.delete(every_row, rows) for rows in index.values())
    needs_every_class = n_classes and fitter.r_stream and fitter.method.r_needs_every_class
    usable = {}
    for (name, rows), out in zip(index.items(), held_out, strict=True):
        lacks_class = needs_every_class and len(fitter.classes_in(rows)) < n_classes
        usable[name] = None if lacks_class or not len(out) else (rows, out)
    fault, remedy = "leave no row out", ""
    if needs_every_class:
        fault = f"lack a class or {fault}"
        remedy = " With random_state, one that lacks a class is used."
    passed = [name for name, out in usable.items() if out is None]
    if len(passed) == len(usable):
        raise ValueError(f"All the resamples {fault}. Use more rows.{remedy}")
    if passed:
        warn(
            f"As in R, the resamples {listing(passed)} are passed over, since they {fault}.{remedy}"
        )
    return usable


def search(
    fitter: Fitter, scorer: Scorer, grid: Grid, seeds: Sequence[Sequence[int]], n_jobs: int
) -> Search:
    """Score every candidate on every resample or, if there are none, out of bag."""
    control, method = fitter.control, fitter.method
    splits = {"": None} if control.index is None else _splits(fitter, control.index)
    found, labels = Search(grid, scorer, list(splits)), grid.labels(method)

    def score(places: list[int], split: Split, seed: int | None, n_jobs: int) -> Any:
        candidates = [grid.candidates[place] for place in places]
        with quietly():  # What holds of the data and the settings, the final fit will say once.
            if control.resamples:
                return split and fitter.trial(candidates, *split, seed, n_jobs)
            assert method.out_of_bag is not None
            return method.out_of_bag(fitter.fit(candidates[0], None, seed, n_jobs)[0])

    def say(sign: str, resample: int, fit: int) -> None:
        control.say(f"{sign} {found.resamples[resample]}: {labels[fit]} ")

    is_serial = method.is_serial(fitter.training, fitter.r_stream is not None)
    trials = run_trials(
        score,
        grid.fits,
        list(splits.values()),
        seeds,
        n_jobs,
        at_once=fits_at_once(fitter.training, fitter.settings, is_serial),
        r_stream=fitter.r_stream,
        may_fail=True,
        unit=None if control.verboseIter else "fit",
        announce=partial(say, "+"),
    )
    with closing(trials):
        for resample, fit, result, fault in trials:
            if fault and resample == fit == 0:  # A bad argument would fail every other fit too.
                fitter.check_settings(grid.candidates, seeds[0][0], n_jobs)
            if result is not None:
                is_first = not found.figures
                found.add(resample, grid.fits[fit], result)
                if is_first and found.figures:
                    found.maximizes()  # If it cannot tell, say so before the other fits.
            say("-", resample, fit)
    if control.method == "LOOCV":
        found.pool()
    return found
