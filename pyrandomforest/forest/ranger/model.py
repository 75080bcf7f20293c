"""A ranger forest as users hold it."""

import dataclasses
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self, cast

import numpy as np

from pyrandomforest._util.arguments import choice, flag, named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest.forest.accumulators.trees import KeptTrees
from pyrandomforest.forest.prediction import warn_of_unpredicted_rows
from pyrandomforest.forest.quantiles import read_probabilities
from pyrandomforest.forest.ranger.fitted import RangerForest, read_ranger, write_ranger
from pyrandomforest.forest.ranger.prediction import (
    RangerPrediction,
    by_tree,
    first_trees,
    labelled,
    printout,
    quantile_table,
    responses,
)
from pyrandomforest.forest.ranger.results import RangerFields
from pyrandomforest.forest.ranger.seeding import read_seeding
from pyrandomforest.forest.ranger.standard_errors import standard_errors
from pyrandomforest.forest.storage import without_rows
from pyrandomforest.rbase.printing import format_number
from pyrandomforest.rbase.random import Stream, is_seeded, stream
from pyrandomforest.storage.state import State

_TYPES = ("response", "se", "terminalNodes", "quantiles")


def require_trees(forest: RangerForest) -> None:
    if KeptTrees not in forest.results:
        raise ValueError("This forest did not keep its trees. Fit it with write_forest=True.")


class Ranger(RangerFields):
    """A fitted ranger forest, with R's fields as attributes. `fit["r.squared"]` works too.

    >>> from pyrandomforest import load_dataset, ranger
    >>> fit = ranger("Species ~ .", load_dataset("iris"), num_trees=50, seed=1)
    >>> fit.treetype, fit.mtry, fit["prediction.error"] < 0.1
    ('Classification', 2, True)
    """

    _kind = "ranger"

    @named_arguments
    def predict(
        self,
        data: Any = None,
        predict_all: bool = False,
        num_trees: int | None = None,
        type: str = "response",
        se_method: str = "infjack",
        quantiles: Any = (0.1, 0.5, 0.9),
        what: Callable[[Floats], Any] | None = None,
        seed: int | None = None,
        num_threads: int | None = None,
        verbose: bool = True,
    ) -> RangerPrediction:
        """Predict the rows of `data`. The result has them as `predictions`, on the data's index.

        Args:
            data: A DataFrame, array or dict. Without it, quantiles are out of bag.
            predict_all: Whether to give each tree's predictions instead of the forest's.
            num_trees: How many of the trees to use, from the first. All by default.
            type: "response"; "se", which adds standard errors as `se`; "quantiles"; or
                "terminalNodes" for each row's leaf in each tree, numbered as by `treeInfo`.
            se_method: "infjack" for the infinitesimal jackknife, or "jack" for the jackknife.
            quantiles: The probabilities of the quantiles.
            what: A function that takes the place of the quantiles. For each row it is given
                `num_trees` values that stand for the response's distribution there.
            seed: If it is given, the prediction takes no uniform from R's stream.
            num_threads: The most threads to use. Every core by default.
            verbose: Accepted for R's sake. Predicting prints nothing.

        >>> from pyrandomforest import load_dataset, ranger
        >>> Boston = load_dataset("Boston")
        >>> fit = ranger("medv ~ .", Boston, num_trees=50, quantreg=True, seed=1)
        >>> fit.predict(Boston.head(), type="quantiles").predictions.columns.tolist()
        ['quantile= 0.1', 'quantile= 0.5', 'quantile= 0.9']
        """
        kind, each_tree = choice("type", type, _TYPES), flag("predict_all", predict_all)
        method = choice("se_method", se_method, ["infjack", "jack"])
        require_trees(forest := self._fitted)
        if num_trees is not None:
            forest = first_trees(forest, whole_number("num_trees", num_trees, most=forest.n_trees))
        if data is None and kind != "quantiles":
            raise ValueError("predict needs data. The out-of-bag predictions are fit.predictions.")
        x, index = (None, self._index) if data is None else forest.schema.encode(data, "data")
        if x is not None:
            warn_of_unpredicted_rows(forest.schema, x, index, "data")
        if kind == "quantiles":  # Here ranger draws for new rows whatever the seed, and else never.
            seed = 0 if x is None else None
        execution, se = read_seeding(seed, num_threads), None
        n_jobs = execution.n_jobs
        if x is None or kind == "quantiles":
            result = quantile_table(forest, x, index, read_probabilities(quantiles), what, n_jobs)
        elif kind == "terminalNodes" or (each_tree and kind == "response"):
            result = by_tree(forest, x, index, kind == "terminalNodes", n_jobs)
        else:
            result = labelled(forest, responses(forest, x, n_jobs), index)
        if x is not None and kind == "se":
            # Outside R's stream, a fixed one makes the same call give the same result.
            with stream() if is_seeded() else nullcontext(Stream(1)) as source:
                errors = standard_errors(forest, x, method, source, n_jobs)
            se = labelled(forest, errors if forest.n_classes else errors[:, 0], index)
            se = se if forest.n_classes else se.rename("se")
        sizes = forest.n_trees, self.num_independent_variables, len(index)
        return RangerPrediction(result, *sizes, self.treetype, se)

    def __repr__(self) -> str:
        entries: list[tuple[str, object]] = [
            ("Type", self.treetype),
            ("Number of trees", self.num_trees),
            ("Sample size", self.num_samples),
            ("Number of independent variables", self.num_independent_variables),
            ("Mtry", self.mtry),
            ("Target node size", self.min_node_size),
            ("Variable importance mode", self.importance_mode),
            ("Splitrule", self.splitrule),
        ]
        if self.num_random_splits:
            entries.append(("Number of random splits", self.num_random_splits))
        error = self.prediction_error
        if self.r_squared is not None:
            entries.append(("OOB prediction error (MSE)", format_number(error)))
            entries.append(("R squared (OOB)", format_number(self.r_squared)))
        elif self.treetype == "Classification":
            entries.append(("OOB prediction error", f"{100 * error:.2f} %".replace("nan", "NaN")))
        else:
            entries.append(("OOB prediction error (Brier s.)", format_number(error)))
        return printout(f"Ranger result\n\nCall:\n {self.call} \n", entries)

    def _without_rows(self) -> Self:
        require_trees(self._fitted)
        errors = [self.prediction_error, np.nan if self.r_squared is None else self.r_squared]
        totals = {
            "importance": self.variable_importance,
            "errors": errors,
            "confusion": self.confusion_matrix,
        }
        figures = {name: np.array(each, float) for name, each in totals.items() if each is not None}
        forest = cast(RangerForest, without_rows(self._fitted))
        return self.__class__(dataclasses.replace(forest, figures=figures))

    def _write(self, state: State) -> None:
        write_ranger(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_ranger(state))


