"""Seeded forests in combination. tests/cases/groups/ranger_stream.py holds them to R's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pyrandomforest import (
    combine,
    factor,
    grow,
    load,
    load_dataset,
    ranger,
    save,
    set_seed,
    treeInfo,
)
from pyrandomforest.data import compact

pytestmark = pytest.mark.filterwarnings("ignore:.*(ever out of bag|shuffled columns)")

CARSEATS = load_dataset("Carseats")
KINDS = {
    "numbers": ("Sales", {"importance": "permutation", "replace": False}),
    "corrected": ("Sales", {"importance": "impurity_corrected"}),
    "ordered": ("US", {"importance": "impurity", "respect_unordered_factors": "order"}),
    "votes": ("ShelveLoc", {"importance": "permutation", "splitrule": "extratrees"}),
    "shares": ("ShelveLoc", {"importance": "permutation", "probability": True}),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def fitted(kind, n_trees=12, **more):
    response, settings = KINDS[kind]
    fit = ranger(f"{response} ~ .", CARSEATS, n_trees, seed=3, **settings, **more)
    assert fit.engine == "ranger"
    return fit


def assert_same(a, b):
    assert a.engine == b.engine
    assert a.predictions.equals(b.predictions)
    assert a.prediction_error == b.prediction_error
    assert a.variable_importance.equals(b.variable_importance)
    assert a.predict(CARSEATS, seed=1).predictions.equals(b.predict(CARSEATS, seed=1).predictions)


@each_kind
def test_threads_do_not_change_the_digits(kind):
    assert_same(fitted(kind, 70, num_threads=1), fitted(kind, 70, num_threads=5))


@each_kind
def test_a_saved_forest_keeps_its_digits(kind, tmp_path):
    save(fit := fitted(kind), tmp_path / "fit.npz")
    assert_same(fit, load(tmp_path / "fit.npz"))
    assert_same(fit, pickle.loads(pickle.dumps(fit)))


@each_kind
def test_growing_carries_on_with_rangers_trees(kind):
    grown, whole = grow(fitted(kind, 8), 4), fitted(kind)
    each = [fit.predict(CARSEATS, predict_all=True).predictions for fit in (grown, whole)]
    assert_array_equal(*each)
    assert_allclose(grown.variable_importance, whole.variable_importance, 1e-9, 1e-12)


@pytest.mark.parametrize("form", [sparse.csr_array, np.float32])
@pytest.mark.parametrize("rule", ["variance", "extratrees"])
def test_a_compact_table_gives_the_same_digits(form, rule, monkeypatch):
    rng = np.random.default_rng(1)
    x, y = rng.integers(-9, 9, (600, 12)) * (rng.random((600, 12)) < 0.08) / 4, rng.random(600)
    options = {"num_trees": 20, "splitrule": rule, "importance": "impurity_corrected", "seed": 1}
    dense = ranger(x=x, y=y, **options)
    monkeypatch.setattr(compact, "MIN_CELLS", 0)
    ours = ranger(x=form(x), y=y, **options)
    assert ours.engine == "ranger"
    assert ours.predictions.equals(dense.predictions)
    assert ours.variable_importance.equals(dense.variable_importance)


WIDE = CARSEATS.assign(g=factor(np.arange(400) % 20))


@pytest.mark.parametrize(
    ("response", "table", "settings"),
    [
        ("Sales", CARSEATS.assign(Age=CARSEATS.Age.mask(CARSEATS.Age > 70)), {}),
        ("US", CARSEATS, {"min_bucket": 2}),
        ("ShelveLoc", CARSEATS, {"class_weights": [1, 0, 1]}),
        ("Sales", CARSEATS, {"seed": 2**30}),
        ("Sales", CARSEATS, {"seed": 2**32}),
        ("Sales", WIDE, {"respect_unordered_factors": "order"}),
        ("ShelveLoc", CARSEATS, {"respect_unordered_factors": "order"}),
        ("Sales", WIDE, {"respect_unordered_factors": "partition"}),
        ("Sales", CARSEATS[CARSEATS.ShelveLoc != "Good"], {"splitrule": "extratrees"}),
        (
            "Sales",
            CARSEATS,
            {"importance": "impurity_corrected", "always_split_variables": ["Age"]},
        ),
        ("Sales", CARSEATS, {"case_weights": [1e9] + [1] * 399, "replace": False}),
    ],
)
def test_a_fit_that_cannot_follow_r_runs_on_the_parallel_engine(response, table, settings):
    def fit():
        set_seed(1)
        return ranger(f"{response} ~ .", table, 5, **settings)

    assert fit().engine == "parallel"
    assert fit().predictions.equals(fit().predictions)


def test_min_bucket_counts_each_row_on_its_own_side():
    x, y = pd.DataFrame({"a": np.arange(40.0)}), factor(["p"] * 6 + ["q", "q", "p"] * 11 + ["q"])
    fit = ranger(x=x, y=y, num_trees=1, inbag=[[1] * 40], min_bucket=5, max_depth=1, seed=1)

    def purity(side):
        return (pd.Series(side).value_counts() ** 2).sum() / len(side)

    best = max(range(5, 36), key=lambda cut: purity(y[:cut]) + purity(y[cut:]))
    assert treeInfo(fit).splitval[0] == best - 0.5


def test_local_importance_adds_up_where_trees_predict_exactly():
    table, bags = CARSEATS.assign(Sales=CARSEATS.Sales // 2), [np.arange(400) % 2] * 6
    options = {"importance": "permutation", "local_importance": True, "min_node_size": 1}
    fit = ranger("Sales ~ .", table, 6, inbag=bags, seed=1, **options)
    assert fit.engine == "ranger"
    assert_allclose(fit.variable_importance_local.sum() / 200, fit.variable_importance, atol=1e-13)


def test_seeds_that_share_trees_are_not_combined():
    one, two, far = (ranger("Sales ~ .", CARSEATS, 10, seed=seed) for seed in (1, 2, 1009))
    assert treeInfo(one, 2).equals(treeInfo(two, 1))
    with pytest.raises(ValueError, match="repeat 5 trees"):
        combine(one, two)
    assert combine(one, far).num_trees == 20


@pytest.mark.parametrize("seeds", [(1, 11), (5, 7, 101), (2**30,)])
def test_growing_repeats_no_tree(seeds):
    both = combine(*(ranger("Sales ~ .", CARSEATS, 4, seed=seed) for seed in seeds))
    grown = grow(pickle.loads(pickle.dumps(grow(both, 12))), 12, data=CARSEATS)
    each = grown.predict(CARSEATS, predict_all=True).predictions
    assert grown.engine == "ranger"
    assert not each.T.duplicated().any()


def test_forests_with_their_own_orders_of_many_levels_are_combined_as_sets():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"g": factor(np.arange(2100) % 70), "y": rng.normal(size=2100)})
    options = {"num_trees": 2, "respect_unordered_factors": "order", "seed": 1}
    fit = ranger("y ~ g", table, **options)
    other = ranger("y ~ g", table.assign(y=-table.y)[::-1], **options)
    assert (fit.engine, combine(fit, other).engine) == ("ranger", "parallel")


def test_trees_that_split_on_shuffled_columns_still_warn_once_combined():
    both = combine(ranger("Sales ~ .", CARSEATS, 5, seed=1009), fitted("corrected"))
    with pytest.warns(UserWarning, match="shuffled columns"):
        both.predict(CARSEATS)
