"""`Rpart`: R's fields, `predict`, `prune` and `printcp`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, number, whole_number
from pyrandomforest._util.fields import cached_field
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.model.base import register_model
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.rpart.fitted import STORED, FittedRpart
from pyrandomforest.packages.rpart.printing import (
    CP_COLUMNS,
    complexity_listing,
    level_sides,
    node_listing,
)
from pyrandomforest.packages.rpart.search import ADJUSTED, BELOW, COUNT, CUT, GAIN
from pyrandomforest.packages.rpart.settings import Control
from pyrandomforest.packages.single_tree import SingleTreeModel, level_counts
from pyrandomforest.plots.generic import invisible
from pyrandomforest.storage.state import State, StoredFit


class Rpart(StoredFit[FittedRpart]):
    """A tree from `rpart`, with R's fields as attributes.

    >>> from pyrandomforest import load_dataset, rpart
    >>> rpart("Species ~ .", load_dataset("iris")).frame["var"].tolist()
    ['Petal.Length', '<leaf>', 'Petal.Width', '<leaf>', '<leaf>']
    """

    _kind = "rpart"

    @property
    def method(self) -> str:
        """Either "class" or "anova"."""
        return "class" if self._fitted.schema.classes else "anova"

    @property
    def control(self) -> Control:
        """The settings of `rpart_control`."""
        return self._fitted.control

    @cached_field
    def parms(self) -> dict[str, Any] | None:
        """For classes, the "prior", the "loss" and the "split" rule."""
        prior, loss, _, by_information = self._fitted.costs
        rule = "information" if by_information else "gini"
        return {"prior": prior, "loss": loss, "split": rule} if len(prior) else None

    @cached_field
    def frame(self) -> pd.DataFrame:
        """A row for each node, by its number. As in R, `yval` counts the classes from 1."""
        nodes, schema = self._fitted.nodes, self._fitted.schema
        columns = np.append(nodes.splits.column, -1)[np.where(nodes.is_leaf, -1, nodes.first_split)]
        table = {
            "var": np.array([*schema.names, "<leaf>"], object)[columns],
            "n": nodes.n_rows,
            "wt": nodes.weight,
            "dev": nodes.risk,
            "yval": nodes.value + bool(schema.classes),
            "complexity": nodes.complexity,
            "ncompete": np.maximum(nodes.n_splits - 1, 0),
            "nsurrogate": nodes.n_surrogates,
        }
        return pd.DataFrame(table, nodes.number)

    @cached_field
    def cptable(self) -> pd.DataFrame:
        """For each pruned tree, its `CP`, its size and its errors as shares of the root's.

        `xerror` is the cross-validated error, and `xstd` its standard error. Rows count from 1.
        """
        table = self._fitted.cptable
        found = pd.DataFrame(table, range(1, len(table) + 1), CP_COLUMNS[: table.shape[1]])
        return found.astype({"nsplit": int})

    @cached_field
    def splits(self) -> pd.DataFrame:
        """Node by node: the chosen split, its competitors and its surrogates.

        For a number, `index` is the cut, and `ncat` is -1 if the lower values go left. For a
        factor, `ncat` counts its levels, and `index` is its row of `csplit`.
        """
        columns, figures, _ = self._fitted.nodes.splits
        n_levels = level_counts(self._fitted.schema)[columns]
        table = {
            "count": figures[:, COUNT].astype(np.int64),
            "ncat": np.where(n_levels, n_levels, figures[:, BELOW]).astype(np.int64),
            "improve": figures[:, GAIN],
            "index": np.where(n_levels, np.cumsum(n_levels > 0), figures[:, CUT]),
            "adj": figures[:, ADJUSTED],
        }
        return pd.DataFrame(table, [self._fitted.schema.names[column] for column in columns])

    @cached_field
    def csplit(self) -> pd.DataFrame:
        """Where each split on a factor sends each level: 1 is left, 3 right, and 2 not seen."""
        n_levels = level_counts(self._fitted.schema)[self._fitted.nodes.splits.column]
        rows = [level_sides(self._fitted, split) + 2 for split in np.flatnonzero(n_levels).tolist()]
        return pd.DataFrame(rows, range(1, len(rows) + 1)).fillna(2).astype(int)

    @property
    def variable_importance(self) -> pd.Series:
        """What each predictor's splits improved, with a share of those that it stands in for."""
        values = self._fitted.importance().rename("importance")
        return values[values > 0].sort_values(ascending=False, kind="stable")

    @property
    def where(self) -> pd.Series:
        """Each training row's node, as a row of `frame` counted from 1."""
        return pd.Series(self._with_rows().where + 1, self._fitted.index, name="where")

    @property
    def y(self) -> pd.Series:
        """The training response."""
        return self._fitted.schema.decode_response(self._with_rows().y, self._fitted.index)

    def _with_rows(self) -> FittedRpart:
        if not len(self._fitted.index):
            raise ValueError("This tree was stored without its training rows. Predict newdata.")
        return self._fitted

    @named_arguments
    @on_any_data
    def predict(self, newdata: Any = None, type: str | None = None) -> Any:
        """Predict `newdata` or, without it, the training rows.

        A row that lacks a split's value, or has a level that the node never saw, follows the
        surrogates.

        Args:
            newdata: The rows to predict, in any form that `RandomForest.predict` takes.
            type: "prob", the default for classes, gives a DataFrame of probabilities, and "class"
                the classes. "vector" gives numbers, or the classes' positions from 1. For classes,
                "matrix" has that position, the node's counts, its probabilities and its share.

        >>> from pyrandomforest import load_dataset, rpart
        >>> iris = load_dataset("iris")
        >>> rpart("Species ~ .", iris).predict(iris.iloc[[0, 100]], type="class").tolist()
        ['setosa', 'virginica']
        """
        fitted, classes = self._fitted, self._fitted.schema.classes
        usual = "prob" if classes else "vector"
        kind = choice("type", type or usual, ["vector", "prob", "class", "matrix"])
        if kind in ("prob", "class") and not classes:
            raise ValueError(
                f"type={kind!r} is for classes, not for a regression. {HOW_TO_CLASSIFY}"
            )
        if newdata is None:
            where, index = self._with_rows().where, fitted.index
        else:
            x, index = fitted.schema.encode(newdata)
            where = fitted.final_nodes(x)
        outcome, values = fitted.ensemble.outcome, fitted.nodes.value[where]
        if kind == "prob":
            return outcome.as_table(fitted.shares[where], index)
        if kind == "class" or not classes:
            return outcome.as_series(values, index, "predicted")
        if kind == "vector":
            return pd.Series(values.astype(np.int64) + 1, index, name="predicted")
        sizes = fitted.adjusted_counts.sum(axis=1)
        table = np.column_stack([fitted.nodes.value + 1, fitted.nodes.counts, fitted.shares, sizes])
        names = [f"{part}.{label}" for part in ("count", "prob") for label in classes]
        return pd.DataFrame(table[where], index, ["yval", *names, "nodeprob"])

    def __repr__(self) -> str:
        return node_listing(self._fitted)

    def _without_rows(self) -> Self:
        own = self._fitted
        return type(self)(replace(own, where=own.where[:0], y=own.y[:0], index=pd.RangeIndex(0)))

    def _write(self, state: State) -> None:
        STORED.write(state, self._fitted)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(STORED.read(state))


