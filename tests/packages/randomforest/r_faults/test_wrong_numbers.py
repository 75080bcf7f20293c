"""Where R reports a wrong figure."""

from math import log

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import combine, grow, na_omit, na_roughfix, predict
from tests.packages.randomforest.r_faults.tables import (
    Boston,
    X,
    Y,
    airquality,
    bx,
    by,
    iris,
    noisy_x,
    noisy_y,
)


def test_test_rsq_uses_the_variance_of_ytest(RF):
    test = RF(bx[:496], by[:496], bx[496:], by[496:]).test
    assert_allclose(test.rsq, 1 - test.mse / np.var(by[496:]))
    assert np.isnan(RF(bx, by, bx[:3], [7.0] * 3).test.rsq).all()


def test_test_proximity_is_the_share_of_common_leaves(RF):
    rf = RF(bx, by, bx[:10], proximity=True, keep_forest=True)
    nodes = predict(rf, pd.concat([bx[:10], bx]), nodes=True).nodes.to_numpy()
    assert_array_equal(rf.test.proximity, (nodes[:10, None] == nodes).mean(axis=2))


def test_trees_with_no_row_out_of_bag_are_left_out_of_importance(RF):
    x, y = bx[["crim", "rm"]][:6], by[:6]
    rf = RF(x, y, ntree=500, importance=True, keep_inbag=True, mtry=2)
    assert (rf.inbag > 0).all(axis=0).any()
    assert np.isfinite(rf.importance).all(axis=None)
    assert np.isfinite(rf.importanceSD).all(axis=None)
    with pytest.warns(UserWarning, match="sampsize"):
        rf = RF(X, Y, replace=False, sampsize=150, importance=True)
    assert rf.importance.MeanDecreaseAccuracy.isna().all()


def test_nPerm_is_used_in_classification(RF, engine):
    once = RF(X, Y, importance=True, ntree=200)
    if engine == "R":
        with pytest.warns(UserWarning, match="shuffles once"):
            assert RF(X, Y, importance=True, ntree=200, nPerm=5).importance.equals(once.importance)
    else:
        often = RF(X, Y, importance=True, ntree=200, nPerm=5)
        assert not often.importance.equals(once.importance)
        assert_allclose(often.importance, once.importance, atol=0.03)


def test_strata_are_cut_with_the_rows(RF):
    settings = {"sampsize": [10, 10, 10], "keep_inbag": True}
    rf = RF("Species ~ .", iris, subset=range(20, 150), strata=Y, **settings)
    assert (pd.DataFrame(rf.inbag).groupby(Y[20:].to_numpy()).sum() == 10).all(axis=None)
    assert_array_equal(rf.inbag, RF(X[20:], Y[20:], strata=Y[20:], **settings).inbag)


@pytest.mark.parametrize(("y", "sampsize"), [(by[:150], 0.7), (Y, 0.7), (Y, [0.5] * 3)])
def test_sampsize_is_not_a_share(RF, y, sampsize):
    with pytest.raises(ValueError, match="sampsize is a number of rows, at least 1"):
        RF(X, y, sampsize=sampsize)


@pytest.mark.parametrize(
    ("weights", "replace"), [([1e20] + [1] * 505, False), ([1e308] * 506, True)]
)
def test_extreme_weights_give_a_correct_sample(RF, engine, weights, replace):
    settings = {"weights": weights, "replace": replace, "keep_inbag": True}
    if engine == "R":
        with pytest.raises(ValueError, match="weights"):
            RF(bx, by, **settings)
        return
    inbag = RF(bx, by, **settings).inbag
    assert ((inbag > 0).sum(axis=0) > 280).all()
    assert replace or (inbag.max() == 1 and inbag[0].all())


@pytest.mark.parametrize(
    "given", [{"sampsize": [50, 50]}, {"weights": [1] * 150}, {"strata": Y, "sampsize": [9] * 3}]
)
def test_an_unsupervised_forest_takes_one_plain_sampsize(RF, given):
    with pytest.raises(ValueError, match="one sampsize, and no strata or weights"):
        RF(X, **given)


def test_a_response_whose_squares_leave_the_doubles_is_refused(RF):
    for scale in 1e160, 1e-170:
        with pytest.raises(ValueError, match=r"'medv' is too \w+ to square.*Rescale"):
            RF(bx, by * scale)
    for scale in 1e150, 1e-150:
        assert RF(bx, by * scale).rsq[-1] > 0.8


def test_no_argument_is_ignored(RF):
    with pytest.raises(TypeError, match=r"no argument 'ntrees'\. Did you mean 'ntree'"):
        RF(X, Y, ntrees=5)
    with pytest.raises(TypeError, match=r"no argument 'data'\. Here it is called 'newdata'"):
        predict(RF(X, Y), data=X[:3])
    assert RF(X, Y, subset=range(120)).votes.equals(RF(X[:120], Y[:120]).votes)
    gappy = X.mask(X.index.to_series() < 5, axis=0)
    assert RF(gappy, Y, na_action=na_omit).votes.equals(RF(X[5:], Y[5:]).votes)


