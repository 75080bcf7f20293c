"""The fields of a `train` fit as a `State`, and back. The training predictors are left out."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import whole_number
from pyrandomforest.data import Schema
from pyrandomforest.model.dummies import Dummies
from pyrandomforest.packages.caret.control import Control, trainControl
from pyrandomforest.packages.caret.methods import METHODS
from pyrandomforest.packages.caret.preprocessing import PreProcess
from pyrandomforest.packages.caret.summaries import SUMMARIES
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, Stored, parsing, require

_TABLES = ("results", "bestTune", "resample", "pred")
_ROW_LISTS = {"index": "control", "indexOut": "control.out"}


def _put_table(state: State, name: str, table: pd.DataFrame, schema: Schema) -> None:
    """Store columns of numbers, of the response's classes, and of the resamples' names."""
    kinds: list[Any] = []
    for place, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            kind, values = "class", schema.encode_response(column).astype(np.int64)
        elif column.dtype.kind in "if":
            kind = "int64" if column.dtype.kind == "i" else "float64"
            values = column.to_numpy(kind)
        else:
            codes, texts = pd.factorize(column)
            kind, values = texts.tolist(), codes.astype(np.int64)
        kinds.append(kind)
        state.put(f"{name}.{place}", values)
    state.put(name, kinds)
    put_index(state, f"{name}.columns", table.columns)


def _read_column(state: State, name: str, kind: Any, schema: Schema, n_rows: int) -> pd.Series:
    if kind in ("int64", "float64"):
        return pd.Series(state.array(name, kind, n_rows))
    if kind == "class":
        codes = state.array(name, np.int64, n_rows, within=(0, len(schema.classes) - 1))
        return schema.decode_response(codes)
    texts = isinstance(kind, list) and all(isinstance(text, str) for text in kind)
    require(texts, f"{name} has an unknown type")
    codes = state.array(name, np.int64, n_rows, within=(0, len(kind) - 1))
    return pd.Series(np.array(kind, str)[codes])


def _read_table(state: State, name: str, schema: Schema) -> pd.DataFrame:
    kinds = state.value(name, list)
    require(kinds and f"{name}.0" in state.arrays, f"{name} has no columns")
    n_rows = state.arrays[f"{name}.0"].size
    columns = [
        _read_column(state, f"{name}.{place}", kind, schema, n_rows)
        for place, kind in enumerate(kinds)
    ]
    return pd.concat(columns, axis=1).set_axis(
        get_index(state, f"{name}.columns", len(kinds)), axis=1
    )


def _summary_name(function: Any) -> str | None:
    """The user's own function is stored as its name alone, marked so that it is never ours."""
    if function is None or isinstance(function, str):
        return function
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if SUMMARIES.get(name) is function else f"{name} (not stored)"


def _put_control(state: State, control: Control) -> None:
    settings = {each.name: getattr(control, each.name) for each in fields(control)}
    for name, prefix in _ROW_LISTS.items():
        if (index := settings[name]) is not None:
            settings[name] = list(index)
            state.put(f"{prefix}.sizes", np.array(list(map(len, index.values())), np.int64))
            state.put(f"{prefix}.rows", np.concatenate(list(index.values()), dtype=np.int64))
    state.put("control", settings | {"summaryFunction": _summary_name(control.summaryFunction)})


def _read_control(state: State, n_rows: int) -> Control:
    settings = dict(state.value("control", dict))
    require(settings.keys() == vars(trainControl()).keys(), "control has missing or unknown fields")
    for name, prefix in _ROW_LISTS.items():
        if (names := settings[name]) is not None:
            require(isinstance(names, list), f"control.{name} is not a list")
            rows = state.array(f"{prefix}.rows", np.int64, None, within=(0, n_rows - 1))
            sizes = state.array(f"{prefix}.sizes", np.int64, len(names), within=(1, len(rows)))
            require(sizes.sum() == len(rows), f"{prefix}.sizes does not match {prefix}.rows")
            parts = np.split(rows, np.cumsum(sizes)[:-1])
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


