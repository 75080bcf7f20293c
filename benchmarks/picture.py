"""The manual's pictures of speed and accuracy, drawn from the saved tables."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks import tables
from benchmarks.accuracy import ERROR_RATIOS, FURTHER, TUNED_ON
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
ACCURACY_MARKS = {
    "autoForest": MARKS["oneDAL"],
    **{name: MARKS[name] for name in ("scikit-learn", "ranger")},
    "YDF": MARKS["ydf"],
    "LightGBM": ("x", "#e5534b"),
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


def _panel(axes, title, ratios, marks):
    rows = np.arange(len(ratios))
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
        _panel(axes, title, ratios, MARKS | {OTHERS: ("x", INK)})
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
        _save(draw(like_seconds(folder), tables.load(folder, MANY_ROWS)), file)
    return []


def _save(figure, file):
    figure.savefig(file, transparent=True, metadata={"Date": None, "Creator": None})


def accuracy_picture(folder, file):
    """Write the picture of each table's errors."""
    ratios, panels = tables.load(folder, ERROR_RATIOS), {"Tuning": TUNED_ON, "Further": FURTHER}
    with matplotlib.rc_context(STYLE):
        figure = Figure((8.5, 10), layout="constrained")
        both = figure.subplots(2, sharex=True, height_ratios=list(map(len, panels.values())))
        for axes, (title, names) in zip(both, panels.items(), strict=True):
            own = ratios.loc[list(names)].sort_values("autoForest")
            _panel(axes, f"{title} tables", own, ACCURACY_MARKS)
        ticks = [0.5, 0.7, 1, 1.5, 2, 3]
        axes.set_xticks(ticks, list(map("{:g}".format, ticks)))
        axes.set_xticks([], minor=True)
        axes.set_xlabel("Held-out error as a multiple of randomForest's. Further left is better.")
        handles = axes.get_legend_handles_labels()[0]
        figure.legend(handles=handles, loc="outside upper center", ncols=5, frameon=False)
        _save(figure, file)
    return []
