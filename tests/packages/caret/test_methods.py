"""train's methods, preprocessing and threads. tests/cases/groups has their cases against R."""

import pickle
import threading

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    caret,
    factor,
    gbm_perf,
    load,
    load_dataset,
    na_learn,
    na_roughfix,
    partialPlot,
    plot,
    predict,
    readRDS,
    runif,
    save,
    saveRDS,
    set_seed,
    summary,
)
from pyrandomforest.model import resampling
from pyrandomforest.packages.caret.search import Fitter
from tests.interop.r_files.r_forests import FIXTURES, read, table

SEATS, IRIS = load_dataset("Carseats")[:120], load_dataset("iris")
HOLES = SEATS.assign(Price=SEATS.Price.mask(SEATS.index % 7 == 0))
pytestmark = pytest.mark.filterwarnings("ignore:.*(never out of bag|invalid mtry)")

CV = caret.trainControl("cv", 2)
SETTINGS = {
    "rf": {"ntree": 20, "tuneLength": 2},
    "gbm": {"tuneGrid": {"n.trees": [5, 9], "interaction.depth": 1, "shrinkage": 0.1,
                         "n.minobsinnode": 3}},
    "ranger": {"num_trees": 20, "importance": "impurity",
               "tuneGrid": {"mtry": [2, 99], "splitrule": "gini", "min_node_size": 1}},
}  # fmt: skip


def tuned(method="rf", given=("US ~ .", SEATS), **changes):
    settings = {"trControl": CV, "random_state": 1} | SETTINGS[method] | changes
    return caret.train(*given, method, **settings)


def missed(data, lev, model):
    return {"missed": (data.pred != data.obs).mean(), "SD": len(lev)}


@pytest.mark.parametrize("method", SETTINGS)
def test_threads_change_no_figure_and_no_later_draw(method, monkeypatch):
    monkeypatch.setattr(resampling, "_MIN_SERIAL_FIT", 0)

    def run(n_jobs):
        set_seed(1)
        control = caret.trainControl("boot", 3, sampling="down", savePredictions=True)
        fit = tuned(method, trControl=control, random_state=None, n_jobs=n_jobs)
        return fit.pred, predict(fit), runif(1)[0]

    (pred, fitted, draw), (threaded, refitted, same_draw) = run(1), run(3)
    assert pred.equals(threaded)
    assert fitted.equals(refitted)
    assert draw == same_draw


@pytest.mark.parametrize("random_state", [None, 1])
def test_an_interrupt_stops_the_fits_that_are_still_running(random_state, monkeypatch):
    trial, started, ends = Fitter.trial, threading.Event(), []

    def interrupt_or_try(self, candidates, *args):
        if candidates[0]["mtry"] == 1:
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        ends.append("stopped")
        trial(self, candidates, *args)
        ends.append("finished")

    monkeypatch.setattr(Fitter, "trial", interrupt_or_try)
    set_seed(1)
    settings = {"ntree": 20_000, "tuneGrid": [1, 2], "random_state": random_state, "n_jobs": 2}
    with pytest.raises(KeyboardInterrupt):
        tuned(given=("Sales ~ .", SEATS), **settings)
    assert set(ends) == {"stopped"}


@pytest.mark.parametrize(
    ("seed", "seeding", "as_sets"),
    [
        (None, {}, True),
        (1, {"random_state": 1}, True),
        (1, {}, False),
        (None, {"seed": 1}, False),
        (None, {"seed": 1, "random_state": 1}, False),
    ],
)
def test_ranger_splits_factors_as_sets_unless_it_is_seeded_as_in_r(seed, seeding, as_sets):
    levels = np.arange(200) % 20
    x, y = pd.DataFrame({"f": pd.Categorical(levels)}), levels % 2 + levels / 1000
    grid = {"mtry": 1, "splitrule": "variance", "min_node_size": 1}
    set_seed(seed)
    fit = caret.train(
        x, y, "ranger", trControl=CV, tuneGrid=grid, num_trees=20, max_depth=1, **seeding
    )
    assert (fit.results.RMSE[0] < 0.2) == (caret.RMSE(predict(fit), y) < 0.2) == as_sets


