"""`tree()`, and the `Tree` that it returns: R's fields, `predict`, the printout and the summary."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    unported_arguments,
    whole_number,
)
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, cached_field, records_call
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data import MAX_LEVELS, Label
from pyrandomforest.data.columns.missing import action_name
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.engine.checks import check_response
from pyrandomforest.explain.summary import summary
from pyrandomforest.model.base import register_model
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.packages.inputs import read_formula, row_weights
from pyrandomforest.packages.single_tree import Conditions, SingleTreeModel, time_text
from pyrandomforest.packages.tree.fitted import LEFT, RIGHT, FittedTree, read_tree, write_tree
from pyrandomforest.packages.tree.grower import grow_tree, read_control
from pyrandomforest.rbase.arithmetic import r_mean, r_quantiles, r_sum
from pyrandomforest.rbase.printing import (
    format_names,
    format_number,
    format_numbers,
    right_aligned,
    significant,
)
from pyrandomforest.rbase.random import draws_ties, stream
from pyrandomforest.storage.state import State, StoredFit

_LETTERS = string.ascii_lowercase + "012345"
_DROPPED_IN_TURN = tuple(rf"(?<=\S){kind}" for kind in ("[aeiou]", "[a-z]", r"\S"))


def _shortened(name: str, length: int) -> str:
    for pattern in _DROPPED_IN_TURN:
        for found in reversed(list(re.finditer(pattern, name))):
            if len(name.replace(" ", "")) > length:
                name = name[: found.start()] + name[found.end() :]
    return name if len(name) <= length else name.replace(" ", "")


def _abbreviated(names: Sequence[str], length: int) -> list[str]:
    """Drop vowels and then other letters from the right, while the names stay distinct."""
    short = [""] * len(names)
    for size in range(length, length + 1 + max(map(len, names))):
        uses = Counter(short)
        short = [
            old if old and uses[old] == 1 else _shortened(name, size)
            for name, old in zip(names, short, strict=True)
        ]
    return short


def read_pretty(pretty: object) -> int | None:
    """Read R's `pretty`: None for letters, 0 for the levels' names, or a length to cut them to."""
    if pretty is None:
        return None
    return int(pretty) if isinstance(pretty, bool) else whole_number("pretty", pretty, least=0)


def cuts(fitted: FittedTree, node: int, pretty: int | None = None) -> tuple[str, str]:
    """Return the left and right halves of a split, such as "<6.941" or ":ac"; a leaf has none."""
    nodes = fitted.nodes
    if nodes.is_leaf[node]:
        return "", ""
    levels = fitted.schema.predictors[nodes.column[node]].levels
    if not levels:
        threshold = float(nodes.threshold[node])
        text = f"{threshold:g}" if float(f"{threshold:g}") == threshold else f"{threshold:.15g}"
        return f"<{text}", f">{text}"
    lettered = pretty is None and len(levels) <= len(_LETTERS)
    names = list(_LETTERS if lettered else map(str, levels))
    names = _abbreviated(names, pretty) if pretty else names
    start, comma = (":", "") if lettered else (": ", ",")
    left, right = (
        start + comma.join(names[level] for level in np.flatnonzero(sides[: len(levels)]))
        for sides in (nodes.sides[node] == LEFT, nodes.sides[node] == RIGHT)
    )
    return left, right


def conditions(fitted: FittedTree, node: int, pretty: int | None) -> Conditions:
    variable = fitted.schema.predictors[fitted.nodes.column[node]]
    name, (left, right) = str(variable.name), cuts(fitted, node, pretty)
    if variable.levels:
        return name, left, right
    threshold = time_text(variable, fitted.nodes.threshold[node]) or left.removeprefix("<")
    return name, f" < {threshold}", f" > {threshold}"


def node_values(fitted: FittedTree, digits: int) -> list[str]:
    """Format each node's prediction."""
    if classes := fitted.schema.classes:
        return [str(classes[int(code)]) for code in fitted.nodes.value]
    return significant(fitted.nodes.value, digits)


