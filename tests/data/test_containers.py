"""Data as people hold it gives the same arrays, or an error that names the cause."""

import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from pyrandomforest.data import factor, na_omit, na_roughfix

TABLE = {
    "n": [1.5, 2.0, None, -4.0],
    "i": [3, None, 1, 2],
    "ok": [True, False, None, True],
    "g": ["c", "B", "a", None],
    "day": [
        datetime.date(1970, 1, 3),
        None,
        datetime.date(1969, 12, 31),
        datetime.date(1971, 1, 1),
    ],
}
EXPECTED = [
    [1.5, 2, np.nan, -4],
    [3, np.nan, 1, 2],
    [1, 0, np.nan, 1],
    [3, 2, 1, np.nan],
    [2, np.nan, -1, 365],
]
FRAME = pd.DataFrame(TABLE)
TABLES = {
    "dict": TABLE,
    "dict of Series": dict(FRAME.set_axis(list("wxyz")).items()),
    "list of dicts": [
        dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)
    ],
    "frame": FRAME,
    "objects": pd.DataFrame(TABLE, dtype=object),
    "nullable": FRAME.convert_dtypes(),
    "Arrow types": pa.table(TABLE).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow table": pa.table(TABLE),
    "categorical": FRAME.assign(g=pd.Categorical(TABLE["g"], ["a", "B", "c"])),
    "narrow": FRAME.astype({"n": "float32", "i": "UInt8", "day": "datetime64[s]"}),
    "sparse": FRAME.astype({"n": "Sparse[float]"}),
    "repeated labels": FRAME.set_axis([7, 7, 1, 1]),
    "MultiIndex": FRAME.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]])),
    "records": FRAME.to_records(index=False),
    "polars": pl.DataFrame(TABLE),
    "polars Enum": pl.DataFrame(TABLE).cast({"g": pl.Enum(["a", "B", "c"])}),
    "polars Enum as Arrow": pl.DataFrame(TABLE).cast({"g": pl.Enum(["a", "B", "c"])}).to_arrow(),
    "polars Categorical as Arrow": pl.DataFrame(TABLE).cast({"g": pl.Categorical}).to_arrow(),
    "polars Categorical": pl.DataFrame(TABLE).cast({"g": pl.Categorical, "day": pl.Datetime}),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_container_gives_the_same_arrays(read, table):
    reference = read(FRAME, keep_missing=True).schema
    for training in read(table, keep_missing=True), read("~ .", table, keep_missing=True):
        assert_array_equal(training.x, EXPECTED)
        assert training.schema.predictors == reference.predictors
    assert_array_equal(reference.encode(table).x, EXPECTED)
    assert read(table, na_action=na_omit).x.T.tolist() == [[1.5, 3, 1, 3, 2]]
    assert_array_equal(read(table, na_action=na_roughfix).x[:, 2], [1.5, 1, 1, 1, -1])
    assert_array_equal(read(na_roughfix(table)).x, read(table, na_action=na_roughfix).x)


