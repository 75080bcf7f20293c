"""Computing an expression on data, and freezing it so that it gives the same on new data.

A frozen expression reads only columns. Whatever else went into it, such as a constant from the
caller's scope, a mean or the breaks of a cut, is written into it as a literal.
"""

import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from pyrandomforest.data.columns.column import Column, as_factor, recode
from pyrandomforest.data.columns.labels import EXACT_INTEGERS, Label, near_match, unknown_labels
from pyrandomforest.data.formula import functions
from pyrandomforest.data.formula.functions import ALIASES, BY_ROW, LEARNERS, SUMMARIES, listed
from pyrandomforest.data.formula.operators import binary, unary
from pyrandomforest.data.formula.syntax import Node, deparse, names_in, parse_expression, walk

MAX_NAMES = 1000
MAX_SEQUENCES = 20
REFERENCES = ("name", "$", "[", "[[")

_SEVERAL_COLUMNS = ("poly", "ns", "bs")


class Evaluated(NamedTuple):
    """A column with the frozen expression that gives it, or a constant, which has none."""

    column: Column
    frozen: Node | None = None


class Names(Protocol):
    """What a name, or a reference such as `df$a`, stands for."""

    def row_value(self, node: Node, any_length: bool) -> Evaluated:
        """Return a value for each row, or a constant: one value, unless `any_length`."""

    def setting(self, node: Node) -> Column:
        """Return a whole vector, such as the breaks of a cut."""


class _TermError(ValueError):
    """An error that already names its term."""


def evaluate(node: Node, names: Names) -> tuple[Column, Node]:
    """Return an expression's value for each row, and the expression frozen."""
    _check_size(node)
    with np.errstate(all="ignore"):
        column, frozen = _row_value(node, names, any_length=False)
    if frozen is None:
        raise ValueError(f"{deparse(node):.80} is one value, not a column of the data.")
    return column, frozen


@functools.lru_cache(maxsize=1024)
def stored_expression(text: str) -> Node:
    """Read a frozen expression, and refuse one whose rows would depend on each other."""
    node = parse_expression(text)
    _check_size(node)
    for part in walk(node):
        if part.op in REFERENCES[1:]:
            raise ValueError(f"{deparse(part):.80} is not a column's name.")
        if part.op != "call":
            continue
        name = _function_name(part)
        given = _arguments(name, part)[1]
        if name in LEARNERS:
            fixed = [value for key, value in given.items() if key != "x"]
            learns = any(map(names_in, fixed)) or _learns(name, given)
        else:
            learns = name in SUMMARIES and bool(names_in(part))
        if learns:
            raise ValueError(f"{deparse(part):.80} depends on training rows that are not stored.")
    if not names_in(node):
        raise ValueError(f"{text:.80} reads no column.")
    return node


def _check_size(node: Node) -> None:
    """Bound the arrays that computing an expression holds at once."""
    parts = Counter(f"{part.value}()" if part.op == "call" else part.op for part in walk(node))
    if parts["name"] > MAX_NAMES or parts[":"] + parts["seq()"] > MAX_SEQUENCES:
        raise ValueError(
            f"A term of a formula may hold {MAX_NAMES:,} names and {MAX_SEQUENCES} sequences. "
            f"Compute {deparse(node):.60} as a column of the data."
        )


def _learns(name: str, given: dict[str, Node]) -> bool:
    if name == "scale":
        return any(key not in given or given[key].value is True for key in ("center", "scale"))
    if name == "cut":
        return given["breaks"].op == "constant"
    return name in ("factor", "ordered") and "labels" in given and "levels" not in given


def _row_value(node: Node, names: Names, any_length: bool) -> Evaluated:
    value = _value(node, names, any_length)
    if value.frozen is None and len(value.column.values) != 1 and not any_length:
        hint = ""
        if node.op == "call" and node.value == "c":
            hint = f" To remove several columns, write - {' - '.join(map(deparse, node.args)):.80}."
        raise _TermError(f"{deparse(node):.80} does not have one value for each row.{hint}")
    return value


def _value(node: Node, names: Names, any_length: bool) -> Evaluated:
    if node.op in REFERENCES:
        return names.row_value(node, any_length)
    if node.op == "constant":
        return Evaluated(_constant(node.value))
    if node.op in ("call", "%in%", ":"):
        return _call(node, names, any_length)
    values = [_row_value(child, names, any_length) for child in node.args]
    with _naming(node):
        if node.op in ("<", ">", "<=", ">="):
            values = _ranked(values)
        columns = [value.column for value in values]
        if node.op == "(":
            result = columns[0]
        elif node.op == "sum":
            result = columns[0]
            for sign, column in zip(node.value[1:], columns[1:], strict=True):
                result = binary(sign, result, column)
        else:
            result = (unary if len(columns) == 1 else binary)(node.op, *columns)
        if all(value.frozen is None for value in values):
            return Evaluated(result)
        return Evaluated(result, node._replace(args=tuple(map(_frozen, values))))


