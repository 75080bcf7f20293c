"""A tuned forest: how it is grown, calibrated, combined and stored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    N_TREES,
    Group,
    choose_groups,
    true_outputs,
)
from pyrandomforest.storage.records import NOT_NEGATIVE, Array, Record, Value
from pyrandomforest.storage.state import State, require


@dataclass
class TunedForest(Forest):
    """A forest of several kinds of tree. Its `params` are what those have in common."""

    groups: tuple[Group, ...] = ()
    error_factor: float = 1.0
    """The error on new rows over the out-of-bag error."""
    error: float = math.nan
    """The squared error to expect on new rows, summed over any classes."""
    constant_error: float = math.nan
    """The same for the best constant prediction."""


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
    forest.calibration = own = Calibration.fitted(outputs, truth, weights / weights.mean())

    def error(predicted: Floats) -> float:
        return float(np.average(((predicted - truth) ** 2).sum(axis=1), 0, weights))

    forest.error = forest.error_factor * error(own.apply(outputs))
    forest.constant_error = error(own.mean)


def _add_groups(forest: TunedForest, counts: Sequence[int], execution: Execution) -> None:
    """Grow so many trees of each kind, and calibrate the forest afresh."""
    common = forest.params
    for group, count in zip(forest.groups, counts, strict=True):
        if count:
            forest.params = group.params(common)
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
    # A bag that takes each row at most once cannot follow weights.
    is_weighted, n_rows = rows.weights is not None, np.count_nonzero(rows.relative_weights)
    common = TreeParams(
        nodesize=0,
        replace=is_weighted,
        sampsize=np.array([n_rows if is_weighted else max(1, int(BAG_SHARE * n_rows))]),
        na_learn=True,
        class_shares=bool(schema.classes),
    )
    options = OutputOptions(read_cutoff(None, schema.classes))
    groups, factor = choose_groups(rows, common, options, execution)
    wanted: list[Any] = [KeptTrees, *[OutOfBagShares] * common.class_shares]
    empty = new_forest(rows, common, options, wanted, execution.engine)
    forest = TunedForest(**vars(empty), groups=tuple(groups), error_factor=factor)
    _add_groups(forest, [group.n_trees for group in groups], execution)
    assert forest.n_trees == N_TREES
    return forest


@extend.register
def _add_tuned_trees(forest: TunedForest, how_many: int, execution: Execution) -> None:
    before = np.array([group.n_trees for group in forest.groups])
    counts = np.diff(before.cumsum() * how_many // before.sum(), prepend=0).tolist()
    _add_groups(forest, counts, execution)
    forest.groups = tuple(
        group._replace(n_trees=group.n_trees + count)
        for group, count in zip(forest.groups, counts, strict=True)
    )


@join_forests.register
def _join_tuned(first: TunedForest, others: Sequence[Forest], n_jobs: int) -> TunedForest:
    parts = [each for each in (first, *others) if isinstance(each, TunedForest)]
    whole = cast(TunedForest, merge(parts, n_jobs))
    if len(parts) <= len(others) or whole.training is None or whole.rows.lacks_weights:
        raise ValueError(
            "An autoForest is calibrated on its training rows, so it combines only with other "
            "autoForests of the same rows that were not saved with keep_rows=False. If they were "
            "loaded and their weights repeat a predictor, pass data too."
        )
    whole.groups = tuple(group for part in parts for group in part.groups)
    whole.error_factor = max(part.error_factor for part in parts)
    _calibrate(whole)
    return whole


def _groups(table: Floats) -> tuple[Group, ...]:
    counts = table[:, :-1]
    require(((counts >= 0) & (counts < NO_LIMIT)).all(), "tuning.groups is out of range")
    return tuple(Group(int(a), bool(b), int(c), int(d), e) for a, b, c, d, e in table.tolist())


_TUNING = Record(
    key="tuning",
    groups=Array(np.float64, None, len(Group._fields), dump=np.array, load=_groups),
    error_factor=Value(float, within=NOT_NEGATIVE),
    errors=Array(np.float64, 2),
)


def write_tuned(forest: TunedForest, state: State) -> None:
    write_forest(forest, state)
    _TUNING.write(state, forest, errors=np.array([forest.error, forest.constant_error]))


def read_tuned(state: State) -> TunedForest:
    own = _TUNING.read(state)
    forest = TunedForest(**vars(read_forest(state)), groups=own["groups"])
    forest.error_factor, (forest.error, forest.constant_error) = own["error_factor"], own["errors"]
    has_shares = OutOfBagShares in forest.results or forest.training is None
    require(forest.calibration and KeptTrees in forest.results, "the forest is not whole")
    require(has_shares or not forest.n_classes, "oob.shares is missing")
    require(sum(each.n_trees for each in forest.groups) == forest.n_trees, "tuning is wrong")
    require(all(0 < each.mtry <= len(forest.schema.names) for each in forest.groups), "bad mtry")
    return forest
