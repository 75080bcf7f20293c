"""`plot` of a survival forest or its prediction."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.packages.ranger.model import Ranger, predictions
from pyrandomforest.packages.ranger.prediction import RangerPrediction
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import INK, PALETTE, Axes, axes, legend

_MAX_CURVES, _MIN_STEPS = 40, 15
_PALE_BLUE = "#A9CCE3"


@plot.register(Ranger)
@plot.register(RangerPrediction)
def plot_curves(x: Ranger | RangerPrediction, *, ax: Axes = None, **graphics: Any) -> pd.DataFrame:
    """Draw each row's survival curve, or some of many rows' and their mean. Return those drawn."""
    par = Graphics("plot", graphics)
    if x.treetype != "Survival":
        raise TypeError("plot() draws only a survival forest of ranger's. See varImpPlot.")
    table = predictions(x)
    if not isinstance(table, pd.DataFrame) or table.columns.name != "time":
        raise ValueError("plot() needs the curves, which predict() gives with its default type.")
    if (table := table.dropna()).empty:
        raise ValueError("There is no curve to draw.")
    ax, times, drawn = axes(ax), np.append(0, table.columns), table
    kind = "s" if len(times) > _MIN_STEPS else "o"  # Nothing is known between a few points.

    def draw(curve: Any, series: int, **usual: Any) -> Any:
        return par.draw(ax, times, np.append(1, curve), series, kind, **usual)

    if len(table) <= len(PALETTE):
        legend(ax, [draw(curve, k) for k, curve in enumerate(table.to_numpy())], table.index)
    else:  # These range evenly from the lowest curve to the highest.
        ranks = np.unique(np.linspace(0, len(table) - 1, _MAX_CURVES).round().astype(int))
        drawn = table.iloc[np.argsort(table.sum(axis=1).to_numpy(), kind="stable")[ranks]]
        lines = [draw(curve, 1, col=_PALE_BLUE, lwd=0.6) for curve in drawn.to_numpy()]
        names = [f"Mean of {len(table):,} rows", f"{len(drawn)} single rows"]
        legend(ax, [draw(table.mean(), 0, col=INK, lwd=1.4), lines[0]], names)
    ax.set_ylim(-0.02, 1.02)
    main = "Survival out of bag" if isinstance(x, Ranger) else "Predicted survival"
    par.finish(ax, main, "Time", "Chance of surviving")
    return drawn
