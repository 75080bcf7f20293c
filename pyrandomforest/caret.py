"""R's package caret. With it, `caret.train` still works once `train` names your training rows.

>>> from pyrandomforest import caret, load_dataset
>>> iris = load_dataset("iris")
>>> train = iris.iloc[caret.createDataPartition(iris.Species, p=0.8, list=False)]
>>> caret.train("Species ~ .", train, ntree=50, trControl=caret.trainControl("oob")).modelType
'Classification'
"""

from pyrandomforest.companions.caret import (
    MAE,
    R2,
    RMSE,
    PreProcess,
    Train,
    bwplot,
    confusionMatrix,
    createDataPartition,
    createFolds,
    createMultiFolds,
    createResample,
    defaultSummary,
    diff,
    dotplot,
    downSample,
    dummyVars,
    expand_grid,
    findCorrelation,
    mnLogLoss,
    multiClassSummary,
    nearZeroVar,
    postResample,
    preProcess,
    prSummary,
    resamples,
    train,
    trainControl,
    twoClassSummary,
    upSample,
    varImp,
)
from pyrandomforest.companions.summary import summary
from pyrandomforest.forest import predict
from pyrandomforest.plots import plot

__all__ = [
    "MAE",
    "R2",
    "RMSE",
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
    "plot",
    "postResample",
    "prSummary",
    "preProcess",
    "predict",
    "resamples",
    "summary",
    "train",
    "trainControl",
    "twoClassSummary",
    "upSample",
    "varImp",
]
