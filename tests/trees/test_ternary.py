"""The ensembles of `tree` and `gbm`, whose own splits have three outcomes."""

import numpy as np
import pytest

from pyrandomforest import gbm, load_dataset, ordered, partialPlot, prune_tree, shap_values, tree
from pyrandomforest.model.base import model_of
from pyrandomforest.packages.tree.fitted import LEFT, RIGHT, STAY
from pyrandomforest.trees.format import LEAF

SEATS = load_dataset("Carseats")
ORDERED = SEATS.assign(Education=ordered(SEATS.Education))


def with_missing(table):
    holes = np.random.default_rng(0).random(table.shape) < 0.1
    holes[:, table.columns.isin(["Sales", "US"])] = False
    return table.mask(holes)


def leaf_weight(ensemble):
    return ensemble.node_weights[ensemble.trees.nodes["column"] == LEAF].sum()


def stopping_place(nodes, row):
    at = 0
    while not nodes.is_leaf[at] and not np.isnan(value := row[nodes.column[at]]):
        side = LEFT if value < nodes.threshold[at] else RIGHT
        if np.isnan(nodes.threshold[at]):
            side = nodes.sides[at, int(value) - 1]
        if side == STAY:
            break
        at = at + 1 if side == LEFT else nodes.links.right[at]
    return at


@pytest.mark.parametrize("formula", ["Sales ~ .", "US ~ .", "Sales ~ Price + Education"])
@pytest.mark.parametrize("mindev", [0.001, 0.99])
def test_a_row_stops_at_a_missing_value_or_a_level_that_the_node_never_saw(formula, mindev):
    fit, data = tree(formula, ORDERED[:200], mindev=mindev), with_missing(ORDERED)
    nodes, ensemble, x = fit._fitted.nodes, model_of(fit).ensemble(), model_of(fit).encode(data).x
    expected = np.array([stopping_place(nodes, row) for row in x.T])
    np.testing.assert_array_equal(fit.predict(data, "where"), expected + 1)
    np.testing.assert_array_equal(ensemble.predicted(x, 1), nodes.value[expected])
    np.testing.assert_array_equal(ensemble.totals(x, 1), fit.predict(data))
    assert leaf_weight(ensemble) == 200


def test_a_tree_on_an_ordered_factor_can_be_explained():
    fit = tree("Sales ~ Price + Education", ORDERED, mindev=0.003)
    assert "Education" in fit.frame["var"].tolist()
    found = shap_values(fit, ORDERED)
    np.testing.assert_allclose(found.base_value + found.values.sum(axis=1), fit.predict(ORDERED))
    levels = ORDERED.Education.drop_duplicates().sort_values()
    at_level = (ORDERED.assign(Education=levels.iloc[[k] * 400].array) for k in range(len(levels)))
    expected = [fit.predict(table).mean() for table in at_level]
    np.testing.assert_allclose(partialPlot(fit, ORDERED, "Education", plot=False).y, expected)


def test_a_trees_ensemble_breaks_a_tie_by_the_parents_class():
    table = {"x": [0] * 10 + [1] * 10, "y": list("ab" * 5 + "b" * 10)}
    model = model_of(tree("y ~ x", table))
    x = model.encode(table).x
    assert model.ensemble().probabilities(x, 1)[0].tolist() == [0.5, 0.5]
    assert model.ensemble().predicted(x, 1).tolist() == [1] * 20


def test_a_tree_is_converted_once_and_a_pruned_one_anew():
    fit = tree("Sales ~ .", SEATS)
    assert model_of(fit).ensemble() is model_of(fit).ensemble()
    assert prune_tree(fit, best=2).predict(SEATS).nunique() == 2


def test_a_gbms_ensemble_predicts_the_same_on_thresholds_and_missing_values():
    data = with_missing(SEATS)
    fit = gbm("Sales ~ .", "gaussian", data, n_trees=30, interaction_depth=4, random_state=1)
    model, trees = model_of(fit), fit._fitted.result.trees
    on_price = trees.column == fit.var_names.index("Price")
    data["Price"] = np.resize([*trees.threshold[on_price], np.nan], len(data))
    ensemble = model.first_trees(20)
    found = np.full(len(data), fit.initF)  # In R's order of additions.
    ensemble.outcome.add(ensemble.trees, ensemble.leaves(model.encode(data).x, 1), found)
    np.testing.assert_array_equal(found, fit.predict(data, 20))
    assert leaf_weight(ensemble) == 20 * 200
    assert np.shares_memory(ensemble.trees.value, model.ensemble().trees.value)
