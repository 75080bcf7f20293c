"""R's quirks that the port keeps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import combine, factor, importance, predict, runif, set_seed
from pyrandomforest.engine.accumulators.trees import KeptTrees
from tests.packages.randomforest.r_faults.tables import (
    Boston,
    G,
    X,
    Y,
    bx,
    by,
    gy,
    new,
    noisy_x,
    noisy_y,
)


def test_tied_votes_are_broken_as_the_engine_says(RF, engine):
    rf = RF(noisy_x, noisy_y, ntree=2)
    tied = noisy_x[predict(rf, noisy_x, type="prob").No == 0.5]
    first_class = (predict(rf, pd.concat([tied] * 300)) == "No").mean()
    assert first_class == (pytest.approx(2 / 3, abs=0.02) if engine == "R" else 1)


@pytest.mark.parametrize(
    ("given", "draws"),
    [
        ({"importance": True}, True),
        ({"xtest": X, "keep_forest": True}, True),
        ({"cutoff": [0.2, 0.2, 0.6]}, True),
        ({"proximity": True}, False),
    ],
)
def test_what_changes_the_trees(RF, engine, given, draws):
    a, b = (predict(RF(X, Y, **each), X, nodes=True).nodes for each in ({}, given))
    assert a.equals(b) == (engine == "parallel" or not draws)


def test_fractions_are_rounded_as_in_R(RF):
    assert [RF(X, Y, mtry=mtry).mtry for mtry in (1.5, 2.5, 3.5)] == [2, 2, 4]
    for given, used in (0, 1), (9, 4):
        with pytest.warns(UserWarning, match="invalid mtry"):
            assert RF(X, Y, mtry=given).mtry == used
    assert RF(X, Y, sampsize=100.7, nodesize=1.9).votes.equals(RF(X, Y, sampsize=100).votes)


def test_nodesize_is_the_largest_node_left_unsplit(RF):
    trees = RF(bx, by, nodesize=50, mtry=13)._fitted[KeptTrees].trees
    is_leaf = trees.nodes["column"] < 0
    assert trees.n_node_samples[is_leaf].min() < 10
    assert trees.n_node_samples[is_leaf].max() <= 50 < trees.n_node_samples[~is_leaf].min()
    assert (RF(bx, by, nodesize=10000).forest.ndbigtree == 3).all()
    assert RF(bx, by, nodesize=0).rsq[-1] > 0.8
    with pytest.raises(ValueError, match="nodesize must be at least 0"):
        RF(bx, by, nodesize=-1)
    levels = RF(bx, by, maxnodes=4, nodesize=1, ntree=1)._fitted[KeptTrees].trees.nodes["left"]
    assert levels.tolist() == [1, 3, 5, 0, 0, 0, 0]


def test_rows_never_out_of_bag_are_left_out_and_counted(RF):
    with pytest.warns(UserWarning, match="never out of bag") as said:
        rf = RF(bx, by, weights=np.where(by > 30, 20, 1), ntree=100)
    assert str(said[0].message).startswith(f"{rf.predicted.isna().sum()} of 506 rows")
    assert rf.mse[-1] == pytest.approx(((rf.predicted - by) ** 2).mean())
    assert rf.rsq[-1] == pytest.approx(1 - rf.mse[-1] / np.var(by))


def test_strata_need_a_sampsize_each(RF):
    with pytest.warns(UserWarning, match="strata has no effect"):
        assert RF(X, Y, strata=Y, sampsize=30).votes.equals(RF(X, Y, sampsize=30).votes)


def test_classwt_is_a_prior(RF):
    def root_gain(**given):
        rf = RF(new(noisy_y == "Yes"), noisy_y, ntree=1, replace=False, sampsize=200, **given)
        return rf.importance.MeanDecreaseGini.item()

    share = (noisy_y == "Yes").mean()
    with pytest.warns(UserWarning, match="No row was ever out of bag"):
        gains = root_gain(), root_gain(classwt=[1, 1]), root_gain(classwt={"Yes": 3, "No": 1})
    assert_allclose(gains, 400 * np.array([share * (1 - share), 1 / 4, 3 / 16]))


def test_scaled_importance_is_a_mean_over_its_standard_error(RF):
    rf = RF(bx, by, importance=True)
    expected = rf.importance["%IncMSE"] / rf.importanceSD["%IncMSE"]
    assert_array_equal(importance(rf)["%IncMSE"], expected)


def test_proximity_is_out_of_bag_but_not_in_predict(RF):
    rf = RF(X, Y, proximity=True, ntree=10, keep_inbag=True)
    out = (rf.inbag == 0).astype(int)
    never_together = (out @ out.T == 0) & ~np.eye(150, dtype=bool)
    assert never_together.mean() > 0.1
    assert (rf.proximity[never_together] == 0).all()
    every_tree = RF(X, Y, proximity=True, ntree=10, oob_prox=False).proximity
    assert_array_equal(predict(rf, X, proximity=True).proximity, every_tree)


def test_a_level_that_no_row_had_draws_a_warning(RF):
    x = new(factor(G.g, levels=list("abcd")))
    for y, expected in (gy, pytest.approx(10, abs=1)), (factor(gy), 20):
        rf = RF(x, y)
        with pytest.warns(UserWarning, match="'d'"):
            assert predict(rf, new(["d"])).item() == expected


def test_constant_columns_use_up_mtry_in_small_nodes(RF, engine):
    x = pd.DataFrame(np.zeros((20, 50))).assign(a=np.arange(20))
    with pytest.warns(UserWarning, match="constant: 0, 1, 2"):
        rf = RF(x, x.a + 1.0, ntree=500)
    assert (rf.forest.ndbigtree == 1).mean() == pytest.approx(2 / 3, abs=0.08)
    # Only a bag with the first row can be split, and R's stream throws the others away.
    times = RF(new([1] + [0] * 19), factor([1] * 10 + [2] * 10)).oob_times
    assert (times[0] == 0) == (engine == "R")


def test_few_values_and_filled_responses(RF):
    with pytest.warns(UserWarning, match="five or fewer unique values"):
        assert RF(X, Y == "setosa").type == "regression"
    constant = RF(bx, np.full(506, 3), ntree=5)
    assert (predict(constant, bx) == 3).all()
    assert np.isnan(constant.rsq).all()


def test_no_products_and_no_way_back_from_logs(RF):
    assert_array_equal(RF("medv ~ rm * lstat", Boston).mse, RF(bx[["rm", "lstat"]], by).mse)
    assert predict(RF("log(medv) ~ .", Boston), bx).max() <= np.log(50)


def test_combine_draws_for_ties_only_on_the_stream(RF, engine):
    parts = [RF(noisy_x, noisy_y, ntree=2, seed=seed) for seed in (1, 2)]
    set_seed(1)
    untouched = runif(1)
    set_seed(1)
    both = combine(*parts)
    assert (runif(1) == untouched) == (engine == "parallel")
    assert (both.predicted[both.votes.No == 0.5] == "No").all() == (engine == "parallel")
