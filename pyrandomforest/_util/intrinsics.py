"""Building blocks that only kernels can call: binary search, prefetching and bit counts."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined


@inlined
def bisect_left(ordered: Floats, value: float) -> int:
    """Return how many of the ascending values, `(n,)`, are below `value`.

    With `np.searchsorted`, even a cached kernel would import SciPy.
    """
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


_FLAG = ir.IntType(32)
_TO_READ, _INTO_NEAREST_CACHE, _AS_DATA = _FLAG(0), _FLAG(3), _FLAG(1)
_ZERO_IS_ALLOWED = ir.IntType(1)(0)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch an element of a contiguous array. An index out of range does no harm."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _FLAG, _FLAG, _FLAG])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _TO_READ, _INTO_NEAREST_CACHE, _AS_DATA])

    return types.none(array, types.int64), lower


def _bit_counter(count: Callable[[Any, Any], Any]) -> Callable[[Any], int]:
    """Make a function of one 64-bit word from an LLVM instruction."""

    @intrinsic
    def counted(_: Any, word: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, values: count(builder, values[0])

    return counted


count_ones = _bit_counter(lambda builder, word: builder.ctpop(word))
trailing_zeros = _bit_counter(lambda builder, word: builder.cttz(word, _ZERO_IS_ALLOWED))
leading_zeros = _bit_counter(lambda builder, word: builder.ctlz(word, _ZERO_IS_ALLOWED))
