"""Random streams, each a hash of the seed, a tree's number and what the stream is for.

The generator is SplitMix64. Only whole numbers and exact products are involved, so every machine
draws alike.
"""

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, kernel

BAG, SPLITS, PERMUTATIONS, SYNTHETIC_ROWS = range(4)

_STEP = 0x9E3779B97F4A7C15
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def streams(seed: np.uint64, purpose: int, numbers: range) -> Words:
    """Return the first state of each of these trees' streams, `(n_trees, 1)`."""
    states = np.empty((len(numbers), 1), np.uint64)
    _fill_with_states(seed, purpose, numbers.start, states)
    return states


@kernel
def _fill_with_states(seed: np.uint64, purpose: int, first: int, out: Words) -> None:
    # The number of rounds is fixed: each `random_state` must keep its forest.
    seed = _mix(_mix(_mix(_mix(seed) + uint64(purpose))))
    for tree in range(len(out)):
        out[tree, 0] = _mix(seed + uint64(_STEP) * uint64(first + tree))


@inlined
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ word >> uint64(30)) * uint64(_MIXERS[0])
    word = (word ^ word >> uint64(27)) * uint64(_MIXERS[1])
    return word ^ word >> uint64(31)


@inlined
def random_bits(stream: Words) -> np.uint64:
    """Draw 64 bits."""
    stream[0] = word = stream[0] + uint64(_STEP)
    return _mix(word)


@inlined
def uniform(stream: Words) -> float:
    """Draw from [0, 1)."""
    return float(int64(random_bits(stream) >> uint64(11))) * 2.0**-53


@inlined
def below(stream: Words, count: int) -> int:
    """Draw from 0 to `count` - 1."""
    return int(uniform(stream) * count)


@kernel
def fill_with_permutations(states: Words, counts: Longs, sizes: Longs, out: Ints) -> None:
    """Write `counts[tree]` permutations of `sizes[tree]` positions for each tree, end to end."""
    start = 0
    for tree in range(len(states)):
        stream = states[tree]
        for _ in range(counts[tree]):
            order = out[start : start + sizes[tree]]
            for position in range(len(order)):
                other = uint64(below(stream, position + 1))
                order[position] = order[other]
                order[other] = position
            start += len(order)


@kernel
def fill_with_draws(stream: Words, out: Ints) -> None:
    """Fill `out`, `(n_columns, n_rows)`, with row numbers drawn with replacement."""
    for row in range(len(out)):
        for position in range(out.shape[1]):
            out[row, position] = below(stream, out.shape[1])
