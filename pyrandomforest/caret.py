"""R's package caret. With it, `caret.train` still works once `train` names your training rows.

>>> from pyrandomforest import caret, load_dataset
>>> iris = load_dataset("iris")
>>> train = iris.iloc[caret.createDataPartition(iris.Species, p=0.8, list=False)]
>>> caret.train("Species ~ .", train, ntree=50, trControl=caret.trainControl("oob")).modelType
'Classification'
"""

from pyrandomforest.explain.summary import summary
from pyrandomforest.model.prediction import predict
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
from pyrandomforest.packages.caret.importance import varImp
from pyrandomforest.packages.caret.model import Train
from pyrandomforest.packages.caret.plots import bwplot, dotplot
from pyrandomforest.packages.caret.preprocessing import PreProcess, preProcess
from pyrandomforest.packages.caret.splits import (
    createDataPartition,
    createFolds,
    createMultiFolds,
    createResample,
    downSample,
    upSample,
)
from pyrandomforest.packages.caret.summaries import (
    MAE,
    R2,
    RMSE,
    defaultSummary,
    mnLogLoss,
    multiClassSummary,
    postResample,
    prSummary,
    twoClassSummary,
)
from pyrandomforest.plots.generic import plot

__all__ = [
    "MAE",
    "R2",
    "RMSE",
    "F_meas",
    "PreProcess",
    "Train",
    "bwplot",
    "confusionMatrix",
    "createDataPartition",
    "createFolds",
    "createMultiFolds",
    "createResample",
    "defaultSummary",
    "diff",
    "dotplot",
    "downSample",
    "dummyVars",
    "expand_grid",
    "findCorrelation",
    "mnLogLoss",
    "multiClassSummary",
    "nearZeroVar",
    "negPredValue",
    "plot",
    "posPredValue",
    "postResample",
    "prSummary",
    "preProcess",
    "precision",
    "predict",
    "recall",
    "resamples",
    "sensitivity",
    "specificity",
    "summary",
    "train",
    "trainControl",
    "twoClassSummary",
    "upSample",
    "varImp",
]
