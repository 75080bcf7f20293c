"""Quantiles of the training responses that share a row's leaves (Meinshausen, 2006).

A row adds up the weights of the members of its small leaves one by one. It only searches its large
leaves, whose members are in order, so that the time hardly depends on their size.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import allocating_kernel, inlined, kernel, routine
from pyrandomforest.trees.routing import NO_LEAF

_ROUNDING = 1e-12
"""A cumulative weight this near a probability, relative to the total, has reached it."""

_AHEAD = 8
"""How many trees ahead a row prefetches its leaves' members."""

_LARGE_LEAF = 48
"""With more members than this for each probability, a leaf is faster to search than to add up."""

ROWS_PER_MARK = 4
"""A large leaf has at most one mark for this many members."""

_RUN = 16
"""How many members `_count_below` searches without a branch."""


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
    """Each tree's rows, leaf after leaf and ascending in each, `(n_trees, n_rows)`."""
    marks: Ints
    """For a large leaf, how many members lie below each of some evenly spaced ranks. They start at
    the leaf's place in the flattened `ranks`, divided by `ROWS_PER_MARK`."""
    running_weights: Floats
    """The running sum of `case_weights` in each large leaf, laid out as the flattened `ranks`."""


@kernel
def list_members(members: LeafMembers, leaves: Ints, order: Longs, first: int) -> None:
    """Sort the rows of the trees from `first` on by their leaves, by counting.

    `leaves` is `(n_trees, n_rows)`, and `order` has the row of each rank. Rows with `NO_LEAF` go
    last, as if the spare place were their leaf.
    """
    for tree in range(first, first + len(leaves)):
        firsts = members.firsts[members.starts[tree] : members.starts[tree + 1]]
        own, listed, spare = leaves[tree - first], members.ranks[tree], len(firsts) - 1
        for row in range(len(own)):
            firsts[uint32(spare if own[row] == NO_LEAF else own[row])] += 1
        total = largest = 0
        for node in range(len(firsts)):
            total, largest = total + firsts[node], max(largest, firsts[node])
            firsts[node] = total
        for rank in range(len(own) - 1, -1, -1):
            found = own[uint64(order[uint64(rank)])]
            leaf = uint32(spare if found == NO_LEAF else found)
            firsts[leaf] -= 1
            listed[uint32(firsts[leaf])] = rank
        for node in range(spare if largest > _LARGE_LEAF else 0):
            start, stop = firsts[node], firsts[node + 1]
            if stop - start > _LARGE_LEAF:
                _index_leaf(members, listed[start:stop], tree * len(own) + start)


@inlined
def _mark_shift(n_trained: int, size: int) -> int:
    """Return the logarithm of the ranks from one mark to the next, in a leaf of this size."""
    shift = 0
    while n_trained >> shift >= size // ROWS_PER_MARK:
        shift += 1
    return shift


