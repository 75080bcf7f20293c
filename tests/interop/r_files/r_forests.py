"""Comparing the forests that parity/scripts/forests.R saved with what R said of them."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import rdata
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import getTree, importance, readRDS, set_seed

FIXTURES = Path(__file__).with_name("from_r")
MERGED = ["combined", "grown", "combined_unsupervised"]
NAMES = [
    *("classification", "regression", "xy_classification", "xy_regression", "no_trees", "matrix"),
    *("unsupervised", "terms", "unlabelled", "excluded", "subset", "corrected", "inside", "called"),
    *("final_model", *MERGED),
]
ANSWERS = {
    "levels": {"size": ["S", "M", "L"], "word": ["x", "y", "z"]},
    "dates": {"day": "Date", "when": "POSIXct"},
}
_FIELDS = [
    *("predicted", "mse", "rsq", "err.rate", "confusion", "votes", "oob.times", "y", "inbag"),
    *("importance", "importanceSD", "localImportance", "proximity"),
]


@cache
def expected(folder=FIXTURES):
    return rdata.read_rds(folder / "expected.rds")


def table(folder=FIXTURES, name="new"):
    rows = expected(folder)[name].reset_index(drop=True)
    return rows.assign(
        day=pd.to_datetime(rows.day, unit="D"), when=pd.to_datetime(rows.when, unit="s")
    )


def new_rows(name, folder=FIXTURES):
    return table(folder)[["a", "b"]].to_numpy(float) if name == "matrix" else table(folder)


def read(name, folder=FIXTURES):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This forest has a bias correction")
        return readRDS(folder / f"{name}.rds", **(ANSWERS if name == "unlabelled" else {}))


def as_numeric(value):
    """Flatten a result as R's as.numeric does."""
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        value = (value.cat.codes + 1).where(value.notna())
    return np.asarray(value, float).ravel("F")


def _assert_fields(fields, names, facts, prefix=""):
    for name in names:
        assert (fields[name] is None) == (prefix + name not in facts), prefix + name
        if fields[name] is not None:
            ours, theirs = as_numeric(fields[name]), facts[prefix + name]
            if name in ("votes", "localImportance"):  # R has 0 or NaN for a row never out of bag.
                ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
            assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=prefix + name)


def _assert_test(rf, facts, truth):
    if rf.type == "classification":
        fields = ["predicted", "err.rate", "confusion", "votes", "proximity"]
        return _assert_fields(rf.test, fields, facts, "test.")
    _assert_fields(rf.test, ["predicted", "mse"], facts, "test.")
    if "test.mse" in facts:  # R scales the test rsq by the number of training rows.
        assert_allclose(rf.test.rsq, 1 - facts["test.mse"] / truth.var(ddof=0), rtol=1e-9)
    if "test.proximity" in facts:  # In regression, R divides it by ntree twice.
        shares = facts["test.proximity"].reshape(rf.test.proximity.shape, order="F") * rf.ntree
        assert_allclose(rf.test.proximity, np.where(np.eye(*shares.shape), 1, shares))
    return None


def assert_is_rs_forest(rf, name, folder=FIXTURES):
    facts = expected(folder)[name]
    _assert_fields(rf, ["importance", "importanceSD"] if name in MERGED else _FIELDS, facts)
    assert (rf.oob_times is None) == (name in MERGED)
    assert_allclose(as_numeric(importance(rf)), facts["scaled"], rtol=1e-9, atol=1e-12)
    assert (rf.test is None) == ("test.predicted" not in facts)
    if rf.test is not None:
        _assert_test(rf, facts, table(folder).y[:8])
    if name != "xy_regression":  # R's test rsq is wrong.
        assert repr(rf).split()[-len(words := " ".join(facts["printed"]).split()) :] == words
    assert (rf.forest is None) == ("tree" not in facts)
    if rf.forest is not None and name != "unlabelled":  # Its times are in days here.
        assert_array_equal(as_numeric(getTree(rf, rf.ntree)), facts["tree"])
    if "new" not in facts:
        return
    rows = new_rows(name, folder)
    if name == "corrected":  # R's predict misapplies corr.bias.
        assert_allclose(rf.predict(rows), facts["test.predicted"], rtol=1e-12)
        return
    kind = "response" if rf.type == "regression" else "prob"
    assert_array_equal(as_numeric(rf.predict(rows, type=kind)), facts["new"])
    set_seed(1)
    assert_array_equal(as_numeric(rf.predict(rows)), facts["drawn"])
    if name not in MERGED:
        assert_array_equal(as_numeric(rf.predict()), facts["out_of_bag"])
