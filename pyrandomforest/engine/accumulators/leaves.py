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
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.quantiles import LeafMembers


@dataclass
class TrainingLeaves(Accumulator):
    leaves: Ints
    """`(n_trees, n_rows)`, whether a row was in the bag or not."""
    weights: Floats
    """How much each row counts in a leaf, which is its case weight, `(n_rows,)`."""
    is_stored: bool = True
    """Whether files and pickles hold the leaves, from which the predictors can be worked out."""
    members: LeafMembers | None = None
    """The same by leaf, once a prediction has needed that."""

    def excluded(self, forest: Forest, trees: range) -> Bools:
        """Mark the rows that are no members of their leaves, `(n_trees, n_rows)`."""
        oob = forest[OutOfBag]
        if oob.given_bags:  # They may leave out related rows, which must not judge each other.
            return oob.oob_mask(trees)
        return np.broadcast_to(self.weights == 0, (len(trees), len(self.weights)))

    def members_out_of_bag(self, forest: Forest) -> Bools:
        """Mark the rows that `excluded` keeps even in trees that left them out, `(n_rows,)`."""
        return (self.weights > 0) & (not forest[OutOfBag].given_bags)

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
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> None:
        """Keep no leaves, since a combined forest does not predict quantiles."""

    def write(self, state: State) -> None:
        if not self.is_stored:
            return
        if (self.weights != 1).any():
            state.put("leaf_weights", self.weights)
        is_small = self.leaves.max() < 2**16
        state.put("training_leaves", self.leaves.astype(np.uint16) if is_small else self.leaves)

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        if "training_leaves" not in state.arrays or KeptTrees not in forest.results:
            return None
        dtype = np.uint16 if state.arrays["training_leaves"].itemsize == 2 else np.int32
        shape, sizes = (forest.n_trees, len(forest.rows)), np.diff(forest[KeptTrees].trees.starts)
        leaves = state.array("training_leaves", dtype, *shape, within=(0, sizes.max()))
        require((leaves.max(axis=1) < sizes).all(), "training_leaves is out of range")
        weights = cls.start(forest).weights
        if "leaf_weights" in state:
            within = 0, np.finfo(float).max
            weights = state.array("leaf_weights", np.float64, len(weights), within=within)
        elif "counted_rows" in state:  # Version 2 has only this of weights that repeat a predictor.
            weights = weights * state.array("counted_rows", np.bool_, len(weights))
        return cls(leaves.astype(np.int32, copy=False), weights)
