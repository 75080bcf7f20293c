"""The tuning curve of `train`, and the chart of `varImp`."""

from typing import Any

import pandas as pd

from pyrandomforest._util.arguments import choice, whole_number
from pyrandomforest.companions.caret.importances import VariableImportance
from pyrandomforest.companions.caret.model import Train
from pyrandomforest.companions.unported import unported_arguments
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import Axes, axes, height_for, panels

_RESAMPLING = {
    "boot": "Bootstrap",
    "cv": "Cross-Validation",
    "repeatedcv": "Repeated Cross-Validation",
    "oob": "Out of Bag",
}
_MAX_PANELS = 12


@plot.register(Train)
@unported_arguments("plotType", "digits", "xTrans", "nameInStrip")
def plot_train(
    x: Train, *, metric: str | None = None, ax: Axes = None, **graphics: Any
) -> pd.DataFrame:
    """Draw a metric against `mtry`, and return those two columns of `results`."""
    look = Look("plot", graphics, ["metric"])
    if len(x.results) < 2:
        raise ValueError("Only one mtry was tried, so there is no curve. Raise tuneLength.")
    metric = choice("metric", x.metric if metric is None else metric, x.perfNames)
    ax = axes(ax)
    look.draw(ax, x.results.mtry, x.results[metric], type="o")
    ax.locator_params(axis="x", integer=True)
    label = f"{metric} ({_RESAMPLING[x.control.method]})"
    look.finish(ax, "", "Randomly selected predictors (mtry)", label)
    return x.results[["mtry", metric]]


@plot.register
def plot_importance(
    x: VariableImportance, top: int | None = None, *, ax: Axes = None, **graphics: Any
) -> pd.DataFrame:
    """Draw a dot chart of the `top` predictors, with a panel for each class. Return their rows."""
    look = Look("plot", graphics, ["top"])
    table = x._ranked().iloc[: None if top is None else whole_number("top", top)]
    count = table.shape[1]
    if count > _MAX_PANELS:
        raise ValueError(
            f"There are {count:,} classes, and the chart has room for {_MAX_PANELS}. "
            "Use varImpPlot(fit.finalModel)."
        )
    grid = panels(ax, 1, count, (3.6 + 2 * count, height_for(table.index)))
    for place, panel in enumerate(grid):
        look.dots(panel, table.iloc[:, place])
        panel.update_datalim([(table.min(axis=None), 0), (table.max(axis=None), 0)])
        panel.autoscale(axis="x")
        panel.tick_params(labelleft=place == 0)
        look.frame(panel, "Importance" if count == 1 else f"Importance for\n{table.columns[place]}")
    look.title(grid)
    return table
