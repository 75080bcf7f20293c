"""The picture of Boruta's decisions."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest.packages.boruta.selection import BorutaResult, histories
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SKY,
    Axes,
    axes,
    height_for,
    legend,
    name_ticks,
)

_COLOURS = {"Confirmed": BLUE, "Tentative": ORANGE, "Rejected": GREY, "Shadow": SKY}


@plot.register
def _plot_boruta(x: BorutaResult, *, ax: Axes = None, **graphics: Any) -> None:
    """Draw a box of each predictor's importances, in the colour of its decision."""
    par, table = Graphics("plot", graphics), pd.concat(histories(x), axis=1)
    order = np.argsort(table.median().to_numpy(), kind="stable")
    kinds, table = np.array([*x.finalDecision, *["Shadow"] * 3])[order], table.iloc[:, order]
    ax, boxes = axes(ax, (6.4, height_for(table.columns))), {}
    for place, (kind, (_, values)) in enumerate(zip(kinds, table.items(), strict=True)):
        low, first, median, third, high = values.quantile([0, 0.25, 0.5, 0.75, 1])
        ax.hlines(place, low, high, color=_COLOURS[kind], linewidth=1)
        (boxes[kind],) = ax.barh(place, third - first, 0.6, first, color=_COLOURS[kind])
        ax.vlines(median, place - 0.3, place + 0.3, color=INK, linewidth=1)
    ax.use_sticky_edges = False
    name_ticks(ax.yaxis, table.columns)
    ax.set_ylim(-0.7, len(order) - 0.3)
    shown = [kind for kind in _COLOURS if kind in boxes]
    legend(ax, [boxes[kind] for kind in shown], shown)
    par.finish(ax, "Boruta", "Scaled permutation importance in each run")
