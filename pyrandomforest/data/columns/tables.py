"""Reading any library's tables and vectors as pandas objects, and matching rows and columns."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data.columns.column import Column, as_categorical, as_factor, read_column
from pyrandomforest.data.columns.labels import Label, as_label

_CELLS_AT_ONCE, _CELLS_IN_CACHE = 2**20, 2**14
_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_RESERVED |= {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
_RESERVED |= {f"NA_{kind}_" for kind in ("integer", "real", "character", "complex")}
_BLANK_HEADER = re.compile(r"Unnamed: \d+")  # As pandas reads one.


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """Return any table as a DataFrame, which may share the caller's memory.

    A vector is one column, and a dict of single values is one row.
    """
    if isinstance(data, pd.DataFrame):
        return data
    data = _unwrap(data, argument)
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    if isinstance(data, list | tuple) and len(data) and is_list_like(data[0]):
        return _from_rows(data, argument)
    if isinstance(data, np.ndarray) and (data.ndim == 2 or data.dtype.names):
        return pd.DataFrame(data, copy=False)
    if not is_list_like(data) or getattr(data, "ndim", 1) != 1:
        raise TypeError(
            f"{argument} must be a table (a DataFrame, a 2-D array or a dict of columns), not "
            f"{_describe(data)}." + (" Read files with pandas." if isinstance(data, str) else "")
        )
    return as_series(data, argument).to_frame()


def as_series(values: Any, argument: str) -> pd.Series:
    """Return any vector, or a table of one column, as a Series."""
    if isinstance(values, pd.Series):
        return values
    values = _unwrap(values, argument)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = pd.DataFrame(values, copy=False)
    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 1:
            raise ValueError(f"{argument} must be one column, but it has {values.shape[1]:,}.")
        return values.iloc[:, 0]
    unordered = isinstance(values, Mapping | Set)
    if unordered or not is_list_like(values) or getattr(values, "ndim", 1) != 1:
        raise TypeError(
            f"{argument} must be a Series, an array or a list, not {_describe(values)}."
        )
    if isinstance(values, list | tuple) and any(type(value) is int for value in values[:100]):
        return pd.Series(values, dtype=object)  # Beside None, pandas would round large integers.
    return pd.Series(values, copy=False)


def table_width(values: Any) -> int:
    """Return the number of columns of a table or 2-D array, and 0 for anything else."""
    shape: Any = getattr(values, "shape", ())
    return shape[1] if len(shape) == 2 else 0


def _describe(value: object) -> str:
    shape = getattr(value, "shape", ())
    return f"an array of shape {shape}" if shape else f"{value!r:.60}"


def _unwrap(data: Any, argument: str) -> Any:
    """Turn other libraries' containers into those of pandas or NumPy."""
    library = type(data).__module__.partition(".")[0]
    if library in ("builtins", "pandas"):
        return data
    for method in ("collect", "compute"):
        if hasattr(type(data), method) and library != "xarray":
            raise TypeError(f"{argument} is not in memory yet. Call its .{method}() first.")
    if library == "polars" and hasattr(data, "get_columns"):
        return pd.DataFrame({each.name: _from_polars(each) for each in data.get_columns()})
    if library == "polars" and hasattr(data, "to_numpy"):
        return pd.Series(_from_polars(data), name=data.name or None)
    if library == "pyarrow" and hasattr(data, "schema") and hasattr(data, "to_pandas"):
        return _from_arrow(data)
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if hasattr(data, "toarray"):
        require_memory(
            16 * math.prod(data.shape), f"A dense copy of {argument}", "Use fewer columns."
        )
        return data.toarray()
    if not hasattr(data, "__array__") or isinstance(data, pd.Series | np.generic):
        return data
    array = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    if array.dtype.names:
        return _from_mapping({name: array[name].ravel() for name in array.dtype.names}, argument)
    if isinstance(array, np.ma.MaskedArray) and array.dtype.kind not in "fmM":
        return np.where(np.ma.getmaskarray(array), np.nan, array.data.astype(object))
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_arrow(table: Any) -> pd.DataFrame:
    """Convert an Arrow table. A column that polars wrote means what it meant in polars."""
    import pyarrow as pa

    fields = [  # polars numbers its labels without a sign, which older pyarrow cannot convert.
        field.with_type(pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered))
        if pa.types.is_dictionary(field.type)
        else field
        for field in table.schema
    ]
    frame = table.cast(pa.schema(fields, table.schema.metadata)).to_pandas()
    for field in table.schema:
        marks = b" ".join(field.metadata or ())
        if b"_PL_ENUM" in marks:
            frame[field.name] = frame[field.name].cat.as_unordered()
        elif b"_PL_CATEGORICAL" in marks:
            frame[field.name] = _sorted_categories(frame[field.name], field.name)
    return frame


