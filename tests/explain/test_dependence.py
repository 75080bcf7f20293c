"""partialPlot's numbers, against one `predict` for each point."""

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import load_dataset, na_omit, partialPlot, predict, randomForest, ranger
from pyrandomforest.explain import dependence
from pyrandomforest.sklearn import RandomForestClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag", "ignore:Text predictors")


def by_predicting(rf, data, name, grid, focus=None, w=None):
    means = []
    for value in grid:
        found = predict(rf, data.assign(**{name: value}), "prob" if rf.classes else "response")
        if rf.classes:
            logs = np.log(found.replace(0, 0.5 / rf.ntree))
            found = logs[focus or rf.classes[0]] - logs.mean(axis=1)
        means.append(np.average(found.dropna(), weights=None if w is None else w[found.notna()]))
    return means


def check(rf, data, name, focus=None, w=None, **settings):
    found = partialPlot(rf, data, name, focus, w, plot=False, **settings)
    expected = by_predicting(rf, data, name, found.x, focus, w)
    np.testing.assert_allclose(found.y, expected, rtol=1e-12, atol=1e-12)
    assert np.ptp(found.y) > 0
    return found


@pytest.mark.parametrize("name", ["Price", "US"])
@pytest.mark.parametrize(("response", "focus"), [("Sales", None), ("ShelveLoc", "Good")])
def test_the_curve_is_the_weighted_mean_prediction(engine, seats, name, response, focus):
    rf = randomForest(f"{response} ~ .", seats, ntree=10, **engine())
    check(rf, seats, name, focus, np.arange(120.0), n_pt=6)


def test_threads_and_pieces_change_no_digit(seats, monkeypatch):
    rf = randomForest("Sales ~ .", seats, ntree=10, corr_bias=True, random_state=1)
    whole = check(rf, seats, "Age", n_pt=7, n_jobs=1)
    monkeypatch.setattr(dependence, "_CELLS_AT_ONCE", 250)
    assert partialPlot(rf, seats, "Age", n_pt=7, plot=False, n_jobs=3).y.tolist() == list(whole.y)


def test_the_grid_skips_gaps(engine):
    air = load_dataset("airquality")
    rf = randomForest("Temp ~ .", air, ntree=10, na_action=na_omit, **engine())
    assert check(rf, air, "Solar.R", n_pt=3).x.tolist() == [7, 170.5, 334]
    assert len(partialPlot(rf, air, "Solar.R", plot=False).x) == 51
    assert partialPlot(rf, air, "Month", plot=False).x.tolist() == [5, 6, 7, 8, 9]
    with pytest.raises(ValueError, match="no complete row"):
        partialPlot(rf, air.assign(Wind=np.nan), "Month", plot=False)


def test_a_ranger_forests_factor_has_its_levels_even_one_that_it_takes_as_missing(seats):
    data = seats.assign(ShelveLoc=seats.ShelveLoc.mask(seats.ShelveLoc == "Bad"))
    fit = ranger("US ~ ShelveLoc + Price + Sales", data, num_trees=5, probability=True, seed=1)
    with pytest.warns(UserWarning, match="No training row had 'Bad'"):
        found = partialPlot(fit, data, "ShelveLoc", prob=True, plot=False)
    assert found.x.tolist() == ["Bad", "Good", "Medium"]
    tables = (data.assign(ShelveLoc=level) for level in (None, "Good", "Medium"))
    np.testing.assert_allclose(found.y, [predict(fit, t).predictions["No"].mean() for t in tables])


def test_text_is_a_factor_and_other_columns_are_refused(engine, seats):
    data = seats.astype({"ShelveLoc": str})
    rf = randomForest("Sales ~ ShelveLoc + Price", data, ntree=10, **engine())
    assert check(rf, data, "ShelveLoc").x.tolist() == ["Bad", "Good", "Medium"]
    with pytest.raises(ValueError, match="name a predictor of the model, not 'Age'"):
        partialPlot(rf, data, "Age", plot=False)
    with pytest.raises(TypeError, match="the name of one predictor"):
        partialPlot(rf, data, data.Price, plot=False)


def test_the_curve_is_the_first_classs(engine, X, Y):
    curve = check(randomForest(X, Y, ntree=10, **engine()), X, "Petal.Width", n_pt=3)
    assert curve.y[0] > 0 > curve.y[-1]


