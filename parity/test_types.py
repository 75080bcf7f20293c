"""A type checker accepts the manual's examples, knows our results, and catches misspellings."""

import subprocess
import sys

import pytest

from tests.pages import ROOT, page_code
from tests.test_docs import WITH_EXAMPLES

pytestmark = pytest.mark.xdist_group("mypy")

# pandas has no types of its own. These stand in for them, so that its classes are not Any.
PANDAS = """
from typing import Any
class Series:
    def __getattr__(self, name: str) -> Series: ...
class DataFrame:
    def __getattr__(self, name: str) -> Series: ...
def __getattr__(name: str) -> Any: ...
"""

CALLS = """
from typing import assert_type
import pandas as pd
import xarray as xr
from pyrandomforest import RandomForest, gbm, load, predict, randomForest, ranger, tree
from pyrandomforest.model.prediction import Prediction
from pyrandomforest.packages.ranger.prediction import RangerPrediction

table = pd.DataFrame()
rf, fit, boosted = randomForest("y ~ .", table), ranger("y ~ .", table), gbm("y ~ .")
assert_type(predict(rf), pd.Series)
assert_type(predict(rf, table, cutoff=[0.3, 0.7]), pd.Series)
assert_type(predict(rf, newdata=table, type="prob"), pd.DataFrame)
assert_type(rf.predict(table, "vote", norm_votes=False), pd.DataFrame)
assert_type(predict(rf, table, nodes=True), Prediction)
assert_type(rf.predict(table, type="prob", predict_all=True), Prediction)
assert_type(predict(rf, xr.Dataset(), type="prob"), xr.DataArray)
assert_type(predict(boosted, xr.DataArray(), n_trees=5), xr.DataArray)
assert_type(predict(fit, table, type="se"), RangerPrediction)
assert_type(predict(boosted, table, n_trees=5), pd.Series | pd.DataFrame)
assert_type(load("rf.npz", RandomForest), RandomForest)
predict(rf, table, typ="prob")  # refused
rf.predict(table, norm_vote=False)  # refused
predict(fit, table, quantile=[0.5])  # refused
predict(boosted, table, ntrees=5)  # refused
predict(tree("y ~ ."), table, typo="class")  # refused
load("rf.npz", RandomForest).ntrees  # refused
load("rf.npz", knd=RandomForest)  # refused
"""


def errors(folder, scripts):
    """Return mypy's errors in the scripts, under the settings that a user would have."""
    for name, code in scripts.items():
        (folder / name).write_text(code, encoding="utf-8")
    settings = f"[mypy]\nmypy_path = {ROOT}\nignore_missing_imports = True\nfollow_imports = silent"
    (folder / "mypy.ini").write_text(settings)
    command = [sys.executable, "-m", "mypy", *scripts]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return [line for line in done.stdout.splitlines() if ": error:" in line]


def script_name(page):
    return f"page_{page.stem.replace('-', '_')}.py"


@pytest.fixture(scope="module")
def errors_in_pages(tmp_path_factory):
    scripts = {script_name(page): page_code(page) for page in WITH_EXAMPLES}
    return errors(tmp_path_factory.mktemp("pages"), scripts)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_pass_mypy(page, errors_in_pages):
    assert [line for line in errors_in_pages if line.startswith(script_name(page))] == []


def test_results_are_known_and_misspelt_keywords_are_caught(tmp_path):
    (tmp_path / "pandas.pyi").write_text(PANDAS)
    found = errors(tmp_path, {"calls.py": CALLS})
    expected = {k for k, line in enumerate(CALLS.splitlines(), 1) if line.endswith("# refused")}
    assert {int(line.split(":")[1]) for line in found} == expected, "\n".join(found)
