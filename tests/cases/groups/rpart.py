"""rpart's trees, and their tuning by caret and tidymodels."""

import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd

from pyrandomforest import caret, load_dataset, printcp, prune, rpart, tidymodels as tm
from tests.cases.case import Case
from tests.cases.tables import equal_bins, labelled

LIVE, RECORDED = 300, 30

# R sums a node's rows in the order that its own sort leaves equal values in.
_SUMS = ("frame", "cptable", "splits", "importance", "predicted", "pruned", "cut_table", "results")
_CLOSE = dict.fromkeys(_SUMS, 1e-9)

_TREE = """parms <- if (is.factor(y)) list(split = rule)
if (length(prior) > 1) parms$prior <- prior
if (length(loss) > 1) parms$loss <- matrix(loss, nlevels(y))
arguments <- list(y ~ ., cbind(x, y = y), weights = w,
  control = do.call(rpart::rpart.control, as.list(control)))
fit <- do.call(rpart::rpart, c(arguments, if (is.factor(y)) list(parms = parms)))
fit$call <- NULL
cut <- rpart::prune(fit, cp = 0.04)
measured <- fit$variable.importance
is_split <- nrow(fit$frame) > 1  # R gives a lone root a cross-validated error of 0.
number <- fit$splits[, "ncat"] < 2
list(printed = trimws(capture.output(print(fit)), "right"), variables = as.character(fit$frame$var),
  frame = unlist(fit$frame[c(2:5, 7:8)]), cptable = if (is_split) fit$cptable,
  where = fit$where,
  splits = if (is_split) c(fit$splits[, -4], fit$splits[number, 4]),
  importance = if (is_split) measured[sort(names(measured))],
  predicted = predict(fit, new, type = "matrix"), pruned = predict(cut),
  cut_table = if (is_split) cut$cptable,
  table = if (is_split) tail(capture.output(rpart::printcp(fit)), nrow(fit$cptable) + 1))"""


def _tree(x, y, new, w, control, rule, prior, loss):
    parms = {"split": rule} if y.dtype == "category" else {}
    parms |= {"prior": prior} if np.size(prior) > 1 else {}
    parms |= {"loss": np.reshape(loss, (-1, y.nunique())).T} if np.size(loss) > 1 else {}
    fit = rpart("y ~ .", x.assign(y=y), w, parms=parms, **control.to_dict("records")[0])
    cut, splits, is_split = prune(fit, 0.04), fit.splits, len(fit.frame) > 1
    with redirect_stdout(io.StringIO()) as text:
        printcp(fit)
    figures = [
        *splits.drop(columns="index").to_numpy().T.ravel(),
        *splits["index"][splits.ncat < 2],
    ]
    return {
        "printed": [line.rstrip() for line in repr(fit).splitlines()],
        "variables": fit.frame["var"],
        "frame": fit.frame.drop(columns=["var", "complexity"]),
        "cptable": fit.cptable if is_split else None,
        "where": fit.where,
        "splits": figures if is_split else None,
        "importance": fit.variable_importance.sort_index() if is_split else None,
        "predicted": fit.predict(new, type="matrix"),
        "pruned": cut.predict(),
        "cut_table": cut.cptable if is_split else None,
        "table": text.getvalue().splitlines()[-len(fit.cptable) - 1 :] if is_split else None,
    }


_TRAIN = """control <- caret::trainControl("cv", 4, search = search)
fit <- caret::train(y ~ ., cbind(x, y = y), method = "rpart", trControl = control, tuneLength = 4)
list(results = unlist(fit$results), cptable = fit$bestTune$cp, predicted = predict(fit, x),
  importance = caret::varImp(fit)$importance[fit$coefnames, 1])"""


def _train(x, y, search):
    control = caret.trainControl("cv", 4, search=search)
    fit = caret.train("y ~ .", x.assign(y=y), "rpart", trControl=control, tuneLength=4)
    found = {"importance": caret.varImp(fit).importance}
    return found | {"results": fit.results, "cptable": fit.bestTune.cp, "predicted": fit.predict(x)}


_WORKFLOW = """mode <- if (is.factor(y)) "classification" else "regression"
spec <- parsnip::decision_tree(mode, cost_complexity = 0.003, tree_depth = 4, min_n = 15)
fit <- parsnip::fit(workflows::workflow(y ~ ., spec), cbind(x, y = y))
list(predicted = predict(fit, x)[[1]], cptable = workflows::extract_fit_engine(fit)$cptable,
  results = dials::grid_regular(dials::cost_complexity(), levels = 4)[[1]])"""


