"""The stored fields of a `train` fit. The training predictors are never among them."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import whole_number
from pyrandomforest.data import Schema, Variable
from pyrandomforest.data.schema import SUPERVISED_SCHEMA
from pyrandomforest.model.dummies import Dummies
from pyrandomforest.model.steps import Recode
from pyrandomforest.packages.caret.control import TIME_SLICES, Control, trainControl
from pyrandomforest.packages.caret.methods import METHODS
from pyrandomforest.packages.caret.preprocessing import PreProcess
from pyrandomforest.packages.caret.summaries import SUMMARIES
from pyrandomforest.storage.records import Array, Field, List, Part, Record, Sizes, Value
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, parsing, require

_ROW_LISTS = {"index": "control", "indexOut": "control.out"}
_RESAMPLES = Record(
    rows=Array(np.int64, "total", within=(0, "n_rows - 1")),
    lengths=Array(np.int64, "n_resamples", within=(1, "total"), key="sizes"),
)


class _ResultTable(Field):
    """A table whose columns hold numbers, the response's classes or the resamples' names."""

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(**options)
        self.schema = schema

    def put(self, state: State, key: str, value: pd.DataFrame) -> None:
        kinds: list[Any] = []
        for place, (_, column) in enumerate(value.items()):
            if isinstance(column.dtype, pd.CategoricalDtype):
                kind, values = "class", self.schema.encode_response(column).astype(np.int64)
            elif column.dtype.kind in "if":
                kind = "int64" if column.dtype.kind == "i" else "float64"
                values = column.to_numpy(kind)
            else:
                codes, texts = pd.factorize(column)
                kind, values = texts.tolist(), codes.astype(np.int64)
            kinds.append(kind)
            state.put(f"{key}.{place}", values)
        state.put(key, kinds)
        put_index(state, f"{key}.columns", value.columns)

    def get(self, state: State, key: str, sizes: Sizes) -> pd.DataFrame:
        kinds = state.value(key, list)
        require(kinds and f"{key}.0" in state.arrays, f"{key} has no columns")
        n_rows = state.arrays[f"{key}.0"].size
        columns = [self._column(state, f"{key}.{j}", kind, n_rows) for j, kind in enumerate(kinds)]
        names = get_index(state, f"{key}.columns", len(kinds))
        return pd.concat(columns, axis=1).set_axis(names, axis=1)

    def _column(self, state: State, key: str, kind: Any, n_rows: int) -> pd.Series:
        if kind in ("int64", "float64"):
            return pd.Series(state.array(key, kind, n_rows))
        labels = self.schema.classes if kind == "class" else kind
        texts = isinstance(kind, list) and all(isinstance(text, str) for text in kind)
        require(texts or kind == "class", f"{key} has an unknown type")
        codes = state.array(key, np.int64, n_rows, within=(0, len(labels) - 1))
        if texts:
            return pd.Series(np.array(kind, str)[codes])
        return self.schema.decode_response(codes)


def _summary_name(function: Any) -> str | None:
    """The user's own function is stored as its name alone, marked so that it is never ours."""
    if function is None or isinstance(function, str):
        return function
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if SUMMARIES.get(name) is function else f"{name} (not stored)"


