"""R's default generators: the Mersenne Twister with R's seeding, and normal draws by inversion.

L'Ecuyer's MRG32k3a (1999) is here too, for the streams that tidymodels gives to its resamples.
"""

import functools
import itertools
import math
import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined, kernel, routine

State = NDArray[np.uint32]
"""The twister's 624 words, then the outputs made from them, then the place of the next output.

A last entry is 1 for L'Ecuyer's generator, which has only the first six words.
"""

_WORDS = 624
_PLACE = 2 * _WORDS
_IS_LECUYER = _PLACE + 1
_LAG = 397
_MODULI = 4294967087, 4294944443
_MULTIPLIERS = (-810728, 1403580, 0), (-1370589, 0, 527612)


def seeded_state(seed: int | None) -> State:
    """Return the state after R's `set.seed(seed)`, or for None an unpredictable one."""
    state = np.full(_IS_LECUYER + 1, _PLACE, np.uint32)
    state[_IS_LECUYER] = 0
    if seed is None:
        state[:_WORDS] = np.frombuffer(os.urandom(4 * _WORDS), np.uint32)
    else:
        state[:_WORDS] = [seed := (69069 * seed + 1) % 2**32 for _ in range(51 + _WORDS)][51:]
    return state


@functools.cache
def _jump(part: int, log_steps: int) -> np.ndarray:
    """Return the matrix that takes one of L'Ecuyer's two recurrences 2 ** log_steps steps on."""
    matrix = np.array([(0, 1, 0), (0, 0, 1), _MULTIPLIERS[part]], object)
    for _ in range(log_steps):
        matrix = matrix.dot(matrix) % _MODULI[part]
    return matrix


def lecuyer_states(seed: int) -> Iterator[State]:
    """Yield the second substream of each of L'Ecuyer's streams, after R's seeding of the first."""
    scrambled = (seed := (69069 * seed + 1) % 2**32 for _ in itertools.count())
    usable = (word for word in itertools.islice(scrambled, 50, None) if word < _MODULI[1])
    words = list(itertools.islice(usable, 6))

    def jumped(log_steps: int) -> list[int]:
        halves = enumerate((words[:3], words[3:]))
        return [int(w) for k, own in halves for w in _jump(k, log_steps).dot(own) % _MODULI[k]]

    while True:
        state = np.full(_IS_LECUYER + 1, _PLACE, np.uint32)
        state[:6], state[_IS_LECUYER], words = jumped(76), 1, jumped(127)
        yield state


@inlined
def uniform(state: State) -> float:
    """Draw a number strictly between 0 and 1. For kernels only."""
    place = state[_PLACE]
    if place >= _PLACE:
        place = _refill(state)
    state[_PLACE] = place + 1
    scale = 2.328306549295727688e-10 if state[_IS_LECUYER] else 2.3283064365386963e-10
    return max(state[place] * scale, 0.5 * 2.328306437080797e-10)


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
    while state[_IS_LECUYER]:
        place -= _WORDS
        for i in range(_WORDS):
            first = (_MULTIPLIERS[0][0] * state[0] + _MULTIPLIERS[0][1] * state[1]) % _MODULI[0]
            second = (_MULTIPLIERS[1][0] * state[3] + _MULTIPLIERS[1][2] * state[5]) % _MODULI[1]
            state[0], state[1], state[2] = state[1], state[2], first
            state[3], state[4], state[5] = state[4], state[5], second
            state[_WORDS + i] = first - second + _MODULI[0] * (first <= second)
        if place < _PLACE:
            return np.uint32(place)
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


# Wichura's algorithm AS 241: three ratios of polynomials, with the highest power first.
# fmt: off
_CENTRE = (
    (2509.0809287301226727, 33430.575583588128105, 67265.770927008700853, 45921.953931549871457,
     13731.693765509461125, 1971.5909503065514427, 133.14166789178437745, 3.387132872796366608),
    (5226.495278852854561, 28729.085735721942674, 39307.89580009271061, 21213.794301586595867,
     5394.1960214247511077, 687.1870074920579083, 42.313330701600911252, 1.0),
)
_TAIL = (
    (7.7454501427834140764e-4, 0.0227238449892691845833, 0.24178072517745061177,
     1.27045825245236838258, 3.64784832476320460504, 5.7694972214606914055,
     4.6303378461565452959, 1.42343711074968357734),
    (1.05075007164441684324e-9, 5.475938084995344946e-4, 0.0151986665636164571966,
     0.14810397642748007459, 0.68976733498510000455, 1.6763848301838038494,
     2.05319162663775882187, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 0.0012426609473880784386,
     0.026532189526576123093, 0.29656057182850489123, 1.7848265399172913358,
     5.4637849111641143699, 6.6579046435011037772),
    (2.04426310338993978564e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5,
     7.868691311456132591e-4, 0.0148753612908506148525, 0.13692988092273580531,
     0.59983220655588793769, 1.0),
)
# fmt: on


@kernel
def fill_normal(state: State, values: Floats) -> None:
    for i in range(len(values)):
        # One draw has too few digits to reach the tails.
        coarse = math.floor(2**27 * uniform(state))
        values[i] = quantile((coarse + uniform(state)) / 2**27)


@kernel
def quantile(p: float) -> float:
    """Return the standard normal quantile of p, which is strictly between 0 and 1."""
    q = p - 0.5
    if abs(q) <= 0.425:
        r = 0.180625 - q * q
        return q * _polynomial(_CENTRE[0], r) / _polynomial(_CENTRE[1], r)
    r = math.sqrt(-math.log(p if q < 0 else 1 - p))
    ratio, r = (_TAIL, r - 1.6) if r <= 5 else (_FAR_TAIL, r - 5)
    return math.copysign(_polynomial(ratio[0], r) / _polynomial(ratio[1], r), q)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for coefficient in coefficients:
        value = value * x + coefficient
    return value
