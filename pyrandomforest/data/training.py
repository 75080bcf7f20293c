"""From the arguments of a fit to a `TrainingSet`.

The order is R's: variables are computed on all rows, `subset` chooses, `na_action` drops or fills,
expressions are computed again on the rows that remain, and `weights` and `strata` come last.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.messages import listing, quietly, warn
from pyrandomforest._util.sparse import SparseTable
from pyrandomforest.data.columns.column import (
    DESCRIPTIONS,
    Column,
    as_numbers,
    drop_unused,
    read_column,
)
from pyrandomforest.data.columns.labels import EXACT_INTEGERS, MAX_LEVELS, Label
from pyrandomforest.data.columns.missing import (
    action_name,
    any_of,
    count_listing,
    missing_error,
    rough_value,
)
from pyrandomforest.data.columns.tables import copy_numbers, plain_numbers
from pyrandomforest.data.columns.text import TextFaults
from pyrandomforest.data.compact import (
    columns_where,
    each_column,
    is_sparse_matrix,
    suits_float32,
    take_rows,
)
from pyrandomforest.data.design import Computed, Design, compute, read_design
from pyrandomforest.data.formula.syntax import Node, deparse, names_in, parse_formula
from pyrandomforest.data.rows import (
    Rows,
    Subset,
    read_clusters,
    read_strata,
    read_subset,
    read_weights,
)
from pyrandomforest.data.schema import Schema
from pyrandomforest.data.term_inputs import reads_labels
from pyrandomforest.data.training_set import TrainingSet
from pyrandomforest.data.variables import Variable, describe


class Predictors:
    """Builds `x`, `(n_predictors, n_rows)`. Plain numeric columns are copied many at a time."""

    def __init__(self, design: Design) -> None:
        self.design, self.names = design, design.names
        # The predictors that are not plain numbers, by their row of x, which holds their values.
        self.others: dict[int, Computed] = {
            j: compute(each, design.sources)
            for j, each in enumerate(design.predictors)
            if isinstance(each, Node)
        }
        for name in design.sources.inputs.keys() & set(self.names):
            design.sources.row_value(Node("name", value=name), False)  # Is `a` the same as `df$a`?
        self.text_columns: tuple[Label, ...] = ()
        self.x: Any = np.empty((0, 0))
        self.fills: list[float] = []

    def read_rows(self, rows: Longs | None, count: int, compact: bool) -> None:
        """Fill `x` with these rows (None for all `count`), refusing text that is no factor."""
        design, unread = self.design, set(self.others)
        if design.matrix is None:
            unread.update(self._copy_numbers(rows, count if rows is None else len(rows), compact))
        else:
            self.x = SparseTable(design.matrix if rows is None else design.matrix[rows])
        faults = TextFaults()
        for j in sorted(map(int, unread)):
            each = self.others.get(j) or self.read(j)
            faults.inspect(each.name, each.column)
            self.text_columns += (each.name,) * (each.column.kind == "text")
            self.store(j, each._replace(column=each.column.take(rows)))
        if design.response:
            faults.inspect(design.response.name, design.response.column)
        for each in filter(None, [design.response, *self.others.values()]):
            for name, *_ in each.inputs:
                if reads_labels(str(each.expression), name):
                    faults.inspect_spelling(name, design.sources.inputs[name])
        faults.refuse()

    def _copy_numbers(self, rows: Longs | None, count: int, compact: bool) -> list[int]:
        """Make `x`, and copy the plain numbers to it. Return the table's other predictors."""
        frame, shape = self.design.sources.frame, (len(self.names), count)
        if frame is None:
            self.x = np.zeros(shape)
            return []
        places = {j: p for j, p in enumerate(self.design.predictors) if isinstance(p, int)}
        plain, dtypes = plain_numbers(frame), frame.dtypes.tolist()
        single = compact and suits_float32([dtypes[p] for p in places.values()], count)
        self.x = np.zeros(shape, np.float32 if single and not self.others else np.float64)
        copy_numbers(frame, {j: p for j, p in places.items() if plain[p]}, self.x, rows)
        unread = [j for j, place in places.items() if not plain[place]]
        if integers := [j for j, p in places.items() if plain[p] in ("i", "u")]:
            largest = np.maximum(self.x.max(axis=1), -self.x.min(axis=1))
            unread.extend(np.compress(largest[integers] >= EXACT_INTEGERS, integers))
        return unread

    def read(self, j: int) -> Computed:
        frame, name = self.design.sources.frame, self.names[j]
        assert frame is not None
        series = frame.iloc[:, self.design.predictors[j]]
        return Computed(name, read_column(series, f"Column {name!r}"))

    def store(self, j: int, each: Computed) -> None:
        """Put a predictor's values in `x`, and keep its description in `others`."""
        column = as_numbers(each.column, f"Column {each.name!r}", exact=True)
        self.x[j] = column.values
        self.others[j] = each._replace(column=column._replace(values=np.empty(0)))

    def column(self, j: int) -> Column:
        if j in self.others:
            return self.others[j].column._replace(values=self.x[j])
        return Column(self.x[j])

    def compute_again(self, rows: Longs | None, fill: bool) -> None:
        """Evaluate expressions again, so that their levels and centres come from these rows."""
        filled = set(map(str, self.names)) if fill else None
        whole = self.design.sources
        sources = whole.replacing({name: each.take(rows) for name, each in whole.inputs.items()})
        for j, each in enumerate(self.design.predictors):
            if isinstance(each, Node):
                self.store(j, compute(each, sources, filled))

    def fill(self) -> None:
        """Fill as `na_roughfix` does. Complete columns get a fill too, for new rows."""
        frame = self.design.sources.frame
        plain = [] if frame is None else plain_numbers(frame)
        for j, each in enumerate(self.design.predictors):
            column = self.column(j)
            if isinstance(each, int) and plain[each] == "b":
                column = column._replace(kind="logical")
            self.fills.append(rough_value(column, self.names[j]))
            self.x[j, np.isnan(self.x[j])] = self.fills[j]

    def variables(self) -> tuple[Variable, ...]:
        variables = list(map(Variable, self.names))
        for j, each in self.others.items():
            variable = describe(each.name, self.column(j), each.expression, each.inputs)
            variables[j] = variable
            if variable.kind == "factor" and len(variable.levels) > MAX_LEVELS:
                raise ValueError(
                    f"Column {each.name!r} has {len(variable.levels):,} levels, of which "
                    f"{len(variable.absent):,} are unused; the limit is {MAX_LEVELS:,}. "
                    "Drop unused ones with factor(column), merge rare ones, or leave it out."
                )
        for j, fill in enumerate(self.fills):
            variables[j] = replace(variables[j], fill=fill)
        return tuple(variables)


