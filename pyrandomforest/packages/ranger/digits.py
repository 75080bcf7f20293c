"""What a seeded fit needs beside ranger's trees to give R's digits, and when it cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.messages import warn
from pyrandomforest._util.threads import block_of, spans
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.compact import take_rows
from pyrandomforest.data.survival import event_times
from pyrandomforest.data.task import Task
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.fit import Execution
from pyrandomforest.engine.forest import RANGER, Accumulator, Forest
from pyrandomforest.engine.growers.params import MAX_SET_LEVELS, TreeParams
from pyrandomforest.engine.growers.ranger_stream.votes import (
    NO_VOTE,
    draw_winners,
    note_first_votes,
    tied_rows,
)
from pyrandomforest.engine.quantiles import row_blocks
from pyrandomforest.packages.ranger.curves import hazard_curves, near_ties, sums_in_order
from pyrandomforest.packages.ranger.fitted import Modes, RangerForest
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.rbase.random import stream
from pyrandomforest.trees.routing import NO_LEAF, all_leaves
from pyrandomforest.trees.totals import sum_scored

MIN_ROWS_PER_LEVEL = 30
"""With fewer, ranger's order of a factor's levels flatters the out-of-bag error."""
MAX_LEVELS_TRIED = 16
"""ranger tries every set of a factor's levels, so each level doubles its time."""
_LEAST_SHARE = 1e-6
"""Of the largest weight. ranger draws again after a repeat, so it would wait long for less."""


def has_ranger_digits(rows: TrainingSet, params: TreeParams, modes: Modes, seeds: Longs) -> bool:
    """Say whether this fit follows ranger. It does not where R is wrong, too slow or not ported.

    `seeds` has each tree's seed.
    """
    from pyrandomforest.engine.growers.ranger_stream.grower import drawable_weights

    is_corrected = modes.importance == "impurity_corrected"
    # ranger counts the rows before the first cut that `min_bucket` allows on the wrong side.
    miscounts = rows.schema.classes and params.min_bucket > 1 and not params.num_random_splits
    # ranger counts every event after the last time point as if it had happened at that point.
    miscounts = miscounts or (params.time_points[-1:] < rows.targets.max()).any()
    n_distinct = 1 if params.replace else params.sampsize[0]
    return bool(
        _has_digits_for_factors(rows, params, modes.factors)
        and not miscounts
        and rows.clusters is None
        and len(np.unique(seeds)) == len(seeds)
        and params.class_costs.all()
        and rows.schema.missing != "learn"
        and (rows.strata is None or rows.weights is None)
        and not (is_corrected and (modes.given_bags or len(params.always_split)))
        and _can_draw(drawable_weights(params), params.mtry)
        and (rows.weights is None or _can_draw(rows.weights, n_distinct))
    )


def _has_digits_for_factors(rows: TrainingSet, params: TreeParams, mode: str) -> bool:
    n_levels = rows.schema.n_levels
    if mode == "ignore" or not n_levels.any():
        return True
    if mode == "order" and rows.schema.task == Task.SURVIVAL:
        return False
    if mode == "order":
        # With more classes, the order is that of a component whose sign depends on LAPACK.
        return len(rows.schema.classes) < 3 and len(rows) >= MIN_ROWS_PER_LEVEL * n_levels.max()
    if not params.num_random_splits:
        return n_levels.max() <= MAX_LEVELS_TRIED
    # ranger draws its random sets otherwise if a level has no rows.
    columns = np.flatnonzero(n_levels)
    uses_all = all(len(np.unique(rows.x[column])) == n_levels[column] for column in columns)
    return uses_all and n_levels.max() <= MAX_SET_LEVELS


def _can_draw(weights: Floats, count: int) -> bool:
    """Say whether so many distinct items can soon be drawn by these weights, if there are any."""
    with np.errstate(over="ignore"):
        enough = np.count_nonzero(weights > _LEAST_SHARE * weights.max(initial=0)) >= count
        return not len(weights) or bool(enough and np.isfinite(weights.sum()))


def with_levels_by_response(rows: TrainingSet, given: TrainingSet) -> TrainingSet:
    """Put each unordered factor's levels in the order of their mean response, as it was `given`."""
    if not rows.schema.n_levels.any():
        return rows
    y = given.targets + 1 if given.schema.classes else given.targets  # R's codes count from 1.
    x, predictors = rows.x.copy(), list(rows.schema.predictors)
    for column in np.flatnonzero(rows.schema.n_levels):
        variable, codes = predictors[column], x[column].astype(np.intp) - 1
        means = [r_mean(y[codes == code]) for code in range(len(variable.levels))]
        order = np.argsort(means, kind="stable")
        levels = tuple(variable.levels[code] for code in order)
        predictors[column] = replace(variable, kind="ordered", levels=levels)
        x[column] = np.argsort(order)[codes] + 1
    return replace(rows, x=x, schema=replace(rows.schema, predictors=tuple(predictors)))


