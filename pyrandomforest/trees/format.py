"""The format of trees in memory: end to end in flat arrays, with no padding.

A tree's nodes are in breadth-first order, as in R, and count from its own root. So the children
of its k-th split, from 0, are nodes 2k + 1 and 2k + 2.

Trees read a C-ordered float64 array `x` of shape `(n_columns, n_rows)`, in which a factor's values
are its level codes from 1 and a missing value is NaN. `n_levels` has each unordered factor's
number of levels, and 0 for a column that is compared with a threshold. Routing also takes `x` as
float32 or as a `SparseTable`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words

LEAF = -1
"""The `column` of a leaf. Its `left` is 0."""

NODE = np.dtype([("threshold", np.float64), ("column", np.int32), ("left", np.int32)])
"""What routing reads, kept together so that a step touches one cache line.

A number goes to node `left` if it is at most `threshold`, and otherwise to `left + 1`. A split on a
factor and a leaf have no threshold, and keep an index in its place. Kernels read those through
`set_start` and `vector_number` in `routing`, and other code through `read_sets` and
`vector_numbers`.
"""

Nodes = NDArray[np.void]

POINT, HAZARD, INCIDENCE, IS_LAST = range(STEP_FIELDS := 4)
"""A step of a leaf's curves: its time point from 0, the cumulative hazard, 1 less the Kaplan-Meier
estimate, and 1 if it is the leaf's last step."""


class Trees(NamedTuple):
    """Any number of trees. Each array of starts is `(n_trees + 1,)`, and ends with the total."""

    starts: Longs
    nodes: Nodes
    value: Floats
    """In regression, each node's mean. In classification, a leaf's class from 0, and else 0.

    In survival, a leaf's risk score, and else 0.
    """
    n_node_samples: Ints
    """How many of the bag's draws each node holds. All 0 if unknown, as in R's files."""
    missing_go_to_left: Bools
    """Where each node sends a missing value. Empty if these trees take no missing values."""
    set_starts: Longs
    level_sets: Words
    """ceil(n_levels / 64) words for each factor split. Bit `code - 1` sends a level left."""
    vector_starts: Longs
    leaf_vectors: Floats
    """The class shares of leaves that hold several classes, `(n_vectors, n_classes)`.

    In survival they are steps instead, and a leaf that has events points to the first of its own.
    Trees that only vote have none, and the shape is `(0, 0)`.
    """

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1


GROUPS = {
    "starts": ("nodes", "value", "n_node_samples", "missing_go_to_left"),
    "set_starts": ("level_sets",),
    "vector_starts": ("leaf_vectors",),
}
"""Each array of starts, and the arrays that it divides among the trees."""


def empty_trees(
    n_trees: int,
    n_nodes: int = 0,
    n_words: int = 0,
    allocate: Callable[..., np.ndarray] = np.empty,
) -> Trees:
    """Make room for trees that take no missing values and have no leaf vectors."""
    return Trees(
        starts=np.zeros(n_trees + 1, np.int64),
        nodes=allocate(n_nodes, NODE),
        value=allocate(n_nodes, np.float64),
        n_node_samples=allocate(n_nodes, np.int32),
        missing_go_to_left=np.empty(0, np.bool_),
        set_starts=np.zeros(n_trees + 1, np.int64),
        level_sets=allocate(n_words, np.uint64),
        vector_starts=np.zeros(n_trees + 1, np.int64),
        leaf_vectors=np.empty((0, 0)),
    )


def join(parts: Sequence[Trees]) -> Trees:
    """Put trees end to end. They take missing values only if all the parts do."""
    if not all(len(part.missing_go_to_left) for part in parts):
        parts = [part._replace(missing_go_to_left=part.missing_go_to_left[:0]) for part in parts]
    if width := max(part.leaf_vectors.shape[1] for part in parts):
        parts = [p._replace(leaf_vectors=p.leaf_vectors.reshape(-1, width)) for p in parts]
    arrays: dict[str, np.ndarray] = {}
    for starts, names in GROUPS.items():
        sizes = [np.diff(getattr(part, starts)) for part in parts]
        arrays[starts] = np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int64)
        arrays |= {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Trees(**arrays)


def take(trees: Trees, first: int, stop: int) -> Trees:
    """Return a view of some consecutive trees."""
    arrays = {}
    for starts, names in GROUPS.items():
        bounds = getattr(trees, starts)[first : stop + 1]
        arrays[starts], own = bounds - bounds[0], slice(bounds[0], bounds[-1])
        for name in names:
            arrays[name] = getattr(trees, name)[own]
    return Trees(**arrays)


def vector_numbers(nodes: Nodes) -> Longs:
    """Return each node's place, from 1, among its tree's `leaf_vectors`, or 0 if it has none."""
    return np.where(nodes["column"] == LEAF, nodes["threshold"], 0).astype(np.int64)


def _set_places(trees: Trees, splits: Longs, n_levels: int) -> Longs:
    """Return where some splits' sets are in `level_sets`, as `(n_splits, n_words)`."""
    tree = np.searchsorted(trees.starts, splits, side="right") - 1
    first = trees.set_starts[tree] + trees.nodes["threshold"][splits].astype(np.int64)
    return first[:, None] + np.arange(-(-n_levels // 64))


def pack_sets(goes_left: Bools) -> Words:
    """Turn `(n_splits, n_levels)` booleans into `(n_splits, n_words)` words."""
    padded = np.pad(goes_left, ((0, 0), (0, -goes_left.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")


def read_sets(trees: Trees, splits: Longs, n_levels: int) -> Bools:
    """Say which levels go left at some splits on one factor, as `(n_splits, n_levels)`."""
    words = trees.level_sets[_set_places(trees, splits, n_levels)].astype("<u8")
    return np.unpackbits(words.view(np.uint8), axis=1, count=n_levels, bitorder="little") > 0


def write_sets(trees: Trees, splits: Longs, goes_left: Bools) -> None:
    """Set which levels go left at some splits on one factor, from `(n_splits, n_levels)`."""
    trees.level_sets[_set_places(trees, splits, goes_left.shape[1])] = pack_sets(goes_left)
