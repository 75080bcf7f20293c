"""R's regression tree. A row that the bag draws several times counts as several rows."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest._util.references import closure, piece
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.bags import pick
from pyrandomforest.engine.growers.r_stream.sorting import (
    ORIGIN,
    Sorter,
    new_sorter,
    r_sort,
    stable_sort,
)
from pyrandomforest.engine.growers.r_stream.tie_breaks import (
    NO_WINNER,
    TieRule,
    choose_best,
    regression_rule,
)
from pyrandomforest.engine.growers.r_stream.tree_builder import (
    STEP,
    Progress,
    TreeBuilder,
    add_leaf,
    add_level_set,
    add_split,
    partition,
)
from pyrandomforest.engine.growers.ranking import rank_columns
from pyrandomforest.rbase.generator import State, uniform
from pyrandomforest.rbase.random import Stream


class RegressionData(NamedTuple):
    """The predictors, response and settings, as the kernel reads them."""

    x: Floats
    ranks: Ints
    n_levels: Ints
    y: Floats
    untied: Longs
    """For each column, the largest node whose distinct rows are likely to have distinct values."""
    rank_bits: int
    mtry: int
    nodesize: int
    rule: TieRule


class RegressionWorkspace(NamedTuple):
    """The kernel's working arrays."""

    rows: Ints
    candidates: Ints
    spare: Ints
    y: Floats
    """The current node's responses, by position."""
    values: Floats
    """Its values in the column that splits it."""
    left_size: Ints
    """This and the rest have a value for each split point."""
    left_sum: Floats
    right_sum: Floats
    scores: Floats


class LevelMeans(NamedTuple):
    """A factor's levels in the current node, `(n_levels,)`. It is sorted by their means."""

    means: Floats
    counts: Ints
    ranks: Ints
    present: Floats
    """The means of the levels that the node has."""


def regression_step(
    data: TrainingArrays, params: TreeParams, stream: Stream, tree: TreeBuilder, drawn: Ints
) -> Any:
    """Return the `STEP` that grows regression trees in `tree`, from the rows that are `drawn`."""
    ranks = rank_columns(data.x, data.n_levels)
    size, max_levels = int(params.sampsize.sum()), int(data.n_levels.max())
    ranked = RegressionData(
        data.x,
        ranks,
        data.n_levels,
        data.y,
        np.array([_untied_size(column, size) for column in ranks], np.int64),
        len(data.y).bit_length(),
        params.mtry,
        params.nodesize,
        regression_rule(stream.release),
    )
    rows, spare, left_size = np.empty((3, size), np.int32)
    y, values, left_sum, right_sum, scores = np.empty((5, size))
    candidates = np.empty(len(data.x), np.int32)
    work = RegressionWorkspace(
        rows, candidates, spare, y, values, left_size, left_sum, right_sum, scores
    )
    counts, level_ranks = np.empty((2, max_levels), np.int32)
    levels = LevelMeans(np.empty(max_levels), counts, level_ranks, np.empty(max_levels))
    # None keeps the code for factors from being compiled.
    own = ranked, work, new_sorter(size), levels if max_levels else None, tree, drawn
    return closure(STEP, _grow, stream.state, *own)


def _untied_size(ranks: Ints, most: int) -> int:
    counts = np.bincount(ranks)
    tied_pairs = counts @ (counts - 1)
    return int(2 * len(ranks) / tied_pairs**0.5) if tied_pairs else most


@piece
def _grow(
    state: State,
    data: RegressionData,
    work: RegressionWorkspace,
    sorter: Sorter,
    levels: LevelMeans | None,
    tree: TreeBuilder,
    bag: Ints,
    inbag: Ints,
    progress: Progress,
    n_values: int,
) -> tuple[Progress, int]:
    """Take a `STEP` in growing a tree breadth first."""
    first, size, words = progress
    if first == 0:
        for i in range(len(bag)):
            work.rows[i] = bag[i]
            inbag[uint32(bag[i])] += 1
        add_leaf(tree, first, first, len(bag))
    for node in range(first, len(tree.nodes)):
        if node == size or n_values <= 0:
            return (node, size, words), n_values
        rows = work.rows[tree.start[node] : tree.stop[node]]
        n_values -= len(rows) * data.mtry
        mean = 0.0
        for i in range(len(rows)):
            work.y[i] = data.y[uint32(rows[i])]
            mean = (i * mean + work.y[i]) / (i + 1)
        tree.value[node], tree.n_node_samples[node] = mean, len(rows)
        if size == len(tree.nodes) or (node > 0 and len(rows) <= data.nodesize):
            continue
        column, threshold, decrease, last = _search(state, data, work, sorter, levels, rows, mean)
        if column == NO_WINNER:
            continue
        if levels is not None and data.n_levels[column]:
            _load_keys(data, work, sorter, levels, rows, column)  # For the levels' means.
        for i in range(len(rows)):
            work.values[i] = _value(data, levels, column, rows[i])
        left = partition(rows, work.values, threshold, work.spare)
        if levels is not None and data.n_levels[column]:
            means = levels.means[: data.n_levels[column]]
            words = add_level_set(tree, node, words, means, threshold)
        else:
            tree.nodes[node]["threshold"] = threshold
        if left == 0:
            # A fault of R's, kept: it uses a position in the node as a position in the bag, so
            # the left child can get a row that does not belong there.
            _load_keys(data, work, sorter, levels, rows, last)
            r_sort(sorter, len(rows))
            for i in range(len(rows) - 1, 0, -1):
                rows[i] = rows[i - 1]
            rows[0] = bag[tree.start[node] + (sorter.items[0] & ORIGIN)]
        add_split(tree, node, column, size, min(max(left, 1), len(rows) - 1))
        tree.impurity_decrease[node] = decrease
        size += 2
    return (size, size, words), n_values


