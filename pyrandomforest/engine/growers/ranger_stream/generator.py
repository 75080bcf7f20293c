"""The 64-bit Mersenne Twister (Nishimura, 2000), and the draws that ranger makes from it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.extending import intrinsic

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.intrinsics import bisect_left
from pyrandomforest._util.kernel import inlined, kernel, routine

_N_WORDS, _OFFSET = 312, 156
STATE_SIZE = _N_WORDS + 1
"""A generator is its words, and then the number of them that it has used."""

_LOW_BITS = 2**31 - 1


def tree_seeds(seed: int, numbers: range) -> Longs:
    """Return the seeds of the trees with these numbers, from 0, in a forest with this seed."""
    return (np.arange(numbers.start, numbers.stop, dtype=np.int64) + 1) * seed % 2**32


@routine
def seed_generator(state: Words, seed: int) -> None:
    state[0] = word = uint64(seed)
    for place in range(1, _N_WORDS):
        word = uint64(6364136223846793005) * (word ^ word >> uint64(62)) + uint64(place)
        state[place] = word
    state[_N_WORDS] = _N_WORDS


@routine
def copy_generator(state: Words, copy: Words) -> Words:
    for place in range(STATE_SIZE):
        copy[place] = state[place]
    return copy


@routine
def _twist(state: Words) -> None:
    for place in range(_N_WORDS):
        following = state[(place + 1) % _N_WORDS] & uint64(_LOW_BITS)
        joined = state[place] & ~uint64(_LOW_BITS) | following
        matrix = (joined & uint64(1)) * uint64(0xB5026F5AA96619E9)
        state[place] = state[(place + _OFFSET) % _N_WORDS] ^ joined >> uint64(1) ^ matrix
    state[_N_WORDS] = 0


@routine
def _next_word(state: Words) -> np.uint64:
    if state[_N_WORDS] == _N_WORDS:
        _twist(state)
    word = state[state[_N_WORDS]]
    state[_N_WORDS] += uint64(1)
    word ^= word >> uint64(29) & uint64(0x5555555555555555)
    word ^= word << uint64(17) & uint64(0x71D67FFFEDA60000)
    word ^= word << uint64(37) & uint64(0xFFF7EEE000000000)
    return word ^ word >> uint64(43)


@intrinsic
def _high_product(_: Any, a: Any, b: Any) -> Any:
    """Return the high word of the 128-bit product of two words."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, ir.IntType(128)) for value in values))
        return builder.trunc(builder.lshr(product, product.type(64)), values[0].type)

    return types.uint64(types.uint64, types.uint64), lower


@routine
def below(state: Words, count: int) -> int:
    """Draw from 0 to `count` - 1, by the method of Lemire (2019)."""
    size, word = uint64(count), _next_word(state)
    while word * size < size and word * size < (uint64(0) - size) % size:
        word = _next_word(state)
    return int64(_high_product(word, size))


@routine
def uniform(state: Words) -> float:
    """Draw from [0, 1)."""
    return min(np.float64(_next_word(state)) * 2.0**-64, 1 - 2.0**-53)


def running_shares(weights: Floats) -> Floats:
    """Return what `weighted` draws from, which is empty if the weights are."""
    with np.errstate(all="ignore"):
        shares = np.cumsum(weights / np.cumsum(weights)[-1:])
    shares[-1:] = 1.0
    return shares


@inlined
def weighted(state: Words, shares: Floats) -> int:
    """Draw an item by its weight."""
    return bisect_left(shares, uniform(state))


@inlined
def _exchange(items: Ints, a: int, b: int) -> None:
    items[uint64(a)], items[uint64(b)] = items[uint64(b)], items[uint64(a)]


@routine
def shuffle(state: Words, items: Ints) -> None:
    """Shuffle in place, with one draw for two items."""
    start = 2 - len(items) % 2
    if start == 2 and len(items):
        _exchange(items, 1, below(state, 2))
    for place in range(start, len(items), 2):
        both = below(state, (place + 1) * (place + 2))
        _exchange(items, place, both // (place + 2))
        _exchange(items, place + 1, both % (place + 2))


@kernel
def _shuffle_then_draw(state: Words, seed: int, items: Ints, count: int) -> int:
    seed_generator(state, seed)
    shuffle(state, items)
    return below(state, count)


def first_below(seed: int, count: int) -> int:
    """Return the draw from 0 to `count` - 1 that a fresh generator makes."""
    return _shuffle_then_draw(np.empty(STATE_SIZE, np.uint64), seed, np.empty(0, np.int32), count)


def first_shuffle(seed: int, count: int) -> Ints:
    """Return the order of `count` items that a fresh generator gives."""
    items = np.arange(count, dtype=np.int32)
    _shuffle_then_draw(np.empty(STATE_SIZE, np.uint64), seed, items, 1)
    return items