def read_training(
    x: Any,
    y: Any = None,
    data: Any = None,
    *,
    subset: Any = None,
    na_action: Any = None,
    weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    scope: Mapping[str, object],
    keep_missing: bool = False,
    can_learn: bool = False,
    compact: bool = False,
    survival: bool = False,
    drops_unlabelled: bool = False,
) -> TrainingSet:
    """Read a formula with `data`, or a table `x` with or without `y`.

    `keep_missing` is for a model that handles missing predictors itself: with no `na_action` they
    stay NaN. `can_learn` is for one that supports `na_learn`. With `compact`, a large table that
    has a response may stay float32 or sparse. With `survival`, it may be a time and a status.
    With `drops_unlabelled`, rows that lack the response are dropped, if no `na_action` is given.
    """
    action = action_name(na_action) or "na_pass"
    if action == "na_learn" and not (can_learn or keep_missing):
        raise ValueError("This model has no na_learn. Pass na_action=na_roughfix or na_omit.")
    handling = {"na_learn": None if keep_missing else "learn", "na_roughfix": "fill"}.get(action)
    keep_missing = action == "na_learn" or (keep_missing and action == "na_pass")
    # A median may not be a float32, and a SciPy matrix has no frame in which to look up names.
    has_names = any(isinstance(each, str) for each in (subset, weights, strata, clusters))
    compact = compact and action != "na_roughfix" and not (has_names and is_sparse_matrix(x))
    design = read_design(x, y, data, scope, compact, survival)
    predictors = Predictors(without_clusters(design, clusters))
    sources, response = design.sources, design.response
    index = sources.index
    assert index is not None
    chosen = read_subset(subset, sources, index)
    if not len(index if chosen.rows is None else chosen.rows):
        raise ValueError("subset chooses no rows." if len(index) else "The data has no rows.")
    predictors.read_rows(chosen.rows, len(index), compact and response is not None)
    if response:
        column = as_numbers(response.column, f"The response {response.name!r}", exact=True)
        response = response._replace(column=column.take(chosen.rows))

    kept, chosen_labels = None, index if chosen.rows is None else index.take(chosen.rows)
    if action in ("na_omit", "na_exclude"):
        kept = _complete_rows(predictors, response, chosen, chosen_labels)
    elif chosen.unknown is not None:
        raise ValueError(
            f"subset is missing for {chosen.unknown.sum():,} rows. "
            "Pass na_action=na_omit to drop them."
        )
    elif action == "na_roughfix" and response:
        kept = _rows_with_response(response, chosen_labels)
    elif drops_unlabelled and keep_missing and response:
        with quietly():
            kept = _rows_with_response(response, chosen_labels)
    rows = Rows(index, chosen.rows, kept)
    if kept is not None:
        predictors.x = take_rows(predictors.x, kept)
        response = response and response._replace(column=response.column.take(kept))
    fill = action == "na_roughfix"
    incomplete = (fill or keep_missing) and bool(columns_where(np.isnan, predictors.x))
    if rows.positions is not None or fill:
        predictors.compute_again(rows.positions, fill)
    if fill:
        predictors.fill()
    labels = rows.labels(rows.positions)
    _refuse_non_finite(predictors, response, keep_missing, can_learn, labels)

    target, values = _read_response(response) if response else (None, None)
    groups, group_levels = (None, ()) if strata is None else read_strata(strata, sources, rows)
    schema = Schema(predictors.variables(), target, design.formula, incomplete=incomplete)
    return TrainingSet(
        schema=schema.handling(handling),
        x=predictors.x,
        y=values,
        index=labels,
        weights=None if weights is None else read_weights(weights, sources, rows),
        strata=groups,
        clusters=None if clusters is None else read_clusters(clusters, sources, rows),
        strata_levels=group_levels,
        na_exclude_index=None if kept is None or action != "na_exclude" else (chosen_labels, kept),
        n_dropped=len(chosen_labels) - len(labels),
        text_columns=predictors.text_columns,
        positions=np.arange(len(index)) if rows.positions is None else rows.positions,
    )


