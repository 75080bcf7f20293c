"""A forest as a `randomForest` object of R's."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.data.columns.column import read_column
from pyrandomforest.data.columns.labels import r_labels, repeated
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.forest import Forest
from pyrandomforest.interop.r_files.building import build, symbol
from pyrandomforest.interop.r_files.terms import build_terms
from pyrandomforest.interop.r_files.trees import MAX_R_LEVELS, tree_tables
from pyrandomforest.interop.r_files.variables import OWN_SCHEMA, is_unnamed, r_names
from pyrandomforest.packages.randomforest.fields import ScoreFields, TestResults
from pyrandomforest.packages.randomforest.model import RandomForest

_MAX_CALL_CHARACTERS = 2000


def refuse_equal_labels(variables: Sequence[Variable]) -> None:
    for variable in variables:
        if twice := repeated(r_labels(variable.levels)):
            raise ValueError(
                f"R's levels are text, so two of {variable.name!r} would both be {listing(twice)}."
            )


def call_name(text: str, function: str) -> Any:
    """Build a name, which prints as its text. A call that R could run would refit on other data."""
    return symbol(text[:_MAX_CALL_CHARACTERS] or f"{function}()")


def _refuse_what_r_cannot_hold(forest: Forest) -> None:
    schema = forest.schema
    if schema.missing == "learn":
        raise ValueError(
            "This forest was fitted with na_action=na_learn, and R's forests cannot split on "
            "missing values. Write it with save(), or fit it again with na_action=na_roughfix."
        )
    kept = [] if KeptTrees not in forest.results else schema.predictors
    if wide := [v.name for v in kept if v.kind == "factor" and len(v.levels) > MAX_R_LEVELS]:
        raise ValueError(
            f"R's forests allow a factor {MAX_R_LEVELS} levels, and there are more in "
            f"{listing(wide)}. Drop unused levels or merge rare ones, and fit again."
        )
    refuse_equal_labels([*kept, *filter(None, [schema.response])])
    if is_unnamed(schema) and (special := [v.name for v in kept if v.kind != "number"]):
        raise ValueError(
            f"R reads columns with no names as numbers, but column {listing(special)} is not "
            "numeric. Name the columns and fit again."
        )


def _row_names(index: pd.Index) -> list[str] | None:
    return None if index.equals(pd.RangeIndex(len(index))) else list(map(str, index))


def _exclusions(labels: pd.Index, kept: Longs) -> tuple[list[str], Any]:
    """Return the names of the rows that `na_exclude` kept, and R's record of the others."""
    names = np.array(_row_names(labels) or list(map(str, range(1, len(labels) + 1))), object)
    dropped = np.setdiff1d(np.arange(len(labels)), kept)
    record = build(dropped + 1, {"names": names[dropped].tolist(), "class": "exclude"})
    return names[kept].tolist(), record


def _vector(values: pd.Series | None, rows: list[str] | None) -> Any:
    return None if values is None else build(values.to_numpy(), {"names": rows})


def build_response(
    values: pd.Series | None, schema: Schema, rows: list[str] | None, ordered: bool = False
) -> Any:
    """Build numbers, or a factor of the model's classes, which may be fewer than the categories."""
    if values is None or not schema.classes:
        return _vector(values, rows)
    classes = schema.response_values(read_column(values, "The response"), "The response")
    codes = np.ma.masked_equal(np.nan_to_num(classes + 1).astype(np.int32), 0)
    kind = ["ordered", "factor"] if ordered and values.cat.ordered else "factor"
    return build(codes, {"levels": r_labels(schema.classes), "class": kind, "names": rows})


def build_matrix(
    table: Any, rows: Any, columns: Sequence[Label] | None = None, kind: Any = None
) -> Any:
    if table is None:
        return None
    named = rows or columns
    return build(np.asarray(table), {"dimnames": (rows, columns) if named else None, "class": kind})


