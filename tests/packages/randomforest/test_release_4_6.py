"""Fits recorded from randomForest 4.6-12, which `tools.record` cannot make with today's R."""

import json
import re

import numpy as np
import pytest

from pyrandomforest import load_dataset, na_omit, randomForest, runif, set_seed, treesize
from tests.pages import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

FITS = json.loads((ROOT / "tests" / "recorded" / "release-4.6-12.json").read_bytes())["cases"]


@pytest.mark.parametrize("fit", FITS, ids=lambda fit: fit["call"])
def test_a_fit_has_the_digits_of_the_older_release(fit):
    formula, dataset, arguments = re.fullmatch(r"\w+\((.*?), (\w+), (.*)\)", fit["call"]).groups()
    settings = eval(f"dict({arguments})", {"TRUE": True, "FALSE": False, "c": lambda *v: v})
    set_seed(fit["seed"], sample_kind="Rounding", release="4.6-12")
    rf = randomForest(formula, na_omit(load_dataset(dataset)), **settings)
    assert runif(1).item() == float.fromhex(fit["next_runif"])
    assert treesize(rf).tolist() == fit["treesize"]
    errors = rf.mse if rf.type == "regression" else rf.err_rate.OOB
    for found, field in (errors, "error"), (rf.importance, "importance_by_column"):
        assert np.ravel(found, "F").tolist() == list(map(float.fromhex, fit[field]))
