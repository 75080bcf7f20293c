"""The forests that run in Python, with R's default mtry and nodesize and the out-of-bag error."""

from importlib import import_module

import numpy as np
from scipy import sparse

from benchmarks.measure import THREADS
from pyrandomforest import randomForest, set_seed


class Program:
    """A forest. `fit(work)` returns its out-of-bag error, and `predict(x)` takes a `table(x)`."""

    pid = "self"
    """The process that does the work."""

    fewest_trees = THREADS
    """The smallest forest that keeps its threads as busy as a large one does."""

    def table(self, x):
        """Return the predictors in the form on which the program is fastest."""
        return x

    def load(self, work):
        """Get ready for a fit, outside its time: drop the last forest, and take the data."""
        self.model = None


def as_array(x, dtype=float):
    """Return an array that is ordered row by row, with factors as their codes."""
    x = x.assign(**{name: x[name].cat.codes for name in x.select_dtypes("category")})
    return np.ascontiguousarray(x, dtype)


def sparse_if_mostly_zeros(array, kind):
    return kind(array) if np.count_nonzero(array) < array.size / 10 else array


class Ours(Program):
    def __init__(self, **settings):
        self.settings = {"random_state": 1, "n_jobs": THREADS, **settings}

    def fit(self, work):
        set_seed(1)
        self.model = rf = randomForest(work.x, work.y, ntree=work.ntree, **self.settings)
        return rf.err_rate.OOB.iloc[-1] if work.classifies else rf.mse[-1]

    def predict(self, x):
        return self.model.predict(x, n_jobs=THREADS)


class ScikitLearn(Program):
    def __init__(self, package):
        self.package = package

    def table(self, x):
        if self.package == "sklearn":
            return sparse_if_mostly_zeros(as_array(x), sparse.csc_matrix)
        return as_array(x)

    def fit(self, work):
        ensemble = import_module(f"{self.package}.ensemble")
        kind = (
            ensemble.RandomForestClassifier if work.classifies else ensemble.RandomForestRegressor
        )
        self.model = kind(
            work.ntree,
            max_features=work.mtry,
            min_samples_split=2 if work.classifies else 6,
            oob_score=True,
            n_jobs=THREADS,
            random_state=1,
        ).fit(work.x, work.numeric_y)
        return (1 - self.model.oob_score_) * (1 if work.classifies else np.var(work.y))

    def predict(self, x):
        return self.model.predict(x)


class Ydf(Program):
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
            num_candidate_attributes=work.mtry,
            max_depth=-1,
            min_examples=1 if work.classifies else 3,  # A leaf's size: six rows can be split.
            num_threads=THREADS,
        ).train(work.x.join(work.y.astype(str if work.classifies else float).rename("response")))
        score = self.model.self_evaluation()
        return 1 - score.accuracy if work.classifies else score.rmse**2

    def predict(self, x):
        return self.model.predict(x, num_threads=THREADS)
