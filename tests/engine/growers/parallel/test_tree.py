"""The rules that shape a tree: ties, thresholds, absent levels and limits."""

import numpy as np
import pytest

from pyrandomforest.trees.format import LEAF

COPIES = 300


@pytest.fixture
def inputs_of(make_inputs):
    """Copy each row and add a constant factor, so that all tests share two kernels."""

    def inputs_of(columns, y, classes=0, levels=None, copies=COPIES, **settings):
        columns = np.repeat([*columns, np.ones(len(y))], copies, axis=1)
        levels = [*(levels or [0] * (len(columns) - 1)), 1]
        return make_inputs(columns, np.repeat(y, copies), classes, levels, **settings)

    return inputs_of


def roots(batch):
    return batch.trees.nodes[batch.trees.starts[:-1]]


def assert_even(outcomes, kinds):
    counts = np.unique(outcomes, return_counts=True)[1]
    assert len(counts) == kinds
    assert abs(counts - len(outcomes) / kinds).max() < 4 * np.sqrt(len(outcomes) / kinds)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("levels", [0, 2])
def test_tied_columns_are_equally_likely(inputs_of, grow, classes, levels):
    inputs = inputs_of(
        [[1, 1, 2]] * 7, [0, 0, 1] if classes < 3 else [0, 1, 2], classes, [levels] * 7
    )
    assert_even(roots(grow(inputs, 2000))["column"], 7)


# In R's classification a factor wins a tie only if it is tried first, and each number after it
# then fails at even odds.
@pytest.mark.parametrize(("classes", "odds"), [(0, 1 / 2), (2, 1 / 8), (3, 1 / 8)])
def test_factors_tie_with_numbers_at_the_odds_of_R(inputs_of, grow, classes, odds):
    inputs = inputs_of(
        [[1, 1, 2]] * 4, [0, 0, 1] if classes < 3 else [0, 1, 2], classes, [0, 0, 2, 2]
    )
    share = np.mean(roots(grow(inputs, 2000))["column"] >= 2)
    assert share == pytest.approx(odds, abs=4 * np.sqrt(odds * (1 - odds) / 2000))


@pytest.mark.parametrize(
    ("classes", "y", "tied"), [(0, [0.1, 0.7, 0.7, 0.1], 2), (2, [0, 1, 1, 0], 2), (4, range(4), 3)]
)
def test_tied_split_points_are_equally_likely(inputs_of, grow, classes, y, tied):
    assert_even(roots(grow(inputs_of([range(4)], y, classes), 2000))["threshold"], tied)


@pytest.mark.parametrize("classes", [2, 3])
def test_tied_leaf_classes_are_equally_likely(inputs_of, grow, classes):
    inputs = inputs_of([[0] * classes + [1]], [*range(classes), 0], classes)
    assert_even(grow(inputs, 2000).trees.value[1::3], classes)


@pytest.mark.parametrize("classes", [0, 2])
def test_a_split_that_gains_nothing_is_made(inputs_of, grow, classes):
    batch = grow(inputs_of([[0, 0, 1, 1], [0, 1, 0, 1]], [0, 1, 1, 0], classes))
    assert batch.trees.value[3:].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("lower", "upper", "threshold"),
    [
        (0.3, 0.1 + 0.2, 0.3),
        (2.0**1023, 1.5 * 2.0**1023, 1.25 * 2.0**1023),
        (-1.7e308, 1.7e308, 0),
        (1.5e-323, 2e-323, 1.5e-323),
    ],
)
def test_threshold_separates_its_values(inputs_of, grow, lower, upper, threshold):
    assert roots(grow(inputs_of([[lower, upper]], [0, 1], 2)))["threshold"] == threshold


def test_a_constant_node_is_a_leaf(inputs_of, grow):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 300))
    batch = grow(inputs_of([a, b], 0.1 + 10 * (a > 1.5), copies=1))
    assert batch.trees.value[1:].tolist() == [0.1, 10.1]


