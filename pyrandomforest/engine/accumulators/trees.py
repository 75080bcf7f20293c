"""What a forest keeps of each tree: its nodes and its bag."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyrandomforest._util.arrays import Ints
from pyrandomforest._util.messages import argument_names
from pyrandomforest._util.resources import require_memory
from pyrandomforest.engine.alignment import Alignment
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import Accumulator, Forest
from pyrandomforest.storage.records import NOT_NEGATIVE, Array, Record
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.assembly import TreeStore, assemble
from pyrandomforest.trees.format import Trees, empty_trees, join


def lengthened(table: np.ndarray, n_trees: int, what: str, remedy: str) -> np.ndarray:
    """Return a table that has a row for each tree, with room for `n_trees`."""
    size = n_trees * table.shape[1] * table.itemsize
    require_memory(size, f"The {what} of {n_trees:,} trees", remedy)
    longer = np.empty((n_trees, table.shape[1]), table.dtype)
    longer[: len(table)] = table
    return longer


@dataclass
class KeptTrees(Accumulator):
    trees: Trees
    needs_same_rows = False
    stored = Record(  # The arguments of `assemble`, which checks them against each other.
        key="trees",
        default=None,
        starts=Array(np.int64, "n_trees + 1"),
        column=Array(np.int32, None),
        threshold=Array(np.float64, None),
        value=Array(np.float64, None),
        n_node_samples=Array(np.int32, None, key="weight"),
        level_sets=Array(np.uint64, None),
        missing_go_to_left=Array(np.bool_, None, within=(0, 1), default=None),
        leaf_vectors=Array(np.float64, None, None, within=NOT_NEGATIVE, default=None),
    )

    @classmethod
    def start(cls, forest: Forest) -> Self:
        return cls(empty_trees(0))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        names = argument_names()
        remedy = (
            f"Lower {names.ntree}, raise {names.nodesize}, set {names.maxnodes}, or pass "
            f"{names.keep_forest}=False."
        )
        self._store = TreeStore(n_trees, remedy)
        if forest.n_trees:
            self._store.place(self.trees)()

    def add(self, forest: Forest, batch: BatchResult, block: int) -> Callable[[], None]:
        return self._store.place(batch.trees, batch.offset)

    def close(self, forest: Forest, n_jobs: int) -> None:
        self.trees = vars(self).pop("_store").finish()

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        return cls(join([part[cls].trees for part in parts]))

    def aligned(self, alignment: Alignment) -> Self:
        return type(self)(alignment.trees(self.trees))

    def write(self, state: State) -> None:
        trees = self.trees
        self.stored.write(
            state,
            trees,
            column=trees.nodes["column"],
            threshold=trees.nodes["threshold"],
            missing_go_to_left=trees.missing_go_to_left if len(trees.missing_go_to_left) else None,
            leaf_vectors=trees.leaf_vectors if trees.leaf_vectors.shape[1] else None,
        )

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        if (arrays := cls.stored.read(state, n_trees=forest.n_trees)) is None:
            return None
        trees = assemble(**arrays, n_levels=forest.schema.n_levels, n_classes=forest.n_classes)
        has_sides = len(trees.missing_go_to_left) > 0
        agree = has_sides == forest.params.na_learn == forest.schema.learns_missing
        require(agree, "the trees and the settings differ on missing values")
        return cls(trees)


def kept_trees(forest: Forest) -> Trees:
    """Return a forest's trees, or say how to keep them."""
    if (kept := forest.get(KeptTrees)) is None:
        raise ValueError(
            "This forest did not keep its trees, which is the default with xtest or without a "
            "response. Fit it with keep_forest=True."
        )
    return kept.trees


@dataclass
class InBag(Accumulator):
    counts: Ints
    """How often each tree's bag drew each row, `(n_trees, n_rows)`."""
    stored = Record(default=None, counts=Array(np.int32, "n_trees", "n_scored", key="inbag"))

    @classmethod
    def start(cls, forest: Forest) -> Self:
        return cls(np.empty((0, len(forest.rows.targets)), np.int32))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.keep_inbag = True
        remedy = f"Lower {argument_names().ntree}, or drop keep_inbag."
        self.counts = lengthened(self.counts, n_trees, "bags", remedy)

    def add(self, forest: Forest, batch: BatchResult, block: int) -> Callable[[], None]:
        assert batch.inbag is not None
        return functools.partial(np.copyto, self.counts[batch.places], batch.inbag)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        return cls(np.concatenate([part[cls].counts for part in parts]))
