"""What one works out from a fitted forest, or by fitting several."""

from pyrandomforest.analysis.anatomy import getTree, treesize, varUsed
from pyrandomforest.analysis.importances import importance

__all__ = ["getTree", "importance", "treesize", "varUsed"]
