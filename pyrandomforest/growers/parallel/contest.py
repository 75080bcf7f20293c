"""Keeping the best score in each lane, with fair ties.

Every score is multiplied by a random factor within 1e-12 of 1. That gives each tied split the same
chance, also where rounding has left equal scores a little apart, and costs no branch.

In classification R lets a number take the lead on a tie, with odds of a half, and never a factor.
Halving a factor's noise gives it R's chance against any number of tied columns. Without that, its
Gini importance would be up to a quarter above R's.
"""

from numba import int64

from pyrandomforest.arrays import Words
from pyrandomforest.growers.parallel.chance import random_bits
from pyrandomforest.growers.parallel.items import ITEM_BITS, ITEM_MASK, PADDING
from pyrandomforest.growers.parallel.lanes import (
    LANES,
    Lanes,
    as_floats,
    greater,
    in_lane,
    lane_numbers,
    spread,
    where,
)
from pyrandomforest.kernel import inlined

NO_SPLIT = 0.0
"""Lower than any split's score, even that of one that gains nothing."""

TIE = 2.0**-40
"""Figures closer than this, relative to their size, are tied."""

Contest = tuple[Lanes, Lanes, Lanes, int]
"""Each lane's best score, its entrant and the state of its noise; and the bits of noise unused."""

_BITS_OF_ONE = 0x3FF << 52
_LEAST_SEPARATION = 1e-24
_LEAST_BALANCE = 1e-10


@inlined
def open_contest(stream: Words, handicapped: bool) -> Contest:
    """Start a contest that nothing has entered."""
    odd_multiples = (lane_numbers() * 2 + 1) * 0x2545F4914F6CDD1D
    noise = odd_multiples * (int64(random_bits(stream)) | 1)
    return spread(NO_SPLIT), spread(0), noise, 52 + handicapped


@inlined
def score_of(separation: Lanes, left: Lanes, weight: float) -> Lanes:
    """Return the score of a split from the criterion's separation and its left side's weight."""
    # Under extreme class weights a side can be lighter than the rounding error of the whole.
    balance = greater(left * (weight - left), _LEAST_BALANCE * weight * weight)
    return greater(separation, _LEAST_SEPARATION) / balance


@inlined
def enter(contest: Contest, score: Lanes, entrant: Lanes) -> Contest:
    """Return the contest after one more entrant in each lane."""
    best, leader, noise, unused = contest
    noise = noise ^ noise << 13  # Marsaglia's xorshift.
    noise = noise ^ noise >> 7
    noise = noise ^ noise << 17
    score = score * as_floats(noise >> unused | _BITS_OF_ONE)
    return greater(score, best), where(score > best, entrant, leader), noise, unused


@inlined
def enter_gap(contest: Contest, score: Lanes, key: Lanes, following: Lanes) -> Contest:
    """Enter the gap between two sorted keys, if their ranks differ, as the upper rank."""
    is_gap = (following > (key | ITEM_MASK)) & (following < PADDING)
    return enter(contest, where(is_gap, score, NO_SPLIT), following >> ITEM_BITS)


@inlined
def winner(contest: Contest, lanes: int) -> tuple[float, int, int]:
    """Return the best score of the first few lanes, its lane and its entrant."""
    scores = where(lane_numbers() < lanes, contest[0], NO_SPLIT)
    best, best_lane = NO_SPLIT, 0
    for lane in range(LANES):
        score = in_lane(scores, lane)
        best_lane += (lane - best_lane) * (score > best)
        best = max(best, score)
    return best, best_lane, in_lane(contest[1], best_lane)
