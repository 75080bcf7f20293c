"""What shuffling a column's out-of-bag values does to one tree's predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import uint32

from pyrandomforest.arrays import Bools, Floats, Ints
from pyrandomforest.kernel import kernel, routine
from pyrandomforest.trees.format import LEAF, Nodes, Trees
from pyrandomforest.trees.routing import BLOCK, descend


class Shuffled(NamedTuple):
    """One tree's out-of-bag rows, before and after the shuffles."""

    columns: Ints
    """Those that the tree splits on, ascending."""
    rows: Ints
    before: Ints
    """Each row's leaf."""
    after: Ints
    """Its leaf by column, repeat and row."""


@kernel
def _used_columns(trees: Trees, tree: int, width: int) -> Ints:
    columns = np.zeros(width + 1, np.int32)
    for node in range(trees.starts[tree], trees.starts[tree + 1]):
        columns[trees.nodes[node]["column"]] = 1  # A leaf marks the spare last place.
    count = 0
    for column in range(width):
        if columns[column]:
            columns[count] = column
            count += 1
    return columns[:count]


@kernel
def _marked_rows(marks: Bools, leaves: Ints) -> tuple[Ints, Ints]:
    rows, their_leaves = np.empty(len(marks), np.int32), np.empty(len(marks), np.int32)
    count = 0
    for row in range(len(marks)):
        rows[count], their_leaves[count] = row, leaves[row]
        count += marks[row]
    return rows[:count], their_leaves[:count]


@routine
def _narrow(nodes: Nodes, places: Ints, narrowed: Nodes, parents: Ints) -> None:
    """Copy a tree with each column replaced by its place, and list each node's parent."""
    for node in range(len(nodes)):
        column, left = nodes[node]["column"], nodes[node]["left"]
        narrowed[node]["threshold"] = nodes[node]["threshold"]
        narrowed[node]["left"] = left
        narrowed[node]["column"] = places[column]
        parents[left] = node  # A leaf writes to the root's entry, which is never read.
        parents[left + (column != LEAF)] = node


@routine
def _list_meetings(
    nodes: Nodes, parents: Ints, leaves: Ints, counts: Ints, met: Ints, highest: Ints
) -> None:
    """List for each column the rows whose path meets it, and the highest node where it does."""
    for place in range(len(counts)):
        counts[place], met[place, 0] = 0, -1
    for i in range(len(leaves)):
        node = uint32(leaves[i])
        while node > 0:
            node = uint32(parents[node])
            place = uint32(nodes[node]["column"])
            count = uint32(counts[place] + (met[place, uint32(counts[place])] != i))
            counts[place], met[place, count], highest[place, count] = count, i, node


@kernel
def _reroute(trees: Trees, tree: int, x: Floats, levels: Ints, shuffled: Shuffled) -> None:
    """Replace each donor in `shuffled.after` by the leaf that its value leads to.

    A block of rows is copied into a small table of the used columns. Only rows whose path meets
    the shuffled column, and whose value has changed, go down again, and only from that node.
    """
    columns, rows, before, after = shuffled
    original = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
    level_sets = trees.level_sets[trees.set_starts[tree] : trees.set_starts[tree + 1]]
    places, used_levels = np.empty(len(x) + 1, np.int32), np.empty(len(columns), np.int32)
    places[LEAF] = LEAF
    for place in range(len(columns)):
        places[columns[place]] = place
        used_levels[place] = levels[columns[place]]
    nodes, parents = np.empty_like(original), np.empty(len(original), np.int32)
    _narrow(original, places, nodes, parents)

    width = min(BLOCK, len(rows))
    table, kept = np.empty((len(columns), width)), np.empty(width)
    lists = len(columns), 1 + width  # They start at 1, after a mark that is no row.
    counts, met = np.empty(len(columns), np.int32), np.empty(lists, np.int32)
    highest, moving, at = np.empty_like(met), np.empty(width, np.int32), np.empty(width, np.int32)
    for first in range(0, len(rows), BLOCK):
        block, leaves = rows[first : first + BLOCK], before[first : first + BLOCK]
        _list_meetings(nodes, parents, leaves, counts, met, highest)
        for place in range(len(columns)):
            _gather(x[columns[place]], block, table[place])
        for place in range(len(columns)):
            values, own = x[columns[place]], table[place]
            _copy(own, kept, width)
            for repeat in range(after.shape[1]):
                donors = after[place, repeat, first : first + BLOCK]
                count = 0
                for k in range(1, 1 + counts[place]):
                    i = uint32(met[place, k])
                    moving[uint32(count)], at[uint32(count)] = i, highest[place, k]
                    own[i] = values[uint32(rows[uint32(donors[i])])]
                    count += own[i] != kept[i]
                _copy(leaves, donors, len(leaves))
                descend(nodes, level_sets, table, used_levels, moving, at, count, donors, 0)
            _copy(kept, own, width)


@routine
def _gather(values: Floats, rows: Ints, gathered: Floats) -> None:
    for i in range(len(rows)):
        gathered[i] = values[uint32(rows[i])]


@routine
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):  # A slice assignment takes seconds to compile.
        target[i] = source[i]


def shuffle_columns(
    trees: Trees,
    tree: int,
    x: Floats,
    levels: Ints,
    out_of_bag: Bools,
    leaves: Ints,
    shuffles: Callable[[int, int], Ints],
) -> Shuffled:
    """Shuffle each used column in turn, given `shuffles(columns, rows)` to choose the donors."""
    columns = _used_columns(trees, tree, len(x))
    rows, before = _marked_rows(out_of_bag, leaves)
    shuffled = Shuffled(columns, rows, before, shuffles(len(columns), len(rows)))
    _reroute(trees, tree, x, levels, shuffled)
    return shuffled
