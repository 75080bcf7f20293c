"""The predictors' ranks, packed for the split search, which never reads their values."""

from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Ints
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.engine.growers.parallel.lanes import Lanes
from pyrandomforest.engine.growers.parallel.rows import word_at
from pyrandomforest.engine.growers.parallel.samples import Samples

_CACHE_BYTES = 1 << 21
_CACHED_SAMPLES = 4096
_LINE_BYTES = 64
_ROWS_AT_ONCE = 256


class Ranks(NamedTuple):
    """Each value's place among its column's distinct values, from 0, or its level's code.

    In a column that has missing values, they take rank 0.

    Ranks take as few bytes as they need, to stay in the cache. They are read as 32 bits and
    masked, so that one compiled kernel serves every width.
    """

    data: NDArray[np.uint8]
    width: int
    """Bytes from one row to the next."""
    stride: int
    """Bytes from one column to the next."""
    mask: int


@inlined
def rank_of(ranks: Ranks, column: Lanes, row: int) -> Lanes:
    """Return a row's rank in a column, or in each lane's column."""
    return word_at(ranks.data, column * ranks.stride + row * ranks.width) & ranks.mask


@inlined
def set_rank(ranks: Ranks, column: int, row: int, rank: int) -> None:
    place, mask = column * ranks.stride + row * ranks.width, ranks.mask
    while mask:
        ranks.data[place], place, rank, mask = rank, place + 1, rank >> 8, mask >> 8


@inlined
def prefetch_ranks(ranks: Ranks, column: int, samples: Samples, first: int, count: int) -> None:
    """In a node too large for the cache, start to fetch some samples' ranks."""
    if len(samples) > _CACHED_SAMPLES:
        # Where a row's ranks are together, its first and its last bring in the ones between.
        by_row = ranks.width > ranks.stride
        low, high = (
            (0, ranks.width - 1) if by_row else (column * ranks.stride, column * ranks.stride)
        )
        for i in range(uint64(first), uint64(min(first + count, len(samples)))):
            prefetch(ranks.data, low + samples[i].row * ranks.width)
            prefetch(ranks.data, high + samples[i].row * ranks.width)


def packed(table: Ints, max_levels: int, mtry: int, n_jobs: int = 1) -> Ranks:
    """Pack a table of ranks, `(n_columns, n_rows)`, with room for any order of levels."""
    columns, rows = table.shape
    size = max(1, (max(int(table.max()), max_levels).bit_length() + 7) // 8)
    # Once the table outgrows the cache, a small node misses it for each row in each candidate
    # column. Keeping a row's ranks together makes that one miss a row.
    by_row = table.size * size > _CACHE_BYTES and columns * size <= mtry * _LINE_BYTES // 2
    width, stride = (-(-columns * size // 16) * 16, size) if by_row else (size, rows * size)
    # Spare bytes let the last rank be read as 32 bits too. Rows align to cache lines.
    data = np.empty(max(rows * width, columns * stride) + 3 + _LINE_BYTES, np.uint8)
    ranks = Ranks(data[-data.ctypes.data % _LINE_BYTES :], width, stride, 256**size - 1)
    pieces = spans(0, rows, _ROWS_AT_ONCE * (1 + 4096 // columns))
    for_each(lambda piece: _pack(table, piece.start, piece.stop, size, ranks), pieces, n_jobs)
    return ranks


@kernel
def _pack(table: Ints, start: int, stop: int, size: int, ranks: Ranks) -> None:
    for first in range(start, stop, _ROWS_AT_ONCE):
        for column in range(len(table)):
            for byte in range(size):
                for row in range(first, min(first + _ROWS_AT_ONCE, stop)):
                    place = uint64(column * ranks.stride + row * ranks.width + byte)
                    ranks.data[place] = table[column, uint64(row)] >> 8 * byte
