"""The parallel `Grower`. It ranks the data once, and allocates the arrays that trees grow in."""

import threading
from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.sparse import SparseTable, has_missing
from pyrandomforest.data.task import Task
from pyrandomforest.engine.growers.base import (
    GrownTrees,
    TrainingArrays,
    plain_arrays,
    room_for_trees,
    with_synthetic_rows,
)
from pyrandomforest.engine.growers.parallel.plan import Plan
from pyrandomforest.engine.growers.parallel.ranks import Ranks, packed, stored_ranks
from pyrandomforest.engine.growers.parallel.rule_table import RULES
from pyrandomforest.engine.growers.parallel.sampling import (
    BAG,
    PERMUTATIONS,
    SPLITS,
    SYNTHETIC_ROWS,
    Sampler,
    TwoStageSampler,
    fill_with_draws,
    fill_with_permutations,
    streams,
)
from pyrandomforest.engine.growers.parallel.sparse_columns import (
    find_sparse_columns,
    find_stored_columns,
)
from pyrandomforest.engine.growers.parallel.tree import grow_trees
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.ranking import rank_columns, rank_stored
from pyrandomforest.trees.format import take


class ParallelGrower:
    """Grows trees that depend only on the seed and their numbers. Threads may share one."""

    def __init__(self, data: TrainingArrays, params: TreeParams, seed: int, n_jobs: int) -> None:
        self._data = data = plain_arrays(data)
        x = data.x
        by_cluster = data.clusters is not None or params.drawable_share < 1
        self._sampler = (TwoStageSampler if by_cluster else Sampler)(data, params)
        self._seed = np.uint64(seed)
        if by_cluster:  # Such a bag may hold any number of the rows.
            params = params._replace(sampsize=np.array([max(len(data.y), params.sampsize.sum())]))
        n_draws = int(params.sampsize.sum())
        self._params = params._replace(nodesize=min(params.nodesize, n_draws))  # To fit 64 bits.
        self._max_levels = int(data.n_levels.max())
        self._real_ranks: Ints | None = None
        if isinstance(x, SparseTable):
            ranks = rank_stored(x)
            self._sparse, self._ranks = find_stored_columns(x, ranks), stored_ranks(x, ranks)
        else:
            ranks = rank_columns(x, data.n_levels, n_jobs)
            ranks[data.n_levels > 0] += 1
            # Each tree changes the ranks of synthetic rows, and of levels that it puts in order.
            is_fixed = data.n_levels == 0
            if data.task is Task.UNSUPERVISED:
                self._real_ranks, is_fixed[:] = ranks, False
            self._sparse = find_sparse_columns(ranks, is_fixed)
            self._ranks = packed(ranks, self._max_levels, params.mtry, n_jobs)
        incomplete = has_missing(x, 1) if params.na_learn else np.zeros(len(x), np.bool_)
        rule = next(rule for rule in RULES if rule.suits(data, params))
        self._plan, self._own = Plan(data, self._params, rule, incomplete), threading.local()

    def grow(self, numbers: range) -> GrownTrees:
        x, ranks = self._data.x, self._ranks
        if self._real_ranks is not None:
            x, ranks = self._with_synthetic_rows(self._real_ranks, numbers)
            self._own.arguments = self._plan.arguments(x, ranks, self._sparse)
        elif not hasattr(self._own, "arguments"):
            if self._plan.orders_levels:  # Each tree then writes ranks of its own.
                ranks = ranks._replace(data=ranks.data.copy())
            self._own.arguments = self._plan.arguments(x, ranks, self._sparse)
        if self._data.inbag is None:
            inbag = self._sampler.draw(streams(self._seed, BAG, numbers))
        else:
            inbag = self._data.inbag[numbers.start : numbers.stop]
        splits = streams(self._seed, SPLITS, numbers)
        sizes = len(numbers), self._plan.max_samples, self._plan.max_nodes
        trees, decrease = room_for_trees(self._data, self._params, *sizes)
        arguments: tuple[Any, Any, Any, Any, Any] = self._own.arguments
        grow_trees(*arguments, inbag, splits, trees, decrease)
        return GrownTrees(take(trees, 0, len(numbers)), decrease[: trees.starts[-1]], inbag, x)

    def permute(self, numbers: range, n_used: Longs, n_permutations: int, n_oob: Longs) -> Ints:
        counts = n_used * n_permutations
        orders = np.empty(counts @ n_oob, np.int32)
        fill_with_permutations(streams(self._seed, PERMUTATIONS, numbers), counts, n_oob, orders)
        return orders

    def _with_synthetic_rows(self, real_ranks: Ints, numbers: range) -> tuple[Floats, Ranks]:
        """Add a tree's synthetic rows, which take each value from a real row drawn at random."""
        donors = np.empty(real_ranks.shape, np.int32)
        (stream,) = streams(self._seed, SYNTHETIC_ROWS, numbers)
        fill_with_draws(stream, donors)
        x, ranks = (with_synthetic_rows(own, donors) for own in (self._data.x, real_ranks))
        return x, packed(ranks, self._max_levels, self._params.mtry)
