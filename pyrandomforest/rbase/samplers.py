"""The five methods among which R's `sample` chooses. Each fills `drawn` with positions."""

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.intrinsics import bisect_left
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.rbase.generator import State, uniform

_TAKEN = -1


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
    sums, mass = _sum_tree(shares), 1.0
    step = 1 + 10**8 // len(shares)  # A draw may walk the list, and Ctrl-C waits for a kernel.
    for done in range(0, len(drawn), step):
        mass = _take_out(state, sums, items, mass, drawn[done : done + step])


def _sum_tree(shares: Floats) -> Floats:
    """Return a binary tree whose second half is the shares. Node i sums nodes 2i and 2i + 1."""
    levels = [np.pad(shares, (0, (1 << (len(shares) - 1).bit_length()) - len(shares)))]
    while len(levels[-1]) > 1:
        levels.append(levels[-1][::2] + levels[-1][1::2])
    return np.concatenate([[0.0], *reversed(levels)])


@kernel
def _search_sums(state: State, sums: Floats, drawn: Longs) -> None:
    for i in range(len(drawn)):
        drawn[i] = bisect_left(sums, uniform(state))


@kernel
def _take_out(state: State, sums: Floats, items: Longs, mass: float, drawn: Longs) -> float:
    """Draw items, marking each as taken and setting its share to 0. Return the mass left."""
    leaves = len(sums) // 2
    for i in range(len(drawn)):
        place = _first_to_reach(sums, items, mass * uniform(state))
        drawn[i], items[place] = items[place], _TAKEN
        node = leaves + place
        mass -= sums[node]
        sums[node] = 0.0
        while node > 1:
            node //= 2
            sums[node] = sums[2 * node] + sums[2 * node + 1]
    return mass


@routine
def _first_to_reach(sums: Floats, items: Longs, target: float) -> int:
    """Return the place at which R's running sum reaches the target, or else the last place.

    The tree adds in another order than R, so it decides only where rounding cannot matter.
    """
    leaves, node, before = len(sums) // 2, 1, 0.0
    while node < leaves:
        node *= 2
        if before + sums[node] < target:
            before += sums[node]
            node += 1
    rounding = (len(items) + 128) * 2.0**-52
    if before * (1 + rounding) < target < (before + sums[node]) * (1 - rounding):
        return node - leaves
    last, reached = 0, 0.0
    for place in range(len(items)):
        if items[place] != _TAKEN:
            last, reached = place, reached + sums[leaves + place]
            if reached >= target:
                break
    return last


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