def without_clusters(design: Design, clusters: Any) -> Design:
    """Leave out the column that names the clusters, unless the formula asks for it by name."""
    if isinstance(clusters, pd.Series) and design.sources.frame is not None:
        is_column = clusters.equals(design.sources.frame.get(clusters.name))
        clusters = str(clusters.name) if is_column else None
    if not isinstance(clusters, str) or clusters not in (names := list(map(str, design.names))):
        return design
    if design.formula and clusters in names_in(parse_formula(design.formula)[1]):
        return design
    if len(names) == 1:
        raise ValueError(f"There is no predictor beside {clusters!r}, which names the clusters.")
    kept = [place for place, name in enumerate(names) if name != clusters]
    return design._replace(
        names=[design.names[k] for k in kept],
        predictors=[design.predictors[k] for k in kept],
        matrix=None if design.matrix is None else design.matrix[:, kept],
    )


def _rows_where(
    test: np.ufunc, predictors: Predictors, response: Computed | None
) -> dict[Label, Bools]:
    """Return, by column name, the masks `(n_rows,)` of `test` that are true somewhere."""
    masks = {response.name_if_missing: test(response.column.values)} if response else {}
    among = columns_where(test, predictors.x)
    for j, values in zip(among, each_column(predictors.x, among), strict=True):
        name = predictors.names[j]
        masks[name] = test(values) | masks.get(name, False)
    return {name: rows for name, rows in masks.items() if rows.any()}


