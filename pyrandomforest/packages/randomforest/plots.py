"""A forest's error curves, and its pictures with a point for each row."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label
from pyrandomforest.packages.randomforest.diagnostics import (
    ByClass,
    Margin,
    Outliers,
    Scaling,
    read_groups,
    read_proximity,
    scale_proximity,
)
from pyrandomforest.packages.randomforest.fields import TestResults, tree_numbers
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.plots.generic import invisible, plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import FAINT, INK, PALETTE, Axes, axes, legend, panels


def _curves(scores: RandomForest | TestResults, name: str) -> pd.DataFrame | None:
    if scores.mse is None:
        return scores.err_rate
    return pd.DataFrame({name: scores.mse}, tree_numbers(len(scores.mse)))


@plot.register
def plot_forest(
    x: RandomForest, type: str = "l", main: str | None = None, *, ax: Axes = None, **graphics: Any
) -> pd.DataFrame | np.ndarray:
    """Draw the errors after each tree. Return `err_rate` or `mse`, beside the test set's if any."""
    par = Graphics("plot", {"type": type, "main": main, **graphics})
    if x.type == "unsupervised":
        raise ValueError("An unsupervised forest has no errors to plot. See MDSplot.")
    own, test = _curves(x, "OOB"), None if x.test is None else _curves(x.test, "Test")
    if own is None:
        raise ValueError(
            "This forest has no out-of-bag errors, as after combining forests that grew on "
            "different rows."
        )
    table = own.copy() if test is None else pd.concat([own, test.iloc[:, :1]], axis=1)
    ax, lines = axes(ax), []
    for place in range(table.shape[1]):
        curve = table.iloc[:, place]
        usual: dict[str, Any] = {"col": PALETTE[(place - 1) % len(PALETTE)], "lwd": 0.8}
        if place in (0, own.shape[1]):
            usual = {"col": INK, "lty": "--" if place else "-"}
        lines.append(par.draw(ax, curve.index, curve.to_numpy(), place, **usual))
        # A forest combined without its data knows only single points, which make no line.
        alone = (curve.notna() & curve.shift(1).isna() & curve.shift(-1).isna()).to_numpy()
        if type == "l" and alone.any():
            lines[-1].set(marker="o", markevery=alone)
    lines[0].set_zorder(3)
    legend(ax, lines, table.columns)
    ax.locator_params(axis="x", integer=True)
    measure = "Error rate" if x.classes else "Mean squared error"
    par.finish(ax, "Error as the forest grows", "Trees", measure)
    return table if table.shape[1] > 1 else table["OOB"].to_numpy(copy=True)


MAX_DIMENSIONS = 10
MAX_GROUPS = 1024


def _scatter(ax: Axes, par: Graphics, x: np.ndarray, y: np.ndarray, groups: Longs) -> list[Any]:
    """Draw each group in its own colour and symbol, and return one handle for each."""
    handles = []
    for group in range(groups.max(initial=-1) + 1):
        handles.append(par.draw(ax, x[groups == group], y[groups == group], group, "p"))
        handles[-1].set(alpha=0.75, markeredgewidth=0.8)
    return handles


def _by_group(name: str, value: Any, groups: Longs, labels: Sequence[Label]) -> Any:
    """Return a colour or symbol for each group, given by label, by group or, as in R, by row."""
    if isinstance(value, Mapping):
        if lacking := [label for label in labels if label not in value]:
            raise ValueError(f"{name} has nothing for {listing(lacking)}.")
        return [value[label] for label in labels]
    if np.ndim(value) != 1 or len(value) != len(groups):
        return value
    by_row = np.asarray(value, dtype=object)
    by_group = by_row[np.unique(groups, return_index=True)[1]]
    if (by_group[groups] != by_row).any():
        raise ValueError(f"{name} differs within a class. Give one value for each class.")
    return list(by_group)


