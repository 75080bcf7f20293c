"""The `Grower` of ranger's trees."""

import threading
from typing import Any

import numpy as np
from numba import float64, int64, none

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.references import ClosureType, by_reference, closure, type_of
from pyrandomforest._util.sparse import SparseTable, for_kernels
from pyrandomforest.data.compact import side_by_side, take_rows
from pyrandomforest.engine.growers.base import (
    GrownTrees,
    TrainingArrays,
    plain_arrays,
    room_for_trees,
)
from pyrandomforest.engine.growers.parallel.lanes import NARROW, rows_of_lanes
from pyrandomforest.engine.growers.parallel.ranks import packed, stored_ranks
from pyrandomforest.engine.growers.parallel.risk_sets import make_risk_sets
from pyrandomforest.engine.growers.parallel.samples import BLOCK, SAMPLE
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.sorting import new_sorter
from pyrandomforest.engine.growers.ranger_stream.bags import (
    Bags,
    by_first_appearance,
    draw_bags,
    fill_with_permutations,
    read_sampling,
)
from pyrandomforest.engine.growers.ranger_stream.generator import (
    STATE_SIZE,
    first_shuffle,
    running_shares,
    tree_seeds,
)
from pyrandomforest.engine.growers.ranger_stream.search import (
    MAX_TALLIES,
    CutSearch,
    Node,
    Search,
    Split,
    best_cuts,
    best_logrank_cuts,
    score_marked,
    tabulate_node,
    try_splits,
    write_leaf,
)
from pyrandomforest.engine.growers.ranger_stream.tree import Columns, Workspace, grow_trees
from pyrandomforest.engine.growers.ranking import rank_columns, rank_stored
from pyrandomforest.trees.format import take

_NODE = type_of(Node(np.empty(0, SAMPLE), 0.0, 0.0))
_BEST_CUTS = ClosureType(none, _NODE, int64)
_TRY_SPLITS = ClosureType(
    type_of(Split(0.0, 0.0, 0)), _NODE, int64, type_of(np.empty(0, np.uint64))
)
_TABULATE = ClosureType(float64, type_of(np.empty(0, SAMPLE)))
_WRITE_STEPS = ClosureType(int64, float64[:, ::1], int64)
_SCORE_MARKED = ClosureType(float64, int64)


def drawable_weights(params: TreeParams) -> Floats:
    """Return the columns' weights, if any, with 0 for those that are always tried."""
    is_always = np.isin(np.arange(len(params.column_weights)), params.always_split)
    return np.where(is_always, 0.0, params.column_weights)


