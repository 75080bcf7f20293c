"""`train()`: choosing a model's settings by resampling, then fitting it."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    flag,
    not_ported,
    scalar,
    unknown_argument,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.fields import call_text
from pyrandomforest._util.messages import listing, quietly, suggestion, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet, caller_scope, formula_or_table, read_training
from pyrandomforest.data.columns.missing import action_name
from pyrandomforest.data.design import read_design
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.data.training import without_clusters
from pyrandomforest.engine import checks
from pyrandomforest.metrics import scores as metrics
from pyrandomforest.model.dummies import Dummies
from pyrandomforest.packages.caret.control import (
    Control,
    draw_seeds,
    pass_over_rehearsal,
    require_whole_clusters,
    trainControl,
    with_resamples,
)
from pyrandomforest.packages.caret.grid import Grid, formatted, r_name, read_grid
from pyrandomforest.packages.caret.methods import METHODS, Method
from pyrandomforest.packages.caret.model import Train, column_schema
from pyrandomforest.packages.caret.preprocessing import read_steps
from pyrandomforest.packages.caret.search import Fitter, Scorer, Search, search, select
from pyrandomforest.packages.caret.summaries import NEED_PROBABILITIES
from pyrandomforest.rbase.random import Stream, draws_for, follows_r

_REFUSED = {
    **dict.fromkeys(["xtest", "ytest"], "Use predict on the result."),
    **dict.fromkeys(["keep_forest", "write_forest"], "Its forests must keep their trees."),
    "probability": "Pass classProbs=True to trainControl.",
    "case_weights": "Give it weights.",
}
_USED_INSIDE_CARET = (
    *("contrasts", "wts", "tuneValue", "obsLevels", "pp", "ppOpts", "last", "info", "ctrl"),
    *("lev", "param", "sampling", "classProbs"),
)
_SUMMARY_OF = {
    **dict.fromkeys(["ROC", "Sens", "Spec"], "twoClassSummary"),
    **dict.fromkeys(["AUC", "Precision", "Recall", "F"], "prSummary"),
    "logLoss": "mnLogLoss",
}


def _check_settings(method: Method, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if name in method.parameters:
            raise TypeError(f"train() takes no {name}. Give tuneGrid={{{name!r}: [...]}}.")
        if name in _REFUSED and not (name == "keep_forest" and value is True):
            raise TypeError(f"train() takes no {name}. {_REFUSED[name]}")
        if name in method.unported:
            raise not_ported(f"The argument {name!r} of train()")
        if name not in method.settings:
            known = [*list(inspect.signature(train).parameters)[:-1], *method.settings]
            if name in inspect.signature(trainControl).parameters:
                raise TypeError(f"train() takes no {name}. Give it to trainControl.")
            r_reads = [*_REFUSED, *method.parameters, *method.unported, *_USED_INSIDE_CARET]
            raise unknown_argument(
                "train", name, known, r_reads if method.r_ignores_others else None
            )


def _check_control(control: Control, name: str, training: TrainingSet) -> None:
    summary, classes, method = control.summaryFunction, training.schema.classes, METHODS[name]
    if isinstance(summary, str):
        raise ValueError("This control's summaryFunction was not stored. Call trainControl again.")
    if not classes and (control.sampling or summary in NEED_PROBABILITIES):
        what = "sampling" if control.sampling else "This summaryFunction"
        raise ValueError(f"{what} needs classes, but the response is numeric. {HOW_TO_CLASSIFY}")
    if summary in NEED_PROBABILITIES and not control.classProbs and control.resamples:
        raise ValueError("This summaryFunction needs classProbs=True in trainControl.")
    if control.method == "oob" and method.out_of_bag is None:
        raise ValueError(f'method="{name}" has no out-of-bag figures. Use trainControl("cv").')
    if training.strata is not None and "strata" not in method.settings:
        raise TypeError(f'method="{name}" takes no strata.')


def _check_copies(control: Control, settings: dict[str, Any]) -> None:
    """Refuse the figures that count on each row being unlike the others."""
    if control.sampling != "up":
        return
    cause = 'sampling="up" copies rows, so a tree would be judged by copies of those it grew on.'
    if control.method == "oob":
        raise ValueError(f'{cause} Use trainControl("cv") in place of "oob", or sampling="down".')
    for name in ("importance", "localImp"):
        if scalar(settings.get(name)) in (True, "permutation", "impurity_corrected"):
            raise ValueError(
                f"{cause} With {name}={settings[name]!r}, even noise would look important. Rank "
                'the predictors by impurity instead, or use sampling="down".'
            )


def _check_metric(scorer: Scorer) -> None:
    """Refuse, before any fit, a metric that neither R nor the user's function can stand in for."""
    metric, control, classes = scorer.metric, scorer.control, scorer.training.schema.classes
    if metric is None:
        return
    if not isinstance(metric, str):
        raise TypeError(f'metric must be a name, such as "RMSE", not {metric!r:.60}.')
    if control.summaryFunction is not None:
        return
    if not classes and metric in (*metrics.CLASSIFICATION, *_SUMMARY_OF):
        raise ValueError(f"{metric} needs classes, but the response is numeric. {HOW_TO_CLASSIFY}")
    if metric not in _SUMMARY_OF:
        choice("metric", metric, scorer.usual_metrics)
    elif not control.classProbs:
        raise ValueError(
            f'metric="{metric}" needs trainControl(classProbs=True, '
            f"summaryFunction={_SUMMARY_OF[metric]})."
        )


