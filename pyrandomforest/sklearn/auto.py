"""`autoForest` as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest.engine.forest import Forest
from pyrandomforest.packages.auto.model import AutoForest
from pyrandomforest.packages.auto.tuned_forest import fit_tuned
from pyrandomforest.sklearn.base import ForestEstimator, training_rows
from pyrandomforest.sklearn.tasks import ForestClassifier, ForestRegressor


class _AutoEstimator(ForestEstimator):
    _fit_type = AutoForest

    @named_arguments
    def __init__(self, *, random_state: Any = None, n_jobs: int | None = None) -> None:
        self._keep(locals())

    def _grow(self, frame: Any, y: pd.Series, sample_weight: Any, groups: Any) -> None:
        settings = self._settings(frame, y, sample_weight, groups)
        self._take(fit_tuned(training_rows(settings), settings["random_state"], self.n_jobs))


class AutoForestClassifier(_AutoEstimator, ForestClassifier):
    """`autoForest` as a scikit-learn classifier. `random_state` and `n_jobs` are as there.

    Attributes:
        forest_: The fitted `AutoForest`.
        classes_: The labels, sorted.
        feature_importances_: The decrease in Gini impurity, scaled to sum to 1.
        oob_score_: The out-of-bag accuracy.
        oob_decision_function_: Each training row's out-of-bag probabilities.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> X, y = iris.drop(columns="Species"), iris.Species
    >>> AutoForestClassifier(random_state=1).fit(X, y).predict(X.iloc[[0, 100]]).tolist()
    ['setosa', 'virginica']
    """


class AutoForestRegressor(_AutoEstimator, ForestRegressor):
    """`autoForest` as a scikit-learn regressor. `random_state` and `n_jobs` are as there.

    Attributes:
        forest_: The fitted `AutoForest`.
        feature_importances_: The decrease in squared error, scaled to sum to 1.
        oob_score_: The out-of-bag R squared. `forest_.r_squared` also allows for the tuning.
        oob_prediction_: Each training row's out-of-bag prediction.

    >>> from pyrandomforest import load_dataset
    >>> Boston = load_dataset("Boston")
    >>> X, y = Boston.drop(columns="medv"), Boston.medv
    >>> AutoForestRegressor(random_state=1).fit(X, y).oob_score_ > 0.85
    True
    """

    def _take(self, forest: Forest) -> Self:
        super()._take(forest)
        if forest.training is not None:
            self.oob_prediction_ = np.array(self.forest_.predicted)
            y, misses = forest.rows.targets, self.oob_prediction_ - forest.rows.targets
            self.oob_score_ = float(1 - np.nanmean(misses**2) / (y.var() or np.nan))
        return self
