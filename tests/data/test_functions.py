"""The functions that users call on data. Expected values are R's, where R accepts the call."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyrandomforest.data import (
    by_label,
    factor,
    load_dataset,
    na_exclude,
    na_fail,
    na_omit,
    na_roughfix,
    ordered,
)


def test_factor_has_the_labels_of_R():
    levels = factor([10.0, 3.0, 0.1 + 0.2, 0.3, None]).categories.tolist()
    assert levels == [0.3, 3, 10]
    assert factor([3.0, None]).categories.dtype == np.int64
    assert factor(["b", "B", "a"]).categories.tolist() == ["a", "b", "B"]
    assert factor([True, False]).categories.tolist() == [False, True]
    assert factor(pd.to_datetime(["2020-01-02"])).tolist() == ["2020-01-02"]
    assert factor(pd.cut([1, 9], [0, 5, 10])).tolist() == ["(0, 5]", "(5, 10]"]


def test_float32_values_have_the_labels_that_they_print_as(read):
    doses = np.array([0.1, 0.7], np.float32)
    assert factor(doses).tolist() == [0.1, 0.7]
    assert read({"g": factor([0.1, 0.7])}).schema.encode({"g": doses}).x.tolist() == [[1, 2]]


def test_a_Series_keeps_its_index_and_name():
    result = ordered(pd.Series([2, 1], ["p", "q"], name="g"), labels=["low", "high"])
    assert (result.name, result.to_dict()) == ("g", {"p": "high", "q": "low"})
    assert result.cat.ordered


def test_factor_of_a_factor_drops_unused_levels_and_keeps_the_order():
    result = factor(ordered(["a", "c"], levels=["c", "b", "a"]))
    assert (result.categories.tolist(), result.ordered) == (["c", "a"], True)


def test_levels_and_labels():
    assert factor([1, 2, 3], labels=["x", "y", "x"]).codes.tolist() == [0, 1, 0]
    assert factor([5, 7], labels="L").tolist() == ["L1", "L2"]
    assert factor([1.0, 0.0], levels=["1", "0"]).codes.tolist() == [0, 1]
    with pytest.warns(UserWarning, match="Did you mean 'yes'"):
        assert factor(["Yes", "no"], levels=["no", "yes"]).codes.tolist() == [-1, 0]
    with pytest.raises(ValueError, match="2 values for the 3 levels"):
        factor([1, 2, 3], labels=["x", "y"])
    with pytest.raises(ValueError, match="distinct"):
        factor([1], levels=[1, 1.0])


def test_na_omit_and_na_fail_on_data():
    air = load_dataset("airquality")
    assert len(na_omit(air)) == len(na_exclude(air)) == 111
    assert na_omit(air.to_numpy()).shape == (111, 6)
    assert na_omit(np.array([1, np.nan])).tolist() == [1]
    with pytest.raises(ValueError, match=r"'Ozone' \(37 row.*\), 'Solar.R' \(7 row.*\)"):
        na_fail(air)
    assert na_fail(air.Wind).equals(air.Wind)


def test_na_roughfix_fills_every_type_and_keeps_it():
    def table(*last):
        columns = {
            "float32": [1, 2],
            "Int64": [1, 3],
            "boolean": [True, False],
            "str": ["b", "a"],
            pd.CategoricalDtype(["z", "y"]): ["y", "z"],
            "datetime64[s]": ["2020-01-01", "2020-01-03"],
        }
        pairs = zip(columns.items(), last, strict=True)
        return pd.DataFrame(dict(enumerate(pd.Series([*v, w], dtype=t) for (t, v), w in pairs)))

    complete = table(1.5, 2, False, "a", "z", "2020-01-02")
    assert_frame_equal(na_roughfix(table(*[None] * 6)), complete)
    assert_frame_equal(na_roughfix(complete), complete)
    assert na_roughfix(pd.Series([1, 2, None], dtype="Int64")).tolist() == [1, 2, 1.5]
    assert na_roughfix(factor(["a", "b", "b", None])).tolist() == ["a", "b", "b", "b"]


def test_an_empty_column_cannot_be_filled(read):
    for empty in [np.nan] * 2, pd.Categorical([None] * 2, ["a"]):
        data = pd.DataFrame({"a": [1, 2], "b": empty})
        with pytest.raises(ValueError, match="Column 'b' has no value"):
            na_roughfix(data)
        with pytest.raises(ValueError, match="Column 'b' has no value"):
            read(data, na_action=na_roughfix)


@pytest.mark.parametrize(
    "value",
    [
        [6, 1],
        np.array([6, 1]),
        {2: 1, 1: 6},
        {"2": 1, 1.0: 6},
        pd.Series([6, 1]),
        pd.Series({2: 1, 1: 6, 9: 0}),
    ],
)
def test_values_per_class_go_in_order_or_by_label(value):
    assert by_label("sampsize", value, (1, 2), "classes").tolist() == [6, 1]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, 2, 3], r"3 values \(1, 2, 3\) for the 2 strata 'a', 'b'"),
        ({"a": 1}, "no value for 'b'"),
        ({"A": 1, "b": 1}, "Did you mean 'a'"),
        (pd.Series([1, 2, 3], ["a", "b", "a"]), "names 'a' twice"),
        ([1, np.nan], "sampsize must be a finite number"),
        (["1", "2"], "sampsize must be one number"),
    ],
)
def test_bad_values_per_class_are_named(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        by_label("sampsize", value, ("a", "b"), "strata")


def test_the_data_sets_are_as_in_R():
    shapes = {"iris": (150, 5), "Boston": (506, 14), "Carseats": (400, 11), "Hitters": (322, 20)}
    for name, shape in (shapes | {"airquality": (153, 6), "imports85": (205, 26)}).items():
        assert load_dataset(name).shape == shape
        assert "package" in load_dataset(name).attrs["credit"]
    assert load_dataset("Boston").crim[0] == 0.00632
    assert load_dataset("Hitters").Salary["-Alan Ashby"] == 475
    assert load_dataset("Carseats").ShelveLoc.cat.categories.tolist() == ["Bad", "Good", "Medium"]
    assert load_dataset("imports85").numOfCylinders.cat.ordered
    with pytest.raises(ValueError, match="Did you mean 'Boston'"):
        load_dataset("boston")
