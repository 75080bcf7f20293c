"""Row labels of every type are stored, come back, and bring no others with them."""

import datetime
import decimal
import json
import pickle
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pyrandomforest import gbm, load, randomForest, save, tree
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import InvalidState, State
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def arrow(values, kind):
    return pd.Index(pd.arrays.ArrowExtensionArray(pa.array([*values, None] * 10, kind)))


DAYS = pd.DatetimeIndex(np.datetime64("2024-03-20", "s") + 86_400 * np.arange(20))
PARIS = DAYS.tz_localize("Europe/Paris")
EXACT = {
    "range": pd.RangeIndex(100, 40, -3, name="id"),
    "repeated": pd.Index([7, 8] * 10, dtype="int16"),
    "float": pd.Index([0.1, np.nan] * 10),
    "text": pd.Index(["é\0", None, "", "\ud7ff"] * 5),
    "arrow text": arrow(["a"], pa.string()),
    "python text": pd.Index(["a", None] * 10, dtype="string[python]"),
    "nullable": pd.Index([2**60 + 1, None] * 10, dtype="Int64"),
    "nullable truth": pd.Index([True, None] * 10, dtype="boolean"),
    "objects": pd.Index(
        [1, "1", (1, "a"), None, 2**70, b"x", decimal.Decimal("1.10"), uuid.UUID(int=5)] * 2
        + [datetime.date(2020, 1, 2), datetime.time(3, 4), pd.Timedelta(5), pd.Timestamp(7)]
    ),
    "dates": DAYS,
    "zoned": PARIS,
    "utc": DAYS.tz_localize("UTC"),
    "offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    "periods": pd.period_range("2020-01", periods=20, freq="M"),
    "durations": DAYS - DAYS[0],
    "bins": pd.CategoricalIndex(pd.cut(range(20), 3)),
    "multi": pd.MultiIndex.from_product([["a", "b"], DAYS[:10]], names=["key", 0]),
    "nested": pd.MultiIndex.from_arrays([pd.cut(PARIS.as_unit("ns"), 2), range(20)]),
    **{
        f"arrow {kind}": arrow([value], kind)
        for value, kinds in [
            (1, [pa.int64(), pa.uint8(), pa.float32(), pa.date32(), pa.time32("s")]),
            (10**12 + 1, [pa.duration("ns"), pa.duration("s"), pa.timestamp("ns")]),
            (-4 * 10**9, [pa.timestamp("s", "Europe/Paris"), pa.timestamp("ms", "+05:30")]),
            (86_400_000, [pa.date64(), pa.time64("us"), pa.timestamp("us", "UTC")]),
            (b"ab", [pa.binary(), pa.large_binary(), pa.large_string()]),
            (True, [pa.bool_()]),
        ]
        for kind in kinds
    },
}
TWINS = pd.CategoricalIndex([1j, "1j"] * 10)
# These come back in another type: the index, and its first label then.
CONVERTED = {
    "zoneinfo": (DAYS.tz_localize(zoneinfo.ZoneInfo("Asia/Tokyo")), DAYS[0].tz_localize("+09:00")),
    "complex": (pd.Index([1j] * 20), "1j"),
    "categories with one text": (TWINS, "1j"),
    "sparse": (pd.Index(pd.arrays.SparseArray([3, 0] * 10)), 3),
    "numpy durations": (pd.Index([np.timedelta64(1, "D"), "a"] * 10, dtype=object), "1 days"),
    "python durations": (pd.Index([datetime.timedelta(1), "a"] * 10), pd.Timedelta(days=1)),
    "arrow decimal": (arrow([decimal.Decimal("1.5")], pa.decimal128(4, 1)), 1.5),
    "arrow dictionary": (arrow(["a"], pa.dictionary(pa.int8(), pa.string())), "a"),
    "arrow fixed bytes": (arrow([b"ab"], pa.binary(2)), b"ab"),
    "arrow list": (arrow([[1]], pa.list_(pa.int8())), "[1]"),
    "arrow struct": (arrow([{"a": 1}], pa.struct({"a": pa.int8()})), "{'a': 1}"),
}
if not pd.__version__.startswith("2."):  # pandas 2 cannot use the zones of dateutil 4.
    CONVERTED["dateutil"] = DAYS.tz_localize("dateutil/Europe/Paris"), PARIS[0]


def reloaded(labels, folder):
    save(randomForest("y ~ a", mixed_table(20, 1).set_axis(labels), ntree=2), folder / "model")
    return load(folder / "model").predicted.index


@pytest.mark.parametrize("name", EXACT)
def test_row_labels_come_back_as_they_were(name, tmp_path):
    pd.testing.assert_index_equal(reloaded(EXACT[name], tmp_path), EXACT[name], exact=True)


@pytest.mark.parametrize("name", CONVERTED)
def test_row_labels_of_any_other_type_come_back_as_their_values_or_text(name, tmp_path):
    labels, first = CONVERTED[name]
    assert reloaded(labels, tmp_path)[0] == first


PEOPLE = pd.Index([f"passed {k}" for k in range(60)] + ["secret"])


@pytest.mark.parametrize("fit", [randomForest, tree, gbm])
@pytest.mark.parametrize(
    "labels",
    [
        pd.CategoricalIndex(PEOPLE),
        pd.MultiIndex.from_arrays([PEOPLE, range(61)]),
        pd.MultiIndex.from_arrays([pd.Categorical(PEOPLE), range(61)]),
        pd.Index(pd.arrays.ArrowExtensionArray(pa.array(list(PEOPLE)).dictionary_encode())),
    ],
    ids=["categorical", "multi", "categorical level", "arrow dictionary"],
)
def test_the_labels_of_rows_never_passed_are_not_stored(fit, labels, tmp_path):
    model = fit("y ~ a", data=mixed_table(61, 1).set_axis(labels).iloc[:60])
    save(model, tmp_path / "model")
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert b"passed 59" in content
        assert b"secret" not in content


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("range", {"step": 0}, "rows is damaged: Step must not be zero"),
        ("range", {"names": []}, "their names differ in number"),
        ("periods", {"freq": "?"}, "rows is damaged: Invalid frequency"),
        ("zoned", {"zone": "Mars/Olympus"}, "time zone 'Mars/Olympus' is unknown"),
        ("bins", {"count": 2}, "rows.values is out of range"),
        ("objects", {"labels": [{"code": "1"}]}, "a label has an unknown type"),
        ("objects", {"labels": [1]}, "labels and rows differ in number"),
    ],
)
def test_damaged_row_labels_are_refused_with_the_cause(name, change, cause):
    state = State()
    put_index(state, "rows", EXACT[name])
    header = json.loads(json.dumps(state.header))
    header["rows"] |= change
    with pytest.raises(InvalidState, match=cause):
        get_index(State(header, state.arrays), "rows", 20)
