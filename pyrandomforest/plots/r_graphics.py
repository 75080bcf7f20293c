"""R's names for colours, symbols and line types, in matplotlib's terms."""

import numbers
import re
from typing import Any

from pyrandomforest._util.arguments import choice, whole_number

BLACK, GREY = "#000000", "#999999"
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY = "#CC79A7", "#56B4E9"
"""Okabe and Ito's colours, which stay apart under the common kinds of colour blindness."""

_NUMBERED = (BLACK, RED, GREEN, BLUE, SKY, PURPLE, ORANGE, GREY)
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
