"""`Tree`: R's fields, `predict` and the printout."""

from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import cached_field
from pyrandomforest.companions.inputs import row_weights
from pyrandomforest.companions.tree.fitted import FittedTree, read_tree, write_tree
from pyrandomforest.companions.tree.printing import cuts, node_listing, read_pretty
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.forest.prediction import draws_ties
from pyrandomforest.rbase.random import stream
from pyrandomforest.storage.base import Holder
from pyrandomforest.storage.state import State


class Tree(Holder[FittedTree]):
    """A fitted tree, with R's fields as attributes.

    >>> from pyrandomforest import load_dataset, tree
    >>> tree("Species ~ Petal.Length", load_dataset("iris"), mindev=0.3)
    node), split, n, deviance, yval, (yprob)
          * denotes terminal node
    <BLANKLINE>
    1) root 150 329.6 setosa ( 0.3333 0.3333 0.3333 )
      2) Petal.Length < 2.45 50   0.0 setosa ( 1.0000 0.0000 0.0000 ) *
      3) Petal.Length > 2.45 100 138.6 versicolor ( 0.0000 0.5000 0.5000 ) *
    """

    _kind = "tree"

    @cached_field
    def frame(self) -> pd.DataFrame:
        """A row for each node, by its number. `splits` and `yprob` are tables within the table."""
        nodes, schema = self._fitted.nodes, self._fitted.schema
        names = [*schema.names, "<leaf>"]
        left, right = zip(*(cuts(self._fitted, node) for node in range(len(nodes))), strict=True)
        columns = {
            ("var", ""): [names[column] for column in nodes.column],
            ("n", ""): nodes.weight,
            ("dev", ""): nodes.deviance,
            ("yval", ""): schema.decode_response(nodes.value).array,
            ("splits", "cutleft"): left,
            ("splits", "cutright"): right,
        }
        shares = {("yprob", name): nodes.shares[:, k] for k, name in enumerate(schema.classes)}
        return pd.DataFrame(columns | shares, pd.Index(nodes.numbers))

    @property
    def where(self) -> pd.Series:
        """Each training row's leaf, as a row of `frame` counted from 1."""
        self._fitted.require_rows('Use predict(tree, data, type="where").')
        return pd.Series(self._fitted.where + 1, self._fitted.training.index, name="where")

    @property
    def y(self) -> pd.Series:
        """The training response."""
        self._fitted.require_rows("Take the response from the data.")
        training = self._fitted.training
        return training.schema.decode_response(training.targets, training.index)

    @property
    def weights(self) -> pd.Series:
        """The rows' weights. Those that are also a predictor are missing after saving."""
        self._fitted.require_rows("Take the weights from the data.")
        training = self._fitted.training
        return pd.Series(row_weights(training), training.index, name="weights", copy=True)

    @unported_arguments("nwts", "eps")
    @named_arguments
    def predict(self, newdata: Any = None, type: str = "vector", split: bool = False) -> Any:
        """Predict `newdata` or, without it, the training rows.

        A row stops at the first split for which it has no value, or a level that the node never
        saw, and gets that node's prediction. After `na_roughfix`, missing values are filled first.

        Args:
            newdata: A DataFrame or dict; or one row as a Series or dict.
            type: "vector" for numbers, or a DataFrame of the classes' shares; "class"; or "where"
                for the node, as a row of `frame` counted from 1.
            split: Only False is ported.

        >>> from pyrandomforest import load_dataset, tree
        >>> iris = load_dataset("iris")
        >>> tree("Species ~ .", iris).predict(iris.iloc[[0, 100]], type="class").tolist()
        ['setosa', 'virginica']
        """
        fitted, nodes, schema = self._fitted, self._fitted.nodes, self._fitted.schema
        if flag("split", split) or type == "tree":
            raise not_ported("split=True" if split else 'type="tree"')
        if choice("type", type, ["vector", "class", "where"]) == "class" and not schema.classes:
            raise ValueError(
                'type="class" is for classification, but the response was numeric, so this tree '
                f"is a regression. {HOW_TO_CLASSIFY}"
            )
        where, index = fitted.where, fitted.training.index
        if newdata is None:
            fitted.require_rows("Pass newdata.")
        else:
            x, index = schema.encode(newdata)
            where = nodes.route(x)
        if type == "where":
            return pd.Series(where + 1, index, name="where")
        if type == "vector" and schema.classes:
            return pd.DataFrame(nodes.shares[where], index, list(schema.classes))
        values = self._classes(where) if type == "class" else nodes.value[where]
        return schema.decode_response(values, index).rename("predicted")

    def _classes(self, where: Longs) -> Floats:
        """Return each node's own class, except that after `set_seed` a tie is drawn, as in R."""
        nodes = self._fitted.nodes
        codes, largest = nodes.value[where], nodes.shares == nodes.shares.max(axis=1, keepdims=True)
        if draws_ties():
            with stream() as source:
                for row in np.flatnonzero((largest.sum(axis=1) > 1)[where]):
                    tied = np.flatnonzero(largest[where[row]])
                    codes[row] = tied[source.sample(len(tied), 1)[0]]
        return codes

    @named_arguments
    def to_string(self, pretty: int | None = 0, digits: int = 4) -> str:
        """Return the printout. This is R's `print(tree, pretty, digits)`; see `text` for both."""
        return node_listing(self._fitted, read_pretty(pretty), read_digits(digits))

    def __repr__(self) -> str:
        return self.to_string()

    def _without_rows(self) -> Self:
        return type(self)(self._fitted.without_rows())

    def _write(self, state: State) -> None:
        write_tree(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_tree(state))


def read_digits(digits: object) -> int:
    return whole_number("digits", digits, most=15)


def fitted_tree(model: object, argument: str) -> FittedTree:
    if not isinstance(model, Tree):
        raise TypeError(f"{argument} must be a tree from tree(), not {type(model).__name__}.")
    return model._fitted
