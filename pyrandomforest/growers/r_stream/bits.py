"""Processor instructions that Numba has no name for. They let the sorts run without branches."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD = ir.IntType(64)


def comparison(lanes: int) -> Callable[[Any, int, Any], int]:
    """Make `below(array, start, bound)`, whose bit i says whether array[start + i] < bound.

    It reads `lanes` signed integers at once and checks no bounds, so the array needs that margin.
    """

    @intrinsic
    def below(typing: Any, array: Any, start: Any, bound: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            vector = ir.VectorType(arguments[2].type, lanes)
            address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
            values = builder.load(address, align=array.dtype.bitwidth // 8)
            bounds = builder.insert_element(vector(None), arguments[2], _WORD(0))
            first_lane = ir.VectorType(ir.IntType(32), lanes)(None)
            less = builder.icmp_signed(
                "<", values, builder.shuffle_vector(bounds, bounds, first_lane)
            )
            return builder.zext(builder.bitcast(less, ir.IntType(lanes)), _WORD)

        return types.int64(array, types.int64, array.dtype), emit

    return below


def _counter(count: Callable[[Any, Any], Any]) -> Callable[[int], int]:
    @intrinsic
    def counted(typing: Any, word: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return count(builder, arguments[0])

        return types.int64(types.int64), emit

    return counted


_ZERO_IS_ALLOWED = ir.IntType(1)(0)
count_ones = _counter(lambda builder, word: builder.ctpop(word))
trailing_zeros = _counter(lambda builder, word: builder.cttz(word, _ZERO_IS_ALLOWED))
leading_zeros = _counter(lambda builder, word: builder.ctlz(word, _ZERO_IS_ALLOWED))
