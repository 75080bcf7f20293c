"""Drawing rows: each tree's bag, which is a list with repeats, and the shuffles for importance."""

from typing import NamedTuple

import numpy as np
from numba import uint32

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import kernel, routine
from pyrandomforest.engine.growers.base import TrainingArrays, by_stratum
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.engine.growers.ranger_stream.generator import (
    below,
    copy_generator,
    running_shares,
    seed_generator,
    shuffle,
    weighted,
)
from pyrandomforest.trees.format import Trees


class Sampling(NamedTuple):
    """How the bags are drawn."""

    rows: Ints
    """The rows of one stratum after another, in the order in which the strata first appear."""
    n_rows: Longs
    """This and `n_draws` are `(n_strata,)`."""
    n_draws: Longs
    replace: bool
    shares: Floats
    """The running shares of the rows' weights, or empty."""
    is_given: bool
    """Whether the user gave the bags, which are then only shuffled."""
    cuts_shuffles: bool
    """Whether the bag is the start of a shuffle, whose rest gives the other rows their order."""


class Bags(NamedTuple):
    """The bags of a batch of trees. Each array has a row for each tree."""

    states: Words
    """The trees' generators."""
    counts: Ints
    sizes: Longs
    lists: Ints
    """The draws, and then room for the rows that are out of bag."""


def by_first_appearance(codes: np.ndarray) -> Longs:
    """Return the distinct codes in the order in which they first appear."""
    distinct, firsts = np.unique(codes, return_index=True)
    return distinct[np.argsort(firsts)].astype(np.int64)


def read_sampling(data: TrainingArrays, params: TreeParams) -> Sampling:
    pools, n_draws = [np.arange(len(data.y))], np.array(params.sampsize)
    if data.strata is not None:
        order = by_first_appearance(data.strata)
        strata = by_stratum(pools[0], data.strata, len(n_draws))
        pools, n_draws = [strata[each] for each in order], n_draws[order]
    is_even = data.weights is None or np.ptp(data.weights) == 0  # ranger drops equal weights.
    return Sampling(
        rows=np.concatenate(pools, dtype=np.int32),
        n_rows=np.fromiter(map(len, pools), np.int64),
        n_draws=n_draws,
        replace=bool(params.replace),
        shares=running_shares(np.empty(0) if is_even else np.asarray(data.weights)),
        is_given=data.inbag is not None,
        cuts_shuffles=bool(is_even and not params.replace),
    )


@kernel
def draw_bags(how: Sampling, seeds: Longs, bags: Bags, spare: Words, pool: Ints) -> None:
    """Seed the trees, and draw their bags. Any counts not given must be 0.

    `spare` is room for a generator, and `pool` for the rows.
    """
    for tree in range(len(bags.states)):
        state, counts, drawn = bags.states[tree], bags.counts[tree], bags.lists[tree]
        seed_generator(state, seeds[tree])
        if how.is_given:
            bags.sizes[tree] = _list_given(state, counts, drawn)
        elif how.cuts_shuffles:
            bags.sizes[tree] = _cut_shuffles(how, state, spare, pool, counts, drawn)
        else:
            bags.sizes[tree] = _draw_singly(how, state, counts, drawn)


@routine
def _list_given(state: Words, counts: Ints, drawn: Ints) -> int:
    size = 0
    for row in range(len(counts)):
        for _ in range(counts[row]):
            drawn[size], size = row, size + 1
    shuffle(state, drawn[:size])
    return size


@routine
def _draw_singly(how: Sampling, state: Words, counts: Ints, drawn: Ints) -> int:
    size = stop = start = 0
    for stratum in range(len(how.n_rows)):
        stop += how.n_draws[stratum]
        while size < stop:
            if len(how.shares):
                place = weighted(state, how.shares)
            else:
                place = below(state, how.n_rows[stratum])
            row = uint32(how.rows[start + place])
            if how.replace or not counts[row]:
                drawn[size], size = row, size + 1
                counts[row] += 1
        start += how.n_rows[stratum]
    return size


@routine
def _cut_shuffles(
    how: Sampling, state: Words, spare: Words, pool: Ints, counts: Ints, drawn: Ints
) -> int:
    """Take the start of each stratum's shuffle. None of them moves the tree's generator on."""
    size = start = others = 0
    for stratum in range(len(how.n_rows)):
        others += how.n_draws[stratum]
    for stratum in range(len(how.n_rows)):
        own = pool[: how.n_rows[stratum]]
        for place in range(len(own)):
            own[place] = how.rows[start + place]
        shuffle(copy_generator(state, spare), own)
        for place in range(len(own)):
            if place < how.n_draws[stratum]:
                drawn[size], counts[own[place]], size = own[place], 1, size + 1
            else:
                drawn[others], others = own[place], others + 1
        start += len(own)
    return size


@kernel
def fill_with_permutations(
    how: Sampling, bags: Bags, trees: Trees, is_used: Bools, work: Ints, out: Ints
) -> None:
    """Fill `Grower.permute`'s result. A shuffle starts from the last, and column 0 always has one.

    `is_used`, `(n_columns + 1,)`, and `work`, `(2, n_rows)`, are scratch space.
    """
    places, lenders, start = work[0], work[1], 0
    for tree in range(len(bags.states)):
        rows, n_oob = bags.lists[tree, bags.sizes[tree] :], 0
        for row in range(len(places)):
            if not how.cuts_shuffles:
                rows[n_oob] = row
            places[row], n_oob = n_oob, n_oob + (bags.counts[tree, row] == 0)
        for i in range(n_oob):
            lenders[i] = rows[i] = places[uint32(rows[i])]
        for column in range(len(is_used)):
            is_used[column] = False
        for node in range(trees.starts[tree], trees.starts[tree + 1]):
            is_used[trees.nodes[node]["column"]] = True  # A leaf marks the spare last place.
        for column in range(len(is_used) - 1):
            if is_used[column] or column == 0:
                shuffle(bags.states[tree], lenders[:n_oob])
            for i in range(n_oob * is_used[column]):
                out[start + uint32(rows[i])] = lenders[i]
            start += n_oob * is_used[column]
