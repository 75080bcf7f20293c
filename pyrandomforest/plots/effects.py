"""Drawing a prediction against the values of one or two predictors."""

from collections.abc import Sequence
from typing import Any

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import Variable
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import Axes, legend, name_ticks, wrapped


def along(axis: Any, variable: Variable, values: Floats) -> Any:
    """Return where encoded values lie on an axis, and name them there if they are levels."""
    if variable.kind == "date":
        axis.set_tick_params(labelrotation=30 * (axis.axis_name == "x"))
        return variable.decode(values).dt.tz_localize(None)
    if not variable.levels:
        return values
    name_ticks(axis, variable.levels)
    return values - 1


def axis_title(variable: Variable) -> str:
    return f"{variable.name}{' (days)' * (variable.kind == 'duration')}"


def draw_grid(
    variables: Sequence[Variable],
    steps: Sequence[Floats],
    y: Floats,
    measure: str,
    par: Graphics,
    ax: Axes,
    contour: bool = False,
    main: str = "",
) -> None:
    """Draw a curve or points; one for each level of a second predictor; or else a heat map.

    `y` has a value for each combination of `steps`, with the first predictor's changing fastest.
    """
    table = y.reshape(-1, len(steps[0]))
    if variables[0].levels and not variables[-1].levels:
        variables, steps, table = variables[::-1], steps[::-1], table.T
    first, last = variables[0], variables[-1]
    across = along(ax.xaxis, first, steps[0])
    if len(variables) == 2 and not last.levels:
        up = along(ax.yaxis, last, steps[1])
        mesh = ax.pcolormesh(across, up, table, shading="nearest")
        ax.figure.colorbar(mesh, ax=ax, label=wrapped(measure, 44))
        if contour:
            ax.contour(across, up, table, colors="white", linewidths=0.6)
        par.finish(ax, main, axis_title(first), axis_title(last))
        return
    kind = "p" if first.levels else "l"
    lines = [par.draw(ax, across, row, series, kind) for series, row in enumerate(table)]
    if first.levels:
        ax.set_xlim(-0.5, len(first.levels) - 0.5)
    if len(variables) == 2:
        legend(ax, lines, [last.levels[int(code) - 1] for code in steps[1]], last.name)
    par.finish(ax, main, axis_title(first), measure)
