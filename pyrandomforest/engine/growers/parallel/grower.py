"""The parallel `Grower`. It ranks the data once, and allocates the arrays that trees grow in."""

import mmap
import threading
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike

from pyrandomforest._util.arrays import Ints, Longs
from pyrandomforest.data.task import Task
from pyrandomforest.engine.growers.base import GrownTrees, TrainingArrays, with_synthetic_rows
from pyrandomforest.engine.growers.parallel.factors import (
    MAX_SMALL_LEVELS,
    make_factors,
    make_small_factors,
)
from pyrandomforest.engine.growers.parallel.lanes import NARROW, WIDE
from pyrandomforest.engine.growers.parallel.pruning import MAX_SORTED, make_bins
from pyrandomforest.engine.growers.parallel.ranks import find_sparse_columns, packed
from pyrandomforest.engine.growers.parallel.rule_table import AnyRule
from pyrandomforest.engine.growers.parallel.sampling import (
    BAG,
    PERMUTATIONS,
    SPLITS,
    SYNTHETIC_ROWS,
    Sampler,
    fill_with_draws,
    fill_with_permutations,
    streams,
)
from pyrandomforest.engine.growers.parallel.tree import grow_trees
from pyrandomforest.engine.growers.parallel.workspace import (
    RankedData,
    make_extras,
    make_workspace,
    needs_extras,
)
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.ranking import rank_columns
from pyrandomforest.trees.format import Trees, empty_trees, take

_HEAP_BYTES = 1 << 20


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
        self._rule = next(rule for rule in get_args(AnyRule) if rule.suits(data, params))
        self._own = threading.local()
        table = packed(ranks, self._max_levels, params.mtry, n_jobs)
        self._ranked = RankedData(x, table, n_levels, _plain(data.y, np.float64))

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
        workspaces: tuple[Any, Any, Any, Any, Any, Any] = self._own.work
        trees = self._room_for_trees(len(numbers))
        decrease = _reserved(len(trees.nodes), np.float64)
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
        x, ranks = (with_synthetic_rows(own, donors) for own in (self._ranked.x, self._real_ranks))
        return self._ranked._replace(x=x, ranks=packed(ranks, self._max_levels, self._params.mtry))

    def _room_for_trees(self, n_trees: int) -> Trees:
        n_nodes = n_trees * self._max_nodes
        n_words = n_nodes // 2 * -(-self._max_levels // 64)
        trees = empty_trees(n_trees, n_nodes, n_words, _reserved)
        if self._params.na_learn:
            trees = trees._replace(missing_go_to_left=_reserved(n_nodes, np.bool_))
        n_vectors, length = self._rule.vector_shape(self._data, self._params, self._max_samples)
        vectors = _reserved(n_trees * n_vectors * length, np.float64)
        return trees._replace(leaf_vectors=vectors.reshape(n_trees * n_vectors, length))

    def _thread_data(self) -> RankedData:
        """Return the data, with ranks of the thread's own if each tree puts levels in order."""
        ranks = self._ranked.ranks
        if self._max_levels <= self._params.max_set_levels:
            return self._ranked
        return self._ranked._replace(ranks=ranks._replace(data=ranks.data.copy()))

    def _thread_workspace(self) -> tuple:
        """Return one thread's arguments for `grow_trees`. Code for a None is not compiled."""
        data, params, size = self._data, self._params, self._max_samples
        # With extras, one compiled kernel serves every table.
        extended = needs_extras(data, params, self._has_missing)
        width = NARROW if extended else _n_lanes(data, params.mtry)
        rule = self._rule.make(data, params, width)
        slots, bins, factors, small, extras = rule.n_slots, None, None, None, None
        if slots and (extended or size > 2 * MAX_SORTED):
            bins = make_bins(size, slots, self._sparse, width)
        if extended or self._max_levels:
            factors = make_factors(slots)
        if extended:
            extras = make_extras(data, params, self._has_missing, size, self._max_nodes)
        elif slots and self._max_levels:
            small = make_small_factors(slots, width, data.task.classifies)
        max_sorted = size if bins is None else MAX_SORTED
        work = make_workspace(size, max_sorted, self._max_nodes, data.n_levels, width)
        return rule, work, bins, factors, small, extras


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
