"""missForest's method, on encoded rows: each column is predicted from the others by a forest."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import number
from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.messages import quietly
from pyrandomforest.data import Schema, TrainingSet, Variable
from pyrandomforest.data.columns.labels import match_labels
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.checks import is_constant
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.growers.params import MAX_DRAWS
from pyrandomforest.engine.refits import Refits
from pyrandomforest.engine.storage import without_rows
from pyrandomforest.model.forest import ForestModel


class Round(NamedTuple):
    """The outcome of one pass over the incomplete columns."""

    number: int
    x: Floats
    """The filled table, `(n_columns, n_rows)`."""
    forests: dict[int, Forest | None]
    """By column, in the order of the pass. None where there was nothing to learn."""
    errors: Floats
    """Each column's out-of-bag error, `(n_columns,)`, which is NaN for a complete one."""
    changes: Floats
    """How far the numbers moved, and the share of the labels that changed, `(2,)`."""


@dataclass(frozen=True)
class ColumnForests:
    """How to grow the forest of any column. Tables are `(n_columns, n_rows)`."""

    variables: tuple[Variable, ...]
    arguments: Sequence[Mapping[str, Any]]
    """For each column, the arguments of `randomForest`, and perhaps a `min_bucket`."""
    seed: int
    n_jobs: int

    def grow(self, x: Floats, column: int, rows: Longs, round_: int) -> tuple[Forest | None, float]:
        """Fit a column on these rows. Return the forest, if any, and its out-of-bag error."""
        target, others, y = self.variables[column], np.delete(x, column, axis=0), x[column]
        if is_constant(y[rows]) or is_constant(others[:, rows]).all():
            commonest = np.unique(y[rows], return_counts=True)[1].max() / len(rows)
            return None, float(1 - commonest if target.levels else np.var(y[rows]))
        response = Variable(target.name, "factor" if target.levels else "number", target.levels)
        schema = Schema(self.variables[:column] + self.variables[column + 1 :], response)
        table = TrainingSet.of(schema, others, y - bool(target.levels), pd.RangeIndex(len(y)))
        seed = np.random.SeedSequence([self.seed, round_, column]).generate_state(1, np.uint64)
        arguments = self.arguments[column]
        leaf_size = int(number("nodesize", arguments.get("min_bucket", 1), 0, MAX_DRAWS)) or 1
        refits = Refits(table, arguments, {"min_bucket": leaf_size})
        with quietly():
            forest = refits.fit(rows, random_state=int(seed[0]), n_jobs=self.n_jobs)
        return without_rows(forest), float(forest[OutOfBag].scores.errors[-1, 0])

    def refill(self, x: Floats, column: int, rows: Bools, forest: Forest | None) -> None:
        """Replace a column's values in these rows by its forest's predictions."""
        if forest is None:
            return
        others = np.ascontiguousarray(np.delete(x[:, rows], column, axis=0))
        predicted = ForestModel(None, forest).ensemble().predicted(others, self.n_jobs)
        if levels := self.variables[column].levels:
            predicted = np.add(match_labels(forest.schema.classes, levels), 1)[predicted]
        x[column, rows] = predicted

    def rounds(self, x: Floats, missing: Bools, order: Sequence[int]) -> Iterator[Round]:
        """Yield pass after pass, from a table whose missing cells have been roughly filled."""
        labelled = is_labelled(self.variables)
        for round_ in itertools.count(1):
            before, x = x, x.copy()
            forests, errors = {}, np.full(len(x), np.nan)
            for column in order:
                known = np.flatnonzero(~missing[column])
                forests[column], errors[column] = self.grow(x, column, known, round_)
                self.refill(x, column, missing[column], forests[column])
            # Exact sums keep the number of rounds the same on every processor.
            moved = math.fsum(np.square((x - before)[missing & ~labelled[:, None]]))
            size = math.fsum(np.square(x[~labelled]).ravel())
            relabelled = (x != before)[labelled]
            changes = [moved / (size or 1), relabelled.sum() / (relabelled.size or 1)]
            yield Round(round_, x, forests, errors, np.array(changes))


def is_labelled(variables: Sequence[Variable]) -> Bools:
    return np.array([bool(variable.levels) for variable in variables])


def _by_kind(labelled: Bools, nrmse: float, pfc: float) -> pd.Series:
    return pd.Series({"NRMSE": nrmse, "PFC": pfc})[[not labelled.all(), labelled.any()]]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else math.nan


def _normalised(mse: float, values: Floats) -> float:
    variance = float(np.var(values, ddof=1)) if values.size > 1 else 0.0
    return math.sqrt(mse / variance) if variance else math.nan if mse else 0.0


def estimated_error(errors: Floats, labelled: Bools, x: Floats, missing: Bools) -> pd.Series:
    """Pool the incomplete columns' out-of-bag errors, against the variance of their numbers."""
    incomplete = missing.any(axis=1)
    numbers, labels = incomplete & ~labelled, incomplete & labelled
    nrmse = _normalised(_mean(errors[numbers]), x[~missing & numbers[:, None]])
    return _by_kind(labelled, nrmse, _mean(errors[labels]))


def true_error(truth: Floats, labelled: Bools, x: Floats, missing: Bools) -> pd.Series:
    """Compare the filled cells with their true values."""
    numbers, labels = missing & ~labelled[:, None], missing & labelled[:, None]
    nrmse = _normalised(_mean(np.square((x - truth)[numbers])), truth[numbers])
    return _by_kind(labelled, nrmse, _mean((x != truth)[labels]))
