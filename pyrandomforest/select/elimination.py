"""`rfcv()`: cross-validated errors as the least important predictors are dropped."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, number, whole_number
from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.threads import thread_count
from pyrandomforest.engine.accumulators.errors import TestErrors, VoteTotals
from pyrandomforest.engine.checks import is_constant
from pyrandomforest.engine.refits import Refits, check_options
from pyrandomforest.explain.importance import importance
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.model.resampling import fits_at_once, run_trials
from pyrandomforest.rbase.arithmetic import r_log, r_mean
from pyrandomforest.rbase.random import Stream, draws_for

_REGRESSION_STRATA = 5


@record
class CrossValidation(RList):
    """What `rfcv` returns."""

    n_var: Longs
    """How many predictors each step keeps."""
    error_cv: pd.Series
    """The error rate or mean squared error, labelled by `n_var`."""
    predicted: pd.DataFrame
    """Each row's held-out prediction, in a column for each of `n_var`."""
    kept: pd.DataFrame
    """The share of the folds that kept each predictor, in a column for each of `n_var`."""


def _column_counts(width: int, scale: str, step: float) -> list[int]:
    if not isinstance(scale, str):
        raise TypeError(f'scale must be "log" or another word such as "step", not {scale!r:.60}.')
    if scale != "log":
        size = abs(number("step", step))
        if size < 1 or not size.is_integer():
            raise ValueError(
                f'Unless scale is "log", step is a whole number of predictors, not {step}.'
            )
        return list(range(width, 0, -int(size)))
    if not 0 < number("step", step) < 1:
        raise ValueError(f'With scale="log", step is a share between 0 and 1, not {step}.')
    # R's log() is exact for these two bases.
    exact = {2.0: math.log2, 10.0: math.log10}.get(1 / step)
    steps = math.floor(exact(width) if exact else r_log(width) / r_log(1 / step))
    if width * (1 - step) < 0.5:  # The steps are countless, and too small to skip a number.
        return list(range(width, 0, -1))
    return list(dict.fromkeys([width, *(round(width * step**i) for i in range(steps)), 1]))


def _draw_folds(source: Stream, refits: Refits, count: int) -> Longs:
    """Deal whole clusters, or else each class or each fifth rank, evenly into the folds."""
    if (clusters := refits.training.clusters) is not None:
        return (source.sample(int(clusters.max()) + 1) % count)[clusters]
    strata: np.ndarray = refits.training.targets
    if not refits.training.schema.classes:
        strata = np.argsort(np.argsort(strata, kind="stable")) % _REGRESSION_STRATA
    folds = np.empty(len(strata), np.int64)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        folds[rows] = source.sample(len(rows)) % count
    return folds


def _eliminate(
    refits: Refits,
    mtry: Callable[[int], float],
    recursive: bool,
    counts: list[int],
    held: Bools,
    seed: int | None,
    n_jobs: int,
) -> tuple[Floats, Bools]:
    """Predict one fold with each count of predictors, `(n_counts, n_held)`. Classes are from 0.

    Also mark the predictors that each count kept, `(n_columns, n_counts)`.
    """
    x, y, classes = refits.training.x, refits.training.targets, refits.training.schema.classes
    rows, tested, ranked = np.flatnonzero(~held), np.flatnonzero(held), np.arange(len(x))
    only_class = np.ptp(y[rows]) == 0 < np.ptp(y)
    predicted, kept = np.empty((len(counts), len(tested))), np.zeros((len(x), len(counts)), bool)
    for place, count in enumerate(counts):
        columns, ranks = ranked[:count], recursive or count == len(x)
        kept[columns, place] = True
        # A constant outranks predictors that do harm, but no tree can split on it.
        constant = count < len(x) and is_constant(x[np.ix_(columns, rows)]).all()
        if classes and (constant or only_class):
            predicted[place] = np.bincount(y[rows].astype(int)).argmax()
            continue
        test_set = replace(refits.training.take(tested, columns), y=None)
        own = {"mtry": mtry(count), "importance": ranks, "random_state": seed, "n_jobs": n_jobs}
        forest = refits.fit(rows, columns, test_set, **own)
        if ranks:
            scaled = importance(ForestModel(None, forest), type=1).to_numpy()[:, 0]
            ranked = columns[np.argsort(-scaled, kind="stable")]
        if isinstance(scores := forest[TestErrors].scores, VoteTotals):
            predicted[place] = np.unique(y[rows])[scores.winners]  # These rows may lack a class.
        else:
            predicted[place] = scores.predictions(forest.bias_correction)
    return predicted, kept


def _error(predicted: Floats, refits: Refits) -> float:
    if refits.training.schema.classes:
        return float(np.mean(predicted != refits.training.targets))
    return r_mean(np.square(refits.training.targets - predicted))


def rfcv(
    trainx: Any,
    trainy: Any = None,
    cv_fold: int = 5,
    scale: str = "log",
    step: float = 0.5,
    mtry: Callable[[int], float] = math.isqrt,
    recursive: bool = False,
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Cross-validate forests on fewer and fewer predictors, ranked within each fold.

    Args:
        trainx: The predictors, or a formula.
        trainy: The response, or a formula's data.
        cv_fold: The number of folds.
        scale: "log" to keep the share `step` of the predictors each time. Any other word drops
            `step` of them.
        step: That share or number.
        mtry: A function from the number of predictors to `mtry`.
        recursive: Whether to rank the remaining predictors again at each step.
        random_state: A seed for the folds and the parallel engine.
        n_jobs: The most threads to use.
        options: Any other arguments of `randomForest`, such as `ntree`. With `clusters`, each
            fold has whole clusters.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> iris = load_dataset("iris")
    >>> set_seed(1)
    >>> rfcv(iris.iloc[:, :4], iris.Species, ntree=50).error_cv.round(3).to_dict()
    {4: 0.04, 2: 0.047, 1: 0.067}
    """
    check_options(rfcv, options, reserved=["xtest", "ytest", "importance"])
    if not callable(mtry):
        raise TypeError("mtry must be a function of the number of predictors: lambda p: p // 3.")
    count, recursive = whole_number("cv_fold", cv_fold, least=2), flag("recursive", recursive)
    refits, threads = Refits.read("rfcv", trainx, trainy, options), thread_count(n_jobs)
    schema, index = refits.training.schema, refits.training.index
    counts = _column_counts(len(schema.predictors), scale, step)
    predicted, kept = np.empty((len(counts), len(index))), []
    with draws_for(random_state) as (source, seed):
        folds = _draw_folds(source, refits, min(count, len(index)))
        if not folds.any():
            raise ValueError(f"{len(index):,} rows are too few to deal into folds.")
        splits = [folds == fold for fold in range(folds.max() + 1)]
        seeds = None if seed is None else [[(seed + fold) % 2**64] for fold in range(len(splits))]
        # Each count's predictors depend on the fit before it, so all the counts are one candidate.
        score = partial(_eliminate, refits, mtry, recursive)
        at_once = fits_at_once(refits.training, options, is_serial=False)
        for trial in run_trials(
            score, [counts], splits, seeds, threads, at_once=at_once, unit="fold"
        ):
            predicted[:, splits[trial.split]] = trial.result[0]
            kept.append(trial.result[1])
    labels = pd.Index(counts, name="n_var")
    errors = pd.Series([_error(values, refits) for values in predicted], labels, name="error_cv")
    table = pd.concat(map(schema.decode_response, predicted), axis=1, keys=labels)
    shares = pd.DataFrame(np.mean(kept, axis=0), schema.names, labels)
    return CrossValidation(np.array(counts), errors, table.set_axis(index), shares)
