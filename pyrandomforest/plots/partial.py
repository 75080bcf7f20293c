"""`partialPlot()`."""

import inspect
import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.explain.dependence import (
    MAX_POINTS,
    DependenceGrid,
    PartialDependence,
    TargetFeature,
    dependence,
)
from pyrandomforest.model.base import model_of
from pyrandomforest.model.outcome import class_position
from pyrandomforest.plots.effects import axis_title, draw_grid
from pyrandomforest.plots.generic import invisible
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import (
    GREY,
    INK,
    PALETTE,
    Axes,
    axes,
    legend,
    literal,
    name_ticks,
    panels,
)

_MAX_ROW_CURVES, _MAX_PANELS, _PANEL_LETTERS = 200, 30, 28
_LISTS = (list, tuple, pd.Index, np.ndarray)
_CURVE = "partial dependence"
_PROBABILITY = "Mean probability"
_MEASURES = (_PROBABILITY, "Mean log odds", "Centred log probability", "Centred log share of votes")
"""The start of each label of the y axis that goes on to name a class."""


def _curves(ax: Axes) -> list[Any]:
    """Return the curves that earlier calls drew."""
    return [line for line in ax.lines if line.get_gid() == _CURVE]


def _draw(
    ax: Axes, par: Graphics, target: TargetFeature, result: PartialDependence, rug: bool
) -> None:
    variable = target.variable
    curves = len(_curves(ax))
    colour = PALETTE[curves % len(PALETTE)]
    if variable.kind == "factor":
        x, kind = np.arange(len(result.y)), "p"
        counts = np.bincount(target.observed.astype(np.intp) - 1, minlength=len(x))
        mean = np.average(result.y, weights=counts if counts.any() else None)
        ax.axhline(mean, color=GREY, linewidth=0.8, zorder=0)
        ax.vlines(x, mean, result.y, color=GREY, linewidth=0.8, zorder=0)
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif variable.kind == "duration":
        x, kind = result.x / np.timedelta64(1, "D"), "l"
    else:
        x, kind = result.x, "o" if variable.levels or len(result.x) < 3 else "l"
    line = par.draw(ax, x, result.y, type=kind, col=colour, lwd=1 + (result.individual is not None))
    line.set_gid(_CURVE)
    if result.missing is not None:
        ink, where = line.get_color(), ax.get_yaxis_transform()
        ax.axhline(result.missing, color=ink, linestyle=":", linewidth=1.2)
        ax.text(0.99, result.missing, "if missing", c=ink, ha="right", va="bottom", transform=where)
    if result.individual is not None:
        rows = result.individual.to_numpy()
        some = rows[:: -(-len(rows) // _MAX_ROW_CURVES)].T
        opacity = max(0.15, min(0.6, 5 / len(rows)))
        # Rows that coincide add up to a solid line, which in colour would pass for the mean.
        ax.plot(x, some, color=GREY, alpha=opacity, linewidth=0.6, zorder=1)
    if variable.levels:
        name_ticks(ax.xaxis, variable.levels, first=int(variable.kind == "ordered"))
    elif variable.kind == "date":
        ax.tick_params(axis="x", labelrotation=30)
    if rug and not variable.levels:
        deciles = np.quantile(target.observed, np.arange(1, 10) / 10)
        marks = np.array(variable.decode(deciles)) if variable.kind == "date" else deciles
        ax.vlines(marks, 0, 0.03, transform=ax.get_xaxis_transform(), color=INK, linewidth=0.8)


def _draw_panels(
    ax: Axes,
    par: Graphics,
    targets: list[TargetFeature],
    results: list[PartialDependence],
    rug: bool,
    measure: str,
) -> None:
    """Draw each variable in its own panel, on one scale, so that their effects can be compared."""
    n_rows = round(math.sqrt(len(targets)) - 0.25)
    width = -(-len(targets) // n_rows)
    cells = panels(ax, n_rows, width, (0.8 + 2.6 * width, 0.5 + 2.4 * n_rows))
    for cell in cells[1:]:
        cell.sharey(cells[0])
    for place, (cell, target, result) in enumerate(zip(cells, targets, results, strict=False)):
        _draw(cell, par, target, result, rug)
        is_first = place % width == 0
        par.frame(cell, axis_title(target.variable), textwrap.fill(measure, 26) if is_first else "")
        cell.tick_params(labelleft=is_first)
        if sum(len(str(level)) + 2 for level in target.variable.levels) > _PANEL_LETTERS:
            cell.tick_params(axis="x", labelrotation=90)
    for cell in cells[len(targets) :]:
        cell.remove()
    par.title(cells[: len(targets)], "Partial dependence")


def _name_class(ax: Axes, label: object) -> None:
    """Note the last curve's class. Once there are several, the axis cannot name just one."""
    curves = _curves(ax)
    curves[-1].set_label(literal(label))
    if len({curve.get_label() for curve in curves}) > 1:
        legend(ax, curves, [curve.get_label().replace(r"\$", "$") for curve in curves])
        for measure in _MEASURES:
            if ax.get_ylabel().startswith(measure):
                ax.set_ylabel(measure)


@invisible
def partialPlot(
    x: Any,
    pred_data: Any,
    x_var: Any = None,
    which_class: Any = None,
    w: Any = None,
    plot: bool = True,
    add: bool = False,
    n_pt: int | None = None,
    rug: bool = True,
    xlab: str | None = None,
    ylab: str | None = None,
    main: str | None = None,
    *,
    grid: bool = False,
    prob: bool = False,
    ice: bool = False,
    ax: Axes = None,
    n_jobs: int | None = None,
    **graphics: Any,
) -> Any:
    """Draw the mean prediction as one or two variables change, and return its `x` and `y`.

    In classification the curve is a class's log share of the votes, less the mean of all the
    classes' log shares, where no votes count as half a vote. For a boosted model it is the log
    odds. With `prob=True` it is the class's probability.

    A factor's levels are points around their mean. If the model learnt from missing values and
    `pred_data` has some, a dotted line shows the effect of one.

    Args:
        x: Any model.
        pred_data: The rows to average over, usually the training data.
        x_var: The name of a predictor, or of a column from which the formula computes some; or
            a list of two names, which are then varied together. More than two names give a grid,
            and so does None, which stands for all the predictors.
        which_class: The class to follow, which the axis names. By default it is the first, as
            in R, and for a `gbm` the one that `predict` scores.
        w: Each row's weight in the mean, or a column's name.
        plot: Whether to draw.
        add: Whether to draw on the current plot.
        n_pt: The points in a number's grid: by default its distinct values, at most 51.
        rug: Whether to mark the variable's deciles.
        xlab: The label of the x axis.
        ylab: The label of the y axis.
        main: The title.
        grid: Whether each name of `x_var` has its own panel, even if there are only two. The panels
            share one y axis, and the result is a dict by name.
        prob: Whether to follow a class's probability.
        ice: Whether to add each row's own curve, which is returned as `individual`.
        ax: The axes to draw on.
        n_jobs: The most threads to use.
        graphics: R's graphical parameters, such as `ylim`, `col` and `lwd`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> Boston = load_dataset("Boston")
    >>> rf = randomForest("medv ~ .", Boston, ntree=50, random_state=1)
    >>> curve = partialPlot(rf, Boston, "lstat", n_pt=3)
    >>> curve.x, bool(curve.y[0] > curve.y[-1])
    (array([ 1.73, 19.85, 37.97]), True)
    """
    labels = {"xlab": xlab, "ylab": ylab, "main": main}
    arguments = inspect.signature(partialPlot).parameters
    own = [name for name in arguments if name not in ("x", *labels, "ax", "graphics")]
    par = Graphics("partialPlot", labels | graphics, own)
    plot, add, rug = flag("plot", plot), flag("add", add), flag("rug", rug)
    count = None if n_pt is None else whole_number("n_pt", n_pt, most=MAX_POINTS)
    model = model_of(x)
    names = list(model.schema.inputs) if x_var is None else x_var
    is_list = isinstance(names, _LISTS) and str(names) not in model.schema.inputs
    names = list(names) if is_list else [names]
    is_grid = flag("grid", grid) or x_var is None or len(names) > 2
    if is_grid and add:
        raise ValueError("A grid of predictors cannot go with add.")
    if not names or (plot and len(names) > _MAX_PANELS):
        raise ValueError(
            f"A grid has 1 to {_MAX_PANELS} panels, not {len(names):,}. Name some as x_var."
        )
    varied = [[name] for name in names] if is_grid else [names]
    tables = [DependenceGrid(model, pred_data, each, count) for each in varied]
    outcome = tables[0].ensemble.outcome
    classes, which = outcome.classes, outcome.main_class
    if which_class is not None:
        which = class_position(classes, which_class, "which_class")
    if flag("prob", prob) and not classes:
        raise ValueError(f"prob=True is for classification, not regression. {HOW_TO_CLASSIFY}")
    how = which, prob, w, flag("ice", ice), thread_count(n_jobs)
    results = [dependence(each, *how) for each in tables]
    result = dict(zip(names, results, strict=True)) if is_grid else results[0]
    if not plot:
        return result
    measure = f"{_PROBABILITY} of {classes[which]}" if prob else outcome.effect_name(which)
    if is_grid:
        _draw_panels(ax, par, [each.targets[0] for each in tables], results, rug, measure)
        return result
    (table,), ax = tables, axes(ax, add=add)
    variables = [target.variable for target in table.targets]
    title = f"Partial dependence on {' and '.join(str(each.name) for each in variables)}"
    if len(variables) == 2:
        draw_grid(variables, table.points, results[0].y.T, measure, par, ax, main=title)
        return result
    fresh = not (add and ax.has_data())
    _draw(ax, par, table.targets[0], results[0], rug)
    if fresh:
        par.finish(ax, title, axis_title(variables[0]), measure)
    if classes:
        _name_class(ax, classes[which])
    return result
