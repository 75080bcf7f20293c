"""`plot` and `text` of a tree, and `plot` of a pruning sequence."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, flag, named_arguments, unported_arguments
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList
from pyrandomforest.packages.tree.fitted import FittedTree, NodeTable
from pyrandomforest.packages.tree.model import (
    Tree,
    conditions,
    fitted_tree,
    node_values,
    read_digits,
    read_pretty,
)
from pyrandomforest.packages.tree.pruning import TreeSequence
from pyrandomforest.plots.diagram import horizontal_places
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import GREY, INK, PALETTE, SIZE, Axes, axes, wrapped
from pyrandomforest.rbase.printing import format_number, significant

_LEAF_INCHES, _LEVEL_INCHES, _MAX_INCHES = 0.55, 0.55, 40
_FONT, _SMALLEST_FONT = 9.0, 4.5
_MAX_LABELS_FITTED = 300
_MAX_PRICES_SHOWN = 8


@dataclass(repr=False, eq=False)
class Layout(RList):
    """Where each node of `frame` is drawn."""

    x: Floats
    y: Floats

    def __repr__(self) -> str:
        return f"<x and y of {len(self.x):,} nodes>"


def _layout(nodes: NodeTable, uniform: bool) -> Layout:
    parent, right, depth = nodes.links
    x = horizontal_places(nodes.is_leaf, right)
    if uniform or len(nodes) == 1:
        return Layout(x, 1.0 + depth.max() - depth)
    # In R the labels of weak splits pile up. Here no branch is too short to hold one.
    drop, y = np.zeros(len(nodes)), np.full(len(nodes), nodes.deviance[0])
    drop[nodes.inner] = np.maximum(nodes.gains, nodes.gains.max() / 4)
    for node in range(1, len(nodes)):
        y[node] = y[parent[node]] - drop[parent[node]]
    return Layout(x, y)


@plot.register
def plot_tree(x: Tree, type: str = "proportional", *, ax: Axes = None, **graphics: Any) -> Layout:
    """Draw the branches, for `text` to label. "uniform" makes them all one length."""
    par, nodes = Graphics("plot", graphics, ["type"]), x._fitted.nodes
    layout = _layout(nodes, choice("type", type, ["proportional", "uniform"]) == "uniform")
    children, parents = np.arange(1, len(nodes)), nodes.links.parent[1:]
    shortest = min(layout.y[parents] - layout.y[children], default=1.0)
    leaves, height = nodes.is_leaf.sum(), np.ptp(layout.y) / shortest
    size = np.clip([1 + leaves * _LEAF_INCHES, 1.3 + height * _LEVEL_INCHES], SIZE, _MAX_INCHES)
    ax, breaks = axes(ax, tuple(size)), np.full(len(children), np.nan)
    across = np.column_stack([layout.x[parents], layout.x[children], layout.x[children], breaks])
    down = np.column_stack([layout.y[parents], layout.y[parents], layout.y[children], breaks])
    branches = par.draw(ax, across.ravel(), down.ravel(), col=GREY, lwd=0.8)
    branches.tree_deviances, branches.tree_layout = nodes.deviance, layout  # For `text`.
    ax.set(xlim=(0.4, leaves + 0.6), xticks=[], yticks=[])
    ax.set_ylim(layout.y.min() - 0.6 * shortest, layout.y[0] + 0.8 * shortest)
    ax.spines[:].set_visible(False)
    par.finish(ax)
    return layout


def _drawn(model: Tree, ax: Axes) -> tuple[Axes, Layout]:
    """Find the tree's branches on the given or current axes."""
    ax = axes(ax, add=True)
    for line in reversed(ax.lines):
        if np.array_equal(getattr(line, "tree_deviances", ()), model._fitted.nodes.deviance):
            return ax, line.tree_layout
    raise ValueError("text() labels the tree that plot() drew. Call plot(tree) first, or pass ax.")


def _node_labels(fitted: FittedTree, label: str, digits: int) -> list[str]:
    nodes, classes = fitted.nodes, fitted.schema.classes
    label = choice("label", label, ["yval", "n", "dev", *["yprob"] * bool(classes)])
    if label == "yval":
        return [wrapped(value, 14) for value in node_values(fitted, digits)]
    if label == "yprob":
        return ["\n".join(f"{share:.{digits}g}" for share in row) for row in nodes.shares]
    if label == "dev":
        return significant(nodes.deviance, digits)
    return [format_number(weight) for weight in nodes.weight]


