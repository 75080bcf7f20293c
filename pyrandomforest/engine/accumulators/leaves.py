"""The leaf that each training row reaches in each tree, which quantiles need."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.trees import KeptTrees, lengthened
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import Accumulator, Forest
from pyrandomforest.storage.records import NOT_NEGATIVE, Array, Record
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.quantiles import LeafMembers


def _has_related_rows(forest: Forest) -> bool:
    """Say whether the bags may leave out related rows together, which must not judge each other."""
    return forest.has_clusters or forest[OutOfBag].given_bags


@dataclass
class TrainingLeaves(Accumulator):
    """The leaf of every training row in every tree."""

    leaves: Ints
    """`(n_trees, n_rows)`, whether a row was in the bag or not."""
    weights: Floats
    """How much each row counts in a leaf, which is its case weight, `(n_rows,)`."""
    is_stored: bool = True
    """Whether files and pickles hold the leaves, from which the predictors can be worked out."""
    members: LeafMembers | None = None
    """The rows of each leaf, listed when a prediction first needs them."""
    stored = Record(
        default=None,
        leaves=Array((np.int32, np.uint16), "n_trees", "n_rows", key="training_leaves"),
        weights=Array(np.float64, "n_rows", within=NOT_NEGATIVE, key="leaf_weights", default=None),
        # Of weights that repeat a predictor, version 2 has only which are positive.
        counted_rows=Array(np.bool_, "n_rows", default=None),
    )

    def excluded(self, forest: Forest, trees: range) -> Bools:
        """Mark the rows that are no members of their leaves, `(n_trees, n_rows)`."""
        if _has_related_rows(forest):
            return forest[OutOfBag].oob_mask(trees) | (self.weights == 0)
        return np.broadcast_to(self.weights == 0, (len(trees), len(self.weights)))

    def members_out_of_bag(self, forest: Forest) -> Bools:
        """Mark the rows that `excluded` keeps even in trees that left them out, `(n_rows,)`."""
        return (self.weights > 0) & (not _has_related_rows(forest))

    @classmethod
    def start(cls, forest: Forest) -> Self:
        n_rows = len(forest.rows)
        weights = np.ones(n_rows) if forest.rows.weights is None else forest.rows.weights
        return cls(np.empty((0, n_rows), np.int32), weights)

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.route_inbag, self.members = True, None
        self.leaves = lengthened(self.leaves, n_trees, "leaves' rows", "Use fewer trees.")

    def add(self, forest: Forest, batch: BatchResult, block: int) -> Callable[[], None]:
        return functools.partial(np.copyto, self.leaves[batch.places], batch.leaves)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self | None:
        each = [part[cls] for part in parts]
        if len({_has_related_rows(part) for part in parts}) > 1 or any(
            not np.array_equal(one.weights, each[0].weights) for one in each
        ):
            return None  # The forests differ in how much a row counts in its leaf.
        leaves = np.concatenate([one.leaves for one in each])
        return cls(leaves, each[0].weights, all(one.is_stored for one in each))

    def write(self, state: State) -> None:
        if self.is_stored:
            leaves = self.leaves.astype(np.uint16) if self.leaves.max() < 2**16 else self.leaves
            weights = self.weights if (self.weights != 1).any() else None
            self.stored.write(state, {"leaves": leaves, "weights": weights})

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        found = KeptTrees in forest.results and cls.stored.read(state, **forest.sizes())
        if not found:
            return None
        leaves, sizes = found["leaves"], np.diff(forest[KeptTrees].trees.starts)
        in_range = leaves.min() >= 0 and (leaves.max(axis=1) < sizes).all()
        require(in_range, "training_leaves is out of range")
        weights = cls.start(forest).weights if found["weights"] is None else found["weights"]
        if found["counted_rows"] is not None:
            weights = weights * found["counted_rows"]
        return cls(leaves.astype(np.int32, copy=False), weights)
