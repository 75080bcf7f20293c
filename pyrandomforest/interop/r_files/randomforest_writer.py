"""A forest as a `randomForest` object of R's, with the R code that reads new data for it.

R's `predict` evaluates the `predvars` of a forest's `terms`. Left to itself it would go by a
factor's codes, so the code written here matches levels by label, and counts time in days.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.data.columns.column import read_column
from pyrandomforest.data.columns.labels import r_labels, repeated
from pyrandomforest.data.formula.functions import ALIASES
from pyrandomforest.data.formula.syntax import Node, names_in, quote_name
from pyrandomforest.data.term_inputs import FACTOR_MAKERS, NUMBER_MAKERS
from pyrandomforest.engine.accumulators.trees import KeptTrees, kept_trees
from pyrandomforest.engine.forest import Forest
from pyrandomforest.interop.r_files.serialization import (
    BASE_ENVIRONMENT,
    NA_INTEGER,
    build,
    call,
    symbol,
)
from pyrandomforest.interop.r_files.trees import MAX_R_LEVELS, SECONDS_A_DAY, tree_tables
from pyrandomforest.interop.r_files.variables import OWN_SCHEMA, R_CONSTANTS, is_unnamed, r_names
from pyrandomforest.packages.randomforest.fields import ScoreFields, TestResults
from pyrandomforest.packages.randomforest.model import RandomForest

_DOTS = re.compile(r"\.\.(\.|\d+)")
_SAME_VALUES = ("I", "offset", *FACTOR_MAKERS)
_R_KEYWORDS = {"na_rm": "na.rm", "include_lowest": "include.lowest", "dig_lab": "dig.lab"}
_MAX_CALL_CHARACTERS = 2000


def _name(name: object) -> Any:
    if _DOTS.fullmatch(str(name)):
        raise ValueError(f"R reserves the name {name!r}. Rename that column and fit again.")
    return symbol(str(name))


def _column(name: str) -> Any:
    """Read a column of the new data. If that lacked it, R would take its own constant."""
    return call("get", name, inherits=False) if name in R_CONSTANTS else _name(name)


def _arguments(node: Node) -> tuple[list[Node], dict[str, Node]]:
    """Split a call's arguments. One named `x` is the first."""
    named = {_R_KEYWORDS.get(a.value, a.value): a.args[0] for a in node.args if a.op == "="}
    first = [named.pop("x")] if "x" in named else []
    return first + [each for each in node.args if each.op != "="], named


def _unwrapped(node: Node) -> Node:
    """Drop the calls that only mark a value as a factor, or as no term of a formula."""
    while node.op == "call" and ALIASES.get(node.value, node.value) in _SAME_VALUES:
        positional, named = _arguments(node)
        if len(positional) > 1 or named.keys() - {"ordered"}:
            break
        node = positional[0]
    return node


def _input(name: str) -> Any:
    """Read a column inside a term as plain numbers or text. R would count a time in seconds."""
    is_time = call("inherits", _column(name), ["POSIXt", "difftime"])
    refusal = call("stop", f"A term of this forest cannot take times from the column {name}.")
    return call("if", is_time, refusal, call("as.vector", _column(name)))


def _code(node: Node) -> Any:
    """Translate a stored expression. Factors in it are text, and dates are days."""
    node = _unwrapped(node)
    if node.op == "name":
        return _input(node.value)
    if node.op == "constant":  # R's NaN would match no missing value, so it becomes NA.
        return call("as.logical", node.value) if pd.isna(node.value) else build(node.value)
    if node.op == "sum":
        total = _code(node.args[0])
        for sign, term in zip(node.value[1:], node.args[1:], strict=True):
            total = call(sign, total, _code(term))
        return total
    if node.op != "call":
        return call(node.op, *map(_code, node.args))
    function, (positional, named) = ALIASES.get(node.value, node.value), _arguments(node)
    if function == "as.Date" and names_in(node):
        raise ValueError("R's as.Date does not read a column in the same way")
    args = list(map(_code, positional))
    keywords = {key: _code(each) for key, each in named.items() if key not in ("strict", "ordered")}
    if function == "as.Date":
        return call("as.numeric", call("as.Date", *args, origin="1970-01-01"))
    if function in NUMBER_MAKERS:
        if "levels" in keywords:
            return call("match", args[0], keywords["levels"])
        number = call("as.numeric", *args)
        return call("trunc", number) if function == "as.integer" else number
    made = call("factor" if function == "ordered" else function, *args, **keywords)
    return call("as.vector", made) if function in ("factor", "ordered", "cut", "scale") else made


