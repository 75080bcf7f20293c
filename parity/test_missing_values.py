"""Forests on messy tables, against R's missForest and scikit-learn."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

from parity.outside_data import DATA, needs_outside_data
from parity.r import in_r, run_r
from pyrandomforest import load_dataset, missForest, na_learn, na_roughfix, randomForest
from pyrandomforest.sklearn import RandomForestClassifier
from tests.cases.case import Case
from tests.trees.reference import with_missing

SEEDS = 12

# 16 differences are tested, each with 11 degrees of freedom.
MAX_STANDARD_ERRORS = 4

_R = """
fit <- missForest::missForest(xmis, xtrue = xtrue, ntree = 50, backend = backend)
list(errors = c(fit$error, fit$OOBerror))"""


@pytest.mark.parametrize("backend", ["randomForest", "ranger"])
@pytest.mark.parametrize("name", ["iris", "Carseats"])
def test_missForest_has_the_true_and_estimated_errors_of_Rs(name, backend):
    table = load_dataset(name).head(200)
    table = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    blanked = [with_missing(table, seed) for seed in range(SEEDS)]
    cases = [
        Case(str(seed), _R, dict, {"xmis": each, "xtrue": table, "backend": backend})
        for seed, each in enumerate(blanked)
    ]
    theirs = np.array([answer["errors"] for answer in in_r(cases).values()])
    fits = [
        missForest(each, xtrue=table, ntree=50, backend=backend, random_state=seed)
        for seed, each in enumerate(blanked)
    ]
    ours = np.array([[*fit.error, *fit.OOBerror] for fit in fits])
    error = (ours - theirs).std(axis=0, ddof=1) / np.sqrt(SEEDS)
    figures = pd.DataFrame(
        {"R": theirs.mean(axis=0), "ours": ours.mean(axis=0), "error": error},
        ["true NRMSE", "true PFC", "OOB NRMSE", "OOB PFC"],
    )
    print(figures)
    assert ((figures.ours - figures.R).abs() <= MAX_STANDARD_ERRORS * figures.error).all()


def test_large_leaves_rank_a_rare_class_as_well_as_scikit_learns():
    table = pd.read_csv(io.StringIO(run_r("write.csv(ISLR::Caravan, row.names = FALSE)")))
    y = table.pop("Purchase") == "Yes"
    test = np.arange(len(y)) % 3 == 0
    ours, theirs = (
        roc_auc_score(y[test], model.fit(table[~test], y[~test]).predict_proba(table[test])[:, 1])
        for model in (
            RandomForestClassifier(ntree=200, nodesize=200, random_state=1),
            ensemble.RandomForestClassifier(200, min_samples_split=201, random_state=1),
        )
    )
    print(ours, theirs)
    assert ours > theirs - 0.01 > 0.7


@needs_outside_data
@pytest.mark.parametrize("action", [na_learn, na_roughfix])
def test_every_non_voter_is_predicted_though_no_row_is_complete(action):
    table = pd.read_csv(DATA / "nonvoters_data.csv").drop(columns=["RespId", "weight"])
    test = np.arange(len(table)) % 4 == 0
    rf = randomForest(
        "voter_category ~ .", table[~test], ntree=50, na_action=action, random_state=1
    )
    predicted = rf.predict(table[test])
    assert predicted.notna().sum() == 1459
    assert (predicted == table.voter_category[test]).mean() > 0.6
