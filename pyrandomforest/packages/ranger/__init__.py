"""R's ranger package: its arguments and results, as a way into the parallel engine."""

from pyrandomforest.packages.ranger.call import fit_ranger, ranger
from pyrandomforest.packages.ranger.model import Ranger, predictions, treeInfo

__all__ = ["Ranger", "fit_ranger", "predictions", "ranger", "treeInfo"]
