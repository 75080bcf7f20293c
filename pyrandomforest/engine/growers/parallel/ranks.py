"""The predictors as the split search reads them: packed ranks."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Ints
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel
from pyrandomforest._util.sparse import SparseTable, StoredValues, place_of
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.engine.growers.parallel.lanes import (
    Lanes,
    in_lane,
    spread,
    width_of,
    with_lane,
    word_at,
)
from pyrandomforest.engine.growers.parallel.samples import Samples

_CACHE_BYTES = 1 << 21
_CACHED_SAMPLES = 4096
_LINE_BYTES = 64
_ROWS_TO_PACK = 256


class Ranks(NamedTuple):
    """Each value's place among its column's distinct values, from 0, or its level's code.

    In a column that has missing values, they take rank 0.

    Ranks take as few bytes as they need, to stay in the cache. They are read as 32 bits and
    masked, so that one compiled kernel serves every size.
    """

    data: NDArray[np.uint8]
    row_stride: int
    """Bytes from one row to the next."""
    column_stride: int
    """Bytes from one column to the next."""
    mask: int
    stored: StoredValues | None = None
    """For a sparse table, its values. `data` then has their ranks, and then each column's for 0."""


@inlined
def rank_of(ranks: Ranks, column: int, row: int) -> int:
    """Return a row's rank in a column."""
    return int64(word_at(ranks.data, _offset(ranks, ranks.stored, column, row))) & ranks.mask


@inlined
def ranks_of(ranks: Ranks, columns: Lanes, row: int) -> Lanes:
    """Return a row's rank in each lane's column."""
    words = spread(0, columns)
    for lane in range(width_of(columns)):
        offset = _offset(ranks, ranks.stored, in_lane(columns, lane), row)
        words = with_lane(words, lane, word_at(ranks.data, offset))
    return words & ranks.mask


@inlined
def _offset(ranks: Ranks, stored: StoredValues | None, column: int, row: int) -> int:
    if stored is None:
        return column * ranks.column_stride + row * ranks.row_stride
    place = place_of(stored, column, row)
    return 4 * (place if place >= 0 else len(stored.values) + column)


@inlined
def set_rank(ranks: Ranks, column: int, row: int, rank: int) -> None:
    place, mask = column * ranks.column_stride + row * ranks.row_stride, ranks.mask
    while mask:
        ranks.data[place], place, rank, mask = rank, place + 1, rank >> 8, mask >> 8


@inlined
def prefetch_ranks(ranks: Ranks, column: int, samples: Samples, first: int, count: int) -> None:
    """In a node too large for the cache, start to fetch some samples' ranks."""
    if len(samples) > _CACHED_SAMPLES:
        # Where a row's ranks are together, its first and its last bring in the ones between.
        by_row, place = ranks.row_stride > ranks.column_stride, column * ranks.column_stride
        low, high = (0, ranks.row_stride - 1) if by_row else (place, place)
        for i in range(uint64(first), uint64(min(first + count, len(samples)))):
            prefetch(ranks.data, low + samples[i].row * ranks.row_stride)
            prefetch(ranks.data, high + samples[i].row * ranks.row_stride)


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
    blocks = spans(0, rows, _ROWS_TO_PACK * (1 + 4096 // columns))
    for_each(lambda block: _pack(table, block.start, block.stop, size, ranks), blocks, n_jobs)
    return ranks


def stored_ranks(x: SparseTable, ranks: Ints) -> Ranks:
    """Wrap what `rank_stored` gives for a sparse table."""
    return Ranks(ranks.astype("<i4", copy=False).view(np.uint8), 0, 0, 2**32 - 1, x.stored)


@kernel
def _pack(table: Ints, start: int, stop: int, size: int, ranks: Ranks) -> None:
    for first in range(start, stop, _ROWS_TO_PACK):
        for column in range(len(table)):
            for byte in range(size):
                for row in range(first, min(first + _ROWS_TO_PACK, stop)):
                    place = uint64(column * ranks.column_stride + row * ranks.row_stride + byte)
                    ranks.data[place] = table[column, uint64(row)] >> 8 * byte


@inlined
def varies(ranks: Ranks, column: int, samples: Samples) -> bool:
    """Say whether a column has more than one value among some samples."""
    first = rank_of(ranks, column, samples[0].row)
    for i in range(1, len(samples)):  # noqa: SIM110 (Kernels have no generators.)
        if rank_of(ranks, column, samples[i].row) != first:
            return True
    return False
