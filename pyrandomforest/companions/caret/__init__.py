# ruff: noqa: F401
"""R's caret, for forests and boosting: splitting, preprocessing, tuning and judging."""

from pyrandomforest.companions.caret.class_scores import (
    F_meas,
    negPredValue,
    posPredValue,
    precision,
    recall,
    sensitivity,
    specificity,
)
from pyrandomforest.companions.caret.comparison import diff, resamples
from pyrandomforest.companions.caret.confusion import confusionMatrix
from pyrandomforest.companions.caret.control import trainControl
from pyrandomforest.companions.caret.drawing import bwplot, dotplot
from pyrandomforest.companions.caret.dummy_vars import dummyVars
from pyrandomforest.companions.caret.filters import findCorrelation, nearZeroVar
from pyrandomforest.companions.caret.grid import expand_grid
from pyrandomforest.companions.caret.importances import varImp
from pyrandomforest.companions.caret.model import Train
from pyrandomforest.companions.caret.preprocessing import PreProcess, preProcess
from pyrandomforest.companions.caret.sampling import downSample, upSample
from pyrandomforest.companions.caret.scores import MAE, R2, RMSE, postResample
from pyrandomforest.companions.caret.splitting import (
    createDataPartition,
    createFolds,
    createMultiFolds,
    createResample,
)
from pyrandomforest.companions.caret.summaries import (
    defaultSummary,
    mnLogLoss,
    multiClassSummary,
    prSummary,
    twoClassSummary,
)
from pyrandomforest.companions.caret.tuning import train
