"""Drawing each tree's bag, as a count for every row."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Words
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.rng import below, uniform
from pyrandomforest.engine.growers.params import TreeParams


class Sampler:
    """Draws bags by stratum and weight, with or without replacement."""

    def __init__(self, data: TrainingArrays, params: TreeParams) -> None:
        self._rows = len(data.y)
        self._replace = bool(params.replace)
        self._sizes = params.sampsize.tolist()
        self._members: list[np.ndarray] | None = None
        self._weights: list[Floats] | None = None
        if data.strata is not None:
            ends = np.cumsum(np.bincount(data.strata, minlength=len(self._sizes)))
            self._members = np.split(np.argsort(data.strata, kind="stable"), ends[:-1])
        if data.weights is not None:
            strata = self._members or [np.arange(self._rows)]
            self._weights = [_summable(data.weights[members]) for members in strata]

    def draw(self, streams: Words) -> Ints:
        """Return how often each stream's bag draws each row, `(n_trees, n_rows)`."""
        if self._members is None:
            return self._draw_stratum(streams, 0, self._rows)
        inbag = np.empty((len(streams), self._rows), np.int32)
        for stratum, members in enumerate(self._members):
            inbag[:, members] = self._draw_stratum(streams, stratum, len(members))
        return inbag

    def _draw_stratum(self, streams: Words, stratum: int, rows: int) -> Ints:
        counts = np.zeros((len(streams), rows), np.int32)
        size = self._sizes[stratum]
        if self._weights is None:
            _draw_evenly(streams, size, self._replace, counts)
        elif size:
            sums = np.empty(2 * rows)
            _draw_weighted(streams, size, self._replace, self._weights[stratum], sums, counts)
        return counts


def _summable(weights: Floats) -> Floats:
    """Scale weights so that their sum cannot overflow, keeping the positive ones positive."""
    tiny = np.finfo(np.float64).tiny
    return np.where(weights > 0, np.maximum(weights / weights.max(initial=tiny), tiny), 0.0)


@kernel
def _draw_evenly(streams: Words, size: int, replace: bool, counts: Ints) -> None:
    rows = counts.shape[1]
    for tree in range(len(streams)):
        stream = streams[tree]
        if replace:
            for _ in range(size):
                counts[tree, below(stream, rows)] += 1
        else:
            for newest in range(rows - size, rows):  # Floyd's algorithm.
                row = below(stream, newest + 1)
                counts[tree, newest if counts[tree, row] else row] = 1


@kernel
def _draw_weighted(
    streams: Words, size: int, replace: bool, weights: Floats, sums: Floats, counts: Ints
) -> None:
    """Draw rows from a binary tree of sums, `(2 * n_rows,)`, whose leaves are the weights.

    Removing a row recomputes the sums above it, as subtracting a huge weight would lose the rest.
    """
    rows = len(weights)
    for tree in range(len(streams)):
        for place in range(2 * rows - 1, 0, -1):
            leaf = place >= rows
            sums[place] = weights[place - rows] if leaf else sums[2 * place] + sums[2 * place + 1]
        for _ in range(size):
            row = find_weighted(sums, uniform(streams[tree]) * sums[1])
            counts[tree, row] += 1
            if not replace:
                set_weight(sums, row, 0.0)


@inlined
def set_weight(sums: Floats, item: int, weight: float) -> None:
    """Change an item's weight in a heap of sums."""
    place = len(sums) // 2 + item
    sums[place] = weight
    while place > 1:
        place //= 2
        sums[place] = sums[2 * place] + sums[2 * place + 1]


@inlined
def find_weighted(sums: Floats, target: float) -> int:
    """Return the leaf at which the cumulative weight passes the target. Its weight is never 0."""
    place = 1
    while 2 * place < len(sums):
        left = sums[2 * place]
        goes_right = (target >= left) & (sums[2 * place + 1] > 0)
        target -= left * goes_right
        place = 2 * place + goes_right
    return place - len(sums) // 2
