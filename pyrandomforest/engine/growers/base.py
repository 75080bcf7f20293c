"""What the growers share: their input, their output and their errors."""

import mmap
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.sparse import SparseTable
from pyrandomforest.data.task import Task
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.trees.format import STEP_FIELDS, Trees, empty_trees

MAX_SINGLE_CLASS_BAGS = 31
MAX_BARE_ROOTS = 10_000
_HEAP_BYTES = 1 << 20


class Timeline(NamedTuple):
    """Survival times as whole numbers. The distinct event times count from 1."""

    codes: Ints
    """Twice the last event time at which each row is at risk, plus 1 if it is censored."""
    points: Ints
    """The time point at which each event time is reported, or -1 if it is after the last."""


class TrainingArrays(NamedTuple):
    """The arrays of a training set, already checked. Growers leave them unchanged.

    For an unsupervised task, `x` holds the n real rows and `y` is n zeros and then n ones. The
    grower makes the n synthetic rows afresh for each tree.
    """

    x: Any
    """The predictors, a `Table` coded as `trees.format` describes. R's stream needs float64."""
    n_levels: Ints
    """The levels of each unordered factor, and 0 for any other column, `(n_columns,)`."""
    y: Floats
    """The response, or each row's class from 0, `(n_rows,)`.

    In survival, the parallel engine gets log-rank scores, by which it orders a factor's levels.
    """
    task: Task
    n_classes: int
    """0 for regression. Every class has a row."""
    strata: Ints | None
    """Each row's stratum from 0, `(n_rows,)`, if `sampsize` has a number for each stratum."""
    weights: Floats | None
    """Each row's sampling weight, `(n_rows,)`. A row of weight 0 is never drawn."""
    inbag: Ints | None = None
    """Given bags, `(n_trees, n_rows)`, to use in place of drawn ones."""
    clusters: Ints | None = None
    """Each row's cluster from 0, `(n_rows,)`. Only the parallel engine draws them whole."""
    timeline: Timeline | None = None


class GrownTrees(NamedTuple):
    """Some consecutive trees, as a grower returns them."""

    trees: Trees
    impurity_decrease: Floats
    """What each node's split gains, and 0 for a leaf, `(n_nodes,)`."""
    inbag: Ints
    """How often each tree's bag drew each row, `(n_trees, n_rows)`."""
    x: Any
    """The predictors that they grew on, with any synthetic rows of the last tree."""
    leaves: Ints | None = None
    """This and `test_leaves` are as in `BatchResult`, if the grower has had to count the votes."""
    test_leaves: Ints | None = None


class Grower(Protocol):
    """Chooses bags, splits and permutations. Everything else is the same for all engines."""

    def grow(self, numbers: range) -> GrownTrees:
        """Grow the trees with these numbers. The parallel engine takes one if unsupervised."""

    def permute(self, numbers: range, n_used: Longs, n_permutations: int, n_oob: Longs) -> Ints:
        """Permute each tree's out-of-bag rows several times for each column that it splits on.

        The same thread must have just grown these trees, since a grower may carry on their draws.
        `n_used` and `n_oob` count those columns and rows, `(n_trees,)`. The result is flat: for
        each tree in turn, an array `(n_used, n_permutations, n_oob)` whose entry `[c, p, i]` says
        which out-of-bag row lends its value to the i-th.
        """


class SingleClassBags(ValueError):
    """On R's stream, `MAX_SINGLE_CLASS_BAGS` unstratified bags in a row held a single class."""


class BareRoots(ValueError):
    """On R's stream, `MAX_BARE_ROOTS` classification trees in a row found no split."""


def by_stratum(rows: np.ndarray, strata: Ints | None, n_strata: int) -> list[np.ndarray]:
    """Divide some rows among the strata, if any, keeping their order. `strata` is `(n_rows,)`."""
    if strata is None:
        return [rows]
    ends = np.cumsum(np.bincount(strata[rows], minlength=n_strata))
    return np.split(rows[np.argsort(strata[rows], kind="stable")], ends[:-1])


def with_synthetic_rows(table: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Double a table, `(n_columns, n_rows)`, with the values of the rows that `donors` names."""
    return np.hstack([table, np.take_along_axis(table, donors, axis=1)])


def plain_arrays(data: TrainingArrays) -> TrainingArrays:
    """Make the arrays writable and C-ordered, so that kernels compile for only one kind."""
    x = data.x if isinstance(data.x, SparseTable) else np.require(data.x, None, ["C", "W"])
    y = np.require(data.y, float, ["C", "W"])
    n_levels = np.require(data.n_levels, np.int32, ["C", "W"])
    return data._replace(x=x, y=y, n_levels=n_levels)


def room_for_trees(
    data: TrainingArrays, params: TreeParams, n_trees: int, max_samples: int, max_nodes: int
) -> tuple[Trees, Floats]:
    """Reserve the largest trees that `max_samples` distinct rows can grow, and their gains."""
    n_nodes, set_words = n_trees * max_nodes, -(-int(data.n_levels.max()) // 64)
    trees = empty_trees(n_trees, n_nodes, n_nodes // 2 * set_words, _reserved)
    if params.na_learn:
        trees = trees._replace(missing_go_to_left=_reserved(n_nodes, np.bool_))
    shape = 0, 0
    if data.timeline is not None:
        shape = n_trees * max_samples, STEP_FIELDS
    elif params.class_shares:  # A leaf that keeps its shares has two samples or more.
        shape = n_trees * min(max_samples // 2, params.maxnodes), data.n_classes
    trees = trees._replace(leaf_vectors=_reserved(shape[0] * shape[1], np.float64).reshape(shape))
    return trees, _reserved(n_nodes, np.float64)


def _reserved(length: int, dtype: DTypeLike) -> np.ndarray:
    """Allocate for the worst case. Pages that are never written take no memory.

    A large array is mapped afresh, since on the heap each in turn would touch other pages.
    """
    size = length * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if size > _HEAP_BYTES else None
    return np.ndarray(length, dtype, pages)
