"""A node's candidate splits and their scores, to ranger's last digit.

A split's score is the sum, over its two sides, of the squared total over the draws. In
classification each class has a total. In survival the score is the log-rank statistic. Of equal
scores, the first candidate and its first cut win.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Words
from pyrandomforest._util.intrinsics import count_ones
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest._util.references import piece
from pyrandomforest.engine.growers.parallel.lanes import (
    NARROW,
    Lanes,
    Rows,
    as_bits,
    greater,
    greatest_of,
    in_lane,
    load,
    narrow_numbers,
    pick,
    pick_pairs,
    put,
    spread,
    store,
    to_floats,
    where,
)
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of, ranks_of
from pyrandomforest.engine.growers.parallel.risk_sets import (
    NO_SCORE,
    RiskSets,
    score_cuts,
    score_sides,
    tabulate,
    write_steps,
)
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    Samples,
    sort_keys,
)
from pyrandomforest.engine.growers.r_stream.sorting import Sorter, stable_sort
from pyrandomforest.engine.growers.ranger_stream.generator import below, uniform

NO_SPLIT = -1.0

MAX_TALLIES = 1024
"""Columns whose values times classes are no more than this can be tallied, and need no sort."""
_MAX_IN_NETWORK = 256
"""A larger node is quicker to sort by digits, one column at a time."""
_MARGIN = 1e-6
"""Far more than the rounding error of `score_cuts`."""


class Node(NamedTuple):
    """A node's samples. In regression each is one draw, since their order decides the sums."""

    samples: Samples
    n_draws: float
    total: float
    """The sum of the responses or, in classification, of the classes' weighted squared counts."""


class Split(NamedTuple):
    score: float
    threshold: float
    right_levels: int
    """For a factor that is split into sets, bit `code - 1` sends a level right."""


class Search(NamedTuple):
    """The settings of a search, and one thread's working arrays."""

    min_bucket: int
    counts: Floats
    """The node's draws of each class, `(n_classes,)`, or empty in regression."""
    costs: Floats
    """The classes' weights, which are all 1 unless `has_costs`."""
    has_costs: bool
    labels: Ints
    """Each sample's class."""
    values: Floats
    """Each sample's value in the column at hand."""
    goes_right: Bools
    is_survival: bool
    score_logrank: Callable[[int], float]
    """In survival, it scores `goes_right` for so many samples."""


class CutSearch(NamedTuple):
    """The ranks, and one thread's arrays for searching numeric columns, one in each lane."""

    ranks: Ranks
    rank_bits: Ints
    """The bits in each column's highest rank, `(n_columns,)`."""
    columns: Rows
    """The candidates, in one row."""
    keys: Rows
    """The samples in each column's order or, after a tally, a sample of each rank."""
    sorter: Sorter
    tallies: Rows
    left: Rows
    """Each class's draws on the left of a cut."""
    scores: Rows
    """Each column's best score, in one row."""
    cuts: Rows
    """The samples on either side of each column's best cut, in two rows."""


@inlined
def _allows(search: Search, n_left: Lanes, node: Node) -> Lanes:
    return (n_left > search.min_bucket - 1.0) & (n_left < node.n_draws - search.min_bucket + 1.0)


@inlined
def _sort_columns(work: CutSearch, samples: Samples, n_lanes: int) -> None:
    """Fill `work.keys` with the samples in the order of each lane's column."""
    ranks, columns, keys, sorter = work.ranks, work.columns, work.keys, work.sorter
    if len(samples) <= _MAX_IN_NETWORK:
        for index in range(len(samples)):
            own = ranks_of(ranks, load(columns, 0), samples[index].row)
            store(keys, index, own << INDEX_BITS | index)
        sort_keys(keys, len(samples))
    for lane in range(n_lanes if len(samples) > _MAX_IN_NETWORK else 0):
        column = columns[0, lane]
        for index in range(len(samples)):
            sorter.items[index] = rank_of(ranks, column, samples[index].row) << INDEX_BITS | index
        stable_sort(sorter, len(samples), int64(work.rank_bits[column]))
        for index in range(len(samples)):
            if lane == 0:  # Any spare lanes repeat this one.
                store(keys, index, sorter.items[index])
            else:
                keys[index, lane] = sorter.items[index]


