"""ranger() against R's over many seeds, and its quantiles against the quantile-forest package's."""

import inspect

import numpy as np
import pandas as pd
import pytest

from parity.outside_data import california, needs_outside_data
from parity.r import in_r, run_r
from parity.r_fits import fit_ranger_in_r
from pyrandomforest import load_dataset, ranger
from tests.cases.case import Case
from tests.interop.r_files.test_ranger_files import assert_predicts_as_r, expected_in

SEEDS, TREES = 30, 200
PROBABILITIES = np.array([0.05, 0.5, 0.95])
LIMIT = 4.5
"""In standard errors of a difference. It is wide because over a hundred figures are compared."""

# Forests of neighbouring seeds share trees in ranger, so each takes its seed from R's stream.
_R = f"""
pinball <- function(q) mean((new$y - q) * (c(0.05, 0.5, 0.95)[col(q)] - (new$y < q)))
list(runs = t(sapply(1:{SEEDS}, function(run) {{
  fit <- ranger::ranger(y ~ ., d, num.trees = {TREES}, num.threads = 1%s)
  c(%s)
}})))
"""


def pinball(quantiles, y):
    gap = np.asarray(y)[:, None] - np.asarray(quantiles)
    return np.mean(gap * (PROBABILITIES - (gap < 0)))


def _errors(fit, new):
    return [
        fit.prediction_error,
        *([] if fit.importance_mode == "none" else fit.variable_importance),
    ]


def _standard_errors(method):
    def ours(fit, new):
        errors = fit.predict(new, type="se", se_method=method).se.to_numpy()
        return [errors.mean(), np.median(errors)]

    se = f'predict(fit, new, type = "se", se.method = "{method}")$se'
    return f"(function(se) c(mean(se), median(se)))({se})", ours


ERRORS = "fit$prediction.error, fit$variable.importance", _errors
LOSS = (
    'pinball(predict(fit, new, type = "quantiles", quantiles = c(0.05, 0.5, 0.95))$predictions)',
    lambda fit, new: [
        pinball(fit.predict(new, type="quantiles", quantiles=PROBABILITIES).predictions, new.y)
    ],
)


def table(name):
    if name == "gaps":
        data = table("Boston")
        return data.assign(lstat=data.lstat.mask(np.random.default_rng(1).random(506) < 0.3))
    dataset, _, response = name.partition(" ")
    response = response or {"Boston": "medv", "Carseats": "Sales", "iris": "Species"}[dataset]
    return load_dataset(dataset).rename(columns={response: "y"})


def differences(name, figures, settings):
    """Return our means less R's, in standard errors of that difference, and both means."""
    data = table(name)
    held_out = np.arange(len(data)) % 4 == 0
    d, new = data[~held_out], data[held_out]
    given = "".join(f", {key.replace('_', '.')} = {key}" for key in settings)
    inputs = {"d": d, "new": new, **settings}
    answer = in_r([Case("", _R % (given, figures[0]), dict, inputs)])[""]
    assert not isinstance(answer, str), answer
    theirs = answer["runs"].reshape(SEEDS, -1, order="F")
    if "splitrule" not in settings:
        settings = {"respect_unordered_factors": "ignore"} | settings  # That is R's default.
    fits = (ranger("y ~ .", d, TREES, random_state=seed + 1, **settings) for seed in range(SEEDS))
    ours = np.array([figures[1](fit, new) for fit in fits])
    error = np.sqrt((ours.var(axis=0, ddof=1) + theirs.var(axis=0, ddof=1)) / SEEDS)
    means = pd.DataFrame({"ours": ours.mean(axis=0), "R": theirs.mean(axis=0)})
    return means.assign(z=(means.ours - means.R) / np.where(error > 0, error, 1))


