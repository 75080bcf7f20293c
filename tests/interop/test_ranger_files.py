"""Forests of R's ranger, against what R predicted from them."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import load_dataset, ranger, readRDS, saveRDS, treeInfo

FOLDER = Path(__file__).with_name("from_r")
NAMES = [
    *("ignore", "order", "partition", "extratrees", "maxstat", "corrected", "quantiles"),
    *("gaps", "gaps_partition", "classes", "probability", "numbers", "number_shares", "logical"),
    *("caret", "parsnip", "workflow"),
]


@cache
def expected_in(folder):
    return rdata.read_rds(folder / "ranger_expected.rds")


def by_label(predictions):
    return predictions.sort_index(axis=1) if isinstance(predictions, pd.DataFrame) else predictions


def assert_predicts_as_r(folder, name):
    fit = pickle.loads(pickle.dumps(readRDS(folder / "ranger.rds", name=name)))
    expected = expected_in(folder)
    new, whole = expected["new"], expected["whole"]

    def votes():
        numbers = fit.predict(new, predict_all=True).predictions.to_numpy()
        has_labels = isinstance(fit.forest.levels[0], str)
        return np.array(fit.forest.levels)[numbers.astype(int) - 1] if has_labels else numbers

    ours = {
        "whole": lambda: fit.predict(whole).predictions,
        "response": lambda: by_label(fit.predict(new).predictions),
        "nodes": lambda: fit.predict(new, type="terminalNodes").predictions,
        "votes": votes,
        "oob": lambda: by_label(fit.predictions),
        "printed": lambda: repr(fit).split("\n")[5:],
        "importance": lambda: fit.variable_importance,
        "local": lambda: fit.variable_importance_local,
        "jack": lambda: fit.predict(new, type="se", se_method="jack").se,
        "quantiles": lambda: fit.predict(new, type="quantiles").predictions,
        "oob_quantiles": lambda: fit.predict(type="quantiles").predictions,
    }
    for result, theirs in expected["fits"][name].items():
        found = np.asarray(ours[result]()).ravel(order="F")
        if theirs.dtype.kind in "fi":
            assert_allclose(found, np.ma.filled(theirs, np.nan), 1e-12, 1e-14, err_msg=result)
        else:
            assert_array_equal(*(pd.Series(each).fillna("") for each in (found, theirs)), result)


@pytest.mark.parametrize("name", NAMES)
def test_a_forest_predicts_and_prints_as_in_r(name):
    assert_predicts_as_r(FOLDER, name)


def test_a_classification_keeps_its_confusion_matrix_and_shows_its_trees():
    fit = readRDS(FOLDER / "ranger.rds", name="classes")
    counts = fit.confusion_matrix
    assert counts.index.tolist() == ["top", "low", "mid"]
    assert 1 - np.trace(counts) / counts.to_numpy().sum() == pytest.approx(fit.prediction_error)
    assert set(treeInfo(fit, 2).prediction.dropna()) == {"top", "low", "mid"}


def test_what_cannot_be_carried_is_refused(tmp_path):
    with pytest.raises(ValueError, match="survival forest, which is not ported"):
        readRDS(FOLDER / "ranger_survival.rds")
    with pytest.raises(TypeError, match="not ranger's"):
        saveRDS(ranger("Species ~ .", load_dataset("iris"), num_trees=2), tmp_path / "fit.rds")
