"""Growing one tree on a bag, best leaf first.

Each column's rows are sorted once for the whole fit. A tree keeps those of its bag, and every
split partitions them stably, so a leaf's rows are one sorted stretch of each column's list.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.companions.gbm.ensemble import UNUSED, Ensemble, apply_split
from pyrandomforest.companions.gbm.search import (
    Levels,
    Rows,
    Tally,
    search_levels,
    search_numbers,
    set_missing_aside,
)


class Table(NamedTuple):
    """The predictors. The rows that train come first, and `order` sorts them by each column."""

    x: Floats
    levels: Ints
    order: Rows


class Offers(NamedTuple):
    """The best split of each node."""

    gain: Floats
    column: Ints
    threshold: Floats
    level_sets: Words
    tallies: Floats
    """Those of its three children."""


class Sapling(NamedTuple):
    """Room to grow a tree."""

    in_bag: Bools
    terms: Floats
    """For each row of the bag, its weighted residual and its weight."""
    at: Ints
    """The node of every row, whether in the bag or not."""
    rows: Rows
    """The bag's rows as sorted by each column."""
    spare: Rows
    stretch: Longs
    """Where each node starts and stops in `rows`."""
    tallies: Floats
    leaves: Ints
    offers: Offers
    levels: Levels


def new_sapling(table: Table, bag: int, trees: Ensemble) -> Sapling:
    (columns, training), nodes = table.order.shape, trees.value.shape[1]
    levels = table.levels.max()
    return Sapling(
        np.zeros(training, np.bool_),
        np.zeros((training, 2)),
        np.zeros(table.x.shape[1], np.int32),
        np.zeros((columns, bag + 1), np.uint32),  # Filtering without a branch writes one too many.
        np.zeros((2, bag + 1), np.uint32),
        np.zeros((nodes, 2), np.int64),
        np.zeros((nodes, 3)),
        np.zeros(nodes, np.int32),
        Offers(
            np.zeros(nodes),
            np.zeros(nodes, np.int32),
            np.zeros(nodes),
            np.zeros((nodes, trees.level_sets.shape[2]), np.uint64),
            np.zeros((nodes, 3, 3)),
        ),
        Levels(np.zeros((levels, 3)), np.zeros(levels), np.zeros(levels, np.int64)),
    )


@inlined
def put_tally(target: Floats, tally: Tally) -> None:
    target[0], target[1], target[2] = tally


@routine
def _keep_bag(order: Rows, in_bag: Bools, rows: Rows) -> None:
    kept = uint64(0)
    for place in range(uint64(len(order))):
        rows[kept] = order[place]
        kept += uint64(in_bag[order[place]])


@routine
def _partition(rows: Rows, at: Ints, left: int, spare: Rows) -> tuple[int, int]:
    """Put the left child's rows first, then the right's and the missing. Count the first two."""
    lefts = rights = others = uint64(0)
    for place in range(uint64(len(rows))):
        row = rows[place]
        side = at[row] - left
        rows[lefts] = spare[0, rights] = row
        lefts += uint64(side == 0)
        rights += uint64(side == 1)
        if side == 2:
            spare[1, others] = row
            others += uint64(1)
    for place in range(rights):
        rows[lefts + place] = spare[0, place]
    for place in range(others):
        rows[lefts + rights + place] = spare[1, place]
    return int64(lefts), int64(rights)


@routine
def _make_offer(table: Table, sapling: Sapling, node: int, least: int) -> None:
    offers, terms = sapling.offers, sapling.terms
    whole = sapling.tallies[node, 0], sapling.tallies[node, 1], sapling.tallies[node, 2]
    start, stop = sapling.stretch[node, 0], sapling.stretch[node, 1]
    offers.gain[node] = 0.0
    for column in range(len(table.x)):
        values, count, best = table.x[column], table.levels[column], offers.gain[node]
        rest, missing = set_missing_aside(values, sapling.rows[column, start:stop], terms, whole)
        rows = sapling.rows[column, start + int(missing[2]) : stop]
        if count:
            gain, cut, left, right = search_levels(
                values, rows, terms, rest, missing, least, best, count, sapling.levels
            )
        else:
            gain, cut, left, right = search_numbers(values, rows, terms, rest, missing, least, best)
        if gain > best:
            offers.gain[node], offers.column[node], offers.threshold[node] = gain, column, cut
            put_tally(offers.tallies[node, 0], left)
            put_tally(offers.tallies[node, 1], right)
            put_tally(offers.tallies[node, 2], missing)
            for word in range(offers.level_sets.shape[1]):
                offers.level_sets[node, word] = 0
            for place in range(int(cut) if count else 0):
                level = sapling.levels.order[place]
                offers.level_sets[node, level >> 6] |= uint64(1) << uint64(level & 63)


@routine
def _accept(
    table: Table, sapling: Sapling, trees: Ensemble, tree: int, split: int, node: int
) -> None:
    offers, column = sapling.offers, sapling.offers.column[node]
    trees.node[tree, split], trees.column[tree, split] = node, column
    trees.threshold[tree, split] = 0.0 if table.levels[column] else offers.threshold[node]
    trees.gain[tree, split] = offers.gain[node]
    for word in range(offers.level_sets.shape[1]):
        trees.level_sets[tree, split, word] = offers.level_sets[node, word]
    for side in range(3):
        for part in range(3):
            sapling.tallies[3 * split + 1 + side, part] = offers.tallies[node, side, part]
    apply_split(trees, tree, split, table.x[column], table.levels[column] > 0, sapling.at)


@routine
def _divide(sapling: Sapling, node: int, left: int) -> None:
    stretch = sapling.stretch
    start, stop = stretch[node, 0], stretch[node, 1]
    lefts = rights = 0
    for column in range(len(sapling.rows)):
        rows = sapling.rows[column, start:stop]
        lefts, rights = _partition(rows, sapling.at, left, sapling.spare)
    stretch[left, 0] = start
    stretch[left, 1] = stretch[left + 1, 0] = start + lefts
    stretch[left + 1, 1] = stretch[left + 2, 0] = start + lefts + rights
    stretch[left + 2, 1] = stop


@routine
def grow(table: Table, sapling: Sapling, trees: Ensemble, tree: int, least: int) -> int:
    """Grow on the bag, whose tally is the root's. Return the number of splits."""
    depth, leaves, gains = trees.node.shape[1], sapling.leaves, sapling.offers.gain
    for column in range(len(table.x)):
        _keep_bag(table.order[column], sapling.in_bag, sapling.rows[column])
    sapling.at[:] = 0
    for split in range(depth):
        trees.node[tree, split] = UNUSED
    leaves[0], sapling.stretch[0, 1] = 0, int(sapling.tallies[0, 2])
    for split in range(depth):
        for node in range(max(0, 3 * split - 2), 3 * split + 1):
            _make_offer(table, sapling, node, least)
        best = 0
        for place in range(1, 2 * split + 1):
            if gains[leaves[place]] > gains[leaves[best]]:
                best = place
        node, left = int64(leaves[best]), 3 * split + 1
        if gains[node] == 0:
            return split
        _accept(table, sapling, trees, tree, split, node)
        leaves[best], leaves[2 * split + 1], leaves[2 * split + 2] = left, left + 1, left + 2
        if split + 1 < depth:
            _divide(sapling, node, left)
    return depth
