"""Settings that change the split search: leaf sizes, random splits, many levels, a low depth."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

from benchmarks.measure import THREADS, measure
from benchmarks.programs import as_array
from benchmarks.workloads import Workload, california, friedman, letters
from pyrandomforest import factor, ranger

PEERS = {"oneDAL": "sklearnex", "scikit-learn": "sklearn"}


def many_levels(rows=20_000, n_classes=20):
    """Six factors of 50 levels and two numbers, of which three columns decide the class."""
    rng = np.random.default_rng(1)
    codes, numbers = rng.integers(50, size=(6, rows)), rng.normal(size=(2, rows))
    effects = rng.normal(size=(2, 50, n_classes))
    scores = effects[0, codes[0]] + effects[1, codes[1]] + rng.normal(size=(rows, n_classes))
    scores += np.outer(numbers[0], rng.normal(size=n_classes))
    x = pd.DataFrame(dict(enumerate([*map(pd.Categorical, codes), *numbers]))).add_prefix("x")
    return Workload(x, factor(pd.Series(scores.argmax(axis=1))), 30)


def _compared(make, peers=PEERS, oob=True, min_bucket=1, max_depth=None, splitrule=None):
    work = make()
    shared = {"max_depth": max_depth, "random_state": 1}
    own = {"mtry": work.mtry, "min_bucket": min_bucket, "splitrule": splitrule, "oob_error": oob}
    ours = partial(ranger, x=work.x, y=work.y, num_threads=THREADS, **shared, **own)
    ours(num_trees=2)
    kind = "ExtraTrees" if splitrule else "RandomForest"
    kind += "Classifier" if work.classifies else "Regressor"
    x, seconds = as_array(work.x), {}
    for peer in peers:
        model = getattr(import_module(f"{PEERS[peer]}.ensemble"), kind)(
            work.ntree,
            max_features=work.mtry,
            min_samples_split=2 if work.classifies else 6,
            min_samples_leaf=min_bucket,
            bootstrap=True,
            oob_score=oob,
            n_jobs=THREADS,
            **shared,
        )
        seconds[peer] = measure(partial(model.fit, x, work.numeric_y), 3, 2).seconds
    best = min(seconds, key=seconds.get)
    return measure(partial(ours, num_trees=work.ntree), 3, 2).seconds, best, seconds[best]


CASES = {
    **{
        f"California, min_bucket={size}": partial(_compared, california, min_bucket=size)
        for size in (2, 20, 200)
    },
    "letters, min_bucket=20": partial(_compared, letters, min_bucket=20),
    "California, extratrees": partial(_compared, california, splitrule="extratrees"),
    "letters, extratrees": partial(_compared, letters, splitrule="extratrees"),
    "20 classes, with factors of 50 levels": partial(_compared, many_levels),
    "Friedman, a million rows, depth 6, no out-of-bag error": partial(
        _compared, partial(friedman, 1_000_000), ["oneDAL"], oob=False, max_depth=6
    ),
}
