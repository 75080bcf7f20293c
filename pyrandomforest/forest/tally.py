"""Adding harvests to a forest, in tree order."""

import numpy as np

from pyrandomforest.arrays import Bools, Floats, Ints
from pyrandomforest.forest.fitted import Fitted
from pyrandomforest.forest.harvest import Harvest
from pyrandomforest.forest.scores import NO_CORRECTION
from pyrandomforest.memory import require_memory
from pyrandomforest.trees.effects import add_effects, add_local_effects
from pyrandomforest.trees.proximity import (
    count_shared_leaves,
    counts_to_shares,
    shares_to_counts,
)
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.store import TreeStore


def _lengthened(table: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty((length, table.shape[1]), table.dtype)
    longer[: len(table)] = table
    return longer


def proximity_masks(fitted: Fitted, test: bool) -> Bools:
    """Return the trees that count towards each row's proximities: trees by rows."""
    table = fitted.test_proximity if test else fitted.proximity
    assert table is not None
    if fitted.oob_prox and not test:
        return fitted.out_of_bag(range(fitted.ntree))[:, : len(table)]
    return np.broadcast_to(True, (fitted.ntree, table.shape[1]))


def finish_proximities(fitted: Fitted, n_jobs: int) -> None:
    """Turn counts of shared leaves into shares."""
    if fitted.proximity is not None:
        counts_to_shares(fitted.proximity, proximity_masks(fitted, False), n_jobs)
    if fitted.test_proximity is not None and fitted.test is not None:
        counts_to_shares(fitted.test_proximity, proximity_masks(fitted, True), n_jobs)
        incomplete = np.flatnonzero(fitted.test.times == 0)
        fitted.test_proximity[incomplete] = fitted.test_proximity[:, incomplete] = np.nan


def reopen_proximities(fitted: Fitted, n_jobs: int) -> None:
    """Turn shares back into counts, so that they can be added to."""
    for table, test in ((fitted.proximity, False), (fitted.test_proximity, True)):
        if table is not None and fitted.ntree:
            shares_to_counts(table, proximity_masks(fitted, test), n_jobs)


class Tally:
    """Takes a forest, which it changes, from its present number of trees to `how_many` more."""

    def __init__(self, fitted: Fitted, how_many: int, n_jobs: int) -> None:
        assert fitted.oob is not None
        assert fitted.masks is not None
        self.fitted, self.oob, self.n_jobs = fitted, fitted.oob, n_jobs
        self.start, total = fitted.ntree, fitted.ntree + how_many
        row_bytes = 1 / 8 + 4 * (fitted.inbag is not None)
        require_memory(
            total * (len(self.oob.rows) * row_bytes + 16 * (1 + fitted.classes)),
            f"The bags and errors of {total:,} trees",
            "Lower ntree." if fitted.inbag is None else "Lower ntree, or drop keep_inbag.",
        )
        reopen_proximities(fitted, n_jobs)
        self.masks = fitted.masks = _lengthened(fitted.masks, total)
        if fitted.inbag is not None:
            fitted.inbag = _lengthened(fitted.inbag, total)
        for scores in (fitted.oob, fitted.test):
            if scores is not None:
                scores.make_room(total)
        self.lines = np.tile(NO_CORRECTION, (total, 1))
        self.store = None if fitted.trees is None else TreeStore(total)
        if self.store and fitted.trees and fitted.ntree:
            self.store.add(fitted.trees)
        self.leaves: list[Ints] = []
        self.test_leaves: list[Ints] = []

    def add(self, harvest: Harvest) -> None:
        """Add all but the permutation figures."""
        fitted, trees = self.fitted, harvest.trees
        first = fitted.ntree
        fitted.ntree += trees.ntree
        lines, refit = self.lines[first:], fitted.line is not None
        centred = trees
        if fitted.offset != fitted.center:
            centred = trees._replace(value=trees.value - fitted.center)
        self.oob.add(first, centred, harvest.leaves, harvest.out_of_bag, lines, refit)
        if fitted.test is not None and harvest.test_leaves is not None:
            leaves = harvest.test_leaves
            fitted.test.add(first, centred, leaves, leaves != NO_LEAF, lines, False)
            if fitted.test_proximity is not None:
                self.test_leaves.append(leaves)
        if fitted.proximity is not None:
            self.leaves.append(harvest.leaves[:, : len(fitted.proximity)])
        # A leaf adds its gain of 0 to the last column.
        np.add.at(fitted.purity, trees.nodes["column"], harvest.gain)
        self.masks[first : fitted.ntree] = np.packbits(harvest.out_of_bag, axis=1)
        if fitted.inbag is not None and harvest.inbag is not None:
            fitted.inbag[first : fitted.ntree] = harvest.inbag
        if self.store:
            self.store.add(trees, fitted.offset)

    def add_effects(self, harvest: Harvest, y: Floats) -> None:
        totals, local = self.fitted.permutations, self.fitted.local
        for tree, columns, figures, shuffled in harvest.effects:
            assert totals is not None
            add_effects(columns, figures, totals.unit, totals.sums, totals.squares)
            totals.trees += 1
            if local is not None and shuffled is not None:
                value = harvest.trees.value[harvest.trees.starts[tree] :]
                add_local_effects(value, y, self.fitted.classes > 0, shuffled, local)

    def finish(self) -> None:
        fitted = self.fitted
        if self.store:
            fitted.trees = self.store.finish()
        if fitted.line is not None:
            fitted.line = self.lines[-1].copy()
        if fitted.proximity is not None:
            leaves = np.concatenate(self.leaves)
            if fitted.test_proximity is not None:
                both = np.hstack([np.concatenate(self.test_leaves), leaves])
                count_shared_leaves(both, fitted.test_proximity, self.n_jobs)
            leaves[~proximity_masks(fitted, False)[self.start :]] = NO_LEAF
            count_shared_leaves(leaves, fitted.proximity, self.n_jobs)
            finish_proximities(fitted, self.n_jobs)
