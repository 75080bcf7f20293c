"""Seeded ranger forests, which are R's bit for bit: bags, trees, errors and predictions.

Permutation importance is a difference of means that are summed in another order than ranger's, so
its error does not shrink with its size. It is compared after adding 1.
"""

import numpy as np
import pandas as pd

from pyrandomforest import (
    factor,
    importance_pvalues,
    load_dataset,
    ranger,
    train,
    trainControl,
    treeInfo,
)
from tests.cases.case import Case
from tests.cases.tables import equal_bins, labelled

# With more threads, ranger adds up its importances in another order.
_R = """
fit <- ranger::ranger(y ~ ., d, num.threads = 1, keep.inbag = %s%s)
permutes <- fit$importance.mode == "permutation"
info <- do.call(rbind, lapply(seq_len(fit$num.trees), ranger::treeInfo, object = fit))
list(bags = unlist(fit$inbag.counts), names = info$splitvarName, left = info$leftChild,
  thresholds = if (is.numeric(info$splitval)) info$splitval,
  oob = fit$predictions, error = fit$prediction.error, r2 = fit$r.squared,
  importance = if (!permutes) fit$variable.importance,
  permuted = if (permutes) 1 + c(fit$variable.importance, fit$variable.importance.local),
  nodes = predict(fit, new, type = "terminalNodes")$predictions,
  each = predict(fit, new, predict.all = TRUE)$predictions,
  predicted = predict(fit, new)$predictions,
  first = predict(fit, new, num.trees = 2, seed = 7)$predictions,
  quantiles = if (!is.null(fit$random.node.values))
    predict(fit, new, type = "quantiles", quantiles = c(0.07, 0.5, 0.9))$predictions)
"""


def _python(d, new, bags=None, **settings):
    inbag = None if bags is None else bags.T
    fit = ranger("y ~ .", d, keep_inbag="quantreg" not in settings, inbag=inbag, **settings)
    info = pd.concat([treeInfo(fit, tree + 1) for tree in range(fit.num_trees)])
    found = {
        "bags": None if fit.inbag_counts is None else fit.inbag_counts.T,
        "names": info.splitvarName,
        "left": info.leftChild,
        "thresholds": info.splitval if info.splitval.dtype == float else None,
        "oob": fit.predictions,
        "error": fit.prediction_error,
        "r2": fit.r_squared,
        "importance": fit.variable_importance,
        "nodes": fit.predict(new, type="terminalNodes").predictions,
        "each": fit.predict(new, predict_all=True).predictions,
        "predicted": fit.predict(new).predictions,
        "first": fit.predict(new, num_trees=2, seed=7).predictions,
    }
    if fit.importance_mode == "permutation":
        local = fit.variable_importance_local
        local = [] if local is None else local.to_numpy().ravel("F")
        found["permuted"] = 1 + np.append(found.pop("importance"), local)
    if "quantreg" in settings:
        quantiles = fit.predict(new, type="quantiles", quantiles=[0.07, 0.5, 0.9])
        found["quantiles"] = quantiles.predictions
    return found


def _case(name, d, new, r_seed=1, **settings):
    written = "".join(f", {key.replace('_', '.')} = {key}" for key in settings if key != "bags")
    if "bags" in settings:
        written += ", inbag = lapply(seq_len(ncol(bags)), function(tree) bags[, tree])"
    code = _R % (str("quantreg" not in settings).upper(), written)
    inputs = {"d": d, "new": new, **settings}
    return Case(name, code, _python, inputs, r_seed, close={"permuted": 1e-11})


def random_table(rng, n_rows, n_classes):
    """Columns of several kinds, with many ties, and a response that the first two explain."""
    makers = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.normal(size=n_rows).round(1),
        lambda: rng.randint(0, rng.choice([2, 5, 40]), n_rows) * 1.0,
        lambda: factor(rng.choice(list("pqrstu")[: rng.randint(2, 7)], n_rows)),
    ]
    kinds = [0, 2, *rng.randint(0, rng.choice([3, 4]), rng.choice([2, 5, 11, 38]))]
    x = pd.DataFrame({f"x{place}": makers[kind]() for place, kind in enumerate(kinds)})
    y = x.x0 + x.x1 / (1 + x.x1.max()) + rng.normal(size=n_rows)
    if not n_classes:
        return x.assign(y=y.round(rng.choice([0, 1, 12])))
    return x.assign(y=labelled(equal_bins(y.to_numpy(), n_classes), n_classes))


def random_sampling(rng, n_rows, n_classes, n_trees):
    way = rng.choice(["plain", "share", "weights", "classes", "given"], p=[0.3, 0.2, 0.2, 0.2, 0.1])
    if way == "given":
        return {"bags": rng.poisson(0.9, (n_rows, n_trees)) * 1.0}
    settings = {"replace": bool(rng.rand() < 0.6)}
    if way == "share":
        settings["sample_fraction"] = rng.uniform(0.2, 0.9)
    elif way == "weights":
        settings["case_weights"] = rng.choice([0.2, 1, 1.5, 3], n_rows)
    elif way == "classes" and n_classes:
        settings["sample_fraction"] = rng.uniform(0.3, 0.6, n_classes) / n_classes
    return settings


