"""Moving lanes to and from memory.

An array of rows holds lanes in each row. Its type says how many, so a kernel is compiled for that
width. Kernels index it as `rows[row, lane]`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from pyrandomforest._util.kernel import INLINED
from pyrandomforest.engine.growers.parallel.lanes import (
    INDEX,
    LanesType,
    emit_greater,
    emit_lesser,
    gathered,
    lanes_for,
    numbered,
    scattered,
    widened,
)

Rows = NDArray[np.void]

_PAIR = ir.VectorType(ir.DoubleType(), 2)
_LONG = ir.IntType(64)


@cache  # Numba knows a record type by its identity.
def _row_type(dtype: type, width: int) -> np.dtype:
    return np.dtype([("lanes", dtype, (width,))])


def rows_of_lanes(n_rows: int, dtype: type, width: int) -> Rows:
    """Allocate rows, aligned so that none straddles two cache lines."""
    row = _row_type(dtype, width)
    room = np.empty((n_rows + 1) * row.itemsize, np.uint8)
    return np.ndarray(n_rows, row, room, -room.__array_interface__["data"][0] % row.itemsize)


def _lanes_in(kind: Any) -> LanesType | None:
    """Return the type of one row, or None if this is no array of rows."""
    if "lanes" not in getattr(getattr(kind, "dtype", None), "fields", ()):
        return None
    field = kind.dtype.typeof("lanes")
    return LanesType(field.dtype, field.shape[0])


def _row_of(kind: types.Type) -> LanesType:
    lanes = _lanes_in(kind)
    assert lanes is not None, kind
    return lanes


def _address(context: Any, builder: Any, kind: types.Array, array: Any, index: Any, to: Any) -> Any:
    """Point to the `index`-th value of type `to`, within bounds if Numba is checking them."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        size = builder.mul(view.nitems, view.itemsize)
        count = builder.udiv(size, size.type(context.get_abi_sizeof(to)))
        cgutils.do_boundscheck(context, builder, index, count)
    return builder.gep(builder.bitcast(view.data, to.as_pointer()), [index])


def _row_address(context: Any, builder: Any, kind: types.Array, rows: Any, row: Any) -> Any:
    return _address(context, builder, kind, rows, row, context.get_value_type(_row_of(kind)))


def _lane_address(context: Any, builder: Any, kind: Any, rows: Any, row: Any, lane: Any) -> Any:
    start = _row_address(context, builder, kind, rows, row)
    return builder.gep(builder.bitcast(start, start.type.pointee.element.as_pointer()), [lane])


@intrinsic
def n_lanes_of(_: Any, rows: Any) -> Any:
    """Return the width of some rows, which is a constant."""
    return types.int64(rows), lambda *_: _LONG(_row_of(rows).width)


@intrinsic
def lane_numbers(_: Any, rows: Any) -> Any:
    """Return 0, 1, 2 and so on, in as many lanes as some rows have."""
    width = _row_of(rows).width
    return LanesType(types.int64, width)(rows), lambda *_: numbered(width)


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """Return a row."""
    return _row_of(rows)(rows, types.int64), lambda context, builder, _, values: builder.load(
        _row_address(context, builder, rows, *values), align=8
    )


@intrinsic
def store(_: Any, rows: Any, row: Any, lanes: Any) -> Any:
    """Set a row to some lanes, or to a scalar."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = widened(context, builder, values[2], lanes, _row_of(rows))
        builder.store(vector, _row_address(context, builder, rows, *values[:2]), align=8)

    return types.none(rows, types.int64, lanes), lower


@intrinsic
def _lane_at(_: Any, rows: Any, row: Any, lane: Any) -> Any:
    signature = _row_of(rows).dtype(rows, types.int64, types.int64)
    return signature, lambda context, builder, _, values: builder.load(
        _lane_address(context, builder, rows, *values)
    )


@intrinsic
def _set_lane(_: Any, rows: Any, row: Any, lane: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _lane_address(context, builder, rows, *values[:3]))

    return types.none(rows, types.int64, types.int64, _row_of(rows).dtype), lower


@overload(operator.getitem, jit_options=INLINED, strict=False)
def _getitem(rows: Any, at: Any) -> Any:
    if _lanes_in(rows) and isinstance(at, types.containers.BaseTuple):
        return lambda rows, at: _lane_at(rows, at[0], at[1])
    return None


@overload(operator.setitem, jit_options=INLINED, strict=False)
def _setitem(rows: Any, at: Any, value: Any) -> Any:
    if _lanes_in(rows) and isinstance(at, types.containers.BaseTuple):
        return lambda rows, at, value: _set_lane(rows, at[0], at[1], value)
    return None


def _addresses(context: Any, builder: Any, kind: types.Array, array: Any, index: Any) -> list[Any]:
    """Point to each lane's element of a flat array, or to its own lane of its row."""
    places = scattered(builder, index)
    if _lanes_in(kind):
        return [
            _lane_address(context, builder, kind, array, row, INDEX(lane))
            for lane, row in enumerate(places)
        ]
    element = context.get_data_type(kind.dtype)
    return [_address(context, builder, kind, array, place, element) for place in places]


