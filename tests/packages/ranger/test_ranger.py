"""ranger's arguments and results. tests/cases/groups/ranger.py holds its trees to R's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import (
    factor,
    importance,
    importance_pvalues,
    load,
    load_dataset,
    na_roughfix,
    predict,
    ranger,
    runif,
    save,
    set_seed,
    train,
    trainControl,
    treeInfo,
    varImpPlot,
)
from pyrandomforest._util import resources as memory
from pyrandomforest.packages.ranger.model import predictions
from pyrandomforest.packages.ranger.standard_errors import Jackknife

BOSTON, IRIS, CARSEATS = map(load_dataset, ("Boston", "iris", "Carseats"))
pytestmark = pytest.mark.filterwarnings("ignore:.*ever out of bag")

NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("yabc"))


def boston(**settings):
    return ranger("medv ~ .", BOSTON, **{"num_trees": 20, "seed": 1} | settings)


def iris(**settings):
    return ranger("Species ~ .", IRIS, **{"num_trees": 20, "seed": 1} | settings)


def leaves(fit, data):
    return predict(fit, data, type="terminalNodes").predictions.to_numpy()


def splits(fit):
    trees = pd.concat([treeInfo(fit, tree + 1) for tree in range(fit.num_trees)])
    return trees[~trees.terminal]


def test_the_three_interfaces_and_any_threads_give_one_forest():
    same = {"num_trees": 20, "seed": 1}
    by_name = ranger(data=BOSTON, dependent_variable_name="medv", num_threads=1, **same)
    by_parts = ranger(x=BOSTON.drop(columns="medv"), y=BOSTON.medv, num_threads=3, **same)
    for other in (by_name, by_parts):
        assert other.predictions.equals(boston().predictions)
    assert not boston(seed=2).predictions.equals(boston().predictions)


def test_set_seed_repeats_a_fit_unless_the_seed_is_zero():
    def after_set_seed(seed):
        set_seed(1)
        return boston(seed=seed).prediction_error

    assert after_set_seed(None) == after_set_seed(None)
    assert after_set_seed(0) != after_set_seed(0)


def test_bags_have_rangers_sizes():
    assert set(iris(sample_fraction=0.555, keep_inbag=True).inbag_counts.sum(axis=1)) == {83}
    counts = iris(replace=False, keep_inbag=True).inbag_counts
    assert (counts.max(), set(counts.sum(axis=1))) == (1, {94})
    for shares, sizes in (([0.105, 0.2, 0.01], [16, 30, 2]), ([0, 0.2, 0.1], [0, 30, 15])):
        counts = iris(sample_fraction=shares, keep_inbag=True).inbag_counts
        assert (counts.reshape(20, 3, 50).sum(axis=2) == sizes).all()
    counts = iris(case_weights=np.arange(150) % 2, keep_inbag=True).inbag_counts
    assert not counts[:, ::2].any()


def test_columns_are_tried_as_asked():
    weights = BOSTON.columns[:-1].isin(["crim", "zn"]) * 1.0
    fit = boston(mtry=1, split_select_weights=weights, always_split_variables="lstat")
    assert set(splits(fit).splitvarName) == {"crim", "zn", "lstat"}
    assert boston(mtry=lambda p: p / 2).mtry == 6


def test_min_bucket_bounds_the_leaves_of_random_splits():
    fit = boston(min_bucket=9, splitrule="extratrees", num_random_splits=2, node_stats=True)
    assert min(treeInfo(fit, tree).numSamples.min() for tree in range(1, 21)) == 9
    assert "Number of random splits:          2 " in repr(fit)


def test_numbers_and_logicals_can_be_classes():
    table = BOSTON.assign(medv=BOSTON.medv > 22)
    logical = ranger("medv ~ .", table, 20, seed=1)
    numbers = ranger("medv ~ .", table.assign(medv=5 * table.medv), 20, classification=True, seed=1)
    assert logical.treetype == numbers.treetype == "Classification"
    assert_array_equal(5 * logical.predict(table).predictions, numbers.predict(table).predictions)
    assert (logical.predict(table).predictions == table.medv).mean() > 0.95


def test_a_partition_lists_the_levels_that_go_right():
    fit = ranger(
        "Sales ~ ShelveLoc", CARSEATS, 1, respect_unordered_factors="partition", max_depth=1
    )
    right = [int(code) - 1 for code in treeInfo(fit).splitval[0].split(",")]
    assert_array_equal(leaves(fit, CARSEATS)[:, 0] == 2, CARSEATS.ShelveLoc.cat.codes.isin(right))


def test_factors_split_as_sets_unless_the_fit_is_seeded_as_in_r():
    def by_sets(**seeding):
        fit = ranger("Sales ~ Price + ShelveLoc", CARSEATS, 30, **seeding)
        return not fit.forest.is_ordered[1]

    assert (by_sets(), by_sets(random_state=1), by_sets(seed=1)) == (True, True, False)
    set_seed(1)
    assert (by_sets(), by_sets(random_state=1), by_sets(seed=1)) == (False, True, False)
    assert by_sets(splitrule="extratrees")


def test_by_default_a_factor_whose_levels_alternate_is_fitted_down_to_the_noise():
    level = np.arange(600) % 20
    table = NOISE.assign(f=pd.Categorical(level), y=3 * (level % 2) + NOISE.y / 2)
    assert ranger("y ~ .", table, 50, random_state=1).prediction_error < 0.35  # The noise has 0.25.


def test_random_state_fixes_the_forest_and_leaves_rs_stream_alone():
    def fit(random_state):
        return boston(seed=None, random_state=random_state, quantreg=True).predictions

    set_seed(1)
    expected = runif(1)
    set_seed(1)
    assert fit(0).equals(fit(0))
    assert not fit(0).equals(fit(1))
    assert fit(np.random.default_rng(1)).equals(fit(np.random.default_rng(1)))
    assert runif(1) == expected


@pytest.mark.parametrize("n_levels", [5, 300])
def test_rows_out_of_bag_have_no_say_in_the_order_of_levels(n_levels):
    table = NOISE.assign(f=pd.Categorical(NOISE.index % n_levels))
    bags = np.tile(np.arange(600) % 7 < 4, (3, 1))
    first, second = (
        ranger("y ~ .", each, 3, inbag=bags, respect_unordered_factors="order", random_state=1)
        for each in (table, table.assign(y=table.y.where(bags[0], 100 * table.a)))
    )
    assert "f" in set(splits(first).splitvarName)
    assert first.predict(table).predictions.equals(second.predict(table).predictions)


def test_ordered_levels_of_noise_show_no_skill():
    table = NOISE.assign(f=pd.Categorical(NOISE.index % 300))
    assert ranger("y ~ .", table, 50, respect_unordered_factors="order", seed=1).r_squared < 0


def test_levels_in_order_are_filled_with_the_commonest_and_survive_a_pickle():
    fit = ranger("Sales ~ .", CARSEATS, 30, respect_unordered_factors=True, na_action=na_roughfix)
    assert (
        pickle.loads(pickle.dumps(fit))
        .predict(CARSEATS)
        .predictions.equals(fit.predict(CARSEATS).predictions)
    )
    filled, medium = (fit.predict(CARSEATS.assign(ShelveLoc=label)) for label in (None, "Medium"))
    assert filled.predictions.equals(medium.predictions)


def test_missing_values_and_unseen_labels_are_predicted_by_default():
    fit = ranger("Sales ~ .", CARSEATS, 20, seed=1)
    with pytest.warns(UserWarning, match="Superb"):
        unseen = fit.predict(CARSEATS.assign(ShelveLoc="Superb")).predictions
    assert unseen.notna().all()
    assert unseen.equals(fit.predict(CARSEATS.assign(ShelveLoc=None)).predictions)


def test_what_is_given_the_distribution_of_each_row():
    fit = boston(num_trees=21, quantreg=True)
    medians = fit.predict(BOSTON[:9], type="quantiles", quantiles=0.5).predictions
    assert_array_equal(
        fit.predict(BOSTON[:9], type="quantiles", what=np.median).predictions, medians
    )


@pytest.mark.parametrize("infinitesimal", [True, False])
def test_variances_are_the_same_for_few_rows_and_for_many(infinitesimal):
    rng = np.random.default_rng(1)
    inbag, predictions = rng.poisson(1, (30, 300)).astype(np.int32), rng.normal(size=(70, 30))
    few, many = (Jackknife(inbag, infinitesimal, n_new, 2) for n_new in (1, 10**6))
    assert_allclose(many.variances(predictions), few.variances(predictions), 1e-9)


def test_calibrated_standard_errors_are_positive_and_repeatable():
    fit = iris(probability=True, keep_inbag=True)
    errors = fit.predict(IRIS, type="se").se
    assert errors.shape == (150, 3)
    assert (errors >= 0).all(axis=None)
    assert errors.virginica[:50].max() < errors.virginica.max()
    assert errors.equals(fit.predict(IRIS, type="se", num_threads=1).se)


@pytest.mark.parametrize("mode", ["ignore", "order"])
def test_a_noise_factor_of_many_levels_has_no_corrected_importance(mode):
    table = BOSTON.assign(noise=factor(np.random.default_rng(1).integers(100, size=506)))
    plain, corrected = (
        ranger(
            "medv ~ .", table, 100, importance=kind, respect_unordered_factors=mode, random_state=1
        )
        for kind in ("impurity", "impurity_corrected")
    )
    assert abs(importance(corrected).noise) < 0.3 * importance(plain).noise
    assert corrected.predictions.equals(plain.predictions)


def test_local_importance_adds_up_to_the_overall_and_votes_count_as_errors():
    bags = np.array(
        [np.roll([0, 1, 2], tree).repeat(50).reshape(3, 50).T.ravel() for tree in range(6)]
    )
    settings = {"num_trees": 6, "inbag": bags, "importance": "permutation"}
    for probability in (True, False):
        fit = iris(probability=probability, local_importance=True, **settings)
        assert_allclose(fit.variable_importance_local.sum() / 50, importance(fit), atol=1e-15)
    assert_allclose(importance(fit), importance(iris(**settings)), atol=1e-15)
    assert varImpPlot(fit).importance.equals(importance(fit))


def test_janitzas_p_values_come_from_the_mirrored_negative_importances():
    fit = ranger("medv ~ .", BOSTON.iloc[:, 6:], 2, importance="impurity_corrected")
    fit._fitted.figures["importance"][:] = [-2, -1, 0, 1, 1.5, 2, 3]
    with pytest.warns(UserWarning, match="Only 2"):
        assert_allclose(importance_pvalues(fit).pvalue, [1, 0.8, 0.6, 0.4, 0.2, 0.2, 0])  # From R.


@pytest.mark.parametrize("probability", [False, True])
def test_a_stored_forest_is_whole_and_has_no_predictors(probability, tmp_path):
    fit = iris(probability=probability, importance="permutation", local_importance=True)
    copy = pickle.loads(pickle.dumps(fit))
    assert not copy._fitted.rows.has_x
    for field in ("predictions", "variable_importance", "variable_importance_local"):
        assert copy[field].equals(fit[field])
    save(fit, tmp_path / "small.npz", keep_rows=False)
    small = load(tmp_path / "small.npz")
    assert small.predictions is small.variable_importance_local is None
    for other in (copy, small):
        assert repr(other) == repr(fit)
        assert other.predict(IRIS).predictions.equals(fit.predict(IRIS).predictions)


def test_rows_that_are_never_out_of_bag_are_counted_and_warned_of(tmp_path):
    table = NOISE[:40].assign(y=["no"] * 38 + ["yes"] * 2)
    said = "2 of 40 rows were never .* weights put 2 of the 2 rows of the class 'yes' in every bag"
    with pytest.warns(UserWarning, match=said):
        fit = ranger("y ~ .", table, 50, case_weights=[1] * 38 + [19] * 2, seed=1)
    expected = pd.crosstab(table.y, fit.predictions.astype(object).fillna("~"))
    expected = expected.reindex(columns=["no", "yes", "~"], fill_value=0)
    save(fit, tmp_path / "small.npz", keep_rows=False)
    for each in (fit, load(tmp_path / "small.npz")):
        assert_array_equal(each.confusion_matrix, expected)
        assert each.confusion_matrix.columns[-1] is pd.NA
    assert iris(num_trees=50).confusion_matrix.shape == (3, 3)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"num_trees": 2}, "More trees would help"),
        ({"replace": False, "sample_fraction": 1}, "No row .* Lower sample_fraction"),
        ({"replace": False, "sample_fraction": [0.1, 1 / 3, 0.1]}, "50 rows of the class 'vers"),
        ({"inbag": [np.arange(150) % 2] * 20}, "75 of 150 rows .* Every bag of inbag"),
    ],
)
def test_the_warning_of_unscored_rows_gives_their_cause(settings, said):
    with pytest.warns(UserWarning, match=said):
        iris(**settings)


@pytest.mark.parametrize(
    ("fits", "settings", "said"),
    [
        (0, {}, "A bag of 506 .* Lower sample_fraction"),
        (0, {"inbag": np.ones((20, 506))}, "Lower the counts in inbag"),
        (40_000, {"keep_inbag": True}, "Lower num_trees, or drop keep_inbag"),
        (40_000, {}, "Lower num_trees, raise min_node_size, set max_depth, or pass write_forest="),
    ],
)
def test_a_fit_that_is_too_large_is_refused_in_rangers_words(fits, settings, said, monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", fits)
    monkeypatch.setattr(memory, "_fits", lambda size: False)
    with pytest.raises(ValueError, match=said):
        boston(**settings)


def test_predictions_reads_that_field_of_a_prediction_or_a_forest():
    fit = boston()
    assert predictions(predict(fit, BOSTON)).equals(fit.predict(BOSTON).predictions)
    assert predictions(fit).equals(fit.predictions)
    with pytest.raises(ValueError, match="oob_error=True"):
        predictions(boston(oob_error=False))
    with pytest.raises(TypeError, match="not Series"):
        predictions(BOSTON.medv)


@pytest.mark.parametrize("name", ["inbag", "case_weights"])
def test_a_forest_shares_no_memory_with_its_inputs_or_its_fields(name):
    x, y = IRIS.iloc[:, :4].to_numpy(copy=True), np.arange(150.0) // 50
    sampling = {"inbag": iris(keep_inbag=True).inbag_counts.copy(), "case_weights": 1 + y}
    inputs = {"x": x, "y": y, "class_weights": np.ones(3), "split_select_weights": np.ones(4)}
    inputs[name] = sampling[name]
    wanted = {"importance": "permutation", "local_importance": True, "keep_inbag": True}
    fit = ranger(num_trees=20, probability=True, seed=1, **inputs, **wanted)
    before = pickle.dumps(fit)
    for array in inputs.values():
        array[...] = 0
    for field in ("predictions", "variable_importance", "variable_importance_local"):
        table = fit[field]
        table.iloc[:] = 0
        assert fit[field].to_numpy().any()
    with pytest.raises(ValueError, match="read-only"):
        fit.inbag_counts[0] = 0
    assert pickle.dumps(fit) == before
    assert_array_equal(fit._fitted.rows.x.T, IRIS.iloc[:, :4])


@pytest.mark.parametrize(
    "settings",
    [
        {"splitrule": "maxstat"},
        {"regularization_factor": 0.5},
        {"holdout": True},
        {"min_node_size": [1, 2]},
        {"formula": "Surv(medv, chas) ~ .", "splitrule": "C"},
    ],
)
def test_what_is_not_ported_says_so(settings):
    with pytest.raises(NotImplementedError, match="not ported"):
        ranger(**{"formula": "medv ~ .", "data": BOSTON} | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random_state": 1}, "only one of them"),
        ({"mtry": 5}, "only 4 predictors"),
        ({"mtry": 0.5}, "cannot be a share"),
        ({"mtry": 4, "always_split_variables": ["Petal.Width"]}, "outside always_split"),
        ({"always_split_variables": ["Petal.width"]}, "Did you mean"),
        ({"sample_fraction": 1.5}, "at most 1"),
        ({"sample_fraction": [0.5, 0.1, 0.1], "replace": False}, "class 'setosa', which has 50"),
        ({"inbag": [[1] * 150]}, "each of the 20 trees"),
        ({"inbag": np.zeros((20, 150))}, "must draw from 1"),
        ({"inbag": -np.ones((20, 150))}, "whole numbers"),
        ({"class_weights": [1, 2]}, "3 classes"),
        ({"quantreg": True}, "needs a regression"),
        ({"splitrule": "variance"}, "'gini', 'extratrees'"),
        ({"local_importance": True}, "permutation"),
    ],
)
def test_a_bad_argument_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        iris(**settings)


@pytest.mark.parametrize(
    ("settings", "kind", "remedy"),
    [
        ({}, "se", "keep_inbag=True"),
        ({}, "quantiles", "quantreg=True"),
        ({"write_forest": False}, "response", "write_forest=True"),
    ],
)
def test_a_prediction_that_the_fit_did_not_prepare_names_the_remedy(settings, kind, remedy):
    with pytest.raises(ValueError, match=remedy):
        boston(**settings).predict(BOSTON, type=kind)


def test_tree_info_refuses_splits_in_preprocessed_units():
    grid = {"mtry": [2], "splitrule": ["variance"], "min_node_size": [5]}
    how = {"tuneGrid": grid, "trControl": trainControl("none"), "num_trees": 2}
    fit = train("medv ~ .", BOSTON, method="ranger", preProcess="scale", random_state=1, **how)
    with pytest.raises(ValueError, match="preprocesses its columns"):
        treeInfo(fit)