@inlined
def _search(
    state: State,
    data: RegressionData,
    work: RegressionWorkspace,
    sorter: Sorter,
    levels: LevelMeans | None,
    rows: Ints,
    mean: float,
) -> tuple[int, float, float, int]:
    """Return the best column, its threshold and impurity decrease, and the last column tried."""
    for column in range(len(work.candidates)):
        work.candidates[column] = column
    winner, best, best_threshold, ties = NO_WINNER, 0.0, 0.0, 1
    threshold = 0.0  # As in R, a column with no useful split keeps the last one's threshold.
    for tried in range(data.mtry):
        column = int64(pick(state, work.candidates, len(work.candidates) - tried))
        if not _load_keys(data, work, sorter, levels, rows, column):
            continue
        sorted_well = False
        if len(rows) <= data.untied[column] and not data.n_levels[column]:
            stable_sort(sorter, len(rows), data.rank_bits)
            sorted_well = _ties_are_alike(sorter.items, work.y, len(rows))
            if not sorted_well:
                _load_keys(data, work, sorter, levels, rows, column)
        if not sorted_well:
            r_sort(sorter, len(rows))
        n_points = _score_split_points(work, sorter.items, len(rows), len(rows) * mean)
        point, score = choose_best(state, data.rule, work.scores[:n_points], 0.0)
        if point != NO_WINNER:
            above = work.left_size[point]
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
def _value(data: RegressionData, levels: LevelMeans | None, column: int, row: int) -> float:
    if levels is not None and data.n_levels[column]:
        return levels.means[uint32(data.ranks[uint64(column), uint32(row)])]
    return data.x[uint64(column), uint32(row)]


@inlined
def _load_keys(
    data: RegressionData,
    work: RegressionWorkspace,
    sorter: Sorter,
    levels: LevelMeans | None,
    rows: Ints,
    column: int,
) -> bool:
    """Make the sorter's items from a column, and say whether their keys vary."""
    ranks, items = data.ranks[column], sorter.items
    first, differences = ranks[rows[0]], 0
    for i in range(len(rows)):
        rank = ranks[uint32(rows[i])]
        items[i] = rank << 32 | i
        differences |= rank ^ first
    if levels is not None and data.n_levels[column]:
        return _key_by_mean(levels, data.n_levels[column], items[: len(rows)], work.y)
    return differences != 0


@routine
def _key_by_mean(levels: LevelMeans, count: int, items: Longs, y: Floats) -> bool:
    """Replace each item's level by the rank of that level's mean. Say whether the means vary."""
    means, counts, ranks, present = levels.means, levels.counts, levels.ranks, levels.present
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
        ranks[level], highest = rank, max(highest, rank)
    for i in range(len(items)):
        items[i] = ranks[uint64(items[i] >> 32)] << 32 | i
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
def _score_split_points(work: RegressionWorkspace, items: Longs, size: int, total: float) -> int:
    """Score a split between each two distinct sorted keys, and return how many there are."""
    n_points, left, right = 0, 0.0, total
    for i in range(size - 1):
        y = work.y[items[i] & ORIGIN]
        left, right = left + y, right - y
        point = uint64(n_points)
        work.left_size[point], work.left_sum[point], work.right_sum[point] = i + 1, left, right
        n_points += items[i + 1] > items[i] | ORIGIN
    unsplit = total * total / size
    for i in range(n_points):
        count, left, right = float(work.left_size[i]), work.left_sum[i], work.right_sum[i]
        work.scores[i] = (left * left / count + right * right / (size - count)) - unsplit
    return n_points
