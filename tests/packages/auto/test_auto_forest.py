"""`autoForest`, against slow references and fresh rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar

import pyrandomforest as prf
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.calibration import Calibration
from pyrandomforest.engine.fit import Execution, fit
from pyrandomforest.engine.forest import OutputOptions
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.settings import read_cutoff, read_rows
from pyrandomforest.packages.auto.pruned_totals import NODE_SIZES, PrunedTotals
from pyrandomforest.sklearn import AutoForestClassifier, AutoForestRegressor
from pyrandomforest.trees.format import LEAF, take


def table(n_rows, seed, n_classes=0, signal=1.0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((n_rows, 6))).add_prefix("x")
    y = signal * (3 * x.x0 + 4 * x.x1 * x.x2) + rng.normal(size=n_rows)
    cuts = [-np.inf, *signal * np.array([2.5, 3.5][: n_classes - 1]), np.inf]
    return x, pd.cut(y, cuts, labels=list("abc")[:n_classes]) if n_classes else y


def error(model, x, y):
    if y.dtype != "category":
        return ((model.predict(x) - y) ** 2).mean()
    return ((model.predict(x, type="prob") - pd.get_dummies(y)) ** 2).sum(axis=1).mean() / 2


@pytest.mark.parametrize("n_classes", [0, 3])
def test_pruned_totals_are_those_of_walking_down_until_a_node_is_small(n_classes):
    x, y = table(150, 1, n_classes)
    rows = read_rows("test", {"x": x, "y": y})
    params = TreeParams(2, 0, replace=False, sampsize=np.array([120]), class_shares=n_classes > 0)
    options = OutputOptions(read_cutoff(None, rows.schema.classes))
    forest = fit(rows, params, options, [KeptTrees, PrunedTotals], 3, Execution(1, 1))
    truth = np.eye(3)[y.cat.codes] if n_classes else (y - y[0]).to_numpy()[:, None]
    expected = np.zeros((150, len(NODE_SIZES), truth.shape[1] + 1))
    for number, is_out in enumerate(forest[OutOfBag].oob_mask(range(3))):
        nodes = take(kept_trees(forest), number, number + 1).nodes
        for row, k in np.ndindex(150, len(NODE_SIZES)):
            node, members = nodes[0], ~is_out
            while node["column"] != LEAF and members.sum() > NODE_SIZES[k]:
                right = rows.x[node["column"]] > node["threshold"]
                node, members = nodes[node["left"] + right[row]], members & (right == right[row])
            mean = truth[members].mean(axis=0)
            expected[row, k] += is_out[row] * np.append(mean, mean @ mean)
    assert_allclose(forest[PrunedTotals].sums, expected, atol=1e-12)


def test_the_calibration_of_classes_is_the_likeliest():
    rng = np.random.default_rng(1)
    shares, weights = rng.dirichlet([1, 2, 3], 200), rng.random(200) * 2
    truth = rng.multinomial(1, shares**2 / (shares**2).sum(axis=1, keepdims=True)) * 1.0
    prior = np.average(truth, 0, weights)

    def loss(slope):
        odds = prior * ((shares + 0.01) / (prior + 0.01)) ** slope
        return (slope - 1) ** 2 / 2 - weights @ np.log((odds * truth).sum(1) / odds.sum(1))

    assert_allclose(
        Calibration.fitted(shares, truth, weights, prior).slope, minimize_scalar(loss).x, 1e-6
    )


@pytest.mark.parametrize("n_classes", [0, 2])
def test_it_beats_the_default_forest_and_reports_its_error_on_new_rows(n_classes):
    found = []
    for seed in range(1, 41):
        (x, y), new = table(400, seed, n_classes), table(1000, 100 + seed, n_classes)
        tuned = prf.autoForest(x, y, random_state=seed)
        plain = prf.randomForest(x, y, ntree=100, random_state=seed)
        found.append([tuned.prediction_error, error(tuned, *new), error(plain, *new)])
    reported, held_out, default = np.mean(found, axis=0)
    assert held_out < default
    assert 0.94 < reported / held_out < 1.06


@pytest.mark.parametrize("n_classes", [0, 2])
def test_on_pure_noise_it_is_nearly_the_best_constant_and_claims_no_skill(n_classes):
    new = table(4000, 0, n_classes, signal=0)
    fits = [prf.autoForest(*table(300, k, n_classes, 0), random_state=k) for k in range(1, 11)]
    best = (new[1].cat.codes if n_classes else new[1]).var()
    assert np.mean([error(each, *new) for each in fits]) < 1.025 * best
    assert np.mean([each.r_squared for each in fits]) < 0.005
    assert all(each.r_squared <= 0 for each in fits if each.calibration_slope == 0)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_one_seed_gives_one_model_on_any_threads_and_through_the_estimator(n_classes):
    x, y = table(6000, 1, n_classes)
    x = x.mask(x > 0.95).assign(g=pd.Categorical(np.arange(6000) % 7))[: 6000 if n_classes else 500]
    y, kind = y[x.index], AutoForestClassifier if n_classes else AutoForestRegressor
    one = prf.autoForest(x, y, random_state=4, n_jobs=1)
    other = kind(random_state=4, n_jobs=3).fit(x, y)
    assert one.tuning.equals(other.forest_.tuning)
    assert one.prediction_error == other.forest_.prediction_error
    assert_array_equal(one.predict(x), other.predict(x))


def test_rows_of_no_weight_teach_nothing_and_equal_weights_are_none():
    x, y = table(600, 1)
    spoilt = y.where(y.index % 2 == 0, 1000 * y)
    model = prf.autoForest(x, spoilt, weights=1 - y.index % 2, random_state=1)
    assert max(model.prediction_error, error(model, *table(1000, 2))) < 1.4
    equal, plain = (prf.autoForest(x, y, weights=w, random_state=1) for w in ([3] * 600, None))
    assert equal.predicted.equals(plain.predicted)


def test_shap_values_of_three_classes_add_up_and_give_an_unused_predictor_nothing():
    x, y = table(200, 1, 3)
    with pytest.warns(UserWarning, match="constant"):
        model = prf.autoForest(x := x.assign(fixed=1), y, random_state=1)
    for label, wanted in model.predict(x[:9], type="prob").items():
        explained = prf.shap_values(model, x[:9], label)
        assert_allclose(explained.base_value + explained.values.sum(axis=1), wanted, atol=1e-12)
        assert not explained.values.fixed.any()


def test_growing_keeps_the_mix_and_fits_the_line_again():
    x, y = table(200, 1)
    model = prf.autoForest(x, y, random_state=1)
    grown = prf.grow(model, 400)
    assert_array_equal(grown.tuning.ntree, 3 * model.tuning.ntree)
    assert_allclose(np.polyfit(grown.predicted, y, 1), [1, 0], atol=1e-9)


def test_true_and_false_are_classes():
    x, y = table(100, 1)
    assert str(prf.autoForest(x, y > 2, random_state=1).classes) == "[False, True]"


def test_a_file_without_rows_predicts_and_prints_the_same(tmp_path):
    x, y = table(100, 1, 3)
    prf.save(model := prf.autoForest(x, y, random_state=1), tmp_path / "a.npz", keep_rows=False)
    loaded = prf.load(tmp_path / "a.npz")
    assert (repr(loaded), loaded.predicted) == (repr(model), None)
    assert_array_equal(loaded.predict(x, "prob"), model.predict(x, "prob"))
    with pytest.raises(ValueError, match="same rows"):
        prf.combine(loaded, prf.autoForest(x, y, random_state=2))
    with pytest.raises(ValueError, match="R has no forest"):
        prf.saveRDS(model, tmp_path / "a.rds")


def test_heavy_rows_count_in_the_calibration_and_the_error():
    def sample(n_rows, seed):
        x, y = np.random.default_rng(seed).normal(size=(n_rows, 4)), np.arange(n_rows) % 20 == 0
        x[:, 0] += 2 * y
        return x, y, np.where(y, 19, 1)

    (x, y, weights), (new, truth, counts) = sample(2000, 1), sample(8000, 2)
    model = prf.autoForest(x, y, weights=weights, random_state=1)
    assert model.predicted.notna().all()
    assert model.predict(new)[truth].astype(bool).mean() > 0.7
    held_out = np.average((model.predict(new, "prob").iloc[:, 1] - truth) ** 2, weights=counts)
    assert_allclose(model.prediction_error, held_out, rtol=0.2)


def test_a_noisy_step_gets_large_nodes_and_a_clean_curve_small_ones():
    x, noise = table(1000, 1, signal=0)
    for y, fits in ((x.x0 > 0.5) + noise, lambda n: n >= 20), (np.sin(20 * x.x0), lambda n: n <= 5):
        tuning = prf.autoForest(x, y, random_state=1).tuning
        assert fits(tuning["min.node.size"][tuning.ntree.idxmax()])


def test_it_combines_with_no_other_kind_and_no_other_weights():
    x, y = table(100, 1)
    tuned = prf.autoForest(x, y, random_state=1)
    others = prf.randomForest(x, y, ntree=50), prf.ranger(x=x, y=y, num_trees=50)
    for other in *others, prf.autoForest(x, y, weights=x.x0 + 1, random_state=2):
        for pair in (tuned, other), (other, tuned):
            with pytest.raises(ValueError, match="combines only"):
                prf.combine(*pair)
