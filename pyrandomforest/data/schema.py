"""The schema: a model's variables, and how new data is encoded for them."""

import math
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest._util.sparse import SparseTable
from pyrandomforest.data.columns.column import Column, as_factor, read_column, recode
from pyrandomforest.data.columns.factors import Unseen, collecting_unseen
from pyrandomforest.data.columns.labels import MAX_LEVELS, Label, repeated, unknown_labels
from pyrandomforest.data.columns.missing import any_of, rough_fill
from pyrandomforest.data.columns.tables import (
    as_frame,
    column_names,
    copy_numbers,
    has_row_labels,
    plain_numbers,
    read_vector,
    transposed,
)
from pyrandomforest.data.compact import columns_where, is_sparse_matrix, large_sparse, take_rows
from pyrandomforest.data.formula.syntax import MAX_CHARACTERS
from pyrandomforest.data.newdata import FEW_ROWS, NewData, match_columns, one_row, plain_rows
from pyrandomforest.data.task import Task
from pyrandomforest.data.variables import Variable
from pyrandomforest.storage.records import Json, Record, Sizes, Value, read_object, write_object
from pyrandomforest.storage.state import parsing, require

HOW_TO_CLASSIFY = (
    'To classify, make the response a factor: factor(y), or "as.factor(y) ~ ." in a formula.'
)
_FLOATS = frozenset({float, bool, np.float64, np.float32})
_WHOLE = frozenset({int, np.int64, np.int32})
_LABELS = frozenset({str, int, float, bool})


