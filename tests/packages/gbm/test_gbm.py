"""gbm, where R is no judge. tests/recorded holds R's own numbers."""

import io
import sys
import threading

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    factor,
    gbm,
    gbm_perf,
    load_dataset,
    plot,
    predict,
    runif,
    set_seed,
    summary,
)
from pyrandomforest._util import messages
from pyrandomforest.packages.gbm import boosting
from tests.engine.test_interrupts_and_limits import posix, press_ctrl_c_during

CARSEATS = load_dataset("Carseats")


def fit(data=CARSEATS, formula="Sales ~ .", distribution="gaussian", **arguments):
    return gbm(formula, distribution, data, **{"n_trees": 20, "random_state": 1} | arguments)


@pytest.fixture(scope="module")
def model():
    return fit(interaction_depth=3)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_stump_takes_the_best_weighted_split(offset):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 30, (80, 3)), rng.uniform(0.1, 3, 80)
    y = rng.normal(size=80)
    table = pd.DataFrame(x, columns=list("abc")).assign(y=y + offset)
    grown = fit(table, "y ~ .", weights=w, n_trees=1, shrinkage=1, bag_fraction=1)
    sides = [column < cut for column in x.T for cut in range(30)]
    stumps = [
        np.where(left, *(np.average(y[side], weights=w[side]) for side in (left, ~left)))
        for left in sides
        if 10 <= left.sum() <= 70
    ]
    best = min(stumps, key=lambda stump: w @ (y - stump) ** 2)
    np.testing.assert_allclose(grown.fit - offset, best, atol=1e-5)


def test_in_a_fold_each_row_keeps_its_weight():
    weights = np.where(np.arange(400) % 2, 1e-12, 1.0)
    table = CARSEATS.assign(Sales=np.where(weights < 1, 100.0, 0.0))
    assert fit(table, weights=weights, cv_folds=3, n_trees=1, shrinkage=0).cv_error[0] < 1e-6


def test_levels_past_the_first_word_are_split_on():
    codes = np.arange(1400) % 140
    table = {"x": factor(codes), "y": (codes % 3 == 0) * 1.0}
    grown = fit(table, "y ~ x", n_trees=1, shrinkage=1, bag_fraction=1)
    np.testing.assert_allclose(predict(grown, table), table["y"], atol=1e-12)


def test_predicting_many_rows_is_predicting_each(model):
    rows = np.arange(5000) % 400
    assert predict(model, CARSEATS.iloc[rows]).tolist() == model.fit.iloc[rows].tolist()
    assert predict(model, CARSEATS.iloc[7]).tolist() == [model.fit[7]]
    assert predict(model, CARSEATS[:0]).empty
    assert predict(model, n_trees=[0, 20]).iloc[0].tolist() == [model.initF, model.fit[0]]


def test_more_trees_than_there_are_draws_a_warning(model):
    with pytest.warns(UserWarning, match="only 20 trees"):
        assert predict(model, CARSEATS, 5000).tolist() == model.fit.tolist()


def test_an_unknown_level_is_missing_and_draws_a_warning(model):
    with pytest.warns(UserWarning, match="'Goood'.*Did you mean 'Good'.*counts as missing"):
        predicted = predict(model, CARSEATS.assign(ShelveLoc="Goood"))
    assert predicted.equals(predict(model, CARSEATS.assign(ShelveLoc=None)))


def test_two_classes_are_the_same_as_zero_and_one(capsys):
    coded = fit(CARSEATS.assign(US=CARSEATS.US == "Yes"), "US ~ .", "bernoulli")
    labelled = fit(CARSEATS, "US ~ .", None)
    assert capsys.readouterr().out == "Distribution not specified, assuming bernoulli ...\n"
    assert labelled.fit.equals(coded.fit)
    assert "the probability of 'Yes'" in str(labelled)


