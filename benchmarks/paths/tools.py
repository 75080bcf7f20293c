"""Quantiles from large leaves, and `tree`, `boot`, `coords` and `outlier`."""

from functools import partial

import numpy as np

from benchmarks.measure import THREADS, measure, measure_r
from benchmarks.workloads import friedman, two_classes
from pyrandomforest import boot, cv_tree, outlier, randomForest, ranger, tree
from pyrandomforest.pROC import coords, roc


def _seconds(call):
    call()
    return measure(call, enough=0.5).seconds


def _quantiles(mostly_zero, **settings):
    x, y, _ = friedman(10_000)
    y = y.where(x.x3 > 0.8, 0) if mostly_zero else y
    given = {"x": x.iloc[:, :5], "y": y, "num_trees": 30, "num_threads": THREADS, **settings}

    def ours():
        fit = ranger(**given, quantreg=True)
        return fit.predict(given["x"], type="quantiles", num_threads=THREADS)

    arguments = ", ".join(f"{name.replace('_', '.')} = {name}" for name in given)
    code = f"""fit <- ranger({arguments}, quantreg = TRUE)
    predict(fit, x, type = "quantiles", num.threads = num_threads)$predictions[1]"""
    return _seconds(ours), "ranger", measure_r(code, "library(ranger)", **given).seconds


def _tree(rows, mindev):
    from sklearn.tree import DecisionTreeRegressor

    x, y, _ = friedman(rows)
    peer = DecisionTreeRegressor(min_samples_leaf=5, min_impurity_decrease=mindev * y.var())
    ours = partial(tree, "y ~ .", x.assign(y=y), mindev=mindev)
    return _seconds(ours), "scikit-learn", _seconds(partial(peer.fit, x, y))


def _cv_tree():
    x, y, _ = two_classes(3000, 10, 0)
    data = x.assign(y=y)
    setup = "library(tree); fit <- tree(y ~ ., data, model = TRUE)"
    theirs = measure_r("cv.tree(fit)$dev[1]", setup, data=data)
    return _seconds(partial(cv_tree, tree("y ~ .", data))), "tree", theirs.seconds


def _boot():
    y, strata = np.random.default_rng(1).random(1000), np.arange(1000) % 10
    ours = partial(boot, y, lambda y, rows: y[rows].mean(), 2000, strata=strata)
    code = "boot::boot(y, function(y, rows) mean(y[rows]), 2000, strata = strata)$t0"
    return _seconds(ours), "boot", measure_r(code, y=y, strata=strata).seconds


def _coords():
    scores, y = np.random.default_rng(1).random(300_000), np.arange(300_000) % 2
    setup = "curve <- pROC::roc(rep(0:1, 150000), runif(300000), quiet = TRUE)"
    theirs = measure_r('pROC::coords(curve, "best")$threshold[1]', setup)
    return _seconds(partial(coords, roc(y, scores, quiet=True), "best")), "pROC", theirs.seconds


def _outlier():
    x, y, _ = two_classes(2000, 5, 0)
    fit = randomForest(x, y, ntree=50, proximity=True)
    setup = "library(randomForest); fit <- randomForest(x, y, ntree = 50, proximity = TRUE)"
    theirs = measure_r("outlier(fit)[[1]]", setup, x=x, y=y)
    return _seconds(partial(outlier, fit)), "randomForest", theirs.seconds


CASES = {
    "Fit and predict quantiles, 80% of the responses 0": partial(_quantiles, True),
    "Fit and predict quantiles, trees of depth 3": partial(_quantiles, False, max_depth=3),
    "`tree`, 30,000 rows": partial(_tree, 30_000, 0.01),
    "`tree`, 5,000 rows, grown deep": partial(_tree, 5000, 1e-5),
    "`cv_tree`, 3,000 rows of two classes": _cv_tree,
    "`boot` of a mean within strata, 1,000 rows": _boot,
    "The best of `coords`, 300,000 rows": _coords,
    "`outlier`, 2,000 rows": _outlier,
}
