import numpy as np
import pytest

from pyrandomforest import gbm, load_dataset, tree
from pyrandomforest.packages.gbm.model import as_trees as gbm_as_trees
from pyrandomforest.packages.tree.fitted import as_trees as tree_as_trees
from pyrandomforest.trees.format import LEAF
from pyrandomforest.trees.routing import add_up
from pyrandomforest.trees.totals import sum_shares, sum_values


def with_missing(table, share):
    holes = np.random.default_rng(0).random(table.shape) < share
    holes[:, table.columns.isin(["Sales", "US"])] = False
    return table.mask(holes)


def sums(converted, schema, data, totals):
    add = sum_values if totals.ndim == 1 else sum_shares
    return add_up(converted.trees, schema.encode(data).x, schema.n_levels, add, totals, 1)


@pytest.mark.parametrize("formula", ["Sales ~ .", "US ~ ."])
@pytest.mark.parametrize("mindev", [0.001, 0.99])
def test_a_converted_tree_predicts_the_same_for_rows_that_stop_at_a_split(formula, mindev):
    seats = load_dataset("Carseats")
    model, data = tree(formula, seats, mindev=mindev), with_missing(seats, 0.1)
    expected, converted = model.predict(data).to_numpy(), tree_as_trees(model._fitted)
    found = sums(converted, model._fitted.schema, data, np.zeros(expected.shape))
    np.testing.assert_array_equal(found, expected)
    assert converted.weight[converted.trees.nodes["column"] == LEAF].sum() == len(seats)


def test_a_converted_gbm_predicts_the_same_on_thresholds_and_missing_values():
    data = with_missing(load_dataset("Carseats"), 0.1)
    model = gbm("Sales ~ .", "gaussian", data, n_trees=30, interaction_depth=4)
    fitted = model._fitted
    on_price = fitted.result.trees.column == fitted.schema.names.index("Price")
    data["Price"] = np.resize([*fitted.result.trees.threshold[on_price], np.nan], len(data))
    converted = gbm_as_trees(fitted, 20)
    found = sums(converted, fitted.schema, data, np.full(len(data), fitted.start))
    np.testing.assert_array_equal(found, model.predict(data, 20))
    assert converted.weight[converted.trees.nodes["column"] == LEAF].sum() == 20 * 200
