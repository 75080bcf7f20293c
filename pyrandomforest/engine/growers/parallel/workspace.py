"""The data that the tree-growing kernel reads, and one thread's working arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined
from pyrandomforest.engine.growers.base import MAX_SET_LEVELS, TrainingArrays
from pyrandomforest.engine.growers.parallel.lanes import NARROW, Rows, rows_of_lanes
from pyrandomforest.engine.growers.parallel.ranks import Ranks
from pyrandomforest.engine.growers.parallel.samples import BLOCK, SAMPLE, Samples, Statistics
from pyrandomforest.engine.growers.params import TreeParams

COLUMN, SIDE, LOW, HIGH, N_ROWS = range(5)
"""The rows of `Workspace.lanes`: a candidate's column, and where its missing values go.

A column that has any takes two lanes, one for each side. A cut must be above LOW and at most HIGH.
"""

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
        "n_node_samples": (np.int32, 24),
        "column": (np.int32, 28),
        "left": (np.uint32, 32),
        "depth": (np.uint16, 36),
        "missing_side": (np.uint16, 38),
    }
)
"""A node of a growing tree, by type and offset. The three kinds of node share bytes 16 to 23."""


class RankedData(NamedTuple):
    """The fields of `TrainingArrays` that trees grow from, with the predictors' ranks."""

    x: Floats
    ranks: Ranks
    n_levels: Ints
    y: Floats


class Workspace(NamedTuple):
    """One thread's working arrays."""

    samples: Samples
    """`(2 * (max_samples + 1),)`. A split moves a node's samples from one half to the other."""
    stats: Statistics
    keys: Rows
    spare_keys: int
    """While a sorted node's best keys so far are kept, its other columns use keys from this row."""
    columns: Ints
    """Every column, with those that the current node has drawn first."""
    lanes: Rows
    """The candidates being searched, one in each lane, in the rows `COLUMN` to `HIGH`."""
    records: NDArray[np.void]
    queue: NDArray[np.uint32]
    """The numbers of the records that are to be visited."""


def make_workspace(
    max_samples: int, max_sorted: int, max_nodes: int, n_levels: Ints, width: int
) -> Workspace:
    """Allocate one thread's workspace. Nodes of up to `max_sorted` samples are sorted whole."""
    spare_keys = max(max_sorted, 1 + MAX_SET_LEVELS) + 2 * BLOCK
    # Pruning can copy each sample's statistics once a lane, and they are written in whole lanes.
    n_stats = (1 + width) * max_samples + NARROW
    lanes = rows_of_lanes(N_ROWS, np.int64, width)
    lanes["lanes"] = np.array([[0], [0], [-1], [LAST_RANK]])
    return Workspace(
        samples=np.empty(2 * max_samples + 2 + NARROW, SAMPLE)[:-NARROW],  # They are read in lanes.
        stats=Statistics(np.empty((n_stats, 2)), np.empty(n_stats, np.uint32)),
        keys=rows_of_lanes(
            max(max_samples, int(n_levels.max())) + BLOCK + spare_keys, np.int64, width
        ),
        spare_keys=spare_keys,
        columns=np.empty(len(n_levels), np.int32),
        lanes=lanes,
        records=np.empty(max_nodes, NODE_RECORD),
        queue=np.empty(max_nodes, np.uint32),
    )


NO_MISSING, MISSING_LEFT, MISSING_RIGHT = range(3)
"""Where a split sends missing values, if it has any to send."""

LAST_RANK = 2**31 - 2
"""A missing value has rank 0. In a split that sends it right, it counts as this instead."""


class Extras(NamedTuple):
    """One thread's arrays for missing values, orders of levels and the optional settings.

    A kernel that is given None in its place compiles none of the code for them.
    """

    min_bucket: int
    num_random_splits: int
    has_missing: Bools
    """Whether each column has a missing value, `(n_columns,)`."""
    order_slots: Ints
    """Each column's row of `level_ranks`, or -1 if its levels are not put in order."""
    level_ranks: Ints
    """The rank that each level has in the current tree, `(n_ordered, 1 + max_levels)`."""
    level_weights: Floats
    """Each code's draws in the bag, `(1 + max_levels,)`."""
    level_deviations: Floats
    """How far its mean or its class shares are from the bag's, `(1 + max_levels, n_sums)`."""
    component: Floats
    """The estimate of a principal component and the next one, `(2, n_sums)`."""
    column_sums: Floats
    """A heap of sums of the columns' weights, `(2 * n_columns,)`, or empty if they have none."""
    heap: Longs
    """Room for `min_bucket` ranks."""
    values: Floats
    """A node's values in one column, `(max_samples,)`, if thresholds are random."""
    drawn_thresholds: Floats
    """The random thresholds in that column, ascending, `(num_random_splits,)`."""
    bin_draws: Floats
    """The draws that are missing, and then between the thresholds, `(num_random_splits + 2,)`."""
    thresholds: Floats
    """Each node's random threshold, `(max_nodes,)`."""


def needs_extras(data: TrainingArrays, params: TreeParams, has_missing: Bools) -> bool:
    """Say whether a fit has missing values, levels to put in order or an optional setting."""
    settings = params.min_bucket > 1, params.num_random_splits, len(params.column_weights)
    return bool(any(settings) or has_missing.any() or data.n_levels.max() > params.max_set_levels)


def make_extras(
    data: TrainingArrays, params: TreeParams, has_missing: Bools, max_samples: int, max_nodes: int
) -> Extras:
    """Allocate one thread's extras."""
    is_ordered, is_random = data.n_levels > params.max_set_levels, params.num_random_splits > 0
    n_codes = 1 + int(data.n_levels.max()) * bool(is_ordered.any())
    n_sums = data.n_classes if data.n_classes > 2 else 1
    column_sums = np.concatenate([params.column_weights, params.column_weights])
    if n_columns := len(params.column_weights):
        column_sums[n_columns + params.always_split] = 0.0
        for place in range(n_columns - 1, 0, -1):
            column_sums[place] = column_sums[2 * place] + column_sums[2 * place + 1]
    min_bucket = min(params.min_bucket, int(params.sampsize.sum()))
    return Extras(
        min_bucket=min_bucket,
        num_random_splits=params.num_random_splits,
        has_missing=has_missing,
        order_slots=np.where(is_ordered, np.cumsum(is_ordered) - 1, -1).astype(np.int32),
        level_ranks=np.zeros((np.count_nonzero(is_ordered), n_codes), np.int32),
        level_weights=np.empty(n_codes),
        level_deviations=np.empty((n_codes, n_sums)),
        component=np.empty((2, n_sums)),
        column_sums=column_sums,
        heap=np.empty(min_bucket, np.int64),
        values=np.empty(max_samples * is_random),
        drawn_thresholds=np.empty(params.num_random_splits),
        bin_draws=np.empty(params.num_random_splits + 2),
        thresholds=np.empty(max_nodes * is_random),
    )


@inlined
def sided_rank(rank: int, side: int) -> int:
    """Return a rank, with a missing value's moved to the end if it goes right."""
    return LAST_RANK if (rank == 0) & (side == MISSING_RIGHT) else rank
