"""The R code with which R's `predict` reads new data as this package does.

R's `predict` evaluates the `predvars` of a forest's `terms`. Left to itself it would go by a
factor's codes, so the code written here matches levels by label, and counts time in days.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.data.columns.labels import r_labels
from pyrandomforest.data.formula.functions import ALIASES
from pyrandomforest.data.formula.syntax import Node, names_in, quote_name
from pyrandomforest.interop.r_files.building import (
    BASE_ENVIRONMENT,
    build,
    call,
    symbol,
    with_attributes,
)
from pyrandomforest.interop.r_files.variables import R_CONSTANTS

_DAY = 86_400.0
_DOTS = re.compile(r"\.\.(\.|\d+)")
_SAME_VALUES = ("I", "offset", "as.factor", "as.ordered", "factor", "ordered")
_R_KEYWORDS = {"na_rm": "na.rm", "include_lowest": "include.lowest", "dig_lab": "dig.lab"}
_CLASSES = {"factor": "factor", "ordered": "ordered"}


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
    if node.op == "constant":
        return build(node.value)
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
    if function in ("as.numeric", "as.double", "as.integer"):
        if "levels" in keywords:
            return call("match", args[0], keywords["levels"])
        number = call("as.numeric", *args)
        return call("trunc", number) if function == "as.integer" else number
    made = call("factor" if function == "ordered" else function, *args, **keywords)
    return call("as.vector", made) if function in ("factor", "ordered", "cut", "scale") else made


def _by_label(values: Any, levels: Sequence[Label], ordered: bool) -> Any:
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
    return call("+", call("%/%", seconds, _DAY), call("/", call("%%", seconds, _DAY), _DAY))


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


def build_terms(schema: Schema) -> Any:
    assert schema.response is not None
    names = list(map(str, schema.names))
    response = str(schema.response.name) or "y"
    while response in names or _DOTS.fullmatch(response):
        response += "_"
    classes = [_CLASSES.get(each.kind, "numeric") for each in (schema.response, *schema.predictors)]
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
    return with_attributes(call("~", _name(response), symbol(".")), attributes)