@intrinsic
def pick(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` in each lane, or `array[index, lane]` from rows."""
    dtype = (_lanes_in(array) or array).dtype
    lanes = lanes_for(dtype, index)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = map(builder.load, _addresses(context, builder, array, *values))
        return gathered(builder, [context.cast(builder, v, dtype, lanes.dtype) for v in found])

    return lanes(array, index), lower


@intrinsic
def put(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Set what `pick` would return."""
    dtype = (_lanes_in(array) or array).dtype

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        addresses = _addresses(context, builder, array, *values[:2])
        for value, address in zip(scattered(builder, values[2]), addresses, strict=True):
            builder.store(context.cast(builder, value, lanes.dtype, dtype), address)

    return types.none(array, index, lanes), lower


def _two_floats(like: LanesType) -> Any:
    return types.containers.UniTuple(LanesType(types.float64, like.width), 2)


def _unzipped(context: Any, builder: Any, kind: types.Type, addresses: list[Any]) -> Any:
    """Load a pair for each lane, as lanes of their first numbers and lanes of their second."""
    pairs = [builder.load(address, align=8) for address in addresses]
    halves = [[builder.extract_element(pair, INDEX(k)) for pair in pairs] for k in (0, 1)]
    return context.make_tuple(builder, kind, [gathered(builder, half) for half in halves])


@intrinsic
def pick_pairs(_: Any, pairs: Any, keys: Any, row: Any) -> Any:
    """Return the pairs, of an array `(n, 2)`, that the low 32 bits of a row of keys point to."""
    result = _two_floats(_row_of(keys))

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        addresses, (array, rows, at) = [], values
        for lane in range(result.dtype.width):
            key = builder.load(_lane_address(context, builder, keys, rows, at, INDEX(lane)))
            index = builder.and_(key, key.type(2**32 - 1))
            addresses.append(_address(context, builder, pairs, array, index, _PAIR))
        return _unzipped(context, builder, result, addresses)

    return result(pairs, keys, types.int64), lower


def _run_address(context: Any, builder: Any, kind: Any, array: Any, first: Any, n: int) -> Any:
    """Point to `n` pairs in a run. Only the first has to be within bounds."""
    start = _address(context, builder, kind, array, first, _PAIR)
    return builder.bitcast(start, ir.VectorType(_PAIR.element, 2 * n).as_pointer())


def _shuffled(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INDEX, len(order)), [*order]))


@intrinsic
def load_pairs(_: Any, array: Any, first: Any, like: Any) -> Any:
    """Read a pair of 16 bytes for each lane of `like`, from the `first` pair of any array on."""
    result, width = _two_floats(like), like.width

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _run_address(context, builder, array, values[0], values[1], width)
        run = builder.load(address, align=8)
        halves = [_shuffled(builder, run, run, range(k, 2 * width, 2)) for k in (0, 1)]
        return context.make_tuple(builder, result, halves)

    return result(array, types.int64, like), lower


@intrinsic
def store_pairs(_: Any, array: Any, first: Any, a: Any, b: Any) -> Any:
    """Set what `load_pairs` would return."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        order = [lane + k * a.width for lane in range(a.width) for k in (0, 1)]
        address = _run_address(context, builder, array, values[0], values[1], a.width)
        builder.store(_shuffled(builder, values[2], values[3], order), address, align=8)

    return types.none(array, types.int64, a, b), lower


@intrinsic
def copy_pair(_: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
    """Set the i-th 16 bytes of one array from the j-th of another."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        to = _address(context, builder, target, values[0], values[1], _PAIR)
        origin = _address(context, builder, source, values[2], values[3], _PAIR)
        builder.store(builder.load(origin, align=8), to, align=8)

    return types.none(target, types.int64, source, types.int64), lower


@intrinsic
def add_at(_: Any, array: Any, place: Any, amounts: Any) -> Any:
    """Add a tuple of floats to as many neighbours in an array, from its `place`-th float on."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = gathered(builder, cgutils.unpack_tuple(builder, values[2]))
        start = _address(context, builder, array, values[0], values[1], _PAIR.element)
        address = builder.bitcast(start, vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), vector), address, align=8)

    return types.none(array, types.int64, amounts), lower


@intrinsic
def word_at(_: Any, data: Any, offset: Any) -> Any:
    """Return the 32 bits that start at a byte, or at each lane's byte."""
    has_lanes = isinstance(offset, LanesType)

    def read(context: Any, builder: Any, array: Any, byte: Any) -> Any:
        address = _address(context, builder, data, array, byte, ir.IntType(8))
        word = builder.load(builder.bitcast(address, INDEX.as_pointer()), align=1)
        return builder.zext(word, _LONG)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if not has_lanes:
            return read(context, builder, *values)
        offsets = scattered(builder, values[1])
        return gathered(builder, [read(context, builder, values[0], byte) for byte in offsets])

    kind = offset if has_lanes else types.int64
    return kind(data, kind), lower


def network(pairs: Sequence[tuple[int, int]]) -> Callable[..., None]:
    """Make a sorting network, `function(rows, first)`, that orders these pairs of rows.

    Rows count from `first`, and stay in registers from the first pair to the last.
    """

    def typer(_: Any, array: Any, first: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
            offsets = range(max(map(max, pairs)) + 1)
            places = [builder.add(values[1], values[1].type(offset)) for offset in offsets]
            addresses = [_row_address(context, builder, array, values[0], at) for at in places]
            rows = [builder.load(address, align=8) for address in addresses]
            for low, high in pairs:
                both = rows[low], rows[high]
                rows[low], rows[high] = emit_lesser(builder, *both), emit_greater(builder, *both)
            for row, address in zip(rows, addresses, strict=True):
                builder.store(row, address, align=8)

        return types.none(array, types.int64), lower

    return intrinsic(typer)
