"""What the search knows of a node.

An *entry* is a distinct row of the bag. A node owns a stretch of entries, and a criterion turns the
i-th into the i-th *item*. Further items stand for several rows at once. A *key* joins an item to
its rank in a column, so that sorting keys puts the items in that column's order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest.arrays import Floats

ENTRY = np.dtype([("row", np.uint32), ("draws", np.uint32), ("y", np.float64)])
Entries = NDArray[np.void]

ITEM_BITS = 32
ITEM_MASK = (1 << ITEM_BITS) - 1
PADDING = (2**31 - 1) << ITEM_BITS
"""A key that sorts after every real one."""


class Items(NamedTuple):
    """Two items of the same slot merge into one by adding their weights and their amounts."""

    weight: Floats
    amount: Floats
    slot: NDArray[np.uint32]
    """Where a histogram counts the item, among the sums that it keeps for each bucket."""


class Summary(NamedTuple):
    """A node as a whole. Only the first three fields are set unless it is searchable."""

    value: float
    """What it predicts as a leaf."""
    draws: int
    searchable: bool
    """Whether it is larger than `nodesize` and its response varies."""
    weight: float
    slots: int
    unit: float
    """A split's gain is its score times the square of this."""
    scale: float
    """The response's range, which is the unit of the amounts. For the variance only."""
    top: float
    """The largest deviation from the mean, in that unit. For the variance only."""
    squares: float
    """The sum of the squared class totals. For the Gini impurity only."""
