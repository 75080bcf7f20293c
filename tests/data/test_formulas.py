"""Which columns a formula gives. Lists, names and values are R's wherever R accepts the formula."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest.data import (
    caller_scope,
    encode_training_rows,
    encode_with_response,
    load_dataset,
    na_omit,
    na_roughfix,
)

TERMS = {
    "y ~ .": "abc",
    "y ~ c + a": "ca",
    "y ~ c + .": "cab",
    "y ~ . - a": "bc",
    "y ~ . - a - b": "c",
    "y ~ . - (a + b)": "c",
    "y ~ . + -a": "bc",
    "y ~ . - a + a": "bca",
    "y ~ . - y": "abc",
    "y ~ . - a:b": "abc",
    "y ~ a + a + b": "ab",
    "y ~ b + a + b": "ba",
    "y ~ a:b": "ab",
    "y ~ a*b": "ab",
    "y ~ a/b": "ab",
    "y ~ b:a": "ba",
    "y ~ b %in% a": "ba",
    "y ~ a*b - a": "ba",
    "y ~ a:b + c": "cab",
    "y ~ a:b:c + c:b": "bca",
    "y ~ (a + b + c)^2": "abc",
    "y ~ (a + b + c)**2": "abc",
    "y ~ .^2": "abc",
    "y ~ .*.": "abc",
    "y ~ a^2": "a",
    "y ~ a + b - 1": "ab",
    "y ~ 0 + a + b": "ab",
    "y ~ -1 + a +\n  b  # comment": "ab",
    "~ .": "yabc",
    "~ . - y": "abc",
    "log(y) ~ .": "abc",
    "y > 5 ~ .": "abc",
    "factor(y) ~ a + b": "ab",
    "factor(y > 5, levels = c(TRUE, FALSE)) ~ .": "abc",
    "y/a ~ .": "bc",
    "y - a ~ .": "bc",
    "y + a ~ .": "bc",
    "I(y/a) ~ .": "bc",
    "df$y ~ .": "abc",
    "as.factor(df$y) ~ .": "abc",
    "df[, 1] ~ .": "abc",
    'df[, "y"] ~ .': "abc",
    'df[["y"]] ~ .': "abc",
    "df['y'] ~ .": "abc",
    "df.y ~ .": "abc",
    "log(y) ~ y + a": "ya",
}


@pytest.mark.parametrize(("formula", "columns"), TERMS.items())
def test_terms_give_the_columns_in_the_order_of_R(read, df, formula, columns):
    training = read(formula, df, scope={"df": df})
    assert training.schema.names == list(columns)
    assert_array_equal(training.x, df[list(columns)].T)
    assert (training.y is None) == formula.startswith("~")


EXPRESSIONS = [
    ("log(b)", "log(b)", [math.log(b) for b in [2, 4, 1, 8, 5, 7]]),
    ("np.log(b)", "np.log(b)", [math.log(b) for b in [2, 4, 1, 8, 5, 7]]),
    ("I(a^2)", "I(a^2)", [1, 64, 9, 36, 100, 4]),
    ("I(a ** 2)", "I(a^2)", [1, 64, 9, 36, 100, 4]),
    ("I(a / b)", "I(a/b)", [0.5, 2, 3, 0.75, 2, 2 / 7]),
    ("I(a*b+1.50)", "I(a * b + 1.5)", [3.5, 33.5, 4.5, 49.5, 51.5, 15.5]),
    ("I(a^k)", "I(a^k)", [1, 512, 27, 216, 1000, 8]),
    ("I(minus^c)", "I(minus^c)", [1, -2, 4, -8, 16, -32]),
    ("ifelse(a>5,1,0)", "ifelse(a > 5, 1, 0)", [0, 1, 0, 1, 1, 0]),
    ("I(a - mean(a))", "I(a - mean(a))", [-4, 3, -2, 1, 5, -3]),
    ("scale(a)", "scale(a)", np.array([-4, 3, -2, 1, 5, -3]) / math.sqrt(64 / 5)),
    ("I(a / sd(a))", "I(a/sd(a))", np.array([1, 8, 3, 6, 10, 2]) / math.sqrt(64 / 5)),
    ("cut(a, 3)", "cut(a, 3)", [1, 3, 1, 2, 3, 1]),
    ("cut(a, c(0,5,10))", "cut(a, c(0, 5, 10))", [1, 2, 1, 2, 2, 1]),
    ("cut(a, edges)", "cut(a, edges)", [1, 4, 2, 3, 5, 1]),
    ("factor(c %% 3)", "factor(c%%3)", [1, 2, 3, 1, 2, 3]),
    ("as.numeric(factor(a))", "as.numeric(factor(a))", [1, 5, 3, 4, 6, 2]),
    ("factor(a>5, labels=c('n','y'))", 'factor(a > 5, labels = c("n", "y"))', [1, 2, 1, 2, 2, 1]),
    ("I(ordered(a) > 3)", "I(ordered(a) > 3)", [0, 1, 0, 1, 1, 0]),
    ("I(a %in% 1:3)", "I(a %in% 1:3)", [1, 0, 1, 0, 0, 1]),
    ("round(a/40, 2)", "round(a/40, 2)", [0.03, 0.2, 0.07, 0.15, 0.25, 0.05]),
]


@pytest.mark.parametrize(("term", "name", "values"), EXPRESSIONS)
def test_an_expression_is_one_column_whatever_rows_are_beside_it(read, df, term, name, values):
    scope = {"k": 3, "minus": -2, "edges": [0, 2, 4, 6, 8, 10], "a": np.ones(6), "b": np.ones(6)}
    training = read(f"y ~ {term}", df, scope=scope)
    assert training.schema.names == [name]
    assert_array_equal(training.x[0], values)
    for row in range(6):
        assert training.schema.encode(df.iloc[[row]]).x[0, 0] == values[row]


def test_a_missing_label_is_in_a_set_that_lists_na(read):
    table = pd.DataFrame({"y": [1.0, 2, 3, 4], "g": ["a", None, "b", "a"]})
    training = read('y ~ I(g %in% c(NA, "a", "a"))', table)
    assert_array_equal(training.x[0], [1, 1, 0, 1])  # As in R.
    assert_array_equal(training.schema.encode(table).x, training.x)


REFUSED = {
    "y ~ . - nope": "no column 'nope'",
    "y ~ . - z": "no column 'z'",
    "y ~ . - df$a": "write - a",
    "y ~ . - c(a, b)": "write - a - b",
    "y ~ 1": "no predictors",
    "y ~ 0": "no predictors",
    "y ~ -a": "no predictors",
    "y ~ a + 2": "2 is not a term",
    'y ~ "a"': '"a" is not a term',
    "y ~ 2*a": "not a term",
    "y ~ a^0.5": r"write I\(a\^0.5\)",
    "y ~ poly(a, 2)": r"a \+ I\(a\^2\)",
    "y ~ a + poly(a, 2)": r"a \+ I\(a\^2\)",
    "y ~ a + log(a - 5)": r"'log\(a - 5\)' \(3 row.*\)",
    "y ~ scale(a, 1e308)": "too large to square",
    "y ~ log(c)": r"infinite values in 'log\(c\)'",
    "cbind(y, a) ~ .": "one response only",
    "y ~ y + a": "both sides",
    "y ~ a + df$y": "both sides",
    "log(y) ~ a + log(y)": "both sides",
    "y ~ a + aa": "no column 'aa'. Did you mean 'a'",
    "nope ~ .": "no column 'nope'",
    "y ~ a + t": "no column 't'",
    "y ~ a + short": "2 values for 6 rows",
    "y ~ a + k": "one value",
    "y ~ log(a) + other$a": "two different columns called 'a'",
    "y ~ a + other$a": "two different columns called 'a'",
    "y ~ df[, 0]": "count from 1",
    "y ~ df[1:3, 2]": "not one whole column",
    "y ~ log(factor(a))": r"log\(factor\(a\)\): it needs numbers",
    "y ~ log(a, bas = 2)": "'bas' is unknown",
    "y ~ ifelse(a > 1)": "too few",
    "y ~ np.std(a)": "cannot call 'np.std'",
    "y ~ t(a)": "cannot call 't'",
    "y ~ __import__('os')": "cannot call",
    "y ~ I(a > 1 and b > 1)": "Write &",
    "y ~ my var": "backticks",
    "y ~ `a": "not closed",
    "y ~ a +": "ends too soon",
    "y ~ a ~ b": "unexpected '~'",
    "y": "not a formula",
    "y ~ " + "(" * 51 + "a" + ")" * 51: "nested more than 50",
    "y ~ I(a" + "*a" * 5000 + ")": "nested more than 50",
    "y ~ a" + " " * 1_000_000: "limit is 1,000,000",
    "y ~ " + "*".join(f"log(a + {i})" for i in range(40)): "join the variables with",
    "y ~ I(a %in% 1:1e9)": "between 1 and 100,000",
}


@pytest.mark.parametrize(("formula", "message"), REFUSED.items(), ids=[f[:30] for f in REFUSED])
def test_a_refusal_names_its_cause(read, df, formula, message):
    scope = {"df": df, "other": df + 1, "t": print, "short": [1, 2], "z": df.a, "k": 2}
    with pytest.raises(ValueError, match=message):
        read(formula, df, scope=scope)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("price;size\n1;2", "sep=';'"),
        ("price\tsize\n1\t2", r"sep='\\t'"),
        ("size, price\n1, 2", r"It has ' price'\. Trim"),
        ("Sales in May,\nprice,size\n1,2", r"'Sales in May', 'Unnamed: 1'.*skiprows"),
        ("price in $,size\n1,2", "backticks"),
    ],
)
def test_a_misread_header_is_named(read, text, remedy):
    with pytest.raises(ValueError, match=f"no column 'price'.*{remedy}"):
        read("price ~ .", pd.read_csv(io.StringIO(text)))


def test_the_deepest_formula_allowed_can_be_stored(read, df):
    term = "as.numeric(factor(" * 24 + "a - k" + "))" * 24
    assert_array_equal(read(f"y ~ {term}", df, scope={"k": -1}).x[0], [1, 5, 3, 4, 6, 2])


def test_an_offset_is_refused(read, df):
    with pytest.raises(ValueError, match=r"offset\(b\).*subtract it from the response"):
        read("y ~ a + offset(b)", df)


def test_the_left_side_is_arithmetic(read, df):
    assert_array_equal(read("y - a ~ .", df).y, df.y - df.a)
    assert read("y > 5 ~ .", df).schema.classes == ()
    assert read("factor(y > 5) ~ .", df).schema.classes == (False, True)
    assert read("ordered(c) ~ .", df).schema.response.kind == "ordered"
    training = read("factor(y, levels = c(1, 0)) ~ .", df.assign(y=[0, 1] * 3))
    assert training.schema.classes == (1, 0)
    assert training.y.tolist() == [1, 0] * 3
    assert read("log(y) ~ .", df.assign(log=1)).schema.names == ["a", "b", "c", "log"]


def test_a_stored_response_is_computed_on_new_data(read, df):
    schema = read("I(y - mean(y)) ~ a", df).schema
    assert_array_equal(encode_with_response(schema, df[:2])[1], df.y[:2] - 30.5 / 6)
    assert encode_with_response(schema, df[["a"]])[1] is None


def test_any_column_name_works(read):
    names = [
        "größe",
        "C",
        "I",
        "my var",
        "1st",
        "a-b",
        "in",
        2020,
        "a`b\\",
        "log(y)",
        "",
        "NA",
        ".",
    ]
    data = pd.DataFrame(np.eye(14), columns=["my y", *names])
    assert read("`my y` ~ .", data).schema.names == names
    assert read("`my y` ~ .^2 - .:. + .", data).schema.names == names
    assert read("`my y` ~ . - `my var`", data).schema.names == [n for n in names if n != "my var"]
    chosen = read("`my y` ~ in + größe + C + `2020` + Q('1st') + I(`a\\`b\\\\` + I)", data)
    assert chosen.schema.names == ["in", "größe", "C", 2020, "1st", "I(`a\\`b\\\\` + I)"]
    assert_array_equal(chosen.schema.encode(data).x, chosen.x)
    with pytest.raises(ValueError, match="in backticks: `a-b`"):
        read("`my y` ~ a-b", data)


def test_dots_and_the_keywords_of_Python_are_ordinary_names(read):
    iris = load_dataset("iris")
    assert read("Species ~ Sepal.Length + Petal.Width", iris).x[:, 0].tolist() == [5.1, 0.2]
    data = pd.DataFrame(np.eye(4), columns=["class", "lambda", "from", "is"])
    assert read("class ~ lambda + from + is", data).schema.names == ["lambda", "from", "is"]


def test_a_duplicated_name_is_refused_only_if_it_is_used(read, df):
    data = df.set_axis(["y", "a", "a", "c"], axis=1)
    with pytest.raises(ValueError, match="duplicated column name: 'a'"):
        read("y ~ .", data)
    assert read("y ~ c", data).schema.names == ["c"]


def test_a_vector_from_the_scope_is_demanded_of_new_data(read, df):
    training = read("y ~ a + z", df, subset=[1, 0], scope={"z": [9, 8, 7, 6, 5, 4]})
    assert training.x.tolist() == [[8, 1], [8, 9]]
    with pytest.raises(ValueError, match="lacks the column 'z'"):
        training.schema.encode(df)


@pytest.mark.parametrize("with_data", [True, False])
def test_dollar_terms_predict_from_the_new_data(read, df, with_data):
    training = read("df$y ~ df$a", df if with_data else None, scope={"df": df})
    assert training.schema.names == ["df$a"]
    assert training.schema.encode({"a": [4, 5]}).x.tolist() == [[4, 5]]


def test_a_dot_needs_data(read, df):
    with pytest.raises(ValueError, match="no 'data' argument"):
        read("df$y ~ .", scope={"df": df})


def test_the_scope_is_that_of_the_caller_even_in_a_comprehension():
    k = 7
    (scope,) = [{**caller_scope()} for j in [1]]
    assert (scope["k"], scope["j"], scope["np"]) == (k, 1, np)


def test_twenty_thousand_columns(read):
    names = [f"v{i}" for i in range(20_000)]
    data = pd.DataFrame(np.ones((2, 20_001)), columns=["y", *names])
    for right in ".", ".^2", " + ".join(names):
        assert read(f"y ~ {right}", data).schema.names == names


def test_interactions_with_a_wide_dot_keep_the_order_of_R(read):
    data = pd.DataFrame(np.eye(11), columns=["y", *"abcdefghij"])
    assert read("y ~ .:(j + c) - j - c", data).schema.names == list("ajcbdefghi")


def test_a_removed_column_counts_only_under_na_omit(read, df):
    df.loc[1, "a"] = np.nan
    training = read("y ~ . - a", df)
    assert len(training.index) == 6
    assert_array_equal(training.schema.encode(df[["c", "b"]]).x, training.x)
    with pytest.warns(UserWarning, match=r"'a' \(1 row.*\)"):
        assert 1 not in read("y ~ . - a", df, na_action=na_omit).index
    assert len(read("y ~ b", df, na_action=na_omit).index) == 6


def test_expressions_learn_from_the_rows_that_remain(read, df):
    training = read("y ~ scale(a, scale = FALSE) + factor(c) + cut(b, 2)", df, subset=[0, 2, 5])
    assert training.x.tolist() == [[-1, 1, 0], [1, 2, 3], [1, 1, 2]]
    assert training.schema.predictors[2].levels == ("(0.994,4]", "(4,7.01]")
    assert training.schema.encode({"a": 5, "c": 2, "b": 99}).x.tolist() == [[3], [2], [2]]


@pytest.mark.parametrize("right", ["a + I(a^2)", "I(a^2)"])
def test_expressions_are_computed_from_filled_columns(read, df, right):
    df["a"] = [1, 2, 4, 9, None, None]
    training = read(f"y ~ {right}", df, na_action=na_roughfix)
    assert training.x[-1].tolist() == [1, 4, 16, 81, 9, 9]
    assert_array_equal(encode_training_rows(training.schema, df, training.positions), training.x)


@pytest.mark.parametrize("term", ["factor(c)", "as.numeric(factor(c))", "factor(c, labels='L')"])
def test_an_unseen_level_inside_an_expression_is_an_error(read, df, term):
    with pytest.raises(ValueError, match="holds 17, not among the training levels"):
        read(f"y ~ {term}", df).schema.encode({"c": 17})


@pytest.mark.parametrize(
    ("call", "cause"),
    [("quantile(a, 0.5)", "Add na.rm"), ("quantile(a, 0.5, na.rm = TRUE)", "only missing values")],
)
def test_a_quantile_of_missing_values_asks_for_na_rm_only_if_it_is_lacking(read, df, call, cause):
    with pytest.raises(ValueError, match=cause):
        read(f"y ~ I(b > {call})", df.assign(a=np.nan))
