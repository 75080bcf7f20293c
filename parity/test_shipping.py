"""Models leave the package: for a server that has only ONNX Runtime, for skops and for MLflow."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import gbm, load_dataset, predict, randomForest, ranger, to_onnx
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.interop.serving import feeds, on_thresholds
from tests.pages import page_imports, run_page
from tests.test_docs import OPTIONAL, WITH_EXAMPLES
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SERVER = """
import importlib.util, json, sys
import numpy as np, onnxruntime
assert not any(map(importlib.util.find_spec, ["pyrandomforest", "onnx", "pandas", "numba"]))
session, request = onnxruntime.InferenceSession(sys.argv[1]), json.load(sys.stdin)
inputs = {
    each.name: np.array(request[each.name], object if "string" in each.type else float)
    for each in session.get_inputs()
}
json.dump([each.tolist() for each in session.run(None, inputs)], sys.stdout)
"""


@pytest.fixture(scope="module", params=["onnxruntime", "onnxruntime==1.25.*"])
def serve(request, tmp_path_factory):
    import onnxruntime

    folder = tmp_path_factory.mktemp("server")
    python, path, uv = (
        folder / "env" / "bin" / "python",
        folder / "m.onnx",
        [sys.executable, "-m", "uv"],
    )
    subprocess.run([*uv, "venv", "-q", "--python", sys.executable, folder / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "-q", "--python", python, request.param], check=True)

    def run(model, rows):
        to_onnx(model, path)
        columns = feeds(onnxruntime.InferenceSession(str(path)), rows)
        text = json.dumps({name: values.tolist() for name, values in columns.items()})
        command = [python, "-I", "-c", SERVER, path]
        return json.loads(subprocess.check_output(command, input=text, text=True, timeout=60))

    return run


@pytest.mark.parametrize("n_levels", [3, 31, 32, 33, 64, 65, 300])
def test_a_bare_server_predicts_as_deep_forests_do(serve, n_levels):
    table = mixed_table(1500, n_levels, 3, n_levels)
    for place, name in enumerate("agh"):
        table[name] = table[name].mask(np.arange(len(table)) % 9 == place)
    rf = randomForest("y ~ .", table, ntree=40, na_action="na_learn", random_state=1)
    rows = on_thresholds(table, forest_of(rf).schema, kept_trees(forest_of(rf)), 1, 3000)
    predicted, prob = serve(rf, rows)
    assert predicted == predict(rf, rows).tolist()
    assert_array_equal(prob, predict(rf, rows, type="prob"))
    fit = ranger("y ~ .", table, num_trees=40, probability=True, seed=1)
    assert_array_equal(serve(fit, rows)[1], predict(fit, rows).predictions)


def test_a_bare_server_predicts_numbers(serve):
    Carseats = load_dataset("Carseats")
    for model in (randomForest("Sales ~ .", Carseats), gbm("Sales ~ .", "gaussian", Carseats)):
        assert_allclose(serve(model, Carseats)[0], predict(model, Carseats), rtol=1e-13)


@pytest.mark.parametrize(
    ("kind", "response"), [(RandomForestClassifier, "ShelveLoc"), (RandomForestRegressor, "Sales")]
)
def test_the_estimators_survive_skops_and_mlflow(kind, response, tmp_path):
    import mlflow.sklearn
    import skops.io

    X = load_dataset("Carseats")
    y = X.pop(response)
    model = kind(20, random_state=1).fit(X, y)
    trusted = [f"pyrandomforest.sklearn.{kind.__name__}"]
    mlflow.sklearn.save_model(model, tmp_path, skops_trusted_types=trusted, pip_requirements=[])
    assert list(tmp_path.glob("*.skops"))
    for back in (
        skops.io.loads(skops.io.dumps(model), trusted),
        mlflow.sklearn.load_model(tmp_path),
    ):
        assert_array_equal(back.predict(X), model.predict(X))
        assert back.forest_.predicted.equals(model.forest_.predicted)
        assert not forest_of(back).rows.has_x


@pytest.mark.parametrize(
    "page", [page for page in WITH_EXAMPLES if page_imports(page) & OPTIONAL], ids=lambda p: p.name
)
def test_pages_with_optional_imports_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)