def _call(node: Node, names: Names, any_length: bool) -> Evaluated:
    name = {"%in%": "%in%", ":": "seq"}.get(node.op) or _function_name(node)
    positional, named = _arguments(name, node)
    if name in LEARNERS:
        x = _row_value(named.pop("x"), names, any_length)
        settings = {key: _setting(each, names) for key, each in named.items()}
        with _naming(node):
            result, learned = LEARNERS[name](x.column, **settings)
            return Evaluated(result, x.frozen and _frozen_call(name, x.frozen, settings | learned))
    any_length = any_length or name in SUMMARIES
    values = [_row_value(each, names, any_length) for each in [*positional, *named.values()]]
    with _naming(node):
        columns = [value.column for value in values]
        keywords = dict(zip(named, columns[len(positional) :], strict=True))
        result = _function(name)(*columns[: len(positional)], **keywords)
        if name in SUMMARIES or all(value.frozen is None for value in values):
            return Evaluated(result)
        args = list(map(_frozen, values))
        args[len(positional) :] = map(_keyword, named, args[len(positional) :])
        return Evaluated(result, Node("call", tuple(args), name))


def _setting(node: Node, names: Names) -> Column:
    return names.setting(node) if node.op in REFERENCES else _value(node, names, True).column


def _function(name: str) -> Callable[..., Column]:
    return BY_ROW.get(name) or SUMMARIES[name]


def _function_name(call: Node) -> str:
    name = ALIASES.get(call.value, call.value)
    if name in BY_ROW or name in SUMMARIES or name in LEARNERS:
        return name
    term = deparse(call)[:80]
    if name in _SEVERAL_COLUMNS and call.args:
        x = deparse(call.args[0])[:40]
        raise _TermError(f"{term} gives several columns. Write {x} + I({x}^2), or just {x}.")
    if name in ("cbind", "Surv"):
        raise _TermError(f"{term} gives several columns, and a model has one response only.")
    hint = near_match(name.rpartition(".")[2], [*BY_ROW, *SUMMARIES, *LEARNERS])
    raise _TermError(
        f"A formula cannot call {name!r:.60}: it has only a fixed set of R's functions. "
        f"Compute {term} as a column of the data.{hint}"
    )


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(LEARNERS.get(name) or _function(name))


def _arguments(name: str, call: Node) -> tuple[list[Node], dict[str, Node]]:
    """Match a call's arguments as R does: by name first, then the rest in order."""
    parameters = _signature(name).parameters
    spellings = {key.strip("_"): key for key in parameters}
    positional, named = [each for each in call.args if each.op != "="], {}
    with _naming(call):
        for each in call.args:
            if each.op == "=":
                key = spellings.get(each.value.replace(".", "_"))
                if key is None or key in named:
                    raise ValueError(f"its argument {each.value!r:.60} is unknown or repeated.")
                named[key] = each.args[0]
        if "others" not in parameters:
            for key, parameter in parameters.items():
                if positional and key not in named and parameter.kind != parameter.KEYWORD_ONLY:
                    named[key] = positional.pop(0)
        try:
            _signature(name).bind(*positional, **named)
        except TypeError:
            raise ValueError("it has too many arguments, or too few.") from None
    return positional, named


@contextmanager
def _naming(node: Node) -> Iterator[None]:
    """Make an error name the term that it arose in."""
    try:
        yield
    except _TermError:
        raise
    except (ValueError, OverflowError) as error:
        raise _TermError(f"Cannot compute {deparse(node):.80}: {error}") from None


def _ranked(values: list[Evaluated]) -> list[Evaluated]:
    """Turn both sides of `size > "small"` into codes of the ordered factor's levels."""
    levels = next((v.column.levels for v in values if v.column.kind == "ordered"), None)
    if levels is None:
        return values
    ranked = []
    for column, frozen in values:
        codes, unknown = recode(as_factor(column), levels)
        if unknown:
            raise ValueError(unknown_labels("it", unknown, levels, "levels"))
        frozen = frozen and _frozen_call("as.numeric", frozen, {"levels": listed(levels)})
        ranked.append(Evaluated(Column(codes.values), frozen))
    return ranked


def _constant(value: str | float | bool) -> Column:
    if isinstance(value, str):
        return listed([value])._replace(kind="text")
    return Column(np.array([value], np.float64), "logical" if isinstance(value, bool) else "number")


def _frozen(value: Evaluated) -> Node:
    return value.frozen or _literal(value.column)


def _keyword(key: str, value: Node) -> Node:
    return Node("=", (value,), key)


def _frozen_call(name: str, x: Node, settings: dict[str, Column]) -> Node:
    keywords = [_keyword(key, _literal(column)) for key, column in settings.items()]
    return Node("call", (x, *keywords), name)


def _literal(column: Column) -> Node:
    values: list[Label] = column.values.tolist()
    if not 0 < len(values) <= functions.MAX_CONSTANTS:
        raise ValueError(f"a vector must have from 1 to {functions.MAX_CONSTANTS:,} values.")
    if column.levels or column.kind == "logical":
        table = (None, *column.levels) if column.levels else (False, True)
        values = [v if math.isnan(v) else table[int(v)] for v in column.values.tolist()]  # type: ignore[misc]
    items = tuple(map(_literal_item, values))
    node = items[0] if len(items) == 1 else Node("call", items, "c")
    return Node("call", (node,), "as.Date") if column.kind == "date" else node


def _literal_item(value: Label) -> Node:
    if isinstance(value, str | bool):
        return Node("constant", value=value)
    if isinstance(value, int) and abs(value) > EXACT_INTEGERS:
        return Node("constant", value=str(value))  # Text matches the number that it spells.
    node = Node("constant", value=float(value))
    return Node("(", (node,)) if math.copysign(1, value) < 0 else node