def _by_label(values: Any, levels: Sequence[Label], ordered: bool) -> Any:
    """Make a factor of these levels, whatever codes the new data has."""
    key, known = call("as.character", values), build(r_labels(levels))
    if all(isinstance(level, bool) for level in levels):
        key = call("as.logical", key)
    elif all(not isinstance(x, str) and float(f"{x:.15g}") == x for x in levels):
        # As numbers, since R spells 100000 in two ways.
        key, known = call("as.numeric", key), build(np.array(levels, float))
    return call("factor", key, levels=known, labels=r_labels(levels), ordered=ordered)


def _days(column: Any, variable: Variable) -> Any:
    if variable.kind == "duration":
        seconds = call("as.numeric", call("units<-", column, "secs"))
    elif variable.zone is None:  # The time on the clock, wherever R takes it to be.
        seconds = call("as.numeric", call("as.POSIXct", call("as.POSIXlt", column), tz="UTC"))
    else:
        seconds = call("as.numeric", call("as.POSIXct", column))
    days, rest = call("%/%", seconds, SECONDS_A_DAY), call("%%", seconds, SECONDS_A_DAY)
    return call("+", days, call("/", rest, SECONDS_A_DAY))


def _predictor(variable: Variable) -> Any:
    node = _unwrapped(variable.node)
    try:
        values = _column(node.value) if node.op == "name" else _code(node)
    except ValueError as fault:
        if variable.expression is None:
            raise
        raise ValueError(
            f"The term {variable.name!s:.80} cannot be written for R ({str(fault).rstrip('.')}). "
            "Make it a column of the data and fit again."
        ) from None
    if variable.levels:
        return _by_label(values, variable.levels, variable.kind == "ordered")
    if node.op == "name" and variable.kind != "number":
        return _days(values, variable)
    return call("+", values, 0.0)  # Makes numbers of TRUE and FALSE, and refuses text.


def _terms(schema: Schema) -> Any:
    assert schema.response is not None
    names = list(map(str, schema.names))
    response = str(schema.response.name) or "y"
    while response in names or _DOTS.fullmatch(response):
        response += "_"
    classes = [
        each.kind if each.levels else "numeric" for each in (schema.response, *schema.predictors)
    ]
    attributes = {
        "variables": call("list", *map(_name, [response, *names])),
        "factors": np.empty(0, np.int32),  # R's table of variables by terms, which no forest reads.
        "term.labels": list(map(quote_name, names)),
        "order": np.ones(len(names), np.int32),
        "intercept": 0,
        "response": 1,
        "class": ["terms", "formula"],
        ".Environment": BASE_ENVIRONMENT,  # So no variable of the user's stands in for a column.
        "predvars": call("list", _name(response), *map(_predictor, schema.predictors)),
        "dataClasses": build(classes, {"names": [response, *names]}),
    }
    return call("~", _name(response), symbol("."), with_attributes=attributes)


def refuse_equal_labels(variables: Sequence[Variable]) -> None:
    for variable in variables:
        if twice := repeated(r_labels(variable.levels)):
            raise ValueError(
                f"R's levels are text, so two of {variable.name!r} would both be {listing(twice)}."
            )


def call_name(text: str, function: str) -> Any:
    """Build a forest's call as a name. One that R could run would refit on other data."""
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


def build_response(
    values: pd.Series | None, schema: Schema, rows: list[str] | None, ordered: bool = False
) -> Any:
    """Build numbers, or a factor of the model's classes, which may be fewer than the categories."""
    if values is None:
        return None
    if not schema.classes:
        return build(values.to_numpy(), {"names": rows})
    classes = schema.response_values(read_column(values, "The response"), "The response")
    codes = np.nan_to_num(classes + 1, nan=NA_INTEGER).astype(np.int32)
    kind = ["ordered", "factor"] if ordered and values.cat.ordered else "factor"
    return build(codes, {"levels": r_labels(schema.classes), "class": kind, "names": rows})


def build_matrix(
    table: Any, rows: Any = None, columns: Sequence[Label] | None = None, kind: Any = None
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
    if (line := forest.output_line) is not None:
        # R's predict misapplies a bias correction, so it goes into the nodes' values instead.
        trees = trees._replace(value=line.apply(trees.value))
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
        errors = build(rf.importanceSD.to_numpy()[:, 0], {"names": names})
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
    fields["terms"] = _terms(schema)
    return build(fields, {"class": ["randomForest.formula", "randomForest"]})
