"""The variance of a forest's predictions, from its bags (Wager, Hastie and Efron, 2014).

Both estimates are a sum of squares of one weighted sum of the trees' predictions for each training
row, less the part that is due to having only so many trees.
"""

import math
from collections.abc import Iterator

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.kernel import kernel
from pyrandomforest._util.threads import for_each, spans

_TRAINING_ROWS = 128
"""The training rows whose weights are held at once. They then stay in the cache."""

_STEP = 64


@kernel
def _add_product(left: Floats, right: Floats, out: Floats) -> None:
    """Add a matrix product to `out`. Unlike the BLAS, it sums in one order on every machine."""
    for row in range(len(left)):
        own = out[row]
        for inner in range(len(right)):
            factor, other = left[row, inner], right[inner]
            for column in range(len(own)):
                own[column] += factor * other[column]


def _multiply(left: Floats, right: Floats, out: Floats, n_jobs: int) -> Floats:
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    pieces = [slice(piece.start, piece.stop) for piece in spans(0, len(left), _STEP)]
    for_each(lambda rows: _add_product(left[rows], right, out[rows]), pieces, n_jobs)
    return out


class Jackknife:
    """The jackknife after bootstrap, or the infinitesimal one, for bags `(n_trees, n_rows)`.

    For the first, every row must be out of some bag. Its published correction for the number of
    trees holds only for `usual_bags`, which leave out about 1/e of the rows.
    """

    def __init__(
        self, inbag: Ints, infinitesimal: bool, n_new: int, n_jobs: int, usual_bags: bool = True
    ) -> None:
        self._inbag, self._infinitesimal, self._n_jobs = inbag, infinitesimal, n_jobs
        n_trees, n_rows = inbag.shape
        if infinitesimal:
            spread = math.fsum((weights * weights).sum() for weights in self._weights())
            # Without replacement the bags vary less, by the finite population correction.
            self._scale = 1.0 if inbag.max() > 1 else 1 / (1 - inbag.mean()) ** 2
            self._bias = self._scale * spread / n_trees
        elif usual_bags:
            self._scale = (n_rows - 1) / n_rows
            self._bias = (math.e - 1) * n_rows / n_trees**2
        else:
            # A mean of k of the trees strays from that of all by (1/k - 1/n_trees) variances.
            strays = math.fsum(1 / np.count_nonzero(inbag == 0, axis=0) - 1 / n_trees)
            self._scale = (n_rows - 1) / n_rows
            self._bias = self._scale * strays / (n_trees - 1)
        # For many new rows, it is cheaper to sum over the training rows once and for all.
        self._gram: Floats | None = None
        if n_new * n_rows > n_trees * (n_new + n_rows):
            self._gram = np.zeros((n_trees, n_trees))
            for weights in self._weights():
                _multiply(weights, weights.T, self._gram, n_jobs)

    def _weights(self) -> Iterator[Floats]:
        """Yield the weights of the trees for a few training rows at a time, `(n_trees, n_rows)`."""
        for first in range(0, self._inbag.shape[1], _TRAINING_ROWS):
            counts = self._inbag[:, first : first + _TRAINING_ROWS]
            if self._infinitesimal:
                yield (counts - counts.mean(axis=0)) / len(counts)
            else:
                yield (counts == 0) / (counts == 0).sum(axis=0)

    def variances(self, predictions: Floats) -> Floats:
        """Return the variance, which may be negative, of the means of `(n_rows, n_trees)`."""
        centred = np.ascontiguousarray(predictions)
        centred = centred - centred.mean(axis=1, keepdims=True)
        if self._gram is not None:
            product = _multiply(centred, self._gram, np.zeros(centred.shape), self._n_jobs)
            squares = (product * centred).sum(axis=1)
        else:
            squares = np.zeros(len(centred))
            for weights in self._weights():
                sums = np.zeros((len(centred), weights.shape[1]))
                squares += np.square(_multiply(centred, weights, sums, self._n_jobs)).sum(axis=1)
        return self._scale * squares - self._bias * (centred * centred).sum(axis=1)
