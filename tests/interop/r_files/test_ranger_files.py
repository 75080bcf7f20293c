"""Forests of R's ranger, against what R predicted from them, and files written for it."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import ranger, readRDS, saveRDS, treeInfo
from pyrandomforest.interop.r_files.serialization import parse
from tests.forests import assert_same_value
from tests.interop.r_files.rangers import KINDS, fitted, table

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
        if (name, result) == ("quantiles", "jack"):
            continue  # R's correction is wrong for this forest's small bags, and leaves only zeros.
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
    assert counts[pd.NA].sum() == fit.predictions.isna().sum() > 0
    assert 1 - np.trace(counts) / counts.to_numpy()[:, :3].sum() == pytest.approx(
        fit.prediction_error
    )
    assert set(treeInfo(fit, 2).prediction.dropna()) == {"top", "low", "mid"}


@pytest.mark.filterwarnings("ignore:.*(constructor|Tag not|may be codes)")
def test_a_survival_forest_has_r_s_curves():
    fit, stored = (read(FOLDER / "ranger_survival.rds") for read in (readRDS, rdata.read_rds))
    assert_array_equal(fit.chf, stored["chf"])
    assert_array_equal(fit.unique_death_times, stored["unique.death.times"])


def there_and_back(fit, folder, **arguments):
    saveRDS(fit, folder / "fit.rds", **arguments)
    return readRDS(folder / "fit.rds")


def assert_comes_back(fit, new, folder):
    back = there_and_back(fit, folder)
    assert repr(back) == repr(fit)
    assert_same_value(back.confusion_matrix, fit.confusion_matrix, "confusion_matrix")
    for name in ("predictions", "variable_importance", "variable_importance_local", "inbag_counts"):
        ours, again = (pd.DataFrame(each[name]).reset_index(drop=True) for each in (fit, back))
        pd.testing.assert_frame_equal(again, ours, check_exact=True)  # ranger keeps no row labels.
    for asked in ("response", "terminalNodes"):
        ours, again = (each.predict(new, type=asked).predictions for each in (fit, back))
        assert again.equals(ours)


@pytest.mark.filterwarnings("ignore:.*no training row had")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind][0] == "y"])
def test_a_regression_comes_back_as_it_went(kind, tmp_path):
    assert_comes_back(fitted(kind), table(2, 200)[0], tmp_path)


@pytest.mark.parametrize(
    "name", ["classes", "probability", "numbers", "number_shares", "logical", "quantiles"]
)
def test_a_forest_from_r_can_go_back(name, tmp_path):
    fit = readRDS(FOLDER / "ranger.rds", name=name)
    assert_comes_back(fit, expected_in(FOLDER)["new"], tmp_path)


def test_a_forest_of_an_array_comes_back_without_names(tmp_path):
    x = np.random.default_rng(1).random((30, 2))
    fit = ranger(x=x, y=x[:, 0], num_trees=3, seed=1)
    assert there_and_back(fit, tmp_path).predict(x).predictions.equals(fit.predict(x).predictions)


@pytest.mark.filterwarnings("ignore:The response has five or fewer")
def test_a_leaf_gives_r_its_responses_by_their_weights(tmp_path):
    d = pd.DataFrame({"a": np.arange(8.0), "y": [1.0, 2, 3, 4] * 2})
    weights = [0, 1, 2, 3] * 2
    fit = ranger("y ~ a", d, 60, min_node_size=8, case_weights=weights, quantreg=True, seed=1)
    picked = there_and_back(fit, tmp_path).predict(d[:1], type="quantiles", what=list).predictions
    assert_allclose(np.bincount(picked.iloc[0].astype(int))[1:], [0, 10, 20, 30], atol=1)


def test_a_leaf_gives_r_no_response_from_outside_a_given_bag(tmp_path):
    d = pd.DataFrame({"a": np.arange(8.0), "y": np.arange(8.0)})
    bags = [np.arange(8) % 2, 1 - np.arange(8) % 2] * 5
    fit = ranger("y ~ a", d, 10, min_node_size=8, inbag=bags, quantreg=True, seed=1)
    picked = there_and_back(fit, tmp_path).predict(d[:1], type="quantiles", what=list).predictions
    assert (picked.iloc[0] % 2).tolist() == [1, 0] * 5


@pytest.mark.filterwarnings("ignore:.*no training row had")
@pytest.mark.parametrize("kind", ["regression", "quantiles"])
def test_the_rows_can_be_left_out(kind, tmp_path):
    fit, new = fitted(kind), table(2, 50)[0]
    back = there_and_back(fit, tmp_path, keep_rows=False)
    assert back.predict(new).predictions.equals(fit.predict(new).predictions)
    assert repr(back) == repr(fit)
    with (tmp_path / "fit.rds").open("rb") as file:
        fields = parse(file)[0].fields()
    del fields["forest"]
    assert max(map(len, fields.values())) <= fit.num_independent_variables


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(a)", r"cannot compute log\(a\)"),
        ("y ~ a * b", "cannot compute a:b"),
        ("y ~ lag", "unit of a duration such as 'lag'"),
        ("y ~ clock", "'clock' has none"),
    ],
)
def test_what_rs_ranger_would_not_read_as_here_is_refused(formula, message, tmp_path):
    a = np.arange(1.0, 21)
    lag = pd.to_timedelta(a, "min")
    d = pd.DataFrame({"y": a, "a": a, "b": a % 3, "lag": lag, "clock": pd.Timestamp(0) + lag})
    with pytest.raises(ValueError, match=message):
        saveRDS(ranger(formula, d, num_trees=2, seed=1), tmp_path / "fit.rds")
