"""The benchmark of SHAP values: ours and the shap package's, on the same trees."""

from functools import partial

import pandas as pd

import pyrandomforest as prf
from benchmarks.measure import THREADS, measure
from benchmarks.workloads import california

OUR_ROWS, THEIR_ROWS = 2000, 20


def explain():
    from parity.shap_trees import tree_explainer

    homes = california()
    rf = prf.randomForest(homes.x, homes.y, ntree=homes.ntree, nodesize=1, random_state=1)
    rows = homes.x.sample(OUR_ROWS, random_state=1)
    prf.shap_values(rf, rows[:1])
    ours = {
        name: measure(partial(prf.shap_values, rf, rows, n_jobs=n_jobs))
        for name, n_jobs in (("one thread", 1), ("two threads", THREADS))
    }
    # The shap package has one thread, and its time is in proportion to the rows.
    explainer, some = tree_explainer(rf), rows[:THEIR_ROWS].to_numpy(float)
    theirs = measure(partial(explainer.shap_values, some, check_additivity=False))
    seconds = pd.Series({name: reading.seconds / OUR_ROWS for name, reading in ours.items()})
    seconds["shap"] = theirs.seconds / THEIR_ROWS
    table = pd.DataFrame({"ms a row": 1000 * seconds, "shap / this": seconds["shap"] / seconds})
    yield "SHAP values of 100 full trees on California Housing", table
