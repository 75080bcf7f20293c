"""`combine` and `grow`: more trees for a forest."""

import copy
from dataclasses import replace
from typing import Any, TypeVar

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.accumulators.errors import TestErrors
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.fit import Execution, add_trees, fit
from pyrandomforest.engine.forest import MAX_TREES, PARALLEL, R_STREAM, Accumulator, Forest
from pyrandomforest.engine.merging import merge
from pyrandomforest.engine.settings import read_execution
from pyrandomforest.model.base import Model, forest_of, model_of
from pyrandomforest.rbase.random import stream

Fit = TypeVar("Fit")


def _forest_model(fit: object, argument: str) -> tuple[Model, Forest]:
    forest = forest_of(fit, argument)
    if type(forest) is not Forest:
        raise TypeError(
            f"{argument} must come from randomForest, not ranger. Fit again with more num_trees."
        )
    return model_of(fit), forest


def _with_x(rows: TrainingSet, x: Floats, argument: str) -> TrainingSet:
    if x.shape[1] == len(rows) and (restored := rows.with_x(x)).fingerprint == rows.fingerprint:
        return restored
    raise ValueError(
        f"{argument} does not hold the rows that this forest was fitted with. Pass the same "
        "table as then, unchanged and in the same order."
    )


def _with_rows(model: Model, forest: Forest, data: Any, xtest: Any) -> Forest:
    """Put back the predictors that saving or pickling left out."""
    if data is not None:
        x = model.training_columns(data, _training(forest).positions)
        forest = replace(forest, training=_with_x(forest.rows, x, "data"))
    if xtest is not None:
        if forest.test_set is None:
            raise ValueError("xtest is only for a forest that was fitted with one.")
        x = forest.schema.encode(xtest, "xtest").x
        forest = replace(forest, test_set=_with_x(forest.test_set, x, "xtest"))
    return forest


def _training(forest: Forest) -> TrainingSet:
    if forest.training is None or not len(forest.params.sampsize):
        raise ValueError(
            "This forest has no one set of training rows and settings: it was read from an R "
            "file, saved with keep_rows=False, or combined from forests that grew on different "
            "rows. Fit a new forest and combine() the two."
        )
    return forest.training


@named_arguments
def combine(*forests: Fit, data: Any = None, xtest: Any = None, n_jobs: int | None = None) -> Fit:
    """Join forests into one, with the errors, votes, importance and proximity of all the trees.

    Columns, levels and classes are matched by label. The result has the measures that every forest
    has. If the forests grew on different or copied rows, the fields that describe rows are None.

    It is an error if the forests predict different responses or repeat the same trees, if only some
    have `corr_bias` or `na_learn`, or if their formulas stored different constants.

    Args:
        forests: Two or more forests.
        data: The training table. A forest that was saved or pickled, as one from a joblib worker
            is, does not hold it. The final figures are right without it, but the error curve is NaN
            inside the later forests.
        xtest: The test predictors, which the test error curve needs for the same reason.
        n_jobs: The most threads to use.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> parts = [randomForest("Species ~ .", iris, ntree=50, random_state=k) for k in range(3)]
    >>> combine(*parts).err_rate.shape
    (150, 4)
    """
    if not forests:
        raise TypeError("combine() needs at least one forest.")
    pairs = [_forest_model(rf, "Each argument of combine(*forests)") for rf in forests]
    model, parts = pairs[0][0], [forest for _, forest in pairs]
    if any(each.rescales for each, _ in pairs):
        raise ValueError(
            "This fit preprocesses its columns, and its forest alone does not. Pass "
            "fit.finalModel, which takes the columns of predict(fit.preProcess, table)."
        )
    parts[0] = _with_rows(model, parts[0], data, xtest)
    return model.with_forest(merge(parts, thread_count(n_jobs)))


def _grow_on_stream(forest: Forest, how_many: int, execution: Execution) -> Forest:
    """Fit afresh and combine, as R does: the new trees' tie draws ignore the old votes."""
    settings = forest.params, forest.options
    wanted: list[type[Accumulator]] = [KeptTrees, *forest.results]
    with stream():
        more = fit(forest.rows, *settings, wanted, how_many, execution, forest.test_set)
        return merge([forest, more], execution.n_jobs)


def _grow_in_parallel(forest: Forest, how_many: int, execution: Execution) -> Forest:
    """Carry on the tree numbers and the running totals, so that no digit differs from one fit."""
    results = {
        kind: copy.copy(result) if kind is KeptTrees else copy.deepcopy(result)
        for kind, result in forest.results.items()
    }
    grown = replace(forest, engine=PARALLEL, results=results)
    add_trees(grown, how_many, execution._replace(seed=forest.runs[0].seed))
    return grown


@named_arguments
def grow(
    x: Fit,
    how_many: int,
    data: Any = None,
    xtest: Any = None,
    *,
    n_jobs: int | None = None,
    client: Any = None,
) -> Fit:
    """Return a forest with more trees, grown from the rows and settings of the original fit.

    On the parallel engine, 50 trees grown by 50 are exactly a fit of 100.

    The errors, votes, importance and proximity of the result are those of all its trees.

    Args:
        x: The forest, which is left as it is.
        how_many: The number of trees to add.
        data: The training table, if the forest was loaded or pickled and so lacks it.
        xtest: The test predictors, if the fit had them and the forest was loaded or pickled.
        n_jobs: The most threads to use.
        client: A `dask.distributed.Client` on whose workers to grow the trees.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=50, random_state=1)
    >>> len(grow(rf, 25).mse)
    75
    """
    model, forest = _forest_model(x, "x")
    if forest.has_copies:
        raise ValueError(
            'This forest grew on rows that sampling="up" copied, so new trees would be judged by '
            "copies of the rows that they grew on. Train again with a larger ntree."
        )
    forest = _with_rows(model, forest, data, xtest)
    how_many = whole_number("how_many", how_many, most=MAX_TREES - forest.n_trees)
    if not _training(forest).has_x:
        raise ValueError(
            "This forest was saved or pickled, which leaves out its training predictors. Pass "
            "them again: grow(rf, how_many, data=...)."
        )
    if forest.test_set is not None and not forest.test_set.has_x:
        warn("The test results are left out, since xtest is not saved. To keep them, pass xtest.")
        results = {kind: each for kind, each in forest.results.items() if kind is not TestErrors}
        forest = replace(forest, test_set=None, results=results)
    execution = read_execution(True, None if forest.engine == R_STREAM else 0, n_jobs, client)
    extend = _grow_on_stream if execution.seed is None else _grow_in_parallel
    return model.with_forest(extend(forest, how_many, execution))
