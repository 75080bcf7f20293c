"""The benchmark of survival forests, against ranger and scikit-survival."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import THREADS, apart, measure, measure_r
from pyrandomforest import Surv, ranger


def _simulated(n_rows, digits):
    """Twenty columns, of which five set the hazard. About a third of the rows are censored.

    The columns have two decimals, since ranger would take many minutes over distinct values.
    """
    rng = np.random.default_rng(n_rows)
    x = pd.DataFrame(rng.normal(size=(n_rows, 20)).round(2)).add_prefix("x")
    hazard = np.exp(x.x0 + x.x1 * x.x2 / 2 + np.abs(x.x3) - (x.x4 > 0))
    event, end = rng.exponential(300 / hazard), rng.uniform(0, 1000, n_rows)
    return x, np.minimum(event, end).round(digits), event < end


def _flchain():
    from sksurv.datasets import load_flchain

    x, y = load_flchain()
    x = x.drop(columns="chapter").astype({"sample.yr": int, "flc.grp": int})  # A cause of death.
    x = pd.get_dummies(x, drop_first=True, dtype=float)
    return x.fillna(x.median()), pd.Series(y["futime"]), pd.Series(y["death"])


TABLES = {
    "3,000 rows, all times distinct": (partial(_simulated, 3_000, 9), 20),
    "flchain, 7,874 rows": (_flchain, 20),
    "15,000 rows, times in days": (partial(_simulated, 15_000, 0), 4),
    "50,000 rows, times in days": (partial(_simulated, 50_000, 0), 2),
}


def _split(make):
    x, time, status = make()
    new = np.random.default_rng(1).random(len(x)) < 0.2
    return [(x[rows], time[rows], status[rows]) for rows in (~new, new)]


def _concordance(time, status, risks):
    from sksurv.metrics import concordance_index_censored

    return concordance_index_censored(status, time, risks)[0]


def _ours(make, n_trees, seeding):
    (x, time, status), (new, *truth) = _split(make)
    fit = partial(ranger, x=x, y=Surv(time, status), num_threads=THREADS, verbose=False, **seeding)
    fit(num_trees=2)
    reading = measure(lambda: (own := fit(num_trees=n_trees), own.prediction_error))
    risks = reading.result[0].predict(new, type="risk").predictions
    return reading._replace(result=_concordance(*truth, risks))


def _scikit_survival(make, n_trees):
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    (x, time, status), (new, *truth) = _split(make)
    model = RandomSurvivalForest(n_trees, n_jobs=THREADS, random_state=1)
    reading = measure(partial(model.fit, x, Surv.from_arrays(status, time)))
    return reading._replace(result=_concordance(*truth, model.predict(new)))


def survival():
    readings = {}
    for name, (make, n_trees) in TABLES.items():
        x, time, status = _split(make)[0]
        arguments = f"num.trees = {n_trees}, num.threads = {THREADS}, seed = 1, verbose = FALSE"
        code = f"ranger::ranger(x = x, y = survival::Surv(time, status), {arguments})$num.trees"
        setup = 'loadNamespace("ranger"); loadNamespace("survival")'
        seeded = apart(_ours, make, n_trees, {"seed": 1})
        in_r = measure_r(code, setup, x=x, time=time, status=status * 1.0)
        readings[name] = {
            "parallel": apart(_ours, make, n_trees, {"random_state": 1}),
            "seed=1": seeded,
            "ranger": in_r._replace(result=seeded.result),  # It is the very same forest.
            "scikit-survival": apart(_scikit_survival, make, n_trees),
        }
    table = pd.DataFrame(readings).T
    seconds = table.map(lambda reading: reading.seconds)
    ratio = seconds[["ranger", "scikit-survival"]].min(axis=1) / seconds.parallel
    yield "Seconds to fit a survival forest", seconds.assign(**{"fastest peer / parallel": ratio})
    yield "Megabytes added at the peak", table.map(lambda reading: reading.megabytes)
    yield "Concordance on held-out rows", table.map(lambda reading: reading.result)