def _plot_by_class(x: ByClass, sort: bool, ax: Axes, graphics: dict[str, Any], main: str) -> None:
    values, groups, labels = x.to_numpy(), x.observed.codes.astype(np.int64), x.observed.categories
    marks = {name: _by_group(name, graphics.get(name), groups, labels) for name in ("col", "pch")}
    par = Graphics("plot", {"cex": 0.8, **graphics, **marks}, ["sort"])
    order = np.argsort(values, kind="stable") if flag("sort", sort) else np.arange(len(values))
    ax = axes(ax)
    ax.axhline(0, color=FAINT, zorder=0)
    handles = _scatter(ax, par, np.arange(len(values)), values[order], groups[order])
    legend(ax, handles, labels, "Class")
    par.finish(ax, main, "Rows, sorted" if sort else "Row", str(x.name).capitalize())


@plot.register
def plot_margin(x: Margin, sort: bool = True, *, ax: Axes = None, **graphics: Any) -> None:
    """Draw each row's margin, from the smallest up or in the rows' order."""
    _plot_by_class(x, sort, ax, graphics, "Lead of the true class in the vote")


@plot.register
def plot_outliers(x: Outliers, *, sort: bool = False, ax: Axes = None, **graphics: Any) -> None:
    """Draw each row's outlying measure."""
    _plot_by_class(x, sort, ax, graphics, "Distance from the rest of the class")


@invisible
def MDSplot(
    rf: RandomForest,
    fac: Any = None,
    k: int = 2,
    palette: Any = None,
    pch: Any = None,
    *,
    ax: Axes = None,
    **graphics: Any,
) -> Scaling:
    """Draw a map of the rows, on which those of high proximity lie close together.

    It returns the classical scaling of 1 - proximity, whose `points` are the coordinates.

    Args:
        rf: A forest fitted with `proximity=True`, or a proximity matrix.
        fac: Each row's group, which sets its colour. A classifier's response by default.
        k: The number of dimensions. Above 2, each pair of them has a panel.
        palette: A colour for each group.
        pch: One of R's symbols, or one for each group.
        ax: The axes to draw on.
        graphics: R's graphical parameters, such as `main` and `cex`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> rf = randomForest("Species ~ .", iris, ntree=50, proximity=True, random_state=1)
    >>> MDSplot(rf, iris.Species).points.columns.tolist()
    ['Dim 1', 'Dim 2']
    """
    matrix, index = read_proximity(rf, "rf")
    k = whole_number("k", k, most=min(MAX_DIMENSIONS, len(matrix) - 1))
    if fac is None and isinstance(rf, RandomForest) and rf.type == "classification":
        fac = rf.y
    groups, labels = read_groups(
        np.zeros(len(matrix)) if fac is None else fac, "fac", len(matrix), index
    )
    if len(labels) > MAX_GROUPS:
        raise ValueError(f"fac has {len(labels):,} groups to colour. Bin it, with pd.qcut.")
    colours = graphics.get("col") if palette is None else palette
    marks = {
        "col": _by_group("palette", colours, groups, labels),
        "pch": _by_group("pch", pch, groups, labels),
    }
    par = Graphics("MDSplot", {**graphics, **marks}, ["fac", "k", "palette"])
    scaling = scale_proximity(matrix, k, index)
    columns = list(scaling.points.items())
    if k == 1:
        columns.insert(0, ("Row", np.arange(len(matrix))))
    side = len(columns) - 1
    grid = panels(ax, side, side, (4.2 + 2.2 * side, 2.6 + 2.2 * side))
    for (row, column), panel in zip(itertools.product(range(side), repeat=2), grid, strict=True):
        if column > row:
            panel.set_axis_off()
            continue
        (xlab, x), (ylab, y) = columns[column], columns[row + 1]
        handles = _scatter(panel, par, np.asarray(x), np.asarray(y), groups)
        par.frame(panel, xlab, ylab)
    if fac is not None:
        legend(grid[side - 1], handles, labels, getattr(fac, "name", None))
    par.title(grid, "Rows placed by proximity")
    return scaling