class Encoded(NamedTuple):
    """Predictors as a new C-ordered array, `(n_predictors, n_rows)`, with NaN where missing."""

    x: Any
    """It is float64, or perhaps a `SparseTable` if the caller asked for `compact`."""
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

    @cached_property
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
        """Return a copy with `missing` set to this. Only "fill" keeps the stored fills."""
        predictors = (v if missing == "fill" else v.without_fills() for v in self.predictors)
        return replace(self, predictors=tuple(predictors), missing=missing)

    @property
    def task(self) -> Task:
        if self.response is None:
            return Task.UNSUPERVISED
        if self.response.kind == "survival":
            return Task.SURVIVAL
        return Task.CLASSIFICATION if self.classes else Task.REGRESSION

    @property
    def class_labels(self) -> tuple[Label, ...]:
        """A forest's classes. An unsupervised one's are its real rows and its synthetic ones."""
        return ("1", "2") if self.response is None else self.classes

    @cached_property
    def only_numbers(self) -> bool:
        """Whether each predictor is a column of numbers, which is read as it is."""
        return all(v.kind == "number" and not v.expression for v in self.predictors)

    @cached_property
    def inputs(self) -> list[str]:
        """The names, as text, of the columns that the predictors are read or computed from."""
        return list(dict.fromkeys(name for v in self.predictors for name in v.inputs))

    def encode(
        self, newdata: Any, argument: str = "newdata", unseen: str = "error", compact: bool = False
    ) -> Encoded:
        """Read the predictors, and fill them if the model has fills.

        A model that handles missing values takes an unseen label as one, and warns once. Any other
        refuses it, unless `unseen` is "missing". With `compact`, a large sparse table stays sparse.
        """
        if compact and (sparse := self.encode_sparse(newdata, argument)):
            return sparse
        if self._is_in_order(newdata):
            numbers = self._filled(transposed(newdata, argument))
            return Encoded(numbers, pd.RangeIndex.from_range(range(numbers.shape[1])))
        # With one predictor, a vector is a column.
        if len(self.inputs) > 1 and (plain := plain_rows(newdata)):
            names, rows = plain
            with suppress(ValueError):  # The table may be at fault in some other way first.
                places = self.places(names, type(newdata) is dict, argument)
                if not self._maybe_codes and (x := self._encode_cells(rows, places)) is not None:
                    return Encoded(self._filled(x), pd.RangeIndex.from_range(range(len(rows))))
        return self.encode_located(self.locate(newdata, argument), argument, unseen)

    @property
    def _by_number(self) -> bool:
        """Whether the formula may call a column by its number, as it can only in backticks."""
        return "`" in (self.formula or "")

    def _is_in_order(self, data: Any) -> bool:
        """Tell whether this is a matrix of numbers whose columns are the predictors as they are."""
        return (
            (type(data) is np.ndarray or is_sparse_matrix(data))
            and data.dtype.kind in "biuf"
            and data.shape[1:] == (len(self.predictors),)
            and self.only_numbers
            and not self._by_number
        )

    def encode_sparse(self, data: Any, argument: str) -> Encoded | None:
        """Encode a large sparse table as a `SparseTable`. Return None for any other."""
        if not self.only_numbers or self.missing == "fill":
            return None
        if (matrix := large_sparse(data, training=False)) is None:
            return None
        if self._is_in_order(data):
            return Encoded(SparseTable(matrix), pd.RangeIndex(data.shape[0]))
        is_frame = isinstance(data, pd.DataFrame)
        names = column_names(data) if is_frame else range(data.shape[1])
        places = self.places(tuple(names), is_frame, argument)
        x = SparseTable(matrix[:, [places[name] for name in self.inputs]])
        return Encoded(x, data.index if is_frame else pd.RangeIndex(data.shape[0]))

    def locate(self, data: Any, argument: str) -> NewData:
        """Find the columns that the model reads in a table. `argument` names it in errors."""
        frame = one_row(data, self.inputs)
        frame = as_frame(data, argument) if frame is None else frame
        has_labels = hasattr(data, "columns") or isinstance(data, Mapping | pd.Series)
        places = self.places(tuple(column_names(frame)), has_labels, argument)
        return NewData(frame, places, has_row_labels(data))

    def places(self, names: tuple[Label, ...], has_labels: bool, argument: str) -> dict[str, int]:
        """Return where each input is among these columns. The caller must not change the result.

        `has_labels` says that the names are the user's, and not just positions.
        """
        # A server sends the same columns every time. Their types count too, since 1 == True.
        key, last = (names, has_labels, tuple(map(type, names))), vars(self).get("_last_match")
        if last is None or last[0] != key:
            numbered = not any(isinstance(name, str) for name in self.names)
            places = match_columns(
                names, has_labels, self.inputs, argument, numbered, self._by_number
            )
            last = vars(self)["_last_match"] = key, places
        return last[1]

    def encode_located(self, data: NewData, argument: str, unseen: str = "error") -> Encoded:
        """Do what `encode` does, for a table whose columns `locate` has found."""
        frame, places = data.frame, data.places
        # A cell does not show that its number is a category's label.
        if 0 < len(frame) <= FEW_ROWS and not self._may_hold_codes(data):
            cells = frame.to_numpy(None if self.only_numbers else object)
            if (few := self._encode_cells(cells, places)) is not None:
                return Encoded(self._filled(few), frame.index)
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
            found: list[Unseen] = []
            with collecting_unseen(found) if self.missing else nullcontext():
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
                    guesses.append(
                        f"{what} holds {listing(absent.labels)}, which no training row had, so "
                        "the predictions for those rows rest on no data about that level."
                    )
            if self.missing == "fill" and sources and variable.term_inputs:
                rows = any_of((each.rows for each in found), len(frame))
                x[j] = variable.refilled(x[j], rows, sources, argument)
            if found:
                as_missing[variable.name] = found
        copy_numbers(frame, copied, x)
        if notes := [*_unseen_note(as_missing, len(frame), argument), *guesses]:
            warn(" ".join(notes))
        return Encoded(self._filled(x), frame.index)

    @cached_property
    def _fills(self) -> Floats:
        return np.array([[variable.fill] for variable in self.predictors], np.float64)

    def _filled(self, x: Floats) -> Floats:
        if self.missing == "fill":
            np.copyto(x, self._fills, where=np.isnan(x))
        return x

    @cached_property
    def _cell_codes(self) -> list[dict[Label, int] | None] | None:
        """For `_encode_cells`: each factor's code by label, and None for each number."""
        if any(v.expression or v.kind in ("date", "duration") for v in self.predictors):
            return None
        return [_codes_of_seen_levels(v) if v.levels else None for v in self.predictors]

    @cached_property
    def _maybe_codes(self) -> list[str]:
        return [str(variable.name) for variable in self.predictors if variable.may_be_codes]

    def _may_hold_codes(self, data: NewData) -> bool:
        dtypes = data.frame.dtypes.tolist() if self._maybe_codes else []
        return any(dtypes[data.places[name]].kind == "O" for name in self._maybe_codes)

    def _encode_cells(self, rows: Any, places: dict[str, int]) -> Floats | None:
        """Encode a few rows without pandas' cost per column. Return None for anything unusual."""
        if self._cell_codes is None:
            return None
        if isinstance(rows, np.ndarray):
            if self.only_numbers and rows.dtype.kind in "biuf":
                return np.ascontiguousarray(rows.T[[places[n] for n in self.inputs]], np.float64)
            if rows.dtype.kind not in "biufO":
                return None
            rows = rows.tolist()
        values = []
        for name, codes in zip(self.inputs, self._cell_codes, strict=True):
            for row in rows:
                kind = type(cell := row[places[name]])
                if codes is None and (kind in _FLOATS or (kind in _WHOLE and -1e18 < cell < 1e18)):
                    values.append(cell)
                elif codes is not None and kind in _LABELS and cell in codes:
                    values.append(codes[cell])
                elif cell is None or (kind is float and math.isnan(cell)):
                    values.append(math.nan)
                else:
                    return None
        return np.array(values, np.float64).reshape(len(self.predictors), -1)

    def encode_response(
        self, y: Any, argument: str = "ytest", index: pd.Index | None = None
    ) -> Floats:
        """Encode a response with no missing value. A Series is aligned with `index`."""
        values = self.response_values(read_vector(y, argument, index), argument)
        if bad := np.count_nonzero(~np.isfinite(values)):
            raise ValueError(f"{argument} is missing or infinite in {bad:,} of its rows.")
        return values

    def response_values(self, column: Column, what: str) -> Floats:
        """Encode a response column as numbers or classes from 0, `(n_rows,)`. NaN is missing."""
        if self.response is None:
            raise ValueError(f"{what} was given, but the model has no response.")
        if not self.classes:
            return np.array(self.response.conform(column, what))
        coded, unknown = recode(as_factor(column), self.classes)
        if unknown:
            raise ValueError(unknown_labels(what, unknown, self.classes, "training classes"))
        return coded.values - 1

    def decode_response(self, values: ArrayLike, index: pd.Index | None = None) -> pd.Series:
        """Turn numbers, or classes from 0, into a Series. NaN and the class -1 are missing."""
        assert self.response is not None
        return self.response.decode(np.add(values, 1.0 if self.classes else 0.0), index)

    def sizes(self) -> Sizes:
        """Return the sizes that a model's stored fields refer to by name."""
        return {"n_columns": len(self.predictors), "n_classes": len(self.class_labels)}

    def to_json(self) -> dict[str, Any]:
        return dict.fromkeys(_SCHEMA.fields) | write_object(_SCHEMA, self)

    @classmethod
    @parsing("the schema", ValueError)
    def from_json(cls, stored: Any) -> "Schema":
        """Rebuild a schema from data that may be damaged or hostile, or raise ValueError."""
        schema: Schema = read_object(_SCHEMA, stored)
        require(stored.keys() >= {"response", "formula"}, "the schema has missing fields")
        require(schema.predictors, "the schema lists no predictors")
        require(len(schema.formula or "") <= MAX_CHARACTERS, "the stored formula is too long")
        require(
            all((v.fill is not None) == (schema.missing == "fill") for v in schema.predictors),
            "only a model that fills missing values has fills, and it has all",
        )
        require(all(v.kind != "survival" for v in schema.predictors), "a predictor is a response")
        require(not any(v.takes_unseen for v in schema.predictors), "a predictor is a recipe's")
        twice = repeated(schema.names)
        require(not twice, f"predictors share the name {listing(twice):.200}")
        require(len(schema.classes) <= MAX_LEVELS, f"there are over {MAX_LEVELS:,} classes")
        if "incomplete" not in stored:  # Before version 3, only "learn" told of missing values.
            return replace(schema, incomplete=schema.missing == "learn")
        require(schema.incomplete is not None, "incomplete is not true or false")
        return schema


