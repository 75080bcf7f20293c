"""Harrell's concordance of risk scores with survival times, in n log n time."""

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.data.survival import times_and_events


@inlined
def _count_below(tree: Ints, rank: int) -> int:
    """Count the ranks below this one in a Fenwick tree."""
    total = 0
    while rank:
        total, rank = total + tree[rank], rank & rank - 1
    return total


@inlined
def _insert(tree: Ints, rank: int) -> None:
    place = rank + 1
    while place < len(tree):
        tree[place] += 1
        place += place & -place


@kernel
def _count_pairs(
    ranks: Ints, groups: Longs, asks: Bools, joins: Bools, tree: Ints, scores: Floats
) -> None:
    """For each row that `asks`, count the lower ranks in earlier groups, among rows that `join`.

    An equal rank counts a half. `groups` ascends, and `ranks` and `scores` are `(n_sets, n_rows)`.
    """
    for each in range(len(ranks)):
        for place in range(len(tree)):
            tree[place] = 0
        own, joined = ranks[each], 0
        for row in range(len(own)):
            while groups[joined] < groups[row]:
                if joins[joined]:
                    _insert(tree, own[joined])
                joined += 1
            if asks[row]:
                scores[each, row] = (
                    _count_below(tree, own[row]) + _count_below(tree, own[row] + 1)
                ) / 2


def _pairs(ranks: Ints, keys: Longs, asks: Bools, joins: Bools) -> tuple[Floats, Floats]:
    """Return what `_count_pairs` counts for groups of equal `keys`, and the most it could count."""
    order = np.argsort(keys, kind="stable")
    groups, scores, most = keys[order], np.zeros(ranks.shape), np.empty(len(keys))
    tree = np.empty(ranks.max(initial=0) + 2, np.int32)
    _count_pairs(ranks.take(order, axis=1), groups, asks[order], joins[order], tree, scores)
    most[order] = np.append(0, np.cumsum(joins[order]))[np.searchsorted(groups, groups)]
    return scores.take(np.argsort(order), axis=1), most * asks


def concordant_pairs(
    ranks: Ints, y: Floats, as_ranger: bool = False, both_ends: bool = False
) -> tuple[Floats, Floats]:
    """Count each row's concordant pairs, `(n_sets, n_rows)`, and its comparable ones, `(n_rows,)`.

    `ranks` orders the risks from 0. A pair belongs to its earlier row, or with `both_ends` to both.
    An event is earlier than a censoring at the same time, but ranger never calls that concordant.
    """
    times, events = times_and_events(y)
    moments, everyone = np.unique(times, return_inverse=True)[1], np.ones(len(y), np.bool_)
    keys, sides = 2 * moments + ~events, [(ranks, -1, events, everyone)]
    if both_ends:
        sides.append((ranks.max(initial=0) - ranks, 1, everyone, events))
    concordant, comparable = np.zeros(ranks.shape), np.zeros(len(y))
    for own, sign, asks, joins in sides:
        scores, most = _pairs(own, sign * (moments if as_ranger else keys), asks, joins)
        concordant += scores
        comparable += most
        if as_ranger:
            partners = asks & joins if sign > 0 else ~events
            comparable += (asks & ~partners) * np.bincount(moments, partners)[moments]
            for each, row in zip(concordant, own, strict=True):
                cells = np.unique(moments * (row.max() + 1) + row, return_inverse=True)[1]
                each += (asks & ~partners) * np.bincount(cells, partners)[cells] / 2
    return concordant, comparable


def concordance(risks: Floats, y: Floats, as_ranger: bool = False) -> float:
    """Return the share of the comparable pairs whose earlier row has the higher risk.

    Rows with no risk are left out. It is NaN if no pair can be compared.
    """
    known = ~np.isnan(risks)
    if not known.any():
        return np.nan
    ranks = np.unique(risks[known], return_inverse=True)[1].astype(np.int32)
    concordant, comparable = concordant_pairs(ranks[None], y[known], as_ranger)
    return float(concordant.sum() / (comparable.sum() or np.nan))
