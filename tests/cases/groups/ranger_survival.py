"""Seeded survival forests, which are R's bit for bit: trees, curves, errors and importances."""

import numpy as np
import pandas as pd

from pyrandomforest import load_dataset, ranger, timepoints, treeInfo
from tests.cases.case import Case
from tests.cases.groups.ranger_stream import random_sampling, random_splitting, random_table

# R gives a row that is never out of bag a curve without events, and counts it in the error. Its
# local importance is NaN for a censored row that some tree can compare with no other row.
_R = """
fit <- ranger::ranger(survival::Surv(time, status) ~ ., d, num.threads = 1, keep.inbag = TRUE%s)
permutes <- fit$importance.mode == "permutation"
scored <- Reduce(`+`, lapply(fit$inbag.counts, `==`, 0)) > 0
info <- do.call(rbind, lapply(seq_len(fit$num.trees), ranger::treeInfo, object = fit))
predicted <- predict(fit, new)
event <- d$status == max(d$status)
list(names = info$splitvarName, left = info$leftChild, times = ranger::timepoints(fit),
  thresholds = if (is.numeric(info$splitval)) info$splitval,
  oob = fit$chf[scored, , drop = FALSE], error = if (all(scored)) fit$prediction.error,
  importance = if (!permutes) fit$variable.importance,
  permuted = if (permutes) 1 + c(fit$variable.importance, fit$variable.importance.local[event, ]),
  chf = predicted$chf, survival = predicted$survival,
  each = predict(fit, new[1:2, ], predict.all = TRUE)$chf)
"""


def _python(d, new, bags=None, **settings):
    fit = ranger("Surv(time, status) ~ .", d, inbag=None if bags is None else bags.T, **settings)
    info = pd.concat([treeInfo(fit, tree + 1) for tree in range(fit.num_trees)])
    predicted = fit.predict(new)
    found = {
        "names": info.splitvarName,
        "left": info.leftChild,
        "times": timepoints(fit),
        "thresholds": info.splitval if info.splitval.dtype == float else None,
        "oob": fit.chf.dropna(),
        "error": None if fit.risk.isna().any() else fit.prediction_error,
        "importance": fit.variable_importance,
        "chf": predicted.chf,
        "survival": predicted.survival,
        "each": fit.predict(new[:2], predict_all=True).chf.ravel("F"),
    }
    if fit.importance_mode == "permutation":
        local = fit.variable_importance_local
        local = [] if local is None else local[d.status == d.status.max()].to_numpy().ravel("F")
        found["permuted"] = 1 + np.append(found.pop("importance"), local)
    return found


def _case(name, d, new, r_seed=1, **settings):
    written = "".join(f", {key.replace('_', '.')} = {key}" for key in settings if key != "bags")
    if "bags" in settings:
        written += ", inbag = lapply(seq_len(ncol(bags)), function(tree) bags[, tree])"
    inputs, close = {"d": d, "new": new, **settings}, {"permuted": 1e-11, "survival": 1e-15}
    return Case(name, _R % written, _python, inputs, r_seed, close=close)


def draw(rng):
    n_rows, n_trees = rng.choice([60, 190, 400]), rng.choice([3, 8, 30])
    table = random_table(rng, n_rows + 10, 0)
    times = rng.exponential(10 * np.exp(-table.pop("y") / 2)).round(rng.choice([-1, 0, 1, 9]))
    table = table.assign(
        time=times, status=(rng.rand(len(table)) < rng.choice([0.3, 0.7, 0.95])) * 1
    )
    settings = random_sampling(rng, n_rows, 0, n_trees)
    settings |= random_splitting(rng, table.shape[1] - 2, 0)
    if settings.get("respect_unordered_factors") == "order":
        del settings["respect_unordered_factors"]
    can_correct = not {"bags", "always_split_variables"} & set(settings)
    kinds = ["none", "impurity", "permutation", *["impurity_corrected"] * can_correct]
    settings["importance"] = rng.choice(kinds)
    if settings["importance"] == "permutation":
        settings[rng.choice(["scale_permutation_importance", "local_importance"])] = True
    if rng.rand() < 0.3:
        settings["time_interest"] = rng.choice([2, 7, 40])
    elif rng.rand() < 0.2:
        settings["time_interest"] = [0.5, 3, 8, 20, times.max()]
    if rng.rand() < 0.5:
        settings["seed"] = rng.randint(1, 2**31 - 1)
    d, new = table[:n_rows], table[n_rows:]
    return _case("", d, new, rng.randint(10**6), num_trees=n_trees, **settings)


_VETERAN = load_dataset("veteran")

FIXED = [
    _case("veteran", _VETERAN, _VETERAN[::20], num_trees=30, importance="permutation"),
    _case("one-and-two", _VETERAN.assign(status=_VETERAN.status + 1), _VETERAN[:3], num_trees=30),
]
LIVE, RECORDED = 150, 15
