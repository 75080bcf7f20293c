"""Splits on numeric columns: the best cut of several at once, or the best of a few random ones."""

from typing import Any

import numpy as np
from numba import int64

from pyrandomforest._util.arrays import Floats, Longs, Words
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.lanes import (
    Rows,
    in_lane,
    lane_numbers,
    load,
    n_lanes_of,
    store,
    where,
)
from pyrandomforest.engine.growers.parallel.pruning import Bins, is_pruned, prune_bins
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.samples import (
    INDEX_BITS,
    INDEX_MASK,
    PADDING,
    Node,
    Samples,
    sort_keys,
    sums_at,
)
from pyrandomforest.engine.growers.parallel.sampling import uniform
from pyrandomforest.engine.growers.parallel.split_rule import (
    NO_SPLIT,
    TIE,
    HistogramRule,
    best_of_lanes,
    start_search,
)
from pyrandomforest.engine.growers.parallel.workspace import (
    COLUMN,
    HIGH,
    LAST_RANK,
    LOW,
    MISSING_LEFT,
    MISSING_RIGHT,
    NO_MISSING,
    SIDE,
    Extras,
    sided_rank,
)


@inlined
def search_numbers(
    rule: Any,
    node: Node,
    ranks: Ranks,
    lanes: Rows,
    n_lanes: int,
    best_score: float,
    bins: Bins | None,
    extras: Extras | None,
    keys: Rows,
    stream: Words,
) -> tuple[float, int, int]:
    """Return the best score, its lane, and its cut: the lowest rank that goes right.

    `lanes` has the candidates. If there are `bins`, the rule is a `HistogramRule`.
    A split that cannot beat `best_score` may be missed.
    """
    samples = node.samples
    count = len(samples)
    if extras is not None and extras.min_bucket > 1:
        _limit_cuts(samples, ranks, lanes, n_lanes, extras)
    if bins is not None and is_pruned(samples, bins):
        count = prune_bins(rule, node, ranks, lanes, n_lanes, best_score, bins, extras, keys)
    else:
        columns = load(lanes, COLUMN)
        missing_rank = where(load(lanes, SIDE) > MISSING_RIGHT - 1, LAST_RANK, 0)
        for index in range(count):
            rank = rank_of(ranks, columns, samples[index].row)
            if extras is not None:
                rank = where(rank > 0, rank, missing_rank)
            store(keys, index, rank << INDEX_BITS | index)
    sort_keys(keys, count)
    if extras is not None and extras.min_bucket > 1:
        restrict_keys(keys, count, load(lanes, LOW), load(lanes, HIGH))
    splits = start_search(lane_numbers(keys), stream, False)
    splits = rule.scan(node, keys, count, splits)
    return best_of_lanes(splits, lane_numbers(keys), n_lanes)


@inlined
def restrict_keys(keys: Rows, count: int, low: int, high: int) -> None:
    """Change sorted keys so that the only cuts left are above `low` and at most `high`."""
    for position in range(count):
        key = load(keys, position)
        rank = key >> INDEX_BITS
        index = key & INDEX_MASK
        store(keys, position, where(rank > high, index | PADDING, where(rank > low, key, index)))


@routine
def _limit_cuts(samples: Samples, ranks: Ranks, lanes: Rows, n_lanes: int, extras: Extras) -> None:
    """Set each lane's LOW and HIGH so that both sides have `min_bucket` draws or more."""
    heap = extras.heap
    for lane in range(n_lanes):
        column, side = lanes[COLUMN, lane], lanes[SIDE, lane]
        for row, sign in ((LOW, 1), (HIGH, -1)):
            for place in range(len(heap)):
                heap[place] = LAST_RANK + 1
            for i in range(len(samples)):
                key = sign * sided_rank(rank_of(ranks, column, samples[i].row), side)
                for _ in range(samples[i].draws):
                    if key >= heap[0]:
                        break
                    _replace_largest(heap, key)
            lanes[row, lane] = sign * heap[0]


