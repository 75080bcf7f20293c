"""Random draws: of each tree's bag, each node's candidate columns, and permutations.

Each stream is a hash of the seed, a tree's number and what the stream is for. The generator is
SplitMix64. Only whole numbers and exact products are involved, so every machine draws alike.
"""

import numpy as np
from numba import int64, uint32, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.intrinsics import leading_zeros
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest.engine.growers.base import TrainingArrays, by_stratum
from pyrandomforest.engine.growers.params import MAX_DRAWS, TreeParams

BAG, SPLITS, PERMUTATIONS, SYNTHETIC_ROWS = range(4)

_DRAWS_AT_ONCE = 64
_STEP = 0x9E3779B97F4A7C15
_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def streams(seed: np.uint64, purpose: int, numbers: range) -> Words:
    """Return the first state of each of these trees' streams, `(n_trees, 1)`."""
    states = np.empty((len(numbers), 1), np.uint64)
    _fill_with_states(seed, purpose, numbers.start, states)
    return states


@kernel
def _fill_with_states(seed: np.uint64, purpose: int, first: int, out: Words) -> None:
    # The number of rounds is fixed: each `random_state` must keep its forest.
    seed = _mix(_mix(_mix(_mix(seed) + uint64(purpose))))
    for tree in range(len(out)):
        out[tree, 0] = _mix(seed + uint64(_STEP) * uint64(first + tree))


@inlined
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ word >> uint64(30)) * uint64(_MIXERS[0])
    word = (word ^ word >> uint64(27)) * uint64(_MIXERS[1])
    return word ^ word >> uint64(31)


@inlined
def random_bits(stream: Words) -> np.uint64:
    """Draw 64 bits."""
    stream[0] = word = stream[0] + uint64(_STEP)
    return _mix(word)


@inlined
def uniform(stream: Words) -> float:
    """Draw from [0, 1)."""
    return float(int64(random_bits(stream) >> uint64(11))) * 2.0**-53


@inlined
def below(stream: Words, count: int) -> int:
    """Draw from 0 to `count` - 1."""
    return int(uniform(stream) * count)


@kernel
def fill_with_permutations(states: Words, counts: Longs, sizes: Longs, out: Ints) -> None:
    """Write `counts[tree]` permutations of `sizes[tree]` positions for each tree, end to end."""
    start = 0
    for tree in range(len(states)):
        stream = states[tree]
        for _ in range(counts[tree]):
            order = out[start : start + sizes[tree]]
            for position in range(len(order)):
                other = uint64(below(stream, position + 1))
                order[position] = order[other]
                order[other] = position
            start += len(order)


@kernel
def fill_with_draws(stream: Words, out: Ints) -> None:
    """Fill `out`, `(n_columns, n_rows)`, with row numbers drawn with replacement."""
    for row in range(len(out)):
        for position in range(out.shape[1]):
            out[row, position] = below(stream, out.shape[1])


class Sampler:
    """Draws bags by stratum and weight, with or without replacement."""

    def __init__(self, data: TrainingArrays, params: TreeParams) -> None:
        self._rows = len(data.y)
        self._replace = bool(params.replace)
        self._sizes = params.sampsize.tolist()
        self._members = by_stratum(np.arange(self._rows), data.strata, len(self._sizes))
        self._heaps: list[Floats] | None = None
        if data.weights is not None:
            self._heaps = [_heap_of(_summable(data.weights[rows])) for rows in self._members]

    def draw(self, streams: Words) -> Ints:
        """Return how often each stream's bag draws each row, `(n_trees, n_rows)`."""
        if len(self._members) == 1:
            return self._draw_stratum(streams, 0, self._rows)
        inbag = np.empty((len(streams), self._rows), np.int32)
        for stratum, members in enumerate(self._members):
            inbag[:, members] = self._draw_stratum(streams, stratum, len(members))
        return inbag

    def _draw_stratum(self, streams: Words, stratum: int, rows: int) -> Ints:
        counts = np.zeros((len(streams), rows), np.int32)
        size = self._sizes[stratum]
        if self._heaps is None:
            _draw_evenly(streams, size, self._replace, counts)
        elif self._replace:
            work = np.empty(_DRAWS_AT_ONCE, np.int64), np.empty(_DRAWS_AT_ONCE)
            _draw_weighted(streams, size, self._heaps[stratum], *work, counts)
        else:
            for stream, own in zip(streams, counts, strict=True):
                _draw_distinct(stream, size, self._heaps[stratum].copy(), own)
        return counts


