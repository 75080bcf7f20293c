"""`autoForest()`, and its result: the fields, `predict` and the printout."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments
from pyrandomforest._util.fields import cached_field, records_call
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Label, Variable, formula_or_table
from pyrandomforest.engine.accumulators.errors import OutOfBagShares
from pyrandomforest.engine.settings import read_cutoff, read_rows
from pyrandomforest.engine.storage import without_rows
from pyrandomforest.model.base import model_of, register_model
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.model.outcome import Votes
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.auto.tuned_forest import (
    TunedForest,
    fit_tuned,
    out_of_bag_outputs,
    read_tuned,
    write_tuned,
)
from pyrandomforest.packages.inputs import has_logical_response, with_classes, with_missing_sides
from pyrandomforest.packages.ranger.prediction import printout
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.storage.state import State, StoredFit


class AutoForest(StoredFit[TunedForest]):
    """A forest from `autoForest`.

    >>> from pyrandomforest import load_dataset
    >>> fit = autoForest("medv ~ .", load_dataset("Boston"), random_state=1)
    >>> fit.type, fit.ntree, fit.r_squared > 0.85
    ('regression', 200, True)
    """

    _kind = "autoForest"

    @property
    def type(self) -> str:
        """Either "classification" or "regression"."""
        return "classification" if self.classes else "regression"

    @property
    def ntree(self) -> int:
        """The number of trees."""
        return self._fitted.n_trees

    @property
    def classes(self) -> list[Label] | None:
        """The labels of the classes, or None in regression."""
        return list(self._fitted.schema.classes) or None

    def _as_reported(self, squared_error: float) -> float:
        return float(squared_error / (2 if self.classes else 1))

    @property
    def tuning(self) -> pd.DataFrame:
        """Each kind of tree that was tried, with its best node size and its number of trees.

        `pilot.error` is the error that was expected of a forest of that kind alone.
        """
        best = "gini" if self.classes else "variance"
        rows = [
            ("extratrees" if is_random else best, mtry, size, n_trees, self._as_reported(error))
            for mtry, is_random, size, n_trees, error in self._fitted.tuning.kinds
        ]
        names = ["splitrule", "mtry", "min.node.size", "ntree", "pilot.error"]
        return pd.DataFrame(rows, columns=names)

    @property
    def calibration_slope(self) -> float:
        """Above 1 the trees' predictions are stretched from the mean, and below 1 shrunk to it."""
        assert self._fitted.calibration is not None
        return self._fitted.calibration.slope

    @property
    def prediction_error(self) -> float:
        """The mean squared error, or the Brier score, to expect on new rows.

        It allows for the tuning, and follows the weights. The Brier score is half the sum of the
        classes' squared errors, so with two classes it is the usual one.
        """
        return self._as_reported(self._fitted.error)

    @property
    def r_squared(self) -> float:
        """The share of the best constant prediction's error that the forest removes."""
        return float(1 - self._fitted.error / (self._fitted.constant_error or np.nan))

    @cached_field
    def predicted(self) -> pd.Series | None:
        """Each training row's out-of-bag prediction, unless the rows were left out of a file."""
        return None if self._fitted.training is None else self.predict()

    @named_arguments
    @on_any_data
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        cutoff: Any = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Predict `newdata` or, without it, return the out-of-bag predictions.

        Args:
            newdata: The rows to predict, in any form that `RandomForest.predict` takes.
            type: "response" gives a Series of numbers or classes, and "prob" a DataFrame of the
                classes' probabilities.
            cutoff: A number for each class, as in `randomForest`. The class whose probability is
                largest relative to its cutoff wins.
            n_jobs: The most threads to use. Every core by default.

        >>> from pyrandomforest import load_dataset
        >>> iris = load_dataset("iris")
        >>> autoForest("Species ~ .", iris, random_state=1).predict(iris.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        forest, ensemble = self._fitted, model_of(self).ensemble()
        outcome, kind = ensemble.outcome, choice("type", type, ["response", "class", "prob"])
        cutoffs = read_cutoff(cutoff, outcome.classes)
        if isinstance(outcome, Votes):
            outcome = replace(outcome, cutoff=cutoffs)
        if newdata is not None:
            x, index = forest.schema.encode(newdata, compact=True)
            totals = ensemble.totals(x, thread_count(n_jobs))
        elif forest.training is None:
            raise ValueError(
                "This forest was saved with keep_rows=False, so predict needs newdata."
            )
        elif ensemble.line is None:
            totals, index = forest[OutOfBagShares].sums, forest.rows.index
        else:
            totals, index = ensemble.line.apply(out_of_bag_outputs(forest)[:, 0]), forest.rows.index
        if kind == "prob":
            return outcome.as_table(outcome.probabilities(totals), index)
        return outcome.as_series(outcome.predicted(totals), index, "predicted")

    def __repr__(self) -> str:
        measure = "Brier score" if self.classes else "mean squared error"
        entries: list[tuple[str, object]] = [
            ("Type", self.type),
            ("Number of trees", self.ntree),
            ("Calibration slope", format_number(self.calibration_slope, 3)),
            (f"Expected {measure}", format_number(self.prediction_error, 4)),
            ("R squared", format_number(self.r_squared, 3)),
        ]
        table = self.tuning.to_string(index=False, float_format=lambda x: format_number(x, 4))
        return printout(f"Call:\n {self.call}\n", entries) + f"\n\n{table}"

    def _without_rows(self) -> Self:
        return self.__class__(cast(TunedForest, without_rows(self._fitted)))

    def _write(self, state: State) -> None:
        write_tuned(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_tuned(state))


register_model(AutoForest, lambda fit: ForestModel(fit, fit._fitted))


@named_arguments
@records_call
def autoForest(
    x: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    weights: Any = None,
    subset: Any = None,
    clusters: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> AutoForest:
    """Grow a forest that tunes itself, and is usually more accurate than the default ones.

    Call it as `autoForest(formula, data)` or as `autoForest(x, y)`. A numeric response means
    regression, and any other, True and False included, means classification. Factors and missing
    values are taken as they come.

    Small pilot forests choose a mix of best and random splits, `mtry` and node sizes for 200 trees,
    whose predictions are then calibrated out of bag. R has no such function.

    Args:
        x: A formula such as "y ~ .", or the predictors as a DataFrame, array or dict.
        y: The response. If `x` is a formula, this is its data.
        formula: The formula, if you prefer to pass it by name.
        data: The table in which the formula's names are looked up.
        weights: How much each row counts, as numbers or a column's name. The bags, the tuning, the
            calibration and the reported error all follow them.
        subset: The rows to use: positions from 0, a boolean mask, or a `pd.Index` of labels.
        clusters: Each row's subject, site or block, as in `randomForest`. The choices and the
            reported error are then those for a new one.
        random_state: A seed, which gives the same model with any number of threads. Without it,
            the seed comes from R's stream after `set_seed`.
        n_jobs: The most threads to use. Every core by default.

    >>> from pyrandomforest import load_dataset
    >>> fit = autoForest("Sales ~ .", load_dataset("Carseats"), random_state=1)
    >>> fit.tuning.columns.tolist()
    ['splitrule', 'mtry', 'min.node.size', 'ntree', 'pilot.error']
    """
    rows = read_rows("autoForest", dict(locals(), na_action="na_learn"), compact=True)
    if has_logical_response(rows, *formula_or_table("autoForest", x, y, formula, data), True):
        rows = with_classes(rows)
        response = replace(cast(Variable, rows.schema.response), levels=(False, True))
        rows = replace(rows, schema=replace(rows.schema, response=response))
    return AutoForest(fit_tuned(with_missing_sides(rows), random_state, n_jobs))
