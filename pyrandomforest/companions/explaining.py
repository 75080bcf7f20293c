"""`shap_values()`, which reads every kind of model as a sum of trees."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.threads import thread_count
from pyrandomforest.analysis.classes import class_position
from pyrandomforest.analysis.explanation import ShapValues, TreeSum, explain, leaf_counts
from pyrandomforest.analysis.leaf_outputs import averages_shares, class_outputs
from pyrandomforest.companions.caret.model import Train
from pyrandomforest.companions.gbm.as_trees import as_trees as gbm_as_trees
from pyrandomforest.companions.gbm.model import Gbm, read_tree_count
from pyrandomforest.companions.tree.as_trees import as_trees as tree_as_trees
from pyrandomforest.companions.tree.model import Tree
from pyrandomforest.data import Encoded, Schema
from pyrandomforest.forest.accumulators.trees import kept_trees
from pyrandomforest.forest.model import forest_of
from pyrandomforest.forest.prediction import mean_predictions, warn_of_unpredicted_rows


def _read_class(fitted: Any, which_class: Any) -> tuple[int, str]:
    """Return the position of the class to explain, and the words for what is explained."""
    if (response := fitted.schema.response) is None:
        raise ValueError("An unsupervised forest has no prediction to explain.")
    which = 0 if which_class is None else class_position(fitted, which_class, "which_class")
    if not response.levels:
        return which, f"Predicted {response.name}"
    return which, f"Probability of {response.name} = {response.levels[which]}"


def _forest_sum(model: Any, which_class: Any) -> tuple[TreeSum, str]:
    forest = forest_of(model, "model")
    (which, output), trees = _read_class(forest, which_class), kept_trees(forest)
    value, intercept, slope = trees.value, 0.0, 1.0
    if forest.n_classes:
        value = class_outputs(trees, which, averages_shares(model))
    elif forest.bias_correction is not None:
        intercept, slope = mean_predictions(forest, np.zeros(1))[0], forest.bias_correction[1]
    parts = trees, forest.schema.n_levels, value, trees.n_node_samples
    return TreeSum(*parts, intercept, slope / forest.n_trees), output


def _tree_sum(model: Tree, which_class: Any) -> tuple[TreeSum, str]:
    fitted = model._fitted
    (which, output), (trees, weight) = _read_class(fitted, which_class), tree_as_trees(fitted)
    value = class_outputs(trees, which, shares=True) if fitted.schema.classes else trees.value
    return TreeSum(trees, fitted.schema.n_levels, value, weight), output


def _gbm_sum(model: Gbm, which_class: Any, n_trees: Any) -> tuple[TreeSum, str]:
    fitted, classes = model._fitted, model._fitted.schema.classes
    if not fitted.settings.bernoulli:
        sign, output = 1.0, _read_class(fitted, which_class)[1]
    else:
        which = 1
        if classes and which_class is not None:
            which = _read_class(fitted, which_class)[0]
        elif which_class is not None:
            which = whole_number("which_class", which_class, least=0, most=1)
        sign = 1.0 if which else -1.0
        output = f"Log odds of {model.response_name} = {(classes or (0, 1))[which]}"
    count = model._usual_count() if n_trees is None else whole_number("n_trees", n_trees)
    trees, weight = gbm_as_trees(fitted, read_tree_count(fitted, count))
    parts = trees, fitted.schema.n_levels, trees.value, weight
    return TreeSum(*parts, sign * fitted.start, sign), output


def _as_sum(model: Any, which_class: Any, n_trees: Any) -> tuple[TreeSum, str]:
    model = getattr(model, "finalModel", model)
    if isinstance(model, Gbm):
        return _gbm_sum(model, which_class, n_trees)
    if n_trees is not None:
        raise TypeError("n_trees is only for a gbm. Other models predict with all their trees.")
    return (_tree_sum if isinstance(model, Tree) else _forest_sum)(model, which_class)


def _schema(model: Any) -> Schema:
    if isinstance(model, Train):
        return model._schema
    return (model._fitted if isinstance(model, Tree | Gbm) else forest_of(model, "model")).schema


def _encode(model: Any, data: Any, argument: str) -> tuple[Encoded, Floats]:
    """Return the predictors, and the columns that the trees read, `(n_columns, n_rows)`."""
    schema = _schema(model)
    rows = model._encode(data) if isinstance(model, Gbm) else schema.encode(data, argument)
    if isinstance(model, Train) and model._dummies is not None:
        return rows, _encode(model.finalModel, model._dummies.expand(*rows), argument)[1]
    return rows, rows.x


def _features(model: Any) -> Ints:
    """Number the predictor that each of the trees' columns comes from."""
    features = np.arange(len(_schema(model).predictors), dtype=np.int32)
    if not isinstance(model, Train) or model._dummies is None:
        return features
    return features.repeat(
        [1 if each is None else each.shape[1] for each in model._dummies.codings]
    )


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

    Args:
        model: A fit from `randomForest`, `ranger`, `train`, `tree` or `gbm`, or an estimator.
        data: The rows to explain, as for `predict`.
        which_class: The class to explain. The first by default, but for a `gbm` the second, as in
            its `predict`.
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
    threads, (tree_sum, output) = thread_count(n_jobs), _as_sum(model, which_class, n_trees)
    roots = tree_sum.trees.starts[:-1]
    if background is not None:
        counts = leaf_counts(tree_sum, _encode(model, background, "background")[1], threads)
        if not counts.any():
            raise ValueError("background has no complete row to count.")
        tree_sum = tree_sum._replace(weight=counts)
    elif not tree_sum.weight[roots].all():
        raise ValueError(
            "SHAP values need the number of training rows in each node, which a forest from R's "
            "files lacks. Pass rows to count: shap_values(model, data, background=training_data)."
        )
    schema, (rows, x) = _schema(model), _encode(model, data, "data")
    if not len(tree_sum.trees.missing_go_to_left):
        warn_of_unpredicted_rows(schema, rows.x, rows.index, "data")
    values, base = explain(tree_sum, x, _features(model), len(schema.predictors), threads)
    table = pd.DataFrame(values.T, rows.index, schema.names, copy=False)
    return ShapValues(table, base, output, schema.predictors, rows.x)
