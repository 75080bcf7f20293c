"""The tuning curves of `train`, and the charts of `varImp` and `resamples`."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, unported_arguments, whole_number
from pyrandomforest.metrics.scores import mean_and_sd
from pyrandomforest.packages.caret.comparison import Resamples
from pyrandomforest.packages.caret.importance import VariableImportance
from pyrandomforest.packages.caret.methods import METHODS
from pyrandomforest.packages.caret.model import Train
from pyrandomforest.plots.generic import invisible, plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import Axes, axes, height_for, legend, name_ticks, panels, wrapped

_RESAMPLING = {
    "boot": "Bootstrap",
    "cv": "Cross-Validation",
    "repeatedcv": "Repeated Cross-Validation",
    "LOOCV": "Leave-One-Out Cross-Validation",
    "LGOCV": "Repeated Train/Test Splits",
    "timeslice": "Rolling Forecasting Origin",
    "oob": "Out of Bag",
}
_MAX_PANELS = 12


@plot.register(Train)
@unported_arguments("plotType", "digits", "xTrans", "nameInStrip")
def plot_train(
    x: Train, *, metric: str | None = None, ax: Axes = None, **graphics: Any
) -> pd.DataFrame:
    """Draw a metric against the parameter with most values, with a line for each of the others'.

    Return those columns of `results`.
    """
    par, titles = Graphics("plot", graphics, ["metric"]), METHODS[x.method].parameters
    if len(x.results) < 2:
        raise ValueError("Only one candidate was tried, so there is no curve. Raise tuneLength.")
    metric = choice("metric", x.metric if metric is None else metric, x.perfNames)
    counts = x.results[list(titles)].nunique().sort_values(ascending=False, kind="stable")
    along, *others = counts.index[counts > 1]
    ax, lines = axes(ax), {}
    if x.control.search == "random" or not others:
        par.draw(ax, x.results[along], x.results[metric], type="p" if others else "o")
    else:
        for series, (key, part) in enumerate(x.results.groupby(others, sort=False)):
            ordered = part.sort_values(along)
            line = par.draw(ax, ordered[along], ordered[metric], series, type="o")
            lines[", ".join(map(str, key))] = line
        legend(ax, list(lines.values()), lines, ", ".join(others))
    if x.results[along].dtype.kind == "i":
        ax.locator_params(axis="x", integer=True)
    par.finish(ax, "", titles[along], f"{metric} ({_RESAMPLING[x.control.method]})")
    return x.results[[along, *others, metric]]


def _compare(
    function: str, x: Any, metric: Any, ax: Axes, graphics: dict[str, Any], draw: Any
) -> pd.DataFrame:
    """Draw a panel for each metric, with a row for each model."""
    par = Graphics(function, graphics, ["metric"])
    if not isinstance(x, Resamples):
        raise TypeError(f"{function}() takes the result of resamples(), not {type(x).__name__}.")
    names = x._chosen(metric)
    if len(names) > _MAX_PANELS:
        raise ValueError(f"The chart has room for {_MAX_PANELS} metrics. Name some with metric=.")
    grid = panels(ax, 1, len(names), (2 + 2.6 * len(names), 1 + height_for(x.models)))
    for place, (panel, name) in enumerate(zip(grid, names, strict=True)):
        draw(panel, [values.dropna().to_numpy() for _, values in x._table(name).items()], par)
        name_ticks(panel.yaxis, x.models)
        panel.set_ylim(len(x.models) - 0.5, -0.5)
        panel.tick_params(labelleft=place == 0)
        par.frame(panel, name)
    par.title(grid)
    return x.values[[f"{model}~{name}" for model in x.models for name in names]]


@invisible
@plot.register(Resamples)
def bwplot(x: Resamples, *, metric: Any = None, ax: Axes = None, **graphics: Any) -> pd.DataFrame:
    """Draw each model's figures over the resamples as a box plot. Return those figures.

    Args:
        x: The result of `resamples`.
        metric: The name of a metric, or a list of them. By default, all.
        ax: The axes to draw on, or one for each metric.
        graphics: R's graphical parameters, such as `main` and `xlim`.

    >>> from pyrandomforest import caret, load_dataset
    >>> iris, cv = load_dataset("iris"), caret.trainControl("cv", 3)
    >>> how = {"ntree": 10, "trControl": cv, "random_state": 1}
    >>> fits = {f"m{m}": caret.train("Species ~ .", iris, tuneGrid=[m], **how) for m in (1, 4)}
    >>> bwplot(caret.resamples(fits), metric="Kappa").columns.tolist()
    ['m1~Kappa', 'm4~Kappa']
    """

    def draw(panel: Axes, samples: list[Any], par: Graphics) -> None:
        for row, values in enumerate(samples):
            if len(values):
                box = np.quantile(values, [0.25, 0.75, 0.75, 0.25, 0.25])
                par.draw(panel, [values.min(), values.max()], [row, row], lwd=0.5)
                par.draw(panel, box, row + 0.25 * np.array([-1, -1, 1, 1, -1]))
                par.draw(panel, [np.median(values)], [row], type="p")

    return _compare("bwplot", x, metric, ax, graphics, draw)


@invisible
def dotplot(x: Resamples, *, metric: Any = None, ax: Axes = None, **graphics: Any) -> pd.DataFrame:
    """Draw each model's mean over the resamples with its 95% t interval. Return the figures.

    `x`, `metric`, `ax` and `graphics` are as in `bwplot`.

    >>> from pyrandomforest import caret, load_dataset
    >>> iris, cv = load_dataset("iris"), caret.trainControl("cv", 3)
    >>> how = {"ntree": 10, "trControl": cv, "random_state": 1}
    >>> fits = {f"m{m}": caret.train("Species ~ .", iris, tuneGrid=[m], **how) for m in (1, 4)}
    >>> dotplot(caret.resamples(fits), metric="Kappa").columns.tolist()
    ['m1~Kappa', 'm4~Kappa']
    """
    from scipy.stats import t

    def draw(panel: Axes, samples: list[Any], par: Graphics) -> None:
        for row, values in enumerate(samples):
            mean, sd = mean_and_sd(values)
            reach = t.ppf(0.975, len(values) - 1) * sd / max(len(values), 1) ** 0.5
            par.draw(panel, [mean - reach, mean + reach], [row, row])
            par.draw(panel, [mean], [row], type="p")

    return _compare("dotplot", x, metric, ax, graphics, draw)


@plot.register
def plot_importance(
    x: VariableImportance, top: int | None = None, *, ax: Axes = None, **graphics: Any
) -> pd.DataFrame:
    """Draw a dot chart of the `top` predictors, with a panel for each class. Return their rows."""
    par = Graphics("plot", graphics, ["top"])
    table = x._ranked().iloc[: None if top is None else whole_number("top", top)]
    count = table.shape[1]
    if count > _MAX_PANELS:
        raise ValueError(
            f"There are {count:,} classes, and the chart has room for {_MAX_PANELS}. "
            "Use varImpPlot(fit)."
        )
    grid = panels(ax, 1, count, (3.6 + 2 * count, height_for(table.index)))
    for place, panel in enumerate(grid):
        par.dots(panel, table.iloc[:, place])
        panel.update_datalim([(table.min(axis=None), 0), (table.max(axis=None), 0)])
        panel.autoscale(axis="x")
        panel.tick_params(labelleft=place == 0)
        par.frame(panel, "Importance")
    par.title(grid)
    if count > 1:
        for panel, name in zip(grid, table.columns, strict=True):
            above = panel.get_title()  # The caller's title, if these panels share a figure.
            panel.set_title(f"{above}\n{wrapped(name, 20)}".lstrip("\n"), fontsize="medium")
    return table
