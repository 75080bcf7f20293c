"""What `train` gains from running its fits side by side, and `tune_grid` against R's."""

import re
import time
from dataclasses import replace
from functools import partial

import pandas as pd

from benchmarks.measure import MAX_RUNS, THREADS, measure, measure_r
from docs.lessons.draw import paths
from parity.outside_data import DATA
from parity.r import r_script
from pyrandomforest import caret, load_dataset, set_seed, tidymodels as tm
from tests.pages import ROOT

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


def workflows():
    """Time the search of lesson 5, on its first two resamples. R's tune uses one core."""
    page = (ROOT / "docs/lessons/5-from-tidymodels.md").read_text(encoding="utf-8")
    lesson = paths(DATA)
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]:
        exec(block, lesson)
    model = tm.rand_forest("classification", trees=100, mtry=tm.tune())
    flow = tm.workflow(lesson["steps"], model.set_engine("ranger", importance="impurity"))
    folds = tm.vfold_cv(lesson["train"], 5, strata="voter_category")
    folds = replace(folds, splits=folds.splits[:2], ids=folds.ids[:2])
    grid = tm.grid_regular(tm.mtry((1, 117)), levels=10)
    flow.tune_grid(folds, grid=grid[:1])
    seconds = {
        name: measure(partial(flow.tune_grid, folds, grid=grid, n_jobs=n_jobs)).seconds
        for name, n_jobs in (("two threads", THREADS), ("one thread", 1))
    }
    set_seed(None)
    setup = f'file <- "{lesson["nonvoters_file"]}"\n{r_script("nonvoters.R")}'
    search = """folds <- vfold_cv(training(split), 5, strata = voter_category)
        nrow(tune_grid(workflow(steps, forest(trees = 100, mtry = tune())),
          manual_rset(folds$splits[1:2], c("a", "b")), grid = grid))"""
    table = pd.Series(seconds | {"R": measure_r(search, setup, grid=grid).seconds}, name="seconds")
    yield "The search of lesson 5", table.to_frame().assign(**{"R / this": table.R / table})
