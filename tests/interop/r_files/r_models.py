"""Comparing the models that parity/scripts/caret.R and tidymodels.R saved with R's predictions."""

import pandas as pd
import rdata
from numpy.testing import assert_array_equal

from pyrandomforest import readRDS
from tests.interop.r_files.r_forests import FIXTURES, as_numeric

CARET = [
    f"caret_{name}"
    for name in ("formula", "ordered", "classes", "terms", "own_contrasts", "weighted")
]
TIDYMODELS = [
    *("parsnip_formula", "parsnip_xy"),
    *(f"workflow_{name}" for name in ("formula", "variables", "dummies", "recipe")),
]
_ANSWERS = {
    "caret_formula": {"dates": {"day": "Date"}},
    "workflow_formula": {"dates": {"day": "Date"}, "levels": {"word": ["x", "y", "z"]}},
}


def read_model(name, folder=FIXTURES, /, **arguments):
    return readRDS(folder / f"{name}.rds", **_ANSWERS.get(name, {}), **arguments)


def rows_and_predictions(name, folder=FIXTURES):
    expected = rdata.read_rds(folder / f"{name}_expected.rds")
    rows = expected["new"].reset_index(drop=True)
    return rows.assign(day=pd.to_datetime(rows.day, unit="D")), expected["predicted"]


def assert_predicts_as_r(name, folder=FIXTURES, rf=None):
    rf = read_model(name, folder) if rf is None else rf
    rows, predicted = rows_and_predictions(name, folder)
    ours = rf.predict(rows, type="prob" if rf.classes else "response")
    assert_array_equal(as_numeric(ours), predicted, err_msg=name)