@piece
def best_cuts(search: Search, work: CutSearch, node: Node, n_lanes: int) -> None:
    """Search the first `n_lanes` of `work.columns`, and set their `scores` and `cuts`."""
    n_bits, width = 0, max(len(search.counts), 2)
    for lane in range(n_lanes):
        n_bits = max(n_bits, int64(work.rank_bits[work.columns[0, lane]]))
    if width << n_bits <= min(MAX_TALLIES, 4 * len(node.samples) + 8):
        _tally(search, work, node.samples, 1 << n_bits)
        _scan_tallies(search, work, node, 1 << n_bits)
        return
    _sort_columns(work, node.samples, n_lanes)
    if len(search.counts):
        best, position = _scan_classes(search, node, work.keys, work.left)
    else:
        best, position = _scan_numbers(search, node, work.keys)
    _keep_cuts(work, best, position)


@inlined
def _keep_cuts(work: CutSearch, best: Lanes, position: Lanes) -> None:
    """Note each lane's best score, which is for the cut after this position in its keys."""
    store(work.scores, 0, best)
    store(work.cuts, 0, pick(work.keys, position) & INDEX_MASK)
    store(work.cuts, 1, pick(work.keys, position + 1) & INDEX_MASK)


@inlined
def _tally(search: Search, work: CutSearch, samples: Samples, n_ranks: int) -> None:
    """For each rank, sum the draws by class, or the responses and the draws, and note a sample."""
    ranks, columns, tallies, examples = work.ranks, work.columns, work.tallies, work.keys
    width = max(len(search.counts), 2)
    for place in range(n_ranks * width):
        store(tallies, place, 0.0)
    for index in range(len(samples)):
        row, label = samples[index].row, uint64(search.labels[index] if len(search.counts) else 0)
        amount = np.float64(samples[index].draws) if len(search.counts) else samples[index].y
        for lane in range(NARROW):
            rank = uint64(rank_of(ranks, columns[0, lane], row))
            tallies[rank * uint64(width) + label, lane] += amount
            examples[rank, lane] = index
            if not len(search.counts):
                tallies[uint64(2) * rank + uint64(1), lane] += 1.0


@inlined
def _scan_tallies(search: Search, work: CutSearch, node: Node, n_ranks: int) -> None:
    """Do what `best_cuts` does, from the tallies of columns that have few values."""
    tallies, examples, left = work.tallies, work.keys, work.left
    n_classes, last = len(search.counts), spread(0, load(examples, 0))
    lower = upper = last
    best, n_left, total = spread(NO_SPLIT, last), spread(0.0, last), spread(0.0, last)
    for label in range(n_classes):
        store(left, label, 0.0)
    for rank in range(n_ranks):  # The cut below a rank is scored before the rank is added.
        left_squares = right_squares = spread(0.0, best)
        n_right, n_before = node.n_draws - n_left, n_left
        for label in range(n_classes):
            own, others = load(left, label), search.counts[label] - load(left, label)
            left_squares = left_squares + own * search.costs[label] * own
            right_squares = right_squares + others * search.costs[label] * others
            store(left, label, own + load(tallies, rank * n_classes + label))
            n_left = n_left + load(tallies, rank * n_classes + label)
        if not n_classes:
            left_squares, right_squares = total * total, (node.total - total) * (node.total - total)
            total, n_left = total + load(tallies, 2 * rank), n_left + load(tallies, 2 * rank + 1)
        is_present, score = n_left > n_before, left_squares / n_before + right_squares / n_right
        leads = is_present & (score > best) & _allows(search, n_before, node)
        best, lower = where(leads, score, best), where(leads, last, lower)
        upper = where(leads, load(examples, rank), upper)
        last = where(is_present, load(examples, rank), last)
    store(work.scores, 0, best)
    store(work.cuts, 0, lower)
    store(work.cuts, 1, upper)


