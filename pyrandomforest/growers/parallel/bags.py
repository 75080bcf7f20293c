"""Drawing each tree's bag, as a count for every row."""

import numpy as np

from pyrandomforest.arrays import Floats, Ints, Words
from pyrandomforest.growers.parallel.chance import below, uniform
from pyrandomforest.growers.plan import Plan
from pyrandomforest.kernel import inlined, kernel


class Sampler:
    """Draws bags as a plan asks."""

    def __init__(self, plan: Plan) -> None:
        self._rows = len(plan.y)
        self._replace = bool(plan.replace)
        self._sizes = plan.sampsize.tolist()
        self._members: list[np.ndarray] | None = None
        self._weights: list[Floats] | None = None
        if plan.strata is not None:
            ends = np.cumsum(np.bincount(plan.strata, minlength=len(self._sizes)))
            self._members = np.split(np.argsort(plan.strata, kind="stable"), ends[:-1])
        if plan.weights is not None:
            strata = self._members or [np.arange(self._rows)]
            self._weights = [_summable(plan.weights[members]) for members in strata]

    def draw(self, streams: Words) -> Ints:
        """Return how often each stream's bag draws each row."""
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
    """Draw from a heap of sums, whose second half holds the rows' weights.

    A drawn row's ancestors are added up afresh. Subtracting a huge weight would lose the rest.
    """
    rows = len(weights)
    for tree in range(len(streams)):
        for place in range(2 * rows - 1, 0, -1):
            leaf = place >= rows
            sums[place] = weights[place - rows] if leaf else sums[2 * place] + sums[2 * place + 1]
        for _ in range(size):
            place = _find_leaf(sums, uniform(streams[tree]) * sums[1])
            counts[tree, place - rows] += 1
            if not replace:
                sums[place] = 0.0
                while place > 1:
                    place //= 2
                    sums[place] = sums[2 * place] + sums[2 * place + 1]


@inlined
def _find_leaf(sums: Floats, target: float) -> int:
    """Return the leaf whose stretch of the total holds the target. Its weight is never 0."""
    place = 1
    while 2 * place < len(sums):
        left = sums[2 * place]
        goes_right = (target >= left) & (sums[2 * place + 1] > 0)
        target -= left * goes_right
        place = 2 * place + goes_right
    return place
