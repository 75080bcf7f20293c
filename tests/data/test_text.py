"""Text: the order of its levels, its spellings, and its place beside dates and inside terms."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest.data import Schema, encode_with_response, factor

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
DAYS = pd.Series(pd.date_range("2020-05-29", periods=6))


@pytest.mark.parametrize(
    "in_r",
    [
        "<25|>65|25-34|35-44",
        "A|A-|A+",
        "Nord|Øst|Syd",
        "_z|<25|>65|25-34|a|A|a b|A-|a-c|A+|ab|Øst|Syd",
        "ae|AE|aé|áe|äe|āe|æ|Æ|oe|oé|œ|ss|SS|ß",
    ],
)
def test_levels_are_in_the_order_of_R_in_an_English_locale(in_r):
    levels = in_r.split("|")
    assert factor(levels[::-1]).categories.tolist() == levels


@pytest.mark.parametrize(
    ("pair", "shown"),
    [
        (["typical", "Typical"], "'typical' and 'Typical'"),
        ([">50K", ">50K."], "'>50K' and '>50K.'"),
        (["Oslo", "Oslo\u200b"], r"'Oslo' and 'Oslo\\u200b'"),
        (["no", "\uff4e\uff4f"], "'no' and '\uff4e\uff4f'"),
        ([DECOMPOSED, COMPOSED], r"'cafe\\u0301' and 'caf\\xe9'"),
    ],
)
def test_one_label_in_two_spellings_is_refused(read, df, pair, shown):
    table = df.assign(g=pair * 3)
    for formula in "y ~ g", "g ~ a", 'y ~ I(g == "typical")':
        with pytest.raises(ValueError, match=rf"'g' \({shown}\)"):
            read(formula, table)
    with pytest.raises(ValueError, match=rf"'strata' \({shown}\)"):
        read("y ~ a", table, strata="g")
    for formula in "y ~ g", "y ~ factor(g)", 'y ~ I(g == "other")':
        schema = read(formula, df.assign(g=[pair[1], "other"] * 3)).schema
        for unseen in "error", "missing":
            with pytest.raises(ValueError, match=f"g.* of newdata.*{shown}"):
                schema.encode(table, unseen=unseen)


def test_a_factor_may_differ_by_case_but_not_by_encoding(read, df):
    for formula, g in ("y ~ g", factor(["a", "A"] * 3)), ("y ~ factor(g)", ["a", "A"] * 3):
        assert read(formula, df.assign(g=g)).x.tolist() == [[1, 2] * 3]
    with pytest.raises(ValueError, match="accents are encoded: 'g'"):
        read("y ~ g", df.assign(g=factor([COMPOSED, DECOMPOSED] * 3)))


def test_factor_of_a_table_turns_only_its_text_into_factors(read, df):
    kept = pd.Categorical(list("zzzzyy"), list("zyx"))
    table = df.assign(g=[*"pqpqp", "b"], kept=kept, day=DAYS.dt.date, ok=[True, None] * 3)
    before, result = table.copy(), factor(table)
    assert table.equals(before)
    assert result.drop(columns="g").equals(table.drop(columns="g"))
    training = read("y ~ g", result[:5])
    assert (training.schema.predictors[0].levels, training.text_columns) == (("b", "p", "q"), ())
    with pytest.raises(ValueError, match=r"call factor\(table\) before splitting"):
        read("y ~ g", table[:5]).schema.encode(table)


def test_one_word_among_a_few_decimals_is_a_stray_mark(read):
    with pytest.raises(ValueError, match=r"stray marks: 'p' \('about 7'\)"):
        read({"p": ["about 7", *(f"{whole}.5" for whole in range(7))]})


def test_factor_of_a_table_hides_no_misread_column(read, df):
    with pytest.raises(ValueError, match="stray marks: 'p'"):
        read("y ~ .", factor(df.assign(p=["1", "2", "?"] * 2)))


@pytest.mark.parametrize(
    "day", [DAYS, DAYS.dt.date, DAYS.dt.tz_localize("Asia/Tokyo"), DAYS.astype(str)]
)
def test_dates_are_compared_with_text(read, df, day):
    table = df.assign(day=day)
    assert read("y ~ a", table, subset='day >= "2020-06-01"').index.tolist() == [3, 4, 5]
    formula = 'y ~ I("2020-05-31" > day) + I(day == "2020-06-01") + I(day %in% c("2020-05-30"))'
    training, expected = read(formula, table), [[1, 1, 0, 0, 0, 0], np.eye(6)[3], np.eye(6)[1]]
    assert_array_equal(training.x, expected)
    assert_array_equal(training.schema.encode(table).x, expected)


def test_an_ambiguous_date_is_refused(read, df):
    with pytest.raises(ValueError, match="write '01/06/2020' as \"2024-12-31\""):
        read("y ~ a", df.assign(day=DAYS), subset='day >= "01/06/2020"')


def test_the_last_date_of_the_calendar_is_read(read):
    days = [datetime.date(9999, 12, 31), datetime.date(1, 1, 1), None]
    expected = [[2932896, -719162, np.nan]]
    for column in days, np.array(days, "datetime64[s]"):
        assert_array_equal(read({"day": column}, keep_missing=True).x, expected)


def test_an_unused_column_of_128_bit_integers_is_ignored(read):
    table = pl.DataFrame({"a": [1.0, 2.0], "id": pl.Series([2**100, 1], dtype=pl.Int128)})
    assert read("~ a", table).x.tolist() == [[1, 2]]


@pytest.mark.parametrize("new", [["25", "3"], factor(["25", "3"]), [25, 3], factor([25, 3])])
@pytest.mark.parametrize("term", ["as.numeric(p)", "as.integer(p)"])
def test_a_term_fitted_on_text_reads_labels_and_not_codes(read, df, term, new):
    schema = read(f"y ~ {term}", df.assign(p=list("123456"))).schema
    assert Schema.from_json(schema.to_json()).encode({"p": new}).x.tolist() == [[25, 3]]


def test_a_term_fitted_on_numbers_reads_labels_and_not_codes(read, df):
    schema = read("as.numeric(y) ~ as.numeric(a)", df).schema
    encoded, y = encode_with_response(schema, {"a": factor([25, 3]), "y": factor([7, 9])})
    assert (encoded.x.tolist(), y.tolist()) == ([[25, 3]], [7, 9])


@pytest.mark.parametrize(
    ("term", "fitted", "new", "message"),
    [
        ("as.numeric(p)", range(6), factor(list("aabbcc")), "numbers .* categories"),
        ("log(p)", range(1, 7), DAYS, "numbers .* dates"),
        ("as.numeric(p)", DAYS, range(6), "dates .* numbers"),
        ("I(p > 1)", DAYS - DAYS[0], range(6), "durations .* numbers"),
        ("as.numeric(p)", DAYS, DAYS.dt.tz_localize("Asia/Tokyo"), "time zone"),
        ('I(p == "a")', list("aabbcc"), range(6), "text .* numbers"),
        ('I(p == "a")', factor(list("aabbcc")), range(6), "categories .* numbers"),
        ("as.Date(p)", DAYS.astype(str), range(6), "text .* numbers"),
    ],
)
def test_a_column_inside_a_term_may_not_change_its_kind(read, df, term, fitted, new, message):
    schema = Schema.from_json(read(f"y ~ {term}", df.assign(p=fitted)).schema.to_json())
    with pytest.raises(ValueError, match=f"Column 'p' of newdata .*{message}"):
        schema.encode(df.assign(p=new))


def test_a_count_of_rows_says_so_and_names_the_first(read, df):
    table = df.assign(a=[1, np.inf, 2, np.inf, 3, 4]).set_axis(list("uvwxyz"))
    with pytest.raises(
        ValueError, match=r"infinite values in 'a' \(2 rows, the first at index 'v'"
    ):
        read("y ~ a", table)
    with pytest.raises(ValueError, match=r"infinite values in 'a' \(1 row, at index 'x'\)"):
        read("y ~ a", table, subset=[2, 3, 4])
