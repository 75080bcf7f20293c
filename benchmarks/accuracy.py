"""Cross-validated error on public tables, with every program at its own default settings.

docs/reference/accuracy.md has the method and the results.
"""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rdata

from benchmarks.measure import THREADS
from benchmarks.workloads import california
from parity.r import SHARED, in_r, run_r
from pyrandomforest import autoForest, load_dataset, missForest, na_learn, na_roughfix, randomForest
from tests.cases.case import Case

FOLDS, MAX_ROWS = 4, 2_667  # A fit then has at most 2,000 rows.

# Each table's R package or file, its response, and the columns that are left out: identifiers,
# free text, constants, and other forms of the response. autoForest's settings were chosen on these.
TUNED_ON = {
    "ames": ("modeldata", "Sale_Price", []),
    "Bikeshare": ("ISLR2", "bikers", ["casual", "registered"]),
    "Boston": ("MASS", "medv", []),
    "Carseats": ("ISLR", "Sales", []),
    "concrete": ("modeldata", "compressive_strength", []),
    "diamonds": ("ggplot2", "price", []),
    "Hitters": ("ISLR", "Salary", []),
    "Ozone": ("mlbench", "V4", []),
    "Servo": ("mlbench", "Class", []),
    "Wage": ("ISLR", "wage", ["logwage", "region"]),
    "attrition": ("modeldata", "Attrition", []),
    "credit_data": ("modeldata", "Status", []),
    "Glass": ("mlbench", "Type", []),
    "hpc_data": ("modeldata", "class", []),
    "mlc_churn": ("modeldata", "churn", []),
    "OJ": ("ISLR", "Purchase", []),
    "PimaIndiansDiabetes2": ("mlbench", "diabetes", []),
    "Sonar": ("mlbench", "Class", []),
    "Soybean": ("mlbench", "Class", []),
    "Vehicle": ("mlbench", "Class", []),
}
FURTHER = {
    "Auto": ("ISLR", "mpg", ["name"]),
    "biomass": ("modeldata", "HHV", ["sample", "dataset"]),
    "California": ("California-Housing.txt", "MedianHouseValue", []),
    "College": ("ISLR", "Outstate", []),
    "Credit": ("ISLR", "Balance", ["ID"]),
    "meats": ("modeldata", "protein", ["water", "fat"]),
    "Sacramento": ("modeldata", "price", []),
    "BreastCancer": ("mlbench", "Class", ["Id"]),
    "cells": ("modeldata", "class", ["case"]),
    "Default": ("ISLR", "default", []),
    "Heart": ("Heart.csv", "AHD", ["X"]),
    "Ionosphere": ("mlbench", "Class", ["V2"]),
    "nonvoters": ("nonvoters_data.csv", "voter_category", ["RespId", "weight"]),
    "Satellite": ("mlbench", "classes", []),
    "Titanic": ("titanic-train.csv", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
}
TABLES = TUNED_ON | FURTHER
ERROR_RATIOS = "Held-out error over the default forest's"


def read_tables():
    """Yield each table's name, predictors and response, with the rows shuffled and capped."""
    script = []
    for name, (source, _, _) in TABLES.items():
        read = f'get(data({name}, package = "{source}"))'
        if "." in source:
            path = (SHARED / "data" / source).as_posix()
            read = f'read.csv("{path}", stringsAsFactors = TRUE, na.strings = c("NA", ""))'
        script.append(f'saveRDS(as.data.frame({read}), "{name}")')
    with tempfile.TemporaryDirectory() as folder:
        run_r("\n".join(script), folder)
        tables = {name: rdata.read_rds(Path(folder, name)) for name in TABLES}
    for name, table in tables.items():
        _, response, unused = TABLES[name]
        table = table.rename(columns=str).drop(columns=unused).dropna(subset=response)
        table = table.sample(frac=1, random_state=1).head(MAX_ROWS).reset_index(drop=True)
        table = table.astype(dict.fromkeys(table.select_dtypes(exclude="category"), float))
        y = table.pop(response)
        yield name, table, y.astype(int).astype("category") if name == "Titanic" else y


def has_classes(y):
    return isinstance(y.dtype, pd.CategoricalDtype)


# Each program takes the training predictors and response. It returns a function that predicts
# numbers, or the probabilities of the response's categories, as rows by outputs.


def _ours(function, x, y, **options):
    model = function(x, y, random_state=1, n_jobs=THREADS, **options)
    predict = partial(model.predict, type="prob" if has_classes(y) else "response")
    predict.reported = getattr(model, "prediction_error", np.nan)
    return predict


def _estimator(kinds, prepare, x, y, **options):
    model = kinds[has_classes(y)](random_state=1, n_jobs=THREADS, **options)
    model.fit(prepare(x), y.cat.codes if has_classes(y) else y)
    return lambda new: (model.predict_proba if has_classes(y) else model.predict)(prepare(new))


def _ordered_as_codes(table):
    ordered = [name for name in table.select_dtypes("category") if table[name].cat.ordered]
    codes = {name: table[name].cat.codes.where(table[name].notna()) for name in ordered}
    return table.assign(**codes).set_axis([f"x{k}" for k in range(table.shape[1])], axis=1)


def _scikit_learn(x, y):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    def prepare(table):
        return pd.get_dummies(_ordered_as_codes(table)).to_numpy(float)

    return _estimator((RandomForestRegressor, RandomForestClassifier), prepare, x, y)


def _lightgbm(x, y):
    from lightgbm import LGBMClassifier, LGBMRegressor

    return _estimator((LGBMRegressor, LGBMClassifier), _ordered_as_codes, x, y, verbose=-1)


def _ydf(x, y):
    import ydf

    def columns(table):  # To YDF, empty text is missing.
        return {
            name: np.where(each.isna(), "", [f"level {code}" for code in each.cat.codes])
            if has_classes(each)
            else each.to_numpy(float)
            for name, each in _ordered_as_codes(table).items()
        }

    def predict(new):
        found = model.predict(columns(new))
        if not has_classes(y):
            return found
        found = np.column_stack([1 - found, found]) if found.ndim == 1 else found
        return found[:, np.argsort(list(map(int, model.label_classes())))]

    ydf.verbose(0)
    task = ydf.Task.CLASSIFICATION if has_classes(y) else ydf.Task.REGRESSION
    target = np.array(y.cat.codes.astype(str).tolist()) if has_classes(y) else y.to_numpy()
    learner = ydf.RandomForestLearner(label="y", task=task, num_threads=THREADS)
    model = learner.train(columns(x) | {"y": target})
    return predict


def _each(program, problems):
    """Yield each problem's predictions, the CPU seconds of its fit, and any error it reports."""
    for x, y, new in problems:
        started = time.process_time()
        predict = program(x, y)
        seconds = time.process_time() - started
        yield predict(new), seconds, getattr(predict, "reported", np.nan)


_RANGER = f"""
used <- system.time(
  fit <- ranger::ranger(x = x, y = y, probability = is.factor(y), num.threads = {THREADS}), FALSE
)
p <- predict(fit, new)$predictions
list(p = as.numeric(if (is.factor(y)) t(p[, levels(y)]) else p), seconds = sum(used[1:2]))"""


def _ranger(problems):
    """Do the same for R's ranger, in one R process."""
    cases = [
        Case(str(place), f"loadNamespace('ranger'){_RANGER}", dict, {"x": x, "y": y, "new": new})
        for place, (x, y, new) in enumerate(problems)
    ]
    for answer in in_r(cases).values():
        if isinstance(answer, str):
            raise RuntimeError(answer)
        yield answer["p"], answer["seconds"][0], np.nan


PROGRAMS = {
    "autoForest": partial(_each, partial(_ours, autoForest)),
    "randomForest": partial(_each, partial(_ours, randomForest, na_action=na_learn)),
    "scikit-learn": partial(_each, _scikit_learn),
    "ranger": _ranger,
    "YDF": partial(_each, _ydf),
    "LightGBM": partial(_each, _lightgbm),
}


def cross_validate(program, x, y):
    """Return the held-out error, the CPU seconds of a fit, and the error that a fit reports.

    The error is the mean squared error, or the Brier score.
    """
    held, losses = [np.arange(len(y)) % FOLDS == fold for fold in range(FOLDS)], []
    known = [
        y[~rows].cat.remove_unused_categories() if has_classes(y) else y[~rows] for rows in held
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        problems = [(x[~rows], own, x[rows]) for rows, own in zip(held, known, strict=True)]
        answers, seconds, reported = zip(*PROGRAMS[program](problems), strict=True)
    for rows, own, answer in zip(held, known, answers, strict=True):
        answer = np.reshape(np.asarray(answer), (rows.sum(), -1))
        if has_classes(y):
            truth = y[rows].to_numpy()[:, None] == np.asarray(own.cat.categories)
            losses += [*(((answer - truth) ** 2).sum(axis=1) + ~truth.any(axis=1)) / 2]
        else:
            losses += [*(answer[:, 0] - y[rows]) ** 2]
    return {"error": np.mean(losses), "seconds": np.median(seconds), "reported": np.mean(reported)}


def _geometric_mean(table):
    return np.exp(np.log(table).mean())


def summary(errors, seconds, classifies):
    """Compare the programs over some tables. Equal errors share their ranks."""
    ratios = errors.div(errors["randomForest"], axis=0)
    rows = {
        "MSE": _geometric_mean(ratios[~classifies]),
        "Brier score": _geometric_mean(ratios[classifies]),
        "worst table": ratios.max(),
        "mean rank among the forests": errors.drop(columns="LightGBM").rank(axis=1).mean(),
        "CPU time over scikit-learn's": _geometric_mean(
            seconds.div(seconds["scikit-learn"], axis=0)
        ),
        "CPU time over ranger's": _geometric_mean(seconds.div(seconds["ranger"], axis=0)),
    }
    return pd.DataFrame(rows).T[list(PROGRAMS)]


def accuracy():
    tables = {name: (x, y) for name, x, y in read_tables()}
    found = {
        (name, program): cross_validate(program, x, y)
        for name, (x, y) in tables.items()
        for program in PROGRAMS
    }
    errors, seconds, reported = (
        column.unstack(sort=False) for _, column in pd.DataFrame(found).T.items()
    )
    classifies = pd.Series({name: has_classes(y) for name, (_, y) in tables.items()})
    yield ERROR_RATIOS, errors.div(errors["randomForest"], axis=0)
    yield "CPU seconds of a fit", seconds
    honesty = {}
    for title, names in ("The tuning tables", [*TUNED_ON]), ("The further tables", [*FURTHER]):
        yield title, summary(errors.loc[names], seconds.loc[names], classifies[names])
        honesty[title] = _geometric_mean((reported / errors).loc[names, "autoForest"])
    yield "autoForest's reported error", pd.DataFrame({"over the held-out error": honesty})


def wide_tables():
    """Time tables of 200 rows and many columns, of which ten matter."""
    rng, rows = np.random.default_rng(1), {}
    for width in (1_000, 10_000):
        x = pd.DataFrame(rng.normal(size=(267, width))).add_prefix("x")
        y = x.iloc[:, :10].sum(axis=1) + rng.normal(size=len(x))
        for kind, own in ("numbers", y), ("classes", pd.qcut(y, 2, ["a", "b"])):
            ours, theirs = (cross_validate(each, x, own) for each in ("autoForest", "ranger"))
            rows[f"{width:,} columns, {kind}"] = {
                k: ours[k] / theirs[k] for k in ("error", "seconds")
            }
    yield "autoForest over ranger on wide tables", pd.DataFrame(rows).T


def missing_cells(seeds=2):
    """Blank a fifth of the cells of California Housing, and test on a quarter of its rows."""
    from sklearn.ensemble import RandomForestRegressor

    x, y, ntree = california()
    readings = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        blanked, test = x.mask(rng.random(x.shape) < 0.2), rng.random(len(x)) < 0.25
        ours = partial(randomForest, ntree=ntree, random_state=seed, n_jobs=THREADS)
        theirs = partial(RandomForestRegressor, ntree, random_state=seed, n_jobs=THREADS)
        fits = {
            "complete data": (x, ours),
            "na_learn": (blanked, partial(ours, na_action=na_learn)),
            "na_roughfix": (blanked, partial(ours, na_action=na_roughfix)),
            "scikit-learn, our settings": (
                blanked,
                theirs(max_features=2, min_samples_split=6).fit,
            ),
        }
        for name, (table, fit) in fits.items():
            started = time.process_time()
            model = fit(table[~test], y[~test])
            seconds = time.process_time() - started
            readings.append((name, np.mean((model.predict(table[test]) - y[test]) ** 2), seconds))
    table = pd.DataFrame(readings, columns=["fit", "test MSE", "CPU seconds"])
    table = table.groupby("fit", sort=False).agg({"test MSE": "mean", "CPU seconds": "min"})
    yield "California Housing with a fifth of its cells blanked", table


_TIME_R = """list(seconds = system.time(
  missForest::missForest(xmis, maxiter = 3, backend = backend, num.threads = 1)
)[["user.self"]])"""


def imputation():
    """Time three rounds of missForest, so that both programs grow the same number of forests."""
    table = load_dataset("Carseats")
    xmis = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    seconds = {}
    for backend in ("randomForest", "ranger"):
        case = Case(
            "", f"loadNamespace('{backend}')\n{_TIME_R}", dict, {"xmis": xmis, "backend": backend}
        )
        seconds[f"R, {backend}"] = in_r([case])[""]["seconds"][0]
    missForest(xmis, 1, 2)  # This loads the kernels.
    started = time.process_time()
    missForest(xmis, 3, random_state=1, n_jobs=1)
    seconds["pyrandomforest"] = time.process_time() - started
    yield "missForest on Carseats, one thread", pd.DataFrame({"CPU seconds": seconds})
