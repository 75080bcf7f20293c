"""Partial dependence: the mean prediction as one variable is set to value after value."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.memory import require_memory
from pyrandomforest._util.messages import listing, suggestion, warn
from pyrandomforest._util.threads import spans
from pyrandomforest.analysis.sweep import sweep_totals
from pyrandomforest.data import Schema, as_label
from pyrandomforest.data.columns.column import as_numbers, drop_unused, read_column
from pyrandomforest.data.formula.sources import Sources
from pyrandomforest.data.rows import Rows, read_weights
from pyrandomforest.data.variables import describe
from pyrandomforest.forest.accumulators.trees import kept_trees
from pyrandomforest.forest.base import R_STREAM, Forest
from pyrandomforest.forest.prediction import drawn_winners, mean_predictions
from pyrandomforest.rbase.arithmetic import r_row_sums, r_sum
from pyrandomforest.trees.routing import routable_rows
from pyrandomforest.trees.scoring import total_predictions, zero_totals

_USUAL_POINTS = 51
_CELLS_AT_ONCE = 1 << 23


@record
class PartialDependence(RList):
    """What `partialPlot` returns."""

    x: np.ndarray
    """The grid: numbers, dates, a factor's levels, or an ordered factor's codes from 1."""
    y: Floats


def _read_name(schema: Schema, x_var: Any) -> str:
    if is_list_like(x_var) and not isinstance(x_var, tuple):
        raise TypeError('x_var must be the name of one predictor, such as "lstat".')
    name = str(as_label(x_var))
    known = list(dict.fromkeys([*map(str, schema.names), *schema.inputs]))
    if name not in known:
        hint = suggestion(name, known) or f" It has {listing(known)}."
        raise ValueError(f"x_var must name a predictor of the forest, not {x_var!r:.60}.{hint}")
    return name


class TargetFeature:
    """A table, and the variable that is set to one value after another in all its rows.

    That is a predictor, or a column from which the formula computes predictors.
    """

    def __init__(self, forest: Forest, data: Any, x_var: Any) -> None:
        self._forest, self._trees, schema = forest, kept_trees(forest), forest.schema
        name, self.data = _read_name(schema, x_var), schema.locate(data, "pred_data")
        self._x = schema.encode_located(self.data, "pred_data", "error").x
        computed = [v for v in schema.predictors if v.expression is not None and name in v.inputs]
        # factor(rad), say, has no level for a value between two of the column's.
        self._only_observed = any(variable.levels for variable in computed)
        self._column = None if computed else list(map(str, schema.names)).index(name)
        if self._column is None:
            series = self.data.frame.iloc[:, self.data.places[name]]
            column = as_numbers(read_column(series, f"Column {name!r}"), name)
            column = drop_unused(column) if column.labelled else column
            self._logical = column.kind == "logical"
            self.variable, values = describe(name, column, None), column.values
        else:
            self.variable, values = schema.predictors[self._column], self._x[self._column]
        self.observed = values[np.isfinite(values)]

    def grid(self, count: int | None) -> Floats:
        """Return a factor's codes, or evenly spaced values from the least to the greatest."""
        variable = self.variable
        if variable.kind == "factor":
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
        if self._column is None and (self._only_observed or self._logical or variable.levels):
            return distinct[np.unique(np.linspace(0, len(distinct) - 1, count).round().astype(int))]
        return np.linspace(distinct[0], distinct[-1], count)

    def totals(self, grid: Floats, n_jobs: int) -> Iterator[tuple[Bools, Floats]]:
        """For each grid point, yield a mask of the complete rows, and their sums or votes.

        The shapes are `(n_rows,)` and `(n_complete, n_classes)`, with one column in regression.
        """
        rows, width = self._x.shape[1], max(self._forest.n_classes, 1)
        what = f"The votes of {rows:,} rows for {width:,} classes"
        require_memory(48 * rows * width, what, "Use a sample of the rows as pred_data.")
        n_levels, n_classes = self._forest.schema.n_levels, self._forest.n_classes
        if self._column is None:
            for x in map(self._encoded_at, grid):
                complete = routable_rows(self._trees, x)[0]
                totals = total_predictions(
                    self._trees, x, n_levels, zero_totals(rows, n_classes), n_jobs
                )
                yield complete, totals[complete].reshape(-1, width)
            return
        complete = routable_rows(self._trees, np.delete(self._x, self._column, axis=0))[0]
        x = self._x.compress(complete, axis=1)
        for some in spans(0, len(grid), 1 + _CELLS_AT_ONCE // (1 + rows * width)):
            points = grid[some.start : some.stop]
            totals = sweep_totals(self._trees, x, n_levels, self._column, points, n_classes, n_jobs)
            yield from ((complete, totals[:, :, point]) for point in range(len(points)))

    def _encoded_at(self, value: float) -> Floats:
        frame = self.data.frame.copy(deep=False)
        column = self.variable.decode(np.full(len(frame), value))
        place = self.data.places[str(self.variable.name)]
        frame.isetitem(place, (column.astype(bool) if self._logical else column).array)
        data = self.data._replace(frame=frame)
        return self._forest.schema.encode_located(data, "pred_data", "error").x


def _centred_logs(forest: Forest, totals: Floats, logs: Floats, which: int) -> Floats:
    """Return each row's log share for one class, less the mean of its log shares."""
    votes = totals.astype(np.int32, order="C")
    drawn_winners(forest, votes, forest.options.cutoff)  # R predicts here, which draws.
    if forest.engine == R_STREAM:
        means = r_row_sums(logs[votes], forest.n_classes)
    else:
        means = np.cumsum(logs[votes], axis=1)[:, -1] / forest.n_classes
    return logs[votes[:, which]] - means


def dependence(
    forest: Forest, target: TargetFeature, count: int | None, which: int, w: Any, n_jobs: int
) -> PartialDependence:
    """Average the predictions or, in classification, class `which`'s centred log share."""
    frame, grid = target.data.frame, target.grid(count)
    weights = np.ones(len(frame))
    if w is not None:
        sources = Sources(frame, {}, target.data.labelled)
        weights = read_weights(w, sources, Rows(frame.index, None, None))
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # Exact, and cannot overflow.
    shares = (votes / forest.n_trees for votes in range(forest.n_trees + 1))
    logs = np.array([math.log(share or sys.float_info.epsilon) for share in shares])
    means = []
    for complete, totals in target.totals(grid, n_jobs):
        if not (total := r_sum(weights[complete])):
            raise ValueError(
                "pred_data has no complete row to average over. Fill its missing values, with "
                "na_roughfix for example."
            )
        if forest.n_classes:
            values = _centred_logs(forest, totals, logs, which)
        else:
            values = mean_predictions(forest, totals[:, 0])
        means.append(r_sum(values * weights[complete]) / total)
    x = grid if target.variable.kind == "ordered" else target.variable.decode(grid)
    return PartialDependence(np.array(x), np.array(means))
