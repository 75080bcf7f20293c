"""Drawing rows: each tree's bag, and the shuffles that measure importance."""

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest.engine.growers.base import TrainingArrays, by_stratum
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.rbase.generator import State, uniform
from pyrandomforest.rbase.random import Stream


class Bagger:
    """Draws bags, stratum by stratum."""

    def __init__(self, data: TrainingArrays, params: TreeParams, stream: Stream) -> None:
        self._stream = stream
        self._replace = params.replace
        self._bag = np.empty(params.sampsize.sum(), np.int32)
        rows = np.arange(len(data.y), dtype=np.int32)
        if data.weights is not None:
            rows = rows[data.weights > 0]
        pools = [rows]
        if data.strata is not None:
            pools = by_stratum(rows, data.strata, len(params.sampsize))
        parts = np.split(self._bag, np.cumsum(params.sampsize)[:-1])
        self._strata = [
            (pool, None if data.weights is None else _shares(data.weights[pool]), part)
            for pool, part in zip(pools, parts, strict=True)
            if len(part)
        ]

    def draw(self) -> Ints:
        """Return the rows in draw order, `(n_draws,)`. The next bag overwrites them."""
        for pool, shares, part in self._strata:
            if shares is None:
                items = pool if self._replace else pool.copy()
                _draw_evenly(self._stream.state, items, self._replace, part)
            elif self._replace:
                sums = np.cumsum(shares[:-1])
                part[:] = pool[np.searchsorted(sums, self._stream.runif(len(part)), "right")]
            else:
                part[:] = pool[self._draw_distinct(shares.copy(), len(part))]
        return self._bag

    def _draw_distinct(self, shares: Floats, size: int) -> Ints:
        places = np.empty(size, np.int32)
        step = 1 + 10**8 // len(shares)  # Each draw rescales every share, and Ctrl-C has to wait.
        for done in range(0, size, step):
            _take_by_share(self._stream.state, shares, places[done : done + step])
        if np.bincount(places).max() > 1:
            raise ValueError(
                "weights are too uneven for R's way of drawing without replacement, which took "
                "one row twice. Narrow their range, or pass replace=True."
            )
        return places


def _shares(weights: Floats) -> Floats:
    with np.errstate(over="ignore"):
        total = np.cumsum(weights)[-1]
    if np.isinf(total):
        raise ValueError("The sum of weights overflows. Divide them by their largest value.")
    return weights / total


@inlined
def pick(state: State, items: Ints, remaining: int) -> int:
    """Draw one of the first `remaining` items, and move the last of them into its place."""
    place = uint64(int(remaining * uniform(state)))
    item, items[place] = items[place], items[uint64(remaining - 1)]
    return item


@kernel
def _draw_evenly(state: State, items: Ints, replace: bool, drawn: Ints) -> None:
    for i in range(len(drawn)):
        if replace:
            drawn[i] = items[int(len(items) * uniform(state))]
        else:
            drawn[i] = pick(state, items, len(items) - i)


@kernel
def _take_by_share(state: State, shares: Floats, places: Ints) -> None:
    for i in range(len(places)):
        target = uniform(state)
        place, before = 0, 0.0
        while place < len(shares) - 1 and not before <= target < before + shares[place]:
            before += shares[place]
            place += 1
        places[i] = place
        rest, shares[place] = 1 - shares[place], 0
        for other in range(len(shares)):
            shares[other] /= rest


@kernel
def fill_with_permutations(
    state: State, n_used: Longs, n_permutations: int, n_oob: Longs, out: Ints
) -> None:
    """Fill `Grower.permute`'s result. As in R, a column's later shuffles start from its last."""
    start = 0
    for tree in range(len(n_used)):
        size = n_oob[tree]
        for shuffle in range(n_used[tree] * n_permutations):
            order, is_repeat = out[start : start + size], shuffle % n_permutations > 0
            for i in range(size):
                order[i] = out[start - size + i] if is_repeat else i
            for remaining in range(size, 0, -1):
                order[remaining - 1] = pick(state, order, remaining)
            start += size
