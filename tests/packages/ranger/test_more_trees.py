"""`grow` and `combine` on ranger forests, against one longer fit and against plain sums."""

import pickle

import numpy as np
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import (
    combine,
    grow,
    load,
    predict,
    randomForest,
    ranger,
    readRDS,
    save,
    saveRDS,
    treeInfo,
)
from tests.interop.r_files.r_forests import FIXTURES
from tests.trees.reference import mixed_table, with_missing

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

LOCAL = {"importance": "permutation", "local_importance": True}
SCALED = {"importance": "permutation", "scale_permutation_importance": True}
KINDS = {
    "quantiles": (0, {"quantreg": True, "case_weights": np.arange(90) % 3, **LOCAL}),
    "scaled": (0, {"respect_unordered_factors": "order", **SCALED}),
    "corrected": (0, {"importance": "impurity_corrected", "keep_inbag": True}),
    "classes": (3, {"respect_unordered_factors": "ignore", "class_weights": [1, 2, 1], **LOCAL}),
    "by class": (3, {"sample_fraction": [0.2, 0, 0.3], "importance": "impurity"}),
    "probability": (3, {"probability": True, **SCALED}),
}
NEW = with_missing(mixed_table(30, 9), 3)


def table_for(kind, seed=1):
    return with_missing(mixed_table(90, seed, KINDS[kind][0]), 2)


def fitted(kind, n_trees, seed=1, table=None, **more):
    table = table_for(kind) if table is None else table
    return ranger("y ~ .", table, n_trees, random_state=seed, **KINDS[kind][1] | more)


def pickled(fit):
    return pickle.loads(pickle.dumps(fit))


def predicted(fit, rows=NEW, **options):
    return predict(fit, rows, **options).predictions


@pytest.mark.parametrize("kind", KINDS)
def test_a_grown_forest_is_a_longer_fit(kind):
    short, whole = fitted(kind, 6), fitted(kind, 15)
    for grown in (grow(grow(short, 4), 5), grow(pickled(short), 9, data=table_for(kind))):
        grown = pickled(grown)
        assert predicted(grown).equals(predicted(whole))
        assert grown.predictions.equals(whole.predictions)
        assert str(grown).splitlines()[5:] == str(whole).splitlines()[5:]
        assert_array_equal(grown.inbag_counts, whole.inbag_counts)
        for name in ("variable_importance", "variable_importance_local"):
            if whole[name] is not None:
                assert_allclose(grown[name], whole[name], rtol=1e-9, atol=1e-12)
        for rows in (NEW, None) * (kind == "quantiles"):
            ours, theirs = (predicted(each, rows, type="quantiles") for each in (grown, whole))
            assert ours.equals(theirs)
    assert short.variable_importance.equals(fitted(kind, 6).variable_importance)


@pytest.mark.parametrize("kind", ["quantiles", "corrected", "probability"])
def test_combined_forests_have_the_weighted_means_of_their_parts(kind):
    table = table_for(kind)
    settings = {"keep_inbag": True, "scale_permutation_importance": False}
    one, other = fitted(kind, 6, **settings), fitted(kind, 9, 2, table.iloc[:, ::-1], **settings)
    both = pickled(combine(one, pickled(other)))
    assert_allclose(predicted(both), (6 * predicted(one) + 9 * predicted(other)) / 15)
    for name in ("variable_importance", "variable_importance_local"):
        if one[name] is not None:
            assert_allclose(
                both[name], (6 * one[name] + 9 * other[name].reindex_like(one[name])) / 15
            )
    each = np.asarray(predicted(both, table, predict_all=True)).reshape(90, -1, 15)
    out = np.vstack([one.inbag_counts, other.inbag_counts]).T[:, None] == 0
    with np.errstate(invalid="ignore"):
        assert_allclose(
            both.predictions.to_numpy().reshape(90, -1), (each * out).sum(2) / out.sum(2)
        )


def test_scaled_importance_is_the_mean_over_the_trees_by_its_standard_error(tmp_path):
    unscaled = {"scale_permutation_importance": False}
    each = np.array([fitted("scaled", 1, k, **unscaled).variable_importance for k in range(6)])
    parts = [fitted("scaled", 1, k) for k in range(6)]
    save(combine(*parts[:4]), tmp_path / "small.npz", keep_rows=False)
    both = combine(load(tmp_path / "small.npz"), *parts[4:])
    assert_allclose(both.variable_importance, each.mean(0) / (each.std(0) / np.sqrt(6)))
    assert combine(parts[0], fitted("corrected", 2)).importance_mode == "none"


