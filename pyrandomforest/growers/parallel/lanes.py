"""Four 64-bit numbers that a kernel works on at once, with ordinary operators.

The search gives each lane a candidate column, so sorting and scoring need no branch that depends
on the data. Lanes compile to LLVM's portable vectors, and round exactly as four scalars would.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 4

Lanes = Any
"""Lanes of int64, float64 or bool. They exist only inside kernels."""


class _LanesType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


_INTS, _FLOATS, _BOOLS = map(_LanesType, (types.int64, types.float64, types.boolean))
_TWO_FLOATS = types.containers.UniTuple(_FLOATS, 2)
_INDEX = ir.IntType(32)
_PAIR = ir.VectorType(ir.DoubleType(), 2)


def rows_of_lanes(rows: int, dtype: type) -> np.ndarray:
    """Allocate an array `(rows, LANES)`, aligned so that no row straddles two cache lines."""
    room: np.ndarray = np.empty((rows + 1) * LANES, dtype)
    skip = -room.__array_interface__["data"][0] // room.itemsize % LANES
    return room[skip : skip + rows * LANES].reshape(rows, LANES)


def _lanes_for(*kinds: types.Type) -> _LanesType:
    """Return the lanes that can hold all of these scalars, lanes or arrays' elements."""
    elements = [getattr(kind, "dtype", kind) for kind in kinds]
    if any(isinstance(element, types.Float) for element in elements):
        return _FLOATS
    return _BOOLS if all(isinstance(element, types.Boolean) for element in elements) else _INTS


def _gathered(builder: Any, scalars: Sequence[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, LANES), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INDEX(lane))
    return vector


def _scattered(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, _INDEX(lane)) for lane in range(LANES)]


def _widened(context: Any, builder: Any, value: Any, kind: types.Type, lanes: _LanesType) -> Any:
    """Copy a scalar to every lane, and leave lanes as they are."""
    if kind == lanes:
        return value
    return _gathered(builder, [context.cast(builder, value, kind, lanes.dtype)] * LANES)


def _address(context: Any, builder: Any, kind: types.Array, array: Any, *index: Any) -> Any:
    """Point to an element, or to a row of lanes, within bounds if Numba is checking them."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index[0], builder.extract_value(view.shape, 0))
    if kind.ndim == 1:
        return builder.gep(view.data, index)
    row = builder.gep(view.data, [builder.mul(index[0], index[0].type(LANES))])
    if len(index) == 2:
        return builder.gep(row, index[1:])
    return builder.bitcast(row, ir.VectorType(row.type.pointee, LANES).as_pointer())


def _addresses(context: Any, builder: Any, kind: types.Array, array: Any, index: Any) -> list[Any]:
    """Point to each lane's element of a flat array, or to its own lane of its row."""
    return [
        _address(context, builder, kind, array, *(row, _INDEX(lane))[: kind.ndim])
        for lane, row in enumerate(_scattered(builder, index))
    ]


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    whole = isinstance(a.type.element, ir.IntType)
    return (builder.icmp_signed if whole else builder.fcmp_ordered)(symbol, a, b)


