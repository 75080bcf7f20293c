"""Which pieces of the search a fit needs, and each thread's arrays for them.

Each piece is compiled by itself, for the split rule and the number of lanes, and only when a fit
first needs it. The tree loop is compiled once for each rule.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, none

from pyrandomforest._util.arrays import Bools, Ints
from pyrandomforest._util.references import ClosureType, by_reference, closure, type_of
from pyrandomforest._util.sparse import Table, for_kernels
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.factors import (
    MAX_SMALL_LEVELS,
    make_factor_workspace,
    make_small_factors,
    search_factor,
    search_small_factors,
)
from pyrandomforest.engine.growers.parallel.lanes import NARROW, WIDE, as_rows, rows_of_lanes
from pyrandomforest.engine.growers.parallel.level_order import make_orders, order_levels
from pyrandomforest.engine.growers.parallel.numeric import search_numbers, search_random_splits
from pyrandomforest.engine.growers.parallel.output import write_tree
from pyrandomforest.engine.growers.parallel.partition import split_at_rank, split_at_threshold
from pyrandomforest.engine.growers.parallel.pruning import MAX_SORTED, make_bins, prune_bins
from pyrandomforest.engine.growers.parallel.ranks import Ranks
from pyrandomforest.engine.growers.parallel.samples import Node
from pyrandomforest.engine.growers.parallel.sampling import column_sums
from pyrandomforest.engine.growers.parallel.sparse_columns import SparseColumns, make_sparse
from pyrandomforest.engine.growers.parallel.split_rule import SplitRule
from pyrandomforest.engine.growers.parallel.tree import Pieces, RankedData
from pyrandomforest.engine.growers.parallel.workspace import Split, Workspace, make_workspace
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.trees.format import empty_trees


class _Signatures(NamedTuple):
    """What the pieces take and return, beside their bound arguments."""

    order_levels: ClosureType
    search_numbers: ClosureType
    search_factor: ClosureType
    prune_bins: ClosureType
    split_unsorted: ClosureType
    write_tree: ClosureType


@cache
def _signatures(rule: type[SplitRule]) -> _Signatures:
    work = make_workspace(1, 1, 1, 1, np.empty(0), NARROW)
    node = Node(
        work.samples, by_reference(work.stats), 0.0, 0, 0, True, 0.0, 0, 0.0, rule.own_totals()
    )
    examples = node, Split(0.0, 0), work.samples, np.empty(1, np.uint64), empty_trees(0)
    kind, split, samples, stream, trees = map(type_of, examples)
    return _Signatures(
        order_levels=ClosureType(none, samples),
        search_numbers=ClosureType(split, kind, int64, int64, float64, stream),
        search_factor=ClosureType(split, kind, int64, float64, stream),
        prune_bins=ClosureType(int64, kind, int64, float64),
        split_unsorted=ClosureType(int64, samples, split, samples, type_of(work.records).dtype),
        write_tree=ClosureType(none, int64, trees, int64, float64[::1]),
    )


class Plan:
    """How a fit is searched. The table and the settings decide that, and the CPU has no say."""

    def __init__(
        self, data: TrainingArrays, params: TreeParams, rule: type[SplitRule], has_missing: Bools
    ) -> None:
        self._data, self._params, self._has_missing, self._rule = data, params, has_missing, rule
        self.max_samples = min(len(data.y), int(params.sampsize.sum()))
        """The most distinct rows in a bag."""
        self.max_nodes = 2 * min(self.max_samples, params.maxnodes) - 1
        self.orders_levels = bool(data.n_levels.max() > params.max_set_levels)
        is_plain = not (has_missing.any() or self.orders_levels or len(params.column_weights))
        self._slots = rule.make(data, params).n_slots
        has_small = is_plain and self._slots and data.n_classes and not params.num_random_splits
        self._max_small_levels = MAX_SMALL_LEVELS if has_small else 0
        numbers = np.mean(data.n_levels == 0)
        small_factors = np.mean(data.n_levels <= self._max_small_levels) - numbers
        overflows = is_plain and self._slots and params.mtry * max(numbers, small_factors) > NARROW
        self._width = WIDE if overflows else NARROW
        prunes = self._slots and (self.max_samples > 2 * MAX_SORTED or not is_plain)
        self._max_sorted = MAX_SORTED if prunes else self.max_samples
        if params.num_random_splits:
            self._max_sorted = 0

    def arguments(self, table: Table, ranks: Ranks, sparse_columns: SparseColumns) -> tuple:
        """Return one thread's first arguments for `grow_trees`, compiling what they call."""
        data, params, x = self._data, self._params, for_kernels(table)
        n_levels, kinds = data.n_levels, _signatures(self._rule)
        sizes = self.max_samples, self._max_sorted, self.max_nodes, len(n_levels)
        work = make_workspace(*sizes, column_sums(params), self._width)
        orders = make_orders(n_levels, params.max_set_levels, data.n_classes)
        rule, ranks = by_reference(self._rule.make(data, params)), by_reference(ranks)
        sparse = by_reference(make_sparse(sparse_columns, len(data.y)))
        if is_random := params.num_random_splits > 0:
            numbers, partition = self._random_splits(rule, x, ranks, orders.slots, work)
        else:
            numbers, partition = self._best_splits(rule, ranks, sparse, work)
        factor, small_factors = self._factor_searches(rule, ranks, work)
        orders, work, order = by_reference(orders), by_reference(work), _unused(kinds.order_levels)
        if self.orders_levels:
            order = closure(kinds.order_levels, order_levels, x, ranks, n_levels, orders)
        values = table if isinstance(table, np.ndarray) else data.y
        write = closure(
            kinds.write_tree, write_tree, x, values, ranks, n_levels, orders, work, is_random
        )
        pieces = Pieces(order, numbers, factor, small_factors, partition, write)
        columns = n_levels, self._has_missing, bool(self._has_missing.any())
        ranked = RankedData(
            ranks, sparse, *columns, self._max_small_levels, self.orders_levels, data.y
        )
        return by_reference(ranked), by_reference(params), rule, work, by_reference(pieces)

    def _best_splits(self, rule: Any, ranks: Ranks, sparse: Any, work: Workspace) -> tuple:
        """Return the search of numeric columns, and the partition of a node that was pruned."""
        kinds, lanes, keys = _signatures(self._rule), as_rows(work.lanes), as_rows(work.keys)
        prune, partition = _unused(kinds.prune_bins), _unused(kinds.split_unsorted)
        if self.max_samples > self._max_sorted:
            bins = make_bins(self.max_samples, self._slots, self._width)
            prune = closure(
                kinds.prune_bins, prune_bins, rule, ranks, sparse, lanes, bins, keys, work.keys
            )
            partition = closure(
                kinds.split_unsorted, split_at_rank, ranks, sparse, bins.read, work.keys
            )
        left = rows_of_lanes(self._slots, np.float64, self._width)
        bound = rule, ranks, lanes, keys, left, self._max_sorted, prune
        return closure(kinds.search_numbers, search_numbers, *bound), partition

    def _random_splits(
        self, rule: Any, x: Any, ranks: Ranks, slots: Ints, work: Workspace
    ) -> tuple:
        """Return the same two pieces for random thresholds. `slots` are those of `LevelOrders`."""
        kinds, left = _signatures(self._rule), rows_of_lanes(self._slots, np.float64, self._width)
        lanes, values = as_rows(work.lanes), as_rows(work.keys.view(np.float64))
        bound = rule, x, ranks, slots, lanes, values, left, self._params.num_random_splits
        search = closure(kinds.search_numbers, search_random_splits, *bound)
        return search, closure(kinds.split_unsorted, split_at_threshold, x, ranks, slots)

    def _factor_searches(self, rule: Any, ranks: Ranks, work: Workspace) -> tuple:
        """Return the search of one factor, and that of several small ones."""
        n_levels, params = self._data.n_levels, self._params
        kind = _signatures(self._rule).search_factor
        counts = n_levels[(n_levels > 0) & (n_levels <= params.max_set_levels)]
        one = several = _unused(kind)
        if (counts > self._max_small_levels).any():
            factors = make_factor_workspace(ranks, n_levels, self._slots, params.num_random_splits)
            one = closure(kind, search_factor, rule, factors)
        if (counts <= self._max_small_levels).any():
            small = make_small_factors(self._slots, work.small_factors)
            several = closure(kind, search_small_factors, rule, ranks, n_levels, small)
        return one, several


@cache
def _unused(kind: ClosureType) -> Any:
    return closure(kind, None)
