"""What the tree loop shares with the pieces that it calls: one thread's arrays, and a split."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.parallel.lanes import NARROW, rows_of_lanes
from pyrandomforest.engine.growers.parallel.samples import BLOCK, SAMPLE, Samples, Statistics

COLUMN, SIDE = range(2)
"""The rows of `Workspace.lanes`: a candidate's column, and where its missing values go.

A column that has any takes two lanes, one for each side.
"""

NO_MISSING, MISSING_LEFT, MISSING_RIGHT = range(3)
"""Where a split sends missing values, if it has any to send."""

LAST_RANK = 2**31 - 2
"""A missing value has rank 0. In a split that sends it right, it counts as this instead."""

NO_SPLIT = 0.0
"""Lower than any split's score, even that of one that gains nothing."""

NODE_RECORD = np.dtype(  # type: ignore[call-overload]
    {
        "value": (np.float64, 0),
        "impurity_decrease": (np.float64, 8),
        # A leaf, or a node that is not yet split, has the bounds of its samples.
        "start": (np.uint32, 16),
        "stop": (np.uint32, 20),
        # A split on ranks has the rows on either side of its threshold.
        "lower_row": (np.uint32, 16),
        "upper_row": (np.uint32, 20),
        # A split by a set of levels has a bit for each code that goes left.
        "left_codes": (np.int64, 16),
        # A random split has the threshold that was drawn.
        "threshold": (np.float64, 16),
        "n_node_samples": (np.int32, 24),
        "column": (np.int32, 28),
        "left": (np.uint32, 32),
        "depth": (np.uint16, 36),
        "missing_side": (np.uint16, 38),
    }
)
"""A node of a growing tree, by type and offset. The four kinds of node share bytes 16 to 23."""


class Split(NamedTuple):
    """The best split that a search has found."""

    score: float
    column: int
    lane: int = 0
    """The lane in which a numeric column was searched."""
    side: int = NO_MISSING
    """Where it sends missing values."""
    cut: int = 0
    """In a split on ranks, the lowest rank that goes right."""
    threshold: float = 0.0
    """In a random split, the highest value that goes left."""
    left_codes: int = 0
    """In a split by a set of levels, a bit for each code that goes left."""


class Workspace(NamedTuple):
    """One thread's working arrays. Their types are the same for any number of lanes."""

    samples: Samples
    """`(2 * (max_samples + 1),)`. A split moves a node's samples from one half to the other."""
    stats: Statistics
    max_sorted: int
    """The most samples of a node that is sorted whole, and split by its sorted keys."""
    keys: Longs
    """`(n_keys, n_lanes)`."""
    spare_keys: int
    """While a sorted node's best keys so far are kept, its other columns use keys from this row."""
    columns: Ints
    """Every column, with those that the current node has drawn first."""
    column_sums: Floats
    """A heap of sums of the columns' weights, `(2 * n_columns,)`, or empty if they have none."""
    lanes: Longs
    """The numeric candidates being searched, `(2, n_lanes)`, in the rows `COLUMN` and `SIDE`."""
    small_factors: Longs
    """The small factors being searched, `(n_lanes,)`."""
    records: NDArray[np.void]
    queue: NDArray[np.uint32]
    """The numbers of the records that are to be visited."""


def make_workspace(
    max_samples: int, max_sorted: int, max_nodes: int, n_columns: int, sums: Floats, width: int
) -> Workspace:
    """Allocate one thread's workspace. `sums` is its `column_sums`."""
    spare_keys = max_sorted + 2 * BLOCK
    # Pruning can copy each sample's statistics once a lane, and they are written in whole lanes.
    n_stats = (1 + width) * max_samples + NARROW
    lanes = rows_of_lanes(3, np.int64, width)["lanes"]
    lanes[:] = 0
    return Workspace(
        samples=np.empty(2 * max_samples + 2 + NARROW, SAMPLE)[:-NARROW],  # They are read in lanes.
        stats=Statistics(np.empty((n_stats, 2)), np.empty(n_stats, np.uint32)),
        max_sorted=max_sorted,
        keys=rows_of_lanes(max_samples + BLOCK + spare_keys, np.int64, width)["lanes"],
        spare_keys=spare_keys,
        columns=np.empty(n_columns, np.int32),
        column_sums=sums,
        lanes=lanes[:2],
        small_factors=lanes[2],
        records=np.empty(max_nodes, NODE_RECORD),
        queue=np.empty(max_nodes, np.uint32),
    )


@inlined
def sided_rank(rank: int, side: int) -> int:
    """Return a rank, with a missing value's moved to the end if it goes right."""
    return LAST_RANK if (rank == 0) & (side == MISSING_RIGHT) else rank
