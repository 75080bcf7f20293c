"""Lanes: four or eight 64-bit numbers that a kernel works on at once, with ordinary operators.

The search gives each lane a candidate column, so sorting and scoring need no branch that depends
on the data. Lanes compile to LLVM's portable vectors, which take one register on a CPU that is wide
enough and several on any other. Either way they round exactly as scalars would.

In memory, an array of `Rows` holds lanes in each row. Its type says how many, so a kernel is
compiled for that width. Kernels index it as `rows[row, lane]`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

from pyrandomforest._util.kernel import INLINED

NARROW, WIDE = 4, 8

Lanes = Any
"""Lanes of int64, float64 or bool. They exist only inside kernels."""

_INDEX = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _lanes_for(*kinds: types.Type) -> LanesType:
    """Return the lanes that can hold all of these scalars, lanes or arrays' elements."""
    (width,) = {kind.width for kind in kinds if isinstance(kind, LanesType)}
    elements = [getattr(kind, "dtype", kind) for kind in kinds]
    if any(isinstance(element, types.Float) for element in elements):
        return LanesType(types.float64, width)
    are_bools = all(isinstance(element, types.Boolean) for element in elements)
    return LanesType(types.boolean if are_bools else types.int64, width)


def _gathered(builder: Any, scalars: Sequence[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INDEX(lane))
    return vector


def _scattered(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, _INDEX(lane)) for lane in range(vector.type.count)]


def _widened(context: Any, builder: Any, value: Any, kind: types.Type, lanes: LanesType) -> Any:
    """Copy a scalar to every lane, and leave lanes as they are."""
    if kind == lanes:
        return value
    return _gathered(builder, [context.cast(builder, value, kind, lanes.dtype)] * lanes.width)


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    whole = isinstance(a.type.element, ir.IntType)
    return (builder.icmp_signed if whole else builder.fcmp_ordered)(symbol, a, b)


