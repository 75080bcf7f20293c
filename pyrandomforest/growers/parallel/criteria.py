"""What the search asks of a criterion. A kernel compiles only the one that it is given.

A histogram, `sums`, has `node.slots` consecutive rows of lanes for each bucket.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from pyrandomforest.arrays import Floats, Longs, Words
from pyrandomforest.growers.parallel.contest import Contest
from pyrandomforest.growers.parallel.items import Entries, Items, Summary
from pyrandomforest.growers.parallel.lanes import Lanes
from pyrandomforest.kernel import Function

_INLINED = {"_nrt": False, "forceinline": True, "error_model": "numpy"}


def implements(step: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make a function do a step for the class that its `criterion` is annotated with."""

    def register(function: Function) -> Function:
        @overload(step, jit_options=_INLINED, strict=False)
        def choose(*kinds: Any) -> Function | None:
            suits = kinds[0].instance_class is function.__annotations__["criterion"]
            return function if suits else None

        return function

    return register


def describe(
    criterion: tuple, entries: Entries, nodesize: int, items: Items, stream: Words
) -> Summary:
    """Sum up a node, and make its items if it is searchable."""
    raise NotImplementedError


def scan(
    criterion: tuple, node: Summary, items: Items, keys: Longs, count: int, contest: Contest
) -> Contest:
    """Enter the gaps between sorted keys in a contest."""
    raise NotImplementedError


def tally(criterion: tuple, items: Items, item: int, sums: Floats, row: int, lane: int) -> None:
    """Add an item to the bucket that starts at this row."""
    raise NotImplementedError


def accumulate(criterion: tuple, node: Summary, sums: Floats, row: int) -> tuple[Lanes, Lanes]:
    """Add the previous bucket's running sums to the bucket that starts at this row.

    Return the score of a cut just after the bucket, and a bound on that of any cut inside it.
    """
    raise NotImplementedError


def bridge(
    criterion: tuple,
    node: Summary,
    sums: Floats,
    rows: tuple[int, int],
    lane: int,
    items: Items,
    item: int,
) -> int:
    """Make items, from `item` on, of the difference between the running sums at two rows.

    Return the next free item.
    """
    raise NotImplementedError
