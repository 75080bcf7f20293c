"""Evaluating a formula's expressions, with names found in the data, then in the caller's scope.

Evaluating also freezes an expression, so that it gives the same on new data: whatever is not a
column, such as the caller's constant, a mean or the breaks of a cut, is written in as a literal.
"""

import copy
import functools
import inspect
import math
import sys
from collections import ChainMap, Counter
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import Column, as_factor, read_column, recode, same_values
from pyrandomforest.data.columns.labels import EXACT_INTEGERS, Label, near_match, unknown_labels
from pyrandomforest.data.columns.missing import rough_fill
from pyrandomforest.data.columns.tables import (
    as_frame,
    as_series,
    column_names,
    column_places,
    duplicate_error,
    has_index,
    labels_conflict,
    read_vector,
)
from pyrandomforest.data.formula.functions import (
    ALIASES,
    BY_ROW,
    LEARNERS,
    MAX_CONSTANTS,
    SUMMARIES,
    binary,
    listed,
    unary,
)
from pyrandomforest.data.formula.syntax import (
    Node,
    deparse,
    names_in,
    parse_expression,
    quote_name,
    walk,
)

MAX_NAMES = 1000
MAX_SEQUENCES = 20
REFERENCES = ("name", "$", "[", "[[")

_SEVERAL_COLUMNS = ("poly", "ns", "bs")
_BUILT_IN = {"T": True, "F": False, "True": True, "False": False, "np.inf": math.inf}
_BUILT_IN |= dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi)
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class Evaluated(NamedTuple):
    """An expression's value, and the frozen expression that gives it. A constant has none."""

    column: Column
    frozen: Node | None = None


