"""A forest with ranger's settings and importance: how it is measured, combined and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice
from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.importance import (
    ImpurityDecrease,
    LocalImportance,
    PermutationImportance,
)
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.fit import Execution, fit
from pyrandomforest.engine.forest import Accumulator, Forest, OutputOptions
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.storage import read_forest, write_forest
from pyrandomforest.rbase.random import Stream
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.importance import brier_increase


class Modes(NamedTuple):
    """The settings that shape ranger's results, and that a `Forest` does not hold."""

    n_rows: int = 1
    splitrule: str = ""
    importance: str = "none"
    scale_importance: bool = False
    factors: str = "ignore"
    replace: bool = True
    oob_error: bool = True
    node_stats: bool = False
    numeric_classes: bool = False
    """Whether the classes were given as numbers, and so are predicted as numbers."""
    weighted: bool = False
    """Whether the fit had `case_weights`."""
    given_bags: bool = False
    """Whether the fit had `inbag`. `OutOfBag` says so too, but small files leave that out."""


_SINCE_VERSION_3 = ("weighted", "given_bags")


@dataclass
class RangerForest(Forest):
    """A probability forest is one whose `params.class_shares` is set."""

    modes: Modes = field(default_factory=Modes)
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    """Finished results, by the names in `_figure_shapes`."""

    @property
    def treetype(self) -> str:
        if self.params.class_shares:
            return "Probability estimation"
        return "Classification" if self.n_classes else "Regression"


def _figure_shapes(forest: RangerForest) -> dict[str, tuple[int | None, ...]]:
    n_rows, n_columns, n_classes = forest.modes.n_rows, len(forest.schema.names), forest.n_classes
    kept = forest.get(KeptTrees)
    return {
        "importance": (n_columns,),
        "local_importance": (n_rows, n_columns),
        # The rest come from R's files, which lack the response that they are worked out from.
        "predictions": (n_rows, n_classes) if forest.params.class_shares else (n_rows,),
        "errors": (2,),
        "confusion": (n_classes, None),
        "inbag": (forest.n_trees, n_rows),
        "node_responses": (0 if kept is None else len(kept.trees.nodes),),
        "oob_responses": (n_rows, None),
    }


def write_ranger(forest: RangerForest, state: State) -> None:
    write_forest(forest, state)
    for name, value in forest.modes._asdict().items():
        state.put(f"ranger.{name}", value)
    for name, table in forest.figures.items():
        state.put(f"ranger.figures.{name}", table)


def read_ranger(state: State) -> RangerForest:
    usual = Modes._field_defaults
    names = [name for name in usual if f"ranger.{name}" in state or name not in _SINCE_VERSION_3]
    modes = Modes(**{name: state.value(f"ranger.{name}", type(usual[name])) for name in names})
    forest = RangerForest(**vars(read_forest(state)), modes=modes)
    n_rows = modes.n_rows if forest.training is None else len(forest.training)
    require(0 < modes.n_rows == n_rows < 2**31, "ranger.n_rows is out of range")
    oob = forest.get(OutOfBag)
    require(oob is None or oob.given_bags == modes.given_bags, "ranger.given_bags is inconsistent")
    require(forest.schema.response is not None, "the forest has no response")
    require(forest.n_classes or not forest.params.class_shares, "a regression has probabilities")
    is_numeric = all(not isinstance(label, str) for label in forest.schema.classes)
    require(is_numeric or not modes.numeric_classes, "the classes are not numbers")
    for name, shape in _figure_shapes(forest).items():
        if (key := f"ranger.figures.{name}") in state:
            forest.figures[name] = state.array(key, np.float64, *shape)
    if (counts := forest.figures.get("confusion")) is not None:
        require(counts.shape[1] - forest.n_classes in (0, 1), "confusion has the wrong shape")
    if forest.treetype == "Classification" and "predictions" in forest.figures:
        codes = forest.figures["predictions"]
        require(np.isin(codes, np.arange(-1, forest.n_classes)).all(), "a class is unknown")
    return forest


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
