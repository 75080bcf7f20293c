"""`varImpPlot` and the picture of `vimp`: charts of the predictors' importance."""

from typing import Any

import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest.explain.importance import importance
from pyrandomforest.explain.vimp import Vimp
from pyrandomforest.model.base import model_of
from pyrandomforest.plots.generic import invisible, plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import GREY, PALETTE, Axes, axes, height_for, panels

_USUAL_VARIABLES = 30


@invisible
def varImpPlot(
    x: Any,
    sort: bool = True,
    n_var: int | None = None,
    type: int | None = None,
    class_: Any = None,
    scale: bool = True,
    main: str | None = None,
    *,
    ax: Axes = None,
    **graphics: Any,
) -> pd.DataFrame:
    """Draw a dot chart of each importance measure, and return those measures for all predictors.

    Args:
        x: Any model.
        sort: Whether the most important come first. If not, all are shown in the data's order.
        n_var: How many to show; at most 30 by default.
        type: As in `importance`.
        class_: As in `importance`.
        scale: As in `importance`.
        main: The title.
        ax: The axes to draw on, or one for each measure.
        graphics: R's graphical parameters, such as `pch`, `col` and `cex`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=50, importance=True)
    >>> varImpPlot(rf, n_var=5).columns.tolist()
    ['%IncMSE', 'IncNodePurity']
    """
    par = Graphics("varImpPlot", {"main": main, **graphics}, ["sort", "n_var", "class_", "scale"])
    table = pd.DataFrame(importance(x, type, class_, scale)).iloc[:, -2:]
    sort = flag("sort", sort)
    count = _USUAL_VARIABLES if n_var is None else whole_number("n_var", n_var)
    charts = [table.iloc[:, place] for place in range(table.shape[1])]
    if sort:
        charts = [each.sort_values(ascending=False, kind="stable").iloc[:count] for each in charts]
    measured = model_of(x).importance()
    assert measured is not None
    impurity = pd.DataFrame(measured.values).columns[-1] if measured.is_impurity else None
    height = max(height_for(each.index) for each in charts)
    grid = panels(ax, 1, len(charts), (1.6 + 3.6 * len(charts), height))
    for panel, values in zip(grid, charts, strict=True):
        par.dots(panel, values)
        if values.name == impurity:
            panel.update_datalim([(0, 0)])  # As in R, only these axes start at 0.
            panel.autoscale(axis="x")
        panel.ticklabel_format(axis="x", scilimits=(-2, 4), useMathText=True)  # Short labels.
        panel.locator_params(axis="x", nbins=5)
        par.frame(panel, values.name if class_ is None else f"Accuracy lost for {values.name}")
    par.title(grid, "Variable importance")
    return table


@plot.register
def _plot_vimp(x: Vimp, n_var: int = _USUAL_VARIABLES, *, ax: Axes = None, **graphics: Any) -> None:
    par = Graphics("plot", graphics, ["n_var"])
    top = x.sort_values("importance", ascending=False).head(whole_number("n_var", n_var))
    ax = axes(ax, (5.6, height_for(top.index)))
    ax.axvline(0, color=GREY, linewidth=1)
    ax.hlines(range(len(top)), top.lower, top.upper, color=par.pick("col", 0, PALETTE[0]))
    par.dots(ax, top.importance)
    par.finish(ax, "Variable importance", "Rise in the out-of-bag error when shuffled")