def test_combined_quantiles_weigh_the_rows_in_the_leaves_of_all_the_trees():
    table, weights = table_for("quantiles"), KINDS["quantiles"][1]["case_weights"]
    both = combine(fitted("quantiles", 4), pickled(fitted("quantiles", 5, 2)))
    old, new = (predicted(both, rows, type="terminalNodes").to_numpy() for rows in (table, NEW))
    together = (new[:, None] == old) * weights[:, None]
    shares, order = (together / together.sum(1, keepdims=True)).mean(2), np.argsort(table.y)
    expected = table.y.to_numpy()[order][(shares[:, order].cumsum(1) < 0.3141).sum(1)]
    assert_allclose(predicted(both, type="quantiles", quantiles=0.3141).iloc[:, 0], expected)


def test_forests_on_different_rows_keep_a_response_of_each_leaf_for_quantiles():
    tables = [table_for("quantiles", seed) for seed in (1, 2)]
    parts = [fitted("quantiles", 4, table=table) for table in tables]
    both = pickled(combine(*parts))
    assert (both.predictions, both.variable_importance_local) == (None, None)
    picked = predicted(both, type="quantiles", what=list).to_numpy()
    for part, table, own in zip(parts, tables, np.hsplit(picked, 2), strict=True):
        old, new = (predicted(part, rows, type="terminalNodes").to_numpy() for rows in (table, NEW))
        is_picked = own[:, None] == table.y.to_numpy()[:, None]
        assert ((new[:, None] == old) & is_picked).any(axis=1).all()


@pytest.mark.parametrize("modes", [("ignore", "partition"), ("order", "ignore")])
def test_forests_that_treat_factors_differently_combine(modes):
    one, other = (
        fitted("corrected", 5, respect_unordered_factors=mode, seed=k)
        for k, mode in enumerate(modes)
    )
    both = pickled(combine(one, other))
    assert_allclose(predicted(both), (predicted(one) + predicted(other)) / 2)
    assert grow(both, 2, data=table_for("corrected")).num_trees == 12


def test_ranger_and_randomforest_combine_into_the_first_ones_kind():
    table, new = mixed_table(90, 1), mixed_table(30, 2)
    one = ranger("y ~ .", table, 5, random_state=1)
    other = randomForest("y ~ .", table, ntree=5, random_state=1)
    expected = (predicted(one, new) + predict(other, new)) / 2
    assert_allclose(predicted(pickled(combine(one, other)), new), expected)
    assert_allclose(predict(pickled(combine(other, one)), new), expected)


def test_what_has_no_meaning_is_refused():
    table = table_for("classes")
    with pytest.raises(ValueError, match="others count votes"):
        combine(fitted("probability", 2), fitted("by class", 2))
    with pytest.raises(ValueError, match="repeat the same trees"):
        combine(fitted("classes", 2), fitted("classes", 3))
    bags = np.arange(180).reshape(2, 90) % 7 > 2
    one, other = (ranger("y ~ .", table, 2, inbag=bags, random_state=k) for k in (1, 2))
    with pytest.raises(ValueError, match=r"inbag gave the bags.*combine"):
        grow(one, 2)
    assert pickled(combine(one, other)).num_trees == 4


def test_rs_forests_combine_whatever_their_order_of_levels():
    parts = [readRDS(FIXTURES / "ranger.rds", name=name) for name in ("order", "partition")]
    new = rdata.read_rds(FIXTURES / "ranger_expected.rds")["whole"]
    assert_allclose(
        predicted(pickled(combine(*parts)), new), sum(predicted(p, new) for p in parts) / 2
    )


def test_a_forest_from_r_grows_with_the_settings_in_its_call(tmp_path):
    table = table_for("corrected")
    saveRDS(ranger("y ~ .", table, 4, max_depth=2, random_state=1), tmp_path / "fit.rds")
    theirs = readRDS(tmp_path / "fit.rds")
    theirs.call = "ranger(y ~ ., d, ...)"
    with pytest.raises(ValueError, match=r"does not name the settings.*combine"):
        grow(theirs, 3, data=table)
    theirs.call = "ranger(y ~ ., d, num.trees = n, min.bucket = 40)"
    with pytest.raises(ValueError, match="does not hold the rows"):
        grow(theirs, 3, data=table.assign(y=2 * table.y))
    grown = pickled(grow(theirs, 3, data=table))
    assert predicted(grown, num_trees=4).equals(predicted(theirs))
    assert [len(treeInfo(grown, tree)) for tree in (5, 6, 7)] == [3, 3, 3]


@pytest.mark.parametrize(("classes", "probability"), [(0, False), (3, False), (3, True)])
def test_rs_forest_does_not_grow_on_a_response_in_another_order(tmp_path, classes, probability):
    table = mixed_table(90, 1, classes)
    fit = ranger("y ~ a + b", table, 9, probability=probability, random_state=1)
    saveRDS(fit, tmp_path / "fit.rds")
    theirs = readRDS(tmp_path / "fit.rds")
    theirs.call = "ranger(y ~ a + b, d)"
    assert grow(theirs, 2, data=table).num_trees == 11
    with pytest.raises(ValueError, match="does not hold the rows"):
        grow(theirs, 2, data=table.assign(y=table.y.array[::-1]))
