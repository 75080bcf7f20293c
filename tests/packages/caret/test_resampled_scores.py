"""train's figures come from rows that no fit saw, and choose the right candidate."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    caret,
    combine,
    grow,
    load,
    load_dataset,
    predict,
    save,
    set_seed,
    train,
    trainControl,
)
from pyrandomforest.metrics.scores import direction_of
from pyrandomforest.packages.caret.summaries import SUMMARIES

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

BOSTON, IRIS = load_dataset("Boston")[::3], load_dataset("iris")
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("yabc"))
RARE = NOISE.assign(y=np.where(NOISE.index < 30, "yes", "no"))
THIRDS = [np.arange(k, 300, 3) for k in range(3)]
SMALL = {"ntree": 20, "tuneGrid": [2], "random_state": 1}
RANGER = {"method": "ranger", "num_trees": 20, "tuneLength": 1}
CV = trainControl("cv", 3)


@pytest.mark.parametrize("settings", [SMALL, RANGER])
def test_copies_of_a_row_do_not_judge_each_other(settings):
    with pytest.raises(ValueError, match=r'copies rows.*trainControl\("cv"\)'):
        train("y ~ .", RARE, trControl=trainControl("oob", sampling="up"), **settings)


@pytest.mark.parametrize(
    "settings",
    [SMALL | {"importance": True}, SMALL | {"localImp": 1}, RANGER | {"importance": "permutation"}],
)
def test_copies_of_a_row_do_not_make_noise_important(settings):
    with pytest.raises(ValueError, match=r"copies rows.*noise would look important"):
        train("y ~ .", RARE, trControl=trainControl("cv", sampling="up"), **settings)


def test_a_final_forest_on_copied_rows_reports_no_out_of_bag_error():
    up, down = (trainControl("none", sampling=each) for each in ("up", "down"))
    fit = pickle.loads(pickle.dumps(train("y ~ .", RARE, trControl=up, **SMALL)))
    assert fit.finalModel.y.value_counts().tolist() == [270, 270]
    assert fit.finalModel.err_rate.isna().all(axis=None)
    assert fit.finalModel.predicted.isna().all()
    assert "Number of trees: 20" in repr(fit.finalModel)
    assert np.isnan(train("y ~ .", RARE, trControl=up, **RANGER).finalModel.prediction_error)
    assert train("y ~ .", RARE, trControl=down, **SMALL).finalModel.err_rate.OOB.iloc[-1] > 0.3


@pytest.mark.parametrize("method", ["cv", "boot", "LGOCV"])
def test_without_an_index_each_resample_trains_on_the_rows_that_it_does_not_hold_out(method):
    fit = train("y ~ .", NOISE, trControl=trainControl(method, indexOut=THIRDS), **SMALL)
    others = [np.setdiff1d(NOISE.index, rows) for rows in THIRDS]
    np.testing.assert_array_equal(list(fit.control.index.values()), others)
    assert fit.results.Rsquared[0] < 0.05


@pytest.mark.parametrize(
    ("index", "held_out", "message"),
    [
        ([range(200)], [range(190, 300)], "trains on 10 of the rows"),
        (None, [range(300)], "holds out every row"),
        ([range(9), range(9)], [[10]], "1 sets of rows for 2"),
    ],
)
def test_held_out_rows_must_be_apart_from_the_training_rows(index, held_out, message):
    with pytest.raises(ValueError, match=message):
        train("y ~ .", NOISE, trControl=trainControl(index=index, indexOut=held_out), **SMALL)


@pytest.mark.parametrize("random_state", [None, 1])
def test_the_trees_use_the_weights_on_either_engine(random_state):
    set_seed(1)
    control, weights = trainControl("cv", 2, savePredictions=True), (BOSTON.medv < 20) * 1.0
    settings = SMALL | {"random_state": random_state}
    fit = train("medv ~ .", BOSTON, weights=weights, trControl=control, **settings)
    assert max(predict(fit).max(), fit.pred.pred.max()) < 20


def relative_error(data, lev, model):
    return {"MAPE": (abs(data.pred - data.obs) / data.obs).mean(), "MAE": 1, "ROC": 1}


@pytest.mark.parametrize("metric", [None, "MAPE"])
def test_a_metric_of_ones_own_needs_its_direction(metric):
    control = trainControl("cv", 2, summaryFunction=relative_error)
    settings = SMALL | {"tuneGrid": [1, 6], "trControl": control, "metric": metric}
    with pytest.raises(ValueError, match=r"'MAPE' is not one of caret's.*maximize=False"):
        train("medv ~ .", BOSTON, **settings)
    fit = train("medv ~ .", BOSTON, maximize=False, **settings)
    assert fit.bestTune.mtry[0] == fit.results.set_index("mtry").MAPE.idxmin()


@pytest.mark.parametrize(("metric", "maximize"), [("MAE", False), ("ROC", True)])
def test_carets_metrics_keep_their_direction_in_any_summary(metric, maximize):
    control = trainControl("cv", 2, summaryFunction=relative_error)
    settings = SMALL | {"tuneGrid": [1, 6], "trControl": control, "metric": metric}
    assert train("medv ~ .", BOSTON, **settings).maximize is maximize


def with_class(label, weights=None, **control):
    flowers = IRIS[50:].assign(Species=np.repeat([label, "zebra"], 50))
    settings = trainControl("cv", 2, classProbs=True, **control)
    return train("Species ~ .", flowers, trControl=settings, weights=weights, **SMALL)


@pytest.mark.parametrize("summary", [caret.twoClassSummary, caret.multiClassSummary])
@pytest.mark.parametrize("label", ["pred", "obs", "rowIndex", "weights"])
def test_the_name_of_a_class_changes_no_figure(label, summary):
    found, expected = (
        with_class(name, np.ones(100), summaryFunction=summary).results for name in (label, "ant")
    )
    assert found.equals(expected)


@pytest.mark.parametrize(
    ("label", "control"),
    [
        ("obs", {"summaryFunction": relative_error}),
        *((label, {"savePredictions": True}) for label in ("rowIndex", "mtry", "Resample")),
    ],
)
def test_a_class_cannot_share_a_column_of_the_predictions(label, control):
    with pytest.raises(ValueError, match=f"The class '{label}' has the name of another column"):
        with_class(label, **control)


def test_a_summary_does_not_read_classes_as_probabilities():
    with pytest.raises(ValueError, match="the class 'obs'"):
        caret.mnLogLoss({"obs": ["obs", "b"], "b": [0.5, 0.5]})


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    "setting", [{"class_weights": [1, 1, 5]}, {"sample_fraction": [0.3, 0.3, 0.1]}]
)
def test_rangers_settings_by_class_follow_a_resample_that_lacks_one(setting, seed):
    set_seed(seed)
    fit = train("Species ~ .", IRIS[:101], trControl=CV, **RANGER, **setting)
    assert (fit.resample.Accuracy > 0.8).tolist() == [True] * 3


@pytest.mark.parametrize(("method", "failed"), [("cv", "4 of 12"), ("oob", "2 of 6")])
def test_a_candidate_that_cannot_be_fitted_is_passed_over(method, failed):
    settings = RANGER | {"tuneLength": 3, "trControl": trainControl(method, 2)}
    with pytest.warns(UserWarning, match=f"{failed} fits failed.*always_split_variables"):
        fit = train("medv ~ .", BOSTON, always_split_variables="rm", **settings)
    assert fit.results.RMSE.isna().tolist() == (fit.results.mtry == 13).tolist()
    assert fit.bestTune.mtry[0] < 13
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_a_resample_that_cannot_be_fitted_is_passed_over():
    control = trainControl(index=[range(50), range(200)])
    with pytest.warns(UserWarning, match="1 of 2 fits failed.*sampsize"):
        fit = train("y ~ .", NOISE, trControl=control, replace=False, sampsize=100, **SMALL)
    assert fit.resample.RMSE.isna().tolist() == [True, False]
    assert fit.results.RMSE[0] == fit.resample.RMSE[1]


def test_a_forest_on_copied_rows_never_regains_an_out_of_bag_error(tmp_path):
    up = trainControl("none", sampling="up")
    fit = train("y ~ .", RARE, trControl=up, **SMALL)
    other = train("y ~ .", RARE, trControl=up, nodesize=3, **SMALL)
    save(fit.finalModel, tmp_path / "forest.npz")
    for model in (fit, pickle.loads(pickle.dumps(fit.finalModel)), load(tmp_path / "forest.npz")):
        grown = grow(model, 5, data=RARE)
        assert (grown if model is not fit else grown.finalModel).oob_times.sum() == 0
        both = combine(model, other)
        forest = both.finalModel if model is fit else both
        assert (forest.ntree, forest.confusion, forest.err_rate) == (40, None, None)
        assert len(predict(both, RARE)) == len(RARE)
    for text in (repr(fit.finalModel), fit.finalModel._repr_html_(), repr(both)):
        assert "none, since sampling" in text
        assert "NaN" not in text


def test_a_bad_argument_ends_the_search_at_the_first_fit(capsys):
    control = trainControl("cv", 3, verboseIter=True)
    with pytest.raises(ValueError, match=r"^nodesize must be at least 0"):
        train("y ~ .", NOISE, trControl=control, nodesize=-1, **SMALL)
    assert capsys.readouterr().out.count("+ Fold") == 1


def test_a_first_candidate_that_cannot_be_fitted_does_not_end_the_search():
    grid = {"mtry": [3, 1], "splitrule": ["variance"] * 2, "min_node_size": [5, 5]}
    settings = RANGER | {"tuneGrid": pd.DataFrame(grid), "always_split_variables": "a"}
    with pytest.warns(UserWarning, match="3 of 6 fits failed"):
        assert train("y ~ .", NOISE, trControl=CV, **settings).bestTune.mtry[0] == 1


def test_every_figure_of_every_summary_has_a_direction():
    two = {"obs": list("abab"), "pred": list("abba"), "a": [0.6] * 4, "b": [0.4] * 4}
    three = {"obs": list("abc"), "pred": list("abb")}
    figures = [summary(two) for summary in SUMMARIES.values()]
    figures += [SUMMARIES["multiClassSummary"](three)]
    figures += [SUMMARIES["defaultSummary"]({"obs": [1.5, 2.5], "pred": [1.1, 2.2]})]
    for name in pd.concat(figures).index:
        assert direction_of(name) is (name not in ("RMSE", "MAE", "logLoss")), name
    assert direction_of("MAPE") is None


@pytest.mark.parametrize("name", ["sensitivity", "F_meas", "confusionMatrix"])
def test_the_error_for_a_single_class_names_the_function(name):
    with pytest.raises(ValueError, match=rf"^{name}\(\) needs some rows and two classes"):
        getattr(caret, name)(list("aa"), list("aa"))


def test_a_repeated_column_is_refused_and_not_taken_for_the_last():
    held_out = pd.DataFrame(
        [["a", "a", 0.9, 0.9, 0.1], ["b", "a", 0.6, 0.6, 0.4]], columns=["obs", "pred", *"aab"]
    )
    with pytest.raises(ValueError, match="data has a duplicated column name: 'a'"):
        caret.twoClassSummary(held_out)
    with pytest.raises(ValueError, match="newdata has a duplicated column name: 'a'"):
        caret.preProcess(NOISE[["a"]]).predict(NOISE[["a", "a"]])


def test_a_fit_that_has_predicted_can_be_copied():
    fit = train("y ~ .", NOISE, preProcess="center", trControl=CV, **SMALL)
    expected = predict(fit)
    assert predict(copy.deepcopy(fit)).equals(expected)
