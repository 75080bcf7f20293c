"""Drawing rows: each tree's bag, and the shuffles that measure importance."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.references import by_reference, piece
from pyrandomforest.engine.growers.base import TrainingArrays, by_stratum
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.r_stream.tree_builder import TreeBuilder
from pyrandomforest.rbase.generator import State, uniform
from pyrandomforest.rbase.random import Stream


class Strata(NamedTuple):
    """The rows that are drawn evenly. There are none if they have weights."""

    rows: Ints
    """The rows of one stratum after another."""
    n_rows: Longs
    """This and `n_draws` are `(n_strata,)`."""
    n_draws: Longs
    replace: bool
    spare: Ints
    drawn: Ints


class Bagger:
    """Draws bags, stratum by stratum."""

    def __init__(self, data: TrainingArrays, params: TreeParams, stream: Stream) -> None:
        self._stream = stream
        self._replace = params.replace
        self.drawn = np.empty(params.sampsize.sum(), np.int32)
        """The last bag's rows in draw order, `(n_draws,)`."""
        rows = np.arange(len(data.y), dtype=np.int32)
        if data.weights is not None:
            rows = rows[data.weights > 0]
        pools = by_stratum(rows, data.strata, len(params.sampsize))
        self._weighted: list[tuple[Ints, Floats, Ints]] = []
        if data.weights is not None:
            parts = np.split(self.drawn, np.cumsum(params.sampsize)[:-1])
            strata, pools = zip(pools, parts, strict=True), []
            self._weighted = [
                (p, _shares(data.weights[p]), part) for p, part in strata if len(part)
            ]
        rows, n_rows = np.concatenate([rows[:0], *pools]), np.fromiter(map(len, pools), np.int64)
        own = np.array(params.sampsize), bool(params.replace), np.empty_like(rows), self.drawn
        self.pools: Strata = by_reference(Strata(rows, n_rows, *own))

    def draw_by_weight(self) -> None:
        """Draw a bag if the rows have weights. Otherwise `draw_evenly` does."""
        for pool, shares, part in self._weighted:
            if self._replace:
                sums = np.cumsum(shares[:-1])
                part[:] = pool[np.searchsorted(sums, self._stream.runif(len(part)), "right")]
            else:
                part[:] = pool[self._draw_distinct(shares.copy(), len(part))]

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


@inlined
def draw_evenly(state: State, pools: Strata) -> None:
    """Fill `pools.drawn`, unless the rows have weights."""
    first = done = 0
    for stratum in range(len(pools.n_rows)):
        size, n_draws = pools.n_rows[stratum], pools.n_draws[stratum]
        for i in range(0 if pools.replace else size):
            pools.spare[i] = pools.rows[uint64(first + i)]
        for i in range(n_draws):
            if pools.replace:
                row = pools.rows[uint64(first + int(size * uniform(state)))]
            else:
                row = pick(state, pools.spare, size - i)
            pools.drawn[uint64(done + i)] = row
        first, done = first + size, done + n_draws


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


@piece
def shuffle_rows(
    state: State,
    tree: TreeBuilder,
    n_permutations: int,
    is_used: Bools,
    n_written: Longs,
    inbag: Ints,
    out: Ints,
    first: int,
    place: int,
) -> None:
    """Add the builder's tree's part of `Grower.permute`'s result to the one row of `out`.

    As in R, a column's later shuffles start from its last. `is_used` is scratch space, and
    `n_written`, `(1,)`, is kept from one tree of a batch to the next.
    """
    for column in range(len(is_used)):
        is_used[column] = False
    for node in range(tree.starts[1]):
        is_used[tree.nodes[node]["column"]] = True  # A leaf marks the spare last place.
    start, size = n_written[0] if place else 0, 0
    for row in range(inbag.shape[1]):
        size += inbag[place, row] == 0
    for column in range(len(is_used) - 1):
        for repeat in range(n_permutations * is_used[column]):
            order = out[0, start : start + size]
            for i in range(size):
                order[i] = out[0, start - size + i] if repeat else i
            for remaining in range(size, 0, -1):
                order[remaining - 1] = pick(state, order, remaining)
            start += size
    n_written[0] = start
