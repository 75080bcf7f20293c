"""`combine` and `grow`: more trees for a forest."""

import copy
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing, quietly, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.formula.syntax import Node, parse_expression
from pyrandomforest.engine.accumulators.errors import TestErrors, clear_out_of_bag
from pyrandomforest.engine.accumulators.importance import LocalImportance, PermutationImportance
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.fit import Execution, add_trees, fit
from pyrandomforest.engine.forest import MAX_TREES, PARALLEL, R_STREAM, Accumulator, Forest
from pyrandomforest.engine.merging import merge
from pyrandomforest.engine.settings import fit_by_arguments, read_execution
from pyrandomforest.model.base import Model, forest_of, model_of
from pyrandomforest.model.steps import Recode
from pyrandomforest.rbase.random import is_seeded, stream

Fit = TypeVar("Fit")

FIT_AND_COMBINE = "Fit a new forest and combine() the two."
OTHER_ROWS = (
    "{} does not hold the rows that this forest was fitted with. Pass the same table as then, "
    "unchanged and in the same order."
)
_R_WORDS = {"T": True, "F": False, "NULL": None}


# A subclass of Forest that holds more than its accumulators registers its own of these three.
extend = singledispatch(add_trees)


@singledispatch
def join(first: Forest, others: Sequence[Forest], n_jobs: int) -> Forest:
    """Return one forest with the trees of all, which is of the first one's class."""
    return merge([first, *others], n_jobs)


@singledispatch
def fit_like(forest: Forest, rows: TrainingSet, n_trees: int, how: Mapping[str, Any]) -> Forest:
    """Fit a forest with the settings of R's. `how` has `random_state`, `n_jobs` and `client`."""
    names = "replace", "classwt", "strata", "sampsize", "nodesize", "maxnodes", "weights", "nPerm"
    kept = {
        "keep_forest": KeptTrees,
        "keep_inbag": InBag,
        "importance": PermutationImportance,
        "localImp": LocalImportance,
    }
    arguments = {name: kind in forest.results for name, kind in kept.items()}
    options = forest.options
    own = {"ntree": n_trees, "mtry": forest.params.mtry, "proximity": False}
    shared = {"corr_bias": options.corr_bias, "norm_votes": options.norm_votes}
    cutoff = {"cutoff": options.cutoff if forest.n_classes else None}
    return fit_by_arguments(
        rows, {**arguments, **own, **shared, **cutoff, **how, **settings_in_call(forest, names)}
    )


def _constant(node: Node) -> Any:
    """Return the value of an R constant, or of a vector of them. Raise ValueError for others."""
    if node.op == "constant":
        return node.value
    if node.op == "name" and node.value in _R_WORDS:
        return _R_WORDS[node.value]
    if node.op == "call" and node.value == "c":
        return list(map(_constant, node.args))
    raise ValueError(node.op)


def settings_in_call(forest: Forest, names: Collection[str]) -> dict[str, Any]:
    """Return those of these arguments that R's call gave. Its file has them nowhere else."""
    try:  # An expression cannot hold a formula, and only the names and constants matter here.
        arguments = parse_expression(forest.call.replace("~", "+")).args
    except ValueError:
        arguments = ()
    unnamed = [each for each in arguments if each.op != "="]
    if not arguments or len(unnamed) > 2 or Node("name", value="...") in unnamed:
        raise ValueError(
            "This forest was read from an R file, and its call does not name the settings that "
            f"its trees grew with. {FIT_AND_COMBINE}"
        )
    found = {}
    for argument in (each for each in arguments if each.op == "="):
        start = argument.value.replace(".", "_")  # R lets a name be shortened.
        for name in (each for each in names if each.startswith(start)):
            try:
                found[name] = _constant(argument.args[0])
            except ValueError:
                raise ValueError(
                    f"This forest was read from an R file, which lacks the value of its "
                    f"{argument.value}, so new trees could not grow as its own did. "
                    f"{FIT_AND_COMBINE}"
                ) from None
    return {name: value for name, value in found.items() if value is not None}


def _is_from_r(forest: Forest) -> bool:
    return forest.runs[0].rows == "R"


def _rows_of_r_forest(model: Model, forest: Forest, data: Any) -> TrainingSet:
    """Read the training rows of R's forest, and check them against the response if R kept it."""
    x, index = model.read(data, "data")
    known, response, y = forest.training, forest.schema.response, None
    if response is not None:
        try:
            y = Schema((response,)).encode(data, "data").x[0] - bool(response.levels)
        except ValueError:  # As after randomForest(x, y), `data` may be the predictors alone.
            if known is None:
                raise
    positions = np.arange(len(index))
    if "na.omit" in forest.call or "na.exclude" in forest.call:
        positions = np.flatnonzero(~np.isnan(x if y is None else np.vstack([x, y])).any(axis=0))
    y = None if y is None else y[positions]
    if y is None and known is not None:
        y = known.y
    x = model.training_columns(data, positions)
    rows = TrainingSet.of(forest.schema, x, y, index[positions])
    if np.isnan(rows.targets).any() or not (known is None or _same_response(known, rows)):
        raise ValueError(OTHER_ROWS.format("data") + " Leave out any rows that subset did.")
    return rows


