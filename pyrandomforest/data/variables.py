"""What a model remembers of one predictor or response, and how new values are matched to it."""

import math
import typing
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data.columns.categories import (
    categories_from_json,
    categories_to_json,
    category_places,
    own_categories,
)
from pyrandomforest.data.columns.column import (
    Column,
    as_categorical,
    as_factor,
    as_numbers,
    as_times,
    recode,
)
from pyrandomforest.data.columns.labels import MAX_LEVELS, Label, refuse_respelled, unknown_labels
from pyrandomforest.data.formula.evaluation import evaluate, stored_expression
from pyrandomforest.data.formula.sources import Sources
from pyrandomforest.data.formula.syntax import Node, names_in
from pyrandomforest.data.term_inputs import TermInput, conform_kind, inputs_from_json

VariableKind = Literal["number", "date", "duration", "factor", "ordered"]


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

    def compute(self, sources: Sources, argument: str, filled: set[str] | None = None) -> Column:
        """Evaluate it on new data. Under `na_roughfix`, `filled` names the predictors."""
        conformed = {}
        for each in self.term_inputs:
            what = f"Column {each.name!r} of {argument}"
            column = sources.row_value(Node("name", value=each.name), False).column
            conformed[each.name] = each.conform(column, str(self.expression), what)
        sources = sources.replacing(conformed)
        if filled is None or self.expression is None:
            return evaluate(self.node, sources)[0]
        return sources.evaluate_filled(self.node, filled)[0]

    def conform(self, column: Column, what: str, unseen: str = "error") -> Floats:
        """Return new values as this variable's numbers, or codes from 1."""
        if column.all_missing:
            return column.values
        if self.levels:
            return self._codes(column, what, unseen)
        return as_numbers(conform_kind(column, self.kind, self.zone, what), what).values

    def _codes(self, column: Column, what: str, unseen: str) -> Floats:
        coded, unknown = recode(as_factor(column), self.levels)
        if unseen == "missing":
            refuse_respelled(what, unknown, self.levels)
            return coded.values
        if unknown:
            raise ValueError(
                unknown_labels(what, unknown, self.levels, "training levels")
                + " If the rows were split from one table, call factor(table) before splitting."
            )
        absent = set(self.absent)
        if absent and (guessed := [level for level in coded.used_levels() if level in absent]):
            warn(
                f"{what} holds {listing(guessed)}, which no training row had, so the "
                "predictions for those rows rest on no data about that level."
            )
        return coded.values

    def decode(self, values: ArrayLike, index: pd.Index | None = None) -> pd.Series:
        """Turn numbers, or codes from 1, back into a labelled column. NaN is missing.

        A factor gets the categories that it came with, so that the two can be compared. They may
        be more than the levels, so pandas' codes of the result are not this variable's.
        """
        numbers = np.array(values, np.float64)
        if self.levels:
            return pd.Series(self._categorical(numbers), index, name=self.name)
        if self.kind == "number":
            return pd.Series(numbers, index, name=self.name, copy=False)
        times = as_times(numbers, self.kind, self.zone)
        return pd.Series(times.array, index, name=self.name)

    def _categorical(self, codes: Floats) -> pd.Categorical:
        places = None if self.categories is None else category_places(self.categories, self.levels)
        if places is None:
            return as_categorical(Column(codes, self.kind, self.levels))
        own = np.array([-1, *places])[np.fmax(codes, 0).astype(np.intp)]
        return pd.Categorical.from_codes(own, self.categories, ordered=self.kind == "ordered")

    def to_json(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        if self.categories is not None:
            state["categories"] = categories_to_json(self.categories)
        state["term_inputs"] = tuple([*each[:-1], list(each.labels)] for each in self.term_inputs)
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in state.items()
            if value is not None and value != ()
        }

    @classmethod
    def from_json(cls, state: Any) -> "Variable":
        """Rebuild a variable from data that may be damaged."""
        known = {each.name for each in fields(cls)}
        if not isinstance(state, dict) or not {"name", "kind"} <= state.keys() <= known:
            raise ValueError("A variable's description has missing or unknown fields.")
        levels, absent = state.get("levels", []), state.get("absent", [])
        valid = (
            _is_label(state["name"])
            and state["kind"] in typing.get_args(VariableKind)
            and all(
                isinstance(each, list) and all(map(_is_label, each)) for each in (levels, absent)
            )
            and bool(levels) == (state["kind"] in ("factor", "ordered"))
            and len(set(levels)) == len(levels)
            and set(absent) <= set(levels)
            and (state["kind"] != "factor" or len(levels) <= MAX_LEVELS)
            and all(isinstance(state.get(key), str | None) for key in ("zone", "expression"))
        )
        if not valid:
            raise ValueError(f"The description of the variable {state['name']!r:.60} is not valid.")
        expression, inputs = state.get("expression"), inputs_from_json(state.get("term_inputs", []))
        read = [] if expression is None else names_in(stored_expression(expression))
        if any(each.name not in read for each in inputs):
            raise ValueError(f"The variable {state['name']!r:.60} lists a column it does not read.")
        categories = categories_from_json(state["categories"]) if "categories" in state else None
        name, kind, zone = state["name"], state["kind"], state.get("zone")
        return cls(name, kind, tuple(levels), tuple(absent), zone, expression, categories, inputs)


def _is_label(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int)


def describe(
    name: Label, column: Column, expression: str | None, inputs: tuple[TermInput, ...] = ()
) -> Variable:
    """Describe a training column."""
    if not column.labelled or not column.levels:
        kind = column.kind if column.kind in ("date", "duration") else "number"
        return Variable(name, kind, zone=column.zone, expression=expression, term_inputs=inputs)
    own = own_categories(column.categories, column.levels)
    if column.kind == "ordered":
        return Variable(name, "ordered", column.levels, (), None, expression, own, inputs)
    absent = tuple(column.levels[place] for place in np.flatnonzero(column.counts() == 0))
    return Variable(name, "factor", column.levels, absent, None, expression, own, inputs)
