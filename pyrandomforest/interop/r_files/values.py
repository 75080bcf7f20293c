"""Parsed objects of R's. Only what is asked for is converted, and it is checked.

R's code is translated to this package's expressions, and is never run.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data.formula.syntax import MAX_NESTING, Node, deparse
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.storage.state import require

_LATIN1, _UTF8, _ASCII = 1 << 2, 1 << 3, 1 << 6
_NUMERIC = ("LGL", "INT", "REAL")
_SHORT_NAME = 256


@dataclass
class Source:
    """What the objects of one file share."""

    encoding: str | None
    """The encoding of the R that wrote the file. Files from before R 3.6 do not state it."""
    expansion_left: int
    """How many more values may be made from compact forms, such as `1:n` or a repeated name."""

    def expand(self, size: int, what: str) -> None:
        self.expansion_left -= size
        require(self.expansion_left >= 0, f"{what} is impossibly long")

    def decode(self, flags: int, text: bytes | None, errors: str = "strict") -> str | None:
        marked = "utf-8" if flags & (_UTF8 | _ASCII) else "latin-1" if flags & _LATIN1 else None
        native = "utf-8" if self.encoding in (None, "ANSI_X3.4-1968") else self.encoding
        try:
            return None if text is None else text.decode(marked or native, errors)
        except UnicodeDecodeError:
            raise ValueError(
                f"its text {text!r:.60} is not {marked or native}. Give the encoding of the R that "
                'wrote it, such as encoding="cp1252" for Windows in western languages'
            ) from None


class Value:
    """An object of R's. A part that it lacks is a Value too, and false, like R's NULL."""

    def __init__(self, parsed: Any, source: Source, name: str = "the object") -> None:
        self._parsed = parsed and (parsed.referenced_object or parsed)
        self._source, self.name = source, name
        self.kind: str = self._parsed.info.type.name if parsed else "NILVALUE"
        self._data = parsed and self._parsed.value
        self._attributes = parsed and self._parsed.attributes
        if self.kind == "ALTREP":
            self._expand()

    def _part(self, parsed: Any, name: str | None = None) -> "Value":
        return Value(parsed, self._source, name or self.name)

    def _expand(self) -> None:
        about, state, self._attributes = self._data
        form = self._part(about).items()[0].symbol()
        if form in ("compact_intseq", "compact_realseq"):
            # Left as it is until asked for: a workspace may hold 1:1e9 beside its forests.
            self.kind = "INT" if form == "compact_intseq" else "REAL"
            self._data = tuple(self._part(state).numbers(3))
        elif form == "deferred_string":
            self.kind, self._data = "STR", self._part(state.value[0])
        elif form.startswith("wrap_"):
            wrapped = self._part(state.value[0])
            self.kind, self._data = wrapped.kind, wrapped._data

    def __bool__(self) -> bool:
        return self.kind != "NILVALUE"

    def cells(self) -> Iterator[tuple[str, "Value"]]:
        """Yield the tags and contents of a call or a pairlist."""
        cell = self
        while cell.kind in ("LIST", "LANG"):
            tag = self._part(cell._parsed.tag)
            yield tag.symbol("replace") if tag else "", self._part(cell._data[0])
            cell = self._part(cell._data[1])

    def items(self) -> list["Value"]:
        if self.kind == "VEC":
            return [self._part(item) for item in self._data]
        return [value for _, value in self.cells()]

    def attribute(self, name: str) -> "Value":
        found = (value for tag, value in self._part(self._attributes).cells() if tag == name)
        return self._part(getattr(next(found, None), "_parsed", None), f"{name} of {self.name}")

    @cached_property
    def _fields(self) -> dict[str, Any]:
        names = self.attribute("names").keywords() if self.kind == "VEC" else []
        return dict(zip(names, self._data, strict=False)) if names else {}

    def __getitem__(self, name: str) -> "Value":
        return self._part(self._fields.get(name), name)

    def fields(self) -> dict[str, "Value"]:
        return {name: self[name] for name in self._fields}

    def inherits(self, name: str) -> bool:
        return name in self.attribute("class").keywords()

    def symbol(self, errors: str = "strict") -> str:
        require(self.kind == "SYM", f"{self.name} is not a name")
        self._source.expand(max(0, len(self._data.value) - _SHORT_NAME), "a name")
        return self._source.decode(self._data.info.gp, self._data.value, errors) or ""

    def __len__(self) -> int:
        if isinstance(self._data, tuple) and self.kind in _NUMERIC:
            return max(0, int(self._data[0]))
        return len(self._data) if self.kind in (*_NUMERIC, "STR", "VEC") else 0

    def numbers(self, *shape: int) -> Floats:
        """Return doubles, with NaN for NA, in this shape if one is given. R fills columns first."""
        require(self.kind in _NUMERIC, f"{self.name} is missing or not numeric")
        require(not shape or len(self) == math.prod(shape), f"{self.name} has the wrong size")
        if isinstance(self._data, tuple):
            self._source.expand(len(self), self.name)
            values = self._data[1] + self._data[2] * np.arange(len(self))
        else:
            values = np.ma.filled(self._data.astype(np.float64), np.nan)
            values[np.isnan(values)] = np.nan  # R's NA is a signalling NaN.
        return values.reshape(shape or -1, order="F")

    def integers(self, *shape: int, missing: int | None = None) -> np.ndarray:
        return as_integers(self.numbers(*shape), self.name, missing)

    def integer(self) -> int:
        return int(self.integers(1)[0])

    def strings(self, errors: str = "strict") -> list[str | None]:
        """Return text or a factor's labels, with None for NA. NULL has none."""
        if self.kind == "INT" and self.inherits("factor"):
            labels = [None, *self.attribute("levels").strings(errors)]
            return [labels[code] for code in self.integers(missing=0)]
        require(self.kind in ("STR", "NILVALUE"), f"{self.name} is not text")
        if not isinstance(self._data, Value):
            return [self._source.decode(flags, text, errors) for flags, text in self._data or ()]
        whole = self._data.kind == "INT"
        return [
            None if math.isnan(value) else str(int(value)) if whole else format_number(value, 15)
            for value in self._data.numbers().tolist()
        ]

    def texts(self) -> list[str]:
        return ["NA" if string is None else string for string in self.strings()]

    def text(self) -> str:
        """Return a single string. That of NULL is empty."""
        return "".join(self.texts())

    def keywords(self) -> list[str]:
        """Return text that is only searched, such as a class. It never fails."""
        return [text or "" for text in self.strings("replace")] if self.kind == "STR" else []

    def names(self) -> list[str]:
        return self.attribute("names").texts()

    def dimnames(self, axis: int) -> list[str]:
        axes = self.attribute("dimnames").items()
        return axes[axis].texts() if axis < len(axes) else []


