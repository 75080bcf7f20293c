"""`plot` of SHAP values: a beeswarm, one row's waterfall, or one predictor's dependence."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from pyrandomforest._util.arguments import whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest.explain.dependence import read_name
from pyrandomforest.explain.shap import ShapValues
from pyrandomforest.plots.effects import along, axis_title
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    SIZE,
    Axes,
    axes,
    height_for,
    name_ticks,
)

_USUAL_VARIABLES = 15
_BINS = 100
_HALF_WIDTH = 0.4
_MAX_VECTOR_DOTS = 2000


def _swarm(values: Floats, span: float) -> Floats:
    """Return sideways offsets that pile up dots of like value on both sides of a line."""
    bins = np.round(values / (span or 1) * _BINS)
    place = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    offsets = (place + 1) // 2 * (-1.0) ** place
    return offsets * _HALF_WIDTH / np.abs(offsets).max(initial=4)


def _dots(ax: Axes, par: Graphics, x: Any, y: Any, **colours: Any) -> Any:
    size = 12 * par.given.get("cex", 1) ** 2
    return ax.scatter(x, y, size, linewidths=0, rasterized=len(y) > _MAX_VECTOR_DOTS, **colours)


def _list_down(ax: Axes, names: list[Any]) -> None:
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def _beeswarm(result: ShapValues, count: int, par: Graphics, ax: Axes) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    table = result.values.to_numpy()
    rows = np.flatnonzero(~np.isnan(table[:, 0]))
    order = np.argsort(-np.abs(table[rows]).mean(axis=0), kind="stable")[:count]
    names = [result._variables[column].name for column in order]
    ax, span = axes(ax, (SIZE[0], max(height_for(names), 3))), float(np.ptp(table[rows]))
    colours = LinearSegmentedColormap.from_list("", [BLUE, ORANGE]).with_extremes(bad=GREY)
    ax.axvline(0, color=FAINT, zorder=0)
    for place, column in enumerate(order):
        values, ranks = table[rows, column], pd.Series(result._x[column, rows]).rank()
        shades = (ranks - ranks.min()) / ((ranks.max() - ranks.min()) or 1)
        if result._variables[column].kind == "factor":  # Its levels are neither low nor high.
            shades *= np.nan
        scale = {"c": shades, "cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True}
        dots = _dots(ax, par, values, place + _swarm(values, span), **scale)
    bar = ax.figure.colorbar(dots, ax=ax, label="The predictor's value", aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    _list_down(ax, names)
    par.finish(ax, f"{result.output}: contributions", "SHAP value")


def _row_position(index: pd.Index, row: Any) -> int:
    found = np.arange(len(index))[index.get_loc(row)] if is_hashable(row) and row in index else []
    if np.size(found) != 1:
        raise ValueError(
            f"row must be the label of one row, but {np.size(found):,} rows have the label "
            f"{row!r:.60}. The first row's is {index[:1].tolist()[0]!r:.60}."
        )
    return int(np.ravel(found)[0])


def _shown(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _waterfall(result: ShapValues, row: Any, count: int, par: Graphics, ax: Axes) -> None:
    position = _row_position(result.values.index, row)
    values = result.values.iloc[position].to_numpy()
    if np.isnan(values[0]):
        raise ValueError(f"The row {row!r:.60} has missing values, and so no prediction.")
    order = np.argsort(-np.abs(values), kind="stable")
    steps, names = values[order[:count]], []
    for column in order[:count]:
        variable, value = result._variables[column], result._x[column, position]
        names.append(f"{variable.name} = {_shown(variable.decode([value])[0])}")
    if rest := len(order[count:]):
        steps = np.append(steps, values[order[count:]].sum())
        names.append(f"{rest:,} other predictor{'s' * (rest > 1)}")
    base, ends = result.base_value, result.base_value + steps[::-1].cumsum()[::-1]
    ax = axes(ax, (SIZE[0], max(height_for(names) + 0.4, 3)))
    ax.use_sticky_edges = False
    inks = [par.pick("col", int(step > 0), ORANGE if step > 0 else BLUE) for step in steps]
    bars = ax.barh(range(len(steps)), steps, 0.7, ends - steps, color=inks)
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3, fontsize="small")
    ax.axvline(base, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.margins(x=0.25)
    ax.locator_params(axis="x", nbins=5)
    _list_down(ax, names)
    change = f"From the base value, {base:.4g}, to the prediction, {ends[0]:.4g}"
    par.finish(ax, f"{result.output}, row {row}", change)


def _dependence(result: ShapValues, x_var: Any, par: Graphics, ax: Axes) -> None:
    names = [str(variable.name) for variable in result._variables]
    column = names.index(read_name(names, x_var))
    variable, x, y = result._variables[column], result._x[column], result.values.iloc[:, column]
    x, y = x[y.notna()], y.dropna().to_numpy()
    known, ax = ~np.isnan(x), axes(ax)
    across = along(ax.xaxis, variable, x[known])
    for code in np.unique(x[known]) if variable.levels else ():
        across[x[known] == code] += _swarm(y[x == code], float(np.ptp(y)))
    ax.axhline(0, color=FAINT, zorder=0)
    _dots(ax, par, across, y[known], color=par.pick("col", 0, BLUE), alpha=0.7)
    if not known.all():
        edge = {"transform": ax.get_yaxis_transform(), "color": INK, "linewidth": 0.8}
        ax.hlines(y[~known], 0, 0.02, **edge)
        ax.update_datalim([(0, y.min()), (0, y.max())], updatex=False)
    par.finish(ax, f"{result.output}: contributions", axis_title(variable), "SHAP value")


@plot.register
def plot_shap_values(
    x: ShapValues,
    x_var: Any = None,
    *,
    row: Any = None,
    n_var: int = _USUAL_VARIABLES,
    ax: Axes = None,
    **graphics: Any,
) -> None:
    """Draw a beeswarm; or the dependence on `x_var`; or the waterfall of the row labelled `row`.

    A beeswarm or a waterfall shows the `n_var` predictors that matter most.
    """
    par, count = Graphics("plot", graphics, ["x_var", "row", "n_var"]), whole_number("n_var", n_var)
    if x_var is not None and row is not None:
        raise TypeError("Give x_var for one predictor or row for one row, but not both.")
    if x.values.iloc[:, 0].isna().all():
        raise ValueError("No row has a prediction, so there are no SHAP values to draw.")
    if row is not None:
        _waterfall(x, row, count, par, ax)
    elif x_var is not None:
        _dependence(x, x_var, par, ax)
    else:
        _beeswarm(x, count, par, ax)
