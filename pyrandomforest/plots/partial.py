"""`partialPlot()`."""

from typing import Any

import numpy as np

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest._util.threads import thread_count
from pyrandomforest.analysis.classes import class_position
from pyrandomforest.analysis.dependence import PartialDependence, TargetFeature, dependence
from pyrandomforest.forest.model import RandomForest, forest_of
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import INK, PALETTE, Axes, axes, legend, literal, name_ticks

MAX_POINTS = 100_000
_CURVE = "partial dependence"
_LOG_SHARE = "Centred log share of votes"
_OWN = ["pred_data", "x_var", "which_class", "w", "plot", "add", "n_pt", "rug", "n_jobs"]


def _curves(ax: Axes) -> list[Any]:
    """Return the bars and lines that earlier calls drew."""
    return [*ax.containers, *(line for line in ax.lines if line.get_gid() == _CURVE)]


def _draw(
    ax: Axes, look: Look, target: TargetFeature, result: PartialDependence, rug: bool
) -> None:
    variable = target.variable
    curves = len(_curves(ax))
    colour = PALETTE[curves % len(PALETTE)]
    if variable.kind == "factor" and not curves:
        look.bars(ax, variable.levels, result.y)
        return
    if variable.kind == "factor":  # Bars would hide the bars that are there.
        x, kind = np.arange(len(result.y)), "p"
    elif variable.kind == "duration":
        x, kind = result.x / np.timedelta64(1, "D"), "l"
    else:
        x, kind = result.x, "o" if variable.levels or len(result.x) < 3 else "l"
    look.draw(ax, x, result.y, type=kind, col=colour).set_gid(_CURVE)
    if variable.kind == "ordered":
        name_ticks(ax.xaxis, variable.levels, first=1)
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
        if ax.get_ylabel().startswith(_LOG_SHARE):
            ax.set_ylabel(_LOG_SHARE)


def partialPlot(
    x: RandomForest,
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
    ax: Axes = None,
    n_jobs: int | None = None,
    **graphics: Any,
) -> PartialDependence:
    """Draw the mean prediction as one variable changes, and return the curve's `x` and `y`.

    In classification the curve is a class's log share of the votes, less the mean of all the
    classes' log shares.

    Args:
        x: The forest.
        pred_data: The rows to average over, usually the training data.
        x_var: The name of a predictor, or of a column from which the formula computes some.
        which_class: The class to follow. The first by default.
        w: Each row's weight in the mean, or a column's name.
        plot: Whether to draw.
        add: Whether to draw on the current plot.
        n_pt: The points in a number's grid: by default its distinct values, at most 51.
        rug: Whether to mark the variable's deciles.
        xlab: The label of the x axis.
        ylab: The label of the y axis.
        main: The title.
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
    look = Look("partialPlot", {"xlab": xlab, "ylab": ylab, "main": main, **graphics}, _OWN)
    forest, plot, add, rug = forest_of(x), flag("plot", plot), flag("add", add), flag("rug", rug)
    if forest.schema.response is None:
        raise ValueError("An unsupervised forest has no response that could depend on x_var.")
    which = 0 if which_class is None else class_position(forest, which_class, "which_class")
    count = None if n_pt is None else whole_number("n_pt", n_pt, most=MAX_POINTS)
    target = TargetFeature(forest, pred_data, x_var)
    result = dependence(forest, target, count, which, w, thread_count(n_jobs))
    if plot:
        ax, name = axes(ax, add=add), target.variable.name
        fresh = not (add and ax.has_data())
        _draw(ax, look, target, result, rug)
        measure = f"Mean predicted {forest.schema.response.name}"
        if forest.n_classes:
            measure = f"{_LOG_SHARE} for {forest.schema.classes[which]}"
        unit = " (days)" if target.variable.kind == "duration" else ""
        if fresh:
            look.finish(ax, f"Partial dependence on {name}", f"{name}{unit}", measure)
        if forest.n_classes:
            _name_class(ax, forest.schema.classes[which])
    return result
