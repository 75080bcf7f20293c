"""Predicting a Dask DataFrame lazily."""

import datetime
from collections.abc import Callable
from typing import Any

import pandas as pd

from pyrandomforest.data.columns.column import Kind
from pyrandomforest.data.schema import Schema
from pyrandomforest.interop.chunks import ChunkPredictor, without_r_stream
from pyrandomforest.model.base import Model


def restore_types(schema: Schema, rows: pd.DataFrame) -> pd.DataFrame:
    """Parse the text columns that held numbers, booleans, dates or durations at the fit."""
    kinds: dict[str, Kind] = {}
    for variable in schema.predictors:
        kinds |= {each.name: each.kind for each in variable.term_inputs}
        if variable.expression is None:
            kinds[str(variable.name)] = variable.kind
    places, rows = schema.locate(rows, "newdata").places, rows.copy(deep=False)
    for name, kind in kinds.items():
        text = rows.iloc[:, places[name]]
        if kind in _PARSERS and isinstance(text.dtype, pd.StringDtype):
            rows.isetitem(places[name], _parsed(text, _PARSERS[kind]))
    return rows


def _parsed(text: pd.Series, parse: Callable[[str], object]) -> pd.Series:
    """Read what `str` wrote. Other text is left for the schema to refuse."""
    try:
        values = {each: parse(each) for each in text.dropna().unique()}
    except ValueError:
        return text
    return pd.Series([values.get(each) for each in text], text.index, dtype=object)


def _number(text: str) -> float:
    return text == "True" if text in ("True", "False") else float(text)


_PARSERS: dict[Kind, Callable[[str], object]] = {
    "number": _number,
    "logical": _number,
    "date": datetime.datetime.fromisoformat,
    "duration": pd.Timedelta,
}


def _predict_partition(rows: pd.DataFrame, predictor: ChunkPredictor) -> Any:
    with without_r_stream():  # Partitions run in any order.
        result = predictor.predict(restore_types(predictor.model.schema, rows))
    # Counts of votes would be integers in some partitions, and floats where a row has a gap.
    return result if result.ndim == 1 else result.astype(float)


def predict_partitions(model: Model, frame: Any, options: dict[str, Any]) -> Any:
    """Return a lazy Series or DataFrame. A missing column is an error at once."""
    from dask import delayed
    from dask.dataframe.utils import make_meta

    predictor = ChunkPredictor.of(model, options, "Call its .compute() first.")
    no_rows = make_meta(frame)
    meta = predictor.sample(restore_types(model.schema, no_rows))
    if frame.columns.is_unique:  # Naming the columns lets Dask leave the others unread.
        places = model.schema.locate(no_rows, "newdata").places
        frame = frame[frame.columns[sorted(places[name] for name in model.schema.inputs)].tolist()]
    later = delayed(predictor.snapshot(), traverse=False, pure=False)
    meta = meta if meta.ndim == 1 else meta.astype(float)
    return frame.map_partitions(_predict_partition, later, meta=meta)
