"""The steps that each criterion implements. A kernel compiles only the criterion it is given.

A histogram, `sums`, is `((n_bins + 1) * node.slots, n_lanes)`: each bin has a row for each slot.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from pyrandomforest._util.arrays import Words
from pyrandomforest._util.kernel import INLINED, Function
from pyrandomforest.engine.growers.parallel.best_split import BestSplits
from pyrandomforest.engine.growers.parallel.lanes import Lanes
from pyrandomforest.engine.growers.parallel.rows import Rows
from pyrandomforest.engine.growers.parallel.samples import NodeStatistics, Samples, Statistics


def implements(step: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a function as a step's implementation for the annotated type of its `criterion`."""

    def register(function: Function) -> Function:
        @overload(step, jit_options=INLINED, strict=False)
        def choose(*kinds: Any) -> Function | None:
            suits = kinds[0].instance_class is function.__annotations__["criterion"]
            return function if suits else None

        return function

    return register


def node_statistics(
    criterion: tuple, samples: Samples, nodesize: int, stats: Statistics
) -> NodeStatistics:
    """Return a node's totals. If it is searchable, also write its samples' statistics."""
    raise NotImplementedError


def leaf_value(criterion: tuple, node: NodeStatistics, stream: Words) -> float:
    """Return what the node whose statistics were last found predicts, with a tie drawn fairly."""
    raise NotImplementedError


def scan(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    keys: Rows,
    count: int,
    splits: BestSplits,
) -> BestSplits:
    """Consider every split point among the first `count` sorted keys, `(n_keys, n_lanes)`."""
    raise NotImplementedError


def add_to_bin(
    criterion: tuple, own: tuple[float, float], sums: Rows, place: int, lane: int
) -> None:
    """Add a sample's statistics to a bin. `place` is the row of its slot times the row's width."""
    raise NotImplementedError


def copy_bin(criterion: tuple, node: NodeStatistics, sums: Rows, row: int, lane: int) -> None:
    """Copy the bin that starts at this row from the lane before."""
    raise NotImplementedError


def accumulate(criterion: tuple, node: NodeStatistics, sums: Rows, row: int) -> tuple[Lanes, Lanes]:
    """Make the sums of the bin that starts at this row cumulative.

    Return the score of a split just after the bin, and an upper bound for any split inside it.
    """
    raise NotImplementedError


def write_terms(criterion: tuple, node: NodeStatistics, sums: Rows, row: int) -> tuple[Lanes, int]:
    """Replace the sums of the bin that starts at this row by its terms of the separation.

    A split's separation is the sum of the squares of its left side's terms. Return the bin's weight
    and the number of terms.
    """
    raise NotImplementedError


def write_remainder(
    criterion: tuple,
    node: NodeStatistics,
    stats: Statistics,
    keys: Rows,
    lane: int,
    count: int,
    index: int,
) -> int:
    """Write at `index` the node's totals less those of a lane's keys. Return the next free one."""
    raise NotImplementedError


def merge_bins(
    criterion: tuple,
    node: NodeStatistics,
    sums: Rows,
    rows: tuple[int, int],
    lane: int,
    stats: Statistics,
    index: int,
) -> int:
    """Write the totals of the bins between two rows at `index`. Return the next free index."""
    raise NotImplementedError
