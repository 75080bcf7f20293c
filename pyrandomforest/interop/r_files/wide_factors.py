"""Splits into sets of more levels than R's ranger can hold, as tests of the levels' codes.

ranger keeps a set as the binary digits of one double. But its nodes name their children, and two
nodes may name the same one. So a wider split becomes a binary search for the code's run of levels,
whose every branch ends at one of the split's two children. The search's nodes follow the tree's
own, which keep their numbers.
"""

from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest.data.columns.labels import MAX_LEVELS
from pyrandomforest.storage.state import require

_MAX_STEPS = 1 + MAX_LEVELS.bit_length()


class Searches(NamedTuple):
    """The nodes that stand for some splits. All but `entry` are `(n_new_nodes,)`."""

    entry: Longs
    """The node at which each split's search starts, `(n_splits,)`."""
    threshold: Floats
    left: Longs
    right: Longs


def _reaching(left: Ints, splits: Longs, goes_left: Bools) -> Bools:
    """Mark the levels that can reach each split, `(n_splits, n_levels)`."""
    reaches = np.ones((len(left), goes_left.shape[1]), np.bool_)
    reaches[left[splits]], reaches[left[splits] + 1] = goes_left, ~goes_left
    parents: Ints = np.zeros(1, np.int32)
    while len(parents := parents[left[parents] > 0]):
        children = np.concatenate([left[parents], left[parents] + 1])
        reaches[children] &= reaches[np.tile(parents, 2)]
        parents = children
    return reaches[splits]


def _top_bit(counts: Longs) -> Longs:
    """Return the largest power of two up to each count, or 0."""
    return (np.int64(1) << np.frexp(counts)[1]) >> 1


def searches(left: Ints, splits: Longs, goes_left: Bools, first: int) -> Searches:
    """Build the searches for one tree's splits on one factor, as nodes numbered from `first`.

    `left` has each node's left child, and `goes_left` is `(n_splits, n_levels)`. Only the levels
    that can reach a split divide its runs, which keeps the searches of deep splits short.
    """
    owner, level = np.nonzero(_reaching(left, splits, goes_left))
    child = left[splits][owner] + ~goes_left[owner, level]
    entry = left[splits].astype(np.int64)
    entry[owner] = child  # This stands if all the levels go one way.
    ends = np.flatnonzero((owner[:-1] == owner[1:]) & (child[:-1] != child[1:]))
    counts = np.bincount(owner[ends], minlength=len(splits))
    before, node = first + np.cumsum(counts) - counts - 1, first + np.arange(len(ends))
    # A search's tests are in order of threshold. The lowest bit of a rank gives a test's height.
    rank = node - before[owner[ends]]
    down = (rank & -rank) >> 1
    up = np.minimum(down, _top_bit(counts[owner[ends]] - rank))
    return Searches(
        entry=np.where(counts > 0, before + _top_bit(counts), entry),
        threshold=level[ends].astype(np.float64) + 1.5,
        left=np.where(down > 0, node - down, child[ends]),
        right=np.where(up > 0, node + up, child[ends + 1]),
    )


def follow(
    split_nodes: Longs, n_codes: int, nodes: tuple[Floats, Longs, Longs], is_search: Bools
) -> Longs:
    """Return the child at which each code leaves each split's search, `(n_splits, n_codes)`.

    `nodes` has the threshold and the two children of every node, the searches' included.
    """
    threshold, left, right = nodes
    at = np.repeat(split_nodes, n_codes)
    moving = np.arange(len(at))
    for _ in range(_MAX_STEPS):
        now = at[moving]
        at[moving] = np.where(moving % n_codes + 1 <= threshold[now], left[now], right[now])
        moving = moving[is_search[at[moving]]]
    require(not len(moving), "a factor split is not valid")
    return at.reshape(-1, n_codes)
