"""The ways in, the one fit, its accumulators and results, `predict` and `combine`."""

from pyrandomforest.forest.growing import combine, grow
from pyrandomforest.forest.model import RandomForest, predict
from pyrandomforest.forest.random_forest import randomForest

__all__ = ["RandomForest", "combine", "grow", "predict", "randomForest"]
