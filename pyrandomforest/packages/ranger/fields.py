"""ranger's result fields, made from a forest's totals."""

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Ints
from pyrandomforest._util.fields import RList, cached_field, record
from pyrandomforest.data import Label
from pyrandomforest.engine.accumulators.errors import OutOfBag, OutOfBagShares, probabilities
from pyrandomforest.engine.accumulators.scores import Means, Votes
from pyrandomforest.engine.accumulators.trees import InBag, KeptTrees
from pyrandomforest.engine.growers.params import NO_LIMIT
from pyrandomforest.packages.randomforest.fields import ScoreFields
from pyrandomforest.packages.ranger.fitted import RangerForest
from pyrandomforest.packages.ranger.prediction import labelled
from pyrandomforest.storage.state import Holder


@record
class RangerForestSummary(RList):
    """What `fit.forest` says of the kept trees. `treeInfo` gives their nodes."""

    num_trees: int
    """The number of trees."""
    treetype: str
    """The kind of forest, as in `Ranger.treetype`."""
    independent_variable_names: list[Label]
    """The predictors' names."""
    is_ordered: list[bool]
    """Whether each predictor is split by its order, and not into sets of levels."""
    covariate_levels: dict[Label, list[Label] | None]
    """Each predictor's levels, or None if it has none."""
    levels: list[Label] | None
    """The labels of the classes, or None in regression."""


class RangerFields(Holder[RangerForest]):
    """ranger's fields. One that R leaves NULL is None."""

    @property
    def treetype(self) -> str:
        """One of "Classification", "Probability estimation" and "Regression"."""
        return self._fitted.treetype

    @property
    def num_trees(self) -> int:
        """The number of trees."""
        return self._fitted.n_trees

    @property
    def num_samples(self) -> int:
        """The number of training rows."""
        return self._fitted.modes.n_rows

    @property
    def num_independent_variables(self) -> int:
        """The number of predictors."""
        return len(self._fitted.schema.predictors)

    @property
    def dependent_variable_name(self) -> Label | None:
        """The response's name."""
        response = self._fitted.schema.response
        return None if response is None else response.name

    @property
    def mtry(self) -> int:
        """The number of predictors tried at each split."""
        return self._fitted.params.mtry

    @property
    def min_node_size(self) -> int:
        """The size of the largest node that is left unsplit."""
        return self._fitted.params.min_node_size

    @property
    def max_depth(self) -> int:
        """The limit on the trees' depth, or 0 if there is none."""
        depth = self._fitted.params.max_depth
        return 0 if depth == NO_LIMIT else depth

    @property
    def splitrule(self) -> str:
        """The rule by which splits were chosen."""
        return self._fitted.modes.splitrule

    @property
    def num_random_splits(self) -> int | None:
        """For "extratrees", the number of splits tried in each predictor."""
        return self._fitted.params.num_random_splits or None

    @property
    def replace(self) -> bool:
        """Whether the bags were drawn with replacement."""
        return self._fitted.modes.replace

    @property
    def importance_mode(self) -> str:
        """The measure of importance that the fit asked for."""
        return self._fitted.modes.importance

    @property
    def _index(self) -> pd.Index:
        rows = self._fitted.training
        return pd.RangeIndex(self.num_samples) if rows is None else rows.index

    def _out_of_bag(self) -> np.ndarray | None:
        """Return the means, the classes from 0, or the probabilities."""
        forest = self._fitted
        if forest.training is None or not forest.modes.oob_error:
            return forest.figures.get("predictions")
        if shares := forest.get(OutOfBagShares):
            return probabilities(shares.sums)
        scores: Means | Votes = forest[OutOfBag].scores
        return scores.predictions(None) if isinstance(scores, Means) else scores.winners

    @cached_field
    def predictions(self) -> pd.Series | pd.DataFrame | None:
        """Each training row's out-of-bag prediction. Missing if it was never out of bag."""
        values = self._out_of_bag()
        return None if values is None else labelled(self._fitted, values, self._index)

    @cached_field
    def prediction_error(self) -> float:
        """The out-of-bag error rate, Brier score or mean squared error."""
        forest = self._fitted
        if forest.training is None or (values := self._out_of_bag()) is None:
            return float(forest.figures.get("errors", [np.nan])[0])
        if values.ndim == 1:
            return float(forest[OutOfBag].scores.errors[-1, 0])
        wrong = 1 - values[np.arange(len(values)), forest.rows.targets.astype(np.intp)]
        wrong = wrong[~np.isnan(wrong)]
        return float(np.mean(wrong * wrong)) if len(wrong) else np.nan

    @property
    def r_squared(self) -> float | None:
        """In regression, the share of the response's variance explained out of bag."""
        forest = self._fitted
        if forest.n_classes:
            return None
        if forest.training is None:
            return float(forest.figures.get("errors", [np.nan] * 2)[1])
        variance = float(np.var(forest.rows.targets, ddof=1)) if len(forest.rows) > 1 else 0.0
        return 1 - self.prediction_error / (variance or np.nan)

    @property
    def confusion_matrix(self) -> pd.DataFrame | None:
        """Classification: true classes in rows, and out-of-bag predictions in columns.

        If some rows were never out of bag, a last column, `pd.NA`, counts them.
        """
        forest, counts = self._fitted, self._fitted.figures.get("confusion")
        if forest.treetype != "Classification" or not forest.modes.oob_error:
            return None
        if (table := ScoreFields(forest, test=False).confusion) is not None:
            counts = table.to_numpy()[:, :-1]
            unscored = np.bincount(forest.rows.targets.astype(np.intp)) - counts.sum(axis=1)
            counts = np.column_stack([counts, unscored]) if unscored.any() else counts
        if counts is None:
            return None
        true = pd.Index(forest.schema.classes, name="true")
        predicted = true if counts.shape[1] == len(true) else pd.Index([*true, pd.NA], object)
        return pd.DataFrame(counts.astype(np.int64), true, predicted.rename("predicted"))

    @property
    def variable_importance(self) -> pd.Series | None:
        """The measure that `importance` asked for."""
        if (values := self._fitted.figures.get("importance")) is None:
            return None
        return pd.Series(values, self._fitted.schema.names, name="importance", copy=True)

    @cached_field
    def variable_importance_local(self) -> pd.DataFrame | None:
        """Permutation importance for each row: rows by predictors."""
        if (table := self._fitted.figures.get("local_importance")) is None:
            return None
        return pd.DataFrame(table, self._index, self._fitted.schema.names, copy=True)

    @cached_field
    def inbag_counts(self) -> Ints | None:
        """How often each tree's bag drew each row: trees by rows, as `inbag` takes them.

        The array is read-only.
        """
        kept = self._fitted.get(InBag)
        counts = self._fitted.figures.get("inbag") if kept is None else kept.counts
        return None if counts is None else counts.astype(np.int32, copy=False)

    @property
    def forest(self) -> RangerForestSummary | None:
        """A summary of the trees, if they were kept."""
        schema = self._fitted.schema
        if KeptTrees not in self._fitted.results:
            return None
        return RangerForestSummary(
            num_trees=self.num_trees,
            treetype=self.treetype,
            independent_variable_names=schema.names,
            is_ordered=(schema.n_levels == 0).tolist(),
            covariate_levels={each.name: list(each.levels) or None for each in schema.predictors},
            levels=list(schema.classes) or None,
        )
