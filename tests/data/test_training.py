"""The rows of a fit: its response, `subset`, `na_action`, `weights` and `strata`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest.data import (
    encode_training_rows,
    factor,
    load_dataset,
    na_exclude,
    na_fail,
    na_omit,
    na_roughfix,
)


@pytest.mark.parametrize(
    ("subset", "rows"),
    [
        ([4, 0, 0], [4, 0, 0]),
        (np.array([1.0, 2.0]), [1, 2]),
        (range(2), [0, 1]),
        (slice(4, None), [4, 5]),
        (np.where([0, 1, 1]), [1, 2]),
        ([True, False] * 3, [0, 2, 4]),
        (pd.Series([True, True, False, False, False, False], list("zyxwvu")), [4, 5]),
        (pd.Index(["z", "u"]), [5, 0]),
        (["z", "u"], [5, 0]),
        ("a > 5 & b < limit", [1, 4]),
    ],
)
def test_subset_chooses_rows_in_both_kinds_of_call(read, df, subset, rows):
    df.index = list("uvwxyz")
    for args in ("y ~ .", df), (df.iloc[:, 1:], df.y):
        training = read(*args, subset=subset, scope={"limit": 6})
        assert training.positions.tolist() == rows
        assert training.index.equals(df.index[rows])
        assert_array_equal(np.vstack([training.y, training.x]), df.iloc[rows].T)


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ([-1, -2], "setdiff1d"),
        ([6], "count from 0"),
        ([0.5], "whole numbers"),
        ([1, None], "none missing"),
        ([True, False], "mask of 2 for 6 rows"),
        ([0, 1] * 3, r"astype\(bool\)"),
        ([], "no rows"),
        ([False] * 6, "no rows"),
        (pd.Index([9]), "index lacks: 9"),
        (pd.Index([4]), "several rows share: 4"),
        ([True, None] * 3, "subset is missing for 3 rows"),
        ("a", "not a condition"),
        (3, "subset must be"),
    ],
)
def test_a_subset_that_R_would_bend_is_refused(read, df, subset, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read("y ~ .", df.set_axis([0, 1, 2, 3, 4, 4]), subset=subset)


def test_na_omit_drops_the_rows_whose_condition_is_missing(read, df):
    mask = pd.array([True, None, False, True, None, True])
    assert read("y ~ .", df, subset=mask, na_action=na_omit).index.tolist() == [0, 3, 5]


def test_an_unused_class_is_dropped_but_a_predictor_keeps_its_levels(read):
    iris = load_dataset("iris")
    with pytest.warns(UserWarning, match="class 'setosa'"):
        training = read("Species ~ .", iris, subset=range(50, 150))
    assert training.schema.classes == ("versicolor", "virginica")
    assert training.y.tolist() == [0] * 50 + [1] * 50
    assert read("Petal.Width ~ Species", iris[50:]).schema.n_levels.tolist() == [3]
    with pytest.raises(ValueError, match="only the class 'setosa'"):
        read("Species ~ .", iris[:50])


def test_a_response_that_cannot_be_meant_is_refused(read, df):
    x = df[["a", "b"]]
    with pytest.raises(ValueError, match="y has 5 values, but x has 6 rows"):
        read(x, df.y[:5])
    with pytest.raises(ValueError, match="blank"):
        read(x, ["a", "b", ""] * 2)
    with pytest.raises(TypeError, match="holds dates"):
        read(x, pd.date_range("2020", periods=6))
    with pytest.raises(TypeError, match='write "y ~ '):
        read(df, "y")
    with pytest.raises(TypeError, match="data goes with a formula"):
        read(x, data=df)


def test_a_response_among_the_predictors_is_refused(read, df):
    for y in df.y, factor(df.y), df[["y"]]:
        with pytest.raises(ValueError, match="'y' is also a column of x"):
            read(df, y)
    assert read(df, df.y > 5).y.tolist() == [0, 0, 1, 0, 1, 1]


@pytest.mark.parametrize("argument", ["y", "weights", "strata"])
def test_a_Series_is_never_paired_with_the_wrong_rows(read, df, argument):
    def paired(x, values):
        return getattr(read(x, **{argument: values}), argument).tolist()

    x, values = df[["a"]], df.c
    named = x.set_axis(list("uvwxyz"))
    assert paired(named, values.set_axis(named.index)[::-1]) == [0, 1, 2, 3, 4, 5]
    assert paired(named, values) == [0, 1, 2, 3, 4, 5]
    assert paired(x.to_numpy(), values[::-1]) == [5, 4, 3, 2, 1, 0]
    with pytest.raises(ValueError, match=f"{argument} has the data's row labels in another order"):
        paired(x.sort_values("a"), values)
    with pytest.raises(ValueError, match=f"{argument} has other row labels"):
        paired(named, values.set_axis(list("abcdef")))


def test_missing_and_infinite_values_are_counted_by_column(read, df):
    df.loc[[0, 1], "b"] = df.loc[2, "y"] = np.nan
    for action in None, na_fail, "na.fail", "na.pass":
        with pytest.raises(
            ValueError, match=r"'y' \(1 row.*\), 'b' \(2 row.*\).*na_omit.*na_roughfix.*rfImpute"
        ):
            read("y ~ .", df, na_action=action)
    assert len(read("y ~ .", df, subset=[3, 4]).index) == 2
    with pytest.raises(ValueError, match=r"infinite values in 'y' \(1 row.*\), 'b' \(2 row.*\)"):
        read("y ~ .", df.fillna(-np.inf))


def test_keep_missing_lets_gaps_through_in_predictors_only(read, df):
    df.loc[0, "b"] = np.nan
    assert np.isnan(read("y ~ .", df, keep_missing=True).x[1, 0])
    with pytest.raises(ValueError, match="response 'b'"):
        read("b ~ .", df, keep_missing=True)
    with pytest.raises(ValueError, match="infinite"):
        read("y ~ .", df.replace(4.0, np.inf).assign(y=1), keep_missing=True)


def test_na_omit_says_when_no_row_is_complete(read, df):
    df.loc[:1, "a"] = df.loc[2:, "b"] = np.nan
    with pytest.raises(ValueError, match=r"No row is complete.*'b' \(4 row.*\), 'a' \(2 row.*\)"):
        read("y ~ .", df, na_action="na_omit")


def test_na_exclude_remembers_the_rows_it_dropped(read, df):
    df.loc[3, "a"] = np.nan
    index, kept = read("y ~ .", df, subset=[5, 3, 1], na_action=na_exclude).na_exclude_index
    assert (index.tolist(), kept.tolist()) == ([5, 3, 1], [0, 2])
    assert read("y ~ .", df, na_action=na_omit).na_exclude_index is None


def test_na_roughfix_drops_a_row_with_no_response_and_its_weight(read):
    air = load_dataset("airquality")
    known = air.dropna(subset="Ozone")
    with pytest.warns(UserWarning, match="37 of 153 rows were dropped"):
        training = read("Ozone ~ .", air, na_action=na_roughfix, weights=air.Day, strata="Month")
    assert_array_equal(training.y, known.Ozone)
    assert_array_equal(training.x[0], known["Solar.R"].fillna(known["Solar.R"].median()))
    assert_array_equal(training.weights, known.Day)
    assert_array_equal(training.strata, known.Month - 5)
    assert_array_equal(encode_training_rows(training.schema, air, training.positions), training.x)
    with pytest.raises(ValueError, match="'Ozone' is missing in every row"):
        read("Ozone ~ .", air[air.Ozone.isna()], na_action=na_roughfix)


@pytest.mark.parametrize(
    ("action", "formula", "incomplete"),
    [
        ("na_roughfix", "Wind ~ Solar.R", True),
        ("na_roughfix", "Wind ~ log(Solar.R)", True),
        ("na_roughfix", "Wind ~ Temp", False),
        ("na_omit", "Wind ~ Solar.R", False),
    ],
)
def test_the_schema_knows_whether_the_rows_used_lacked_a_value(read, action, formula, incomplete):
    schema = read(formula, load_dataset("airquality"), na_action=action).schema
    assert schema.incomplete is schema.from_json(schema.to_json()).incomplete is incomplete


def test_na_roughfix_fills_from_the_chosen_rows(read):
    air = load_dataset("airquality")
    training = read("Wind ~ Solar.R", air, subset=range(5), na_action="na.roughfix")
    assert training.x.tolist() == [[190, 118, 149, 313, 169.5]]
    assert_array_equal(encode_training_rows(training.schema, air, training.positions), training.x)
    with pytest.raises(ValueError, match="data has 3 rows"):
        encode_training_rows(training.schema, air[:3], training.positions)


def test_an_unknown_na_action_is_refused(read, df):
    with pytest.raises(ValueError, match="Did you mean 'na_omit'"):
        read("y ~ .", df, na_action="omit")
    with pytest.raises(TypeError, match="na_action must be"):
        read("y ~ .", df, na_action=pd.DataFrame.dropna)


@pytest.mark.parametrize("given", ["c", np.arange(6), [5, 3, 0, 1], [5, 0, 1]])
def test_weights_and_strata_are_cut_with_the_rows(read, df, given):
    df.loc[3, "a"] = np.nan
    training = read(
        "y ~ .", df, subset=[5, 3, 0, 1], na_action=na_omit, weights=given, strata=given
    )
    assert training.weights.tolist() == [5, 0, 1]
    assert (training.strata.tolist(), training.strata_levels) == ([2, 0, 1], (0, 1, 5))


def test_a_vector_as_long_as_the_data_is_cut_with_it_unless_its_labels_say_otherwise(read, df):
    rows = [5, 5, 4, 3, 2, 1]
    assert read("y ~ a", df, subset=rows, weights=df.c).weights.tolist() == rows
    assert read("y ~ a", df, subset=rows, weights=df.c[rows]).weights.tolist() == rows
    assert read("y ~ a", df, subset=rows, weights=range(6)).weights.tolist() == rows


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"weights": [1, 2]}, "weights has 2 values for 6 rows"),
        ({"weights": [1, 1, -1, np.inf, None, 1]}, "weights .* rows 2, 3, 4"),
        ({"weights": [0] * 6}, "all 0"),
        ({"weights": list("abcdef")}, "weights must be numbers"),
        ({"weights": "w"}, "weights: .* no column 'w'"),
        ({"strata": [1, 2]}, "strata has 2 values for 6 rows"),
        ({"strata": [1, 2, None] * 2}, "strata is missing in rows 2, 5"),
    ],
)
def test_bad_weights_and_strata_are_named(read, df, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read("y ~ .", df, **given)
