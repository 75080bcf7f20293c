"""One of our scikit-learn estimators as a `State`: its forest, parameters and fitted attributes."""

import numbers
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest.model.base import forest_of
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from pyrandomforest.storage.row_labels import label_from_json, label_to_json
from pyrandomforest.storage.state import State, Stored, require

_NUMERIC_KINDS = "biufmM"
_BY_ROW = ("oob_prediction_", "oob_decision_function_")


def _parameter_to_json(value: Any) -> Any:
    """A parameter is one value, a value for each class, or values by label."""
    if isinstance(value, Mapping | pd.Series):
        return {"by_label": label_to_json(tuple(value.items()))}
    if np.ndim(value):
        return label_to_json(tuple(value))
    return label_to_json(value.item() if isinstance(value, np.ndarray) else value)


def _parameter_from_json(stored: Any) -> Any:
    if isinstance(stored, dict) and "by_label" in stored:
        pairs = State(stored).value("by_label", list)
        paired = all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
        require(paired, "a parameter's labels and values are not in pairs")
        return dict(label_from_json(pairs))
    value = label_from_json(stored)
    return list(value) if isinstance(value, tuple) else value


def _put_labels(state: State, name: str, labels: np.ndarray) -> None:
    if labels.dtype.kind in _NUMERIC_KINDS:
        state.put(name, labels)
    else:
        state.put(name, {"labels": label_to_json(tuple(labels)), "kind": labels.dtype.kind})


def _get_labels(state: State, name: str, count: int) -> np.ndarray:
    if name in state.arrays:
        return state.array(name, state.arrays[name].dtype.newbyteorder("="), count)
    about = State(state.value(name, dict))
    labels = label_from_json(about.value("labels", list))
    require(len(labels) == count, f"{name} has the wrong type or shape")
    if about.value("kind", str) == "U" and all(isinstance(label, str) for label in labels):
        return np.array(labels)
    return np.fromiter(labels, object)


class StoredEstimator(Stored):
    """Wraps an estimator for `save`. Reading gives back the estimator itself."""

    _kind = "estimator"

    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "forest_"):
            raise ValueError(f"This {type(estimator).__name__} is not fitted. Call fit first.")
        self._estimator = estimator

    def _without_rows(self) -> Self:
        kept = vars(self._estimator).items()
        lean = type(self._estimator)()
        vars(lean).update({name: value for name, value in kept if name not in _BY_ROW})
        lean.forest_ = lean.forest_._without_rows()
        return type(self)(lean)

    def _write(self, state: State) -> None:
        estimator = self._estimator
        estimator._stored_forest()._write(state)
        parameters = estimator.get_params()
        if not isinstance(parameters["random_state"], numbers.Real):  # A generator has moved on.
            parameters["random_state"] = None
        state.put("parameters", {k: _parameter_to_json(v) for k, v in parameters.items()})
        for name in ("classes_", "feature_names_in_"):
            if hasattr(estimator, name):
                _put_labels(state, name, getattr(estimator, name))
        for name in ("feature_importances_", "oob_score_", *_BY_ROW):
            state.put(name, getattr(estimator, name, None))

    @classmethod
    def _read(cls, state: State) -> Any:
        forest = RandomForest._read(state)
        fitted = forest_of(forest)
        require(forest.type != "unsupervised", "the estimator has no response")
        width, classes = len(fitted.schema.predictors), fitted.n_classes
        estimator: Any = RandomForestClassifier() if classes else RandomForestRegressor()
        parameters = state.value("parameters", dict)
        require(parameters.keys() <= estimator.get_params().keys(), "a parameter is unknown")
        estimator.set_params(**{k: _parameter_from_json(v) for k, v in parameters.items()})
        estimator.forest_, estimator.n_features_in_ = forest, width
        if "feature_names_in_" in state:
            estimator.feature_names_in_ = _get_labels(state, "feature_names_in_", width)
        estimator.feature_importances_ = state.array("feature_importances_", np.float64, width)
        estimator.oob_score_ = state.value("oob_score_", float)
        if classes:
            estimator.classes_ = _get_labels(state, "classes_", classes)
        if fitted.training is not None:
            shape = (len(fitted.training), classes) if classes else (len(fitted.training),)
            name = _BY_ROW[classes > 0]
            setattr(estimator, name, state.array(name, np.float64, *shape))
        return estimator
