"""Reading true classes and scores, and counting the points of their ROC curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data.columns.column import DESCRIPTIONS, Column, as_numbers
from pyrandomforest.data.columns.labels import (
    Label,
    as_label,
    match_labels,
    r_labels,
    unknown_labels,
)
from pyrandomforest.data.columns.tables import as_series, has_index, read_vector, table_width
from pyrandomforest.data.columns.text import read_groups
from pyrandomforest.rbase.arithmetic import r_sum


@dataclass(frozen=True, eq=False)
class Curve:
    """The counts of true and false positives at each cutoff, from the highest score down.

    `scores` has shape `(n_distinct,)` and is in decreasing order. `tp` and `fp` have shape
    `(n_distinct + 1,)`: entry `i` counts the positive and the negative rows that have one of the
    `i` highest scores. So both start at 0, and they end at the sizes of the two classes.
    """

    scores: Floats
    tp: Longs
    fp: Longs

    @property
    def n_pos(self) -> int:
        return int(self.tp[-1])

    @property
    def n_neg(self) -> int:
        return int(self.fp[-1])

    @property
    def tn(self) -> Longs:
        return self.n_neg - self.fp

    @property
    def fn(self) -> Longs:
        return self.n_pos - self.tp

    @property
    def n_rows(self) -> int:
        return self.n_pos + self.n_neg

    def area(self) -> float:
        """Return the area under the ROC curve, rounded once. It is NaN if a class is absent."""
        n_pairs = self.n_pos * self.n_neg
        twice_won = int((np.diff(self.fp) * (self.tp[1:] + self.tp[:-1])).sum())
        return twice_won / (2 * n_pairs) if n_pairs else np.nan


def trapezoids(x: Floats, y: Floats) -> Floats:
    """Return the areas, `(n - 1,)`, under a line through n points. Callers sum them as R does."""
    return (y[1:] + y[:-1]) / 2 * np.diff(x)


def r_area(x: Floats, y: Floats) -> float:
    """Return the area under a line through some points, added up as R's `sum` does."""
    return r_sum(trapezoids(x, y))


def count_curve(scores: Floats, positive: Bools) -> Curve:
    """Count the curve of `scores`, in which higher means positive and none is missing.

    Both arrays have shape `(n_rows,)`. The time is that of one sort.
    """
    distinct, ranks = np.unique(scores, return_inverse=True)

    def running_count(rows: Bools) -> Longs:
        counts = np.bincount(ranks[rows], minlength=len(distinct))
        return np.concatenate([[0], np.cumsum(counts[::-1], dtype=np.int64)])

    return Curve(distinct[::-1], running_count(positive), running_count(~positive))


class Scored(NamedTuple):
    """Each row's class and score, `(n_rows,)` with NaN for missing, and the rows' labels if any."""

    classes: Column
    scores: Floats
    labels: pd.Index | None
    name: Label | None = None
    """The name of the scores' column."""


def read_scores(column: Column, what: str) -> Floats:
    """Return a copy of the scores, none of which is infinite."""
    column = as_numbers(column, what, exact=True)
    if column.kind == "ordered":
        values = pd.to_numeric(pd.Series(column.levels), errors="coerce").to_numpy(np.float64)
        if not (np.diff(values) > 0).all():
            warn(f"{what} is ordered categories, so its thresholds count the levels from 1.")
            return column.values.copy()
        column = Column(column.lookup(values))
    if column.kind not in ("number", "logical"):
        raise TypeError(
            f"{what} must be numeric scores, not {DESCRIPTIONS[column.kind]}. Use one class's "
            'column of predict(fit, data, type="prob"), and check the order of the arguments. '
            "R's as.numeric(classes) is classes.cat.codes + 1."
        )
    if count := np.count_nonzero(np.isinf(column.values)):
        raise ValueError(
            f"{what} is infinite in {count:,} rows, and no threshold lies beyond that. "
            "Limit the scores with np.clip."
        )
    return column.values.copy()


def refuse_table(scores: Any, what: str) -> None:
    """Refuse a table of class probabilities, where the column of one class is needed."""
    if (width := table_width(scores)) > 1:
        column = repr(as_label(scores.columns[1])) if hasattr(scores, "columns") else ":, 1"
        raise ValueError(
            f"{what} has {width:,} columns, but a curve needs one score for each row. "
            f'From predict(type="prob"), take the positive class, as in prob[{column}].'
        )


def read_scored(classes: Any, scores: Any, class_name: str, score_name: str) -> Scored:
    """Read true classes and their scores. Two Series are paired by their row labels."""
    refuse_table(scores, score_name)
    series = as_series(classes, class_name)
    labels = series.index if has_index(classes) else None
    values = read_scores(read_vector(scores, score_name, labels), score_name)
    if len(values) != len(series):
        raise ValueError(
            f"{score_name} has {len(values):,} values, but {class_name} has {len(series):,}. "
            "Both must come from the same rows."
        )
    name = as_series(scores, score_name).name
    name = None if name is None else as_label(name)
    if name == 0 and table_width(scores):  # pandas numbers a nameless column.
        name = None
    return Scored(read_groups(read_vector(series, class_name), class_name), values, labels, name)


def named_class(rows: Scored, levels: Sequence[Label]) -> int | None:
    """Return the position of the class whose name the scores' column has, or None."""
    # As text, so that in roc(y == 0, prob[0]) the name 0 is not the class False.
    texts = r_labels(levels)
    if rows.name is None or (name := r_labels([rows.name])[0]) not in texts:
        return None
    place = texts.index(name)
    # Any table may have numbered columns, so a number names a class only for a probability.
    is_probability = not ((rows.scores < 0) | (rows.scores > 1)).any()
    return place if isinstance(levels[place], str) or is_probability else None


def warn_of_stale_name(name: Label, curves: Sequence[Curve], remedy: str) -> None:
    """Warn if scores named after a class do worse than chance for it, as `1 - prob` would.

    That class is the positive one of `curves`.
    """
    if np.mean([curve.area() for curve in curves]) < 0.5:
        warn(
            f"The scores are named {name!r}, so they are taken to rise with that class, and they "
            f"do worse than chance. If they are another class's, as 1 - prob[{name!r}] is, "
            f"{remedy}."
        )


def read_two_levels(given: Any, classes: Column, what: str) -> tuple[Label, Label]:
    """Return the negative and the positive class that an argument names."""
    labels = list(map(as_label, given)) if is_list_like(given) else []
    places = match_labels(labels, classes.levels)
    if unknown := [label for label, place in zip(labels, places, strict=True) if place < 0]:
        raise ValueError(unknown_labels(what, unknown, classes.levels, "classes"))
    if len(places) != 2 or places[0] == places[1]:
        raise ValueError(
            f"{what} must be two of the classes {listing(classes.levels)}: first the negative "
            f"one, then the positive one. It is {given!r:.60}."
        )
    return classes.levels[places[0]], classes.levels[places[1]]
