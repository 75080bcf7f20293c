"""The forest as scikit-learn estimators, with R's parameter names and defaults."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing
from pyrandomforest._util.resources import require_extra
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.survival import response_of_table, survival_table
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.quantiles import (
    keep_training_leaves,
    predicted_quantiles,
    read_probabilities,
)
from pyrandomforest.metrics.concordance import concordance
from pyrandomforest.model.base import forest_of
from pyrandomforest.packages.auto.model import AutoForest
from pyrandomforest.packages.auto.tuned_forest import fit_tuned
from pyrandomforest.packages.ranger.call import fit_ranger, read_rows as read_ranger_rows
from pyrandomforest.packages.ranger.curves import hazard_curves
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.sklearn.base import (
    ForestClassifier,
    ForestEstimator,
    ForestRegressor,
    fitted_forest,
    training_rows,
)
from pyrandomforest.storage.files import as_stored
from pyrandomforest.storage.state import Stored
from pyrandomforest.trees.format import INCIDENCE

require_extra("sklearn")

from sklearn.utils.class_weight import compute_class_weight  # noqa: E402

__all__ = [
    "AutoForestClassifier",
    "AutoForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
]


class RandomForestClassifier(ForestClassifier):
    """A scikit-learn classifier that grows its forest on the parallel engine.

    `ntree`, `mtry`, `replace`, `classwt`, `cutoff`, `sampsize`, `nodesize`, `maxnodes`,
    `importance`, `localImp`, `nPerm`, `proximity`, `oob_prox`, `norm_votes`, `do_trace`,
    `keep_inbag`, `random_state` and `n_jobs` are as in `randomForest`. Lists given for `classwt`,
    `cutoff` and `sampsize` are in the order of `classes_`. `strata` is the name of a column of `X`.

    `max_depth`, `min_bucket` and `splitrule` are as in `ranger`. `class_weight` is "balanced" or a
    dict by label, and multiplies `sample_weight` as in scikit-learn.

    With `store_rows=True`, a pickle or a saved file holds the labels of the training rows.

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

    splitrule: str = "gini"
    class_weight: Any = None

    @named_arguments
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
        max_depth: int | None = None,
        min_bucket: int = 1,
        splitrule: str = "gini",
        class_weight: Any = None,
        importance: bool = False,
        localImp: bool = False,
        nPerm: int = 1,
        proximity: bool = False,
        oob_prox: bool | None = None,
        norm_votes: bool = True,
        do_trace: bool | int = False,
        keep_inbag: bool = False,
        store_rows: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _weigh_classes(self, training: TrainingSet, settings: dict[str, Any]) -> TrainingSet:
        if self.class_weight is None:
            return training
        if self.strata is None and (isinstance(self.sampsize, dict) or np.size(self.sampsize) > 1):
            raise ValueError(
                "A sampsize for each class fixes the classes' shares of a bag, which leaves "
                "class_weight nothing to do. Drop one of them."
            )
        codes = training.targets.astype(np.intp)
        weights = np.ones(len(codes)) if training.weights is None else training.weights
        totals = np.bincount(codes, weights).astype(np.float64)
        by_class = self._class_weights(np.array(training.schema.classes, object), totals)
        if flag("replace", self.replace):
            return replace(training, weights=by_class[codes] * weights)
        # Drawing a row at most once cannot multiply its weight, so the splits and leaves do that.
        if self.classwt is not None or np.ptp(weights):
            raise ValueError(
                "With replace=False, class_weight cannot go with classwt or unequal sample_weight. "
                "Pass replace=True."
            )
        settings["classwt"] = by_class * totals
        return training

    def _class_weights(self, classes: np.ndarray, totals: Floats) -> Floats:
        """Return each class's weight, given the total weight of its rows."""
        if not isinstance(self.class_weight, dict):
            choice("class_weight, unless it is a dict,", self.class_weight, ["balanced"])
            return totals.sum() / (len(totals) * np.where(totals > 0, totals, np.inf))
        weights = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError(f"class_weight must be positive and finite, not {listing(weights)}.")
        return weights