def _define(function: Callable[..., Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach Numba a function of two lanes, or of lanes and a scalar."""

    def result(a: types.Type, b: types.Type) -> _LanesType | None:
        if isinstance(a, _LanesType) or isinstance(b, _LanesType):
            return _BOOLS if compares else _lanes_for(a, b)
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _lanes_for(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widened(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda context: result)
    for kinds in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *kinds)(lower)


def _instruction(for_ints: str, for_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return getattr(builder, for_ints if whole else for_floats)(a, b)

    return emit


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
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
_define(lesser, _lesser)
_define(greater, _greater)


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """Return a scalar in every lane."""
    lanes = _lanes_for(scalar)
    return lanes(scalar), lambda context, builder, _, values: _widened(
        context, builder, values[0], scalar, lanes
    )


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return 0, 1, 2 and 3."""
    return _INTS(), lambda *_: ir.Constant(ir.VectorType(ir.IntType(64), LANES), [*range(LANES)])


@intrinsic
def in_lane(_: Any, lanes: Any, lane: Any) -> Any:
    """Return one lane's value."""
    return lanes.dtype(
        lanes, types.int64
    ), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def as_floats(_: Any, bits: Any) -> Any:
    """Read each lane's bits as a float."""
    return _FLOATS(bits), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(_FLOATS)
    )


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where the condition holds, and `b` in the rest."""
    lanes = _lanes_for(a, b)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pairs = zip(values[1:], (a, b), strict=True)
        return builder.select(values[0], *(_widened(context, builder, *p, lanes) for p in pairs))

    return lanes(condition, a, b), lower


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Return a row of lanes."""
    return _lanes_for(array)(array, types.int64), lambda context, builder, _, values: builder.load(
        _address(context, builder, array, *values), align=8
    )


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Set a row of lanes."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = _widened(context, builder, values[2], lanes, _lanes_for(array))
        builder.store(vector, _address(context, builder, array, *values[:2]), align=8)

    return types.none(array, types.int64, lanes), lower


@intrinsic
def pick(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` in each lane, or `array[index, lane]` from rows of lanes."""
    lanes = _lanes_for(array)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = map(builder.load, _addresses(context, builder, array, *values))
        return _gathered(
            builder, [context.cast(builder, v, array.dtype, lanes.dtype) for v in found]
        )

    return lanes(array, index), lower


@intrinsic
def put(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Set what `pick` would return."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        addresses = _addresses(context, builder, array, *values[:2])
        for value, address in zip(_scattered(builder, values[2]), addresses, strict=True):
            builder.store(value, address)

    return types.none(array, index, lanes), lower


@intrinsic
def lane_at(_: Any, array: Any, row: Any, lane: Any) -> Any:
    """Return `array[row, lane]`, faster than indexing, since the width is a constant."""
    signature = array.dtype(array, types.int64, types.int64)
    return signature, lambda context, builder, _, values: builder.load(
        _address(context, builder, array, *values)
    )


@intrinsic
def set_lane(_: Any, array: Any, row: Any, lane: Any, value: Any) -> Any:
    """Set what `lane_at` would return."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, array, *values[:3]))

    return types.none(array, types.int64, types.int64, array.dtype), lower


def _pair_address(context: Any, builder: Any, kind: types.Array, array: Any, index: Any) -> Any:
    """Point to the `index`-th 16 bytes of an array, within bounds if Numba is checking them."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        n_pairs = builder.udiv(builder.mul(view.nitems, view.itemsize), index.type(16))
        cgutils.do_boundscheck(context, builder, index, n_pairs)
    return builder.gep(builder.bitcast(view.data, _PAIR.as_pointer()), [index])


def _unzipped(context: Any, builder: Any, pairs: list[Any]) -> Any:
    """Turn a pair for each lane into lanes of their first numbers and lanes of their second."""
    halves = [[builder.extract_element(pair, _INDEX(k)) for pair in pairs] for k in (0, 1)]
    return context.make_tuple(builder, _TWO_FLOATS, [_gathered(builder, half) for half in halves])


@intrinsic
def pick_pairs(_: Any, pairs: Any, keys: Any, row: Any) -> Any:
    """Return the pairs, of an array `(n, 2)`, that the low 32 bits of a row of keys point to."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = []
        for lane in range(LANES):
            key = builder.load(_address(context, builder, keys, *values[1:], _INDEX(lane)))
            index = builder.and_(key, key.type(2**32 - 1))
            address = _pair_address(context, builder, pairs, values[0], index)
            found.append(builder.load(address, align=8))
        return _unzipped(context, builder, found)

    return _TWO_FLOATS(pairs, keys, types.int64), lower


@intrinsic
def load_pairs(_: Any, array: Any, row: Any) -> Any:
    """Read two rows of lanes as a pair for each lane."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.mul(values[1], values[1].type(LANES // 2))
        places = [builder.add(first, first.type(lane)) for lane in range(LANES)]
        addresses = [_pair_address(context, builder, array, values[0], at) for at in places]
        return _unzipped(context, builder, [builder.load(at, align=8) for at in addresses])

    return _TWO_FLOATS(array, types.int64), lower


def _pair_operation(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., None]:
    """Make `function(target, i, source, j)`, which sets the i-th 16 bytes from the j-th."""

    def typer(_: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
            new = builder.load(_pair_address(context, builder, source, *values[2:]), align=8)
            address = _pair_address(context, builder, target, *values[:2])
            builder.store(combine(builder, address, new), address, align=8)

        return types.none(target, types.int64, source, types.int64), lower

    return intrinsic(typer)


copy_pair = _pair_operation(lambda builder, address, new: new)
add_pair = _pair_operation(lambda builder, at, new: builder.fadd(builder.load(at, align=8), new))


@intrinsic
def word_at(_: Any, data: Any, offset: Any) -> Any:
    """Return the 32 bits that start at a byte, or at each lane's byte."""

    def read(context: Any, builder: Any, array: Any, byte: Any) -> Any:
        address = _address(context, builder, data, array, byte)
        word = builder.load(builder.bitcast(address, _INDEX.as_pointer()), align=1)
        return builder.zext(word, ir.IntType(64))

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if offset != _INTS:
            return read(context, builder, *values)
        offsets = _scattered(builder, values[1])
        return _gathered(builder, [read(context, builder, values[0], byte) for byte in offsets])

    kind = _INTS if offset == _INTS else types.int64
    return kind(data, kind), lower


def network(pairs: Sequence[tuple[int, int]]) -> Callable[..., None]:
    """Make a sorting network, `function(array, first)`, that orders these pairs of rows.

    Rows count from `first`, and stay in registers from the first pair to the last.
    """

    def typer(_: Any, array: Any, first: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
            offsets = range(max(map(max, pairs)) + 1)
            places = [builder.add(values[1], values[1].type(offset)) for offset in offsets]
            addresses = [_address(context, builder, array, values[0], place) for place in places]
            rows = [builder.load(address, align=8) for address in addresses]
            for low, high in pairs:
                both = rows[low], rows[high]
                rows[low], rows[high] = _lesser(builder, *both), _greater(builder, *both)
            for row, address in zip(rows, addresses, strict=True):
                builder.store(row, address, align=8)

        return types.none(array, types.int64), lower

    return intrinsic(typer)
