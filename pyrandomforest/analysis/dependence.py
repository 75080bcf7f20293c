"""Partial dependence: the mean prediction as one variable is set to value after value."""

import math
import sys
from typing import Any

import numpy as np

from pyrandomforest.analysis.grids import Varied
from pyrandomforest.arithmetic import r_row_sums, r_sum
from pyrandomforest.arrays import Floats
from pyrandomforest.data.formula.sources import Sources
from pyrandomforest.data.rows import Rows, read_weights
from pyrandomforest.fields import RList, record
from pyrandomforest.forest.fitted import R_STREAM, Fitted
from pyrandomforest.forest.prediction import drawn_winners, mean_predictions


@record
class PartialDependence(RList):
    """What `partialPlot` returns."""

    x: np.ndarray
    """The grid: numbers, dates, a factor's levels, or an ordered factor's codes from 1."""
    y: Floats


def _centred_logs(fitted: Fitted, totals: Floats, logs: Floats, focus: int) -> Floats:
    """Return each row's log share for one class, less the mean of its log shares."""
    votes = totals.astype(np.int32, order="C")
    drawn_winners(fitted, votes, fitted.cutoff)  # R predicts here, which draws.
    if fitted.engine == R_STREAM:
        means = r_row_sums(logs[votes], fitted.classes)
    else:
        means = np.cumsum(logs[votes], axis=1)[:, -1] / fitted.classes
    return logs[votes[:, focus]] - means


def dependence(
    fitted: Fitted, varied: Varied, count: int | None, focus: int, w: Any, n_jobs: int
) -> PartialDependence:
    """Average the predictions or, in classification, class `focus`'s centred log share."""
    frame, grid = varied.data.frame, varied.grid(count)
    weights = np.ones(len(frame))
    if w is not None:
        sources = Sources(frame, {}, varied.data.labelled)
        weights = read_weights(w, sources, Rows(frame.index, None, None))
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # Exact, and cannot overflow.
    shares = (votes / fitted.ntree for votes in range(fitted.ntree + 1))
    logs = np.array([math.log(share or sys.float_info.epsilon) for share in shares])
    means = []
    for complete, totals in varied.totals(grid, n_jobs):
        if not (total := r_sum(weights[complete])):
            raise ValueError(
                "pred_data has no complete row to average over. Fill its gaps, with na_roughfix "
                "for example."
            )
        if fitted.classes:
            values = _centred_logs(fitted, totals, logs, focus)
        else:
            values = mean_predictions(fitted, totals[:, 0])
        means.append(r_sum(values * weights[complete]) / total)
    x = grid if varied.variable.kind == "ordered" else varied.variable.decode(grid)
    return PartialDependence(np.array(x), np.array(means))
