"""`sample`, where R is no judge. tests/recorded holds R's own draws."""

from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import runif, sample, set_seed


def test_a_few_numbers_drawn_many_times_must_say_where_they_start():
    with pytest.raises(
        ValueError, match=r"sample\(\[1, 2\], \.\.\.\).*sample\(range\(2\), \.\.\.\)"
    ):
        sample(2, 150, replace=True, prob=[0.7, 0.3])
    with pytest.raises(ValueError, match="ambiguous"):
        sample(np.int64(10), 506, replace=True)
    set_seed(1)
    labels = sample([1, 2], 150, replace=True, prob=[0.7, 0.3])
    set_seed(1)
    assert (sample(range(2), 150, replace=True, prob=[0.7, 0.3]) == labels - 1).all()


@pytest.mark.parametrize(("n", "size"), [(2, 2), (10, 10), (21, 500)])
def test_rows_may_be_resampled_by_their_number(n, size):
    drawn = sample(n, size, replace=True)
    assert len(drawn) == size
    assert set(drawn) <= set(range(n))


def by_walking(weights, uniforms):
    shares = (weights / np.cumsum(weights)[-1]).tolist()
    items, mass = sorted(range(len(shares)), key=lambda item: -shares[item]), 1.0
    for u in uniforms:
        reached = np.cumsum([shares[item] for item in items])[:-1]
        item = items.pop(np.searchsorted(reached, mass * u))
        mass -= shares[item]
        yield item


@pytest.mark.parametrize("skew", [1, 30, 300])
@pytest.mark.parametrize("n", [1, 2, 64, 300])
def test_seeded_weighted_draws_follow_the_running_sum_even_where_it_rounds(n, skew):
    weights = np.exp(-skew * np.random.default_rng(n).random(n))
    set_seed(n)
    expected = list(by_walking(weights, runif(n)))
    set_seed(n)
    assert sample(n, prob=weights).tolist() == expected


def test_unseeded_weighted_draws_have_the_chances_of_drawing_in_turn():
    set_seed(None)
    weights, trials = [0.6, 0.3, 0.1, 0], 3000
    counts = Counter(tuple(sample(4, 2, prob=weights)) for _ in range(trials))
    assert set(counts) <= set(permutations(range(3), 2))
    for first, second in permutations(range(3), 2):
        chance = weights[first] * weights[second] / (1 - weights[first])
        assert abs(counts[first, second] - trials * chance) < 7 * (trials * chance) ** 0.5
    assert sample(3, prob=[1e-200, 1e200, 1]).tolist() == [1, 2, 0]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "Int64", "category", "string", "datetime64[s, UTC]"])
def test_a_shuffled_column_stays_shuffled_when_it_is_assigned(dtype, replace):
    table = pd.DataFrame({"v": range(30)}, range(90, 0, -3)).astype(dtype)
    set_seed(1)
    expected = table.iloc[sample(30, replace=replace)].set_axis(table.index)
    set_seed(1)
    pd.testing.assert_frame_equal(table.assign(v=sample(table.v, replace=replace)), expected)


def test_values_drawn_from_some_rows_can_fill_others():
    column = pd.Series([1, np.nan, 2, np.nan, 3])
    column.loc[column.isna()] = sample(column.dropna(), 2)
    assert column.isin([1, 2, 3]).all()


def test_a_seed_that_changes_the_way_of_sampling_warns():
    set_seed(1, sample_kind="Rounding")
    with pytest.warns(UserWarning, match='R would have kept "Rounding". Pass sample_kind='):
        set_seed(2)
    assert (sample(506, 3) + 1).tolist() == [341, 463, 198]  # R's, with "Rejection".
    set_seed(1, release="4.6-12")
    with pytest.warns(UserWarning, match='R would have kept "4.6-12". Pass release='):
        set_seed(2)


@pytest.mark.filterwarnings("error")
def test_a_seed_that_names_its_way_of_sampling_or_starts_afresh_is_quiet():
    set_seed(1, sample_kind="Rounding")
    set_seed(2, sample_kind="Rejection")
    set_seed(2, sample_kind="Rounding")
    assert (sample(506, 3) + 1).tolist() == [94, 355, 289]  # R's.
    set_seed(None)
    set_seed(2)
