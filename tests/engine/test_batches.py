"""Batches: R's draws for many trees in one kernel, running error counts, and unscored forests."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import combine, grow, predict, randomForest, ranger, runif, set_seed
from pyrandomforest.engine import batches, fit
from pyrandomforest.engine.accumulators import errors
from tests.forests import KINDS, assert_same_forest, forest_of, table_for

pytestmark = pytest.mark.filterwarnings("ignore:.*out of bag")


@pytest.mark.parametrize("more", [{}, {"importance": False, "localImp": False, "replace": False}])
@pytest.mark.parametrize("kind", KINDS)
def test_a_seeded_forest_is_the_same_one_tree_at_a_time(kind, more, monkeypatch):
    def seeded():
        set_seed(1)
        return forest_of(kind, 30, **more), list(runif(3))

    together, next_draws = seeded()
    monkeypatch.setattr(fit, "_MAX_ROWS_TIMES_TREES", 1)
    singly, draws = seeded()
    assert_same_forest(together, singly)
    assert next_draws == draws


def test_the_error_after_each_tree_is_that_of_the_votes_so_far():
    table = table_for("classification")
    rf = randomForest("y ~ .", table, ntree=7, keep_inbag=True, random_state=1)
    rf = grow(rf, 8)
    labels = predict(rf, table, predict_all=True)["individual"].to_numpy()
    cast = np.array([(labels == label) & (rf.inbag == 0) for label in rf.classes])
    votes, truth = cast.cumsum(axis=2), table.y.cat.codes.to_numpy()
    for tree in range(15):
        wrong, scored = votes[..., tree].argmax(axis=0) != truth, votes[..., tree].any(axis=0)
        groups = [scored, *(scored & (truth == code) for code in range(3))]
        assert_allclose(rf.err_rate.iloc[tree], [wrong[rows].mean() for rows in groups])


def _ranger(kind, random_state=1, **settings):
    return ranger("y ~ .", table_for(kind), num_trees=10, random_state=random_state, **settings)


@pytest.mark.parametrize("kind", ["regression", "classification"])
def test_no_row_is_routed_without_oob_error(kind, monkeypatch):
    table = table_for(kind)

    def forests(**settings):
        # Saving a regression routes its rows, for the residuals that prediction intervals need.
        saved = pickle.dumps(_ranger(kind, **settings))
        with monkeypatch.context() as patch:
            if not settings["oob_error"]:
                patch.setattr(batches, "find_leaves", None)
                patch.setattr(errors, "find_leaves", None)
            first, reloaded = _ranger(kind, **settings), pickle.loads(saved)
            longer = grow(reloaded, 5, data=table)
            return first, reloaded, longer, combine(first, _ranger(kind, 2, **settings))

    for one, expected in zip(forests(oob_error=False), forests(oob_error=True), strict=True):
        assert one.predictions is None
        assert np.isnan(one.prediction_error)
        assert_array_equal(predict(one, table).predictions, predict(expected, table).predictions)


def test_a_saved_regression_has_intervals_without_oob_error():
    table = table_for("regression")
    unscored = pickle.loads(pickle.dumps(_ranger("regression", oob_error=False)))
    found, expected = (
        predict(each, table, interval="prediction", level=0.8)
        for each in (unscored, _ranger("regression"))
    )
    assert_array_equal(found, expected)


def test_importance_and_quantiles_need_no_oob_error():
    one, other = (
        _ranger("regression", importance="permutation", oob_error=flag) for flag in (True, False)
    )
    assert_array_equal(one.variable_importance, other.variable_importance)
    one, other = (_ranger("regression", quantreg=True, oob_error=flag) for flag in (True, False))
    assert_array_equal(*(each.predict(type="quantiles").predictions for each in (one, other)))


def test_combine_scores_an_unscored_part_or_says_that_it_cannot():
    rf = randomForest("y ~ .", table_for("regression"), ntree=10, random_state=3)
    expected = combine(rf, _ranger("regression"))
    assert_same_forest(combine(rf, _ranger("regression", oob_error=False)), expected)
    with pytest.warns(UserWarning, match="oob_error=True"):
        joined = combine(rf, _ranger("regression", oob_error=False, write_forest=False))
    assert joined.predicted.isna().all()
