"""Forests that R saved. `python -m tools.record_r_files` makes the files."""

import gzip
import lzma
import pickle
import re
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import (
    MDSplot,
    combine,
    load,
    margin,
    outlier,
    partialPlot,
    plot,
    randomForest,
    readRData,
    readRDS,
    save,
    saveRDS,
    treesize,
    varImpPlot,
)
from pyrandomforest.interop.r_files.serialization import parse
from tests.interop.r_files.r_forests import (
    ANSWERS,
    FIXTURES,
    NAMES,
    as_numeric,
    assert_is_rs_forest,
    expected,
    read,
    table,
)
from tests.pages import ROOT


@pytest.mark.parametrize("name", NAMES)
def test_a_forest_has_rs_numbers_and_keeps_them_when_stored(name, tmp_path):
    rf = read(name)
    assert_is_rs_forest(rf, name)
    save(pickle.loads(pickle.dumps(rf)), tmp_path / "rf.npz")
    assert_is_rs_forest(load(tmp_path / "rf.npz"), name)


@pytest.mark.parametrize("form", ["bzip2", "xz", "zstd", "plain", "version_2", "native"])
def test_every_compression_and_format(form):
    assert_is_rs_forest(read(f"as_{form}"), "subset")


def test_a_file_written_as_text():
    shares = read("inside_as_text").predict(table(), type="prob")
    assert_array_equal(as_numeric(shares), expected()["inside"]["new"])


def test_a_caret_model_gives_its_forest():
    assert_is_rs_forest(read("caret"), "final_model")


def test_a_workspace_gives_its_forests_by_name():
    path = FIXTURES / "workspace.RData"
    forests = readRData(path, **ANSWERS)
    assert list(forests) == ["rf", "unlabelled"]
    assert_is_rs_forest(forests["rf"], "subset")
    assert_is_rs_forest(forests["unlabelled"], "unlabelled")
    with pytest.raises(ValueError, match=r"in 'unlabelled', R did not store .* pass their names"):
        readRData(path)
    assert list(readRData(path, names="rf")) == ["rf"]
    with pytest.raises(ValueError, match="no forest 'few', only 'rf', 'unlabelled'"):
        readRData(path, names=["few"])


def test_labels_and_row_names():
    assert read("latin1").forest.xlevels == {"g": ["z", "b", "größe", "unused"]}
    assert read("subset").predicted.index[:2].tolist() == ["40", "38"]
    assert read("regression").predicted.index.equals(pd.RangeIndex(40))
    assert read("excluded").predicted.index[:3].tolist() == [0, 2, 3]
    assert read("unlabelled").y.cat.ordered
    assert read("matrix").importance.index.tolist() == [0, 1]
    assert len(read("wide").importance) == 1499


def test_the_call_is_shown_without_the_data_in_it():
    call = "randomForest(formula = y ~ a + g, data = gaps, ntree = trees, na.action = na.exclude)"
    assert read("excluded").call == call
    assert read("called").call == "randomForest(x = ..., y = ..., ntree = 6)"


def test_levels_are_matched_by_label_where_r_would_go_by_code():
    rows = table().astype({"g": str, "h": int})
    rows["size"] = rows["size"].cat.reorder_categories(["L", "S", "M"])
    assert_array_equal(read("xy_regression").predict(rows), expected()["xy_regression"]["new"])
    assert_array_equal(read("terms").predict(rows), expected()["terms"]["new"])


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({}, r"labels of 'size', 'word'.* levels=.* class of 'day', 'when'.* dates="),
        ({**ANSWERS, "levels": {"size": ["S", "M", "L"]}}, "labels of 'word'"),
        ({**ANSWERS, "levels": {"size": ["S", "M"], "word": list("xyz")}}, "'size' had more than"),
        ({**ANSWERS, "levels": {**ANSWERS["levels"], "sise": [1]}}, "names 'sise', but"),
        ({"levels": {"size": ["S", "S"]}}, "each of the column's labels once"),
        ({"dates": {"day": "date"}}, "Did you mean 'Date'"),
    ],
)
def test_what_the_file_lacks_is_asked_for(answers, message):
    with pytest.raises(ValueError, match=message):
        readRDS(FIXTURES / "unlabelled.rds", **answers)


def test_a_term_that_needs_the_training_rows_is_refused_by_name():
    with pytest.raises(ValueError, match=r"the term cut\(a, 3\) cannot be computed for new rows"):
        read("learned_term")


def test_a_bias_correction_draws_a_warning():
    with pytest.warns(UserWarning, match="R's predict misapplies"):
        readRDS(FIXTURES / "corrected.rds")


def test_analysis_and_plots():
    rf, facts = read("classification"), expected()["classification"]
    assert_allclose(as_numeric(varImpPlot(rf)), facts["scaled"][-10:], rtol=1e-9)
    assert_array_equal(as_numeric(plot(rf)), facts["err.rate"])
    assert len(margin(rf)) == len(outlier(rf)) == len(MDSplot(rf, rf.y).points) == 40
    assert len(partialPlot(rf, table(), "b").x) == 5


