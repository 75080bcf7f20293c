"""R's parsed code as this package's expressions. It is translated, and never run."""

import math
from collections.abc import Iterator

from pyrandomforest.data.formula.syntax import MAX_NESTING, Node, deparse
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.storage.state import require

_OPERATORS = {"*", "/", "^", ":", "%%", "%/%", "%in%", "&", "|", "~"}
_OPERATORS |= {"<", ">", "<=", ">=", "==", "!="}
_MAX_CONSTANTS = 10
"""A longer vector in a call is data, which `do.call` puts there."""

_MAX_CHARACTERS_SHOWN = 500


def _parts(call: Value) -> tuple[str, list[tuple[str, Value]]]:
    (_, function), *arguments = call.cells()
    if function.kind == "LANG" and _parts(function)[0] == "::":
        package, function = function.items()[1:]
        if package.symbol() not in ("base", "stats"):
            return f"{package.symbol()}::{function.symbol()}", arguments
    return function.symbol(), arguments


def _summands(value: Value) -> Iterator[tuple[str, Value]]:
    """Yield a sum's terms from the last, without recursion."""
    while value.kind == "LANG":
        sign, arguments = _parts(value)
        if sign not in ("+", "-") or len(arguments) != 2:
            break
        yield sign, arguments[1][1]
        value = arguments[0][1]
    yield "+", value


def _constant(value: Value) -> Node:
    require(0 < len(value) <= _MAX_CONSTANTS, "it holds data")
    items = value.strings() if value.kind == "STR" else value.numbers().tolist()
    if value.kind == "LGL":
        items = [item if math.isnan(item) else bool(item) for item in items]  # type: ignore[arg-type]
    nodes = tuple(Node("constant", value=math.nan if item is None else item) for item in items)
    return nodes[0] if len(nodes) == 1 else Node("call", nodes, "c")


def as_node(value: Value, depth: int = 0) -> Node:
    """Translate a call, a name or a constant, or raise ValueError."""
    require(depth <= MAX_NESTING, "it is nested too deeply")
    if value.kind == "MISSINGARG":
        return Node("empty")
    if value.kind == "SYM":
        return Node("name", value=value.symbol())
    if value.kind != "LANG":
        return _constant(value)
    signs, terms = zip(*reversed(list(_summands(value))), strict=True)
    if len(terms) > 1:
        return Node("sum", tuple(as_node(term, depth + 1) for term in terms), "".join(signs))
    function, arguments = _parts(value)
    args = tuple(
        Node("=", (as_node(each, depth + 1),), tag) if tag else as_node(each, depth + 1)
        for tag, each in arguments
    )
    if function == "$" and len(args) == 2:
        return Node("$", args[:1], args[1].value)
    unary = function in ("(", "-", "+", "!", "~") and len(args) == 1
    if unary or (function in _OPERATORS and len(args) == 2) or (function in ("[", "[[") and args):
        return Node(function, args)
    return Node("call", args, function)


def _shown(value: Value) -> str:
    try:
        text = deparse(as_node(value))
    except ValueError:
        return "..."
    return text if len(text) <= _MAX_CHARACTERS_SHOWN else text[:_MAX_CHARACTERS_SHOWN] + " ..."


def call_text(call: Value, function: str = "randomForest") -> str:
    """Write a forest's call for its printout, leaving out any data in it."""
    if call.kind == "SYM":
        return call.symbol("replace")
    arguments = list(call.cells())[1:]
    shown = (f"{tag} = {_shown(value)}" if tag else _shown(value) for tag, value in arguments)
    return f"{function}({', '.join(shown)})"
