"""Saving, loading, pickling and copying a tree or a gbm."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    boot,
    cv_tree,
    gbm,
    load,
    load_dataset,
    plot,
    predict,
    prune_misclass,
    prune_tree,
    save,
    set_seed,
    summary,
    tree,
)
from pyrandomforest.storage.files import write_state

TABLE = load_dataset("Carseats").head(90)


def grown(kind):
    """These hold every part of their formats."""
    set_seed(1)
    if kind == "tree":
        return tree("US ~ .", TABLE, np.arange(90) % 3 + 1, mindev=0.03)
    options = {"interaction_depth": 3, "n_minobsinnode": 3, "train_fraction": 0.9, "cv_folds": 2}
    return gbm("Sales ~ .", "gaussian", TABLE, n_trees=6, **options)


def assert_same(model, expected):
    assert str(model) == str(expected)
    assert predict(model, TABLE).equals(predict(expected, TABLE))
    for name in dir(expected):
        field = getattr(expected, name)
        if isinstance(field, pd.Series | pd.DataFrame):
            assert field.equals(getattr(model, name)), name
        elif not name.startswith("_") and not callable(field):
            np.testing.assert_equal(getattr(model, name), field, name)
    if hasattr(expected, "frame"):
        assert str(summary(model)) == str(summary(expected))
        assert str(prune_misclass(model)) == str(prune_misclass(expected))
    else:
        assert summary(model, plotit=False).equals(summary(expected, plotit=False))
        assert plot(model, 4, return_grid=True).equals(plot(expected, 4, return_grid=True))


@pytest.mark.parametrize("kind", ["tree", "gbm"])
def test_a_model_comes_back_whole(kind, tmp_path):
    model = grown(kind)
    save(model, tmp_path / "model")
    assert_same(load(tmp_path / "model"), model)
    assert_same(pickle.loads(pickle.dumps(model)), model)


@pytest.mark.parametrize("fit", [tree, gbm])
def test_no_training_predictor_is_stored_even_as_weights(fit):
    secret = np.random.default_rng(0).uniform(1, 2, 90)
    stored = pickle.dumps(fit("Sales ~ .", data=TABLE.assign(secret=secret), weights="secret"))
    inner = np.sort(secret)[1:-1]  # A gbm keeps each predictor's range.
    assert not any(value.tobytes() in stored for value in inner)


@pytest.mark.parametrize("weights", [None, "Education"])
def test_cv_tree_of_a_stored_tree_takes_the_data(weights):
    model = tree("Sales ~ .", TABLE, weights, subset=range(80, 10, -1), mindev=0.05)
    stored, options = pickle.loads(pickle.dumps(model)), {"K": 2, "random_state": 1}
    with pytest.raises(ValueError, match="as data="):
        cv_tree(stored)
    with pytest.raises(ValueError, match="not the table"):
        cv_tree(stored, data=TABLE[::-1])
    assert str(cv_tree(stored, data=TABLE, **options)) == str(cv_tree(model, **options))


def test_a_table_that_differs_only_where_the_tree_does_not_split_is_refused():
    table = TABLE.assign(unused=1.0)
    model = tree("Sales ~ .", table)
    for each in model, pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)))):
        with pytest.raises(ValueError, match="not the table"):
            cv_tree(each, data=table.assign(unused=table.Sales))


def test_a_tree_stored_without_a_fingerprint_still_checks_its_table():
    model, options = tree("Sales ~ .", TABLE), {"K": 2, "random_state": 1}
    rebuild, (header, arrays) = model.__reduce__()
    del header["rows.fingerprint"]
    old = pickle.loads(pickle.dumps(rebuild(header, arrays)))
    assert str(cv_tree(old, data=TABLE, **options)) == str(cv_tree(model, **options))
    with pytest.raises(ValueError, match="not the table"):
        cv_tree(old, data=TABLE[::-1])


def test_no_part_of_a_result_carries_the_predictors_into_a_pickle():
    secret = np.random.default_rng(0).uniform(1, 2, 90)
    table = TABLE.assign(secret=secret)
    grown = tree("Sales ~ .", table)
    results = [
        *(grown, prune_tree(grown, best=2), prune_tree(grown), summary(grown), cv_tree(grown, K=2)),
        gbm("Sales ~ .", "gaussian", table, n_trees=3, n_minobsinnode=3, cv_folds=2),
        boot(table, lambda d, rows: d.secret.iloc[rows].mean(), 5),
    ]
    for result in results:
        parts = [getattr(result, name) for name in dir(result) if not name.startswith("_")]
        stored = pickle.dumps([result, parts])
        assert not any(value.tobytes() in stored for value in np.sort(secret)[1:-1])


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_copies_keep_the_predictors(copier):
    model = grown("gbm")
    assert predict(copier(model), n_trees=2).equals(predict(model, TABLE, 2))


@pytest.mark.parametrize(
    ("kind", "name", "place", "value", "message"),
    [
        ("tree", "nodes.column", 0, 10, "out of range"),
        ("tree", "nodes.column", -1, 0, "lacks its children"),
        ("tree", "nodes.column", 0, -1, "has no parent"),
        ("tree", "nodes.threshold", 0, np.nan, "does not suit"),
        ("tree", "nodes.sides", 0, 3, "out of range"),
        ("tree", "nodes.value", 0, 2, "out of range"),
        ("tree", "nodes.weight", 0, 0, "out of range"),
        ("tree", "rows.where", 0, 999, "out of range"),
        ("tree", "rows.y", 0, 0.5, "a fraction"),
        ("gbm", "trees.node", 0, 1, "has no node"),
        ("gbm", "trees.node", 1, -2, "has no node"),
        ("gbm", "trees.node", 1, -1, "has no node"),
        ("gbm", "trees.node", 1, 0, "split twice"),
        ("gbm", "trees.column", 0, 10, "trees.column is out of range"),
        ("gbm", "trees.column", 0, -1, "trees.column is out of range"),
        ("gbm", "trees.value", 0, np.nan, "trees.value is out of range"),
    ],
)
def test_a_damaged_file_is_refused(kind, name, place, value, message, tmp_path):
    state = grown(kind)._state()
    state.arrays[name].flat[place] = value
    write_state(tmp_path / "model", state)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model")


@pytest.mark.parametrize("kind", ["tree", "gbm"])
def test_any_array_cut_short_is_refused(kind, tmp_path):
    model = grown(kind)
    for name in model._state().arrays:
        state = model._state()
        state.arrays[name] = state.arrays[name][..., :-1]
        write_state(tmp_path / "model", state)
        with pytest.raises(ValueError, match="Cannot load"):
            load(tmp_path / "model")
