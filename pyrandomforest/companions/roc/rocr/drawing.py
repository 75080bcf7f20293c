"""The plot of one measure against another."""

from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import flag, number
from pyrandomforest._util.arrays import Floats
from pyrandomforest.companions.roc.rocr.measures import Performance
from pyrandomforest.companions.unported import not_ported, unported_arguments
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import INK, PALETTE, Axes, axes

_CURVE = "performance"  # A group id, by which an added curve counts those before it.


def _draw_coloured(ax: Axes, x: Performance, width: float, with_key: bool) -> None:
    """Colour each step of every run by the cutoff at which it ends."""
    from matplotlib.collections import LineCollection

    points = [np.column_stack(run) for run in zip(x.x_values, x.y_values, strict=True)]
    steps = np.concatenate([np.stack([run[:-1], run[1:]], axis=1) for run in points])
    cutoffs = np.concatenate([run[1:] for run in x.alpha_values])
    shown = np.isfinite(steps).all(axis=(1, 2))
    lines = LineCollection(
        list(steps[shown]), array=cutoffs[shown], cmap="viridis", linewidths=width, capstyle="round"
    )
    ax.add_collection(lines)
    ax.autoscale_view()
    if with_key:
        ax.figure.colorbar(lines, ax=ax, label=x.alpha_name)
        ax.figure.sca(ax)


def _mark_cutoffs(ax: Axes, x: Floats, y: Floats, cutoffs: Floats, marked: list[float]) -> None:
    for cutoff in marked:
        place = np.count_nonzero(cutoffs >= cutoff) - 1
        ax.scatter(x[place], y[place], s=16, color=INK, zorder=3)
        offset = {"xytext": (5, -4), "textcoords": "offset points"}
        ax.annotate(f"{round(cutoff, 2):g}", (x[place], y[place]), va="top", **offset)


@plot.register(Performance)
@unported_arguments(
    *("spread_estimate", "spread_scale", "show_spread_at", "colorize_palette", "downsampling"),
    text_adj="Leave it out: the labels are set beside their points.",
)
def plot_performance(
    x: Performance,
    *,
    avg: str = "none",
    colorize: bool = False,
    colorkey: bool | None = None,
    print_cutoffs_at: Any = (),
    add: bool = False,
    ax: Axes = None,
    **graphics: Any,
) -> None:
    """Draw a curve for each run. `colorize` colours it by the cutoff."""
    look = Look("plot", graphics, ["colorize", "colorkey", "print_cutoffs_at", "add"])
    colorize, add = flag("colorize", colorize), flag("add", add)
    wanted = print_cutoffs_at if is_list_like(print_cutoffs_at) else [print_cutoffs_at]
    marked = [number("print_cutoffs_at", cutoff) for cutoff in wanted]
    if avg != "none":
        raise not_ported("Averaging the runs", "Leave avg= out to draw each of them.")
    if not x.x_values:
        raise ValueError(
            f"{x.y_name} is one number, which is in .y_values. "
            'For the ROC curve, plot performance(pred, "tpr", "fpr").'
        )
    if (colorize or marked) and not x.alpha_values:
        raise ValueError("The cutoff is already the x axis. Give performance() two measures.")
    ax = axes(ax, (6.0 if colorize else 5.2, 4.8), add)
    if colorize:
        with_key = flag("colorkey", not add if colorkey is None else colorkey)
        _draw_coloured(ax, x, 1.5 * look.pick("lwd", 0, 1.4), with_key)
    else:
        ink = PALETTE[sum(line.get_gid() == _CURVE for line in ax.lines) % len(PALETTE)]
        for run, (across, up) in enumerate(zip(x.x_values, x.y_values, strict=True)):
            line = look.draw(ax, across, up, run, col=ink, lty="-")
            line.set_gid(_CURVE if run == 0 else None)
    for run_values in zip(x.x_values, x.y_values, x.alpha_values, strict=False):
        _mark_cutoffs(ax, *run_values, marked)
    if not add:
        look.finish(ax, "", x.x_name, x.y_name)
