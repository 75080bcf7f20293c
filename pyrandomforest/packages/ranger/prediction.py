"""What ranger's `predict` returns for each of its types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data.compact import take_rows
from pyrandomforest.engine.accumulators.leaves import TrainingLeaves
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.fit import Execution
from pyrandomforest.engine.forest import RANGER
from pyrandomforest.engine.quantiles import oob_quantiles, predicted_quantiles, row_blocks
from pyrandomforest.model.base import Importance
from pyrandomforest.model.ensemble import Ensemble, leaf_values
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.model.outcome import Outcome, Shares
from pyrandomforest.packages.randomforest.fields import tree_numbers
from pyrandomforest.packages.ranger.curves import curve_table, empty_curves, hazard_curves
from pyrandomforest.packages.ranger.digits import with_ties_drawn
from pyrandomforest.packages.ranger.fitted import RangerForest
from pyrandomforest.rbase.arithmetic import r_quantiles
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.trees.format import take
from pyrandomforest.trees.hazards import mean_hazards


def printout(title: str, entries: list[tuple[str, object]]) -> str:
    return "\n".join([title, *(f"{label + ':':<33} {value} " for label, value in entries)])


@record
class RangerPrediction(RList):
    """The result of `predict`. `se` is None unless it was asked for."""

    predictions: Any
    """The predictions, as a Series or DataFrame on the data's index. None for survival curves."""
    num_trees: int
    """The number of trees that were used."""
    num_independent_variables: int
    """The number of predictors."""
    num_samples: int
    """The number of rows that were predicted."""
    treetype: str
    """The kind of forest, as in `Ranger.treetype`."""
    se: pd.Series | pd.DataFrame | None = None
    """With `type="se"`, the standard error of each prediction."""
    unique_death_times: Floats | None = None
    """In survival, the time points."""
    chf: Any = None
    """In survival, the cumulative hazards: rows by time points, and with `predict_all` by trees."""
    survival: Any = None
    """The chances of surviving beyond each time point, in the same shape."""

    def __repr__(self) -> str:
        entries: list[tuple[str, object]] = [
            ("Type", self.treetype),
            ("Sample size", self.num_samples),
            ("Number of independent variables", self.num_independent_variables),
        ]
        if self.unique_death_times is not None:
            entries.append(("Number of unique death times", len(self.unique_death_times)))
        return printout("Ranger prediction\n", entries)


@dataclass(frozen=True)
class MeanShares(Shares):
    """Class shares that are divided as ranger divides them: by the trees, and not by their sum."""

    n_trees: int = field(kw_only=True)

    def probabilities(self, totals: np.ndarray) -> Floats:
        return totals / np.where(totals.any(axis=1, keepdims=True), self.n_trees, np.nan)


