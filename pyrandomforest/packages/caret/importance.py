"""`varImp`: importance as caret reports it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, unported_arguments
from pyrandomforest._util.fields import RList
from pyrandomforest.explain.importance import importance
from pyrandomforest.explain.summary import summary
from pyrandomforest.model.base import is_model, model_of
from pyrandomforest.packages.caret.model import Train
from pyrandomforest.packages.gbm.model import Gbm
from pyrandomforest.packages.rpart.model import Rpart
from pyrandomforest.rbase.arithmetic import r_mean
from pyrandomforest.rbase.printing import format_numbers, format_table

_MAX_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False)
class VariableImportance(RList):
    """What `varImp` returns for a result of `train`. `plot` draws it."""

    importance: pd.DataFrame
    """Predictors in the model's order, by `Overall` or by class."""
    model: str = "rf"
    """The method that was tuned, such as "rf"."""

    def _ranked(self) -> pd.DataFrame:
        """Put the largest row maximum first. Two classes have the same figures, so show one."""
        table = self.importance
        if table.shape[1] == 2:
            table = table.iloc[:, :1].set_axis(["Importance"], axis=1)
        return table.iloc[np.argsort(-table.max(axis=1).to_numpy(), kind="stable")]

    def __repr__(self) -> str:
        table, lines = self._ranked(), [f"{self.model} variable importance", ""]
        if table.shape[1] > 1:
            lines.append("  variables are sorted by maximum importance across the classes")
        if len(table) > _MAX_SHOWN:
            shown = f"{_MAX_SHOWN} most important variables shown"
            lines += [f"  only {shown} (out of {len(table)})", ""]
        top = table.head(_MAX_SHOWN)
        cells = [format_numbers(column, 4) for column in top.to_numpy().T]
        return "\n".join([*lines, format_table(top.index, top.columns, cells)])


def _importance_table(fit: Any) -> pd.DataFrame:
    """Return a model's first measure of importance as `Overall`, or its measures by class."""
    if isinstance(fit, Gbm):  # caret does not make its gains sum to 100, as `importance` does.
        gains = summary(fit, plotit=False, order=False, normalize=False)
        return gains[["rel.inf"]].set_axis(["Overall"], axis=1)
    if isinstance(fit, Rpart):  # caret counts the competitors, and not the surrogates.
        splits = fit.splits[fit.splits.adj == 0]
        gains = splits.improve.groupby(level=0, sort=False).sum()
        return gains.reindex(model_of(fit).schema.names, fill_value=0.0).to_frame("Overall")
    table, classes = pd.DataFrame(importance(fit)), model_of(fit).schema.class_labels
    if not classes or table.shape[1] == 1:
        return table.iloc[:, :1].set_axis(["Overall"], axis=1)
    table = table.iloc[:, : len(classes)]
    if len(classes) == 2:
        means = np.array([r_mean(row) for row in table.to_numpy()])
        return pd.DataFrame(np.column_stack([means, means]), table.index, table.columns)
    return table


@unported_arguments("useModel", "nonpara", type="Use importance(fit, type=...).")
@named_arguments
def varImp(object: Any, scale: bool = True) -> Any:
    """Return permutation importance if it was measured, and otherwise the fall in impurity.

    Args:
        object: Any model, which gives a DataFrame. The result of `train` gives an object that
            prints and plots, with the table as its `importance`.
        scale: For the result of `train`, whether to rescale the table to run from 0 to 100.

    >>> from pyrandomforest import load_dataset, set_seed, train, trainControl
    >>> set_seed(1)
    >>> fit = train("Species ~ .", load_dataset("iris"), ntree=50, trControl=trainControl("cv", 5))
    >>> print(round(varImp(fit).importance.Overall["Petal.Length"], 5))
    80.02675
    """
    scale = flag("scale", scale)
    if not is_model(object):
        raise TypeError(
            f"varImp() takes a fitted model, such as a forest, a gbm or the result of train(), not "
            f"{type(object).__name__}."
        )
    if not isinstance(object, Train):
        return _importance_table(object)
    table = _importance_table(object.finalModel)
    if scale:
        raised = table - table.min(axis=None)
        span = raised.max(axis=None)
        table = raised / span * 100 if span else 100.0 * (table > 0)  # R divides 0 by 0.
    return VariableImportance(table, object.method)
