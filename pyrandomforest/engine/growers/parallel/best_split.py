"""Keeping the best split in each lane, and breaking ties at random.

Every score is multiplied by a random factor within 1e-12 of 1. That gives each tied split the same
chance, also where rounding has left equal scores a little apart, and costs no branch.

In R's classification, a numeric column that ties with the best so far replaces it half the time,
and a factor never does. Halving a factor's noise gives it R's chance against any number of tied
columns. Without that, its Gini importance would be up to a quarter above R's.
"""

from numba import int64

from pyrandomforest._util.arrays import Words
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.parallel.lanes import (
    Lanes,
    as_floats,
    greater,
    greatest_of,
    in_lane,
    least_of,
    spread,
    where,
)
from pyrandomforest.engine.growers.parallel.rng import random_bits
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, INDEX_MASK, PADDING

NO_SPLIT = 0.0
"""Lower than any split's score, even that of one that gains nothing."""

TIE = 2.0**-40
"""Figures closer than this, relative to their size, are tied."""

BestSplits = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, int]
"""Each lane's best score and the candidate that has it; then the noise, its first and second
differences, and its shift. A random quadratic is as good as independent draws, and far cheaper.
"""

_BITS_OF_ONE = 0x3FF << 52
_MIN_SEPARATION = 1e-24
_MIN_BALANCE = 1e-10


@inlined
def start_search(numbers: Lanes, stream: Words, half_noise: bool) -> BestSplits:
    """Return the state before any split has been considered. `numbers` are the lanes' own."""
    seed = (numbers * 2 + 1) * 0x2545F4914F6CDD1D * (int64(random_bits(stream)) | 1)
    noise = (seed ^ seed >> 29) * 0x5851F42D4C957F2D
    step, acceleration = noise << 21 ^ seed >> 11, noise << 42 ^ seed << 7
    return spread(NO_SPLIT, numbers), spread(0, numbers), noise, step, acceleration, 52 + half_noise


@inlined
def score_of(separation: Lanes, left: Lanes, weight: float) -> Lanes:
    """Return the criterion's separation over the product of the two sides' weights."""
    # Under extreme class weights a side can be lighter than the rounding error of the whole.
    balance = greater(left * (weight - left), _MIN_BALANCE * weight * weight)
    return greater(separation, _MIN_SEPARATION) / balance


@inlined
def consider(splits: BestSplits, score: Lanes, candidate: Lanes) -> BestSplits:
    """Consider one more candidate in each lane, and keep the better."""
    best, chosen, noise, step, acceleration, shift = splits
    score = score * as_floats(noise >> shift | _BITS_OF_ONE)
    chosen = where(score > best, candidate, chosen)
    return greater(score, best), chosen, noise + step, step + acceleration, acceleration, shift


@inlined
def consider_split(splits: BestSplits, score: Lanes, key: Lanes, following: Lanes) -> BestSplits:
    """Consider a split between two neighbouring keys. Equal values cannot be split."""
    differs = (following > (key | INDEX_MASK)) & (following < PADDING)
    return consider(splits, where(differs, score, NO_SPLIT), following >> INDEX_BITS)


@inlined
def best_of_lanes(splits: BestSplits, numbers: Lanes, n_lanes: int) -> tuple[float, int, int]:
    """Return the best score of the first `n_lanes` lanes, its lane and its candidate."""
    scores = where(numbers < n_lanes, splits[0], NO_SPLIT)
    best = greatest_of(scores)
    lane = least_of(where(scores < best, n_lanes, numbers))
    return best, lane, in_lane(splits[1], lane)