@pytest.mark.parametrize(
    ("classes", "levels", "y", "left"),
    [
        (0, 5, [-9, -8, 4], [1, 2, 3, 5]),  # An absent level has the mean of all the rows.
        (0, 5, [-4, 8, 9], [1]),
        (2, 5, [0, 1, 1], [1]),
        (2, 5, [1, 0, 0], [1]),
        (2, 12, [0, 1, 1], range(2, 13)),
        (2, 12, [1, 0, 0], [1, 3, *range(5, 13)]),
    ],
)
def test_absent_levels_go_where_r_sends_them(inputs_of, grow, nodes_of, classes, levels, y, left):
    inputs = inputs_of([[1, 2, 4]], y, classes, [levels])
    assert nodes_of(inputs, grow(inputs))[0].left_levels.tolist() == list(left)


def test_absent_levels_with_three_classes(inputs_of, grow, nodes_of):
    few, many = (inputs_of([[1, 1, 2, 4]], [0, 1, 2, 2], 3, [levels]) for levels in (5, 12))
    assert nodes_of(few, grow(few))[0].left_levels.tolist() == [1]
    batch = grow(many, 400)
    assert_even([12 in nodes_of(many, batch, tree)[0].left_levels for tree in range(400)], 2)


@pytest.mark.parametrize(
    ("maxnodes", "splits"), [(1, []), (3, [7.5, 3.5]), (5, [7.5, 3.5, 11.5, 1.5])]
)
def test_maxnodes_splits_level_by_level(inputs_of, grow, maxnodes, splits):
    nodes = grow(inputs_of([range(16)], range(16), maxnodes=maxnodes)).trees.nodes
    assert nodes["threshold"][nodes["column"] != LEAF].tolist() == splits


@pytest.mark.parametrize("classes", [0, 2])
def test_the_root_splits_whatever_the_nodesize(inputs_of, grow, classes):
    inputs = inputs_of([range(4)], [0, 1, 0, 1], classes, nodesize=10**30)
    assert len(grow(inputs).trees.nodes) == 3


def test_constant_columns_use_up_mtry_in_a_node_of_20_draws(inputs_of, grow):
    columns = [[0, 0], [0, 0], [0, 1]]
    bare = roots(grow(inputs_of(columns, [0, 1], mtry=2, sampsize=20), 1000))["column"] == LEAF
    assert_even(bare, 2)


def test_a_larger_node_draws_columns_until_one_can_split(inputs_of, grow):
    columns = [*[[0, 0, 0]] * 9, [0, 1, 1], [0, 0, 1]]
    found = roots(grow(inputs_of(columns, [0, 1, 9], mtry=1, sampsize=21), 1000))["column"]
    assert set(found) == {9, 10}
    assert_even(found, 2)  # The first that can split is taken, although the other is better.


def test_max_depth_and_min_node_size_stop_a_tree(inputs_of, grow):
    x = np.arange(64)
    assert len(grow(inputs_of([x], x, max_depth=3)).trees.nodes) == 15
    assert len(grow(inputs_of([x], x, min_node_size=16 * COPIES)).trees.nodes) == 7
    assert len(grow(inputs_of([x], x, min_node_size=64 * COPIES)).trees.nodes) == 1


def test_columns_are_drawn_by_weight_beside_those_always_tried(inputs_of, grow):
    columns, y = [[0, 1, 1], [0, 1, 1], [0, 1, 1], [0, 0, 1]], [0, 1, 9]
    weights = {"mtry": 1, "column_weights": np.array([0.2, 0.6, 0, 0, 0])}
    found = roots(grow(inputs_of(columns, y, **weights), 2000))["column"]
    assert set(found) == {0, 1}
    assert abs(found.mean() - 0.75) < 4 * np.sqrt(0.75 * 0.25 / 2000)
    for settings in (weights, {"mtry": 1}):
        always = inputs_of(columns, y, always_split=np.array([3]), **settings)
        assert (roots(grow(always, 50))["column"] == 3).all()


def test_a_tree_as_deep_as_it_has_rows(inputs_of, grow, nodes_of):
    inputs = inputs_of([range(2000)], np.arange(2000) % 2, 2, copies=1)
    splits = [node for node in nodes_of(inputs, grow(inputs)) if node.column != LEAF]
    assert [len(node.rows) for node in splits] == list(range(2000, 1, -1))
