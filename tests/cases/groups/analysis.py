"""The functions that work on a forest, or fit many.

Two kinds of figure pass through a linear algebra library in R, whose last digits depend on the
library and the processor: `rfImpute`'s numbers (BLAS) and `MDSplot`'s (LAPACK).
"""

import io
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd

from pyrandomforest import (
    MDSplot,
    classCenter,
    getTree,
    groupKFold,
    importance,
    load_dataset,
    margin,
    outlier,
    partialPlot,
    plot,
    predict,
    randomForest,
    rfcv,
    rfe,
    rfeControl,
    rfFuncs,
    rfImpute,
    treesize,
    tuneRF,
    varImpPlot,
    varUsed,
)
from tests.cases.case import Case
from tests.cases.tables import equal_bins, labelled

LIVE, RECORDED = 350, 28

_LIBRARY = 1e-11

_TREES = """rf <- randomForest(x, y, ntree = ntree, importance = TRUE)
named <- getTree(rf, ntree, labelVar = TRUE)
list(scaled = importance(rf), raw = importance(rf, scale = FALSE),
  accuracy = importance(rf, type = 1), purity = importance(rf, type = 2),
  of_class = if (is.factor(y)) importance(rf, type = 1, class = levels(y)[2]),
  tree = getTree(rf), column = named[[3]], prediction = named[[6]],
  leaves = treesize(rf), nodes = treesize(rf, terminal = FALSE),
  used = varUsed(rf), by_tree = varUsed(rf, by.tree = TRUE),
  charted = varImpPlot(rf), curves = plot(rf))"""


def _trees(x, y, ntree):
    rf = randomForest(x, y, ntree=ntree, importance=True)
    named = getTree(rf, ntree, labelVar=True)
    return {
        "scaled": importance(rf),
        "raw": importance(rf, scale=False),
        "accuracy": importance(rf, type=1),
        "purity": importance(rf, type=2),
        "of_class": rf.classes and importance(rf, type=1, class_=rf.classes[1]),
        "tree": getTree(rf),
        "column": named["split var"],
        "prediction": named["prediction"],
        "leaves": treesize(rf),
        "nodes": treesize(rf, terminal=False),
        "used": varUsed(rf),
        "by_tree": varUsed(rf, by_tree=True),
        "charted": varImpPlot(rf),
        "curves": plot(rf),
    }


_ROWS = """rf <- randomForest(x, y, ntree = ntree, proximity = TRUE, norm.votes = shares)
numbers <- x[sapply(x, is.numeric)]
list(margin = randomForest::margin(rf),
  new_margin = randomForest::margin(predict(rf, x, type = "prob"), y),
  outlier = outlier(rf), overall = outlier(rf$proximity),
  centers = classCenter(numbers, y, rf$proximity),
  near = classCenter(numbers, y, rf$proximity, nNbr = 7))"""


def _rows(x, y, ntree, shares):
    rf = randomForest(x, y, ntree=ntree, proximity=True, norm_votes=shares)
    numbers = x.select_dtypes("number")
    return {
        "margin": margin(rf),
        "new_margin": margin(predict(rf, x, type="prob"), y),
        "outlier": outlier(rf),
        "overall": outlier(rf.proximity),
        "centers": classCenter(numbers, y, rf.proximity),
        "near": classCenter(numbers, y, rf.proximity, nNbr=7),
    }


# An axis's sign is arbitrary, and 1 is added so that the tolerance is not relative to 0.
_MAP = """map <- MDSplot(randomForest(x, y, ntree = ntree, proximity = TRUE), factor(y > 0), k = k)
list(points = 1 + abs(map$points), eig = 1 + abs(map$eig), GOF = map$GOF)"""


def _map(x, y, ntree, k):
    found = MDSplot(randomForest(x, y, ntree=ntree, proximity=True), y > 0, k=k)
    return {"points": 1 + abs(found.points), "eig": 1 + abs(found.eig), "GOF": found.GOF}


# R is wrong for a row that gives some class no votes. So a classifier's whole curves are held to
# R's arithmetic on R's votes, with half a vote for none, and R's own curve is taken on the other
# rows. Every partialPlot breaks ties, which shows in `later`.
_PARTIAL = """rf <- randomForest(x, y, ntree = ntree)
focus <- if (is.factor(y)) list(which.class = levels(y)[2])
curve <- function(...) do.call(partialPlot, list(rf, x, name, plot = FALSE, ...))
weighted <- function(w) do.call(curve, c(list(w = w, n.pt = points), focus))
plain <- curve()
other <- weighted(w)
later <- predict(rf, x)
voted <- NULL
if (is.factor(y)) {
  votes <- function(grid) lapply(grid, function(value) {
    x[[name]] <- if (is.character(value)) factor(value, levels(x[[name]])) else value
    rf$forest$xlevels[[name]] <- if (is.character(value)) levels(x[[name]]) else 0
    predict(rf, x, type = "vote", norm.votes = FALSE)
  })
  floored <- function(counts, class, w) {
    logs <- log(pmax(counts, 0.5) / ntree)
    weighted.mean(logs[, class] - rowMeans(logs), w)
  }
  plain$y <- sapply(votes(plain$x), floored, 1, rep(1, nrow(x)))
  other$y <- sapply(counts <- votes(other$x), floored, 2, w)
  sound <- w * (rowSums(do.call(cbind, counts) == 0) == 0)
  if (any(sound > 0)) voted <- weighted(sound)$y
}
list(x = plain$x, y = plain$y, other_x = other$x, other_y = other$y, later = later,
  voted = voted)"""


