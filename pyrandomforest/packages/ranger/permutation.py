"""ranger's permutation importance: the accumulators that measure it, and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import spans
from pyrandomforest.data.task import Task
from pyrandomforest.engine.accumulators.importance import LocalImportance, PermutationImportance
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import RANGER, Accumulator, Forest
from pyrandomforest.metrics.concordance import concordant_pairs
from pyrandomforest.packages.ranger.curves import CELLS_AT_ONCE, near_ties, sums_in_order
from pyrandomforest.trees.format import Trees, take
from pyrandomforest.trees.hazards import mean_hazards
from pyrandomforest.trees.importance import brier_increase, permuted_leaves


def _leaf_ranks(tree: Trees, forest: Forest) -> Ints:
    """Rank the risks of one tree's nodes from 0."""
    risks, n_points = tree.value.copy(), len(forest.params.time_points)
    if forest.engine == RANGER:  # Its own order of summing decides between nearly equal risks.
        tied = near_ties(risks).astype(np.int32)
        for span in spans(0, len(tied), 1 + CELLS_AT_ONCE // n_points):
            leaves = tied[span.start : span.stop]
            risks[leaves] = sums_in_order(mean_hazards(tree, leaves[None], n_points, True))
    return np.unique(risks, return_inverse=True)[1].astype(np.int32)


def _concordance_decrease(forest: Forest, batch: BatchResult, local: Floats) -> Floats:
    """Return what each permutation costs its tree's concordance, `(n_permutations, 1)`.

    Its cost to the pairs of each row is added to `local`, `(n_columns, n_rows)`, if not empty.
    """
    permuted, by_row = batch.permuted, local.size > 0
    assert permuted is not None
    losses = np.zeros((len(permuted.columns), 1))
    for tree in np.flatnonzero(permuted.n_oob).tolist():
        rows, own = np.flatnonzero(batch.oob_mask[tree]), slice(*permuted.column_starts[tree:][:2])
        leaves = np.vstack([batch.leaves[tree, rows], permuted_leaves(permuted, tree)[:, 0]])
        ranks = _leaf_ranks(take(batch.trees, tree, tree + 1), forest)[leaves]
        y, as_ranger = forest.rows.targets[rows], forest.engine == RANGER
        concordant, comparable = concordant_pairs(ranks, y, as_ranger, by_row)
        lost = concordant[0] - concordant[1:]
        losses[own, 0] = lost.sum(axis=1) / max(comparable.sum(), 1)
        if by_row:
            local[np.ix_(permuted.columns[own], rows)] += lost / np.maximum(comparable, 1)
    return losses


@dataclass
class LossImportance(Accumulator):
    """What permuting each column adds to the trees' Brier scores, or takes from their concordance.

    A vote's Brier score is its error. This lasts only while trees are added, after which
    `pop_totals` removes it.
    """

    overall: PermutationImportance
    local: Floats
    """What the permutations cost each row in all, `(n_columns, n_rows)`."""
    counts_rows: ClassVar[bool] = True

    @classmethod
    def start(cls, forest: Forest) -> Self:
        shape = len(forest.schema.names), 1
        overall = PermutationImportance(np.zeros(shape), np.zeros(shape), 1.0)
        size = 8 * forest.rows.x.size * cls.counts_rows
        require_memory(size, "This importance", 'Use importance="impurity".')
        return cls(overall, np.zeros(forest.rows.x.shape if cls.counts_rows else (0, 0)))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.n_permutations, task.keep_permuted_leaves = 1, True

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        assert batch.permuted is not None
        rows = batch.oob_mask, batch.leaves, batch.permuted
        if forest.task == Task.SURVIVAL:
            losses = _concordance_decrease(forest, batch, self.local)
        else:
            losses = brier_increase(batch.trees, forest.rows.targets, *rows, self.local)
        self.overall.add(forest, replace(batch, importance=losses), block)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> None:
        """No finished forest has one."""


class OverallLossImportance(LossImportance):
    """The same with an empty `local`, which in survival halves the work."""

    counts_rows = False


def permutation_accumulators(task: Task, probability: bool, local: bool) -> list[type[Accumulator]]:
    """Return the accumulators that measure ranger's permutation importance."""
    if task == Task.SURVIVAL:
        return [LossImportance if local else OverallLossImportance]
    # randomForest's figure for a row counts a move between two wrong classes, and ranger's not.
    if probability or (task.classifies and local):
        return [LossImportance]
    return [PermutationImportance, LocalImportance] if local else [PermutationImportance]


def pop_totals(forest: Forest, local: bool) -> tuple[PermutationImportance, Floats]:
    """Remove those accumulators. Return the overall sums, and with `local` those for each row."""
    if losses := forest.get(LossImportance) or forest.get(OverallLossImportance):
        overall, by_row = losses.overall, losses.local
    else:
        overall = forest[PermutationImportance]
        by_row = forest[LocalImportance].totals if local else np.empty(0)
    for kind in (LossImportance, OverallLossImportance, PermutationImportance, LocalImportance):
        forest.results.pop(kind, None)
    return overall, by_row


def moments_of(permuted: PermutationImportance) -> Floats:
    """Return the figure "permutations": the count, mean and standard error, `(3, n_columns)`."""
    means, errors = permuted.mean()[:, -1], permuted.standard_error()[:, -1]
    return np.array([np.full_like(means, permuted.n_trees), means, errors])


def pooled_moments(parts: Floats) -> Floats:
    """Return `moments_of` of all the trees, from each forest's, `(n_forests, 3, n_columns)`."""
    counts, means, errors = np.where(parts[:, :1] > 0, parts, 0).transpose(1, 0, 2)
    total = counts.sum(axis=0)
    with np.errstate(invalid="ignore"):
        mean = (counts / total * means).sum(axis=0)
        # The spread within the forests, and that between them. hypot cannot overflow.
        spreads = np.vstack([counts * errors, np.sqrt(counts) * (means - mean)])
        return np.array([total, mean, np.hypot.reduce(spreads) / total])


def permutation_figures(moments: Floats, scale: bool) -> dict[str, Floats]:
    """Return the entries of `RangerForest.figures` that follow from these moments."""
    _, means, errors = moments
    divisor = np.where(errors > 0, errors, 1) if scale else 1
    return {"permutations": moments, "importance": means / divisor}
