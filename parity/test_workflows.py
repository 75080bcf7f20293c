"""R's fitted workflows, read from their files, against what R predicts from them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from parity.r import in_r
from pyrandomforest import readRDS
from tests.cases.case import Case
from tests.cases.groups.tidymodels import r_recipe, random_steps, random_table

_FIT = """suppressMessages(library(tidymodels))
model <- rand_forest("%s", "%s", trees = 9)
saveRDS(fit <- fit(workflow(%s, model), d), "%s")
list(predicted = predict(fit, new, type = "%s"))
"""
_MORE = [
    [("dummy", ["o"], {})],
    [("pca", ["all_numeric_predictors()"], {"num_comp": 3})],
    [("integer", ["k"], {}), ("impute_mode", ["all_nominal_predictors()"], {})],
    [],
]


def test_random_workflows_predict_as_in_r(tmp_path):
    cases = []
    for number in range(24):
        rng = np.random.RandomState(number)
        n_classes, engine = rng.choice([0, 2, 3]), rng.choice(["ranger", "randomForest"])
        d, steps = random_table(rng, 150, n_classes, True), random_steps(rng, True)
        if ("integer", ["o", "t"]) not in [step[:2] for step in steps]:
            steps += _MORE[number % 4]
        mode, kind = ("classification", "prob") if n_classes else ("regression", "numeric")
        code = _FIT % (mode, engine, r_recipe(steps), tmp_path / str(number), kind)
        cases.append(Case(str(number), code, dict, {"d": d[30:], "new": d[:30], "kind": kind}))
    for case, answer in zip(cases, in_r(cases).values(), strict=True):
        assert not isinstance(answer, str), answer
        fit = pickle.loads(pickle.dumps(readRDS(tmp_path / case.name)))
        ours = fit.predict(case.inputs["new"].drop(columns="y"), case.inputs["kind"])
        assert_allclose(ours.to_numpy().ravel("F"), answer["predicted"], 1e-12, err_msg=case.r)


def test_another_step_is_refused_by_name(tmp_path):
    steps = "recipe(y ~ a, d) |> step_sqrt(a)"
    code = _FIT % ("regression", "ranger", steps, tmp_path / "fit", "numeric")
    d = pd.DataFrame({"a": np.arange(30.0), "y": np.arange(30.0)})
    in_r([Case("", code, dict, {"d": d, "new": d})])
    with pytest.raises(ValueError, match="step_sqrt, which is not ported"):
        readRDS(tmp_path / "fit")
