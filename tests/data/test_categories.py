"""Decoded labels are the user's own."""

import datetime
import decimal
import enum
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import load, predict, randomForest, save
from pyrandomforest.data import Schema, Variable

DAYS = pd.date_range("2020-01-01", periods=3)
CATEGORIES = {
    "intervals": pd.IntervalIndex.from_breaks([-np.inf, 0.5, 2, np.inf]),
    "floats": [0.0, 1.0, 2.0],
    "long floats": [0.1 + 0.2, 1 / 3, np.inf],
    "float32": pd.Index([0.1, 0.2, 0.3], dtype="float32"),
    "small integers": pd.Index([3, 1, 2], dtype="int8"),
    "nullable integers": pd.Index([3, 1, 2], dtype="Int64"),
    "booleans": [False, True],
    "times": DAYS,
    "zoned times": DAYS.tz_localize("Europe/Oslo"),
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "decimals": [decimal.Decimal("0.1"), decimal.Decimal("0.25")],
    "bytes": [b"a", b"b"],
    "strings": pd.Index(["b", "a"], dtype="string"),
}


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("name", CATEGORIES)
def test_decoded_classes_equal_the_response(read, name, ordered):
    codes = np.arange(6) % len(CATEGORIES[name])
    y = pd.Series(pd.Categorical.from_codes(codes, CATEGORIES[name], ordered))
    training = read(np.arange(6.0), y)
    stored = Schema.from_json(json.loads(json.dumps(training.schema.to_json())))
    for schema in (training.schema, stored, pickle.loads(pickle.dumps(training.schema))):
        assert (schema.decode_response(training.y) == y).all()
        assert schema.decode_response([-1, np.nan]).isna().all()


@pytest.mark.parametrize("ordered", [False, True])
def test_a_class_with_no_rows_stays_among_the_categories(read, ordered):
    y = pd.Series(pd.Categorical(list("acac"), list("abc"), ordered))
    with pytest.warns(UserWarning, match="class 'b'"):
        training = read(np.arange(4.0), y)
    assert training.schema.classes == ("a", "c")
    assert (training.schema.decode_response(training.y) == y).all()


def test_objects_and_dates_that_became_classes_are_given_back(read):
    colour = enum.Enum("Colour", "RED GREEN")
    table = pd.DataFrame({"a": range(4), "c": [*colour] * 2, "day": DAYS[[0, 1, 0, 1]]})
    for formula, y in [("c ~ a", table.c), ("as.factor(day) ~ a", table.day)]:
        training = read(formula, table)
        assert training.schema.decode_response(training.y).tolist() == y.tolist()


def test_a_saved_forest_predicts_intervals(tmp_path):
    x = pd.DataFrame({"a": np.arange(30.0)})
    y = pd.qcut(x.a, 3).rename("y")
    save(randomForest(x, y, ntree=25, random_state=1), tmp_path / "rf.npz")
    assert (predict(load(tmp_path / "rf.npz"), x) == y).all()


def test_damaged_categories_are_refused():
    with pytest.raises(ValueError, match="categories are not valid"):
        Variable.from_json({"name": "y", "kind": "factor", "levels": [1], "categories": {}})


def test_a_variable_pickled_with_six_fields_opens():
    variable = Variable.__new__(Variable)
    variable.__setstate__(["y", "factor", ("a", "b"), (), None, None])
    assert variable.decode([2, 1]).tolist() == ["b", "a"]
