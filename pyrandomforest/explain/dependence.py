"""Partial dependence: the mean prediction as variables are set to value after value."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import listing, quietly, suggestion, warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import spans
from pyrandomforest.data import as_label
from pyrandomforest.data.columns.column import as_numbers, drop_unused, read_column
from pyrandomforest.data.formula.evaluation import Sources
from pyrandomforest.data.newdata import NewData
from pyrandomforest.data.rows import Rows, read_weights
from pyrandomforest.data.variables import describe
from pyrandomforest.model.base import Model
from pyrandomforest.rbase.arithmetic import r_sum
from pyrandomforest.trees.dependence import sweep_totals

MAX_POINTS = 100_000
_USUAL_POINTS = 51
_CELLS_AT_ONCE = 1 << 23


@record
class PartialDependence(RList):
    """What `partialPlot` returns."""

    x: Any
    """The grid, or for two variables a pair of grids.

    A grid is an array of numbers, dates, a factor's levels, or an ordered factor's codes from 1.
    """
    y: Floats
    """The mean at each point: `(n_points,)`, or for two variables `(n_first, n_second)`."""
    individual: pd.DataFrame | None = None
    """With `ice=True`, each row's own curve: rows by points."""
    missing: float | None = None
    """The mean when the variable is missing, if the model learnt from such rows of it."""

    def __repr__(self) -> str:  # A notebook shows this under the plot.
        return f"<Partial dependence at {self.y.size:,} points, in .x and .y>"


def read_name(known: list[str], x_var: Any) -> str:
    """Return `x_var` as text, after checking that it is one of the known names."""
    if is_list_like(x_var) and not isinstance(x_var, tuple):
        raise TypeError('x_var must be the name of one predictor, such as "lstat".')
    name = str(as_label(x_var))
    if name not in known:
        hint = suggestion(name, known) or f" It has {listing(known)}."
        raise ValueError(f"x_var must name a predictor of the model, not {x_var!r:.60}.{hint}")
    return name


class TargetFeature:
    """A variable that is set to one value after another in all the rows of a table.

    That is a predictor, or a column from which the formula computes predictors.
    """

    def __init__(self, model: Model, data: NewData, x: Floats, name: str) -> None:
        schema = model.schema
        computed = [v for v in schema.predictors if v.expression is not None and name in v.inputs]
        # factor(rad), say, has no level for a value between two of the column's.
        self._only_observed = any(variable.levels for variable in computed)
        self.column = None if computed else list(map(str, schema.names)).index(name)
        if self.column is None:
            series = data.frame.iloc[:, data.places[name]]
            column = as_numbers(read_column(series, f"Column {name!r}"), name)
            column = drop_unused(column) if column.labelled else column
            self._logical = column.kind == "logical"
            self.variable, values = describe(name, column, None), column.values
        else:
            self.variable, values = schema.predictors[self.column], x[self.column]
        if self.variable.levels and not model.splits_between_levels:
            self.variable = replace(self.variable, kind="factor")
        self.observed = values[np.isfinite(values)]
        learnt = schema.learns_missing and schema.incomplete and self.column is not None
        self.may_be_missing = learnt and len(self.observed) < len(values)
        absent = set(self.variable.absent if schema.learns_missing else ())
        self._unseen = [k for k, level in enumerate(self.variable.levels, 1) if level in absent]

    def grid(self, count: int | None, in_pair: bool) -> Floats:
        """Return a factor's codes, or evenly spaced values from the least to the greatest."""
        variable = self.variable
        if variable.kind == "factor" or (in_pair and variable.levels):
            if variable.absent:
                warn(
                    f"No training row had {listing(variable.absent)} for {variable.name!r}, so "
                    "the dependence there rests on no data."
                )
            return np.arange(1.0, len(variable.levels) + 1)
        distinct = np.unique(self.observed)
        if not len(distinct):
            raise ValueError(f"{variable.within('pred_data')} has no value to make a grid from.")
        count = count or min(len(distinct), _USUAL_POINTS)
        if self.column is None and (self._only_observed or self._logical or variable.levels):
            return distinct[np.unique(np.linspace(0, len(distinct) - 1, count).round().astype(int))]
        return np.linspace(distinct[0], distinct[-1], count)

    def encoded(self, values: Floats | float) -> Floats:
        """Return grid values as `predict` reads them, which may take an unseen level as missing."""
        return np.where(np.isin(values, self._unseen), np.nan, values)

    def set_in(self, data: NewData, value: float) -> NewData:
        """Return the table with this value throughout the variable's column."""
        frame = data.frame.copy(deep=False)
        column = self.variable.decode(np.full(len(frame), value))
        place = data.places[str(self.variable.name)]
        frame.isetitem(place, (column.astype(bool) if self._logical else column).array)
        return data._replace(frame=frame)