class RangerModel(ForestModel):
    """A ranger forest as a `Model`."""

    forest: RangerForest
    splits_between_levels = False  # Its schema may order a factor that the user did not.
    follows_leaves = True

    @property
    def outcome(self) -> Outcome:
        forest = self.forest
        if forest.engine == RANGER and forest.params.class_shares:
            return MeanShares(self.response, forest.options.cutoff, n_trees=forest.n_trees)
        return super().outcome

    def ensemble(self) -> Ensemble:
        require_trees(self.forest)
        return super().ensemble()

    def importance(self) -> Importance | None:
        if (values := self.fit.variable_importance) is None:
            return None
        return Importance(values, is_impurity=self.forest.modes.importance == "impurity")

    def chunk_options(self, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("type") == "se" and options.get("se_method") != "jack":
            raise ValueError(
                'For standard errors of a map or Dask frame, give se_method="jack". With '
                '"infjack", the figure for a row would depend on the other rows in its piece.'
            )
        return options

    def predict_chunk(self, rows: pd.DataFrame, options: dict[str, Any]) -> Any:
        result = self.predict(rows, **options)
        if not isinstance(result, RangerPrediction):
            return result
        if result.se is None:
            return result.survival if result.predictions is None else result.predictions
        return pd.DataFrame({"predictions": result.predictions, "se": result.se})

    def snapshot(self, options: dict[str, Any]) -> Any:
        needs_rows = options.get("type") in ("quantiles", "se")
        return self.fit if needs_rows else self.fit._without_rows()


def require_trees(forest: RangerForest) -> None:
    if KeptTrees not in forest.results:
        raise ValueError("This forest did not keep its trees. Fit it with write_forest=True.")


def first_trees(forest: RangerForest, n_trees: int) -> RangerForest:
    """Return a view of the forest that predicts with only its first trees."""
    if n_trees == forest.n_trees:
        return forest
    results = forest.results | {KeptTrees: KeptTrees(take(forest[KeptTrees].trees, 0, n_trees))}
    if kept := forest.get(TrainingLeaves):
        results[TrainingLeaves] = TrainingLeaves(kept.leaves[:n_trees], kept.weights)
    return replace(forest, n_trees=n_trees, results=results)


def labelled(forest: RangerForest, values: np.ndarray, index: pd.Index) -> Any:
    """Label numbers, classes from 0 (-1 for none), or a table with a column for each class."""
    outcome = RangerModel(None, forest).outcome
    if values.ndim == 2:
        return outcome.as_table(values.copy(), index)
    if forest.modes.numeric_classes:
        return pd.Series(_as_numbers(outcome.classes, values), index, name="predictions")
    return outcome.as_series(values.copy(), index, "predictions")


def _as_numbers(numbers: Sequence[Any], codes: np.ndarray) -> Floats:
    """Return the number that stands for each class from 0, and NaN for -1 or NaN."""
    return np.array([*numbers, np.nan], float)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _ensemble(forest: RangerForest) -> Ensemble:
    return RangerModel(None, forest).ensemble()


def responses(forest: RangerForest, x: Floats, execution: Execution) -> np.ndarray:
    """Return the means, the classes from 0, or the probabilities of encoded rows."""
    ensemble, n_jobs = _ensemble(forest), execution.n_jobs
    if forest.params.class_shares:
        return ensemble.probabilities(x, n_jobs)
    predicted = ensemble.outcome.predicted(totals := ensemble.totals(x, n_jobs))
    return with_ties_drawn(forest, x, totals, predicted, execution)


def by_tree(forest: RangerForest, x: Floats, index: pd.Index, nodes: bool, n_jobs: int) -> Any:
    """Return each tree's leaves or predictions."""
    n_tables = forest.n_classes if forest.params.class_shares and not nodes else 0
    size = (12 if nodes else 40 + 16 * n_tables) * len(index) * forest.n_trees
    what = f"A table of {len(index):,} rows by {forest.n_trees:,} trees"
    require_memory(size, what, "Predict fewer rows at a time.")
    trees, leaves = forest[KeptTrees].trees, _ensemble(forest).leaves(x, n_jobs)
    if n_tables:
        return np.stack([leaf_values(trees, leaves, label).T for label in range(n_tables)], axis=1)
    table: np.ndarray = leaves if nodes else leaf_values(trees, leaves)
    if forest.n_classes and not nodes:
        table = _as_numbers(forest.class_numbers, table)
    return pd.DataFrame(table.T, index, tree_numbers(forest.n_trees), copy=False)


def hazards(forest: RangerForest, x: Floats, index: pd.Index, each_tree: bool, n_jobs: int) -> Any:
    """Return the forest's cumulative hazards as a table, or each tree's as an array."""
    if not each_tree:
        return curve_table(forest, hazard_curves(forest, x, n_jobs), index)
    n_points, trees = len(forest.params.time_points), forest[KeptTrees].trees
    curves = empty_curves(len(index) * forest.n_trees, n_points)
    curves = curves.reshape(len(index), n_points, forest.n_trees)
    for tree, leaves in enumerate(_ensemble(forest).leaves(x, n_jobs)):
        curves[:, :, tree] = mean_hazards(take(trees, tree, tree + 1), leaves[None], n_points, True)
    return curves


def _sampled_responses(forest: RangerForest, x: Floats, n_jobs: int) -> Floats:
    """Return the one kept response of each row's leaf in each tree, `(n_rows, n_trees)`."""
    nodes = forest[KeptTrees].trees.starts[:-1, None] + _ensemble(forest).leaves(x, n_jobs)
    return forest.figures["node_responses"][nodes].T


def quantile_table(
    forest: RangerForest,
    x: Floats | None,
    index: pd.Index,
    probabilities: Floats,
    what: Callable[[Floats], Any] | None,
    n_jobs: int,
) -> pd.DataFrame:
    """Return the quantiles of encoded rows, or out of bag, or what `what` makes of each row."""

    def summarise(table: Floats) -> list[Any]:
        return list(map(what, table) if what else r_quantiles(table, probabilities))

    if x is not None and "node_responses" in forest.figures:
        blocks = (take_rows(x, b) for b in row_blocks(len(index), forest.n_trees))
        rows: Any = [
            row for own in blocks for row in summarise(_sampled_responses(forest, own, n_jobs))
        ]
    elif TrainingLeaves in forest.results:
        # ranger gives `what` one response from each tree, so it gets as many, evenly spread.
        wanted = (np.arange(forest.n_trees) + 0.5) / forest.n_trees if what else probabilities
        if x is None:
            table = oob_quantiles(forest, wanted, n_jobs)
        else:
            table = predicted_quantiles(forest, x, wanted, n_jobs)
        rows = list(map(what, table)) if what else table
    elif x is None and "oob_responses" in forest.figures:
        rows = summarise(forest.figures["oob_responses"].copy())
    else:
        also = " and keep_inbag=True" * ("node_responses" in forest.figures)
        raise ValueError(
            f"Quantiles need a regression that was fitted with quantreg=True{also}, and not saved "
            "with keep_rows=False. Out of bag, combined forests must share rows and weights."
        )
    names = None if what else [f"quantile= {format_number(each, 15)}" for each in probabilities]
    return pd.DataFrame(rows, columns=names).set_axis(index)
