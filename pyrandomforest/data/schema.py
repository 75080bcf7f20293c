"""A model's variables, and the reading of tables by their names and labels."""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data.columns.column import Column, as_factor, read_column, recode
from pyrandomforest.data.columns.factors import Unseen, collecting_unseen
from pyrandomforest.data.columns.labels import MAX_LEVELS, Label, repeated, unknown_labels
from pyrandomforest.data.columns.missing import rough_fill
from pyrandomforest.data.columns.tables import copy_numbers, plain_numbers, read_vector
from pyrandomforest.data.formula.syntax import MAX_CHARACTERS
from pyrandomforest.data.newdata import NewData, read_newdata
from pyrandomforest.data.task import Task
from pyrandomforest.data.variables import Variable
from pyrandomforest.storage.records import Sizes, Value
from pyrandomforest.storage.state import parsing, require

HOW_TO_CLASSIFY = (
    'To classify, make the response a factor: factor(y), or "as.factor(y) ~ ." in a formula.'
)


_FEW_ROWS = 16
_FIELDS = {"predictors", "response", "formula"}


class Encoded(NamedTuple):
    """Predictors as a new C-ordered array, `(n_predictors, n_rows)`, with NaN where missing."""

    x: Floats
    index: pd.Index


@dataclass(frozen=True)
class Schema:
    """All that a model needs to read new data. It holds no training rows."""

    predictors: tuple[Variable, ...]
    response: Variable | None = None
    formula: str | None = None
    missing: str | None = None
    """What the model does with a missing predictor.

    With "learn", its splits learned a side for missing values. With "follow", the training rows had
    none, and they follow the larger child. With "fill", they are filled as by `na_roughfix`.
    """
    incomplete: bool = False
    """Whether any training row that the model used lacked a predictor, before any was filled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.predictors, self.response, self.formula, self.missing, self.incomplete)

    @property
    def names(self) -> list[Label]:
        return [variable.name for variable in self.predictors]

    @property
    def n_levels(self) -> Ints:
        """Each unordered factor's number of levels, and 0 for what is split by a threshold."""
        return np.array([len(v.levels) * (v.kind == "factor") for v in self.predictors], np.int32)

    @property
    def classes(self) -> tuple[Label, ...]:
        return () if self.response is None else self.response.levels

    @property
    def learns_missing(self) -> bool:
        """Whether the trees themselves take missing values."""
        return self.missing in ("learn", "follow")

    def handling(self, missing: str | None) -> "Schema":
        """Return the schema with this way with missing values. Only "fill" keeps the fills."""
        if missing == "fill":
            return replace(self, missing=missing)
        return replace(
            self, predictors=tuple(v.without_fills() for v in self.predictors), missing=missing
        )

    @property
    def task(self) -> Task:
        if self.response is None:
            return Task.UNSUPERVISED
        return Task.CLASSIFICATION if self.classes else Task.REGRESSION

    @property
    def class_labels(self) -> tuple[Label, ...]:
        """A forest's classes. An unsupervised one's are its real rows and its synthetic ones."""
        return ("1", "2") if self.response is None else self.classes

    @cached_property
    def inputs(self) -> list[str]:
        """The names, as text, of the columns that the predictors are read or computed from."""
        return list(dict.fromkeys(name for v in self.predictors for name in v.inputs))

    def encode(self, newdata: Any, argument: str = "newdata", unseen: str = "error") -> Encoded:
        """Read the predictors, and fill them if the model has fills.

        A model that handles missing values takes an unseen label as one, and warns once. Any other
        refuses it, unless `unseen` is "missing".
        """
        return self.encode_located(self.locate(newdata, argument), argument, unseen)

    def locate(self, data: Any, argument: str) -> NewData:
        numbered = not any(isinstance(name, str) for name in self.names)
        # Only in backticks can a formula call a column by its number.
        by_number = "`" in (self.formula or "")
        return read_newdata(data, self.inputs, argument, numbered, by_number)

    def encode_located(self, data: NewData, argument: str, unseen: str) -> Encoded:
        frame, places = data.frame, data.places
        if 0 < len(frame) <= _FEW_ROWS and (x := self._encode_cells(data)) is not None:
            return Encoded(self._filled(x), frame.index)
        x = np.empty((len(self.predictors), len(frame)))
        plain, copied, sources = plain_numbers(frame), {}, None
        as_missing: dict[Label, list[Unseen]] = {}
        guesses: list[str] = []
        for j, variable in enumerate(self.predictors):
            place = None if variable.expression else places[str(variable.name)]
            if place is not None and plain[place] and variable.kind == "number":
                copied[j] = place
                continue
            what = variable.within(argument)
            with self._allowing_unseen() as found:
                if place is None:
                    sources = sources or data.sources()
                    column = variable.compute(sources, argument)
                else:
                    column = read_column(frame.iloc[:, place], what)
                x[j] = variable.conform(column, what, unseen)
            if variable.absent and (absent := variable.absent_levels_in(x[j])).labels:
                if self.learns_missing:
                    x[j, absent.rows] = np.nan
                    found.append(absent)
                elif unseen == "error":  # R predicts such rows, so they are never filled.
                    guesses.append(_absent_note(what, absent))
            if self.missing == "fill" and sources and variable.term_inputs:
                x[j] = variable.refilled(x[j], _rows_of(found, len(frame)), sources, argument)
            if found:
                as_missing[variable.name] = found
        copy_numbers(frame, copied, x)
        if notes := [*_unseen_note(as_missing, len(frame), argument), *guesses]:
            warn(" ".join(notes))
        return Encoded(self._filled(x), frame.index)

    def _allowing_unseen(self) -> AbstractContextManager[list[Unseen]]:
        return collecting_unseen() if self.missing else nullcontext([])

    @cached_property
    def _fills(self) -> Floats:
        return np.array([[variable.fill] for variable in self.predictors], np.float64)

    def _filled(self, x: Floats) -> Floats:
        if self.missing == "fill":
            np.copyto(x, self._fills, where=np.isnan(x))
        return x

    @cached_property
    def _cell_codes(self) -> list[dict[Label, int] | None] | None:
        """For each predictor, the codes that need no warning, or None for a number."""
        if any(v.expression or v.kind in ("date", "duration") for v in self.predictors):
            return None
        return [_safe_codes(v) if v.levels else None for v in self.predictors]

    @cached_property
    def _maybe_codes(self) -> list[str]:
        return [str(variable.name) for variable in self.predictors if variable.may_be_codes]

    def _encode_cells(self, data: NewData) -> Floats | None:
        """Read a few rows without pandas' cost per column; give up on anything unusual."""
        if self._cell_codes is None:
            return None
        if self._maybe_codes:  # A cell does not show that its number is a category's label.
            dtypes = data.frame.dtypes.tolist()
            if any(dtypes[data.places[name]].kind == "O" for name in self._maybe_codes):
                return None
        cells, values = data.frame.to_numpy(object).T.tolist(), []
        for name, codes in zip(self.inputs, self._cell_codes, strict=True):
            for cell in cells[data.places[name]]:
                kind = type(cell)
                if codes is None and (kind in (float, bool) or (kind is int and abs(cell) < 1e18)):
                    values.append(cell)
                elif codes is not None and kind in (str, int, float, bool) and cell in codes:
                    values.append(codes[cell])
                elif cell is None or (kind is float and math.isnan(cell)):
                    values.append(math.nan)
                else:
                    return None
        return np.array(values, np.float64).reshape(len(self.predictors), -1)

    def encode_response(
        self, y: Any, argument: str = "ytest", index: pd.Index | None = None
    ) -> Floats:
        """Return numbers, or classes from 0. `index` has the labels of the rows that y is for."""
        values = self.response_values(read_vector(y, argument, index), argument)
        if bad := np.count_nonzero(~np.isfinite(values)):
            raise ValueError(f"{argument} is missing or infinite in {bad:,} of its rows.")
        return values

    def response_values(self, column: Column, what: str) -> Floats:
        if self.response is None:
            raise ValueError(f"{what} was given, but the model has no response.")
        if not self.classes:
            return np.array(self.response.conform(column, what))
        coded, unknown = recode(as_factor(column), self.classes)
        if unknown:
            raise ValueError(unknown_labels(what, unknown, self.classes, "training classes"))
        return coded.values - 1

    def decode_response(self, values: ArrayLike, index: pd.Index | None = None) -> pd.Series:
        """Label numbers, or classes from 0. NaN is missing, and so is the class -1."""
        assert self.response is not None
        return self.response.decode(np.add(values, 1.0 if self.classes else 0.0), index)

    def sizes(self) -> Sizes:
        """Return the sizes that a model's stored fields refer to by name."""
        return {"n_columns": len(self.predictors), "n_classes": len(self.class_labels)}

    def to_json(self) -> dict[str, Any]:
        return {
            "predictors": [variable.to_json() for variable in self.predictors],
            "response": self.response and self.response.to_json(),
            "formula": self.formula,
            "missing": self.missing,
            "incomplete": self.incomplete,
        }

    @classmethod
    @parsing("the schema", ValueError)
    def from_json(cls, state: Any) -> "Schema":
        """Rebuild a schema from data that may be damaged or hostile, or raise ValueError."""
        if not isinstance(state, dict) or state.keys() - {"missing", "incomplete"} != _FIELDS:
            raise ValueError("The description of the variables has missing or unknown fields.")
        predictors, response, formula = state["predictors"], state["response"], state["formula"]
        if not isinstance(predictors, list) or not predictors:
            raise ValueError("The description of the variables lists no predictors.")
        if formula is not None and not (
            isinstance(formula, str) and len(formula) <= MAX_CHARACTERS
        ):
            raise ValueError("The stored formula is not valid.")
        schema = cls(
            tuple(map(Variable.from_json, predictors)),
            None if response is None else Variable.from_json(response),
            formula,
            state.get("missing"),
            # Before version 3, only "learn" told of missing values in the training rows.
            state.get("incomplete", state.get("missing") == "learn"),
        )
        if not isinstance(schema.incomplete, bool):
            raise ValueError("Whether the training rows were complete is not true or false.")
        if schema.missing not in (None, "learn", "follow", "fill"):
            raise ValueError("The handling of missing values is unknown.")
        if any((v.fill is not None) != (schema.missing == "fill") for v in schema.predictors):
            raise ValueError("Only a model that fills missing values has fills, and it has all.")
        if names := repeated(schema.names):
            raise ValueError(f"Predictors share the name {listing(names):.200}.")
        if len(schema.classes) > MAX_LEVELS:
            raise ValueError(f"The response has more than {MAX_LEVELS:,} classes.")
        return schema


