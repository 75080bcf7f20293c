"""R's plots, drawn with matplotlib, which is imported when the first is drawn."""

from pyrandomforest.plots import shap  # noqa: F401  (It registers `plot` for SHAP values.)
from pyrandomforest.plots.forests import varImpPlot
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.partial import partialPlot
from pyrandomforest.plots.rows import MDSplot
from pyrandomforest.plots.tuning import tuneRF

__all__ = ["MDSplot", "partialPlot", "plot", "tuneRF", "varImpPlot"]
