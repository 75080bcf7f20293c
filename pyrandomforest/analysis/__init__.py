"""What one works out from a fitted forest, or by fitting several."""

from pyrandomforest.analysis.anatomy import getTree, treesize, varUsed
from pyrandomforest.analysis.centers import classCenter
from pyrandomforest.analysis.elimination import rfcv
from pyrandomforest.analysis.importances import importance
from pyrandomforest.analysis.imputation import rfImpute
from pyrandomforest.analysis.margins import margin
from pyrandomforest.analysis.outliers import outlier
from pyrandomforest.analysis.tuning import tuneRF

__all__ = [
    "classCenter",
    "getTree",
    "importance",
    "margin",
    "outlier",
    "rfImpute",
    "rfcv",
    "treesize",
    "tuneRF",
    "varUsed",
]
