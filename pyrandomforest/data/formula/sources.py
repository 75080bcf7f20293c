"""Where a formula's names are found: in the data first, then in the caller's scope."""

import copy
import math
import sys
from collections import ChainMap
from collections.abc import Container, Mapping
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar

from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import Column, read_column, same_values
from pyrandomforest.data.columns.labels import near_match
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
from pyrandomforest.data.formula.evaluation import REFERENCES, Evaluated, evaluate
from pyrandomforest.data.formula.syntax import Node, deparse, names_in, quote_name

_BUILT_IN = {"T": True, "F": False, "True": True, "False": False}
_BUILT_IN_NUMBERS = dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi) | {"np.inf": math.inf}
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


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
    """The columns that a formula reads, each read once.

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
        """Return sources that give other values for columns that have been read."""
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
            value = _BUILT_IN.get(name, _BUILT_IN_NUMBERS.get(name))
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
        column, frozen = evaluate(node, self)
        unfilled, names = self.inputs, names_in(frozen)
        for chosen in ([name for name in names if name in predictors], names):
            self.inputs = unfilled | {name: rough_fill(unfilled[name], name) for name in chosen}
            column, frozen = evaluate(node, self)
            if not np.isnan(column.values).any():
                break
        self.inputs = unfilled
        return column, frozen, chosen

    def setting(self, node: Node) -> Column:
        name, value = self.find(node)
        if not is_list_like(value) and not is_scalar(value):
            raise self.not_found(name)
        series = as_series(value if is_list_like(value) else [value], repr(name))
        return read_column(series, repr(name))
