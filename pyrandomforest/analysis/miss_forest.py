"""`missForest()`: filling a table that has no response."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, flag, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.calls import records_call
from pyrandomforest._util.messages import listing
from pyrandomforest._util.progress import progress
from pyrandomforest.analysis.column_forests import (
    ColumnForests,
    Round,
    estimated_error,
    is_labelled,
    true_error,
)
from pyrandomforest.analysis.imputed import MAX_ROUNDS, Imputation, MissForest, filled_table
from pyrandomforest.data import Schema, Variable, as_frame, by_label, read_training
from pyrandomforest.data.columns.column import Column, read_column
from pyrandomforest.data.columns.missing import rough_value
from pyrandomforest.data.columns.tables import align, has_row_labels
from pyrandomforest.forest.base import MAX_TREES
from pyrandomforest.forest.settings import read_execution, read_mtry


def _read_columns(xmis: Any) -> tuple[pd.DataFrame, Schema, Floats]:
    """Return the table, its variables and its values. True and False become two classes."""
    if isinstance(xmis, str):
        raise TypeError("missForest() takes a table, not a formula. Choose its columns first.")
    frame = as_frame(xmis, "xmis")
    if frame.shape[1] < 2:
        raise ValueError("xmis needs two columns or more, since each is filled from the others.")
    rows = read_training(frame, na_action="na_learn", scope={}, can_learn=True)
    variables, x = list(rows.schema.predictors), rows.x.copy()
    for j, variable in enumerate(variables):
        if not variable.levels and read_column(frame.iloc[:, j], "xmis").kind == "logical":
            variables[j] = Variable(variable.name, "factor", (False, True))
            x[j] += 1
    return frame, replace(rows.schema, predictors=tuple(variables)), x


def _by_column(name: str, given: Any, schema: Schema) -> list[Any]:
    """Read a setting that has an entry for each column, in a list or in a dict by name."""
    if given is None:
        return [None] * len(schema.names)
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in schema.names]:
            raise ValueError(f"{name} names {listing(unknown)}, which xmis lacks.")
        return [given.get(column) for column in schema.names]
    if not is_list_like(given) or len(given) != len(schema.names):
        raise ValueError(f"{name} must be a dict by column, or a list with an entry for each one.")
    return list(given)


def _read_arguments(given: Mapping[str, Any], schema: Schema) -> list[dict[str, Any]]:
    """Return, for each column, `randomForest`'s arguments as plain values that JSON holds."""
    width, sizes = len(schema.names), (5, 1) if given["nodesize"] is None else given["nodesize"]
    if not is_list_like(sizes) or len(sizes) != 2:
        raise ValueError("nodesize must be two numbers: for numeric columns, and for factors.")
    sizes = [number("nodesize", size, 0) for size in sizes]
    mtry = math.isqrt(width) if given["mtry"] is None else read_mtry(given["mtry"], schema)
    common = {
        "ntree": whole_number("ntree", given["ntree"], most=MAX_TREES),
        "mtry": min(mtry, width - 1),
        "replace": flag("replace", given["replace"]),
        "maxnodes": None if given["maxnodes"] is None else number("maxnodes", given["maxnodes"], 2),
    }
    arguments = [common | {"nodesize": sizes[bool(each.levels)]} for each in schema.predictors]
    if choice("backend", given["backend"], ("randomForest", "ranger")) == "ranger":
        arguments = [each | {"min_bucket": each["nodesize"]} for each in arguments]
    for name in ("classwt", "cutoff", "sampsize"):
        values = _by_column(name, given[name], schema)
        for own, variable, value in zip(arguments, schema.predictors, values, strict=True):
            what = f"{name} of {variable.name!r}"
            if value is None or (name != "sampsize" and not variable.levels):
                continue  # R's lists hold a placeholder for each numeric column.
            if variable.levels and is_list_like(value):
                own[name] = by_label(what, value, variable.levels, "classes").tolist()
            else:
                own[name] = number(what, value)
    return arguments


def _read_truth(xtrue: Any, schema: Schema, index: pd.Index | None, n_rows: int) -> Floats:
    truth, labels = schema.encode(xtrue, "xtrue", unseen="missing")
    if len(labels) != n_rows:
        raise ValueError(f"xtrue has {len(labels):,} rows, but xmis has {n_rows:,}.")
    if as_frame(xtrue).isna().any(axis=None):
        raise ValueError("xtrue has missing values. It must be the complete table.")
    if index is not None and has_row_labels(xtrue):
        align(labels.to_series(), index, "xtrue")
    return truth