@inlined
def _replace_largest(heap: Longs, key: int) -> None:
    """Replace the root of a max-heap, and restore its order."""
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = key


@routine
def search_random_splits(
    rule: HistogramRule,
    node: Node,
    x: Floats,
    ranks: Ranks,
    column: int,
    sums: Rows,
    extras: Extras,
    stream: Words,
) -> tuple[float, float, int]:
    """Try random thresholds. Return the best score, its threshold and its missing values' side.

    Bin 0 holds the missing values, and the thresholds divide the other bins. Lane 0 has the
    missing values on the left, and lane 1 leaves them out, which puts them on the right.
    """
    samples = node.samples
    values, thresholds, draws = extras.values, extras.drawn_thresholds, extras.bin_draws
    low, high = np.inf, -np.inf
    for i in range(len(samples)):
        values[i] = value = _value(x, ranks, column, samples[i].row, extras)
        low, high = value if value < low else low, value if value > high else high
    if not (low < high or (low == high and extras.has_missing[column])):
        return NO_SPLIT, 0.0, NO_MISSING
    _draw_thresholds(low, high, thresholds, stream)
    for row in range((len(draws) + 1) * node.slots):
        store(sums, row, 0.0)
    for bin_ in range(len(draws)):
        draws[bin_] = 0
    for i in range(len(samples)):
        bin_ = int64(values[i] == values[i])
        for place in range(len(thresholds)):
            bin_ += values[i] > thresholds[place]
        draws[bin_] += samples[i].draws
        row = (bin_ + 1) * node.slots + node.stats.slot[i]
        rule.add_to_bin(sums_at(node.stats, i), sums, row * n_lanes_of(sums), 0)
    for bin_ in range(1, len(draws)):
        rule.copy_bin(node, sums, (bin_ + 1) * node.slots, 1)

    best, best_threshold, best_side, n_present = NO_SPLIT, 0.0, NO_MISSING, 0.0
    rule.accumulate(node, sums, node.slots)
    for place in range(len(thresholds)):
        scores = rule.accumulate(node, sums, (place + 2) * node.slots)[0]
        n_present += draws[place + 1]
        for lane in range(2 if draws[0] else 1):
            n_left = n_present + draws[0] * (lane == 0)
            score = in_lane(scores, lane) * (1 + uniform(stream) * TIE)
            if score > best and min(n_left, node.n_node_samples - n_left) >= extras.min_bucket:
                best, best_threshold = score, thresholds[place]
                best_side = (MISSING_RIGHT if lane else MISSING_LEFT) if draws[0] else NO_MISSING
    return best, best_threshold, best_side


@inlined
def _value(x: Floats, ranks: Ranks, column: int, row: int, extras: Extras) -> float:
    """Return a value or, for a factor whose levels were put in order, its rank."""
    if extras.order_slots[column] >= 0 and x[column, row] == x[column, row]:
        return float(rank_of(ranks, column, row))
    return x[column, row]


@inlined
def _draw_thresholds(low: float, high: float, thresholds: Floats, stream: Words) -> None:
    """Draw uniformly from `low` up to `high`, and keep the draws in ascending order."""
    for count in range(len(thresholds)):
        share, place = uniform(stream), count
        drawn = low * (1 - share) + high * share
        drawn = drawn if low <= drawn < high else low
        while place and thresholds[place - 1] > drawn:
            thresholds[place], place = thresholds[place - 1], place - 1
        thresholds[place] = drawn


@routine
def cut_above(
    samples: Samples, x: Floats, ranks: Ranks, column: int, threshold: float, extras: Extras
) -> int:
    """Return the lowest rank of a sample that is above a threshold."""
    cut = LAST_RANK
    for i in range(len(samples)):
        is_above = _value(x, ranks, column, samples[i].row, extras) > threshold
        cut = min(cut, rank_of(ranks, column, samples[i].row) if is_above else LAST_RANK)
    return cut
