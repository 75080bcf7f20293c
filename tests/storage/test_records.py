"""Declared storage, and what a pickle depends on."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

import pyrandomforest as prf
from pyrandomforest import caret
from pyrandomforest.storage.records import (
    POSITIVE,
    Array,
    Either,
    Labels,
    List,
    Record,
    Responses,
    Value,
)
from pyrandomforest.storage.state import InvalidState, State

RECORD = Record(
    n_trees=Value(int, within=(1, 9), key="ntree"),
    engine=Value(str, among=("R", "parallel"), default="R"),
    sorted=Value(bool, default=False, since=3),
    names=List(str, "n_columns"),
    rows=Record(
        y=Responses("n_rows"),
        index=Labels("n_rows"),
        votes=Array(np.int32, "n_rows", "n_classes + 1", within=(0, "n_trees")),
        w=Either(
            Array(np.float64, "n_rows", within=POSITIVE),
            Value(int, within=(0, "n_columns - 1")),
            default=None,
        ),
    ),
)
ROWS = {"y": [0, 1], "index": pd.Index(["p", "q"]), "votes": [[0, 1, 2], [3, 0, 0]], "w": 1}


@pytest.fixture
def state():
    state = State({"version": 3})
    RECORD.write(state, n_trees=np.int64(3), engine="R", sorted=False, names="ab", rows=ROWS)
    return state


def test_fields_are_stored_under_their_keys_and_defaults_are_left_out(state):
    assert state.header.keys() == {"version", "ntree", "sorted", "names", "rows.index", "rows.w"}
    assert state.arrays.keys() == {"rows.y", "rows.votes"}
    found = RECORD.read(state, n_classes=2)
    np.testing.assert_equal(found.pop("rows") | {"index": 0}, ROWS | {"index": 0})
    assert found == {"n_trees": 3, "engine": "R", "sorted": False, "names": ["a", "b"]}


def test_only_an_older_file_may_lack_a_newer_field(state):
    del state.header["sorted"]
    with pytest.raises(InvalidState, match="sorted is missing"):
        RECORD.read(state, n_classes=2)
    state.put("version", 2)
    assert RECORD.read(state, n_classes=2)["sorted"] is False


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("ntree", 10, "ntree is out of range"),
        ("ntree", True, "ntree is missing or not int"),
        ("ntree", 2, "rows.votes is out of range"),
        ("engine", "C", "engine is unknown"),
        ("names", ["a", 1], "names is not valid"),
        ("names", ["a"], "rows.w is out of range"),
        ("rows.y", np.array([0.0, 2.0]), "rows.y is out of range"),
        ("rows.y", np.array([0.0, 0.5]), "rows.y holds a fraction"),
        ("rows.y", np.zeros(3), "row labels and rows differ in number"),
        ("rows.votes", np.zeros((2, 2), np.int32), "rows.votes has the wrong type or shape"),
        ("rows.votes", np.zeros((2, 3), np.int64), "rows.votes has the wrong type or shape"),
        ("rows.votes", np.zeros(6, np.int32), "rows.votes has the wrong type or shape"),
        ("rows.votes", 1, "rows.votes is missing"),
        ("rows.w", np.array([1.0, np.nan]), "rows.w is out of range"),
    ],
)
def test_a_field_that_breaks_its_declaration_is_refused(state, key, value, cause):
    state.header.pop(key, None)
    state.arrays.pop(key, None)
    state.put(key, value)
    with pytest.raises(InvalidState, match=cause):
        RECORD.read(state, n_classes=2)


SMALL = {"ntree": 20, "random_state": 1}
MODELS = {
    "randomForest": lambda t: prf.randomForest("Ozone ~ .", t, **SMALL),
    "ranger": lambda t: prf.ranger("Ozone ~ .", t, num_trees=20),
    "tree": lambda t: prf.tree("Ozone ~ .", t),
    "gbm": lambda t: prf.gbm("Ozone ~ .", "gaussian", t, n_trees=3),
    "missForest": lambda t: prf.missForest(t.mask(t == 5), maxiter=1, **SMALL),
    "preProcess": caret.preProcess,
    "train": lambda t: prf.train(
        "Ozone ~ .", t, preProcess="center", trControl=prf.trainControl("none"), **SMALL
    ),
}


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("kind", MODELS)
def test_a_pickle_names_only_restore_so_that_any_class_may_move(kind):
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    model = MODELS[kind](prf.load_dataset("airquality").dropna())
    assert type(Watcher(io.BytesIO(pickle.dumps(model))).load()) is type(model)
    beyond_numpy = {name for name in named if not name.startswith("numpy.")}
    assert beyond_numpy == {"pyrandomforest.storage.state.restore"}
