"""The counts that every ROC or precision-recall curve is made from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Curve:
    """How many rows are called positive as the cutoff falls past each distinct score.

    `scores` has shape `(n_distinct,)` and is in decreasing order. `tp` and `fp` have shape
    `(n_distinct + 1,)`: entry `i` counts the positive and the negative rows that have one of the
    `i` highest scores. So both start at 0, and they end at the sizes of the two classes.
    """

    scores: NDArray[np.float64]
    tp: NDArray[np.int64]
    fp: NDArray[np.int64]

    @property
    def n_pos(self) -> int:
        return int(self.tp[-1])

    @property
    def n_neg(self) -> int:
        return int(self.fp[-1])

    @property
    def tn(self) -> NDArray[np.int64]:
        return self.n_neg - self.fp

    @property
    def fn(self) -> NDArray[np.int64]:
        return self.n_pos - self.tp

    def area(self) -> float:
        """Return the area under the ROC curve, rounded once. It is NaN if a class is absent."""
        n_pairs = self.n_pos * self.n_neg
        twice_won = int((np.diff(self.fp) * (self.tp[1:] + self.tp[:-1])).sum())
        return twice_won / (2 * n_pairs) if n_pairs else np.nan


def count_curve(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> Curve:
    """Count the curve of `scores`, in which higher means positive and none is missing.

    Both arrays have shape `(n_rows,)`. The time is that of one sort.
    """
    distinct, ranks = np.unique(scores, return_inverse=True)

    def running_count(rows: NDArray[np.bool_]) -> NDArray[np.int64]:
        counts = np.bincount(ranks[rows], minlength=len(distinct))
        return np.concatenate([[0], np.cumsum(counts[::-1], dtype=np.int64)])

    return Curve(distinct[::-1], running_count(positive), running_count(~positive))