class RandomForestRegressor(ForestRegressor):
    """A scikit-learn regressor that grows its forest on the parallel engine.

    `ntree`, `mtry`, `replace`, `sampsize`, `nodesize`, `maxnodes`, `importance`, `localImp`,
    `nPerm`, `proximity`, `oob_prox`, `do_trace`, `corr_bias`, `keep_inbag`, `random_state` and
    `n_jobs` are as in `randomForest`. `strata` is the name of a column of `X`.

    `max_depth`, `min_bucket` and `splitrule` are as in `ranger`.

    With `store_rows=True`, a pickle or a saved file holds the labels of the training rows and their
    leaves. A loaded model needs the leaves for `predict_quantiles`, but they reveal the predictors.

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

    splitrule: str = "variance"

    @named_arguments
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
        max_depth: int | None = None,
        min_bucket: int = 1,
        splitrule: str = "variance",
        importance: bool = False,
        localImp: bool = False,
        nPerm: int = 1,
        proximity: bool = False,
        oob_prox: bool | None = None,
        do_trace: bool | int = False,
        corr_bias: bool = False,
        keep_inbag: bool = False,
        store_rows: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _take(self, forest: Forest) -> Self:
        super()._take(forest)
        if forest.training is not None:
            self.oob_score_ = float(self.forest_["rsq"][-1])
            self.oob_prediction_ = np.array(self.forest_.predicted)
        return self

    def predict_quantiles(self, X: Any, quantiles: Any = (0.1, 0.5, 0.9)) -> Floats:
        """Return quantiles of the response, `(n_rows, n_quantiles)`, or `(n_rows,)` for one number.

        They are Meinshausen's: those of the training responses that share a row's leaves,
        weighted by `sample_weight`. A model that was pickled or saved needs `store_rows=True`.
        """
        x, probabilities = self._encode(X), read_probabilities(quantiles)
        forest, n_jobs = forest_of(self.forest_), thread_count(self.n_jobs)
        keep_training_leaves(forest, n_jobs)
        if TrainingLeaves not in forest.results:
            raise ValueError(
                "Quantiles need the training rows' leaves, which this model lost when it was "
                "stored or sent from another process. Fit it again with store_rows=True, and do "
                "not save it with keep_rows=False."
            )
        table = predicted_quantiles(forest, x, probabilities, n_jobs)
        return table if np.ndim(quantiles) else table[:, 0]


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


class RandomSurvivalForest(ForestEstimator):
    """A scikit-learn estimator of survival, with the methods of scikit-survival's.

    `y` is a structured array of the status and the time, as scikit-survival takes it, or a table
    from `Surv`. `ntree`, `mtry`, `replace`, `sampsize`, `random_state` and `n_jobs` are as in
    `randomForest`, but `sampsize` is at most the number of rows. `nodesize` is ranger's
    `min_node_size`, and `max_depth`, `min_bucket`, `splitrule`, `num_random_splits` and
    `time_interest` are as in `ranger`, as are the defaults.

    With `store_rows=True`, a pickle or a saved file holds the labels of the training rows and their
    out-of-bag curves.

    Attributes:
        forest_: The fitted `Ranger`.
        unique_times_: The time points of the curves.
        feature_importances_: The sums of the splits' log-rank statistics, scaled to sum to 1.
        oob_score_: The out-of-bag concordance.
        oob_prediction_: Each training row's out-of-bag risk score.

    >>> from pyrandomforest import Surv, load_dataset
    >>> veteran = load_dataset("veteran")
    >>> X, y = veteran.drop(columns=["time", "status"]), Surv(veteran.time, veteran.status)
    >>> RandomSurvivalForest(ntree=50, random_state=1).fit(X, y).oob_score_ > 0.6
    True
    """

    _fit_type = Ranger

    @named_arguments
    def __init__(
        self,
        ntree: int = 500,
        *,
        mtry: float | None = None,
        replace: bool = True,
        sampsize: int | None = None,
        nodesize: float = 3,
        max_depth: int | None = None,
        min_bucket: int = 3,
        splitrule: str = "logrank",
        num_random_splits: int = 1,
        time_interest: Any = None,
        store_rows: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. `sample_weight` is `case_weights`, and `groups` is `clusters`."""
        frame = self._table(X, fitting=True)
        settings = self._settings(frame, _survival_target(y), sample_weight, groups)
        training, _ = read_ranger_rows(settings | {"case_weights": settings["weights"]}, True)
        if self.sampsize is not None:  # The half keeps ranger from rounding down to one fewer.
            size = whole_number("sampsize", self.sampsize, most=frame.shape[0])
            settings["sample_fraction"] = min((size + 0.5) / frame.shape[0], 1)
        own = {"num_trees": self.ntree, "min_node_size": self.nodesize, "num_threads": self.n_jobs}
        fit = fit_ranger(training, settings | own | {"importance": "impurity", "verbose": False})
        return self._take(forest_of(fit))

    def _take(self, forest: Forest) -> Self:
        super()._take(forest)
        self.oob_score_ = 1 - self.forest_.prediction_error
        if (risk := self.forest_.risk) is not None:
            self.oob_prediction_ = risk.to_numpy()
        return self

    @property
    def unique_times_(self) -> Floats:
        """The time points of the curves."""
        return fitted_forest(self).params.time_points.copy()

    def predict(self, X: Any) -> Floats:
        """Return each row's risk score: the sum of its cumulative hazard over `unique_times_`."""
        return self._predicted(X)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Return a function of time for each row, or their values, `(n_rows, n_times)`."""
        curves = hazard_curves(fitted_forest(self), self._encode(X), thread_count(self.n_jobs))
        return curves if return_array else _step_functions(self.unique_times_, curves, 0.0)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Return each row's mean Kaplan-Meier curve as a function, or as `(n_rows, n_times)`."""
        forest, n_jobs = fitted_forest(self), thread_count(self.n_jobs)
        curves = (1 - hazard_curves(forest, self._encode(X), n_jobs, field=INCIDENCE)).clip(0, 1)
        return curves if return_array else _step_functions(self.unique_times_, curves, 1.0)

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's concordance of the risk scores with `y`."""
        risks, table = self.predict(X), _survival_target(y)
        response = response_of_table(table)
        if len(table) != len(risks) or np.isnan(response).any():
            raise ValueError(f"y must have a time and a status for each of {len(risks):,} rows.")
        return concordance(risks, response)


def _survival_target(y: Any) -> pd.DataFrame:
    if (table := survival_table(y)) is None:
        raise ValueError("y must hold a time and a status, as Surv(time, status) returns them.")
    return table


class StepFunction(NamedTuple):
    """A curve that has the value `y[k]` from the time `x[k]` on, and `start` before them all."""

    x: Floats
    y: Floats
    start: float

    def __call__(self, times: Any) -> Any:
        return np.append(self.start, self.y)[np.searchsorted(self.x, times, side="right")]


def _step_functions(times: Floats, curves: Floats, start: float) -> np.ndarray:
    return np.fromiter((StepFunction(times, curve, start) for curve in curves), object)


@as_stored.register(ForestEstimator)
def _as_stored(estimator: ForestEstimator) -> Stored:
    from pyrandomforest.sklearn.storage import StoredEstimator  # It needs this module's classes.

    return StoredEstimator(estimator)
