"""A tree's splits and nodes in words, as R writes them."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from pyrandomforest._util.arguments import whole_number
from pyrandomforest.companions.tree.fitted import FittedTree
from pyrandomforest.companions.tree.nodes import LEFT, RIGHT
from pyrandomforest.rbase.printing import format_number, format_numbers

_LETTERS = string.ascii_lowercase + "012345"
_DROPPED_IN_TURN = tuple(rf"(?<=\S){kind}" for kind in ("[aeiou]", "[a-z]", r"\S"))


def significant(values: Iterable[float], digits: int) -> list[str]:
    """Format a column after rounding each value, as R's `format(signif(x, digits))` does."""

    def rounded(value: float) -> float:
        if not 1e-290 < abs(value) < 1e290:
            return value
        places = digits - 1 - math.floor(math.log10(abs(value)))
        scale = 10.0 ** abs(places)
        return round(value * scale) / scale if places >= 0 else round(value / scale) * scale

    return format_numbers(map(rounded, values), max(digits, 7))


def _shortened(name: str, length: int) -> str:
    for pattern in _DROPPED_IN_TURN:
        for found in reversed(list(re.finditer(pattern, name))):
            if len(name.replace(" ", "")) > length:
                name = name[: found.start()] + name[found.end() :]
    return name if len(name) <= length else name.replace(" ", "")


def _abbreviated(names: Sequence[str], length: int) -> list[str]:
    """Drop vowels and then other letters from the right, while the names stay distinct."""
    short = [""] * len(names)
    for size in range(length, length + 1 + max(map(len, names))):
        uses = Counter(short)
        short = [
            old if old and uses[old] == 1 else _shortened(name, size)
            for name, old in zip(names, short, strict=True)
        ]
    return short


def read_pretty(pretty: object) -> int | None:
    """Read R's `pretty`: None for letters, 0 for the levels' names, or a length to cut them to."""
    if pretty is None:
        return None
    return int(pretty) if isinstance(pretty, bool) else whole_number("pretty", pretty, least=0)


def cuts(fitted: FittedTree, node: int, pretty: int | None = None) -> tuple[str, str]:
    """Return the left and right halves of a split, such as "<6.941" or ":ac"; a leaf has none."""
    nodes = fitted.nodes
    if nodes.is_leaf[node]:
        return "", ""
    levels = fitted.schema.predictors[nodes.column[node]].levels
    if not levels:
        threshold = float(nodes.threshold[node])
        text = f"{threshold:g}" if float(f"{threshold:g}") == threshold else f"{threshold:.15g}"
        return f"<{text}", f">{text}"
    lettered = pretty is None and len(levels) <= len(_LETTERS)
    names = list(_LETTERS if lettered else map(str, levels))
    names = _abbreviated(names, pretty) if pretty else names
    start, comma = (":", "") if lettered else (": ", ",")
    left, right = (
        start + comma.join(names[level] for level in np.flatnonzero(sides[: len(levels)]))
        for sides in (nodes.sides[node] == LEFT, nodes.sides[node] == RIGHT)
    )
    return left, right


def conditions(fitted: FittedTree, node: int, pretty: int | None) -> tuple[str, list[str]]:
    """Return a split's variable, and what follows its name on the left and on the right."""
    variable = fitted.schema.predictors[fitted.nodes.column[node]]
    halves = list(cuts(fitted, node, pretty))
    if variable.kind in ("date", "duration"):
        moment = variable.decode([fitted.nodes.threshold[node]]).dt.round("s").iloc[0]
        halves = [f"<{moment}", f">{moment}"]
    return str(variable.name), halves if variable.levels else [f" {h[0]} {h[1:]}" for h in halves]


def node_values(fitted: FittedTree, digits: int) -> list[str]:
    if classes := fitted.schema.classes:
        return [str(classes[int(code)]) for code in fitted.nodes.value]
    return significant(fitted.nodes.value, digits)


def node_listing(fitted: FittedTree, pretty: int | None, digits: int) -> str:
    """Return R's printout: a line for each node, indented by its depth."""
    nodes, classes = fitted.nodes, len(fitted.schema.classes)
    splits = ["root"] * len(nodes)
    for node in np.flatnonzero(~nodes.is_leaf).tolist():
        name, (left, right) = conditions(fitted, node, pretty)
        splits[node + 1], splits[nodes.links.right[node]] = name + left, name + right
    deviances, values = significant(nodes.deviance, digits), node_values(fitted, digits)
    if classes:
        shares = np.reshape(format_numbers(nodes.shares.ravel(), digits), (-1, classes))
        values = [f"{value} ( {' '.join(row)} )" for value, row in zip(values, shares, strict=True)]
    numbers = list(map(str, nodes.numbers))
    for column in (numbers, deviances, [] if classes else values):
        width = max(map(len, column), default=0)
        column[:] = [cell.rjust(width) for cell in column]
    lines = [
        f"{'  ' * nodes.links.depth[node]}{numbers[node]}) {splits[node]} "
        f"{format_number(round(nodes.weight[node], 2), 15)} {deviances[node]} {values[node]} "
        + ("*" if nodes.is_leaf[node] else " ")
        for node in range(len(nodes))
    ]
    heading = "node), split, n, deviance, yval" + ", (yprob)" * bool(classes)
    return "\n".join([heading, "      * denotes terminal node", "", *lines])
