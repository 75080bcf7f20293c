"""`method="rf"`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.calls import call_text
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.columns.column import read_column
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.refits import Refits
from pyrandomforest.engine.settings import DEFAULTS, has_r_digits, read_mtry
from pyrandomforest.explain.importance import importance
from pyrandomforest.metrics.scores import agreement
from pyrandomforest.model.base import forest_of
from pyrandomforest.packages.caret.methods.base import Candidate, FitRequest, Method, PredictRequest
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.packages.randomforest.prediction import Request, predict_encoded
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.rbase.random import Stream
from pyrandomforest.storage.state import State

_GEOMETRIC_FROM = 500
MTRY_TITLE = "Randomly selected predictors (mtry)"


class FinalForest(RandomForest):
    """A forest whose strata or weights repeat a predictor that it does not know as a column.

    It is stored without its way of drawing bags, and so cannot grow once it is loaded.
    """

    _unpickle: Any = RandomForest._unpickle

    def _write(self, state: State) -> None:
        super()._write(state)
        for part in (state.header, state.arrays):
            for name in ("weights", "strata", "sampsize"):
                part.pop(f"recipe.{name}", None)


def mtry_steps(schema: Schema, length: int) -> list[int]:
    """Return caret's values of `mtry`, from 2 to all the columns."""
    width = len(schema.predictors)
    if length == 1 or width == 1:
        return [read_mtry(None, schema)]
    if width <= length:
        return list(range(2, width + 1))
    if width < _GEOMETRIC_FROM:
        steps = np.linspace(2, width, length).tolist()
    else:
        steps = [math.pow(2, power) for power in np.linspace(1, math.log2(width), length)]
    return list(dict.fromkeys(map(math.floor, steps)))


def _random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    return [{"mtry": 1 + int(k)} for k in source.sample(len(rows.x), length, replace=True)]


def _check(schema: Schema, grid: list[Candidate]) -> None:
    for candidate in grid:
        read_mtry(candidate["mtry"], schema)  # It warns of one that is out of range.


def _clear_out_of_bag(forest: Forest) -> None:
    """Count no row as out of bag."""
    cleared, found = OutOfBag.start(forest), forest[OutOfBag]
    cleared.scores.errors = np.full_like(found.scores.errors, np.nan)
    cleared.packed_masks = np.zeros_like(found.packed_masks)
    forest.put(cleared)
    forest.has_copies = True


def _fit(request: FitRequest) -> RandomForest:
    own: dict[str, Any] = {"random_state": request.seed, "n_jobs": request.n_jobs}
    rows = request.training
    # caret fits without the weights. If they are all equal, that is right, and gives R's digits.
    if request.seed is None and rows.weights is not None and not np.ptp(rows.weights):
        rows = replace(rows, weights=None)
    if not request.is_final:
        own |= {"proximity": False, "oob_prox": False, "keep_inbag": False}
        # On R's stream the shuffles draw, and so change later trees.
        if request.seed is not None or not has_r_digits(rows.schema):
            own |= {"importance": False, "localImp": False}
    forest = Refits(rows, request.settings).fit(request.rows, **own)
    if not request.is_final:
        return RandomForest(forest)
    forest.call = call_text("randomForest", {"x": rows.x.T, "y": rows.y, **request.settings})
    if request.has_copies:
        _clear_out_of_bag(forest)
    known = forest.rows.repeated_columns()
    used = {"weights": forest.rows.weights, "strata": forest.rows.strata}
    hides = any(
        used[name] is not None and name not in known for name in request.copies_of_predictors
    )
    return (FinalForest if hides else RandomForest)(forest)


def _predict(model: RandomForest, request: PredictRequest) -> Floats:
    forest, kind = forest_of(model), "prob" if request.probabilities else "response"
    found = predict_encoded(forest, request.x, request.index, Request(kind, n_jobs=request.n_jobs))
    if request.probabilities or not forest.n_classes:
        return found.to_numpy(np.float64, copy=True)
    return forest.schema.response_values(read_column(found, "predicted"), "predicted")


def _importance(forest: RandomForest) -> pd.DataFrame:
    table, classes = importance(forest), forest.classes
    if not classes or forest.importanceSD is None:
        return table.iloc[:, :1].set_axis(["Overall"], axis=1)
    table = table.iloc[:, : len(classes)]
    if len(classes) == 2:
        means = np.array([r_mean(row) for row in table.to_numpy()])
        return pd.DataFrame(np.column_stack([means, means]), table.index, table.columns)
    return table


def _out_of_bag(forest: RandomForest) -> list[float]:
    if forest.confusion is not None and forest.err_rate is not None:
        kappa = agreement(forest.confusion.iloc[:, :-1].to_numpy())[1]
        return [1 - forest.err_rate.iloc[-1, 0], kappa]
    assert forest.mse is not None
    assert forest.rsq is not None
    return [math.sqrt(forest.mse[-1]), forest.rsq[-1]]


RF = Method(
    label="Random Forest",
    model_class=RandomForest,
    parameters={"mtry": MTRY_TITLE},
    settings=[name for name in DEFAULTS if name not in ("xtest", "ytest")],
    grid=lambda rows, length: [{"mtry": mtry} for mtry in mtry_steps(rows.schema, length)],
    random_grid=_random_grid,
    check=_check,
    fit=_fit,
    predict=_predict,
    importance=_importance,
    out_of_bag=_out_of_bag,
    is_serial=lambda schema, follows_r: follows_r and has_r_digits(schema),
    takes_strata=True,
)