MATRIX = np.arange(12.0).reshape(4, 3)
ARRAYS = {
    "C": MATRIX,
    "Fortran": np.asfortranarray(MATRIX),
    "strided": np.repeat(MATRIX, 2, axis=1)[:, ::2],
    "read-only": np.broadcast_to(MATRIX, MATRIX.shape),
    "big-endian": MATRIX.astype(">f8"),
    **{kind: MATRIX.astype(kind) for kind in ["float16", "float32", "int64", "uint8", "object"]},
    "masked": np.ma.array(MATRIX),
    "sparse": sparse.csr_array(MATRIX),
    "lists": MATRIX.tolist(),
    "rows": tuple(MATRIX),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_every_array_gives_a_fresh_C_ordered_copy(read, array):
    training = read(array, MATRIX[:, 0])
    assert training.schema.names == [0, 1, 2]
    for x in training.x, training.schema.encode(array).x:
        assert_array_equal(x, MATRIX.T)
        assert x.dtype == np.float64
        assert x.flags.c_contiguous
        assert x.flags.writeable
        assert not isinstance(array, np.ndarray) or not np.shares_memory(x, array)
    assert not np.shares_memory(training.y, MATRIX)


@pytest.mark.parametrize("dtype", [int, float, object])
def test_masked_values_are_missing(read, dtype):
    masked = np.ma.masked_equal(MATRIX.astype(dtype), 4)
    assert read(masked, na_action=na_omit).index.tolist() == [0, 2, 3]
    assert read(MATRIX, masked[:, 1], na_action=na_omit).index.tolist() == [0, 2, 3]
    assert read({"a": masked[:, 1]}, na_action=na_omit).index.tolist() == [0, 2, 3]


def test_the_data_of_the_caller_is_not_changed(read):
    data = FRAME.copy()
    read("~ . + scale(n)", data, na_action=na_roughfix).x[:] = 0
    na_roughfix(data)
    pd.testing.assert_frame_equal(data, FRAME)


def test_vectors_and_one_column_tables_stand_for_each_other(read, df):
    training = read(df.a, df[["y"]])
    assert (training.schema.names, training.schema.response.name) == (["a"], "y")
    assert read([1, 2, 3], ["b", "a", "b"]).y.tolist() == [1, 0, 1]
    assert read([1, 2], pl.Series("v", [3, 4])).schema.response.name == "v"
    with pytest.raises(ValueError, match="y must be one column, but it has 2"):
        read(df.a, df[["y", "b"]])


def test_column_names_become_plain_values(read):
    columns = pd.MultiIndex.from_tuples([("a", "mean"), ("a", "max"), ("b", "")])
    frame = pd.DataFrame(MATRIX, columns=columns)
    assert read(frame).schema.names == ["a.mean", "a.max", "b"]
    assert read("b ~ a.max", frame).schema.encode(frame).x.tolist() == [[1, 4, 7, 10]]
    odd = pd.DataFrame(MATRIX, columns=[np.int64(3), 0.5, pd.Timestamp("2020-01-01")])
    assert read(odd).schema.names == [3, 0.5, "2020-01-01"]


def test_times_are_days_whatever_their_resolution_or_zone(read):
    times = pd.Series(pd.to_datetime(["2021-03-04 05:06:07", "1960-01-01 18:00:00"]))
    days = [18690 + 18367 / 86400, -3652.25]
    schema = read({"t": times}).schema
    forms = [times.dt.as_unit(unit) for unit in ["s", "ms", "us", "ns"]]
    forms += [times.dt.tz_localize("UTC"), times.astype(object), times.dt.to_period("s")]
    for form in forms:
        assert schema.encode({"t": form}).x[0].tolist() == days
    tokyo = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for form in (
        tokyo,
        tokyo.astype(object),
        pl.Series(tokyo),
        tokyo.convert_dtypes(dtype_backend="pyarrow"),
    ):
        assert read({"t": form}).x[0].tolist() == days
    with pytest.raises(ValueError, match="time zone Asia/Tokyo at the fit"):
        read({"t": tokyo}).schema.encode({"t": times})
    with pytest.raises(ValueError, match="held dates at the fit, but now holds numbers"):
        schema.encode({"t": days})


def test_durations_and_times_of_day_are_days(read):
    spans = pd.Series(pd.to_timedelta(["6h", "12h"]))
    for form in spans, spans.astype(object), [datetime.time(6), datetime.time(12)]:
        assert read({"t": form}).x.tolist() == [[0.25, 0.5]]


def test_object_columns_are_read_by_what_they_hold(read):
    class Colour(enum.StrEnum):
        RED = "red"

    assert read({"v": [1, 2.5, Decimal("0.25"), True]}).x.tolist() == [[1, 2.5, 0.25, 1]]
    levels = read({"v": ["a", 3.0, b"b", Colour.RED, "3"]}).schema.predictors[0].levels
    assert levels == ("3", "a", "b", "red")
    for cell in [1, 2], (1, 2), {"a": 1}, 1j:
        with pytest.raises(TypeError, match="Column 'v' holds"):
            read(pd.DataFrame({"v": [cell, cell]}))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object])
def test_large_integers_are_never_merged_silently(read, dtype):
    ids = pd.Series([2**60 + 1, 2**60], dtype=dtype)
    with pytest.raises(ValueError, match=r"'id' holds integers beyond 2\*\*53"):
        read({"id": ids})
    assert read({"id": ids * 0 + [2**60, 2**61]}).x.tolist() == [[2.0**60, 2.0**61]]
    for schema in read({"id": factor(ids)}).schema, read("~ factor(id)", {"id": ids}).schema:
        assert schema.predictors[0].levels == (2**60, 2**60 + 1)
        assert schema.encode(pd.DataFrame({"id": ids, "x": 0.5})).x.tolist() == [[2, 1]]