def caller_scope() -> Mapping[str, object]:
    """Return the names visible in the nearest frame outside this package."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pyrandomforest."):
        frame = frame.f_back
    scopes = [frame.f_locals]
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        if frame.f_code not in frame.f_back.f_code.co_consts:
            break
        frame = frame.f_back  # The function that the comprehension is written in.
        scopes.append(frame.f_locals)
    return ChainMap(*scopes, frame.f_globals)


class Sources:
    """Looks up the names in a formula, and keeps each column that it has read.

    `inputs` holds them under the names that new data must give them.
    """

    def __init__(
        self, frame: pd.DataFrame | None, scope: Mapping[str, object], labelled: bool = True
    ) -> None:
        self.frame, self.scope = frame, scope
        self.names = [] if frame is None else column_names(frame)
        self.places = column_places(self.names)
        self.index = None if frame is None else frame.index
        self.labelled = labelled and frame is not None
        self.inputs: dict[str, Column] = {}
        self.known: dict[Node, str] = {}
        # If the data has no row labels: the first labelled vector of each length, and its name.
        self.first_labels: dict[int, tuple[pd.Index, str]] = {}

    def replacing(self, columns: Mapping[str, Column]) -> "Sources":
        """Return a copy in which these columns take the place of those of the same name."""
        if not columns:
            return self
        other = copy.copy(self)
        other.inputs, other.known = {**self.inputs, **columns}, dict(self.known)
        return other

    def row_labels(self, rows: Longs | None = None) -> pd.Index | None:
        """Return the user's labels for these rows: the data's, or else those of a vector."""
        assert self.index is not None
        index = self.index if self.labelled else self.first_labels.get(len(self.index), [None])[0]
        return index if index is None or rows is None else index.take(rows)

    def vector(self, values: Any, what: str, rows: Longs | None = None) -> Column:
        """Read a vector that has a value for each of these rows, or for all.

        Beside data with no row labels, vectors go by position, so their labels must agree.
        """
        if self.labelled or not has_index(values):
            return read_vector(values, what, self.row_labels(rows) if self.labelled else None)
        assert self.index is not None
        whole = self.first_labels.get(len(self.index))
        if whole and rows is not None:
            labels, first = whole[0].take(rows), whole[1]
        else:
            labels, first = self.first_labels.setdefault(len(values), (values.index, what))
        if labels_conflict(labels, values.index):
            raise ValueError(
                f"{what} and {first} have other row labels, or the same in another order, and the "
                "data has none. Put both in the data's order; .to_numpy() pairs rows by position."
            )
        return read_vector(values, what)

    def place(self, name: str) -> int | None:
        """Return the position of a column of the data."""
        if self.places.get(name) == -1:
            raise duplicate_error(repr(name), "data")
        return self.places.get(name)

    def input_name(self, node: Node) -> str | None:
        """Return the name of the column that a reference reads, if it is a reference."""
        return self.find(node)[0] if node.op in REFERENCES else None

    def find(self, node: Node) -> tuple[str, Any]:
        """Return the name and the value of what a reference points at."""
        if node.op != "name":
            return self.member(node)
        name = node.value
        if self.frame is not None and (place := self.place(name)) is not None:
            return name, self.frame.iloc[:, place]
        value = self.scope.get(name)
        if value is None or isinstance(value, ModuleType) or callable(value):
            value = _BUILT_IN.get(name)
        table, _, column = name.partition(".")
        if value is None and isinstance(self.scope.get(table), pd.DataFrame):
            return self.member(Node("$", (Node("name", value=table),), column))
        if value is None:
            raise self.not_found(name)
        return name, value

    def not_found(self, name: str) -> ValueError:
        if name == ".":
            return ValueError("'.' stands for columns only as a term on the right of ~.")
        if self.frame is None:
            return ValueError(f"The formula names {name!r}, but no data= was given.")
        return ValueError(f"The data has no column {name!r:.80}.{self._why_not(name)}")

    def _why_not(self, name: str) -> str:
        whole = (each for each in self.places if name in each and quote_name(each) != each)
        longer = next(whole, None)
        if longer is None:
            return near_match(name, self.names) or (
                f" It has {listing(self.names):.300}. If a file's header is not its first line, "
                "give read_csv skiprows=."
            )
        if longer.strip() == name:
            return f" It has {longer!r}. Trim the names with data.rename(columns=str.strip)."
        if len(self.places) == 1 and (marks := [mark for mark in ";\t|," if mark in longer]):
            return f" It has only one, {longer!r:.80}. Read the file with sep={marks[0]!r}."
        return f" Write a name such as {longer!r} in backticks: {quote_name(longer)}."

    def member(self, node: Node) -> tuple[str, pd.Series]:
        """Read `df$a`, `df[["a"]]`, `df[, "a"]` or `df[, 1]`, counting from 1 as R does."""
        table, text = node.args[0].value, deparse(node)[:80]
        if self.scope.get(table) is None:
            raise ValueError(f"{text} needs a table called {table!r}. Name the column alone.")
        key = node.value
        if node.op != "$":
            all_rows = len(node.args) == 3 and node.args[1].op == "empty"
            keys: tuple[Node, ...] = node.args[2 if all_rows else 1 :]
            if len(keys) != 1 or keys[0].op not in ("constant", "name"):
                raise ValueError(f"{text} is not one whole column. Choose rows with subset=.")
            key = keys[0].value if keys[0].op == "constant" else self.scope.get(keys[0].value)
        frame = as_frame(self.scope[table], table)
        names = column_names(frame)
        if isinstance(key, str):
            place = column_places(names).get(key)
        else:
            whole = isinstance(key, int | float | np.integer) and key in range(1, len(names) + 1)
            place = int(key) - 1 if whole else None
        if place == -1:
            raise duplicate_error(repr(key), table)
        if place is None:
            hint = near_match(key, names) if isinstance(key, str) else " Columns count from 1."
            raise ValueError(f"{text}: {table} has no such column.{hint}")
        return str(names[place]), frame.iloc[:, place]

    def row_value(self, node: Node, any_length: bool) -> Evaluated:
        """Return a name's value for each row, or a constant: one value, unless `any_length`."""
        if node not in self.known:
            name, value = self.find(node)
            what = f"{deparse(node)[:80]!r}"
            if not is_list_like(value):
                return Evaluated(self.setting(node))
            series = as_series(value, what)
            if self.index is None and not any_length:
                self.index, self.labelled = series.index, has_index(value)
            if self.index is None or len(series) != len(self.index):
                if any_length:
                    return Evaluated(self.setting(node))
                raise ValueError(
                    f"{what} is not a column of the data, and the variable of that name has "
                    f"{len(series):,} values for {len(self.index):,} rows."  # type: ignore[arg-type]
                )
            column = self.vector(value, f"Column {what}")
            other = self.inputs.setdefault(name, column)
            if other is not column and not same_values(other, column):
                raise ValueError(
                    f"The formula reads two different columns called {name!r}, which new data "
                    "could not tell apart. Put them in one table under different names."
                )
            self.known[node] = name
        return Evaluated(self.inputs[self.known[node]], Node("name", value=self.known[node]))

    def evaluate_filled(
        self, node: Node, predictors: Container[str]
    ) -> tuple[Column, Node, list[str]]:
        """Evaluate on columns that `na_roughfix` has filled, as R does.

        `predictors` names the columns that are predictors themselves, which are always filled.
        Other columns are filled only if the result would otherwise have missing values. The names
        of those that were filled are returned last.
        """
        names = names_in(evaluate(node, self)[1])
        for chosen in ([name for name in names if name in predictors], names):
            filled = {name: rough_fill(self.inputs[name], name) for name in chosen}
            column, frozen = evaluate(node, self.replacing(filled))
            if not np.isnan(column.values).any():
                break
        return column, frozen, chosen

    def setting(self, node: Node) -> Column:
        """Return a name's whole vector, of any length, such as the breaks of a cut."""
        name, value = self.find(node)
        if not is_list_like(value) and not is_scalar(value):
            raise self.not_found(name)
        series = as_series(value if is_list_like(value) else [value], repr(name))
        return read_column(series, repr(name))


