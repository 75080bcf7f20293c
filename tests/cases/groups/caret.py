"""`train`, `varImp`, `createFolds`, `createDataPartition` and `confusionMatrix`.

Printouts are compared line by line, without the spaces and blank lines that end them.
"""

import contextlib
import io
import re

import numpy as np
import pandas as pd

from pyrandomforest import (
    confusionMatrix,
    createDataPartition,
    createFolds,
    load_dataset,
    predict,
    train,
    trainControl,
    varImp,
)
from tests.cases.case import Case
from tests.cases.recordings import recorded_contrasts
from tests.cases.tables import labelled, random_table

LIVE, RECORDED = 100, 10

PREAMBLE = """library(caret)
shown <- function(x) {
  lines <- trimws(capture.output(print(x)), "right")
  lines[seq_len(max(which(lines != "")))]
}
"""


def shown(result):
    return [line.rstrip() for line in repr(result).rstrip().split("\n")]


_SPLITS = """
part <- createDataPartition(y, times, p)
folds <- createFolds(y, k, returnTrain = TRUE)
list(part = unlist(part) - 1, folds = unlist(folds) - 1, names = c(names(part), names(folds)),
     numbers = createFolds(y, k, list = FALSE),
     matrix = createDataPartition(y, times, p, list = FALSE, groups = 3) - 1)"""


def _splits(y, times, p, k):
    part, folds = createDataPartition(y, times, p), createFolds(y, k, returnTrain=True)
    return {
        "part": np.concatenate(list(part.values())),
        "folds": np.concatenate(list(folds.values())),
        "names": [*part, *folds],
        "numbers": createFolds(y, k, list=False),
        "matrix": createDataPartition(y, times, p, list=False, groups=3),
    }


def _splits_case(name, y, times=1, p=0.8, k=10, **seeding):
    inputs = {"y": y, "times": times, "p": p, "k": k}
    return Case(name, PREAMBLE + _SPLITS, _splits, inputs, **seeding)


# R writes an undefined rate as NA or NaN, and a p-value such as 11/32 rounds either way with its
# last bit. So random cases leave the p-values, and the padding that they set, to `tails`.
_CONFUSION = """
cm <- confusionMatrix(a, b, levels(b)[positive], mode = mode, prevalence =
  if (shares[1] > 0) if (nlevels(b) == 2) shares[1] else setNames(shares, levels(b)))
text <- shown(cm)
if (!exact) text <- gsub(" +", " ", gsub("NaN", "NA", text[!grepl("P-Value", text)]))
list(table = cm$table, byClass = cm$byClass, overall = cm$overall[c(1, 2, 5)],
     tails = cm$overall[-c(1, 2, 5)], text = text)"""


def _confusion(a, b, positive, mode, shares, exact):
    prevalence = None if not shares[0] else shares[0] if len(shares) == 2 else shares
    cm = confusionMatrix(a, b, b.categories[positive - 1], mode=mode, prevalence=prevalence)
    text, plain = shown(cm), ["Accuracy", "Kappa", "AccuracyNull"]
    if not exact:
        text = [line.replace("NaN", "NA") for line in text if "P-Value" not in line]
        text = [re.sub(" +", " ", line) for line in text]
    tables = {"table": cm.table, "byClass": cm.byClass, "text": text}
    return tables | {"overall": cm.overall[plain], "tails": cm.overall.drop(plain)}


def _confusion_case(name, rng, classes, rows, right, prefix="C", **given):
    truth = rng.randint(0, classes, rows)
    guess = np.where(rng.rand(rows) < right, truth, rng.randint(0, classes, rows))
    inputs = {"a": labelled(guess, classes, prefix), "b": labelled(truth, classes, prefix)}
    inputs |= {"positive": 1, "mode": "sens_spec", "shares": [0.0] * classes, "exact": True}
    # scipy's beta, binomial and chi-squared distributions are not R's to the last bit.
    return Case(name, PREAMBLE + _CONFUSION, _confusion, inputs | given, close={"tails": 1e-10})


