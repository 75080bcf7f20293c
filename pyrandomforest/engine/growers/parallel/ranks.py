"""The predictors as the split search reads them: packed ranks, and lists for sparse columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Ints, Longs
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, kernel, routine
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
    return word_at(ranks.data, _offset(ranks, ranks.stored, column, row)) & ranks.mask


@inlined
def ranks_of(ranks: Ranks, columns: Lanes, row: int) -> Lanes:
    """Return a row's rank in each lane's column."""
    return word_at(ranks.data, _offsets(ranks, ranks.stored, columns, row)) & ranks.mask


@inlined
def _offset(ranks: Ranks, stored: StoredValues | None, column: int, row: int) -> int:
    if stored is None:
        return column * ranks.column_stride + row * ranks.row_stride
    place = place_of(stored, column, row)
    return 4 * (place if place >= 0 else len(stored.values) + column)


@inlined
def _offsets(ranks: Ranks, stored: StoredValues | None, columns: Lanes, row: int) -> Lanes:
    if stored is None:
        return columns * ranks.column_stride + row * ranks.row_stride
    offsets = spread(0, columns)
    for lane in range(width_of(columns)):
        offsets = with_lane(offsets, lane, _offset(ranks, stored, in_lane(columns, lane), row))
    return offsets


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
    """The same rows as bits, `(n_sparse, n_words)`. A sparse table has no room for them."""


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


def _sparse_columns(
    probes: Ints, eligible: Bools, rows_off_mode: Callable[[int, int], np.ndarray]
) -> SparseColumns:
    """Find sparse columns from a few rows' ranks, `(n_columns, n_probes)`. Misses cost time."""
    repeats = np.count_nonzero(probes[:, 1:] == probes[:, :-1], axis=1)
    columns = np.flatnonzero(eligible & (repeats > _MIN_REPEATS * probes.shape[1]))
    modes = np.sort(probes[columns])[:, probes.shape[1] // 2].copy()
    places = np.full(len(probes), DENSE, np.int32)
    places[columns] = np.arange(len(columns))
    rows = [np.empty(0, np.uint32), *map(rows_off_mode, columns.tolist(), modes.tolist())]
    starts = np.cumsum([len(own) for own in rows], dtype=np.int64)
    joined = np.concatenate(rows, dtype=np.uint32, casting="unsafe")
    return SparseColumns(places, modes, starts, joined, np.empty((0, 0), np.uint64))


def find_sparse_columns(ranks: Ints, eligible: Bools) -> SparseColumns:
    """Find the sparse columns among those of `ranks`, `(n_columns, n_rows)`, that are eligible."""
    n_rows, masks = ranks.shape[1], bytearray()

    def rows_off_mode(column: int, mode: int) -> np.ndarray:
        lacks_mode = ranks[column] != mode
        masks.extend(np.packbits(lacks_mode, bitorder="little").tobytes().ljust(8 * n_words, b"\0"))
        return np.flatnonzero(lacks_mode).astype(np.uint32)

    n_words = -(-n_rows // 64)
    found = _sparse_columns(ranks[:, :: -(-n_rows // _PROBES)], eligible, rows_off_mode)
    return found._replace(differs=np.frombuffer(masks, "<u8").reshape(-1, n_words))


def find_stored_columns(x: SparseTable, ranks: Ints) -> SparseColumns:
    """Do the same for a sparse table, from what `rank_stored` gives."""
    matrix, n_rows = x.matrix, x.shape[1]
    zeros = ranks[matrix.nnz :]
    # The differences from the rank of 0 are as sparse as the table.
    steps = ranks[: matrix.nnz] - zeros[matrix.indices]
    by_row = type(matrix)((steps, matrix.indices, matrix.indptr), matrix.shape)
    by_column = by_row.tocsc()

    def rows_off_mode(column: int, mode: int) -> np.ndarray:
        own = slice(by_column.indptr[column], by_column.indptr[column + 1])
        rows = by_column.indices[own]
        if mode == zeros[column] and len(rows) < n_rows:
            return rows
        whole = np.full(n_rows, zeros[column])
        whole[rows] += by_column.data[own]
        return np.flatnonzero(whole != mode)

    probes = by_row[:: -(-n_rows // _PROBES)].toarray() + zeros
    return _sparse_columns(probes.T, np.ones(len(x), np.bool_), rows_off_mode)


def make_sparse(columns: SparseColumns, n_rows: int) -> SparseWorkspace:
    """Allocate one thread's workspace."""
    listings, current = np.zeros(len(columns.modes), _LISTING), np.zeros(1, _NODE_SPAN)
    positions = np.zeros(n_rows * bool(len(columns.modes)), np.uint32)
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
    ranks: Ranks, sparse: SparseWorkspace, column: int, samples: Samples, keys: Longs, lane: int
) -> int:
    """Write in a lane the indices of the samples that lack the mode, and count them."""
    place, count = int64(sparse.columns.places[column]), 0
    if sparse.columns.starts[place + 1] - sparse.columns.starts[place] < len(samples):
        return _list_from_column(sparse, place, samples, keys, lane)
    for index in range(len(samples)):
        keys[count, lane] = index
        count += _lacks_mode(ranks, ranks.stored, sparse.columns, column, samples[index].row)
    return count


@inlined
def _lacks_mode(
    ranks: Ranks, stored: StoredValues | None, sparse: SparseColumns, column: int, row: int
) -> bool:
    place = uint32(sparse.places[uint64(column)])
    if stored is None:
        return int64(sparse.differs[place, uint64(row >> 6)]) >> (row & 63) & 1 != 0
    return rank_of(ranks, column, row) != sparse.modes[place]


@inlined
def _list_from_column(
    sparse: SparseWorkspace, place: int, samples: Samples, keys: Longs, lane: int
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
