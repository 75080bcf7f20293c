"""Condensing a large node to the few keys that could hold its best split.

Each lane's items are counted into buckets by the high bits of their ranks. The best cut between
buckets is a floor for the best split, and a bucket's sums bound every cut inside it. Only buckets
whose bound reaches the floor are *open* and keep their items. Each run of other buckets becomes a
*bridge*, which carries the run's sums and has no gap inside. So the best split is still exact.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest.arrays import Floats, Longs
from pyrandomforest.growers.parallel.criteria import accumulate, bridge, tally
from pyrandomforest.growers.parallel.items import (
    ITEM_BITS,
    ITEM_MASK,
    PADDING,
    Entries,
    Items,
    Summary,
)
from pyrandomforest.growers.parallel.lanes import (
    LANES,
    greater,
    in_lane,
    load,
    rows_of_lanes,
    spread,
    store,
    where,
)
from pyrandomforest.growers.parallel.ranks import Ranks, prefetch_rank, rank_of
from pyrandomforest.kernel import inlined, routine

_ROWS_A_BUCKET = 4
_USUAL_BUCKETS = 256
_MOST_ROWS_A_BUCKET = 32
"""A very large node gets more than the usual buckets, or its open ones would be slow to sort."""
_MOST_SUMS = 3 * 4096
"""But no more than stay in the cache."""
_MARGIN = 1 - 1e-9
"""Lowers the floor by far more than rounding and the contest's noise can move a score."""
_ROWS_AT_ONCE = 64
_RECENT = 1024
_WORTH_MERGING = 64

_LOWEST, _SHIFT, _LAST, _KEYS = range(4)


class Buckets(NamedTuple):
    ranks: NDArray[np.uint32]
    """Lanes by items."""
    sums: Floats
    """The histogram, after one empty bucket."""
    bounds: Floats
    lanes: Longs
    """Each lane's lowest rank, the bits that it drops, its last bucket and its number of keys."""
    recent: NDArray[np.uint32]


def make_buckets(rows: int, slots: int) -> Buckets:
    """Make room for one thread to work in."""
    return Buckets(
        np.empty((LANES, rows), np.uint32),
        rows_of_lanes(max(_USUAL_BUCKETS * slots, _MOST_SUMS) + slots, np.float64),
        rows_of_lanes(_MOST_SUMS + 1, np.float64),
        rows_of_lanes(4, np.int64),
        np.zeros(_RECENT, np.uint32),
    )


