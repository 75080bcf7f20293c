"""tuneRF and rfcv."""

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import randomForest, rfcv, runif, set_seed, tuneRF
from pyrandomforest.select.elimination import _column_counts
from tests.explain.test_vimp import table as linear_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

QUIET = {"ntreeTry": 10, "trace": False, "plot": False}


def test_each_trial_is_the_forest_at_that_mtry(boston):
    table = tuneRF("medv ~ .", boston, nodesize=9, random_state=3, **QUIET)
    assert {2, 4, 8} <= set(table.mtry)
    for mtry, error in table.itertuples(index=False):
        rf = randomForest("medv ~ .", boston, ntree=10, mtry=mtry, nodesize=9, random_state=3)
        assert error == rf.mse[-1]
    best = tuneRF("medv ~ .", boston, nodesize=9, random_state=3, doBest=True, ntree=12, **QUIET)
    assert (best.mtry, best.ntree) == (table.OOBError.idxmin(), 12)
    assert best.forest is not None


def test_mtry_stays_within_the_columns(engine, boston):
    x, y = boston.drop(columns="medv"), boston.medv
    assert tuneRF(x.iloc[:, :2], y, **QUIET, **engine()).mtry.tolist() == [1, 2]
    with pytest.warns(UserWarning, match="40.* became 13"):
        assert tuneRF(x, y, 40, improve=1, **QUIET, **engine()).mtry.tolist() == [7, 13]
    backwards = tuneRF(x, y, stepFactor=0.2, improve=1, **QUIET, **engine())
    assert backwards.mtry.tolist() == [1, 4, 13]


def test_a_factor_that_allows_no_step_is_warned_of(engine, X, Y):
    with pytest.warns(UserWarning, match="stepFactor=1.4 allows no step"):
        assert tuneRF(X, Y, stepFactor=1.4, **QUIET, **engine()).mtry.tolist() == [2]


def test_an_error_of_0_ends_the_search_in_silence(engine, capsys):
    y = np.repeat(["a", "b"], 20)
    x = np.random.default_rng(0).random((40, 16)) + 9 * (y == "a")[:, None]
    table = tuneRF(x, y, improve=0, **QUIET, **engine())
    assert table.OOBError.to_dict() == {2: 0, 4: 0, 8: 0}
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("function", "given", "fault"),
    [
        (tuneRF, {"stepfactor": 2}, "Did you mean 'stepFactor'"),
        (tuneRF, {"stepFactor": 0}, "above 0"),
        (tuneRF, {"improve": -1}, "at least 0"),
        (rfcv, {"cv_folds": 2}, "Did you mean 'cv_fold'"),
        (rfcv, {"cv_fold": 1}, "at least 2"),
        (rfcv, {"mtry": 2}, "function"),
        (rfcv, {"step": 2}, "between 0 and 1"),
        (rfcv, {"scale": "step"}, "whole number of predictors"),
        (rfcv, {"importance": True}, "sets importance itself"),
    ],
)
def test_wrong_arguments_are_named(X, Y, function, given, fault):
    with pytest.raises((TypeError, ValueError), match=fault):
        function(X, Y, **given)


@pytest.mark.parametrize("function", [tuneRF, rfcv])
def test_a_response_is_needed(X, function):
    with pytest.raises(ValueError, match="needs a response"):
        function(X)


def test_recursion_ranks_the_surviving_columns(engine, X, Y):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 14)))
    cv = rfcv(noise.join(X.iloc[:, 2:]), Y, 2, recursive=True, ntree=15, **engine())
    assert cv.n_var.tolist() == [16, 8, 4, 2, 1]
    assert cv.error_cv[[2, 1]].max() < 0.15
    assert cv["error.cv"][4] == (cv.predicted[4] != Y).mean()


def test_rows_are_predicted_by_forests_that_never_saw_them(engine):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    assert rfcv(x, y, 2, ntree=15, nodesize=1, **engine()).error_cv.min() > y.var()


def test_rfcv_of_one_column(engine, X, Y):
    assert rfcv(X.iloc[:, :1], Y, 2, ntree=3, **engine()).n_var.tolist() == [1]


