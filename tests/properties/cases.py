"""Random calls of every kind of model, on tables of noise. A case depends on its number alone.

PROPERTIES_FIRST=1000 draws other cases, and PROPERTIES_COUNT=500 draws more. A test's name has its
case's number, and `case(number)` gives the call. No call tries more than four columns at a split,
since more would compile further kernels.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest

import pyrandomforest as prf
from pyrandomforest import ROCR, pROC
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.properties.tables import COLUMNS, Draw, noise

TREES = 25
METHODS = ["rf", "ranger", "gbm"]
DROPPING = (prf.na_omit, prf.na_exclude)
FILLING = (prf.na_roughfix, prf.na_learn)
NARROW = tuple(kind for kind in COLUMNS if kind != "wide")
NUMBERS = ("number", "count")


@dataclass
class Case:
    function: Callable
    arguments: dict
    rows: pd.DataFrame
    """The rows that the call learns from, with any response as "y"."""
    new: object = None
    """Rows to predict."""
    r_seed: int | None = None
    """If there is one, the call follows `set_seed`."""

    def run(self):
        prf.set_seed(self.r_seed)
        result = self.function(**self.arguments)
        prf.set_seed(None)
        return result


def _seeded(draw, case, follows_r=None, name="random_state"):
    if draw.one(True, False) if follows_r is None else follows_r:
        case.r_seed = draw.seed()
    else:
        case.arguments[name] = draw.seed()
    return case


def _vector(draw, values, index):
    return draw.one(values, values.tolist(), pd.Series(values, index))


def _array(draw, frame):
    return np.array(frame, float, order=draw.one("C", "F"))


def _supervised(draw, function, classes, actions, forms=("formula", "x", "array"), **shape):
    """Start a case with its data. `actions` are the values of na_action that allow gaps."""
    form, gaps = draw.one(*forms), draw.one(True, True, False)
    action = draw.one(*actions) if gaps else draw.one(None, prf.na_fail, *actions)
    if form == "array":
        shape |= {"kinds": NUMBERS, "labelled": False}
    table = noise(draw, classes, gaps=gaps, **shape)
    if gaps and action in (*DROPPING, prf.na_roughfix) and draw.one(True, False):
        table.y = table.y.mask(draw.random(len(table.y)) < 0.03)
    if form == "array":
        y = table.y.array.copy() if classes else np.array(table.y)
        data, new = {"x": _array(draw, table.x), "y": y}, _array(draw, table.new)
    elif form == "x":
        data, new = {"x": table.x.copy(), "y": table.y.copy()}, table.new
    else:
        formula = draw.one("y ~ .", "y ~ .", "y ~ . + log(b)")
        data, new = {"formula": formula, "data": table.whole.copy()}, table.new
    rows = table.whole.dropna(subset=None if action in DROPPING else "y")
    return Case(function, data | ({"na_action": action} if action else {}), rows, new), table


def _weights(draw, table, name="weights"):
    rows = len(table.x)
    values = draw.one(draw.uniform(1, 3, rows), 1.0 + draw.codes(rows, 3), np.array(table.x.b))
    return draw.one({}, {name: _vector(draw, values, table.x.index)})


def _bags(draw, table, classes):
    """Return `randomForest`'s arguments for drawing bags: of any rows, by stratum or by class."""
    strata = _vector(draw, draw.codes(len(table.x), 3), table.x.index)
    strata = draw.one(strata, table.x.group.copy()) if "group" in table.x else strata
    options = [{}, {"replace": False}, {"sampsize": len(table.x) // 3}]
    options += [{"strata": strata, "sampsize": draw.one([20, 30, 25], np.array([20, 30, 25]))}]
    return draw.one(*options, *[{"sampsize": [30] * classes}] * bool(classes))


def _forest_settings(draw, classes):
    settings = draw.some(nodesize=draw.one(1, 8), maxnodes=40, importance=True, keep_inbag=True)
    settings |= draw.some(localImp=True, proximity=True)
    if not classes:
        return settings | draw.some(corr_bias=True)
    shares = draw.uniform(0.2, 0.3, classes)
    return settings | draw.some(classwt=shares.tolist(), cutoff=shares, norm_votes=False)


def forest(draw, classes, follows_r):
    # R has no forest that learns missing values or splits a wide factor.
    actions = (*DROPPING, prf.na_roughfix) if follows_r else (*DROPPING, *FILLING)
    kinds = NARROW if follows_r else tuple(COLUMNS)
    case, table = _supervised(draw, prf.randomForest, classes, actions, kinds=kinds)
    case.arguments |= {"ntree": TREES, "mtry": draw.one(1, 2), **_forest_settings(draw, classes)}
    case.arguments |= _weights(draw, table) | _bags(draw, table, classes)
    return _seeded(draw, case, follows_r)


def unsupervised(draw, follows_r):
    action = draw.one(None, *DROPPING, *FILLING)
    x = noise(draw, gaps=action is not None).x
    arguments = {"x": x.copy(), "ntree": TREES, "na_action": action}
    arguments |= draw.some(importance=True, keep_forest=True, keep_inbag=True, replace=False)
    rows = x.dropna() if action in DROPPING else x
    return _seeded(draw, Case(prf.randomForest, arguments, rows), follows_r)


def ranger(draw, kind, factors):
    classes = draw.one(2, 3) if kind in ("classes", "probability") else 0
    # An order of the levels has the most room to fit noise when there are many.
    shape = {"also": ["wide"], "forms": ("formula", "x")} if factors == "order" else {}
    case, table = _supervised(draw, prf.ranger, classes, (None, *DROPPING, *FILLING), **shape)
    given = draw.some(splitrule="extratrees", min_node_size=3, max_depth=9, node_stats=True)
    given |= draw.some(min_bucket=2, keep_inbag=True, mtry=1)
    given["importance"] = draw.one("none", "impurity", "impurity_corrected", "permutation")
    if given["importance"] == "permutation":
        given |= draw.some(local_importance=True)
    bags = [{}, {"replace": False}, {"sample_fraction": [0.1] * classes if classes else 0.5}]
    weighted = draw.one(*bags) | _weights(draw, table, "case_weights")
    inbag = draw.poisson(1, (TREES, len(case.rows))).astype(np.int32)
    given |= draw.one(weighted, weighted, {"inbag": draw.one(inbag, list(inbag))})
    if classes and "min_bucket" in given:  # Without it, these would need kernels of their own.
        given["class_weights"] = draw.uniform(1, 2, classes)
    if kind == "quantiles":
        given |= {"quantreg": True, "keep_inbag": True}
    case.arguments |= given | {"num_trees": TREES, "probability": kind == "probability"}
    case.arguments["respect_unordered_factors"] = factors
    return _seeded(draw, case, name=draw.one("seed", "random_state"))


def tree(draw, classes):
    kinds = NARROW if classes > 2 else tuple(COLUMNS)  # It would try every set of the levels.
    actions = (*DROPPING, prf.na_roughfix)
    case, table = _supervised(draw, prf.tree, classes, actions, ["formula"], kinds=kinds)
    case.arguments |= {"mindev": 0.004, **draw.some(mincut=8), **_weights(draw, table)}
    return case


def gbm(draw, classes):
    actions = (None, *DROPPING, prf.na_roughfix)
    case, table = _supervised(draw, prf.gbm, classes, actions, ["formula"])
    case.arguments |= {"n_trees": TREES, "interaction_depth": draw.one(2, 8), "cv_folds": 3}
    case.arguments |= {"shrinkage": 0.3, "n_minobsinnode": 3, **_weights(draw, table)}
    case.arguments |= draw.some(train_fraction=0.7, bag_fraction=0.8, keep_data=False)
    return _seeded(draw, case)


def _train(control, **arguments):
    return prf.train(trControl=prf.trainControl(**control), **arguments)


def _control(draw, resampling, sampling, classes, rows):
    folds = np.array_split(draw.permutation(rows), 2)
    control = {
        "boot": {"method": "boot", "number": 2},
        "cv": {"method": "cv", "number": 2},
        "repeatedcv": {"method": "repeatedcv", "number": 2, "repeats": 2},
        "LGOCV": {"method": "LGOCV", "number": 2, "p": 0.5},
        "index": {"method": "cv", "index": folds},
        "indexOut": {"method": "cv", "number": 2, "indexOut": folds},
    }.get(resampling, {"method": resampling})
    control |= {"sampling": sampling, "savePredictions": draw.one("all", "final", "none")}
    if classes and draw.one(True, False):
        control["classProbs"] = True
        if classes == 2 and resampling not in ("oob", "none"):
            control |= draw.some(summaryFunction=prf.twoClassSummary)
    return control


def train(draw, method, resampling, sampling=None):
    method = method or draw.one(*METHODS)
    classes = draw.one(*[0, 0] * (not sampling), 2, 2 if method == "gbm" else 3)
    actions = (*DROPPING, *FILLING, *[None] * (method != "rf"))
    shape = {"rows": 100, "kinds": NARROW} if resampling == "LOOCV" else {}
    case, table = _supervised(draw, _train, classes, actions, **shape)
    sizes = [2] if resampling in ("none", "LOOCV") else [1, 2]
    trees = 5 if resampling == "LOOCV" else TREES
    if method == "rf":
        given = {"ntree": trees, "tuneGrid": draw.one(sizes, pd.DataFrame({"mtry": sizes}))}
        given |= draw.some(importance=sampling != "up", nodesize=3) | _bags(draw, table, classes)
    elif method == "ranger":
        rule = draw.one("gini" if classes else "variance", "extratrees")
        grid = {"mtry": sizes, "splitrule": [rule], "min_node_size": [3]}
        given = {"num_trees": trees, "tuneGrid": grid, **draw.some(importance="impurity")}
        given["respect_unordered_factors"] = draw.one(None, "ignore", "order", "partition")
    else:
        grid = {"interaction_depth": [6], "shrinkage": [0.3], "n_minobsinnode": [2]}
        given = {"tuneGrid": grid | {"n_trees": [trees * size for size in sizes]}}
    steps = [*draw.one([], ["center", "scale"], ["range"]), *draw.some(zv=1, nzv=1, corr=1)]
    given |= {"preProcess": [*steps, *draw.some(medianImpute=1)] or None, **_weights(draw, table)}
    control = _control(draw, resampling, sampling, classes, len(case.rows))
    case.arguments |= given | {"method": method, "control": control}
    return _seeded(draw, case)


def _fit_estimator(kind, X, y, sample_weight=None, **settings):
    return kind(**settings).fit(X, y, sample_weight)


def estimator(draw, classes):
    as_array = draw.one(True, False, False)
    kinds = NUMBERS if as_array else tuple(COLUMNS)
    # An estimator's file leaves row labels out.
    table = noise(draw, classes, gaps=draw.one(True, False), kinds=kinds, labelled=False)
    given = {"X": table.x.copy(), "y": table.y.copy(), "ntree": TREES, "mtry": draw.one(1, 2)}
    if as_array:
        given |= {"X": _array(draw, table.x), "y": np.array(table.y)}
    given |= _forest_settings(draw, classes) | _weights(draw, table, "sample_weight")
    given |= draw.some(splitrule="extratrees", min_bucket=2, max_depth=9)
    bags = [{}, {"replace": False}, {"class_weight": "balanced"} if classes else {"sampsize": 150}]
    given |= draw.one(*bags, *[{"strata": "group", "sampsize": [40, 50, 60]}] * (not as_array))
    given["kind"] = RandomForestClassifier if classes else RandomForestRegressor
    new = _array(draw, table.new) if as_array else table.new
    return _seeded(draw, Case(_fit_estimator, given, table.whole, new), follows_r=False)


def _alone(draw, function, name, as_array, **shape):
    """Start a case that takes a table with no response."""
    table = noise(draw, kinds=NUMBERS if as_array else NARROW, **shape)
    x, new = (_array(draw, each) if as_array else each.copy() for each in (table.x, table.new))
    return Case(function, {name: x}, table.x, new)


def preProcess(draw, as_array):
    case = _alone(draw, prf.preProcess, "x", as_array, gaps=draw.one(True, False))
    steps = draw.one(["center"], ["center", "scale"], ["range"], ["medianImpute", "scale"])
    case.arguments |= {"method": [*steps, *draw.some(zv=1, nzv=1, corr=1)]}
    case.arguments |= draw.some(rangeBounds=[-1, 2], cutoff=0.05)
    return case


def missForest(draw, as_array):
    case = _alone(draw, prf.missForest, "xmis", as_array, gaps=True, also=["text"] * (not as_array))
    case.arguments |= {"ntree": TREES, "maxiter": 2, "mtry": 2}
    case.arguments |= draw.some(variablewise=True, decreasing=True, backend="ranger")
    case.arguments |= draw.some(nodesize=[6, 2], replace=False)
    return _seeded(draw, case)


def _searched(draw, function, classes, names):
    """Start a case of a function that takes predictors and a response, and fits many forests."""
    case, table = _supervised(draw, function, classes, (*DROPPING, *FILLING), ["x", "array"])
    data = {name: case.arguments.pop(own) for name, own in zip(names, "xy", strict=True)}
    case.arguments |= data | _weights(draw, table) | _bags(draw, table, classes)
    return _seeded(draw, case)


def rfcv(draw, classes):
    case = _searched(draw, prf.rfcv, classes, ["trainx", "trainy"])
    case.arguments |= {"ntree": 10, "cv_fold": 2, **draw.some(recursive=True)}
    return case


def tuneRF(draw, classes):
    case = _searched(draw, prf.tuneRF, classes, ["x", "y"])
    case.arguments |= {"ntreeTry": TREES, "mtryStart": 1, "improve": 1}
    case.arguments |= {"plot": False, "trace": False}
    return case


def rfImpute(draw, as_array):
    case = _alone(draw, prf.rfImpute, "x", as_array, gaps=True, rows=100)
    case.arguments |= {"y": draw.normal(size=100), "iter": 2, "ntree": 10}
    return _seeded(draw, case)


def boot(draw):
    case = _alone(draw, prf.boot, "data", as_array=True, rows=40)
    # The first of these returns a view of the data.
    statistic = draw.one(
        lambda data, rows: data[rows[0]], lambda data, rows: data[rows].mean(axis=0)
    )
    case.arguments |= {"statistic": statistic, "R": 20, **draw.some(strata=draw.codes(40, 2))}
    return _seeded(draw, case)


def scores(draw, function):
    """Judge a score, or a guess, of two classes."""
    table = noise(draw, 2, rows=60)
    score = draw.one(np.array(table.x.a), table.x.a.copy(), np.sort(table.x.a))
    labels = draw.one(np.array(table.y), table.y.copy(), np.array(table.y.cat.codes))
    arguments = {
        pROC.roc: {"response": labels, "predictor": score, "quiet": True, "ci": True},
        ROCR.prediction: {"predictions": score, "labels": labels},
        prf.confusionMatrix: {"data": draw.permutation(np.array(labels)), "reference": labels},
    }
    return Case(function, arguments[function], table.whole)


def _each(maker, *options):
    return [(maker, *chosen) for chosen in product(*options)]


BOTH = [True, False]
RECIPES = [
    *_each(forest, [0, 0, 0, 2, 2, 3], BOTH),
    *_each(unsupervised, BOTH),
    *_each(
        ranger,
        ["regression", "quantiles", "classes", "probability"],
        [None, "ignore", "order", "partition"],
    ),
    *_each(tree, [0, 2, 3]),
    *_each(gbm, [0, 2]),
    *_each(train, METHODS, ["boot", "cv", "indexOut"]),
    *_each(train, [None], ["repeatedcv", "LGOCV", "LOOCV", "index", "none"]),
    *_each(train, [None], ["boot", "cv"], ["up", "down"]),
    *_each(train, ["rf", "ranger"], ["oob"], [None, "down"]),
    *_each(estimator, [0, 2, 3]),
    *_each(preProcess, BOTH),
    *_each(missForest, BOTH),
    *_each(rfcv, [0, 3]),
    *_each(tuneRF, [0, 2]),
    *_each(rfImpute, BOTH),
    *_each(boot),
    *_each(scores, [pROC.roc, ROCR.prediction, prf.confusionMatrix]),
]
"""A function that makes a case, and its fixed choices. The numbers go round this list."""

MODELS = {forest, unsupervised, ranger, tree, gbm, train, estimator, preProcess, missForest}
FIRST = int(os.environ.get("PROPERTIES_FIRST", "0"))
COUNT = int(os.environ.get("PROPERTIES_COUNT", len(RECIPES)))


def case(number):
    maker, *choices = RECIPES[number % len(RECIPES)]
    return maker(Draw(number), *choices)


def numbers(makers=None):
    """Give a test the number of each case that one of the `makers` makes, or of every case."""
    recipes = {number: RECIPES[number % len(RECIPES)] for number in range(FIRST, FIRST + COUNT)}
    chosen = [
        pytest.param(number, id=f"{number}-{recipe[0].__name__}")
        for number, recipe in recipes.items()
        if makers is None or recipe[0] in makers
    ]
    return pytest.mark.parametrize("number", chosen)
