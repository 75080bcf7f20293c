"""`save`, `load`, `pickle` and `copy`."""

import copy
import io
import json
import os
import pickle
import re
import shutil
import zipfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from pyrandomforest import (
    combine,
    grow,
    load,
    predict,
    randomForest,
    save,
    saveRDS,
    set_seed,
    to_onnx,
)
from pyrandomforest.storage.state import VERSION, InvalidState
from tests.forests import KINDS, assert_same_forest, assert_same_value, forest_of, table_for
from tests.pages import ROOT
from tests.trees.reference import mixed_table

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
    with pytest.raises(ValueError, match=re.escape(path.name) + ".*" + cause) as refusal:
        load(path)
    assert isinstance(refusal.value.__cause__, InvalidState)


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
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("header.npy", members["header"].tobytes())
    assert_refused(path, "not a saved")
    write(path, members, version=VERSION + 1)
    assert_refused(path, f"version {VERSION + 1}.*Upgrade")
    write(path, members, kind="perceptron")
    assert_refused(path, "kind of model that this release lacks")


def test_new_files_are_version_3(members):
    assert json.loads(members["header"].tobytes())["version"] == 3


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("write", [save, saveRDS, to_onnx])
def test_only_a_regular_file_is_replaced(write, tmp_path):
    rf = randomForest("y ~ a", mixed_table(20, 1), ntree=2)
    pipe, link = tmp_path / "pipe", tmp_path / "link"
    os.mkfifo(pipe)
    link.symlink_to(pipe)
    for target in pipe, link, tmp_path:
        with pytest.raises(ValueError, match="folder, pipe or device"):
            write(rf, target)
    assert pipe.is_fifo()
    assert sorted(tmp_path.iterdir()) == [link, pipe]


@pytest.mark.parametrize(
    ("name", "reader"),
    [("rf.rds", "readRDS"), ("RF.RDS", "readRDS"), (".RData", "readRData"), ("a.rda", "readRData")],
)
def test_a_file_of_R_is_sent_to_its_reader(name, reader, tmp_path):
    source = "regression.rds" if reader == "readRDS" else "workspace.RData"
    shutil.copyfile(ROOT / "tests/interop/r_files/from_r" / source, tmp_path / name)
    with pytest.raises(ValueError, match=rf"use {reader}\(.*{name}"):
        load(tmp_path / name)
    assert reloaded(forest_of("no trees", 3), tmp_path / name).ntree == 3


@pytest.mark.parametrize("bug", [KeyError("a"), ValueError("a"), MemoryError(), OSError(5, "a")])
def test_a_fault_that_is_not_in_the_file_is_raised_as_itself(members, path, monkeypatch, bug):
    write(path, members)
    monkeypatch.setattr("pyrandomforest.engine.accumulators.trees.assemble", Mock(side_effect=bug))
    with pytest.raises(type(bug)) as raised:
        load(path)
    assert raised.value is bug


def test_a_damaged_header_is_refused_with_the_cause(members, path):
    with path.open("wb") as file:
        np.savez(file, **members | {"header": members["header"][:-1]})
    assert_refused(path, "its header is damaged: Expecting")
    write(path, members, schema={})
    with pytest.raises(ValueError, match="predictors is missing"):
        load(path)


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
    ("name", "value", "cause"),
    [
        ("trees.column", 5, "a split is on an unknown column"),
        ("trees.column", -1, "a split lacks its children"),
        ("trees.starts", 1, "trees and nodes disagree"),
        ("trees.value", 3, "a leaf has an unknown class"),
        ("trees.threshold", np.nan, "a threshold is missing"),
        ("oob.y", 3, "oob.y is out of range"),
        ("oob.y", 0.5, "oob.y holds a fraction"),
        ("test.winners", -2, "test.winners is out of range"),
        ("oob.votes", -1, "oob.votes is out of range"),
        ("cutoff", 0, "cutoff is out of range"),
        ("recipe.strata", 3, "recipe.strata is out of range"),
        ("recipe.sampsize", 2**40, "recipe.sampsize is out of range"),
    ],
)
def test_an_index_out_of_range_is_refused(members, path, name, value, cause):
    changed = members[name].copy()
    changed.flat[0] = value
    write(path, members | {name: changed})
    assert_refused(path, cause)


def test_an_array_of_the_wrong_length_is_refused(members, path):
    # These set a length, or share one, so the fault shows in another array.
    causes = {
        **dict.fromkeys(
            ("trees.column", "trees.threshold", "trees.value", "trees.weight"),
            "node arrays differ in length",
        ),
        "trees.level_sets": "factor splits and level sets disagree",
        "oob.times": "oob.y has the wrong type or shape",
        "test.times": "test.y has the wrong type or shape",
        "recipe.sampsize": "recipe.strata is out of range",
    }
    for name in members.keys() - {"header"}:
        write(path, members | {name: members[name][:-1]})
        labels = "row labels and rows differ in number" if ".index" in name else None
        assert_refused(path, causes.get(name, labels or f"{name} has the wrong type or shape"))
