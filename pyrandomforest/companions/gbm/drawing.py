"""`plot` of a gbm: the marginal effect of one or two predictors."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, flag, whole_number
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.memory import require_memory
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest.companions.gbm.ensemble import add_marginal
from pyrandomforest.companions.gbm.fitted import FittedGbm
from pyrandomforest.companions.gbm.model import Gbm, on_scale, read_tree_count
from pyrandomforest.companions.unported import not_ported
from pyrandomforest.plots.effects import draw_grid
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import Axes, axes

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
    variable, (low, high) = fitted.schema.predictors[column], fitted.ranges[column]
    if np.isnan(low):
        raise ValueError(f"The predictor {variable.name!r} is missing in every row.")
    if variable.levels:
        return np.arange(1.0, len(variable.levels) + 1)
    return np.linspace(low, high, resolution)


def _measure(fitted: FittedGbm, type: str) -> str:
    assert fitted.schema.response is not None
    name, classes = fitted.schema.response.name, fitted.schema.classes
    if not fitted.settings.bernoulli:
        return f"Predicted {name}"
    event = f"{name} = {classes[-1] if classes else 1}"
    return f"{'Log odds' if type == 'link' else 'Probability'} of {event}"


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
    look, fitted, contour = Look("plot", graphics, _OWN), x._fitted, flag("contour", contour)
    if i is not None and i_var is not None:
        raise TypeError("i is short for i_var, so give only one of them.")
    columns = _read_columns(fitted, next(each for each in (i_var, i, 0) if each is not None))
    choice("type", type, ["link", "response"])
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
    y, variables = on_scale(fitted, f, type), [fitted.schema.predictors[c] for c in columns]
    if draws:
        draw_grid(variables, steps, y, _measure(fitted, type), look, axes(ax), contour)
    grid = [variable.decode(values) for variable, values in zip(variables, points, strict=True)]
    return pd.concat([*grid, pd.Series(y, name="y")], axis=1)
