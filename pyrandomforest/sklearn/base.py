"""What the scikit-learn estimators share, and their view as a `Model`."""

import copy
import json
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag
from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.messages import listing
from pyrandomforest._util.resources import require_extra, require_memory
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema, TrainingSet, as_frame
from pyrandomforest.data.compact import columns_where, is_sparse_matrix
from pyrandomforest.data.task import Task
from pyrandomforest.engine.accumulators.errors import OutOfBagShares
from pyrandomforest.engine.accumulators.importance import ImpurityDecrease
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.quantiles import keep_training_leaves
from pyrandomforest.engine.settings import fit_by_arguments, read_rows
from pyrandomforest.model.base import forest_of, model_of, register_model
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.inputs import with_missing_sides
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.packages.ranger.settings import read_limits, read_splitrule
from pyrandomforest.rbase.arithmetic import r_log
from pyrandomforest.storage.state import restore

require_extra("sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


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


def _refuse(schema: Schema, places: list[int], what: str, remedy: str) -> None:
    if columns := [schema.predictors[place].name for place in places]:
        raise ValueError(
            f"X has {what} in the column{'s' * (len(columns) > 1)} {listing(columns)}. {remedy}"
        )


def _is_share(value: Any) -> bool:
    """Tell whether scikit-learn would take a setting, or any part of it, for a share of a total."""
    parts = value.values() if isinstance(value, dict) else np.asarray(value, object).flat
    return any(isinstance(part, float | np.floating) and 0 < part <= 1 for part in parts)


def fitted_forest(estimator: Any) -> Forest:
    """Return an estimator's forest, or raise scikit-learn's error if it has none yet."""
    if not hasattr(estimator, "forest_"):
        check_is_fitted(estimator, "forest_")
    return estimator.forest_._fitted


def training_rows(settings: dict[str, Any]) -> TrainingSet:
    """Read the rows that `ForestEstimator._settings` returns."""
    rows = read_rows("fit", settings | {"na_action": "na_learn"}, compact=True)
    return with_missing_sides(rows)


class ForestEstimator(BaseEstimator):
    """The base of the estimators. Rows are paired by position, as scikit-learn pairs them."""

    # A pickle from before a parameter existed lacks it, and so finds its default in the class.
    max_depth: int | None = None
    min_bucket: int = 1
    store_rows: bool = False
    _fit_type: ClassVar[Any] = RandomForest

    def _keep(self, parameters: dict[str, Any]) -> None:
        for name in parameters.keys() - {"self"}:
            setattr(self, name, parameters[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, fitting: bool) -> Any:
        """Return X as a DataFrame or a SciPy matrix, after scikit-learn's checks."""
        if np.ma.isMaskedArray(X) and X.ndim == 2:  # check_array would drop the mask.
            X = as_frame(X, "X")
        if not _holds_labels(X):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self)
        frame = X if is_sparse_matrix(X) else as_frame(X, "X")
        validate_data(self, frame, reset=fitting, skip_check_array=True)
        return frame

    def _target(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if getattr(getattr(y, "dtype", None), "names", None):
            raise ValueError(
                "y has several fields. For a time and a status, use RandomSurvivalForest."
            )
        values = column_or_1d(_unmasked(y), warn=True)
        if missing := np.count_nonzero(pd.isna(values)):
            raise ValueError(f"y is missing (NaN) in {missing:,} rows. Drop those rows.")
        return values

    def _refuse_shares(self, n_rows: int, n_columns: int) -> None:
        settings = self.get_params()
        if _is_share(settings.get("mtry")):
            raise ValueError(
                f"mtry counts columns, so mtry={self.mtry} is not a share of them. For one column "
                f"give mtry=1, and for all give mtry={n_columns}, which is X.shape[1]."
            )
        for name in ("sampsize", "nodesize", "min_bucket"):
            # A limit of 1.0 on a node must mean one row, since all of them would allow no split.
            if _is_share(value := settings.get(name)) and (name == "sampsize" or value != 1):
                raise ValueError(
                    f"{name} counts rows, so {name}={value} is not a share of them. Multiply the "
                    f"share by the number of rows, which is {n_rows} in all."
                )

    def _weigh_classes(self, training: TrainingSet, settings: dict[str, Any]) -> TrainingSet:
        """Return the rows with any weights of their classes, or put those in `settings`."""
        return training

    def _settings(self, frame: Any, y: Any, sample_weight: Any, groups: Any) -> dict[str, Any]:
        """Return the checked parameters, with the data as `x`, `y`, `weights` and `clusters`."""
        settings = self.get_params()
        flag("store_rows", self.store_rows)
        if not isinstance(settings.get("strata"), str | None):
            raise TypeError(
                "strata must be the name of a column of X, so that it is split along with the rows."
            )
        self._refuse_shares(*frame.shape)
        if self.random_state is None:  # NumPy's global generator, and never R's stream.
            settings["random_state"] = check_random_state(None)
        if len(y) != frame.shape[0]:
            raise ValueError(f"y has {len(y):,} values, but X has {frame.shape[0]:,} rows.")
        weights = None if sample_weight is None else _unmasked(sample_weight)
        if weights is not None and weights.ndim == 0:
            weights = np.full(len(y), weights)
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero for every row, so none could be drawn.")
        y = y if is_sparse_matrix(frame) else y.set_axis(frame.index)
        if isinstance(groups, str):
            raise TypeError("groups must have a label for each row, and not be a column's name.")
        clusters = groups.array if isinstance(groups, pd.Series) else groups
        return settings | {"x": frame, "y": y, "weights": weights, "clusters": clusters}

    def _grow(self, frame: Any, y: pd.Series, sample_weight: Any, groups: Any) -> None:
        settings = self._settings(frame, y, sample_weight, groups)
        training = self._weigh_classes(training_rows(settings), settings)
        classifies = training.schema.task.classifies
        limits = read_limits(settings, read_splitrule(self.splitrule, training.schema.task))
        also = [OutOfBagShares] * classifies
        forest = fit_by_arguments(training, settings, None, also, class_shares=classifies, **limits)
        self._take(forest)

    def _take(self, forest: Forest) -> Self:
        """Set the fitted attributes from a forest. Those by row need its training rows."""
        self.forest_ = self._fit_type(forest)
        self.forest_.call = " ".join(repr(self).split())
        decrease = forest[ImpurityDecrease].totals
        self.feature_importances_ = decrease / (decrease.sum() or 1.0)
        self.oob_score_ = np.nan
        for name in ("oob_prediction_", "oob_decision_function_"):
            self.__dict__.pop(name, None)
        if sums := forest.get(OutOfBagShares):
            winners = model_of(self).outcome.predicted(sums.sums)
            right = (winners == forest.rows.targets)[winners >= 0]
            self.oob_score_ = float(right.mean()) if len(right) else np.nan
            self.oob_decision_function_ = model_of(self).outcome.probabilities(sums.sums)
        return self

    def _is_as_fitted(self, X: Any) -> bool:
        """Tell whether a table plainly passes scikit-learn's checks, which are slow for one row."""
        if hasattr(self, "feature_names_in_"):
            return type(X) is pd.DataFrame and X.columns.tolist() == self.feature_names_in_.tolist()
        if type(X) is list and len(X) == 1 and type(X[0]) is list:
            return len(X[0]) == self.n_features_in_ and set(map(type, X[0])) <= {float, int}
        is_numbers = (type(X) is np.ndarray or is_sparse_matrix(X)) and X.dtype.kind in "biuf"
        return is_numbers and X.shape[1:] == (self.n_features_in_,) and X.shape[0] > 0

    def _encode(self, X: Any) -> Any:
        schema = fitted_forest(self).schema
        if not self._is_as_fitted(X):  # Its names, if both sides have any, are checked.
            X = self._table(X, fitting=False)
            X = X if is_sparse_matrix(X) else X.set_axis(schema.names, axis=1)
        x = schema.encode(X, "X", compact=True).x
        _refuse(schema, columns_where(np.isinf, x), "infinite values", "Make them NaN.")
        if not schema.learns_missing:  # It was saved by release 0.1.0.
            _refuse(schema, columns_where(np.isnan, x), "missing values (NaN)", "Fit it again.")
        return x

    def _predicted(self, X: Any) -> np.ndarray:
        x = self._encode(X)
        return model_of(self).ensemble().predicted(x, thread_count(self.n_jobs))

    def apply(self, X: Any) -> Ints:
        """Return each row's leaf in each tree, `(n_rows, n_trees)`. Nodes count from 0."""
        x, forest = self._encode(X), forest_of(self)
        what = f"The leaves of {x.shape[1]:,} rows in {forest.n_trees:,} trees"
        require_memory(4 * x.shape[1] * forest.n_trees, what, "Pass fewer rows at a time.")
        return model_of(self).ensemble().leaves(x, thread_count(self.n_jobs)).T

    def _stored_forest(self) -> Any:
        """Return the forest for a file or a pickle: with what shows its rows only if asked."""
        forest = forest_of(self.forest_)
        if forest.training is None:
            return self.forest_
        if self.store_rows and forest.task == Task.REGRESSION:
            keep_training_leaves(forest, thread_count(self.n_jobs))
        rows, results = forest.rows, dict(forest.results)
        if kept := forest.get(TrainingLeaves):
            results[TrainingLeaves] = replace(kept, is_stored=self.store_rows)
        if not self.store_rows:
            rows = replace(rows, index=pd.RangeIndex(len(rows)))
            if forest.task == Task.SURVIVAL:  # Without them, it has no out-of-bag curves to store.
                rows = replace(rows, x=np.empty((0, len(rows))), saved_fingerprint=rows.fingerprint)
        return self._fit_type(replace(forest, training=rows, results=results))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "forest_" not in state:
            return state
        # As plain values, so that skops need trust no class but this one.
        stored = self._stored_forest()._state()
        return state | {"forest_": {"header": json.dumps(stored.header), "arrays": stored.arrays}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(stored := state.get("forest_"), dict):
            state = state | {"forest_": restore(json.loads(stored["header"]), stored["arrays"])}
        super().__setstate__(state)

    # Copies would otherwise go the way of pickles, and lose the rows' labels and leaves.
    def __copy__(self) -> Self:
        twin: Self = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin: Self = object.__new__(type(self))
        memo[id(self)] = twin
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin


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
        winners = self._predicted(X)
        return self.classes_[winners]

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
        return self._predicted(X)


_OWN_TYPES = {Task.CLASSIFICATION: ["class", "prob"], Task.SURVIVAL: ["risk"]}


class _EstimatorModel(ForestModel):
    follows_leaves = True

    def __init__(self, estimator: ForestEstimator) -> None:
        super().__init__(estimator, fitted_forest(estimator))

    @on_any_data
    def predict(self, newdata: Any = None, type: str = "response", **options: Any) -> Any:
        """Answer `pyrandomforest.predict`, which takes R's arguments and scikit-learn's `X`."""
        model, X = self.fit, options.pop("X", newdata)
        quantiles = ["quantiles"] if hasattr(model, "predict_quantiles") else []
        kind = choice("type", type, ["response", *_OWN_TYPES.get(self.schema.task, []), *quantiles])
        if unknown := sorted(options.keys() - ({"quantiles"} if kind == "quantiles" else set())):
            raise TypeError(
                f"predict() of an estimator takes newdata and type, not {listing(unknown)}. "
                "Use set_params for n_jobs or cutoff, and model.forest_ for other arguments."
            )
        if X is None:
            raise ValueError(
                "predict() of an estimator needs newdata. The out-of-bag results are in "
                "oob_prediction_ or oob_decision_function_."
            )
        if kind == "prob":
            index = X.index if isinstance(X, pd.DataFrame) else None
            return pd.DataFrame(model.predict_proba(X), index, model.classes_)
        return model.predict_quantiles(X, **options) if kind == "quantiles" else model.predict(X)

    def predict_chunk(self, rows: pd.DataFrame, options: dict[str, Any]) -> Any:
        if not len(rows):  # scikit-learn refuses that, so a made-up row shows the result's form.
            learns, variables = self.schema.learns_missing, self.schema.predictors
            row = [np.nan if learns else (*each.levels, 0)[0] for each in variables]
            made_up = pd.DataFrame([row], columns=self.schema.names)
            return self.predict_chunk(made_up, options)[:0].set_axis(rows.index)
        places = self.schema.locate(rows, "newdata").places
        rows = rows.iloc[:, [places[name] for name in self.schema.inputs]]
        if not hasattr(self.fit, "feature_names_in_"):
            rows = rows.set_axis(range(rows.shape[1]), axis=1)
        values = self.predict(rows, **options)
        if values.ndim == 2:
            return pd.DataFrame(values).set_axis(rows.index)
        values = pd.Categorical(values, self.fit.classes_) if self.schema.classes else values
        return pd.Series(values, rows.index, name="predicted")

    def snapshot(self, options: dict[str, Any]) -> Any:
        needs_leaves = options.get("type") == "quantiles"  # A worker gets it as a pickle.
        return self._copy_with(n_jobs=self.fit.n_jobs or 1, store_rows=needs_leaves)

    def _copy_with(self, **settings: Any) -> Any:
        """Copy the estimator, and change those of these parameters that it has."""
        own = {name: settings[name] for name in settings.keys() & self.fit.get_params()}
        return copy.copy(self.fit).set_params(**own)

    def with_forest(self, forest: Forest) -> Any:
        return self._copy_with(ntree=forest.n_trees)._take(forest)

    def forest_for_export(self) -> Forest:
        return forest_of(self.fit._stored_forest())

    def printout(self) -> str:
        return repr(self.fit.forest_)


register_model(ForestEstimator, _EstimatorModel)
