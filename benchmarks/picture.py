"""The README's picture, drawn from the saved tables of `fit` and `predict`."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks import tables
from benchmarks.fitting import like_seconds
from benchmarks.predicting import MANY_ROWS

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "benchmark.svg"

# The background is clear, and these colours show on both white and black.
INK = "#777f89"
MARKS = {
    "oneDAL": ("o", "#2f81f7"),
    "scikit-learn": ("s", "#e8790c"),
    "ydf": ("^", "#2da44e"),
    "ranger": ("D", "#a371f7"),
    "R": ("v", "#e5534b"),
    "ONNX Runtime": ("P", "#17a2b0"),
}
LABELS = {"R": "R's randomForest"}
OTHERS = "fastest other peer"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "benchmark",  # The same tables give the same file.
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 11,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


def _ratios(seconds):
    """Return the main peers' times over ours, and the least of the other peers'."""
    ratios = seconds.div(seconds.parallel, axis=0)
    peers = ratios.drop(
        columns=["parallel", "set_seed", "fastest peer / parallel"], errors="ignore"
    )
    main = peers.columns.intersection(list(MARKS))
    return peers[main].assign(**{OTHERS: peers.drop(columns=main).min(axis=1)})


def _panel(axes, title, ratios):
    rows = np.arange(len(ratios))
    marks = MARKS | {OTHERS: ("x", INK)}
    offsets = np.linspace(-0.2, 0.2, len(marks))  # So that equal times do not hide each other.
    for (name, (marker, colour)), offset in zip(marks.items(), offsets, strict=True):
        if name in ratios:
            label = LABELS.get(name, name)
            axes.plot(ratios[name], rows + offset, marker, color=colour, label=label)
    axes.axvline(1, color=INK, linewidth=2)
    axes.set_yticks(rows, ratios.index)
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.grid(color=INK, alpha=0.25, linewidth=0.6)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)


def draw(fitting, predicting):
    """Return the figure, from two tables of seconds as workloads by programs."""
    panels = {"Fitting": _ratios(fitting), "Predicting": _ratios(predicting)}
    heights = [len(ratios) + 0.2 for ratios in panels.values()]
    figure = Figure((8.5, 1.9 + 0.3 * sum(heights)), layout="constrained")
    both = figure.subplots(2, sharex=True, height_ratios=heights)
    handles = {}
    for axes, (title, ratios) in zip(both, panels.items(), strict=True):
        _panel(axes, title, ratios)
        handles |= {line.get_label(): line for line in axes.get_legend_handles_labels()[0]}
    low, high = axes.get_xlim()
    ticks = [n * 10**power for power in range(-1, 5) for n in (1, 3)]
    ticks = [tick for tick in ticks if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:,g}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel(
        "Time as a multiple of pyrandomforest's, on two cores. Further right is slower."
    )
    figure.legend(handles=handles.values(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def picture(folder, file=PICTURE):
    """Write the picture. It is a section with no tables."""
    with matplotlib.rc_context(STYLE):
        figure = draw(like_seconds(folder), tables.load(folder, MANY_ROWS))
        figure.savefig(file, transparent=True, metadata={"Date": None, "Creator": None})
    return []
