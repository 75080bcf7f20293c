"""SHAP values of any model."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.resources import require_extra, require_memory
from pyrandomforest._util.threads import spans, thread_count
from pyrandomforest.data import Variable
from pyrandomforest.engine.accumulators.errors import probabilities
from pyrandomforest.engine.calibration import Line
from pyrandomforest.explain.tree_shap import tree_shap
from pyrandomforest.model.base import Model, model_of, warn_of_unpredicted_rows
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import CalibratedShares, class_position
from pyrandomforest.trees.format import LEAF, Trees, take
from pyrandomforest.trees.routing import NO_LEAF, all_leaves, routable_rows

_LEAVES_AT_ONCE = 1 << 22
_LEAST_STEP = 1e-8


@record
class ShapValues(RList):
    """What `shap_values` returns. `plot` draws it."""

    values: pd.DataFrame
    """What each predictor adds to each row's prediction: rows by predictors."""
    base_value: float
    """The mean prediction over the training rows, or the background. A row's values start here."""
    output: str
    """What is explained, such as "Predicted medv"."""
    _variables: tuple[Variable, ...]
    _x: Floats

    @property
    def data(self) -> pd.DataFrame:
        """The predictors as the model read them, in the shape of `values`."""
        columns = [each.decode(x) for each, x in zip(self._variables, self._x, strict=True)]
        return pd.concat(columns, axis=1).set_axis(self.values.index)

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, for the plots of the shap package."""
        require_extra("shap")
        import shap

        is_factor = np.array([bool(each.levels) for each in self._variables])
        return shap.Explanation(
            self.values.to_numpy(copy=True),
            base_values=np.full(len(self.values), self.base_value),
            data=self._x.T - is_factor,
            display_data=self.data.to_numpy(object),
            feature_names=list(map(str, self.values.columns)),
        )

    def __repr__(self) -> str:
        return f"SHAP values: {self.output}\nBase value: {self.base_value:.6g}\n\n{self.values!r}"


def _leaf_counts(ensemble: Ensemble, x: Floats, n_jobs: int) -> Floats:
    """Count the rows of `x`, `(n_columns, n_rows)`, that reach each leaf, as `(n_nodes,)`."""
    counts = []
    for group in spans(0, ensemble.trees.n_trees, 1 + _LEAVES_AT_ONCE // (1 + x.shape[1])):
        some = take(ensemble.trees, group.start, group.stop)
        leaves = all_leaves(some, x, ensemble.n_levels, n_jobs)
        reached = (leaves + some.starts[:-1, None])[leaves != NO_LEAF]
        counts.append(np.bincount(reached, minlength=len(some.nodes)))
    return np.concatenate(counts).astype(np.float64)


def _mean_value(trees: Trees, values: Floats, weights: np.ndarray) -> float:
    """Return the mean over the trees of each tree's weighted mean. Both arrays are `(n_nodes,)`."""
    leaves = np.flatnonzero(trees.nodes["column"] == LEAF)
    tree = np.arange(trees.n_trees).repeat(np.diff(trees.starts) // 2 + 1)
    shares = weights[leaves] / np.bincount(tree, weights[leaves])[tree]
    return math.fsum(np.bincount(tree, shares * values[leaves]) / trees.n_trees)


def explain(
    ensemble: Ensemble, which: int, x: Floats, feature: Ints, n_features: int, n_jobs: int
) -> tuple[Floats, float]:
    """Return the Shapley values of one output, `(n_features, n_rows)`, and its base value.

    `feature` numbers the feature that each column of `x` belongs to. A row that has no prediction
    gets NaN.
    """
    what = f"The SHAP values of {x.shape[1]:,} rows and {n_features:,} predictors"
    require_memory(24 * n_features * x.shape[1], what, "Explain fewer rows at a time.")
    trees, weights, line = ensemble.trees, ensemble.node_weights, ensemble.line or Line()
    shift, sign = ensemble.outcome.output_line(which)
    leaf_values = ensemble.outcome.node_values(trees, which)
    mean = _mean_value(trees, leaf_values, weights)
    if abs(mean) > 1:  # An offset would only cost digits. Votes keep their zeros, which are free.
        leaf_values = leaf_values - mean
    routable = routable_rows(trees, x)[0]
    x = x if routable.all() else x.compress(routable, axis=1)
    found = np.zeros((n_features, x.shape[1]))
    tree_shap(trees, leaf_values, weights, ensemble.n_levels, feature, x, found, n_jobs)
    intercept, slope = line.offset - line.slope * line.center, line.slope / ensemble.divisor
    found *= sign * slope
    values = np.full((n_features, len(routable)), np.nan)
    values[:, routable] = found
    return values, float(shift + sign * (intercept + slope * trees.n_trees * mean))


def _explain_calibrated(
    ensemble: Ensemble, which: int, x: Floats, feature: Ints, n_features: int, n_jobs: int
) -> tuple[Floats, float]:
    """Carry the Shapley values of every class's share through the calibration.

    Each is multiplied by the calibration's slope between the base and the row, so that they still
    add up. This is the rescale rule of Chen, Lundberg and Lee (2022).
    """
    outcome, trees = ensemble.outcome, ensemble.trees
    assert isinstance(outcome, CalibratedShares)
    classes, odds = range(len(outcome.classes)), outcome.calibration.odds
    base = [
        _mean_value(trees, outcome.node_values(trees, k), ensemble.node_weights) for k in classes
    ]
    start, shares = np.array(base), probabilities(ensemble.totals(x, n_jobs))
    steps = np.where(abs(shares - start) < _LEAST_STEP, _LEAST_STEP, shares - start)
    slopes = (odds(start + steps) - odds(start)) / steps / odds(shares).sum(axis=1, keepdims=True)
    base_value = outcome.probabilities(start[None])[0, which]
    slopes *= np.equal(classes, which) - base_value
    if len(classes) == 2:  # One share's values are the other's, negated.
        classes, slopes = range(1), slopes[:, :1] - slopes[:, 1:]
    values = np.zeros((n_features, len(shares)))
    for k in classes:
        values += slopes[:, k] * explain(ensemble, k, x, feature, n_features, n_jobs)[0]
    return values, float(base_value)


def _features(model: Model) -> Ints:
    """Number the predictor that each of the trees' columns comes from."""
    sources = model.sources()
    if any(len(each) > 1 for each in sources):
        raise ValueError(
            "The model has an interaction or a principal component, whose column belongs to no one "
            "predictor. Write an interaction as I(a * b), or leave it out: trees find interactions "
            "themselves. To explain components, pass the forest alone, with the prepared columns."
        )
    return np.array([each[0] for each in sources], np.int32)


@named_arguments
def shap_values(
    model: Any,
    data: Any,
    which_class: Any = None,
    *,
    background: Any = None,
    n_trees: int | None = None,
    n_jobs: int | None = None,
) -> ShapValues:
    """Divide each row's prediction among its predictors, by exact path-dependent TreeSHAP.

    A row's `values` and the `base_value` add up to its prediction. For a classifier that is one
    class's probability, and for a bernoulli `gbm` the log odds. `plot` draws the result.
    For an `autoForest` of classes, the trees' exact values are rescaled by its calibration.

    Args:
        model: Any fitted model.
        data: The rows to explain, as for `predict`.
        which_class: The class to explain. By default the second of two, or the first of more.
        background: Rows to count in each node, in place of the training rows. A forest from R's
            files has no such counts, so it needs them.
        n_trees: How many of a `gbm`'s trees to use, as in its `predict`.
        n_jobs: The most threads to use. Every core by default.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> Boston = load_dataset("Boston")
    >>> rf = randomForest("medv ~ .", Boston, ntree=50, random_state=1)
    >>> explained = shap_values(rf, Boston.head(3))
    >>> total = explained.base_value + explained.values.sum(axis=1)
    >>> bool((total - rf.predict(Boston.head(3))).abs().max() < 1e-12)
    True
    """
    view, threads = model_of(model, "model"), thread_count(n_jobs)
    ensemble = view.first_trees(n_trees)
    classes = ensemble.outcome.classes
    which = int(len(classes) == 2)
    if which_class is not None:
        which = class_position(classes, which_class, "which_class")
    if background is not None:
        ensemble.require_plain_routes(counted := view.encode(background, "background").x)
        counts = _leaf_counts(ensemble, counted, threads)
        if not counts.any():
            raise ValueError("background has no complete row to count.")
        ensemble = replace(ensemble, node_weights=counts)
    elif not ensemble.node_weights[ensemble.trees.starts[:-1]].all():
        raise ValueError(
            "SHAP values need the number of training rows in each node, which a forest from R's "
            "files lacks. Pass rows to count: shap_values(model, data, background=training_data)."
        )
    schema, rows = view.schema, view.encode_predictors(data, "data")
    ensemble.require_plain_routes(x := view.transform(rows.x))
    if not len(ensemble.trees.missing_go_to_left):
        warn_of_unpredicted_rows(view.columns, x, rows.index, "data")
    method = _explain_calibrated if isinstance(ensemble.outcome, CalibratedShares) else explain
    values, base = method(ensemble, which, x, _features(view), len(schema.predictors), threads)
    table = pd.DataFrame(values.T, rows.index, schema.names, copy=False)
    return ShapValues(table, base, ensemble.outcome.output_name(which), schema.predictors, rows.x)
