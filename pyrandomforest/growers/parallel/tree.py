"""Growing trees: choosing each node's split, dividing its entries, and writing the tree out."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest.arrays import Floats, Ints, Longs, Words
from pyrandomforest.growers.parallel.buckets import Buckets
from pyrandomforest.growers.parallel.chance import below
from pyrandomforest.growers.parallel.contest import NO_SPLIT
from pyrandomforest.growers.parallel.criteria import describe
from pyrandomforest.growers.parallel.factors import Factors, has_level, search_factor
from pyrandomforest.growers.parallel.gini import Gini
from pyrandomforest.growers.parallel.items import Entries, Items, Summary
from pyrandomforest.growers.parallel.lanes import LANES, store
from pyrandomforest.growers.parallel.numeric import search_numbers
from pyrandomforest.growers.parallel.ranks import Ranks, prefetch_rank, rank_of
from pyrandomforest.growers.parallel.variance import Variance
from pyrandomforest.kernel import inlined, kernel, routine
from pyrandomforest.prefetch import prefetch
from pyrandomforest.trees.format import LEAF, Trees

DRAFT = np.dtype(
    [
        ("value", np.float64),
        ("gain", np.float64),
        ("start", np.uint32),
        ("stop", np.uint32),
        ("draws", np.int32),
        ("column", np.int32),
        ("left", np.uint32),
    ]
)
"""A node in the order it was made. `start` and `stop` are its stretch of entries. Once it is split
they are the rows on either side of its threshold, or `start` is where its set of levels starts."""

_AHEAD = 16
"""How many nodes before it is written out a draft's values are fetched."""


class Problem(NamedTuple):
    """What every tree grows from."""

    x: Floats
    ranks: Ranks
    levels: Ints
    y: Floats
    mtry: int
    nodesize: int
    most_nodes: int
    level_by_level: bool
    """Whether the limit on nodes can be reached. If not, depth first is kinder to the cache."""
    classifies: bool


class Room(NamedTuple):
    """Where one thread works."""

    entries: Entries
    """Two halves. A split moves a node's entries to the same places in the other half."""
    items: Items
    keys: Longs
    columns: Ints
    candidates: Longs
    drafts: NDArray[np.void]
    pending: NDArray[np.uint32]
    level_sets: Longs


@kernel
def grow_trees(
    problem: Problem,
    criterion: Variance | Gini,
    room: Room,
    buckets: Buckets | None,
    factors: Factors | None,
    inbag: Ints,
    streams: Words,
    first: int,
    trees: Trees,
    gain: Floats,
) -> int:
    """Grow a tree from each bag, from the `first` on, and return the number of the next to grow.

    That stops short at a classification tree that is a bare root, which is written all the same.
    """
    entries, drafts, pending = room.entries, room.drafts, room.pending
    half = len(entries) // 2
    for tree in range(first, len(inbag)):
        stream = streams[tree]
        drafts[0].start, drafts[0].stop = 0, _enter_bag(inbag[tree], problem.y, entries)
        for column in range(len(room.columns)):
            room.columns[column] = column
        pending[0], head, tail, nodes, words = 0, 0, 1, 1, 0
        while head < tail:
            draft = drafts[pending[head if problem.level_by_level else tail - 1]]
            head, tail = head + problem.level_by_level, tail - (not problem.level_by_level)
            start, stop = int64(draft.start), int64(draft.stop)
            own = entries[start:stop]
            nodesize = problem.nodesize if nodes > 1 else 0  # The root is always tried.
            node = describe(criterion, own, nodesize, room.items, stream)
            draft.value, draft.draws, draft.column, draft.gain = node.value, node.draws, LEAF, 0.0
            if not node.searchable or nodes >= problem.most_nodes:
                continue
            score, column, cut = _choose_split(
                problem, criterion, node, own, room, buckets, factors, stream
            )
            if score == NO_SPLIT:
                continue
            start = start - half if start >= half else start + half
            moved = entries[start : start + len(own)]
            if factors is not None and problem.levels[column]:
                lefts = _divide_by_set(own, problem.ranks, column, factors.chosen, moved)
                draft.start = words
                for word in range((problem.levels[column] + 63) >> 6):
                    room.level_sets[words] = factors.chosen[word]
                    words += 1
            else:
                lefts, draft.start, draft.stop = _divide_at(own, problem.ranks, column, cut, moved)
            draft.column, draft.left, draft.gain = column, nodes, score * node.unit * node.unit
            drafts[nodes].start, drafts[nodes].stop = start, start + lefts
            drafts[nodes + 1].start, drafts[nodes + 1].stop = start + lefts, start + len(own)
            pending[tail], pending[tail + 1] = nodes, nodes + 1
            tail, nodes = tail + 2, nodes + 2
        _write_tree(problem, room, nodes, trees, tree, gain)
        if nodes == 1 and problem.classifies:
            return tree
    return len(inbag)


