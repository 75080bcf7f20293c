"""`train` beyond its defaults, and `resamples`."""

import contextlib
import io

import numpy as np
import pandas as pd

from pyrandomforest import caret, predict, set_seed, summary
from tests.cases.case import Case
from tests.cases.groups.caret import PREAMBLE, shown
from tests.cases.groups.caret_tables import untidy
from tests.cases.tables import labelled

LIVE, RECORDED = 50, 3


def own_summary(data, lev=None, model=None):
    errors = np.abs(data.obs - data.pred) * (data.weights if "weights" in data else 1)
    return {"worst": errors.max(), "last": data.rowIndex.max() + 1}


# The tables are sorted, since R's order of rows and columns varies with the resampling. R loses
# text when it wraps more than three lines, as it does for four parameters that are held constant.
_TRAIN = """
library(gbm)
own_summary <- function(data, lev, model) c(last = max(data$rowIndex), worst =
  max(abs(data$obs - data$pred) * if (is.null(data$weights)) 1 else data$weights))[2:1]
weighted_rf <- getModelInfo("rf", regex = FALSE)$rf
weighted_rf$fit <- function(x, y, wts, param, lev, last, classProbs, ...)
  randomForest::randomForest(x, y, mtry = param$mtry, weights = wts, ...)
control <- trainControl(verboseIter = TRUE, savePredictions = "all", {control})
log <- capture.output(fit <- train({data}, trControl = control, {arguments}))
tuned <- names(fit$bestTune)
sorted <- function(table, by) if (NROW(table)) table[do.call(order, table[by]), ]
pred <- if (!fit$control$method %in% c("oob", "none")) fit$pred[!is.na(fit$pred$pred), ]
pred <- sorted(pred, intersect(c(tuned, "Resample", "rowIndex"), names(pred)))
judged <- fit$control$method != "none"
list(results = if (judged) fit$results[sort(names(fit$results), method = "radix")],
     best = fit$bestTune, columns = fit$coefnames, pred = pred$pred,
     held_out_prob = if (fit$control$classProbs) pred[levels(d$y)],
     resample = sorted(fit$resample, "Resample")[fit$perfNames],
     log = if (judged) grep("^([-+] |Agg|Sel|Fit)", log, value = TRUE),
     text = if (fit$method != "gbm" || nrow(fit$results) > 1) shown(fit),
     predicted = predict(fit, d, na.action = na.pass), importance = varImp(fit)$importance,
     prob = if (is.factor(d$y)) predict(fit, d, type = "prob", na.action = na.pass))"""


def _in_r(value):
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, pd.DataFrame):
        return f"data.frame({_arguments_in_r(value.to_dict('list'))})"
    if isinstance(value, dict):
        return f"list({_arguments_in_r(value)})"
    if isinstance(value, list):
        return f"{'list' if np.ndim(value[0]) else 'c'}({', '.join(map(_in_r, value))})"
    if isinstance(value, range):  # Rows, which R counts from 1.
        return f"seq({value.start + 1}L, {value.stop}L, {value.step}L)"
    return getattr(value, "__name__", repr(value))


def _arguments_in_r(arguments):
    return ", ".join(f"{k.replace('_', '.')} = {_in_r(v)}" for k, v in arguments.items())


def _results(fit, d, log):
    tuned, judged = list(fit.bestTune), fit.control.method != "none"
    results = {"best": fit.bestTune, "columns": fit.coefnames, "predicted": predict(fit, d)}
    results["prob"] = predict(fit, d, type="prob") if fit.levels else None
    results["importance"] = caret.varImp(fit).importance
    results["text"] = shown(fit) if fit.method == "rf" or len(fit.results) > 1 else None
    if judged:
        order = sorted(fit.results, key=lambda name: name.replace("n_", "n."))
        results |= {"results": fit.results[order], "log": log.splitlines()}
    if fit.resample is not None:
        results["resample"] = fit.resample.sort_values("Resample")[fit.perfNames]
    if fit.pred is not None:
        pred = fit.pred.sort_values([n for n in (*tuned, "Resample", "rowIndex") if n in fit.pred])
        results["pred"] = pred.pred
        results["held_out_prob"] = pred[fit.levels] if fit.control.classProbs else None
    return results


