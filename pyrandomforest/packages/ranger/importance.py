"""ranger's importance measures, where they are not randomForest's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice
from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.accumulators.importance import (
    ImpurityDecrease,
    LocalImportance,
    PermutationImportance,
)
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.fit import Execution, fit
from pyrandomforest.engine.forest import Accumulator, Forest, OutputOptions
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.rbase.random import Stream
from pyrandomforest.storage.state import State
from pyrandomforest.trees.importance import brier_increase


def subjects_of(inbag: Ints | None, n_rows: int) -> Longs:
    """Number each row's subject from 0. Every bag draws the rows of one subject equally often."""
    if inbag is None:
        return np.arange(n_rows)
    return pd.factorize(np.array([counts.tobytes() for counts in inbag.T], object))[0]


def shuffled_rows(subjects: Longs, source: Stream) -> Longs:
    """Return the row that lends its values to each row, `(n_rows,)`.

    A subject borrows from one random subject whose size is in the same power-of-two band: 1, 2 to
    3, 4 to 7 and so on. It takes that one's rows in a random order, and starts again if they run
    out.
    """
    sizes, rows = np.bincount(subjects), source.sample(len(subjects))
    if len(sizes) == len(subjects):
        return rows
    bands, order = np.frexp(sizes)[1], source.sample(len(sizes))
    # Within each band, pair the subjects in their own order with those in the random order.
    lenders = np.empty_like(order)
    lenders[np.argsort(bands, kind="stable")] = order[np.argsort(bands[order], kind="stable")]
    # Group the shuffled rows by subject, and find where each subject starts.
    rows, starts = rows[np.argsort(subjects[rows], kind="stable")], np.cumsum(sizes) - sizes
    # A subject's first row borrows from its lender's first, and so on.
    places = np.argsort(np.argsort(subjects, kind="stable")) - starts[subjects]
    return rows[starts[lenders[subjects]] + places % sizes[lenders[subjects]]]


def read_mode(importance: object) -> str:
    modes = ["none", "impurity", "impurity_corrected", "impurity_unbiased", "permutation"]
    mode = choice("importance", "none" if importance is None else importance, modes)
    return mode.replace("unbiased", "corrected")  # ranger's other name for it.


@dataclass
class BrierImportance(Accumulator):
    """What permuting each column adds to the trees' Brier scores. A vote's score is its error.

    It lasts only as long as the fit, after which `permutation_figures` takes its results.
    """

    overall: PermutationImportance
    local: Floats
    """What the permutations cost each row in all, `(n_columns, n_rows)`."""

    @classmethod
    def start(cls, forest: Forest) -> Self:
        shape = len(forest.schema.names), 1
        overall = PermutationImportance(np.zeros(shape), np.zeros(shape), 1.0)
        return cls(overall, np.zeros(forest.rows.x.shape))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        task.n_permutations, task.keep_permuted_leaves = 1, True

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        assert batch.permuted is not None
        rows = batch.oob_mask, batch.leaves, batch.permuted
        figures = brier_increase(batch.trees, forest.rows.targets, *rows, self.local)
        self.overall.add(forest, replace(batch, importance=figures), block)

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> None:
        """No finished forest has one."""

    def write(self, state: State) -> None:
        """No finished forest has one."""

    @classmethod
    def read(cls, state: State, forest: Forest) -> None:
        """No finished forest has one."""


def permutation_results(
    classifies: bool, probability: bool, local: bool
) -> list[type[Accumulator]]:
    """Return the accumulators that `permutation_figures` needs."""
    # randomForest's figure for a row counts a move between two wrong classes, and ranger's not.
    if probability or (classifies and local):
        return [BrierImportance]
    return [PermutationImportance, LocalImportance] if local else [PermutationImportance]


def permutation_figures(forest: Forest, scale: bool, local: bool) -> dict[str, Floats]:
    """Take the permutation results out of a new forest, and return them as ranger states them."""
    if brier := forest.get(BrierImportance):
        overall, by_row = brier.overall, brier.local
    else:
        overall = forest[PermutationImportance]
        by_row = forest[LocalImportance].totals if local else np.empty(0)
    for kind in (BrierImportance, LocalImportance):
        forest.results.pop(kind, None)
    means = overall.mean()[:, -1]
    if scale:
        errors = overall.standard_error()[:, -1]
        means = means / np.where(errors > 0, errors, 1)
    by_rows = {"local_importance": np.ascontiguousarray(by_row.T) / forest.n_trees} if local else {}
    return {"importance": means} | by_rows


def corrected_impurity(
    rows: TrainingSet,
    params: TreeParams,
    options: OutputOptions,
    n_trees: int,
    execution: Execution,
) -> Floats:
    """Return each column's impurity decrease less that of a permuted copy (Nembrini et al., 2018).

    The copies compete in a forest of their own, so that the one that predicts never splits on
    them. Under bags of whole subjects a copy is shuffled by subject, or it would be a weaker rival.
    """
    width, seed = len(rows.x), execution.seed or 0
    order = shuffled_rows(subjects_of(rows.inbag, len(rows)), Stream(seed % 2**31))
    schema = replace(rows.schema, predictors=rows.schema.predictors * 2)
    doubled = replace(rows, schema=schema, x=np.vstack([rows.x, rows.x.take(order, axis=1)]))
    params = params._replace(
        class_shares=False,
        column_weights=np.tile(params.column_weights, 2),
        always_split=np.concatenate([params.always_split, params.always_split + width]),
    )
    forest = fit(doubled, params, options, [], n_trees, execution)
    totals = forest[ImpurityDecrease].totals
    return (totals[:width] - totals[width:]) / n_trees