@inlined
def _scan_numbers(search: Search, node: Node, keys: Rows) -> tuple[Lanes, Lanes]:
    """Return the best score of each lane's sorted keys, and the position just before its cut."""
    best, chosen = spread(NO_SPLIT, load(keys, 0)), spread(0, load(keys, 0))
    before = tied = spread(0.0, best)  # The responses of one value are added up first.
    for position in range(len(node.samples) - 1):
        differs = load(keys, position + 1) > (load(keys, position) | INDEX_MASK)
        tied, n_left = tied + pick_pairs(node.samples, keys, position)[1], position + 1.0
        left = before + tied
        right = node.total - left
        before, tied = where(differs, left, before), where(differs, 0.0, tied)
        if _allows(search, n_left, node):
            score = left * left / n_left + right * right / (node.n_draws - n_left)
            leads = differs & (score > best)
            best, chosen = where(leads, score, best), where(leads, position, chosen)
    return best, chosen


@inlined
def _scan_classes(search: Search, node: Node, keys: Rows, left: Rows) -> tuple[Lanes, Lanes]:
    """Do the same for classes, whose squared counts are whole numbers and so exact in any order."""
    best, chosen = spread(NO_SPLIT, load(keys, 0)), spread(0, load(keys, 0))
    n_left = left_squares = spread(0.0, best)
    right_squares = spread(node.total, best)
    for label in range(len(search.counts)):
        store(left, label, 0.0)
    for position in range(len(node.samples) - 1):
        key = load(keys, position)
        draws = to_floats(as_bits(pick_pairs(node.samples, keys, position)[0]) >> 32)
        labels = pick(search.labels, key & INDEX_MASK)
        before = pick(left, labels)
        put(left, labels, before + draws)
        n_left, both = n_left + draws, before + before + draws
        left_squares = left_squares + draws * both
        right_squares = right_squares - draws * (pick(search.counts, labels) * 2.0 - both)
        if search.has_costs:
            left_squares = right_squares = spread(0.0, best)
            for label in range(len(search.counts)):
                own, others = load(left, label), search.counts[label] - load(left, label)
                left_squares = left_squares + own * search.costs[label] * own
                right_squares = right_squares + others * search.costs[label] * others
        score = right_squares / (node.n_draws - n_left) + left_squares / n_left
        differs = load(keys, position + 1) > (key | INDEX_MASK)
        leads = differs & (score > best) & _allows(search, n_left, node)
        best, chosen = where(leads, score, best), where(leads, position, chosen)
    return best, chosen


@routine
def mark_sides(search: Search, count: int, split: Split) -> None:
    """Set `goes_right` from the first `count` of `values`."""
    values, goes_right = search.values, search.goes_right
    if split.right_levels:
        for i in range(count):
            goes_right[i] = split.right_levels >> (int64(values[i]) - 1) & 1
    else:
        for i in range(count):
            goes_right[i] = values[i] > split.threshold


@routine
def _better(search: Search, node: Node, right: Floats, best: Split, tried: Split) -> Split:
    """Score a split on the node's `values`, and return it if it beats `best`."""
    samples, n_right, right_squares, left_squares = node.samples, 0.0, 0.0, 0.0
    mark_sides(search, len(samples), tried)
    if search.is_survival:
        score = search.score_logrank(len(samples))
        return Split(score, tried.threshold, tried.right_levels) if score > best.score else best
    if len(right):
        for label in range(len(right)):
            right[label] = 0.0
        for i in range(len(samples)):
            right[uint32(search.labels[i])] += samples[i].draws * search.goes_right[i]
        for label in range(len(right)):
            own, others = right[label], search.counts[label] - right[label]
            right_squares += own * search.costs[label] * own
            left_squares += others * search.costs[label] * others
            n_right += own
    else:
        total, count = 0.0, 0
        for i in range(len(samples)):
            total, count = total + samples[i].y * search.goes_right[i], count + search.goes_right[i]
        left, n_right = node.total - total, float(count)
        left_squares, right_squares = left * left, total * total
    score = left_squares / (node.n_draws - n_right) + right_squares / n_right
    if _allows(search, n_right, node) and score > best.score:
        return Split(score, tried.threshold, tried.right_levels)
    return best


