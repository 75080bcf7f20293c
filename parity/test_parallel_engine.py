"""The parallel engine is R's method: over many seeds, its figures agree with R's.

It departs from R in a large node whose drawn columns are all constant, and for a factor of over 53
levels. The problems here are those on which neither matters.
"""

import numpy as np
import pandas as pd
import pytest

from parity.r import in_r
from pyrandomforest import load_dataset, randomForest, treesize
from tests.cases.case import Case
from tests.cases.tables import labelled

SEEDS, TREES = 60, 50

# Some 500 figures are compared, so chance alone reaches 3.5 standard errors.
MAX_STANDARD_ERRORS = 4.5

_R = f"""
list(figures = replicate({SEEDS}, {{
  rf <- randomForest(x, y, ntree = {TREES}, importance = TRUE%s)
  error <- if (is.factor(y)) rf$err.rate[{TREES}, 1] else rf$mse[{TREES}]
  c(mean(treesize(rf)), error, rf$importance)
}}))"""


def split(dataset, response):
    data = load_dataset(dataset)
    return data.drop(columns=response), data[response]


def many_levels(classes):
    rng = np.random.RandomState(classes)
    x = pd.DataFrame({f"f{n}": labelled(rng.randint(0, n, 400), n) for n in (4, 9, 30)})
    x["u"] = rng.rand(400)
    signal = x.f30.cat.codes % 5 + x.f4.cat.codes + 3 * x.u + 2 * rng.rand(400)
    return x, pd.qcut(signal, classes, labels=list("abcd")[:classes]) if classes else signal


# With distinct responses no node of several rows is constant. R would split such a node.
def distinct(x, y):
    return x, y + np.arange(len(y)) * 1e-6


def boston_by_tract():
    """Keep fewer town-wide columns than `mtry`, since all of them are constant in a large town."""
    x, y = split("Boston", "medv")
    return distinct(x.drop(columns=["indus", "nox", "tax", "ptratio"]), y)


PROBLEMS = {
    "iris": (split("iris", "Species"), {}),
    "iris-classwt": (split("iris", "Species"), {"classwt": [1, 2, 6], "nodesize": 5}),
    "iris-strata": (
        split("iris", "Species"),
        {"sampsize": [10, 20, 30], "cutoff": [0.2, 0.3, 0.5]},
    ),
    "Boston": (boston_by_tract(), {"mtry": 4}),
    "Boston-maxnodes": (split("Boston", "medv"), {"maxnodes": 12, "replace": False}),
    "Carseats": (distinct(*split("Carseats", "Sales")), {}),
    "Carseats-weights": (split("Carseats", "Urban"), {"weights": np.linspace(1, 3, 400)}),
    "Carseats-classes": (split("Carseats", "ShelveLoc"), {}),
    # With the default of one column, a large node often draws a factor that is constant there.
    "levels-regression": (many_levels(0), {"mtry": 3}),
    "levels-two-classes": (many_levels(2), {}),
    "levels-four-classes": (many_levels(4), {}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_tree_size_error_and_importances_agree_within_sampling_error(name):
    (x, y), settings = PROBLEMS[name]
    code = _R % "".join(f", {setting} = {setting}" for setting in settings)
    theirs = in_r([Case(name, code, dict, {"x": x, "y": y, **settings})])[name]["figures"]
    theirs, ours = theirs.reshape(SEEDS, -1), []
    for seed in range(SEEDS):
        rf = randomForest(x, y, ntree=TREES, importance=True, random_state=seed, **settings)
        error = rf.err_rate.OOB.iloc[-1] if rf.classes else rf.mse[-1]
        ours.append([np.mean(treesize(rf)), error, *np.ravel(rf.importance, "F")])
    names = ["size", "error", *(f"{m} of {c}" for m in rf.importance for c in rf.importance.index)]
    table = pd.DataFrame({"R": theirs.mean(axis=0), "ours": np.mean(ours, axis=0)}, names)
    table["error"] = np.sqrt((theirs.var(axis=0, ddof=1) + np.var(ours, axis=0, ddof=1)) / SEEDS)
    apart = table[(table.ours - table.R).abs() > MAX_STANDARD_ERRORS * table.error]
    assert apart.empty, f"\n{apart}"