def as_integers(values: Floats, name: str, missing: int | None = None) -> np.ndarray:
    if missing is not None:
        values = np.where(np.isnan(values), missing, values)
    whole = (np.abs(values) < 2**31) & (values == np.floor(values))
    require(whole.all(), f"{name} does not hold whole numbers")
    return values.astype(np.int32)


_OPERATORS = {"*", "/", "^", ":", "%%", "%/%", "%in%", "&", "|", "~"}
_OPERATORS |= {"<", ">", "<=", ">=", "==", "!="}
_MAX_CONSTANTS = 10
"""A longer vector in a call is data, which `do.call` puts there."""

_MAX_CHARACTERS_SHOWN = 500


def _parts(call: Value) -> tuple[str, list[tuple[str, Value]]]:
    """Return the name of a call's function, and its arguments with their tags."""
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


def vector_node(items: Iterable[Any]) -> Node:
    """Return the expression `c(...)` of some constants. None is NA."""
    nodes = (Node("constant", value=math.nan if item is None else item) for item in items)
    return Node("call", tuple(nodes), "c")


def _constant(value: Value) -> Node:
    require(0 < len(value) <= _MAX_CONSTANTS, "it holds data")
    items = value.strings() if value.kind == "STR" else value.numbers().tolist()
    if value.kind == "LGL":
        items = [item if math.isnan(item) else bool(item) for item in items]  # type: ignore[arg-type]
    vector = vector_node(items)
    return vector.args[0] if len(items) == 1 else vector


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
