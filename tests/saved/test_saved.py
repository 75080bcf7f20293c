"""Files and pickles of every format version give what their own release gave."""

import json

import pytest

from pyrandomforest import grow, load_dataset
from tests.saved.figures import FOLDER, INCOMPLETE, figures_of, opened, saved_files

RECORDS = {
    name: record
    for path in sorted(FOLDER.glob("version-*.json"))
    for name, record in json.loads(path.read_text()).items()
}


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("path", saved_files(""), ids=lambda path: path.name)
def test_a_saved_model_gives_its_recorded_predictions_and_figures(path):
    found, expected = figures_of(path), RECORDS[path.name]
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == expected[name], name


@pytest.mark.parametrize("name", ["unsupervised", "parallel"])
def test_a_version_1_forest_can_grow(name):
    training = load_dataset("Carseats").head(40)
    training.loc[3, "Age"] = None
    rf = opened(FOLDER / f"version-1-{name}.npz")
    assert grow(rf, 1, data=training).ntree == rf.ntree + 1


def test_a_version_1_forest_has_no_fills_and_says_so():
    with pytest.warns(UserWarning, match="rows of newdata get no prediction"):
        assert opened(FOLDER / "version-1-parallel.npz").predict(INCOMPLETE).isna().any()
