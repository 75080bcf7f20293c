"""The graphical parameters that R's plots take through `...`, and drawing by them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, number, unknown_argument, whole_number
from pyrandomforest.plots.style import (
    FAINT,
    PALETTE,
    Axes,
    colour,
    line_style,
    name_ticks,
    symbol,
    wrapped,
)

_TYPES = ("p", "l", "b", "o", "c", "h", "s", "S", "n")
_STEPS = {"s": "steps-post", "S": "steps-pre"}
_SHAPES = "o^sDvP"
_DASHES = ("-", "--", "-.", ":")
_DOTCHART_NAMES = {"color": "col", "pt_cex": "cex"}


def _size(name: str, value: Any) -> float:
    return number(name, value, least=0, most=100)


def _limits(name: str, value: Any) -> tuple[float, float]:
    if not is_list_like(value) or len(value) != 2:
        raise TypeError(f"{name} must be two numbers, such as (0, 1), not {value!r:.60}.")
    low, high = value
    return number(name, low), number(name, high)


def _each(read: Any) -> Any:
    """Make a reader of one value into a reader of one or several, to be used in turn."""

    def read_all(name: str, value: Any) -> list[Any]:
        is_rgb = name in ("col", "bg") and isinstance(value, tuple) and float in map(type, value)
        values = list(value) if is_list_like(value) and not is_rgb else [value]
        if not values:
            raise ValueError(f"{name} is empty.")
        return [read(name, each) for each in values]

    return read_all


_READERS: dict[str, Any] = {
    **dict.fromkeys(("main", "sub", "xlab", "ylab"), lambda _, text: str(text)),
    **dict.fromkeys(("xlim", "ylim"), _limits),
    **dict.fromkeys(("cex", "cex_main", "cex_lab", "cex_axis"), _size),
    **dict.fromkeys(("col", "bg"), _each(lambda _, value: colour(value))),
    **dict.fromkeys(("col_main", "lcolor"), lambda _, value: colour(value)),
    "pch": _each(lambda _, value: symbol(value)),
    "lty": _each(lambda _, value: line_style(value)),
    "lwd": _each(_size),
    "type": lambda name, value: choice(name, value, _TYPES),
    "log": lambda name, value: choice(name, value, ("", "x", "y", "xy", "yx")),
    "las": lambda name, value: whole_number(name, value, least=0, most=3),
    "bty": lambda name, value: choice(name, value, ("o", "l", "n")),
}


class Graphics:
    """A caller's graphical parameters, checked before drawing. None means the default."""

    def __init__(self, function: str, given: Mapping[str, Any], own: Sequence[str] = ()) -> None:
        """`own` has the function's other arguments, to suggest in place of a misspelt one."""
        self.given: dict[str, Any] = {}
        for spelling, value in given.items():
            name = _DOTCHART_NAMES.get(spelling, spelling)
            if name not in _READERS:
                raise unknown_argument(function, name, [*own, "ax", *_READERS])
            if value is not None:
                self.given[name] = _READERS[name](name, value)

    def pick(self, name: str, series: int, default: Any) -> Any:
        """Return a series' `col`, `bg`, `pch`, `lty` or `lwd`. As in R, the values are recycled."""
        values = self.given.get(name, [default])
        return values[series % len(values)]

    def draw(
        self, ax: Axes, x: ArrayLike, y: ArrayLike, series: int = 0, type: str = "l", **usual: Any
    ) -> Any:
        """Draw one series and return its line. `usual` has defaults for `col`, `lty` and `lwd`."""
        type = self.given.get("type", type)
        lap, place = divmod(series, len(PALETTE))
        ink = self.pick("col", series, usual.get("col", PALETTE[place]))
        marker, solid = self.pick("pch", series, (_SHAPES[series % len(_SHAPES)], True))
        dashes = self.pick("lty", series, usual.get("lty", _DASHES[lap % len(_DASHES)]))
        if type == "h":  # One line, broken between the stems.
            x, y = np.repeat(x, 3), np.outer(np.asarray(y), [0, 1, np.nan]).ravel()
        return ax.plot(
            x,
            y,
            color=ink,
            linestyle="none" if type in "pn" else dashes,
            linewidth=1.5 * self.pick("lwd", series, usual.get("lwd", 1)),
            drawstyle=_STEPS.get(type, "default"),
            marker=marker if type in "pbo" else "none",
            markersize=5 * self.given.get("cex", 1),
            markerfacecolor=ink if solid else self.pick("bg", series, "none"),
        )[0]

    def dots(self, ax: Axes, values: pd.Series) -> None:
        """Draw R's dot chart, with the first value at the top."""
        places = np.arange(len(values))
        if any(len(self.given.get(name, ())) > 1 for name in ("col", "bg", "pch")):
            for place, value in enumerate(values):  # R counts from the bottom.
                self.draw(ax, [value], [place], len(values) - 1 - place, "p", col=PALETTE[0])
        else:
            self.draw(ax, values.to_numpy(), places, type="p")
        name_ticks(ax.yaxis, values.index)
        ax.set_ylim(len(values) - 0.5, -0.5)
        ax.grid(axis="y", color=self.given.get("lcolor", FAINT))
        ax.tick_params(axis="y", length=0)

    def title(self, axes: Sequence[Axes], main: object = "") -> None:
        """Put the title over one panel, or over several if they are the whole figure."""
        size, figure = 12 * self.given.get("cex_main", 1), axes[0].figure
        whole = len(axes) > 1 and len(axes) == len(figure.axes)
        (figure.suptitle if whole else axes[0].set_title)(
            wrapped(self.given.get("main", main), 56),
            fontsize=size,
            **({"color": self.given["col_main"]} if "col_main" in self.given else {}),
        )

    def frame(self, ax: Axes, xlab: object = "", ylab: object = "") -> None:
        """Label and scale the axes. What the caller gave comes before these labels."""
        given = self.given
        below = [str(given.get("xlab", xlab)), *([given["sub"]] if "sub" in given else [])]
        size = {"fontsize": 10 * given["cex_lab"]} if "cex_lab" in given else {}
        ax.set_xlabel("\n".join(wrapped(text, 60) for text in below), **size)
        ax.set_ylabel(wrapped(given.get("ylab", ylab), 44), **size)
        ax.set(**{f"{axis}scale": "log" for axis in given.get("log", "")})
        ax.set(**{name: given[name] for name in ("xlim", "ylim") if name in given})
        if "cex_axis" in given:
            ax.tick_params(labelsize=10 * given["cex_axis"])
        if "las" in given:
            ax.tick_params(axis="x", labelrotation=90 * (given["las"] >= 2))
        if "bty" in given:
            ax.spines[["top", "right"]].set_visible(given["bty"] == "o")

    def finish(self, ax: Axes, main: object = "", xlab: object = "", ylab: object = "") -> None:
        """Give a plot of one panel its title and frame."""
        self.title([ax], main)
        self.frame(ax, xlab, ylab)
