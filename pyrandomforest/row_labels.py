"""Storing a pandas index in a `State`, without pickle."""

import datetime
import decimal
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.state import State, require

_TAGGED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, lambda value: value.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_MOST_NESTING = 4


def _to_json(label: Any) -> Any:
    """Return a label as JSON holds it. One of a type that is not listed becomes its text."""
    if isinstance(label, np.bool_ | np.integer | np.floating):
        return label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, tuple):
        return [_to_json(part) for part in label]
    if label is pd.NA or label is pd.NaT:
        return None
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(label, kind):
            return {tag: write(label)}
    return str(label)


def _from_json(label: Any) -> Any:
    if isinstance(label, list):
        return tuple(map(_from_json, label))
    if isinstance(label, dict):
        ((tag, text),) = label.items()
        return _TAGGED[tag][2](text)
    return label


def _zone(index: pd.DatetimeIndex) -> str | float:
    """Return a time zone's name or, if it has none, its offset in seconds."""
    name = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
    return name or (index.tz.utcoffset(None) or datetime.timedelta()).total_seconds()


def put_index(state: State, name: str, index: pd.Index) -> None:
    about: dict[str, Any] = {"names": _to_json(tuple(index.names))}
    values, inner = f"{name}.values", []
    if isinstance(index, pd.RangeIndex):
        about.update(kind="range", start=index.start, step=index.step)
    elif isinstance(index, pd.MultiIndex):
        about.update(kind="multi")
        nameless = index.set_names([None] * index.nlevels)  # A number is looked up as a name first.
        inner = [nameless.get_level_values(level) for level in range(index.nlevels)]
    elif isinstance(index, pd.CategoricalIndex):
        about.update(kind="categorical", ordered=bool(index.ordered), count=len(index.categories))
        state.put(values, index.codes.astype(np.int64))
        inner = [index.categories]
    elif isinstance(index, pd.IntervalIndex):
        about.update(kind="interval", closed=index.closed)
        inner = [index.left, index.right]
    elif isinstance(index, pd.PeriodIndex):
        about.update(kind="period", freq=index.freqstr)
        state.put(values, index.asi8)
    elif isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        about.update(kind="zoned", zone=_zone(index))
        inner = [index.tz_convert(None)]
    elif isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufmM":
        about.update(kind="array")
        state.put(values, index.to_numpy())
    else:
        about.update(kind="labels", dtype=str(index.dtype), labels=list(map(_to_json, index)))
    state.put(name, about)
    for place, part in enumerate(inner):
        put_index(state, f"{name}.{place}", part)


def _labels(about: dict[str, Any]) -> pd.Index:
    labels = pd.Index(list(map(_from_json, about["labels"])), dtype=object, tupleize_cols=False)
    try:
        return labels.astype(pd.api.types.pandas_dtype(_plain_type(about["dtype"])))
    except (ImportError, NotImplementedError, TypeError):  # An Arrow type, with no pyarrow here.
        return labels


def _plain_type(name: str) -> str:
    """Return an extension type's name, or "object": NumPy's names can ask for any size."""
    known = name in ("str", "string", "boolean") or name.endswith("[pyarrow]")
    return name if known or name.rstrip("123468") in ("Int", "UInt", "Float") else "object"


def get_index(state: State, name: str, length: int) -> pd.Index:
    """Return a stored index, which must have this length."""
    require(name.count(".") <= _MOST_NESTING + 1, "row labels are nested too deeply")
    about, values = state.value(name, dict), f"{name}.values"
    names = _from_json(about["names"])

    def inner(place: int, size: int = length) -> pd.Index:
        return get_index(state, f"{name}.{place}", size)

    match about["kind"]:
        case "range":
            index = pd.RangeIndex(
                about["start"], about["start"] + length * about["step"], about["step"]
            )
        case "multi":
            require(
                all(f"{name}.{p}" in state for p in range(len(names))), "row labels are missing"
            )
            index = pd.MultiIndex.from_arrays([inner(place) for place in range(len(names))])
        case "categorical":
            kind = pd.CategoricalDtype(inner(0, about["count"]), about["ordered"])
            index = pd.Index(
                pd.Categorical.from_codes(state.array(values, np.int64, None), dtype=kind)
            )
        case "interval":
            index = pd.IntervalIndex.from_arrays(inner(0), inner(1), about["closed"])
        case "period":
            index = pd.PeriodIndex.from_ordinals(
                state.array(values, np.int64, None), freq=about["freq"]
            )
        case "zoned":
            zone = about["zone"]
            fixed = not isinstance(zone, str)
            zone = (
                datetime.timezone(datetime.timedelta(seconds=zone))
                if fixed
                else zoneinfo.ZoneInfo(zone)
            )
            index = inner(0).tz_localize("UTC").tz_convert(zone)
        case "array":
            index = pd.Index(state.arrays[values])
        case _:
            index = _labels(about)
    require(len(index) == length, "row labels and rows differ in number")
    return index.set_names(list(names))
