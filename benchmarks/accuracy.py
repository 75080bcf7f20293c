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
from pyrandomforest import load_dataset, missForest, na_learn, na_roughfix, randomForest
from tests.cases.case import Case

FOLDS, MAX_ROWS = 4, 1000

# Each table's R package or file, its response, and the columns that are left out: identifiers,
# free text, constants, and other forms of the response.
TABLES = {
    "Auto": ("ISLR", "mpg", ["name"]),
    "Bikeshare": ("ISLR2", "bikers", ["casual", "registered"]),
    "Boston": ("MASS", "medv", []),
    "California": ("California-Housing.txt", "MedianHouseValue", []),
    "Carseats": ("ISLR", "Sales", []),
    "College": ("ISLR", "Outstate", []),
    "diamonds": ("ggplot2", "price", []),
    "Hitters": ("ISLR", "Salary", []),
    "Ozone": ("mlbench", "V4", []),
    "Servo": ("mlbench", "Class", []),
    "Wage": ("ISLR", "wage", ["logwage", "region"]),
    "BreastCancer": ("mlbench", "Class", ["Id"]),
    "Default": ("ISLR", "default", []),
    "Glass": ("mlbench", "Type", []),
    "Heart": ("Heart.csv", "AHD", ["X"]),
    "HouseVotes84": ("mlbench", "Class", []),
    "nonvoters": ("nonvoters_data.csv", "voter_category", ["RespId", "weight"]),
    "OJ": ("ISLR", "Purchase", []),
    "Pima.tr2": ("MASS", "type", []),
    "Soybean": ("mlbench", "Class", []),
    "Titanic": ("titanic-train.csv", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "Vehicle": ("mlbench", "Class", []),
}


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


def _classifies(y):
    return isinstance(y.dtype, pd.CategoricalDtype)


# Each program takes the training predictors and response and the test predictors. It returns
# numbers, or the classes' codes.


def _ours(x, y, new):
    rf = randomForest(x, y, na_action=na_learn, random_state=1, n_jobs=THREADS)
    predicted = rf.predict(new)
    return predicted.cat.codes if _classifies(y) else predicted


def _scikit_learn(x, y, new):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    def numeric(table):
        ordered = [name for name in table.select_dtypes("category") if table[name].cat.ordered]
        codes = {name: table[name].cat.codes.where(table[name].notna()) for name in ordered}
        return pd.get_dummies(table.assign(**codes)).to_numpy(float)

    kind = RandomForestClassifier if _classifies(y) else RandomForestRegressor
    model = kind(random_state=1, n_jobs=THREADS)
    return model.fit(numeric(x), y.cat.codes if _classifies(y) else y).predict(numeric(new))


def _ydf(x, y, new):
    import ydf

    def columns(table):
        found = {}
        for place, (_, column) in enumerate(table.items()):
            if not _classifies(column):
                found[f"x{place}"] = column.to_numpy()
            elif column.cat.ordered:
                found[f"x{place}"] = np.where(column.isna(), np.nan, column.cat.codes)
            else:  # To YDF, empty text is missing.
                found[f"x{place}"] = np.where(
                    column.isna(), "", [f"level {code}" for code in column.cat.codes]
                )
        return found

    ydf.verbose(0)
    task = ydf.Task.CLASSIFICATION if _classifies(y) else ydf.Task.REGRESSION
    target = np.array(y.cat.codes.astype(str).tolist()) if _classifies(y) else y.to_numpy()
    learner = ydf.RandomForestLearner(label="y", task=task, num_threads=THREADS)
    model = learner.train(columns(x) | {"y": target})
    if _classifies(y):
        return model.predict_class(columns(new)).astype(int)
    return model.predict(columns(new))


def _in_r(code, problems):
    """Run all the problems in one R process."""
    script = f"""
    all <- levels(y); if (is.factor(y)) y <- droplevels(y)
    p <- {code}
    list(predicted = if (is.factor(y)) match(as.character(p), all) - 1 else as.numeric(p))"""
    cases = [
        Case(str(place), script, dict, {"x": x, "y": y, "new": new})
        for place, (x, y, new) in enumerate(problems)
    ]
    answers = list(in_r(cases).values())
    if faults := [answer for answer in answers if isinstance(answer, str)]:
        raise RuntimeError(faults[0])
    return [answer["predicted"] for answer in answers]


def _with_medians(x, y, new):
    """Fill both tables from the training rows, since R's randomForest takes no missing value."""
    filled = na_roughfix(x.reindex([*x.index, -1]))
    return filled.iloc[:-1], y, new.fillna(filled.iloc[-1].to_dict())


def _random_forest(problems):
    return _in_r("predict(randomForest(x, y), new)", [_with_medians(*each) for each in problems])


def _each(program, problems):
    return [program(*problem) for problem in problems]


PROGRAMS = {
    "pyrandomforest": partial(_each, _ours),
    "R": _random_forest,
    "ranger": partial(
        _in_r,
        f"predict(ranger::ranger(x = x, y = y, num.threads = {THREADS}), new)$predictions",
    ),
    "scikit-learn": partial(_each, _scikit_learn),
    "YDF": partial(_each, _ydf),
}


def cross_validated_error(program, x, y):
    """Return the error rate, or the mean squared error as a share of the variance."""
    held = [np.arange(len(y)) % FOLDS == fold for fold in range(FOLDS)]
    predicted = np.empty(len(y))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        answers = PROGRAMS[program]([(x[~rows], y[~rows], x[rows]) for rows in held])
    for rows, answer in zip(held, answers, strict=True):
        predicted[rows] = answer
    if _classifies(y):
        return np.mean(predicted != y.cat.codes)
    return np.mean((predicted - y.to_numpy()) ** 2) / np.var(y)


def summary(errors):
    """Compare the programs over the rows of a table of errors. Equal errors share their ranks."""
    ratios = errors.div(errors.min(axis=1), axis=0)
    return pd.DataFrame(
        {
            "mean rank": errors.rank(axis=1).mean(),
            "error / best, geometric mean": np.exp(np.log(ratios).mean()),
            "error / best, worst": ratios.max(),
        }
    ).T


def accuracy():
    errors = pd.DataFrame(
        {
            name: {program: cross_validated_error(program, x, y) for program in PROGRAMS}
            for name, x, y in read_tables()
        }
    ).T
    yield "Cross-validated error at default settings", errors
    yield "Over those tables", summary(errors)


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
