"""`summary` of a gbm: the relative influence of its predictors."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest.companions.gbm.ensemble import UNUSED, Ensemble
from pyrandomforest.companions.gbm.model import Gbm, read_tree_count
from pyrandomforest.companions.summary import summary
from pyrandomforest.companions.unported import not_ported
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import PALETTE, SIZE, Axes, axes, height_for, name_ticks
from pyrandomforest.rbase.arithmetic import r_row_sums, r_sum

_USUAL_BARS = 30


def _total_gains(trees: Ensemble, count: int, width: int) -> Floats:
    """Add up each column's gains as R does: within each tree, and then over the trees."""
    columns = np.where(trees.node == UNUSED, UNUSED, trees.column)[:count]
    totals = np.zeros(width)
    for column in np.unique(columns[columns != UNUSED]):
        using = np.unique(np.nonzero(columns == column)[0])
        totals[column] = r_sum(r_row_sums(trees.gain[using] * (columns[using] == column)))
    return totals


@summary.register
def summarise_gbm(
    object: Gbm,
    cBars: int | None = None,
    n_trees: int | None = None,
    plotit: bool = True,
    order: bool = True,
    method: Any = None,
    normalize: bool = True,
    *,
    ax: Axes = None,
    **graphics: Any,
) -> pd.DataFrame:
    """Return each predictor's share of the splits' gains, and draw the largest `cBars` of them."""
    look = Look("summary", graphics, ["cBars", "n_trees", "plotit", "order", "normalize"])
    if method not in (None, "relative.influence", "relative_influence"):
        raise not_ported("A method other than relative influence")
    bars = _USUAL_BARS if cBars is None else whole_number("cBars", cBars, least=0)
    fitted, names, order = object._fitted, object.var_names, flag("order", order)
    gains = _total_gains(fitted.result.trees, read_tree_count(fitted, n_trees), len(names))
    if flag("normalize", normalize) and gains.any():
        gains = 100 * gains / r_sum(gains)
    table = pd.DataFrame({"var": names, "rel.inf": gains}, names)
    ranked = table.sort_values("rel.inf", ascending=False, kind="stable")
    if flag("plotit", plotit):
        shown = ranked["rel.inf"].iloc[: bars or 10]
        ax = axes(ax, (SIZE[0], height_for(shown.index)))
        colours = [look.pick("col", place, PALETTE[0]) for place in range(len(shown))]
        ax.barh(range(len(shown)), shown, color=colours)
        name_ticks(ax.yaxis, shown.index)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        look.finish(ax, xlab="Relative influence")
    return ranked if order else table
