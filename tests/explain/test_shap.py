"""SHAP values, against Shapley's formula applied to every subset of the predictors."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    gbm,
    predict,
    randomForest,
    ranger,
    shap_values,
    train,
    trainControl,
    tree,
)
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.explain import tree_shap
from pyrandomforest.explain.shap import explain
from pyrandomforest.model.base import forest_of
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import Numbers
from pyrandomforest.sklearn import RandomForestClassifier
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import LEAF, take

pytestmark = pytest.mark.filterwarnings("ignore:.*ever out of bag")

COLUMNS = ["Price", "Age", "ShelveLoc", "Urban"]
TERMS = " + ".join(COLUMNS)


def shapley(worth, count):
    """Return the Shapley values of a game, and last the worth of no players."""
    sets = [frozenset(s) for k in range(count + 1) for s in itertools.combinations(range(count), k)]
    worths = {known: worth(known) for known in sets}
    values = [
        sum(
            (worths[known | {player}] - worths[known]) / (count * math.comb(count - 1, len(known)))
            for known in sets
            if player not in known
        )
        for player in range(count)
    ]
    return [*values, worths[frozenset()]]


def forest_worth(forest, row, known, which=0, shares=False, feature=range(99)):
    """Follow the row at splits on known predictors, and average by the counts at the others."""

    def below(one, at):
        threshold, column, left = one.nodes[at]
        if column == LEAF and shares and threshold:
            return one.leaf_vectors[int(threshold) - 1, which]
        if column == LEAF:
            return float(one.value[at] == which) if forest.n_classes else one.value[at]
        if feature[column] not in known:
            counts = one.n_node_samples
            return sum(counts[k] * below(one, k) for k in (left, left + 1)) / counts[at]
        if np.isnan(row[column]):
            goes_left = one.missing_go_to_left[at]
        elif forest.schema.n_levels[column]:
            goes_left = int(one.level_sets[int(threshold)]) >> int(row[column] - 1) & 1
        else:
            goes_left = row[column] <= threshold
        return below(one, left if goes_left else left + 1)

    return np.mean([below(take(kept_trees(forest), k, k + 1), 0) for k in range(forest.n_trees)])


def check(found, worth, rows):
    count = found.values.shape[1]
    expected = [shapley(lambda known, row=row: worth(row, known), count) for row in rows]
    np.testing.assert_allclose(found.values.assign(base=found.base_value), expected, atol=1e-12)
    assert found.values.abs().sum().gt(0).sum() > 1


def check_forest(found, model, data, **settings):
    forest = forest_of(model)
    rows = forest.schema.encode(data).x.T
    check(found, lambda row, known: forest_worth(forest, row, known, **settings), rows)


def assert_adds_up(found, expected):
    total = found.base_value + found.values.sum(axis=1, skipna=False)
    np.testing.assert_allclose(total, expected, rtol=1e-13, atol=1e-13)


@pytest.fixture
def holed(seats):
    holes = np.random.default_rng(0).random((len(seats), len(COLUMNS))) < 0.2
    return seats.assign(**seats[COLUMNS].mask(holes))


@pytest.mark.parametrize(("response", "which"), [("Sales", None), ("US", "Yes")])
def test_a_forests_values_are_shapleys(engine, seats, response, which):
    rf, rows = randomForest(f"{response} ~ {TERMS}", seats, ntree=3, **engine()), seats[5:9]
    found = shap_values(rf, rows, which)
    check_forest(found, rf, rows, which=1)
    assert_adds_up(found, predict(rf, rows, "prob")[which] if which else predict(rf, rows))
    pd.testing.assert_frame_equal(found.data, rows[COLUMNS], check_dtype=False)
    assert found.values.index.equals(rows.index)


def test_an_estimator_is_explained_by_its_class_shares_and_takes_missing_values(holed):
    x = holed[COLUMNS]
    model = RandomForestClassifier(3, nodesize=8, random_state=1).fit(x, holed.US)
    check_forest(shap_values(model, x[:6]), model, x[:6], which=1, shares=True)
    assert_adds_up(shap_values(model, x, "Yes"), model.predict_proba(x)[:, 1])
    assert_adds_up(shap_values(model.forest_, x), model.forest_.predict(x, "prob")["Yes"])


def test_a_ranger_forest_is_explained_on_the_scale_of_its_predictions(holed):
    fit = ranger(f"US ~ {TERMS}", holed, num_trees=3, probability=True, seed=1)
    assert_adds_up(shap_values(fit, holed, "Yes"), predict(fit, holed).predictions["Yes"])


def test_a_factor_that_train_made_dummies_of_is_one_predictor(seats):
    fit = train(f"Sales ~ {TERMS}", seats, ntree=3, trControl=trainControl("none"))
    rows = seats[:4]
    dummies = pd.get_dummies(rows[COLUMNS], prefix_sep="", drop_first=True, dtype=float)
    found = shap_values(fit, rows)
    check_forest(found, fit, dummies, feature=[0, 1, 2, 2, 3])
    assert_adds_up(found, predict(fit, rows))
    assert list(found.values) == COLUMNS


@pytest.mark.parametrize("method", ["gbm", "ranger"])
def test_a_train_fit_is_explained_through_its_preprocessing(seats, method):
    grid, settings = (
        {"n_trees": 9, "interaction_depth": 2, "shrinkage": 0.1, "n_minobsinnode": 5},
        {},
    )
    if method == "ranger":
        grid = {"mtry": 2, "splitrule": "gini", "min_node_size": 5}
        settings = {"num_trees": 3, "respect_unordered_factors": "order"}
    x, control = (
        seats[COLUMNS].assign(same=1.0).iloc[:, ::-1],
        trainControl("none", classProbs=True),
    )
    settings |= {"tuneGrid": pd.DataFrame([grid]), "preProcess": ["zv", "center"]}
    fit = train(x, seats.US, method=method, trControl=control, **settings)
    for label, share in predict(fit, x, "prob").items():
        found = shap_values(fit, x, label)
        assert_adds_up(found, np.log(share / (1 - share)) if method == "gbm" else share)
        assert found.output.endswith(label)
        assert not found.values["same"].any()


def test_a_gbms_values_are_shapleys_over_its_three_branches(holed):
    model = gbm(f"Sales ~ {TERMS}", "gaussian", holed, n_trees=4, interaction_depth=5)
    trees, schema = model._fitted.result.trees, model._fitted.schema

    def below(k, node, row, known):
        if node not in trees.node[k]:
            return trees.value[k, node]
        split = trees.node[k].tolist().index(node)
        column, children = trees.column[k, split], 3 * split + np.arange(1, 4)
        if column not in known:
            values = [below(k, child, row, known) for child in children]
            return np.average(values, weights=trees.weight[k, children])
        if np.isnan(row[column]):
            side = 2
        elif schema.n_levels[column]:
            side = 1 - (int(trees.level_sets[k, split, 0]) >> int(row[column] - 1) & 1)
        else:
            side = int(row[column] >= trees.threshold[k, split])
        return below(k, children[side], row, known)

    def worth(row, known):
        return model.initF + sum(below(k, 0, row, known) for k in range(3))

    check(shap_values(model, holed[:8], n_trees=3), worth, schema.encode(holed[:8]).x.T)


def test_a_bernoulli_gbm_is_explained_in_log_odds(seats, holed):
    data = seats.assign(US=(seats.US == "Yes") * 1)
    model = gbm(f"US ~ {TERMS}", "bernoulli", data, n_trees=10, interaction_depth=3)
    assert_adds_up(shap_values(model, holed), predict(model, holed))
    assert_adds_up(other := shap_values(model, holed, 0), -predict(model, holed))
    assert other.output == "Log odds of US = 0"


def test_a_trees_values_are_shapleys_for_rows_that_stop_at_a_split(seats, holed):
    model = tree(f"US ~ {TERMS}", seats)
    nodes, schema = model._fitted.nodes, model._fitted.schema

    def worth(row, known, at=0):
        column, children = nodes.column[at], [at + 1, nodes.links.right[at]]
        if column != LEAF and column not in known:
            values = [worth(row, known, child) for child in children]
            return np.average(values, weights=nodes.weight[children])
        if column == LEAF or np.isnan(row[column]):
            return nodes.shares[at, 1]
        side = int(row[column] >= nodes.threshold[at])
        side = nodes.sides[at, int(row[column]) - 1] if schema.n_levels[column] else side
        return nodes.shares[at, 1] if side == 2 else worth(row, known, children[side])

    check(shap_values(model, holed[:8], "Yes"), worth, schema.encode(holed[:8]).x.T)
    assert_adds_up(shap_values(model, holed, "No"), predict(model, holed)["No"])


def test_every_model_explains_the_second_of_two_classes(seats):
    formula, once = f"US ~ {TERMS}", trainControl("none")
    grid = {"n_trees": [3], "interaction_depth": [1], "shrinkage": [0.1], "n_minobsinnode": [5]}
    for model in (
        randomForest(formula, seats, ntree=3, random_state=1),
        ranger(formula, seats, num_trees=3, seed=1),
        tree(formula, seats),
        gbm(formula, data=seats, n_trees=3, random_state=1),
        train(formula, seats, ntree=3, trControl=once, random_state=1),
        train(formula, seats, "gbm", tuneGrid=pd.DataFrame(grid), trControl=once, random_state=1),
    ):
        found = shap_values(model, seats[:3])
        assert found.output.endswith("US = Yes")
        assert found.values.equals(shap_values(model, seats[:3], "Yes").values)


def test_the_first_of_three_classes_is_explained(X, Y):
    rf = randomForest(X, Y, ntree=3, random_state=1)
    assert_adds_up(shap_values(rf, X), predict(rf, X, "prob")["setosa"])


def test_a_bias_correction_is_explained_too(engine, boston):
    rf = randomForest("medv ~ .", boston, ntree=10, corr_bias=True, **engine())
    assert_adds_up(shap_values(rf, boston), predict(rf, boston))


def test_a_path_through_hundreds_of_predictors_loses_no_digits():
    # The one leaf that is not 0 is behind a split on each column, so they share the credit equally.
    count = 300
    column = np.full(2 * count + 1, LEAF, np.int32)
    column[:-1:2], levels = range(count), np.zeros(count, np.int32)
    value, weight = np.zeros((2, len(column)))
    weight[1::2], weight[-1], value[-1] = 0.1 * 0.9 ** np.arange(count), 0.9**count, 1
    arrays = column, value * 0, value, np.zeros_like(column), np.empty(0, np.uint64)
    trees = assemble(np.array([0, len(column)]), *arrays, levels, 0)
    x, features = np.ones((count, 1)), np.arange(count, dtype=np.int32)
    ensemble = Ensemble(trees, levels, Numbers(None), weight, divisor=1)
    found, _ = explain(ensemble, 0, x, features, count, 1)
    np.testing.assert_allclose(found, (1 - 0.9**count) / count, rtol=1e-11)


def test_threads_and_other_rows_change_no_bit(boston, monkeypatch):
    monkeypatch.setattr(tree_shap, "_NODES_AT_ONCE", 300)
    rf = randomForest("medv ~ .", boston, ntree=10, random_state=1)
    whole = shap_values(rf, boston, n_jobs=1).values
    monkeypatch.setattr(tree_shap, "_MAX_ROWS", 37)
    assert shap_values(rf, boston, n_jobs=3).values.equals(whole)
    assert shap_values(rf, boston[50:51]).values.equals(whole[50:51])


def test_a_forest_without_counts_takes_them_from_a_background(seats):
    settings = {"ntree": 3, "replace": False, "sampsize": len(seats), "random_state": 1}
    rf = randomForest(f"Sales ~ {TERMS}", seats, **settings)
    expected = shap_values(rf, seats)
    kept_trees(forest_of(rf)).n_node_samples[:] = 0
    with pytest.raises(ValueError, match=r"R's files lacks.*background="):
        shap_values(rf, seats)
    assert shap_values(rf, seats, background=seats).values.equals(expected.values)
    few = shap_values(rf, seats, background=seats[:3])  # Most nodes get no row.
    assert few.base_value == pytest.approx(predict(rf, seats[:3]).mean())
    assert_adds_up(few, predict(rf, seats))
    for empty in seats[:0], seats.assign(Age=np.nan):
        with pytest.raises(ValueError, match="background has no"):
            shap_values(rf, seats, background=empty)


def test_a_row_without_a_prediction_has_no_values(seats, holed):
    rf = randomForest(f"Sales ~ {TERMS}", seats, ntree=3, random_state=1)
    with pytest.warns(UserWarning, match="get no prediction"):
        found, expected = shap_values(rf, holed), predict(rf, holed)
    assert_adds_up(pickle.loads(pickle.dumps(found)), expected)
    assert 0 < expected.isna().sum() < len(holed)
    assert shap_values(rf, seats[:0]).values.shape == (0, 4)


def test_a_tree_with_no_split_credits_nothing(seats):
    found = shap_values(tree(f"Sales ~ {TERMS}", seats, mindev=0.99), seats)
    assert not found.values.any(axis=None)
    assert found.base_value == pytest.approx(seats.Sales.mean())


def test_what_cannot_be_explained_is_refused(X, Y):
    rf = randomForest(X, Y, ntree=3, random_state=1)
    with pytest.raises(ValueError, match="must be one of the classes"):
        shap_values(rf, X, "rose")
    with pytest.raises(TypeError, match="only for a gbm"):
        shap_values(rf, X, n_trees=2)
    with pytest.raises(TypeError, match="model must be a fitted"):
        shap_values(X, rf)
    with pytest.raises(ValueError, match="unsupervised"):
        shap_values(randomForest(X, ntree=3, keep_forest=True, random_state=1), X)
