"""R's unstable sort, and a quicker stable one for when the order of equal keys does not matter.

Both sort items: 64-bit integers with a key in the high half and a position in the low half.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.extending import intrinsic
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Ints, Longs
from pyrandomforest._util.intrinsics import count_ones, leading_zeros, trailing_zeros
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.references import by_reference

ORIGIN = 2**32 - 1
"""The bits of an item that hold its position before sorting. Its key is `item >> 32`."""

_BLOCK = 32
_BLOCK_BITS = 2**_BLOCK - 1
_LANES = 16
_SHORT = 10
"""R sorts a part by insertion if its ends are at most this far apart."""
_FEW = 48
"""Up to this many keys are sorted by counting the smaller ones, and more by their digits."""
_LARGEST_KEY = 2**31 - 1
_WIDEST_DIGIT = 11


def _comparison(lanes: int) -> Callable[[Any, int, Any], int]:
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
            bounds = builder.insert_element(vector(None), arguments[2], ir.IntType(64)(0))
            first_lane = ir.VectorType(ir.IntType(32), lanes)(None)
            bounds = builder.shuffle_vector(bounds, bounds, first_lane)
            less = builder.icmp_signed("<", values, bounds)
            return builder.zext(builder.bitcast(less, ir.IntType(lanes)), ir.IntType(64))

        return types.int64(array, types.int64, array.dtype), emit

    return below


_items_below = _comparison(_BLOCK)
_keys_below = _comparison(_LANES)


class Sorter(NamedTuple):
    """The items to sort, and the sorts' working arrays."""

    items: Longs
    spare: Longs
    keys: Ints
    counts: NDArray[np.uint32]
    stack: Longs
    """The parts that `r_sort` has yet to sort. The shorter is on top, so they are few."""


def new_sorter(size: int) -> Sorter:
    room = size + _BLOCK
    sorter = Sorter(
        np.zeros(room, np.int64),
        np.zeros(room, np.int64),
        np.zeros(size + 2 * _LANES, np.int32),
        np.zeros(2**_WIDEST_DIGIT, np.uint32),
        np.zeros(64, np.int64),
    )
    return by_reference(sorter)


@routine
def r_sort(sorter: Sorter, size: int) -> None:
    """Sort as R does, by Singleton's quicksort. It decides the order of every later sum."""
    items, stack = sorter.items, sorter.stack
    stack[0], top, ratio = size - 1, int64(size > 1), 0.375
    while top:
        top -= 1
        low, high = stack[uint64(top)] >> 32, stack[uint64(top)] & ORIGIN
        if high - low <= _SHORT or high - low == size - 1:
            ratio += 0.0390625 if ratio < 0.5898437 else -0.21875
        pivot = _median_of_three(items, low, low + int((high - low) * ratio), high)
        end, start = _partition(items, low, high, pivot)
        lower, upper = low << 32 | end, start << 32 | high
        lower_first = end - low <= high - start
        top = _push(stack, top, upper if lower_first else lower)
        top = _push(stack, top, lower if lower_first else upper)
    _sort_short_parts(sorter, size)


@inlined
def _push(stack: Longs, top: int, part: int) -> int:
    """Stack a part if R would partition it, as it does even a short one at the very start."""
    low, high = part >> 32, part & ORIGIN
    stack[uint64(top)] = part
    return top + (high - low > (_SHORT if low else 0))


@inlined
def _sort_short_parts(sorter: Sorter, size: int) -> None:
    """Do all of R's insertion sorts in one pass, with no branch that depends on the keys.

    The parts are already in order, so an item has to pass only some of its `_LANES` neighbours
    on each side: the larger ones before it, and the smaller ones after it.
    """
    items, spare, keys = sorter.items, sorter.spare, sorter.keys
    for i in range(_LANES):
        keys[i], keys[uint64(_LANES + size + i)] = -1, _LARGEST_KEY
    for i in range(size):
        spare[i], keys[uint64(_LANES + i)] = items[i], items[i] >> 32
    for i in range(size):
        key = spare[i] >> 32
        larger_before = _LANES - count_ones(_keys_below(keys, i, key + 1))
        smaller_after = count_ones(_keys_below(keys, _LANES + i + 1, key))
        items[uint64(i - larger_before + smaller_after)] = spare[i]


@inlined
def _median_of_three(items: Longs, low: int, centre: int, high: int) -> int:
    _put_in_order(items, low, centre)
    _put_in_order(items, centre, high)
    _put_in_order(items, low, centre)
    return items[uint64(centre)]