def _workflow(x, y):
    mode = "classification" if y.dtype == "category" else "regression"
    spec = tm.decision_tree(mode, cost_complexity=0.003, tree_depth=4, min_n=15)
    fit = tm.workflow("y ~ .", spec).fit(x.assign(y=y))
    return {
        "predicted": fit.predict(x).iloc[:, 0],
        "cptable": fit.extract_fit_engine().cptable,
        "results": tm.grid_regular(tm.cost_complexity(), levels=4),
    }


def _split(name, response):
    data = load_dataset(name)
    return {"x": data.drop(columns=response), "y": data[response]}


def _tree_case(name, x, y, seed=1, **own):
    usual = {"new": x, "w": np.ones(len(x)), "control": pd.DataFrame({"cp": [0.01]})}
    usual |= {"rule": "gini", "prior": 0, "loss": 0}
    return Case(name, _TREE, _tree, {"x": x, "y": y, **usual, **own}, seed, close=_CLOSE)


_TABLES = {"iris": "Species", "airquality": "Ozone", "Carseats": "ShelveLoc", "Boston": "medv"}
FIXED = [_tree_case(name, **_split(name, response)) for name, response in _TABLES.items()]
for _name in ("iris", "Carseats", "Boston"):
    _data = _split(_name, _TABLES[_name])
    FIXED.append(Case(f"{_name}-workflow", _WORKFLOW, _workflow, _data, close=_CLOSE))
    FIXED += [
        Case(f"{_name}-{search}", _TRAIN, _train, {**_data, "search": search}, close=_CLOSE)
        # In Boston's deep trees two predictors often divide a node alike, and rounding chooses.
        for search in ["grid", *["random"] * (_name != "Boston")]
    ]


def draw(rng):
    rows, classes, columns = rng.randint(80, 400), rng.choice([0, 0, 2, 2, 3, 5]), {}
    signal = rng.normal(size=rows)
    for place in range(rng.randint(1, 7)):
        values = rng.normal(size=rows) + 2 * rng.rand() * signal
        kind = rng.choice(["real", "rounded", "factor", "ordered"])
        if kind in ("factor", "ordered"):
            codes = equal_bins(values, count := rng.randint(2, 9))
            codes = rng.permutation(count)[codes] if kind == "factor" else codes
            values = pd.Categorical.from_codes(codes, list("abcdefgh")[:count], kind == "ordered")
        columns[f"v{place}"] = values.round(1) if kind == "rounded" else values
    x = pd.DataFrame(columns)
    y = pd.Series(labelled(equal_bins(signal, classes), classes) if classes else signal)
    control = {"cp": rng.choice([0.003, 0.01, 0.02]), "minsplit": rng.choice([20, 30, 45])}
    control |= {
        "usesurrogate": rng.choice([0, 1, 2, 2, 2, 2]),
        "surrogatestyle": rng.choice([0, 0, 1]),
    }
    control |= {"maxsurrogate": rng.choice([0, 1, 5, 5]), "maxdepth": rng.choice([3, 30, 30])}
    folds, own = rng.choice([3, 10]), {"new": x.head(40).mask(rng.rand(40, x.shape[1]) < 0.3)}
    x = x.mask(rng.rand(*x.shape) < rng.choice([0, 0, 0.2], x.shape[1]) * (rng.rand() < 0.6))
    if classes and rng.rand() < 0.2:
        own["prior"] = (1 + rng.multinomial(4096 - classes, rng.dirichlet([9] * classes))) / 4096
    if classes and rng.rand() < 0.2:
        own["loss"] = (rng.randint(1, 5, (classes, classes)) * (1 - np.eye(classes))).ravel()
    # R's cross-validation transposes the losses, and misjudges a row that stops at a split.
    is_right = control["usesurrogate"] == 2 and control["maxsurrogate"] and "loss" not in own
    own["control"] = pd.DataFrame([control | {"xval": folds if is_right else 0}])
    # Uneven weights prevent ties: of two splits, which rounding would decide, and of two sides.
    if own.keys() & {"prior", "loss"} or (is_right and x.isna().any(axis=None)):
        own["w"] = rng.rand(rows) + 0.2
    elif rng.rand() < 0.2:
        own["w"] = rng.randint(1, 4, rows) * 1.0
    elif classes:  # With weights, R loses some splits by information, where a share rounds below 0.
        own["rule"] = str(rng.choice(["gini", "information"]))
    return _tree_case("", x, y, rng.randint(10**6), **own)
