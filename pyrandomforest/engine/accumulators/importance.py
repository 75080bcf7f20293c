"""The importance of each column: by impurity, by permutation, and by permutation for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest.engine.alignment import Alignment
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import R_STREAM, Accumulator, Forest
from pyrandomforest.storage.records import POSITIVE, Array, Record, Value
from pyrandomforest.storage.state import State
from pyrandomforest.trees.importance import (
    add_importance,
    add_impurity_decrease,
    add_local_importance,
)


@dataclass
class ImpurityDecrease(Accumulator):
    totals: Floats
    """What the splits on each column gained in all, `(n_columns,)`."""
    needs_same_rows = False
    stored = Record(totals=Array(np.float64, "n_columns", key="purity"))

    @classmethod
    def start(cls, forest: Forest) -> Self:
        return cls(np.zeros(len(forest.schema.predictors)))

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        add_impurity_decrease(batch.trees.nodes, batch.impurity_decrease, self.totals)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        return cls(sum((part[cls].totals for part in parts[1:]), parts[0][cls].totals))

    def aligned(self, alignment: Alignment) -> Self:
        return type(self)(self.totals[alignment.columns])


def power_of_two_below(size: float) -> float:
    return float(np.ldexp(1.0, np.frexp(size)[1] - 1))


@dataclass
class PermutationImportance(Accumulator):
    """Sums over the trees that have out-of-bag rows, as `(n_columns, n_classes + 1)`."""

    sums: Floats
    squares: Floats
    """The sums of the squares of the figures divided by `unit`."""
    unit: float
    """A power of two near the figures' size. It changes no digit, and keeps squares in range."""
    n_trees: int = 0
    needs_same_rows = False
    stored = Record(
        key="permutations",
        default=None,
        sums=Array(np.float64, "n_columns", "n_classes + 1"),
        squares=Array(np.float64, "n_columns", "n_classes + 1"),
        unit=Value(float, within=POSITIVE),
        n_trees=Value(int, within=(0, "n_trees"), key="trees"),
    )

    def mean(self) -> Floats:
        return self.sums / (self.n_trees or np.nan)

    def standard_error(self) -> Floats:
        count, mean = self.n_trees or np.nan, self.mean() / self.unit
        # Where every tree agrees, rounding can leave a variance just below 0.
        return np.sqrt(np.maximum(self.squares / count - mean * mean, 0.0) / count) * self.unit

    @classmethod
    def start(cls, forest: Forest) -> Self:
        shape = len(forest.schema.predictors), forest.n_classes + 1
        size = 1.0 if forest.task.classifies else float(np.var(forest.rows.targets))
        return cls(np.zeros(shape), np.zeros(shape), power_of_two_below(size))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.n_permutations = forest.options.n_permutations
        if task.n_permutations > 1 and forest.task.classifies and forest.engine == R_STREAM:
            warn("After set_seed, a classification shuffles once whatever nPerm is, as R does.")
            task.n_permutations = 1

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        assert batch.permuted is not None
        assert batch.importance is not None
        add_importance(batch.permuted.columns, batch.importance, self.unit, self.sums, self.squares)
        self.n_trees += int(np.count_nonzero(batch.permuted.n_oob))

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        each = [part[cls] for part in parts]
        unit = max(one.unit for one in each)
        sums = np.cumsum([one.sums for one in each], axis=0)[-1]
        squares = np.cumsum([one.squares * (one.unit / unit) ** 2 for one in each], axis=0)[-1]
        return cls(sums, squares, unit, sum(one.n_trees for one in each))

    def aligned(self, alignment: Alignment) -> Self:
        cells = np.ix_(alignment.columns, np.append(alignment.classes, len(alignment.classes)))
        return replace(self, sums=self.sums[cells], squares=self.squares[cells])


@dataclass
class LocalImportance(Accumulator):
    totals: Floats
    """What the permutations cost each row in all, `(n_columns, n_rows)`."""
    stored = Record(default=None, totals=Array(np.float64, "n_columns", "n_scored", key="local"))

    @classmethod
    def start(cls, forest: Forest) -> Self:
        return cls(np.zeros((len(forest.schema.predictors), len(forest.rows.targets))))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.keep_permuted_leaves, self._y = True, task.data.y

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        assert batch.permuted is not None
        rows = batch.oob_mask, batch.leaves, batch.permuted
        add_local_importance(batch.trees, self._y, forest.task.classifies, *rows, self.totals)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        return cls(sum((part[cls].totals for part in parts[1:]), parts[0][cls].totals))

    def aligned(self, alignment: Alignment) -> Self:
        return type(self)(self.totals[alignment.columns])

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        return super().read(state, forest) if PermutationImportance in forest.results else None