def _same_response(known: TrainingSet, rows: TrainingSet) -> bool:
    """Compare to rounding, since R centres the response and then adds the mean back."""
    margin = 1e-9 * np.abs(known.targets).max()
    return len(known) == len(rows) and np.allclose(known.targets, rows.targets, 0, margin)


def _join_to_r_forest(parts: Sequence[Forest], rows: TrainingSet, n_jobs: int) -> Forest:
    """Join forests of which the first is R's, taking all of R's to have grown on `rows`.

    Their out-of-bag totals can then be pooled. Proximities cannot, since R's files lack the bags.
    """

    def with_rows(part: Forest) -> Forest:
        is_alike = _is_from_r(part) and part.schema.predictors == rows.schema.predictors
        if not is_alike or part.training is None or not _same_response(part.rows, rows):
            return part
        results = {kind: each for kind, each in part.results.items() if kind is not Proximity}
        return replace(part, training=replace(rows, schema=part.schema), results=results)

    first, *others = map(with_rows, parts)
    joined = join(first, others, n_jobs)
    if joined.training is not None:
        joined.training = parts[0].training
    return joined


def _with_x(rows: TrainingSet, x: Floats, argument: str) -> TrainingSet:
    if x.shape[1] == len(rows) and (restored := rows.with_x(x)).fingerprint == rows.fingerprint:
        return restored
    raise ValueError(OTHER_ROWS.format(argument))


def _with_rows(model: Model, forest: Forest, data: Any, xtest: Any) -> Forest:
    """Put back the predictors that saving or pickling left out."""
    if data is not None:
        x = model.training_columns(data, _training(forest).positions)
        forest = replace(forest, training=_with_x(forest.rows, x, "data"))
    if xtest is not None:
        if forest.test_set is None or _is_from_r(forest):
            raise ValueError("xtest is only for a forest that was fitted here with one.")
        x = forest.schema.encode(xtest, "xtest").x
        forest = replace(forest, test_set=_with_x(forest.test_set, x, "xtest"))
    return forest


def _training(forest: Forest) -> TrainingSet:
    if forest.training is None:
        raise ValueError(
            "This forest has no one set of training rows: it was saved with keep_rows=False, or "
            f"combined from forests that grew on different rows. {FIT_AND_COMBINE}"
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
    """List what decides the values of the trees' columns. The table's own need nothing."""
    given, read = (
        [(each.name, each.expression) for each in schema.predictors]
        for schema in (model.schema, model.columns)
    )
    if given == read and not model.rescales:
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
    parts, (model, *others) = (
        [forest_of(each, argument) for each in forests],
        map(model_of, forests),
    )
    if not all(_equal(_preprocessing(model), _preprocessing(other)) for other in others):
        raise ValueError(
            "These fits make their forests' columns in different ways, so a split in one would "
            "mean something else in another. Train them with the same formula and preProcess on "
            "the same rows, or preprocess the table once beforehand."
        )
    n_jobs, from_r = thread_count(n_jobs), data is not None and _is_from_r(parts[0])
    first = _with_rows(model, parts[0], None if from_r else data, xtest)
    if from_r:
        rows = _rows_of_r_forest(model, first, data)
        return model.with_forest(_join_to_r_forest(parts, rows, n_jobs))
    return model.with_forest(join(first, parts[1:], n_jobs))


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
        kind: copy.copy(result) if kind in (KeptTrees, TrainingLeaves) else copy.deepcopy(result)
        for kind, result in forest.results.items()
    }
    grown = replace(forest, engine=PARALLEL, results=results)
    extend(grown, how_many, execution._replace(seed=forest.runs[0].seed))
    return grown


def _grow_r_forest(
    model: Model, forest: Forest, how_many: int, data: Any, how: dict[str, Any]
) -> Forest:
    """Fit more trees with the settings in R's call, and combine, as R does."""
    if data is None:
        raise ValueError(
            "This forest was read from an R file, which lacks its training predictors. Pass the "
            "training table: grow(rf, how_many, data=...)."
        )
    rows = _rows_of_r_forest(model, forest, data)
    seed = None if is_seeded() else zlib.crc32(repr(forest.runs).encode())
    with quietly():  # Its warnings would describe the new trees alone.
        more = fit_like(forest, rows, how_many, how | {"random_state": seed})
    lost = {"proximity": Proximity, "test": TestErrors}
    if names := [name for name, kind in lost.items() if kind in forest.results]:
        warn(f"R's file lacks what is needed to extend {listing(names)}, so the result has none.")
    return _join_to_r_forest([forest, more], rows, thread_count(how["n_jobs"]))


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
    forest = _with_rows(model, forest, None if _is_from_r(forest) else data, xtest)
    if _is_from_r(forest):
        how = {"n_jobs": n_jobs, "client": client}
        return model.with_forest(_grow_r_forest(model, forest, how_many, data, how))
    if not len(forest.params.sampsize):
        raise ValueError(
            "This forest was stored without its weights or strata, since they repeat a predictor, "
            f"so it cannot draw more bags. {FIT_AND_COMBINE}"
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
    add = _grow_on_stream if execution.seed is None else _grow_in_parallel
    grown = add(replace(forest, results=results, has_copies=False), how_many, execution)
    if forest.has_copies:
        clear_out_of_bag(grown)
    return model.with_forest(grown)
