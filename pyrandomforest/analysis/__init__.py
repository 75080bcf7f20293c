"""What one works out from a fitted forest, or by fitting several."""

import sys

from pyrandomforest.analysis import feature_selection
from pyrandomforest.analysis.centers import classCenter
from pyrandomforest.analysis.feature_selection import rfcv
from pyrandomforest.analysis.importances import importance
from pyrandomforest.analysis.imputation import rfImpute
from pyrandomforest.analysis.inspection import getTree, treesize, varUsed
from pyrandomforest.analysis.margins import margin
from pyrandomforest.analysis.outliers import outlier

# Pickles of rfcv's result from release 0.1.0 name this module.
sys.modules[f"{__name__}.elimination"] = feature_selection

__all__ = [
    "classCenter",
    "getTree",
    "importance",
    "margin",
    "outlier",
    "rfImpute",
    "rfcv",
    "treesize",
    "varUsed",
]