PERMUTATION = {"importance": "permutation"}
AGREE = {
    "regression": ("Boston", ERRORS, {"importance": "impurity"}),
    "scaled": ("Boston", ERRORS, {**PERMUTATION, "scale_permutation_importance": True}),
    "corrected": ("Carseats", ERRORS, {"importance": "impurity_corrected"}),
    "extratrees": ("Carseats", ERRORS, {"splitrule": "extratrees", **PERMUTATION}),
    "order": ("Carseats", ERRORS, {"respect_unordered_factors": "order", **PERMUTATION}),
    "partition": ("Carseats", ERRORS, {"respect_unordered_factors": "partition", "replace": False}),
    "classes": ("Carseats ShelveLoc", ERRORS, PERMUTATION),
    "by-class": ("iris", ERRORS, {"sample_fraction": [0.1, 0.3, 0.2], "importance": "impurity"}),
    "weighted": ("Carseats Urban", ERRORS, {"class_weights": [3.0, 1.0], "min_node_size": 20}),
    "probability": ("Carseats US", ERRORS, {"probability": True, **PERMUTATION}),
    "columns": ("iris", ERRORS, {"split_select_weights": [1, 0.5, 0.1, 0.1], **PERMUTATION}),
    "jack": ("Boston", _standard_errors("jack"), {"keep_inbag": True}),
    "infjack": ("Boston", _standard_errors("infjack"), {"keep_inbag": True}),
    "shares": (
        "Carseats US",
        _standard_errors("infjack"),
        {"keep_inbag": True, "probability": True},
    ),
}


@pytest.mark.parametrize("name", AGREE)
def test_figures_agree_with_rangers_within_sampling_error(name):
    found = differences(*AGREE[name])
    if name == "corrected":  # R's error is that of the forest that splits on the permuted copies.
        assert found.z[0] < 0
        found = found[1:]
    assert (found.z.abs() < LIMIT).all(), found


def test_quantiles_from_all_of_a_leafs_responses_are_no_worse_than_from_one():
    assert differences("Boston", LOSS, {"quantreg": True}).z[0] < LIMIT


def test_the_best_split_on_missing_values_does_better_than_rangers():
    assert differences("gaps", ERRORS, {}).z[0] < 0


@needs_outside_data
def test_intervals_cover_california_as_quantile_forests_do():
    other = pytest.importorskip("quantile_forest").RandomForestQuantileRegressor
    (x, y), n_trees = california(), 100
    new = np.random.default_rng(1).random(len(y)) < 0.2
    fit = ranger(x=x[~new], y=y[~new], num_trees=n_trees, quantreg=True, random_state=1)
    ours = fit.predict(x[new], type="quantiles", quantiles=PROBABILITIES).predictions.to_numpy()
    theirs = other(n_trees, max_features=fit.mtry, min_samples_split=6, n_jobs=2, random_state=1)
    theirs = theirs.fit(x[~new], y[~new]).predict(x[new], quantiles=PROBABILITIES.tolist())
    assert np.mean((ours[:, 0] <= y[new]) & (y[new] <= ours[:, 2])) >= 0.88
    assert pinball(ours, y[new]) <= 1.02 * pinball(theirs, y[new])


def test_the_arguments_are_rangers_in_its_order():
    theirs = run_r("cat(names(formals(ranger::ranger)))").replace(".", "_").split()
    own = ["clusters", "random_state", "client"]
    assert list(inspect.signature(ranger).parameters) == [*theirs[:-1], *own]


def test_larger_forests_of_rs_predict_its_numbers(tmp_path):
    fit_ranger_in_r(tmp_path, rows=300, trees=10)
    for name in expected_in(tmp_path)["fits"]:
        assert_predicts_as_r(tmp_path, str(name))


def test_a_cluster_grows_the_same_forest():
    from distributed import Client

    settings = {"num_trees": 20, "quantreg": True, "importance": "impurity_corrected", "seed": 1}
    data = table("Boston")
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        there, here = (ranger("y ~ .", data, client=each, **settings) for each in (client, None))
    assert there.variable_importance.equals(here.variable_importance)
    assert there.predict(type="quantiles").predictions.equals(
        here.predict(type="quantiles").predictions
    )
