"""A few rows skip pandas' cost for each column, and must come out as rows of a long table do."""

import numpy as np
import pandas as pd
import pytest

from pyrandomforest.data import read_training

TABLE = pd.DataFrame(
    {
        "a": np.tile([0.5, np.nan, -2.0, 1e300], 10),
        "n": np.arange(40),
        "flag": np.tile([True, False], 20),
        "g": pd.Categorical(np.tile(["u", "v", None, "w"], 10), ["w", "v", "u"]),
        "k": pd.Categorical(np.tile([7, 3], 20)),
    }
)
FORMS = {
    "dict": lambda row: row.iloc[0].to_dict(),
    "NumPy's scalars": lambda row: {name: row[name].iloc[0] for name in row},
    "reversed dict": lambda row: dict(reversed(row.iloc[0].to_dict().items())),
    "record": lambda row: row.to_dict("records"),
    "list": lambda row: row.to_numpy(object)[0].tolist(),
    "lists": lambda row: row.to_numpy(object).tolist(),
    "array": lambda row: row.to_numpy(),
    "vector": lambda row: row.to_numpy()[0],
    "frame": lambda row: row.iloc[:, ::-1].reset_index(drop=True),
}


def schema_of(table, action="na_learn"):
    return read_training(table, na_action=action, scope={}, can_learn=True).schema


@pytest.mark.parametrize("action", ["na_learn", "na_roughfix"])
@pytest.mark.parametrize("columns", [["a", "n"], list(TABLE)])
def test_every_form_of_a_row_is_that_row_of_the_table(columns, action):
    table = TABLE[columns]
    schema = schema_of(table, action)
    whole = schema.encode(table).x
    for row in range(4):
        for name, form in FORMS.items():
            x, index = schema.encode(form(table.iloc[[row]]))
            np.testing.assert_array_equal(x, whole[:, [row]], name)
            assert x.flags.c_contiguous
            assert index.tolist() == [0]


def test_the_callers_array_is_not_filled():
    row = np.array([[np.nan, 1.0]])
    assert not np.isnan(schema_of(TABLE[["a", "n"]], "na_roughfix").encode(row).x).any()
    assert np.isnan(row[0, 0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1.0, "m": 2}, "lacks the column 'n'"),
        ({"a": 1.0, "n": "2"}, "held numbers at the fit, but now holds text"),
        ([1.0, 2.0, 3.0], "has 3 columns, but the model has 2"),
        ([[1.0, 2.0], [1.0]], "differ in length"),
        (pd.DataFrame(np.ones((1, 2), "M8[ns]"), columns=["a", "n"]), "now holds dates"),
    ],
)
def test_a_good_row_does_not_let_a_bad_one_through(row, message):
    schema = schema_of(TABLE[["a", "n"]])
    schema.encode({"a": 1.0, "n": 2})
    with pytest.raises(ValueError, match=message):
        schema.encode(row)


def test_results_do_not_share_their_labels():
    from pyrandomforest.model.outcome import Votes

    outcome = Votes(schema_of(TABLE).predictors[3], np.ones(3) / 3)
    outcome.as_table(np.ones((1, 3)), pd.RangeIndex(1)).columns.name = "changed"
    assert outcome.as_table(np.ones((1, 3)), pd.RangeIndex(1)).columns.name is None
