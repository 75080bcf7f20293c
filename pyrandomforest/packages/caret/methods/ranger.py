"""`method="ranger"`."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import scalar, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.calls import call_text
from pyrandomforest.data import Schema, TrainingSet, by_label
from pyrandomforest.model.steps import Recode
from pyrandomforest.packages.caret.methods.base import Candidate, FitRequest, Method, PredictRequest
from pyrandomforest.packages.caret.methods.forest import MTRY_TITLE, mtry_steps
from pyrandomforest.packages.caret.scores import postResample
from pyrandomforest.packages.ranger.call import DEFAULTS, fit_ranger
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.packages.ranger.prediction import responses
from pyrandomforest.packages.ranger.settings import read_seeding, read_splitrule
from pyrandomforest.rbase.random import Stream, draws_ties

_SET_BY_TRAIN = ("write_forest", "probability", "case_weights")
_UNPORTED = ("inbag", "classification", "dependent_variable_name")
_MAX_RANDOM_NODE_SIZE = 20


def _rules(schema: Schema) -> list[str]:
    return ["gini" if schema.classes else "variance", "extratrees"]


def _grid(rows: TrainingSet, length: int) -> list[Candidate]:
    return [
        {"mtry": mtry, "min_node_size": 1 if rows.schema.classes else 5, "splitrule": rule}
        for rule in _rules(rows.schema)[:length]
        for mtry in mtry_steps(rows.schema, length)
    ]


def _random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    # caret's third rule for a regression is "maxstat", which is not ported.
    rules = _rules(rows.schema) + ["variance"] * (not rows.schema.classes)
    counts = min(_MAX_RANDOM_NODE_SIZE, len(rows)), len(rows.x), len(rules)
    draws = [source.sample(count, length, replace=True).tolist() for count in counts]
    return [
        {"min_node_size": 1 + size, "mtry": 1 + mtry, "splitrule": rules[rule]}
        for size, mtry, rule in zip(*draws, strict=True)
    ]


def _check(schema: Schema, grid: list[Candidate]) -> None:
    for candidate in grid:
        read_splitrule(candidate["splitrule"], bool(schema.classes))
        for name in ("mtry", "min_node_size"):
            whole_number(f"Each {name} of tuneGrid", candidate[name])


def _fit(request: FitRequest) -> Ranger:
    rows = request.part
    settings = request.settings | {"mtry": min(request.settings["mtry"], len(rows.x))}
    settings["probability"] = request.probabilities and bool(rows.schema.classes)
    if request.is_final and request.has_copies:
        settings["oob_error"] = False
    classes = request.training.schema.classes
    for name in ("class_weights", "sample_fraction"):  # These rows may lack a class.
        if len(rows.schema.classes) < len(classes) and is_list_like(scalar(settings.get(name))):
            kept = [label in rows.schema.classes for label in classes]
            settings[name] = by_label(name, settings[name], classes, "classes")[kept]
    own = {"num_threads": request.n_jobs}
    if request.seed is not None and settings.get("seed") is None:
        own["random_state"] = request.seed
    spared = {} if request.is_final else {"importance": "none", "local_importance": False}
    model = fit_ranger(rows, settings | own | spared)
    model.call = call_text("ranger", {"x": rows.x.T, "y": rows.y, **settings})
    if "weights" in request.copies_of_predictors:
        model._fitted.training = replace(model._fitted.rows, weights=None)
    return model


def _predict(model: Ranger, request: PredictRequest) -> Floats:
    forest = model._fitted
    if request.probabilities and not forest.params.class_shares:
        raise ValueError(
            'With method="ranger", probabilities need classProbs=True in trainControl.'
        )
    if draws_ties():  # Keep R's stream in step with ranger's predict.
        read_seeding(None, request.n_jobs)
    found = responses(
        forest, Recode(request.schema, forest.schema).apply(request.x), request.n_jobs
    )
    if request.probabilities or not forest.n_classes:
        return found
    if found.ndim == 2:
        found = np.where(np.isnan(found[:, 0]), -1, found.argmax(axis=1))
    return np.where(found < 0, np.nan, found)


def _importance(model: Ranger) -> pd.DataFrame:
    if model.variable_importance is None:
        raise ValueError(
            'This forest measured no importance. Fit it with importance="impurity" or '
            '"permutation".'
        )
    return model.variable_importance.to_frame("Overall")


def _out_of_bag(model: Ranger) -> list[float]:
    predicted, rows = model.predictions, model._fitted.rows
    if predicted is None:
        raise ValueError('Tuning by "oob" needs oob_error=True.')
    if predicted.ndim == 2:
        table = predicted.to_numpy()
        codes = np.where(np.isnan(table[:, 0]), math.nan, table.argmax(axis=1))
        predicted = rows.schema.decode_response(codes)
    observed = rows.schema.decode_response(rows.targets, predicted.index)
    return postResample(predicted, observed).tolist()[:2]


RANGER = Method(
    label="Random Forest",
    model_class=Ranger,
    parameters={
        "mtry": MTRY_TITLE,
        "splitrule": "Splitting rule",
        "min_node_size": "Largest node left unsplit (min_node_size)",
    },
    settings=[name for name in DEFAULTS if name not in (*_SET_BY_TRAIN, *_UNPORTED)],
    grid=_grid,
    random_grid=_random_grid,
    check=_check,
    fit=_fit,
    predict=_predict,
    importance=_importance,
    out_of_bag=_out_of_bag,
    keeps_missing=True,
    r_needs_every_class=False,
    unported=_UNPORTED,
)