def test_a_column_wins_over_the_workspace(RF):
    logged = Boston[["lstat"]].map(log)
    assert_array_equal(RF("medv ~ log(lstat)", Boston).mse, RF(logged, by).mse)


def test_grow_adds_vote_counts_and_keeps_the_cutoff(RF):
    rf = grow(RF(noisy_x, noisy_y, ntree=1, cutoff=[0.83, 0.17], keep_inbag=True), 3)
    is_yes = predict(rf, noisy_x, predict_all=True).individual.to_numpy() == "Yes"
    out = rf.inbag == 0
    scored = out.any(axis=1)
    share = (is_yes & out).sum(axis=1)[scored] / out.sum(axis=1)[scored]
    assert_array_equal(rf.votes.Yes[scored], share)
    assert_array_equal(rf.predicted[scored] == "Yes", share > 0.17)
    assert rf.predicted[~scored].isna().sum() == (~scored).sum() > 0


def test_combine_pools_the_spread_of_importance(RF):
    parts = [RF(bx, by, ntree=5, importance=True, seed=seed) for seed in range(4)]
    means = np.array([part.importance["%IncMSE"] for part in parts])
    squares = np.array([5 * part.importanceSD["%IncMSE"] ** 2 for part in parts]) + means**2
    expected = np.sqrt((squares.mean(axis=0) - means.mean(axis=0) ** 2) / 20)
    assert_allclose(combine(*parts).importanceSD["%IncMSE"], expected)


def test_combine_weights_each_row_by_its_times_out_of_bag(RF):
    a, b = RF(bx, by, ntree=3), RF(bx, by, seed=2)
    both = combine(a, b)
    assert_array_equal(both.oob_times, a.oob_times + b.oob_times)
    total = a.predicted.fillna(0) * a.oob_times + b.predicted * b.oob_times
    assert_allclose(both.predicted, total / both.oob_times)


@pytest.mark.parametrize(("norm_votes", "total"), [(True, 1), (False, 70)])
def test_grow_pools_the_test_votes(RF, norm_votes, total):
    test = grow(RF(X[::2], Y[::2], X, Y, norm_votes=norm_votes), 20).test
    assert_allclose(test.votes.sum(axis=1), total)
    assert len(test.err_rate) == 70
    assert test.err_rate.Test.iloc[-1] == (test.predicted != Y).mean()


def test_combined_proximity_counts_the_trees_with_both_rows_out_of_bag(RF):
    rf = combine(*(RF(X, Y, ntree=3, proximity=True, keep_inbag=True, seed=s) for s in range(4)))
    nodes, out = predict(rf, X, nodes=True).nodes.to_numpy(), rf.inbag == 0
    together = out[:, None] & out
    expected = (together & (nodes[:, None] == nodes)).sum(2) / np.maximum(together.sum(2), 1)
    np.fill_diagonal(expected, 1)
    assert_allclose(rf.proximity, expected)


@pytest.mark.parametrize("cut", [253, 200])
def test_forests_from_different_rows_join_only_their_trees(RF, cut):
    a, b = RF(bx[:cut], by[:cut]), RF(bx[cut:], by[cut:])
    both = combine(a, b)
    assert (both.predicted, both.mse, both.rsq, both.oob_times) == (None,) * 4
    assert_allclose(predict(both, bx), (predict(a, bx) + predict(b, bx)) / 2)


def test_a_small_test_error_is_not_printed_as_zero(RF):
    rf = RF(bx, by / 1000, bx, by / 1000)
    assert f"Test set MSE: {rf.test.mse[-1]:.3g}\n" in str(rf)


def test_an_empty_column_is_not_filled(RF):
    with pytest.raises(ValueError, match="'b'"):
        RF(bx.assign(b=np.nan), by, na_action=na_roughfix)


def test_a_missing_response_is_never_made_up(RF):
    with pytest.warns(UserWarning, match="37 of 153 rows were dropped.*'Ozone'"):
        rf = RF("Ozone ~ .", airquality, na_action=na_roughfix)
    known = airquality.dropna(subset="Ozone")
    assert rf.y.index.equals(known.index)
    assert_array_equal(rf.mse, RF("Ozone ~ .", known.fillna(known.median())).mse)


@pytest.mark.parametrize("n_rare", [60, 10])
@pytest.mark.parametrize("engine", ["parallel"])
def test_small_bags_do_not_make_a_rare_class_commoner(RF, n_rare):
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    rf = RF(x, pd.Categorical(np.arange(20_000) < n_rare), sampsize=100, ntree=500, keep_inbag=True)
    expected = 500 * 100 * n_rare / 20_000  # The rare rows' draws are nearly Poisson.
    assert rf.inbag[:n_rare].sum() == pytest.approx(expected, abs=4 * expected**0.5)