class TwoStageSampler:
    """Draws whole clusters evenly. With weights or strata, it then draws rows from within them.

    Without clusters, each row is one.
    """

    def __init__(self, data: TrainingArrays, params: TreeParams) -> None:
        self._data, self._params, n_rows = data, params, len(data.y)
        self._weights = np.ones(n_rows) if data.weights is None else _summable(data.weights)
        clusters = np.arange(n_rows) if data.clusters is None else data.clusters
        has_weight = np.bincount(clusters, self._weights) > 0
        # A cluster with no weight takes the last place, which is never drawn.
        self._n_clusters = int(has_weight.sum())
        self._places = np.where(has_weight, has_weight.cumsum() - 1, self._n_clusters)[clusters]
        self._replace, share = params.replace, params.sampsize.sum() / n_rows
        if params.drawable_share < 1:
            self._replace, share = False, params.drawable_share
        elif data.strata is not None:
            share = 1 if params.replace else 0.632
        self._size = max(1, round(share * self._n_clusters))
        if not self._replace and share < 1:
            self._size = max(1, min(self._size, self._n_clusters - 1))

    def draw(self, streams: Words) -> Ints:
        """Return how often each stream's bag draws each row, `(n_trees, n_rows)`."""
        drawn = np.zeros((len(streams), self._n_clusters), np.int32)
        _draw_evenly(streams, self._size, bool(self._replace), drawn)
        inbag = np.pad(drawn, ((0, 0), (0, 1))).take(self._places, axis=1)
        if self._data.weights is not None or self._data.strata is not None:
            for tree, counts in enumerate(inbag):
                counts[:] = self._draw_rows(streams[tree : tree + 1], counts * self._weights)
        return inbag

    def _draw_rows(self, stream: Words, weights: Floats) -> Ints:
        data, params = self._data, self._params
        strata = np.zeros(len(weights), np.int32) if data.strata is None else data.strata
        available = np.bincount(strata[weights > 0], minlength=len(params.sampsize))
        sizes = np.minimum(params.sampsize, available * (MAX_DRAWS if params.replace else 1))
        sampler = Sampler(data._replace(weights=weights), params._replace(sampsize=sizes))
        return sampler.draw(stream)[0]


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


def _heap_of(weights: Floats) -> Floats:
    """Return a binary tree of sums, `(2 * n,)`, whose leaves are the weights. Its root is at 1."""
    sums, stop = np.concatenate([weights, weights]), len(weights)
    while stop > 1:
        start = (stop + 1) // 2
        sums[start:stop] = sums[2 * start : 2 * stop : 2] + sums[2 * start + 1 : 2 * stop : 2]
        stop = start
    return sums


@kernel
def _draw_weighted(
    streams: Words, size: int, sums: Floats, places: Longs, targets: Floats, counts: Ints
) -> None:
    """Draw rows with replacement. Several draws go down the heap together, so their loads overlap.

    `places` and `targets` are room for those draws.
    """
    for tree in range(len(streams)):
        for done in range(0, size, len(places)):
            count = min(len(places), size - done)
            for i in range(count):
                places[i], targets[i] = 1, uniform(streams[tree]) * sums[1]
            for _ in range(63 - leading_zeros(len(sums) // 2)):  # No leaf is higher than this.
                for i in range(count):
                    places[i], targets[i] = _go_down(sums, places[i], targets[i])
            for i in range(count):
                counts[tree, _find_weighted(sums, places[i], targets[i])] += 1


@kernel
def _draw_distinct(stream: Words, size: int, sums: Floats, counts: Ints) -> None:
    """Draw rows without replacement, and take each out of the heap.

    That recomputes the sums above it, as subtracting a huge weight would lose the rest.
    """
    for _ in range(size):
        row = _find_weighted(sums, 1, uniform(stream) * sums[1])
        counts[row] = 1
        _set_weight(sums, row, 0.0)


@inlined
def _set_weight(sums: Floats, item: int, weight: float) -> None:
    """Change an item's weight in a heap of sums."""
    place = len(sums) // 2 + item
    sums[place] = weight
    while place > 1:
        place //= 2
        sums[place] = sums[2 * place] + sums[2 * place + 1]


@inlined
def _go_down(sums: Floats, place: int, target: float) -> tuple[int, float]:
    """Return the child in which the cumulative weight passes the target, and the target there."""
    left = sums[uint64(2 * place)]
    goes_right = (target >= left) & (sums[uint64(2 * place + 1)] > 0)
    return 2 * place + goes_right, target - left * goes_right


@inlined
def _find_weighted(sums: Floats, place: int, target: float) -> int:
    """Go down from a place in the heap to an item. Its weight is never 0."""
    while 2 * place < len(sums):
        place, target = _go_down(sums, place, target)
    return place - len(sums) // 2


def column_sums(params: TreeParams) -> Floats:
    """Return a heap of sums of the columns' weights, `(2 * n_columns,)`, or empty without any."""
    weights = params.column_weights.copy()
    if len(weights):
        weights[params.always_split] = 0.0
    return _heap_of(weights)


@inlined
def list_columns(always_split: Longs, columns: Ints) -> None:
    """List all the columns, with those that are always tried first. Those must be ascending."""
    for column in range(len(columns)):
        columns[column] = column
    for place in range(len(always_split)):
        other = always_split[place]
        columns[place], columns[other] = columns[other], columns[place]


@inlined
def draw_column(
    params: TreeParams, sums: Floats, columns: Ints, n_drawn: int, stream: Words
) -> int:
    """Draw a column that the node has not tried, or return -1 if there is none.

    `sums` is from `column_sums`.
    """
    if n_drawn < len(params.always_split):
        return int64(columns[n_drawn])
    if n_drawn == len(columns):
        return -1
    if len(sums):
        return _draw_weighted_column(sums, columns, n_drawn, stream)
    other = uint64(n_drawn + below(stream, len(columns) - n_drawn))
    column = int64(uint32(columns[other]))
    columns[other], columns[n_drawn] = columns[n_drawn], column
    return column


@routine
def _draw_weighted_column(sums: Floats, columns: Ints, n_drawn: int, stream: Words) -> int:
    if sums[1] == 0:
        return -1
    columns[n_drawn] = column = _find_weighted(sums, 1, uniform(stream) * sums[1])
    _set_weight(sums, column, 0.0)
    return column


@routine
def restore_weights(params: TreeParams, sums: Floats, drawn: Ints) -> None:
    """Let the columns that a node drew by weight be drawn again."""
    for place in range(len(params.always_split), len(drawn)):
        _set_weight(sums, int64(drawn[place]), params.column_weights[drawn[place]])
