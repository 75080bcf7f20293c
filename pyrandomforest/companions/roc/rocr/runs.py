"""`prediction`: the counts at every cutoff, for one run of a classifier or several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import listing
from pyrandomforest.companions.roc.curve import Curve, count_curve
from pyrandomforest.companions.roc.inputs import (
    Scored,
    named_class,
    read_scored,
    read_two_levels,
    refuse_table,
    warn_of_stale_name,
)
from pyrandomforest.data import Label, as_frame
from pyrandomforest.data.columns.collation import text_order
from pyrandomforest.data.columns.column import Column, as_categorical, recode


@record
class Prediction(RList):
    """ROCR's slots. Each is a list with an entry for each run, and cutoffs fall from infinity.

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
        return [cutoffs_of(curve) for curve in self._curves]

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
        return (
            f"A prediction instance\n  with {len(sizes)} cross validation runs ({lengths} lengths)"
        )


def cutoffs_of(curve: Curve) -> Floats:
    """Return the lowest score that each point of the curve calls positive."""
    return np.concatenate([[np.inf], curve.scores])


def _runs(values: Any, what: str) -> list[Any]:
    """Return the vectors in a list, a dict or a table, or the one vector that was given."""
    if isinstance(values, Mapping):
        return list(values.values())
    if isinstance(values, list | tuple) and values and all(map(is_list_like, values)):
        return list(values)
    shape: Any = getattr(values, "shape", ())
    if len(shape) != 2 or shape[1] == 1:
        return [values]
    columns = [column for _, column in as_frame(values, what).items()]
    return columns if isinstance(values, pd.DataFrame) else [column.array for column in columns]


def _default_ordering(classes: Column) -> list[Label]:
    """Only ordered categories keep their own order. All others are sorted, as in R."""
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
