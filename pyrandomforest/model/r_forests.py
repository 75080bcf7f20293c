"""More trees for a forest from R's file, which lacks its rows and has its settings in its call."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from pyrandomforest._util.messages import listing, quietly, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema, TrainingSet, as_frame
from pyrandomforest.data.design import survival_response
from pyrandomforest.data.formula.evaluation import Sources
from pyrandomforest.data.formula.syntax import Node, parse_expression
from pyrandomforest.engine.accumulators.errors import TestErrors
from pyrandomforest.engine.accumulators.importance import LocalImportance, PermutationImportance
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.checks import FIT_AND_COMBINE, OTHER_ROWS
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.merging import join_forests
from pyrandomforest.engine.settings import fit_by_arguments
from pyrandomforest.model.base import Model
from pyrandomforest.rbase.random import is_seeded

_R_WORDS = {"T": True, "F": False, "NULL": None}


@singledispatch
def refit_r_forest(
    forest: Forest, rows: TrainingSet, n_trees: int, how: Mapping[str, Any]
) -> Forest:
    """Fit new trees with the settings of a forest from R's file.

    `how` has `random_state`, `n_jobs` and `client`. A subclass of `Forest` registers its own way.
    """
    names = "replace", "classwt", "strata", "sampsize", "nodesize", "maxnodes", "weights", "nPerm"
    arguments = {
        "ntree": n_trees,
        "mtry": forest.params.mtry,
        "cutoff": forest.options.cutoff if forest.n_classes else None,
        "corr_bias": forest.options.corr_bias,
        "norm_votes": forest.options.norm_votes,
        "keep_forest": KeptTrees in forest.results,
        "keep_inbag": InBag in forest.results,
        "importance": PermutationImportance in forest.results,
        "localImp": LocalImportance in forest.results,
        "proximity": False,
    }
    return fit_by_arguments(rows, {**arguments, **how, **settings_in_call(forest, names)})


def _constant(node: Node) -> Any:
    """Return the value of an R constant, or a list or dict of them, or raise ValueError."""
    if node.op == "constant":
        return node.value
    if node.op == "name" and node.value in _R_WORDS:
        return _R_WORDS[node.value]
    if node.op == "call" and node.value == "c":
        if all(each.op == "=" for each in node.args):
            return {each.value: _constant(each.args[0]) for each in node.args}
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


def rows_of_r_forest(model: Model, forest: Forest, data: Any) -> TrainingSet:
    """Read the training rows of R's forest, and check them against the response if R kept it."""
    x, index = model.encode(data, "data")
    known, response, y = forest.training, forest.schema.response, None
    if response is not None and response.kind == "survival":
        found = survival_response(parse_expression(str(response.name)), Sources(as_frame(data), {}))
        y = None if found is None else found.column.values
    elif response is not None:
        try:
            y = Schema((response,)).encode(data, "data").x[0] - bool(response.levels)
        except ValueError:  # As after randomForest(x, y), `data` may be the predictors alone.
            if known is None:
                raise
    positions = np.arange(len(index))
    takes_missing = forest.schema.learns_missing or "na.roughfix" in forest.call
    # caret drops incomplete rows before it calls the forest, so only their number shows it.
    has_fewer = known is not None and len(known) < len(index) and not takes_missing
    if has_fewer or "na.omit" in forest.call or "na.exclude" in forest.call:
        positions = np.flatnonzero(~np.isnan(x if y is None else np.vstack([x, y])).any(axis=0))
    y = None if y is None else y[positions]
    if y is None and known is not None:
        y = known.y
    columns = model.training_columns(data, positions)
    rows = TrainingSet.of(forest.schema, columns, y, index[positions])
    if np.isnan(rows.targets).any() or not (known is None or _same_response(known, rows)):
        chosen = "If subset or caret's sampling chose its rows, pass just those."
        raise ValueError(f"{OTHER_ROWS.format('data')} {chosen}")
    unusable = (np.isinf(x) if takes_missing else ~np.isfinite(x))[:, positions]
    if names := [forest.schema.names[column] for column in np.flatnonzero(unusable.any(axis=1))]:
        raise ValueError(
            f"data has missing or infinite values in {listing(names)}, which R's forest cannot "
            "have grown on. Pass the table as R had it."
        )
    return rows


def _same_response(known: TrainingSet, rows: TrainingSet) -> bool:
    """Compare to rounding, since R centres the response and then adds the mean back."""
    margin = 1e-9 * np.abs(known.targets).max()
    return len(known) == len(rows) and np.allclose(known.targets, rows.targets, 0, margin)


def join_to_r_forest(parts: Sequence[Forest], rows: TrainingSet, n_jobs: int) -> Forest:
    """Join forests of which the first is R's, taking all of R's to have grown on `rows`.

    Their out-of-bag totals can then be pooled. Proximities cannot, since R's files lack the bags.
    """

    def with_rows(part: Forest) -> Forest:
        is_alike = part.is_from_r and part.schema.predictors == rows.schema.predictors
        if not is_alike or part.training is None or not _same_response(part.rows, rows):
            return part
        results = {kind: each for kind, each in part.results.items() if kind is not Proximity}
        return replace(part, training=replace(rows, schema=part.schema), results=results)

    first, *others = map(with_rows, parts)
    joined = join_forests(first, others, n_jobs)
    if joined.training is not None:
        joined.training = parts[0].training
    return joined


def grow_r_forest(
    model: Model, forest: Forest, how_many: int, data: Any, how: dict[str, Any]
) -> Forest:
    """Fit more trees with the settings in R's call, and combine, as R does."""
    settings_in_call(forest, ())  # No table would mend a call that hides its settings.
    if data is None:
        raise ValueError(
            "This forest was read from an R file, which lacks its training predictors. Pass the "
            "training table: grow(rf, how_many, data=...)."
        )
    rows = rows_of_r_forest(model, forest, data)
    seed = None if is_seeded() else zlib.crc32(repr(forest.runs).encode())
    with quietly():  # Its warnings would describe the new trees alone.
        more = refit_r_forest(forest, rows, how_many, how | {"random_state": seed})
    lost = {"proximity": Proximity, "test": TestErrors}
    if names := [name for name, kind in lost.items() if kind in forest.results]:
        warn(f"R's file lacks what is needed to extend {listing(names)}, so the result has none.")
    return join_to_r_forest([forest, more], rows, thread_count(how["n_jobs"]))
