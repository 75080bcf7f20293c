"""`randomForest()`: settings, the fit loop, results, printing, `predict` and storage."""

from pyrandomforest.forest.call import randomForest
from pyrandomforest.forest.growing import combine, grow
from pyrandomforest.forest.model import RandomForest, predict

__all__ = ["RandomForest", "combine", "grow", "predict", "randomForest"]