# R's predict cannot score the training rows of a formula with an expression, and its printout of
# varImp puts tied predictors in a random order.
_TRAIN = """
for (name in names(Filter(is.ordered, d))) if (formula != "") {
  count <- nlevels(d[[name]])
  contrasts(d[[name]]) <- replace(contr.poly(count), TRUE, POLYNOMIALS[[as.character(count)]])
}
control <- trainControl(method, number, if (method == "repeatedcv") 2 else NA, verboseIter = TRUE,
  savePredictions = if (method %in% c("oob", "none")) "none" else "final", classProbs = probs,
  returnResamp = "all", index = if (given) list(a = 1:20, b = seq(1L, nrow(d), 2L)))
grid <- if (mtry[1] > 0) data.frame(mtry = mtry)
log <- capture.output(fit <- if (formula != "") train(as.formula(formula), d, ntree = ntree,
    importance = importance, trControl = control, tuneGrid = grid, tuneLength = length) else
  train(d[names(d) != "y"], d$y, ntree = ntree, importance = importance, trControl = control,
    tuneGrid = grid, tuneLength = length))
sorted <- function(table, ...) if (!is.null(table)) table[order(...), ]
resample <- sorted(fit$resample, fit$resample$Resample, fit$resample$mtry)
pred <- sorted(fit$pred, fit$pred$Resample, fit$pred$rowIndex)
pred <- pred[!is.na(pred$pred), ]
ranks <- varImp(fit)
classifies <- is.factor(d$y)
list(results = if (method != "none") fit$results[c("mtry", setdiff(names(fit$results), "mtry"))],
     best = fit$bestTune, log = if (method != "none") grep("^[-+AFS]", log, value = TRUE),
     rows = if (!is.null(resample)) unlist(fit$control$index) - 1,
     resample = resample[names(resample) != "Resample"], pred = pred$pred,
     rowIndex = if (!is.null(pred)) pred$rowIndex - 1,
     held_out_prob = if (probs && !is.null(pred)) pred[levels(d$y)],
     columns = fit$coefnames, text = shown(fit),
     fitted = if (!grepl("log", formula)) predict(fit), predicted = predict(fit, d[nrow(d):1, ]),
     prob = if (classifies) predict(fit, d, type = "prob"),
     raw = varImp(fit$finalModel), scaled = ranks$importance,
     ranking = if (!anyDuplicated(apply(ranks$importance, 1, max))) shown(ranks),
     confusion = if (classifies && !is.null(resample)) shown(confusionMatrix(fit)))"""


def _polynomials():
    """R's contrasts depend on its CPU, so it is handed those that it gave on one with AVX2."""
    tables = recorded_contrasts("avx2")
    listed = (f'"{n}" = c({", ".join(map(float.hex, tables[n].ravel("F")))})' for n in (4, 5))
    return f"POLYNOMIALS <- list({', '.join(listed)})\n"


def _train(d, formula, method, number, probs, given, mtry, length, ntree, importance):
    control = trainControl(
        method,
        number,
        2 if method == "repeatedcv" else None,
        verboseIter=True,
        savePredictions="final",
        classProbs=probs,
        returnResamp="all",
        index={"a": range(20), "b": range(0, len(d), 2)} if given else None,
    )
    with contextlib.redirect_stdout(io.StringIO()) as log:
        fit = train(
            *((formula, d) if formula else (d.drop(columns="y"), d.y)),
            ntree=ntree,
            importance=importance,
            trControl=control,
            tuneGrid={"mtry": mtry} if mtry[0] else None,
            tuneLength=length,
        )
    results = {"best": fit.bestTune, "columns": fit.coefnames, "text": shown(fit)}
    results["fitted"] = None if "log" in formula else predict(fit)
    results["predicted"] = predict(fit, d[::-1])
    results |= {"raw": varImp(fit.finalModel), "scaled": varImp(fit).importance}
    results["ranking"] = shown(varImp(fit)) if results["scaled"].max(axis=1).is_unique else None
    if method != "none":
        results |= {"results": fit.results, "log": log.getvalue().splitlines()}
    if fit.levels:
        results["prob"] = predict(fit, d, type="prob")
    if fit.resample is not None:
        pred = fit.pred.sort_values("Resample", kind="stable")
        results |= {"pred": pred.pred, "rowIndex": pred.rowIndex}
        results["rows"] = np.concatenate(list(fit.control.index.values()))
        results["resample"] = fit.resample.sort_values("Resample", kind="stable").iloc[:, :-1]
        results["held_out_prob"] = pred[fit.levels] if probs else None
        results["confusion"] = shown(confusionMatrix(fit)) if fit.levels else None
    return results


def _train_case(name, d, method, number=3, seed=1, sample_kind="Rejection", **given):
    inputs = {"d": d, "formula": "y ~ .", "method": method, "number": number, "probs": False}
    inputs |= {"given": False, "mtry": [0], "length": 3, "ntree": 10, "importance": False}
    return Case(name, PREAMBLE + _polynomials() + _TRAIN, _train, inputs | given, seed, sample_kind)


def _untidy():
    """Text, an unused level, and an ordered factor."""
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"x": rng.rand(60), "s": rng.choice(["u", "v", "w"], 60)})
    table["f"] = labelled(rng.randint(1, 4, 60), 4)
    table["o"] = labelled(rng.randint(0, 4, 60), 4, ordered=True)
    return table.assign(y=table.x - table.o.cat.codes % 2 + rng.rand(60))


_BOSTON = load_dataset("Boston")
_IRIS = load_dataset("iris").rename(columns={"Species": "y"})
_SALES = load_dataset("Carseats").rename(columns={"Sales": "y"})
_URBAN = load_dataset("Carseats").rename(columns={"Urban": "y"})[:150]
_WIDE = pd.DataFrame(np.random.RandomState(0).rand(30, 25)).add_prefix("v").assign(y=range(30))
_RNG = np.random.RandomState(0)

