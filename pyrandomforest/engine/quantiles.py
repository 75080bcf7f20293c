"""Predicting quantiles, for new rows or out of bag, a block of rows at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import number
from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.data.compact import take_rows
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.engine.forest import Forest
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.quantiles import (
    ROWS_PER_MARK,
    LeafMembers,
    list_members,
    weighted_quantiles,
)
from pyrandomforest.trees.routing import NO_LEAF, all_leaves

_ROWS_TIMES_TREES = 1 << 22
"""The most leaves that are held at once."""

_STEP = 128
"""The rows in one call of the kernel."""

_LEAST_WEIGHT = 1e-100
"""Relative to the largest case weight. The kernel needs every share of a leaf to stay above 0."""

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def read_probabilities(quantiles: Any) -> Floats:
    values = np.ravel(np.asarray(quantiles, object)).tolist()
    if not values:
        raise ValueError("quantiles is empty. Give probabilities, such as [0.1, 0.5, 0.9].")
    return np.array([number("Each of quantiles", value, 0, 1) for value in values])


def row_blocks(n_rows: int, n_trees: int) -> list[slice]:
    """Cut rows into blocks whose tables of rows by trees are small."""
    blocks = spans(0, n_rows, 8 * max(1, _ROWS_TIMES_TREES // (8 * n_trees)))
    return [slice(block.start, block.stop) for block in blocks]


def keep_training_leaves(forest: Forest, n_jobs: int) -> None:
    """Send the training rows down the trees, if that has not been done and they are at hand."""
    if TrainingLeaves not in forest.results and forest.training and forest.rows.has_x:
        what = f"The leaves of {len(forest.rows):,} rows in {forest.n_trees:,} trees"
        require_memory(4 * forest.n_trees * len(forest.rows), what, "Use fewer trees.")
        kept = replace(TrainingLeaves.start(forest), is_stored=False)
        kept.leaves = all_leaves(kept_trees(forest), forest.rows.x, forest.schema.n_levels, n_jobs)
        forest.results = forest.results | {TrainingLeaves: kept}  # Threads may hold the old dict.


def _ranks(y: Floats) -> Ints:
    ranks = np.empty(len(y), np.int32)
    ranks[np.argsort(y, kind="stable")] = np.arange(len(y))
    return ranks


def _case_weights(weights: Floats) -> Floats:
    """Return the weights relative to the largest, or none if the positive ones are equal."""
    scaled = np.maximum(weights / (weights.max() or 1.0), _LEAST_WEIGHT)
    return np.empty(0) if (scaled[weights > 0] == 1).all() else scaled


def _members(forest: Forest, n_jobs: int) -> LeafMembers:
    kept, y = forest[TrainingLeaves], forest.rows.targets
    if kept.members is None:
        starts = kept_trees(forest).starts + np.arange(forest.n_trees + 1)
        order, size = np.argsort(y, kind="stable"), kept.leaves.size
        weights = _case_weights(kept.weights)
        n_marks, n_sums = size // ROWS_PER_MARK, size if len(weights) else 0
        needed = 4 * (size + starts[-1] + n_marks) + 8 * n_sums
        require_memory(needed, "The leaves' rows", "Use fewer trees.")
        members = LeafMembers(
            sorted_y=y[order],
            case_weights=weights[order] if len(weights) else weights,
            starts=starts,
            firsts=np.zeros(starts[-1], np.int32),
            ranks=np.empty_like(kept.leaves),
            marks=np.zeros(n_marks, np.int32),
            running_weights=np.empty(n_sums),
        )

        def list_trees(some: range) -> None:
            leaves = kept.leaves[some.start : some.stop]
            skipped = kept.excluded(forest, some)
            leaves = np.where(skipped, NO_LEAF, leaves) if skipped.any() else leaves
            list_members(members, leaves, order, some.start)

        for_each(list_trees, spans(0, forest.n_trees, 1 + (1 << 19) // len(y)), n_jobs)
        kept.members = members
    return kept.members


def _quantiles(
    forest: Forest,
    leaves_of: Callable[[slice], Ints],
    left_out: Ints,
    probabilities: Floats,
    n_jobs: int,
) -> Floats:
    require_memory(16 * len(left_out) * len(probabilities), "The quantiles", "Predict fewer rows.")
    members, order = _members(forest, n_jobs), np.argsort(probabilities, kind="stable")
    table, ascending = np.full((len(left_out), len(order)), np.nan), probabilities[order]
    for block in row_blocks(len(left_out), forest.n_trees):
        leaves = leaves_of(block)

        def step(piece: range, leaves: Ints = leaves, block: slice = block) -> None:
            rows = slice(piece.start, piece.stop)
            own = np.ascontiguousarray(leaves[:, rows])
            weighted_quantiles(members, own, left_out[block][rows], ascending, table[block][rows])

        for_each(step, spans(0, leaves.shape[1], _STEP), n_jobs)
    return table.take(np.argsort(order), axis=1)


def predicted_quantiles(forest: Forest, x: Floats, probabilities: Floats, n_jobs: int) -> Floats:
    """Return the quantiles of encoded rows, `(n_rows, n_probabilities)`."""
    trees, n_levels = kept_trees(forest), forest.schema.n_levels

    def leaves_of(rows: slice) -> Ints:
        return all_leaves(trees, take_rows(x, rows), n_levels, n_jobs)

    return _quantiles(forest, leaves_of, np.full(x.shape[1], -1, np.int32), probabilities, n_jobs)


def oob_quantiles(forest: Forest, probabilities: Floats, n_jobs: int) -> Floats:
    """Return each training row's quantiles, from the other rows and its out-of-bag trees."""
    leaves, masks = forest[TrainingLeaves].leaves, forest[OutOfBag].packed_masks
    assert masks is not None

    def leaves_of(rows: slice) -> Ints:  # A block starts on a byte of the masks.
        packed = masks[: forest.n_trees, rows.start // 8 : -(-rows.stop // 8)]
        is_oob = np.unpackbits(packed, axis=1, count=rows.stop - rows.start)
        return np.where(is_oob, leaves[: forest.n_trees, rows], NO_LEAF)

    is_member = forest[TrainingLeaves].members_out_of_bag(forest)
    left_out = np.where(is_member, _ranks(forest.rows.targets), -1)
    return _quantiles(forest, leaves_of, left_out, probabilities, n_jobs)


def one_response_a_leaf(forest: Forest, trees: Trees) -> Floats:
    """Pick a response in each leaf by the rows' weights, `(n_nodes,)`. R keeps no more than that.

    Each tree picks at another quantile of its leaves, spread evenly over any run of trees.
    """
    kept, picked = forest[TrainingLeaves], np.full(len(trees.nodes), np.nan)
    ascending = np.argsort(forest.rows.targets, kind="stable")
    for tree in range(forest.n_trees):
        skipped = kept.excluded(forest, range(tree, tree + 1))[0]
        rows = ascending[~skipped[ascending]]
        order = rows[np.argsort(kept.leaves[tree, rows], kind="stable")]
        leaves, firsts = np.unique(kept.leaves[tree, order], return_index=True)
        stops = np.append(firsts[1:], len(order))
        before = np.append(0, np.cumsum(kept.weights[order]))
        share = (0.5 + tree * _GOLDEN_RATIO) % 1
        wanted = before[firsts] + share * (before[stops] - before[firsts])
        places = np.clip(np.searchsorted(before, wanted) - 1, firsts, stops - 1)
        picked[trees.starts[tree] + leaves] = forest.rows.targets[order[places]]
    return picked
