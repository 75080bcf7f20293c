"""`fit` and `predict` of the scikit-learn classifiers and regressors."""

from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing
from pyrandomforest._util.resources import require_extra
from pyrandomforest._util.threads import thread_count
from pyrandomforest.model.base import model_of
from pyrandomforest.rbase.arithmetic import r_log
from pyrandomforest.sklearn.base import ForestEstimator

require_extra("sklearn")

from sklearn.base import ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402


class ForestClassifier(ClassifierMixin, ForestEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. `sample_weight` is R's `weights`, and `groups` is `clusters`."""
        frame, labels = self._table(X, fitting=True), self._target(y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {listing(classes.tolist())}; it needs two.")
        response = pd.Categorical.from_codes(codes, classes.tolist())
        self._grow(frame, pd.Series(response, name=getattr(y, "name", None)), sample_weight, groups)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most probability for its `cutoff`; in a tie, the first."""
        x = self._encode(X)
        return self.classes_[model_of(self).ensemble().predicted(x, thread_count(self.n_jobs))]

    def predict_proba(self, X: Any) -> Floats:
        """Return the classes' probabilities, from their shares of each row's leaves."""
        x = self._encode(X)
        return model_of(self).ensemble().probabilities(x, thread_count(self.n_jobs))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`, which is -inf for a probability of 0."""
        return r_log(self.predict_proba(X))


class ForestRegressor(RegressorMixin, ForestEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. `sample_weight` is R's `weights`, and `groups` is `clusters`."""
        frame, values = self._table(X, fitting=True), self._target(y)
        try:
            values = values.astype(np.float64) if values.dtype.kind in "OUS" else values
        except ValueError:
            raise ValueError("y is not numeric. For classes, use a classifier.") from None
        self._grow(frame, pd.Series(values, name=getattr(y, "name", None)), sample_weight, groups)
        return self

    def predict(self, X: Any) -> Floats:
        """Return each row's prediction."""
        x = self._encode(X)
        return model_of(self).ensemble().predicted(x, thread_count(self.n_jobs))
