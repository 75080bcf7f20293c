"""Partial dependence: the mean prediction as one variable is set to value after value."""

import math
import sys
from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList, record
from pyrandomforest.analysis.grids import Varied
from pyrandomforest.data.formula.sources import Sources
from pyrandomforest.data.rows import Rows, read_weights
from pyrandomforest.forest.base import R_STREAM, Forest
from pyrandomforest.forest.prediction import drawn_winners, mean_predictions
from pyrandomforest.rbase.arithmetic import r_row_sums, r_sum


@record
class PartialDependence(RList):
    """What `partialPlot` returns."""

    x: np.ndarray
    """The grid: numbers, dates, a factor's levels, or an ordered factor's codes from 1."""
    y: Floats


def _centred_logs(forest: Forest, totals: Floats, logs: Floats, focus: int) -> Floats:
    """Return each row's log share for one class, less the mean of its log shares."""
    votes = totals.astype(np.int32, order="C")
    drawn_winners(forest, votes, forest.options.cutoff)  # R predicts here, which draws.
    if forest.engine == R_STREAM:
        means = r_row_sums(logs[votes], forest.n_classes)
    else:
        means = np.cumsum(logs[votes], axis=1)[:, -1] / forest.n_classes
    return logs[votes[:, focus]] - means


def dependence(
    forest: Forest, varied: Varied, count: int | None, focus: int, w: Any, n_jobs: int
) -> PartialDependence:
    """Average the predictions or, in classification, class `focus`'s centred log share."""
    frame, grid = varied.data.frame, varied.grid(count)
    weights = np.ones(len(frame))
    if w is not None:
        sources = Sources(frame, {}, varied.data.labelled)
        weights = read_weights(w, sources, Rows(frame.index, None, None))
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # Exact, and cannot overflow.
    shares = (votes / forest.n_trees for votes in range(forest.n_trees + 1))
    logs = np.array([math.log(share or sys.float_info.epsilon) for share in shares])
    means = []
    for complete, totals in varied.totals(grid, n_jobs):
        if not (total := r_sum(weights[complete])):
            raise ValueError(
                "pred_data has no complete row to average over. Fill its gaps, with na_roughfix "
                "for example."
            )
        if forest.n_classes:
            values = _centred_logs(forest, totals, logs, focus)
        else:
            values = mean_predictions(forest, totals[:, 0])
        means.append(r_sum(values * weights[complete]) / total)
    x = grid if varied.variable.kind == "ordered" else varied.variable.decode(grid)
    return PartialDependence(np.array(x), np.array(means))
