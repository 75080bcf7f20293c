"""The benchmark's sections. Each yields titled tables."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

import pyrandomforest as prf
from benchmarks.accuracy import accuracy, imputation, missing_cells, wide_tables
from benchmarks.explain import explain
from benchmarks.fitting import fit
from benchmarks.inference import boruta, clusters, importances, intervals
from benchmarks.measure import MAX_RUNS, THREADS, apart, measure, measure_r
from benchmarks.paths import paths
from benchmarks.picture import accuracy_picture, picture
from benchmarks.predicting import predict
from benchmarks.programs import Ours
from benchmarks.ranger import ranger_digits, ranger_forests
from benchmarks.serial import serial
from benchmarks.survival import survival
from benchmarks.tuning import tuning, workflows
from benchmarks.workloads import WORKLOADS, california, friedman
from pyrandomforest.engine.accumulators.trees import kept_trees


def _take_turns(work):
    """Time our own settings in turn, so that a slow spell of the machine falls on all alike."""
    programs = Ours(), Ours(n_jobs=1), Ours(importance=True)
    programs[-1].fit(work.head(600, 2))
    rounds = [
        [measure(partial(program.fit, work), runs=1).seconds for program in programs]
        for _ in range(MAX_RUNS)
    ]
    plain, one_thread, importance = np.min(rounds, axis=0)
    return {"one thread / two": one_thread / plain, "importance / plain": importance / plain}


def settings():
    ratios = {name: apart(_take_turns, make()) for name, make in WORKLOADS.items()}
    yield "Threads and importance", pd.DataFrame(ratios).T


def _grow_friedman(rows):
    work = friedman(rows)

    def grow(work):
        rf = prf.randomForest(work.x, work.y, ntree=work.ntree, random_state=1, n_jobs=THREADS)
        return sum(array.nbytes for array in kept_trees(rf._fitted)), rf.forest.ndbigtree.sum()

    grow(work.head(600, 2))
    reading = measure(lambda: grow(work), runs=3, enough=np.inf)
    size, nodes = reading.result
    data = (work.x.memory_usage().sum() + work.y.nbytes) / 2**20
    return {
        "seconds": reading.seconds,
        "data, MB": data,
        "forest, MB": size / 2**20,
        "peak added, MB": reading.megabytes,
        "(peak - forest) / data": (reading.megabytes - size / 2**20) / data,
        "bytes a node": size / nodes,
    }


def scale():
    table = pd.DataFrame({f"{n:,} rows": apart(_grow_friedman, n) for n in (100_000, 1_000_000)}).T
    table.insert(1, "ratio", table.seconds / table.seconds.iloc[0])
    yield "Friedman, 20 trees", table


def start_up():
    fit = "import pyrandomforest as p; p.randomForest('Species ~ .', p.load_dataset('iris'))"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def seconds(code, runs):
            command = [sys.executable, "-c", code]
            return measure(lambda: subprocess.check_call(command, env=environment), runs)[0]

        first = seconds(fit, 1)
        times = {
            "import pandas, numba, patsy": seconds("import pandas, numba, patsy", 7),
            "first use": first,
            "once cached": seconds(fit, 7),
        }
    table = pd.Series(times, name="seconds").to_frame()
    yield "Import and a default iris fit", table.assign(ratio=table.seconds / table.seconds.iloc[0])
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-m", "benchmarks.first_hour"]
        table = pd.DataFrame(
            {
                state: json.loads(subprocess.check_output(command, env=environment))
                for state in ("empty cache", "once cached")
            }
        )
    table.loc["all"] = table.sum()
    yield "The first hour, in CPU seconds", table


def tools():
    homes = california()
    x, y, _ = homes.head(5000, 500)
    gappy = x.mask(np.random.default_rng(1).random(x.shape) < 0.05)
    given = {"random_state": 1, "n_jobs": THREADS}
    rf = prf.randomForest(x, y, **given)
    whole = homes.x.assign(y=homes.y)

    def boost():
        prf.set_seed(1)
        prf.gbm("y ~ .", "gaussian", whole, n_trees=2000, interaction_depth=3, shrinkage=0.2)

    jobs = {
        "proximity": (
            lambda: prf.randomForest(x, y, proximity=True, **given),
            "randomForest(x, y, proximity = TRUE)",
        ),
        "partialPlot": (
            lambda: prf.partialPlot(rf, x, "MedianIncome", plot=False, n_jobs=THREADS),
            "partialPlot(rf, x, MedianIncome, plot = FALSE)",
        ),
        "rfImpute": (lambda: prf.rfImpute(gappy, y, **given), "rfImpute(gappy, y)"),
        "gbm": (
            boost,
            'gbm::gbm(y ~ ., "gaussian", whole, n.trees = 2000, interaction.depth = 3, '
            "shrinkage = 0.2)",
        ),
    }
    rows = {}
    for name, (ours, theirs) in jobs.items():
        ours()
        setup = "rf <- randomForest(x, y)" if name == "partialPlot" else 'loadNamespace("gbm")'
        in_r = measure_r(f"{theirs}; 0", setup, x=x, y=y, gappy=gappy, whole=whole)
        rows[name] = {"pyrandomforest": measure(ours).seconds, "R": in_r.seconds}
    table = pd.DataFrame(rows).T
    yield "Seconds on California Housing", table.assign(ratio=table.R / table.pyrandomforest)


def rpart():
    x, y, _ = friedman(100_000)
    gappy, rows = x.mask(np.random.default_rng(1).random(x.shape) < 0.05), {}
    for name, table, cp in (
        ("numbers", x.assign(y=y), 0.01),
        ("three classes", x.assign(y=pd.qcut(y, 3, list("abc"))), 0.01),
        ("missing values, cp=0.0001", gappy.assign(y=y), 1e-4),
    ):
        prf.rpart("y ~ .", table.head(500))
        ours = measure(partial(prf.rpart, "y ~ .", table, cp=cp, n_jobs=THREADS), runs=2).seconds
        theirs = measure_r(f"rpart::rpart(y ~ ., d, cp = {cp}); 0", "", d=table).seconds
        rows[name] = {"pyrandomforest": ours, "R": theirs, "ratio": theirs / ours}
    yield "Seconds for rpart on 100,000 rows", pd.DataFrame(rows).T


SECTIONS = {
    section.__name__: section
    for section in (
        *(fit, settings, serial, predict, scale, start_up),
        *(paths, tools, ranger_forests, ranger_digits, survival, explain, tuning, workflows),
        *(rpart, clusters, intervals, importances, boruta),
        *(accuracy, wide_tables, missing_cells, imputation, picture, accuracy_picture),
    )
}
