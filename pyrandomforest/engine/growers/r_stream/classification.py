"""R's classification tree. It works on the bag's distinct rows, each with a weight."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.intrinsics import count_ones
from pyrandomforest._util.kernel import inlined
from pyrandomforest._util.references import closure, piece
from pyrandomforest.data.task import Task
from pyrandomforest.engine.growers.base import (
    MAX_BARE_ROOTS,
    MAX_SINGLE_CLASS_BAGS,
    BareRoots,
    SingleClassBags,
    TrainingArrays,
    with_synthetic_rows,
)
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.bags import pick
from pyrandomforest.engine.growers.r_stream.class_factors import (
    LEFT_BELOW,
    Codes,
    LevelTotals,
    factor_codes,
    make_level_totals,
    search_sets,
    sum_by_level,
)
from pyrandomforest.engine.growers.r_stream.sorting import (
    ORIGIN,
    Sorter,
    new_sorter,
    presort,
    stable_sort,
)
from pyrandomforest.engine.growers.r_stream.tie_breaks import (
    NO_WINNER,
    TieRule,
    choose_best,
    class_rule,
)
from pyrandomforest.engine.growers.r_stream.tree_builder import (
    NEW_TREE,
    STEP,
    Progress,
    TreeBuilder,
    add_leaf,
    add_level_set,
    add_split,
    partition,
)
from pyrandomforest.engine.growers.ranking import rank_columns
from pyrandomforest.rbase.generator import State
from pyrandomforest.rbase.random import Stream
from pyrandomforest.trees.format import LEAF

UNTIED = -1
_SINGLE_CLASS, _NO_SPLIT = range(2)


class ClassData(NamedTuple):
    """The predictors and settings, as the kernel reads them."""

    x: Floats
    places: Ints
    """Each row's position after R's sort of a numeric column, `(n_columns, n_rows)`."""
    codes: Codes
    tied: Ints
    """Each column's index in `packed_ranks`, or `UNTIED` if it is a factor or has no ties."""
    packed_ranks: Longs
    n_levels: Ints
    place_bits: int
    mtry: int
    nodesize: int
    rule: TieRule


class Bag(NamedTuple):
    """Each row's class and weight, and the root's total for each class."""

    labels: Ints
    weights: Floats
    totals: Floats
    drawn: Ints
    class_weights: Floats
    may_be_pure: bool
    """Whether a bag of a single class is taken, as it is with strata."""
    refusals: Longs
    """How many bags in a row have held a single class, and how many have grown no split."""


class ClassWorkspace(NamedTuple):
    """The kernel's working arrays."""

    rows: Ints
    candidates: Ints
    labels: Ints
    """This and `weights` have a value for each row of the current node."""
    weights: Floats
    totals: Floats
    """This, `left` and `right` are `(n_classes,)`."""
    left: Floats
    right: Floats
    left_size: Ints
    """This, `scores` and each row of `sums` have a value for each split point."""
    sums: Floats
    """The sum of the squared class totals and the weight, on the left and then on the right."""
    scores: Floats
    order: Ints
    """The node's rows in the order of the best column so far."""
    sides: Floats
    """This and `spare` are for `partition`."""
    spare: Ints


class ClassTrees:
    """Grows classification trees in the builder `tree`, from the rows that have been `drawn`."""

    def __init__(
        self,
        data: TrainingArrays,
        params: TreeParams,
        stream: Stream,
        tree: TreeBuilder,
        drawn: Ints,
    ) -> None:
        self._data, self._params, self._stream = data, params, stream
        self._ranks = rank_columns(data.x, data.n_levels)
        size, max_levels = len(data.y), int(data.n_levels.max())
        classes = data.y.astype(np.int32)
        counts = np.bincount(classes)
        priors = params.classwt if len(params.classwt) else counts
        class_weights = priors / np.cumsum(priors)[-1] * size / counts
        own = drawn, class_weights, data.strata is not None, np.zeros(2, np.int64)
        bag = Bag(classes, np.empty(size), np.empty(data.n_classes), *own)
        sorter = new_sorter(max(size, max_levels))
        rows, labels, left_size, order, spare = np.empty((5, size), np.int32)
        (weights, scores, sides), sums = np.empty((3, size)), np.empty((4, size))
        candidates = np.empty(len(data.x), np.int32)
        totals, left, right = np.empty((3, data.n_classes))
        work = ClassWorkspace(
            rows,
            candidates,
            labels,
            weights,
            totals,
            left,
            right,
            left_size,
            sums,
            scores,
            order,
            sides,
            spare,
        )
        # None keeps the code for factors from being compiled.
        levels = (
            make_level_totals(stream.state, sorter, max_levels, data.n_classes)
            if max_levels
            else None
        )
        table = data.x, self._ranks
        if data.task is Task.UNSUPERVISED:  # Any synthetic rows give the arrays their shapes.
            table = np.tile(data.x, 2), np.tile(self._ranks, 2)
        self._ranked, self.x = self._prepare(*table), table[0]
        self.step = closure(
            STEP, _grow, stream.state, self._ranked, work, sorter, levels, tree, bag
        )

    def renew_synthetic_rows(self) -> Floats:
        """Draw the rows of an unsupervised forest's next tree, and return a copy of `x`."""
        x, ranks = self._data.x, self._ranks
        draws = self._stream.runif(x.size).reshape(x.shape[::-1]).T
        donors = (x.shape[1] * draws).astype(np.intp, order="C")
        renewed = self._prepare(with_synthetic_rows(x, donors), with_synthetic_rows(ranks, donors))
        for name in ("x", "places", "codes", "packed_ranks"):
            getattr(self._ranked, name)[:] = getattr(renewed, name)
        return renewed.x

    def _prepare(self, x: Floats, ranks: Ints) -> ClassData:
        data, params, size = self._data, self._params, x.shape[1]
        has_ties = (data.n_levels == 0) & (ranks.max(axis=1) < size - 1)
        return ClassData(
            x,
            ranks,
            factor_codes(ranks, data.n_levels),
            np.where(has_ties, np.cumsum(has_ties) - 1, UNTIED).astype(np.int32),
            _pack_ranks(presort(ranks, np.flatnonzero(has_ties))),
            data.n_levels,
            size.bit_length(),
            params.mtry,
            params.nodesize,
            class_rule(self._stream.release, single=True),
        )


