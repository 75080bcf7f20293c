# ruff: noqa: F401
"""R's caret, for forests and boosting: splitting, preprocessing, tuning and judging."""

from pyrandomforest.packages.caret.call import train
from pyrandomforest.packages.caret.comparison import diff, resamples
from pyrandomforest.packages.caret.confusion import (
    F_meas,
    confusionMatrix,
    negPredValue,
    posPredValue,
    precision,
    recall,
    sensitivity,
    specificity,
)
from pyrandomforest.packages.caret.control import trainControl
from pyrandomforest.packages.caret.dummy_vars import dummyVars
from pyrandomforest.packages.caret.filters import findCorrelation, nearZeroVar
from pyrandomforest.packages.caret.grid import expand_grid
from pyrandomforest.packages.caret.model import Train, varImp
from pyrandomforest.packages.caret.plots import bwplot, dotplot
from pyrandomforest.packages.caret.preprocessing import PreProcess, preProcess
from pyrandomforest.packages.caret.scores import MAE, R2, RMSE, postResample
from pyrandomforest.packages.caret.splitting import (
    createDataPartition,
    createFolds,
    createMultiFolds,
    createResample,
    downSample,
    upSample,
)
from pyrandomforest.packages.caret.summaries import (
    defaultSummary,
    mnLogLoss,
    multiClassSummary,
    prSummary,
    twoClassSummary,
)
