"""What the split search knows of a node.

A sample is a distinct row of the bag, and a node owns a slice of the samples. The criterion writes
the i-th sample's sufficient statistics at index i. Later indices hold sums over several samples. A
key is `rank << INDEX_BITS | index`, so sorting keys puts the statistics in a column's order.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined

SAMPLE = np.dtype([("row", np.uint32), ("draws", np.uint32), ("y", np.float64)])
Samples = NDArray[np.void]

INDEX_BITS = 32
INDEX_MASK = (1 << INDEX_BITS) - 1
PADDING = (2**31 - 1) << INDEX_BITS
"""A key that sorts after every real one."""


class Statistics(NamedTuple):
    """Sufficient statistics. Two with the same slot merge by addition."""

    sums: Floats
    """Each one's weight and weighted sum, `(n, 2)`, side by side so that they move together."""
    slot: NDArray[np.uint32]
    """Which of a bin's rows each one adds to."""


@inlined
def sums_at(stats: Statistics, index: int) -> tuple[float, float]:
    return stats.sums[uint64(index), 0], stats.sums[uint64(index), 1]


class NodeStatistics(NamedTuple):
    """A node's totals. Only the first three fields are set unless it is searchable."""

    value: float
    """Its mean response, or one of its classes."""
    n_node_samples: int
    searchable: bool
    """Whether it is larger than `nodesize` and its response varies."""
    weight: float
    slots: int
    unit: float
    """A split's impurity decrease is its score times the square of this."""
    scale: float
    """The response's range, which is the unit of the weighted sums. For the variance only."""
    top: float
    """The largest deviation from the mean, in that unit. For the variance only."""
    squares: float
    """The sum of the squared class totals. For the Gini impurity only."""
