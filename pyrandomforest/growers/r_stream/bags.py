"""Drawing rows: each tree's bag, and the shuffles that measure importance."""

import numpy as np
from numba import uint64

from pyrandomforest.arrays import Floats, Ints
from pyrandomforest.growers.plan import Plan
from pyrandomforest.kernel import inlined, kernel
from pyrandomforest.random.generator import Stream
from pyrandomforest.random.twister import State, uniform


class Bagger:
    """Draws bags, stratum by stratum."""

    def __init__(self, plan: Plan, stream: Stream) -> None:
        self._stream = stream
        self._replace = plan.replace
        self._bag = np.empty(plan.sampsize.sum(), np.int32)
        rows = np.arange(len(plan.y), dtype=np.int32)
        if plan.weights is not None:
            rows = rows[plan.weights > 0]
        pools = [rows]
        if plan.strata is not None:
            strata = plan.strata[rows]
            ends = np.cumsum(np.bincount(strata, minlength=len(plan.sampsize)))
            pools = np.split(rows[np.argsort(strata, kind="stable")], ends[:-1])
        parts = np.split(self._bag, np.cumsum(plan.sampsize)[:-1])
        self._strata = [
            (pool, None if plan.weights is None else _shares(plan.weights[pool]), part)
            for pool, part in zip(pools, parts, strict=True)
            if len(part)
        ]

    def draw(self) -> Ints:
        """Return the rows in draw order. The next bag overwrites them."""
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
    """Take one of the first items, and move the last of them into its place."""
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
def shuffle(state: State, orders: Ints) -> None:
    """Fill columns by repeats by rows. A column's later shuffles start from the one before."""
    for column in range(orders.shape[0]):
        for repeat in range(orders.shape[1]):
            order = orders[column, repeat]
            for i in range(len(order)):
                order[i] = orders[column, repeat - 1, i] if repeat else i
            for remaining in range(len(order), 0, -1):
                order[remaining - 1] = pick(state, order, remaining)
