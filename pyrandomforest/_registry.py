"""Where to find each kind of stored model, each kind of new data, and the classes of old pickles.

The classes are imported on first use.
"""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pyrandomforest._util.hooks import CONTAINERS, STORED_CLASSES

_KINDS = {
    "forest": "packages.randomforest.model.RandomForest",
    "ranger": "packages.ranger.model.Ranger",
    "ranger classifier": "interop.r_files.ranger_reader.RangerClassifier",
    "autoForest": "packages.auto.model.AutoForest",
    "tree": "packages.tree.model.Tree",
    "rpart": "packages.rpart.model.Rpart",
    "gbm": "packages.gbm.model.Gbm",
    "missForest": "impute.miss_forest.MissForest",
    "preProcess": "packages.caret.preprocessing.PreProcess",
    "train": "packages.caret.model.Train",
    "workflow": "packages.tidymodels.workflows.Workflow",
    "parsnip": "packages.tidymodels.workflows.ModelFit",
    "estimator": "sklearn.storage.StoredEstimator",
}

# The pickles of releases 0.1.0 and 0.2.0 name these modules. Each held one class that they need.
_RELEASED_MODULES = {
    "forest.model": _KINDS["forest"],
    "forest.ranger.model": _KINDS["ranger"],
    "analysis.imputed": _KINDS["missForest"],
    "companions.tree.model": _KINDS["tree"],
    "companions.gbm.model": _KINDS["gbm"],
    "companions.caret.model": _KINDS["train"],
    "companions.caret.preprocessing": _KINDS["preProcess"],
    "companions.caret.control": "packages.caret.control.Control",
    "companions.caret.dummy_vars": "packages.caret.dummy_vars.DummyVars",
    "companions.caret.dummies": "model.dummies.Dummies",
}


def _find(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"{__package__}.{module}"), name)


def _raster(data: Any) -> Callable[..., Any] | None:
    xarray = sys.modules.get("xarray")
    if xarray is None or not isinstance(data, xarray.Dataset | xarray.DataArray):
        return None
    from pyrandomforest.interop.rasters import is_raster, predict_raster

    return predict_raster if is_raster(data) else None


def _dask_frame(data: Any) -> Callable[..., Any] | None:
    dask = sys.modules.get("dask.dataframe")
    if dask is None or not isinstance(data, dask.DataFrame):
        return None
    from pyrandomforest.interop.dask import predict_partitions

    return predict_partitions


class _ReleasedModules:
    """An importer of the modules in `_RELEASED_MODULES`, and of the packages that held them."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        known = any(f"{__package__}.{each}.".startswith(f"{name}.") for each in _RELEASED_MODULES)
        return ModuleSpec(name, self, is_package=True) if known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for an ordinary, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        if path := _RELEASED_MODULES.get(module.__name__.partition(".")[2]):
            setattr(module, path.rpartition(".")[2], _find(path))


STORED_CLASSES.update({kind: partial(_find, path) for kind, path in _KINDS.items()})
CONTAINERS.extend([_raster, _dask_frame])
sys.meta_path.append(_ReleasedModules())