def _split_label(fitted: FittedTree, node: int, pretty: int | None) -> str:
    name, left, _ = conditions(fitted, node, pretty)
    if left.startswith(":"):
        name, left = f"{name}:", left[1:].replace(",", ", ")
    return f"{wrapped(name, 18)}\n{wrapped(left.strip(), 22)}"


def _shrink_to_fit(ax: Axes, labels: list[Any]) -> None:
    """Make the font smaller until no two labels overlap, within reason."""
    if not 1 < len(labels) <= _MAX_LABELS_FITTED:
        return
    ax.figure.canvas.draw()
    while (size := 0.92 * labels[0].get_fontsize()) >= _SMALLEST_FONT:
        boxes = [label.get_window_extent().padded(1) for label in labels]
        if not any(one.overlaps(other) for one, other in combinations(boxes, 2)):
            return
        for label in labels:
            label.set_fontsize(size)


@unported_arguments("adj", "xpd", "srt", "font")
@named_arguments
def text(
    x: Tree,
    splits: bool = True,
    label: str | None = "yval",
    all: bool = False,
    pretty: int | None = None,
    digits: int = 4,
    *,
    cex: float | None = None,
    col: Any = None,
    ax: Axes = None,
) -> None:
    """Label the tree that `plot` drew. Rows that meet a split's condition go left.

    Args:
        x: The tree.
        splits: Whether to label the splits.
        label: What to write at the leaves: "yval", "yprob", "n", "dev" or None.
        all: Whether to write it at the other nodes too.
        pretty: 0 for the names of levels, a length to cut them to, or None for a, b, c and so on.
        digits: The significant digits of `label`.
        cex: The font's relative size. By default it shrinks until the labels fit.
        col: The labels' colour.
        ax: The axes on which the tree was drawn. The current ones by default.

    >>> from pyrandomforest import load_dataset, tree
    >>> grown = tree("Sales ~ .", load_dataset("Carseats"))
    >>> plot(grown)
    <x and y of 33 nodes>
    >>> text(grown, pretty=0)
    """
    fitted, pretty, everywhere = fitted_tree(x, "x"), read_pretty(pretty), flag("all", all)
    par, nodes = Graphics("text", {"cex": cex, "col": col}), fitted.nodes
    entries: list[tuple[int, str, int]] = []  # A node, its text, and 1 for above it or -1 below.
    if flag("splits", splits):
        entries += [(node, _split_label(fitted, node, pretty), 1) for node in nodes.inner]
    if label is not None:
        values = enumerate(_node_labels(fitted, label, read_digits(digits)))
        entries += [(node, each, -1) for node, each in values if everywhere or nodes.is_leaf[node]]
    ax, layout = _drawn(x, ax)

    def colour(node: int, side: int) -> str:
        by_class = side < 0 and 0 < len(fitted.schema.classes) <= len(PALETTE)
        return PALETTE[int(nodes.value[node])] if by_class else INK if side > 0 else PALETTE[0]

    labels = [
        ax.annotate(
            words,
            (layout.x[node], layout.y[node]),
            (0, 3 * side),
            textcoords="offset points",
            ha="center",
            va="bottom" if side > 0 else "top",
            color=par.pick("col", 0, colour(node, side)),
            fontsize=_FONT * par.given.get("cex", 1),
            fontweight="normal" if side > 0 else "bold",
            bbox={"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 0.5},
        )
        for node, words, side in entries
    ]
    if splits and len(nodes) > 1 and not ax.get_xlabel():
        ax.set_xlabel("Rows that meet a condition go left", color=GREY, fontsize="small")
    if cex is None:
        _shrink_to_fit(ax, labels)


@plot.register
def plot_sequence(
    x: TreeSequence, type: str = "s", order: str = "increasing", *, ax: Axes = None, **graphics: Any
) -> None:
    """Draw the loss against the number of leaves, with some values of k along the top."""
    par = Graphics("plot", {"type": type, **graphics}, ["order"])
    decreasing = choice("order", order, ["increasing", "decreasing"]) == "decreasing"
    ax, by_size = axes(ax), np.argsort(x.size, kind="stable")
    sizes, losses, prices = x.size[by_size], x.dev[by_size], x.k[by_size]
    line = par.draw(ax, sizes, losses)
    if type == "s":
        line.set(marker="o", markersize=3)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.xaxis.set_inverted(decreasing)
    shown = np.unique((sizes - sizes[0]) * _MAX_PRICES_SHOWN // (np.ptp(sizes) + 1), True)[1]
    top = ax.secondary_xaxis("top")
    top.set_xticks(sizes[shown], [significant([k], 2)[0] for k in prices[shown]])
    top.set_xlabel("k")
    par.finish(ax, "", "Leaves", "Errors" if x.method == "misclass" else "Deviance")
