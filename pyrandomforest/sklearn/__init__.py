"""The forest as scikit-learn estimators, with R's parameter names and defaults."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.extras import require_extra
from pyrandomforest._util.messages import listing
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import as_frame
from pyrandomforest.forest import RandomForest
from pyrandomforest.forest.accumulators.importance import ImpurityDecrease
from pyrandomforest.forest.accumulators.shares import OutOfBagShares, probabilities
from pyrandomforest.forest.model import forest_of
from pyrandomforest.forest.prediction import (
    mean_predictions,
    predicted_probabilities,
    predicted_totals,
)
from pyrandomforest.forest.random_forest import fit_by_arguments, read_rows

require_extra("sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]


def _holds_labels(table: Any) -> bool:
    """Tell whether a table would lose something by becoming an array of numbers."""
    if hasattr(table, "columns"):
        return True
    cells = np.asarray(table, object) if isinstance(table, list | tuple) else table
    kind = cells.dtype.kind if isinstance(cells, np.ndarray) and cells.ndim == 2 else ""
    return kind in ("O", "U") and any(isinstance(cell, str) for cell in cells.flat)


def _unmasked(values: Any) -> np.ndarray:
    """Return an array in which whatever was masked is missing."""
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(object))
    return np.asarray(values)


def _refuse(names: Any, found: Any, what: str, remedy: str) -> None:
    if np.any(found):
        columns = [name for name, has in zip(names, found, strict=True) if has]
        raise ValueError(
            f"X has {what} in the column{'s' * (len(columns) > 1)} {listing(columns)}. {remedy}"
        )


class _Forest(BaseEstimator):
    """What the two estimators share. Rows are paired by position, as scikit-learn pairs them."""

    def _keep(self, parameters: dict[str, Any]) -> None:
        for name in parameters.keys() - {"self"}:
            setattr(self, name, parameters[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, fitting: bool) -> pd.DataFrame:
        if np.ma.isMaskedArray(X) and X.ndim == 2:  # check_array would drop the mask.
            X = as_frame(X, "X")
        if not _holds_labels(X):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self)
        frame = as_frame(X, "X")
        validate_data(self, frame, reset=fitting, skip_check_array=True)
        return frame

    def _target(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        values = column_or_1d(_unmasked(y), warn=True)
        if missing := np.count_nonzero(pd.isna(values)):
            raise ValueError(f"y is missing (NaN) in {missing:,} rows. Drop those rows.")
        return values

    def _grow(self, frame: pd.DataFrame, y: pd.Series, sample_weight: Any) -> None:
        settings = self.get_params()
        if not isinstance(self.strata, str | None):
            raise TypeError(
                "strata must be the name of a column of X, so that it is split along with the rows."
            )
        if isinstance(self.mtry, float | np.floating) and 0 < self.mtry <= 1:
            raise ValueError(
                f"mtry counts columns, so mtry={self.mtry} is not a share of them. For one column "
                f"give mtry=1, and for all give mtry={frame.shape[1]}, which is X.shape[1]."
            )
        if self.random_state is None:  # NumPy's global generator, and never R's stream.
            settings["random_state"] = check_random_state(None)
        if len(y) != len(frame):
            raise ValueError(f"y has {len(y):,} values, but X has {len(frame):,} rows.")
        weights = None if sample_weight is None else _unmasked(sample_weight)
        if weights is not None and weights.ndim == 0:
            weights = np.full(len(frame), weights)
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero for every row, so none could be drawn.")
        settings |= {"x": frame, "y": y.set_axis(frame.index), "weights": weights}
        training = read_rows("fit", settings | {"na_action": "na_learn"})
        if not np.isnan(training.x.max()):
            training = replace(training, schema=replace(training.schema, missing="follow"))
        classifies = training.schema.task.classifies
        also = [OutOfBagShares] * classifies
        forest = fit_by_arguments(training, settings, None, also, class_shares=classifies)
        self.forest_ = RandomForest(forest)
        self.forest_.call = " ".join(repr(self).split())
        decrease = forest[ImpurityDecrease].totals
        self.feature_importances_ = decrease / (decrease.sum() or 1.0)

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self, "forest_")
        schema = forest_of(self.forest_).schema
        frame = self._table(X, fitting=False)  # Its names, if both sides have any, are checked.
        x = schema.encode(frame.set_axis(schema.names, axis=1), "X").x
        _refuse(schema.names, np.isinf(x).any(axis=1), "infinite values", "Make them NaN.")
        if not schema.learns_missing:  # It was saved by release 0.1.0.
            _refuse(schema.names, np.isnan(x).any(axis=1), "missing values (NaN)", "Fit it again.")
        return x


class RandomForestClassifier(ClassifierMixin, _Forest):
    """`randomForest` for a class label. The parameters are `randomForest`'s.

    Lists given for `classwt`, `cutoff` and `sampsize` are in the order of `classes_`.

    Attributes:
        forest_: The fitted `RandomForest`.
        classes_: The labels, sorted.
        feature_importances_: `MeanDecreaseGini`, scaled to sum to 1.
        oob_score_: The out-of-bag accuracy.
        oob_decision_function_: Each training row's out-of-bag probabilities.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> X, y = iris.drop(columns="Species"), iris.Species
    >>> model = RandomForestClassifier(ntree=50, random_state=1).fit(X, y)
    >>> model.predict(X.iloc[[0, 100]]).tolist()
    ['setosa', 'virginica']
    """

    def __init__(
        self,
        ntree: int = 500,
        *,
        mtry: float | None = None,
        replace: bool = True,
        classwt: Any = None,
        cutoff: Any = None,
        strata: str | None = None,
        sampsize: Any = None,
        nodesize: float = 1,
        maxnodes: float | None = None,
        importance: bool = False,
        localImp: bool = False,
        nPerm: int = 1,
        proximity: bool = False,
        oob_prox: bool | None = None,
        norm_votes: bool = True,
        do_trace: bool | int = False,
        keep_inbag: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. `sample_weight` is R's `weights`: each row's chance of being drawn."""
        frame, labels = self._table(X, fitting=True), self._target(y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {listing(classes.tolist())}; it needs two.")
        response = pd.Categorical.from_codes(codes, classes.tolist())
        self._grow(frame, pd.Series(response, name=getattr(y, "name", None)), sample_weight)
        self.classes_ = classes
        shares = probabilities(forest_of(self.forest_)[OutOfBagShares].sums)
        right = (self._winners(shares) == codes)[~np.isnan(shares[:, 0])]
        self.oob_score_ = float(right.mean()) if len(right) else np.nan
        self.oob_decision_function_ = shares
        return self

    def _winners(self, shares: Floats) -> np.ndarray:
        return (shares / forest_of(self.forest_).options.cutoff).argmax(axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most probability for its `cutoff`; in a tie, the first."""
        winners = self._winners(self.predict_proba(X))
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> Floats:
        """Return the mean over the trees of the class shares in each row's leaf."""
        x = self._encode(X)
        return predicted_probabilities(forest_of(self.forest_), x, thread_count(self.n_jobs))


class RandomForestRegressor(RegressorMixin, _Forest):
    """`randomForest` for a number. The parameters are `randomForest`'s.

    Attributes:
        forest_: The fitted `RandomForest`.
        feature_importances_: `IncNodePurity`, scaled to sum to 1.
        oob_score_: The out-of-bag R squared, R's `rsq`.
        oob_prediction_: Each training row's out-of-bag prediction.

    >>> from pyrandomforest import load_dataset
    >>> Boston = load_dataset("Boston")
    >>> X, y = Boston.drop(columns="medv"), Boston.medv
    >>> RandomForestRegressor(ntree=50, random_state=1).fit(X, y).oob_score_ > 0.8
    True
    """

    def __init__(
        self,
        ntree: int = 500,
        *,
        mtry: float | None = None,
        replace: bool = True,
        strata: str | None = None,
        sampsize: Any = None,
        nodesize: float = 5,
        maxnodes: float | None = None,
        importance: bool = False,
        localImp: bool = False,
        nPerm: int = 1,
        proximity: bool = False,
        oob_prox: bool | None = None,
        do_trace: bool | int = False,
        corr_bias: bool = False,
        keep_inbag: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. `sample_weight` is R's `weights`: each row's chance of being drawn."""
        frame, values = self._table(X, fitting=True), self._target(y)
        try:
            values = values.astype(np.float64) if values.dtype.kind in "OUS" else values
        except ValueError:
            raise ValueError("y is not numeric. For classes, use RandomForestClassifier.") from None
        self._grow(frame, pd.Series(values, name=getattr(y, "name", None)), sample_weight)
        self.oob_score_ = float(self.forest_["rsq"][-1])
        self.oob_prediction_ = np.array(self.forest_.predicted)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the mean of the trees' predictions."""
        x = self._encode(X)
        forest = forest_of(self.forest_)
        return mean_predictions(forest, predicted_totals(forest, x, thread_count(self.n_jobs)))
