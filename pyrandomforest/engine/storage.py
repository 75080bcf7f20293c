"""A forest as a `State`, and back. The training predictors are left out."""

import hashlib
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.data.schema import Task
from pyrandomforest.engine.accumulators import ACCUMULATORS
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.forest import (
    MAX_PERMUTATIONS,
    MAX_TREES,
    PARALLEL,
    R_STREAM,
    Forest,
    OutputOptions,
    Run,
)
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.compact import read_compact_trees, write_compact_trees

_LARGEST = sys.float_info.max


def without_rows(forest: Forest) -> Forest:
    """Return the forest with its trees and importance, and no result that describes a row."""
    # `combine` knows repeated trees by the rows' fingerprint. A digest of a tree does as well.
    trees = kept_trees(forest)
    first = slice(trees.starts[1])
    digest = hashlib.sha256(trees.nodes[first].tobytes()).hexdigest()[:16]
    names = {rows: f"{digest}-{k}" for k, rows in enumerate(run.rows for run in forest.runs)}
    names["R"] = "R"  # This marks the trees of R's files, and is no fingerprint.
    runs = tuple(run._replace(rows=names[run.rows]) for run in forest.runs)
    results = {kind: each for kind, each in forest.results.items() if not kind.needs_same_rows}
    return replace(forest, runs=runs, training=None, test_set=None, results=results)


def write_forest(forest: Forest, state: State) -> None:
    state.put("schema", forest.schema.to_json())
    state.put("call", forest.call)
    state.put("engine", forest.engine)
    state.put("ntree", forest.n_trees)
    state.put("runs", [list(run) for run in forest.runs])
    for name in ("cutoff", "norm_votes", "oob_prox", "center"):
        state.put(name, getattr(forest.options, name))
    state.put("recipe.repeats", forest.options.n_permutations)
    state.put("line", forest.bias_correction)
    state.put("has_copies", forest.has_copies or None)
    forest.params.write(state)
    if forest.training is not None:
        _write_rows(forest.training, state, "oob")
        _write_sampling(forest.training, state)
    if forest.test_set is not None:
        _write_rows(forest.test_set, state, "test")
    for result in forest.results.values():
        if isinstance(result, KeptTrees) and not state.keep_rows:
            write_compact_trees(result.trees, forest.schema, state)
        else:
            result.write(state)


def _write_rows(rows: TrainingSet, state: State, name: str) -> None:
    state.put(f"{name}.y", rows.y)
    state.put(f"{name}.fingerprint", rows.fingerprint)
    put_index(state, f"{name}.index", rows.index)


def _write_sampling(rows: TrainingSet, state: State) -> None:
    columns = rows.repeated_columns()
    state.put("recipe.weights", columns.get("weights", rows.weights))
    state.put("recipe.strata", columns.get("strata", rows.strata))
    state.put("recipe.positions", rows.positions)
    if rows.na_exclude_index is not None:
        labels, kept = rows.na_exclude_index
        put_index(state, "padding.index", labels)
        state.put("padding.kept", np.isin(np.arange(len(labels)), kept))


def read_forest(state: State) -> Forest:
    """Rebuild a forest, checking every shape and index before a kernel can see it."""
    schema = Schema.from_json(state.value("schema", dict))
    n_classes = len(schema.class_labels)
    params = TreeParams.read(state, len(schema.predictors), n_classes)
    forest = Forest(
        schema=schema,
        params=params._replace(na_learn=schema.learns_missing),  # Version 2 could leave it out.
        options=_read_options(state, n_classes),
        engine=state.value("engine", str),
        call=state.value("call", str),
        n_trees=state.count("ntree", 1, MAX_TREES),
        runs=tuple(map(_read_run, state.value("runs", list))),
        has_copies="has_copies" in state and state.value("has_copies", bool),
    )
    if forest.options.corr_bias:
        forest.bias_correction = state.array("line", np.float64, 2)
    require(forest.engine in (R_STREAM, PARALLEL), "the engine is unknown")
    require(forest.runs, "the trees' origin is missing")
    if "oob.times" in state:
        forest.training = _read_sampling(state, _read_rows(state, "oob", schema), forest.params)
        if "test.times" in state and forest.task != Task.UNSUPERVISED:
            forest.test_set = _read_rows(state, "test", schema)
    for kind in ACCUMULATORS:
        if forest.training is not None or not kind.needs_same_rows:
            forest.put(kind.read(state, forest))
    if "compact.column" in state:
        forest.put(KeptTrees(read_compact_trees(state, schema, forest.n_trees)))
    return forest


def _read_options(state: State, n_classes: int) -> OutputOptions:
    require(n_classes != 1, "there is only one class")
    options = OutputOptions(
        cutoff=state.array("cutoff", np.float64, n_classes, within=(5e-324, _LARGEST)),
        norm_votes=state.value("norm_votes", bool),
        oob_prox=state.value("oob_prox", bool),
        corr_bias="line" in state and not n_classes,
        center=state.value("center", float),
    )
    require(abs(options.center) <= (0 if n_classes else _LARGEST), "center is out of range")
    if "recipe.repeats" not in state:
        return options
    return options._replace(n_permutations=state.count("recipe.repeats", 1, MAX_PERMUTATIONS))


def _read_run(run: Any) -> Run:
    kinds = [type(part) for part in run] if isinstance(run, list) else []
    require(kinds == [str, str, int, int, int], "the trees' origin is not valid")
    read = Run(*run)
    require(0 <= read.seed < 2**64 and 0 <= read.first < read.stop < 2**40, "a run is out of range")
    return read


def _read_rows(state: State, name: str, schema: Schema) -> TrainingSet:
    n_scored = len(state.array(f"{name}.times", np.int32, None))
    n_rows, odd = divmod(n_scored, 2 if schema.task == Task.UNSUPERVISED else 1)
    require(n_rows > 0 and not odd, f"{name} has an impossible number of rows")
    y = None
    if schema.response is not None:
        within = (0, len(schema.classes) - 1) if schema.classes else (-_LARGEST, _LARGEST)
        y = state.optional_array(f"{name}.y", np.float64, n_rows, within=within)
        require(y is not None or name == "test", "the training response is missing")
        require(y is None or not schema.classes or not (y % 1).any(), f"{name}.y holds a fraction")
    rows = TrainingSet.of(schema, None, y, get_index(state, f"{name}.index", n_rows))
    return replace(rows, saved_fingerprint=state.value(f"{name}.fingerprint", str))


def _read_sampling(state: State, rows: TrainingSet, params: TreeParams) -> TrainingSet:
    found: dict[str, Any] = {"saved_as_column": {}}
    for name, dtype, most in (
        ("weights", np.float64, _LARGEST),
        ("strata", np.int32, len(params.sampsize) - 1),
        ("positions", np.int64, 2**62),
    ):
        if (key := f"recipe.{name}") in state.arrays:
            found[name] = state.array(key, dtype, len(rows), within=(0, most))
        elif key in state and name != "positions":
            found["saved_as_column"][name] = state.count(key, 0, len(rows.schema.predictors) - 1)
    if "padding.kept" in state:
        kept = state.array("padding.kept", np.bool_, None)
        require(np.count_nonzero(kept) == len(rows), "padding.kept does not match the rows")
        labels = get_index(state, "padding.index", len(kept))
        found["na_exclude_index"] = labels, np.flatnonzero(kept)
    return replace(rows, **found)
