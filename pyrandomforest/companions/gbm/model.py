"""`Gbm`: R's fields, `predict` and the printout."""

import sys
from copy import copy
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.memory import require_memory
from pyrandomforest._util.messages import warn
from pyrandomforest.companions.gbm.ensemble import UNUSED, add_trees
from pyrandomforest.companions.gbm.fitted import FittedGbm, read_gbm, write_gbm
from pyrandomforest.companions.unported import not_ported
from pyrandomforest.data import Encoded
from pyrandomforest.rbase.arithmetic import r_exp
from pyrandomforest.storage.base import Holder
from pyrandomforest.storage.state import State


def _field(path: str, doc: str = "As given to `gbm`.") -> property:
    """Make a public field that returns a copy of this attribute of `FittedGbm`."""
    return property(lambda self: copy(attrgetter(path)(self._fitted)), doc=doc)


def held_out_losses(fitted: FittedGbm) -> dict[str, Floats]:
    """Return the curves that can choose a number of trees, by `gbm_perf`'s names and preference."""
    curves = {
        "test": fitted.result.valid_error if fitted.validates else None,
        "cv": fitted.cv_error,
    }
    return {name: curve for name, curve in curves.items() if curve is not None}


def read_tree_count(fitted: FittedGbm, n_trees: Any) -> int:
    """Read how many trees to use. None is all of them."""
    grown = fitted.settings.n_trees
    count = grown if n_trees is None else whole_number("n_trees", n_trees, least=0)
    if count > grown:
        warn(f"n_trees is {count:,}, but the model has only {grown:,} trees, so those are used.")
    return min(count, grown)


def on_scale(fitted: FittedGbm, f: Floats, type: str) -> Floats:
    """Return predictions as they are for "link", or as probabilities for bernoulli's "response"."""
    if type == "link" or not fitted.settings.bernoulli:
        return f
    return 1 / (1 + r_exp(-f))


