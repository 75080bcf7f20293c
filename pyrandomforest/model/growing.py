"""`combine` and `grow`: more trees for a forest."""

import copy
from dataclasses import fields, is_dataclass, replace
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.accumulators.errors import TestErrors, clear_out_of_bag
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.checks import FIT_AND_COMBINE, OTHER_ROWS
from pyrandomforest.engine.fit import Execution, add_trees, fit
from pyrandomforest.engine.forest import MAX_TREES, PARALLEL, R_STREAM, RANGER, Accumulator, Forest
from pyrandomforest.engine.merging import join_forests, merge
from pyrandomforest.engine.settings import read_execution
from pyrandomforest.model.base import Model, forest_of, model_of
from pyrandomforest.model.r_forests import grow_r_forest, join_to_r_forest, rows_of_r_forest
from pyrandomforest.model.steps import Recode
from pyrandomforest.rbase.random import stream

Fit = TypeVar("Fit")


# A subclass of Forest that holds more than its accumulators registers its own way to grow.
extend = singledispatch(add_trees)


def _with_x(rows: TrainingSet, x: Floats, argument: str) -> TrainingSet:
    """Give the rows their predictors, `(n_columns, n_rows)`, if those are the fit's own."""
    if x.shape[1] == len(rows) and (restored := rows.with_x(x)).fingerprint == rows.fingerprint:
        return restored
    raise ValueError(OTHER_ROWS.format(argument))


def with_rows(model: Model, forest: Forest, data: Any, xtest: Any) -> Forest:
    """Put back the predictors that saving or pickling left out. A forest from R is skipped."""
    if data is not None and not forest.is_from_r:
        x = model.training_columns(data, _training(forest).positions, compact=True)
        forest = replace(forest, training=_with_x(forest.rows, x, "data"))
    if xtest is not None:
        if forest.test_set is None or forest.is_from_r:
            raise ValueError("xtest is only for a forest that was fitted here with one.")
        x = forest.schema.encode(xtest, "xtest", compact=True).x
        forest = replace(forest, test_set=_with_x(forest.test_set, x, "xtest"))
    return forest


def _training(forest: Forest) -> TrainingSet:
    if forest.training is None:
        remedy = "Fit it again." if forest.calibration else FIT_AND_COMBINE
        raise ValueError(
            "This forest has no one set of training rows: it was saved with keep_rows=False, or "
            f"combined from forests that grew on different rows. {remedy}"
        )
    return forest.training


def _equal(one: Any, other: Any) -> bool:
    """Compare steps, and the lists and arrays in them, by value. NaN equals NaN."""
    if type(one) is not type(other):
        return False
    if is_dataclass(one):
        names = [each.name for each in fields(one) if each.compare]
        return all(_equal(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_equal, one, other))
    return np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")


def _preprocessing(model: Model) -> list[Any]:
    """Return the preprocessing that combined fits must share, which is empty if there is none."""
    given, read = (
        [(each.name, each.expression) for each in schema.predictors]
        for schema in (model.schema, model.columns)
    )
    if given == read and not model.has_preprocessing:
        return []
    levels = [each.levels for each in model.schema.predictors]
    return [given, levels, *(step for step in model.steps if not isinstance(step, Recode))]


