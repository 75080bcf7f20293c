"""`rpart()`: R's arguments, read and checked for the grower."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, not_ported, unknown_argument
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import call_text
from pyrandomforest._util.messages import listing, quietly
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet
from pyrandomforest.engine.checks import check_response
from pyrandomforest.packages.inputs import read_formula, row_weights, with_classes
from pyrandomforest.packages.rpart.fitted import FittedRpart
from pyrandomforest.packages.rpart.grower import grow_tree
from pyrandomforest.packages.rpart.model import Rpart
from pyrandomforest.packages.rpart.search import Problem
from pyrandomforest.packages.rpart.settings import Control, read_control, read_costs
from pyrandomforest.packages.single_tree import MAX_LEVELS_SEARCHED
from pyrandomforest.rbase.arithmetic import sums_by
from pyrandomforest.rbase.random import draws_for

CONTROLS = tuple(Control.__dataclass_fields__)


def _folds(xval: Any, rows: TrainingSet, random_state: Any) -> Longs | None:
    if not np.ndim(xval):
        if not xval:
            return None
        with draws_for(random_state) as (source, _):
            folds = source.sample(len(rows)) % xval
    elif len(xval) == len(rows) or len(xval) > rows.positions.max():  # It may go with the table.
        folds = pd.factorize(xval if len(xval) == len(rows) else xval[rows.positions])[0]
    else:
        raise ValueError(f"xval has {len(xval):,} folds for {len(rows):,} rows.")
    return folds if np.ptp(folds) else None


def fit_rpart(rows: TrainingSet, given: Mapping[str, Any]) -> Rpart:
    """Fit encoded rows with `rpart`'s arguments, except those that describe the data."""
    control = read_control(given.get("control"), {k: given[k] for k in CONTROLS if k in given})
    n_dropped = rows.n_dropped
    if not (has_value := ~np.isnan(rows.x).all(axis=0)).any():
        raise ValueError("Every predictor is missing in every row.")
    if rows.weights is None and not has_value.all():  # To R, a weight is a value too.
        rows, n_dropped = rows.take(np.flatnonzero(has_value)), n_dropped + int((~has_value).sum())
    schema = rows.schema if rows.schema.missing == "fill" else rows.schema.handling("learn")
    weights, n_classes, codes = row_weights(rows), len(schema.classes), rows.targets.astype(np.intp)
    used = [len(each.levels) - len(each.absent) for each in schema.predictors]
    is_long = (schema.n_levels > 0) & (np.array(used) > MAX_LEVELS_SEARCHED) & (n_classes > 2)
    if is_long.any():
        raise ValueError(
            f"With more than two classes, a factor has at most {MAX_LEVELS_SEARCHED} levels in "
            f"use. Merge rare levels of {listing(np.array(schema.names, object)[is_long])}."
        )
    counts = sums_by(codes, weights, n_classes) if n_classes else np.empty(0)
    costs, split_weights = read_costs(given.get("parms"), schema.classes, counts), weights
    if n_classes:
        split_weights = costs.altered_factors(counts / counts.sum())[codes] * weights
    x = np.require(rows.x, np.float64, ["C", "W"])
    y, targets = np.array(rows.targets), np.column_stack([rows.targets, split_weights])
    rule = n_classes, control.minbucket, costs.by_information
    problem = Problem(x, schema.n_levels.astype(np.int32), y, np.array(weights), targets, *rule)
    folds = _folds(control.xval, rows, given.get("random_state"))
    grown, cptable = grow_tree(problem, costs, control, folds, thread_count(given.get("n_jobs")))
    where = grown.nodes.final_nodes(x, control.usesurrogate, grown.majority)
    parts = schema, control, costs, grown.nodes, cptable, n_dropped, where, rows.targets, rows.index
    return Rpart(FittedRpart("", *parts))


def rpart(
    formula: str,
    data: Any = None,
    weights: Any = None,
    subset: Any = None,
    na_action: Any = None,
    method: str | None = None,
    *,
    parms: Mapping[str, Any] | None = None,
    control: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    **settings: Any,
) -> Rpart:
    """Grow one classification or regression tree, as R's rpart does.

    Only the folds that cross-validate its `cptable` are random. After `set_seed` they are R's.

    Args:
        formula: Such as "y ~ .".
        data: The table in which the formula's names are looked up.
        weights: Each row's weight, or a column's name.
        subset: The rows to use: positions from 0, a boolean mask, or a `pd.Index` of labels.
        na_action: By default, a row is dropped only if it lacks the response or, without weights,
            every predictor. `na_omit`, `na_fail` and `na_roughfix` are as in `randomForest`.
        method: "class" or "anova". By default a numeric response means "anova".
        parms: For classes, a dict with any of "prior"; "loss", a matrix with the true classes as
            its rows; and "split", which is "gini" or "information".
        control: The result of `rpart_control`.
        random_state: A seed for the folds, apart from R's stream.
        n_jobs: The most threads to use, which changes no result. Every core by default.
        settings: Arguments of `rpart_control`, such as `cp`, in place of `control`.

    >>> from pyrandomforest import load_dataset
    >>> rpart("Ozone ~ .", load_dataset("airquality"), cp=0.1)
    n=116 (37 observations deleted due to missingness)
    <BLANKLINE>
    node), split, n, deviance, yval
          * denotes terminal node
    <BLANKLINE>
    1) root 116 125143.10 42.12931
      2) Temp< 82.5 79  42531.59 26.54430 *
      3) Temp>=82.5 37  22452.92 75.40541 *
    """
    arguments = locals() | settings | {"settings": None}
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in settings.keys() - {*CONTROLS, "model", "x", "y"}:  # R's last three only keep data.
        if name == "cost":
            raise not_ported("rpart's cost")
        raise unknown_argument("rpart", name, ["method", "parms", "control", *CONTROLS])
    if method in ("poisson", "exp") or isinstance(method, Mapping):
        raise not_ported(f"method={method!r:.40}", 'There are "class" and "anova".')
    how = {"subset": subset, "weights": weights, "na_action": na_action}
    rows = read_formula("rpart", formula, data, keep_missing=True, drops_unlabelled=True, **how)
    response = rows.schema.response
    assert response is not None
    usual = "class" if response.levels else "anova"
    method = choice("method", method or usual, ["class", "anova"])
    if method == "class" and not response.levels:
        rows = with_classes(rows)
    elif method == "anova" and response.levels:
        raise ValueError(f'method="anova" needs numbers, but {response.name!r} holds classes.')
    elif method == "anova":
        # The check asks whether the numbers are meant as classes. A given method settles that.
        with quietly() if "method" in given else nullcontext():
            check_response(response.name, rows.targets)
    fit = fit_rpart(rows, given)
    fit.call = call_text("rpart", given)
    return fit
