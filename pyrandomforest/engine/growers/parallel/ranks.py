"""The predictors as the split search reads them: packed ranks, and lists for sparse columns."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Ints, Longs
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel, routine
from pyrandomforest._util.threads import for_each, spans
from pyrandomforest.engine.growers.parallel.lanes import Lanes, Rows, word_at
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


@inlined
def rank_of(ranks: Ranks, column: Lanes, row: int) -> Lanes:
    """Return a row's rank in a column, or in each lane's column."""
    return word_at(ranks.data, column * ranks.column_stride + row * ranks.row_stride) & ranks.mask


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
    pieces = spans(0, rows, _ROWS_TO_PACK * (1 + 4096 // columns))
    for_each(lambda piece: _pack(table, piece.start, piece.stop, size, ranks), pieces, n_jobs)
    return ranks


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


DENSE = -1

_PROBES = 64
_MIN_REPEATS = 0.75
"""The share of probed rows that equal the one before, if about 7 in 8 have the mode."""


_LISTING = np.dtype([("start", np.int64), ("stop", np.int64), ("count", np.int64)])
_NODE_SPAN = np.dtype([("start", np.int64), ("stop", np.int64), ("n_placed", np.int64)])


class SparseColumns(NamedTuple):
    """The columns in which most rows share one value, the mode. A search reads only the others.

    Such columns make very deep trees, since each split takes few rows from a large node.
    """

    places: Ints
    """Each column's place among the sparse ones, or `DENSE`."""
    modes: Ints
    """The rank of each sparse column's mode."""
    starts: Longs
    rows: NDArray[np.uint32]
    """The rows that lack the mode, for one column after another."""
    differs: NDArray[np.uint64]
    """The same rows as bits, `(n_sparse, n_words)`."""


class SparseWorkspace(NamedTuple):
    """One thread's lists of rows off the mode, which spare a large node a pass over its samples."""

    columns: SparseColumns
    rows: NDArray[np.uint32]
    """Those of each column's rows that were in the last large node to search it."""
    listings: NDArray[np.void]
    """That node's span of the bag and its number of such rows, `(n_sparse,)`."""
    current: NDArray[np.void]
    """The current node's span, and how many of its samples have their `positions` set, `(1,)`."""
    positions: NDArray[np.uint32]
    """Where each row is among the current node's samples."""


def find_sparse_columns(ranks: Ints, eligible: Bools) -> SparseColumns:
    """Find sparse columns in `ranks`, `(n_columns, n_rows)`, from a few rows. Misses cost time."""
    probes = ranks[:, :: -(-ranks.shape[1] // _PROBES)]
    repeats = np.count_nonzero(probes[:, 1:] == probes[:, :-1], axis=1)
    columns = np.flatnonzero(eligible & (repeats > _MIN_REPEATS * probes.shape[1]))
    modes = np.sort(probes[columns])[:, probes.shape[1] // 2].copy()
    places = np.full(len(ranks), DENSE, np.int32)
    places[columns] = range(len(columns))
    differs = np.zeros((len(columns), -(-ranks.shape[1] // 64) * 8), np.uint8)
    rows = [np.empty(0, np.uint32)]
    for own, column, mode in zip(differs, columns, modes, strict=True):
        lacks_mode = ranks[column] != mode
        bits = np.packbits(lacks_mode, bitorder="little")
        own[: len(bits)] = bits
        rows.append(np.flatnonzero(lacks_mode).astype(np.uint32))
    starts = np.cumsum([len(own) for own in rows], dtype=np.int64)
    return SparseColumns(places, modes, starts, np.concatenate(rows), differs.view("<u8"))


def make_sparse(columns: SparseColumns) -> SparseWorkspace:
    """Allocate one thread's workspace."""
    listings, current = np.zeros(len(columns.modes), _LISTING), np.zeros(1, _NODE_SPAN)
    positions = np.zeros(64 * columns.differs.shape[1] * bool(len(columns.modes)), np.uint32)
    return SparseWorkspace(columns, np.empty_like(columns.rows), listings, current, positions)


@inlined
def begin_node(sparse: SparseWorkspace, start: int, stop: int, is_root: bool) -> None:
    """Note the current node's span of the bag, which lies within that of each of its ancestors."""
    for place in range(len(sparse.listings) if is_root else 0):
        sparse.listings[place].stop = 0
    node = sparse.current[0]
    node.start, node.stop, node.n_placed = start, stop, 0


@routine
def list_off_mode(
    sparse: SparseWorkspace, place: int, samples: Samples, keys: Rows, lane: int
) -> int:
    """Write in a lane the indices of the samples that lack the mode, and count them."""
    if sparse.columns.starts[place + 1] - sparse.columns.starts[place] < len(samples):
        return _list_from_column(sparse, place, samples, keys, lane)
    differs, count = sparse.columns.differs[place], 0
    for index in range(len(samples)):
        row = uint64(samples[index].row)
        keys[count, lane] = index
        count += int64(differs[row >> uint64(6)] >> (row & uint64(63)) & uint64(1))
    return count


@inlined
def _list_from_column(
    sparse: SparseWorkspace, place: int, samples: Samples, keys: Rows, lane: int
) -> int:
    """Go through the column's rows, or through those that an ancestor had, and not the node's."""
    node, last, positions = sparse.current[0], sparse.listings[place], sparse.positions
    for index in range(node.n_placed, len(samples)):
        positions[samples[uint64(index)].row] = index
    node.n_placed = len(samples)
    own = slice(sparse.columns.starts[place], sparse.columns.starts[place + 1])
    rows, found, count = sparse.columns.rows[own], sparse.rows[own], 0
    if last.start <= node.start and node.stop <= last.stop:
        rows = found[: last.count]
    for i in range(len(rows)):
        row = found[uint64(count)] = rows[i]
        # A row of another node has an old position, where some other row is now.
        keys[count, lane] = index = min(int64(positions[row]), len(samples) - 1)
        count += samples[uint64(index)].row == row
    last.start, last.stop, last.count = node.start, node.stop, count
    return count
