"""R's default generator: Matsumoto and Nishimura's Mersenne Twister, with R's seeding."""

import os

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined, kernel, routine

State = NDArray[np.uint32]
"""The twister's 624 words, then the outputs made from them, then the place of the next output."""

_WORDS = 624
_PLACE = 2 * _WORDS
_LAG = 397


def seeded_state(seed: int | None) -> State:
    """Return the state after R's `set.seed(seed)`, or for None an unpredictable one."""
    state = np.full(_PLACE + 1, _PLACE, np.uint32)
    if seed is None:
        state[:_WORDS] = np.frombuffer(os.urandom(4 * _WORDS), np.uint32)
    else:
        state[:_WORDS] = [seed := (69069 * seed + 1) % 2**32 for _ in range(51 + _WORDS)][51:]
    return state


@inlined
def uniform(state: State) -> float:
    """Draw a number strictly between 0 and 1. For kernels only."""
    place = state[_PLACE]
    if place >= _PLACE:
        place = _refill(state)
    state[_PLACE] = place + 1
    return max(state[place] * 2.3283064365386963e-10, 0.5 * 2.328306437080797e-10)


@inlined
def skip(state: State, draws: int) -> None:
    """Pass over draws whose values do not matter. The next one that does will catch up."""
    state[_PLACE] += draws


@kernel
def fill_uniform(state: State, values: Floats) -> None:
    for i in range(len(values)):
        values[i] = uniform(state)


@routine
def _refill(state: State) -> np.uint32:
    """Make blocks of outputs until one holds the next place, and return that place."""
    place = np.int64(state[_PLACE])
    while place >= _PLACE:
        place -= _WORDS
        for i in range(_WORDS - _LAG):
            state[i] = state[i + _LAG] ^ _twist(state[i], state[i + 1])
        for i in range(_WORDS - _LAG, _WORDS - 1):
            state[i] = state[i + _LAG - _WORDS] ^ _twist(state[i], state[i + 1])
        state[_WORDS - 1] = state[_LAG - 1] ^ _twist(state[_WORDS - 1], state[0])
    for i in range(_WORDS):
        word = state[i] ^ state[i] >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        state[_WORDS + i] = word ^ word >> 18
    return np.uint32(place)


@inlined
def _twist(word: int, following: int) -> int:
    return (word & 0x80000000 | following & 0x7FFFFFFF) >> 1 ^ (following & 1) * 0x9908B0DF
