"""On pure noise, no out-of-bag or resampled figure shows skill.

The bounds come from the sampling spread. A fair prediction is independent of its own row's
response, so over n rows their correlation has mean 0 and, for a held-out set, variance 1 / n. Out
of bag and across folds, each row also helps to predict the rows that predict it. Each pair then
counts twice, which at most doubles the variance. A figure may lie four such standard deviations on
the side of skill, which chance exceeds about once in 30,000 tries. It may be as bad as it likes.
"""

import numpy as np
import pandas as pd
import pytest
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from pyrandomforest import cv_tree, predict, prune_misclass
from tests.properties import cases
from tests.properties.cases import case, numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def limit(rows):
    """The most that chance gives to a mean of `rows` terms of variance 1, such as a correlation."""
    return 4 * np.sqrt(2 / rows)


def has_classes(y):
    return is_bool_dtype(y) or not is_numeric_dtype(y)


def blind_losses(y):
    """Each row's loss, 0 or 1 or a squared error, under the best constant prediction."""
    y = y.dropna()
    return np.array(y != y.mode().iloc[0] if has_classes(y) else (y - y.mean()) ** 2, float)


def least_loss(losses, rows=None):
    """The lowest mean loss that chance allows. In expectation, nothing beats the best constant."""
    return losses.mean() - limit(rows or len(losses)) * losses.std()


def least_deviance(y):
    """For two classes. A score whose correlation with them is r saves about r² of the deviance."""
    shares = y.map(y.value_counts(normalize=True)).to_numpy(float)
    return -2 * np.log(shares).mean() - limit(len(y)) ** 2


def assert_unrelated(predicted, y):
    """Check numbers or labels, or a table that has each class's share, against the response."""
    predicted, y = predicted.dropna().align(y, "inner", axis=0)
    assert len(y) > 20
    if has_classes(y):
        shares = predicted if predicted.ndim == 2 else pd.get_dummies(predicted)
        pairs = [(shares[label], y == label) for label in shares]
    else:
        pairs = [(predicted, y)]
    for guess, truth in pairs:
        # The correlation's bound times both spreads, which also holds for a constant guess.
        (spread, covariance), (_, other) = np.cov(guess.to_numpy(float), truth.to_numpy(float))
        assert covariance <= limit(len(y)) * np.sqrt(spread * other) + 1e-12


def assert_fair_table(counts):
    """Check a table of true against predicted classes, in which kappa is like a correlation."""
    rows = counts.sum()
    chance = counts.sum(axis=0) @ counts.sum(axis=1) / rows**2
    assert np.trace(counts) / rows - chance <= limit(rows) * (1 - chance)


def assert_fair_r_squared(figure, rows):
    """The best rescaling of a prediction explains the square of its correlation."""
    assert figure <= limit(rows) ** 2


def assert_fair_forest(rf, y):
    assert_unrelated(rf.predicted, y)
    if has_classes(y):
        assert_unrelated(rf.votes.div(rf.votes.sum(axis=1), axis=0), y)
        assert_fair_table(rf.confusion.to_numpy()[:, :-1])
        assert rf.err_rate["OOB"].iloc[-1] >= least_loss(blind_losses(y))
    else:
        assert np.array(rf.mse)[-1] >= least_loss(blind_losses(y))
        assert_fair_r_squared(np.array(rf.rsq)[-1], len(y))


@numbers({cases.forest})
def test_a_forest_shows_no_skill_out_of_bag(number):
    call = case(number)
    assert_fair_forest(call.run(), call.rows.y)


@numbers({cases.unsupervised})
def test_an_unsupervised_forest_cannot_tell_noise_from_its_shuffled_copy(number):
    call = case(number)
    votes = call.run().votes.dropna()
    # Its votes are for the real rows, and the first column says that a row is real.
    assert votes.iloc[:, 0].mean() <= 0.5 + 0.5 * limit(len(votes))


@numbers({cases.ranger})
def test_ranger_shows_no_skill_out_of_bag(number):
    call = case(number)
    fit, y = call.run(), call.rows.y
    assert_unrelated(fit.predictions, y)
    if call.arguments["probability"]:
        # A row's loss is (1 - p)², for the probability p of its class. The best constants make
        # each class's 1 - p inverse to its share.
        inverse = 1 / y.value_counts(normalize=True)
        misses = y.map(inverse * (len(inverse) - 1) / inverse.sum()).to_numpy(float)
        assert fit.prediction_error >= least_loss(misses**2)
        return
    assert fit.prediction_error >= least_loss(blind_losses(y))
    if has_classes(y):
        assert_fair_table(fit.confusion_matrix.to_numpy()[:, : y.nunique()])
    else:
        assert_fair_r_squared(fit.r_squared, len(y))
    if call.arguments.get("quantreg"):
        for _, quantile in predict(fit, type="quantiles").predictions.items():
            assert_unrelated(quantile, y)


