"""The forms that a table can take: one row, a sparse matrix and float32."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble

from benchmarks.measure import THREADS, measure
from pyrandomforest import predict
from pyrandomforest.sklearn import RandomForestClassifier

PEER, N_CALLS = "scikit-learn", 20


def _models(n_trees, n_jobs=THREADS):
    options = {"random_state": 1, "n_jobs": n_jobs}
    return (
        RandomForestClassifier(n_trees, **options),
        ensemble.RandomForestClassifier(n_trees, **options),
    )


def _dense(n_rows, dtype=np.float64):
    x = np.random.default_rng(1).standard_normal((n_rows, 20), dtype)
    return x, x[:, 0] + x[:, 1] * x[:, 2] > 0


@cache
def _sparse():
    x = sparse.random(5_000, 20_000, 0.002, "csr", random_state=np.random.default_rng(1))
    return x, x @ np.random.default_rng(2).normal(size=x.shape[1]) > 0


def _compared(ours, theirs, runs=3):
    ours()
    return measure(ours, runs).seconds, PEER, measure(theirs, runs, enough=2).seconds


def _one_row(form):
    x, y = _dense(2_000)
    x = x if form == "array" else pd.DataFrame(x).add_prefix("x")
    ours, theirs = (model.fit(x, y) for model in _models(100, 1))  # Threads only slow the peer.
    row = x[:1]
    own = partial(ours.predict, row)
    if form == "dict":
        own = partial(predict, ours.forest_, row.iloc[0].to_dict())
    seconds, peer, others = _compared(
        lambda: [own() for _ in range(N_CALLS)],
        lambda: [theirs.predict(row) for _ in range(N_CALLS)],
    )
    return seconds / N_CALLS, peer, others / N_CALLS


def _fit(data, n_trees):
    x, y = data()
    return _compared(*(partial(model.fit, x, y) for model in _models(n_trees)), runs=2)


def _predict_sparse():
    x, y = _sparse()
    return _compared(*(partial(model.fit(x, y).predict, x) for model in _models(10)))


CASES = {
    "Predict one row of an array, 100 trees": partial(_one_row, "array"),
    "Predict one row of a DataFrame, 100 trees": partial(_one_row, "frame"),
    "Predict one row from a dict, 100 trees": partial(_one_row, "dict"),
    "Fit a sparse 5,000 x 20,000 matrix, 10 trees": partial(_fit, _sparse, 10),
    "Predict a sparse 5,000 x 20,000 matrix, 10 trees": _predict_sparse,
    "Fit a float32 table of 250,000 x 20, 2 trees": partial(
        _fit, partial(_dense, 250_000, np.float32), 2
    ),
}
