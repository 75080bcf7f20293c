"""R's regression tree. It works on the bag's draws, with the copies of a row kept apart."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest.arrays import Floats, Ints, Longs
from pyrandomforest.growers.plan import Batch, Plan
from pyrandomforest.growers.r_stream.bags import Bagger, pick
from pyrandomforest.growers.r_stream.contest import NOBODY, TieRule, contest, regression_rule
from pyrandomforest.growers.r_stream.sapling import (
    Sapling,
    add_leaf,
    add_level_set,
    add_split,
    harvest,
    new_sapling,
    partition,
)
from pyrandomforest.growers.r_stream.sorting import ORIGIN, Sorter, new_sorter, r_sort, stable_sort
from pyrandomforest.growers.ranking import rank_columns
from pyrandomforest.kernel import inlined, kernel, routine
from pyrandomforest.random.generator import Stream
from pyrandomforest.random.twister import State, uniform


class Data(NamedTuple):
    x: Floats
    ranks: Ints
    levels: Ints
    y: Floats
    untied: Longs
    """For each column, the largest node whose distinct rows are likely to have distinct values."""
    rank_bits: int
    mtry: int
    nodesize: int
    rule: TieRule


class Work(NamedTuple):
    rows: Ints
    candidates: Ints
    spare: Ints
    y: Floats
    """The current node's responses, by position."""
    left_size: Ints
    """This and the next two go by gap."""
    left_sum: Floats
    scores: Floats


class Levels(NamedTuple):
    """A factor's levels in the current node. The key that a factor sorts by is the level's mean."""

    means: Floats
    counts: Ints
    present: Floats


class RegressionTrees:
    """Grows one regression tree after another."""

    def __init__(self, plan: Plan, stream: Stream) -> None:
        self._state = stream.state
        self._bagger = Bagger(plan, stream)
        self._sapling = new_sapling(plan, stream.release)
        ranks = rank_columns(plan.x, plan.levels)
        size, widest = int(plan.sampsize.sum()), int(plan.levels.max())
        self._data = Data(
            plan.x,
            ranks,
            plan.levels,
            plan.y,
            np.array([_untied_size(column, size) for column in ranks], np.int64),
            len(plan.y).bit_length(),
            plan.mtry,
            plan.nodesize,
            regression_rule(stream.release),
        )
        self._sorter = new_sorter(size)
        self._work = Work(
            np.empty(size, np.int32),
            np.empty(len(plan.x), np.int32),
            np.empty(size, np.int32),
            np.empty(size),
            np.empty(size, np.int32),
            np.empty(size),
            np.empty(size),
        )
        levels = Levels(np.empty(widest), np.empty(widest, np.int32), np.empty(widest))
        self._levels = levels if widest else None  # None keeps their code from being compiled.

    def grow(self) -> Batch:
        bag = self._bagger.draw()
        size, words = _grow(
            self._state, self._data, self._work, self._sorter, self._levels, self._sapling, bag
        )
        inbag = np.bincount(bag, minlength=len(self._data.y)).astype(np.int32)
        return harvest(self._sapling, size, words, inbag, self._data.x)


def _untied_size(ranks: Ints, most: int) -> int:
    counts = np.bincount(ranks)
    tied_pairs = counts @ (counts - 1)
    return int(2 * len(ranks) / tied_pairs**0.5) if tied_pairs else most


@kernel
def _grow(
    state: State,
    data: Data,
    work: Work,
    sorter: Sorter,
    levels: Levels | None,
    tree: Sapling,
    bag: Ints,
) -> tuple[int, int]:
    """Grow a tree breadth first. Return its number of nodes, and of words of level sets."""
    for i in range(len(bag)):
        work.rows[i] = bag[i]
    node, size, words = int64(0), 1, int64(0)
    add_leaf(tree, node, node, len(bag))
    for node in range(len(tree.nodes)):
        if node == size:
            break
        rows = work.rows[tree.start[node] : tree.stop[node]]
        mean = 0.0
        for i in range(len(rows)):
            work.y[i] = data.y[uint32(rows[i])]
            mean = (i * mean + work.y[i]) / (i + 1)
        tree.value[node], tree.weight[node] = mean, len(rows)
        if size == len(tree.nodes) or (node > 0 and len(rows) <= data.nodesize):
            continue
        column, threshold, gain, last = _search(state, data, work, sorter, levels, rows, mean)
        if column == NOBODY:
            continue
        _load_keys(data, work, sorter, levels, rows, column)
        for i in range(len(rows)):
            work.scores[i] = _value(data, levels, column, rows[i])
        left = partition(rows, work.scores, threshold, work.spare)
        if levels is not None and data.levels[column]:
            means, offset = levels.means[: data.levels[column]], words
            words = add_level_set(tree.level_sets, words, means, threshold)
            threshold = offset
        if left == 0:
            # A fault of R's, kept: the left child gets the draw whose number is an array position.
            _load_keys(data, work, sorter, levels, rows, last)
            r_sort(sorter, len(rows))
            for i in range(len(rows) - 1, 0, -1):
                rows[i] = rows[i - 1]
            rows[0] = bag[tree.start[node] + (sorter.items[0] & ORIGIN)]
        add_split(tree, node, column, threshold, size, min(max(left, 1), len(rows) - 1))
        tree.gain[node] = gain
        size += 2
    return size, words


