"""Corrected importance and Altmann's p-values rest on forests like the one that they judge."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import importance_pvalues, load, load_dataset, ranger, save
from pyrandomforest.engine.clusters import clusters_of, shuffled_rows
from pyrandomforest.packages.ranger import pvalues
from pyrandomforest.packages.ranger.call import fit_ranger
from pyrandomforest.rbase.random import Stream

pytestmark = pytest.mark.filterwarnings("ignore:.*ever out of bag")

BOSTON, IRIS, AIR, CARSEATS = map(load_dataset, ("Boston", "iris", "airquality", "Carseats"))
SMALL = {"num_trees": 10, "importance": "permutation", "random_state": 1}


@pytest.fixture
def refits(monkeypatch):
    """The forests that `importance_pvalues` has fitted."""
    forests = []

    def recorded(*arguments):
        forests.append((fit := fit_ranger(*arguments))._fitted)
        return fit

    monkeypatch.setattr(pvalues, "fit_ranger", recorded)
    return forests


def without_rows(fit, folder):
    save(fit, folder / "fit.npz", keep_rows=False)
    return load(folder / "fit.npz")


@pytest.mark.parametrize("sizes", [10, np.arange(40) % 13 + 4])
def test_noise_in_bags_of_whole_subjects_is_not_important(sizes):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(40), sizes)
    table = pd.DataFrame(rng.normal(size=(40, 31))[subjects]).add_prefix("x")
    bags = [np.bincount(rng.integers(0, 40, 40), minlength=40)[subjects] for _ in range(60)]
    fit = ranger("x0 ~ .", table, 60, inbag=bags, importance="impurity_corrected", seed=1)
    found = importance_pvalues(fit, "altmann", 19, "x0 ~ .", table, random_state=1)
    assert 7 <= (found.importance > 0).sum() <= 23  # Three standard deviations of 30 coins.
    assert (found.pvalue <= 0.05).sum() <= 5  # 1.5 are expected.

    table["x0"] += 3 * table.x1
    fit = ranger("x0 ~ .", table, 60, inbag=bags, importance="impurity_corrected", seed=1)
    assert importance_pvalues(fit, "altmann", 9, "x0 ~ .", table, seed=1).pvalue["x1"] == 0.1


def test_each_subject_borrows_the_rows_of_one_subject_of_like_size():
    sizes = np.array([1, 1, 1, 1, 4, 5, 6, 7])
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(8), sizes))
    given = SimpleNamespace(inbag=np.eye(8, dtype=np.int32)[:, truth])
    rows = shuffled_rows(clusters_of(given), Stream(1))
    pairs = np.unique([truth, truth[rows]], axis=1)
    assert_array_equal(np.sort(pairs), [range(8)] * 2)
    assert (pairs[0] != pairs[1]).any()
    for subject, lender in pairs.T:
        assert 0.5 < sizes[subject] / sizes[lender] < 2
        assert len(set(rows[truth == subject])) == min(sizes[subject], sizes[lender])


@pytest.mark.parametrize(
    ("formula", "table", "settings"),
    [
        ("Species ~ .", IRIS, {"sample_fraction": [0, 0.3, 0.1], "class_weights": [1, 2, 3]}),
        ("Species ~ .", IRIS, {"sample_fraction": [0.1, 0.3, 0.2], "probability": True}),
        ("chas ~ .", BOSTON, {"classification": True, "case_weights": 1 + BOSTON.chas}),
        ("log(medv) ~ rm + lstat", BOSTON, {"case_weights": "rm", "sample_fraction": 0.3}),
        ("medv ~ rm * lstat", BOSTON, {"inbag": np.arange(5060).reshape(10, -1) % 3}),
        ("Sales ~ .", CARSEATS, {"respect_unordered_factors": "ignore"}),
        ("Temp ~ .", AIR, {"na_action": "na.omit"}),
        ("Ozone ~ .", AIR, {"na_action": "na.omit"}),
        ("Temp ~ .", AIR, {"na_action": "na.roughfix"}),
        ("Temp ~ .", AIR, {}),
    ],
)
def test_the_refits_have_the_forests_rows_bags_and_settings(formula, table, settings, refits):
    fit = ranger(formula, table, **SMALL, **settings)
    own = fit._fitted
    importance_pvalues(fit, "altmann", 1, formula, table)
    importance_pvalues(pickle.loads(pickle.dumps(fit)), "altmann", 1, formula, table)
    importance_pvalues(fit, "altmann", 1, formula, table, **SMALL, **settings)
    assert len(refits) == 3
    for refit in refits:
        np.testing.assert_equal(refit.params._asdict(), own.params._asdict())
        for name in ("y", "weights", "strata"):
            assert_array_equal(getattr(refit.rows, name), getattr(own.rows, name))
        assert not np.array_equal(refit.rows.x, own.rows.x, equal_nan=True)
        if "inbag" not in settings:
            assert_array_equal(np.sort(refit.rows.x), np.sort(own.rows.x))


@pytest.mark.parametrize("keeps_rows", [True, False])
@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"formula": "medv ~ rm + lstat"}, "the fit's own formula"),
        ({"data": BOSTON[:300]}, "the fit's own formula"),
        ({"formula": "log(medv) ~ rm"}, "the predictors"),
        ({"importance": "impurity"}, "importance differs"),
        ({"scale_permutation_importance": True}, "scale_permutation_importance differs"),
        ({"mtry": 2}, "mtry differs"),
        ({"case_weights": "rm"}, "case_weights differs"),
        ({"inbag": np.ones((10, 506))}, "inbag differs"),
    ],
)
def test_p_values_of_another_model_are_refused(other, said, keeps_rows, tmp_path):
    same = {"formula": "log(medv) ~ rm + lstat", "data": BOSTON}
    fit = ranger(**same, **SMALL)
    fit = fit if keeps_rows else without_rows(fit, tmp_path)
    assert importance_pvalues(fit, "altmann", 3, **same, random_state=1).pvalue["lstat"] == 0.25
    with pytest.raises(ValueError, match=said):
        importance_pvalues(fit, "altmann", 3, **same | other)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("case_weights", 1 + np.arange(150) % 2),
        ("inbag", np.arange(1500).reshape(10, -1) % 7 // 3),
        ("sample_fraction", [0, 0.3, 0.1]),
    ],
)
def test_sampling_that_a_file_left_out_is_asked_for(name, value, tmp_path):
    fit = ranger("Species ~ .", IRIS, **SMALL, **{name: value})
    how = "altmann", 5, "Species ~ .", IRIS
    with pytest.raises(ValueError, match=f"Pass {name}="):
        importance_pvalues(without_rows(fit, tmp_path), *how)
    found = importance_pvalues(without_rows(fit, tmp_path), *how, seed=1, **{name: value})
    assert found.equals(importance_pvalues(fit, *how, seed=1))


def test_levels_in_another_order_than_the_forests_are_refused():
    shelves = CARSEATS.ShelveLoc.cat.reorder_categories(["Bad", "Medium", "Good"])
    fit = ranger("Sales ~ .", CARSEATS.assign(ShelveLoc=shelves), 10, importance="impurity", seed=1)
    with pytest.raises(ValueError, match="'ShelveLoc' in another order"):
        importance_pvalues(fit, "altmann", 1, "Sales ~ .", CARSEATS)
