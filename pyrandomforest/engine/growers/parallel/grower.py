"""The parallel `Grower`. It ranks the data once, and allocates the arrays that trees grow in."""

import math
import mmap
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest.data.task import Task
from pyrandomforest.engine.growers.base import GrownTrees, TrainingArrays
from pyrandomforest.engine.growers.parallel.bags import Sampler
from pyrandomforest.engine.growers.parallel.bins import MAX_SORTED, make_bins
from pyrandomforest.engine.growers.parallel.extras import make_extras, needs_extras
from pyrandomforest.engine.growers.parallel.factors import make_factors
from pyrandomforest.engine.growers.parallel.gini import make_gini
from pyrandomforest.engine.growers.parallel.lanes import NARROW, WIDE
from pyrandomforest.engine.growers.parallel.ranks import packed
from pyrandomforest.engine.growers.parallel.rng import (
    BAG,
    PERMUTATIONS,
    SPLITS,
    SYNTHETIC_ROWS,
    fill_with_draws,
    fill_with_permutations,
    streams,
)
from pyrandomforest.engine.growers.parallel.small_factors import MAX_SMALL_LEVELS
from pyrandomforest.engine.growers.parallel.sparse import find_sparse_columns
from pyrandomforest.engine.growers.parallel.tree import grow_trees
from pyrandomforest.engine.growers.parallel.variance import SLOTS, Variance
from pyrandomforest.engine.growers.parallel.workspace import RankedData, make_workspace
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.ranking import rank_columns
from pyrandomforest.trees.format import Trees, empty_trees, take

_HEAP_BYTES = 1 << 20

_MIN_CLASS_WEIGHT = 1e-30
"""Keeps a weight's fourth power from underflowing."""


