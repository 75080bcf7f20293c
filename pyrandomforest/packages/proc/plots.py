"""The plot of a ROC curve."""

from typing import Any

from pyrandomforest._util.arguments import flag, not_ported, number
from pyrandomforest.packages.proc.coordinates import coords
from pyrandomforest.packages.proc.curve import Roc, area_under
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import FAINT, GREY, Axes, axes, colour, literal

_CURVE, _AREA_TEXT = "roc", "auc"  # Group ids, by which an added curve counts those before it.


def _count(artists: Any, gid: str) -> int:
    return sum(artist.get_gid() == gid for artist in artists)


def _area_text(curve: Roc) -> str:
    area = area_under(curve) if curve.auc is None else curve.auc
    style = "{:.1f}%" if curve.percent else "{:.3f}"
    text = f"{'pAUC' if area.partial else 'AUC'}: {style.format(area)}"
    if curve.ci is not None:
        text += " ({}\N{EN DASH}{})".format(*map(style.format, curve.ci[::2]))
    return text


def _mark_thresholds(ax: Axes, curve: Roc, points: Any, ink: Any) -> None:
    style = "{:.1f} ({:.1f}%, {:.1f}%)" if curve.percent else "{:.3f} ({:.3f}, {:.3f})"
    ax.scatter(points.specificity, points.sensitivity, s=20, color=ink, zorder=3)
    for point in points.itertuples(index=False):
        offset = {"xytext": (5, -5), "textcoords": "offset points"}
        ax.annotate(style.format(*point), point[1:], va="top", color=ink, **offset)


def _frame(ax: Axes, par: Graphics, scale: float, legacy_axes: bool) -> None:
    ax.set(xlim=(1.04 * scale, -0.04 * scale), ylim=(-0.04 * scale, 1.04 * scale), aspect="equal")
    unit, xlab = " (%)" if scale == 100 else "", "Specificity"
    if legacy_axes:  # As in R, only the labels change, so that any curve can be added.
        xlab = f"{scale:g} - Specificity"
        ax.xaxis.set_major_formatter(lambda value, _: f"{round(scale - value, 10) + 0.0:g}")
        ax.yaxis.set_major_formatter("{x:g}")
    par.finish(ax, "", xlab + unit, "Sensitivity" + unit)


@plot.register(Roc)
def plot_curve(
    x: Roc,
    add: bool = False,
    *,
    legacy_axes: bool = False,
    identity: bool | None = None,
    print_auc: bool = False,
    print_auc_x: float | None = None,
    print_auc_y: float | None = None,
    print_auc_col: Any = None,
    print_thres: Any = False,
    print_thres_col: Any = None,
    print_thres_best_method: str = "youden",
    print_thres_best_weights: Any = (1, 0.5),
    auc_polygon: bool = False,
    auc_polygon_col: Any = "gainsboro",
    max_auc_polygon: bool = False,
    grid: Any = False,
    ax: Axes = None,
    **graphics: Any,
) -> Roc:
    """Draw sensitivity against specificity, which runs from 1 down to 0. Return the curve."""
    par = Graphics(
        "plot", graphics, ["add", "legacy_axes", "print_auc", "print_thres", "auc_polygon"]
    )
    add, scale, marked = flag("add", add), x._scale, None
    if print_thres is not False and print_thres is not None:
        marked = coords(
            x,
            "best" if print_thres is True else print_thres,
            best_method=print_thres_best_method,
            best_weights=print_thres_best_weights,
        )
    if (auc_polygon or max_auc_polygon) and x.auc is not None and x.auc.partial:
        raise not_ported("Shading a partial area")
    ax = axes(ax, (5.2, 5.2), add)
    if flag("max_auc_polygon", max_auc_polygon):
        ax.fill_between([0, scale], scale, color="#EEEEEE", linewidth=0)
    if flag("auc_polygon", auc_polygon):
        ax.fill_between(
            x.specificities, x.sensitivities, color=colour(auc_polygon_col), linewidth=0
        )
    if grid is not False and grid is not None:
        ax.grid(color=FAINT, linestyle=":")
    if flag("identity", not add if identity is None else identity):
        ax.plot([scale, 0], [0, scale], color=GREY, linewidth=1)
    line = par.draw(ax, x.specificities, x.sensitivities, _count(ax.lines, _CURVE), lwd=1.4)
    line.set_gid(_CURVE)
    line.set_label(literal(x._names[1]) if x._names else "ROC")
    ink = line.get_color()
    if marked is not None:
        _mark_thresholds(ax, x, marked, ink if print_thres_col is None else colour(print_thres_col))
    if flag("print_auc", print_auc):
        free_height = scale * (0.45 - 0.06 * _count(ax.texts, _AREA_TEXT))
        ax.text(
            scale / 2 if print_auc_x is None else number("print_auc_x", print_auc_x),
            free_height if print_auc_y is None else number("print_auc_y", print_auc_y),
            _area_text(x),
            color=ink if print_auc_col is None else colour(print_auc_col),
            va="top",
            gid=_AREA_TEXT,
        )
    if not add:
        _frame(ax, par, scale, flag("legacy_axes", legacy_axes))
    return x
