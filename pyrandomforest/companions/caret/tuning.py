"""`train()`: choosing `mtry` by resampling, then fitting the forest."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag
from pyrandomforest._util.calls import call_text
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.analysis.refits import Refits, check_options
from pyrandomforest.companions.caret import metrics
from pyrandomforest.companions.caret.control import (
    Control,
    draw_resamples,
    given_resamples,
    trainControl,
)
from pyrandomforest.companions.caret.dummies import Dummies
from pyrandomforest.companions.caret.grid import read_grid
from pyrandomforest.companions.caret.model import Train
from pyrandomforest.companions.caret.search import search
from pyrandomforest.companions.caret.trials import Fitter
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.data import (
    Schema,
    TrainingSet,
    Variable,
    caller_scope,
    formula_or_table,
    read_training,
)
from pyrandomforest.data.columns.column import Column
from pyrandomforest.forest import checks
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.rbase.random import Stream, draws_for, follows_r

_SEEDS = 1_000_000
_NOT_FOR_THE_FOREST = {
    "mtry": "Give tuneGrid={'mtry': [...]}.",
    **dict.fromkeys(["xtest", "ytest"], "Use predict on the result."),
    "keep_forest": "Its forests keep their trees, since they must predict.",
}


def _check_settings(settings: dict[str, Any]) -> None:
    check_options(train, settings)
    for name, value in settings.items():
        if name in _NOT_FOR_THE_FOREST and not (name == "keep_forest" and value is True):
            raise TypeError(f"train() takes no {name}. {_NOT_FOR_THE_FOREST[name]}")


def _read_metric(metric: Any, schema: Schema, control: Control) -> tuple[str, tuple[str, ...]]:
    """Return the metric to choose by, and all that are measured."""
    measured = metrics.CLASSIFICATION if schema.classes else metrics.REGRESSION
    measured = measured[:2] if control.method == "oob" else measured
    if metric in ("ROC", "Sens", "Spec", "AUC", "logLoss"):
        raise not_ported(f'metric="{metric}"', f"Use one of {listing(measured)}.")
    if metric in metrics.CLASSIFICATION and not schema.classes:
        raise ValueError(f"{metric} needs classes, but the response is numeric. {HOW_TO_CLASSIFY}")
    return choice("metric", measured[0] if metric is None else metric, measured), measured


def _as_columns(training: TrainingSet, dummies: Dummies | None) -> TrainingSet:
    """Return the rows that the forests see. A formula's factors become numeric columns."""
    training = replace(training, na_exclude_index=None, positions=np.arange(len(training)))
    if dummies is None or training.schema.response is None:
        return training
    response = replace(training.schema.response, expression=None, term_inputs=())
    x = np.ascontiguousarray(dummies.expand(training.x, training.index).to_numpy(copy=True).T)
    return replace(training, schema=Schema(tuple(map(Variable, dummies.names)), response), x=x)


def _strata_are_predictor(training: TrainingSet) -> bool:
    if training.strata is None:
        return False
    groups = pd.factorize(training.strata)[0]
    return any((pd.factorize(values)[0] == groups).all() for values in training.x)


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


def _pass_over_rehearsal(source: Stream, rows: int, classes: int, probabilities: bool) -> None:
    """Make the draws that R spends on a few made-up predictions. Only "none" does not reseed."""
    few = min(10, rows)
    for _ in range(2):
        source.sample(few if classes else rows, few)
    source.runif(few * classes * probabilities)
    source.sample(rows, few)


def _draw_plan(
    source: Stream, control: Control, training: TrainingSet, values: int, on_r_stream: bool
) -> tuple[Control, list[Any]]:
    """Return the control with its resamples, and a seed for each fit, the final one last."""
    assert training.y is not None
    classes, index = training.schema.classes, control.index
    apart = Stream(1 + source.sample(2**31 - 1, 1)[0], source.sample_kind)
    if index is not None:
        index = given_resamples(index, training.index)
    elif control.resamples:
        y = Column(training.y + 1, "factor", classes) if classes else Column(training.y)
        index = draw_resamples(control, y, apart)
    if control.method == "none" and on_r_stream:
        _pass_over_rehearsal(source, len(training.y), len(classes), control.classProbs)
        return control, [None]
    fits = values * (1 if index is None else len(index)) + 1
    if fits > _SEEDS:
        raise ValueError(f"train() would fit {fits:,} forests; the limit is {_SEEDS:,}.")
    return replace(control, index=index), (1 + source.sample(_SEEDS, fits)).tolist()


def _best_place(results: pd.DataFrame, metric: str, maximize: bool) -> int:
    if results[metric].isna().all():
        raise ValueError(
            f"No resample has a value of {metric}, as when each leaves out a single row or class. "
            "Use fewer folds or another metric."
        )
    return results[metric].idxmax() if maximize else results[metric].idxmin()


