"""The fields of a `train` fit as a `State`, and back. The training predictors are left out."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.companions.caret.control import Control, trainControl
from pyrandomforest.companions.caret.dummies import Dummies
from pyrandomforest.data import Schema
from pyrandomforest.forest import RandomForest
from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, require

_TABLES = ("results", "bestTune", "resample", "pred")
_FOREST = "finalModel"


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
    return pd.Series(np.array(kind)[state.array(name, np.int64, n_rows, within=(0, len(kind) - 1))])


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


def _put_control(state: State, control: Control) -> None:
    state.put("control", vars(control) | {"index": control.index and list(control.index)})
    if control.index is not None:
        state.put("control.sizes", np.array(list(map(len, control.index.values())), np.int64))
        state.put("control.rows", np.concatenate(list(control.index.values()), dtype=np.int64))


def _read_control(state: State, n_rows: int) -> Control:
    settings = dict(state.value("control", dict))
    require(settings.keys() == vars(trainControl()).keys(), "control has missing or unknown fields")
    if (names := settings["index"]) is not None:
        require(isinstance(names, list), "control.index is not a list")
        rows = state.array("control.rows", np.int64, None, within=(0, n_rows - 1))
        sizes = state.array("control.sizes", np.int64, len(names), within=(1, len(rows)))
        require(sizes.sum() == len(rows), "control.sizes does not match control.rows")
        parts = np.split(rows, np.cumsum(sizes)[:-1])
        settings["index"] = dict(zip(map(str, names), parts, strict=True))
    if settings["method"] != "repeatedcv":
        settings["repeats"] = None
    return trainControl(**settings)


def _read_dummies(state: State, schema: Schema) -> Dummies:
    """The contrasts are stored, since the trees split on their very bits."""
    codings = [
        state.array(f"dummies.{place}", np.float64, len(variable.levels), None, within=(-1, 1))
        if variable.levels
        else None
        for place, variable in enumerate(schema.predictors)
    ]
    names = state.value("dummies", list)
    width = sum(1 if table is None else table.shape[1] for table in codings)
    require(len(names) == width, "dummies does not match the predictors")
    return Dummies(list(map(str, names)), codings)


def write_train(fields: dict[str, Any], state: State) -> None:
    for name in ("call", "metric", "maximize"):
        state.put(name, fields[name])
    state.put("schema", fields["_schema"].to_json())
    state.put("held_out", fields["_held_out"])
    _put_control(state, fields["control"])
    for name in _TABLES:
        if fields[name] is not None:
            _put_table(state, name, fields[name], fields["_schema"])
    if (dummies := fields["_dummies"]) is not None:
        state.put("dummies", dummies.names)
        for place, table in enumerate(dummies.codings):
            state.put(f"dummies.{place}", table)
    forest = fields[_FOREST]._state()
    if fields.get("_strata_are_predictor"):  # Only `grow` needs the settings that hold them.
        for part in (forest.header, forest.arrays):
            for name in [name for name in part if name.startswith("recipe.")]:
                del part[name]
    state.put(_FOREST, forest.header)
    for name, values in forest.arrays.items():
        state.put(f"{_FOREST}.{name}", values)


def _read_forest(state: State) -> RandomForest:
    prefix = f"{_FOREST}."
    arrays = {k.removeprefix(prefix): v for k, v in state.arrays.items() if k.startswith(prefix)}
    return RandomForest._unpickle(state.value(_FOREST, dict), arrays)


def read_train(state: State) -> dict[str, Any]:
    """Return the fields of a `Train`, checking every shape and index."""
    schema, forest = Schema.from_json(state.value("schema", dict)), _read_forest(state)
    if forest.y is None or schema.response is None:
        raise ValueError("the training response is missing")
    n_classes = len(schema.classes)
    require(n_classes == len(forest.classes or ()), "the forest has other classes")
    tables = {
        name: _read_table(state, name, schema) if name in state or name in _TABLES[:2] else None
        for name in _TABLES
    }
    return tables | {
        "call": state.value("call", str),
        "metric": state.value("metric", str),
        "maximize": state.value("maximize", bool),
        "control": _read_control(state, len(forest.y)),
        _FOREST: forest,
        "_schema": schema,
        "_dummies": None if schema.formula is None else _read_dummies(state, schema),
        "_held_out": state.optional_array("held_out", np.int64, n_classes, n_classes),
        "_rows": None,
    }
