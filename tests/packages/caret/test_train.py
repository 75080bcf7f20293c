"""train and varImp. Their agreement with R is in tests/cases/groups/caret.py."""

import copy
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix

from pyrandomforest import (
    confusionMatrix,
    createFolds,
    factor,
    importance,
    load,
    load_dataset,
    na_omit,
    ordered,
    plot,
    predict,
    randomForest,
    runif,
    save,
    set_seed,
    train,
    trainControl,
    varImp,
    varImpPlot,
)
from pyrandomforest.model.dummies import MAX_ORDERED_LEVELS, polynomial_contrasts
from tests.cases.recordings import recorded_contrasts

IRIS, SEATS = load_dataset("iris"), load_dataset("Carseats")[:120]
QUICK = {"ntree": 30, "trControl": trainControl("cv", 2), "random_state": 1}


@pytest.fixture(scope="module")
def sales():
    return train("Sales ~ .", SEATS, **QUICK)


def test_random_state_gives_one_result_and_leaves_rs_stream_alone(sales):
    set_seed(1)
    again = train("Sales ~ .", SEATS, n_jobs=1, **QUICK)
    assert runif(1)[0] == pytest.approx(0.2655087)
    assert again.finalModel.engine == "parallel"
    assert again.results.equals(sales.results)
    assert predict(again).equals(predict(sales))


@pytest.mark.parametrize("method", ["boot", "oob", "none"])
def test_unseeded_fits_are_parallel_and_differ(method):
    control = trainControl(method, 2)
    fits = [train("Sales ~ .", SEATS, ntree=30, trControl=control) for _ in range(2)]
    assert fits[0].finalModel.engine == "parallel"
    assert not predict(fits[0]).equals(predict(fits[1]))


def test_figures_are_those_of_rows_that_the_forest_did_not_see():
    control = trainControl("cv", 3, savePredictions=True)
    fit = train("Sales ~ .", SEATS, **QUICK | {"trControl": control})
    for name, part in fit.pred.groupby("Resample"):
        assert set(part.rowIndex) == set(range(120)) - set(fit.control.index[name])
    assert fit.pred.obs.tolist() == SEATS.Sales.iloc[fit.pred.rowIndex].tolist()
    squares = (fit.pred.pred - fit.pred.obs) ** 2
    rmse = (squares.groupby([fit.pred.mtry, fit.pred.Resample]).mean() ** 0.5).groupby("mtry")
    np.testing.assert_allclose(fit.results[["RMSE", "RMSESD"]], rmse.agg(["mean", "std"]))
    assert fit.finalModel.mtry == fit.bestTune.mtry[0] == rmse.mean().idxmin()


def test_metric_and_maximize_choose_the_row():
    worst = train("Sales ~ .", SEATS, metric="MAE", maximize=True, **QUICK)
    assert worst.bestTune.mtry[0] == worst.results.mtry[worst.results.MAE.idxmax()]


@pytest.mark.parametrize(
    "data",
    [
        SEATS.set_axis([3] * 120),
        SEATS.astype({"US": str, "Age": "Int64"}),
        pl.from_pandas(SEATS.astype({"ShelveLoc": str, "Urban": str, "US": str})),
    ],
    ids=["repeated labels", "text and nullable", "polars"],
)
def test_data_as_people_hold_it_gives_the_same_fit(sales, data):
    fit = train("Sales ~ .", data, **QUICK)
    assert fit.results.equals(sales.results)
    assert predict(fit, data).tolist() == predict(sales).tolist()


def test_new_rows_are_matched_by_name_and_label(sales):
    new = SEATS.iloc[::-1, ::-1].assign(US=factor(SEATS.US, levels=["Yes", "No"]))
    new.loc[5, "ShelveLoc"] = None
    with pytest.warns(UserWarning, match="1 of 120 rows"):
        found = predict(sales, new, type="raw")
    assert found.index.equals(new.index)
    assert np.isnan(found[5])
    assert found.drop(5).sort_index().equals(predict(sales).drop(5))


def test_x_and_y_keep_factors_and_warn_of_text_once():
    set_seed(1)
    x = SEATS.drop(columns="Sales").astype({"US": str})
    with pytest.warns(UserWarning, match="Text predictors") as caught:
        fit = train(x, SEATS.Sales, ntree=30, trControl=trainControl("cv", 2))
    assert len(caught) == 1
    assert fit.results.mtry.tolist() == [2, 6, 10]
    assert fit.finalModel.forest.ncat["ShelveLoc"] == 3


