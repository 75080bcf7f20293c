"""Undoing Dask's conversion of every column of Python objects to text."""

import datetime
from collections.abc import Callable

import pandas as pd

from pyrandomforest.data.columns.column import Kind
from pyrandomforest.data.schema import Schema


def restore_types(schema: Schema, rows: pd.DataFrame) -> pd.DataFrame:
    """Parse the text columns that held numbers, booleans, dates or durations at the fit."""
    kinds: dict[str, Kind] = {}
    for variable in schema.predictors:
        kinds |= {each.name: each.kind for each in variable.term_inputs}
        if variable.expression is None:
            kinds[str(variable.name)] = variable.kind
    places, rows = schema.locate(rows, "newdata").places, rows.copy(deep=False)
    for name, kind in kinds.items():
        if isinstance((text := rows.iloc[:, places[name]]).dtype, pd.StringDtype):
            rows.isetitem(places[name], _parsed(text, kind))
    return rows


def _parsed(text: pd.Series, kind: Kind) -> pd.Series:
    """Read what `str` wrote. Other text is left for the schema to refuse."""
    parse = _PARSERS.get(kind)
    if parse is None:
        return text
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
