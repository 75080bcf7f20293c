"""`method="gbm"`. Of two classes, the model is for the first, as in caret."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import not_ported, number, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.calls import call_text
from pyrandomforest.data import Schema, TrainingSet, Variable
from pyrandomforest.packages.caret.methods.base import Candidate, FitRequest, Method, PredictRequest
from pyrandomforest.packages.gbm.call import DEFAULTS, fit_encoded
from pyrandomforest.packages.gbm.model import Gbm, on_scale
from pyrandomforest.packages.gbm.plots import summarise_gbm
from pyrandomforest.rbase.random import Stream

_PARAMETERS = {
    "n_trees": "Boosting iterations (n_trees)",
    "interaction_depth": "Splits in a tree (interaction_depth)",
    "shrinkage": "Shrinkage",
    "n_minobsinnode": "Fewest rows in a leaf (n_minobsinnode)",
}


def _grid(rows: TrainingSet, length: int) -> list[Candidate]:
    steps = range(1, length + 1)
    values = [(50 * trees, depth, 0.1, 10) for trees in steps for depth in steps]
    return [dict(zip(_PARAMETERS, each, strict=True)) for each in values]


def _random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    columns = (
        (1 + 4999 * source.runif(length)).astype(int).tolist(),
        (1 + source.sample(10, length, replace=True)).tolist(),
        (0.001 + (0.6 - 0.001) * source.runif(length)).tolist(),
        (5 + source.sample(21, length, replace=True)).tolist(),
    )
    return [dict(zip(_PARAMETERS, each, strict=True)) for each in zip(*columns, strict=True)]


def _check(schema: Schema, grid: list[Candidate]) -> None:
    if len(schema.classes) > 2:
        raise not_ported('method="gbm" for more than two classes', 'Use "rf" or "ranger".')
    for candidate in grid:
        for name, value in candidate.items():
            (number if name == "shrinkage" else whole_number)(f"Each {name} of tuneGrid", value)


def _fit(request: FitRequest) -> Gbm:
    rows = request.part
    schema, usual = rows.schema, "bernoulli" if rows.schema.classes else "gaussian"
    if schema.response is not None and schema.classes:
        response = Variable(f"{schema.response.name} == {schema.classes[0]!r}")
        rows = replace(rows, schema=replace(schema, response=response), y=1 - rows.targets)
    settings = {"distribution": usual, **request.settings}
    share = number("bag_fraction", settings.get("bag_fraction", DEFAULTS["bag_fraction"]), 0, 1)
    if len(rows) * share <= 2 * settings["n_minobsinnode"] + 1:
        raise ValueError(
            f"A bag of {len(rows):,} rows times bag_fraction is too small for n_minobsinnode="
            f"{settings['n_minobsinnode']}. Lower that in tuneGrid, or raise bag_fraction."
        )
    model = fit_encoded(rows, settings | {"random_state": request.seed})
    if request.has_copies:  # A row outside a bag may have a copy inside it.
        model._fitted.result.oobag_improve[:] = np.nan
    model.call = call_text("gbm", {"x": rows.x.T, "y": rows.y, **settings})
    return model


def _predict(model: Gbm, request: PredictRequest) -> Floats:
    stage = model._stages(request.x, [int(request.candidate.get("n_trees", model.n_trees))])[:, 0]
    values = on_scale(model._fitted, stage, "response")
    if not request.schema.classes:
        return values
    if request.probabilities:
        return np.column_stack([values, 1 - values])
    return (values < 0.5).astype(np.float64)


def _importance(model: Gbm) -> pd.DataFrame:
    table = summarise_gbm(model, plotit=False, order=False, normalize=False)
    return table[["rel.inf"]].set_axis(["Overall"], axis=1)


GBM = Method(
    label="Stochastic Gradient Boosting",
    model_class=Gbm,
    parameters=_PARAMETERS,
    settings=("distribution", "bag_fraction", "keep_data", "verbose"),
    grid=_grid,
    random_grid=_random_grid,
    check=_check,
    fit=_fit,
    predict=_predict,
    importance=_importance,
    staged=("shrinkage", "interaction_depth", "n_minobsinnode", "n_trees"),
    sorted_by=("n_trees", "interaction_depth", "shrinkage"),
    is_serial=lambda schema, follows_r: True,
    keeps_missing=True,
    unported=(
        *("var_monotone", "offset", "misc", "w", "nTrain", "train_fraction", "var_names"),
        *("response_name", "group"),
    ),
    r_ignores_others=False,
)
