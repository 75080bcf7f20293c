"""`keep_rows=False`: the same predictions from a small file that has nothing of any row."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import (
    RandomForest,
    combine,
    cv_tree,
    gbm,
    grow,
    load,
    predict,
    randomForest,
    ranger,
    readRDS,
    save,
    summary,
    train,
    trainControl,
    tree,
)
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of as held
from pyrandomforest.sklearn import RandomForestClassifier
from pyrandomforest.storage.files import pack, unpack
from pyrandomforest.storage.state import State
from tests.forests import forest_of, table_for
from tests.pages import ROOT
from tests.storage.test_files import assert_refused, write
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

N_ROWS = 137


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rf"


def shrunk(model, path):
    save(model, path, keep_rows=False)
    return load(path)


def labelled_table(classes):
    table = mixed_table(N_ROWS, 3, classes).set_axis([f"patient {k}" for k in range(N_ROWS)])
    return table.assign(a=table.a.mask(table.b == 0))


def assert_no_rows(path):
    with np.load(path) as archive:
        assert not [name for name in archive if N_ROWS in archive[name].shape]
        text = b"".join(archive[name].tobytes() for name in archive)
    assert b"patient" not in text
    assert b"fingerprint" not in text


FORESTS = {
    "regression": lambda: forest_of("regression", random_state=1),
    "classification": lambda: forest_of("classification", random_state=1),
    "missing": lambda: randomForest("y ~ .", labelled_table(0), ntree=9, na_action="na_learn"),
    "shares": lambda: (
        RandomForestClassifier(9, nodesize=9, random_state=1)
        .fit(labelled_table(2).drop(columns="y"), labelled_table(2).y)
        .forest_
    ),
    "from R": lambda: readRDS(ROOT / "tests/interop/r_files/from_r" / "regression.rds"),
}


@pytest.mark.parametrize("kind", FORESTS)
def test_the_trees_come_back_however_often_they_are_saved(kind, path):
    rf = FORESTS[kind]()
    small = shrunk(rf, path)
    original = kept_trees(held(rf))
    for each in (small, shrunk(small, path), pickle.loads(pickle.dumps(small))):
        trees, leaves = kept_trees(held(each)), original.nodes["column"] < 0
        for name in set(trees._fields) - {"value", "missing_go_to_left"}:
            assert_array_equal(getattr(trees, name), getattr(original, name), name, strict=True)
        if len(original.missing_go_to_left):
            assert_array_equal(
                trees.missing_go_to_left[~leaves], original.missing_go_to_left[~leaves]
            )
        assert_array_equal(trees.value[leaves], original.value[leaves])
        assert_allclose(trees.value, original.value, atol=1e-11)
        assert each.importance.equals(rf.importance)


@pytest.mark.parametrize("kind", ["regression", "classification"])
def test_predictions_are_the_same_and_what_needs_rows_says_so(kind, path):
    rf, table = forest_of(kind, random_state=1), table_for(kind)
    small = shrunk(rf, path)
    assert predict(small, table).equals(predict(rf, table))
    assert (small.y, small.predicted, small.proximity, small.inbag, small.test) == (None,) * 5
    assert "Number of trees: 20" in repr(small)
    with pytest.raises(ValueError, match=r"keep_rows=False.*Pass newdata"):
        predict(small)


def test_the_file_has_nothing_of_a_row_and_is_a_fraction_of_the_size(path):
    table, options = labelled_table(2), {"proximity": True, "keep_inbag": True, "localImp": True}
    rf = randomForest("y ~ .", table, na_action="na_learn", weights=np.arange(N_ROWS), **options)
    save(rf, path, keep_rows=False)
    assert_no_rows(path)
    assert path.read_bytes().count(held(rf).rows.fingerprint.encode()) == 0
    assert path.stat().st_size < 4 * rf.forest.ndbigtree.sum()


def test_forests_from_one_seed_combine_unless_they_are_the_same(path):
    fits = (randomForest("y ~ .", mixed_table(90, k), ntree=3, random_state=1) for k in (1, 2))
    one, other = (shrunk(rf, path) for rf in fits)
    assert combine(one, other).ntree == 6
    with pytest.raises(ValueError, match="repeat the same trees"):
        combine(one, one)


@pytest.mark.parametrize(
    "values",
    [
        [0.0, -0.0, 1.0],
        [np.nan, 1.0] * 9,
        [np.inf, -np.inf, 0.1] * 9,
        [-128, 128],
        [-129, 127],
        [-1, 2**31 - 1],
        [2**40, 0] * 9,
        np.array([2**64 - 1, 5] * 9, np.uint64),
        [[0.5, 0.25]] * 9,
    ],
)
def test_packing_changes_no_bit(values):
    array = np.array(values)
    back = unpack(pack(State({}, {"a": array}))).arrays["a"]
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_a_file_that_would_inflate_too_far_is_refused_and_never_written(path):
    table = mixed_table(90, 1, 2).assign(y=lambda t: (t.b > 2).astype("category"))
    rf = randomForest("y ~ b", table, ntree=3, random_state=1)
    held(rf).call = " " * 2_000_000
    assert shrunk(rf, path).call == rf.call
    with np.load(path) as archive:
        members = dict(archive)
    write(path, members, np.savez_compressed)
    assert_refused(path, "sizes are impossible")


def test_a_damaged_small_file_is_refused(path):
    save(FORESTS["shares"](), path, keep_rows=False)
    with np.load(path) as archive:
        members = dict(archive)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        place = archive.getinfo("compact.column.npy").header_offset + 120
    path.write_bytes(whole[:place] + bytes(8) + whole[place + 8 :])
    assert_refused(path, "damaged")
    for name in (name for name in members if name.startswith("compact.")):
        write(path, members | {name: members[name][:-1]})
        assert_refused(path, "")
    packed = json.loads(members["header"].tobytes())["packed"]
    write(path, members, packed=packed | {"compact.value": "object"})
    assert_refused(path, "unknown type")


def test_load_checks_the_class_that_is_expected(path):
    save(forest_of("regression", 3, random_state=1), path)
    assert load(path, RandomForest).ntree == 3
    with pytest.raises(TypeError, match="holds a RandomForest, not a RandomForestClassifier"):
        load(path, RandomForestClassifier)


MODELS = {
    "tree": lambda t: tree("y ~ a + g", t),
    "gbm": lambda t: gbm(
        "y ~ a + g", "bernoulli", t, train_fraction=0.8, cv_folds=2, n_trees=40, random_state=1
    ),
    "estimator": lambda t: RandomForestClassifier(9, random_state=1).fit(t[["a", "g"]], t.y),
    "ranger": lambda t: ranger(
        "y ~ a + g", t, num_trees=9, keep_inbag=True, probability=True, seed=1
    ),
    "train": lambda t: train(
        "y ~ a + g",
        t,
        ntree=9,
        tuneLength=1,
        trControl=trainControl("cv", 2, savePredictions=True),
        random_state=1,
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_kind_of_model_predicts_the_same_without_its_rows(kind, path):
    table = labelled_table(2).fillna({"a": 0})
    model = MODELS[kind](table)
    small = shrunk(model, path)
    assert_no_rows(path)
    assert type(small) is type(model)
    assert repr(small)
    results = (predict(each, table[["a", "g"]]) for each in (small, model))
    assert_array_equal(*(getattr(each, "predictions", each) for each in results))


def test_what_needs_the_rows_of_a_model_says_so(path):
    table = mixed_table(90, 1)
    grown = shrunk(tree("y ~ a + g", table), path)
    boosted = shrunk(gbm("y ~ a + g", "gaussian", table, n_trees=5), path)
    rf = shrunk(randomForest("y ~ .", table, ntree=3), path)
    for call in (
        lambda: predict(grown),
        lambda: grown.y,
        lambda: summary(grown),
        lambda: cv_tree(grown, data=table),
        lambda: boosted.fit,
        lambda: grow(rf, 1, data=table),
    ):
        with pytest.raises(ValueError, match="keep_rows=False"):
            call()
    with pytest.raises(ValueError, match="newdata"):
        predict(boosted)