_SCHEMA = Record(
    Schema,
    predictors=Value(
        list,
        dump=partial(map, Variable.to_json),
        load=lambda stored: tuple(map(Variable.from_json, stored)),
    ),
    response=Json(default=None, dump=Variable.to_json, load=Variable.from_json),
    formula=Value(str, default=None),
    missing=Value(str, among=("learn", "follow", "fill"), default=None),
    incomplete=Value(bool, default=None),
)


def _supervised_from_json(stored: Any) -> Schema:
    schema = Schema.from_json(stored)
    require(schema.response is not None, "the response is missing")
    return schema


SCHEMA = Value(dict, dump=Schema.to_json, load=Schema.from_json, sizes=Schema.sizes)
"""A schema as a field of a stored record, which gives the sizes `n_columns` and `n_classes`."""
SUPERVISED_SCHEMA = Value(dict, dump=Schema.to_json, load=_supervised_from_json, sizes=Schema.sizes)
"""The same, for a model that must have a response."""


def _unseen_note(by_name: dict[Label, list[Unseen]], n_rows: int, argument: str) -> list[str]:
    """Return the sentence, if one is needed, that says which labels were taken as missing."""
    if not by_name:
        return []
    count = any_of((each.rows for each in chain(*by_name.values())), n_rows).sum()
    columns = [
        f"{listing(dict.fromkeys(chain(*(each.labels for each in found))), 4):.200} in {name!r}"
        for name, found in by_name.items()
    ]
    more = f"; and others in {len(columns) - 10:,} more columns" * (len(columns) > 10)
    return [
        f"In {count:,} of {n_rows:,} rows of {argument}, labels that no training row had are "
        f"taken as missing values: {'; '.join(columns[:10])}{more}."
    ]


