"""Declared storage: a `Record` lists its fields, and one routine writes, checks and reads them.

A length in a shape, or an end of a range, is a number or a sum of named sizes, such as
`"n_classes + 1"`. Sizes are passed to `Record.read`, or come from earlier fields: a whole number
is a size under its field's name, and a length whose name is new takes the first value that it has.

>>> from typing import NamedTuple
>>> class Tally(NamedTuple):
...     n_trees: int
...     votes: np.ndarray
...     weights: np.ndarray | None = None
>>> TALLY = Record(
...     Tally,
...     key="tally",
...     n_trees=Value(int, within=(1, 500), key="ntree"),
...     votes=Array(np.int32, "n_rows", "n_classes", within=(0, "n_trees")),
...     weights=Array(np.float64, "n_rows", within=POSITIVE, default=None),
... )
>>> TALLY.write(state := State(), Tally(3, np.array([[1, 2], [3, 0]])))
>>> state.header, list(state.arrays)
({'tally.ntree': 3}, ['tally.votes'])
>>> TALLY.read(state, n_classes=2).votes.tolist()
[[1, 2], [3, 0]]
>>> TALLY.read(state, n_classes=3)
Traceback (most recent call last):
pyrandomforest.storage.state.InvalidState: tally.votes has the wrong type or shape
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.storage.row_labels import get_index, put_index
from pyrandomforest.storage.state import State, Stored, parsing, require

Size = int | str | None
"""A length: a number, a sum of named sizes, or None for any."""
Range = tuple[float | str, float | str]
"""The least and the greatest value. NaN is in no range."""
Sizes = dict[str, int]

FINITE = (-sys.float_info.max, sys.float_info.max)
NOT_NEGATIVE = (0, sys.float_info.max)
POSITIVE = (math.ulp(0), sys.float_info.max)
COUNT = (0, 2**62)

_REQUIRED: Any = object()


def _evaluate(size: Any, sizes: Sizes) -> Any:
    """Work out a sum such as "n_columns - 1". A number or None is returned as it is."""
    if not isinstance(size, str):
        return size
    terms = size.replace("- ", "+ -").split(" + ")
    return sum(sizes[term] if term.isidentifier() else int(term) for term in terms)


def _expected(size: Size, found: int, sizes: Sizes) -> Any:
    """Return the length that `size` asks for. A new name takes the length that was found."""
    if isinstance(size, str) and size.isidentifier():
        return sizes.setdefault(size, found)
    return _evaluate(size, sizes)


def _evaluate_range(within: Range | None, sizes: Sizes) -> Any:
    return within and (_evaluate(within[0], sizes), _evaluate(within[1], sizes))


def _unchanged(value: Any) -> Any:
    return value


@dataclass(eq=False, kw_only=True)
class Field(ABC):
    """How one attribute of a record is stored. Every kind of field takes these options.

    Args:
        key: Its name in the file, after the record's prefix. By default, the attribute's name.
        default: Its value if the file lacks it. A value that equals this is not written.
        since: The first format version to have it. `default` is then for older files alone.
        dump: Turns the attribute into what is stored.
        load: Turns what was stored, once it is checked, into the attribute.
        sizes: Gives, from the attribute, named sizes for the fields that follow.
    """

    key: str | None = None
    default: Any = _REQUIRED
    since: int | None = None
    dump: Callable[[Any], Any] = _unchanged
    load: Callable[[Any], Any] = _unchanged
    sizes: Callable[[Any], Sizes] | None = None

    @abstractmethod
    def put(self, state: State, key: str, value: Any) -> None:
        """Store a value under its full key."""

    @abstractmethod
    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        """Return the checked value, and add any new sizes to `sizes`."""

    def is_in(self, state: State, key: str) -> bool:
        return key in state

    def is_left_out(self, value: Any) -> bool:
        """Say whether a value is not written, because it is None or equals the default."""
        if value is None or self.default is None or self.default is _REQUIRED or self.since:
            return value is None
        if isinstance(self.default, np.ndarray):
            return np.array_equal(value, self.default)
        return value is self.default or value == self.default

    def takes_default(self, state: State, key: str) -> bool:
        """Say whether the file lacks the field, and is allowed to."""
        if self.default is _REQUIRED or self.is_in(state, key):
            return False
        return self.since is None or state.version < self.since


@dataclass(eq=False)
class Value(Field):
    """A bool, int, float, str, list or dict in the header, perhaps in a range or among choices."""

    kind: type
    within: Range | None = None
    among: Collection[Any] | None = None

    def put(self, state: State, key: str, value: Any) -> None:
        state.header[key] = self.kind(value)

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        value = state.value(key, self.kind)
        if within := _evaluate_range(self.within, sizes):
            require(within[0] <= value <= within[1], f"{key} is out of range")
        if self.among is not None:
            require(value in self.among, f"the {key} is unknown")
        return value


class Json(Field):
    """Anything that JSON holds, which `load` must check."""

    def put(self, state: State, key: str, value: Any) -> None:
        state.put(key, value)

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        require(key in state.header, f"{key} is missing")
        return state.header[key]


@dataclass(eq=False)
class List(Field):
    """A list in the header, whose items all have one type."""

    kind: type
    length: Size = None

    def put(self, state: State, key: str, value: Any) -> None:
        state.put(key, list(map(self.kind, value)))

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        items = state.value(key, list)
        fits = _expected(self.length, len(items), sizes) in (None, len(items))
        require(fits and all(type(item) is self.kind for item in items), f"{key} is not valid")
        return items


class Array(Field):
    """An array of one shape. Given a tuple of types, it keeps whichever of them it has."""

    def __init__(
        self, dtype: Any, *shape: Size, within: Range | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.dtypes = dtype if isinstance(dtype, tuple) else (dtype,)
        self.shape, self.within = shape, within

    def _dtype(self, values: Any) -> Any:
        if len(self.dtypes) > 1 and values.dtype.newbyteorder("=") in self.dtypes:
            return values.dtype.newbyteorder("=")
        return self.dtypes[0]

    def put(self, state: State, key: str, value: Any) -> None:
        state.arrays[key] = np.asarray(value, self._dtype(value), order="C")

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        require(key in state.arrays, f"{key} is missing")
        found = state.arrays[key]
        require(found.ndim == len(self.shape), f"{key} has the wrong type or shape")
        shape = [_expected(*pair, sizes) for pair in zip(self.shape, found.shape, strict=True)]
        within = _evaluate_range(self.within, sizes)
        return state.array(key, self._dtype(found), *shape, within=within)


class Responses(Array):
    """Class codes from 0 to `n_classes - 1` or, where that size is 0, finite numbers."""

    def __init__(self, *shape: Size, **options: Any) -> None:
        super().__init__(np.float64, *shape, within=FINITE, **options)

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        values, n_classes = super().get(state, key, sizes), sizes["n_classes"]
        if n_classes and values.size:
            require(0 <= values.min() <= values.max() < n_classes, f"{key} is out of range")
            require((values == np.floor(values)).all(), f"{key} holds a fraction")
        return values


@dataclass(eq=False)
class Either(Field):
    """An array or, in its place, something in the header, such as the number of a column."""

    array: Array
    other: Field

    def put(self, state: State, key: str, value: Any) -> None:
        (self.array if isinstance(value, np.ndarray) else self.other).put(state, key, value)

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        return (self.other if key in state.header else self.array).get(state, key, sizes)


@dataclass(eq=False)
class Labels(Field):
    """A pandas index, whose length must be known by then."""

    length: Size

    def put(self, state: State, key: str, value: pd.Index) -> None:
        put_index(state, key, value)

    def get(self, state: State, key: str, sizes: Sizes) -> pd.Index:
        return get_index(state, key, _evaluate(self.length, sizes))


@dataclass(eq=False)
class Table(Field):
    """A DataFrame, with its labels and each column's type. Its length is stored as `n_rows`."""

    width: Size

    def is_in(self, state: State, key: str) -> bool:
        return "n_rows" in state

    def put(self, state: State, key: str, value: pd.DataFrame) -> None:
        state.put("n_rows", len(value))
        put_index(state, f"{key}.index", value.index)
        put_index(state, f"{key}.columns", value.columns)
        for place, (_, series) in enumerate(value.items()):
            _put_column(state, f"{key}.{place}", series)

    def get(self, state: State, key: str, sizes: Sizes) -> pd.DataFrame:
        n_rows, width = state.count("n_rows", 1, 2**31), _evaluate(self.width, sizes)
        table = pd.concat([_get_column(state, f"{key}.{j}", n_rows) for j in range(width)], axis=1)
        table = table.set_axis(get_index(state, f"{key}.columns", width), axis=1)
        return table.set_axis(get_index(state, f"{key}.index", n_rows))