def _supervised_from_json(stored: Any) -> Schema:
    schema = Schema.from_json(stored)
    require(schema.response is not None, "the response is missing")
    return schema


SCHEMA = Value(dict, dump=Schema.to_json, load=Schema.from_json, sizes=Schema.sizes)
"""A schema as a field of a stored record, which gives the sizes `n_columns` and `n_classes`."""
SUPERVISED_SCHEMA = Value(dict, dump=Schema.to_json, load=_supervised_from_json, sizes=Schema.sizes)
"""The same, for a model that must have a response."""


def _rows_of(found: Iterable[Unseen], n_rows: int) -> Bools:
    rows = np.zeros(n_rows, bool)
    for each in found:
        rows |= each.rows
    return rows


def _absent_note(what: str, absent: Unseen) -> str:
    return (
        f"{what} holds {listing(absent.labels)}, which no training row had, so the predictions "
        "for those rows rest on no data about that level."
    )


def _unseen_note(by_name: dict[Label, list[Unseen]], n_rows: int, argument: str) -> list[str]:
    """Return the sentence, if one is needed, that says which labels were taken as missing."""
    if not by_name:
        return []
    count = _rows_of(chain(*by_name.values()), n_rows).sum()
    columns = [
        f"{listing(dict.fromkeys(chain(*(each.labels for each in found))), 4):.200} in {name!r}"
        for name, found in by_name.items()
    ]
    more = f"; and others in {len(columns) - 10:,} more columns" * (len(columns) > 10)
    return [
        f"In {count:,} of {n_rows:,} rows of {argument}, labels that no training row had are "
        f"taken as missing values: {'; '.join(columns[:10])}{more}."
    ]


