"""R's ranger package: its arguments and results, as a way into the parallel engine."""

from pyrandomforest.forest.ranger.call import fit_ranger, ranger
from pyrandomforest.forest.ranger.inspection import treeInfo
from pyrandomforest.forest.ranger.model import Ranger, predictions

__all__ = ["Ranger", "fit_ranger", "predictions", "ranger", "treeInfo"]
