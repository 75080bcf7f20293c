"""What a model remembers of one predictor or response, and how new values are matched to it."""

import math
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest.data.columns.column import Column, as_factor, as_numbers, as_times, recode
from pyrandomforest.data.columns.factors import (
    Unseen,
    categories_from_json,
    categories_to_json,
    category_places,
    collecting_unseen,
    own_categories,
    report_unseen,
)
from pyrandomforest.data.columns.labels import MAX_LEVELS, Label, refuse_respelled
from pyrandomforest.data.formula.evaluation import Sources, evaluate, stored_expression
from pyrandomforest.data.formula.syntax import Node, names_in
from pyrandomforest.data.term_inputs import TermInput, conform_kind, inputs_from_json
from pyrandomforest.storage.records import FINITE, Json, Record, Value, read_object, write_object
from pyrandomforest.storage.state import require

VariableKind = Literal["number", "date", "duration", "factor", "ordered", "survival"]


@dataclass(frozen=True)
class Variable:
    """A predictor or a response. Dates and durations are numbers of days."""

    name: Label
    kind: VariableKind = "number"
    levels: tuple[Label, ...] = ()
    absent: tuple[Label, ...] = ()
    """The levels of a factor that no training row had."""
    zone: str | None = None
    """The time zone of dates that had one."""
    expression: str | None = None
    """R code that computes it row by row, as `log(b)`. None: it is the column called `name`."""
    categories: pd.Index | None = field(default=None, compare=False, repr=False)
    """The user's own categories, where they are more than the levels, or of another type."""
    term_inputs: tuple[TermInput, ...] = field(default=(), compare=False, repr=False)
    """What the columns that `expression` reads held at the fit, if that is known."""
    fill: float | None = None
    """Under `na_roughfix`, the number or the code that stands in for a missing value."""
    may_be_codes: bool = field(default=False, compare=False, repr=False)
    """Whether it comes from a file of R's that does not tell numbers from a factor's codes."""
    takes_unseen: bool = False
    """Whether an unseen label gets the code 0, for a recipe's step to give it a place."""

    def __getstate__(self) -> list[Any]:
        return [getattr(self, each.name) for each in fields(self)]

    def __setstate__(self, state: list[Any]) -> None:
        Variable.__init__(self, *state)  # An older, shorter state leaves the last fields' defaults.

    @property
    def node(self) -> Node:
        if self.expression is None:
            return Node("name", value=str(self.name))
        return stored_expression(self.expression)

    @property
    def inputs(self) -> list[str]:
        """The names, as text, of the columns that it is read or computed from."""
        return [str(self.name)] if self.expression is None else names_in(self.node)

    def within(self, argument: str) -> str:
        """Return the words that name this column of an argument in a message."""
        return f"Column {self.name!r} of {argument}"

    def _input_columns(self, sources: Sources, argument: str) -> dict[str, Column]:
        conformed = {}
        for each in self.term_inputs:
            what = f"Column {each.name!r} of {argument}"
            column = sources.row_value(Node("name", value=each.name), False).column
            conformed[each.name] = each.conform(column, str(self.expression), what)
        return conformed

    def compute(self, sources: Sources, argument: str, filled: set[str] | None = None) -> Column:
        """Read or compute its column. With `filled`, the predictors' names, impute inputs first."""
        sources = sources.replacing(self._input_columns(sources, argument))
        if filled is None or self.expression is None:
            return evaluate(self.node, sources)[0]
        return sources.evaluate_filled(self.node, filled)[0]

    def refilled(self, values: Floats, unseen: Bools, sources: Sources, argument: str) -> Floats:
        """Compute a term's `values` again, from the stored fills of the columns that it reads.

        `unseen` marks the rows in which it met an unseen label. Both are `(n_rows,)`.
        """
        columns = self._input_columns(sources, argument)
        if len(columns) == 1:
            [(name, only)] = columns.items()
            columns = {name: only._replace(values=np.where(unseen, np.nan, only.values))}
        if not any(np.isnan(column.values).any() for column in columns.values()):
            return values

        def with_fills(inputs: Iterable[TermInput]) -> Floats:
            filled = {each.name: each.filled(columns[each.name]) for each in inputs}
            with collecting_unseen([]):  # A median need not be one of the term's levels.
                column = evaluate(self.node, sources.replacing(columns | filled))[0]
                return self.conform(column, self.within(argument), "missing")

        values = with_fills([each for each in self.term_inputs if each.always_filled])
        return np.where(np.isnan(values), with_fills(self.term_inputs), values)

    def without_fills(self) -> "Variable":
        if self.fill is None:
            return self
        inputs = tuple(each._replace(fill=None, always_filled=False) for each in self.term_inputs)
        return replace(self, fill=None, term_inputs=inputs)

    def conform(self, column: Column, what: str, unseen: str = "error") -> Floats:
        """Encode a new column as in training: numbers, or codes from 1. `what` names it."""
        if column.all_missing:
            return column.values
        if self.levels:
            return self._codes(column, what, unseen)
        if self.may_be_codes and column.labelled:
            raise ValueError(
                f"{what} holds labels, but R's file has none for it. If it was a factor or text in "
                f"R, read the file again with levels={{{self.name!r}: [...]}}, as R's "
                "levels(as.factor(column)) lists them. Otherwise pass numbers."
            )
        return as_numbers(conform_kind(column, self.kind, self.zone, what), what).values

    def _codes(self, column: Column, what: str, unseen: str) -> Floats:
        coded, unknown = recode(as_factor(column), self.levels)
        if self.takes_unseen:
            refuse_respelled(what, unknown, self.levels)
            return np.where(np.isnan(column.values), np.nan, np.nan_to_num(coded.values))
        if unseen == "missing":
            refuse_respelled(what, unknown, self.levels)
        elif unknown:
            remedy = " If the rows were split from one table, call factor(table) before splitting."
            report_unseen(what, unknown, self.levels, column, coded, remedy)
        return coded.values

    def absent_levels_in(self, codes: Floats) -> Unseen:
        """Find, among new codes, the levels that were declared but that no training row had."""
        absent, coded = set(self.absent), Column(codes, "factor", self.levels)
        rows = coded.lookup([level in absent for level in self.levels]) == 1
        return Unseen(coded.take(rows).used_levels(), rows)

    def decode(self, values: ArrayLike, index: pd.Index | None = None) -> pd.Series:
        """Turn numbers, or codes from 1, back into a labelled column. NaN is missing.

        A factor gets the categories that it came with, so that the two can be compared. They may
        be more than the levels, so pandas' codes of the result are not this variable's.
        """
        numbers = np.array(values, np.float64)
        if self.levels:
            return pd.Series(self.categorical(numbers), index, name=self.name, copy=False)
        if self.kind == "number":
            return pd.Series(numbers, index, name=self.name, copy=False)
        return pd.Series(as_times(numbers, self.kind, self.zone).array, index, name=self.name)

    def categorical(self, codes: Floats) -> pd.Categorical:
        """Turn codes from 1, `(n_rows,)`, into labels, as `decode` does."""
        dtype, own = self._pandas_codes
        return pd.Categorical.from_codes(own[Column(codes).codes()], dtype=dtype, validate=False)

    @cached_property
    def _pandas_codes(self) -> tuple[pd.CategoricalDtype, Longs]:
        """The type of decoded labels, and its code for a missing value and then for each level."""
        places = None if self.categories is None else category_places(self.categories, self.levels)
        categories = [*self.levels] if places is None else self.categories
        own = np.array([-1, *(places or range(len(self.levels)))])
        return pd.CategoricalDtype(categories, self.kind == "ordered"), own

    @cached_property
    def level_index(self) -> pd.Index:
        """The levels, to label a table's columns. Each table must get a view of its own."""
        return pd.Index(list(self.levels))

    def to_json(self) -> dict[str, Any]:
        return write_object(_VARIABLE, self)

    @classmethod
    def from_json(cls, stored: Any) -> "Variable":
        """Rebuild a variable from data that may be damaged, or raise ValueError."""
        try:
            return read_object(_VARIABLE, stored)
        except ValueError as fault:
            name = f" {stored.get('name')!r:.60}" if isinstance(stored, dict) else ""
            raise ValueError(f"The variable{name} is not valid: {fault}") from fault


