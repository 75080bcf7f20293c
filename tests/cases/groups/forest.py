"""`randomForest` and `predict`, with every argument.

A figure that R gets wrong is left out or put right on R's side, with the id of the fault that
tests/packages/randomforest/r_faults holds the port to.
"""

import contextlib
import io

import numpy as np
import pandas as pd

from pyrandomforest import getTree, load_dataset, na_omit, predict, randomForest
from tests.cases.case import Case
from tests.cases.tables import labelled, random_table

LIVE, RECORDED = 500, 24

FIELDS = "mse rsq err.rate confusion votes predicted oob.times importance importanceSD"
FIELDS += " localImportance inbag proximity coefs mtry"
TEST_FIELDS = "mse err.rate confusion votes predicted proximity"  # R's rsq is wrong.

_R = f"""
rf <- randomForest(%s)
fields <- function(of, names) sapply(strsplit(names, " ")[[1]], function(f) of[[f]], simplify=FALSE)
results <- c(fields(rf, "{FIELDS}"), test = fields(rf$test, "{TEST_FIELDS}"))
if (rf$type == "regression" && !is.null(rf$test$proximity)) {{  # R divides twice.
  results$test.proximity <- round(rf$test$proximity * rf$ntree^2) / rf$ntree
  diag(results$test.proximity) <- 1
}}
if (!is.null(rf$forest)) {{  # getTree fails on a bare root.
  results$trees <- as.double(unlist(lapply(which(rf$forest$ndbigtree > 1), getTree, rfobj = rf)))
}}
if (!is.null(rf$forest) && rf$type != "unsupervised") {{
  all <- predict(rf, newdata, predict.all = TRUE, nodes = TRUE)
  results <- c(results, list(individual = all$individual, nodes = attr(all, "nodes")))
  if (is.null(rf$coefs)) results$aggregate <- all$aggregate  # R misapplies coefs.
  if (rf$type == "classification") results <- c(results, list(
    prob = predict(rf, newdata, "prob"),
    counts = predict(rf, newdata, "vote", norm.votes = FALSE),
    cut = predict(rf, newdata, cutoff = seq_along(rf$classes) / 100)))
}}
results
"""


def _predictions(rf, newdata):
    every = predict(rf, newdata, predict_all=True, nodes=True)
    results = {"individual": every.individual, "nodes": every.nodes}
    if rf.coefs is None:
        results["aggregate"] = every.aggregate
    if rf.type == "classification":
        results["prob"] = predict(rf, newdata, "prob")
        results["counts"] = predict(rf, newdata, "vote", norm_votes=False)
        results["cut"] = predict(rf, newdata, cutoff=np.arange(1, len(rf.classes) + 1) / 100)
    return results