class Tree(StoredFit[FittedTree]):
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
        return pd.DataFrame(columns | shares, pd.Index(nodes.links.numbers()))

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
    @on_any_data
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
        type = choice("type", type, ["vector", "class", "where"])
        if type == "class" and not schema.classes:
            raise ValueError(
                'type="class" is for classification, but the response was numeric, so this tree '
                f"is a regression. {HOW_TO_CLASSIFY}"
            )
        where, index = fitted.where, fitted.training.index
        if newdata is None:
            fitted.require_rows("Pass newdata.")
        else:
            x, index = schema.encode(newdata)
            where = fitted.ensemble.where(x)
        if type == "where":
            return pd.Series(where + 1, index, name="where")
        outcome = fitted.ensemble.outcome
        if type == "vector" and schema.classes:
            return outcome.as_table(nodes.shares[where], index)
        values = self._classes(where) if type == "class" else nodes.value[where]
        return outcome.as_series(values, index, "predicted")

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
        fitted, pretty, digits = self._fitted, read_pretty(pretty), read_digits(digits)
        nodes, values = fitted.nodes, node_values(fitted, digits)
        if fitted.schema.classes:
            shares = np.reshape(format_numbers(nodes.shares.ravel(), digits), nodes.shares.shape)
            values = [f"{top} ( {' '.join(row)} )" for top, row in zip(values, shares, strict=True)]
        return nodes.listing(
            "deviance, yval, (yprob)" if fitted.schema.classes else "deviance, yval",
            lambda node: conditions(fitted, node, pretty),
            [format_number(round(weight, 2), 15) for weight in nodes.weight],
            right_aligned(significant(nodes.deviance, digits)),
            values if fitted.schema.classes else right_aligned(values),
        )

    def __repr__(self) -> str:
        return self.to_string()

    def _without_rows(self) -> Self:
        return type(self)(self._fitted.without_rows())

    def _write(self, state: State) -> None:
        write_tree(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_tree(state))


register_model(Tree, SingleTreeModel)


def read_digits(digits: object) -> int:
    return whole_number("digits", digits, most=15)


def fitted_tree(model: object, argument: str) -> FittedTree:
    if not isinstance(model, Tree):
        raise TypeError(f"{argument} must be a tree from tree(), not {type(model).__name__}.")
    return model._fitted


_QUARTILES = ("Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max.")


def _four_digits(value: float) -> str:
    return significant([value], 4)[0]


def _ratio(top: float, bottom: float) -> str:
    quotient = _four_digits(top / bottom if bottom > 0 else math.nan)
    return f"{quotient} = {_four_digits(top)} / {format_number(bottom, 4)} "


def _spread(residuals: pd.Series) -> list[str]:
    """Return the two lines of R's `summary` of a vector."""
    quartiles = r_quantiles(residuals.to_numpy(), np.arange(5) / 4)
    figures = [float(_four_digits(each)) for each in np.insert(quartiles, 3, r_mean(residuals))]
    if largest := max(map(abs, figures)):  # What is only rounding error shows as 0.
        figures = [round(value, max(0, round(7 - math.log10(largest)))) for value in figures]
    cells = format_numbers(figures)
    width = max(map(len, (*cells, *_QUARTILES)))
    return ["".join(f"{cell:>{width}} " for cell in line) for line in (_QUARTILES, cells)]


@dataclass(repr=False, eq=False)
class TreeSummary(RList):
    """R's summary of a tree."""

    call: str
    used: list[Label] | None
    """The predictors that some split uses, unless that is all of them."""
    size: int
    df: float
    dev: float
    residuals: pd.Series | None
    misclass: tuple[float, float] | None
    """The weight of the rows that are not of their leaf's class, and that of all rows."""

    def __repr__(self) -> str:
        lines = ["", "Classification tree:" if self.misclass else "Regression tree:", self.call]
        if self.used:
            lines.append("Variables actually used in tree construction:")
            lines += format_names([f'"{name}"' for name in self.used])
        lines.append(f"Number of terminal nodes:  {self.size} ")
        lines.append(f"Residual mean deviance:  {_ratio(self.dev, self.df)}")
        if self.misclass:
            wrong, total = self.misclass
            rate = f"{_four_digits(wrong / total)} = {format_number(wrong)}"
            lines.append(f"Misclassification error rate: {rate} / {format_number(total)} ")
        else:
            lines += ["Distribution of residuals:", *_spread(self.residuals)]
        return "\n".join(lines)


