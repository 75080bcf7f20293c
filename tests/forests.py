"""Comparing forests field by field, and the kinds of forest to compare."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import randomForest
from pyrandomforest.engine.accumulators.trees import KeptTrees
from tests.trees.reference import mixed_table

SCORES = ["predicted", "mse", "rsq", "err_rate", "confusion", "votes", "proximity"]
FIELDS = [*SCORES, "y", "oob_times", "inbag", "importance", "importanceSD", "localImportance"]
FIELDS += ["coefs"]

EVERYTHING = {"localImp": True, "proximity": True, "keep_inbag": True, "keep_forest": True}
KINDS = {
    "regression": (0, {"corr_bias": True, "nPerm": 2, **EVERYTHING}),
    "classification": (3, {"cutoff": [0.2, 0.3, 0.5], "sampsize": [15, 20, 25], **EVERYTHING}),
    "no trees": (2, {"weights": np.arange(90.0), "norm_votes": False, "importance": True}),
    "unsupervised": (0, EVERYTHING),
}


def table_for(kind):
    return mixed_table(90, 5, KINDS[kind][0])


def forest_of(kind, ntree=20, **arguments):
    table, settings = table_for(kind), {**KINDS[kind][1], **arguments}
    if kind == "unsupervised":
        return randomForest("~ .", table, ntree=ntree, **settings)
    test = table.iloc[::4]
    return randomForest("y ~ . + exp(a)", table, test, test.y, ntree=ntree, **settings)


def assert_same_value(one, other, name, rtol=0):
    assert type(one) is type(other), name
    if isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(
            one, other, check_exact=not rtol, rtol=rtol, atol=rtol, obj=name
        )
    elif isinstance(one, pd.Series):
        pd.testing.assert_series_equal(
            one, other, check_exact=not rtol, rtol=rtol, atol=rtol, obj=name
        )
    elif one is not None:
        assert_allclose(one, other, rtol=rtol, atol=rtol, err_msg=name, strict=True)


def assert_same_forest(one, other, rtol=0, but=()):
    for name in ("type", "engine", "ntree", "mtry", "classes"):
        assert one[name] == other[name], name
    for name in set(FIELDS) - set(but):
        assert_same_value(one[name], other[name], name, rtol)
    assert (one.test is None) == (other.test is None)
    for name in set(SCORES) - set(but) if one.test else ():
        assert_same_value(one.test[name], other.test[name], f"test.{name}", rtol)
    assert (one.forest is None) == (other.forest is None)
    if one.forest and "trees" not in but:
        for arrays in zip(*(rf._fitted[KeptTrees].trees for rf in (one, other)), strict=True):
            assert_array_equal(*arrays, strict=True)