@named_arguments
def combine(*forests: Fit, data: Any = None, xtest: Any = None, n_jobs: int | None = None) -> Fit:
    """Join forests into one, with the errors, votes, importance and proximity of all the trees.

    The forests may come from `randomForest`, `ranger`, `train`, an estimator or R's files. The
    result is of the first one's kind, and has its settings.

    Columns, levels and classes are matched by label. The result has the measures that every forest
    has. If the forests grew on different or copied rows, the fields that describe rows are None.

    It is an error if the forests predict different responses or repeat the same trees, if only some
    have `corr_bias`, `na_learn` or probabilities in their leaves, or if their formulas or their
    preprocessing stored different constants.

    Args:
        forests: Two or more forests.
        data: The training table. A forest that was saved or pickled, as one from a joblib worker
            is, does not hold it. The final figures are right without it, but the error curve is NaN
            inside the later forests. Forests from R's files need it for any out-of-bag figures.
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
    argument = "Each argument of combine(*forests)"
    models = [model_of(each, argument) for each in forests]
    model, parts = models[0], [forest_of(each, argument) for each in forests]
    if len({part.calibration is None for part in parts}) > 1:
        raise ValueError("An autoForest is calibrated, so it combines only with other autoForests.")
    if not all(_equal(_preprocessing(model), _preprocessing(other)) for other in models[1:]):
        raise ValueError(
            "These fits make their forests' columns in different ways, so a split in one would "
            "mean something else in another. Fit them with the same formula and preprocessing on "
            "the same rows, both here or both in R, or preprocess the table once beforehand."
        )
    n_jobs, first = thread_count(n_jobs), with_rows(model, parts[0], data, xtest)
    if first.is_from_r and data is not None:
        rows = rows_of_r_forest(model, first, data)
        return model.with_forest(join_to_r_forest(parts, rows, n_jobs))
    return model.with_forest(join_forests(first, parts[1:], n_jobs))


def _grow_on_stream(forest: Forest, how_many: int, execution: Execution) -> Forest:
    """Fit afresh and combine, as R does: the new trees' tie draws ignore the old votes."""
    settings = forest.params, forest.options
    wanted: list[type[Accumulator]] = [KeptTrees, *forest.results]
    with stream():
        more = fit(forest.rows, *settings, wanted, how_many, execution, forest.test_set)
        return merge([forest, more], execution.n_jobs)


def _grow_from_seed(forest: Forest, how_many: int, execution: Execution) -> Forest:
    """Carry on the tree numbers and the running totals, so that the trees are those of one fit."""
    results = {
        kind: copy.copy(result) if kind in (KeptTrees, TrainingLeaves) else copy.deepcopy(result)
        for kind, result in forest.results.items()
    }
    grown = replace(forest, engine=RANGER if forest.engine == RANGER else PARALLEL, results=results)
    extend(grown, how_many, execution._replace(seed=forest.runs[0].seed))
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

    The forest may come from `randomForest`, `ranger`, `train`, an estimator or R's files, and the
    result is of the same kind. On the parallel engine, 50 trees grown by 50 are exactly a fit of
    100.

    The errors, votes, importance and proximity of the result are those of all its trees.

    Args:
        x: The forest, which is left as it is.
        how_many: The number of trees to add.
        data: The training table, if the forest was loaded, pickled or read from R's file.
        xtest: The test predictors, if the fit had them and the forest was loaded or pickled.
        n_jobs: The most threads to use.
        client: A `dask.distributed.Client` on whose workers to grow the trees.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=50, random_state=1)
    >>> len(grow(rf, 25).mse)
    75
    """
    model, forest = model_of(x), forest_of(x)
    how_many = whole_number("how_many", how_many, most=MAX_TREES - forest.n_trees)
    forest = with_rows(model, forest, data, xtest)
    if forest.is_from_r:
        how = {"n_jobs": n_jobs, "client": client}
        return model.with_forest(grow_r_forest(model, forest, how_many, data, how))
    if forest.params.lacks_sampling:
        raise ValueError(
            "This forest was stored without its weights or strata, since they repeat a predictor "
            f"or an earlier release saved it. So it cannot draw more bags. {FIT_AND_COMBINE}"
        )
    if not _training(forest).has_x:
        raise ValueError(
            "This forest was saved or pickled, which leaves out its training predictors. Pass "
            "them again: grow(rf, how_many, data=...)."
        )
    lost: set[type[Accumulator]] = set()
    if forest.test_set is not None and not forest.test_set.has_x:
        warn("The test results are left out, since xtest is not saved. To keep them, pass xtest.")
        forest, lost = replace(forest, test_set=None), {TestErrors}
    if forest.has_copies and forest.options.oob_prox:  # It has no out-of-bag rows to count.
        lost.add(Proximity)
    results = {kind: each for kind, each in forest.results.items() if kind not in lost}
    execution = read_execution(True, None if forest.engine == R_STREAM else 0, n_jobs, client)
    add = _grow_on_stream if execution.seed is None else _grow_from_seed
    grown = add(replace(forest, results=results, has_copies=False), how_many, execution)
    if forest.has_copies:
        clear_out_of_bag(grown)
    return model.with_forest(grown)