def _case(name, d, control, formula="y ~ .", method="rf", weighted=False, seed=1, **arguments):
    arguments |= {"method": method} | ({"ntree": 8} if method == "rf" else {"verbose": False})
    data = f"{formula}, d, na.action = na.pass" if formula else 'd[names(d) != "y"], d$y'
    data += ", weights = w" * bool(weighted)

    def translation(d, w):
        given = (formula, d) if formula else (d.drop(columns="y"), d.y)
        settings = caret.trainControl(verboseIter=True, savePredictions="all", **control)
        with contextlib.redirect_stdout(io.StringIO()) as log:
            fit = caret.train(
                *given, trControl=settings, weights=w if weighted else None, **arguments
            )
        return _results(fit, d, log.getvalue())

    texts = {"control": _arguments_in_r(control), "arguments": _arguments_in_r(arguments)}
    if weighted is True:  # caret's own "rf" drops the weights, which is right only for equal ones.
        texts["arguments"] = texts["arguments"].replace("'rf'", "weighted_rf")
    inputs = {"d": d, "w": 1 + np.arange(len(d)) % 4 / 3 * (weighted != "equally")}
    return Case(name, PREAMBLE + _TRAIN.format(data=data, **texts), translation, inputs, seed)


def _table(rng, classes, rows=90, missing=0.0):
    table = untidy(rng, rows, missing)
    y = table.v0.fillna(0) + table.f.cat.codes + rng.randn(rows)
    if classes:  # The first class is the largest.
        ranks = y.rank().to_numpy(int)
        y = labelled(ranks * (ranks + rows) * classes // (2 * rows * rows + 1), classes, "C")
    return table.assign(y=y)


_COMPARE = """
control <- trainControl("repeatedcv", 3, 2, returnResamp = "all")
fits <- lapply(c(few = 2, some = 5, many_trees = 9), function(ntree) {
  set.seed(3)
  train(y ~ ., d, ntree = ntree, tuneLength = 2, trControl = control)
})
r <- resamples(fits)
body <- function(x) grep("^Time", shown(x)[-(1:4)], value = TRUE, invert = TRUE)
list(values = r$values[-1], names = names(r$values), resamples = r$values$Resample, text = body(r),
     summary = body(summary(r)), statistics = unlist(summary(r)$statistics),
     differences = unlist(diff(r)$difs), diff = body(diff(r)), tests = body(summary(diff(r))))"""


def _compare(d):
    control, fits = caret.trainControl("repeatedcv", 3, 2, returnResamp="all"), {}
    for name, ntree in {"few": 2, "some": 5, "many_trees": 9}.items():
        set_seed(3)
        fits[name] = caret.train("y ~ .", d, ntree=ntree, tuneLength=2, trControl=control)
    r = caret.resamples(fits)
    results = {"values": r.values.iloc[:, 1:], "names": r.values.columns, "text": shown(r)}
    results |= {"resamples": r.values.Resample, "summary": shown(summary(r))}
    results["statistics"] = pd.concat(summary(r).statistics, axis=1)
    results["differences"] = pd.concat(caret.diff(r).difs, axis=1)
    return results | {"diff": shown(caret.diff(r)), "tests": shown(summary(caret.diff(r)))}


_RNG = np.random.RandomState(0)
_NUMBERS, _TWO, _THREE = (_table(_RNG, classes) for classes in (0, 2, 3))
_HOLES = _table(_RNG, 2, missing=0.1)
_CV = {"method": "cv", "number": 2}
_ROC = _CV | {"classProbs": True, "summaryFunction": caret.twoClassSummary}
_BOOSTS = caret.expand_grid(
    n_trees=[12, 5], interaction_depth=[2, 1], shrinkage=[0.1, 0.05], n_minobsinnode=4
)
_ONE_MTRY = pd.DataFrame({"mtry": [3]})

FIXED = [
    _case("ROC", _TWO, _ROC, metric="ROC", preProcess=["center", "scale", "nzv"]),
    _case("precision", _TWO, _ROC | {"summaryFunction": caret.prSummary, "sampling": "down"}),
    _case("log-loss", _THREE, _ROC | {"summaryFunction": caret.mnLogLoss}, metric="logLoss"),
    _case("log-loss-unnamed", _THREE, _ROC | {"summaryFunction": caret.mnLogLoss}),
    _case("many-classes", _THREE, _ROC | {"summaryFunction": caret.multiClassSummary}, ""),
    _case("own-summary", _NUMBERS, _CV | {"summaryFunction": own_summary}, weighted=True,
          metric="worst", maximize=False),
    _case("timeslice", _NUMBERS, {"method": "timeslice", "initialWindow": 25, "horizon": 6,
                                  "skip": 7, "fixedWindow": False}),
    _case("LOOCV", _TWO[:14], _ROC | {"method": "LOOCV"}, metric="ROC", tuneLength=2),
    _case("LGOCV-up", _THREE, {"method": "LGOCV", "number": 3, "p": 0.625, "sampling": "up"},
          preProcess=["range", "zv", "corr"]),
    _case("given-rows-and-seeds", _NUMBERS, _CV | {
        "index": [range(40), range(20, 70)], "indexOut": [range(40, 50), range(70, 90, 2)],
        "seeds": [[1, 2, 3], [4, 5, -6], [7]]}),
    _case("search-at-random", _NUMBERS, _CV | {"search": "random", "selectionFunction": "oneSE"},
          tuneLength=6),
    _case("tolerance", _TWO, _CV | {"selectionFunction": "tolerance"}, tuneLength=5),
    _case("interactions", _NUMBERS, _CV, "y ~ v0 * f + g:v1 + f:g"),
    _case("no-intercept", _NUMBERS, _CV, "y ~ 0 + v0 + f + g"),
    _case("medians", _HOLES, _CV | {"preProcOptions": {"cutoff": 0.6}}, "",
          preProcess=["medianImpute", "center", "scale", "corr", "zv"]),
    _case("oob-balanced", _TWO, {"method": "oob", "sampling": "down"}, preProcess="center"),
    _case("none-weighted", _TWO, {"method": "none"}, weighted=True, tuneGrid=_ONE_MTRY),
    _case("none-equal-weights", _TWO, {"method": "none", "sampling": "up"}, weighted="equally",
          tuneGrid=_ONE_MTRY),
    _case("gbm-default-grid", _TWO, _ROC, method="gbm", metric="ROC", tuneLength=2),
    _case("gbm-weighted", _NUMBERS, _CV, method="gbm", weighted=True, tuneGrid=_BOOSTS),
    _case("gbm-missing", _HOLES, _ROC | {"sampling": "up"}, method="gbm", tuneGrid=_BOOSTS[:2],
          bag_fraction=0.7, preProcess="nzv"),
    _case("gbm-LOOCV", _NUMBERS[:22], {"method": "LOOCV"}, method="gbm", tuneGrid=_BOOSTS[:4]),
    _case("gbm-random", _NUMBERS, {"method": "boot", "number": 2, "search": "random"}, "y ~ v0 + f",
          "gbm"),
    _case("gbm-none", _TWO, {"method": "none"}, method="gbm", tuneGrid=_BOOSTS[:1]),
    Case("resamples", PREAMBLE + _COMPARE, _compare, {"d": _NUMBERS}),
]  # fmt: skip


def draw(rng):
    method = str(rng.choice(["rf", "gbm"]))
    classes = rng.choice([0, 2, 2 + (method == "rf")])
    control = {"method": str(rng.choice(["cv", "boot", "LGOCV"])), "number": int(rng.randint(2, 4))}
    if classes:
        summaries = [caret.multiClassSummary, caret.twoClassSummary, caret.prSummary]
        control |= {
            "classProbs": True,
            "summaryFunction": summaries[rng.randint(3) * (classes < 3)],
        }
        control |= {"sampling": str(rng.choice(["up", "down"]))} if rng.rand() < 0.5 else {}
    steps = [["center", "scale"], ["range"], ["nzv", "corr"], ["zv"]][rng.randint(4)]
    missing = rng.choice([0, 0.1])
    arguments = (
        {"tuneGrid": _BOOSTS[rng.rand(8) < np.r_[1, 1, [0.5] * 6]]} if method == "gbm" else {}
    )
    return _case(
        "",
        _table(rng, classes, rng.randint(90, 130), missing),
        control,
        str(rng.choice(["y ~ .", "", "y ~ . + f:v0"])),
        method,
        seed=int(rng.randint(10**6)),
        preProcess=steps + ["medianImpute"] * bool(missing),
        **arguments,
    )