@numbers({cases.estimator})
def test_an_estimator_shows_no_skill_out_of_bag(number):
    call = case(number)
    model, y = call.run(), call.rows.y
    if has_classes(y):
        assert 1 - model.oob_score_ >= least_loss(blind_losses(y))
        assert_unrelated(pd.DataFrame(model.oob_decision_function_, y.index, model.classes_), y)
    else:
        assert_fair_r_squared(model.oob_score_, len(y))
        assert_unrelated(pd.Series(model.oob_prediction_, y.index), y)


@numbers({cases.tree})
def test_no_subtree_shows_skill_in_cross_validation(number):
    call = case(number)
    grown, y = call.run(), call.rows.y
    pruning = {"FUN": prune_misclass} if has_classes(y) else {}
    losses = cv_tree(grown, K=3, random_state=number, **pruning).dev
    weights = np.ones(len(y)) if grown.weights is None else np.array(grown.weights)
    rows = weights.sum() ** 2 / (weights**2).sum()  # Uneven weights count as fewer rows.
    assert losses.min() / weights.sum() >= least_loss(blind_losses(y), rows)


@numbers({cases.gbm})
def test_boosting_shows_no_skill_on_held_out_rows(number):
    call = case(number)
    fit, y = call.run(), call.rows.y
    y_train, y_valid = y.iloc[: fit.nTrain], y.iloc[fit.nTrain :]
    assert_unrelated(fit.cv_fitted, y.cat.codes if has_classes(y) else y)
    for losses, held in ((fit.cv_error, y_train), (fit.valid_error, y_valid)):
        if len(held) and has_classes(y):
            assert np.min(losses) >= least_deviance(held)
        elif len(held):
            assert np.min(losses) >= least_loss(blind_losses(held))


@numbers({cases.train})
def test_no_candidate_of_train_shows_skill(number):
    call = case(number)
    fit, y = call.run(), call.rows.y
    method, losses = fit.control.method, blind_losses(y)
    assert fit.results.empty == (method == "none")
    # A bootstrap resample holds out over a third of the rows, and every other resample half.
    each = len(y) if method in ("oob", "LOOCV") else len(y) // 3
    in_all = len(y) // 2 if method in ("boot", "LGOCV") else len(y)
    if method == "oob" and fit.control.sampling == "down":
        in_all = y.value_counts().min() * y.nunique()
    most = {"Kappa": limit(in_all), "Accuracy": 1 - least_loss(losses, in_all)}
    # The area is a mean over the rarer class of ranks, which have a variance of 1 / 12.
    most["ROC"] = 0.5 + limit(in_all * y.value_counts(normalize=True).min() / 2) / np.sqrt(12)
    # The square of a correlation hides its sign, and leaving one row out makes that negative.
    if method != "LOOCV":
        most["Rsquared"] = limit(each) ** 2
    for name in fit.results.columns.intersection(list(most)):
        assert not (fit.results[name] > most[name]).any(), name
    if "RMSE" in fit.results:
        assert fit.results.RMSE.pow(2).ge(least_loss(losses, in_all)).all()
    if fit.pred is not None:
        held = fit.pred.drop_duplicates("rowIndex", keep="last").reset_index(drop=True)
        assert_unrelated(held.pred, held.obs)


@numbers({cases.rfcv})
def test_choosing_predictors_within_folds_shows_no_skill(number):
    call = case(number)
    found, y = call.run(), call.rows.y
    assert found.error_cv.min() >= least_loss(blind_losses(y))
    for _, predicted in found.predicted.items():
        assert_unrelated(predicted, y)


@numbers({cases.tuneRF})
def test_no_mtry_shows_skill(number):
    call = case(number)
    assert call.run()["OOBError"].min() >= least_loss(blind_losses(call.rows.y))


@numbers({cases.missForest})
def test_missForest_claims_no_skill_in_filling_noise(number):
    call = case(number)
    claimed, x = call.run().OOBerror, call.rows
    incomplete = x.columns[x.isna().any()]
    least = pd.Series({name: least_loss(blind_losses(x[name])) for name in incomplete})
    if call.arguments.get("variablewise"):
        assert (claimed.set_axis(x.columns)[incomplete] >= least).all()
        return
    labelled = x.apply(has_classes)
    variance = np.nanvar(x[incomplete].loc[:, ~labelled[incomplete]].to_numpy(float), ddof=1)
    assert claimed["NRMSE"] ** 2 * variance >= least[~labelled].mean()
    if labelled[incomplete].any():
        assert claimed["PFC"] >= least[labelled].mean()