def _measured_metric(found: Search) -> str:
    """Return the metric to choose by, and warn if it is not the one that was asked for."""
    metric, measured = found.scorer.metric, found.metrics
    chosen = found.scorer.metric_among(measured)
    if metric is None or metric == chosen:
        return chosen
    remedy = suggestion(metric, measured)
    if metric in _SUMMARY_OF:
        remedy = f" It needs resamples, and summaryFunction={_SUMMARY_OF[metric]} in trainControl."
    warn(f'The metric "{metric}" was not measured, so as in R {chosen} is used.{remedy}')
    return chosen


def _warn_of_text(training: TrainingSet) -> None:
    """In R a factor keeps a column for each level of the whole table, which `mtry` counts."""
    if training.schema.formula is None:
        checks.warn_of_text(training)
    elif training.text_columns:
        warn(
            f"Text predictors get columns only for the labels in these rows: "
            f"{listing(training.text_columns)}. For R's result with stringsAsFactors=TRUE, call "
            "factor(table) before you split the table."
        )


def _make_grid(fitter: Fitter, tuneGrid: Any, tuneLength: Any, source: Stream) -> Grid:
    method, control, rows = fitter.method, fitter.control, fitter.training
    usual = 1 if control.method == "none" else 3
    length = whole_number("tuneLength", usual if tuneLength is None else tuneLength, most=1000)
    if tuneGrid is not None:
        candidates = read_grid(tuneGrid, method)
    else:
        if len(method.parameters) > 1:  # With one parameter, R does not count the columns again.
            with quietly():
                rows = fitter.preprocess()[0]
        method.grid_draws(rows, source)
        is_random = control.search == "random"
        candidates = (
            method.random_grid(rows, length, source) if is_random else method.grid(rows, length)
        )
    grid = Grid.of(candidates, method, pooled=control.method == "LOOCV")
    method.check(rows.schema, grid.candidates)
    if control.method == "none" and len(grid.candidates) > 1:
        raise ValueError(
            f'method="none" judges nothing, so give one {" and one ".join(method.parameters)}, '
            f"not {len(grid.candidates):,} candidates."
        )
    return grid