class Gbm(Holder[FittedGbm]):
    """Fitted boosted trees, with R's fields as attributes. `model["train.error"]` works too.

    >>> from pyrandomforest import gbm, load_dataset
    >>> gbm("Sepal.Length ~ Petal.Length", "gaussian", load_dataset("iris"))
    gbm(formula = Sepal.Length ~ Petal.Length, data = <150 x 5>, distribution = "gaussian")
    A gradient boosted model with gaussian loss function.
    100 iterations were performed.
    There were 1 predictors of which 1 had non-zero influence.
    """

    _kind = "gbm"

    n_trees = _field("settings.n_trees")
    interaction_depth = _field("settings.interaction_depth")
    n_minobsinnode = _field("settings.n_minobsinnode")
    shrinkage = _field("settings.shrinkage")
    bag_fraction = _field("settings.bag_fraction")
    train_error = _field("result.train_error", "The training rows' loss after each tree.")
    valid_error = _field("result.valid_error", "The same for validation rows; NaN if none do.")
    oobag_improve = _field("result.oobag_improve", "How much a tree helped rows outside its bag.")
    cv_error = _field("cv_error", "The cross-validated loss after each tree, or None.")
    cv_folds = _field("cv_folds")
    train_fraction = _field("train_fraction")
    nTrain = _field("n_train", "The number of rows that train.")
    initF = _field("start", "The prediction before any tree.")
    var_names = _field("schema.names", "The predictors' names.")
    response_name = _field("schema.response.name", "The response's name.")

    @property
    def distribution(self) -> dict[str, str]:
        """The loss, as a dict whose "name" is "gaussian" or "bernoulli"."""
        return {"name": "bernoulli" if self._fitted.settings.bernoulli else "gaussian"}

    @property
    def fit(self) -> pd.Series:
        """Each row's prediction by all the trees, as log odds for bernoulli."""
        if not self._fitted.has_rows:
            raise ValueError("This gbm was saved with keep_rows=False. Use predict(model, data).")
        return pd.Series(self._fitted.result.f, self._fitted.index, name="fit", copy=True)

    @property
    def cv_fitted(self) -> pd.Series | None:
        """Each training row's prediction while held out, at the least `cv_error`."""
        values, index = self._fitted.cv_fitted, self._fitted.index[: self.nTrain]
        return None if values is None else pd.Series(values, index, name="cv_fitted", copy=True)

    @named_arguments
    def predict(
        self,
        newdata: Any = None,
        n_trees: Any = None,
        type: str = "link",
        single_tree: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """Predict `newdata` or, without it, the rows of the fit.

        Args:
            newdata: A DataFrame or dict; or one row as a Series or dict. Values may be missing.
            n_trees: How many trees to use; or several numbers, for a DataFrame with a column each.
                By default the best on the rows that validate, else by cross-validation, else all.
            type: "link", or "response" to turn bernoulli's log odds into probabilities.
            single_tree: Only False is ported.

        >>> from pyrandomforest import gbm, load_dataset
        >>> Boston = load_dataset("Boston")
        >>> boosted = gbm("medv ~ .", "gaussian", Boston)
        >>> boosted.predict(Boston, n_trees=[10, 100]).shape
        (506, 2)
        """
        fitted = self._fitted
        choice("type", type, ["link", "response"])
        if flag("single_tree", single_tree):
            raise not_ported("single_tree=True", "Subtract two predictions instead.")
        several = np.ndim(n_trees) > 0
        wanted = n_trees if several else [self._usual_count() if n_trees is None else n_trees]
        counts = [read_tree_count(fitted, count) for count in wanted]
        if newdata is None and fitted.has_rows and counts == [self.n_trees]:
            table, index = fitted.result.f[:, None].copy(), fitted.index
        else:
            x, index = self._encode(newdata)
            table = self._stages(x, counts)
        table = on_scale(fitted, table, type)
        if several:
            return pd.DataFrame(table, index, counts, copy=False)
        return pd.Series(table[:, 0], index, name="predicted", copy=False)

    def _usual_count(self) -> int:
        for losses in held_out_losses(self._fitted).values():
            print(f"Using {losses.argmin() + 1} trees...", file=sys.stderr)
            return int(losses.argmin()) + 1
        return self.n_trees

    def _encode(self, newdata: Any) -> Encoded:
        fitted = self._fitted
        if newdata is None:
            if fitted.x is None:
                raise ValueError(
                    "This gbm has no training predictors, as after saving or with "
                    "keep_data=False. Pass them as newdata."
                )
            return Encoded(fitted.x, fitted.index)
        try:
            return fitted.schema.encode(newdata)
        except ValueError as fault:
            unknown = str(fault)
        encoded = fitted.schema.encode(newdata, unseen="missing")  # Any other fault recurs here.
        warn(f"{unknown} As in R, an unknown level counts as missing.")
        return encoded

    def _stages(self, x: Floats, counts: list[int]) -> Floats:
        fitted, rows = self._fitted, x.shape[1]
        what = f"Predicting {rows:,} rows {len(counts):,} times"
        require_memory(8 * rows * len(counts), what, "Give fewer n_trees.")
        table, f, done = np.empty((len(counts), rows)), np.full(rows, fitted.start), 0
        for place in np.argsort(counts):
            stop = counts[place]
            add_trees(fitted.result.trees, range(done, stop), x, fitted.schema.n_levels, f)
            table[place], done = f, stop
        return table.T

    def __repr__(self) -> str:
        fitted, trees = self._fitted, self._fitted.result.trees
        lines = [
            self.call,
            f"A gradient boosted model with {self.distribution['name']} loss function.",
            f"{self.n_trees} iterations were performed.",
        ]
        if fitted.schema.classes:
            lines.insert(2, f"It models the probability of {fitted.schema.classes[-1]!r}.")
        best = {name: losses.argmin() + 1 for name, losses in held_out_losses(fitted).items()}
        for name, words in (("cv", "cross-validation"), ("test", "test-set")):
            if name in best:
                lines.append(f"The best {words} iteration was {best[name]}.")
        count = next(iter(best.values()), self.n_trees)
        used = np.unique(trees.column[:count][trees.node[:count] != UNUSED])
        lines.append(
            f"There were {len(self.var_names)} predictors of which {len(used)} had non-zero "
            "influence."
        )
        return "\n".join(lines)

    def _without_rows(self) -> Self:
        return type(self)(self._fitted.without_rows())

    def _write(self, state: State) -> None:
        write_gbm(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_gbm(state))