def _sorted_categories(values: Any, name: str) -> pd.Categorical:
    """Sort the labels of a polars Categorical, which has no order of its own."""
    return as_categorical(as_factor(read_column(pd.Series(values, dtype=object), name)))


def _from_polars(series: Any) -> Any:
    """Convert without pyarrow, which polars does not require."""
    kind = type(series.dtype).__name__
    if kind == "Enum":
        return pd.Categorical(series.to_numpy(), series.dtype.categories.to_list())
    if kind == "Categorical":
        return _sorted_categories(series.to_numpy(), series.name)
    if kind == "Datetime" and series.dtype.time_zone:
        return pd.to_datetime(series.to_numpy(), utc=True).tz_convert(series.dtype.time_zone)
    beyond_numpy = kind in ("Int128", "UInt128") or series.dtype.is_nested()
    if beyond_numpy or (series.dtype.is_integer() and series.null_count()):
        return pd.Series(series.to_list(), dtype=object)
    return series.to_numpy()


def _from_mapping(data: Mapping[Any, Any], argument: str) -> pd.DataFrame:
    if not any(map(is_list_like, data.values())):
        return pd.DataFrame([list(data.values())], columns=list(data), dtype=object)
    vectors = {
        name: pd.Series(values) if isinstance(values, Mapping) else values
        for name, values in data.items()
        if is_list_like(values)
    }
    index = next((v.index for v in vectors.values() if has_index(v)), None)
    columns, rows = dict(data), None if index is None else len(index)
    for name, values in vectors.items():
        what = f"Column {name!r} of {argument}"
        if not (type(values) is np.ndarray and values.ndim == 1 and values.dtype == np.float64):
            values = as_series(values, what)
        rows = len(values) if rows is None else rows
        if len(values) != rows:
            raise ValueError(f"{what} has {len(values):,} values, but another has {rows:,}.")
        if isinstance(values, pd.Series):
            values = align(values, index if has_index(vectors[name]) else None, what)
            values = values.reset_index(drop=True)
        columns[name] = values
    frame = pd.DataFrame(columns, copy=False)
    return frame if index is None else frame.set_axis(index)


def _from_rows(rows: Sequence[Any], argument: str) -> pd.DataFrame:
    if not all(map(is_list_like, rows)):
        raise ValueError(f"{argument} mixes rows and single values.")
    if not isinstance(rows[0], Mapping | pd.Series) and len(set(map(len, rows))) > 1:
        raise ValueError(f"The rows of {argument} differ in length.")
    return pd.DataFrame(list(rows))


def has_index(data: object) -> bool:
    """Say whether this is a Series or DataFrame, whose index labels its rows."""
    return isinstance(data, pd.Series | pd.DataFrame)


def has_row_labels(table: object) -> bool:
    """Tell whether a table's rows have labels of the user's, as a dict of Series has."""
    return has_index(table) or (isinstance(table, Mapping) and any(map(has_index, table.values())))


def align(series: pd.Series, index: pd.Index | None, what: str) -> pd.Series:
    """Put a Series in the order of the rows, or refuse if label and position disagree.

    The index 0, 1, 2 ... may be real labels, or only what pandas gave values that had none.
    """
    if index is None or len(series) != len(index) or series.index.equals(index):
        return series
    unlabelled = any(each.equals(pd.RangeIndex(len(index))) for each in (index, series.index))
    same_labels = False
    if index.is_unique and series.index.is_unique and index.nlevels == series.index.nlevels:
        places = series.index.get_indexer(index)
        same_labels = bool((places >= 0).all())
    if same_labels and not unlabelled:
        return series.iloc[places]
    if unlabelled and not same_labels:
        return series
    if same_labels:
        raise ValueError(
            f"{what} has the data's row labels in another order. Use .loc[data.index] to pair "
            "the rows by label, or .to_numpy() to pair them by position."
        )
    raise ValueError(
        f"{what} has other row labels than the data, so they may be other rows. "
        "Use .to_numpy() to pair the rows by position."
    )


