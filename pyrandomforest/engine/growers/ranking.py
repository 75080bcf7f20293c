"""The predictors as small integers, which sort faster than their values and in the same order."""

import numpy as np
from numba import int64, uint64

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.intrinsics import bisect_left
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.sparse import SparseTable
from pyrandomforest._util.threads import for_each, spans

_VALUES_AT_ONCE = 1 << 16
_PROBES = 128
_RECENT_BITS = 8
_N_RECENT = 1 << _RECENT_BITS


def rank_columns(x: np.ndarray, n_levels: Ints, n_jobs: int = 1) -> Ints:
    """Count the distinct values below each one in its column, `(n_columns, n_rows)`.

    A factor's rank is its code less 1. A missing value is below all others: in a factor, -1.
    """
    ranks = np.empty(x.shape, np.int32)

    def rank_block(span: range) -> None:
        block = slice(span.start, span.stop)
        values, factors = x[block].astype(np.float64, copy=False), n_levels[block] > 0
        if np.isnan(values.max()):
            values = np.fmax(values, np.where(factors, 0, -np.inf)[:, None])
        if not factors.all():
            _rank_numbers(values, ranks[block])
        ranks[block][factors] = values[factors] - 1

    for_each(rank_block, spans(0, len(x), max(1, _VALUES_AT_ONCE // x.shape[1])), n_jobs)
    return ranks


def rank_stored(x: SparseTable) -> Ints:
    """Rank a sparse table as `rank_columns` would: each stored value, and then each column's 0."""
    matrix, (n_columns, n_rows) = x.matrix, x.shape
    values = np.fmax(np.append(matrix.data, 0.0), -np.inf)
    overall = _rank_list(values)
    columns = np.append(matrix.indices, np.arange(n_columns)).astype(np.int64)
    keys = columns * len(values) + np.append(overall[:-1], np.full(n_columns, overall[-1]))
    # A column that has no 0 repeats one of its stored values instead, which adds no rank.
    is_full = np.bincount(matrix.indices, minlength=n_columns) == n_rows
    places = np.flatnonzero(is_full[matrix.indices[: matrix.indptr[1]]])
    keys[matrix.nnz + matrix.indices[places]] = keys[places]
    ranks, lowest = _rank_list(keys), np.full(n_columns, len(keys))
    np.minimum.at(lowest, columns, ranks)
    return (ranks - lowest[columns]).astype(np.int32)


def _rank_list(values: np.ndarray) -> Longs:
    return np.unique(values, return_inverse=True)[1]


def _rank_numbers(values: Floats, ranks: Ints) -> None:
    if _has_few_values(values):
        _look_up(values, np.sort(values), np.empty(_N_RECENT), np.empty(_N_RECENT, np.int32), ranks)
        return
    # Sorting whole numbers that end in their row is several times as fast as `argsort`.
    keys, row_mask = np.empty(values.shape, np.int64), 2 ** values.shape[1].bit_length() - 1
    _fill_with_keys(values, row_mask, keys)
    keys.sort()
    if not _finish_order(values, row_mask, keys):
        keys = values.argsort()
    _count_steps(values, row_mask, keys, ranks)


def _has_few_values(values: Floats) -> bool:
    """Say whether most values in long columns are repeats, which are quicker to look up."""
    if values.shape[1] < 32 * _PROBES:
        return False
    probes = np.sort(values[:, :: values.shape[1] // _PROBES])
    return bool(np.mean(probes[:, 1:] == probes[:, :-1]) > 0.75)


@inlined
def _bits(value: float) -> np.int64:
    return np.float64(value).view(np.int64)


@kernel
def _look_up(values: Floats, ordered: Floats, recent: Floats, found: Ints, ranks: Ints) -> None:
    """Search for each value among the distinct ones, unless a hash table has it from before."""
    for column in range(len(values)):
        distinct, count = ordered[column], 1
        for position in range(1, len(distinct)):
            if distinct[position] > distinct[count - 1]:
                distinct[count], count = distinct[position], count + 1
        for entry in range(len(recent)):
            recent[entry] = np.nan
        for row in range(values.shape[1]):
            value = values[column, row]
            place = uint64(_bits(value) * 0x2545F4914F6CDD1D) >> uint64(64 - _RECENT_BITS)
            if recent[place] != value:
                recent[place], found[place] = value, bisect_left(distinct[:count], value)
            ranks[column, row] = found[place]


@kernel
def _fill_with_keys(values: Floats, row_mask: int, keys: Longs) -> None:
    """Write whole numbers in the values' order, with the row in place of their last bits."""
    for column in range(len(values)):
        for row in range(values.shape[1]):
            bits = _bits(values[column, row] + 0.0)  # This makes -0.0 the same as 0.0.
            keys[column, row] = (bits ^ int64(uint64(bits >> 63) >> uint64(1))) & ~row_mask | row


@kernel
def _finish_order(values: Floats, row_mask: int, keys: Longs) -> bool:
    """Sort by insertion the keys that only the lost bits tell apart.

    Give up, and return False, if that takes more moves than there are rows.
    """
    for column in range(len(values)):
        own, order, n_moves = values[column], keys[column], 0
        for position in range(1, len(order)):
            key, place = order[position], position
            while place and _is_below(own, row_mask, key, order[uint64(place - 1)]):
                order[place], place, n_moves = order[place - 1], place - 1, n_moves + 1
            order[uint64(place)] = key
            if n_moves > len(order):
                return False
    return True


@inlined
def _is_below(values: Floats, row_mask: int, key: int, other: int) -> bool:
    """Compare two keys' values. Reading those misses the cache, and is seldom needed."""
    if (key ^ other) & ~row_mask:
        return key < other
    return values[uint64(key & row_mask)] < values[uint64(other & row_mask)]


@kernel
def _count_steps(values: Floats, row_mask: int, keys: Longs, ranks: Ints) -> None:
    for column in range(len(values)):
        rank, previous = 0, keys[column, 0]
        for position in range(values.shape[1]):
            key = keys[column, position]
            rank += _is_below(values[column], row_mask, previous, key)
            ranks[column, uint64(key & row_mask)], previous = rank, key