register_model(Rpart, SingleTreeModel)


def fitted_rpart(model: object, argument: str) -> FittedRpart:
    if not isinstance(model, Rpart):
        raise TypeError(
            f"{argument} must be a tree from rpart(), not {type(model).__name__}. A train fit has "
            "its tree as finalModel, and a workflow as extract_fit_engine()."
        )
    return model._fitted


@named_arguments
def prune(tree: Rpart, cp: float) -> Rpart:
    """Cut an rpart `tree` back to the branches whose complexity is above `cp`.

    >>> from pyrandomforest import load_dataset, rpart
    >>> len(prune(rpart("Species ~ .", load_dataset("iris")), cp=0.45).frame)
    3
    """
    return Rpart(fitted_rpart(tree, "tree").pruned(number("cp", cp)))


@invisible
@named_arguments
def printcp(x: Rpart, digits: int = 5) -> pd.DataFrame:
    """Print the `cptable` of the rpart tree `x` with so many `digits`, as R does, and return it.

    >>> from pyrandomforest import load_dataset, rpart
    >>> table = printcp(rpart("Species ~ .", load_dataset("iris"), xval=0))  # doctest: +ELLIPSIS
    <BLANKLINE>
    Classification tree:
    ...
    3 0.01      2      0.06
    """
    print(complexity_listing(fitted_rpart(x, "x"), whole_number("digits", digits, most=15)))
    return x.cptable
