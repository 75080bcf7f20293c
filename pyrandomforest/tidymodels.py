"""R's tidymodels, for forests. R's pipe becomes a dot, and columns are named by text.

Each method of a split, a recipe, a model, a workflow or a search is also a function here, which
takes that object first.

>>> from pyrandomforest import load_dataset, tidymodels as tm
>>> split = tm.initial_split(load_dataset("iris"), strata="Species")
>>> steps = tm.recipe("Species ~ .", tm.training(split)).step_zv(tm.all_predictors())
>>> model = tm.rand_forest(trees=50).set_mode("classification")
>>> tm.workflow(steps, model).last_fit(split).collect_metrics()[".metric"].tolist()
['accuracy', 'roc_auc', 'brier_class']
"""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyrandomforest._util import messages
from pyrandomforest.model.prediction import predict as predict
from pyrandomforest.packages.tidymodels.metrics import (
    ConfusionMatrix as ConfusionMatrix,
    Metric as Metric,
    accuracy as accuracy,
    brier_class as brier_class,
    conf_mat as conf_mat,
    f_meas as f_meas,
    kap as kap,
    mae as mae,
    metric_set as metric_set,
    mn_log_loss as mn_log_loss,
    rmse as rmse,
    roc_auc as roc_auc,
    roc_curve as roc_curve,
    rsq as rsq,
    sens as sens,
    spec as spec,
)
from pyrandomforest.packages.tidymodels.models import (
    ModelSpec as ModelSpec,
    cols as cols,
    decision_tree as decision_tree,
    rand_forest as rand_forest,
)
from pyrandomforest.packages.tidymodels.parameters import (
    Parameter as Parameter,
    Parameters as Parameters,
    cost_complexity as cost_complexity,
    grid_regular as grid_regular,
    min_n as min_n,
    mtry as mtry,
    num_comp as num_comp,
    threshold as threshold,
    tree_depth as tree_depth,
    trees as trees,
    tune as tune,
)
from pyrandomforest.packages.tidymodels.plots import autoplot as autoplot, vi as vi, vip as vip
from pyrandomforest.packages.tidymodels.recipes import Recipe as Recipe, recipe as recipe
from pyrandomforest.packages.tidymodels.selectors import SELECTORS
from pyrandomforest.packages.tidymodels.splits import (
    Resamples as Resamples,
    Split as Split,
    bootstraps as bootstraps,
    group_vfold_cv as group_vfold_cv,
    initial_split as initial_split,
    vfold_cv as vfold_cv,
)
from pyrandomforest.packages.tidymodels.tuning import (
    LastFit as LastFit,
    TuneResults as TuneResults,
    control_grid as control_grid,
    fit_resamples as fit_resamples,
    last_fit as last_fit,
    tune_grid as tune_grid,
)
from pyrandomforest.packages.tidymodels.workflows import Workflow as Workflow, workflow as workflow

control_resamples = control_grid


def _as_function(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def verb(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(self, (*_WITH_VERBS, Parameter)) or not hasattr(self, name):
            owner = method.__qualname__.partition(".")[0]
            raise TypeError(f"{name}() takes a {owner} first, not {type(self).__name__}.")
        return getattr(self, name)(*args, **kwargs)

    vars(verb)["__test__"] = False  # pytest would take an imported `testing` for a test.
    return verb


_WITH_VERBS = Split, Recipe, ModelSpec, Workflow, Parameters, TuneResults, LastFit
globals().update(
    {
        name: _as_function(name, method)
        for kind in _WITH_VERBS
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_") and name not in globals()
    },
    **SELECTORS,
)
if not TYPE_CHECKING:  # A type checker reads the public names from the imports.
    __all__ = [
        name
        for name, each in globals().items()
        if name[0].islower() and getattr(each, "__module__", "").startswith("pyrandomforest")
    ]


def __getattr__(name: str) -> Any:
    hint = messages.suggestion(name, globals()["__all__"])
    raise AttributeError(f"tidymodels' {name!r} is not ported from R.{hint}")
