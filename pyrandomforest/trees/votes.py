"""Counting the votes of classification trees."""

import numpy as np
from numba import int64

from pyrandomforest.arrays import Bools, Floats, Ints
from pyrandomforest.kernel import inlined, kernel
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.routing import NO_LEAF

NO_CLASS = -1
"""The winner of a row that has no votes."""


@inlined
def _leader(votes: Ints, row: int, cutoff: Floats, leader: int, rival: int) -> int:
    """Return the class with more votes for its cutoff, or the first if they tie."""
    if leader == NO_CLASS:
        return rival
    lead = votes[row, leader] / cutoff[leader]
    challenge = votes[row, rival] / cutoff[rival]
    return rival if challenge > lead or (challenge == lead and rival < leader) else leader


@kernel
def first_winners(votes: Ints, cutoff: Floats) -> Ints:
    """Return each row's class, with ties going to the first."""
    winners = np.empty(len(votes), np.int32)
    for row in range(len(votes)):
        leader = int64(NO_CLASS)
        for rival in range(len(cutoff)):
            if votes[row, rival] > 0:
                leader = _leader(votes, row, cutoff, leader, rival)
        winners[row] = leader
    return winners


@kernel
def count_votes(trees: Trees, leaves: Ints, votes: Ints) -> None:
    """Add each tree's vote for the rows that reached a leaf."""
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for row in range(leaves.shape[1]):
            if leaves[tree, row] != NO_LEAF:
                votes[row, int(trees.value[start + leaves[tree, row]])] += 1


@kernel
def rate_errors(winners: Ints, y: Floats, voted: Floats, rates: Floats) -> None:
    """Set `rates` to the share of wrong winners: overall, then by class. `voted` is scratch."""
    for place in range(len(rates)):
        rates[place] = voted[place] = 0.0
    for row in range(len(y)):
        if winners[row] != NO_CLASS:
            voted[1 + int(y[row])] += 1
            rates[1 + int(y[row])] += winners[row] != y[row]
    for place in range(1, len(rates)):
        voted[0] += voted[place]
        rates[0] += rates[place]
        rates[place] /= voted[place]
    rates[0] /= voted[0]


@kernel
def follow_votes(
    trees: Trees,
    leaves: Ints,
    scored: Bools,
    cutoff: Floats,
    votes: Ints,
    times: Ints,
    winners: Ints,
    y: Floats,
    voted: Floats,
    rates: Floats,
) -> None:
    """Add each tree's votes for the rows it scores, and note the error rates after it."""
    for tree in range(len(leaves)):
        start = trees.starts[tree]
        for row in range(len(votes)):
            if scored[tree, row]:
                vote = int(trees.value[start + leaves[tree, row]])
                votes[row, vote] += 1
                times[row] += 1
                winners[row] = _leader(votes, row, cutoff, int64(winners[row]), vote)
        rate_errors(winners, y, voted, rates[tree])
