"""The public names. `lazy_loader` reads them from here, and needs the imports relative."""

from .data import (
    factor as factor,
    load_dataset as load_dataset,
    na_exclude as na_exclude,
    na_fail as na_fail,
    na_learn as na_learn,
    na_omit as na_omit,
    na_roughfix as na_roughfix,
    ordered as ordered,
)
from .data.survival import Surv as Surv
from .explain.importance import importance as importance
from .explain.shap import shap_values as shap_values
from .explain.summary import summary as summary
from .explain.vimp import vimp as vimp
from .impute.miss_forest import missForest as missForest
from .impute.rf_impute import rfImpute as rfImpute
from .interop.onnx import to_onnx as to_onnx
from .interop.r_files.calls import readRData as readRData, readRDS as readRDS, saveRDS as saveRDS
from .model.growing import combine as combine, grow as grow
from .model.prediction import predict as predict
from .packages.auto.model import autoForest as autoForest
from .packages.boot import boot as boot, boot_ci as boot_ci
from .packages.boruta.selection import (
    Boruta as Boruta,
    TentativeRoughFix as TentativeRoughFix,
    attStats as attStats,
    getConfirmedFormula as getConfirmedFormula,
    getNonRejectedFormula as getNonRejectedFormula,
    getSelectedAttributes as getSelectedAttributes,
)
from .packages.caret.call import train as train
from .packages.caret.comparison import resamples as resamples
from .packages.caret.confusion import (
    F_meas as F_meas,
    confusionMatrix as confusionMatrix,
    negPredValue as negPredValue,
    posPredValue as posPredValue,
    precision as precision,
    recall as recall,
    sensitivity as sensitivity,
    specificity as specificity,
)
from .packages.caret.control import trainControl as trainControl
from .packages.caret.dummy_vars import dummyVars as dummyVars
from .packages.caret.filters import findCorrelation as findCorrelation, nearZeroVar as nearZeroVar
from .packages.caret.grid import expand_grid as expand_grid
from .packages.caret.importance import varImp as varImp
from .packages.caret.preprocessing import preProcess as preProcess
from .packages.caret.rfe import (
    predictors as predictors,
    rfe as rfe,
    rfeControl as rfeControl,
    rfFuncs as rfFuncs,
)
from .packages.caret.splits import (
    createDataPartition as createDataPartition,
    createFolds as createFolds,
    createMultiFolds as createMultiFolds,
    createResample as createResample,
    createTimeSlices as createTimeSlices,
    downSample as downSample,
    groupKFold as groupKFold,
    upSample as upSample,
)
from .packages.caret.summaries import (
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
from .packages.catools import sample_split as sample_split
from .packages.gbm.call import gbm as gbm
from .packages.gbm.plots import gbm_perf as gbm_perf
from .packages.randomforest.call import randomForest as randomForest
from .packages.randomforest.diagnostics import (
    classCenter as classCenter,
    margin as margin,
    outlier as outlier,
)
from .packages.randomforest.inspection import (
    getTree as getTree,
    treesize as treesize,
    varUsed as varUsed,
)
from .packages.randomforest.model import RandomForest as RandomForest
from .packages.randomforest.plots import MDSplot as MDSplot
from .packages.randomforest.tuning import tuneRF as tuneRF
from .packages.ranger.call import ranger as ranger
from .packages.ranger.model import (
    Ranger as Ranger,
    predictions as predictions,
    timepoints as timepoints,
    treeInfo as treeInfo,
)
from .packages.ranger.pvalues import importance_pvalues as importance_pvalues
from .packages.rpart.call import rpart as rpart
from .packages.rpart.model import printcp as printcp, prune as prune
from .packages.rpart.plots import plotcp as plotcp, rpart_plot as rpart_plot
from .packages.rpart.settings import rpart_control as rpart_control
from .packages.tree.grower import tree_control as tree_control
from .packages.tree.model import tree as tree
from .packages.tree.plots import text as text
from .packages.tree.pruning import (
    cv_tree as cv_tree,
    prune_misclass as prune_misclass,
    prune_tree as prune_tree,
)
from .plots.generic import plot as plot
from .plots.importance import varImpPlot as varImpPlot
from .plots.partial import partialPlot as partialPlot
from .rbase.draws import rbinom as rbinom, rnorm as rnorm, runif as runif, sample as sample
from .rbase.random import set_seed as set_seed
from .select.elimination import rfcv as rfcv
from .storage.files import load as load, save as save

__version__: str
