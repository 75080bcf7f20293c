from itertools import permutations

import numpy as np
import pytest

from pyrandomforest.engine.growers.parallel.sampling import BAG, Sampler, streams

TREES = 6000


@pytest.fixture
def bags(make_inputs):
    def bags(rows, **settings):
        inputs = make_inputs([range(rows)], range(rows), **settings)
        return Sampler(*inputs).draw(streams(np.uint64(1), BAG, range(TREES)))

    return bags


def assert_means(counts, expected):
    assert (abs(counts.mean(axis=0) - expected) <= 4.5 * counts.std(axis=0) / TREES**0.5).all()


@pytest.mark.parametrize("replace", [True, False])
def test_rows_are_equally_likely(bags, replace):
    counts = bags(7, sampsize=4, replace=replace)
    assert (counts.sum(axis=1) == 4).all()
    assert (counts.max() > 1) == replace
    assert_means(counts, 4 / 7)


def test_weights_set_the_chances_and_0_is_never_drawn(bags):
    weights = np.array([0, 1, 2, 0, 5, 2, 0.0])
    assert_means(bags(7, sampsize=5, weights=weights), weights / 2)


def test_weights_without_replacement_draw_one_row_after_another(bags):
    weights = np.array([1, 2, 0, 5, 9.0])
    expected = np.zeros(5)
    for first, second in permutations(range(5), 2):
        expected[[first, second]] += weights[first] / 17 * weights[second] / (17 - weights[first])
    assert_means(bags(5, sampsize=2, replace=False, weights=weights), expected)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1e20, 1, 1, 1, 1], [1, 0.5, 0.5, 0.5, 0.5]),
        ([1e308] * 5, [0.6] * 5),
        ([1e308, 1e-308, 0, 1e-308, 1e-308], [1, 2 / 3, 0, 2 / 3, 2 / 3]),
    ],
)
def test_extreme_weights_give_a_correct_sample(bags, weights, expected):
    counts = bags(5, sampsize=3, replace=False, weights=np.array(weights))
    assert counts.max() == 1
    assert_means(counts, expected)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [(None, [2, 1, 2, 0, 2]), (np.array([1, 7, 2, 0, 3.0]), [1, 1, 2, 0, 3])],
)
def test_each_stratum_gives_its_own_draws(bags, weights, expected):
    strata = np.array([1, 0, 1, 2, 1], np.int32)
    counts = bags(5, sampsize=[1, 6, 0], strata=strata, weights=weights)
    assert (counts[:, strata == 1].sum(axis=1) == 6).all()
    assert_means(counts, expected)