def test_a_dummy_does_not_take_another_columns_name():
    table = SEATS.assign(x1=factor(SEATS.US.cat.codes), x11=SEATS.Price)
    assert train("Sales ~ x1 + x11", table, **QUICK).coefnames == ["x11.1", "x11"]


def test_subset_and_na_action_choose_the_rows():
    air = load_dataset("airquality")
    fit = train("Ozone ~ .", air, subset=air.Month > 6, na_action=na_omit, **QUICK)
    assert fit.results.equals(train("Ozone ~ .", air[air.Month > 6].dropna(), **QUICK).results)


def test_each_resample_gets_the_strata_of_its_own_rows():
    by_class = train("Species ~ .", IRIS, sampsize=[3, 9, 20], **QUICK)
    by_strata = train("Species ~ .", IRIS, strata=IRIS.Species, sampsize=[3, 9, 20], **QUICK)
    assert by_strata.results.equals(by_class.results)


def test_after_set_seed_a_resample_that_lacks_a_class_is_passed_over_aloud():
    set_seed(1)
    with pytest.warns(UserWarning, match="'Fold.' are passed over.*random_state"):
        fit = train("Species ~ .", IRIS[:101], **QUICK | {"random_state": None})
    assert fit.resample.Accuracy.isna().sum() == 1


RARE = IRIS.assign(Species=[*"abcxyz", *IRIS.Species[6:]])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"classwt": range(1, 10), "cutoff": [0.1] * 9, "sampsize": [1] * 9},
        {"classwt": RARE.Species.value_counts()},
        {"strata": [*"pqr", *"s" * 147], "sampsize": [1, 1, 1, 50]},
    ],
    ids=["defaults", "by position", "by label", "strata"],
)
@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_the_parallel_engine_uses_resamples_that_lack_a_class(settings):
    control = trainControl(savePredictions=True, classProbs=True)
    fit = train("Species ~ .", RARE, tuneGrid=[2], **QUICK | {"trControl": control}, **settings)
    assert fit.resample.Accuracy.notna().sum() == 25
    right = (fit.pred.pred == fit.pred.obs).groupby(fit.pred.Resample).mean()
    np.testing.assert_allclose(fit.resample.Accuracy, right)
    unlearned = fit.pred[fit.pred.obs == "x"]
    assert len(unlearned)
    assert (unlearned.x == 0).all()
    assert (fit.pred[fit.levels].sum(axis=1).round(9) == 1).all()
    if not settings:
        assert right.mean() > 0.85


def test_a_resample_of_one_class_predicts_that_class():
    control = trainControl(index=[range(50, 90)], savePredictions=True)
    fit = train("Species ~ .", IRIS, tuneGrid=[2], **QUICK | {"trControl": control})
    assert set(fit.pred.pred) == {"versicolor"}
    assert fit.results.Accuracy[0] == 10 / 110


def test_text_in_a_formula_warns_and_factors_made_before_splitting_give_rs_figure():
    y, a = [1, 2, 3, 4, 11, 12, 13, 14, 21, 22, 23, 24, 7], [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9]
    table = pd.DataFrame({"y": y, "a": a, "g": list("ppppqqqqrrrrb")})
    settings = {"ntree": 20, "tuneGrid": [2], "trControl": trainControl("oob")}
    set_seed(1)
    with pytest.warns(UserWarning, match=r"'g'.*factor\(table\) before you split"):
        train("y ~ .", table[:12], **settings)
    set_seed(1)
    assert round(train("y ~ .", factor(table)[:12], **settings).results.RMSE[0], 4) == 2.3653


@pytest.mark.parametrize(
    "y",
    [
        pd.qcut(SEATS.Sales, 3),
        (SEATS.Sales > 7).astype(float).astype("category"),
        SEATS.US.cat.set_categories(["unused", "Yes", "No"]),
    ],
    ids=["intervals", "floats", "an unused class"],
)
@pytest.mark.filterwarnings("ignore:No training row")
def test_predicted_labels_are_the_responses_own(y):
    control = trainControl("cv", 2, savePredictions=True, classProbs=True)
    fit = train(SEATS[["Price", "Age"]], y, **QUICK | {"trControl": control})
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        predicted = predict(each, SEATS)
        assert predicted.dtype == each.pred.pred.dtype == each.pred.obs.dtype == y.dtype
        assert confusionMatrix(predicted, y).overall["Accuracy"] == (predicted == y).mean() > 0.9
        crossed = confusionMatrix(pd.crosstab(predicted, y), positive=y.iloc[0])
        assert crossed.overall["Accuracy"] == (predicted == y).mean()