@summary.register
def _summarise_tree(object: Tree) -> TreeSummary:
    fitted = object._fitted
    nodes, names, training = fitted.nodes, fitted.schema.names, fitted.training
    used = [names[column] for column in pd.unique(nodes.column[nodes.inner])]
    size, total = int(nodes.is_leaf.sum()), float(nodes.weight[0])
    residuals = training.targets - nodes.value[fitted.where]
    classifies = bool(fitted.schema.classes)
    if not classifies:
        fitted.require_rows("A summary needs their residuals, so print the tree instead.")
    return TreeSummary(
        call=fitted.call,
        used=used if len(used) < len(names) else None,
        size=size,
        df=total - size,
        dev=r_sum(nodes.deviance[nodes.is_leaf]),
        residuals=None if classifies else pd.Series(residuals, training.index, name="residuals"),
        misclass=(r_sum(nodes.errors[nodes.is_leaf]), total) if classifies else None,
    )


@unported_arguments(
    "x",
    y="The response is always kept, as the field y.",
    wts="The weights are always kept, as the field weights.",
)
@named_arguments
@records_call
def tree(
    formula: str,
    data: Any = None,
    weights: Any = None,
    subset: Any = None,
    na_action: Any = None,
    control: Any = None,
    method: str = "recursive.partition",
    split: str = "deviance",
    model: bool = False,
    *,
    mincut: float | None = None,
    minsize: float | None = None,
    mindev: float | None = None,
) -> Tree:
    """Grow one classification or regression tree, as R's package tree does. It draws nothing.

    Args:
        formula: Such as "y ~ .". A categorical or text response means classification.
        data: The table in which the formula's names are looked up.
        weights: How many rows each row counts as, also in the size of a node; or a column's name.
        subset: The rows to use: positions from 0, a boolean mask, or a `pd.Index` of labels.
        na_action: `na_omit`, `na_fail` or `na_roughfix`. By default, `na_omit` with a warning.
        control: The result of `tree_control`.
        method: As in R, it has no effect. Only "model.frame" is not ported.
        split: Only "deviance" is ported.
        model: It has no effect, since the rows that `cv_tree` needs are always kept in memory.
        mincut: The fewest rows in a child.
        minsize: The fewest rows in a node that is split.
        mindev: The share of the root's deviance that a split must remove.

    >>> from pyrandomforest import load_dataset
    >>> tree("medv ~ .", load_dataset("Boston"), mindev=0.1).frame["var"].tolist()
    ['rm', 'lstat', '<leaf>', '<leaf>', '<leaf>']
    """
    flag("model", model)
    if choice("split", split, ["deviance", "gini"]) == "gini":
        raise not_ported('split="gini"', 'Leave it at "deviance".')
    if method == "model.frame":
        raise not_ported('method="model.frame"')
    if (action := action_name(na_action)) == "na_pass":
        raise not_ported("Growing a tree on missing values", "Use na_omit or na_roughfix.")
    limits = read_control(control, mincut=mincut, minsize=minsize, mindev=mindev)
    training = read_formula(
        "tree", formula, data, subset=subset, weights=weights, na_action=action or "na_exclude"
    )
    schema, x, y = training.schema, training.x, training.targets
    assert schema.response is not None
    if action is None and training.na_exclude_index is not None:
        given = len(training.na_exclude_index[0])
        warn(
            f"As in R, {given - len(y):,} of {given:,} rows were dropped for missing values. Say "
            "so with na_action=na_omit, or fill them in with na_action=na_roughfix."
        )
    if long := [each.name for each in schema.predictors if len(each.levels) > MAX_LEVELS]:
        raise ValueError(
            f"A tree takes at most {MAX_LEVELS:,} levels, even if ordered. Give {listing(long)} "
            "as numbers, with .cat.codes."
        )
    if not schema.classes:
        check_response(schema.response.name, y)
    w = row_weights(training)
    if w.sum() < limits.minsize <= len(w):
        warn(
            f"The weights add up to {w.sum():.3g}, less than minsize, so the tree cannot split. "
            "They count as numbers of rows: divide them by their mean."
        )
    nodes, where = grow_tree(schema, x, y, w, limits)
    return Tree(FittedTree("", limits, nodes, training, where))