def _frame(table: pd.DataFrame | None, rows: Any, kind: Any = None) -> Any:
    return None if table is None else build_matrix(table, rows, r_labels(table.columns), kind)


def _scores(
    fields: ScoreFields | TestResults, forest: Forest, rows: list[str] | None
) -> dict[str, Any]:
    predicted = build_response(fields.predicted, forest.schema, rows)
    if not forest.n_classes:
        return {"predicted": predicted, "mse": fields.mse, "rsq": fields.rsq}
    return {
        "predicted": predicted,
        "err.rate": _frame(fields.err_rate, None),
        "confusion": _frame(fields.confusion, r_labels(forest.schema.classes)),
        "votes": _frame(fields.votes, rows, ["matrix", "array", "votes"]),
    }


def _test(rf: RandomForest, forest: Forest) -> dict[str, Any] | None:
    if rf.test is None or forest.test_set is None:
        return None
    y, rows = forest.test_set.y, _row_names(forest.test_set.index)
    return _scores(rf.test, forest, rows) | {
        "proximity": rf.test.proximity,
        "y": None if y is None else y + (forest.n_classes > 0),
    }


def _forest(forest: Forest) -> dict[str, Any] | None:
    if KeptTrees not in forest.results:
        return None
    trees, schema = kept_trees(forest), forest.schema
    if (line := forest.bias_correction) is not None:
        # R's predict misapplies a bias correction, so it goes into the nodes' values instead.
        centred = trees.value - forest.options.center
        trees = trees._replace(value=forest.options.center + line[0] + line[1] * centred)
    names = {"names": None if is_unnamed(schema) else r_names(schema)}
    ncat = np.maximum(schema.n_levels, 1)
    parts = tree_tables(trees, schema, forest.n_classes > 0) | {
        "ncat": build(ncat, names),
        "ntree": forest.n_trees,
        "xlevels": build(tuple(r_labels(v.levels) or 0.0 for v in schema.predictors), names),
    }
    if forest.n_classes:
        parts |= {"pid": np.ones(forest.n_classes), "cutoff": forest.options.cutoff}
        parts |= {"maxcat": ncat.max(), "nclass": forest.n_classes}
    return parts


def as_r_object(forest: Forest) -> Any:
    """Return all that R would hold, which leaves out the training predictors."""
    _refuse_what_r_cannot_hold(forest)
    rf, schema = RandomForest(forest), forest.schema  # Fresh fields, which no user has changed.
    if schema.learns_missing:  # It saw no missing value, and R's trees have no side for one.
        schema = schema.handling(None)
    names, dropped = r_names(schema), None
    rows = None if forest.training is None else _row_names(forest.training.index)
    if forest.training and forest.training.na_exclude_index:
        rows, dropped = _exclusions(*forest.training.na_exclude_index)
    errors = _frame(rf.importanceSD, names)
    if rf.importanceSD is not None and not forest.n_classes:
        errors = _vector(rf.importanceSD.iloc[:, 0], names)
    fields = {
        "call": call_name(rf.call, "randomForest"),
        "type": rf.type,
        **_scores(rf, forest, rows),
        "oob.times": rf.oob_times,
        "classes": rf.classes and r_labels(rf.classes),
        "importance": _frame(rf.importance, names),
        "importanceSD": errors,
        "localImportance": build_matrix(rf.localImportance, names, rows),
        "proximity": build_matrix(rf.proximity, rows, rows),
        "ntree": rf.ntree,
        "mtry": rf.mtry,
        "forest": _forest(forest),
        "y": build_response(rf.y, schema, rows, ordered=True),
        "test": _test(rf, forest),
        "inbag": build_matrix(rf.inbag, rows),
        "na.action": dropped,
        OWN_SCHEMA: json.dumps(schema.to_json()),
    }
    if KeptTrees not in forest.results or schema.response is None or is_unnamed(schema):
        return build(fields, {"class": "randomForest"})
    fields["terms"] = build_terms(schema)
    return build(fields, {"class": ["randomForest.formula", "randomForest"]})