def test_sparse_predictors_give_the_fit_of_dense_ones():
    x = IRIS.iloc[:, :4].to_numpy()
    sparse, dense = (train(each, IRIS.Species, **QUICK) for each in (csr_matrix(x), x))
    assert sparse.results.equals(dense.results)
    assert predict(sparse, csr_matrix(x)).equals(predict(dense))


def test_forest_functions_take_the_fit_and_its_best_mtry(sales):
    assert importance(sales).equals(importance(sales.finalModel))
    assert varImpPlot(sales).equals(importance(sales))
    fit = train("Species ~ .", IRIS, tuneGrid=[3], **QUICK)
    assert randomForest("Species ~ .", IRIS, ntree=30, mtry=fit.bestTune.mtry).mtry == 3


def test_given_folds_are_used():
    folds = createFolds(SEATS.Sales, 3, returnTrain=True)
    fit = train("Sales ~ .", SEATS, **QUICK | {"trControl": trainControl("cv", index=folds)})
    assert "Cross-Validated (3 fold)" in repr(fit)
    assert all((fit.control.index[name] == rows).all() for name, rows in folds.items())


@pytest.mark.parametrize("method", ["repeatedcv", "oob", "none"])
@pytest.mark.parametrize("form", ["Sales ~ .", "US ~ . + log(Age)", None])
def test_a_stored_fit_is_whole_but_holds_no_training_row(method, form, tmp_path):
    secret, path = 123456.789, tmp_path / "fit.npz"
    table = SEATS.assign(Income=[secret, *SEATS.Income[1:]], ShelveLoc=ordered(SEATS.ShelveLoc))
    control = trainControl(method, 2, savePredictions=True, classProbs=True, returnResamp="all")
    given = (form, table) if form else (table.drop(columns="US"), table.US)
    fit = train(*given, **QUICK | {"trControl": control})
    save(fit, path)
    for stored in (pickle.dumps(fit), path.read_bytes()):
        assert np.float64(secret).tobytes() not in stored
        assert b"123456" not in stored
    for loaded in (pickle.loads(pickle.dumps(fit)), load(path)):
        assert (repr(loaded), loaded.call) == (repr(fit), fit.call)
        assert loaded.coefnames == fit.coefnames
        assert predict(loaded, table).equals(predict(fit, table))
        np.testing.assert_equal(vars(loaded.control), vars(fit.control))
        for name in ("results", "bestTune", "resample", "pred"):
            assert (loaded[name] is None) == (fit[name] is None)
            if fit[name] is not None:
                pd.testing.assert_frame_equal(loaded[name], fit[name], check_exact=True)
        if fit.levels and fit.control.resamples:
            assert repr(confusionMatrix(loaded)) == repr(confusionMatrix(fit))
        if method != "oob":
            with pytest.raises(ValueError, match="Pass newdata"):
                predict(loaded)
    assert all(predict(each(fit)).equals(predict(fit)) for each in (copy.copy, copy.deepcopy))


def test_strata_that_are_a_predictor_are_not_stored(tmp_path):
    fit = train("US ~ .", SEATS, strata=SEATS.ShelveLoc, sampsize=[5, 5, 5], **QUICK)
    save(fit, tmp_path / "fit.npz")
    codes = SEATS.ShelveLoc.cat.codes
    with np.load(tmp_path / "fit.npz") as arrays:
        assert not any(np.array_equal(each, codes) for each in arrays.values())
    assert predict(load(tmp_path / "fit.npz"), SEATS).equals(predict(fit))
    assert codes.to_numpy(np.int32).tobytes() not in pickle.dumps(fit.finalModel)
    assert pickle.loads(pickle.dumps(fit.finalModel)).votes.equals(fit.finalModel.votes)


@pytest.mark.skipif(pd.__version__ < "3", reason="The pickle holds tables of pandas 3.")
def test_a_fit_pickled_by_the_first_release_opens_and_is_stored_again():
    stored = Path(__file__).with_name("train-version-1.pickle").read_bytes()
    fit, predicted, printout = pickle.loads(stored)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert repr(each) == printout
        assert predict(each, SEATS.loc[predicted.index]).tolist() == predicted.tolist()
        assert each.resample.equals(fit.resample)


@pytest.mark.parametrize("blas", ["avx2", "avx512", "reference"])
def test_polynomial_contrasts_have_the_bits_that_r_gave(blas):
    for count, table in recorded_contrasts(blas).items():
        np.testing.assert_array_equal(polynomial_contrasts(count, blas), table)


