"""ranger's tree loop, which visits the nodes in the order in which it made them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.engine.growers.parallel.lanes import NARROW, Rows, copy_pair, store
from pyrandomforest.engine.growers.parallel.samples import Samples
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.ranger_stream.bags import Bags
from pyrandomforest.engine.growers.ranger_stream.generator import (
    below,
    copy_generator,
    uniform,
    weighted,
)
from pyrandomforest.engine.growers.ranger_stream.search import (
    NO_SPLIT,
    Node,
    Search,
    Split,
    mark_sides,
)
from pyrandomforest.trees.format import LEAF, Trees
from pyrandomforest.trees.routing import link_set, link_vector


class Columns(NamedTuple):
    """The columns that a node draws from, which include any shuffled copies."""

    n_levels: Ints
    n_real: int
    """The columns that are not copies."""
    drawable: Ints
    """All but those that are always tried, ascending."""
    shares: Floats
    """The running shares of the columns' weights, or empty."""
    is_drawn: Bools
    """All False between nodes."""
    candidates: Ints
    """The node's `mtry` columns, and then those that are always tried."""
    exchanged: Ints
    """Where in `drawable` each candidate was."""


class Workspace(NamedTuple):
    """What the loop reads beside the predictors, and one thread's working arrays."""

    y: Floats
    """The response, or each row's class in the order in which the classes first appear."""
    classes: Longs
    """Each such class's own code."""
    columns: Columns
    search: Search
    samples: Samples
    """The bag, and then a spare sample."""
    spans: Ints
    """Each node's first sample, the end of its samples, and its depth, `(max_nodes, 3)`."""
    spare_state: Words
    lanes: Rows
    """This, `scores` and `cuts` are shared with the `CutSearch`."""
    scores: Rows
    cuts: Rows
    best_cuts: Callable[[Node, int], None]
    try_splits: Callable[[Node, int, Words], Split]
    tabulate: Callable[[Samples], float]
    """This and `write_steps` are those of `risk_sets`, in survival."""
    write_steps: Callable[[Floats, int], int]


@kernel
def grow_trees(
    x: Floats, params: TreeParams, work: Workspace, bags: Bags, trees: Trees, decrease: Floats
) -> None:
    """Grow a tree from each bag. `decrease` gets each node's decrease in impurity."""
    spans, n_real = work.spans, work.columns.n_real
    for tree in range(len(bags.states)):
        state, first = bags.states[tree], trees.starts[tree]
        spans[0, 0], spans[0, 1], spans[0, 2] = 0, _load_bag(work, bags, tree), 0
        place, n_nodes, n_words, n_vectors = 0, 1, 0, 0
        while place < n_nodes:
            start, stop, depth = spans[place, 0], spans[place, 1], spans[place, 2]
            at, place = uint64(first + place), place + 1
            _draw_candidates(work.columns, params.mtry, state)
            node, is_pure = _describe(work.search, work.samples[start:stop])
            split, column, record = Split(NO_SPLIT, 0.0, 0), int64(LEAF), trees.nodes[at]
            is_limited = node.n_draws <= params.min_node_size or depth >= params.max_depth
            if work.search.is_survival:
                work.tabulate(node.samples)
            if not (is_pure or is_limited or node.n_draws < 2 * params.min_bucket):
                split, column = _choose_split(x, params.num_random_splits > 0, work, node, state)
            record.threshold, record.column, record.left = split.threshold, column, 0
            trees.n_node_samples[at], decrease[at] = node.n_draws, 0.0
            if len(trees.missing_go_to_left):
                trees.missing_go_to_left[at] = column != LEAF
            if not len(work.classes):
                keeps_response = is_pure and not is_limited
                trees.value[at] = node.samples[0].y if keeps_response else node.total / node.n_draws
            else:
                trees.value[at] = _commonest(work, node, is_pure, state) if column == LEAF else 0.0
            if column == LEAF:
                if work.search.is_survival:
                    free = trees.vector_starts[tree] + n_vectors
                    count = work.write_steps(trees.leaf_vectors, free)
                    link_vector(record, n_vectors + 1 if count else 0)
                    n_vectors += count
                if params.class_shares and not is_pure:
                    shares = trees.leaf_vectors[trees.vector_starts[tree] + n_vectors]
                    for label in range(len(shares)):
                        shares[work.classes[label]] = work.search.counts[label] / node.n_draws
                    n_vectors += 1
                    link_vector(record, n_vectors)
                continue
            own = node.total if len(work.classes) else node.total * node.total
            own = 0.0 if work.search.is_survival else own
            decrease[at] = (split.score - own / node.n_draws) * (1 if column < n_real else -1)
            record.column, record.left = column % n_real, n_nodes
            if split.right_levels:
                left_levels = (1 << work.columns.n_levels[column]) - 1 & ~split.right_levels
                trees.level_sets[trees.set_starts[tree] + n_words] = left_levels
                link_set(record, n_words)
                n_words += 1
            _read_values(x, column, node.samples, work.search.values)
            middle = start + _partition(work, node.samples, split)
            spans[n_nodes, 0], spans[n_nodes, 1], spans[n_nodes, 2] = start, middle, depth + 1
            n_nodes += 1
            spans[n_nodes, 0], spans[n_nodes, 1], spans[n_nodes, 2] = middle, stop, depth + 1
            n_nodes += 1
        trees.starts[tree + 1] = first + n_nodes
        trees.set_starts[tree + 1] = trees.set_starts[tree] + n_words
        trees.vector_starts[tree + 1] = trees.vector_starts[tree] + n_vectors


