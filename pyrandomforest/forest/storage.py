"""A forest as a `State`, and back. The training predictors are left out."""

import sys

import numpy as np

from pyrandomforest.data import Schema
from pyrandomforest.forest.fitted import PARALLEL, R_STREAM, Fitted, Recipe, Run, fingerprint
from pyrandomforest.forest.importances import Permutations
from pyrandomforest.forest.scores import Means, Rows, Scores, Votes
from pyrandomforest.forest.settings import MOST_DRAWS, MOST_REPEATS, MOST_TREES, class_labels
from pyrandomforest.row_labels import get_index, put_index
from pyrandomforest.state import State, require
from pyrandomforest.trees.assembly import assemble
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.votes import NO_CLASS

_LARGEST = sys.float_info.max
_FINITE = (-_LARGEST, _LARGEST)
_POSITIVE = (5e-324, _LARGEST)
_PLAIN = (
    *("call", "engine", "ntree", "mtry", "cutoff", "norm_votes", "purity", "masks", "inbag"),
    *("local", "proximity", "test_proximity", "oob_prox", "line", "center", "test_summary"),
)


def _put_fields(state: State, prefix: str, part: object, *left_out: str) -> None:
    for name, value in vars(part).items():
        if name not in left_out:
            state.put(f"{prefix}.{name}", value)


def write_forest(fitted: Fitted, state: State) -> None:
    state.put("schema", fitted.schema.to_json())
    state.put("runs", [list(run) for run in fitted.runs])
    for name in _PLAIN:
        state.put(name, getattr(fitted, name))
    if (trees := fitted.trees) is not None:
        for name in ("starts", "value", "weight", "level_sets"):
            state.put(f"trees.{name}", getattr(trees, name))
        for name in ("column", "threshold"):
            state.put(f"trees.{name}", np.ascontiguousarray(trees.nodes[name]))
    for name, scores in (("oob", fitted.oob), ("test", fitted.test)):
        if scores is not None:
            _put_fields(state, name, scores, "rows", "cutoff", "center")
            state.put(f"{name}.y", scores.rows.y)
            state.put(f"{name}.fingerprint", fingerprint(fitted.schema, scores.rows))
            put_index(state, f"{name}.index", scores.rows.index)
    for name, part in (("recipe", fitted.recipe), ("permutations", fitted.permutations)):
        if part is not None:
            _put_fields(state, name, part)
    if fitted.padding is not None:
        labels, kept = fitted.padding
        put_index(state, "padding.index", labels)
        state.put("padding.kept", np.isin(np.arange(len(labels)), kept))


def _read_trees(state: State, fitted: Fitted) -> Trees:
    return assemble(
        state.array("trees.starts", np.int64, fitted.ntree + 1),
        state.array("trees.column", np.int32, None),
        state.array("trees.threshold", np.float64, None),
        state.array("trees.value", np.float64, None),
        state.array("trees.weight", np.int32, None),
        state.array("trees.level_sets", np.uint64, None),
        fitted.schema.level_counts,
        fitted.classes,
    )


def _read_scores(state: State, name: str, fitted: Fitted) -> Scores:
    classes, trees = fitted.classes, (0, fitted.ntree)
    times = state.array(f"{name}.times", np.int32, None, within=trees)
    count = len(times)
    real, made_up = divmod(count, 2 if fitted.type == "unsupervised" else 1)
    require(real > 0 and not made_up, f"{name} has an impossible number of rows")
    y = state.optional_array(
        f"{name}.y", np.float64, count, within=(0, classes - 1) if classes else _FINITE
    )
    require(y is not None or name == "test", "the training response is missing")
    index = get_index(state, f"{name}.index", real)
    rows = Rows(index, y, None, state.value(f"{name}.fingerprint", str))
    errors = state.array(f"{name}.errors", np.float64, fitted.ntree, 1 + classes)
    if not classes:
        means = state.array(f"{name}.means", np.float64, count)
        return Means(rows, errors, times, means, fitted.center)
    require(y is None or (y == np.floor(y)).all(), f"{name}.y holds a fraction")
    return Votes(
        rows,
        errors,
        times,
        votes=state.array(f"{name}.votes", np.int32, count, classes, within=trees),
        winners=state.array(f"{name}.winners", np.int32, count, within=(NO_CLASS, classes - 1)),
        cutoff=fitted.cutoff,
        r_votes=state.optional_array(f"{name}.r_votes", np.float64, real, classes),
    )