def _partial(x, y, ntree, name, w, points):
    rf = randomForest(x, y, ntree=ntree)
    curve, focus = partial(partialPlot, rf, x, name, plot=False), rf.classes and rf.classes[1]
    plain, other = curve(), curve(focus, w, n_pt=points)
    found = {"x": plain.x, "y": plain.y, "other_x": other.x, "other_y": other.y}
    found["later"] = predict(rf, x)
    if rf.classes:
        shares = [curve(each, n_pt=points, prob=True, ice=True).individual for each in rf.classes]
        if (sound := w * np.hstack(shares).all(axis=1)).any():
            found["voted"] = curve(focus, sound, n_pt=points).y
    return found


_TUNE = """text <- capture.output(table <- tuneRF(x, y, start, ntree, factor, improve))
best <- tuneRF(x, y, ntree = ntree, doBest = TRUE, plot = FALSE, nodesize = 20)
list(text = text, table = table, mtry = best$mtry, importance = best$importance)"""


def _tune(x, y, start, ntree, factor, improve):
    with redirect_stdout(io.StringIO()) as text:
        table = tuneRF(x, y, start, ntree, factor, improve, plot=False)
    best = tuneRF(x, y, ntree=ntree, doBest=True, trace=False, plot=False, nodesize=20)
    lines = text.getvalue().splitlines()
    return {"text": lines, "table": table, "mtry": best.mtry, "importance": best.importance}


_CV = """cv <- rfcv(x, y, folds, scale, step, recursive = recursive, ntree = ntree)
list(n_var = cv$n.var, error = cv$error.cv, predicted = unlist(cv$predicted))"""


def _cv(x, y, folds, scale, step, recursive, ntree):
    cv = rfcv(x, y, folds, scale, step, recursive=recursive, ntree=ntree)
    return {"n_var": cv.n_var, "error": cv.error_cv, "predicted": cv.predicted}


_RFE = """control <- caret::rfeControl(caret::rfFuncs, method = method, number = 3)
found <- caret::rfe(x, y, sizes, rfeControl = control, ntree = ntree)
list(results = unlist(found$results), kept = found$optVariables, ranked = found$variables$var,
  overall = found$variables$Overall, predicted = predict(found$fit, x),
  folds = unlist(caret::groupKFold(round(x[[1]] * 3), 4)) - 1)"""


def _rfe(x, y, sizes, method, ntree):
    found = rfe(x, y, sizes, rfeControl=rfeControl(rfFuncs, method=method, number=3), ntree=ntree)
    return {
        "results": found.results,
        "kept": found.optVariables,
        "ranked": found.variables["var"],
        "overall": found.variables.Overall,
        "predicted": found.predict(x),
        "folds": np.concatenate([*groupKFold((x.iloc[:, 0] * 3).round(), 4).values()]),
    }


_IMPUTE = """as.list(rfImpute(y ~ ., cbind(x, y = y), iter = rounds, ntree = ntree))"""


def _impute(x, y, rounds, ntree):
    return dict(rfImpute("y ~ .", x.assign(y=y), iter=rounds, ntree=ntree).items())


def _impute_case(name, x, y, rounds, ntree, **seeding):
    close = {name: _LIBRARY for name, column in x.select_dtypes("number").items() if column.hasnans}
    inputs = {"x": x, "y": y, "rounds": rounds, "ntree": ntree}
    return Case(name, _IMPUTE, _impute, inputs, close=close, **seeding)


def _map_case(name, inputs, **seeding):
    close = dict.fromkeys(["points", "eig", "GOF"], _LIBRARY)
    return Case(name, _MAP, _map, inputs, close=close, **seeding)


def _split(name, response, rows=slice(None)):
    data = load_dataset(name).iloc[rows]
    return {"x": data.drop(columns=response), "y": data[response]}


_IRIS, _SEATS = _split("iris", "Species"), _split("Carseats", "Sales", slice(120))
_SHELVES = _split("Carseats", "ShelveLoc", slice(120))
_STEPS = {"folds": 3, "scale": "log", "step": 0.5, "recursive": False, "ntree": 10}
_SEARCH = {"start": 3, "ntree": 10, "factor": 1.5, "improve": 1e-5}
_CURVE = {"ntree": 10, "points": 7}