def _complete_rows(
    predictors: Predictors, response: Computed | None, chosen: Subset, index: pd.Index
) -> Longs | None:
    """Return the positions of the chosen rows that are complete, or None if all are."""
    sources = predictors.design.sources
    missing = _rows_where(np.isnan, predictors, response)
    if chosen.unknown is not None:
        missing["subset"] = chosen.unknown | missing.get("subset", False)
    dropped = any_of(missing.values(), len(index))
    unused: dict[Label, Bools] = {}
    for each in predictors.design.unused:
        if isinstance(each, Node):
            name, rows = deparse(each), np.isnan(compute(each, sources).column.values)
        else:
            assert sources.frame is not None
            name, rows = str(sources.names[each]), sources.frame.iloc[:, each].isna().to_numpy()
        unused[name] = (rows if chosen.rows is None else rows[chosen.rows]) & ~dropped
    dropped |= any_of(unused.values(), len(index))
    if dropped.all():
        worst = sorted((unused | missing).items(), key=lambda item: -item[1].sum())
        raise ValueError(
            f"No row is complete, so na_omit leaves none. There are missing values in "
            f"{count_listing(dict(worst), index)}. Drop the emptiest columns from the data, pass "
            "na_action=na_roughfix, or impute with rfImpute."
        )
    if names := count_listing(unused, index):
        warn(
            f"As in R, rows were dropped for missing values in {names}, which the formula names "
            "but the model does not use. To keep those rows, drop such columns from the data."
        )
    return np.flatnonzero(~dropped) if dropped.any() else None


def _rows_with_response(response: Computed, index: pd.Index) -> Longs | None:
    """Return the positions of the rows whose response is known, or None if all are."""
    missing = np.isnan(response.column.values)
    if not missing.any():
        return None
    if missing.all():
        raise ValueError(f"The response {response.name_if_missing!r} is missing in every row.")
    warn(
        f"{missing.sum():,} of {len(index):,} rows were dropped, since their response "
        f"{response.name_if_missing!r} is missing. na_roughfix fills only the predictors."
    )
    return np.flatnonzero(~missing)


def _refuse_non_finite(
    predictors: Predictors,
    response: Computed | None,
    keep_missing: bool,
    can_learn: bool,
    index: pd.Index,
) -> None:
    if keep_missing and response and (rows := np.isnan(response.column.values)).any():
        where = count_listing({response.name_if_missing: rows}, index)
        raise ValueError(f"The response {where} has missing values. Drop those rows.")
    if not keep_missing and (found := _rows_where(np.isnan, predictors, response)):
        raise missing_error(
            found, index, can_learn and not (response and response.name_if_missing in found)
        )
    if found := _rows_where(np.isinf, predictors, response):
        raise ValueError(
            f"There are infinite values in {count_listing(found, index)}. Drop those rows, or "
            "replace the values with finite or missing ones."
        )


def _read_response(response: Computed) -> tuple[Variable, Floats]:
    name, column = response.name, response.column
    if column.kind in ("date", "duration"):
        raise TypeError(
            f"The response {name!r} holds {DESCRIPTIONS[column.kind]}. Convert it to numbers, in "
            "the unit that the predictions should have."
        )
    if column.kind == "survival" and (column.values < 0).all():
        raise ValueError(
            f"The status {response.parts[-1].name!r} shows no event in the training rows, so there "
            "is nothing to learn. An event is 1 or True, or 2 if the status is 1 and 2."
        )
    if not column.labelled:
        return describe(name, column, response.expression, response.inputs), np.array(column.values)
    used = drop_unused(column)
    if len(used.levels) < 2:
        raise ValueError(
            f"The response {name!r} has only the class {listing(used.levels)} in the training "
            "rows. Classification needs at least two."
        )
    if len(used.levels) > MAX_LEVELS:
        raise ValueError(
            f"The response {name!r} has {len(used.levels):,} classes; the limit is "
            f"{MAX_LEVELS:,}. For regression, give it as numbers."
        )
    if column.kind == "text" and any(not str(level).strip() for level in used.levels):
        raise ValueError(
            f"The response {name!r} is blank in some rows. If they are missing, use "
            '.replace("", None) and na_action=na_omit; if blank is a class, use factor(column).'
        )
    if empty := column.unused_levels():
        warn(f"No training row of {name!r} has the class {listing(empty)}, so it is dropped.")
    return describe(name, used, response.expression, response.inputs), used.values - 1
