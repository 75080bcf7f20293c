"""train and varImp. Their agreement with R is in parity/cases/caret.py."""

import copy
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from pyrandomforest import (
    createFolds,
    factor,
    load_dataset,
    na_omit,
    ordered,
    plot,
    predict,
    randomForest,
    runif,
    set_seed,
    train,
    trainControl,
    varImp,
)
from pyrandomforest.companions.caret.dummies import MOST_ORDERED_LEVELS, polynomial_contrasts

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


def test_a_resample_that_lacks_a_class_is_passed_over_aloud():
    with pytest.warns(UserWarning, match="'Fold.' are passed over"):
        fit = train("Species ~ .", IRIS[:101], **QUICK)
    assert fit.resample.Accuracy.isna().sum() == 1


def test_given_folds_are_used():
    folds = createFolds(SEATS.Sales, 3, returnTrain=True)
    fit = train("Sales ~ .", SEATS, **QUICK | {"trControl": trainControl("cv", index=folds)})
    assert "Cross-Validated (3 fold)" in repr(fit)
    assert all((fit.control.index[name] == rows).all() for name, rows in folds.items())


def test_a_pickle_predicts_but_holds_no_training_row():
    secret = 123456.789
    table = SEATS.assign(Income=[secret, *SEATS.Income[1:]])
    fit = train("Sales ~ .", table, **QUICK)
    stored = pickle.dumps(fit)
    assert np.float64(secret).tobytes() not in stored
    loaded = pickle.loads(stored)
    assert repr(loaded) == repr(fit)
    assert predict(loaded, table).equals(predict(fit))
    with pytest.raises(ValueError, match="Pass newdata"):
        predict(loaded)
    assert all(predict(each(fit)).equals(predict(fit)) for each in (copy.copy, copy.deepcopy))


@pytest.mark.parametrize("count", [2, 3, 7, MOST_ORDERED_LEVELS])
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
    assert len(plt.gcf().axes) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "gbm"}, "not ported"),
        ({"preProcess": ["center"]}, "not ported"),
        ({"weights": SEATS.Age}, "not ported"),
        ({"metric": "ROC"}, "not ported"),
        ({"x": "Sales ~ Price * US"}, "not ported"),
        ({"x": "Sales ~ . - 1"}, "not ported"),
        ({"x": "Sales ~ 0 + US"}, "not ported"),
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
        ({"method": "LOOCV"}, "not ported"),
        ({"search": "random"}, "not ported"),
        ({"summaryFunction": pd.Series}, "not ported"),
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