@inlined
def _search(
    state: State,
    data: Data,
    work: Work,
    sorter: Sorter,
    levels: Levels | None,
    rows: Ints,
    mean: float,
) -> tuple[int, float, float, int]:
    """Return the winning column, its threshold and gain, and the last column tried."""
    for column in range(len(work.candidates)):
        work.candidates[column] = column
    winner, best, best_threshold, ties = NOBODY, 0.0, 0.0, 1
    threshold = 0.0  # As in R, a candidate with no good gap takes over the one before's.
    for tried in range(data.mtry):
        column = int64(pick(state, work.candidates, len(work.candidates) - tried))
        if not _load_keys(data, work, sorter, levels, rows, column):
            continue
        sorted_well = False
        if len(rows) <= data.untied[column] and not data.levels[column]:
            stable_sort(sorter, len(rows), data.rank_bits)
            sorted_well = _ties_are_alike(sorter.items, work.y, len(rows))
            if not sorted_well:
                _load_keys(data, work, sorter, levels, rows, column)
        if not sorted_well:
            r_sort(sorter, len(rows))
        gaps = _score_gaps(work, sorter.items, len(rows), len(rows) * mean)
        gap, score = contest(state, data.rule, work.scores[:gaps], 0.0)
        if gap != NOBODY:
            above = work.left_size[gap]
            lower = _value(data, levels, column, rows[sorter.items[above - 1] & ORIGIN])
            upper = _value(data, levels, column, rows[sorter.items[above] & ORIGIN])
            threshold = (lower + upper) / 2
        if score > best:
            winner, best, best_threshold, ties = column, score, threshold, 1
        if score == best and data.rule.drawn:
            ties += 1
            if uniform(state) < 1 / ties:
                winner, best_threshold = column, threshold
    return winner, best_threshold, best, column


@inlined
def _value(data: Data, levels: Levels | None, column: int, row: int) -> float:
    if levels is not None and data.levels[column]:
        return levels.means[data.ranks[column, row]]
    return data.x[column, row]


@inlined
def _load_keys(
    data: Data, work: Work, sorter: Sorter, levels: Levels | None, rows: Ints, column: int
) -> bool:
    """Make the sorter's items from a column, and say whether their keys vary."""
    ranks, items = data.ranks[column], sorter.items
    first, differences = ranks[rows[0]], 0
    for i in range(len(rows)):
        rank = ranks[uint32(rows[i])]
        items[i] = rank << 32 | i
        differences |= rank ^ first
    if levels is not None and data.levels[column]:
        return _key_by_mean(levels, data.levels[column], items[: len(rows)], work.y)
    return differences != 0


@routine
def _key_by_mean(levels: Levels, count: int, items: Longs, y: Floats) -> bool:
    """Replace each item's level by the rank of that level's mean. Say whether the means vary."""
    means, counts, present = levels
    for level in range(count):
        means[level], counts[level] = 0.0, 0
    for i in range(len(items)):
        means[uint64(items[i] >> 32)] += y[i]
        counts[uint64(items[i] >> 32)] += 1
    found = 0
    for level in range(count):
        present[found] = means[level] = means[level] / max(counts[level], 1)
        found += counts[level] > 0
    highest = 0
    for level in range(count):
        rank = 0
        for other in range(found if counts[level] else 0):
            rank += present[other] < means[level]
        counts[level], highest = rank, max(highest, rank)
    for i in range(len(items)):
        items[i] = counts[uint64(items[i] >> 32)] << 32 | i
    return highest > 0


@inlined
def _ties_are_alike(items: Longs, y: Floats, size: int) -> bool:
    """Say whether equal keys have equal responses, so that their order changes no sum."""
    unlike = False
    for i in range(size - 1):
        item, following = items[i], items[i + 1]
        unlike |= (item >> 32 == following >> 32) & (y[item & ORIGIN] != y[following & ORIGIN])
    return not unlike


@inlined
def _score_gaps(work: Work, items: Longs, size: int, total: float) -> int:
    """Score each place where the sorted keys rise, and return how many there are."""
    gaps, left, right = 0, 0.0, total
    for i in range(size - 1):
        y = work.y[items[i] & ORIGIN]
        left, right = left + y, right - y
        gap = uint64(gaps)
        work.left_size[gap], work.left_sum[gap], work.scores[gap] = i + 1, left, right
        gaps += items[i + 1] > items[i] | ORIGIN
    unsplit = total * total / size
    for i in range(gaps):
        count, left, right = float(work.left_size[i]), work.left_sum[i], work.scores[i]
        work.scores[i] = (left * left / count + right * right / (size - count)) - unsplit
    return gaps
