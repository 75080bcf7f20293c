"""One of our scikit-learn estimators as a `State`: its forest, parameters and fitted attributes."""

import numbers
from typing import Any, Self

import numpy as np

from pyrandomforest.data.task import Task
from pyrandomforest.model.base import forest_of
from pyrandomforest.packages.auto.model import AutoForest
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.sklearn import (
    AutoForestClassifier,
    AutoForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
)
from pyrandomforest.storage.records import Array, Field, Record, Sizes, Value
from pyrandomforest.storage.row_labels import (
    label_from_json,
    label_to_json,
    setting_from_json,
    setting_to_json,
)
from pyrandomforest.storage.state import State, Stored, require

_NUMERIC_KINDS = "biufmM"
_BY_ROW = ("oob_prediction_", "oob_decision_function_")
_ESTIMATORS: dict[tuple[type, Task], Any] = {
    (RandomForest, Task.CLASSIFICATION): RandomForestClassifier,
    (RandomForest, Task.REGRESSION): RandomForestRegressor,
    (Ranger, Task.SURVIVAL): RandomSurvivalForest,
    (AutoForest, Task.CLASSIFICATION): AutoForestClassifier,
    (AutoForest, Task.REGRESSION): AutoForestRegressor,
}


class _LabelArray(Field):
    """A vector of labels of any type. Numbers and times are an array, and others are JSON."""

    def __init__(self, length: str, **options: Any) -> None:
        super().__init__(**options)
        self.length = length

    def put(self, state: State, key: str, value: np.ndarray) -> None:
        if value.dtype.kind in _NUMERIC_KINDS:
            state.put(key, value)
        else:
            state.put(key, {"labels": label_to_json(tuple(value)), "kind": value.dtype.kind})

    def get(self, state: State, key: str, sizes: Sizes) -> np.ndarray:
        if key in state.arrays:
            return state.array(key, state.arrays[key].dtype.newbyteorder("="), sizes[self.length])
        about = State(state.value(key, dict))
        labels = label_from_json(about.value("labels", list))
        require(len(labels) == sizes[self.length], f"{key} has the wrong type or shape")
        if about.value("kind", str) == "U" and all(isinstance(label, str) for label in labels):
            return np.array(labels)
        return np.fromiter(labels, object)


_ATTRIBUTES = Record(
    parameters=Value(dict),
    feature_names_in_=_LabelArray("n_columns", default=None),
    feature_importances_=Array(np.float64, "n_columns"),
    oob_score_=Value(float),
    classes_=_LabelArray("n_classes", default=None),
    oob_prediction_=Array(np.float64, "n_rows", default=None),
    oob_decision_function_=Array(np.float64, "n_rows", "n_classes", default=None),
)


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
        parameters = {name: setting_to_json(value) for name, value in parameters.items()}
        _ATTRIBUTES.write(state, vars(estimator), parameters=parameters)

    @classmethod
    def _read(cls, state: State) -> Any:
        plain: Any = Ranger if "ranger.splitrule" in state else RandomForest
        forest = (AutoForest if "tuning.kinds" in state else plain)._read(state)
        sizes = forest_of(forest).sizes()
        kind: Any = _ESTIMATORS.get((type(forest), forest_of(forest).task))
        require(kind, "no estimator has such a forest")
        if not sizes["n_rows"]:
            del sizes["n_rows"]  # The forest has no rows for the estimator's own to match.
        found = {k: v for k, v in _ATTRIBUTES.read(state, **sizes).items() if v is not None}
        classifies, parameters = sizes["n_classes"] > 0, found.pop("parameters")
        require("classes_" in found or not classifies, "classes_ is missing")
        by_row = _BY_ROW[classifies]
        require(by_row in found or "n_rows" not in sizes, f"{by_row} is missing")
        estimator: Any = kind()
        require(parameters.keys() <= estimator.get_params().keys(), "a parameter is unknown")
        estimator.set_params(**{k: setting_from_json(v) for k, v in parameters.items()})
        vars(estimator).update(found, forest_=forest, n_features_in_=sizes["n_columns"])
        return estimator
