"""ranger where chance plays no part: given bags, every column tried, and no tied splits.

Means and variances are summed in another order than in ranger, so they agree to rounding. No case
has missing values, where ranger 0.18 misses the best split. tests/engine checks those splits.
"""

import numpy as np
import pandas as pd

from pyrandomforest import factor, importance_pvalues, load_dataset, ranger, runif, treeInfo
from tests.cases.case import Case

_TREES = 4
_R = """
fit <- ranger::ranger(%s, d, num.trees = ncol(bags), mtry = function(p) p, keep.inbag = TRUE,
  inbag = lapply(seq_len(ncol(bags)), function(tree) bags[, tree]), importance = "impurity"%s)
info <- do.call(rbind, lapply(seq_len(ncol(bags)), ranger::treeInfo, object = fit))
printed <- capture.output(print(fit))
found <- list(names = info$splitvarName, left = info$leftChild, thresholds = info$splitval,
  leaves = if (ncol(info) > 8) info[-(1:7)] else info$prediction,
  importance = fit$variable.importance,
  nodes = predict(fit, new, type = "terminalNodes")$predictions,
  each = predict(fit, new, predict.all = TRUE)$predictions)
if (fit$treetype != "Classification") # R draws the winner of a tied vote.
  found <- c(found, list(oob = fit$predictions, error = fit$prediction.error, r2 = fit$r.squared,
    printed = printed[grep("^Type", printed):length(printed)],
    predicted = predict(fit, new, num.trees = 3, seed = 1)$predictions,
    infjack = predict(fit, new, type = "se")$se))
if (fit$treetype == "Regression")
  found$jack <- predict(fit, new, type = "se", se.method = "jack")$se
found
"""
_CLOSE = ("leaves", "importance", "each", "oob", "error", "r2", "predicted", "infjack", "jack")


def _table(rng, n_rows, n_classes):
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    table["g"] = factor(rng.choice(list("pqrstu"), n_rows))
    effect = table.g.map(dict(zip("pqrstu", [1, -1, 2, 0, -2, 0.5], strict=True))).astype(float)
    y = table.a + table.b * table.c + effect + rng.normal(size=n_rows)
    return table.assign(y=pd.qcut(y, n_classes, list("KLM"[:n_classes])) if n_classes else y)


def _in_r(value):
    if isinstance(value, list):
        return f"c({', '.join(map(_in_r, value))})"
    return str(value).upper() if isinstance(value, bool) else repr(value)


def _arguments_in_r(settings):
    return "".join(f", {key.replace('_', '.')} = {_in_r(each)}" for key, each in settings.items())


def _inputs(n_classes, replace=True):
    # At these sizes no split and no leaf's vote is tied.
    rng, n_rows = np.random.RandomState(1), 158 if n_classes > 2 else 300
    table = _table(rng, n_rows + 15, n_classes)
    bags = rng.poisson(1, (n_rows, _TREES)) if replace else rng.binomial(1, 0.6, (n_rows, _TREES))
    new = table[n_rows:].assign(**{"b:c": table.b * table.c})  # R needs the product given.
    return {"d": table[:n_rows], "new": new, "bags": bags.astype(float)}


def _case(name, n_classes=0, formula="y ~ .", replace=True, **settings):
    def python(d, new, bags):
        fit = ranger(
            formula,
            d,
            bags.shape[1],
            lambda p: p,
            "impurity",
            inbag=bags.T,
            keep_inbag=True,
            **settings,
        )
        info = pd.concat([treeInfo(fit, tree + 1) for tree in range(fit.num_trees)])
        found = {
            "names": info.splitvarName,
            "left": info.leftChild,
            "thresholds": info.splitval,
            "leaves": info.iloc[:, 7:] if info.shape[1] > 8 else info.prediction,
            "importance": fit.variable_importance,
            "nodes": fit.predict(new, type="terminalNodes").predictions,
            "each": fit.predict(new, predict_all=True).predictions,
        }
        if fit.treetype != "Classification":
            found |= {"oob": fit.predictions, "error": fit.prediction_error, "r2": fit.r_squared}
            found["printed"] = repr(fit).split("\n")[5:]
            found["predicted"] = fit.predict(new, num_trees=3, seed=1).predictions
            found["infjack"] = fit.predict(new, type="se").se
        if fit.treetype == "Regression":
            found["jack"] = fit.predict(new, type="se", se_method="jack").se
        return found

    code, inputs = _R % (formula, _arguments_in_r(settings)), _inputs(n_classes, replace)
    return Case(name, code, python, inputs, close=dict.fromkeys(_CLOSE, 1e-9))


