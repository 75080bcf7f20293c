"""What a user can see of a result: its fields, its printout and its predictions."""

import copy

import numpy as np
import pandas as pd
from numpy.testing import assert_equal
from sklearn.base import BaseEstimator

from pyrandomforest import RandomForest, Ranger, predict
from pyrandomforest._util.fields import RList
from pyrandomforest.caret import Train


def fields(result, prefix=""):
    """Return the public fields by name, as the result hands them out, and those of its parts."""
    if isinstance(result, pd.DataFrame):
        return {"table": result}
    names = [name for name in dir(result) if not name.startswith("_")]
    if isinstance(result, BaseEstimator):  # Its settings are the caller's own, by convention.
        names = [name for name in names if name.endswith("_") and hasattr(result, name)]
    found = {}
    for name in names:
        value = getattr(result, name)
        if isinstance(value, RList):
            found |= fields(value, f"{prefix}{name}.")
        elif not callable(value):
            found[prefix + name] = value
    return found


def predictions(model, new, needing_rows=True):
    """Return each kind of prediction, or only those that need nothing of the training rows."""
    if new is None or not hasattr(model, "predict"):
        return {}
    if isinstance(model, BaseEstimator):
        methods = [name for name in ("predict", "predict_proba", "apply") if hasattr(model, name)]
        return {name: getattr(model, name)(new) for name in methods}
    if isinstance(model, Ranger):
        types = ["response", "terminalNodes"]
        types += ["quantiles"] * (needing_rows and "quantreg" in model.call)
        return {type: predict(model, new, type=type).predictions for type in types}
    found = {"predict": predict(model, new)}
    if isinstance(model, RandomForest) and model.classes:
        found["prob"] = predict(model, new, type="prob")
    if isinstance(model, Train) and model.levels and model.control.classProbs:
        found["prob"] = predict(model, new, type="prob")
    return found


def observe(result, new):
    """Return a copy of all that can be seen."""
    printed = {} if isinstance(result, BaseEstimator) else {"printed": str(result)}
    return copy.deepcopy(fields(result) | predictions(result, new) | printed)


def _assert_same_value(one, other):
    assert type(one) is type(other)
    if isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    elif isinstance(one, pd.Series):
        pd.testing.assert_series_equal(one, other, check_exact=True)
    elif isinstance(one, np.ndarray):
        np.testing.assert_array_equal(one, other, strict=True)
    elif isinstance(one, pd.Categorical):
        pd.testing.assert_extension_array_equal(one, other)
    elif isinstance(one, list):
        for pair in zip(one, other, strict=True):
            _assert_same_value(*pair)
    elif isinstance(one, bytes):
        assert hash(one) == hash(other)  # Their difference would be too long to print.
    else:
        assert_equal(one, other)


def assert_same(seen, expected):
    assert seen.keys() == expected.keys()
    differences = {}
    for name, value in expected.items():
        try:
            _assert_same_value(seen[name], value)
        except AssertionError as difference:
            differences[name] = str(difference)
    assert not differences, f"These differ: {list(differences)}\n" + "\n".join(differences.values())
