"""Storing a pandas index in a `State`, without pickle."""

import datetime
import decimal
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.storage.state import State, parsing, require

_TAGGED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "timestamp": (datetime.datetime, lambda value: value.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda value: str(pd.Timedelta(value)), pd.Timedelta),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_ARROW_TIMES = ("timestamp", "duration")
_EXTENSION_TYPES = ("str", "string", "string[python]", "boolean")
_MAX_NESTING = 12
_PANDAS_REFUSALS = (ValueError, TypeError, OverflowError)


def label_to_json(label: Any) -> Any:
    """Return a label as JSON holds it. One of a type that is not listed becomes its text."""
    if isinstance(label, np.generic) and label.dtype.kind in "biuf":
        return label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, tuple):
        return [label_to_json(part) for part in label]
    if label is pd.NA or label is pd.NaT:
        return None
    for tag, (kind, write, _) in _TAGGED.items():
        if isinstance(label, kind):
            return {tag: write(label)}
    return str(label)


def label_from_json(label: Any) -> Any:
    if isinstance(label, list):
        return tuple(map(label_from_json, label))
    if not isinstance(label, dict):
        return label
    require(len(label) == 1 and label.keys() <= _TAGGED.keys(), "a label has an unknown type")
    ((tag, text),) = label.items()
    require(isinstance(text, str), "a label is not text")
    with suppress(ValueError, ArithmeticError):  # A time can lie outside what pandas parses.
        return _TAGGED[tag][2](text)
    return text


def _zone(index: pd.DatetimeIndex) -> str | float:
    """Return a time zone's name or, if it has none, its offset in seconds."""
    name = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
    return name or (index.tz.utcoffset(None) or datetime.timedelta()).total_seconds()


def _dtype_name(dtype: Any) -> str:
    """Return a name from which pandas makes this very type, which for text `str` does not."""
    name = str(dtype)
    if name == "string":
        return f"string[{dtype.storage}]"
    return "utf8[pyarrow]" if name == "string[pyarrow]" else name


def put_index(state: State, name: str, index: pd.Index) -> None:
    about: dict[str, Any] = {"names": label_to_json(tuple(index.names))}
    values, inner = f"{name}.values", []
    if isinstance(index, pd.RangeIndex):
        about.update(kind="range", start=index.start, step=index.step)
    elif isinstance(index, pd.MultiIndex):
        about.update(kind="multi")
        nameless = index.set_names([None] * index.nlevels)  # A number is looked up as a name first.
        inner = [nameless.get_level_values(level) for level in range(index.nlevels)]
    elif isinstance(index, pd.CategoricalIndex):
        index = index.remove_unused_categories()  # They are the labels of rows never passed.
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
    elif isinstance(index.dtype, pd.ArrowDtype) and str(index.dtype).startswith(_ARROW_TIMES):
        about.update(kind="cast", dtype=str(index.dtype))
        inner = [pd.Index(index.array.__arrow_array__().to_pandas())]
    elif isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufmM":
        about.update(kind="array")
        state.put(values, index.to_numpy())
    else:
        labels = list(map(label_to_json, index))
        about.update(kind="labels", dtype=_dtype_name(index.dtype), labels=labels)
    state.put(name, about)
    for place, part in enumerate(inner):
        put_index(state, f"{name}.{place}", part)


def _cast(index: pd.Index, dtype_name: str) -> pd.Index:
    """Give labels back their extension type. They stay as they are if this pandas cannot."""
    # Any other name could ask NumPy for any size.
    known = dtype_name in _EXTENSION_TYPES or dtype_name.endswith("[pyarrow]")
    if known or dtype_name.rstrip("123468") in ("Int", "UInt", "Float"):
        with suppress(ImportError, NotImplementedError, *_PANDAS_REFUSALS):
            dtype = pd.api.types.pandas_dtype(dtype_name)
            if not isinstance(dtype, np.dtype):  # In pandas 2, "str" would turn None into "None".
                return index.astype(dtype)
    return index


