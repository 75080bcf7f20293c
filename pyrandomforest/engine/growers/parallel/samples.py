"""A node's samples, their statistics, and the keys that sort them.

A sample is a distinct row of the bag, and a node owns a slice of the samples. The split rule writes
the i-th sample's sufficient statistics at index i. Later indices hold sums over several samples. A
key is `rank << INDEX_BITS | index`, so sorting keys puts the statistics in a column's order. A
bitonic network sorts every lane of keys at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.lanes import Rows, greater, lesser, load, network, store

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
    """Return the weight and the weighted sum at an index."""
    return stats.sums[uint64(index), 0], stats.sums[uint64(index), 1]


class Node(NamedTuple):
    """A node's samples and totals. `stats`, `weight` and `unit` are set only if searchable."""

    samples: Samples
    stats: Statistics
    value: float
    """What the node stores if it is split: its mean response, or 0 in classification."""
    n_node_samples: int
    min_bucket: int
    """The fewest draws that a split may leave on either side."""
    searchable: bool
    """Whether it is larger than `nodesize` and its response varies."""
    weight: float
    slots: int
    """The rows in each bin of its histograms."""
    unit: float
    """A split's impurity decrease is its score times the square of this."""
    own: Any
    """A NamedTuple of the totals that only its split rule reads."""


BLOCK = 8
"""How many keys are sorted in registers. An array of keys needs this many spare rows."""

# fmt: off
_sort_block = network([
    (0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7), (0, 1), (2, 3), (4, 5), (6, 7),
    (2, 4), (3, 5), (1, 4), (3, 6), (1, 2), (3, 4), (5, 6),
])
# fmt: on
_merge_block = network([(i, i + step) for step in (4, 2, 1) for i in range(BLOCK) if not i & step])


@inlined
def _order(keys: Rows, low: int, high: int) -> None:
    a, b = load(keys, low), load(keys, high)
    store(keys, low, lesser(a, b))
    store(keys, high, greater(a, b))


@routine
def sort_keys(keys: Rows, count: int) -> None:
    """Sort the first `count` rows of `keys`, `(n_keys, n_lanes)`, in each lane separately."""
    for offset in range(BLOCK):
        store(keys, count + offset, PADDING)
    blocks = (count + BLOCK - 1) // BLOCK
    for block in range(blocks):
        _sort_block(keys, block * BLOCK)
    # Every pair puts its lesser key first, so pairs that reach past the last block can be left out.
    run = 1
    while run < blocks:
        for block in range(run, blocks):
            if block & run:
                mirror = block ^ (2 * run - 1)
                for offset in range(BLOCK):
                    _order(keys, mirror * BLOCK + BLOCK - 1 - offset, block * BLOCK + offset)
        step = run >> 1
        while step:
            for block in range(step, blocks):
                if block & step:
                    for offset in range(BLOCK):
                        _order(keys, (block - step) * BLOCK + offset, block * BLOCK + offset)
            step >>= 1
        for block in range(blocks):
            _merge_block(keys, block * BLOCK)
        run *= 2