@inlined
def _spread_bits(bits: int, places: int) -> int:
    """Put the lowest of `bits` at the places of the ones in `places`, from the lowest up."""
    result = 0
    while places:
        result |= (places & -places) * (bits & 1)
        bits, places = bits >> 1, places & places - 1
    return result


@piece
def try_splits(
    search: Search, right: Floats, thresholds: Floats, node: Node, n_levels: int, state: Words
) -> Split:
    """Return the best of the splits that are tried one by one, on the node's `values`.

    Those are a factor's sets, or as many random splits as `thresholds` has room for.
    """
    values, best = search.values[: len(node.samples)], Split(NO_SPLIT, 0.0, 0)
    if n_levels:
        present = 0
        for value in values:
            present |= 1 << (int64(value) - 1)
        absent, n_present = (1 << n_levels) - 1 & ~present, count_ones(present)
        for tried in range(len(thresholds) or (1 << n_present - 1) - 1):
            levels = 0 if len(thresholds) else _spread_bits(tried + 1, present)
            if len(thresholds) and n_present > 1:
                levels = _spread_bits(1 + below(state, (1 << n_present) - 2), present)
            if len(thresholds) and count_ones(absent) > 1:
                levels |= _spread_bits(below(state, 1 << count_ones(absent)), absent)
            if levels:
                best = _better(search, node, right, best, Split(0.0, 0.0, levels))
        return best
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    for count in range(len(thresholds) if low < high else 0):
        drawn, place = uniform(state) * (high - low) + low, count
        while place and thresholds[place - 1] > drawn:
            thresholds[place], place = thresholds[place - 1], place - 1
        thresholds[place] = drawn
    for place in range(len(thresholds) if low < high else 0):
        best = _better(search, node, right, best, Split(0.0, thresholds[place], 0))
    return best


@piece
def tabulate_node(sets: RiskSets, samples: Samples) -> float:
    return tabulate(sets, samples)


@piece
def write_leaf(sets: RiskSets, steps: Floats, first: int) -> int:
    return write_steps(sets, steps, first)


@piece
def score_marked(sets: RiskSets, goes_right: Bools, values: Rows, count: int) -> float:
    """Score the split that `goes_right` marks."""
    for index in range(count):
        store(values, index, 1.0 * goes_right[index])
    return in_lane(score_sides(sets, count, values, spread(0.5, narrow_numbers())), 0)


@piece
def best_logrank_cuts(
    sets: RiskSets, work: CutSearch, estimates: Rows, positions: Rows, node: Node, n_lanes: int
) -> None:
    """Do what `best_cuts` does. Only the cuts that may be the best of all get ranger's sums."""
    count, numbers, keys = len(node.samples), narrow_numbers(), work.keys
    _sort_columns(work, node.samples, n_lanes)
    score_cuts(sets, keys, count, estimates)
    top = best = spread(NO_SCORE, numbers)
    chosen = spread(0, numbers)
    for position in range(count):
        put(positions, load(keys, position) & INDEX_MASK, spread(1.0 * position, numbers))
        top = greater(top, load(estimates, position)) if position < count - 1 else top
    least = max(greatest_of(top) * (1 - _MARGIN) - _MARGIN, -_MARGIN)
    for position in range(count - 1):
        if greatest_of(load(estimates, position)) > least:
            score = score_sides(sets, count, positions, spread(1.0 * position, numbers))
            leads = (load(estimates, position) > least) & (score > best)
            best, chosen = where(leads, score, best), where(leads, position, chosen)
    _keep_cuts(work, best, chosen)
