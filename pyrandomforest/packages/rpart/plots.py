"""`rpart_plot` and `plotcp`."""

import re
from functools import partial
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest.packages.rpart.grower import middle_prices
from pyrandomforest.packages.rpart.model import Rpart, fitted_rpart
from pyrandomforest.packages.rpart.printing import conditions
from pyrandomforest.packages.tree import model as tree
from pyrandomforest.plots.diagram import Diagram, draw_diagram
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import GREY, Axes, axes

_MAX_TICKS, _CUT_DIGITS = 10, 6


def _diagram(x: Any) -> Diagram:
    fitted: Any = x._fitted if isinstance(x, tree.Tree) else fitted_rpart(x, "x")
    if isinstance(x, tree.Tree):
        shares, describe = fitted.nodes.shares, partial(tree.conditions, pretty=0)
    else:
        shares, describe = fitted.shares, partial(conditions, digits=_CUT_DIGITS)
    nodes, classes, questions = fitted.nodes, fitted.schema.classes, {}
    for node in nodes.inner.tolist():
        name, left, _ = describe(fitted, node)
        questions[node] = name, re.sub("^:", "=", left)  # `tree` puts a colon before levels.
    _, right, depth = nodes.links
    return Diagram(classes, questions, right, depth, nodes.weight, nodes.value, shares)


def rpart_plot(x: Any, digits: int = 3, *, ax: Axes = None, **graphics: Any) -> None:
    """Draw a tree with a box for each node. Rows that meet a node's condition go left.

    A box has the node's prediction and its percentage of the rows. For two classes it also has the
    probability of the second, and for more classes all the probabilities. `plot` draws the same.

    Args:
        x: A result of `rpart` or of `tree`.
        digits: The significant digits of a predicted number.
        ax: The axes to draw on. By default the figure grows with the tree.
        graphics: R's graphical parameters `main` and `cex`.

    >>> from pyrandomforest import load_dataset, rpart
    >>> rpart_plot(rpart("Species ~ .", load_dataset("iris")))
    """
    for name in graphics.keys() - {"main", "cex"}:
        raise TypeError(f"A tree is drawn in one style, which has no {name}. Leave it out.")
    par = Graphics("rpart_plot", graphics, ["digits"])
    draw_diagram(_diagram(x), whole_number("digits", digits, most=15), par, ax)


plot.register(Rpart)(rpart_plot)


def plotcp(x: Rpart, minline: bool = True, *, ax: Axes = None, **graphics: Any) -> None:
    """Draw the cross-validated error of each pruned tree, with its standard error.

    Args:
        x: A result of `rpart`.
        minline: Whether to draw a line one standard error above the least error. The smallest tree
            below it is a usual choice.
        ax: The axes to draw on.
        graphics: R's graphical parameters.

    >>> from pyrandomforest import load_dataset, rpart
    >>> plotcp(rpart("medv ~ .", load_dataset("Boston")))
    """
    par, table = Graphics("plotcp", graphics, ["minline"]), fitted_rpart(x, "x").cptable
    if table.shape[1] < 5:
        raise ValueError(
            "This tree was not cross-validated. Give xval=10 to rpart or train itself."
        )
    (prices, n_splits, _, errors, spreads), places = table.T, np.arange(len(table))
    ax, shown = axes(ax), places[:: -(-len(table) // _MAX_TICKS)]
    line = par.draw(ax, places, errors, type="o")
    ax.vlines(places, errors - spreads, errors + spreads, color=line.get_color())
    if flag("minline", minline):
        ax.axhline((errors + spreads)[errors.argmin()], color=GREY, linestyle=":")
    middles = middle_prices(prices)
    ax.set_xticks(shown, [f"{price:.2g}".title() for price in middles[shown]])
    top = ax.secondary_xaxis("top")
    top.set_xticks(shown, [f"{count + 1:.0f}" for count in n_splits[shown]])
    top.set_xlabel("Leaves")
    par.finish(ax, "", "cp", "Cross-validated error over the root's")
