"""SHAP values against the shap package's on the same trees, and partialPlot's false peaks."""

import numpy as np
import pandas as pd
import pytest
import shap

from parity.outside_data import DATA, california, needs_outside_data
from parity.shap_trees import tree_explainer
from pyrandomforest import (
    load_dataset,
    na_roughfix,
    partialPlot,
    randomForest,
    readRDS,
    saveRDS,
    set_seed,
    shap_values,
)
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor


def agree(model, x, classes=(None,), shares=False):
    explainer = tree_explainer(model, shares)
    theirs = explainer.shap_values(x.to_numpy(float)).reshape(*x.shape, -1)
    for place, label in enumerate(classes):
        ours = shap_values(model, x, label)
        np.testing.assert_allclose(
            ours.values, theirs[..., place], atol=1e-11 * np.abs(theirs).max()
        )
        assert ours.base_value == pytest.approx(np.ravel(explainer.expected_value)[place], 1e-12)


def with_missing(x):
    return x.mask(np.random.default_rng(0).random(x.shape) < 0.15)


@pytest.mark.parametrize("seed", [None, 1])
def test_forests_of_both_engines(seed):
    set_seed(seed)
    boston, iris = load_dataset("Boston"), load_dataset("iris")
    settings = {"ntree": 30, "random_state": None if seed else 1}
    agree(randomForest("medv ~ .", boston, **settings), boston.drop(columns="medv"))
    rf = randomForest("Species ~ .", iris, **settings)
    agree(rf, iris.drop(columns="Species"), rf.classes)


def test_estimators_with_missing_values():
    boston, iris = load_dataset("Boston"), load_dataset("iris")
    x = with_missing(boston.drop(columns="medv"))
    agree(RandomForestRegressor(30, random_state=1).fit(x, boston.medv), x)
    x = with_missing(iris.drop(columns="Species"))
    model = RandomForestClassifier(30, nodesize=10, random_state=1).fit(x, iris.Species)
    agree(model, x, model.classes_, shares=True)


@needs_outside_data
def test_full_trees_on_California_Housing():
    x, y = california()
    agree(randomForest(x, y, ntree=20, nodesize=1, random_state=1), x[::500])


def test_a_forest_from_an_R_file_takes_a_background(tmp_path):
    seats = load_dataset("Carseats")
    saveRDS(randomForest("Sales ~ .", seats, ntree=30, random_state=1), tmp_path / "rf.rds")
    rf = readRDS(tmp_path / "rf.rds")
    with pytest.raises(ValueError, match="background="):
        shap_values(rf, seats)
    found = shap_values(rf, seats, background=seats)
    np.testing.assert_allclose(found.base_value + found.values.sum(axis=1), rf.predict(seats))
    assert found.base_value == pytest.approx(rf.predict(seats).mean())


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
def test_the_shap_package_draws_the_result():
    seats = load_dataset("Carseats")
    found = shap_values(randomForest("Sales ~ .", seats, ntree=30, random_state=1), seats)
    handed = found.to_shap()
    np.testing.assert_array_equal(handed[:, "Price"].values, found.values.Price)
    assert handed[0].base_values == found.base_value
    ax = shap.plots.waterfall(handed[0], show=False)
    assert "Bad = ShelveLoc" in [label.get_text() for label in ax.figure.axes[0].get_yticklabels()]
    shap.plots.beeswarm(handed, show=False)
    shap.plots.bar(handed, show=False)
    for name in "Price", "ShelveLoc":
        shap.plots.scatter(handed[:, name], color=handed, show=False)


@needs_outside_data
def test_Titanics_false_peak_for_Age_is_drawn_by_neither_engine():
    people = pd.read_csv(DATA / "titanic-train.csv", dtype={"Sex": "category"})
    people = na_roughfix(people[["Survived", "Pclass", "Sex", "Age", "SibSp", "Parch", "Fare"]])

    step = slice(23, 25)  # From 37 to 38.6.
    ages = np.linspace(people.Age.min(), people.Age.max(), 51)[step]

    def fall(rf, prob=False):
        return -np.diff(partialPlot(rf, people, "Age", prob=prob, plot=False).y[step])[0]

    ours = randomForest("factor(Survived) ~ .", people, random_state=1)
    set_seed(1)
    in_r = randomForest("factor(Survived) ~ .", people)
    assert max(abs(fall(rf, prob=True)) for rf in (ours, in_r)) < 0.03
    # R's own curve, in which a share of 0 counts as 2e-16.
    shares = [in_r.predict(people.assign(Age=age), "prob") for age in ages]
    logs = [np.log(each.clip(lower=np.finfo(float).eps)) for each in shares]
    peak = -np.diff([(each[0] - each.mean(axis=1)).mean() for each in logs])[0]
    assert max(abs(fall(rf)) for rf in (ours, in_r)) < peak / 4
