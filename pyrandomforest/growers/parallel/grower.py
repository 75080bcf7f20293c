"""The grower: the work done once per forest, and the room and the redraws for each batch."""

import math
import mmap
import threading

import numpy as np
from numpy.typing import DTypeLike

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.growers.parallel.bags import Sampler
from pyrandomforest.growers.parallel.buckets import Buckets, make_buckets
from pyrandomforest.growers.parallel.chance import (
    BAG,
    SHUFFLES,
    SPLITS,
    SYNTHETIC_ROWS,
    fill_with_draws,
    fill_with_shuffles,
    streams,
)
from pyrandomforest.growers.parallel.factors import Factors, make_factors, words_for
from pyrandomforest.growers.parallel.gini import Gini, make_gini
from pyrandomforest.growers.parallel.items import ENTRY, Items
from pyrandomforest.growers.parallel.lanes import LANES, rows_of_lanes
from pyrandomforest.growers.parallel.numeric import MOST_SORTED
from pyrandomforest.growers.parallel.ranks import packed
from pyrandomforest.growers.parallel.sorting import BLOCK
from pyrandomforest.growers.parallel.tree import DRAFT, Problem, Room, grow_trees
from pyrandomforest.growers.parallel.variance import SLOTS, Variance
from pyrandomforest.growers.plan import (
    MOST_BARE_ROOTS,
    MOST_SINGLE_CLASS_BAGS,
    BareRoots,
    Batch,
    Plan,
    SingleClassBags,
)
from pyrandomforest.growers.ranking import rank_columns
from pyrandomforest.trees.format import NODE, Trees, take

_HEAP_BYTES = 1 << 22

_LIGHTEST_CLASS = 1e-30
"""Keeps a weight's fourth power from underflowing."""