class _Control(Field):
    """The settings of `trainControl` as JSON, with the rows of its resamples as arrays."""

    def put(self, state: State, key: str, value: Control) -> None:
        settings = {each.name: getattr(value, each.name) for each in fields(value)}
        for name, prefix in _ROW_LISTS.items():
            if (index := settings[name]) is not None:
                settings[name], parts = list(index), list(index.values())
                flat = {"rows": np.concatenate(parts), "lengths": list(map(len, parts))}
                _RESAMPLES.put(state, prefix, flat)
        state.put(key, settings | {"summaryFunction": _summary_name(value.summaryFunction)})

    def get(self, state: State, key: str, sizes: Sizes) -> Control:
        settings, expected = dict(state.value(key, dict)), vars(trainControl())
        settings = {name: expected[name] for name in TIME_SLICES} | settings  # Since version 3.
        require(settings.keys() == expected.keys(), "control has missing or unknown fields")
        for name, prefix in _ROW_LISTS.items():
            if (names := settings[name]) is not None:
                require(isinstance(names, list), f"control.{name} is not a list")
                own = {"n_rows": sizes["_n_rows"], "n_resamples": len(names)}
                rows, lengths = _RESAMPLES.get(state, prefix, own).values()
                require(lengths.sum() == len(rows), f"{prefix}.sizes does not match {prefix}.rows")
                parts = np.split(rows, np.cumsum(lengths)[:-1])
                settings[name] = dict(zip(map(str, names), parts, strict=True))
        if settings["method"] != "repeatedcv":
            settings["repeats"] = None
        summary = settings.pop("summaryFunction")
        require(isinstance(summary, str | None), "summaryFunction is not a name")
        with parsing("control", TypeError, ValueError):
            # One fold needs an index, which a file without the rows lacks.
            number = whole_number("number", settings.pop("number"))
            function = SUMMARIES.get(summary, summary)
            return replace(trainControl(**settings), number=number, summaryFunction=function)


_TRAIN = Record(
    schema=SUPERVISED_SCHEMA,
    call=Value(str),
    method=Value(str, among=METHODS),
    metric=Value(str),
    maximize=Value(bool),
    perfNames=List(str, key="metrics"),
    _held_out=Array(np.int64, "n_classes", "n_classes", key="held_out", default=None),
    _n_rows=Value(int, within=(1, 2**62), key="samples"),
    _sizes=Array(np.int64, None, key="sample_sizes", load=np.ndarray.tolist),
    control=_Control(),
)


def _parts(schema: Schema, method: str) -> Record:
    """Declare the fields whose types depend on the response and the method."""
    return Record(
        finalModel=Part(METHODS[method].model_class),
        preProcess=Part(PreProcess, default=None),
        results=_ResultTable(schema),
        bestTune=_ResultTable(schema),
        resample=_ResultTable(schema, default=None),
        pred=_ResultTable(schema, default=None),
    )


def write_train(fit: Any, state: State) -> None:
    _TRAIN.write(state, fit, schema=fit._schema)
    _parts(fit._schema, fit.method).write(state, fit)
    if fit._dummies is not None:
        fit._dummies.write(state)


def _check_columns(schema: Schema, dummies: Dummies | None, learned: Any, model: Any) -> None:
    """Each step must give the columns that the next reads, since kernels check no bounds."""
    given = schema.predictors if dummies is None else tuple(map(Variable, dummies.names))
    if learned is not None:
        require(len(learned._kept) == len(given), "preProcess has other columns")
        figures = np.array(list(learned._figures.values()))
        require(np.isnan(figures[:, [bool(v.levels) for v in given]]).all(), "a factor is rescaled")
        given = learned._variables(given)
    own = model._fitted.schema
    require(Recode(Schema(given), own).is_possible, "the final model has other columns")
    require(own.classes in ((), schema.classes), "the final model has other classes")


def read_train(state: State) -> dict[str, Any]:
    """Return the fields of a `Train`, checking every shape and index."""
    found = _TRAIN.read(state)
    schema, method = found.pop("schema"), found["method"]
    found |= _parts(schema, method).read(state)
    dummies = None if schema.formula is None else Dummies.read(state, schema)
    _check_columns(schema, dummies, found["preProcess"], found["finalModel"])
    parameters, best = list(METHODS[method].parameters), found["bestTune"]
    require({*found["perfNames"], *parameters} <= set(found["results"]), "results lacks a column")
    require(list(best.columns) == parameters and len(best) == 1, "bestTune is not one candidate")
    return found | {"_schema": schema, "_dummies": dummies, "_rows": None}