class ParallelGrower:
    """Grows trees that depend only on the seed and their numbers. Threads may share one."""

    def __init__(self, data: TrainingArrays, params: TreeParams, seed: int, n_jobs: int) -> None:
        self._data, self._seed = data, np.uint64(seed)
        n_draws = int(params.sampsize.sum())
        self._params = params._replace(nodesize=min(params.nodesize, n_draws))  # To fit 64 bits.
        self._sampler = Sampler(data, params)
        self._max_levels = int(data.n_levels.max())
        self._max_samples = min(len(data.y), n_draws)  # The most distinct rows in a bag.
        self._max_nodes = 2 * min(self._max_samples, params.maxnodes) - 1
        x, n_levels = _plain(data.x, np.float64), _plain(data.n_levels, np.int32)
        ranks = rank_columns(x, n_levels, n_jobs)
        ranks[n_levels > 0] += 1
        self._has_missing = np.isnan(x.max(axis=1)) if params.na_learn else n_levels < 0
        self._real_ranks = ranks if data.task is Task.UNSUPERVISED else ranks[:0].copy()
        # The ranks of synthetic rows, and of levels that each tree puts in order, are not fixed.
        self._sparse = find_sparse_columns(ranks, (n_levels == 0) & (len(self._real_ranks) == 0))
        self._mean = float(data.y.mean())
        self._own = threading.local()
        table = packed(ranks, self._max_levels, params.mtry, n_jobs)
        y, weights = _plain(data.y, np.float64), _class_weights(data, params)
        self._ranked = RankedData(x, table, n_levels, y, data.task.classifies, weights)

    def grow(self, numbers: range) -> GrownTrees:
        if not hasattr(self._own, "work"):
            self._own.data, self._own.work = self._thread_data(), self._thread_workspace()
        unsupervised = self._data.task is Task.UNSUPERVISED
        data = self._with_synthetic_rows(numbers) if unsupervised else self._own.data
        if self._data.inbag is None:
            inbag = self._sampler.draw(streams(self._seed, BAG, numbers))
        else:
            inbag = self._data.inbag[numbers.start : numbers.stop]
        splits = streams(self._seed, SPLITS, numbers)
        trees = self._room_for_trees(len(numbers))
        decrease = _reserved(len(trees.nodes), np.float64)
        workspaces: tuple[Any, Any, Any, Any, Any] = self._own.work
        grow_trees(data, self._params, *workspaces, inbag, splits, trees, decrease)
        return GrownTrees(take(trees, 0, len(numbers)), decrease[: trees.starts[-1]], inbag, data.x)

    def permute(self, numbers: range, n_used: Longs, n_permutations: int, n_oob: Longs) -> Ints:
        counts = n_used * n_permutations
        orders = np.empty(counts @ n_oob, np.int32)
        fill_with_permutations(streams(self._seed, PERMUTATIONS, numbers), counts, n_oob, orders)
        return orders

    def _with_synthetic_rows(self, numbers: range) -> RankedData:
        """Add a tree's synthetic rows, which take each value from a real row drawn at random."""
        donors = np.empty(self._real_ranks.shape, np.int32)
        (stream,) = streams(self._seed, SYNTHETIC_ROWS, numbers)
        fill_with_draws(stream, donors)
        x, ranks = (
            np.hstack([table, np.take_along_axis(table, donors, axis=1)])
            for table in (self._ranked.x, self._real_ranks)
        )
        return self._ranked._replace(x=x, ranks=packed(ranks, self._max_levels, self._params.mtry))

    def _room_for_trees(self, n_trees: int) -> Trees:
        n_nodes = n_trees * self._max_nodes
        n_words = n_nodes // 2 * -(-self._max_levels // 64)
        trees = empty_trees(n_trees, n_nodes, n_words, _reserved)
        if self._params.na_learn:
            trees = trees._replace(missing_go_to_left=_reserved(n_nodes, np.bool_))
        if self._params.class_shares:
            # A leaf that keeps its shares has two samples or more.
            n_vectors = n_trees * min(self._max_samples // 2, self._params.maxnodes)
            vectors = _reserved(n_vectors * self._data.n_classes, np.float64)
            trees = trees._replace(leaf_vectors=vectors.reshape(-1, self._data.n_classes))
        return trees

    def _thread_data(self) -> RankedData:
        """Return the data, with ranks of the thread's own if each tree puts levels in order."""
        ranks = self._ranked.ranks
        if self._max_levels <= self._params.max_set_levels:
            return self._ranked
        return self._ranked._replace(ranks=ranks._replace(data=ranks.data.copy()))

    def _thread_workspace(self) -> tuple:
        """Return one thread's arguments for `grow_trees`. Code for a None is not compiled."""
        data, params, size = self._data, self._params, self._max_samples
        weights, slots = self._ranked.class_weights, max(data.n_classes, SLOTS)
        # With extras, one compiled kernel serves every table.
        extended = needs_extras(data, params, self._has_missing)
        width = NARROW if extended else _n_lanes(data, params.mtry)
        return (
            make_gini(weights, params.class_costs, width)
            if data.n_classes > 2 or len(params.class_costs)
            else Variance((weights[0], weights[1]), data.n_classes == 2, self._mean),
            make_workspace(size, self._max_nodes, data.n_levels, width),
            make_bins(size, slots, self._sparse, width)
            if extended or size > 2 * MAX_SORTED
            else None,
            make_factors(slots, width) if extended or self._max_levels else None,
            make_extras(data, params, self._has_missing, size, self._max_nodes)
            if extended
            else None,
        )


def _n_lanes(data: TrainingArrays, mtry: int) -> int:
    """Use wide lanes if a node's candidates would overflow narrow ones. The CPU has no say."""
    numbers = np.mean(data.n_levels == 0)
    small_factors = (np.mean(data.n_levels <= MAX_SMALL_LEVELS) - numbers) * data.task.classifies
    return WIDE if mtry * max(numbers, small_factors) > NARROW else NARROW


def _reserved(length: int, dtype: DTypeLike) -> np.ndarray:
    """Allocate for the worst case. Pages that are never written take no memory.

    A large array is mapped afresh, since on the heap each in turn would touch other pages.
    """
    size = length * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if size > _HEAP_BYTES else None
    return np.ndarray(length, dtype, pages)


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return a writable C-ordered array, so that kernels compile for only one kind."""
    return np.require(array, dtype, ["C", "W"])


def _class_weights(data: TrainingArrays, params: TreeParams) -> Floats:
    """Return the weight of one draw of each class: its prior over its share of the rows."""
    if not len(params.classwt) or not data.n_classes:
        return np.ones(max(data.n_classes, 2))
    priors = params.classwt / params.classwt.max()
    shares = np.bincount(data.y.astype(np.intp)) / len(data.y)
    return np.maximum(priors / math.fsum(priors) / shares, _MIN_CLASS_WEIGHT)