@inlined
def _enter_bag(counts: Ints, y: Floats, entries: Entries) -> int:
    """Make an entry of each row that was drawn, and count them."""
    size = 0
    for row in range(len(counts)):
        entry = entries[uint64(size)]
        entry.row, entry.draws, entry.y = row, counts[row], y[row]
        size += counts[row] > 0
    return size


@inlined
def _choose_split(
    problem: Problem,
    criterion: Variance | Gini,
    node: Summary,
    entries: Entries,
    room: Room,
    buckets: Buckets | None,
    factors: Factors | None,
    stream: Words,
) -> tuple[float, int, int]:
    """Search `mtry` random columns. Return the best score, its column and, if numeric, its cut."""
    best, best_column, best_cut = NO_SPLIT, 0, 0
    columns, items, ranks, keys = room.columns, room.items, problem.ranks, room.keys
    used = 0
    for pick in range(problem.mtry):
        other = uint64(pick + below(stream, len(columns) - pick))
        column = int64(uint32(columns[other]))
        columns[other], columns[pick] = columns[pick], column
        if factors is not None and problem.levels[column]:
            levels = int64(problem.levels[column])
            score = search_factor(
                criterion, node, items, entries, ranks, column, levels, best, factors, keys, stream
            )
            if score > best:
                best, best_column = score, column
        else:
            if used == 0:  # Spare lanes repeat a column that is being fetched anyway.
                store(room.candidates, 0, column)
            room.candidates[0, used] = column
            used += 1
        if used == LANES or (used and pick == problem.mtry - 1):
            score, column, cut = search_numbers(
                criterion,
                node,
                items,
                entries,
                ranks,
                room.candidates,
                used,
                best,
                buckets,
                keys,
                stream,
            )
            if score > best:
                best, best_column, best_cut = score, column, cut
            used = 0
    return best, best_column, best_cut


@inlined
def _move(entries: Entries, i: int, goes_left: int, lefts: int, moved: Entries) -> int:
    """Move an entry to the front or the back, with no branch, and count those at the front."""
    place = lefts + ((len(entries) - 1 - i) & (goes_left - 1))
    entry, copy = entries[i], moved[uint64(place)]
    copy.row, copy.draws, copy.y = entry.row, entry.draws, entry.y
    return lefts + goes_left


@inlined
def _divide_at(
    entries: Entries, ranks: Ranks, column: int, cut: int, moved: Entries
) -> tuple[int, int, int]:
    """Send ranks below the cut left. Return how many went, and the rows nearest the cut."""
    lefts, lower, upper = 0, uint64(0), ~uint64(0)
    for i in range(len(entries)):
        prefetch_rank(ranks, column, entries, i)
        distance = rank_of(ranks, column, entries[i].row) - cut
        # Negative distances wrap round, so the nearest on the left is the largest of all.
        marked = uint64(distance << 32 | int64(entries[i].row))
        lower, upper = max(lower, marked), min(upper, marked)
        lefts = _move(entries, i, int64(distance < 0), lefts, moved)
    return lefts, uint32(lower), uint32(upper)


@inlined
def _divide_by_set(
    entries: Entries, ranks: Ranks, column: int, chosen: Longs, moved: Entries
) -> int:
    """Send the chosen levels left, and return how many entries went."""
    lefts = 0
    for i in range(len(entries)):
        goes_left = has_level(chosen, rank_of(ranks, column, entries[i].row))
        lefts = _move(entries, i, goes_left, lefts, moved)
    return lefts


@inlined
def _threshold(lower: float, upper: float) -> float:
    """Return the midpoint, or the lower value if rounding would send the upper one left."""
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


@routine
def _write_tree(
    problem: Problem, room: Room, nodes: int, trees: Trees, tree: int, gain: Floats
) -> None:
    """Write the drafts out in breadth-first order, after the trees before."""
    order, start, set_start = room.pending, trees.starts[tree], trees.set_starts[tree]
    order[0], listed, words = 0, 1, 0
    for position in range(nodes):
        prefetch(room.drafts, order[min(position + 2 * _AHEAD, listed - 1)])
        coming = room.drafts[order[min(position + _AHEAD, listed - 1)]]
        prefetch(problem.x, coming.column * problem.x.shape[1] + coming.start)
        prefetch(problem.x, coming.column * problem.x.shape[1] + coming.stop)
        draft, place = room.drafts[order[position]], uint64(start + position)
        node, column = trees.nodes[place], draft.column
        node.column, node.left, node.threshold = column, 0, 0.0
        trees.value[place], trees.weight[place], gain[place] = draft.value, draft.draws, draft.gain
        if column == LEAF:
            continue
        node.left, order[listed], order[listed + 1] = listed, draft.left, draft.left + 1
        listed += 2
        if problem.classifies:
            trees.value[place] = 0.0
        if problem.levels[column]:
            node.threshold = words
            for word in range((problem.levels[column] + 63) >> 6):
                trees.level_sets[set_start + words] = room.level_sets[draft.start + word]
                words += 1
        else:
            node.threshold = _threshold(
                problem.x[column, draft.start], problem.x[column, draft.stop]
            )
    trees.starts[tree + 1], trees.set_starts[tree + 1] = start + nodes, set_start + words
