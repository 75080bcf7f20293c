"""How trees are held: end to end, with no padding.

A tree's nodes are in breadth-first order, as in R, and count from its own root. So the children
of its k-th split, from 0, are nodes 2k + 1 and 2k + 2.

The table that trees read, `x`, is a C-ordered float64 array of columns by rows. A factor's values
there are its level codes from 1. `levels` has each column's number of levels, and 0 for a column
that is compared with a threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest.arrays import Floats, Ints, Longs, Words

LEAF = -1
"""The `column` of a leaf. Its `threshold` and `left` are 0."""

NODE = np.dtype([("threshold", np.float64), ("column", np.int32), ("left", np.int32)])
"""What routing reads, kept together so that a step touches one cache line.

A number goes to node `left` if it is at most `threshold`, and otherwise to `left + 1`. In a split
on a factor, `threshold` is where its set of left levels starts among the tree's own `level_sets`.
"""

Nodes = NDArray[np.void]


class Trees(NamedTuple):
    """Any number of trees."""

    starts: Longs
    """Where each tree's nodes start, and where the last ends."""
    nodes: Nodes
    value: Floats
    """Regression: every node's mean response. Classification: a leaf's class from 0, else 0."""
    weight: Ints
    """How many of the bag's draws each node holds."""
    set_starts: Longs
    """Where each tree's level sets start, and where the last ends."""
    level_sets: Words
    """ceil(levels / 64) words a factor split, in node order. Bit code - 1 sends a level left."""

    @property
    def ntree(self) -> int:
        return len(self.starts) - 1


def join(parts: Sequence[Trees]) -> Trees:
    """Put trees end to end."""

    def offsets(starts: list[Longs]) -> Longs:
        return np.cumsum(np.concatenate([[0], *map(np.diff, starts)]), dtype=np.int64)

    return Trees(
        offsets([part.starts for part in parts]),
        np.concatenate([part.nodes for part in parts]),
        np.concatenate([part.value for part in parts]),
        np.concatenate([part.weight for part in parts]),
        offsets([part.set_starts for part in parts]),
        np.concatenate([part.level_sets for part in parts]),
    )


def take(trees: Trees, first: int, stop: int) -> Trees:
    """Return a view of some consecutive trees."""
    nodes = slice(trees.starts[first], trees.starts[stop])
    sets = slice(trees.set_starts[first], trees.set_starts[stop])
    return Trees(
        trees.starts[first : stop + 1] - nodes.start,
        trees.nodes[nodes],
        trees.value[nodes],
        trees.weight[nodes],
        trees.set_starts[first : stop + 1] - sets.start,
        trees.level_sets[sets],
    )
