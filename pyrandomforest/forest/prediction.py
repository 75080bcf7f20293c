"""Predicting new rows, or returning the out-of-bag predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.fields import RList
from pyrandomforest.forest.fitted import R_STREAM, Fitted
from pyrandomforest.forest.results import class_series, tree_numbers
from pyrandomforest.forest.scores import Means, Votes
from pyrandomforest.memory import require_memory
from pyrandomforest.random import is_seeded, working_copy
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.proximity import count_shared_leaves, require_proximity_memory
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.scoring import all_leaves, total_predictions
from pyrandomforest.trees.votes import NO_CLASS, first_winners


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

    @property
    def aggregate(self) -> pd.Series | pd.DataFrame:
        return self.predicted

    @property
    def pred(self) -> pd.Series | pd.DataFrame:
        return self.predicted


@dataclass(frozen=True)
class Request:
    """The checked arguments of `predict`."""

    type: str
    norm_votes: bool
    predict_all: bool
    proximity: bool
    nodes: bool
    cutoff: Floats | None
    n_jobs: int


def kept_trees(fitted: Fitted) -> Trees:
    if fitted.trees is None:
        raise ValueError(
            "This forest did not keep its trees, which is the default with xtest or without a "
            "response. Fit it with keep_forest=True."
        )
    return fitted.trees


def predicted_values(fitted: Fitted, x: Floats, n_jobs: int) -> Floats:
    """Return a regression's predictions for encoded rows."""
    sums = total_predictions(kept_trees(fitted), x, fitted.schema.level_counts, 0, n_jobs)
    return mean_predictions(fitted, sums)


def mean_predictions(fitted: Fitted, sums: Floats) -> Floats:
    """Turn the sums of a regression's trees into its predictions."""
    values = sums / fitted.ntree
    if fitted.line is not None:
        values = fitted.center + fitted.line[0] + fitted.line[1] * (values - fitted.center)
    return values


def predicted_votes(fitted: Fitted, x: Floats, n_jobs: int) -> Ints:
    """Return a classifier's votes for encoded rows; none for a row with a missing value."""
    trees, levels = kept_trees(fitted), fitted.schema.level_counts
    require_memory(
        12 * x.shape[1] * fitted.classes,
        f"The votes of {x.shape[1]:,} rows for {fitted.classes:,} classes",
        "Predict fewer rows at a time.",
    )
    return total_predictions(trees, x, levels, fitted.classes, n_jobs)


def drawn_winners(fitted: Fitted, votes: Ints, cutoff: Floats) -> Ints | None:
    """Make the draws of R's `predict`, if the forest follows R. Later ones carry on from there."""
    if fitted.engine != R_STREAM or not is_seeded():
        return None
    from pyrandomforest.growers.r_stream import draw_winners

    with working_copy() as source:
        return draw_winners(source, votes, cutoff)


def _vote_table(fitted: Fitted, votes: Ints, index: pd.Index, request: Request) -> pd.DataFrame:
    totals = votes.sum(axis=1, keepdims=True)
    table: np.ndarray = votes.astype(np.int64)
    if request.type == "prob" or request.norm_votes:
        table = votes / np.where(totals > 0, totals, np.nan)
    elif not totals.all():
        table = np.where(totals > 0, votes, np.nan)
    return pd.DataFrame(table, index, list(fitted.schema.classes), copy=False)


def _aggregate(fitted: Fitted, x: Floats, index: pd.Index, request: Request) -> Any:
    if not fitted.classes:
        values = predicted_values(fitted, x, request.n_jobs)
        return pd.Series(values, index, name="predicted", copy=False)
    votes = predicted_votes(fitted, x, request.n_jobs)
    cutoff = fitted.cutoff if request.cutoff is None else request.cutoff
    winners = drawn_winners(fitted, votes, cutoff)  # R draws whatever the type.
    if request.type != "response":
        return _vote_table(fitted, votes, index, request)
    if winners is None:
        winners = first_winners(votes, cutoff)
    return class_series(fitted.schema, winners, index, "predicted")


def _individual(fitted: Fitted, leaves: Ints, index: pd.Index) -> pd.DataFrame:
    trees = kept_trees(fitted)
    values, missing = trees.value[trees.starts[:-1, None] + leaves], leaves == NO_LEAF
    if fitted.classes:
        labels = np.array([*fitted.schema.classes, None], dtype=object)
        table = labels[np.where(missing, NO_CLASS, values.astype(int))]
    else:
        table = np.where(missing, np.nan, values)
    return pd.DataFrame(table.T, index, tree_numbers(fitted.ntree), dtype=table.dtype)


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


def predict_rows(fitted: Fitted, newdata: Any, request: Request) -> Any:
    trees = kept_trees(fitted)
    x, index = fitted.schema.encode(newdata)
    if not (request.predict_all or request.nodes or request.proximity):
        return _aggregate(fitted, x, index, request)
    if request.proximity:
        require_proximity_memory(len(index), len(index), fitted.ntree)
    require_memory(
        (32 if request.predict_all else 12) * len(index) * fitted.ntree,
        f"A table of {len(index):,} rows by {fitted.ntree:,} trees",
        "Predict fewer rows at a time.",
    )
    leaves = all_leaves(trees, x, fitted.schema.level_counts, request.n_jobs)
    return Prediction(
        _aggregate(fitted, x, index, request),
        individual=_individual(fitted, leaves, index) if request.predict_all else None,
        nodes=_nodes(leaves, index) if request.nodes else None,
        proximity=_proximity(leaves, request.n_jobs) if request.proximity else None,
    )


def predict_out_of_bag(fitted: Fitted, request: Request) -> Any:
    scores = fitted.oob
    if request.predict_all or request.nodes:
        raise ValueError("predict_all and nodes need newdata: the rows to send down every tree.")
    if scores is None:
        raise ValueError(
            "This forest has no out-of-bag predictions, as after combining forests that grew on "
            "different rows. Pass newdata."
        )
    index = scores.rows.index
    if isinstance(scores, Means):
        result = pd.Series(scores.predictions(fitted.line), index, name="predicted")
    elif isinstance(scores, Votes) and request.type != "response":
        result = _vote_table(fitted, scores.votes, index, request)
    elif isinstance(scores, Votes):
        cutoff = request.cutoff
        winners = scores.winners if cutoff is None else first_winners(scores.votes, cutoff)
        result = class_series(fitted.schema, winners, index, "predicted")
    if fitted.padding is not None:
        labels, kept = fitted.padding
        result = result.set_axis(kept).reindex(range(len(labels))).set_axis(labels)
    if not request.proximity:
        return result
    if fitted.proximity is None:
        raise ValueError("Proximities need newdata, or a forest fitted with proximity=True.")
    return Prediction(result, proximity=fitted.proximity)