@pytest.mark.parametrize("count", [2, 3, 7, MAX_ORDERED_LEVELS])
def test_polynomial_contrasts_are_orthonormal_and_start_with_a_line(count):
    contrasts = polynomial_contrasts(count)
    np.testing.assert_allclose(contrasts.T @ contrasts, np.eye(count - 1), atol=1e-12)
    assert np.corrcoef(contrasts[:, 0], range(count))[0, 1] == pytest.approx(1)


def test_a_lone_predictor_has_mtry_one_and_all_the_importance():
    fit = train("Sales ~ Price", SEATS, **QUICK)
    assert fit.results.mtry.tolist() == [1]
    assert varImp(fit).importance.Overall.tolist() == [100]


def test_varimp_unscaled_is_the_forests(sales):
    assert varImp(sales, scale=False).importance.equals(varImp(sales.finalModel))
    forest = randomForest("Sales ~ .", SEATS, ntree=30)
    assert varImp(forest).Overall.equals(forest.importance.IncNodePurity)


def test_plots_draw_the_results_and_the_top_predictors(sales):
    plot(sales, metric="MAE")
    np.testing.assert_array_equal(plt.gca().lines[0].get_xydata(), sales.results[["mtry", "MAE"]])
    assert plt.gca().get_ylabel() == "MAE (Cross-Validation)"
    plot(varImp(sales), top=3)
    top = varImp(sales).importance.Overall.nlargest(3)
    assert [label.get_text() for label in plt.gca().get_yticklabels()] == top.index.tolist()
    plot(varImp(train("Species ~ .", IRIS, importance=True, **QUICK)))
    labels = [(panel.get_title(), panel.get_xlabel()) for panel in plt.gcf().axes]
    assert labels == [(name, "Importance") for name in IRIS.Species.cat.categories]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "glm"}, "not ported"),
        ({"preProcess": ["ica"]}, "not ported"),
        ({"preProcess": ["centre"]}, "Did you mean 'center'"),
        ({"x": "US ~ .", "metric": "ROC"}, "summaryFunction=twoClassSummary"),
        ({"x": "US ~ .", "trControl": trainControl(summaryFunction="prSummary")}, "classProbs"),
        ({"trControl": trainControl(sampling="up")}, "needs classes"),
        ({"trControl": trainControl("cv", 2, seeds=[[1], [2], 3])}, "3 seeds for each of the 2"),
        ({"trControl": trainControl("cv", 2, indexOut=[[1]])}, "1 sets of rows for 2"),
        ({"trControl": trainControl("cv", 2, summaryFunction=lambda *_: 1.5)}, "for each name"),
        ({"method": "gbm"}, "no argument 'ntree'"),
        ({"x": "~ Price"}, "needs a response"),
        ({"metric": "Accuracy"}, "make the response a factor"),
        ({"metric": "MAE", "trControl": trainControl("oob")}, "one of 'RMSE', 'Rsquared'"),
        ({"ntrees": 5}, "Did you mean 'ntree'"),
        ({"mtry": 2}, "Give tuneGrid"),
        ({"xtest": SEATS}, "Use predict"),
        ({"tuneGrid": {"mtry": [2], "ntree": [5]}}, "the one column 'mtry'"),
        ({"tuneGrid": []}, "empty"),
        ({"tuneGrid": [2, 3], "trControl": trainControl("none")}, "give one mtry"),
        ({"trControl": "cv"}, "must come from trainControl"),
        ({"trControl": trainControl(index=[[120]])}, r"index\['Resample1'\].*count from 0"),
        ({"trControl": trainControl(index=[range(120)])}, "leave no row out"),
        ({"trControl": trainControl("boot", 10**12)}, "more memory"),
        ({"data": SEATS.assign(Age=ordered(SEATS.Age))}, "the limit .* is 22"),
        ({"data": SEATS.assign(Age=SEATS.Age.shift())}, "missing values in 'Age'"),
    ],
)
def test_train_refuses(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(**{"x": "Sales ~ .", "data": SEATS} | QUICK | changes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "boot632"}, "not ported"),
        ({"sampling": "smote"}, "not ported"),
        ({"summaryFunction": 3}, "must be a function"),
        ({"preProcOptions": {"cutof": 0.5}}, "Did you mean 'cutoff'"),
        ({"method": "CV"}, "Did you mean 'cv'"),
        ({"method": "cv", "number": 1}, "at least 2"),
        ({"folds": 5}, "no argument 'folds'"),
        ({"index": [1, 2]}, "training rows of each resample"),
        ({"method": "oob", "index": [[1]]}, "takes no index"),
    ],
)
def test_traincontrol_refuses(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trainControl(**arguments)