def test_untidy_data_gives_the_same_model_and_is_left_alone(model):
    untidy = CARSEATS.astype({"Price": "Int64", "ShelveLoc": str}).set_axis(["row"] * 400)
    untidy["empty"], untidy["no level"] = np.nan, pd.Categorical([None] * 400, ["a"])
    before = untidy.copy()
    grown = fit(untidy, interaction_depth=3)
    assert predict(grown, untidy.iloc[:, ::-1]).tolist() == model.fit.tolist()
    assert grown.fit.index.equals(untidy.index)
    assert untidy.equals(before)


def test_random_state_repeats_on_any_threads_and_leaves_rs_stream_alone():
    set_seed(1)
    one, three = (fit(cv_folds=4, n_cores=cores) for cores in (1, 3))
    assert one.fit.equals(three.fit)
    assert one.cv_error.tolist() == three.cv_error.tolist()
    assert not one.fit.equals(fit(cv_folds=4, random_state=2).fit)
    assert runif(1)[0] == pytest.approx(0.2655086631)


def test_na_omit_drops_incomplete_rows():
    hitters = load_dataset("Hitters")
    expected = fit(hitters.dropna(), "Salary ~ .").fit
    assert fit(hitters, "Salary ~ .", na_action="na.omit").fit.equals(expected)


def test_unseeded_fits_differ():
    assert not fit(random_state=None).fit.equals(fit(random_state=None).fit)


def test_verbose_prints_rs_table(capsys):
    set_seed(1)
    gbm("medv ~ .", "gaussian", load_dataset("Boston"), n_trees=110, verbose=True)
    lines = capsys.readouterr().out.split("\n")
    assert lines[0] == "Iter   TrainDeviance   ValidDeviance   StepSize   Improve"
    assert lines[1] == "     1       77.4516             nan     0.1000    6.1743"
    assert [int(line[:6]) for line in lines[10:17]] == [10, 20, 40, 60, 80, 100, 110]


@posix
@pytest.mark.parametrize("folds", [0, 4])
def test_ctrl_c_ends_a_fit(folds, monkeypatch):
    monkeypatch.setattr(boosting, "STEPS_PER_CALL", 1)
    calls, threads = press_ctrl_c_during(monkeypatch, boosting, "_boost"), threading.enumerate()
    with pytest.raises(KeyboardInterrupt):
        fit(n_trees=100_000, cv_folds=folds, n_cores=2)
    for thread in set(threading.enumerate()).difference(threads):
        thread.join(60)  # One that was only starting ends by itself.
        assert not thread.is_alive()
    assert len(calls) < 10


