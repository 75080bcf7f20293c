"""The public names. `lazy_loader` reads them from here, and needs the imports relative."""

from .analysis.centers import classCenter as classCenter
from .analysis.feature_selection import rfcv as rfcv
from .analysis.importances import importance as importance
from .analysis.imputation import rfImpute as rfImpute
from .analysis.inspection import getTree as getTree, treesize as treesize, varUsed as varUsed
from .analysis.margins import margin as margin
from .analysis.miss_forest import missForest as missForest
from .analysis.outliers import outlier as outlier
from .analysis.pvalues import importance_pvalues as importance_pvalues
from .companions.boot.intervals import boot_ci as boot_ci
from .companions.boot.replicates import boot as boot
from .companions.caret import (
    MAE as MAE,
    R2 as R2,
    RMSE as RMSE,
    F_meas as F_meas,
    confusionMatrix as confusionMatrix,
    createDataPartition as createDataPartition,
    createFolds as createFolds,
    createMultiFolds as createMultiFolds,
    createResample as createResample,
    defaultSummary as defaultSummary,
    downSample as downSample,
    dummyVars as dummyVars,
    expand_grid as expand_grid,
    findCorrelation as findCorrelation,
    mnLogLoss as mnLogLoss,
    multiClassSummary as multiClassSummary,
    nearZeroVar as nearZeroVar,
    negPredValue as negPredValue,
    posPredValue as posPredValue,
    postResample as postResample,
    precision as precision,
    preProcess as preProcess,
    prSummary as prSummary,
    recall as recall,
    resamples as resamples,
    sensitivity as sensitivity,
    specificity as specificity,
    train as train,
    trainControl as trainControl,
    twoClassSummary as twoClassSummary,
    upSample as upSample,
    varImp as varImp,
)
from .companions.explaining import shap_values as shap_values
from .companions.gbm.call import gbm as gbm
from .companions.gbm.performance import gbm_perf as gbm_perf
from .companions.sample_split import sample_split as sample_split
from .companions.summary import summary as summary
from .companions.tree.call import tree as tree
from .companions.tree.control import tree_control as tree_control
from .companions.tree.drawing import text as text
from .companions.tree.pruning import (
    cv_tree as cv_tree,
    prune_misclass as prune_misclass,
    prune_tree as prune_tree,
)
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
from .forest import (
    RandomForest as RandomForest,
    combine as combine,
    grow as grow,
    predict as predict,
    randomForest as randomForest,
)
from .forest.ranger import (
    Ranger as Ranger,
    predictions as predictions,
    ranger as ranger,
    treeInfo as treeInfo,
)
from .interop.onnx.export import to_onnx as to_onnx
from .interop.r_files.calls import readRData as readRData, readRDS as readRDS, saveRDS as saveRDS
from .plots import (
    MDSplot as MDSplot,
    partialPlot as partialPlot,
    plot as plot,
    tuneRF as tuneRF,
    varImpPlot as varImpPlot,
)
from .rbase.random import (
    rnorm as rnorm,
    runif as runif,
    sample as sample,
    set_seed as set_seed,
)
from .rbase.random.binomial import rbinom as rbinom
from .storage.files import load as load, save as save

__version__: str