def _checked_label(value: Any) -> Label:
    valid = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int)
    require(valid, "a name or level is not text or a finite number")
    return value


def _checked_labels(values: list[Any]) -> tuple[Label, ...]:
    return tuple(map(_checked_label, values))


def _checked_variable(**fields: Any) -> Variable:
    """Build a stored variable, if its fields agree with each other."""
    made = Variable(**fields)
    levels, count = set(made.levels), len(made.levels)
    require(bool(levels) == (made.kind in ("factor", "ordered")), "its kind and levels disagree")
    require(len(levels) == count and levels >= set(made.absent), "its levels are inconsistent")
    is_split = made.kind == "factor" and not made.takes_unseen
    require(not is_split or count <= MAX_LEVELS, "it has too many levels")
    require(
        not levels or made.fill is None or made.fill in range(1, count + 1), "its fill is no level"
    )
    read = [] if made.expression is None else made.inputs
    require(all(each.name in read for each in made.term_inputs), "it lists an unread column")
    return made


_VARIABLE = Record(
    _checked_variable,
    name=Json(load=_checked_label),
    kind=Value(str, among=typing.get_args(VariableKind)),
    levels=Value(list, default=(), load=_checked_labels),
    absent=Value(list, default=(), load=_checked_labels),
    zone=Value(str, default=None),
    expression=Value(str, default=None),
    categories=Json(default=None, dump=categories_to_json, load=categories_from_json),
    term_inputs=Value(
        list, default=(), dump=partial(map, TermInput.to_json), load=inputs_from_json
    ),
    fill=Value(float, within=FINITE, default=None),
    may_be_codes=Value(bool, default=False),
    takes_unseen=Value(bool, default=False),
)


def describe(
    name: Label, column: Column, expression: str | None, inputs: tuple[TermInput, ...] = ()
) -> Variable:
    """Create the `Variable` for a column of the training rows."""
    if not column.labelled or not column.levels:
        kind = column.kind if column.kind in ("date", "duration", "survival") else "number"
        return Variable(name, kind, zone=column.zone, expression=expression, term_inputs=inputs)
    own = own_categories(column.categories, column.levels)
    if column.kind == "ordered":
        return Variable(name, "ordered", column.levels, (), None, expression, own, inputs)
    absent = tuple(column.unused_levels())
    return Variable(name, "factor", column.levels, absent, None, expression, own, inputs)