@routine
def _load_bag(work: Workspace, bags: Bags, tree: int) -> int:
    """Make the samples, and count them. Except in regression, a row's draws are one sample."""
    counts, size, by_row = bags.counts[tree], 0, len(work.classes) > 0 or work.search.is_survival
    for i in range(len(counts) if by_row else bags.sizes[tree]):
        row, sample = i if by_row else bags.lists[tree, i], work.samples[uint64(size)]
        sample.row, sample.draws, sample.y = row, counts[row] if by_row else 1, work.y[row]
        size += sample.draws > 0
    return size


@routine
def _draw_candidates(columns: Columns, mtry: int, state: Words) -> None:
    drawable, candidates, is_drawn = columns.drawable, columns.candidates, columns.is_drawn
    if len(columns.shares) or mtry < len(is_drawn) // 10:
        count = 0
        while count < mtry:
            if len(columns.shares):
                column = weighted(state, columns.shares)
            else:
                column = int64(drawable[below(state, len(drawable))])
            candidates[count], count = column, count + (not is_drawn[column])
            is_drawn[column] = True
        for place in range(mtry):
            is_drawn[candidates[place]] = False
        return
    for place in range(mtry):
        other = min(int64(place + uniform(state) * (len(drawable) - place)), len(drawable) - 1)
        candidates[place], columns.exchanged[place] = drawable[uint64(other)], other
        drawable[uint64(other)] = drawable[place]
    for place in range(mtry - 1, -1, -1):  # This puts the list back in order.
        drawable[uint32(columns.exchanged[place])] = candidates[place]


@inlined
def _describe(search: Search, samples: Samples) -> tuple[Node, bool]:
    """Return a node with its totals, and whether all its responses are equal."""
    counts, total, n_draws, is_pure = search.counts, 0.0, 0, True
    for label in range(len(counts)):
        counts[label] = 0.0
    for i in range(len(samples)):
        n_draws, is_pure = n_draws + samples[i].draws, is_pure & (samples[i].y == samples[0].y)
        if len(counts):
            search.labels[i] = label = int64(samples[i].y)
            counts[uint64(label)] += samples[i].draws
        else:
            total += samples[i].y
    for label in range(len(counts)):
        total += search.costs[label] * counts[label] * counts[label]
    return Node(samples, float(n_draws), total), is_pure


@routine
def _commonest(work: Workspace, node: Node, is_pure: bool, state: Words) -> int:
    """Return a leaf's class. A tie is drawn from a copy of the generator."""
    if is_pure:
        return work.classes[int64(node.samples[0].y)]
    counts, most, n_tied = work.search.counts, -1.0, 0
    votes = work.search.values[: len(counts)]
    for label in range(len(counts)):
        votes[label] = 0.0
        for _ in range(int64(counts[label])):  # The weights are added one draw at a time.
            votes[label] += work.search.costs[label]
        n_tied = 1 if votes[label] > most else n_tied + (votes[label] == most)
        most = max(most, votes[label])
    skipped = below(copy_generator(state, work.spare_state), n_tied) if n_tied > 1 else 0
    label = 0
    while votes[label] != most or skipped:
        label, skipped = label + 1, skipped - (votes[label] == most)
    return work.classes[label]


@routine
def _read_values(x: Floats, column: int, samples: Samples, values: Floats) -> None:
    for i in range(len(samples)):
        values[i] = x[uint64(column), samples[i].row]


@inlined
def _choose_split(
    x: Floats, is_random: bool, work: Workspace, node: Node, state: Words
) -> tuple[Split, int]:
    """Return the best split and its column, or `LEAF` if no candidate has one."""
    candidates, n_levels = work.columns.candidates, work.columns.n_levels
    best, winner, place = Split(NO_SPLIT, 0.0, 0), int64(LEAF), 0
    while place < len(candidates):
        column, n_lanes = int64(candidates[place]), 0
        if is_random or n_levels[column]:
            _read_values(x, column, node.samples, work.search.values)
            found, place = work.try_splits(node, int64(n_levels[column]), state), place + 1
            if found.score > best.score:
                best, winner = found, column
            continue
        store(work.lanes, 0, column)
        while n_lanes < NARROW and place < len(candidates) and not n_levels[candidates[place]]:
            work.lanes[0, n_lanes], n_lanes, place = candidates[place], n_lanes + 1, place + 1
        work.best_cuts(node, n_lanes)
        for lane in range(n_lanes):
            if work.scores[0, lane] > best.score:
                winner = work.lanes[0, lane]
                lower = np.float64(x[winner, node.samples[work.cuts[0, lane]].row])
                upper = np.float64(x[winner, node.samples[work.cuts[1, lane]].row])
                middle = (lower + upper) / 2
                best = Split(work.scores[0, lane], middle if lower <= middle < upper else lower, 0)
    return best, winner


@routine
def _partition(work: Workspace, samples: Samples, split: Split) -> int:
    """Exchange each sample that goes right with the last one unseen. Count those that go left."""
    mark_sides(work.search, len(samples), split)
    goes_right, spare = work.search.goes_right, len(work.samples) - 1
    place, bound = 0, len(samples)
    while place < bound:
        moves = goes_right[uint64(place)]
        bound -= moves
        other = bound if moves else place
        copy_pair(work.samples, spare, samples, place)
        copy_pair(samples, place, samples, other)
        copy_pair(samples, other, work.samples, spare)
        goes_right[uint64(place)] = goes_right[uint64(other)]
        place += 1 - moves
    return place
