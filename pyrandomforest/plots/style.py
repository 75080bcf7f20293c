"""What all the plots share: their axes, their text, and R's names for colours and symbols."""

import numbers
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, whole_number

INK, GREY, FAINT = "#000000", "#999999", "#DDDDDD"
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY = "#CC79A7", "#56B4E9"
"""Okabe and Ito's colours, which stay apart under the common kinds of colour blindness."""

_NUMBERED = (INK, RED, GREEN, BLUE, SKY, PURPLE, ORANGE, GREY)
_SHADES = {"1": 1.0, "2": 0.93, "3": 0.8, "4": 0.55}
_SYMBOLS = "so^+xDvX*PP*sXs" + "so^Do." + "osD^v"
_SOLID_SYMBOLS = range(15, 21)
_LINES: dict[str, Any] = {
    "blank": "none",
    "solid": "-",
    "dashed": "--",
    "dotted": ":",
    "dotdash": "-.",
    "longdash": (0, (7, 3)),
    "twodash": (0, (2, 2, 6, 2)),
}


def colour(value: Any) -> tuple[float, float, float, float]:
    """Read a number in R's palette, a name such as "gray50" or "red3", or a matplotlib colour."""
    from matplotlib.colors import is_color_like, to_rgba

    if isinstance(value, numbers.Real):
        place = whole_number("A colour's number", value, least=0)
        return to_rgba(_NUMBERED[(place - 1) % len(_NUMBERED)] if place else "white")
    if is_color_like(value):
        return to_rgba(value)
    name = str(value).replace(" ", "").lower().replace("transparent", "none")
    if grey := re.fullmatch(r"gr[ae]y(100|\d\d?)", name):
        return to_rgba(str(int(grey[1]) / 100))
    base, shade = (name[:-1], _SHADES[name[-1]]) if name[-1:] in _SHADES else (name, 1.0)
    if not is_color_like(base):
        raise ValueError(f'{value!r:.60} is not a colour. Give one such as "blue" or "#0072B2".')
    red, green, blue, alpha = to_rgba(base)
    return red * shade, green * shade, blue * shade, alpha


def symbol(pch: Any) -> tuple[Any, bool]:
    """Return the marker for one of R's symbols or a character, and whether it is solid."""
    if isinstance(pch, str) and len(pch) == 1:
        from matplotlib.textpath import TextPath
        from matplotlib.transforms import Affine2D

        if pch in ".+*":
            return pch, True
        path = TextPath((0, 0), pch)
        return path.transformed(Affine2D().translate(*-path.get_extents().corners().mean(0))), True
    place = whole_number("pch", pch, least=0, most=len(_SYMBOLS) - 1)
    return _SYMBOLS[place], place in _SOLID_SYMBOLS


def line_style(lty: Any) -> Any:
    if isinstance(lty, str):
        return lty if lty in _LINES.values() else _LINES[choice("lty", lty, list(_LINES))]
    place = whole_number("lty", lty, least=0)
    return list(_LINES.values())[place and (place - 1) % (len(_LINES) - 1) + 1]


Axes = Any
"""matplotlib's, which is not imported just to name a type."""

PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY, GREY)
SIZE = (6.4, 4.2)

_MAX_LINES = 3
_MAX_IN_LEGEND = 30
_LEGEND_ROWS = 16


def literal(text: object) -> str:
    """Escape text for matplotlib, which reads what is between two dollars as mathematics."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, width: int = 28) -> str:
    """Make a name literal, and break a long one into lines. A very long one loses its middle."""
    parts = str(text).split("\n")
    lines = [line for part in parts for line in textwrap.wrap(part, width) or [""]]
    if len(lines) > _MAX_LINES:  # Names that begin alike tend to differ at the end.
        lines[_MAX_LINES - 1 :] = ["…" + " ".join(parts)[1 - width :]]
    return literal("\n".join(lines))


def _new_figure(rows: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw={"wspace": 0.08})
    for each in grid.flat:
        each.spines[["top", "right"]].set_visible(False)
        if columns > 1:  # In a narrow panel, the usual number of labels run together.
            each.locator_params(axis="x", nbins=5)
    return list(grid.flat)


def panels(ax: Any, rows: int, columns: int, size: tuple[float, float] = SIZE) -> list[Axes]:
    """Return axes row by row: the caller's, the caller's one divided up, or a new figure's."""
    import matplotlib.axes

    if ax is None:
        return _new_figure(rows, columns, size)
    given = list(np.ravel(np.array(ax, dtype=object)))
    if not all(isinstance(each, matplotlib.axes.Axes) for each in given):
        raise TypeError(f"ax must be matplotlib axes, as from plt.subplots(), not {ax!r:.60}.")
    if len(given) == rows * columns:
        return given
    if len(given) != 1 or given[0].get_subplotspec() is None:
        raise ValueError(f"ax holds {len(given)} axes, but this plot needs {rows * columns}.")
    figure, cells = given[0].figure, given[0].get_subplotspec().subgridspec(rows, columns)
    given[0].remove()
    return [figure.add_subplot(cell) for cell in cells]


def axes(ax: Any, size: tuple[float, float] = SIZE, add: bool = False) -> Axes:
    """Return the caller's axes; or else a new figure's or, with `add`, the current ones."""
    if ax is None and add:
        import matplotlib.pyplot as plt

        if not plt.get_fignums():
            raise ValueError("There is no plot to add to. Draw one first, or pass ax.")
        return plt.gca()
    return panels(ax, 1, 1, size)[0]


def name_ticks(axis: Any, names: Iterable[object], first: int = 0) -> None:
    """Put names a unit apart along `ax.xaxis` or `ax.yaxis`, upright if crowded."""
    labels = [wrapped(name) for name in names]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    crowded = axis.axis_name == "x" and (longest + 2) * len(labels) > 70
    axis.set_ticks(range(first, first + len(labels)), labels, rotation=90 if crowded else 0)
    if crowded and len(labels) > 30:
        axis.set_tick_params(labelsize=max(4, 300 / len(labels)))


def height_for(names: Sequence[object]) -> float:
    """Return the inches that a chart needs to list these names down its side."""
    tallest = sorted(wrapped(name).count("\n") + 1 for name in names)[-2:]
    lines = sum(tallest) / len(tallest)  # Two neighbours each take half the gap between them.
    return min(1.4 + len(names) * (0.08 + 0.16 * lines), 100)


def legend(
    ax: Axes, handles: Sequence[Any], names: Iterable[object], title: object | None = None
) -> None:
    """Add a legend beside the axes, where it hides nothing."""
    labels = [wrapped(name, 20) for name in names]
    if len(labels) > _MAX_IN_LEGEND:
        title = f"first {_MAX_IN_LEGEND} of {len(labels):,}"
    shown = handles[:_MAX_IN_LEGEND]
    box = ax.legend(
        shown,
        ["."] * len(shown),
        title=None if title is None else wrapped(title, 20),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        alignment="left",
        ncols=-(-len(shown) // _LEGEND_ROWS),
    )
    # Given at once, a label that starts with an underscore could be left out.
    for text, label in zip(box.get_texts(), labels, strict=False):
        text.set_text(label)