def test_text_levels_are_in_the_English_order_of_R(read):
    levels = ("", "_a", "1", "a", "a b", "a1", "Ab", "B", "é", "Z")
    training = read({"g": levels[::-1], "f": factor(levels)})
    assert training.schema.predictors[0].levels == levels
    assert training.text_columns == ("g",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2", "?", "1"], r"stray marks: 'v' \('\?'\)"),
        ([1.5, 2.5, "?"], "stray marks"),
        (["0", "0", "0", " "], "stray marks"),
        (["1.5", "2", "n/a", "#DIV/0!"], "stray marks"),
        ([*map(str, range(40)), "1O"], r"stray marks: 'v' \('1O'\)"),
        ([*map(str, range(4999)), "?"], "stray marks"),
        (["1,5", "2", "2,25"], r"decimal comma.*'v' \('1,5'\)"),
        (["1,200.50", "13.25", "?"], "thousands separator"),
        ([f"${i}.50" for i in range(8)], "unit"),
        ([f"{i}%" for i in range(8)], "unit"),
        ([f"{i}.5" for i in range(8)], "Numbers stored as text"),
        (list(map(str, range(60))), "Numbers stored as text"),
        (pd.date_range("2020", periods=6).strftime("%d/%m/%Y"), "pd.to_datetime"),
        ([f"id{i}" for i in range(54)], r"identifier: 'v' \(54 distinct"),
        (["male", "male ", "female"], r"only by spaces: 'v' \('male' and 'male '\)"),
    ],
)
def test_misread_text_is_named_as_what_it_is_unless_made_a_factor(read, values, message):
    with pytest.raises(ValueError, match=message):
        read({"v": values})
    with pytest.raises(ValueError, match=message):
        read("v ~ a", {"v": values, "a": 1})
    assert read("~ ordered(v)", {"v": values}).schema.predictors[0].kind == "ordered"


@pytest.mark.parametrize(
    "form",
    [
        *("%d %b %Y", "%b %d, %Y", "%B %dth, %Y", "%d%b%Y", "%d %b %y", "%b %d %y", "%Y %b %d"),
        *("%d-%B-%Y", "%a, %d %b %Y %H:%M:%S", "%A, %B %d, %Y", "%a %b %d %H:%M:%S %Y"),
        *("%d. März %Y", "%d de enero de %Y", "%d. %m. %Y", "%Y年%m月%d日"),
    ],
)
def test_dates_are_known_however_they_are_written(read, form):
    with pytest.raises(ValueError, match="Dates stored as text: 'v'"):
        read({"v": pd.date_range("2024-01-04", periods=8).strftime(form)})


@pytest.mark.parametrize(
    "values",
    [
        *(["0", "1"], ["2", "4", "more"], ["+", "-"], ["a", "?", ""]),
        [f"id{i}" for i in range(53)],
        [f"Class {year}" for year in range(2010, 2018)],
        [f"{age} to {age + 9}" for age in range(10, 90, 10)],
        [f"{count} marks {count}" for count in range(8)],
    ],
)
def test_text_that_may_be_categories_is_a_factor(read, values):
    assert read({"v": values}).schema.n_levels.tolist() == [len(values)]


def test_very_many_text_levels_are_in_order_too():
    words = [f"w{i:04}" for i in range(2000)]
    assert factor(words[::-1]).categories.tolist() == words


def test_all_identifiers_are_refused_in_one_message(read):
    ids = [f"id{i}" for i in range(60)]
    with pytest.raises(ValueError, match=r"identifier: 'Name' .*, 'Ticket' .*, 'Cabin' "):
        read({"Name": ids, "Age": range(60), "Ticket": ids, "Cabin": ids})


def test_levels_and_classes_have_a_limit(read):
    assert read({"g": factor(range(1024))}).schema.n_levels.tolist() == [1024]
    with pytest.raises(ValueError, match="'g' has 1,025 levels"):
        read({"g": factor(range(1025))})
    with pytest.raises(ValueError, match="1,025 classes"):
        read(range(1025), factor(range(1025)))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (3, "x must be a table"),
        (None, "needs a formula and data, or predictors x"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (pl.LazyFrame({"a": [1]}), r"\.collect\(\)"),
        ({"a": [1, 2], "b": [1]}, "'b' of x has 1 values, but another has 2"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame({"a": []}), "no rows"),
        (pd.DataFrame(index=[1]), "no columns"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "duplicated column name"),
        (sparse.csr_array((10**6, 10**7)), "GB"),
    ],
)
def test_what_is_not_a_table_is_refused(read, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(x)
