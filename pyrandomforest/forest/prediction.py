"""Predicting new rows, or returning the out-of-bag predictions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.fields import RList
from pyrandomforest._util.memory import require_memory
from pyrandomforest._util.messages import warn
from pyrandomforest.data import Schema
from pyrandomforest.data.columns.missing import count_listing
from pyrandomforest.forest.accumulators.errors import OutOfBag
from pyrandomforest.forest.accumulators.proximity import Proximity
from pyrandomforest.forest.accumulators.scores import Means
from pyrandomforest.forest.accumulators.shares import probabilities
from pyrandomforest.forest.accumulators.trees import kept_trees
from pyrandomforest.forest.base import R_STREAM, Forest
from pyrandomforest.forest.results import class_series, tree_numbers
from pyrandomforest.growers.base import Task
from pyrandomforest.rbase.random import is_seeded, working_copy
from pyrandomforest.trees.proximity import count_shared_leaves, require_proximity_memory
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.scoring import add_predictions, all_leaves, total_predictions, zero_totals
from pyrandomforest.trees.votes import NO_CLASS, first_winners

_may_draw = ContextVar("may_draw", default=True)
_warns_of_missing = ContextVar("warns_of_missing", default=True)


@contextmanager
def _switched_off(setting: ContextVar[bool]) -> Iterator[None]:
    before = setting.set(False)
    try:
        yield
    finally:
        setting.reset(before)


def without_draws() -> AbstractContextManager[None]:
    """Make this thread's predictions settle ties as they do without `set_seed`."""
    return _switched_off(_may_draw)


def expecting_missing_rows() -> AbstractContextManager[None]:
    """Let this thread's rows go without a prediction, and without a warning of it."""
    return _switched_off(_warns_of_missing)


def draws_ties() -> bool:
    """Say whether a prediction should settle its ties by R's draws."""
    return is_seeded() and _may_draw.get()


@dataclass(frozen=True)
class Prediction(RList):
    """What `predict` returns when asked for more than the predictions."""

    predicted: pd.Series | pd.DataFrame
    """What a plain call returns. R also calls it `aggregate` and `pred`."""
    individual: pd.DataFrame | None = None
    """Each tree's prediction: rows by trees."""
    nodes: pd.DataFrame | None = None
    """Each row's leaf in each tree, numbered as by `getTree`."""
    proximity: Floats | None = None
    """How often each pair of rows falls in the same leaf."""

    def __repr__(self) -> str:
        present = (name for name, value in vars(self).items() if value is not None)
        return f"<prediction of {len(self.predicted):,} rows, in .{' and .'.join(present)}>"

    @property
    def aggregate(self) -> pd.Series | pd.DataFrame:
        """Another name for `predicted`."""
        return self.predicted

    @property
    def pred(self) -> pd.Series | pd.DataFrame:
        """Another name for `predicted`."""
        return self.predicted


@dataclass(frozen=True)
class Request:
    """The checked arguments of `predict`."""

    type: str = "response"
    norm_votes: bool = True
    predict_all: bool = False
    proximity: bool = False
    nodes: bool = False
    cutoff: Floats | None = None
    n_jobs: int = 1


def mean_predictions(forest: Forest, sums: Floats) -> Floats:
    """Turn the sums of a regression's trees into its predictions."""
    values, center = sums / forest.n_trees, forest.options.center
    if (line := forest.bias_correction) is not None:
        values = center + line[0] + line[1] * (values - center)
    return values


def _zero_totals(forest: Forest, n_rows: int) -> np.ndarray:
    what = f"The votes of {n_rows:,} rows for {forest.n_classes:,} classes"
    require_memory(12 * n_rows * forest.n_classes, what, "Predict fewer rows at a time.")
    return zero_totals(n_rows, forest.n_classes)


def predicted_totals(forest: Forest, x: Floats, n_jobs: int) -> np.ndarray:
    """Return the trees' sums, `(n_rows,)`, or votes, `(n_rows, n_classes)`, for encoded rows."""
    trees, totals = kept_trees(forest), _zero_totals(forest, x.shape[1])
    return total_predictions(trees, x, forest.schema.n_levels, totals, n_jobs)


def predicted_probabilities(forest: Forest, x: Floats, n_jobs: int) -> Floats:
    """Return the mean of the leaves' class shares, `(n_rows, n_classes)`, for encoded rows."""
    trees, sums = kept_trees(forest), _zero_totals(forest, x.shape[1]).astype(np.float64)
    return probabilities(total_predictions(trees, x, forest.schema.n_levels, sums, n_jobs))


def warn_of_unpredicted_rows(schema: Schema, x: Floats, index: pd.Index, argument: str) -> None:
    """Warn if encoded rows have missing values that the model has no way to handle."""
    if schema.learns_missing or not _warns_of_missing.get() or not np.isnan(x.max(initial=0)):
        return
    missing = np.isnan(x)
    columns = count_listing(dict(zip(schema.names, missing, strict=True)), index)
    warn(
        f"{missing.any(axis=0).sum():,} of {len(index):,} rows of {argument} get no prediction, "
        f"for missing values in {columns}. To predict such rows, fit with na_action=na_learn or "
        "na_action=na_roughfix."
    )