def _pack_ranks(sorted_ranks: Ints) -> Longs:
    """Pack each 32 sorted ranks into a word, so that they stay in the cache.

    Its high half is the first of them, and its bit i says whether the rank rises after the i-th.
    """
    firsts = sorted_ranks[:, ::32].astype(np.int64, order="C")
    rises = np.zeros((len(firsts), 32 * firsts.shape[1]), np.bool_)
    np.less(sorted_ranks[:, :-1], sorted_ranks[:, 1:], out=rises[:, : sorted_ranks.shape[1] - 1])
    return firsts << 32 | np.packbits(rises, axis=1, bitorder="little").view("<u4")


@inlined
def _rank_at(packed: Longs, place: int) -> int:
    word = packed[uint64(place >> 5)]
    return (word >> 32) + count_ones(word & (1 << (place & 31)) - 1)


@inlined
def _weigh(bag: Bag, inbag: Ints) -> int:
    """Add up the draws, one by one as R does. Return how many classes they hold."""
    for row in range(len(inbag)):
        inbag[row], bag.weights[row] = 0, 0.0
    for label in range(len(bag.totals)):
        bag.totals[label] = 0.0
    classes = 0
    for row in bag.drawn:
        label = bag.labels[row]
        classes += bag.totals[label] == 0
        bag.totals[label] += bag.class_weights[label]
        bag.weights[row] += bag.class_weights[label]
        inbag[row] += 1
    return classes


@inlined
def _count_refusal(bag: Bag, kind: int, is_refused: bool) -> int:
    """Return how many bags in a row have now been refused for this kind of reason."""
    bag.refusals[kind] = count = bag.refusals[kind] + 1 if is_refused else 0
    return count


@piece
def _grow(
    state: State,
    data: ClassData,
    work: ClassWorkspace,
    sorter: Sorter,
    levels: LevelTotals | None,
    tree: TreeBuilder,
    bag: Bag,
    inbag: Ints,
    progress: Progress,
    n_values: int,
) -> tuple[Progress, int]:
    """Take a `STEP` in growing a tree breadth first. The last gives the leaves their classes."""
    first, size, words = progress
    if first == 0:
        is_refused = _weigh(bag, inbag) < 2 and not bag.may_be_pure
        n_refused = _count_refusal(bag, _SINGLE_CLASS, is_refused)
        if n_refused == MAX_SINGLE_CLASS_BAGS:
            raise SingleClassBags
        if n_refused:
            return NEW_TREE, n_values - len(inbag)
        distinct = 0
        for row in range(len(inbag)):
            work.rows[distinct] = row
            distinct += inbag[row] > 0
        add_leaf(tree, first, first, distinct)
    for node in range(first, len(tree.nodes)):
        if node == size or size == len(tree.nodes):
            break
        if n_values <= 0:
            return (node, size, words), n_values
        rows = work.rows[tree.start[node] : tree.stop[node]]
        n_values -= len(rows) * data.mtry
        if node > 0 and len(rows) <= data.nodesize:
            continue
        _load_node(work, bag, rows, node)
        squares, weight, largest = 0.0, 0.0, 0.0
        for total in work.totals:
            squares, weight, largest = squares + total * total, weight + total, max(largest, total)
        if node > 0 and largest == weight:
            continue
        column, left, best = _search(state, data, work, sorter, levels, rows, squares, weight)
        if column == NO_WINNER:
            continue
        if levels is not None and data.n_levels[column]:
            for i in range(len(rows)):
                work.sides[i] = levels.sides[data.codes[column, uint32(rows[i])]]
            left = partition(rows, work.sides, LEFT_BELOW, work.spare)
            sides = levels.sides[: data.n_levels[column]]
            words = add_level_set(tree, node, words, sides, LEFT_BELOW)
        else:
            for i in range(len(rows)):
                rows[i] = work.order[i]
            lower, upper = data.x[column, rows[left - 1]], data.x[column, rows[left]]
            tree.nodes[node]["threshold"] = 0.5 * (lower + upper)
        add_split(tree, node, column, size, left)
        tree.impurity_decrease[node] = max(0.0, best - squares / weight)
        size += 2
    for node in range(size):
        if tree.nodes[node]["column"] == LEAF:
            rows = work.rows[tree.start[node] : tree.stop[node]]
            _load_node(work, bag, rows, node)
            tree.value[node] = choose_best(state, data.rule, work.totals, 0.0)[0]
            tree.n_node_samples[node] = 0
            for row in rows:
                tree.n_node_samples[node] += inbag[row]
    for node in range(size - 1, -1, -1):
        child = tree.nodes[node]["left"]
        if child:
            tree.n_node_samples[node] = tree.n_node_samples[child] + tree.n_node_samples[child + 1]
    if _count_refusal(bag, _NO_SPLIT, size == 1) == MAX_BARE_ROOTS:
        raise BareRoots
    return NEW_TREE if size == 1 else (size, size, words), n_values - len(inbag)


