"""Random streams, each a hash of the seed, a tree's number and what the stream is for.

The generator is SplitMix64. Only whole numbers and exact products are involved, so every machine
draws alike.
"""

import numpy as np
from numba import int64, uint64

from pyrandomforest.arrays import Ints, Words
from pyrandomforest.kernel import inlined, kernel

BAG, SPLITS, SHUFFLES, SYNTHETIC_ROWS = range(4)

_STEP = 0x9E3779B97F4A7C15
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_WORD = 2**64 - 1


def streams(seed: int, purpose: int, numbers: range, attempt: int = 0) -> Words:
    """Return the state of a stream for each of these trees, as rows of one word."""
    for part in purpose, attempt:
        seed = _hashed(_hashed(seed) + part)
    return np.array([[_hashed(seed + _STEP * number)] for number in numbers], np.uint64)


def _hashed(word: int) -> int:
    word &= _WORD
    word = (word ^ word >> 30) * _MIXERS[0] & _WORD
    word = (word ^ word >> 27) * _MIXERS[1] & _WORD
    return word ^ word >> 31


@inlined
def random_bits(stream: Words) -> np.uint64:
    """Draw 64 bits."""
    word = stream[0] + uint64(_STEP)
    stream[0] = word
    word = (word ^ word >> uint64(30)) * uint64(_MIXERS[0])
    word = (word ^ word >> uint64(27)) * uint64(_MIXERS[1])
    return word ^ word >> uint64(31)


@inlined
def uniform(stream: Words) -> float:
    """Draw from [0, 1)."""
    return float(int64(random_bits(stream) >> uint64(11))) * 2.0**-53


@inlined
def below(stream: Words, count: int) -> int:
    """Draw from 0 to `count` - 1."""
    return int(uniform(stream) * count)


@kernel
def fill_with_shuffles(stream: Words, out: Ints) -> None:
    """Make each row a random order of its positions."""
    for row in range(len(out)):
        for position in range(out.shape[1]):
            other = uint64(below(stream, position + 1))
            out[row, position] = out[row, other]
            out[row, other] = position


@kernel
def fill_with_draws(stream: Words, out: Ints) -> None:
    """Fill each row with its positions, drawn with replacement."""
    for row in range(len(out)):
        for position in range(out.shape[1]):
            out[row, position] = below(stream, out.shape[1])