@named_arguments
def predictions(x: Ranger | RangerPrediction) -> Any:
    """Return the field `predictions` of a ranger prediction, or a forest's out-of-bag ones.

    Args:
        x: A result of `predict` on a ranger forest, or the forest itself.

    >>> from pyrandomforest import load_dataset, predict, ranger
    >>> iris = load_dataset("iris")
    >>> fit = ranger("Species ~ .", iris, num_trees=50, random_state=1)
    >>> predictions(predict(fit, iris.iloc[[0, 100]])).tolist()
    ['setosa', 'virginica']
    """
    if not isinstance(x, Ranger | RangerPrediction):
        raise TypeError(
            f"x must be a result of ranger(), or of predict() on one, not {type(x).__name__}. "
            "For other models, predict() itself returns the predictions."
        )
    if x.predictions is None:
        raise ValueError(
            "This forest has no out-of-bag predictions. Fit it with oob_error=True, and do not "
            "save it with keep_rows=False."
        )
    return x.predictions


def ranger_forest_of(fit: object, argument: str) -> RangerForest:
    """Return what a ranger forest holds. A `train` fit stands for its final model."""
    fit = getattr(fit, "finalModel", None) or fit
    if not isinstance(fit, Ranger):
        raise TypeError(f"{argument} must be a result of ranger(), not {type(fit).__name__}.")
    return fit._fitted