def random_splitting(rng, n_columns, n_classes):
    options = {
        "mtry": rng.randint(1, min(n_columns - 1, 12)),
        "min_node_size": rng.choice([1, 3, 20]),
        "min_bucket": rng.choice([2, 5]),
        "max_depth": rng.choice([1, 3, 6]),
        "respect_unordered_factors": rng.choice(
            ["ignore", "partition", "order"][: 3 - (n_classes > 2)]
        ),
    }
    settings = {key: value for key, value in options.items() if rng.rand() < 0.4}
    if rng.rand() < 0.3:
        settings |= {"splitrule": "extratrees", "num_random_splits": rng.choice([1, 1, 4])}
    elif n_classes:  # There ranger's own splits are wrong.
        settings.pop("min_bucket", None)
    if rng.rand() < 0.15:
        settings["split_select_weights"] = rng.uniform(0.1, 1, n_columns)
    if rng.rand() < 0.2:
        settings["always_split_variables"] = ["x2", "x0"]
    if n_classes and rng.rand() < 0.25:
        settings["class_weights"] = rng.choice([0.3, 1, 2.1], n_classes)
    return settings


def draw(rng):
    n_rows, n_classes = rng.choice([190, 260, 700]), rng.choice([0, 0, 0, 2, 2, 3, 5, 16])
    table, n_trees = random_table(rng, n_rows + 25, n_classes), rng.randint(3, 13)
    settings = random_sampling(rng, n_rows, n_classes, n_trees)
    settings |= random_splitting(rng, table.shape[1] - 1, n_classes)
    can_correct = not {"bags", "always_split_variables"} & set(settings)
    kinds = ["none", "impurity", "permutation", *["impurity_corrected"] * can_correct]
    settings["importance"] = rng.choice(kinds)
    if settings["importance"] == "permutation":
        option = rng.choice(["scale_permutation_importance", "local_importance"])
        # ranger's local importance is wrong where a tree predicts a number exactly.
        settings[option] = bool(rng.rand() < 0.6 and (n_classes or table.y.is_unique))
    if n_classes:
        settings["probability"] = bool(rng.rand() < 0.4)
    elif rng.rand() < 0.3 and not {"bags", "case_weights"} & set(settings):
        settings["quantreg"] = True
    if rng.rand() < 0.5:
        settings["seed"] = rng.randint(1, 2**31 - 1)
    d, new = table[:n_rows], table[n_rows:]
    return _case("", d, new, rng.randint(10**6), num_trees=n_trees, **settings)


_TRAIN = """
fit <- caret::train(y ~ ., d, method = "ranger", num.trees = 6, num.threads = 1, tuneLength = 2,
  trControl = caret::trainControl("cv", 3, classProbs = probabilities))
list(figures = fit$results[[4]], best = fit$bestTune$mtry, predicted = predict(fit, d))
"""


def _train(d, probabilities):
    control = trainControl("cv", 3, classProbs=probabilities)
    fit = train("y ~ .", d, method="ranger", num_trees=6, tuneLength=2, trControl=control)
    return {
        "figures": fit.results.iloc[:, 3],
        "best": fit.bestTune["mtry"],
        "predicted": fit.predict(d),
    }


_ORDERED = """
fit <- caret::train(d[-1], d$Sales, method = "ranger", num.trees = 6, tuneLength = 2,
  respect.unordered.factors = "order", trControl = caret::trainControl("cv", 2))
list(figures = fit$results$RMSE, predicted = predict(fit, d[-1]))
"""


def _train_ordered(d):
    x, how = d.drop(columns="Sales"), {"num_trees": 6, "respect_unordered_factors": "order"}
    fit = train(x, d.Sales, method="ranger", tuneLength=2, trControl=trainControl("cv", 2), **how)
    return {"figures": fit.results.RMSE, "predicted": fit.predict(x)}


_LATER = """
fit <- ranger::ranger(y ~ ., d, num.trees = 40, importance = "permutation", keep.inbag = TRUE)
list(infjack = predict(fit, d[1:15, ], type = "se")$se,
  jack = predict(fit, d[1:40, ], type = "se", se.method = "jack")$se,
  pvalues = ranger::importance_pvalues(fit, "altmann", 9, y ~ ., d)[, "pvalue"])
"""


def _later(d):
    fit = ranger("y ~ .", d, 40, importance="permutation", keep_inbag=True)
    return {
        "infjack": fit.predict(d[:15], type="se").se,
        "jack": fit.predict(d[:40], type="se", se_method="jack").se,
        "pvalues": importance_pvalues(fit, "altmann", 9, "y ~ .", d).pvalue,
    }


_BOSTON = load_dataset("Boston").rename(columns={"medv": "y"})
_CARSEATS = load_dataset("Carseats").rename(columns={"ShelveLoc": "y"})

FIXED = [
    _case("Boston", _BOSTON, _BOSTON[::20], num_trees=20, importance="permutation"),
    _case("Carseats", _CARSEATS, _CARSEATS[::9], num_trees=20, seed=42),
    _case(
        "equal-weights", _BOSTON, _BOSTON[:9], num_trees=3, replace=False, case_weights=[2] * 506
    ),
    # R's standard errors come from matrix products, whose rounding depends on its BLAS.
    Case("later", _LATER, _later, {"d": _BOSTON[:150]}, close={"infjack": 1e-9, "jack": 1e-9}),
    Case("train-numbers", _TRAIN, _train, {"d": _BOSTON, "probabilities": False}),
    Case("train-ordered", _ORDERED, _train_ordered, {"d": _CARSEATS}),
    Case("train-votes", _TRAIN, _train, {"d": _CARSEATS, "probabilities": False}),
    Case("train-shares", _TRAIN, _train, {"d": _CARSEATS, "probabilities": True}),
]
LIVE, RECORDED = 300, 40