def drawn_winners(forest: Forest, votes: Ints, cutoff: Floats) -> Ints | None:
    """Make the draws of R's `predict`, if the forest follows R. Later ones carry on from there."""
    if forest.engine != R_STREAM or not draws_ties():
        return None
    from pyrandomforest.growers.r_stream import draw_winners

    with working_copy() as source:
        return draw_winners(source, votes, cutoff)


def _vote_table(forest: Forest, votes: Ints, index: pd.Index, request: Request) -> pd.DataFrame:
    totals = votes.sum(axis=1, keepdims=True)
    table: np.ndarray = votes.astype(np.int64)
    if request.type == "prob" or request.norm_votes:
        table = votes / np.where(totals > 0, totals, np.nan)
    elif not totals.all():
        table = np.where(totals > 0, votes, np.nan)
    return pd.DataFrame(table, index, list(forest.schema.classes), copy=False)


def _aggregate(forest: Forest, totals: np.ndarray, index: pd.Index, request: Request) -> Any:
    if forest.task == Task.REGRESSION:
        return pd.Series(mean_predictions(forest, totals), index, name="predicted", copy=False)
    votes = totals
    cutoff = forest.options.cutoff if request.cutoff is None else request.cutoff
    winners = drawn_winners(forest, votes, cutoff)  # R draws whatever the type.
    if request.type != "response":
        return _vote_table(forest, votes, index, request)
    if winners is None:
        winners = first_winners(votes, cutoff)
    return class_series(forest.schema, winners, index, "predicted")


def _individual(forest: Forest, leaves: Ints, index: pd.Index) -> pd.DataFrame:
    trees = kept_trees(forest)
    values, missing = trees.value[trees.starts[:-1, None] + leaves], leaves == NO_LEAF
    if forest.task.classifies:
        labels = np.array([*forest.schema.classes, None], dtype=object)
        table = labels[np.where(missing, NO_CLASS, values.astype(int))]
    else:
        table = np.where(missing, np.nan, values)
    return pd.DataFrame(table.T, index, tree_numbers(forest.n_trees), dtype=table.dtype)


def _nodes(leaves: Ints, index: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(leaves.T + 1, index, tree_numbers(len(leaves)))
    return table.astype("Int32").mask(leaves.T == NO_LEAF) if NO_LEAF in leaves[0] else table


def _proximity(leaves: Ints, n_jobs: int) -> Floats:
    table = np.zeros((leaves.shape[1], leaves.shape[1]))
    count_shared_leaves(leaves, table, n_jobs)
    table /= len(leaves)
    incomplete = leaves[0] == NO_LEAF
    table[incomplete] = table[:, incomplete] = np.nan
    return table


def predict_rows(forest: Forest, newdata: Any, request: Request) -> Any:
    kept_trees(forest)
    x, index = forest.schema.encode(newdata)
    return predict_encoded(forest, x, index, request)


def predict_encoded(forest: Forest, x: Floats, index: pd.Index, request: Request) -> Any:
    trees = kept_trees(forest)
    warn_of_unpredicted_rows(forest.schema, x, index, "newdata")
    if not (request.predict_all or request.nodes or request.proximity):
        return _aggregate(forest, predicted_totals(forest, x, request.n_jobs), index, request)
    if request.proximity:
        require_proximity_memory(len(index), len(index), forest.n_trees)
    require_memory(
        (32 if request.predict_all else 12) * len(index) * forest.n_trees,
        f"A table of {len(index):,} rows by {forest.n_trees:,} trees",
        "Predict fewer rows at a time.",
    )
    leaves = all_leaves(trees, x, forest.schema.n_levels, request.n_jobs)
    add_predictions(trees, leaves, totals := _zero_totals(forest, len(index)))
    return Prediction(
        _aggregate(forest, totals, index, request),
        individual=_individual(forest, leaves, index) if request.predict_all else None,
        nodes=_nodes(leaves, index) if request.nodes else None,
        proximity=_proximity(leaves, request.n_jobs) if request.proximity else None,
    )


def predict_out_of_bag(forest: Forest, request: Request) -> Any:
    if request.predict_all or request.nodes:
        raise ValueError("predict_all and nodes need newdata: the rows to send down every tree.")
    if forest.training is None:
        raise ValueError(
            "This forest has no out-of-bag predictions, as after saving with keep_rows=False or "
            "combining forests that grew on different rows. Pass newdata."
        )
    scores, index = forest[OutOfBag].scores, forest.training.index
    if isinstance(scores, Means):
        result = pd.Series(scores.predictions(forest.bias_correction), index, name="predicted")
    elif request.type != "response":
        result = _vote_table(forest, scores.votes, index, request)
    else:
        cutoff = request.cutoff
        winners = scores.winners if cutoff is None else first_winners(scores.votes, cutoff)
        result = class_series(forest.schema, winners, index, "predicted")
    if forest.training.na_exclude_index is not None:
        labels, kept = forest.training.na_exclude_index
        result = result.set_axis(kept).reindex(range(len(labels))).set_axis(labels)
    if not request.proximity:
        return result
    if Proximity not in forest.results:
        raise ValueError("Proximities need newdata, or a forest fitted with proximity=True.")
    return Prediction(result, proximity=forest[Proximity].table)
