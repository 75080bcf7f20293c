"""`save`, `load`, `pickle` and `copy`."""

import copy
import datetime
import decimal
import io
import json
import pickle
import re
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    combine,
    grow,
    load,
    predict,
    randomForest,
    save,
    set_seed,
)
from tests.forest.sameness import (
    KINDS,
    assert_same_forest,
    assert_same_value,
    forest_of,
    table_for,
)
from tests.trees.slow import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rf"


def reloaded(rf, path):
    save(rf, path)
    return load(path)


@pytest.mark.parametrize("random_state", [None, 1], ids=["R", "parallel"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_forest_comes_back_whole(kind, random_state, path):
    set_seed(1)
    rf = forest_of(kind, random_state=random_state)
    set_seed(None)
    loaded = reloaded(rf, path)
    assert_same_forest(loaded, rf)
    assert str(loaded) == str(rf)
    if kind in ("regression", "classification"):
        assert_same_value(predict(loaded, table_for(kind)), predict(rf, table_for(kind)), "predict")
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_forest_combined_from_different_rows_comes_back_whole(path):
    parts = [randomForest("y ~ .", mixed_table(80, k), ntree=3, importance=True) for k in (1, 2)]
    assert_same_forest(reloaded(combine(*parts), path), combine(*parts))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_the_training_rows(duplicate):
    rf = forest_of("regression", random_state=1)
    assert_same_forest(grow(duplicate(rf), 2), grow(rf, 2))


def test_predictors_stay_out_of_files_and_pickles_even_as_weights(path):
    table = mixed_table(80, 1).assign(a=lambda t: np.exp(t.a))
    rf = randomForest("y ~ .", table, table, ntree=3, weights=table.a, keep_forest=True)
    save(rf, path)
    for content in (path.read_bytes(), pickle.dumps(rf)):
        assert table.y.to_numpy().tobytes() in content
        assert not any(value.tobytes() in content for value in table.a.to_numpy())


DAYS = pd.DatetimeIndex(np.datetime64("2024-03-20", "s") + 86_400 * np.arange(20))
LABELS = {
    "range": pd.RangeIndex(100, 40, -3, name="id"),
    "repeated": pd.Index([7, 8] * 10, dtype="int16"),
    "float": pd.Index([0.1, np.nan] * 10),
    "text": pd.Index(["é\0", None, "", "\ud7ff"] * 5),
    "nullable": pd.Index([2**60 + 1, None] * 10, dtype="Int64"),
    "arrow": pd.Index([1, None] * 10, dtype="int64[pyarrow]"),
    "objects": pd.Index(
        [1, "1", (1, "a"), None, 2**70, b"x", decimal.Decimal("1.10"), uuid.UUID(int=5)] * 2
        + [datetime.date(2020, 1, 2), datetime.time(3, 4)] * 2
    ),
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "utc": DAYS.tz_localize("UTC"),
    "periods": pd.period_range("2020-01", periods=20, freq="M"),
    "durations": DAYS - DAYS[0],
    "bins": pd.CategoricalIndex(pd.cut(range(20), 3)),
    "multi": pd.MultiIndex.from_product([["a", "b"], DAYS[:10]], names=["key", 0]),
}


@pytest.mark.parametrize("name", LABELS)
def test_row_labels_come_back_as_they_were(name, path):
    table = mixed_table(20, 1).set_axis(LABELS[name])
    loaded = reloaded(randomForest("y ~ a", table, ntree=2), path)
    pd.testing.assert_index_equal(loaded.predicted.index, LABELS[name], exact=True)


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_the_old_file_whole(interruption, path, monkeypatch):
    save(forest_of("regression"), path)
    old = path.read_bytes()

    def fail(file, *args, **kwargs):
        file.write(b"half an array")
        raise interruption

    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(interruption):
        save(forest_of("classification"), path)
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


def test_saving_over_a_private_file_keeps_it_private(path):
    path.touch(mode=0o600)
    mode = path.stat().st_mode
    save(forest_of("no trees"), path)
    assert path.stat().st_mode == mode


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    path = tmp_path_factory.mktemp("good") / "good.npz"
    save(forest_of("classification", 3, random_state=1), path)
    with np.load(path) as archive:
        return dict(archive)


def assert_refused(path, cause):
    with pytest.raises(ValueError, match=re.escape(path.name) + ".*" + cause):
        load(path)


def write(path, members, writer=np.savez, **header):
    text = json.dumps(json.loads(members["header"].tobytes()) | header)
    with path.open("wb") as file:
        writer(file, **members | {"header": np.frombuffer(text.encode(), np.uint8)})


def test_cut_and_corrupted_files_are_refused_by_name(members, path):
    write(path, members)
    whole = path.read_bytes()
    assert load(path).ntree == 3
    for size in np.linspace(0, len(whole) - 1, 25).astype(int):
        path.write_bytes(whole[:size])
        assert_refused(path, "cut short")
    place = whole.index(members["proximity"].tobytes()) + 9
    path.write_bytes(whole[:place] + b"\xaa" + whole[place + 1 :])
    assert_refused(path, "CRC")
    write(path, {name: array for name, array in members.items() if name != "proximity"})
    assert_refused(path, "missing")


def test_foreign_and_newer_files_are_refused_by_name(members, path):
    path.write_bytes(pickle.dumps(forest_of("no trees")))
    assert_refused(path, "not a saved")
    with path.open("wb") as file:
        np.savez(file, weights=np.ones(3))
    assert_refused(path, "not a saved")
    write(path, members, np.savez_compressed)
    assert_refused(path, "not a saved")
    write(path, members, version=2)
    assert_refused(path, "version 2.*Upgrade")


def test_a_file_cannot_run_code_or_claim_memory(members, path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (path.with_name("sprung"),)

    write(path, members | {"purity": np.array([Trap()])})
    assert_refused(path, "does not hold numbers")
    assert not path.with_name("sprung").exists()

    write(path, members)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", claim.getvalue())
    assert_refused(path, "not the size")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("trees.column", 5), ("trees.column", -1), ("trees.starts", 1), ("trees.value", 3)],
        *[("trees.threshold", np.nan), ("oob.y", 3), ("oob.y", 0.5), ("test.winners", -2)],
        *[("oob.votes", -1), ("cutoff", 0), ("recipe.strata", 3), ("recipe.sampsize", 2**40)],
    ],
)
def test_an_index_out_of_range_is_refused(members, path, name, value):
    changed = members[name].copy()
    changed.flat[0] = value
    write(path, members | {name: changed})
    assert_refused(path, "")


def test_an_array_of_the_wrong_length_is_refused(members, path):
    for name in members.keys() - {"header"}:
        write(path, members | {name: members[name][:-1]})
        assert_refused(path, "")
