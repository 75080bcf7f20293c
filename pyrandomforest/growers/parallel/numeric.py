"""The best split of a node among up to four numeric columns, one in each lane."""

from pyrandomforest.arrays import Longs, Words
from pyrandomforest.growers.parallel.buckets import Buckets, condense
from pyrandomforest.growers.parallel.contest import open_contest, winner
from pyrandomforest.growers.parallel.criteria import scan
from pyrandomforest.growers.parallel.items import ITEM_BITS, Entries, Items, Summary
from pyrandomforest.growers.parallel.lanes import load, store
from pyrandomforest.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.growers.parallel.sorting import sort_keys
from pyrandomforest.kernel import inlined

MOST_SORTED = 128
"""A node with more entries is condensed before it is sorted."""


@inlined
def search_numbers(
    criterion: tuple,
    node: Summary,
    items: Items,
    entries: Entries,
    ranks: Ranks,
    columns: Longs,
    used: int,
    floor: float,
    buckets: Buckets | None,
    keys: Longs,
    stream: Words,
) -> tuple[float, int, int]:
    """Return the best score, its column, and the least rank that it sends right.

    A best score that is below the floor may be missed.
    """
    count = len(entries)
    if buckets is not None and count > MOST_SORTED:
        count = condense(
            criterion, node, items, entries, ranks, columns, used, floor, buckets, keys
        )
    else:
        candidates = load(columns, 0)
        for item in range(count):
            store(keys, item, rank_of(ranks, candidates, entries[item].row) << ITEM_BITS | item)
    sort_keys(keys, count)
    contest = scan(criterion, node, items, keys, count, open_contest(stream, False))
    score, lane, cut = winner(contest, used)
    return score, columns[0, lane], cut
