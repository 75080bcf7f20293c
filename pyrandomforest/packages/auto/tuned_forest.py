"""A tuned forest: how it is grown, calibrated, combined and stored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine import checks
from pyrandomforest.engine.accumulators.errors import OutOfBag, OutOfBagShares, probabilities
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.calibration import Calibration
from pyrandomforest.engine.fit import Execution, add_trees, new_forest
from pyrandomforest.engine.forest import Forest, OutputOptions
from pyrandomforest.engine.growers.params import NO_LIMIT, TreeParams
from pyrandomforest.engine.merging import join_forests, merge
from pyrandomforest.engine.settings import read_cutoff, read_execution
from pyrandomforest.engine.storage import read_forest, write_forest
from pyrandomforest.model.growing import extend
from pyrandomforest.packages.auto.pilot import (
    BAG_SHARE,
    MAX_ASSUMED_SLOPE,
    TreeKind,
    Tuning,
    choose_kinds,
    true_outputs,
)
from pyrandomforest.storage.records import FINITE, NOT_NEGATIVE, Array, Record, Value
from pyrandomforest.storage.state import State, require


@dataclass
class TunedForest(Forest):
    """A forest of several kinds of tree. Its `params` are what those have in common."""

    tuning: Tuning = field(kw_only=True)
    error: float = math.nan
    """The squared error to expect on new rows, summed over any classes."""
    constant_error: float = math.nan
    """The same for the best constant prediction."""

    def tree_settings(self) -> list[tuple[TreeParams, int]]:
        return [(kind.params(self.params), kind.n_trees) for kind in self.tuning.kinds]


def out_of_bag_outputs(forest: Forest) -> Floats:
    """Return the trees' means before calibration, `(n_rows, n_outputs)`, or NaN for no tree."""
    if forest.n_classes:
        return probabilities(forest[OutOfBagShares].sums)
    return forest[OutOfBag].scores.predictions(None).astype(np.float64)[:, None]


def _calibrate(forest: TunedForest) -> None:
    outputs, rows = out_of_bag_outputs(forest), forest.rows
    truth, weights = true_outputs(rows.targets, forest.n_classes), rows.relative_weights
    mean = np.average(truth, 0, weights)
    scored = ~np.isnan(outputs[:, 0]) & (weights > 0)
    if not scored.any():  # With no evidence, the predictions stay as they are.
        forest.calibration = Calibration(1.0, mean, float(mean[0]))
        return
    outputs, truth, weights = outputs[scored], truth[scored], weights[scored]
    forest.calibration = own = Calibration.fitted(outputs, truth, weights / weights.mean(), mean)

    def error(predicted: Floats) -> float:
        return float(np.average(((predicted - truth) ** 2).sum(axis=1), 0, weights))

    # A row is out of bag for only some trees, so its prediction is noisier than a new row's.
    excess = np.average(1 / forest[OutOfBag].scores.times[scored], 0, weights) - 1 / forest.n_trees
    noise = excess * forest.tuning.tree_variance * min(own.slope, MAX_ASSUMED_SLOPE) ** 2
    seen = error(own.apply(outputs))
    forest.error = forest.tuning.optimism * float(max(seen - float(noise), seen / 2))
    forest.constant_error = error(own.mean)


def _add_kinds(forest: TunedForest, counts: Sequence[int], execution: Execution) -> None:
    """Grow so many trees of each kind, and calibrate the forest afresh."""
    common = forest.params
    for kind, count in zip(forest.tuning.kinds, counts, strict=True):
        if count:
            forest.params = kind.params(common)
            add_trees(forest, count, execution)
    forest.params = common
    _calibrate(forest)


