"""`autoplot`, and the importance of the package vip."""

from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, whole_number
from pyrandomforest.explain.importance import importance
from pyrandomforest.packages.tidymodels.metrics import ConfusionMatrix
from pyrandomforest.packages.tidymodels.tuning import TuneResults
from pyrandomforest.plots.generic import invisible
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import (
    FAINT,
    PALETTE,
    Axes,
    axes,
    height_for,
    legend,
    name_ticks,
    panels,
)


@invisible
@singledispatch
def autoplot(object: Any, **options: Any) -> pd.DataFrame:
    """Draw the result, `object`, of `tune_grid`, `roc_curve` or `conf_mat`. Return its figures.

    The `options` are `ax` and R's graphical parameters and, for a search, one `metric` to show.

    >>> from pyrandomforest import tidymodels as tm
    >>> autoplot(tm.conf_mat({"y": ["a", "b"], "fit": ["a", "a"]}, "y", "fit")).shape
    (2, 2)
    """
    raise TypeError(
        f"autoplot() draws the result of tune_grid, roc_curve or conf_mat, not {object!r:.60}."
    )


def _lines(par: Graphics, ax: Axes, table: pd.DataFrame, by: list[str], *xy: str, type: str) -> Any:
    """Draw a line for each value of the columns `by`, and return the lines by those values."""
    groups = table.groupby(by, sort=False, observed=True) if by else [((), table)]
    return {
        ", ".join(map(str, key)): par.draw(ax, part[xy[0]], part[xy[1]], series, type)
        for series, (key, part) in enumerate(groups)
    }


@autoplot.register
def _search(object: TuneResults, metric: Any = None, ax: Axes = None, **graphics: Any) -> Any:
    par, table = Graphics("autoplot", graphics, ["metric"]), object.collect_metrics()
    names = [each.name for each in object.metrics]
    labels = {each.id: each.label for each in object.parameters}
    names = names if metric is None else [choice("metric", metric, names)]
    counts = table[list(labels)].nunique().sort_values(ascending=False, kind="stable")
    if not (varied := counts.index[counts > 1].tolist()):
        raise ValueError("Only one candidate was tried, so there is nothing to draw.")
    is_regular = counts.prod() == table[".config"].nunique()
    along, others = (varied[:1], varied[1:]) if is_regular else (varied, [])
    size = 3.2 + 3 * len(along), 1.4 + 1.9 * len(names)
    grid = np.reshape(panels(ax, len(names), len(along), size), (len(names), -1))
    for (row, column), panel in np.ndenumerate(grid):
        own = table[table[".metric"] == names[row]].sort_values([*others, along[column]])
        lines = _lines(par, panel, own, others, along[column], "mean", type="po"[int(is_regular)])
        if own[along[column]].dtype.kind == "i":
            panel.locator_params(axis="x", integer=True)
        below = labels[along[column]] if row == len(names) - 1 else ""
        par.frame(panel, below, "" if column else names[row])
        if others and not row:
            legend(panel, list(lines.values()), lines, ", ".join(others))
    par.title(list(grid.flat))
    return table[table[".metric"].isin(names)]


@autoplot.register
def _curve(object: pd.DataFrame, ax: Axes = None, **graphics: Any) -> pd.DataFrame:
    if list(object.columns[-3:]) != [".threshold", "specificity", "sensitivity"]:
        raise TypeError("The only table that autoplot() draws is the result of roc_curve().")
    par, ax, by = Graphics("autoplot", graphics), axes(ax, (5.6, 4.6)), list(object.columns[:-3])
    ax.plot([0, 1], [0, 1], color=FAINT)
    table = object.assign(specificity=1 - object.specificity)
    lines = _lines(par, ax, table, by, "specificity", "sensitivity", type="l")
    if by:
        legend(ax, list(lines.values()), lines)
    ax.set_aspect("equal")
    par.finish(ax, "", "1 - specificity", "sensitivity")
    return object


@autoplot.register
def _heat_map(
    object: ConfusionMatrix, type: str = "heatmap", ax: Axes = None, **graphics: Any
) -> Any:
    choice("type", type, ["heatmap"])
    par, ax, table = Graphics("autoplot", graphics), axes(ax, (5, 4.4)), object.table
    ax.imshow(table, cmap="Blues", vmin=0, vmax=2 * table.to_numpy().max())
    for (row, column), count in np.ndenumerate(table):
        ax.text(column, row, f"{count:,}", ha="center", va="center")
    name_ticks(ax.xaxis, table.columns)
    name_ticks(ax.yaxis, table.index)
    par.finish(ax, "", "Truth", "Prediction")
    return table


@named_arguments
def vi(object: Any, scale: bool = False) -> pd.DataFrame:
    """Return the importance of the columns that a model's trees read, with the greatest first.

    Args:
        object: Any fitted model. A randomForest's figure is its permutation importance, if it has
            that.
        scale: Whether to give the figures as percentages of the greatest.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> vi(randomForest("medv ~ rm + chas", load_dataset("Boston"), ntree=20)).Variable.tolist()
    ['rm', 'chas']
    """
    values = pd.DataFrame(importance(object)).iloc[:, -2:].iloc[:, 0]
    unit = 100 / values.max() if scale else 1
    values = values.sort_values(ascending=False, kind="stable") * unit
    return pd.DataFrame({"Variable": values.index, "Importance": values.to_numpy()})


@invisible
def vip(
    object: Any, num_features: int = 10, geom: str = "col", *, ax: Axes = None, **graphics: Any
) -> pd.DataFrame:
    """Draw the greatest figures of `vi`, and return them.

    Args:
        object: Any fitted model.
        num_features: How many to show.
        geom: "col" for bars, or "point".
        ax: The axes to draw on.
        graphics: R's graphical parameters, such as `main` and `col`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> len(vip(randomForest("medv ~ .", load_dataset("Boston"), ntree=20)))
    10
    """
    par, has_bars = Graphics("vip", graphics), choice("geom", geom, ["col", "point"]) == "col"
    table = vi(object).head(whole_number("num_features", num_features))
    ax = axes(ax, (6.4, height_for(table.Variable.tolist())))
    points = Graphics("vip", {"type": "n" if has_bars else None, **graphics})
    points.dots(ax, table.set_index("Variable").Importance)
    if has_bars:
        ax.barh(range(len(table)), table.Importance, color=par.pick("col", 0, PALETTE[0]), zorder=2)
    par.finish(ax, "", "Importance")
    return table
