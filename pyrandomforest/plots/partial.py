"""`partialPlot()`."""

import inspect
from typing import Any

import numpy as np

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
from pyrandomforest.plots.style import GREY, INK, PALETTE, Axes, axes, legend, literal, name_ticks

_MAX_ROW_CURVES = 200
_CURVE = "partial dependence"
_LOG_SHARE, _PROBABILITY = "Centred log share of votes", "Mean probability"


def _curves(ax: Axes) -> list[Any]:
    """Return the bars and lines that earlier calls drew."""
    return [*ax.containers, *(line for line in ax.lines if line.get_gid() == _CURVE)]


def _draw(
    ax: Axes, par: Graphics, target: TargetFeature, result: PartialDependence, rug: bool
) -> None:
    variable = target.variable
    curves = len(_curves(ax))
    colour = PALETTE[curves % len(PALETTE)]
    if variable.kind == "factor" and not curves and result.individual is None:
        par.bars(ax, variable.levels, result.y)
        return
    if variable.kind == "factor":  # Bars would hide what else is there.
        x, kind = np.arange(len(result.y)), "p"
    elif variable.kind == "duration":
        x, kind = result.x / np.timedelta64(1, "D"), "l"
    else:
        x, kind = result.x, "o" if variable.levels or len(result.x) < 3 else "l"
    line = par.draw(ax, x, result.y, type=kind, col=colour, lwd=1 + (result.individual is not None))
    line.set_gid(_CURVE)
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


def _name_class(ax: Axes, label: object) -> None:
    """Note the last curve's class. Once there are several, the axis cannot name just one."""
    curves = _curves(ax)
    curves[-1].set_label(literal(label))
    if len({curve.get_label() for curve in curves}) > 1:
        legend(ax, curves, [curve.get_label().replace(r"\$", "$") for curve in curves])
        for measure in _LOG_SHARE, _PROBABILITY:
            if ax.get_ylabel().startswith(measure):
                ax.set_ylabel(measure)


@invisible
def partialPlot(
    x: Any,
    pred_data: Any,
    x_var: Any,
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
    prob: bool = False,
    ice: bool = False,
    ax: Axes = None,
    n_jobs: int | None = None,
    **graphics: Any,
) -> PartialDependence:
    """Draw the mean prediction as one or two variables change, and return its `x` and `y`.

    In classification the curve is a class's log share of the votes, less the mean of all the
    classes' log shares, where no votes count as half a vote. For a boosted model it is the log
    odds. With `prob=True` it is the class's probability.

    Args:
        x: Any model.
        pred_data: The rows to average over, usually the training data.
        x_var: The name of a predictor, or of a column from which the formula computes some; or
            a list of two names.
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
    grid = DependenceGrid(model_of(x), pred_data, x_var, count)
    outcome = grid.ensemble.outcome
    classes, which = outcome.classes, outcome.main_class
    if which_class is not None:
        which = class_position(classes, which_class, "which_class")
    if flag("prob", prob) and not classes:
        raise ValueError(f"prob=True is for classification, not regression. {HOW_TO_CLASSIFY}")
    result = dependence(grid, which, prob, w, flag("ice", ice), thread_count(n_jobs))
    if not plot:
        return result
    ax, variables = axes(ax, add=add), [target.variable for target in grid.targets]
    title = f"Partial dependence on {' and '.join(str(each.name) for each in variables)}"
    measure = f"{_PROBABILITY} of {classes[which]}" if prob else outcome.effect_name(which)
    if len(variables) == 2:
        draw_grid(variables, grid.points, result.y.T, measure, par, ax, main=title)
        return result
    fresh = not (add and ax.has_data())
    _draw(ax, par, grid.targets[0], result, rug)
    if fresh:
        par.finish(ax, title, axis_title(variables[0]), measure)
    if classes:
        _name_class(ax, classes[which])
    return result