class ParallelGrower:
    """Grows trees that depend only on the seed and their numbers. Threads may share one."""

    def __init__(self, plan: Plan, seed: int, n_jobs: int) -> None:
        self._plan, self._seed = plan, int(seed)
        self._sampler = Sampler(plan)
        self._class_weights = _class_weights(plan)
        self._most_levels = int(plan.levels.max())
        # The most distinct rows that a bag can have.
        self._most_entries = min(len(plan.y), int(plan.sampsize.sum()))
        leaves = min(self._most_entries, plan.maxnodes or self._most_entries)
        x, levels = _plain(plan.x, np.float64), _plain(plan.levels, np.int32)
        ranks = rank_columns(x, levels, n_jobs)
        self._real_ranks = ranks if plan.unsupervised else ranks[:0].copy()
        self._own = threading.local()
        self._problem = Problem(
            x,
            packed(ranks, plan.mtry, n_jobs),
            levels,
            _plain(plan.y, np.float64),
            int(plan.mtry),
            int(min(plan.nodesize, plan.sampsize.sum())),
            most_nodes=int(2 * leaves - 1),
            level_by_level=bool(leaves < self._most_entries),
            classifies=bool(plan.classes),
        )

    def grow(self, numbers: range) -> Batch:
        """Grow the trees with these numbers. An unsupervised batch is a single tree."""
        problem = self._doubled(numbers) if self._plan.unsupervised else self._problem
        inbag = self._sampler.draw(streams(self._seed, BAG, numbers))
        splits = streams(self._seed, SPLITS, numbers)
        trees, gain = self._make_trees(len(numbers))
        if not hasattr(self._own, "room"):
            self._own.room = self._make_room()
        criterion, room, buckets, factors = self._own.room
        setup = problem, criterion, room, buckets, factors, inbag, splits
        tree = grow_trees(*setup, 0, trees, gain)
        redrawn, attempts, single_class = -1, 0, 0
        while tree < len(numbers):
            if tree != redrawn:
                redrawn, attempts, single_class = tree, 0, 0
            attempts += 1
            single_class = single_class + 1 if np.ptp(problem.y[inbag[tree] > 0]) == 0 else 0
            if single_class and self._plan.strata is not None:
                tree += 1  # The strata asked for this one class, so the root is the right tree.
            elif single_class == MOST_SINGLE_CLASS_BAGS:
                raise SingleClassBags
            elif attempts == MOST_BARE_ROOTS:
                raise BareRoots
            else:
                again = streams(self._seed, BAG, numbers[tree : tree + 1], attempts)
                inbag[tree] = self._sampler.draw(again)[0]
            tree = grow_trees(*setup, tree, trees, gain)
        return Batch(take(trees, 0, len(numbers)), gain[: trees.starts[-1]], inbag, problem.x)

    def shuffles(self, number: int, columns: int, repeats: int, rows: int) -> Ints:
        """Shuffle a tree's out-of-bag rows, `repeats` times for each column that it splits on."""
        orders = np.empty((columns * repeats, rows), np.int32)
        fill_with_shuffles(streams(self._seed, SHUFFLES, range(number, number + 1))[0], orders)
        return orders.reshape(columns, repeats, rows)

    def _doubled(self, numbers: range) -> Problem:
        """Add a tree's synthetic rows, which take each value from a real row drawn at random."""
        donors = np.empty(self._real_ranks.shape, np.int32)
        (stream,) = streams(self._seed, SYNTHETIC_ROWS, numbers)
        fill_with_draws(stream, donors)
        x, ranks = (
            np.hstack([table, np.take_along_axis(table, donors, axis=1)])
            for table in (self._problem.x, self._real_ranks)
        )
        return self._problem._replace(x=x, ranks=packed(ranks, self._plan.mtry))

    # Both of these allow for the worst case. Pages that are never written take no memory.

    def _make_trees(self, count: int) -> tuple[Trees, Floats]:
        nodes = count * self._problem.most_nodes
        trees = Trees(
            np.zeros(count + 1, np.int64),
            _reserved(nodes, NODE),
            _reserved(nodes, np.float64),
            _reserved(nodes, np.int32),
            np.zeros(count + 1, np.int64),
            np.empty(nodes // 2 * words_for(self._most_levels), np.uint64),
        )
        return trees, _reserved(nodes, np.float64)

    def _make_room(self) -> tuple[Variance | Gini, Room, Buckets | None, Factors | None]:
        """Return what one thread works in. What is None is neither needed nor compiled."""
        size, nodes, classes = self._most_entries, self._problem.most_nodes, self._plan.classes
        slots = max(classes, SLOTS)
        # Condensing can copy each item once a lane, and a bridge writes one item past its last.
        items = (1 + LANES) * size + 1
        room = Room(
            np.empty(2 * size + 2, ENTRY),
            Items(np.empty(items), np.empty(items), np.empty(items, np.uint32)),
            rows_of_lanes(size + BLOCK, np.int64),
            np.empty(len(self._problem.levels), np.int32),
            rows_of_lanes(1, np.int64),
            np.empty(nodes, DRAFT),
            np.empty(nodes, np.uint32),
            np.empty(nodes // 2 * words_for(self._most_levels), np.int64),
        )
        weights, mean = self._class_weights, float(self._plan.y.mean())
        return (
            make_gini(weights) if classes > 2 else Variance(weights, classes == 2, mean),
            room,
            make_buckets(size, slots) if size > 2 * MOST_SORTED else None,
            make_factors(self._most_levels, slots) if self._most_levels else None,
        )


def _reserved(length: int, dtype: DTypeLike) -> np.ndarray:
    """Make an array of which only a part will be used.

    A large one is kept off the heap, where each in turn would touch other pages.
    """
    size = length * np.dtype(dtype).itemsize
    return np.ndarray(
        length, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if size > _HEAP_BYTES else None
    )


def _plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return the one kind of array that the kernels are compiled for."""
    return np.require(array, dtype, ["C", "W"])


def _class_weights(plan: Plan) -> Floats:
    """Return the weight of one draw of each class: its prior over its share of the rows."""
    if plan.classwt is None or not plan.classes:
        return np.ones(max(plan.classes, 2))
    priors = plan.classwt / plan.classwt.max()
    shares = np.bincount(plan.y.astype(np.intp)) / len(plan.y)
    return np.maximum(priors / math.fsum(priors) / shares, _LIGHTEST_CLASS)
