"""A gbm's partial dependence, relative influence and best number of trees, each with its plot."""

import math
import sys
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, not_ported, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest._util.resources import require_memory
from pyrandomforest.explain.summary import summary
from pyrandomforest.packages.gbm.loess import loess
from pyrandomforest.packages.gbm.model import (
    FittedGbm,
    Gbm,
    held_out_losses,
    influence,
    read_tree_count,
)
from pyrandomforest.packages.gbm.trees import add_marginal
from pyrandomforest.plots.effects import draw_grid
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import (
    FAINT,
    INK,
    PALETTE,
    SIZE,
    Axes,
    axes,
    height_for,
    legend,
    name_ticks,
    panels,
)

_OWN = ("i_var", "n_trees", "continuous_resolution", "return_grid", "type", "contour")
_LATTICE = ("level_plot", "number", "overlap", "col_regions")


def _read_columns(fitted: FittedGbm, i_var: Any) -> list[int]:
    names, columns = list(map(str, fitted.schema.names)), []
    for each in i_var if np.ndim(i_var) else [i_var]:
        if not isinstance(each, str):
            columns.append(whole_number("i_var, a position from 0,", each, 0, len(names) - 1))
        elif each in names:
            columns.append(names.index(each))
        else:
            hint = suggestion(each, names) or f" It has {listing(names)}."
            raise ValueError(f"The model has no predictor {each!r}.{hint}")
    if not 1 <= len(set(columns)) == len(columns) <= 3:
        raise ValueError("i_var must be one, two or three different predictors.")
    return columns


def _steps(fitted: FittedGbm, column: int, resolution: int) -> Floats:
    """Return a predictor's values on the grid: its levels, or even steps over its range."""
    variable, (low, high) = fitted.schema.predictors[column], fitted.ranges[column]
    if np.isnan(low):
        raise ValueError(f"The predictor {variable.name!r} is missing in every row.")
    if variable.levels:
        return np.arange(1.0, len(variable.levels) + 1)
    return np.linspace(low, high, resolution)


@plot.register
def plot_gbm(
    x: Gbm,
    i_var: Any = None,
    n_trees: int | None = None,
    continuous_resolution: int = 100,
    return_grid: bool = False,
    type: str = "link",
    *,
    contour: bool = False,
    i: Any = None,
    ax: Axes = None,
    **graphics: Any,
) -> pd.DataFrame:
    """Draw the effect of the predictors `i_var`, or `i` for short, and return the grid."""
    if lattice := [name for name in _LATTICE if name in graphics]:
        raise not_ported(f"The argument {lattice[0]!r} of plot()")
    par, fitted, contour = Graphics("plot", graphics, _OWN), x._fitted, flag("contour", contour)
    if i is not None and i_var is not None:
        raise TypeError("i is short for i_var, so give only one of them.")
    columns = _read_columns(fitted, next(each for each in (i_var, i, 0) if each is not None))
    type = choice("type", type, ["link", "response"])
    draws = not flag("return_grid", return_grid)
    if draws and len(columns) > 2:
        raise not_ported("Drawing three predictors", "Pass return_grid=True for the figures.")
    resolution = whole_number("continuous_resolution", continuous_resolution, 2, 100_000)
    steps = [_steps(fitted, column, resolution) for column in columns]
    size = math.prod(map(len, steps))
    require_memory(100 * size, f"A grid of {size:,} points", "Lower continuous_resolution.")
    points = np.array([each.ravel(order="F") for each in np.meshgrid(*steps, indexing="ij")])
    f, count = np.full(size, fitted.start), read_tree_count(fitted, n_trees)
    add_marginal(fitted.result.trees, count, columns, fitted.schema.n_levels, points, f)
    y, variables = fitted.on_scale(f, type), [fitted.schema.predictors[c] for c in columns]
    if draws:
        measure = fitted.outcome.output_name(1)
        if type == "response" and fitted.settings.bernoulli:
            measure = measure.replace("Log odds", "Probability", 1)
        draw_grid(variables, steps, y, measure, par, axes(ax), contour)
    grid = [variable.decode(values) for variable, values in zip(variables, points, strict=True)]
    return pd.concat([*grid, pd.Series(y, name="y")], axis=1)


_USUAL_BARS = 30


@summary.register
def summarise_gbm(
    object: Gbm,
    cBars: int | None = None,
    n_trees: int | None = None,
    plotit: bool = True,
    order: bool = True,
    method: Any = None,
    normalize: bool = True,
    *,
    ax: Axes = None,
    **graphics: Any,
) -> pd.DataFrame:
    """Return each predictor's share of the splits' gains, and draw the largest `cBars` of them."""
    par = Graphics("summary", graphics, ["cBars", "n_trees", "plotit", "order", "normalize"])
    if method not in (None, "relative.influence", "relative_influence"):
        raise not_ported("A method other than relative influence")
    bars = _USUAL_BARS if cBars is None else whole_number("cBars", cBars, least=0)
    fitted, names, order = object._fitted, object.var_names, flag("order", order)
    gains = influence(fitted, read_tree_count(fitted, n_trees), flag("normalize", normalize))
    table = pd.DataFrame({"var": names, "rel.inf": gains}, names)
    ranked = table.sort_values("rel.inf", ascending=False, kind="stable")
    if flag("plotit", plotit):
        shown = ranked["rel.inf"].iloc[: bars or 10]
        ax = axes(ax, (SIZE[0], height_for(shown.index)))
        colours = [par.pick("col", place, PALETTE[0]) for place in range(len(shown))]
        ax.barh(range(len(shown)), shown, color=colours)
        name_ticks(ax.yaxis, shown.index)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        par.finish(ax, xlab="Relative influence")
    return ranked if order else table


