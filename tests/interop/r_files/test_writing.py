"""Files written for R. parity/test_r_files.py gives them to R itself."""

import gzip

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import na_exclude, randomForest, readRDS, saveRDS
from pyrandomforest.interop.r_files.serialization import parse
from tests.forests import EVERYTHING, FIELDS, SCORES, assert_same_value
from tests.interop.r_files.r_forests import FIXTURES, NAMES, new_rows, read
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*(never out of bag|are constant)")


def table_of(classes=0):
    table = mixed_table(90, 5, classes)
    table["h"] = pd.Categorical(table.h.astype(int) % 53)
    table["when"] = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(table.b, "h")
    return table


def fit(*args, **kwargs):
    return randomForest(*args, ntree=20, random_state=1, **kwargs)


def there_and_back(rf, folder, **arguments):
    saveRDS(rf, folder / "rf.rds", **arguments)
    return readRDS(folder / "rf.rds")


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("labelled", [False, True])
def test_a_forest_comes_back_as_it_went(classes, labelled, tmp_path):
    table = table_of(classes)
    table = table.set_axis([f"größe {k // 2}" for k in range(90)]) if labelled else table
    rf = fit("y ~ . + cut(a, 3)", table, table[:20], table.y[:20], **EVERYTHING)
    back = there_and_back(rf, tmp_path)
    for name in FIELDS:
        assert_same_value(back[name], rf[name], name, rtol=1e-9)
    for name in SCORES:
        assert_same_value(back.test[name], rf.test[name], name, rtol=1e-9)
    assert repr(back) == repr(rf)
    assert back.predict(table).equals(rf.predict(table))


@pytest.mark.parametrize("compress", [True, False, "bzip2", "xz", "zstd"])
def test_each_compression_starts_as_rs_does(compress, tmp_path):
    rf = read("subset")
    assert repr(there_and_back(rf, tmp_path, compress=compress)) == repr(rf)
    from_r = {True: "subset", False: "as_plain"}.get(compress, f"as_{compress}")
    assert (tmp_path / "rf.rds").read_bytes()[:3] == (FIXTURES / f"{from_r}.rds").read_bytes()[:3]


@pytest.mark.filterwarnings("ignore:Missing constructor")
@pytest.mark.parametrize("name", ["matrix", "xy_regression", "unsupervised"])
def test_rs_forest_is_written_with_the_tables_that_r_wrote(name, tmp_path):
    saveRDS(read(name), tmp_path / "rf.rds")
    with (tmp_path / "rf.rds").open("rb") as file:
        ours = parse(file)[0]["forest"]
    theirs = rdata.read_rds(FIXTURES / f"{name}.rds", constructor_dict={})["forest"]
    # In a regression R pads with the mean response.
    theirs["nodepred"] = np.where(theirs["nodestatus"] == 0, 0, theirs["nodepred"])
    for field in theirs.keys() - {"xlevels"}:
        assert_array_equal(ours[field].numbers(), np.ravel(theirs[field], "F"), err_msg=field)


@pytest.mark.parametrize("name", NAMES)
def test_every_forest_from_r_can_go_back(name, tmp_path):
    rf = read(name)
    back = there_and_back(rf, tmp_path)
    assert_same_value(back.predicted, rf.predicted, name, rtol=1e-12)
    if rf.forest is not None and rf.type != "unsupervised":
        rows = new_rows(name)
        assert_same_value(back.predict(rows), rf.predict(rows), name, rtol=1e-12)


def test_a_bias_correction_goes_into_the_trees(tmp_path):
    table = table_of()
    rf = fit("y ~ .", table, corr_bias=True)
    back = there_and_back(rf, tmp_path)
    assert back.coefs is None
    assert_allclose(back.predict(table), rf.predict(table), rtol=1e-13)


def test_excluded_rows_keep_their_places(tmp_path):
    table = table_of()
    rf = fit("y ~ a + g", table.assign(a=table.a.mask(table.b == 1)), na_action=na_exclude)
    assert_same_value(there_and_back(rf, tmp_path).predict(), rf.predict(), "predicted")