def _safe_codes(variable: Variable) -> dict[Label, int]:
    absent = set(variable.absent)
    return {level: code for code, level in enumerate(variable.levels, 1) if level not in absent}


def reread(
    schema: Schema, data: Any, y: Any = None, argument: str = "data", unseen: str = "error"
) -> tuple[Encoded, Floats | None]:
    """Read the predictors, and the response if `y` is given or the data holds it.

    The response is numbers or classes from 0, with NaN where it is missing.
    """
    table = schema.locate(data, argument)
    encoded, response = schema.encode_located(table, argument, unseen), schema.response
    if y is not None:
        column = read_vector(y, "y", encoded.index if table.labelled else None)
        if len(column.values) != len(encoded.index):
            raise ValueError(
                f"y has {len(column.values):,} values for the {len(encoded.index):,} rows "
                f"of {argument}."
            )
        return encoded, schema.response_values(column, "y")
    if response is None or not all(name in table.places for name in response.inputs):
        return encoded, None
    if schema.formula is None and str(response.name) in schema.inputs:
        return encoded, None  # A column of that name is a predictor.
    column = response.compute(table.sources(), argument)
    return encoded, schema.response_values(column, response.within(argument))


def recover(schema: Schema, data: Any, positions: Longs) -> Floats:
    """Encode the training table again, as `(n_predictors, n_rows)`, as the fit had it."""
    table = schema.locate(data, "data")
    if len(positions) and not 0 <= positions.min() <= positions.max() < len(table.frame):
        raise ValueError(
            f"data has {len(table.frame):,} rows, fewer than the table that the fit was given."
        )
    table = table._replace(frame=table.frame.take(positions))
    x, sources = schema.encode_located(table, "data", "error").x, table.sources()
    if schema.missing:
        return x
    # A model may have been fitted with na_roughfix and hold no fills, as in format version 1.
    predictors = set(map(str, schema.names))
    for values, variable in zip(x, schema.predictors, strict=True):
        if variable.expression is None and not np.isnan(values).any():
            continue
        column = variable.compute(sources, "data", predictors)
        conformed = variable.conform(column, variable.within("data"))
        kind = variable.kind if variable.levels else column.kind
        values[:] = rough_fill(Column(conformed, kind), variable.name).values
    return x
