"""Out-of-bag class probabilities, from the class shares of the leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.threads import block_of
from pyrandomforest.forest.alignment import Alignment
from pyrandomforest.forest.base import Accumulator, Forest
from pyrandomforest.forest.batches import BatchResult, BatchTask
from pyrandomforest.storage.state import State
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.votes import sum_shares


def probabilities(sums: Floats) -> Floats:
    """Turn sums of shares, `(n_rows, n_classes)`, into their means. A row with none is NaN."""
    with np.errstate(invalid="ignore"):
        return sums / sums.sum(axis=1, keepdims=True)


@dataclass
class OutOfBagShares(Accumulator):
    sums: Floats
    """`(n_rows, n_classes)`."""
    by_rows = True

    @classmethod
    def start(cls, forest: Forest) -> Self:
        return cls(np.zeros((len(forest.rows), forest.n_classes)))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        self._n_blocks = task.n_blocks

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        rows = block_of(len(self.sums), block, self._n_blocks)
        leaves = np.where(batch.oob_mask[:, rows], batch.leaves[:, rows], NO_LEAF)
        sum_shares(batch.trees, leaves, self.sums[rows])

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        return cls(sum((part[cls].sums for part in parts[1:]), parts[0][cls].sums))

    def aligned(self, alignment: Alignment) -> Self:
        return type(self)(self.sums.take(alignment.classes, axis=1))

    def write(self, state: State) -> None:
        state.put("oob.shares", self.sums)

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        if "oob.shares" not in state:
            return None
        return cls(state.array("oob.shares", np.float64, len(forest.rows), forest.n_classes))