@pytest.mark.parametrize("step", [1, -1])
def test_step_may_have_either_sign(engine, X, Y, step):
    assert rfcv(X, Y, 2, "step", step, ntree=3, **engine()).n_var.tolist() == [4, 3, 2, 1]


def test_the_counts_at_the_edges():
    assert _column_counts(1000, "log", 0.1) == [1000, 100, 10, 1]
    assert _column_counts(4, "log", 0.1) == [4, 1]
    assert _column_counts(3, "log", 1 - 1e-12) == [3, 2, 1]


def test_a_class_of_one_row(engine, X, Y):
    cv = rfcv(X[:101], Y[:101], 2, ntree=10, **engine())
    assert cv.predicted[4].iloc[100] == "versicolor"
    assert cv.error_cv[4] < 0.05


def test_weights_are_cut_with_the_rows(engine, X, Y):
    cv = rfcv(X, Y, 2, ntree=5, weights=1.0 * (Y != "setosa"), subset=slice(10, None), **engine())
    assert cv.predicted.index.equals(X.index[10:])
    assert not (cv.predicted == "setosa").any(axis=None)


@pytest.mark.filterwarnings("ignore:These predictors are constant")
def test_a_constant_column_may_rank_first(engine):
    # Neighbours have opposite classes, so the one column that varies does harm.
    x, y = {"flat": np.zeros(90), "z": np.arange(90.0)}, np.tile(["a", "b", "c"], 30)
    cv = rfcv(x, y, 5, ntree=20, **engine())
    assert (cv.predicted[1] == "a").all()


def test_random_state_repeats_and_leaves_Rs_stream_alone(boston):
    set_seed(1)
    untouched = runif(1)
    set_seed(1)
    first, second = (rfcv("medv ~ .", boston, 2, ntree=4, random_state=5, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(first.predicted, second.predicted, check_exact=True)
    assert runif(1) == untouched


@pytest.mark.filterwarnings("ignore:.*so it is dropped")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"classwt": [1, 1, 1, 1]},
        {"classwt": {"virginica": 1, "versicolor": 1, "setosa": 1, "rare": 5}},
        {"cutoff": [0.1, 0.3, 0.3, 0.3]},
        {"sampsize": [1, 20, 20, 20]},
        {"sampsize": {"rest": 60, "one": 1}, "strata": ["one"] + ["rest"] * 149},
        {"sampsize": [1, 30, 30], "strata": [0] + [1, 2] * 74 + [1]},
    ],
)
def test_a_fold_may_lack_a_class_or_a_stratum(engine, X, Y, options):
    y = pd.Series(["rare", *Y[1:]], dtype="category")
    found = rfcv(X, y, ntree=15, **options, **engine())
    assert found.predicted.iloc[0].tolist() == ["setosa"] * 3
    assert found.error_cv[4] < 0.1


def test_a_fold_left_with_one_class_predicts_it(engine, X):
    found = rfcv(X, ["rare"] + ["usual"] * 149, ntree=5, classwt=[1, 2], **engine())
    assert found.predicted.iloc[0].tolist() == ["usual"] * 3


def test_a_sparse_matrix_is_searched_like_a_dense_one(X, Y):
    from scipy.sparse import csr_matrix

    tables = X.to_numpy(), csr_matrix(X.to_numpy())
    dense, sparse = (tuneRF(x, Y, random_state=1, **QUIET) for x in tables)
    pd.testing.assert_frame_equal(sparse, dense)
    dense, sparse = (rfcv(x, Y, ntree=5, random_state=1).predicted for x in tables)
    pd.testing.assert_frame_equal(sparse, dense)


def test_rfcv_says_which_predictors_each_step_kept():
    kept = rfcv("y ~ .", linear_table(1, width=8), ntree=50, random_state=1).kept
    assert kept.sum().tolist() == pytest.approx([8, 4, 2, 1])
    assert kept[2].tolist() == [1, 1, 0, 0, 0, 0, 0, 0]
