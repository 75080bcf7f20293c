"""New data is matched by name and label, and a stored schema is not trusted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal

from pyrandomforest.data import (
    Schema,
    Variable,
    encode_with_response,
    factor,
    load_dataset,
    ordered,
)

CARSEATS = load_dataset("Carseats")
SCHEMA = Schema(
    (
        Variable("n"),
        Variable("g", "factor", ("a", "b", "c", "d"), absent=("d",)),
        Variable("o", "ordered", (3, 1, 2.5)),
    ),
    Variable("y", "factor", ("no", "yes")),
)


@pytest.fixture(params=[1, 20], ids=["few rows", "many rows"])
def encode(request):
    def encode(unseen="error", **changes):
        row = pd.DataFrame({"n": [0.5], "g": ["c"], "o": [1]} | changes)
        return SCHEMA.encode(row.iloc[[0] * request.param], unseen=unseen).x[:, 0].tolist()

    return encode


@pytest.mark.parametrize("g", [["c"], factor(["c"]), factor(["c"], list("zcba")), ordered(["c"])])
def test_levels_match_by_label(encode, g):
    assert encode(g=g) == [0.5, 3, 2]


@pytest.mark.parametrize("o", [[3], [3.0], ["3"], ["3.0"], ordered([3], [1, 3]), factor(["3"])])
def test_a_number_matches_its_label_in_any_form(encode, o):
    assert encode(o=o) == [0.5, 3, 1]


def test_categories_that_are_numbers_give_their_values_not_their_codes(encode):
    assert encode(n=factor([7.5], [9, 7.5]))[0] == 7.5


def test_numbers_and_truth_values_match_the_text_levels_of_R():
    levels = ("FALSE", "TRUE"), ("1e+05", "07", "2", "02")
    schema = Schema((Variable("t", "factor", levels[0]), Variable("g", "factor", levels[1])))
    assert schema.encode({"t": [True, False], "g": [7, 100_000]}).x.tolist() == [[2, 1], [2, 1]]
    assert schema.encode({"t": "TRUE", "g": "02"}).x.tolist() == [[2], [4]]
    with pytest.raises(ValueError, match="'g' of newdata holds 2"):
        schema.encode({"t": True, "g": 2})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["x"]}, "'g' of newdata holds 'x', not among the training levels 'a', 'b'"),
        ({"g": ["B "]}, "Did you mean 'b'"),
        ({"g": [2]}, "'g' .* holds numbers, and the training levels are text"),
        ({"o": [1e9]}, "'o' of newdata holds 1000000000"),
        ({"n": ["0.5"]}, "'n' of newdata held numbers at the fit, but now holds text"),
        ({"n": factor(["1"])}, "now holds categories"),
        ({"n": pd.to_datetime(["2020"]).as_unit("ns")}, "now holds dates"),
    ],
)
def test_a_value_that_does_not_fit_is_named(encode, change, message):
    with pytest.raises(ValueError, match=message):
        encode(**change)


def test_gaps_infinities_and_other_columns_pass(encode):
    assert_array_equal(
        encode(n=[-np.inf], g=[None], o=[pd.NA], note=[[]]), [-np.inf, np.nan, np.nan]
    )
    assert_array_equal(encode(n=[None], g=["x"], unseen="missing"), [np.nan, np.nan, 2])
    assert SCHEMA.encode(pd.DataFrame(columns=["n", "g", "o"])).x.shape == (3, 0)


def test_a_level_that_no_training_row_had_draws_a_warning(read, encode):
    assert read({"g": factor(["a"], ["a", "d"])}).schema.predictors[0].absent == ("d",)
    with pytest.warns(UserWarning, match="'g' of newdata holds 'd'"):
        assert encode(g=["d"])[1] == 4


def test_one_row_in_any_form_is_that_row_of_the_table(read):
    training = read("Sales ~ .", CARSEATS)
    row = CARSEATS.iloc[7, ::-1]
    bare = row.iloc[::-1].tolist()[1:]
    forms = [row, row.to_dict(), [row.to_dict()], row.to_frame().T, bare, np.array(bare, object)]
    for form in forms:
        assert_array_equal(training.schema.encode(form).x, training.x[:, [7]])
    assert training.schema.encode(row).index.tolist() == [7]


def test_with_one_predictor_a_vector_is_its_column(read, df):
    schema = read("y ~ a", df).schema
    for form in df.a, df.a.to_numpy(), df.a.tolist():
        assert_array_equal(schema.encode(form).x[0], df.a)
    assert schema.encode(df.iloc[1]).x.tolist() == [[8]]
    assert read(df.a.to_numpy()).schema.encode(df.b).x.shape == (1, 6)


def test_missing_and_duplicated_columns_are_named(read, df):
    schema = read("y ~ a + log(b)", df).schema
    with pytest.raises(ValueError, match=r"lacks the columns 'a', 'b'\. Did you mean 'A '"):
        schema.encode(df[["y", "a"]].rename(columns={"a": "A "}))
    with pytest.raises(ValueError, match="duplicated column name: 'b'"):
        schema.encode(df[["a", "b", "b"]])
    assert schema.encode(df[["a", "b", "c", "c"]]).x.shape == (2, 6)


def test_columns_go_by_position_if_either_side_has_no_names(read, df):
    x = df[["a", "b"]]
    numbered = x.set_axis([1, 0], axis=1)
    for fitted, new in (x, x.to_numpy()), (x.to_numpy(), x), (numbered, x.to_numpy()):
        assert_array_equal(read(fitted).schema.encode(new).x, x.T)
    with pytest.raises(ValueError, match="columns 0, 1, and the fit had them in the order 1, 0"):
        read(numbered).schema.encode(numbered[[0, 1]])
    assert_array_equal(read("y ~ a + abs(b)", df).schema.encode(x.to_numpy()).x, x.T)
    for fitted in x, x.to_numpy():
        with pytest.raises(ValueError, match="4 columns, but the model has 2"):
            read(fitted).schema.encode(df.to_numpy())


def test_a_test_response_is_matched_by_label():
    assert SCHEMA.encode_response(factor(["yes", "no"], ["z", "yes", "no"])).tolist() == [1, 0]
    with pytest.raises(ValueError, match="ytest holds 'maybe', not among the training classes"):
        SCHEMA.encode_response(["maybe"])
    with pytest.raises(ValueError, match="ytest is missing"):
        SCHEMA.encode_response(["yes", None])


def test_the_response_is_encoded_if_the_data_holds_it():
    data = pd.DataFrame({"n": 1, "g": "a", "o": 1, "y": ["yes", None]})
    assert_array_equal(encode_with_response(SCHEMA, data)[1], [1, np.nan])
    assert encode_with_response(SCHEMA, data.drop(columns="y"))[1] is None


def test_codes_turn_back_into_labels(read):
    classes = SCHEMA.decode_response([1, -1, np.nan, 0], pd.Index(list("wxyz")))
    assert classes.dropna().to_dict() == {"w": "yes", "z": "no"}
    assert SCHEMA.predictors[2].decode([1]).cat.ordered
    times = pd.Series(pd.to_datetime(["2021-03-04 05:06:07", None], utc=True))
    training = read({"t": times}, keep_missing=True)
    assert training.schema.predictors[0].decode(training.x[0]).tolist() == times.tolist()


def test_a_schema_pickles():
    assert pickle.loads(pickle.dumps(SCHEMA)) == SCHEMA
    assert SCHEMA.n_levels.tolist() == [0, 4, 0]


@pytest.mark.parametrize(
    "change",
    [
        {"name": None},
        {"name": "g"},
        {"kind": ["number"]},
        {"kind": "factor"},
        {"levels": ["a"]},
        {"kind": "factor", "levels": ["a", "a"]},
        {"kind": "factor", "levels": [float("nan")]},
        {"kind": "factor", "levels": list(range(1025))},
        {"extra": 1},
        {"expression": 1},
        {"expression": "system('ls')"},
        {"expression": "df$a"},
        {"expression": "a - mean(a)"},
        {"expression": "scale(a)"},
        {"expression": "cut(a, 3)"},
        {"expression": "-" * 5000 + "a"},
        {"expression": "a %in% c(" + "1:99999, " * 5000 + "1)"},
        {"expression": "-a" * 5000},
    ],
)
def test_a_damaged_variable_is_refused(change):
    state = SCHEMA.to_json()
    state["predictors"][0] |= change
    with pytest.raises(ValueError, match=r"variable|name|formula|training rows"):
        Schema.from_json(state)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a(~", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from([*Variable.__dataclass_fields__, *SCHEMA.to_json()]), JSON)
def test_any_damage_gives_a_ValueError_or_a_sound_schema(key, value):
    state = SCHEMA.to_json()
    (state if key in state else state["predictors"][1])[key] = value
    try:
        schema = Schema.from_json(state)
    except ValueError:
        return
    assert Schema.from_json(schema.to_json()) == schema
