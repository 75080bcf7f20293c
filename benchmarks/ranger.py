"""The benchmark of ranger(): each kind of forest against R's, and quantiles against Python's."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import THREADS, measure, measure_r
from benchmarks.workloads import WORKLOADS, california, letters, two_classes
from pyrandomforest import ranger

QUANTILES = [0.05, 0.5, 0.95]


def _with_gaps():
    work = california()
    return work._replace(x=work.x.mask(np.random.default_rng(1).random(work.x.shape) < 0.1))


KINDS = {
    "regression": (california, {}),
    "classification": (letters, {}),
    "probability": (letters, {"probability": True}),
    "two-class probability": (partial(two_classes, 30_000, 28, 20), {"probability": True}),
    "extratrees": (california, {"splitrule": "extratrees"}),
    "missing values": (_with_gaps, {}),
    "quantreg": (california, {"quantreg": True}),
    "permutation": (california, {"importance": "permutation"}),
    "impurity_corrected": (california, {"importance": "impurity_corrected"}),
}


def _fit_seconds(work, settings):
    given = {"x": work.x, "y": work.y, "num_threads": THREADS, **settings}
    ranger(**given, num_trees=2)
    ours = measure(partial(ranger, **given, num_trees=work.ntree))
    arguments = ", ".join(f"{name.replace('_', '.')} = {name}" for name in given)
    code = f"ranger::ranger({arguments}, num.trees = {work.ntree})$prediction.error"
    return ours.seconds, measure_r(code, 'loadNamespace("ranger")', **given).seconds


def _quantile_seconds():
    from quantile_forest import RandomForestQuantileRegressor

    x, y, n_trees = california()
    new = np.random.default_rng(1).random(len(y)) < 0.2

    def ours(n_trees=n_trees):
        fit = ranger(x=x[~new], y=y[~new], num_trees=n_trees, quantreg=True, num_threads=THREADS)
        return fit.predict(x[new], type="quantiles", quantiles=QUANTILES, num_threads=THREADS)

    def theirs():
        model = RandomForestQuantileRegressor(
            n_trees, max_features="sqrt", min_samples_split=6, n_jobs=THREADS
        )
        return model.fit(x[~new], y[~new]).predict(x[new], quantiles=QUANTILES)

    ours(2)
    return measure(ours).seconds, measure(theirs).seconds


def _table(seconds, other):
    table = pd.DataFrame(seconds, ["ours", other]).T
    return table.assign(**{f"{other} / ours": table[other] / table.ours})


def ranger_forests():
    fits = {name: _fit_seconds(work(), settings) for name, (work, settings) in KINDS.items()}
    yield "Seconds to fit with ranger's defaults", _table(fits, "ranger")
    quantiles = _table({"California": _quantile_seconds()}, "quantile-forest")
    yield "Seconds to fit, and predict three quantiles of a fifth of the rows", quantiles


def ranger_digits():
    """Both programs grow the very same forests, with a fifth of each workload's trees."""
    works = ((name, make()) for name, make in WORKLOADS.items())
    fits = {
        name: _fit_seconds(work._replace(ntree=work.ntree // 5), {"seed": 1})
        for name, work in works
    }
    table = _table(fits, "ranger")
    table.loc["geometric mean", "ranger / ours"] = np.exp(np.log(table["ranger / ours"]).mean())
    yield "Seconds to fit with ranger's digits", table