@unported_arguments(
    "contrasts",
    preProcess="A forest needs no centring or scaling. To impute, see na_roughfix and rfImpute.",
    weights="R's train ignores them for this method. randomForest() takes weights.",
)
def train(
    x: Any = None,
    y: Any = None,
    method: str = "rf",
    *,
    form: str | None = None,
    data: Any = None,
    metric: str | None = None,
    maximize: bool | None = None,
    trControl: Control | None = None,
    tuneGrid: Any = None,
    tuneLength: int | None = None,
    subset: Any = None,
    na_action: Any = None,
    strata: Any = None,
    verbose: bool = False,
    random_state: Any = None,
    **settings: Any,
) -> Train:
    """Tune a forest's `mtry`: `train(formula, data)` or `train(x, y)`.

    As in R, a formula turns each factor into numeric columns, which `mtry` counts, and `x, y`
    keeps factors whole. After `set_seed` the figures are R's.

    Args:
        x: A formula, or the predictors.
        y: The response, or a formula's data.
        method: Only "rf".
        form: The formula, by R's keyword.
        data: The table in which the formula's names are looked up.
        metric: What to choose by: "RMSE", "Rsquared" or "MAE"; or "Accuracy" or "Kappa".
        maximize: Whether more of it is better. By default, unless it is an error.
        trControl: The resampling, from `trainControl`: 25 bootstrap resamples by default.
        tuneGrid: The values of `mtry`: a list, or a dict or DataFrame with that one column.
        tuneLength: Without a grid, how many values to try between 2 and all the columns: 3.
        subset: As in `randomForest`.
        na_action: As in `randomForest`.
        strata: As in `randomForest`. Each resample gets those of its own rows.
        verbose: Has no effect, as in R. See `verboseIter` in `trainControl`.
        random_state: A seed for the parallel engine, which it selects even after `set_seed`.
        **settings: Passed on to `randomForest`, such as `ntree`, `importance` and `n_jobs`.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(1)
    >>> fit = train("Species ~ .", load_dataset("iris"), ntree=50, trControl=trainControl("cv", 5))
    >>> fit.results.Accuracy.round(5).tolist()
    [0.95333, 0.94667, 0.95333]
    """
    if method != "rf":
        raise not_ported(f"method={method!r:.60}", 'Only method="rf" is.')
    x, y, data = formula_or_table("train", x, y, settings.pop("formula", form), data)
    _check_settings(settings)
    flag("verbose", verbose)
    control = trainControl() if trControl is None else trControl
    if not isinstance(control, Control):
        raise TypeError(f"trControl must come from trainControl(), not be {trControl!r:.60}.")
    training = read_training(
        x, y, data, subset=subset, na_action=na_action, strata=strata, scope=caller_scope()
    )
    schema = training.schema
    if training.y is None:
        raise TypeError("train() needs a response: y, or the left side of the formula.")
    metric, measured = _read_metric(metric, schema, control)
    maximize = metric not in metrics.LOSSES if maximize is None else flag("maximize", maximize)
    dummies = None if schema.formula is None else Dummies.of(schema, training.text_columns)
    rows, on_r_stream = _as_columns(training, dummies), follows_r(random_state)
    if on_r_stream:
        _warn_of_text(training)
    if tuneLength is None:
        tuneLength = 1 if control.method == "none" else 3
    grid = read_grid(tuneGrid, tuneLength, rows.schema)
    if control.method == "none" and len(grid) > 1:
        raise ValueError(f'method="none" judges nothing, so give one mtry, not {listing(grid)}.')

    with draws_for(random_state) as (source, _):
        fitter = Fitter(Refits(rows, settings), source if on_r_stream else None)
        control, seeds = _draw_plan(source, control, training, len(grid), on_r_stream)
        found = search(fitter, control, grid, measured, seeds)
        results = found.results(spread=control.resamples)
        best = 0 if control.method == "none" else _best_place(results, metric, maximize)
        control.say("Aggregating results")
        final = "final model"
        if len(grid) > 1:
            control.say("Selecting tuning parameters")
            final = f"mtry = {format_number(grid[best], 3)}"
        control.say(f"Fitting {final} on full training set")
        forest = fitter.fit(grid[best], seeds[-1])

    forest.call = call_text(
        "randomForest", {"x": rows.x.T, "y": rows.y, "mtry": grid[best], **settings}
    )
    given = {"x": x, "y": y, "data": data, "subset": subset, "na_action": na_action}
    given |= {"strata": strata, "random_state": random_state, **settings}
    return Train(
        call=call_text("train", {name: v for name, v in given.items() if v is not None}),
        metric=metric,
        maximize=maximize,
        control=control,
        results=results.iloc[: 0 if control.method == "none" else None].reset_index(drop=True),
        bestTune=pd.DataFrame({"mtry": [grid[best]]}),
        resample=found.by_resample(best, control.returnResamp if control.resamples else "none"),
        pred=found.saved_predictions(best, control.savePredictions),
        finalModel=forest,
        _schema=schema,
        _dummies=dummies,
        _held_out=found.tables.get(best),
        _rows=None if control.method == "oob" else rows,
        _strata_are_predictor=dummies is not None and _strata_are_predictor(training),
    )
