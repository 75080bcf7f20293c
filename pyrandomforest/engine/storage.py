"""The stored fields of a forest. The training predictors are never among them."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.schema import SCHEMA, Task
from pyrandomforest.engine.accumulators import ACCUMULATORS
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.calibration import MAX_SLOPE, Calibration
from pyrandomforest.engine.forest import (
    MAX_PERMUTATIONS,
    MAX_TREES,
    PARALLEL,
    R_FILE,
    R_STREAM,
    RANGER,
    Forest,
    OutputOptions,
    Residuals,
    Run,
)
from pyrandomforest.engine.growers.params import (
    MAX_DRAWS,
    MAX_RANDOM_SPLITS,
    MAX_SET_LEVELS,
    NO_LIMIT,
    TreeParams,
)
from pyrandomforest.engine.residuals import residuals_of
from pyrandomforest.storage.records import (
    COUNT,
    FINITE,
    NOT_NEGATIVE,
    POSITIVE,
    Array,
    Either,
    Field,
    Labels,
    List,
    Record,
    Responses,
    Value,
)
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.compact import read_compact_trees, write_compact_trees
from pyrandomforest.trees.format import POINT, STEP_FIELDS

# The range of each tree setting that has its own, and the length of an array.
_LIMITS: dict[str, tuple[Any, ...]] = {
    "mtry": ((1, "n_columns"),),
    "maxnodes": ((1, NO_LIMIT),),
    "sampsize": ((1, MAX_DRAWS),),
    "classwt": (POSITIVE, "n_classes"),
    "min_bucket": ((1, NO_LIMIT),),
    "num_random_splits": ((0, MAX_RANDOM_SPLITS),),
    "column_weights": ((0, 1), "n_columns"),
    "always_split": ((0, "n_columns - 1"),),
    "class_costs": ((0, 1e100), "n_classes"),
    "max_set_levels": ((0, MAX_SET_LEVELS),),
    "drawable_share": ((0, 1),),
    "time_points": (NOT_NEGATIVE,),
}


def _setting(name: str, within: Any = (0, NO_LIMIT), length: str | None = None) -> Field:
    """Declare a field of `TreeParams`, which has the type of its default."""
    key, default = name if name == "mtry" else f"recipe.{name}", TreeParams._field_defaults[name]
    if isinstance(default, np.ndarray):
        return Array(default.dtype, length, within=within, key=key, default=default)
    return Value(type(default), within=within, key=key, default=default)


def _runs(stored: list[list[Any]]) -> tuple[Run, ...]:
    require(stored, "the trees' origin is missing")
    for run in stored:
        require(list(map(type, run)) == [str, str, int, int, int], "the trees' origin is not valid")
        *_, seed, first, stop = run
        require(0 <= seed < 2**64 and 0 <= first < stop < 2**40, "a run is out of range")
    return tuple(map(Run._make, stored))


_SETTINGS = {name: _setting(name, *_LIMITS.get(name, ())) for name in TreeParams._fields}
_FOREST = Record(
    Forest,
    schema=SCHEMA,
    params=Record(TreeParams, key="", **_SETTINGS),
    options=Record(
        OutputOptions,
        key="",
        cutoff=Array(np.float64, "n_classes", within=POSITIVE),
        norm_votes=Value(bool),
        oob_prox=Value(bool),
        center=Value(float, within=FINITE),
        n_permutations=Value(int, within=(1, MAX_PERMUTATIONS), key="recipe.repeats", default=1),
    ),
    engine=Value(str, among=(R_STREAM, PARALLEL, RANGER)),
    call=Value(str),
    n_trees=Value(int, within=(1, MAX_TREES), key="ntree"),
    runs=List(list, load=_runs),
    bias_correction=Array(np.float64, 2, key="line", default=None),
    has_copies=Value(bool, default=False),
    has_clusters=Value(bool, default=False),
    calibration=Record(
        Calibration,
        default=None,
        slope=Value(float, within=(0, MAX_SLOPE)),
        mean=Array(np.float64, None, within=FINITE),
        center=Value(float, within=FINITE),
    ),
    residuals=Record(
        Residuals,
        default=None,
        n_trees=Value(int, within=("n_trees", "n_trees"), key="ntree"),
        offset=Value(float, within=POSITIVE),
        probabilities=Array(np.float64, "n_quantiles", within=(0, 1)),
        quantiles=Array(np.float64, "n_quantiles"),
    ),
)
_ROWS = Record(
    y=Responses("n_scored", default=None),  # In version 1, even an unsupervised forest has one.
    index=Labels("n_rows"),
    fingerprint=Value(str),
)
# Weights or strata that repeat a predictor are stored as its position.
_COLUMN = Value(int, within=(0, "n_columns - 1"))
_SAMPLING = Record(
    key="recipe",
    weights=Either(Array(np.float64, "n_rows", within=NOT_NEGATIVE), _COLUMN, default=None),
    strata=Either(Array(np.int32, "n_rows", within=(0, "n_strata - 1")), _COLUMN, default=None),
    clusters=Either(Array(np.int32, "n_rows", within=(0, "n_rows - 1")), _COLUMN, default=None),
    positions=Array(np.int64, "n_rows", within=COUNT, default=None),
)
_PADDING = Record(key="padding", default=None, kept=Array(np.bool_, "n"), index=Labels("n"))


def without_rows(forest: Forest) -> Forest:
    """Return the forest with its trees and importance, and no result that describes a row."""
    # `combine` knows repeated trees by the rows' fingerprint. A digest of a tree does as well.
    trees = kept_trees(forest)
    first = slice(trees.starts[1])
    digest = hashlib.sha256(trees.nodes[first].tobytes()).hexdigest()[:16]
    names = {rows: f"{digest}-{k}" for k, rows in enumerate(run.rows for run in forest.runs)}
    names[R_FILE] = R_FILE
    runs = tuple(run._replace(rows=names[run.rows]) for run in forest.runs)
    results = {kind: each for kind, each in forest.results.items() if not kind.needs_same_rows}
    rowless = replace(forest, runs=runs, training=None, test_set=None, results=results)
    rowless.residuals = residuals_of(forest)
    return rowless


def write_forest(forest: Forest, state: State) -> None:
    """Store a forest and all its results."""
    _FOREST.write(state, forest, residuals=residuals_of(forest))
    if (rows := forest.training) is not None:
        _ROWS.put(state, "oob", rows)
        _SAMPLING.write(state, rows, **rows.repeated_columns())
        if rows.na_exclude_index is not None:
            labels, kept = rows.na_exclude_index
            _PADDING.write(state, index=labels, kept=np.isin(np.arange(len(labels)), kept))
    if forest.test_set is not None:
        _ROWS.put(state, "test", forest.test_set)
    for result in forest.results.values():
        if isinstance(result, KeptTrees) and not state.keep_rows:
            write_compact_trees(result.trees, forest.schema, state)
        else:
            result.write(state)


def read_forest(state: State) -> Forest:
    """Rebuild a forest, checking every shape and index before a kernel can see it."""
    forest = _FOREST.read(state)
    schema, params = forest.schema, forest.params
    require(forest.n_classes != 1, "there is only one class")
    require((np.diff(params.always_split) > 0).all(), "always_split is not in order")
    if own := forest.calibration:
        require(len(own.mean) == max(forest.n_classes, 1), "calibration.mean has the wrong shape")
    if forest.n_classes:
        require(params.maxnodes > 1, "recipe.maxnodes is out of range")
        require(forest.options.center == 0, "center is out of range")
        forest.bias_correction = None
    forest.options = forest.options._replace(corr_bias=forest.bias_correction is not None)
    forest.params = params._replace(na_learn=schema.learns_missing)  # Version 2 could leave it out.
    if "oob.times" in state:
        forest.training = _with_sampling(state, _read_rows(state, "oob", schema), params)
        require(
            forest.rows.y is not None or not schema.response, "the training response is missing"
        )
        if "test.times" in state and forest.task != Task.UNSUPERVISED:
            forest.test_set = _read_rows(state, "test", schema)
    for kind in ACCUMULATORS:
        if forest.training is not None or not kind.needs_same_rows:
            forest.put(kind.read(state, forest))
    if "compact.column" in state:
        forest.put(KeptTrees(read_compact_trees(state, schema, forest.n_trees)))
    _check_survival(forest)
    return forest


def _check_survival(forest: Forest) -> None:
    points, is_survival = forest.params.time_points, forest.task == Task.SURVIVAL
    require(
        (np.diff(points) > 0).all() and (len(points) > 0) == is_survival, "time_points is wrong"
    )
    if (kept := forest.get(KeptTrees)) and not forest.n_classes:
        steps = kept.trees.leaf_vectors
        require(steps.shape[1] == STEP_FIELDS * is_survival, "leaves and vectors disagree")
        require(not is_survival or (steps[:, POINT] < len(points)).all(), "a step is out of range")


def _read_rows(state: State, name: str, schema: Schema) -> TrainingSet:
    n_scored = len(state.array(f"{name}.times", np.int32, None))
    n_rows, odd = divmod(n_scored, 2 if schema.task == Task.UNSUPERVISED else 1)
    require(n_rows > 0 and not odd, f"{name} has an impossible number of rows")
    found = _ROWS.get(state, name, schema.sizes() | {"n_rows": n_rows, "n_scored": n_scored})
    rows = TrainingSet.of(schema, None, found["y"] if schema.response else None, found["index"])
    return replace(rows, saved_fingerprint=found["fingerprint"])


def _with_sampling(state: State, rows: TrainingSet, params: TreeParams) -> TrainingSet:
    """Give training rows their stored weights, strata and places in the user's table."""
    sizes = rows.schema.sizes() | {"n_rows": len(rows), "n_strata": len(params.sampsize)}
    stored = _SAMPLING.read(state, **sizes).items()
    found: dict[str, Any] = {name: each for name, each in stored if isinstance(each, np.ndarray)}
    found["saved_as_column"] = {name: each for name, each in stored if isinstance(each, int)}
    require(np.bincount(found.get("clusters", [0])).all(), "a cluster has no row")
    if padding := _PADDING.read(state):
        kept = np.flatnonzero(padding["kept"])
        require(len(kept) == len(rows), "padding.kept does not match the rows")
        found["na_exclude_index"] = padding["index"], kept
    return replace(rows, **found)
