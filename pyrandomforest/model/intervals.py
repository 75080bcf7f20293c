"""Prediction intervals of any regression forest, calibrated out of bag."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, confidence_level
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data.task import Task
from pyrandomforest.engine.residuals import origin_of, residuals_of, rows_needed, spread_of
from pyrandomforest.model.base import Model, forest_of, warn_of_unpredicted_rows
from pyrandomforest.trees.format import Trees

USUAL_LEVEL = 0.95


class IntervalScale(NamedTuple):
    """A row's limits are its prediction plus these multiples of `offset` plus its trees' spread."""

    lower: float
    upper: float
    offset: float

    @classmethod
    def of(cls, model: Model, interval: Any, level: Any) -> Self:
        """Check the arguments, and say why if the model can give no such interval."""
        choice("interval", interval, ["prediction"])
        level = confidence_level(USUAL_LEVEL if level is None else level)
        forest = forest_of(model.fit, "For intervals, the model")
        if forest.task != Task.REGRESSION:
            raise ValueError(
                f"Intervals are for a regression, but this forest is for {forest.task}."
            )
        model.ensemble()  # This says if it has no trees.
        if (residuals := residuals_of(forest)) is None:
            raise ValueError(
                "Intervals need out-of-bag residuals, which this forest lacks. If an earlier "
                "release saved it, or it was combined after loading, combine(fit, data=table) "
                "gives it its rows back. A forest from R, or of different tables, needs a new fit."
            )
        tail, known = (1 - level) / 2, residuals.probabilities
        if tail < 1e-4 * (1 - 1e-9):
            raise ValueError("level can be at most 0.9998.")
        if not len(known) or max(known[0], 1 - known[-1]) > tail * (1 + 1e-9):
            unit = "clusters" if forest.has_clusters else "rows"
            raise ValueError(
                f"level={level:g} needs at least {rows_needed(tail):,} {unit} that are out of bag "
                "for two trees, and more if their weights differ. Lower level, or fit with more "
                f"{unit} or trees."
            )
        lower, upper = np.interp([tail, 1 - tail], known, residuals.quantiles).tolist()
        return cls(lower, upper, residuals.offset)


def squared(trees: Trees) -> Trees:
    """Return the trees with the squares of their values' distances from `origin_of`."""
    return trees._replace(value=np.square(trees.value - origin_of(trees)))


def predict_interval(
    model: Model, data: Any, interval: Any, level: Any = None, n_jobs: int | None = None
) -> pd.DataFrame:
    """Return the columns `fit`, `lwr` and `upr` for a table."""
    multiples, ensemble = IntervalScale.of(model, interval, level), model.ensemble()
    if data is None:
        raise ValueError("Intervals are for new rows, so pass them to predict.")
    (x, index), threads = model.encode(data), thread_count(n_jobs)
    if not len(ensemble.trees.missing_go_to_left):
        warn_of_unpredicted_rows(model.columns, x, index, "newdata")
    plain, origin = replace(ensemble, line=None), origin_of(ensemble.trees)
    mean = plain.totals(x, threads)
    mean_square = replace(plain, trees=squared(plain.trees)).totals(x, threads)
    scale = spread_of(mean_square, mean - origin, ensemble.divisor) + multiples.offset
    fit = mean if ensemble.line is None else ensemble.line.apply(mean)
    limits = {"lwr": fit + multiples.lower * scale, "upr": fit + multiples.upper * scale}
    return pd.DataFrame({"fit": fit, **limits}, index)