def fit_tuned(rows: TrainingSet, random_state: Any, n_jobs: Any) -> TunedForest:
    """Tune, grow and calibrate a forest on rows that were read with `na_learn`."""
    execution, schema = read_execution(False, random_state, n_jobs, None), rows.schema
    if schema.response is None:
        raise ValueError('autoForest() needs a response, as in "y ~ .".')
    if not schema.classes:
        checks.check_response(schema.response.name, rows.targets)
    checks.check_predictors(rows)
    if rows.weights is not None and not np.ptp(rows.weights):
        rows = replace(rows, weights=None)
    # Only bags with replacement can follow weights. They would never leave out a heavy row, unless
    # each draws from just some of the rows.
    is_weighted, n_rows = rows.weights is not None, np.count_nonzero(rows.relative_weights)
    common = TreeParams(
        nodesize=0,
        replace=is_weighted,
        sampsize=np.array([n_rows if is_weighted else max(1, int(BAG_SHARE * n_rows))]),
        drawable_share=BAG_SHARE if is_weighted else 1.0,
        na_learn=True,
        class_shares=bool(schema.classes),
    )
    options = OutputOptions(read_cutoff(None, schema.classes))
    tuning = choose_kinds(rows, common, options, execution)
    wanted: list[Any] = [KeptTrees, *[OutOfBagShares] * common.class_shares]
    empty = new_forest(rows, common, options, wanted, execution.engine)
    forest = TunedForest(**vars(empty), tuning=tuning)
    _add_kinds(forest, [kind.n_trees for kind in tuning.kinds], execution)
    return forest


@extend.register
def _add_tuned_trees(forest: TunedForest, how_many: int, execution: Execution) -> None:
    before = np.array([kind.n_trees for kind in forest.tuning.kinds])
    counts = np.diff(before.cumsum() * how_many // before.sum(), prepend=0).tolist()
    _add_kinds(forest, counts, execution)
    pairs = zip(forest.tuning.kinds, counts, strict=True)
    kinds = tuple(kind._replace(n_trees=kind.n_trees + count) for kind, count in pairs)
    forest.tuning = forest.tuning._replace(kinds=kinds)


@join_forests.register
def _join_tuned(first: TunedForest, others: Sequence[Forest], n_jobs: int) -> TunedForest:
    parts = cast(list[TunedForest], [first, *others])
    whole = cast(TunedForest, merge(parts, n_jobs))
    weights = (part.rows.relative_weights for part in parts if not part.rows.lacks_weights)
    has_rows = whole.training is not None and not whole.rows.lacks_weights
    if not (has_rows and all(np.array_equal(own, whole.rows.relative_weights) for own in weights)):
        raise ValueError(
            "An autoForest is calibrated on its training rows, so it combines only with those of "
            "the same rows and weights that were not saved with keep_rows=False. If they were "
            "loaded and their weights repeat a predictor, pass data too."
        )
    kinds, optimisms, variances = zip(*(part.tuning for part in parts), strict=True)
    whole.tuning = Tuning(sum(kinds, ()), max(optimisms), float(np.mean(variances)))
    _calibrate(whole)
    return whole


def _read_kinds(table: Floats) -> tuple[TreeKind, ...]:
    counts = table[:, :-1]
    require(((counts >= 0) & (counts < NO_LIMIT)).all(), "tuning.kinds is out of range")
    return tuple(TreeKind(int(a), bool(b), int(c), int(d), e) for a, b, c, d, e in table.tolist())


_TUNED = Record(
    tuning=Record(
        Tuning,
        kinds=Array(np.float64, None, len(TreeKind._fields), dump=np.array, load=_read_kinds),
        optimism=Value(float, within=NOT_NEGATIVE),
        tree_variance=Value(float, within=FINITE),
    ),
    errors=Array(np.float64, 2, key="tuning.errors"),
)


def write_tuned(forest: TunedForest, state: State) -> None:
    write_forest(forest, state)
    _TUNED.write(state, forest, errors=np.array([forest.error, forest.constant_error]))


def read_tuned(state: State) -> TunedForest:
    own = _TUNED.read(state)
    forest = TunedForest(**vars(read_forest(state)), tuning=own["tuning"])
    forest.error, forest.constant_error = own["errors"]
    has_shares = OutOfBagShares in forest.results or forest.training is None
    kinds, width = forest.tuning.kinds, len(forest.schema.names)
    require(forest.calibration and KeptTrees in forest.results, "the forest is not whole")
    require(has_shares or not forest.n_classes, "oob.shares is missing")
    require(sum(kind.n_trees for kind in kinds) == forest.n_trees, "tuning.kinds is inconsistent")
    require(all(0 < kind.mtry <= width for kind in kinds), "tuning.kinds is out of range")
    return forest
