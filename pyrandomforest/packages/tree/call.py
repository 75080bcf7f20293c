"""`tree()` itself."""

from typing import Any

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    unported_arguments,
)
from pyrandomforest._util.fields import records_call
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data import MAX_LEVELS
from pyrandomforest.data.columns.missing import action_name
from pyrandomforest.engine.checks import check_response
from pyrandomforest.packages.inputs import read_formula, row_weights
from pyrandomforest.packages.tree.fitted import FittedTree
from pyrandomforest.packages.tree.growing import grow_tree, read_control
from pyrandomforest.packages.tree.model import Tree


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
        weights: How many rows each row counts as, or a column's name.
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
