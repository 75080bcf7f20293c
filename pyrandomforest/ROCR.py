"""R's package ROCR: measures of a classifier at every cutoff, and their plots.

>>> from pyrandomforest.ROCR import performance, prediction
>>> performance(prediction([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]), "tpr", "fpr").y_values
[array([0. , 0.5, 0.5, 1. , 1. ])]
"""

from pyrandomforest.packages.rocr import performance, prediction
from pyrandomforest.plots.generic import plot

__all__ = ["performance", "plot", "prediction"]
