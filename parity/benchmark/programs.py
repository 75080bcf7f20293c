"""Each program's forest, with R's default mtry and nodesize and the out-of-bag error computed."""

import math
from functools import partial
from importlib import import_module

import numpy as np

from parity.benchmark.measure import THREADS, apart, measure, measure_r
from pyrandomforest import randomForest, set_seed


def _mtry(work):
    width = work.x.shape[1]
    return math.isqrt(width) if work.classifies else max(1, width // 3)


class Ours:
    def __init__(self, **settings):
        self.settings = {"random_state": 1, "n_jobs": THREADS, **settings}

    def table(self, x):
        return x

    def fit(self, work):
        set_seed(1)
        self.model = rf = randomForest(work.x, work.y, ntree=work.ntree, **self.settings)
        return rf.err_rate.OOB.iloc[-1] if work.classifies else rf.mse[-1]

    def predict(self, x):
        return self.model.predict(x, n_jobs=THREADS)


class ScikitLearn:
    def __init__(self, package):
        self.package = package

    def table(self, x):
        """Give it what it is fastest on: an array row by row, with factors as their codes."""
        x = x.assign(**{name: x[name].cat.codes for name in x.select_dtypes("category")})
        return np.ascontiguousarray(x, float)

    def fit(self, work):
        ensemble = import_module(f"{self.package}.ensemble")
        kind = (
            ensemble.RandomForestClassifier if work.classifies else ensemble.RandomForestRegressor
        )
        self.model = kind(
            work.ntree,
            max_features=_mtry(work),
            min_samples_split=2 if work.classifies else 6,
            oob_score=True,
            n_jobs=THREADS,
            random_state=1,
        ).fit(work.x, work.y.cat.codes if work.classifies else work.y)
        return (1 - self.model.oob_score_) * (1 if work.classifies else np.var(work.y))

    def predict(self, x):
        return self.model.predict(x)


class Ydf:
    def table(self, x):
        factors = x.select_dtypes("category")
        words = {name: "level " + x[name].astype(str) for name in factors}
        return x.astype({name: float for name in x if name not in words}).assign(**words)

    def fit(self, work):
        import ydf

        ydf.verbose(0)
        self.model = ydf.RandomForestLearner(
            label="response",
            task=ydf.Task.CLASSIFICATION if work.classifies else ydf.Task.REGRESSION,
            num_trees=work.ntree,
            num_candidate_attributes=_mtry(work),
            max_depth=-1,
            min_examples=1 if work.classifies else 3,  # A leaf's size: six rows can be split.
            num_threads=THREADS,
        ).train(work.x.join(work.y.astype(str if work.classifies else float).rename("response")))
        score = self.model.self_evaluation()
        return 1 - score.accuracy if work.classifies else score.rmse**2

    def predict(self, x):
        return self.model.predict(x, num_threads=THREADS)


IN_PYTHON = {
    "parallel": Ours,
    "set_seed": partial(Ours, random_state=None),
    "oneDAL": partial(ScikitLearn, "sklearnex"),
    "scikit-learn": partial(ScikitLearn, "sklearn"),
    "ydf": Ydf,
}

# How each fits, its error, and how it predicts.
IN_R = {
    "ranger": (
        f"ranger::ranger(x = x, y = y, num.trees = ntree, mtry = mtry, num.threads = {THREADS})",
        "rf$prediction.error",
        f"predict(rf, newdata, num.threads = {THREADS})",
    ),
    "R": (
        "randomForest(x, y, ntree = ntree)",
        "if (is.factor(y)) rf$err.rate[ntree, 1] else rf$mse[ntree]",
        "predict(rf, newdata)",
    ),
}

PEERS = ["oneDAL", "scikit-learn", "ydf", "ranger", "R"]


def _fit(name, work):
    program = IN_PYTHON[name]()
    work = work._replace(x=program.table(work.x))
    program.fit(work.head(600, 2))  # Loads and compiles what the fit needs.

    def fit():
        program.model = None
        return program.fit(work)

    return measure(fit)


def _predict(name, work, newdata, runs):
    program = IN_PYTHON[name]()
    if len(newdata) > 1:  # One row is timed as a DataFrame, which is how a service gets it.
        work, newdata = work._replace(x=program.table(work.x)), program.table(newdata)
    program.fit(work)
    program.predict(newdata)
    return measure(lambda: len(program.predict(newdata)), runs)


def time_fit(name, work):
    if name in IN_PYTHON:
        return apart(_fit, name, work)
    fit, error, _ = IN_R[name]
    setup = 'loadNamespace("ranger")'
    return measure_r(
        f"set.seed(1); rf <- {fit}; {error}", setup, mtry=_mtry(work), **work._asdict()
    )


def time_predict(name, work, newdata, runs=7):
    if name in IN_PYTHON:
        return apart(_predict, name, work, newdata, runs)
    fit, _, predict = IN_R[name]
    inputs = {"mtry": _mtry(work), "newdata": newdata, **work._asdict()}
    return measure_r(f"{predict}; 0", f"rf <- {fit}", **inputs)
