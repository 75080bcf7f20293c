"""R's plots, drawn with matplotlib, which is imported when the first is drawn."""

from pyrandomforest.plots.forests import varImpPlot
from pyrandomforest.plots.generic import plot

__all__ = ["plot", "varImpPlot"]
