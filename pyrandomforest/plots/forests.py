"""A forest's error curves and its chart of importance."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest.analysis.importances import importance
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.forest.results import TestResults, tree_numbers
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.notebook import invisible
from pyrandomforest.plots.style import INK, PALETTE, Axes, axes, height_for, legend, panels

_USUAL_VARIABLES = 30
_IMPURITY = ("MeanDecreaseGini", "IncNodePurity")


def _curves(scores: RandomForest | TestResults | None, name: str) -> pd.DataFrame | None:
    if scores is None or scores.mse is None:
        return None if scores is None else scores.err_rate
    return pd.DataFrame({name: scores.mse}, tree_numbers(len(scores.mse)))


@plot.register
def plot_forest(
    x: RandomForest, type: str = "l", main: str | None = None, *, ax: Axes = None, **graphics: Any
) -> pd.DataFrame | np.ndarray:
    """Draw the errors after each tree. Return `err_rate` or `mse`, beside the test set's if any."""
    look = Look("plot", {"type": type, "main": main, **graphics})
    if x.type == "unsupervised":
        raise ValueError("An unsupervised forest has no errors to plot. See MDSplot.")
    own, test = _curves(x, "OOB"), _curves(x.test, "Test")
    if own is None:
        raise ValueError(
            "This forest has no out-of-bag errors, as after combining forests that grew on "
            "different rows."
        )
    table = own.copy() if test is None else pd.concat([own, test.iloc[:, :1]], axis=1)
    ax, lines = axes(ax), []
    for place in range(table.shape[1]):
        curve = table.iloc[:, place]
        usual: dict[str, Any] = {"col": PALETTE[(place - 1) % len(PALETTE)], "lwd": 0.8}
        if place in (0, own.shape[1]):
            usual = {"col": INK, "lty": "--" if place else "-"}
        lines.append(look.draw(ax, curve.index, curve.to_numpy(), place, **usual))
        # A forest combined without its data knows only single points, which make no line.
        alone = (curve.notna() & curve.shift(1).isna() & curve.shift(-1).isna()).to_numpy()
        if type == "l" and alone.any():
            lines[-1].set(marker="o", markevery=alone)
    lines[0].set_zorder(3)
    legend(ax, lines, table.columns)
    ax.locator_params(axis="x", integer=True)
    measure = "Error rate" if x.classes else "Mean squared error"
    look.finish(ax, "Error as the forest grows", "Trees", measure)
    return table if table.shape[1] > 1 else table["OOB"].to_numpy(copy=True)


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
        x: The forest, from `randomForest` or `ranger`.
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
    look = Look("varImpPlot", {"main": main, **graphics}, ["sort", "n_var", "class_", "scale"])
    table = pd.DataFrame(importance(x, type, class_, scale)).iloc[:, -2:]
    sort = flag("sort", sort)
    count = _USUAL_VARIABLES if n_var is None else whole_number("n_var", n_var)
    charts = [table.iloc[:, place] for place in range(table.shape[1])]
    if sort:
        charts = [each.sort_values(ascending=False, kind="stable").iloc[:count] for each in charts]
    height = max(height_for(each.index) for each in charts)
    grid = panels(ax, 1, len(charts), (1.6 + 3.6 * len(charts), height))
    for panel, values in zip(grid, charts, strict=True):
        look.dots(panel, values)
        if values.name in _IMPURITY or getattr(x, "importance_mode", None) == "impurity":
            panel.update_datalim([(0, 0)])  # As in R, only these axes start at 0.
            panel.autoscale(axis="x")
        look.frame(panel, values.name if class_ is None else f"Accuracy lost for {values.name}")
    look.title(grid, "Variable importance")
    return table