def _codes_of_seen_levels(variable: Variable) -> dict[Label, int]:
    absent = set(variable.absent)
    return {level: code for code, level in enumerate(variable.levels, 1) if level not in absent}


def encode_with_response(
    schema: Schema, data: Any, argument: str = "data"
) -> tuple[Encoded, Floats | None]:
    """Encode a table's predictors, and its response if it holds one.

    The response, `(n_rows,)`, is numbers or classes from 0, with NaN where it is missing.
    """
    table = schema.locate(data, argument)
    encoded, response = schema.encode_located(table, argument), schema.response
    if response is None or not all(name in table.places for name in response.inputs):
        return encoded, None
    if schema.formula is None and str(response.name) in schema.inputs:
        return encoded, None  # A column of that name is a predictor.
    column = response.compute(table.sources(), argument)
    return encoded, schema.response_values(column, response.within(argument))


def _require_rows(positions: Longs, count: int) -> None:
    if len(positions) and not 0 <= positions.min() <= positions.max() < count:
        raise ValueError(f"data has {count:,} rows, fewer than the table that the fit was given.")


def encode_training_rows(schema: Schema, data: Any, positions: Longs, compact: bool = False) -> Any:
    """Encode these rows of the training table as the fit did, `(n_predictors, n_rows)`.

    With `compact`, a large sparse table stays sparse.
    """
    if compact and (sparse := schema.encode_sparse(data, "data")):
        _require_rows(positions, len(sparse.index))
        x = take_rows(sparse.x, positions)
        if schema.missing or not columns_where(np.isnan, x):
            return x
    table = schema.locate(data, "data")
    _require_rows(positions, len(table.frame))
    table = table._replace(frame=table.frame.take(positions))
    x, sources = schema.encode_located(table, "data").x, table.sources()
    if schema.missing or schema.incomplete:  # A `train` fit leaves its gaps to a later step.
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
