"""What `train` gains from running its fits side by side."""

import time

import pandas as pd

from benchmarks.measure import MAX_RUNS, THREADS
from pyrandomforest import caret, load_dataset, set_seed

_CALLS = {
    "rf after set_seed, Boston": (1, "medv ~ .", "Boston", {"ntree": 200}),
    "rf after set_seed, iris": (1, "Species ~ .", "iris", {}),
    "rf unseeded, Boston": (None, "medv ~ .", "Boston", {"ntree": 200}),
    "gbm after set_seed, Boston": (1, "medv ~ .", "Boston", {"method": "gbm"}),
}


def _seconds(seed, formula, name, settings, n_jobs):
    data, control = load_dataset(name), caret.trainControl("cv")
    set_seed(seed)
    start = time.perf_counter()
    caret.train(formula, data, trControl=control, n_jobs=n_jobs, **settings)
    return time.perf_counter() - start


def tuning():
    ratios = {}
    for title, call in _CALLS.items():
        rounds = [[_seconds(*call, n_jobs) for n_jobs in (1, THREADS)] for _ in range(MAX_RUNS)]
        one, two = pd.DataFrame(rounds).min()
        ratios[title] = {"one thread / two": one / two}
    set_seed(None)
    yield "Ten-fold tuning with train", pd.DataFrame(ratios).T