def _python(newdata, **arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        rf = randomForest(**arguments)
    results = {field: rf[field] for field in FIELDS.split()}
    if rf.test is not None:
        results |= {f"test.{field}": rf.test[field] for field in TEST_FIELDS.split()}
    if rf.forest is not None:
        trees = (getTree(rf, k + 1) for k in np.flatnonzero(rf.forest.ndbigtree > 1))
        results["trees"] = [cell for tree in trees for cell in tree.to_numpy(float).ravel("F")]
        if rf.type != "unsupervised":
            results |= _predictions(rf, newdata)
    return results


def forest_case(name, newdata, seed=1, sample_kind="Rejection", **arguments):
    """Make one call in both languages."""
    in_r = {name: f"{name.replace('_', '.')} = {name}" for name in arguments}
    if "formula" in arguments:
        in_r["formula"] = arguments["formula"]
    if "subset" in arguments:
        in_r["subset"] = "subset = subset + 1"
    fixed = {}
    if "na_action" in arguments:
        fixed["na_action"] = arguments.pop("na_action")
        in_r["na_action"] = f"na.action = {fixed['na_action'].__name__.replace('_', '.')}"
    code = _R % ", ".join(sorted(in_r.values(), key=lambda text: "~" not in text))
    inputs = {"newdata": newdata, **arguments}
    return Case(name, code, lambda **given: _python(**given, **fixed), inputs, seed, sample_kind)


def _on(dataset, formula, **arguments):
    data = load_dataset(dataset)
    newdata = data.dropna().iloc[::20]
    return forest_case(f"{dataset}-{formula}", newdata, formula=formula, data=data, **arguments)


FIXED = [
    _on("iris", "Species ~ .", ntree=20, importance=True),
    _on("Boston", "log(medv) ~ . - crim", ntree=2, importance=True, subset=np.arange(0, 506, 3)),
    _on("Carseats", "ShelveLoc ~ Sales * Price + Urban", ntree=3, sampsize=[20, 20, 20]),
    _on("airquality", "Ozone ~ .", ntree=5, na_action=na_omit),
]


def _bags(rng, y, classes, may_weigh):
    """Choose how bags are drawn. Each is small enough to leave some row out."""
    rows, arguments = len(y), {}
    if rng.rand() < 0.35:
        arguments["replace"] = False
    if may_weigh and rng.rand() < 0.25:
        arguments["weights"] = rng.randint(1, 4, rows) / 3 if rng.rand() < 0.5 else rng.rand(rows)
    if may_weigh and classes and rng.rand() < 0.3:
        strata = y
        if rng.rand() < 0.5:
            strata = arguments["strata"] = pd.Series(labelled(np.arange(rows) % 3, 3, "S"))
        counts = strata.value_counts(sort=False).to_numpy()
        arguments["sampsize"] = np.maximum(1, (counts * rng.uniform(0.3, 0.9)).astype(int))
    elif rng.rand() < 0.3:
        arguments["sampsize"] = int(rng.uniform(0.4, 0.9) * rows)
    return arguments


def _settings(rng, width, classes):
    choices = {
        "mtry": rng.randint(1, width + 1),
        "nodesize": rng.randint(1, 12),
        "maxnodes": rng.randint(2, 20),
        "importance": True,
        "keep_inbag": True,
        "do_trace": rng.randint(1, 3),
        "nPerm": rng.randint(1, 4),
    }
    if classes:
        choices["classwt"] = rng.rand(classes) + 0.1
        choices["cutoff"] = (rng.rand(classes) + 0.2) / (1.2 * classes)
        choices["norm_votes"] = False
    else:
        choices["corr_bias"] = True
    return {name: value for name, value in choices.items() if rng.rand() < 0.35}


def draw(rng):
    rows, kind = (
        rng.randint(40, 130),
        rng.choice(["values", "classes", "none"], p=[0.45, 0.5, 0.05]),
    )
    classes = {"values": 0, "none": 2}.get(kind, rng.choice([2, 2, 3, rng.randint(2, 11)]))
    all_x, all_y = random_table(rng, rows + 15, classes)
    x, y, newdata = all_x[:rows], all_y[:rows], all_x[rows:]
    arguments = {"ntree": rng.randint(1, 9), **_settings(rng, x.shape[1], classes)}
    form = "x" if kind == "none" else rng.choice(["x, y", "formula", "cut"], p=[0.6, 0.2, 0.2])
    # R cannot cut weights or strata with the rows, nor use them unsupervised.
    arguments |= _bags(rng, y, classes, may_weigh=form in ("x, y", "formula"))
    if form == "x":
        arguments |= {"x": x[:40], "keep_forest": True}
        arguments.pop("sampsize", None)
    elif form == "x, y":
        arguments |= {"x": x, "y": y}
    else:
        arguments |= {"formula": "y ~ .", "data": x.assign(y=y)}
    if form == "cut":
        arguments["data"].loc[rows - 3 :, "spread"] = np.nan
        arguments["subset"] = np.concatenate([np.arange(20), rng.randint(0, rows, rows)])
        arguments["na_action"] = na_omit
    if form != "x" and rng.rand() < 0.15:
        arguments["localImp"] = True
    if form != "x" and rows < 70 and rng.rand() < 0.5:
        arguments |= {"proximity": True, "oob_prox": bool(rng.rand() < 0.5)}
    if form == "x, y" and rng.rand() < 0.5:
        arguments |= {"xtest": newdata, "keep_forest": bool(rng.rand() < 0.8)}
        if rng.rand() < 0.7:
            arguments["ytest"] = all_y[rows:]
    sample_kind = str(rng.choice(["Rejection", "Rounding"]))
    return forest_case("", newdata, int(rng.randint(2**31 - 1)), sample_kind, **arguments)