@pytest.mark.parametrize("method", SETTINGS)
def test_random_state_leaves_rs_stream_alone(method):
    set_seed(1)
    tuned(method)
    assert runif(1)[0] == pytest.approx(0.2655087)


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.parametrize("has_formula", [True, False])
def test_every_method_is_stored_with_its_preprocessing_and_no_code(method, has_formula, tmp_path):
    secret, path = 61.23456789, tmp_path / "fit.npz"
    data = HOLES.assign(Income=[secret, *HOLES.Income[1:]], flat=1)
    given = ("US ~ . + Urban:Age", data) if has_formula else (data.drop(columns="US"), data.US)
    control = caret.trainControl("cv", 2, classProbs=True, summaryFunction=missed)
    steps = ["zv", "center", "scale", "medianImpute"]
    fit = tuned(method, given, trControl=control, preProcess=steps, maximize=False)
    assert fit.perfNames == ["missed", "SD"]
    assert fit.results.missed.min() < 0.35
    assert "flat" not in caret.varImp(fit).importance.index
    save(fit, path)
    save(fit, tmp_path / "small.npz", keep_rows=method == "gbm")  # A gbm always keeps them.
    for stored in (pickle.dumps(fit), path.read_bytes()):
        assert np.float64(secret).tobytes() not in stored
        assert b"test_caret" not in stored
    for loaded in (pickle.loads(pickle.dumps(fit)), load(path), load(tmp_path / "small.npz")):
        assert repr(loaded) == repr(fit)
        assert predict(loaded, data, type="prob").equals(predict(fit, type="prob"))
        assert predict(loaded, data).notna().all()
        with pytest.raises(ValueError, match="summaryFunction was not stored"):
            tuned(method, trControl=loaded.control)


def test_each_resample_learns_the_steps_from_its_own_rows():
    x = pd.DataFrame({"noise": [1, 2] * 10, "a": [*[0] * 5, *[9] * 5, *[np.nan] * 2, *[9] * 8]})
    x.loc[4, "a"] = 9
    y = np.where(x.a == 0, "low", "high")
    control = caret.trainControl(index=[range(7)], indexOut=[[10, 11]], savePredictions=True)
    fit = tuned(given=(x, y), trControl=control, preProcess="medianImpute", tuneGrid=[2])
    assert fit.pred.pred.tolist() == ["low", "low"]  # The median of all the rows is 9.
    assert predict(fit, x[10:12]).tolist() == ["high", "high"]


def test_a_factor_that_medians_cannot_fill_is_named():
    x = SEATS[["Price", "Urban"]].mask(HOLES.Price.isna(), axis=0)
    with pytest.raises(ValueError, match="leaves missing values in 'Urban'"):
        tuned(given=(x, SEATS.US), preProcess="medianImpute")


@pytest.mark.parametrize(
    ("method", "action"), [("rf", na_learn), ("rf", na_roughfix), ("gbm", na_learn), ("gbm", None)]
)
def test_incomplete_rows_are_predicted(method, action):
    flowers = IRIS[: 100 if method == "gbm" else None].astype({"Species": str})
    flowers.loc[::5, "Petal.Width"] = None
    fit = tuned(method, ("Species ~ .", flowers), na_action=action, preProcess="range")
    found = predict(pickle.loads(pickle.dumps(fit)), flowers)
    assert found.equals(predict(fit))
    assert (found == flowers.Species).mean() > 0.9


@pytest.mark.parametrize("method", ["rf", "ranger"])
def test_forests_take_weights_and_do_not_store_those_that_repeat_a_predictor(method):
    # Under heavier weights, randomForest refuses bags that hold a single class.
    weights = np.where(SEATS.US == "No", 1000.0 if method == "ranger" else 100.0, 1.0)
    assert (predict(tuned(method, weights=weights)) == "No").mean() > 0.7
    fit = tuned(method, weights="Age", preProcess="scale")
    assert SEATS.Age.to_numpy(float).tobytes() not in pickle.dumps(fit.finalModel)


@pytest.mark.parametrize("probabilities", [False, True])
def test_ranger_is_tuned_out_of_bag(probabilities):
    control = caret.trainControl("oob", classProbs=probabilities)
    fit = tuned("ranger", ("Species ~ .", IRIS), trControl=control)
    assert fit.results.Accuracy.between(0.9, 0.99).all()
    assert "Tuning parameter 'min.node.size' was held constant at a value of 1" in repr(fit)


def test_a_metric_that_was_not_measured_gives_way_aloud():
    with pytest.warns(UserWarning, match="Accuracy is used.*summaryFunction=twoClassSummary"):
        fit = tuned(metric="ROC", trControl=caret.trainControl("cv", 2, classProbs=True))
    assert fit.metric == "Accuracy"


def test_a_dict_of_several_long_columns_is_ambiguous():
    with pytest.raises(ValueError, match=r"expand_grid.*DataFrame"):
        tuned("gbm", tuneGrid=SETTINGS["gbm"]["tuneGrid"] | {"shrinkage": [0.1, 0.2]})


def test_models_judged_on_other_rows_are_not_paired_silently():
    compared = caret.resamples([tuned(), tuned("gbm", random_state=2)])
    with pytest.warns(UserWarning, match="not paired"):
        differences = caret.diff(compared)
    means = summary(compared).statistics["Kappa"].Mean
    upper = summary(differences).statistics["Kappa"].iloc[0, 1]
    assert upper == pytest.approx(means.Model1 - means.Model2)
    plot(compared, metric="Kappa")
    drawn = [line.get_xdata()[0] for line in plt.gca().lines if len(line.get_xdata()) == 1]
    np.testing.assert_allclose(drawn, summary(compared).statistics["Kappa"].Median)