_NEEDS = {"test": "train_fraction below 1", "cv": "cv_folds above 1", "OOB": "bag_fraction below 1"}
_CURVE_NAMES = {"test": "Test", "cv": "Cross-validation"}


def _draw(
    fitted: FittedGbm, best: int, smoothed: Floats | None, overlay: bool, par: Graphics, ax: Axes
) -> None:
    """Draw the losses and, with `smoothed`, the out-of-bag improvement beside or over them."""
    extra = smoothed is not None and not overlay
    grid = panels(ax, 1, 1 + extra, (SIZE[0] * (1.1 + 0.6 * extra), SIZE[1]))
    ax, trees = grid[0], np.arange(1, fitted.settings.n_trees + 1)
    lines = {"Training": par.draw(ax, trees, fitted.result.train_error, col=INK)}
    for series, (name, losses) in enumerate(held_out_losses(fitted).items(), 1):
        lines[_CURVE_NAMES[name]] = par.draw(ax, trees, losses, series)
    if smoothed is not None:
        improve = fitted.result.oobag_improve
        if overlay:
            decrease = np.cumsum(improve) * (2 if fitted.settings.bernoulli else 1)
            estimate = fitted.result.train_error[0] - (decrease - decrease[0])
            lines["Out of bag"] = par.draw(ax, trees, estimate, 3)
        else:
            grid[1].axhline(0, color=INK, linewidth=0.6)
            grid[1].plot(trees, improve, color=FAINT)
            grid[1].plot(trees, smoothed, color=PALETTE[3])
            grid[1].set(xlabel="Trees", ylabel="Out-of-bag improvement")
    for panel in grid:
        lines[f"Best: {best}"] = panel.axvline(best, color=PALETTE[0], linestyle="--")
        panel.locator_params(axis="x", integer=True)
    legend(grid[-1], list(lines.values()), lines)
    loss = "Bernoulli deviance" if fitted.settings.bernoulli else "Squared error loss"
    par.frame(ax, "Trees", loss)
    par.title(grid)


def gbm_perf(
    object: Gbm,
    plot_it: bool = True,
    oobag_curve: bool = False,
    overlay: bool = True,
    method: str | None = None,
    *,
    ax: Axes = None,
    **graphics: Any,
) -> int:
    """Return the best number of trees, and draw the losses after each tree.

    Args:
        object: The gbm.
        plot_it: Whether to draw.
        oobag_curve: Whether to add the out-of-bag estimate.
        overlay: Whether that is a loss among the others, or each tree's improvement in a panel.
        method: "test", "cv" or "OOB". By default, the first of them that the fit allows.
        ax: The axes to draw on.
        graphics: R's graphical parameters, such as `main` and `ylim`.

    >>> from pyrandomforest import gbm, load_dataset, set_seed
    >>> set_seed(1)
    >>> gbm_perf(gbm("medv ~ .", "gaussian", load_dataset("Boston"), interaction_depth=4))
    48
    """
    if not isinstance(object, Gbm):
        raise TypeError(f"object must be a model from gbm(), not {type(object).__name__}.")
    par = Graphics("gbm_perf", graphics, ["plot_it", "oobag_curve", "overlay", "method"])
    fitted, losses = object._fitted, held_out_losses(object._fitted)
    oobag_curve, overlay = flag("oobag_curve", oobag_curve), flag("overlay", overlay)
    method = next(iter(losses), "OOB") if method is None else choice("method", method, [*_NEEDS])
    offered = [*losses, *["OOB"] * (fitted.settings.bag_fraction < 1)]
    for needed in (method, *["OOB"] * oobag_curve):
        if needed not in offered:
            raise ValueError(f"The {needed} estimate needs a gbm fitted with {_NEEDS[needed]}.")
        if needed == "OOB" and np.isnan(fitted.result.oobag_improve).all():
            raise ValueError(
                'This gbm grew on rows that sampling="up" copied, so it has no OOB estimate. '
                "Read the results of train()."
            )
    smoothed = loess(fitted.result.oobag_improve) if method == "OOB" or oobag_curve else np.empty(0)
    if method == "OOB":
        print("OOB tends to choose too few trees; cv_folds=5 does better.", file=sys.stderr)
    best = 1 + int(np.cumsum(smoothed).argmax() if method == "OOB" else losses[method].argmin())
    if flag("plot_it", plot_it):
        _draw(fitted, best, smoothed if oobag_curve else None, overlay, par, ax)
    return best