def _put_part(state: State, name: str, part: Stored) -> None:
    inner = part._state(state.keep_rows)
    state.put(name, inner.header)
    for key, values in inner.arrays.items():
        state.put(f"{name}.{key}", values)


def _read_part(state: State, name: str, kind: Any) -> Any:
    prefix = f"{name}."
    arrays = {k.removeprefix(prefix): v for k, v in state.arrays.items() if k.startswith(prefix)}
    return kind._unpickle(state.value(name, dict), arrays)


def write_train(fit: Any, state: State) -> None:
    for name in ("call", "method", "metric", "maximize"):
        state.put(name, getattr(fit, name))
    state.put("schema", fit._schema.to_json())
    state.put("held_out", fit._held_out)
    state.put("metrics", fit.perfNames)
    state.put("samples", fit._n_samples)
    state.put("sample_sizes", np.array(fit._sample_sizes, np.int64))
    _put_control(state, fit.control)
    for name in _TABLES:
        if (table := getattr(fit, name)) is not None:
            _put_table(state, name, table, fit._schema)
    if fit._dummies is not None:
        fit._dummies.write(state)
    for name in ("finalModel", "preProcess"):
        if (part := getattr(fit, name)) is not None:
            _put_part(state, name, part)


def _check_columns(schema: Schema, dummies: Dummies | None, learned: Any, model: Any) -> None:
    """Each step must give the columns that the next reads, since kernels check no bounds."""
    columns = [(each.name, len(each.levels)) for each in schema.predictors]
    columns = columns if dummies is None else [(name, 0) for name in dummies.names]
    if learned is not None:
        require(len(learned._kept) == len(columns), "preProcess has other columns")
        figures = np.array(list(learned._figures.values()))
        require(np.isnan(figures[:, [n > 0 for _, n in columns]]).all(), "a factor is rescaled")
        columns = [columns[place] for place in np.flatnonzero(learned._kept)]
    own = model._fitted.schema
    same = columns == [(each.name, len(each.levels)) for each in own.predictors]
    require(same, "the final model has other columns")
    require(own.classes in ((), schema.classes), "the final model has other classes")


def read_train(state: State) -> dict[str, Any]:
    """Return the fields of a `Train`, checking every shape and index."""
    schema, name = Schema.from_json(state.value("schema", dict)), state.value("method", str)
    require(schema.response is not None, "the response is missing")
    require(name in METHODS, "the method is unknown")
    model = _read_part(state, "finalModel", METHODS[name].model_class)
    learned = _read_part(state, "preProcess", PreProcess) if "preProcess" in state else None
    dummies = None if schema.formula is None else Dummies.read(state, schema)
    _check_columns(schema, dummies, learned, model)
    tables: dict[str, Any] = {
        name: _read_table(state, name, schema) if name in state or name in _TABLES[:2] else None
        for name in _TABLES
    }
    measured, parameters = state.value("metrics", list), list(METHODS[name].parameters)
    columns, best = list(tables["results"].columns), tables["bestTune"]
    require(all(each in columns for each in measured + parameters), "results lacks a column")
    require(list(best.columns) == parameters and len(best) == 1, "bestTune is not one candidate")
    n_rows, n_classes = state.count("samples", 1, 2**62), len(schema.classes)
    return tables | {
        "call": state.value("call", str),
        "method": name,
        "metric": state.value("metric", str),
        "maximize": state.value("maximize", bool),
        "control": _read_control(state, n_rows),
        "finalModel": model,
        "preProcess": learned,
        "_schema": schema,
        "_dummies": dummies,
        "_held_out": state.optional_array("held_out", np.int64, n_classes, n_classes),
        "_rows": None,
        "_metrics": measured,
        "_n_rows": n_rows,
        "_sizes": state.array("sample_sizes", np.int64, None).tolist(),
    }
