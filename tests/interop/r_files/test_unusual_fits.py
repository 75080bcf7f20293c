"""The fits of parity/scripts/unusual.R, against what R predicted from them."""

import pickle
from functools import cache
from unittest.mock import Mock

import dask.dataframe as dd
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose

from pyrandomforest import load, predict, readRDS, save, saveRDS
from pyrandomforest.packages.ranger.model import read_seeding
from tests.interop.r_files.r_forests import FIXTURES

RANGER = [
    *("gaps_in_a_set", "gaps_beside_a_set", "settings_as_factors"),
    *(f"na_level_{mode}" for mode in ("ignore", "order", "partition")),
    *("response_first", "response_inside", "response_before_sets"),
]
CARET = ["caret_na_level", "caret_bounds_far", "caret_bounds_automatic"]
CLASSIFIERS = ["caret_classes", "parsnip_classes", "workflow_classes"]


@cache
def expected_in(folder):
    return rdata.read_rds(folder / "unusual_expected.rds")


def read(name, folder=FIXTURES, **arguments):
    return readRDS(folder / "unusual.rds", name=name, **arguments)


def pickled(fit):
    return pickle.loads(pickle.dumps(fit))


def assert_gives_rs_numbers(name, folder, scratch):
    expected, fit = expected_in(folder)[name], read(name, folder)
    saveRDS(fit, scratch / "again.rds")
    for each in (fit, pickled(fit), readRDS(scratch / "again.rds")):
        found = predict(each, expected["new"])
        assert_allclose(
            found.predictions if name in RANGER else found, expected["predicted"], 1e-13
        )


def assert_classifies_as_r(name, folder):
    expected, fit = expected_in(folder)[name], pickled(read(name, folder))
    for kind in ({}, {"type": "class"}, {"type": "raw"}):
        classes = predict(fit, expected["new"], **kind)
        assert classes.tolist() == expected["predicted"].tolist()
    shares = predict(fit, expected["new"], type="prob")
    assert shares.columns.tolist() == list(expected["shares"])
    assert_allclose(shares, pd.DataFrame(expected["shares"]), 1e-13)


@pytest.mark.parametrize("name", RANGER + CARET)
def test_a_fit_gives_rs_numbers_also_when_stored(name, tmp_path):
    assert_gives_rs_numbers(name, FIXTURES, tmp_path)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_wrapped_classifier_gives_classes_and_probabilities_on_request(name):
    assert_classifies_as_r(name, FIXTURES)


@pytest.mark.parametrize("keep_rows", [True, False])
def test_a_wrapped_classifier_still_gives_classes_when_loaded(keep_rows, tmp_path):
    expected = expected_in(FIXTURES)["caret_classes"]
    save(read("caret_classes"), tmp_path / "fit.npz", keep_rows=keep_rows)
    classes = load(tmp_path / "fit.npz").predict(expected["new"])
    assert classes.tolist() == expected["predicted"].tolist()


def test_a_wrapped_classifier_predicts_each_partition_on_one_thread(monkeypatch):
    expected, spy = expected_in(FIXTURES)["caret_classes"], Mock(wraps=read_seeding)
    frame = dd.from_pandas(expected["new"].reset_index(drop=True), npartitions=2)
    lazy = read("caret_classes").predict(frame, False, None, "raw", "jack")
    monkeypatch.setattr("pyrandomforest.packages.ranger.model.read_seeding", spy)
    assert lazy.compute(scheduler="sync").tolist() == expected["predicted"].tolist()
    assert [call.args[1] for call in spy.call_args_list] == [1, 1]


def test_the_bare_forest_of_a_wrapped_classifier_gives_probabilities():
    expected = expected_in(FIXTURES)["parsnip_classes"]
    shares = read("parsnip_classes$fit").predict(expected["new"]).predictions
    assert_allclose(shares, pd.DataFrame(expected["shares"]), 1e-13)


def test_a_wrapped_forest_of_votes_has_no_probabilities():
    with pytest.raises(ValueError, match="classProbs = TRUE"):
        read("caret_votes").predict({"a": [0.5], "g": ["p"]}, type="prob")


def test_settings_that_were_factors_are_read_by_their_labels():
    fit = read("settings_as_factors")
    assert (fit.splitrule, fit.importance_mode) == ("variance", "impurity")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("caret_own_method", "your own code"),
        ("caret_bounds_above", "predictionBounds"),
        ("caret_bounds_below", "predictionBounds"),
    ],
)
def test_what_caret_does_around_a_forest_is_not_dropped(name, cause):
    with pytest.raises(ValueError, match=f"{cause}.*'finalModel'"):
        read(name)
    assert read(f"{name}$finalModel").importance.index.tolist() == ["a", "gq", "gr"]


def test_an_unknown_label_is_not_taken_for_the_level_na():
    with pytest.raises(ValueError, match="'r', not among the training levels"):
        read("caret_na_level").predict({"a": [0.5], "g": ["r"]})


@pytest.mark.parametrize("labels", [[4, 6, 8], ["4", "6", "8"]])
def test_labels_that_the_file_lacks_are_asked_for_and_not_taken_for_codes(labels):
    new = pd.DataFrame({"a": 0.5, "g": "p", "cyl": pd.Categorical(labels)})
    for fit in (read("no_labels", levels={"g": ["p", "q", "r"]}), read("text_column")):
        with pytest.raises(ValueError, match=r"levels=\{'cyl'"):
            pickled(fit).predict(new)


def test_labels_that_the_file_lacks_can_be_given():
    expected = expected_in(FIXTURES)["no_labels"]
    fit = read("no_labels", levels={"g": ["p", "q", "r"], "cyl": [4, 6, 8]})
    assert_allclose(fit.predict(expected["new"]).predictions, expected["predicted"], 1e-13)
