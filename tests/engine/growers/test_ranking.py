"""Ranks, against NumPy's list of distinct values."""

import numpy as np
import pytest
from scipy import sparse

from pyrandomforest._util.sparse import SparseTable
from pyrandomforest.engine.growers.ranking import rank_columns, rank_stored


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize("filled", [0.0, 0.02, 1.0])
def test_a_rank_counts_the_distinct_values_below(rows, filled):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3, rows)) * (rng.random((3, rows)) < filled)
    x[1], x[2, 3::17] = x[1].round(), np.nan
    expected = [np.unique(np.nan_to_num(own, nan=-9), return_inverse=True)[1] for own in x]
    np.testing.assert_array_equal(rank_columns(x, np.zeros(3, np.int32)), expected)


@pytest.mark.parametrize("close", [30, 3000])
def test_values_that_differ_only_in_their_last_bits_have_their_own_ranks(close):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2, 3000))
    x[:, :close] = [[1], [-1]] * (1 + rng.integers(2000, size=(2, close)) * 2.0**-52)
    x[:, -7:] = [0.0, -0.0, 5e-324, -5e-324, 0.0, 1.7e308, -1.7e308]
    expected = [np.unique(own, return_inverse=True)[1] for own in x]
    np.testing.assert_array_equal(rank_columns(x, np.zeros(2, np.int32)), expected)


def test_a_sparse_table_ranks_its_stored_values_and_its_zeros():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(6, 40)).round(1) * (rng.random((6, 40)) < 0.3)
    x[0], x[1], x[2], x[3, ::7] = 0, 1 + rng.random(40), -1 - rng.integers(3, size=40), np.nan
    expected = np.array(
        [np.unique(np.nan_to_num(own, nan=-9), return_inverse=True)[1] for own in x]
    )
    ranks = rank_stored(SparseTable(sparse.csr_array(x.T)))
    found = np.tile(ranks[-len(x) :], (40, 1))
    found[x.T != 0] = ranks[: -len(x)]
    np.testing.assert_array_equal(found.T, expected)
