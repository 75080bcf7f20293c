"""The text of an rpart tree: its splits' labels, its printout and its table of complexities."""

import numpy as np

from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.packages.rpart.fitted import FittedRpart
from pyrandomforest.packages.rpart.search import BELOW, CUT, LEFT, RIGHT
from pyrandomforest.rbase.printing import (
    format_names,
    format_number,
    format_numbers,
    format_table,
    right_aligned,
    significant,
)

CP_COLUMNS = ["CP", "nsplit", "rel error", "xerror", "xstd"]
_MANY_CLASSES = 5


def level_sides(fitted: FittedRpart, split: int) -> np.ndarray:
    """Return where a split sends each level of its factor, ordered or not."""
    column, figures, sides = (each[split] for each in fitted.nodes.splits)
    count = len(fitted.schema.predictors[column].levels)
    below = np.where(np.arange(1, count + 1) < figures[CUT], 1, -1) * int(figures[BELOW])
    return below if figures[BELOW] else sides[:count]


def conditions(fitted: FittedRpart, node: int, digits: int) -> tuple[str, list[str]]:
    """Return a split's variable, and what follows its name on the left and on the right."""
    column, figures, _ = (each[fitted.nodes.first_split[node]] for each in fitted.nodes.splits)
    variable = fitted.schema.predictors[column]
    if variable.levels:
        sides = level_sides(fitted, fitted.nodes.first_split[node])
        names = np.array(list(map(str, variable.levels)))
        return str(variable.name), ["=" + ",".join(names[sides == side]) for side in (LEFT, RIGHT)]
    cut = f"{figures[CUT]:.{digits}g}"
    if variable.kind in ("date", "duration"):
        cut = str(variable.decode([figures[CUT]]).dt.round("s").iloc[0])
    return str(variable.name), [f"< {cut}", f">={cut}"][:: 1 if figures[BELOW] == LEFT else -1]


def _size_line(fitted: FittedRpart) -> str:
    count, dropped = fitted.nodes.n_rows[0], fitted.n_dropped
    if not dropped:
        return f"n= {count} "
    return f"n={count} ({dropped} observation{'s' * (dropped > 1)} deleted due to missingness)"


def node_listing(fitted: FittedRpart, digits: int = 7) -> str:
    """Return R's printout: a line for each node, indented by its depth."""
    nodes, classes, labels = fitted.nodes, fitted.schema.classes, ["root"] * len(fitted.nodes)
    for node in np.flatnonzero(~nodes.is_leaf).tolist():
        name, (left, right) = conditions(fitted, node, digits)
        labels[node + 1], labels[nodes.right[node]] = name + left, name + right
    if classes:
        cells = format_numbers(fitted.shares.ravel(), digits)
        if "e" not in cells[0] and len(cells[0].partition(".")[2]) < digits:
            cells = [f"{share:.{digits}f}" for share in fitted.shares.ravel()]
        if len(classes) >= _MANY_CLASSES:
            cells = [f"{share:.2g}" for share in fitted.shares.ravel()]
        rows = zip(nodes.value, np.reshape(cells, fitted.shares.shape), strict=True)
        values = [f"{classes[int(code)]} ({' '.join(row)})" for code, row in rows]
    else:
        values = right_aligned(significant(nodes.value, digits))
    numbers, risks = (
        right_aligned(map(str, nodes.number)),
        right_aligned(significant(nodes.risk, digits)),
    )
    lines = [
        f"{'  ' * depth}{numbers[k]}) {labels[k]} {nodes.n_rows[k]} {risks[k]} {values[k]} {mark}"
        for k, (depth, mark) in enumerate(
            zip(nodes.depth, np.where(nodes.is_leaf, "*", " "), strict=True)
        )
    ]
    heading = "node), split, n, " + ("loss, yval, (yprob)" if classes else "deviance, yval")
    return "\n".join([_size_line(fitted), "", heading, "      * denotes terminal node", "", *lines])


def complexity_listing(fitted: FittedRpart, digits: int) -> str:
    """Return what R's `printcp` prints."""
    nodes, table = fitted.nodes, fitted.cptable
    columns = nodes.splits.column[nodes.first_split[~nodes.is_leaf]]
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