@dataclass
class OutOfBagTotals(Accumulator):
    """What ranger's out-of-bag predictions need beside `OutOfBag`. It lasts only for one fit."""

    sums: Floats
    """In regression, each row's sum. `OutOfBag` keeps running means, which round otherwise."""
    first_votes: Ints
    """In classification, the first tree to vote for each class, `(n_rows, n_classes)`."""
    by_rows = True

    @classmethod
    def start(cls, forest: Forest) -> Self:
        n_rows = len(forest.rows)
        return cls(np.zeros(n_rows), np.full((n_rows, forest.n_classes), NO_VOTE, np.int32))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        self._n_blocks = task.n_blocks

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        rows = block_of(len(self.sums), block, self._n_blocks)
        if forest.n_classes:
            leaves = np.where(batch.oob_mask[:, rows], batch.leaves[:, rows], NO_LEAF)
            note_first_votes(batch.trees, leaves, batch.first, self.first_votes[rows])
        else:
            sum_scored(batch.trees, batch.leaves, batch.oob_mask, rows.start, self.sums[rows])

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> None:
        """No finished forest has one."""


def finish_out_of_bag(forest: RangerForest) -> None:
    """Give the forest ranger's own out-of-bag predictions and error, from its `OutOfBagTotals`."""
    totals, scores = forest[OutOfBagTotals], cast(Any, forest[OutOfBag].scores)
    del forest.results[OutOfBagTotals]
    if forest.n_classes:
        tied, winners = tied_rows(scores.votes), scores.winners.copy()
        own = scores.votes[tied], totals.first_votes[tied]
        winners[tied] = draw_winners(*own, forest.class_numbers, forest.runs[0].seed)
        scores.set_winners(winners, forest.n_trees - 1)
    else:
        scores.set_means(totals.sums / np.maximum(scores.times, 1), forest.n_trees - 1)


def warn_of_grouped_times(params: TreeParams, rows: TrainingSet) -> None:
    """Say that ranger's method is coarse, if `time_interest` leaves out some event times."""
    if not np.isin(event_times(rows.targets), params.time_points).all():
        warn(
            "With a seed, as in R, every time is rounded up to one of time_interest, which makes "
            "the survival too high. For unbiased curves, pass random_state in place of the seed."
        )


def settle_tied_risks(forest: RangerForest, n_jobs: int) -> None:
    """Give ranger's last digits to the out-of-bag risk scores whose order could depend on them."""
    risks = cast(Any, forest[OutOfBag].scores).means
    tied = near_ties(risks)
    for span in spans(0, len(tied), 1 + 2**23 // len(forest.params.time_points)):
        rows = tied[span.start : span.stop]
        risks[rows] = sums_in_order(hazard_curves(forest, forest.rows.x, n_jobs, rows, is_oob=True))


def with_ties_drawn(
    forest: Forest, x: Floats, votes: np.ndarray, winners: np.ndarray, execution: Execution
) -> np.ndarray:
    """Return the predictions of encoded rows, with tied votes drawn as ranger's `predict` does.

    They stay as they are unless both the forest and the prediction have R's seeds.
    """
    forest, seed, n_jobs = cast(RangerForest, forest), execution.seed or 0, execution.n_jobs
    has_digits = forest.engine == RANGER and execution.follows_ranger
    if not has_digits or forest.treetype != "Classification":
        return winners
    trees, tied, winners = kept_trees(forest), tied_rows(votes), winners.copy()
    for block in row_blocks(len(tied), forest.n_trees):
        rows = tied[block]
        leaves = all_leaves(trees, take_rows(x, rows), forest.schema.n_levels, n_jobs)
        note_first_votes(trees, leaves, 0, first_votes := np.full_like(votes[rows], NO_VOTE))
        winners[rows] = draw_winners(votes[rows], first_votes, forest.class_numbers, seed)
    return winners


def pick_leaf_responses(forest: RangerForest) -> None:
    """Draw from R's stream as ranger does for `quantreg`, and keep the responses that it picks.

    They are not kept where ranger's quantiles would ignore the weights or the bags.
    """
    trees, leaves, y = kept_trees(forest), forest[TrainingLeaves].leaves, forest.rows.targets
    picked = np.full(len(trees.nodes), np.nan)
    with stream() as source:
        source.runif(1)
        for tree in range(forest.n_trees):
            order = source.sample(len(y))
            last = np.full(trees.starts[tree + 1] - trees.starts[tree], -1)
            np.maximum.at(last, leaves[tree, order], np.arange(len(y)))
            picked[trees.starts[tree] : trees.starts[tree + 1]] = np.append(y[order], np.nan)[last]
    if forest.engine == RANGER and not (forest.modes.weighted or forest.modes.given_bags):
        forest.figures["node_responses"] = picked
