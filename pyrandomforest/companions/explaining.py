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
from pyrandomforest.companions.caret.model import Train, column_schema
from pyrandomforest.companions.caret.trials import kept_columns
from pyrandomforest.companions.gbm.as_trees import as_trees as gbm_as_trees
from pyrandomforest.companions.gbm.model import Gbm, read_tree_count
from pyrandomforest.companions.tree.as_trees import as_trees as tree_as_trees
from pyrandomforest.companions.tree.model import Tree
from pyrandomforest.data import Encoded, Schema
from pyrandomforest.forest.accumulators.trees import kept_trees
from pyrandomforest.forest.model import forest_of, schema_of
from pyrandomforest.forest.prediction import mean_predictions, warn_of_unpredicted_rows
from pyrandomforest.forest.ranger.inputs import recoded


def _read_class(schema: Schema, which_class: Any) -> tuple[int, str]:
    """Return the position of the class to explain, and the words for what is explained."""
    if (response := schema.response) is None:
        raise ValueError("An unsupervised forest has no prediction to explain.")
    which = int(len(response.levels) == 2)
    if which_class is not None:
        which = class_position(schema, which_class, "which_class")
    if not response.levels:
        return which, f"Predicted {response.name}"
    return which, f"Probability of {response.name} = {response.levels[which]}"


def _forest_sum(model: Any, which_class: Any) -> tuple[TreeSum, str]:
    forest = forest_of(model, "model")
    (which, output), trees = _read_class(forest.schema, which_class), kept_trees(forest)
    value, intercept, slope = trees.value, 0.0, 1.0
    if forest.n_classes:
        value = class_outputs(trees, which, averages_shares(model))
    elif forest.bias_correction is not None:
        intercept, slope = mean_predictions(forest, np.zeros(1))[0], forest.bias_correction[1]
    parts = trees, forest.schema.n_levels, value, trees.n_node_samples
    return TreeSum(*parts, intercept, slope / forest.n_trees), output


def _tree_sum(model: Tree, which_class: Any) -> tuple[TreeSum, str]:
    fitted = model._fitted
    (which, output), (trees, weight) = (
        _read_class(fitted.schema, which_class),
        tree_as_trees(fitted),
    )
    value = class_outputs(trees, which, shares=True) if fitted.schema.classes else trees.value
    return TreeSum(trees, fitted.schema.n_levels, value, weight), output


def _gbm_sum(model: Gbm, schema: Schema, which_class: Any, n_trees: Any) -> tuple[TreeSum, str]:
    """`schema` is the gbm's own, or that of the `train` fit that holds it."""
    fitted, classes = model._fitted, schema.classes
    if not fitted.settings.bernoulli:
        sign, output = 1.0, _read_class(fitted.schema, which_class)[1]
    else:
        # `train` turns two classes into a response that is 1 for the first.
        which, modelled = 1, int(len(classes) == len(fitted.schema.classes))
        if classes:
            which = _read_class(schema, which_class)[0]
        elif which_class is not None:
            which = whole_number("which_class", which_class, least=0, most=1)
        assert schema.response is not None
        sign = 1.0 if which == modelled else -1.0
        output = f"Log odds of {schema.response.name} = {(classes or (0, 1))[which]}"
    count = model._usual_count() if n_trees is None else whole_number("n_trees", n_trees)
    trees, weight = gbm_as_trees(fitted, read_tree_count(fitted, count))
    parts = trees, fitted.schema.n_levels, trees.value, weight
    return TreeSum(*parts, sign * fitted.start, sign), output


def _as_sum(model: Any, which_class: Any, n_trees: Any) -> tuple[TreeSum, str]:
    final = getattr(model, "finalModel", model)
    if isinstance(final, Gbm):
        return _gbm_sum(final, schema_of(model), which_class, n_trees)
    if n_trees is not None:
        raise TypeError("n_trees is only for a gbm. Other models predict with all their trees.")
    return (_tree_sum if isinstance(final, Tree) else _forest_sum)(final, which_class)


def _encode(model: Any, data: Any, argument: str) -> tuple[Encoded, Floats]:
    """Return the predictors, and the columns that the trees read, `(n_columns, n_rows)`."""
    schema = schema_of(model)
    rows = model._encode(data) if isinstance(model, Gbm) else schema.encode(data, argument)
    if not isinstance(model, Train):
        return rows, rows.x
    columns = kept_columns(column_schema(schema, model._dummies), model.preProcess)
    return rows, recoded(model._columns(rows.x), columns, schema_of(model.finalModel))


def _features(model: Any) -> Ints:
    """Number the predictor that each of the trees' columns comes from."""
    if not isinstance(model, Train):
        return np.arange(len(schema_of(model).predictors), dtype=np.int32)
    sources = model._column_sources()
    if any(len(each) > 1 for each in sources):
        raise ValueError(
            "The formula has an interaction, whose column belongs to no one predictor. Write it as "
            "I(a * b), or leave it out: trees find interactions themselves."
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

    Args:
        model: A fit from `randomForest`, `ranger`, `train`, `tree` or `gbm`, or an estimator.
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
    schema, (rows, x) = schema_of(model), _encode(model, data, "data")
    if not len(tree_sum.trees.missing_go_to_left):
        warn_of_unpredicted_rows(
            schema_of(getattr(model, "finalModel", model)), x, rows.index, "data"
        )
    values, base = explain(tree_sum, x, _features(model), len(schema.predictors), threads)
    table = pd.DataFrame(values.T, rows.index, schema.names, copy=False)
    return ShapValues(table, base, output, schema.predictors, rows.x)