FIXED = [
    Case("iris-trees", _TREES, _trees, {**_IRIS, "ntree": 10}),
    Case("Carseats-trees", _TREES, _trees, {**_SEATS, "ntree": 10}),
    Case("iris-rows", _ROWS, _rows, {**_IRIS, "ntree": 100, "shares": True}),
    _map_case("Carseats-map", {**_SEATS, "ntree": 50, "k": 3}),
    Case(
        "iris-partial",
        _PARTIAL,
        _partial,
        {**_IRIS, **_CURVE, "name": "Petal.Width", "w": np.arange(150.0)},
    ),
    Case(
        "Carseats-partial",
        _PARTIAL,
        _partial,
        {**_SEATS, **_CURVE, "name": "ShelveLoc", "w": np.arange(120.0)},
    ),
    Case(
        "Carseats-partial-classes",
        _PARTIAL,
        _partial,
        {**_SHELVES, "ntree": 40, "points": 7, "name": "Price", "w": np.arange(120.0)},
    ),
    Case("iris-tune", _TUNE, _tune, {**_IRIS, **_SEARCH}),
    Case("Carseats-tune", _TUNE, _tune, {**_SEATS, **_SEARCH, "start": 2.5}),
    Case("iris-cv", _CV, _cv, {**_IRIS, **_STEPS}),
    # With only two steps R's ranking of the survivors is never used, so its fault does not arise.
    Case(
        "Carseats-cv", _CV, _cv, {**_SEATS, **_STEPS, "scale": "by", "step": -6, "recursive": True}
    ),
    Case("iris-rfe", _RFE, _rfe, {**_IRIS, "sizes": [1, 2], "method": "cv", "ntree": 10}),
    Case("Carseats-rfe", _RFE, _rfe, {**_SEATS, "sizes": [2, 5], "method": "boot", "ntree": 10}),
    _impute_case("airquality-impute", **_split("airquality", "Temp"), rounds=3, ntree=100),
]


def _table(rng, classes):
    """Make noisy data, which keeps clear of errors and spreads of zero, on which R fails."""
    rows, columns = rng.randint(50, 110), {}
    signal = rng.normal(size=rows)
    for place in range(rng.randint(3, 9)):
        values = rng.normal(size=rows) + rng.rand() * signal
        kind = rng.choice(["real", "rounded", "factor", "ordered"]) if place else "real"
        if kind in ("factor", "ordered"):
            values = equal_bins(values, count := rng.randint(2, 9))
            values = pd.Categorical.from_codes(values, list("abcdefgh")[:count], kind == "ordered")
        columns[f"v{place}"] = values.round(1) if kind == "rounded" else values
    y = labelled(equal_bins(signal, classes), classes) if classes else signal.round(2)
    return {"x": pd.DataFrame(columns), "y": pd.Series(y)}


def draw(rng):
    kind = rng.choice(["trees", "rows", "map", "partial", "tune", "cv", "rfe", "impute"])
    classifies = kind == "rows" or (kind != "map" and rng.rand() < 0.5)
    data = _table(rng, rng.randint(2, 5) if classifies else 0)
    x, ntree = data["x"], rng.randint(5, 20)
    seeding = {"seed": rng.randint(10**6), "sample_kind": rng.choice(["Rejection", "Rounding"])}
    if kind == "trees":
        return Case("", _TREES, _trees, {**data, "ntree": ntree}, **seeding)
    if kind == "rows":
        return Case("", _ROWS, _rows, {**data, "ntree": 60, "shares": rng.rand() < 0.5}, **seeding)
    if kind == "map":
        return _map_case("", {**data, "ntree": 60, "k": rng.randint(1, 4)}, **seeding)
    if kind == "partial":
        own = {"name": rng.choice(x.columns), "w": rng.rand(len(x)), "points": rng.randint(2, 30)}
        return Case("", _PARTIAL, _partial, {**data, "ntree": ntree, **own}, **seeding)
    if kind == "tune":
        own = {"start": rng.randint(1, x.shape[1] + 1), "factor": rng.choice([1.5, 2, 3])}
        own["improve"] = rng.choice([0, 0.01, 0.05])
        return Case("", _TUNE, _tune, {**data, "ntree": ntree, **own}, **seeding)
    if kind == "cv":
        scale, step = [("log", 0.5), ("log", 0.7), ("log", 0.93), ("by", -2)][rng.randint(4)]
        own = {"folds": rng.randint(2, 6), "scale": scale, "step": step, "recursive": False}
        return Case("", _CV, _cv, {**data, "ntree": ntree, **own}, **seeding)
    if kind == "rfe":
        method = str(rng.choice(["cv", "boot", "repeatedcv", "LGOCV"]))
        own = {"sizes": rng.randint(1, 9, 3), "method": method, "ntree": ntree}
        return Case("", _RFE, _rfe, {**data, **own}, **seeding)
    # Enough trees that every gap has a neighbour. The first column is a number.
    holes = rng.rand(*x.shape) < rng.choice([0.03, 0.15], x.shape[1])
    return _impute_case("", x.mask(holes), data["y"], rng.randint(1, 4), 150, **seeding)
