"""Drawing one tree, with a box for each node."""

from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest.data import Label
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import GREY, PALETTE, Axes, axes, colour, wrapped
from pyrandomforest.rbase.printing import significant

_FONT, _MAX_LEAVES, _MAX_INCHES = 9.0, 200, 60
_LETTER, _LINE = 0.0092, 0.018
"""The inches that a wide letter and a line take, for each point of the font's size."""


class Diagram(NamedTuple):
    """A tree's nodes, each before its left branch and then its right one."""

    classes: tuple[Label, ...]
    questions: dict[int, tuple[str, str]]
    """Each split node's variable, and the condition on it that sends a row left."""
    right: Longs
    """Each node's right child, or 0 for a leaf. This and the next three are `(n_nodes,)`."""
    depth: Longs
    weight: Floats
    value: Floats
    shares: Floats
    """`(n_nodes, n_classes)`."""


def horizontal_places(is_leaf: Bools, right: Longs) -> Floats:
    """Put the leaves at 1, 2 and so on, and each split halfway between its children."""
    x = np.cumsum(is_leaf).astype(float)
    for node in np.flatnonzero(~is_leaf)[::-1]:
        x[node] = (x[node + 1] + x[right[node]]) / 2
    return x


def _box_text(tree: Diagram, node: int, digits: int) -> str:
    share = 100 * tree.weight[node] / tree.weight[0]
    percent = "<1%" if share <= 0.5 else f"{share:.0f}%"
    if not tree.classes:
        return f"{significant([tree.value[node]], digits)[0]}\n{percent}"
    shares = [f"{each:.2f}" for each in tree.shares[node]]
    chances = shares[1] if len(shares) == 2 else " ".join(each.removeprefix("0") for each in shares)
    return f"{wrapped(tree.classes[int(tree.value[node])], 14)}\n{wrapped(chances, 20)}\n{percent}"


def _question(name: str, condition: str) -> str:
    text = f"{name} {condition.strip()}".replace(">=", "≥ ").replace(" =", " = ").replace(",", ", ")
    return wrapped(" ".join(text.split()), 16)


def _fills(tree: Diagram) -> list[tuple[float, ...]]:
    """Give each class its colour. The shade is darker for a purer node, or a larger number."""
    if tree.classes:
        least = 1 / len(tree.classes)
        depths = (tree.shares.max(axis=1) - least) / (1 - least)
    else:
        depths = (tree.value - tree.value.min()) / (np.ptp(tree.value) or 1)
    codes = tree.value.astype(int) % len(PALETTE) if tree.classes else np.zeros(len(depths), int)
    inks = np.array([colour(each) for each in PALETTE])[codes, :3]
    return list(map(tuple, 1 - (1 - inks) * (0.08 + 0.47 * depths[:, None])))


def draw_diagram(tree: Diagram, digits: int, par: Graphics, ax: Axes) -> None:
    """Give each leaf a column and each depth a row, so that no two labels overlap."""
    count = len(tree.value)
    is_leaf, depth = tree.right == 0, tree.depth
    if is_leaf.sum() > _MAX_LEAVES:
        raise ValueError(
            f"A picture has at most {_MAX_LEAVES} leaves, not {is_leaf.sum():,}. Prune it."
        )
    x, y = horizontal_places(is_leaf, tree.right), np.where(is_leaf, 0, depth.max() - depth)
    boxes = [_box_text(tree, node, digits) for node in range(count)]
    questions = {node: _question(*each) for node, each in tree.questions.items()}
    # Splits at one depth are at least two columns apart, so their conditions may be that wide.
    letters = max(
        max(map(len, text.split("\n"))) * share
        for texts, share in ((boxes, 1), (questions.values(), 0.55))
        for text in texts
    )
    box_lines, lines = (
        max((t.count("\n") + 1 for t in each), default=0) for each in (boxes, questions.values())
    )
    size, spans = _FONT * par.given.get("cex", 1), np.array([is_leaf.sum() + 0.4, depth.max() + 1])
    needed = spans * size * np.array([(letters + 2.5) * _LETTER, (box_lines + lines + 2.5) * _LINE])
    ax = axes(ax, tuple(np.clip(needed + 0.5, (4, 2.5), _MAX_INCHES)))
    ax.set(xlim=(0.3, is_leaf.sum() + 0.7), ylim=(-0.5, depth.max() + 0.5))
    ax.set_axis_off()
    par.title([ax])
    ax.figure.draw_without_rendering()
    size *= min(1, *(ax.get_window_extent().size / ax.figure.dpi / needed))
    drop = (box_lines + lines + 1.2) / 2 / (box_lines + lines + 2.5)
    style = {"ha": "center", "va": "center", "fontsize": size, "in_layout": False}
    for node, text in questions.items():
        children, level = [node + 1, tree.right[node]], y[node] - drop
        ax.plot(x[children].repeat(2), [y[children[0]], level, level, y[children[1]]], c=GREY, lw=1)
        ax.plot([x[node]] * 2, [y[node], level], c=GREY, lw=1)
        box = {"fc": "white", "ec": "none", "pad": 1}
        ax.text(x[node], level, text, fontweight="bold", bbox=box, **style)
    for node, (text, fill) in enumerate(zip(boxes, _fills(tree), strict=True)):
        box = {"boxstyle": "round,pad=0.3", "fc": fill, "ec": GREY, "lw": 0.6}
        ax.text(x[node], y[node], text, bbox=box, **style)
    if questions:
        below = {"transform": ax.transAxes, "ha": "center", "va": "top"}
        ax.text(0.5, 0, "Rows that meet a condition go left", c=GREY, fontsize="small", **below)
