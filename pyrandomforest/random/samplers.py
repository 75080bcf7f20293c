"""The five methods among which R's `sample` chooses. Each fills `drawn` with positions."""

import numpy as np

from pyrandomforest.arrays import Floats, Longs
from pyrandomforest.kernel import inlined, kernel, routine
from pyrandomforest.random.twister import State, uniform


@routine
def _index_below(state: State, n: int, rounding: bool) -> int:
    if rounding:
        u = uniform(state)
        if n >= 2**31:
            u = (int(2**25 * u) + uniform(state)) / 2**25
        return int(n * u)
    mask = n - 1
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    while True:
        index = 0
        for _ in range(1 + (mask >= 2**16 - 1) + (mask >= 2**32 - 1) + (mask >= 2**48 - 1)):
            index = (index << 16 | int(65536 * uniform(state))) & mask
        if index < n:
            return index


@kernel
def with_replacement(state: State, n: int, rounding: bool, drawn: Longs) -> None:
    for i in range(len(drawn)):
        drawn[i] = _index_below(state, n, rounding)


@kernel
def without_replacement(state: State, items: Longs, rounding: bool, drawn: Longs) -> None:
    for i in range(len(drawn)):
        remaining = len(items) - i
        place = _index_below(state, remaining, rounding)
        drawn[i] = items[place]
        items[place] = items[remaining - 1]


def discarding_repeats(state: State, n: int, rounding: bool, drawn: Longs) -> None:
    """Sample without replacement from more items than are worth listing."""
    seen: dict[int, None] = {}
    while len(seen) < len(drawn):
        more = drawn[len(seen) :]
        with_replacement(state, n, rounding, more)
        seen.update(dict.fromkeys(more.tolist()))
    drawn[:] = list(seen)


def by_running_sum(state: State, shares: Floats, replace: bool, drawn: Longs) -> None:
    """Take the first item, likeliest first, at which the shares add up to a draw."""
    items = np.arange(len(shares), dtype=np.int64)
    _heapsort(shares, items)
    if replace:
        _search_sums(state, np.cumsum(shares)[:-1], drawn)
        drawn[:] = items[drawn]
        return
    mass = 1.0
    step = 1 + 10**8 // len(shares)  # Each draw walks the list, and Ctrl-C waits for a kernel.
    for done in range(0, len(drawn), step):
        left = len(shares) - done
        mass = _take_out(state, shares[:left], items[:left], mass, drawn[done : done + step])


@kernel
def _search_sums(state: State, sums: Floats, drawn: Longs) -> None:
    for i in range(len(drawn)):
        drawn[i] = np.searchsorted(sums, uniform(state))


@kernel
def _take_out(state: State, shares: Floats, items: Longs, mass: float, drawn: Longs) -> float:
    for i in range(len(drawn)):
        last = len(shares) - i - 1
        target = mass * uniform(state)
        place, reached = 0, shares[0]
        while place < last and reached < target:
            place += 1
            reached += shares[place]
        drawn[i] = items[place]
        mass -= shares[place]
        for later in range(place, last):
            shares[later], items[later] = shares[later + 1], items[later + 1]
    return mass


@kernel
def _heapsort(shares: Floats, items: Longs) -> None:
    """Put the largest share first. Only this sort leaves equal shares in R's order."""
    for place in range(len(shares) // 2 - 1, -1, -1):
        _sink(shares, items, place, len(shares))
    for end in range(len(shares) - 1, 0, -1):
        _exchange(shares, items, 0, end)
        _sink(shares, items, 0, end)


@routine
def _sink(shares: Floats, items: Longs, place: int, end: int) -> None:
    while 2 * place + 1 < end:
        child = 2 * place + 1
        child += child + 1 < end and shares[child] > shares[child + 1]
        if shares[place] <= shares[child]:
            return
        _exchange(shares, items, place, child)
        place = child


@inlined
def _exchange(shares: Floats, items: Longs, a: int, b: int) -> None:
    shares[a], shares[b] = shares[b], shares[a]
    items[a], items[b] = items[b], items[a]


def by_alias(state: State, shares: Floats, rounding: bool, drawn: Longs) -> None:
    """Walker's method: draw any item, then keep it or take its alias."""
    keep = shares * len(shares)
    small = np.flatnonzero(keep < 1)
    listed = np.concatenate([small, np.flatnonzero(keep >= 1)[::-1]])
    alias = np.arange(len(shares), dtype=np.int64)
    if 0 < len(small) < len(shares):
        _pair_up(keep, listed, len(small), alias)
    _draw_aliased(state, keep, alias, rounding, drawn)


@kernel
def _pair_up(keep: Floats, listed: Longs, large: int, alias: Longs) -> None:
    for item in listed[:-1]:
        donor = alias[item] = listed[large]
        keep[donor] += keep[item] - 1
        large += keep[donor] < 1
        if large == len(listed):
            return


@kernel
def _draw_aliased(state: State, keep: Floats, alias: Longs, rounding: bool, drawn: Longs) -> None:
    for i in range(len(drawn)):
        if rounding:
            spot = len(keep) * uniform(state)
            item = int(spot)
            kept = spot < keep[item] + item
        else:
            item = _index_below(state, len(keep), rounding)
            kept = uniform(state) < keep[item]
        drawn[i] = item if kept else alias[item]