def labels_conflict(first: pd.Index, second: pd.Index) -> bool:
    """Say whether two indexes show that pairing their rows by position would be wrong."""
    if len(first) != len(second) or first.equals(second):
        return False
    default = pd.RangeIndex(len(first))
    if not first.equals(default) and not second.equals(default):
        return True
    return first.nlevels == second.nlevels and first.is_unique and bool(first.isin(second).all())


def read_vector(values: Any, what: str, index: pd.Index | None = None) -> Column:
    """Read a vector as a `Column`. A Series is first aligned with `index`."""
    series = as_series(values, what)
    return read_column(align(series, index, what) if has_index(values) else series, what)


def column_names(frame: pd.DataFrame) -> list[Label]:
    """Return plain names. The parts of a MultiIndex are joined by dots."""
    names = frame.columns.tolist()
    return [name if type(name) in (str, int) else as_label(name) for name in names]


def column_places(names: Sequence[Label]) -> dict[str, int]:
    """Map each name, as text, to its position; to -1 if it is repeated."""
    places: dict[str, int] = {}
    for place, name in enumerate(map(str, names)):
        places[name] = -1 if name in places else place
    return places


def duplicate_error(names: str, argument: str) -> ValueError:
    return ValueError(f"{argument} has a duplicated column name: {names}. Rename or drop one.")


def plain_numbers(frame: pd.DataFrame) -> list[str]:
    """Return NumPy's kind (b, i, u or f) for each column that `copy_numbers` takes, else ""."""
    return [
        dtype.kind if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else ""
        for dtype in frame.dtypes.tolist()
    ]


def copy_numbers(
    frame: pd.DataFrame, places: Mapping[int, int], x: Floats, rows: Longs | None = None
) -> None:
    """Copy column `places[j]` of the frame to `x[j]`, many at once but with small temporaries."""
    targets, sources = list(places), list(places.values())
    step = max(1, _CELLS_AT_ONCE // max(1, len(frame)))
    for start in range(0, len(targets), step):
        chosen = _as_slice(sources[start : start + step])
        whole = isinstance(chosen, slice) and chosen == slice(0, frame.shape[1])
        block = (frame if whole else frame.iloc[:, chosen]).to_numpy(x.dtype).T
        x[_as_slice(targets[start : start + step])] = block if rows is None else block[:, rows]


def transposed(matrix: Any, argument: str) -> Floats:
    """Copy an array or a SciPy matrix of numbers to a float64 array, `(n_columns, n_rows)`."""
    if not isinstance(matrix, np.ndarray):
        matrix = _unwrap(matrix.T.tocsr(), argument)
        return np.ascontiguousarray(matrix, np.float64)
    x, step = np.empty(matrix.shape[::-1]), max(64, _CELLS_IN_CACHE // matrix.shape[1])
    for start in range(0, len(matrix), step):
        x[:, start : start + step] = matrix[start : start + step].T
    return x


def _as_slice(places: list[int]) -> slice | list[int]:
    run = places == list(range(places[0], places[0] + len(places)))
    return slice(places[0], places[-1] + 1) if run else places


def make_name(text: str) -> str:
    """Return R's `make.names(text)` in a UTF-8 locale.

    >>> [make_name(text) for text in ("wind speed", "2nd", "in")]
    ['wind.speed', 'X2nd', 'in.']
    """

    def is_kept(letter: str) -> bool:
        category = unicodedata.category(letter)
        return letter in "._" or category[0] == "L" or category in ("Nd", "Nl")

    if not (text[:1].isalpha() or (text[:1] == "." and not text[1:2].isdecimal())):
        text = "X" + text
    name = "".join(letter if is_kept(letter) else "." for letter in text)
    return name + "." * (name in _RESERVED)


def r_name_places(names: Sequence[object], wanted: Collection[str]) -> dict[str, int]:
    """Return the position of each wanted name that is R's `make.names` of a column's name.

    A name that two columns would get is not found, nor is one whose column is wanted as it is.
    """
    made = {
        place: make_name("" if _BLANK_HEADER.fullmatch(name) else name)
        for place, name in enumerate(names)
        if isinstance(name, str)
    }
    counts = Counter(made.values())
    needed = set(wanted)
    return {
        name: place
        for place, name in made.items()
        if counts[name] == 1 and name in needed and names[place] not in needed
    }