def _define(function: Callable[..., Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach Numba a function of two lanes, or of lanes and a scalar."""

    def result(a: types.Type, b: types.Type) -> LanesType | None:
        if isinstance(a, LanesType) or isinstance(b, LanesType):
            lanes = _lanes_for(a, b)
            return LanesType(types.boolean, lanes.width) if compares else lanes
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _lanes_for(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widened(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda context: result)
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(lower)


def _instruction(for_ints: str, for_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return getattr(builder, for_ints if whole else for_floats)(a, b)

    return emit


def _emit_lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), a, b)


def _emit_greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, ">", a, b), a, b)


def lesser(a: Lanes, b: Lanes) -> Lanes:
    """Return the minimum in each lane."""


def greater(a: Lanes, b: Lanes) -> Lanes:
    """Return the maximum in each lane."""


_define(operator.add, _instruction("add", "fadd"))
_define(operator.sub, _instruction("sub", "fsub"))
_define(operator.mul, _instruction("mul", "fmul"))
_define(operator.truediv, _instruction("sdiv", "fdiv"))
_define(operator.and_, _instruction("and_"))
_define(operator.or_, _instruction("or_"))
_define(operator.xor, _instruction("xor"))
_define(operator.lshift, _instruction("shl"))
_define(operator.rshift, _instruction("lshr"))  # Zeros come in from the left.
_define(operator.lt, lambda builder, a, b: _compare(builder, "<", a, b), compares=True)
_define(operator.gt, lambda builder, a, b: _compare(builder, ">", a, b), compares=True)
_define(lesser, _emit_lesser)
_define(greater, _emit_greater)


def _reduction(emit: Callable[..., Any]) -> Callable[[Lanes], Any]:
    """Make a function that combines all the lanes, half with half, in one fixed order."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lanes = _scattered(builder, values[0])
        while half := len(lanes) // 2:
            halves = _gathered(builder, lanes[:half]), _gathered(builder, lanes[half:])
            lanes = _scattered(builder, emit(builder, *halves))
        return lanes[0]

    return intrinsic(lambda _, lanes: (lanes.dtype(lanes), lower))


sum_of = _reduction(_instruction("add", "fadd"))
least_of = _reduction(_emit_lesser)
greatest_of = _reduction(_emit_greater)


def _numbered(width: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(64), width), [*range(width)])


@intrinsic
def narrow_numbers(_: Any) -> Any:
    """Return 0, 1, 2 and 3."""
    return LanesType(types.int64, NARROW)(), lambda *_: _numbered(NARROW)


@intrinsic
def spread(_: Any, scalar: Any, like: Any) -> Any:
    """Return a scalar in as many lanes as `like` has."""
    lanes = _lanes_for(scalar, LanesType(types.int64, like.width))
    return lanes(scalar, like), lambda context, builder, _, values: _widened(
        context, builder, values[0], scalar, lanes
    )


@intrinsic
def with_lane(_: Any, lanes: Any, lane: Any, value: Any) -> Any:
    """Return lanes with another value in one of them."""
    signature = lanes(lanes, types.int64, lanes.dtype)
    return signature, lambda _, builder, __, own: builder.insert_element(own[0], own[2], own[1])


@intrinsic
def width_of(_: Any, lanes: Any) -> Any:
    """Return the number of lanes, which is a constant."""
    return types.int64(lanes), lambda *_: _LONG(lanes.width)


@intrinsic
def in_lane(_: Any, lanes: Any, lane: Any) -> Any:
    """Return one lane's value."""
    signature = lanes.dtype(lanes, types.int64)
    return signature, lambda context, builder, _, values: builder.extract_element(*values)


def _conversion(dtype: types.Type, convert: Callable[..., Any]) -> Callable[[Lanes], Lanes]:
    def typer(_: Any, lanes: Any) -> Any:
        result = LanesType(dtype, lanes.width)
        return result(lanes), lambda context, builder, _, values: convert(
            builder, values[0], context.get_value_type(result)
        )

    return intrinsic(typer)


def _emit_square_root(builder: Any, lanes: Any, to: Any) -> Any:
    kind, name = ir.FunctionType(to, [to]), f"llvm.sqrt.v{to.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])


def _emit_to_floats(builder: Any, ints: Any, to: Any) -> Any:
    return builder.sitofp(builder.trunc(ints, ir.VectorType(_INDEX, to.count)), to)


as_floats = _conversion(types.float64, ir.IRBuilder.bitcast)
"""Read each lane's bits as a float."""
as_bits = _conversion(types.int64, ir.IRBuilder.bitcast)
square_root = _conversion(types.float64, _emit_square_root)
to_floats = _conversion(types.float64, _emit_to_floats)
"""Convert whole numbers that fit in 32 bits, which every CPU can do for all lanes at once."""


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where the condition holds, and `b` in the rest."""
    lanes = _lanes_for(condition, a, b)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pairs = zip(values[1:], (a, b), strict=True)
        return builder.select(values[0], *(_widened(context, builder, *p, lanes) for p in pairs))

    return lanes(condition, a, b), lower


Rows = NDArray[np.void]

_PAIR = ir.VectorType(ir.DoubleType(), 2)
_LONG = ir.IntType(64)


@cache  # Numba knows a record type by its identity.
def _row_type(dtype: Any, width: int) -> np.dtype:
    return np.dtype([("lanes", dtype, (width,))])


def rows_of_lanes(n_rows: int, dtype: type, width: int) -> Rows:
    """Allocate rows, aligned so that none straddles two cache lines."""
    row = _row_type(np.dtype(dtype), width)
    room = np.empty((n_rows + 1) * row.itemsize, np.uint8)
    return np.ndarray(n_rows, row, room, -room.__array_interface__["data"][0] % row.itemsize)


def as_rows(table: np.ndarray) -> Rows:
    """View an array, `(n_rows, n_lanes)`, as rows."""
    return table.view(_row_type(table.dtype, table.shape[1]))[:, 0]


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
    return LanesType(types.int64, width)(rows), lambda *_: _numbered(width)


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
        vector = _widened(context, builder, values[2], lanes, _row_of(rows))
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
    places = _scattered(builder, index)
    if _lanes_in(kind):
        return [
            _lane_address(context, builder, kind, array, row, _INDEX(lane))
            for lane, row in enumerate(places)
        ]
    element = context.get_data_type(kind.dtype)
    return [_address(context, builder, kind, array, place, element) for place in places]


@intrinsic
def pick(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` in each lane, or `array[index, lane]` from rows."""
    dtype = (_lanes_in(array) or array).dtype
    lanes = _lanes_for(dtype, index)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = map(builder.load, _addresses(context, builder, array, *values))
        return _gathered(builder, [context.cast(builder, v, dtype, lanes.dtype) for v in found])

    return lanes(array, index), lower


@intrinsic
def put(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Set what `pick` would return."""
    dtype = (_lanes_in(array) or array).dtype

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        addresses = _addresses(context, builder, array, *values[:2])
        for value, address in zip(_scattered(builder, values[2]), addresses, strict=True):
            builder.store(context.cast(builder, value, lanes.dtype, dtype), address)

    return types.none(array, index, lanes), lower


def _two_floats(like: LanesType) -> Any:
    return types.containers.UniTuple(LanesType(types.float64, like.width), 2)


def _unzipped(context: Any, builder: Any, kind: types.Type, addresses: list[Any]) -> Any:
    """Load a pair for each lane, as lanes of their first numbers and lanes of their second."""
    pairs = [builder.load(address, align=8) for address in addresses]
    halves = [[builder.extract_element(pair, _INDEX(k)) for pair in pairs] for k in (0, 1)]
    return context.make_tuple(builder, kind, [_gathered(builder, half) for half in halves])


@intrinsic
def pick_pairs(_: Any, pairs: Any, keys: Any, row: Any) -> Any:
    """Return the pairs, of an array `(n, 2)`, that the low 32 bits of a row of keys point to."""
    result = _two_floats(_row_of(keys))

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        addresses, (array, rows, at) = [], values
        for lane in range(result.dtype.width):
            key = builder.load(_lane_address(context, builder, keys, rows, at, _INDEX(lane)))
            index = builder.and_(key, key.type(2**32 - 1))
            addresses.append(_address(context, builder, pairs, array, index, _PAIR))
        return _unzipped(context, builder, result, addresses)

    return result(pairs, keys, types.int64), lower


def _run_address(context: Any, builder: Any, kind: Any, array: Any, first: Any, n: int) -> Any:
    """Point to `n` pairs in a run. Only the first has to be within bounds."""
    start = _address(context, builder, kind, array, first, _PAIR)
    return builder.bitcast(start, ir.VectorType(_PAIR.element, 2 * n).as_pointer())


def _shuffled(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(order)), [*order]))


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
        vector = _gathered(builder, cgutils.unpack_tuple(builder, values[2]))
        start = _address(context, builder, array, values[0], values[1], _PAIR.element)
        address = builder.bitcast(start, vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), vector), address, align=8)

    return types.none(array, types.int64, amounts), lower


@intrinsic
def word_at(_: Any, data: Any, offset: Any) -> Any:
    """Return the 32 bits that start at a byte."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, data, values[0], values[1], ir.IntType(8))
        return builder.load(builder.bitcast(address, _INDEX.as_pointer()), align=1)

    return types.uint32(data, types.int64), lower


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
                rows[low], rows[high] = _emit_lesser(builder, *both), _emit_greater(builder, *both)
            for row, address in zip(rows, addresses, strict=True):
                builder.store(row, address, align=8)

        return types.none(array, types.int64), lower

    return intrinsic(typer)