def _try_candidates(
    fitter: Fitter, scorer: Scorer, grid: Grid, source: Stream, n_jobs: int
) -> tuple[Search, int | None]:
    """Return what the trials found, and the final model's seed. None lets R's stream carry on."""
    control, metric = fitter.control, scorer.metric
    if control.method != "none":
        seeds = draw_seeds(control, len(grid.fits), source)
        return search(fitter, scorer, grid, seeds, n_jobs), seeds[-1][0]
    names = scorer.usual_metrics if metric in (None, *scorer.usual_metrics) else [str(metric)]
    nothing = Search(grid, scorer, [], {(0, 0): dict.fromkeys(names, np.nan)})
    if fitter.r_stream is None or control.seeds is not None:
        return nothing, draw_seeds(control, 1, source)[-1][0]
    pass_over_rehearsal(control, fitter.training, source)
    return nothing, None


def _announce(control: Control, best: pd.DataFrame, n_candidates: int) -> None:
    control.say("Aggregating results")
    final = "final model"
    if n_candidates > 1:
        control.say("Selecting tuning parameters")
        final = ", ".join(f"{r_name(n)} = {formatted(v.tolist(), 3)[0]}" for n, v in best.items())
    control.say(f"Fitting {final} on full training set")


@unported_arguments("contrasts")
def train(
    x: Any = None,
    y: Any = None,
    method: str = "rf",
    *,
    form: str | None = None,
    data: Any = None,
    preProcess: Any = None,
    weights: Any = None,
    metric: str | None = None,
    maximize: bool | None = None,
    trControl: Control | None = None,
    tuneGrid: Any = None,
    tuneLength: int | None = None,
    subset: Any = None,
    na_action: Any = None,
    strata: Any = None,
    clusters: Any = None,
    verbose: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
    **settings: Any,
) -> Train:
    """Tune a model by resampling: `train(formula, data)` or `train(x, y)`.

    As in R, a formula turns each factor into numeric columns, which `mtry` counts, and `x, y`
    keeps factors whole. After `set_seed` the figures of "rf" and "gbm" are R's.

    Args:
        x: A formula, or the predictors.
        y: The response, or a formula's data.
        method: "rf", "gbm", "ranger" or "rpart".
        form: The formula, by R's keyword.
        data: The table in which the formula's names are looked up.
        preProcess: Steps of `preProcess`, which each resample learns from its own rows.
        weights: Each row's weight in the fits, or a column's name.
        metric: What to choose by: "RMSE", "Rsquared" or "MAE"; "Accuracy" or "Kappa"; or a figure
            of the `summaryFunction`, such as "ROC".
        maximize: Whether more of it is better. That is known of caret's metrics, and must be
            given for one of your own.
        trControl: The resampling, from `trainControl`: 25 bootstrap resamples by default.
        tuneGrid: The candidates, as a DataFrame or dict with a column for each tuning parameter.
            For "rf", a list of values of `mtry` will do.
        tuneLength: Without a grid, how many values of each parameter to try: 3.
        subset: As in `randomForest`.
        na_action: As in `randomForest`. With "medianImpute", or any method but "rf", rows with
            missing predictors are kept by default.
        strata: As in `randomForest`. Each resample gets those of its own rows.
        clusters: As in `randomForest`, for "rf" and "ranger". The resamples must then hold out
            whole clusters, as those of `groupKFold` do.
        verbose: Whether "gbm" prints its losses. See also `verboseIter` in `trainControl`.
        random_state: A seed for the parallel engine, which it selects even after `set_seed`.
        n_jobs: The most threads to use, which changes no result. Every core by default.
        **settings: Passed on to the model, such as `ntree` and `importance`.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(1)
    >>> fit = train("Species ~ .", load_dataset("iris"), ntree=50, trControl=trainControl("cv", 5))
    >>> fit.results.Accuracy.round(5).tolist()
    [0.95333, 0.94667, 0.95333]
    """
    if not isinstance(method, str) or method not in METHODS:
        raise not_ported(f"method={method!r:.60}", f"There are {listing(METHODS)}.")
    model = METHODS[method]
    x, y, data = formula_or_table("train", x, y, settings.pop("formula", form), data)
    preProcess = settings.pop("preProc", preProcess)  # As caret's own examples shorten it.
    _check_settings(model, settings)
    given = {"x": x, "y": y, "data": data, "method": None if method == "rf" else method}
    given |= {"preProcess": preProcess, "weights": weights, "subset": subset}
    given |= {"na_action": na_action, "strata": strata, "random_state": random_state, **settings}
    if flag("verbose", verbose) and "verbose" in model.settings:
        settings["verbose"] = True
    threads = thread_count(settings.pop("num_threads", None) or n_jobs)
    maximize = None if maximize is None else flag("maximize", maximize)
    control = trainControl() if trControl is None else trControl
    if not isinstance(control, Control):
        raise TypeError(f"trControl must come from trainControl(), not be {trControl!r:.60}.")
    if clusters is not None and "clusters" not in model.settings:
        raise TypeError(f'method="{method}" takes no clusters. Give it only groupKFold\'s index.')
    steps, scope = [] if preProcess is None else read_steps(preProcess), caller_scope()
    keeps_missing = model.keeps_missing or "medianImpute" in steps
    training = read_training(
        *(x, y, data),
        **{"subset": subset, "na_action": na_action, "weights": weights, "strata": strata},
        clusters=clusters,
        scope=scope,
        keep_missing=keeps_missing and action_name(na_action) in (None, "na_pass"),
        can_learn=True,
    )
    if training.y is None:
        raise TypeError("train() needs a response: y, or the left side of the formula.")
    _check_control(control, method, training)
    _check_copies(control, settings)
    training = replace(training, na_exclude_index=None)
    rows, dummies, on_r_stream = training, None, follows_r(random_state)
    if training.schema.formula is not None:
        with quietly():
            design = without_clusters(read_design(x, y, data, scope), clusters)
        dummies = Dummies.of(design, training.schema, training.text_columns)
        schema = column_schema(training.schema, dummies)
        rows = replace(training, schema=schema, x=dummies.apply(training.x))
    scorer = Scorer(rows, control, method, on_r_stream, metric, maximize)
    _check_metric(scorer)
    scorer.check_class_names(model.parameters)
    if on_r_stream:
        _warn_of_text(training)

    with draws_for(random_state) as (source, _):
        control = with_resamples(control, training, source)
        require_whole_clusters(control.index, training)
        fitter = Fitter(model, rows, settings, steps, control, source if on_r_stream else None)
        grid = _make_grid(fitter, tuneGrid, tuneLength, source)
        found, seed = _try_candidates(fitter, scorer, grid, source, threads)
        metric, results = _measured_metric(found), found.results()
        maximize = found.maximizes()
        simplest_first = results[:: -1 if model.smaller_is_more_complex else 1]
        best = 0 if control.method == "none" else select(simplest_first, metric, maximize, control)
        bestTune = grid.table([best])[list(model.parameters)].reset_index(drop=True)
        _announce(control, bestTune, len(grid.candidates))
        copies = tuple(training.repeated_columns())
        if on_r_stream and seed is not None:
            source.reseed(seed)  # As in R, later draws carry on from the final fit.
            seed = None
        final, _, learned = fitter.fit(
            grid.candidates[best], None, seed, threads, is_final=True, copies_of_predictors=copies
        )

    return Train(
        call=call_text("train", {name: v for name, v in given.items() if v is not None}),
        method=method,
        metric=metric,
        maximize=maximize,
        control=control,
        results=results.iloc[: 0 if control.method == "none" else None].reset_index(drop=True),
        bestTune=bestTune,
        resample=found.by_resample(best, control.returnResamp),
        pred=found.saved_predictions(best, control.savePredictions),
        preProcess=learned,
        finalModel=final,
        _schema=training.schema,
        _dummies=dummies,
        _held_out=found.tables.get(best),
        _rows=training,
        perfNames=found.metrics,
        _n_rows=len(training),
        _sizes=list(map(len, (control.index or {}).values())),
    )