class RangerGrower:
    """Grows trees that depend only on the seed and their numbers. Threads may share one.

    The predictors have no missing value, and a factor has no more levels than a word has bits.
    """

    def __init__(self, data: TrainingArrays, params: TreeParams, seed: int, n_jobs: int) -> None:
        self._data = data = plain_arrays(data)
        self._params, self._seed, self._own = params, seed, threading.local()
        self._sampling = by_reference(read_sampling(data, params))
        self._x, self._n_levels, self._weights = data.x, data.n_levels, drawable_weights(params)
        if params.shuffled_copies:
            order = first_shuffle(seed, len(data.y)).astype(np.int64)
            self._x = side_by_side(data.x, take_rows(data.x, order))
            self._n_levels, self._weights = np.tile(data.n_levels, 2), np.tile(self._weights, 2)
        self._y, self._classes = data.y, np.empty(0, np.int64)
        if data.n_classes:
            self._classes = by_first_appearance(data.y)
            self._y = np.argsort(self._classes)[data.y.astype(np.intp)].astype(np.float64)
        self._n_draws = int(params.sampsize.sum())
        self._max_distinct = min(len(data.y), self._n_draws)
        if params.num_random_splits:  # Nothing is sorted.
            return
        if isinstance(self._x, SparseTable):
            self._ranks = stored_ranks(self._x, ranks := rank_stored(self._x))
            largest = np.full(len(self._x), ranks.max())
        else:
            ranks = rank_columns(self._x, self._n_levels, n_jobs)
            self._ranks, largest = packed(ranks, 0, params.mtry, n_jobs), ranks.max(axis=1)
        self._rank_bits = np.frexp(np.maximum(largest, 1))[1].astype(np.int32)

    def grow(self, numbers: range) -> GrownTrees:
        data, params, own, n_trees = self._data, self._params, self._own, len(numbers)
        if not hasattr(own, "work"):
            own.params, own.work = by_reference(params), self._workspace()
        if data.inbag is None:
            counts = np.zeros((n_trees, len(data.y)), np.int32)
        else:
            counts = data.inbag[numbers.start : numbers.stop].copy()
        states, spare = np.split(np.empty((n_trees + 1, STATE_SIZE), np.uint64), [n_trees])
        lists = np.empty((n_trees, self._n_draws + len(data.y) + 1), np.int32)
        own.bags = Bags(states, counts, np.empty(n_trees, np.int64), lists)
        pool = np.empty(len(data.y), np.int32)
        draw_bags(self._sampling, tree_seeds(self._seed, numbers), own.bags, spare[0], pool)
        sizes = n_trees, self._max_distinct, 2 * self._max_distinct - 1
        trees, decrease = room_for_trees(data, params, *sizes)
        grow_trees(for_kernels(self._x), own.params, own.work, own.bags, trees, decrease)
        own.trees = take(trees, 0, n_trees)
        return GrownTrees(own.trees, decrease[: trees.starts[-1]], counts, data.x)

    def permute(self, numbers: range, n_used: Longs, n_permutations: int, n_oob: Longs) -> Ints:
        """Carry on the generators of the trees that this thread last grew."""
        orders, (n_columns, n_rows) = np.empty(n_used @ n_oob, np.int32), self._data.x.shape
        scratch = np.empty(n_columns + 1, np.bool_), np.empty((2, n_rows), np.int32)
        fill_with_permutations(self._sampling, self._own.bags, self._own.trees, *scratch, orders)
        return orders

    def _workspace(self) -> Any:
        params, n_classes = self._params, self._data.n_classes
        has_costs, is_survival = len(params.class_costs) > 0, self._data.timeline is not None
        size = self._max_distinct if n_classes or is_survival else self._n_draws
        goes_right = np.empty(size, np.bool_)
        sets = make_risk_sets(self._data, params, size) if is_survival else None
        rows = [rows_of_lanes(size * is_survival, np.float64, NARROW) for _ in range(2)]

        def in_survival(kind: ClosureType, function: Any, *bound: Any) -> Any:
            return closure(kind, function, sets, *bound) if is_survival else closure(kind, None)

        search = by_reference(
            Search(
                min_bucket=params.min_bucket,
                counts=np.empty(n_classes),
                costs=params.class_costs[self._classes] if has_costs else np.ones(n_classes),
                has_costs=has_costs,
                labels=np.empty(size, np.int32),
                values=np.empty(max(size, n_classes)),
                goes_right=goes_right,
                is_survival=is_survival,
                score_logrank=in_survival(_SCORE_MARKED, score_marked, goes_right, rows[0]),
            )
        )
        n_keys = max(size + BLOCK, MAX_TALLIES)
        lanes, cuts, keys = (rows_of_lanes(n, np.int64, NARROW) for n in (1, 2, n_keys))
        sizes = 1, n_classes, MAX_TALLIES
        scores, left, tallies = (rows_of_lanes(n, np.float64, NARROW) for n in sizes)
        sorting, trying = closure(_BEST_CUTS, None), closure(_TRY_SPLITS, None)
        if not params.num_random_splits:
            arrays = lanes, keys, new_sorter(size), tallies, left, scores, cuts
            cutting = CutSearch(self._ranks, self._rank_bits, *arrays)
            if is_survival:
                sorting = closure(_BEST_CUTS, best_logrank_cuts, sets, cutting, *rows)
            else:
                sorting = closure(_BEST_CUTS, best_cuts, search, cutting)
        if params.num_random_splits or self._n_levels.any():
            room = np.empty(n_classes), np.empty(params.num_random_splits)
            trying = closure(_TRY_SPLITS, try_splits, search, *room)
        work = Workspace(
            y=self._y,
            classes=self._classes,
            columns=self._columns(),
            search=search,
            samples=np.empty(size + 1, SAMPLE),
            spans=np.empty((2 * self._max_distinct, 3), np.int32),
            spare_state=np.empty(STATE_SIZE, np.uint64),
            lanes=lanes,
            scores=scores,
            cuts=cuts,
            best_cuts=sorting,
            try_splits=trying,
            tabulate=in_survival(_TABULATE, tabulate_node),
            write_steps=in_survival(_WRITE_STEPS, write_leaf),
        )
        return by_reference(work)

    def _columns(self) -> Columns:
        mtry, always, n_columns = self._params.mtry, self._params.always_split, len(self._n_levels)
        return Columns(
            n_levels=self._n_levels,
            n_real=len(self._data.n_levels),
            drawable=np.delete(np.arange(n_columns, dtype=np.int32), always),
            shares=running_shares(self._weights),
            is_drawn=np.zeros(n_columns, np.bool_),
            candidates=np.append(np.zeros(mtry), always).astype(np.int32),
            exchanged=np.empty(mtry, np.int32),
        )