def _categorical(codes: np.ndarray, categories: pd.Index, ordered: bool) -> pd.Index:
    if categories.is_unique:
        return pd.Index(pd.Categorical.from_codes(codes, categories, ordered))
    # Objects that were stored as their text can share it.
    return pd.Index(categories.array.take(codes, allow_fill=True), tupleize_cols=False)


def _zoned(times: pd.Index, zone: Any) -> pd.Index:
    require(isinstance(times, pd.DatetimeIndex), "row labels with a time zone are not times")
    if not isinstance(zone, str):
        offset = datetime.timezone(datetime.timedelta(seconds=zone))
        return times.tz_localize("UTC").tz_convert(offset)
    known = None
    with suppress(zoneinfo.ZoneInfoNotFoundError, OSError):
        known = zoneinfo.ZoneInfo(zone)
    require(known, f"the time zone {zone!r:.60} is unknown here. Install or upgrade tzdata")
    return times.tz_localize("UTC").tz_convert(zone)  # By name, so pandas picks its own class.


def _unnamed_index(state: State, name: str, length: int) -> pd.Index:
    """Read and check the parts of an index, and join them."""
    about, values = State(state.value(name, dict)), f"{name}.values"

    def inner(place: int, size: int = length) -> pd.Index:
        return get_index(state, f"{name}.{place}", size)

    match about.value("kind", str):
        case "range":
            start, step = about.value("start", int), about.value("step", int)
            return pd.RangeIndex(start, start + length * step, step)
        case "multi":
            levels = [inner(place) for place in range(len(about.value("names", list)))]
            return pd.MultiIndex.from_arrays(levels)
        case "categorical":
            count = about.count("count", 0, 2**62)
            codes = state.array(values, np.int64, None, within=(-1, count - 1))
            return _categorical(codes, inner(0, count), about.value("ordered", bool))
        case "interval":
            closed = about.value("closed", str)
            return pd.IntervalIndex.from_arrays(inner(0), inner(1), closed)
        case "period":
            ordinals = state.array(values, np.int64, None)
            return pd.PeriodIndex.from_ordinals(ordinals, freq=about.value("freq", str))
        case "zoned":
            return _zoned(inner(0), about.header.get("zone"))
        case "cast":
            return _cast(inner(0), about.value("dtype", str))
        case "array":
            require(values in state.arrays, f"{values} is missing")
            dtype = state.arrays[values].dtype.newbyteorder("=")
            require(dtype != np.float16, f"{values} has the wrong type or shape")
            return pd.Index(state.array(values, dtype, None))
    labels = list(map(label_from_json, about.value("labels", list)))
    objects = pd.Index(labels, dtype=object, tupleize_cols=False)
    return _cast(objects, about.value("dtype", str))


def get_index(state: State, name: str, length: int) -> pd.Index:
    """Return a stored index, which must have this length."""
    require(name.count(".") <= _MAX_NESTING, "row labels are nested too deeply")
    with parsing(name, *_PANDAS_REFUSALS):
        index = _unnamed_index(state, name, length)
    require(len(index) == length, "row labels and rows differ in number")
    names = label_from_json(State(state.header[name]).value("names", list))
    require(len(names) == index.nlevels, "row labels and their names differ in number")
    return index.set_names(list(names))


def setting_to_json(value: Any) -> Any:
    """Return an argument as JSON. It is one value, a value for each class, or values by label."""
    if isinstance(value, Mapping | pd.Series):
        return {"by_label": label_to_json(tuple(value.items()))}
    if np.ndim(value):
        return label_to_json(tuple(value))
    return label_to_json(value.item() if isinstance(value, np.ndarray) else value)


def setting_from_json(stored: Any) -> Any:
    if isinstance(stored, dict) and "by_label" in stored:
        pairs = State(stored).value("by_label", list)
        paired = all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
        require(paired, "a parameter's labels and values are not in pairs")
        return dict(label_from_json(pairs))
    value = label_from_json(stored)
    return list(value) if isinstance(value, tuple) else value
