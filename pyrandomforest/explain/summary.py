"""`summary`, which dispatches on the model as in R."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.fields import RList
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.model.base import is_model, model_of
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table

_MAX_PREDICTORS = 20


@singledispatch
def summary(object: Any, *args: Any, **kwargs: Any) -> Any:
    """Summarise a model: a tree's fit, a gbm's relative influence, or a forest's main figures.

    A `train` fit has the summary of its final model.

    Args:
        object: The model, or a result of `resamples` or `diff`.
        args: Further arguments for a gbm: `cBars` is how many predictors to draw, `n_trees` how
            many trees to use, `plotit` whether to draw, `order` whether to sort, and `normalize`
            whether the influences sum to 100.
        kwargs: The same arguments, by name.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=50, random_state=1)
    >>> sorted(summary(rf).importance.index[:2])
    ['lstat', 'rm']
    """
    if not is_model(object):
        is_data = isinstance(object, pd.DataFrame | pd.Series)
        hint = " For data, use its describe() method." * is_data
        raise TypeError(f"summary() takes a fitted model, not {type(object).__name__}.{hint}")
    if args or kwargs:
        raise TypeError("summary() takes further arguments only for a gbm.")
    model, leaves, ranked = model_of(object), None, None
    if kept := model.forest and model.forest.get(KeptTrees):
        leaves = pd.Series(np.diff(kept.trees.starts) // 2 + 1).agg(["min", "mean", "max"])
    if measured := model.importance():
        overall = pd.DataFrame(measured.values).iloc[:, -2:]
        ranked = overall.sort_values(overall.columns[0], ascending=False, kind="stable")
    return ForestOverview(model.printout(), leaves, ranked)


@dataclass(frozen=True, repr=False)
class ForestOverview(RList):
    """A forest's printout, its trees' sizes and its predictors."""

    printout: str
    leaves: pd.Series | None
    """The least, mean and most leaves in a tree, if the trees were kept."""
    importance: pd.DataFrame | None
    """The overall measures of importance, if there are any, the most important predictor first."""

    def __repr__(self) -> str:
        lines = [self.printout, ""]
        if self.leaves is not None:
            least, mean, most = (format_number(count, 4) for count in self.leaves)
            lines += [f"Leaves per tree: {least} to {most}, mean {mean}", ""]
        if self.importance is None:
            return "\n".join(lines[:-1])
        top = self.importance.head(_MAX_PREDICTORS)
        cells = [format_numbers(column, 4) for column in top.to_numpy().T]
        lines.append(f"Unscaled importance, {len(top)} of {len(self.importance):,} predictors:")
        return "\n".join([*lines, format_table(top.index, top.columns, cells)])
