"""A forest as a `randomForest` object of R's."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.arrays import Longs
from pyrandomforest.data import Label, Schema
from pyrandomforest.data.columns import read_column
from pyrandomforest.data.labels import repeated
from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.results import ScoreFields, TestResults
from pyrandomforest.interop.r_files.building import build, symbol
from pyrandomforest.interop.r_files.labels import is_unnamed, r_labels, r_names
from pyrandomforest.interop.r_files.terms import build_terms
from pyrandomforest.interop.r_files.trees import MOST_R_LEVELS, tree_tables
from pyrandomforest.interop.r_files.variables import OWN_SCHEMA
from pyrandomforest.messages import listing

_MOST_CALL_CHARACTERS = 2000


def _refuse_what_r_cannot_hold(fitted: Fitted) -> None:
    schema = fitted.schema
    kept = [] if fitted.trees is None else schema.predictors
    if wide := [v.name for v in kept if v.kind == "factor" and len(v.levels) > MOST_R_LEVELS]:
        raise ValueError(
            f"R's forests allow a factor {MOST_R_LEVELS} levels, and there are more in "
            f"{listing(wide)}. Drop unused levels or merge rare ones, and fit again."
        )
    for variable in (*kept, *filter(None, [schema.response])):
        if twice := repeated(r_labels(variable.levels)):
            raise ValueError(
                f"R's levels are text, so two of {variable.name!r} would both be {listing(twice)}."
            )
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


def _response(
    values: pd.Series | None, schema: Schema, rows: list[str] | None, ordered: bool = False
) -> Any:
    """Build numbers, or a factor of the model's classes, which may be fewer than the categories."""
    if values is None or not schema.classes:
        return _vector(values, rows)
    classes = schema.response_values(read_column(values, "The response"), "The response")
    codes = np.ma.masked_equal(np.nan_to_num(classes + 1).astype(np.int32), 0)
    kind = ["ordered", "factor"] if ordered and values.cat.ordered else "factor"
    return build(codes, {"levels": r_labels(schema.classes), "class": kind, "names": rows})


def _matrix(table: Any, rows: Any, columns: Sequence[Label] | None = None, kind: Any = None) -> Any:
    if table is None:
        return None
    named = rows or columns
    return build(np.asarray(table), {"dimnames": (rows, columns) if named else None, "class": kind})


def _frame(table: pd.DataFrame | None, rows: Any, kind: Any = None) -> Any:
    return None if table is None else _matrix(table, rows, r_labels(table.columns), kind)


def _scores(
    fields: ScoreFields | TestResults, fitted: Fitted, rows: list[str] | None
) -> dict[str, Any]:
    predicted = _response(fields.predicted, fitted.schema, rows)
    if not fitted.classes:
        return {"predicted": predicted, "mse": fields.mse, "rsq": fields.rsq}
    return {
        "predicted": predicted,
        "err.rate": _frame(fields.err_rate, None),
        "confusion": _frame(fields.confusion, r_labels(fitted.schema.classes)),
        "votes": _frame(fields.votes, rows, ["matrix", "array", "votes"]),
    }


def _test(rf: RandomForest, fitted: Fitted) -> dict[str, Any] | None:
    if rf.test is None or fitted.test is None:
        return None
    y, rows = fitted.test.rows.y, _row_names(fitted.test.rows.index)
    return _scores(rf.test, fitted, rows) | {
        "proximity": rf.test.proximity,
        "y": None if y is None else y + (fitted.classes > 0),
    }


def _forest(fitted: Fitted, schema: Schema) -> dict[str, Any] | None:
    if (trees := fitted.trees) is None:
        return None
    if fitted.line is not None:
        # R's predict misapplies a bias correction, so it goes into the nodes' values instead.
        centred = trees.value - fitted.center
        trees = trees._replace(value=fitted.center + fitted.line[0] + fitted.line[1] * centred)
    names = {"names": None if is_unnamed(schema) else r_names(schema)}
    ncat = np.maximum(schema.level_counts, 1)
    forest = tree_tables(trees, schema, fitted.classes > 0) | {
        "ncat": build(ncat, names),
        "ntree": fitted.ntree,
        "xlevels": build(tuple(r_labels(v.levels) or 0.0 for v in schema.predictors), names),
    }
    if fitted.classes:
        forest |= {"pid": np.ones(fitted.classes), "cutoff": fitted.cutoff}
        forest |= {"maxcat": ncat.max(), "nclass": fitted.classes}
    return forest


def as_r_object(fitted: Fitted) -> Any:
    """Return all that R would hold, which leaves out the training predictors."""
    _refuse_what_r_cannot_hold(fitted)
    rf, schema = RandomForest(fitted), fitted.schema  # Fresh fields, which no user has changed.
    names, rows = r_names(schema), None if fitted.oob is None else _row_names(fitted.oob.rows.index)
    dropped = None
    if fitted.padding is not None:
        rows, dropped = _exclusions(*fitted.padding)
    errors = _frame(rf.importanceSD, names)
    if rf.importanceSD is not None and not fitted.classes:
        errors = _vector(rf.importanceSD.iloc[:, 0], names)
    fields = {
        # A name prints as its text. A call that R could run would refit on other data.
        "call": symbol(rf.call[:_MOST_CALL_CHARACTERS] or "randomForest()"),
        "type": rf.type,
        **_scores(rf, fitted, rows),
        "oob.times": rf.oob_times,
        "classes": rf.classes and r_labels(rf.classes),
        "importance": _frame(rf.importance, names),
        "importanceSD": errors,
        "localImportance": _matrix(rf.localImportance, names, rows),
        "proximity": _matrix(rf.proximity, rows, rows),
        "ntree": rf.ntree,
        "mtry": rf.mtry,
        "forest": _forest(fitted, schema),
        "y": _response(rf.y, schema, rows, ordered=True),
        "test": _test(rf, fitted),
        "inbag": _matrix(rf.inbag, rows),
        "na.action": dropped,
        OWN_SCHEMA: json.dumps(schema.to_json()),
    }
    if fitted.trees is None or schema.response is None or is_unnamed(schema):
        return build(fields, {"class": "randomForest"})
    fields["terms"] = build_terms(schema)
    return build(fields, {"class": ["randomForest.formula", "randomForest"]})
