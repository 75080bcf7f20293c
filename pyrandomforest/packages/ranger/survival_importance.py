"""The permutation importance of a survival forest's columns."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.threads import spans
from pyrandomforest.engine.batches import BatchResult
from pyrandomforest.engine.forest import RANGER, Forest
from pyrandomforest.metrics.concordance import concordant_pairs
from pyrandomforest.packages.ranger.curves import CELLS_AT_ONCE, near_ties, sums_in_order
from pyrandomforest.trees.format import Trees, take
from pyrandomforest.trees.hazards import mean_hazards
from pyrandomforest.trees.importance import permuted_leaves


def _leaf_ranks(tree: Trees, forest: Forest) -> Ints:
    """Rank the risks of one tree's nodes from 0."""
    risks, n_points = tree.value.copy(), len(forest.params.time_points)
    tied = near_ties(risks).astype(np.int32)[: None if forest.engine == RANGER else 0]
    for span in spans(0, len(tied), 1 + CELLS_AT_ONCE // n_points):
        leaves = tied[span.start : span.stop]
        risks[leaves] = sums_in_order(mean_hazards(tree, leaves[None], n_points, True))
    return np.unique(risks, return_inverse=True)[1].astype(np.int32)


def concordance_decrease(forest: Forest, batch: BatchResult, local: Floats) -> Floats:
    """Return what each permutation costs its tree's concordance, `(n_permutations, 1)`.

    Its cost to the pairs of each row is added to `local`, `(n_columns, n_rows)`, if not empty.
    """
    permuted, by_row = batch.permuted, local.size > 0
    assert permuted is not None
    figures = np.zeros((len(permuted.columns), 1))
    for tree in np.flatnonzero(permuted.n_oob).tolist():
        rows, own = np.flatnonzero(batch.oob_mask[tree]), slice(*permuted.column_starts[tree:][:2])
        leaves = np.vstack([batch.leaves[tree, rows], permuted_leaves(permuted, tree)[:, 0]])
        ranks = _leaf_ranks(take(batch.trees, tree, tree + 1), forest)[leaves]
        y, as_ranger = forest.rows.targets[rows], forest.engine == RANGER
        concordant, comparable = concordant_pairs(ranks, y, as_ranger, by_row)
        lost = concordant[0] - concordant[1:]
        figures[own, 0] = lost.sum(axis=1) / max(comparable.sum(), 1)
        if by_row:
            local[np.ix_(permuted.columns[own], rows)] += lost / np.maximum(comparable, 1)
    return figures
