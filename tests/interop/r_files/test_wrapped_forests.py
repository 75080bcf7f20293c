"""Forests that R saved inside other objects. `python -m tools.record_r_files` makes the files."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import readRData, readRDS, saveRDS
from tests.interop.r_files.r_forests import FIXTURES
from tests.interop.r_files.r_models import (
    CARET,
    TIDYMODELS,
    assert_predicts_as_r,
    read_model,
    rows_and_predictions,
)

SMALL = pd.DataFrame({"a": [3, 8], "g": ["p", "r"]})


@pytest.mark.parametrize("name", [*CARET, *TIDYMODELS, "nested"])
def test_a_wrapped_forest_scores_the_original_columns_also_when_stored(name, tmp_path):
    rf = read_model(name)
    saveRDS(rf, tmp_path / "again.rds")
    for each in (rf, pickle.loads(pickle.dumps(rf)), readRDS(tmp_path / "again.rds")):
        assert_predicts_as_r(name, rf=each)


def test_dummies_go_by_label_and_refuse_an_unknown_level():
    rf = read_model("caret_small")
    assert rf.predict(SMALL).round(4).tolist() == [2.25, 22.1556]
    assert rf.predict(SMALL[1:]).round(4).tolist() == [22.1556]
    assert np.isnan(rf.predict(SMALL.assign(g=["p", None]))).tolist() == [False, True]
    with pytest.raises(ValueError, match="'s', not among the training levels"):
        rf.predict(SMALL.assign(g=["p", "s"]))


def test_the_bare_forest_of_a_model_takes_the_columns_that_it_was_given():
    rf = read_model("caret_small", name="finalModel")
    assert rf.predict({"a": [8], "gq": [0], "gr": [1]}).round(4).tolist() == [22.1556]
    bare, rows = read_model("workflow_steps", name="fit$fit$fit"), {"a": [2, 8], "g": ["z", "b"]}
    logged = bare.predict(rows | {"a": np.log(rows["a"])})
    assert read_model("workflow_steps").predict(rows)[".pred"].tolist() == logged.tolist()


def test_a_name_picks_one_of_several_forests():
    with pytest.raises(ValueError, match=r"the forests 'first', 'more\$rf'. Pick one"):
        read_model("several")
    with pytest.raises(ValueError, match="no forest 'rf', only 'first'"):
        read_model("several", name="rf")
    assert_predicts_as_r("several", rf=read_model("several", name="more$rf"))


def test_a_workspace_gives_the_forests_in_its_lists_that_can_be_read():
    with pytest.warns(UserWarning, match=r"passed over: in 'fits\$bad', the term cut"):
        forests = readRData(FIXTURES / "lists.RData")
    assert list(forests) == ["rf", "fits$rf"]
    assert_predicts_as_r("nested", rf=forests["fits$rf"])


def test_results_that_were_cut_down_do_not_block_predicting():
    with pytest.warns(UserWarning, match="out-of-bag results are left out, since y has the wrong"):
        assert_predicts_as_r("cut_down")


def test_unmarked_text_asks_for_its_encoding():
    with pytest.raises(ValueError, match=r'is not utf-8.*encoding="cp1252"'):
        read_model("unmarked")
    assert_predicts_as_r("unmarked", rf=read_model("unmarked", encoding="latin-1"))
    with pytest.raises(ValueError, match="encoding must be"):
        read_model("unmarked", encoding="western")


def test_a_data_frame_points_to_the_package_that_reads_one():
    with pytest.raises(ValueError, match=r"rdata\.read_rds"):
        read_model("frame")


def test_names_that_r_rewrote_are_matched_unless_that_is_ambiguous():
    rf, (rows, predicted) = read_model("renamed"), rows_and_predictions("renamed")
    rows = rows.rename(columns={"a": "2nd"})
    assert_array_equal(rf.predict(rows), predicted)
    assert_array_equal(rf.predict(rows.iloc[0]), predicted[:1])
    with pytest.raises(ValueError, match=r"lacks the column 'wind\.speed'"):
        rf.predict(rows.assign(**{"wind-speed": 0}))