@routine
def _index_leaf(members: LeafMembers, ranks: Ints, first: int) -> None:
    """Fill in a large leaf's `marks`, which start at 0, and its `running_weights`."""
    n_trained, marks, weight = len(members.sorted_y), members.marks[first // ROWS_PER_MARK :], 0.0
    shift = _mark_shift(n_trained, len(ranks))
    for rank in ranks:
        marks[uint32(rank >> shift)] += 1
    below = 0
    for mark in range((n_trained >> shift) + 1):
        marks[mark], below = below, below + marks[mark]
    for place in range(len(ranks) if len(members.case_weights) else 0):
        weight += members.case_weights[ranks[place]]
        members.running_weights[first + place] = weight


class _LargeLeaves(NamedTuple):
    """One row's large leaves. Each array is `(n_trees,)`."""

    first: Longs
    """Where the leaf starts in the flattened `ranks`."""
    size: Longs
    shift: Longs
    below: Longs
    """The members below the mark that the search has reached."""
    unit: Floats
    """One over the leaf's weight."""


@inlined
def _count_below(ranks: Ints, first: int, size: int, least: int, rank: int) -> int:
    """Count a large leaf's members below a rank, given that there are at least `least`."""
    while least + _RUN < size and ranks[uint64(first + least + _RUN)] < rank:
        least += _RUN
    count = min(least, size - _RUN)
    for step in (8, 4, 2, 1, 1):  # These add up to `_RUN`, and need no branch.
        count += step * (ranks[uint64(first + count + step - 1)] < rank)
    return count


@routine
def _search_rank(
    members: LeafMembers,
    ranks: Ints,
    large: _LargeLeaves,
    n_large: int,
    own: int,
    weights: Floats,
    block_weights: Floats,
    shift: int,
    target: float,
) -> int:
    """Find by bisection a rank of the least response whose cumulative weight reaches `target`."""
    y, is_weighted = members.sorted_y, len(members.case_weights) > 0
    own_weight = members.case_weights[own] if is_weighted else 1.0
    low, small_below = 0, 0.0
    for level in range(2 * shift - 1, -1, -1):
        middle = low + (1 << level)
        if middle >= len(y):
            continue
        if y[low] == y[min(middle + (1 << level), len(y)) - 1]:
            break
        small = small_below
        for weight in (
            block_weights[low >> shift : middle >> shift] if level >= shift else weights[low:middle]
        ):
            small += weight
        below, skipped = small, 0 <= own < middle
        for leaf in range(n_large):  # In a loop of their own, these scattered loads overlap.
            first = large.first[leaf]
            mark = uint64(first) // uint64(ROWS_PER_MARK) + uint64(middle >> large.shift[leaf])
            large.below[leaf] = members.marks[mark]
            if level < large.shift[leaf]:
                prefetch(ranks, first + large.below[leaf])
        for leaf in range(n_large):
            first, count = large.first[leaf], large.below[leaf]
            if level < large.shift[leaf]:
                count = _count_below(ranks, first, large.size[leaf], count, middle)
            weight = float(count - skipped)
            if is_weighted and weight:  # The floor keeps a light row that rounding loses.
                weight = members.running_weights[uint64(first + count - 1)] - skipped * own_weight
                weight = max(weight, 1e-200)
            below += weight * large.unit[leaf]
        if below < target:
            low, small_below = middle, small
    return low


@inlined
def _target(probability: float, total: float) -> float:
    return max(probability - _ROUNDING, 1e-300) * total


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
        target = _target(probabilities[place], total)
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
    is_weighted, most_added = len(case_weights) > 0, _LARGE_LEAF * len(probabilities)
    table = np.empty((4, n_trees), np.int64)
    large = _LargeLeaves(table[0], table[1], table[2], table[3], np.empty(n_trees))
    for row in range(leaves.shape[1]):
        n_touched, n_large, total, own = 0, 0, 0.0, left_out[row]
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
            if size > most_added:
                whole = members.running_weights[first + size - 1] if is_weighted else float(size)
                rest = whole - (own >= 0) * (case_weights[own] if is_weighted else 1.0)
                if rest > whole / 2:  # Or else the subtraction has lost digits.
                    large.first[n_large], large.size[n_large] = first, size
                    large.shift[n_large] = _mark_shift(n_trained, size)
                    large.unit[n_large], n_large, total = 1.0 / rest, n_large + 1, total + 1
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
        sums = weights, block_weights, shift
        if n_large:
            for place in range(len(probabilities)):
                target = _target(probabilities[place], total)
                found = _search_rank(members, ranks, large, n_large, own, *sums, target)
                out[row, place] = members.sorted_y[found]
        elif total:
            _read_quantiles(members.sorted_y, *sums, total, probabilities, out[row])
        for place in range(n_touched):
            rank = uint32(touched[place])
            weights[rank] = block_weights[uint32(rank >> shift)] = 0.0