@routine
def condense(
    criterion: tuple,
    node: Summary,
    items: Items,
    entries: Entries,
    ranks: Ranks,
    columns: Longs,
    used: int,
    floor: float,
    buckets: Buckets,
    keys: Longs,
) -> int:
    """Write the keys that could beat the floor, for the first `used` lanes. Count their rows."""
    size = len(entries)
    most = max(_USUAL_BUCKETS, min(size // _MOST_ROWS_A_BUCKET, _MOST_SUMS // node.slots))
    most = min(most, size // _ROWS_A_BUCKET)
    store(buckets.lanes, _LAST, 0)
    _read_ranks(entries, ranks, columns, used, buckets)
    count = 0
    for lane in range(used):
        _choose_buckets(size, most, buckets, lane)
        count = max(count, buckets.lanes[_LAST, lane] + 1)
    for row in range((count + 1) * node.slots):
        store(buckets.sums, row, 0.0)
    for lane in range(used):
        lowest, shift = buckets.lanes[_LOWEST, lane], buckets.lanes[_SHIFT, lane]
        for item in range(size):
            bucket = (buckets.ranks[lane, item] - lowest) >> shift
            tally(criterion, items, item, buckets.sums, (bucket + 1) * node.slots, lane)

    best = highest = spread(0.0)
    for bucket in range(count):
        score, inside = accumulate(criterion, node, buckets.sums, (bucket + 1) * node.slots)
        score = where(load(buckets.lanes, _LAST) > bucket, score, 0.0)
        bound = where(load(buckets.lanes, _SHIFT) > 0, greater(score, inside), score)
        store(buckets.bounds, bucket, bound)
        best, highest = greater(score, best), greater(bound, highest)
    for lane in range(used):
        floor = max(floor, in_lane(best, lane))
    floor *= _MARGIN

    store(buckets.lanes, _KEYS, 0)
    free, longest = size, 0
    for lane in range(used):
        if in_lane(highest, lane) >= floor:
            kept = _keep_open(buckets, lane, size, floor, keys)
            if kept > _WORTH_MERGING:
                kept = _merge_ties(items, free, buckets.recent, keys, lane, kept)
                free += kept
            free = _add_bridges(criterion, node, items, free, buckets, lane, floor, keys, kept)
            longest = max(longest, buckets.lanes[_KEYS, lane])
    for row in range(longest):
        store(keys, row, where(load(buckets.lanes, _KEYS) > row, load(keys, row), PADDING))
    return longest


@inlined
def _read_ranks(
    entries: Entries, ranks: Ranks, columns: Longs, used: int, buckets: Buckets
) -> None:
    """Fetch each lane's ranks, so few rows at a time that those of a row stay in the cache."""
    for first in range(0, len(entries), _ROWS_AT_ONCE):
        for item in range(first, first + _ROWS_AT_ONCE):
            prefetch_rank(ranks, columns[0, 0], entries, item)
        some = entries[first : first + _ROWS_AT_ONCE]
        for lane in range(used):
            own, column = buckets.ranks[lane, first:], columns[0, lane]
            for item in range(len(some)):
                own[item] = rank_of(ranks, column, some[item].row)


@inlined
def _choose_buckets(size: int, most: int, buckets: Buckets, lane: int) -> None:
    """Choose how many bits a lane drops to have at most so many buckets."""
    own = buckets.ranks[lane]
    lowest = highest = own[0]
    for item in range(size):
        lowest, highest = min(lowest, own[item]), max(highest, own[item])
    last, shift = int64(highest - lowest), 0
    while last >= most:
        last, shift = last >> 1, shift + 1
    buckets.lanes[_LOWEST, lane] = lowest
    buckets.lanes[_SHIFT, lane] = shift
    buckets.lanes[_LAST, lane] = last


@inlined
def _keep_open(buckets: Buckets, lane: int, size: int, floor: float, keys: Longs) -> int:
    """Write and count the keys of the items in open buckets. A bucket of one rank needs none."""
    lowest, shift = buckets.lanes[_LOWEST, lane], buckets.lanes[_SHIFT, lane]
    kept = 0
    for item in range(size if shift else 0):
        rank = int64(buckets.ranks[lane, item])
        keys[uint64(kept), lane] = rank << ITEM_BITS | item
        kept += buckets.bounds[uint64((rank - lowest) >> shift), lane] >= floor
    return kept


@inlined
def _merge_ties(
    items: Items, free: int, recent: NDArray[np.uint32], keys: Longs, lane: int, count: int
) -> int:
    """Merge keys of one rank and slot into new items, and return how many keys are left.

    Otherwise a common value, such as a column's zeros, would be sorted row by row at every node.
    """
    kept = 0
    for position in range(count):
        rank, item = keys[position, lane] >> ITEM_BITS, keys[position, lane] & ITEM_MASK
        slot = items.slot[item]
        place = (rank + 67 * slot) & (_RECENT - 1)
        twin = int64(recent[place])
        if (
            twin < kept
            and keys[twin, lane] >> ITEM_BITS == rank
            and items.slot[free + twin] == slot
        ):
            items.weight[free + twin] += items.weight[item]
            items.amount[free + twin] += items.amount[item]
        else:
            new = free + kept
            items.weight[new], items.amount[new] = items.weight[item], items.amount[item]
            items.slot[new] = slot
            keys[kept, lane], recent[place] = rank << ITEM_BITS | new, kept
            kept += 1
    return kept


@inlined
def _add_bridges(
    criterion: tuple,
    node: Summary,
    items: Items,
    free: int,
    buckets: Buckets,
    lane: int,
    floor: float,
    keys: Longs,
    kept: int,
) -> int:
    """Add a key for each item of each bridge after the `kept` keys. Return the next free item."""
    lowest, shift = buckets.lanes[_LOWEST, lane], buckets.lanes[_SHIFT, lane]
    count = buckets.lanes[_LAST, lane] + 1
    buckets.bounds[count, lane] = np.inf
    first = 0
    for bucket in range(count + 1):
        if buckets.bounds[bucket, lane] >= floor:
            stop = min(bucket + (shift == 0), count)
            rows = first * node.slots, stop * node.slots
            made = bridge(criterion, node, buckets.sums, rows, lane, items, free)
            for item in range(free, made):
                keys[kept, lane] = (lowest + (first << shift)) << ITEM_BITS | item
                kept += 1
            free, first = made, bucket + 1
    buckets.lanes[_KEYS, lane] = kept
    return free
