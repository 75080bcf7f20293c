"""What every kind of forest has in common as a `Model`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import Label
from pyrandomforest.engine.accumulators.importance import ImpurityDecrease, PermutationImportance
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.engine.forest import R_STREAM, Forest
from pyrandomforest.model.base import Importance, Model
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import CalibratedShares, Numbers, Outcome, Risk, Shares, Votes
from pyrandomforest.rbase.arithmetic import r_log, r_row_sums
from pyrandomforest.rbase.random import draws_ties, working_copy


@dataclass(frozen=True)
class StreamVotes(Votes):
    """The votes of a forest that grew on R's stream, which make R's draws after `set_seed`."""

    def predicted(self, totals: np.ndarray) -> np.ndarray:
        if not draws_ties():
            return super().predicted(totals)
        from pyrandomforest.engine.growers.r_stream.tie_breaks import draw_winners

        with working_copy() as source:  # Later predictions carry on from there.
            return draw_winners(source, totals, self.cutoff)

    def effect(self, totals: np.ndarray, which: int, n_trees: int) -> Floats:
        self.predicted(totals.astype(np.int32, order="C"))  # R predicts here, which draws.
        logs = r_log(np.maximum(totals, self.least_total) / n_trees)
        return logs[:, which] - r_row_sums(logs, logs.shape[1])


class ForestModel(Model):
    """Any forest. Unless a subclass says otherwise, it classifies by randomForest's votes."""

    forest: Forest
    follows_leaves = False
    """Whether it averages the classes' shares if its leaves keep them, and never draws a tie."""

    def __init__(self, fit: Any, forest: Forest) -> None:
        super().__init__(fit, forest.schema)
        self.forest = forest

    @property
    def outcome(self) -> Outcome:
        if not self.response.levels:
            return (Risk if self.response.kind == "survival" else Numbers)(self.response)
        if own := self.forest.calibration:
            return CalibratedShares(self.response, self.forest.options.cutoff, calibration=own)
        if self.follows_leaves:
            kind = Shares if self.forest.params.class_shares else Votes
        else:
            kind = StreamVotes if self.forest.engine == R_STREAM else Votes
        return kind(self.response, self.forest.options.cutoff)

    def ensemble(self) -> Ensemble:
        forest, outcome, trees = self.forest, self.outcome, kept_trees(self.forest)
        weights, line = trees.n_node_samples, forest.output_line
        return Ensemble(trees, self.schema.n_levels, outcome, weights, forest.n_trees, line)

    def importance(self) -> Importance | None:
        return forest_importance(self.forest)


def forest_importance(forest: Forest) -> Importance:
    """Return randomForest's tables `importance` and `importanceSD`."""
    classes, rows = forest.schema.class_labels, forest.schema.names
    table = forest[ImpurityDecrease].totals[:, None] / forest.n_trees
    impurity = "MeanDecreaseGini" if classes else "IncNodePurity"
    if (permuted := forest.get(PermutationImportance)) is None:
        return Importance(pd.DataFrame(table, rows, [impurity]))
    names: list[Label] = [*classes, "MeanDecreaseAccuracy"] if classes else ["%IncMSE"]
    values = pd.DataFrame(np.hstack([permuted.mean(), table]), rows, [*names, impurity])
    return Importance(values, pd.DataFrame(permuted.standard_error(), rows, names))


def outcome_of(forest: Forest) -> Outcome:
    """Return the outcome of a forest that predicts as randomForest's do."""
    return ForestModel(None, forest).outcome