def test_a_long_fit_shows_its_progress(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(messages, "QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", terminal)
    fit(cv_folds=2)
    assert "/60 " in terminal.getvalue()


@pytest.mark.parametrize("n_trees", [1, 3, 6])
def test_a_few_trees_still_have_a_best(n_trees):
    assert gbm_perf(fit(n_trees=n_trees), plot_it=False) == n_trees


def test_a_model_with_no_split_has_no_influence():
    grown = fit(CARSEATS.assign(Sales=1.0))
    assert not summary(grown, plotit=False)["rel.inf"].any()
    assert "of which 0 had" in str(grown)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: gbm("Sales ~ .", CARSEATS), "pass the table as data="),
        (lambda g: fit(distribution="poisson"), "not ported"),
        (lambda g: fit(distribution={"name": "quantile", "alpha": 0.5}), "not ported"),
        (lambda g: fit(distribution="Gaussian"), "Did you mean 'gaussian'"),
        (lambda g: fit(distribution="bernoulli"), "to be 0 or 1"),
        (lambda g: fit(formula="US ~ ."), "has classes"),
        (lambda g: fit(formula="ShelveLoc ~ ."), "more than two classes.*not ported"),
        (lambda g: fit(var_monotone=[1] * 10), "not ported"),
        (lambda g: fit(class_stratify_cv=True), "not ported"),
        (lambda g: fit(ntrees=5), "Did you mean 'n_trees'"),
        (lambda g: fit(interaction_depth=50), "at most 49"),
        (lambda g: fit(bag_fraction=0), "above 0"),
        (lambda g: fit(weights=np.arange(400)), "above 0"),
        (lambda g: fit(weights=np.full(400, 1e307)), "would overflow"),
        (lambda g: fit(CARSEATS[:42]), r"the training rows \(42\)"),
        (lambda g: fit(CARSEATS[:50], cv_folds=2), r"a fold's training rows \(25\)"),
        (lambda g: fit(CARSEATS.assign(Sales=CARSEATS.Sales * 1e200)), "overflowed"),
        (lambda g: fit(load_dataset("Hitters"), "Salary ~ ."), "'Salary' .59 rows.* has missing"),
        (lambda g: fit(CARSEATS.sort_values("US"), "US ~ .", None, train_fraction=0.3), "shuffle"),
        (lambda g: predict(fit(keep_data=False), n_trees=5), "Pass them as newdata"),
        (lambda g: predict(g, CARSEATS, type="prob"), "'link', 'response'"),
        (lambda g: predict(g, CARSEATS, single_tree=True), "not ported"),
        (lambda g: predict(g, CARSEATS.drop(columns="Age")), "lacks the column 'Age'"),
        (lambda g: gbm_perf(g, method="cv"), "cv_folds above 1"),
        (lambda g: gbm_perf(fit(bag_fraction=1)), "bag_fraction below 1"),
        (lambda g: gbm_perf(CARSEATS), "a model from gbm"),
        (lambda g: summary(g, method="permutation.test.gbm"), "not ported"),
        (lambda g: plot(g, "price"), "Did you mean 'Price'"),
        (lambda g: plot(g, 10), "at most 9"),
        (lambda g: plot(g, [0, 1, 2]), "return_grid=True"),
        (lambda g: plot(g, level_plot=False), r"of plot\(\) is not ported"),
    ],
)
def test_wrong_calls_say_what_is_wrong(call, message, model):
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)


@pytest.mark.parametrize("low", [0.7, 1.0, 1e300, 5e-324, -0.3])
def test_neighbouring_doubles_are_split_like_any_two_values(low):
    rng = np.random.default_rng(0)
    high = rng.random(200) < 0.5
    y, x = 5 * high + rng.normal(size=200), np.where(high, np.nextafter(low, np.inf), low)
    close, apart = (
        gbm("y ~ x", "gaussian", {"x": each, "y": y}, random_state=1) for each in (x, 1.0 * high)
    )
    np.testing.assert_array_equal(close.train_error, apart.train_error)
    np.testing.assert_array_equal(predict(close, {"x": x}), apart.fit)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-100), (0, 1e100)])
def test_offsets_and_units_change_no_fit(offset, unit):
    table = load_dataset("Boston")[["medv", "rm", "lstat"]]
    plain, moved = (
        gbm("medv ~ .", "gaussian", each, n_trees=30, random_state=1)
        for each in (table, offset + unit * table)
    )
    np.testing.assert_allclose(moved.train_error / unit**2, plain.train_error, rtol=1e-2)


def test_a_response_too_small_to_square_is_refused():
    with pytest.raises(ValueError, match="'medv' is too small to square"):
        gbm("medv ~ .", "gaussian", load_dataset("Boston") * 1e-170)


def test_the_remedy_for_an_offset_gives_what_R_does_with_one():
    options = {"data": load_dataset("Boston"), "bag_fraction": 1, "n_trees": 20}
    with pytest.raises(ValueError, match="offset"):
        gbm("medv ~ rm + offset(lstat)", "gaussian", **options)
    boosted = gbm("I(medv - lstat) ~ rm", "gaussian", **options)
    assert boosted.train_error[-1] == pytest.approx(117.751198975, 1e-11)


def test_a_type_in_a_vector_of_one_is_that_type():
    boosted = fit(formula="US ~ .", distribution="bernoulli")
    link = boosted.predict(CARSEATS, type="link")
    assert boosted.predict(CARSEATS, type=["link"]).equals(link)
    grid = plot(boosted, return_grid=True, type="link")
    assert plot(boosted, return_grid=True, type=["link"]).equals(grid)