class DependenceGrid:
    """A table, and the values to which one or two of its variables are set."""

    def __init__(self, model: Model, data: Any, x_vars: list[Any], count: int | None) -> None:
        self._model, self.ensemble, schema = model, model.ensemble(), model.schema
        if len(set(map(str, x_vars))) < len(x_vars):
            raise ValueError("x_var must be the name of one predictor, or of two different ones.")
        known = list(dict.fromkeys([*map(str, schema.names), *schema.inputs]))
        names = [read_name(known, each) for each in x_vars]
        self.data = schema.locate(data, "pred_data")
        self._x = model.encode_predictors(data, "pred_data").x
        self.targets = [TargetFeature(model, self.data, self._x, name) for name in names]
        self.points = [target.grid(count, len(names) > 1) for target in self.targets]

    def _predictors_at(self, settings: dict[TargetFeature, float]) -> Floats:
        """Return the encoded predictors, with some variables set."""
        data = self.data
        for target, value in settings.items():
            data = target.set_in(data, value) if target.column is None else data
        encode = self._model.schema.encode_located
        with quietly():  # The first reading has given any warning, and refused any unknown label.
            x = self._x.copy() if data is self.data else encode(data, "pred_data", "missing").x
        for target, value in settings.items():
            if target.column is not None:
                x[target.column] = target.encoded(value)
        return x

    def _swept_column(self) -> int | None:
        """Return the trees' column that the first variable sets, if it alone sets just one."""
        place, sources = self.targets[0].column, self._model.sources()
        columns = [column for column, each in enumerate(sources) if place in each]
        return columns[0] if len(columns) == 1 and len(sources[columns[0]]) == 1 else None

    def totals(self, n_jobs: int) -> Iterator[tuple[Bools, np.ndarray]]:
        """For each point, yield a mask of the rows that have a prediction, and those rows' totals.

        The first variable changes fastest.
        """
        rows, width = self._x.shape[1], max(len(self.ensemble.outcome.classes), 1)
        what = f"The votes of {rows:,} rows for {width:,} classes"
        require_memory(48 * rows * width, what, "Use a sample of the rows as pred_data.")
        column, others = self._swept_column(), [dict[TargetFeature, float]()]
        if len(self.targets) > 1:
            others = [{self.targets[1]: value} for value in self.points[1]]
        for fixed in others:
            if column is None or np.isnan(self.points[0][0]) or self.ensemble.has_surrogates:
                yield from self._predict_each(fixed, n_jobs)
            else:
                yield from self._sweep(fixed, column, n_jobs)

    def if_missing(self) -> "DependenceGrid":
        """Return the grid of one variable whose only point is a missing value."""
        other = copy.copy(self)
        other.points = [np.array([np.nan])]
        return other

    def _predict_each(
        self, fixed: dict[TargetFeature, float], n_jobs: int
    ) -> Iterator[tuple[Bools, np.ndarray]]:
        for value in self.points[0]:
            x = self._model.transform(self._predictors_at(fixed | {self.targets[0]: value}))
            routable = self.ensemble.routable(x)
            yield routable, self.ensemble.totals(x, n_jobs)[routable]

    def _sweep(
        self, fixed: dict[TargetFeature, float], column: int, n_jobs: int
    ) -> Iterator[tuple[Bools, np.ndarray]]:
        ensemble, target, transform = self.ensemble, self.targets[0], self._model.transform
        at_points = np.full((len(self._x), len(self.points[0])), np.nan)
        at_points[target.column] = target.encoded(self.points[0])
        grid = transform(at_points)[column]
        x = transform(self._predictors_at(fixed | {target: self.points[0][0]}))
        routable = ensemble.routable(x)
        x, shape = x.compress(routable, axis=1), ensemble.outcome.zero_totals(0).shape[1:]
        leaves = sum(shape), ensemble.outcome.has_leaf_vectors
        for some in spans(0, len(grid), 1 + _CELLS_AT_ONCE // (1 + x.shape[1] * math.prod(shape))):
            points = grid[some.start : some.stop]
            sums = sweep_totals(
                ensemble.trees, x, ensemble.n_levels, column, points, *leaves, n_jobs
            )
            for point in range(len(points)):
                yield routable, ensemble.combine(sums[:, :, point].reshape(-1, *shape))


def _row_weights(data: NewData, w: Any) -> Floats:
    if w is None:
        return np.ones(len(data.frame))
    sources = Sources(data.frame, {}, data.labelled)
    weights = read_weights(w, sources, Rows(data.frame.index, None, None))
    return np.ldexp(weights, -np.frexp(weights.max())[1])  # Exact, and cannot overflow.


def dependence(
    grid: DependenceGrid, which: int, prob: bool, w: Any, ice: bool, n_jobs: int
) -> PartialDependence:
    """Average the rows' effects at each point, or with `prob` their probabilities of a class."""
    index, weights, means = grid.data.frame.index, _row_weights(grid.data, w), []
    outcome, shape = grid.ensemble.outcome, [len(each) for each in grid.points]
    if ice and len(shape) > 1:
        raise ValueError("ice=True draws a curve for each row, so x_var must be one predictor.")
    if math.prod(shape) > MAX_POINTS:
        raise ValueError(f"The grid has over {MAX_POINTS:,} points. Lower n_pt.")
    what = f"The curves of {len(index):,} rows"
    require_memory(8 * len(index) * shape[0] * ice, what, "Use a sample of the rows as pred_data.")
    curves = np.full((shape[0] * ice, len(index)), np.nan)
    for point, (routable, totals) in enumerate(grid.totals(n_jobs)):
        if not (total := r_sum(weights[routable])):
            raise ValueError(
                "pred_data has no complete row to average over. Fill its missing values, with "
                "na_roughfix for example."
            )
        if prob:
            values = outcome.probabilities(totals)[:, which]
        else:
            values = outcome.effect(totals, which, grid.ensemble.trees.n_trees)
        means.append(r_sum(values * weights[routable]) / total)
        if ice:
            curves[point, routable] = values
    x = [
        np.array(points if target.variable.kind == "ordered" else target.variable.decode(points))
        for target, points in zip(grid.targets, grid.points, strict=True)
    ]
    y = np.array(means).reshape(shape, order="F")
    individual = pd.DataFrame(curves.T, index, x[0], copy=False) if ice else None
    missing = None
    if len(x) == 1 and grid.targets[0].may_be_missing and not np.isnan(grid.points[0][0]):
        missing = float(dependence(grid.if_missing(), which, prob, w, False, n_jobs).y[0])
    return PartialDependence(x[0] if len(x) == 1 else tuple(x), y, individual, missing)