@inlined
def _put_in_order(items: Longs, a: int, b: int) -> None:
    first, second = items[uint64(a)], items[uint64(b)]
    change = (first ^ second) & ((second | ORIGIN) - first) >> 63
    items[uint64(a)], items[uint64(b)] = first ^ change, second ^ change


@inlined
def _partition(items: Longs, low: int, high: int, pivot: int) -> tuple[int, int]:
    """Make Hoare's exchanges. Return where the lower part ends and where the upper one starts.

    The places where the upward and the downward scan would stop are found a block at a time.
    """
    least, beyond = pivot & ~ORIGIN, (pivot | ORIGIN) + 1
    up_block, down_block = low + 1 - _BLOCK, high
    up_stops = down_stops = 0
    while True:
        while up_stops == 0:
            up_block += _BLOCK
            up_stops = _items_below(items, up_block, least) ^ _BLOCK_BITS
        while down_stops == 0:
            block = max(down_block - _BLOCK, 0)
            down_stops = _items_below(items, block, beyond) & (1 << down_block - block) - 1
            down_block = block
        last_stop = 63 - leading_zeros(down_stops)
        up, down = up_block + trailing_zeros(up_stops), down_block + last_stop
        if up > down:
            # A block may have been read before the last exchange, which also stops each scan.
            return max(down, low), min(up, high)
        a, b = uint64(up), uint64(down)
        items[a], items[b] = items[b], items[a]
        low, high = (up, down) if up < down else (low, high)
        up_stops &= up_stops - 1
        down_stops ^= 1 << last_stop


@routine
def stable_sort(sorter: Sorter, size: int, key_bits: int) -> None:
    """Sort keys below 2**key_bits, keeping equal ones in order."""
    if size <= _FEW:
        _sort_few(sorter, size)
        return
    widest = min(64 - leading_zeros(size), _WIDEST_DIGIT)
    passes = (key_bits + widest - 1) // widest
    width = (key_bits + passes - 1) // passes
    source, target = sorter.items[:size], sorter.spare[:size]
    for digit in range(passes):
        _sort_by_digit(source, target, sorter.counts[: 1 << width], 32 + digit * width)
        source, target = target, source
    if passes % 2:
        for i in range(size):
            target[i] = source[i]


@inlined
def _sort_by_digit(source: Longs, target: Longs, counts: NDArray[np.uint32], shift: int) -> None:
    mask = len(counts) - 1
    for digit in range(len(counts)):
        counts[digit] = 0
    for item in source:
        counts[uint64(item >> shift & mask)] += 1
    before = 0
    for digit in range(len(counts)):
        counts[digit], before = before, before + counts[digit]
    for item in source:
        own = uint64(item >> shift & mask)
        place = counts[own]
        target[place], counts[own] = item, place + 1


@inlined
def _sort_few(sorter: Sorter, size: int) -> None:
    """Sort stably, by counting each item's smaller keys and taking the next free place."""
    items, spare, keys = sorter.items, sorter.spare, sorter.keys
    for i in range(size):
        spare[i], keys[i] = items[i], items[i] >> 32
    for i in range(_LANES):
        keys[uint64(size + i)] = _LARGEST_KEY
    free = -1
    for i in range(size):
        place = count_ones(_keys_below(keys, 0, keys[i]))
        if size > _LANES:
            place += count_ones(_keys_below(keys, _LANES, keys[i]))
        if size > 2 * _LANES:
            place += count_ones(_keys_below(keys, 2 * _LANES, keys[i]))
        place = trailing_zeros(free & -1 << place)
        free ^= 1 << place
        items[uint64(place)] = spare[i]


def presort(ranks: Ints, columns: np.ndarray) -> Ints:
    """Overwrite some columns of `ranks`, `(n_columns, n_rows)`, with positions after R's sort.

    Return their sorted ranks, `(len(columns), n_rows)`. R's classification sorts only this once.
    """
    sorter = new_sorter(ranks.shape[1])
    sorted_ranks = np.empty((len(columns), ranks.shape[1]), np.int32)
    for column, ordered in zip(columns, sorted_ranks, strict=True):
        _presort(sorter, ranks[column], ordered)
    return sorted_ranks


@kernel
def _presort(sorter: Sorter, ranks: Ints, sorted_ranks: Ints) -> None:
    for row in range(len(ranks)):
        sorter.items[row] = ranks[row] << 32 | row
    r_sort(sorter, len(ranks))
    for place in range(len(ranks)):
        item = sorter.items[place]
        ranks[item & ORIGIN], sorted_ranks[place] = place, item >> 32