@inlined
def _load_node(work: ClassWorkspace, bag: Bag, rows: Ints, node: int) -> None:
    """Gather a node's classes and weights, and total them in row order."""
    for label in range(len(work.totals)):
        work.totals[label] = 0.0
    for i in range(len(rows)):
        row = uint32(rows[i])
        work.labels[i], work.weights[i] = bag.labels[row], bag.weights[row]
        work.totals[uint32(work.labels[i])] += work.weights[i]
    if node == 0:  # Its totals were summed in draw order, which can round differently.
        for label in range(len(work.totals)):
            work.totals[label] = bag.totals[label]


@inlined
def _search(
    state: State,
    data: ClassData,
    work: ClassWorkspace,
    sorter: Sorter,
    levels: LevelTotals | None,
    rows: Ints,
    squares: float,
    weight: float,
) -> tuple[int, int, float]:
    """Return the winning column, how many rows it sends left if it is numeric, and its score."""
    for column in range(len(work.candidates)):
        work.candidates[column] = column
    winner, left, best = NO_WINNER, 0, -1e25
    for tried in range(data.mtry):
        column = pick(state, work.candidates, len(work.candidates) - tried)
        if levels is not None and data.n_levels[column]:
            count, codes = int64(data.n_levels[column]), data.codes[column]
            found = sum_by_level(levels, count, codes, rows, work.labels, work.weights)
            if found > 1:
                score = search_sets(levels, count, found, work.totals, weight, best)
                if score > best:
                    winner, best = column, score
            continue
        _sort_rows(data, sorter, rows, column)
        n_points = _score_split_points(work, sorter.items, len(rows), squares, weight)
        point, best = choose_best(state, data.rule, work.scores[:n_points], best)
        if point != NO_WINNER:
            winner, left = column, work.left_size[point]
            for i in range(len(rows)):
                work.order[i] = rows[sorter.items[i] & ORIGIN]
    return winner, left, best


@inlined
def _sort_rows(data: ClassData, sorter: Sorter, rows: Ints, column: int) -> None:
    """Put a node's rows in their column's order, keyed so that equal values have equal keys."""
    places, items = data.places[column], sorter.items
    for i in range(len(rows)):
        items[i] = places[uint32(rows[i])] << 32 | i
    stable_sort(sorter, len(rows), data.place_bits)
    if data.tied[column] != UNTIED:
        packed = data.packed_ranks[data.tied[column]]
        for i in range(len(rows)):
            items[i] = _rank_at(packed, items[i] >> 32) << 32 | items[i] & ORIGIN


@inlined
def _score_split_points(
    work: ClassWorkspace, items: Longs, size: int, squares: float, weight: float
) -> int:
    """Score a split between each two distinct sorted keys, and return how many there are."""
    left, right, sums = work.left, work.right, work.sums
    for label in range(len(left)):
        left[label], right[label] = 0.0, work.totals[label]
    n_points, left_squares, left_weight, right_squares, right_weight = 0, 0.0, 0.0, squares, weight
    for i in range(size - 1):
        k, w = uint32(work.labels[items[i] & ORIGIN]), work.weights[items[i] & ORIGIN]
        left_squares += w * (2 * left[k] + w)
        right_squares += w * (-2 * right[k] + w)
        left[k], right[k] = left[k] + w, right[k] - w
        left_weight, right_weight = left_weight + w, right_weight - w
        point = uint64(n_points)
        work.left_size[point] = i + 1
        sums[0, point], sums[1, point] = left_squares, left_weight
        sums[2, point], sums[3, point] = right_squares, right_weight
        n_points += items[i + 1] > items[i] | ORIGIN
    for i in range(n_points):
        score = sums[0, i] / sums[1, i] + sums[2, i] / sums[3, i]
        work.scores[i] = score if (sums[1, i] > 1e-5) & (sums[3, i] > 1e-5) else -np.inf
    return n_points
