"""The text of an rpart tree: its splits' labels, its printout and its table of complexities."""

from functools import partial

import numpy as np

from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.packages.rpart.fitted import FittedRpart
from pyrandomforest.packages.rpart.search import BELOW, CUT, LEFT, RIGHT
from pyrandomforest.packages.single_tree import Conditions, time_text
from pyrandomforest.rbase.printing import (
    format_names,
    format_number,
    format_numbers,
    format_table,
    right_aligned,
    significant,
)

CP_COLUMNS = ["CP", "nsplit", "rel error", "xerror", "xstd"]
_DIGITS = 7
_MANY_CLASSES = 5


def level_sides(fitted: FittedRpart, split: int) -> np.ndarray:
    """Return where a split sends each level of its factor, ordered or not."""
    column, figures, sides = (each[split] for each in fitted.nodes.splits)
    count = len(fitted.schema.predictors[column].levels)
    below = np.where(np.arange(1, count + 1) < figures[CUT], 1, -1) * int(figures[BELOW])
    return below if figures[BELOW] else sides[:count]


def conditions(fitted: FittedRpart, node: int, digits: int = _DIGITS) -> Conditions:
    split = fitted.nodes.first_split[node]
    column, figures, _ = (each[split] for each in fitted.nodes.splits)
    variable = fitted.schema.predictors[column]
    if variable.levels:
        sides, names = level_sides(fitted, split), np.array(list(map(str, variable.levels)))
        left, right = ("=" + ",".join(names[sides == side]) for side in (LEFT, RIGHT))
    else:
        cut = time_text(variable, figures[CUT]) or f"{figures[CUT]:.{digits}g}"
        left, right = [f"< {cut}", f">={cut}"][:: 1 if figures[BELOW] == LEFT else -1]
    return str(variable.name), left, right


def _size_line(fitted: FittedRpart) -> str:
    count, dropped = fitted.nodes.n_rows[0], fitted.n_dropped
    if not dropped:
        return f"n= {count} "
    return f"n={count} ({dropped} observation{'s' * (dropped > 1)} deleted due to missingness)"


def node_listing(fitted: FittedRpart) -> str:
    """Return what R prints for the tree itself."""
    nodes, classes, shares = fitted.nodes, fitted.schema.classes, fitted.shares
    if classes:
        cells = format_numbers(shares.ravel(), _DIGITS)
        if len(classes) >= _MANY_CLASSES:
            cells = [f"{share:.2g}" for share in shares.ravel()]
        elif "e" not in cells[0] and len(cells[0].partition(".")[2]) < _DIGITS:
            cells = [f"{share:.{_DIGITS}f}" for share in shares.ravel()]
        rows = zip(nodes.value, np.reshape(cells, shares.shape), strict=True)
        values = [f"{classes[int(code)]} ({' '.join(row)})" for code, row in rows]
    else:
        values = right_aligned(significant(nodes.value, _DIGITS))
    heading = "loss, yval, (yprob)" if classes else "deviance, yval"
    risks = right_aligned(significant(nodes.risk, _DIGITS))
    listing = nodes.listing(heading, partial(conditions, fitted), nodes.n_rows, risks, values)
    return f"{_size_line(fitted)}\n\n{listing}"


def complexity_listing(fitted: FittedRpart, digits: int) -> str:
    """Return what R's `printcp` prints."""
    nodes, table = fitted.nodes, fitted.cptable
    columns = nodes.splits.column[nodes.first_split[nodes.inner]]
    used = sorted({str(fitted.schema.names[column]) for column in columns}, key=text_order)
    risk, count = nodes.risk[0], nodes.n_rows[0]
    cells = [format_numbers(column, digits) for column in table.T]
    return "\n".join(
        [
            "\nClassification tree:" if fitted.schema.classes else "\nRegression tree:",
            f"{fitted.call}\n",
            "Variables actually used in tree construction:",
            *(format_names(used) if used else ["character(0)"]),
            f"\nRoot node error: {format_number(risk, digits)}/{count} = "
            f"{format_number(risk / count, digits)}\n\n{_size_line(fitted)}\n",
            format_table(range(1, len(table) + 1), CP_COLUMNS[: table.shape[1]], cells),
        ]
    )