@named_arguments
@records_call
def missForest(
    xmis: Any,
    maxiter: int = 10,
    ntree: int = 100,
    variablewise: bool = False,
    decreasing: bool = False,
    verbose: bool = False,
    mtry: float | None = None,
    replace: bool = True,
    classwt: Any = None,
    cutoff: Any = None,
    strata: None = None,
    sampsize: Any = None,
    nodesize: Any = None,
    maxnodes: float | None = None,
    xtrue: Any = None,
    parallelize: str = "no",
    num_threads: int | None = None,
    backend: str = "randomForest",
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> MissForest:
    """Fill a table's missing cells, by predicting each column from the others in turn.

    The rounds stop when neither the numbers nor the labels change less than in the round before,
    and that earlier round is returned. The method is Stekhoven and Bühlmann's (2012).

    Args:
        xmis: A DataFrame, array or dict, with numbers, dates, text or factors.
        maxiter: The most rounds.
        ntree: The trees in each forest.
        variablewise: Whether `OOBerror` has each column's mean squared error or error rate.
        decreasing: Whether to start with the column that lacks the most values.
        verbose: Whether to print each round's errors.
        mtry: The columns tried at each split: the square root of their number by default.
        replace: Whether bags are drawn with replacement.
        classwt: For each factor, its classes' priors: a dict by column, or a list.
        cutoff: For each factor, its classes' cutoffs, given like `classwt`.
        strata: It is not ported. To draw by class, give a `sampsize` for each class.
        sampsize: For each column, how many rows a bag draws in all, or from each class. It is given
            like `classwt`.
        nodesize: The largest nodes left unsplit, for numbers and for factors: 5 and 1 by default.
        maxnodes: The most leaves in a tree.
        xtrue: The complete table, if it is known, for the true `error`.
        parallelize: Has no effect, since every forest grows on all the threads.
        num_threads: R's name for `n_jobs`.
        backend: With "ranger", `nodesize` is the smallest leaf, as with that backend in R.
        random_state: A seed. After `set_seed`, one is taken from R's stream.
        n_jobs: The most threads to use. Every core by default.

    >>> from pyrandomforest import load_dataset
    >>> air = load_dataset("airquality")
    >>> fit = missForest(air, ntree=20, random_state=1)
    >>> int(air.isna().sum().sum()), int(fit.ximp.isna().sum().sum()), list(fit.OOBerror.index)
    (44, 0, ['NRMSE'])
    """
    given = dict(locals())
    if strata is not None:
        raise NotImplementedError("strata is not ported. Give sampsize a number for each class.")
    choice("parallelize", parallelize, ("no", "variables", "forests"))
    maxiter = whole_number("maxiter", maxiter, most=MAX_ROUNDS)
    variablewise, verbose = flag("variablewise", variablewise), flag("verbose", verbose)
    frame, schema, x = _read_columns(xmis)
    variables, arguments = schema.predictors, _read_arguments(given, schema)
    missing, labelled = np.isnan(x), is_labelled(variables)
    index = frame.index if has_row_labels(xmis) else None
    truth = None if xtrue is None else _read_truth(xtrue, schema, index, len(frame))
    columns = [Column(values, each.kind) for values, each in zip(x, variables, strict=True)]
    starts = np.array(list(map(rough_value, columns, schema.names)))
    np.copyto(x, starts[:, None], where=missing)
    order = np.argsort(missing.sum(axis=1), kind="stable").tolist()
    order = order[::-1] if flag("decreasing", decreasing) else order
    execution = read_execution(False, random_state, num_threads if n_jobs is None else n_jobs, None)
    method = ColumnForests(variables, arguments, execution.seed or 0, execution.n_jobs)

    def errors(done: Round) -> tuple[pd.Series, pd.Series | None]:
        known = None if truth is None else true_error(truth, labelled, done.x, missing)
        return estimated_error(done.errors, labelled, done.x, missing), known

    best, rounds = None, method.rounds(x, missing, [j for j in order if missing[j].any()])
    with progress(maxiter, "round", show=not verbose) as report:
        for done in islice(rounds, maxiter):
            report(done.number)
            if verbose:
                _print_round(done.number, *errors(done))
            if best is not None and not (done.changes < best.changes).any():
                break
            best = done
    assert best is not None
    estimated, known = errors(best)
    fitted = Imputation(
        schema=schema,
        starts=starts,
        arguments=arguments,
        seed=method.seed,
        n_rounds=best.number,
        order=order,
        forests=best.forests,
        ximp=filled_table(frame, range(len(x)), schema, best.x),
        is_array=isinstance(xmis, np.ndarray) and not xmis.dtype.names,
        oob_error=pd.Series(best.errors, frame.columns) if variablewise else estimated,
        error=known,
    )
    return MissForest(fitted)


def _print_round(count: int, estimated: pd.Series, known: pd.Series | None) -> None:
    parts = [f"estimated {name} {value:.4g}" for name, value in estimated.items()]
    parts += [] if known is None else [f"true {name} {value:.4g}" for name, value in known.items()]
    print(f"missForest iteration {count}: {', '.join(parts)}", flush=True)
