"""Predicting new rows, or returning the out-of-bag predictions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.resources import require_memory
from pyrandomforest.engine.accumulators.errors import OutOfBag, VoteTotals
from pyrandomforest.engine.accumulators.proximity import Proximity
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.engine.forest import Forest
from pyrandomforest.model.base import warn_of_unpredicted_rows
from pyrandomforest.model.ensemble import leaf_values
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.model.outcome import Outcome, Votes
from pyrandomforest.model.prediction import Prediction
from pyrandomforest.packages.randomforest.fields import tree_numbers
from pyrandomforest.trees.proximity import count_shared_leaves, require_proximity_memory
from pyrandomforest.trees.routing import NO_LEAF
from pyrandomforest.trees.totals import NO_CLASS, first_winners


class Request(NamedTuple):
    """The checked arguments of `predict`."""

    by_class: bool
    """Whether to give a table of votes, which has their shares if `shares` is set."""
    shares: bool
    predict_all: bool
    proximity: bool
    nodes: bool
    cutoff: Floats | None
    n_jobs: int


def _vote_table(outcome: Outcome, votes: Ints, index: pd.Index, request: Request) -> pd.DataFrame:
    if request.shares:
        return outcome.as_table(outcome.probabilities(votes), index)
    voted = votes.any(axis=1, keepdims=True)
    counts = votes.astype(np.int64) if voted.all() else np.where(voted, votes, np.nan)
    return outcome.as_table(counts, index)


def _aggregate(outcome: Outcome, totals: np.ndarray, index: pd.Index, request: Request) -> Any:
    if request.cutoff is not None and isinstance(outcome, Votes):
        outcome = replace(outcome, cutoff=request.cutoff)
    predicted = outcome.predicted(totals)  # R draws whatever the type.
    if request.by_class:
        return _vote_table(outcome, totals, index, request)
    return outcome.as_series(predicted, index, "predicted")


def _individual(forest: Forest, leaves: Ints, index: pd.Index) -> pd.DataFrame:
    table: np.ndarray = leaf_values(kept_trees(forest), leaves)
    if forest.task.classifies:
        labels = np.array([*forest.schema.classes, None], dtype=object)
        table = labels[np.nan_to_num(table, nan=NO_CLASS).astype(int)]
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


def predict_rows(model: ForestModel, newdata: Any, request: Request) -> Any:
    forest, ensemble = model.forest, model.ensemble()
    outcome, (x, index) = ensemble.outcome, forest.schema.encode(newdata, compact=True)
    warn_of_unpredicted_rows(forest.schema, x, index, "newdata")
    if not (request.predict_all or request.nodes or request.proximity):
        return _aggregate(outcome, ensemble.totals(x, request.n_jobs), index, request)
    if request.proximity:
        require_proximity_memory(len(index), len(index), forest.n_trees)
    require_memory(
        (32 if request.predict_all else 12) * len(index) * forest.n_trees,
        f"A table of {len(index):,} rows by {forest.n_trees:,} trees",
        "Predict fewer rows at a time.",
    )
    leaves, sums = ensemble.leaves(x, request.n_jobs), outcome.zero_totals(len(index))
    outcome.add(ensemble.trees, leaves, sums)
    return Prediction(
        _aggregate(outcome, ensemble.combine(sums), index, request),
        individual=_individual(forest, leaves, index) if request.predict_all else None,
        nodes=_nodes(leaves, index) if request.nodes else None,
        proximity=_proximity(leaves, request.n_jobs) if request.proximity else None,
    )


def predict_out_of_bag(model: ForestModel, request: Request) -> Any:
    forest = model.forest
    if request.predict_all or request.nodes:
        raise ValueError("predict_all and nodes need newdata: the rows to send down every tree.")
    if forest.training is None:
        raise ValueError(
            "This forest has no out-of-bag predictions, as after saving with keep_rows=False or "
            "combining forests that grew on different rows. Pass newdata."
        )
    scores, index = forest[OutOfBag].scores, forest.training.index
    values = scores.predictions(forest.bias_correction)
    if isinstance(scores, VoteTotals) and request.by_class:
        result = _vote_table(model.outcome, scores.votes, index, request)
    else:
        if isinstance(scores, VoteTotals) and request.cutoff is not None:
            values = first_winners(scores.votes, request.cutoff)
        result = model.outcome.as_series(values, index, "predicted")
    if forest.training.na_exclude_index is not None:
        labels, kept = forest.training.na_exclude_index
        result = result.set_axis(kept).reindex(range(len(labels))).set_axis(labels)
    if not request.proximity:
        return result
    if Proximity not in forest.results:
        raise ValueError("Proximities need newdata, or a forest fitted with proximity=True.")
    return Prediction(result, proximity=forest[Proximity].table)