class _TermError(ValueError):
    """An error that already names its term."""


def evaluate(node: Node, sources: Sources) -> tuple[Column, Node]:
    """Return an expression's value for each row, and the expression frozen."""
    _check_size(node)
    with np.errstate(all="ignore"):
        column, frozen = _row_value(node, sources, any_length=False)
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
    """Say whether a call with these arguments still needs the training rows, as `scale(a)` does."""
    if name == "scale":
        return any(key not in given or given[key].value is True for key in ("center", "scale"))
    if name == "cut":
        return given["breaks"].op == "constant"
    return name in ("factor", "ordered") and "labels" in given and "levels" not in given


def _row_value(node: Node, sources: Sources, any_length: bool) -> Evaluated:
    value = _value(node, sources, any_length)
    if value.frozen is None and len(value.column.values) != 1 and not any_length:
        hint = ""
        if node.op == "call" and node.value == "c":
            hint = f" To remove several columns, write - {' - '.join(map(deparse, node.args)):.80}."
        raise _TermError(f"{deparse(node):.80} does not have one value for each row.{hint}")
    return value


def _value(node: Node, sources: Sources, any_length: bool) -> Evaluated:
    if node.op in REFERENCES:
        return sources.row_value(node, any_length)
    if node.op == "constant":
        return Evaluated(_constant(node.value))
    if node.op in ("call", "%in%", ":"):
        return _call(node, sources, any_length)
    values = [_row_value(child, sources, any_length) for child in node.args]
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


def _call(node: Node, sources: Sources, any_length: bool) -> Evaluated:
    name = {"%in%": "%in%", ":": "seq"}.get(node.op) or _function_name(node)
    positional, named = _arguments(name, node)
    if name in LEARNERS:
        x = _row_value(named.pop("x"), sources, any_length)
        settings = {key: _setting(each, sources) for key, each in named.items()}
        with _naming(node):
            result, learned = LEARNERS[name](x.column, **settings)
            return Evaluated(result, x.frozen and _frozen_call(name, x.frozen, settings | learned))
    any_length = any_length or name in SUMMARIES
    values = [_row_value(each, sources, any_length) for each in [*positional, *named.values()]]
    with _naming(node):
        columns = [value.column for value in values]
        keywords = dict(zip(named, columns[len(positional) :], strict=True))
        result = _function(name)(*columns[: len(positional)], **keywords)
        if name in SUMMARIES or all(value.frozen is None for value in values):
            return Evaluated(result)
        args = list(map(_frozen, values))
        args[len(positional) :] = map(_keyword, named, args[len(positional) :])
        return Evaluated(result, Node("call", tuple(args), name))


def _setting(node: Node, sources: Sources) -> Column:
    return sources.setting(node) if node.op in REFERENCES else _value(node, sources, True).column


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
    if name == "Surv":
        raise _TermError(f"{term} can only be the response in a call of ranger() itself.")
    if name == "cbind":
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
    """Prefix any error in the block with the term that it arose in."""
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
    if not 0 < len(values) <= MAX_CONSTANTS:
        raise ValueError(f"a vector must have from 1 to {MAX_CONSTANTS:,} values.")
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
