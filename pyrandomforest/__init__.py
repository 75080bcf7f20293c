"""R's randomForest for Python.

>>> from pyrandomforest import load_dataset, randomForest, set_seed
>>> set_seed(71)
>>> rf = randomForest("Species ~ .", data=load_dataset("iris"), importance=True)
>>> print(round(rf.err_rate["OOB"].iloc[-1], 8))
0.04666667
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# A part loads when one of its names is first used, so a plain fit pays for none of the others.
_NAMES = {
    "random": "rnorm runif sample set_seed",
    "data": "factor load_dataset na_exclude na_fail na_omit na_roughfix ordered",
    "forest": "RandomForest combine grow predict randomForest",
    "analysis": "classCenter getTree importance margin outlier rfImpute rfcv treesize tuneRF "
    "varUsed",
    "plots": "MDSplot partialPlot plot varImpPlot",
    "companions.tree": "cv_tree prune_misclass prune_tree text tree tree_control",
    "companions.gbm": "gbm gbm_perf",
    "companions.summary": "summary",
    "companions.caret": "confusionMatrix createDataPartition createFolds train trainControl varImp",
    "companions.boot": "boot boot_ci",
    "interop.r_files": "readRData readRDS saveRDS",
    "files": "load save",
}
_HOME = {name: part for part, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOME)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
