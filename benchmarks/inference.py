"""Whether clusters, intervals and tests of importance keep their promises."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rdata

import pyrandomforest as prf
from benchmarks.accuracy import FOLDS, has_classes, read_tables
from benchmarks.measure import THREADS
from parity.r import in_r, run_r
from tests.cases.case import Case

LEVEL = 0.9


def clusters():
    """Compare out-of-bag errors with cross-validation that leaves out whole clusters."""
    with tempfile.TemporaryDirectory() as folder:
        run_r('data(Vowel, package = "mlbench"); saveRDS(Vowel, "Vowel")', folder)
        vowel = rdata.read_rds(Path(folder, "Vowel")).rename(columns=str)
    visits = prf.load_dataset("pbcseq").drop(columns=["futime", "status"])
    rows = {}
    for name, table, response, cluster in (
        ("Vowel, error rate", vowel, "Class", "V1"),
        ("pbcseq, MSE", visits, "albumin", "id"),
    ):
        x, y, groups = table.drop(columns=[response, cluster]), table[response], table[cluster]
        options = {"num_trees": 300, "random_state": 1}
        folds, losses = pd.factorize(groups)[0] % 5, []
        for held in (folds == fold for fold in range(5)):
            found = prf.ranger(x=x[~held], y=y[~held], **options).predict(x[held]).predictions
            losses += [*(found != y[held] if has_classes(y) else (found - y[held]) ** 2)]
        rows[name] = {
            "out of bag, by row": prf.ranger(x=x, y=y, **options).prediction_error,
            "out of bag, by cluster": prf.ranger(
                x=x, y=y, clusters=groups, **options
            ).prediction_error,
            "five folds of clusters": np.mean(losses),
        }
    yield "Errors with clusters", pd.DataFrame(rows).T


def _cover_and_score(y, lower, upper):
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return np.mean(misses == 0), np.mean(upper - lower + 2 / (1 - LEVEL) * misses)


def intervals():
    """Cross-validate 90% intervals, and their interval score over that of ranger's quantiles."""
    rows, tails = {}, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    for name, x, y in read_tables():
        if has_classes(y):
            continue
        limits = np.empty((3, len(y), 2))
        for held in (np.arange(len(y)) % FOLDS == fold for fold in range(FOLDS)):
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                fit = prf.ranger(x=x[~held], y=y[~held], quantreg=True, random_state=1)
                tuned = prf.autoForest(x[~held], y[~held], random_state=1)
                limits[0, held] = fit.predict(
                    x[held], type="quantiles", quantiles=tails
                ).predictions
                for place, model in enumerate((fit, tuned), 1):
                    found = model.predict(x[held], interval="prediction", level=LEVEL)
                    limits[place, held] = found[["lwr", "upr"]]
        covers, scores = np.transpose([_cover_and_score(y.to_numpy(), *each.T) for each in limits])
        rows[name] = [*covers, *scores[1:] / scores[0]]
    titles = ["quantiles cover", "ranger covers", "autoForest covers"]
    table = pd.DataFrame(rows, [*titles, "ranger's score", "autoForest's score"]).T
    yield "90% prediction intervals", table.agg(["mean", "min", "max"])


def _simulated(rng, n_rows, width=10):
    x = pd.DataFrame(rng.normal(size=(n_rows, width))).add_prefix("x")
    x["x9"] = pd.Categorical(rng.integers(0, 8, n_rows))
    return x, x.x0 + 0.5 * x.x1 + rng.normal(size=n_rows)


def importances(n_tables=30):
    """Count the 95% intervals of `vimp` that exclude 0."""
    rng, rows = np.random.default_rng(1), {}
    for kind in "numbers", "classes", "survival", "clusters":
        found = []
        for seed in range(n_tables):
            (x, y), options = _simulated(rng, 300), {"num_trees": 200, "random_state": seed}
            if kind == "clusters":  # Half the useless predictors are traits of the subject.
                options["clusters"] = who = np.arange(300) // 6
                x[["x2", "x3", "x4", "x5"]] = rng.normal(size=(50, 4))[who]
                y += rng.normal(size=50)[who]
            elif kind != "numbers":
                y = (
                    prf.factor(y > 0)
                    if kind == "classes"
                    else prf.Surv(np.exp(y), rng.random(300) < 0.7)
                )
            table = prf.vimp(prf.ranger(x=x, y=y, **options), random_state=seed)
            found.append((table.lower > 0) | (table.upper < 0))
        shares = np.mean(found, axis=0)
        rows[kind] = {"useless": shares[2:].mean(), "weak": shares[1], "strong": shares[0]}
    yield "The share of vimp's intervals that exclude 0", pd.DataFrame(rows).T


_BORUTA = f"""loadNamespace("ranger")
seconds <- system.time(found <- Boruta::Boruta(x, y, num.threads = {THREADS}))[["elapsed"]]
list(seconds = seconds, decisions = as.character(found$finalDecision))"""


def boruta():
    rng, seats, rows = np.random.default_rng(1), prf.load_dataset("Carseats"), {}
    x, y = _simulated(rng, 500, 40)
    tables = {
        "Carseats": (seats.iloc[:, 1:], seats.Sales),
        "500 x 40, classes": (x, prf.factor(y > 0)),
    }
    for name, (x, y) in tables.items():
        theirs = in_r([Case("", _BORUTA, dict, {"x": x, "y": y})])[""]
        prf.Boruta(x, y, maxRuns=11, num_trees=5)  # This loads the kernels.
        started = time.perf_counter()
        ours = prf.Boruta(x, y, random_state=1, num_threads=THREADS).finalDecision.astype(str)
        pairs = list(zip(ours, theirs["decisions"], strict=True))
        rows[name] = {
            "R's time over ours": theirs["seconds"][0] / (time.perf_counter() - started),
            "same decision": np.mean([one == other for one, other in pairs]),
            "opposite decision": np.mean([{*pair} == {"Confirmed", "Rejected"} for pair in pairs]),
        }
    yield "Boruta", pd.DataFrame(rows).T