FIXED = [
    _splits_case("splits-Boston", _BOSTON.medv),
    _splits_case("splits-negative-bins", _BOSTON.medv[:99] - 22.5, 11, 0.3, 3),
    _splits_case("splits-close-breaks", 1000 + _BOSTON.nox[:99], sample_kind="Rounding"),
    _splits_case("splits-numbers-as-classes", pd.Categorical(np.arange(40) % 12), k=4),
    _splits_case("splits-one-row-each", _BOSTON.medv[:8]),
    _splits_case("splits-zero-and-one", _BOSTON.chas[120:200]),
    _confusion_case("confusion-two", _RNG, 2, 80, 0.3),
    _confusion_case("confusion-second", _RNG, 2, 80, 0.3, positive=2, mode="everything"),
    _confusion_case("confusion-prevalence", _RNG, 2, 80, 0.3, shares=[0.2, 0.8]),
    _confusion_case("confusion-three", _RNG, 3, 90, 0.3, "a long name ", mode="prec_recall"),
    _confusion_case("confusion-wide", _RNG, 9, 900, 0.1, "a long name "),
    _train_case("iris", _IRIS, "cv", 5, ntree=50),
    _train_case("iris-tied-votes", _IRIS, "repeatedcv", ntree=2, importance=True, probs=True),
    _train_case("iris-oob", _IRIS, "oob", formula="", length=5),
    _train_case("iris-none", _IRIS, "none", length=1),
    _train_case("iris-none-probabilities", _IRIS, "none", length=1, probs=True),
    _train_case("rare-class", _IRIS[:101], "boot", 8, seed=2, length=1),
    _train_case("Carseats", _SALES, "boot", ntree=20),
    _train_case("Carseats-Rounding", _SALES[:99], "cv", sample_kind="Rounding", formula=""),
    _train_case("two-classes", _URBAN, "cv", importance=True, mtry=[5, 2, 5]),
    _train_case("untidy", _untidy(), "oob", importance=True),
    _train_case("expressions", _untidy(), "cv", formula="y ~ log(x) + factor(s) + f"),
    _train_case("given-rows", _untidy(), "boot", given=True),
    _train_case("wide", _WIDE, "cv", 2, length=4),
]


def _table(rng, rows, classes):
    """Return a table whose response varies, since R cannot cut a constant one into bins."""
    x, y = random_table(rng, rows, classes)
    return x, y if y.nunique() > 1 else x.spread.rename(None)


def _draw_train(rng, seeding):
    classes = rng.choice([0, 0, 2, 3])
    x, y = _table(rng, rng.randint(40, 90), classes)
    formula, method = (
        rng.choice(["y ~ .", ""]),
        rng.choice(["boot", "cv", "repeatedcv", "oob", "none"]),
    )
    for name, column in x.select_dtypes("category").items():
        if formula and column.cat.ordered:  # One of the sizes in _polynomials.
            x[name] = labelled(column.cat.codes % 5, 5, ordered=True)
    mtry = rng.permutation(x.shape[1])[: 1 if method == "none" else 2] + 1
    return _train_case(
        "",
        x.assign(y=y),
        str(method),
        int(rng.randint(2, 5)),
        formula=str(formula),
        probs=bool(classes and method != "oob" and rng.rand() < 0.5),
        mtry=mtry.tolist() if rng.rand() < 0.3 else [0],
        length=1 if method == "none" else int(rng.randint(1, 5)),
        ntree=int(rng.randint(20, 30) if method == "oob" else rng.randint(4, 12)),
        importance=bool(rng.rand() < 0.4),
        **seeding,
    )


def draw(rng):
    seeding = {"seed": int(rng.randint(2**31 - 1))}
    seeding["sample_kind"] = str(rng.choice(["Rejection", "Rounding"]))
    kind = rng.choice(["train", "splits", "confusion"], p=[0.4, 0.35, 0.25])
    if kind == "train":
        return _draw_train(rng, seeding)
    if kind == "splits":
        y = _table(rng, rng.randint(14, 120), rng.choice([0, 0, 2, 7]))[1]
        y = y if y.dtype == "category" else y - y.quantile(rng.rand())
        sizes = int(rng.randint(1, 4)), float(rng.randint(1, 10) / 10), int(rng.randint(2, 16))
        return _splits_case("", y, *sizes, **seeding)
    classes = rng.choice([2, 2, 3, 5])
    return _confusion_case(
        "",
        rng,
        classes,
        rng.choice([6, 30, 200]),
        rng.rand(),
        positive=int(rng.randint(1, 3)),
        mode=str(rng.choice(["sens_spec", "prec_recall", "everything"])),
        shares=(rng.dirichlet([5] * classes) * (rng.rand() < 0.3)).tolist(),
        exact=False,
    )
