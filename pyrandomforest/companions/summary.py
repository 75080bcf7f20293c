"""`summary`, which dispatches on the model as in R."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import pandas as pd

from pyrandomforest._util.fields import RList
from pyrandomforest.analysis.inspection import treesize
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table

_MAX_PREDICTORS = 20


@singledispatch
def summary(object: Any, *args: Any, **kwargs: Any) -> Any:
    """Summarise a model: a tree's fit, a gbm's relative influence, or a forest's main figures.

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
    hint = " For data, use its describe() method." if hasattr(object, "describe") else ""
    raise TypeError(f"summary() takes a forest, tree or gbm, not {type(object).__name__}.{hint}")


@dataclass(frozen=True, repr=False)
class ForestOverview(RList):
    """A forest's printout, its trees' sizes and its predictors."""

    printout: str
    leaves: pd.Series | None
    """The least, mean and most leaves in a tree, if the trees were kept."""
    importance: pd.DataFrame
    """The overall columns of `rf.importance`, the most important predictor first."""

    def __repr__(self) -> str:
        lines = [self.printout, ""]
        if self.leaves is not None:
            least, mean, most = (format_number(count, 4) for count in self.leaves)
            lines += [f"Leaves per tree: {least} to {most}, mean {mean}", ""]
        top = self.importance.head(_MAX_PREDICTORS)
        cells = [format_numbers(column, 4) for column in top.to_numpy().T]
        lines.append(f"Unscaled importance, {len(top)} of {len(self.importance):,} predictors:")
        return "\n".join([*lines, format_table(top.index, top.columns, cells)])


@summary.register
def _summarise_forest(object: RandomForest) -> ForestOverview:
    overall = object.importance.iloc[:, -2:]
    leaves = None
    if object.forest is not None:
        leaves = pd.Series(treesize(object)).agg(["min", "mean", "max"])
    ranked = overall.sort_values(overall.columns[0], ascending=False, kind="stable")
    return ForestOverview(repr(object), leaves, ranked)
