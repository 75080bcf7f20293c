"""What a tree depends on, and what happens to bags that give no tree."""

import pickle

import numpy as np
import pytest

from pyrandomforest._util.threads import in_order, spans
from pyrandomforest.engine.growers.parallel.grower import ParallelGrower
from pyrandomforest.engine.growers.parallel.numeric import search_numbers
from pyrandomforest.engine.growers.parallel.tree import grow_trees
from pyrandomforest.trees.format import join

ROWS = 600
CONSTANT = np.ones(ROWS)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_tree_depends_only_on_the_seed_and_its_number(make_inputs, classes):
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=ROWS).round(2), rng.integers(1, 21, ROWS), *[CONSTANT] * 2]
    y = rng.integers(classes or 50, size=ROWS)
    inputs = make_inputs(columns, y, classes, [0, 20, 0, 0], sampsize=ROWS, mtry=2)
    seed = 2**64 - 1
    whole = ParallelGrower(*inputs, seed, 1).grow(range(30))
    other = ParallelGrower(*pickle.loads(pickle.dumps(inputs)), seed, 3)
    parts = list(in_order(other.grow, spans(0, 30, 4), 3))
    for ours, theirs in zip(whole.trees, join([part.trees for part in parts]), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(
        whole.impurity_decrease, np.concatenate([part.impurity_decrease for part in parts])
    )
    np.testing.assert_array_equal(whole.inbag, np.concatenate([part.inbag for part in parts]))


def test_neighbouring_seeds_share_no_bag(make_inputs, grow):
    inputs = make_inputs([CONSTANT], range(ROWS), levels=[1], sampsize=ROWS)
    bags = np.concatenate([grow(inputs, 20, seed).inbag for seed in range(20)])
    correlations = np.corrcoef(bags) - np.eye(len(bags))
    assert abs(correlations).max() < 6 / ROWS**0.5


def test_permutations_are_even_and_repeatable(make_inputs):
    grower = ParallelGrower(*make_inputs([[0, 1]], [0, 1]), 5, 1)

    def permute(first, n_used, n_oob):
        return grower.permute(
            range(first, first + len(n_used)), np.array(n_used), 3, np.array(n_oob)
        )

    orders = permute(3, [2000], [3])
    kinds, counts = np.unique(orders.reshape(-1, 3), axis=0, return_counts=True)
    assert (np.sort(kinds) == [0, 1, 2]).all()
    assert abs(counts - 1000).max() < 4 * 1000**0.5
    assert (orders == permute(3, [2000], [3])).all()
    assert (orders != permute(4, [2000], [3])).any()
    # Other trees in the call change nothing, even those with no splits or no out-of-bag rows.
    assert (orders == permute(0, [2, 0, 1, 2000], [0, 9, 5, 3])[15:]).all()


def test_synthetic_rows_keep_each_column_and_lose_the_link(make_inputs):
    codes = np.arange(ROWS) // 10 + 1
    y = np.repeat([0, 1], ROWS)
    inputs = make_inputs([codes, codes], y, 2, [0, 60], unsupervised=True, sampsize=2 * ROWS)
    grower = ParallelGrower(*inputs, 1, 1)
    first, second = (grower.grow(range(number, number + 1)).x for number in (0, 1))
    assert (first[:, :ROWS] == inputs.data.x).all()
    assert np.isin(first, codes).all()
    assert abs(np.corrcoef(first[:, ROWS:])[0, 1]) < 4 / ROWS**0.5
    assert (first != second).any()


@pytest.mark.parametrize("y", [np.arange(ROWS) % 2, np.arange(ROWS) == 0])
def test_a_bag_that_cannot_be_split_is_kept(make_inputs, grow, y):
    """Only a bag that draws the first row can be split, and 1 - 1 / e of them do."""
    inputs = make_inputs([np.arange(ROWS) == 0, CONSTANT], y, 2, [0, 1], sampsize=ROWS)
    grown = grow(inputs, 400)
    has_first = grown.inbag[:, 0] > 0
    assert has_first.mean() == pytest.approx(0.632, abs=4 * 0.024)
    np.testing.assert_array_equal(np.diff(grown.trees.starts), 1 + 2 * has_first)


def test_strata_that_ask_for_one_class_give_leaves_of_it(make_inputs, grow):
    y = np.arange(ROWS, dtype=np.int32) % 2
    inputs = make_inputs([range(ROWS), CONSTANT], y, 2, [0, 1], sampsize=[0, ROWS], strata=y)
    assert grow(inputs, 3).trees.value.tolist() == [1, 1, 1]


def test_other_settings_compile_neither_the_loop_nor_the_search_again(make_inputs, grow):
    rng = np.random.default_rng(0)
    x, codes, y = rng.normal(size=ROWS), rng.integers(1, 21, ROWS), rng.normal(size=ROWS)
    grow(make_inputs([x[:50]], y[:50]))
    before = len(grow_trees.signatures), len(search_numbers.signatures)
    grow(make_inputs([x, codes], y, 0, [0, 20]))
    grow(make_inputs([np.where(y > 1, np.nan, x)], y, min_bucket=5))
    grow(make_inputs([x, codes], y, 0, [0, 20], max_set_levels=0, column_weights=np.ones(2)))
    assert (len(grow_trees.signatures), len(search_numbers.signatures)) == before
