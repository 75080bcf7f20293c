"""Out-of-bag figures, importance and proximity against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import randomForest
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.trees.format import take
from pyrandomforest.trees.importance import draw_permutations, permutation_importance, reroute
from tests.trees.reference import leaf_of, leaves_of, mixed_table, values_of

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def fit(classes, rows=120, ntree=12, **arguments):
    table = mixed_table(rows, 2, classes)
    rf = randomForest("y ~ .", table, ntree=ntree, keep_inbag=True, random_state=3, **arguments)
    fitted = rf._fitted
    leaves = leaves_of(fitted[KeptTrees].trees, fitted.rows.x, fitted.schema.n_levels)
    return rf, fitted, leaves, rf.inbag.T == 0


def test_mse_is_the_error_of_the_out_of_bag_means_so_far():
    rf, fitted, leaves, out = fit(0)
    with np.errstate(invalid="ignore"):
        means = np.cumsum(values_of(fitted[KeptTrees].trees, leaves) * out, axis=0) / np.cumsum(
            out, axis=0
        )
    assert_allclose(rf.predicted, means[-1], rtol=1e-12)
    assert_allclose(rf.mse, np.nanmean((means - rf.y.to_numpy()) ** 2, axis=1), rtol=1e-12)
    assert_array_equal(rf.oob_times, out.sum(axis=0))


def test_error_rates_follow_the_votes_so_far_with_ties_to_the_first_class():
    cutoff = np.array([0.25, 0.5, 0.25])
    rf, fitted, leaves, out = fit(3, cutoff=cutoff)
    cast = (values_of(fitted[KeptTrees].trees, leaves)[..., None] == np.arange(3)) & out[..., None]
    votes, y = np.cumsum(cast, axis=0), rf.y.cat.codes.to_numpy()
    for tree, so_far in enumerate(votes):
        voted, wrong = so_far.any(axis=1), (so_far / cutoff).argmax(axis=1) != y
        rates = [wrong[voted].mean(), *(wrong[voted & (y == k)].mean() for k in range(3))]
        assert_array_equal(rf.err_rate.iloc[tree], rates)


@pytest.mark.parametrize("oob_prox", [True, False])
def test_proximity_is_the_share_of_trees_with_a_common_leaf(oob_prox):
    rf, _, leaves, out = fit(0, ntree=70, rows=80, proximity=True, oob_prox=oob_prox)
    counted = out[:, :, None] & out[:, None, :] | (not oob_prox)
    shared = ((leaves[:, :, None] == leaves[:, None, :]) & counted).sum(axis=0)
    expected = shared / np.maximum(counted.sum(axis=0), 1)
    np.fill_diagonal(expected, 1)
    assert_array_equal(rf.proximity, expected)


@pytest.mark.parametrize("classes", [0, 3])
def test_shuffled_rows_land_where_a_shuffled_table_sends_them(classes):
    _, fitted, leaves, out = fit(classes, rows=800, ntree=2)
    trees, levels = fitted[KeptTrees].trees, fitted.schema.n_levels
    x, y, rows = fitted.rows.x, fitted.rows.y, np.flatnonzero(out[1])
    donors = np.random.default_rng(0).permuted(np.tile(np.arange(len(rows)), (4, 2, 1)), axis=2)
    second, oob = take(trees, 1, 2), (np.ascontiguousarray(out[1:]), np.int32(leaves[1:]))
    permuted = draw_permutations(second, oob[0], 4, 2, lambda *_: np.int32(donors).ravel())
    reroute(second, x, levels, *oob, permuted)
    found = permutation_importance(second, y, classes, *oob, permuted)
    expected = np.empty_like(donors)
    for column, repeat in np.ndindex(4, 2):
        table = x[:, rows]
        table[column] = table[column, donors[column, repeat]]
        expected[column, repeat] = [leaf_of(trees, 1, row, levels) for row in table.T]
    assert_array_equal(permuted.leaves, expected.ravel())

    value = trees.value[trees.starts[1] :]
    before, after, truth = value[leaves[1, rows]], value[expected], y[rows]
    if classes:
        lost = 1.0 * (before == truth) - (after == truth)
        groups = [*(truth == k for k in range(3)), truth >= 0]
        falls = np.stack([lost[:, :, group].mean(axis=(1, 2)) for group in groups], axis=1)
        assert_allclose(found, falls, rtol=1e-12)
    else:
        rises = ((after - truth) ** 2 - (before - truth) ** 2).mean(axis=(1, 2))
        assert_allclose(found[:, 0], rises, rtol=1e-10)