def test_the_training_predictors_stay_out_of_the_file(tmp_path):
    table = table_of().assign(w=np.random.default_rng(1).random(90))
    rf = fit("y ~ . + log(w)", table, weights="w", **EVERYTHING)
    saveRDS(rf, tmp_path / "rf.rds")
    stored = gzip.decompress((tmp_path / "rf.rds").read_bytes())
    assert table.y.to_numpy(">f8").tobytes() in stored
    for value in table[["a", "w"]].to_numpy().ravel().tolist():
        assert np.array(value, ">f8").tobytes() not in stored
        assert repr(value).encode() not in stored


@pytest.mark.parametrize("classes", [0, 3])
def test_the_rows_can_be_left_out(classes, tmp_path):
    table = table_of(classes).set_axis([f"patient-{k}" for k in range(90)])
    rf = fit("y ~ .", table, table[:40], table.y[:40], **EVERYTHING)
    back = there_and_back(rf, tmp_path, keep_rows=False)
    assert back.predict(table).equals(rf.predict(table))
    assert_same_value(back.importance, rf.importance, "importance", rtol=1e-9)
    assert b"patient" not in gzip.decompress((tmp_path / "rf.rds").read_bytes())
    with (tmp_path / "rf.rds").open("rb") as file:
        held = {name for name, value in parse(file)[0].fields().items() if value}
    assert held - {"classes"} == {
        *("call", "type", "ntree", "mtry", "forest", "terms", "pyrandomforest"),
        *("importance", "importanceSD"),
    }


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("y ~ a + wide", {"wide": pd.Categorical(np.arange(90) % 54)}, "53 levels.* in 'wide'"),
        ("y ~ mixed", {"mixed": pd.Categorical([1, "1"] * 45)}, "two of 'mixed' would both be '1'"),
        ("y ~ nul", {"nul": ["a\0b", "c"] * 45}, r"the text 'a\\x00b'"),
        ("y ~ .", {"...": np.arange(90)}, r"reserves the name '\.\.\.'"),
        ("y ~ .", {"": np.arange(90)}, "the name '': it is empty"),
        ("y ~ as.Date(when)", {}, r"The term as.Date\(when\) cannot be written for R"),
    ],
)
def test_what_r_cannot_hold_is_refused_by_name(formula, columns, message, tmp_path):
    rf = fit(formula, table_of().assign(**columns))
    with pytest.raises(ValueError, match=message):
        saveRDS(rf, tmp_path / "rf.rds")
    assert not list(tmp_path.iterdir())


def test_wrong_arguments(tmp_path):
    table = table_of()
    with pytest.raises(ValueError, match=r"column 1 is not numeric\. Name the columns"):
        saveRDS(fit(table[["a", "g"]].set_axis([0, 1], axis=1), table.y), tmp_path / "rf.rds")
    with pytest.raises(TypeError, match="first argument of saveRDS"):
        saveRDS(tmp_path / "rf.rds", read("subset"))
    with pytest.raises(ValueError, match="Did you mean 'gzip'"):
        saveRDS(read("subset"), tmp_path / "rf.rds", compress="gz")


def test_an_interrupted_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def write_a_part(file, built):
        file.write(b"X\n")
        raise KeyboardInterrupt

    saveRDS(read("subset"), tmp_path / "rf.rds")
    before = (tmp_path / "rf.rds").read_bytes()
    monkeypatch.setattr("pyrandomforest.interop.r_files.serialization.write", write_a_part)
    with pytest.raises(KeyboardInterrupt):
        saveRDS(read("regression"), tmp_path / "rf.rds")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.filterwarnings("ignore:No training row")
def test_a_response_with_categories_of_its_own_is_written_by_its_classes(tmp_path):
    y = pd.Series(pd.Categorical([1.0, 2.0] * 10, [0.0, 2.0, 1.0]))
    rf = randomForest(pd.DataFrame({"a": y.astype(float)}), y, ntree=30, random_state=1)
    saveRDS(rf, tmp_path / "rf.rds")
    again = readRDS(tmp_path / "rf.rds")
    assert again.y.tolist() == again.predicted.tolist() == y.tolist()
