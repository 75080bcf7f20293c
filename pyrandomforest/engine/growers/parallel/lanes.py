"""Four or eight 64-bit numbers that a kernel works on at once, with ordinary operators.

The search gives each lane a candidate column, so sorting and scoring need no branch that depends
on the data. Lanes compile to LLVM's portable vectors, which take one register on a CPU that is wide
enough and several on any other. Either way they round exactly as scalars would.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

NARROW, WIDE = 4, 8

Lanes = Any
"""Lanes of int64, float64 or bool. They exist only inside kernels."""

INDEX = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def lanes_for(*kinds: types.Type) -> LanesType:
    """Return the lanes that can hold all of these scalars, lanes or arrays' elements."""
    (width,) = {kind.width for kind in kinds if isinstance(kind, LanesType)}
    elements = [getattr(kind, "dtype", kind) for kind in kinds]
    if any(isinstance(element, types.Float) for element in elements):
        return LanesType(types.float64, width)
    are_bools = all(isinstance(element, types.Boolean) for element in elements)
    return LanesType(types.boolean if are_bools else types.int64, width)


def gathered(builder: Any, scalars: Sequence[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, INDEX(lane))
    return vector


def scattered(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, INDEX(lane)) for lane in range(vector.type.count)]


def widened(context: Any, builder: Any, value: Any, kind: types.Type, lanes: LanesType) -> Any:
    """Copy a scalar to every lane, and leave lanes as they are."""
    if kind == lanes:
        return value
    return gathered(builder, [context.cast(builder, value, kind, lanes.dtype)] * lanes.width)


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    whole = isinstance(a.type.element, ir.IntType)
    return (builder.icmp_signed if whole else builder.fcmp_ordered)(symbol, a, b)


def _define(function: Callable[..., Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach Numba a function of two lanes, or of lanes and a scalar."""

    def result(a: types.Type, b: types.Type) -> LanesType | None:
        if isinstance(a, LanesType) or isinstance(b, LanesType):
            lanes = lanes_for(a, b)
            return LanesType(types.boolean, lanes.width) if compares else lanes
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = lanes_for(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(widened(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda context: result)
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(lower)


def _instruction(for_ints: str, for_floats: str = "") -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return getattr(builder, for_ints if whole else for_floats)(a, b)

    return emit


def emit_lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), a, b)


def emit_greater(builder: Any, a: Any, b: Any) -> Any:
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
_define(lesser, emit_lesser)
_define(greater, emit_greater)


def _reduction(emit: Callable[..., Any]) -> Callable[[Lanes], Any]:
    """Make a function that combines all the lanes, half with half, in one fixed order."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lanes = scattered(builder, values[0])
        while half := len(lanes) // 2:
            halves = gathered(builder, lanes[:half]), gathered(builder, lanes[half:])
            lanes = scattered(builder, emit(builder, *halves))
        return lanes[0]

    return intrinsic(lambda _, lanes: (lanes.dtype(lanes), lower))


sum_of = _reduction(_instruction("add", "fadd"))
least_of = _reduction(emit_lesser)
greatest_of = _reduction(emit_greater)


def numbered(width: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(64), width), [*range(width)])


@intrinsic
def narrow_numbers(_: Any) -> Any:
    """Return 0, 1, 2 and 3."""
    return LanesType(types.int64, NARROW)(), lambda *_: numbered(NARROW)


@intrinsic
def spread(_: Any, scalar: Any, like: Any) -> Any:
    """Return a scalar in as many lanes as `like` has."""
    lanes = lanes_for(scalar, LanesType(types.int64, like.width))
    return lanes(scalar, like), lambda context, builder, _, values: widened(
        context, builder, values[0], scalar, lanes
    )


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


as_floats = _conversion(types.float64, ir.IRBuilder.bitcast)
"""Read each lane's bits as a float."""
as_bits = _conversion(types.int64, ir.IRBuilder.bitcast)
to_floats = _conversion(
    types.float64,
    lambda builder, ints, to: builder.sitofp(
        builder.trunc(ints, ir.VectorType(INDEX, to.count)), to
    ),
)
"""Convert whole numbers that fit in 32 bits, which every CPU can do for all lanes at once."""


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where the condition holds, and `b` in the rest."""
    lanes = lanes_for(condition, a, b)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pairs = zip(values[1:], (a, b), strict=True)
        return builder.select(values[0], *(widened(context, builder, *p, lanes) for p in pairs))

    return lanes(condition, a, b), lower