# R orders the levels by all the rows that it is given, so each of its trees is given only its bag.
_ORDERED = """
list(each = sapply(seq_len(ncol(bags)), function(tree) {
  fit <- ranger::ranger(y ~ ., d[rep(seq_len(nrow(d)), bags[, tree]), ], num.trees = 1, mtry = 4,
    replace = FALSE, sample.fraction = 1, respect.unordered.factors = "order", seed = 1%s)
  as.matrix(predict(fit, d, seed = 1)$predictions)[, 1]
}))
"""


def _ordered_case(name, n_classes, **settings):
    def python(d, new, bags):
        how = {"inbag": bags.T, "respect_unordered_factors": "order", "seed": 1}
        fit = ranger("y ~ .", d, _TREES, 4, **how, **settings)
        each = fit.predict(d, predict_all=True, seed=1).predictions
        return {"each": each[:, 0] if n_classes else each}

    code = _ORDERED % _arguments_in_r(settings)
    return Case(name, code, python, _inputs(n_classes), close={"each": 1e-9})


_STREAM = """
fit <- function(...) ranger::ranger(medv ~ ., d, num.trees = 31, ...)
after <- function(done) { force(done); runif(1) }
f <- fit(keep.inbag = TRUE, importance = "permutation")
q <- fit(quantreg = TRUE)
list(draws = c(after(fit()), after(fit(seed = 5)), after(fit(seed = 0)),
  after(fit(importance = "impurity_corrected")), after(fit(quantreg = TRUE, seed = 2)),
  after(predict(f, d)), after(predict(f, d, seed = 3)), after(predict(f, d, type = "se")),
  after(predict(q, d, type = "quantiles", seed = 3)),
  after(ranger::importance_pvalues(f, "altmann", 2, medv ~ ., d))))
"""


def _stream(d):
    def fit(**settings):
        return ranger("medv ~ .", d, num_trees=31, **settings)

    f, q = fit(keep_inbag=True, importance="permutation"), fit(quantreg=True)
    steps = [
        fit,
        lambda: fit(seed=5),
        lambda: fit(seed=0),
        lambda: fit(importance="impurity_corrected"),
        lambda: fit(quantreg=True, seed=2),
        lambda: f.predict(d),
        lambda: f.predict(d, seed=3),
        lambda: f.predict(d, type="se"),
        lambda: q.predict(d, type="quantiles", seed=3),
        lambda: importance_pvalues(f, "altmann", 2, "medv ~ .", d),
    ]
    return {"draws": [(step(), runif(1))[1] for step in steps]}


FIXED = [
    _case("regression", min_node_size=80),
    _case("subsampled", replace=False, max_depth=3, min_node_size=20),
    _case("product", formula="y ~ a + b * c", min_node_size=60),
    _ordered_case("ordered-levels", 0, min_node_size=60),
    _ordered_case("ordered-shares", 2, probability=True, max_depth=2),
    _case("min-bucket", min_bucket=25),
    _case("two-classes", 2, max_depth=2),
    _case("three-classes", 3, max_depth=2),
    _case("class-weights", 3, max_depth=2, class_weights=[1.0, 2.3, 0.7]),
    _case("probability", 2, probability=True, max_depth=2),
    _case("weighted-shares", 3, probability=True, max_depth=2, class_weights=[1.0, 2.3, 0.7]),
    Case("stream", _STREAM, _stream, {"d": load_dataset("Boston")}),
]
