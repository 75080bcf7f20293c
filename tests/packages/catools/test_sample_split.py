"""`sample_split` and `rbinom`. tests/test_recorded.py holds their draws to R's."""

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import rbinom, runif, sample_split, set_seed

Y = pd.Series(["a", "b", "b"] * 10, range(100, 130))


def test_a_series_gives_a_mask_on_its_index_with_each_class_in_proportion():
    assert Y[sample_split(Y, 0.7)].value_counts().to_dict() == {"a": 7, "b": 14}


def test_random_state_repeats_the_split_and_leaves_Rs_stream_alone():
    set_seed(1)
    first = sample_split(Y.tolist(), random_state=3)
    assert first.tolist() == sample_split(Y.astype("category"), random_state=3).tolist()
    assert runif(1)[0] == pytest.approx(0.2655087)


def test_counts_of_two_billion_trials_have_the_binomial_variance():
    set_seed(1)  # R's is about 17% too high.
    assert rbinom(20_000, 2e9, 0.5).var() == pytest.approx(2e9 / 4, rel=0.04)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sample_split(np.ones((9, 3))), "response column"),
        (lambda: sample_split(Y, 70), "below the 30"),
        (lambda: sample_split(Y, group=Y), "not ported"),
        (lambda: rbinom(3, 2.5, 0.5), "whole numbers"),
        (lambda: rbinom(3, 2, 50), "from 0 to 1"),
        (lambda: rbinom(3, 2, np.nan), "missing"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(call, message):
    with pytest.raises(ValueError, match=message):
        call()
