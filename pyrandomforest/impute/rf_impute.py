"""`rfImpute()`: filling missing values from the rows that a forest finds similar."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.messages import progress
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet, Variable, as_frame, as_series, formula_or_table
from pyrandomforest.data.columns.column import Column, as_numbers, read_column
from pyrandomforest.data.columns.labels import as_label, match_labels
from pyrandomforest.data.columns.missing import rough_value
from pyrandomforest.data.columns.tables import align, column_names, column_places, has_index
from pyrandomforest.engine.forest import MAX_TREES
from pyrandomforest.engine.refits import Refits, check_options
from pyrandomforest.impute.proximity import Neighbours, refill
from pyrandomforest.rbase.random import draws_for


def _originals(x: Any, y: Any, data: Any, training: TrainingSet) -> list[pd.Series]:
    """Return the response and the predictors as the user had them, where they were columns."""
    schema, by_formula = training.schema, isinstance(x, str)
    table = data if by_formula else x
    frame = pd.DataFrame() if table is None else as_frame(table)
    places = column_places(column_names(frame))

    def original(variable: Variable, decoded: pd.Series) -> pd.Series:
        if variable.expression is not None or str(variable.name) not in places:
            return decoded
        return frame.iloc[training.positions, places[str(variable.name)]]

    assert schema.response is not None
    assert training.y is not None
    if by_formula:
        response = original(schema.response, schema.decode_response(training.y))
    else:
        index = frame.index if has_index(x) and has_index(y) else None
        name = schema.response.name
        while str(name) in places:
            name = f"{name}_"
        response = align(as_series(y, "y"), index, "y").iloc[training.positions].rename(name)
    pairs = zip(schema.predictors, training.x, strict=True)
    columns = [response, *(original(each, each.decode(values)) for each, values in pairs)]
    return [column.reset_index(drop=True) for column in columns]


def _with_labels(series: pd.Series, missing: Bools, fills: pd.Series) -> pd.Series:
    """Put categorical fills into a column of any type, which may lack some of their labels."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        own, theirs = series.cat.categories, fills.cat.categories
        places = np.array(match_labels(map(as_label, theirs), list(map(as_label, own))))
        codes = fills.cat.codes.to_numpy()
        if (places[codes[missing]] >= 0).all():
            codes = np.where(missing, places[codes], series.cat.codes)
            return pd.Series(pd.Categorical.from_codes(codes, dtype=series.dtype), name=series.name)
        categories = theirs.append(own[~own.isin(theirs)])
        series = series.cat.set_categories(categories)
    elif series.dtype.kind in "fiu" and (missing.all() or fills.cat.categories.dtype.kind == "O"):
        series = series.astype(object)
    return series.mask(missing, fills.astype(object).astype(series.dtype))


def with_fills(series: pd.Series, variable: Variable, values: Floats) -> pd.Series:
    """Fill the user's column from encoded values. It keeps its type, if that can hold the fills."""
    column = read_column(series, f"Column {variable.name!r}")
    if not (missing := np.isnan(column.values)).any():
        return series
    fills = variable.decode(values)
    if variable.levels:
        return _with_labels(series, missing, fills)
    if column.kind == "logical":
        return series.mask(missing, (fills > 0.5).astype(series.dtype))
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.mask(missing, fills.dt.to_period(series.dtype.freq))
    if series.dtype.kind not in ("f" if variable.kind == "number" else "mM"):
        return fills.rename(series.name)
    if getattr(series.dtype, "tz", None) is None and fills.dtype.kind == "M":
        fills = fills.dt.tz_localize(None)
    return series.mask(missing, fills.astype(series.dtype))


def rfImpute(
    x: Any,
    y: Any = None,
    iter: int = 5,
    ntree: int = 300,
    *,
    data: Any = None,
    subset: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return the response and then the predictors, with the predictors' missing values filled.

    They start as by `na_roughfix`. Each round grows a forest and fills them again: a number
    with the mean of its column weighted by proximity, a factor with its nearest level.

    Args:
        x: A formula, or the predictors.
        y: The response, which must be complete; or a formula's data.
        iter: The number of rounds.
        ntree: The trees in each round.
        data: The table in which the formula's names are looked up.
        subset: The rows to use, as in `randomForest`.
        random_state: A seed for the parallel engine.
        n_jobs: The most threads to use.
        options: Any other arguments of `randomForest`. `do_trace=True` prints each round's error.

    >>> from pyrandomforest import load_dataset
    >>> air = load_dataset("airquality")
    >>> filled = rfImpute("Temp ~ .", air, iter=2, ntree=50, random_state=1)
    >>> int(air.isna().sum().sum()), int(filled.isna().sum().sum()), filled.columns[0]
    (44, 0, 'Temp')
    """
    reserved = ["xtest", "ytest", "na_action", "proximity", "keep_forest"]
    check_options(rfImpute, options, reserved)
    rounds, ntree = whole_number("iter", iter), whole_number("ntree", ntree, most=MAX_TREES)
    threads, oob_prox = thread_count(n_jobs), options.pop("oob_prox", None)
    out_of_bag = oob_prox is None or flag("oob_prox", oob_prox)
    if options.get("do_trace") is True:
        options["do_trace"] = ntree
    options |= {"data": data, "subset": subset, "random_state": random_state, "n_jobs": n_jobs}
    refits = Refits.read("rfImpute", x, y, options, keep_missing=True)
    training, variables = refits.training, refits.training.schema.predictors
    response, *columns = _originals(*formula_or_table("rfImpute", x, y, None, data), training)
    table, incomplete = training.x.copy(), {}
    for j in np.flatnonzero(np.isnan(table).any(axis=1)).tolist():
        kind = as_numbers(read_column(columns[j], "x"), "x").kind
        incomplete[j] = Column(training.x[j], kind)
        table[j, np.isnan(table[j])] = rough_value(incomplete[j], variables[j].name)
    refits = replace(refits, training=replace(training, x=table))
    with draws_for(random_state) as (_, seed), progress(rounds, "round") as report:
        for done in range(rounds if incomplete else 0):
            own = None if seed is None else (seed + done) % 2**64
            forest = refits.fit(ntree=ntree, random_state=own)
            refill(table, incomplete, Neighbours(forest, table, out_of_bag, threads), seed is None)
            report(done + 1)
    for j in incomplete:
        columns[j] = with_fills(columns[j], variables[j], table[j])
    # The complete columns may still be views of the caller's array.
    return pd.concat([response, *columns], axis=1).set_axis(training.index).copy()
