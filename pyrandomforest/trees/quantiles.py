"""Quantiles of the training responses that share a row's leaves (Meinshausen, 2006)."""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import allocating_kernel, kernel, routine
from pyrandomforest.trees.routing import NO_LEAF

_ROUNDING = 1e-12
"""A cumulative weight this near a probability, relative to the total, has reached it."""

_AHEAD = 8


class LeafMembers(NamedTuple):
    """The training rows in each leaf. A row is known by its rank: its place in `sorted_y`."""

    sorted_y: Floats
    case_weights: Floats
    """By rank, `(n_rows,)`, or empty if the rows in a leaf share it equally."""
    starts: Longs
    """Where each tree's nodes start in `firsts`, which has a spare place after each tree."""
    firsts: Ints
    """Where each node's rows start in its tree's `ranks`."""
    ranks: Ints
    """Each tree's rows, leaf after leaf, `(n_trees, n_rows)`."""


@kernel
def list_members(members: LeafMembers, leaves: Ints, ranks: Ints, first: int) -> None:
    """Sort the rows of the trees from `first` on by their leaves, `(n_trees, n_rows)`, by counting.

    Rows with `NO_LEAF` go last, as if the spare place were their leaf.
    """
    for tree in range(first, first + len(leaves)):
        firsts = members.firsts[members.starts[tree] : members.starts[tree + 1]]
        own, listed, spare = leaves[tree - first], members.ranks[tree], len(firsts) - 1
        for row in range(len(own)):
            firsts[uint32(spare if own[row] == NO_LEAF else own[row])] += 1
        for node in range(1, len(firsts)):
            firsts[node] += firsts[node - 1]
        for row in range(len(own)):
            leaf = uint32(spare if own[row] == NO_LEAF else own[row])
            firsts[leaf] -= 1
            listed[uint32(firsts[leaf])] = ranks[row]


@routine
def _read_quantiles(
    sorted_y: Floats,
    weights: Floats,
    block_weights: Floats,
    shift: int,
    total: float,
    probabilities: Floats,
    out: Floats,
) -> None:
    """Find the least response whose cumulative weight reaches each ascending probability."""
    rank, below = 0, 0.0
    for place in range(len(probabilities)):
        target = max(probabilities[place] - _ROUNDING, 1e-300) * total
        while rank < len(weights) - 1 and below + weights[rank] < target:
            block = rank >> shift
            is_whole = rank == block << shift and (block + 1) << shift < len(weights)
            if is_whole and below + block_weights[block] < target:
                below, rank = below + block_weights[block], (block + 1) << shift
            else:
                below, rank = below + weights[rank], rank + 1
        found = rank
        while weights[found] == 0:  # Rounding has carried the search past the last row.
            found -= 1
        out[place] = sorted_y[found]


@allocating_kernel
def weighted_quantiles(
    members: LeafMembers, leaves: Ints, left_out: Ints, probabilities: Floats, out: Floats
) -> None:
    """Set `out`, `(n_rows, n_probabilities)`, for rows whose leaves are `(n_trees, n_rows)`.

    Each tree shares a weight of 1 among the training rows in the leaf, by their case weights. It
    skips the one whose rank is in `left_out`, `(n_rows,)`, which must be in the leaf or -1. Weights
    are also summed by blocks of about the square root of the training rows, so that a search skips
    most of them.
    """
    n_trained, n_trees, shift = len(members.sorted_y), len(leaves), 0
    while 1 << 2 * shift < n_trained:
        shift += 1
    weights, block_weights = np.zeros(n_trained), np.zeros((n_trained >> shift) + 1)
    touched, spans = np.empty(n_trained + 1, np.int32), np.zeros((n_trees + _AHEAD, 2), np.int64)
    ranks, case_weights = members.ranks.reshape(-1), members.case_weights
    is_weighted = len(case_weights) > 0
    for row in range(leaves.shape[1]):
        n_touched, total, own = 0, 0.0, left_out[row]
        # The leaves are looked up first, so that the processor overlaps these scattered loads.
        for tree in range(n_trees):
            node = members.starts[tree] + max(leaves[tree, row], 0)
            spans[tree, 0] = tree * n_trained + members.firsts[node]
            spans[tree, 1] = members.firsts[node + 1] - members.firsts[node]
        for tree in range(n_trees):
            prefetch(ranks, spans[tree + _AHEAD, 0])
            first, size = spans[tree, 0], spans[tree, 1]
            if leaves[tree, row] == NO_LEAF or size <= (own >= 0):
                continue
            leaf_weight = 0.0 if is_weighted else float(size - (own >= 0))
            if is_weighted:
                for place in range(first, first + size):
                    rank = uint32(ranks[uint64(place)])
                    leaf_weight += case_weights[rank] * (rank != own)
            unit, total = 1.0 / leaf_weight, total + 1
            for place in range(first, first + size):
                rank = uint32(ranks[uint64(place)])
                if rank != own:
                    share = unit * case_weights[rank] if is_weighted else unit
                    touched[uint64(n_touched)] = rank
                    n_touched += weights[rank] == 0
                    weights[rank] += share
                    block_weights[uint32(rank >> shift)] += share
        if total:
            sums = weights, block_weights, shift, total
            _read_quantiles(members.sorted_y, *sums, probabilities, out[row])
        for place in range(n_touched):
            rank = uint32(touched[place])
            weights[rank] = block_weights[uint32(rank >> shift)] = 0.0
