"""Columns, rows and the response are paired with what the user meant, or refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import factor, load_dataset, tree

IRIS, BOSTON = load_dataset("iris"), load_dataset("Boston")
A = np.random.default_rng(0).random((6, 4))


@pytest.mark.parametrize("formula", [False, True])
def test_column_numbers_are_not_names(read, df, formula):
    x = pd.DataFrame(A)[[2, 0, 1]]
    schema = (read("y ~ .", x.assign(y=df.y)) if formula else read(x, df.y)).schema
    for new in x, x.to_numpy(), x.set_axis([1, 2, 3], axis=1), x.assign(id=1):
        assert_array_equal(schema.encode(new).x, x.T)
    for new in A, pd.DataFrame(A):
        with pytest.raises(ValueError, match="has 4 columns, but the model has 3"):
            schema.encode(new)


def test_a_formula_may_call_columns_by_their_numbers(read):
    schema = read("`3` ~ `2` + `0`", A).schema
    assert_array_equal(schema.encode(A).x, A[:, [2, 0]].T)


def test_weights_follow_their_rows_through_a_shuffling_subset():
    weights, order = np.where(BOSTON.medv < 20, 10, 1), np.random.default_rng(0).permutation(506)
    mean = np.average(BOSTON.medv, weights=weights)
    model = tree("medv ~ .", BOSTON, weights=weights, subset=order)
    assert model.frame.yval.iloc[0] == pytest.approx(mean)


def test_strata_follow_their_rows_through_a_shuffling_subset(read, df):
    training = read("y ~ a", df, subset=[5, 4, 3, 2, 1, 0], strata=list("aaabbc"))
    assert training.strata.tolist() == [2, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("labels", [range(6), list("uvwxyz")])
@pytest.mark.parametrize("argument", ["weights", "strata", "subset"])
def test_labelled_vectors_beside_an_array_must_agree(read, df, argument, labels):
    df = df.set_axis(labels)
    vector = df.a > 2 if argument == "subset" else df.a
    read(A, df.y, **{argument: vector})
    with pytest.raises(ValueError, match=f"{argument} and y have other row labels"):
        read(A, df.y, **{argument: vector.iloc[::-1]})


def test_a_dict_of_series_has_row_labels(read, df):
    df = df.set_axis(list("uvwxyz"))
    assert_array_equal(read({"a": df.a}, df.y.iloc[::-1]).y, df.y)


@pytest.mark.parametrize(
    ("formula", "data", "label", "column"),
    [
        ("as.factor(label) ~ .", IRIS, IRIS.iloc[:, 4], "Species"),
        ("label ~ .", IRIS, IRIS.Species.tolist(), "Species"),
        ("label ~ .", BOSTON, BOSTON.medv.to_numpy(), "medv"),
        ("log(label) ~ .", BOSTON, BOSTON.medv, "medv"),
        ("label ~ .", BOSTON, factor(BOSTON.rad), "rad"),
        ("as.factor(chas) ~ chas + rm", BOSTON, None, "chas"),
    ],
)
def test_the_response_under_another_name_is_no_predictor(read, formula, data, label, column):
    with pytest.raises(ValueError, match=f"predict itself. End the formula with - {column}"):
        read(formula, data, scope={"label": label})
    assert column not in read(f"{formula} - {column}", data, scope={"label": label}).schema.names


def test_an_unnamed_y_that_is_a_column_of_x_is_refused(read):
    with pytest.raises(ValueError, match=r"x.drop\(columns='medv'\)"):
        read(BOSTON, BOSTON.medv.to_numpy())
    nearly = BOSTON.medv.to_numpy() + (np.arange(506) == 505)
    assert "medv" in read(BOSTON, nearly).schema.names
