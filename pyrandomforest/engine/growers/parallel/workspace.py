"""What the tree-growing kernel reads, and where one thread works."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest.engine.growers.parallel.candidates import N_ROWS
from pyrandomforest.engine.growers.parallel.extras import LAST_RANK
from pyrandomforest.engine.growers.parallel.lanes import NARROW
from pyrandomforest.engine.growers.parallel.ranks import Ranks
from pyrandomforest.engine.growers.parallel.rows import Rows, rows_of_lanes
from pyrandomforest.engine.growers.parallel.samples import SAMPLE, Samples, Statistics
from pyrandomforest.engine.growers.parallel.sorting import BLOCK

SPARE_KEYS = 272
"""While a small node's best keys so far are kept, its other columns use keys from this row on."""

NODE_RECORD = np.dtype(
    [
        ("value", np.float64),
        ("impurity_decrease", np.float64),
        ("start", np.uint32),
        ("stop", np.uint32),
        ("n_node_samples", np.int32),
        ("column", np.int32),
        ("left", np.uint32),
        ("depth", np.uint16),
        ("missing_side", np.uint16),
    ]
)
"""A node of a growing tree. `start` and `stop` bound its samples. Once it is split, they are the
rows on either side of its threshold, or the low and the high half of its set of levels.
"""


class RankedData(NamedTuple):
    """The fields of `TrainingArrays` that trees grow from, with the predictors' ranks."""

    x: Floats
    ranks: Ranks
    n_levels: Ints
    y: Floats
    classifies: bool
    class_weights: Floats
    """The weight of one draw of each class."""


class Workspace(NamedTuple):
    """One thread's working arrays."""

    samples: Samples
    """`(2 * (max_samples + 1),)`. A split moves a node's samples from one half to the other."""
    stats: Statistics
    keys: Rows
    columns: Ints
    """Every column, with those that the current node has drawn first."""
    lanes: Rows
    """The candidates that are being searched, as `candidates` describes."""
    records: NDArray[np.void]
    pending: NDArray[np.uint32]


def make_workspace(max_samples: int, max_nodes: int, n_levels: Ints, width: int) -> Workspace:
    # Pruning can copy each sample's statistics once a lane, and they are written in whole lanes.
    n_stats = (1 + width) * max_samples + NARROW
    lanes = rows_of_lanes(N_ROWS, np.int64, width)
    lanes["lanes"] = np.array([[0], [0], [-1], [LAST_RANK]])
    return Workspace(
        samples=np.empty(2 * max_samples + 2 + NARROW, SAMPLE)[:-NARROW],  # They are read in lanes.
        stats=Statistics(np.empty((n_stats, 2)), np.empty(n_stats, np.uint32)),
        keys=rows_of_lanes(
            max(max_samples, int(n_levels.max())) + BLOCK + SPARE_KEYS, np.int64, width
        ),
        columns=np.empty(len(n_levels), np.int32),
        lanes=lanes,
        records=np.empty(max_nodes, NODE_RECORD),
        pending=np.empty(max_nodes, np.uint32),
    )
