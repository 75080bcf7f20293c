"""R's package ROCR: a classifier's counts at each cutoff, their measures and their plots."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    number,
    unported_arguments,
)
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Label, as_frame
from pyrandomforest.data.columns.column import Column, as_categorical, recode
from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.data.columns.tables import table_width
from pyrandomforest.metrics.roc import (
    Curve,
    Scored,
    count_curve,
    named_class,
    read_scored,
    read_two_levels,
    refuse_table,
    trapezoids,
    warn_of_stale_name,
)
from pyrandomforest.plots.generic import plot
from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import INK, PALETTE, Axes, axes
from pyrandomforest.rbase.arithmetic import in_order_sum


@record
class Prediction(RList):
    """The result of `prediction`. Each slot is a list by run, and cutoffs fall from infinity.

    `tp`, `fp`, `tn` and `fn` count the true and false positives and negatives at each cutoff.
    `n_pos` and `n_neg` count the rows of each class.
    """

    predictions: list[Floats]
    """The scores."""
    labels: list[pd.Categorical]
    """The true classes."""
    _curves: list[Curve]

    tp = property(lambda self: [curve.tp.copy() for curve in self._curves])
    fp = property(lambda self: [curve.fp.copy() for curve in self._curves])
    tn = property(lambda self: [curve.tn for curve in self._curves])
    fn = property(lambda self: [curve.fn for curve in self._curves])
    n_pos = property(lambda self: [curve.n_pos for curve in self._curves])
    n_neg = property(lambda self: [curve.n_neg for curve in self._curves])

    @property
    def cutoffs(self) -> list[Floats]:
        """The scores at and above which a row is called positive."""
        return [_cutoffs(curve) for curve in self._curves]

    @property
    def n_pos_pred(self) -> list[Longs]:
        """The number of rows called positive at each cutoff."""
        return [curve.tp + curve.fp for curve in self._curves]

    @property
    def n_neg_pred(self) -> list[Longs]:
        """The number of rows called negative at each cutoff."""
        return [curve.tn + curve.fn for curve in self._curves]

    def __repr__(self) -> str:
        sizes = [len(scores) for scores in self.predictions]
        if len(sizes) == 1:
            return f"A prediction instance\n  with {sizes[0]} data points"
        lengths = "equal" if len(set(sizes)) == 1 else "different"
        runs = f"{len(sizes)} cross validation runs ({lengths} lengths)"
        return f"A prediction instance\n  with {runs}"


def _cutoffs(curve: Curve) -> Floats:
    """Return the lowest score that each point of the curve calls positive."""
    return np.concatenate([[np.inf], curve.scores])


def _runs(values: Any, what: str) -> list[Any]:
    """Return the vectors in a list, a dict or a table, or the one vector that was given."""
    if isinstance(values, Mapping):
        return list(values.values())
    if isinstance(values, list | tuple) and values and all(map(is_list_like, values)):
        return list(values)
    if table_width(values) <= 1:
        return [values]
    columns = [column for _, column in as_frame(values, what).items()]
    return columns if isinstance(values, pd.DataFrame) else [column.array for column in columns]


def _default_ordering(classes: Column) -> list[Label]:
    """Return the negative and positive class: sorted as in R, unless they are ordered."""
    if classes.kind == "ordered":
        return list(classes.levels)
    if any(isinstance(level, str) for level in classes.levels):
        return sorted(classes.levels, key=lambda level: text_order(str(level)))
    return sorted(classes.levels)


def _check(run: Scored) -> None:
    for what, values in (("predictions", run.scores), ("labels", run.classes.values)):
        if count := np.count_nonzero(np.isnan(values)):
            raise ValueError(f"{what} is missing in {count:,} rows. Drop those rows first.")
    if len(run.classes.levels) != 2:
        raise ValueError(
            f"labels must have two classes, but it has {listing(run.classes.levels) or 'none'}. "
            "The scores come first, and the true classes second. For one class against the "
            "rest, pass labels == that class."
        )


@named_arguments
def prediction(
    predictions: Any, labels: Any, label_ordering: Sequence[Any] | None = None
) -> Prediction:
    """Count the true and false positives at every cutoff, for `performance` to use.

    Args:
        predictions: A score for each row, higher for the positive class. A list of vectors, or
            the columns of a table, are several runs, such as the folds of a cross-validation.
        labels: The true classes, in the same shape.
        label_ordering: The negative class, then the positive one. By default they are sorted,
            but a class that the scores are named after is the positive one.

    >>> prediction([0.1, 0.4, 0.35, 0.8], ["no", "no", "yes", "yes"]).tp
    [array([0, 1, 1, 2, 2])]
    """
    scores, classes = _runs(predictions, "predictions"), _runs(labels, "labels")
    if len(classes) == 1:
        refuse_table(predictions, "predictions")
    if len(scores) != len(classes) or not scores:
        raise ValueError(
            f"predictions has {len(scores):,} runs and labels has {len(classes):,}. "
            "Give the scores and the true classes of each run."
        )
    runs = [
        read_scored(y, x, "labels", "predictions") for x, y in zip(scores, classes, strict=True)
    ]
    for run in runs:
        _check(run)
    ordering: Sequence[Label] = _default_ordering(runs[0].classes)
    named = {named_class(run, ordering) for run in runs} if label_ordering is None else set()
    if named == {0}:
        ordering = ordering[::-1]
    elif label_ordering is not None:
        ordering = read_two_levels(label_ordering, runs[0].classes, "label_ordering")
    truths, curves = [], []
    for run in runs:
        truth, unknown = recode(run.classes, ordering)
        if unknown:
            raise ValueError(
                f"One run has the classes {listing(ordering)}, and another {listing(unknown)}."
            )
        truths.append(as_categorical(truth).as_ordered())
        curves.append(count_curve(run.scores, truth.values == 2))
    if named in ({0}, {1}):
        warn_of_stale_name(ordering[1], curves, f"pass label_ordering={list(ordering[::-1])!r}")
    return Prediction([run.scores for run in runs], truths, curves)


@record
class Performance(RList):
    """The result of `performance`. Values are lists with an array for each run, or empty."""

    x_name: str
    """The name of the measure on the x axis."""
    y_name: str
    """The name of the measure on the y axis."""
    alpha_name: str
    """The name of what varies along a curve of two measures."""
    x_values: list[Floats]
    """The values on the x axis."""
    y_values: list[Floats]
    """The values on the y axis, or the area."""
    alpha_values: list[Floats]
    """The cutoff at each point of a curve of two measures."""

    def __repr__(self) -> str:
        lines = ["A performance instance", f"  '{self.y_name}'"]
        if self.x_values:
            lines[1] = f"  '{self.x_name}' vs. '{self.y_name}' (alpha: '{self.alpha_name}')"
        if len(self.y_values) > 1:
            lines.append(f"  for {len(self.y_values)} cross validation runs ")
        elif self.x_values:
            lines.append(f"  with {len(self.x_values[0])} data points")
        return "\n".join(lines)


def _phi(c: Curve) -> Floats:
    roots = np.sqrt(c.n_pos) * np.sqrt(c.n_neg) * np.sqrt(c.tp + c.fp) * np.sqrt(c.tn + c.fn)
    return (c.tn * c.tp - c.fn * c.fp) / roots


def _f_measure(c: Curve, alpha: float) -> Floats:
    precision, recall = c.tp / (c.tp + c.fp), c.tp / c.n_pos
    return 1 / (alpha * (1 / precision) + (1 - alpha) * (1 / recall))


def _cost(c: Curve, cost_fp: float, cost_fn: float) -> Floats:
    of_misses = c.n_pos / c.n_rows * (c.fn / c.n_pos) * cost_fn
    return of_misses + c.n_neg / c.n_rows * (c.fp / c.n_neg) * cost_fp


# Each formula, with the names that it goes by and their axis labels.
_FORMULAS: list[tuple[Callable[..., Floats], dict[str, str]]] = [
    (_cutoffs, {"cutoff": "Cutoff"}),
    (lambda c: (c.tp + c.tn) / c.n_rows, {"acc": "Accuracy"}),
    (lambda c: (c.fp + c.fn) / c.n_rows, {"err": "Error Rate"}),
    (lambda c: c.fp / c.n_neg, {"fpr": "False positive rate", "fall": "Fallout"}),
    (
        lambda c: c.tp / c.n_pos,
        {"tpr": "True positive rate", "rec": "Recall", "sens": "Sensitivity"},
    ),
    (lambda c: c.fn / c.n_pos, {"fnr": "False negative rate", "miss": "Miss"}),
    (lambda c: c.tn / c.n_neg, {"tnr": "True negative rate", "spec": "Specificity"}),
    (lambda c: c.tp / (c.tp + c.fp), {"ppv": "Positive predictive value", "prec": "Precision"}),
    (lambda c: c.tn / (c.tn + c.fn), {"npv": "Negative predictive value"}),
    (lambda c: 1 - c.tp / (c.tp + c.fp), {"pcfall": "Prediction-conditioned fallout"}),
    (lambda c: 1 - c.tn / (c.tn + c.fn), {"pcmiss": "Prediction-conditioned miss"}),
    (lambda c: (c.tp + c.fp) / c.n_rows, {"rpp": "Rate of positive predictions"}),
    (lambda c: (c.tn + c.fn) / c.n_rows, {"rnp": "Rate of negative predictions"}),
    (_phi, {"phi": "Phi correlation coefficient", "mat": "Matthews correlation coefficient"}),
    (lambda c: c.tp * c.tn / (c.fn * c.fp), {"odds": "Odds ratio"}),
    (lambda c: (c.tp / c.n_pos) / ((c.tp + c.fp) / c.n_rows), {"lift": "Lift value"}),
    (_f_measure, {"f": "Precision-Recall F measure"}),
    (_cost, {"cost": "Explicit cost"}),
]
_BY_CUTOFF = {name: (title, how) for how, names in _FORMULAS for name, title in names.items()}
_NOT_PORTED = ("aucpr", "mi", "chisq", "rch", "prbe", "cal", "mxe", "rmse", "sar", "ecost")


def _roc_area(curve: Curve, fpr_stop: float) -> float:
    x, y = curve.fp / curve.n_neg, curve.tp / curve.n_pos
    if fpr_stop < 1:
        n_kept = np.searchsorted(x, fpr_stop, "right")
        (x0, x1), (y0, y1) = x[n_kept - 1 : n_kept + 1], y[n_kept - 1 : n_kept + 1]
        height = y0 + (y1 - y0) * ((fpr_stop - x0) / (x1 - x0))
        x, y = np.append(x[:n_kept], fpr_stop), np.append(y[:n_kept], height)
    return in_order_sum(trapezoids(x, y))


def _read_measure(argument: str, name: str) -> str:
    if name in _NOT_PORTED:
        raise not_ported(f"The measure {name!r}")
    return choice(argument, name, ["auc", *_BY_CUTOFF])


@named_arguments
def performance(
    prediction_obj: Prediction,
    measure: str,
    x_measure: str = "cutoff",
    *,
    fpr_stop: float = 1,
    alpha: float = 0.5,
    cost_fp: float = 1,
    cost_fn: float = 1,
) -> Performance:
    """Work out a measure at every cutoff, one measure against another, or an area.

    Args:
        prediction_obj: What `prediction` returned.
        measure: "auc", the area under the ROC curve; or "acc", "err", "tpr", "rec", "sens", "fpr",
            "fall", "tnr", "spec", "fnr", "miss", "ppv", "prec", "npv", "pcfall", "pcmiss", "rpp",
            "rnp", "phi", "mat", "odds", "lift", "f" or "cost".
        x_measure: The measure on the x axis. ("tpr", "fpr") is the ROC curve.
        fpr_stop: The false positive rate at which "auc" stops.
        alpha: The weight of precision in "f".
        cost_fp, cost_fn: What a false positive and a false negative add to "cost".

    >>> from pyrandomforest.ROCR import prediction
    >>> performance(prediction([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]), "auc").y_values
    [array([0.75])]
    """
    if not isinstance(prediction_obj, Prediction):
        raise TypeError(
            "performance() takes the result of prediction(scores, labels), "
            f"not {type(prediction_obj).__name__}."
        )
    measure, x_measure = _read_measure("measure", measure), _read_measure("x_measure", x_measure)
    curves, stop = prediction_obj._curves, number("fpr_stop", fpr_stop, 0, 1)
    if x_measure == "auc" or (measure == "auc" and x_measure != "cutoff"):
        raise ValueError('An area is one number, so ask for it alone: performance(pred, "auc").')
    if measure == "auc":
        areas = [np.array([_roc_area(curve, stop)]) for curve in curves]
        return Performance("None", "Area under the ROC curve", "none", [], areas, [])
    settings = {
        "f": [number("alpha", alpha, 0, 1)],
        "cost": [number("cost_fp", cost_fp), number("cost_fn", cost_fn)],
    }
    (x_name, x_of), (y_name, y_of) = _BY_CUTOFF[x_measure], _BY_CUTOFF[measure]
    with np.errstate(invalid="ignore", divide="ignore"):
        x_values = [x_of(curve, *settings.get(x_measure, ())) for curve in curves]
        y_values = [y_of(curve, *settings.get(measure, ())) for curve in curves]
    if x_measure == "cutoff":
        return Performance(x_name, y_name, "none", x_values, y_values, [])
    return Performance(x_name, y_name, "Cutoff", x_values, y_values, prediction_obj.cutoffs)


_CURVE = "performance"  # A group id, by which an added curve counts those before it.


def _draw_coloured(ax: Axes, x: Performance, width: float, with_key: bool) -> None:
    """Colour each step of every run by the cutoff at which it ends."""
    from matplotlib.collections import LineCollection

    points = [np.column_stack(run) for run in zip(x.x_values, x.y_values, strict=True)]
    steps = np.concatenate([np.stack([run[:-1], run[1:]], axis=1) for run in points])
    cutoffs = np.concatenate([run[1:] for run in x.alpha_values])
    shown = np.isfinite(steps).all(axis=(1, 2))
    lines = LineCollection(
        list(steps[shown]), array=cutoffs[shown], cmap="viridis", linewidths=width, capstyle="round"
    )
    ax.add_collection(lines)
    ax.autoscale_view()
    if with_key:
        ax.figure.colorbar(lines, ax=ax, label=x.alpha_name)
        ax.figure.sca(ax)


def _mark_cutoffs(ax: Axes, x: Floats, y: Floats, cutoffs: Floats, marked: list[float]) -> None:
    for cutoff in marked:
        place = np.count_nonzero(cutoffs >= cutoff) - 1
        ax.scatter(x[place], y[place], s=16, color=INK, zorder=3)
        offset = {"xytext": (5, -4), "textcoords": "offset points"}
        ax.annotate(f"{round(cutoff, 2):g}", (x[place], y[place]), va="top", **offset)


@plot.register(Performance)
@unported_arguments(
    *("spread_estimate", "spread_scale", "show_spread_at", "colorize_palette", "downsampling"),
    text_adj="Leave it out: the labels are set beside their points.",
)
def plot_performance(
    x: Performance,
    *,
    avg: str = "none",
    colorize: bool = False,
    colorkey: bool | None = None,
    print_cutoffs_at: Any = (),
    add: bool = False,
    ax: Axes = None,
    **graphics: Any,
) -> None:
    """Draw a curve for each run. `colorize` colours it by the cutoff."""
    par = Graphics("plot", graphics, ["colorize", "colorkey", "print_cutoffs_at", "add"])
    colorize, add = flag("colorize", colorize), flag("add", add)
    wanted = print_cutoffs_at if is_list_like(print_cutoffs_at) else [print_cutoffs_at]
    marked = [number("print_cutoffs_at", cutoff) for cutoff in wanted]
    if avg != "none":
        raise not_ported("Averaging the runs", "Leave avg= out to draw each of them.")
    if not x.x_values:
        raise ValueError(
            f"{x.y_name} is one number, which is in .y_values. "
            'For the ROC curve, plot performance(pred, "tpr", "fpr").'
        )
    if (colorize or marked) and not x.alpha_values:
        raise ValueError("The cutoff is already the x axis. Give performance() two measures.")
    ax = axes(ax, (6.0 if colorize else 5.2, 4.8), add)
    if colorize:
        with_key = flag("colorkey", not add if colorkey is None else colorkey)
        _draw_coloured(ax, x, 1.5 * par.pick("lwd", 0, 1.4), with_key)
    else:
        ink = PALETTE[sum(line.get_gid() == _CURVE for line in ax.lines) % len(PALETTE)]
        for run, (across, up) in enumerate(zip(x.x_values, x.y_values, strict=True)):
            line = par.draw(ax, across, up, run, col=ink, lty="-")
            line.set_gid(_CURVE if run == 0 else None)
    for run_values in zip(x.x_values, x.y_values, x.alpha_values, strict=False):
        _mark_cutoffs(ax, *run_values, marked)
    if not add:
        par.finish(ax, "", x.x_name, x.y_name)