def _put_column(state: State, name: str, series: pd.Series) -> None:
    """Store a column as an index, and beside it whatever a stored index loses of its dtype."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        state.put(f"{name}.n_levels", len(series.cat.categories))
        state.put(f"{name}.ordered", bool(series.cat.ordered))
        state.put(f"{name}.codes", series.cat.codes.to_numpy(np.int64))
        put_index(state, f"{name}.levels", series.cat.categories)
    elif isinstance(series.dtype, pd.SparseDtype):
        put_index(state, f"{name}.fill", pd.Index([series.dtype.fill_value], dtype=object))
        _put_column(state, name, series.sparse.to_dense())
    elif series.dtype == np.float16:
        state.put(f"{name}.float16", series.to_numpy())
    else:
        put_index(state, name, pd.Index(series, series.dtype, tupleize_cols=False))


def _get_column(state: State, name: str, n_rows: int) -> pd.Series:
    if f"{name}.codes" in state:
        count = state.count(f"{name}.n_levels", 0, 2**31)
        codes = state.array(f"{name}.codes", np.int64, n_rows, within=(-1, count - 1))
        levels = get_index(state, f"{name}.levels", count)
        with parsing(name, ValueError, TypeError):
            dtype = pd.CategoricalDtype(levels, state.value(f"{name}.ordered", bool))
        series = pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))
    elif f"{name}.float16" in state:
        series = pd.Series(state.array(f"{name}.float16", np.float16, n_rows))
    else:
        values = get_index(state, name, n_rows)
        series = pd.Series(values, dtype=values.dtype)
    if f"{name}.fill" not in state:
        return series
    fill = get_index(state, f"{name}.fill", 1)[0]
    with parsing(name, ValueError, TypeError, OverflowError):
        return series.astype(pd.SparseDtype(series.dtype, fill))


@dataclass(eq=False)
class Part(Field):
    """A whole model of one class, with its own header."""

    kind: type[Stored]

    def put(self, state: State, key: str, value: Stored) -> None:
        state.put_part(key, value._state(state.keep_rows))

    def get(self, state: State, key: str, sizes: Sizes) -> Stored:
        part = state.part(key)
        return self.kind._unpickle(part.header, part.arrays)


def _joined(prefix: str, key: str) -> str:
    return f"{prefix}.{key}" if prefix and key else prefix or key


class Record(Field):
    """The fields of an object or a dict, by attribute name, in the order in which they are read.

    A record can be a field of another, and then shares its sizes. Its `key` is the prefix of its
    fields' keys, and "" gives none. A file has the record if it has the first field.

    Args:
        make: Called with the fields by name, to build what `read` returns. It may check them.
        entries: The fields, and any of the options of `Field`.
    """

    def __init__(self, make: Callable[..., Any] = dict, /, **entries: Any) -> None:
        self.make = make
        self._by_prefix: dict[str, list[tuple[str, str, Field]]] = {}
        self.fields = {name: each for name, each in entries.items() if isinstance(each, Field)}
        super().__init__(**{k: v for k, v in entries.items() if k not in self.fields})

    def write(self, state: State, source: Any = None, /, **values: Any) -> None:
        """Store each field, from `values` if it is there and otherwise from `source`."""
        self._put_fields(state, self.key or "", source, values)

    def read(self, state: State, /, **sizes: int) -> Any:
        """Return what `make` builds from the checked fields, or the default if they are absent."""
        key = self.key or ""
        return self.default if self.takes_default(state, key) else self.get(state, key, sizes)

    def _keyed(self, prefix: str) -> list[tuple[str, str, Field]]:
        """Return each field's name, its full key and itself."""
        if prefix not in self._by_prefix:  # A schema reads one record for each of its columns.
            self._by_prefix[prefix] = [
                (name, _joined(prefix, name if field.key is None else field.key), field)
                for name, field in self.fields.items()
            ]
        return self._by_prefix[prefix]

    def _put_fields(self, state: State, prefix: str, source: Any, values: dict[str, Any]) -> None:
        if isinstance(source, dict):
            values = {name: source.get(name) for name in self.fields} | values
        for name, key, field in self._keyed(prefix):
            value = values[name] if name in values else getattr(source, name)
            assert value is not None or field.default is not _REQUIRED, f"{key} has no value"
            if not field.is_left_out(value):
                field.put(state, key, field.dump(value))

    def put(self, state: State, key: str, value: Any) -> None:
        self._put_fields(state, key, value, {})

    def get(self, state: State, key: str, sizes: Sizes) -> Any:
        found = {}
        for name, own_key, field in self._keyed(key):
            if field.takes_default(state, own_key):
                found[name] = field.default
            else:
                found[name] = field.load(field.get(state, own_key, sizes))
            if field.sizes is not None:
                sizes.update(field.sizes(found[name]))
            elif type(found[name]) is int:
                sizes[name] = found[name]
        return self.make(**found)

    def is_in(self, state: State, key: str) -> bool:
        _, first_key, first = self._keyed(key)[0]
        return first.is_in(state, first_key)


def write_object(record: Record, source: Any) -> dict[str, Any]:
    """Return a record that has no arrays as a JSON object."""
    record.write(state := State(), source)
    return state.header


def read_object(record: Record, stored: Any) -> Any:
    """Read what `write_object` returned. A null is a field that was left out."""
    known = isinstance(stored, dict) and stored.keys() <= record.fields.keys()
    require(known, "a description has unknown fields")
    return record.read(State({key: each for key, each in stored.items() if each is not None}))