def test_combine_joins_trees_and_with_data_their_errors():
    theirs, rows = read("xy_regression"), table()
    columns = theirs.importance.index[::-1]
    ours = randomForest(table(name="d")[columns], table(name="d").y, ntree=30, random_state=1)
    with pytest.raises(ValueError, match="differ in their predictors"):
        combine(theirs, read("regression"))
    both = combine(theirs, read("called"), ours)
    parts = 6 * theirs.predict(rows) + 6 * read("called").predict(rows) + 30 * ours.predict(rows)
    assert_allclose(both.predict(rows), parts / 42)
    assert both.mse is None
    with pytest.raises(ValueError, match="repeat the same trees"):
        combine(theirs, read("xy_regression"))
    assert combine(theirs, ours, data=table(name="d")).mse is not None


@pytest.mark.parametrize(
    ("reader", "name", "message"),
    [
        (readRDS, "lm.rds", "no randomForest but an object of class 'lm'"),
        (readRDS, "list.rds", r"Pick one, as in name='\[\[1\]\]'"),
        (readRDS, "workspace.RData", "use readRData"),
        (readRData, "subset.rds", "use readRDS"),
        (
            readRData,
            "no_forest.RData",
            r"no randomForest among its objects \('few'\).*rdata.read_rda",
        ),
        (readRDS, "../../../saved/version-1-regression.npz", r"use load\(\)"),
        (readRDS, "../../../saved/version-1.pickle", "not written by R"),
    ],
)
def test_another_kind_of_file_is_refused_by_name(reader, name, message):
    with pytest.raises(ValueError, match=f"{re.escape(name.rpartition('/')[2])}.*{message}"):
        reader(FIXTURES / name)


def ints(*values):
    return struct.pack(f">{len(values)}i", *values)


START = b"X\n" + ints(2, 0x40500, 0x20300)
OVERSIZED = {
    "empty": (b"", "not written by R"),
    "numbers": (START + ints(14, 2**31 - 1), "cut short"),
    "negative length": (START + ints(14, -5), "cut short"),
    "text": (START + ints(16, 2**31 - 1), "cut short"),
    "list": (START + ints(19, 2**31 - 1), "cut short"),
    "byte code": (START + ints(21, 2**31 - 1), "cut short"),
    "numbers as text": (b"A\n2\n1\n1\n14\n2147483647\n", "cut short"),
    "reference": (START + ints(0x7FF), "cut short"),
    "nesting": (START + ints(19, 1) * 5000, "nested too deeply"),
    "objects": (START + ints(21, 2_000_000) + bytes(2_000_000), "too many objects"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_file_cannot_ask_for_more_than_its_size_warrants(name, tmp_path):
    contents, message = OVERSIZED[name]
    (tmp_path / "big.rds").write_bytes(gzip.compress(contents))
    with pytest.raises(ValueError, match=rf"big\.rds.*{message}"):
        readRDS(tmp_path / "big.rds")


def test_a_sequence_stored_in_short_is_not_expanded_without_bound(tmp_path):
    def name(text):
        return ints(1, 0x40009, len(text)) + text

    about = ints(2) + name(b"compact_intseq") + ints(2) + name(b"base") + ints(2, 13, 1, 13, 254)
    sequence = ints(238) + about + ints(14, 3) + struct.pack(">3d", 2e9, 1, 1) + ints(254)
    with (tmp_path / "long.rds").open("w+b") as file:
        file.write(START + sequence)
        with pytest.raises(ValueError, match="impossibly long"):
            parse(file)[0].numbers()


def test_unpacking_stops_at_its_limit(tmp_path):
    (tmp_path / "big.rds").write_bytes(lzma.compress(bytes(1 << 23), preset=0) * 9)
    with pytest.raises(ValueError, match="unpacks to more than 1,100 times its size"):
        readRDS(tmp_path / "big.rds")


@pytest.mark.filterwarnings("ignore:The forest predicts")
@pytest.mark.parametrize("name", ["xy_classification", "terms", "inside"])
def test_damage_is_an_error_or_leaves_a_forest_that_is_safe_to_use(name, tmp_path):
    """Kernels check their bounds in these tests, so a bad index would raise IndexError."""
    packed, path = (FIXTURES / f"{name}.rds").read_bytes(), tmp_path / "damaged.rds"
    whole, rng, rows, refused = gzip.decompress(packed), np.random.default_rng(1), table(), 0
    for cut in (packed[:-3], packed[:200], whole[:-1], whole[:999], whole + b"!"):
        path.write_bytes(cut)
        with pytest.raises(ValueError, match=r"Cannot read .*damaged\.rds"):
            readRDS(path)
    for _ in range(40):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.choice([0, 1, 3, 64, 127, 255], 2)
        path.write_bytes(damaged.tobytes())
        try:
            rf = readRDS(path)
            assert len(rf.predict(rows)) == len(rows)
            assert treesize(rf).all()
            saveRDS(rf, path)
        except ValueError:
            refused += 1
    assert 0 < refused < 40


def test_a_missing_extra_is_an_error_with_the_install_command():
    script = """
import sys
sys.modules.update(rdata=None, sklearn=None, distributed=None)
from pyrandomforest import readRDS
from pyrandomforest.engine.distributed import grow_on_cluster
for use in (
    lambda: readRDS("rf.rds"),
    lambda: __import__("pyrandomforest.sklearn"),
    lambda: next(grow_on_cluster(object(), None, 1, range(1))),
):
    try:
        use()
    except ImportError as fault:
        print(fault)
"""
    said = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert re.findall(r'pip install "\.\[(\w+)\]"', said.stdout) == ["r", "sklearn", "dask"]
