"""How often two rows share a leaf."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest.engine.accumulators.errors import OutOfBag, TestErrors
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import Accumulator, Forest
from pyrandomforest.storage.records import Array, Record
from pyrandomforest.trees.proximity import (
    count_shared_leaves,
    counts_to_shares,
    require_proximity_memory,
    shares_to_counts,
)
from pyrandomforest.trees.routing import NO_LEAF


@dataclass
class Proximity(Accumulator):
    """The tables hold shares of the trees, except that they hold counts while trees are added."""

    table: Floats
    """`(n_rows, n_rows)`."""
    test_table: Floats | None = None
    """The test rows against themselves and then the training rows, `(n_test, n_test + n_rows)`."""
    stored = Record(
        default=None,
        table=Array(np.float64, "n_rows", "n_rows", key="proximity"),
        test_table=Array(
            np.float64, "n_test", "n_test + n_rows", key="test_proximity", default=None
        ),
    )

    def _tables(self, forest: Forest) -> list[tuple[Floats, Bools]]:
        """Return each table with the trees that count for each row, `(n_trees, n_rows)`."""
        counted = np.broadcast_to(True, (forest.n_trees, len(self.table)))
        if forest.options.oob_prox:
            counted = forest[OutOfBag].oob_mask(range(forest.n_trees))[:, : len(self.table)]
        if self.test_table is None:
            return [(self.table, counted)]
        every = np.broadcast_to(True, (forest.n_trees, self.test_table.shape[1]))
        return [(self.table, counted), (self.test_table, every)]

    def _to_counts(self, forest: Forest, n_jobs: int) -> None:
        for table, counted in self._tables(forest):
            shares_to_counts(table, counted, n_jobs)

    def _to_shares(self, forest: Forest, n_jobs: int) -> None:
        for table, counted in self._tables(forest):
            counts_to_shares(table, counted, n_jobs)
        if self.test_table is not None:
            incomplete = np.flatnonzero(forest[TestErrors].scores.times == 0)
            self.test_table[incomplete] = self.test_table[:, incomplete] = np.nan

    @classmethod
    def start(cls, forest: Forest) -> Self:
        n_rows, n_test = len(forest.rows), len(forest.test_set or ())
        require_proximity_memory(n_rows + n_test, n_rows + n_test, 0)
        test_table = np.zeros((n_test, n_test + n_rows)) if n_test else None
        return cls(np.zeros((n_rows, n_rows)), test_table)

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        if forest.test_set is None:
            self.test_table = None
        n_rows = len(self.table) if self.test_table is None else self.test_table.shape[1]
        require_proximity_memory(n_rows, n_rows, n_trees - forest.n_trees)
        task.route_inbag |= self.test_table is not None or not forest.options.oob_prox
        if forest.n_trees:
            self._to_counts(forest, 1)
        self._leaves: list[Ints] = []
        self._test_leaves: list[Ints] = []

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        self._leaves.append(batch.leaves[:, : len(self.table)])
        if batch.test_leaves is not None:
            self._test_leaves.append(batch.test_leaves)

    def close(self, forest: Forest, n_jobs: int) -> None:
        leaves = np.concatenate(self._leaves)
        if self.test_table is not None:
            both = np.hstack([np.concatenate(self._test_leaves), leaves])
            count_shared_leaves(both, self.test_table, n_jobs)
        del self._leaves, self._test_leaves
        leaves[~self._tables(forest)[0][1][-len(leaves) :]] = NO_LEAF
        count_shared_leaves(leaves, self.table, n_jobs)
        self._to_shares(forest, n_jobs)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self | None:
        if any(part.options.oob_prox != merged.options.oob_prox for part in parts):
            return None
        total = cls.start(merged)
        if any(part[cls].test_table is None for part in parts):
            total.test_table = None
        for part in parts:
            test_table = None if total.test_table is None else np.array(part[cls].test_table)
            counts = cls(part[cls].table.copy(), test_table)
            counts._to_counts(part, n_jobs)
            total.table += counts.table
            if total.test_table is not None and test_table is not None:
                total.test_table += test_table
        total._to_shares(merged, n_jobs)
        return total