def test_the_tuning_plot_has_a_line_for_each_other_setting():
    grid = caret.expand_grid(**SETTINGS["gbm"]["tuneGrid"] | {"shrinkage": [0.1, 0.2]})
    fit = tuned("gbm", tuneGrid=grid)
    plot(fit)
    expected = fit.results.query("shrinkage == 0.2")[["n_trees", "Accuracy"]]
    np.testing.assert_array_equal(plt.gca().lines[1].get_xydata(), expected)


def test_preprocessing_finds_columns_by_name_and_leaves_the_rest(tmp_path):
    learned = caret.preProcess(HOLES.astype({"Age": "Int64", "US": str}), ["range", "medianImpute"])
    save(learned, tmp_path / "steps.npz")
    new = HOLES.iloc[::-1, ::-1].assign(note="x")
    before, made = new.copy(), predict(load(tmp_path / "steps.npz"), new)
    assert new.equals(before)
    assert made[["US", "note"]].equals(new[["US", "note"]])
    price = new.Price.fillna(new.Price.median())
    np.testing.assert_allclose(made.Price, (price - price.min()) / np.ptp(price))
    with pytest.raises(ValueError, match="Price"):
        predict(learned, new.drop(columns="Price"))


@pytest.mark.parametrize("rows", [30, 5000])
def test_correlations_are_pairwise_at_any_size(rows):
    from pyrandomforest.packages.caret.filters import correlations

    x = pd.DataFrame(np.random.RandomState(0).rand(rows, 40)).assign(flat=1.0)
    x.iloc[:5, 3] = np.nan
    expected = x.corr().to_numpy(copy=True)
    np.fill_diagonal(expected, 1)
    np.testing.assert_allclose(correlations(x.to_numpy().T), expected, atol=1e-12)


def test_a_caret_model_from_r_scales_new_rows_itself():
    rows, bare = table(), readRDS(FIXTURES / "caret_scaled.rds", name="finalModel")
    fit = read("caret_scaled")
    assert not fit.predict(rows, type="prob").equals(bare.predict(rows, type="prob"))
    scaled = rows.assign(a=rows.a / table(name="d").a.std())
    assert fit.predict(rows, type="prob").equals(bare.predict(scaled, type="prob"))


@pytest.mark.parametrize("method", SETTINGS)
def test_partial_dependence_is_in_the_units_of_the_table(method):
    control = caret.trainControl("cv", 2, classProbs=True)
    fit = tuned(method, trControl=control, preProcess=["center", "scale"])
    found = partialPlot(fit, SEATS, "Advertising", "Yes", n_pt=3, prob=True, plot=False)
    means = [predict(fit, SEATS.assign(Advertising=x), "prob").Yes.mean() for x in found.x]
    assert found.x[-1] == SEATS.Advertising.max()
    np.testing.assert_allclose(found.y, means)


@pytest.mark.parametrize("distribution", ["bernoulli", "gaussian"])
def test_boosting_predicts_one_chance_for_two_classes_or_for_zeros_and_ones(distribution):
    x, grid = SEATS[["Advertising", "Price"]], SETTINGS["gbm"]["tuneGrid"] | {"n.trees": 9}
    how = {"distribution": distribution, "tuneGrid": grid, "trControl": caret.trainControl("none")}
    classes, numbers = (tuned("gbm", (x, y), **how) for y in (SEATS.US, 1.0 * (SEATS.US == "No")))
    chance = predict(numbers.finalModel, x, type="response").tolist()
    assert predict(classes, x, "prob").No.tolist() == predict(numbers, x).tolist() == chance
    assert (predict(classes, x) == "No").tolist() == [each >= 0.5 for each in chance]


def test_a_forest_is_not_taken_without_its_preprocessing(tmp_path):
    control = caret.trainControl("none")
    fit = caret.train("Species ~ .", IRIS, preProcess="center", trControl=control, ntree=5)
    with pytest.raises(ValueError, match="preprocesses its columns"):
        saveRDS(fit, tmp_path / "fit.rds")


def test_boosting_on_copied_rows_has_no_out_of_bag_estimate():
    table = load_dataset("iris").assign(Species=lambda iris: factor(iris.index % 5 == 0))
    control = caret.trainControl("none", sampling="up")
    boosted = caret.train("Species ~ .", table, "gbm", trControl=control, random_state=1).finalModel
    assert np.isnan(boosted.oobag_improve).all()
    with pytest.raises(ValueError, match="copied, so it has no OOB estimate"):
        gbm_perf(boosted, method="OOB")
