"""Harrell's concordance of risk scores with survival times, in n log n time."""

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.data.survival import times_and_events


@inlined
def _count_below(fenwick: Ints, rank: int) -> int:
    """Count the ranks below this one in a Fenwick tree."""
    total = 0
    while rank:
        total, rank = total + fenwick[rank], rank & rank - 1
    return total


@inlined
def _insert(fenwick: Ints, rank: int) -> None:
    place = rank + 1
    while place < len(fenwick):
        fenwick[place] += 1
        place += place & -place


@kernel
def _count_pairs(
    ranks: Ints, groups: Longs, is_query: Bools, is_counted: Bools, fenwick: Ints, scores: Floats
) -> None:
    """For each row that is a query, count the lower ranks among the counted rows of earlier groups.

    An equal rank counts a half. `groups` ascends, and `ranks` and `scores` are `(n_sets, n_rows)`.
    """
    for each in range(len(ranks)):
        for place in range(len(fenwick)):
            fenwick[place] = 0
        own, joined = ranks[each], 0
        for row in range(len(own)):
            while groups[joined] < groups[row]:
                if is_counted[joined]:
                    _insert(fenwick, own[joined])
                joined += 1
            if is_query[row]:
                scores[each, row] = (
                    _count_below(fenwick, own[row]) + _count_below(fenwick, own[row] + 1)
                ) / 2


def _pairs(ranks: Ints, keys: Longs, is_query: Bools, is_counted: Bools) -> tuple[Floats, Floats]:
    """Return what `_count_pairs` counts for groups of equal `keys`, and the most it could count."""
    order = np.argsort(keys, kind="stable")
    groups, scores, most = keys[order], np.zeros(ranks.shape), np.empty(len(keys))
    fenwick = np.empty(ranks.max(initial=0) + 2, np.int32)
    _count_pairs(
        ranks.take(order, axis=1), groups, is_query[order], is_counted[order], fenwick, scores
    )
    most[order] = np.append(0, np.cumsum(is_counted[order]))[np.searchsorted(groups, groups)]
    return scores.take(np.argsort(order), axis=1), most * is_query


def concordant_pairs(
    ranks: Ints, y: Floats, as_ranger: bool = False, both_ends: bool = False
) -> tuple[Floats, Floats]:
    """Count each row's concordant pairs, `(n_sets, n_rows)`, and its comparable ones, `(n_rows,)`.

    `ranks` orders the risks from 0. A pair belongs to its earlier row, or with `both_ends` to both.
    An event is earlier than a censoring at the same time, but ranger never calls that concordant.
    """
    times, events = times_and_events(y)
    time_ranks, everyone = np.unique(times, return_inverse=True)[1], np.ones(len(y), np.bool_)
    keys, sides = 2 * time_ranks + ~events, [(ranks, -1, events, everyone)]
    if both_ends:
        sides.append((ranks.max(initial=0) - ranks, 1, everyone, events))
    concordant, comparable = np.zeros(ranks.shape), np.zeros(len(y))
    for own, sign, is_query, is_counted in sides:
        scores, most = _pairs(own, sign * (time_ranks if as_ranger else keys), is_query, is_counted)
        concordant += scores
        comparable += most
        if as_ranger:  # It compares rows of one time too, but only a tie in risk scores a half.
            partners = is_query & is_counted if sign > 0 else ~events
            comparable += (is_query & ~partners) * np.bincount(time_ranks, partners)[time_ranks]
            for each, row in zip(concordant, own, strict=True):
                cells = np.unique(time_ranks * (row.max() + 1) + row, return_inverse=True)[1]
                each += (is_query & ~partners) * np.bincount(cells, partners)[cells] / 2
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