def _read_recipe(state: State, fitted: Fitted, rows: Rows) -> Recipe:
    def per_row(name: str, dtype: type, most: float) -> np.ndarray | int | None:
        if name in state.header:
            return state.count(name, 0, len(fitted.purity) - 1)
        return state.optional_array(name, dtype, len(rows), within=(0, most))

    sampsize = state.array("recipe.sampsize", np.int64, None, within=(1, MOST_DRAWS))
    maxnodes = None
    if "recipe.maxnodes" in state:
        maxnodes = state.count("recipe.maxnodes", 2 if fitted.classes else 1, MOST_DRAWS + 1)
    return Recipe(
        nodesize=state.count("recipe.nodesize", 0, MOST_DRAWS),
        maxnodes=maxnodes,
        replace=state.value("recipe.replace", bool),
        sampsize=sampsize,
        classwt=state.optional_array(
            "recipe.classwt", np.float64, fitted.classes, within=_POSITIVE
        ),
        strata=per_row("recipe.strata", np.int32, len(sampsize) - 1),
        weights=per_row("recipe.weights", np.float64, _LARGEST),
        repeats=state.count("recipe.repeats", 1, MOST_REPEATS),
        positions=state.array("recipe.positions", np.int64, len(rows.index), within=(0, 2**62)),
    )


def _read_permutations(state: State, fitted: Fitted) -> Permutations:
    shape = len(fitted.purity), fitted.classes + 1
    unit = state.value("permutations.unit", float)
    require(0 < unit <= _LARGEST, "permutations.unit is out of range")
    return Permutations(
        sums=state.array("permutations.sums", np.float64, *shape),
        squares=state.array("permutations.squares", np.float64, *shape),
        unit=unit,
        trees=state.count("permutations.trees", 0, fitted.ntree),
    )


def _read_run(run: object) -> Run:
    kinds = [type(part) for part in run] if isinstance(run, list) else []
    require(kinds == [str, str, int, int, int], "the trees' origin is not valid")
    read = Run(*run)  # type: ignore[misc]
    require(0 <= read.seed < 2**64 and 0 <= read.first < read.stop < 2**40, "a run is out of range")
    return read


def _read_per_row(state: State, fitted: Fitted) -> None:
    """Read the parts that describe the training rows."""
    fitted.oob = _read_scores(state, "oob", fitted)
    rows, ntree = fitted.oob.rows, fitted.ntree
    count, real = len(rows), len(rows.index)
    fitted.masks = state.optional_array("masks", np.uint8, ntree, -(-count // 8))
    fitted.inbag = state.optional_array("inbag", np.int32, ntree, count)
    fitted.proximity = state.optional_array("proximity", np.float64, real, real)
    if fitted.permutations is not None:
        fitted.local = state.optional_array("local", np.float64, len(fitted.purity), count)
    if "test.times" in state and fitted.type != "unsupervised":
        fitted.test = _read_scores(state, "test", fitted)
        tested = len(fitted.test.rows)
        summary = (fitted.classes, fitted.classes) if fitted.classes else (1,)
        fitted.test_summary = state.optional_array(
            "test_summary", np.float64, *summary, within=(0, tested if fitted.classes else _LARGEST)
        )
        if fitted.proximity is not None:
            shape = tested, tested + real
            fitted.test_proximity = state.optional_array("test_proximity", np.float64, *shape)
    if "recipe.sampsize" in state:
        fitted.recipe = _read_recipe(state, fitted, rows)
    # Only a forest from R's files lacks masks, and nothing identifies its rows.
    require(fitted.masks is not None or not (rows.fingerprint or fitted.recipe), "masks is missing")
    if "padding.kept" in state:
        kept = state.array("padding.kept", np.bool_, None)
        require(np.count_nonzero(kept) == real, "padding.kept does not match the rows")
        fitted.padding = get_index(state, "padding.index", len(kept)), np.flatnonzero(kept)


def read_forest(state: State) -> Fitted:
    """Rebuild a forest, checking every shape and index before a kernel can see it."""
    schema = Schema.from_json(state.value("schema", dict))
    width, classes = len(schema.predictors), len(class_labels(schema))
    fitted = Fitted(
        schema=schema,
        call=state.value("call", str),
        engine=state.value("engine", str),
        ntree=state.count("ntree", 1, MOST_TREES),
        mtry=state.count("mtry", 1, width),
        cutoff=state.array("cutoff", np.float64, classes, within=_POSITIVE),
        norm_votes=state.value("norm_votes", bool),
        purity=state.array("purity", np.float64, width),
        runs=tuple(map(_read_run, state.value("runs", list))),
        oob_prox=state.value("oob_prox", bool),
        line=None if classes else state.optional_array("line", np.float64, 2),
        center=state.value("center", float),
    )
    require(fitted.engine in (R_STREAM, PARALLEL), "the engine is unknown")
    require(fitted.runs, "the trees' origin is missing")
    require(classes != 1, "there is only one class")
    require(abs(fitted.center) <= (0 if classes else _LARGEST), "center is out of range")
    if "trees.starts" in state:
        fitted.trees = _read_trees(state, fitted)
    if "permutations.sums" in state:
        fitted.permutations = _read_permutations(state, fitted)
    if "oob.times" in state:
        _read_per_row(state, fitted)
    return fitted
