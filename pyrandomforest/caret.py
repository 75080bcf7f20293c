"""R's package caret. With it, `caret.train` still works once `train` names your training rows.

>>> from pyrandomforest import caret, load_dataset
>>> iris = load_dataset("iris")
>>> train = iris.iloc[caret.createDataPartition(iris.Species, p=0.8, list=False)]
>>> caret.train("Species ~ .", train, ntree=50, trControl=caret.trainControl("oob")).modelType
'Classification'
"""

from typing import TYPE_CHECKING

from pyrandomforest.explain.summary import summary as summary
from pyrandomforest.model.prediction import predict as predict
from pyrandomforest.packages.caret.call import train as train
from pyrandomforest.packages.caret.comparison import diff as diff, resamples as resamples
from pyrandomforest.packages.caret.confusion import (
    F_meas as F_meas,
    confusionMatrix as confusionMatrix,
    negPredValue as negPredValue,
    posPredValue as posPredValue,
    precision as precision,
    recall as recall,
    sensitivity as sensitivity,
    specificity as specificity,
)
from pyrandomforest.packages.caret.control import trainControl as trainControl
from pyrandomforest.packages.caret.dummy_vars import dummyVars as dummyVars
from pyrandomforest.packages.caret.filters import (
    findCorrelation as findCorrelation,
    nearZeroVar as nearZeroVar,
)
from pyrandomforest.packages.caret.grid import expand_grid as expand_grid
from pyrandomforest.packages.caret.importance import varImp as varImp
from pyrandomforest.packages.caret.model import Train as Train
from pyrandomforest.packages.caret.plots import bwplot as bwplot, dotplot as dotplot
from pyrandomforest.packages.caret.preprocessing import (
    PreProcess as PreProcess,
    preProcess as preProcess,
)
from pyrandomforest.packages.caret.rfe import (
    predictors as predictors,
    rfe as rfe,
    rfeControl as rfeControl,
    rfFuncs as rfFuncs,
)
from pyrandomforest.packages.caret.splits import (
    createDataPartition as createDataPartition,
    createFolds as createFolds,
    createMultiFolds as createMultiFolds,
    createResample as createResample,
    createTimeSlices as createTimeSlices,
    downSample as downSample,
    groupKFold as groupKFold,
    upSample as upSample,
)
from pyrandomforest.packages.caret.summaries import (
    MAE as MAE,
    R2 as R2,
    RMSE as RMSE,
    defaultSummary as defaultSummary,
    mnLogLoss as mnLogLoss,
    multiClassSummary as multiClassSummary,
    postResample as postResample,
    prSummary as prSummary,
    twoClassSummary as twoClassSummary,
)
from pyrandomforest.plots.generic import plot as plot

if not TYPE_CHECKING:  # A type checker reads the public names from the imports.
    __all__ = [name for name, each in globals().items() if callable(each) or each is rfFuncs]
