import numpy as np
import pytest

from pyrandomforest import randomForest
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import LEAF, join, take
from pyrandomforest.trees.routing import NO_LEAF, add_up, all_leaves, find_leaves
from pyrandomforest.trees.totals import sum_values
from tests.trees.reference import leaves_of, mixed_table, values_of

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.fixture(scope="module")
def grown():
    fitted = randomForest(
        "y ~ .", mixed_table(600, 1, n_levels=70), ntree=5, mtry=2, random_state=1
    )._fitted
    trees, x, levels = fitted[KeptTrees].trees, fitted.rows.x, fitted.schema.n_levels
    return trees, x, levels, leaves_of(trees, x, levels)


def test_wanted_rows_reach_the_leaves_that_a_plain_walk_finds(grown):
    trees, x, levels, expected = grown
    wanted = np.random.default_rng(0).random(expected.shape) < 0.7
    assert (find_leaves(trees, x, levels, wanted) == np.where(wanted, expected, NO_LEAF)).all()


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_table_cut_into_steps_gives_the_same_leaves_and_sums(grown, n_jobs):
    trees, x, levels, expected = grown
    many, long = join([trees] * 30), np.tile(x, 8)
    long[0, 4321] = np.nan
    leaves = np.tile(expected, (30, 8))
    sums = np.cumsum(values_of(many, leaves), axis=0)[-1]
    leaves[:, 4321], sums[4321] = NO_LEAF, np.nan
    assert (all_leaves(many, long, levels, n_jobs) == leaves).all()
    np.testing.assert_array_equal(add_up(many, long, levels, sum_values, 0 * long[1], n_jobs), sums)


def test_taken_trees_route_as_they_did_in_the_forest(grown):
    trees, x, levels, expected = grown
    assert (all_leaves(take(trees, 2, 4), x, levels, 1) == expected[2:4]).all()


def test_a_node_takes_28_bytes(grown):
    trees = grown[0]
    assert (
        trees.nodes.nbytes + trees.value.nbytes + trees.n_node_samples.nbytes
        == 28 * trees.starts[-1]
    )


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        ([0, LEAF], "lacks its children"),
        ([LEAF, 0, LEAF], "no parent"),
        ([2, LEAF, LEAF], "unknown column"),
        ([-2, LEAF, LEAF], "unknown column"),
        ([1, LEAF, LEAF], "level sets"),
    ],
)
def test_nodes_that_are_not_a_tree_are_refused(column, fault):
    size = len(column)
    arrays = np.zeros(size), np.zeros(size), np.zeros(size, np.int32), np.zeros(0, np.uint64)
    with pytest.raises(ValueError, match=fault):
        assemble(np.array([0, size]), np.int32(column), *arrays, np.int32([0, 3]), 0)
