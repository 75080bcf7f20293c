"""`combine` and `grow`: more trees for a forest."""

import copy
from dataclasses import replace
from typing import Any

from pyrandomforest.arguments import named_arguments, whole_number
from pyrandomforest.arrays import Floats
from pyrandomforest.data import recover
from pyrandomforest.forest.blank import Wanted, blank
from pyrandomforest.forest.fit import add_trees
from pyrandomforest.forest.fitted import PARALLEL, R_STREAM, Fitted, Recipe, fingerprint
from pyrandomforest.forest.merging import merge
from pyrandomforest.forest.model import RandomForest, fitted_of
from pyrandomforest.forest.settings import MOST_TREES, choose_engine
from pyrandomforest.messages import warn
from pyrandomforest.random import stream
from pyrandomforest.threads import thread_count


def _with_x(fitted: Fitted, name: str, x: Floats, argument: str) -> Fitted:
    scores = getattr(fitted, name)
    rows = replace(scores.rows, x=x, fingerprint="")
    known = fingerprint(fitted.schema, scores.rows)
    if x.shape[1] != len(rows.index) or fingerprint(fitted.schema, rows) != known:
        raise ValueError(
            f"{argument} does not hold the rows that this forest was fitted with. Pass the same "
            "table as then, unchanged and in the same order."
        )
    return replace(fitted, **{name: replace(scores, rows=rows)})


def _with_rows(fitted: Fitted, data: Any, xtest: Any) -> Fitted:
    """Put back the predictors that saving or pickling left out."""
    if data is not None:
        fitted = _with_x(
            fitted, "oob", recover(fitted.schema, data, _recipe(fitted).positions), "data"
        )
    if xtest is not None:
        if fitted.test is None:
            raise ValueError("xtest is only for a forest that was fitted with one.")
        fitted = _with_x(fitted, "test", fitted.schema.encode(xtest, "xtest").x, "xtest")
    return fitted


def _recipe(fitted: Fitted) -> Recipe:
    if fitted.recipe is None:
        raise ValueError(
            "This forest has no one set of training rows and settings: it was read from an R "
            "file, or combined from forests that grew on different rows. Fit a new forest and "
            "combine() the two."
        )
    return fitted.recipe


@named_arguments
def combine(
    *forests: RandomForest, data: Any = None, xtest: Any = None, n_jobs: int | None = None
) -> RandomForest:
    """Join forests into one, with the errors, votes, importance and proximity of all the trees.

    Columns, levels and classes are matched by label. If the forests grew on different rows, the
    fields that describe rows are None.

    Args:
        forests: Two or more forests.
        data: The training table, if the forests were loaded or pickled and so lack it. The final
            figures are right without it, but the error curve is NaN inside the later forests.
        xtest: Likewise the test predictors, for the test error curve.
        n_jobs: The most threads to use.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> parts = [randomForest("Species ~ .", iris, ntree=50, random_state=k) for k in range(3)]
    >>> combine(*parts).err_rate.shape
    (150, 4)
    """
    if not forests:
        raise TypeError("combine() needs at least one forest.")
    parts = [fitted_of(rf, "Each argument of combine(*forests)") for rf in forests]
    parts[0] = _with_rows(parts[0], data, xtest)
    return RandomForest(merge(parts, thread_count(n_jobs)))


def _grow_on_stream(fitted: Fitted, how_many: int, n_jobs: int) -> Fitted:
    """Fit afresh and combine, as R does: the new trees' tie draws ignore the old votes."""
    assert fitted.oob is not None
    wanted = Wanted.like(fitted)._replace(trees=True)
    test = None if fitted.test is None else fitted.test.rows
    more = blank(fitted, fitted.oob.rows, test, wanted, how_many)
    with stream():
        add_trees(more, how_many, 0, n_jobs)
        return merge([fitted, more], n_jobs)


def _grow_in_parallel(fitted: Fitted, how_many: int, n_jobs: int, client: Any) -> Fitted:
    """Carry on the tree numbers and the running totals, so that no digit differs from one fit."""
    tallies = (fitted.oob, fitted.test)
    unchanged = [fitted.schema, fitted.trees, fitted.recipe, *(s.rows for s in tallies if s)]
    grown = copy.deepcopy(fitted, {id(part): part for part in unchanged})
    grown.engine = PARALLEL
    add_trees(grown, how_many, fitted.runs[0].seed, n_jobs, client=client)
    return grown


@named_arguments
def grow(
    x: RandomForest,
    how_many: int,
    data: Any = None,
    xtest: Any = None,
    *,
    n_jobs: int | None = None,
    client: Any = None,
) -> RandomForest:
    """Return a forest with more trees, grown from the rows and settings of the original fit.

    On the parallel engine, 50 trees grown by 50 are exactly a fit of 100.

    Args:
        x: The forest, which is left as it is.
        how_many: The number of trees to add.
        data: The training table, if the forest was loaded or pickled and so lacks it.
        xtest: Likewise the test predictors.
        n_jobs: The most threads to use.
        client: A `dask.distributed.Client` on whose workers to grow the trees.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=50, random_state=1)
    >>> len(grow(rf, 25).mse)
    75
    """
    fitted, threads = _with_rows(fitted_of(x), data, xtest), thread_count(n_jobs)
    how_many = whole_number("how_many", how_many, most=MOST_TREES - fitted.ntree)
    _recipe(fitted)
    if fitted.oob is None or fitted.oob.rows.x is None:
        raise ValueError(
            "This forest was saved or pickled, which leaves out its training predictors. Pass "
            "them again: grow(rf, how_many, data=...)."
        )
    if fitted.test is not None and fitted.test.rows.x is None:
        warn("The test results are left out, since xtest is not saved. To keep them, pass xtest.")
        fitted = replace(fitted, test=None, test_proximity=None)
    if fitted.engine == R_STREAM and choose_engine(None, client) == R_STREAM:
        return RandomForest(_grow_on_stream(fitted, how_many, threads))
    return RandomForest(_grow_in_parallel(fitted, how_many, threads, client))