def test_a_level_that_no_row_had_is_warned_of(engine, seats):
    data = seats[seats.ShelveLoc != "Bad"]
    rf = randomForest("Sales ~ .", data, ntree=5, **engine())
    with pytest.warns(UserWarning, match="No training row had 'Bad'"):
        partialPlot(rf, data, "ShelveLoc", plot=False)


@pytest.mark.parametrize("name", ["lstat", "rm", "rad", "old"])
def test_a_column_reaches_every_predictor_computed_from_it(boston, name):
    data = boston.assign(old=boston.age > 70)
    formula = "medv ~ log(lstat) + rm + I(rm * lstat) + factor(rad) + ifelse(old, dis, 0)"
    before = data.copy()
    check(randomForest(formula, data, ntree=10, random_state=1), data, name, n_pt=4)
    pd.testing.assert_frame_equal(data, before)


def test_dates_and_unnamed_columns(boston):
    data = boston.assign(day=pd.date_range("2020-01-01", periods=len(boston), tz="Asia/Tokyo"))
    curve = check(randomForest("medv ~ day + rm", data, ntree=5), data, "day", n_pt=3)
    assert list(curve.x) == data.day.iloc[[0, 84, -1]].tolist()
    x = boston[["rm", "lstat"]]
    named, bare = (randomForest(t, boston.medv, ntree=5, random_state=1) for t in (x, x.to_numpy()))
    expected = partialPlot(named, x, "lstat", plot=False).y
    np.testing.assert_array_equal(partialPlot(bare, x.to_numpy(), 1, plot=False).y, expected)


@pytest.mark.parametrize("name", ["Price", "ShelveLoc"])
def test_each_rows_curve_is_its_probability(engine, seats, name):
    rf = randomForest("US ~ .", seats, ntree=10, **engine())
    data = seats.assign(Age=seats.Age.mask(seats.index == 3))
    found = partialPlot(rf, data, name, "Yes", n_pt=4, prob=True, ice=True, plot=False)
    for value in found.x:
        expected = predict(rf, seats.assign(**{name: value}), "prob")["Yes"].mask(seats.index == 3)
        pd.testing.assert_series_equal(found.individual[value], expected, check_names=False)
    np.testing.assert_allclose(found.y, found.individual.mean())


@pytest.mark.parametrize("name", ["Price", "ShelveLoc"])
def test_an_estimators_curve_follows_its_class_shares_through_missing_values(seats, name):
    x = seats[["Price", "Age", "ShelveLoc", "Urban"]]
    x = x.mask(np.random.default_rng(0).random(x.shape) < 0.2)
    model = RandomForestClassifier(5, nodesize=8, random_state=1).fit(x, seats.US)
    found = partialPlot(model, x, name, n_pt=4, prob=True, ice=True, plot=False)
    shares = np.array([model.predict_proba(x.assign(**{name: value})) for value in found.x])
    np.testing.assert_allclose(found.individual.T, shares[:, :, 0], atol=1e-15)
    logs = np.log(np.maximum(shares, 0.5 / 5))
    expected = (logs[:, :, 0] - logs.mean(axis=2)).mean(axis=1)
    np.testing.assert_allclose(partialPlot(model, x, name, n_pt=4, plot=False).y, expected)


@pytest.mark.parametrize(
    "names", [["rm", "dis"], ("lstat", "rm"), ["rm", "lstat"], ["rad", "lstat"]]
)
def test_two_variables_give_the_mean_at_each_pair_of_values(boston, names):
    rf = randomForest("medv ~ log(lstat) + rm + dis + factor(rad)", boston, ntree=5, random_state=1)
    found = partialPlot(rf, boston, names, n_pt=3, plot=False)
    expected = [
        by_predicting(rf, boston.assign(**{names[0]: value}), names[1], found.x[1])
        for value in found.x[0]
    ]
    np.testing.assert_allclose(found.y, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("x_var", "settings", "message"),
    [
        (["rm", "rm"], {}, "two different ones"),
        (["rm", "dis", "age"], {"add": True}, "cannot go with add"),
        (["rm", "dis"], {"ice": True}, "must be one predictor"),
        (["rm", "dis"], {"n_pt": 400}, "Lower n_pt"),
        ("rm", {"prob": True}, "for classification"),
    ],
)
def test_options_that_do_not_fit_are_refused(boston, x_var, settings, message):
    rf = randomForest("medv ~ .", boston, ntree=2, random_state=1)
    with pytest.raises(ValueError, match=message):
        partialPlot(rf, boston, x_var, **settings)
