"""Columns in which most rows share one value, in a dense table or a sparse one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Ints, Longs
from pyrandomforest._util.intrinsics import prefetch
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest._util.sparse import SparseTable, StoredValues
from pyrandomforest.engine.growers.parallel.ranks import Ranks, rank_of
from pyrandomforest.engine.growers.parallel.samples import INDEX_BITS, INDEX_MASK, Samples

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
    entries: Longs
    """The rows that lack the mode, for one column after another, as `rank << INDEX_BITS | row`."""
    differs: NDArray[np.uint64]
    """The same rows as bits, `(n_sparse, n_words)`. A sparse table has no room for them."""


class SparseWorkspace(NamedTuple):
    """One thread's lists of rows off the mode, which spare a large node a pass over its samples."""

    columns: SparseColumns
    entries: Longs
    """Those of each column's entries that were in the last large node to search it."""
    listings: NDArray[np.void]
    """That node's span of the bag and its number of such rows, `(n_sparse,)`."""
    current: NDArray[np.void]
    """The current node's span, and how many of its samples have their `positions` set, `(1,)`."""
    positions: NDArray[np.uint32]
    """Where each row is among the current node's samples."""


def _sparse_columns(
    probes: Ints, eligible: Bools, entries_of: Callable[[int, int], np.ndarray]
) -> SparseColumns:
    """Find sparse columns from a few rows' ranks, `(n_columns, n_probes)`. Misses cost time."""
    repeats = np.count_nonzero(probes[:, 1:] == probes[:, :-1], axis=1)
    columns = np.flatnonzero(eligible & (repeats > _MIN_REPEATS * probes.shape[1]))
    modes = np.sort(probes[columns])[:, probes.shape[1] // 2].copy()
    places = np.full(len(probes), DENSE, np.int32)
    places[columns] = np.arange(len(columns))
    entries = [np.empty(0, np.int64), *map(entries_of, columns.tolist(), modes.tolist())]
    starts = np.cumsum([len(own) for own in entries], dtype=np.int64)
    no_bits = np.empty((0, 0), np.uint64)
    return SparseColumns(places, modes, starts, np.concatenate(entries), no_bits)


def _entries(ranks: np.ndarray, rows: np.ndarray) -> Longs:
    return ranks.astype(np.int64) << INDEX_BITS | rows


def find_sparse_columns(ranks: Ints, eligible: Bools) -> SparseColumns:
    """Find the sparse columns among those of `ranks`, `(n_columns, n_rows)`, that are eligible."""
    n_rows, masks = ranks.shape[1], bytearray()

    def entries_of(column: int, mode: int) -> np.ndarray:
        lacks_mode = ranks[column] != mode
        masks.extend(np.packbits(lacks_mode, bitorder="little").tobytes().ljust(8 * n_words, b"\0"))
        rows = np.flatnonzero(lacks_mode)
        return _entries(ranks[column, rows], rows)

    n_words = -(-n_rows // 64)
    found = _sparse_columns(ranks[:, :: -(-n_rows // _PROBES)], eligible, entries_of)
    return found._replace(differs=np.frombuffer(masks, "<u8").reshape(-1, n_words))


def find_stored_columns(x: SparseTable, ranks: Ints) -> SparseColumns:
    """Find the sparse columns of a sparse table, from what `rank_stored` gives."""
    matrix, n_rows = x.matrix, x.shape[1]
    zeros = ranks[matrix.nnz :]
    # The differences from the rank of 0 are as sparse as the table.
    steps = ranks[: matrix.nnz] - zeros[matrix.indices]
    by_row = type(matrix)((steps, matrix.indices, matrix.indptr), matrix.shape)
    by_column = by_row.tocsc()
    starts, rows = by_column.indptr.tolist(), by_column.indices
    stored = by_column.data + np.repeat(zeros, np.diff(starts))
    entries = _entries(stored, rows)

    def entries_of(column: int, mode: int) -> np.ndarray:
        own = slice(starts[column], starts[column + 1])
        if mode == zeros[column] and own.stop - own.start < n_rows:
            return entries[own]
        whole = np.full(n_rows, zeros[column])
        whole[rows[own]] = stored[own]
        return _entries(whole, np.arange(n_rows))[whole != mode]

    probes = by_row[:: -(-n_rows // _PROBES)].toarray() + zeros
    return _sparse_columns(probes.T, np.ones(len(x), np.bool_), entries_of)


def make_sparse(columns: SparseColumns, n_rows: int) -> SparseWorkspace:
    """Allocate one thread's workspace."""
    listings, current = np.zeros(len(columns.modes), _LISTING), np.zeros(1, _NODE_SPAN)
    positions = np.zeros(n_rows * bool(len(columns.modes)), np.uint32)
    return SparseWorkspace(columns, np.empty_like(columns.entries), listings, current, positions)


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
    """Write in a lane the keys of the samples that lack the mode, and count them."""
    place, count = int64(sparse.columns.places[column]), 0
    if sparse.columns.starts[place + 1] - sparse.columns.starts[place] < len(samples):
        return _list_from_column(sparse, place, samples, keys, lane)
    for index in range(len(samples)):
        keys[count, lane] = index
        count += _lacks_mode(ranks, ranks.stored, sparse.columns, column, samples[index].row)
    for position in range(count):
        row = samples[uint64(keys[position, lane])].row
        keys[position, lane] |= rank_of(ranks, column, row) << INDEX_BITS
    return count


@inlined
def prefetch_entries(sparse: SparseWorkspace, column: int) -> None:
    """Start to fetch what `list_off_mode` will read, if a column is sparse."""
    place = sparse.columns.places[uint64(column)]
    if place != DENSE:
        prefetch(sparse.listings, place)
        prefetch(sparse.entries, sparse.columns.starts[uint64(place)])
        prefetch(sparse.columns.entries, sparse.columns.starts[uint64(place)])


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
    entries, found, count = sparse.columns.entries[own], sparse.entries[own], 0
    if last.start <= node.start and node.stop <= last.stop:
        entries = found[: last.count]
    for i in range(len(entries)):
        entry = found[uint64(count)] = entries[i]
        # A row of another node has an old position, where some other row is now.
        index = min(int64(positions[uint32(entry)]), len(samples) - 1)
        keys[uint64(count), uint64(lane)] = entry & ~INDEX_MASK | index
        count += samples[uint64(index)].row == uint32(entry)
    last.start, last.stop, last.count = node.start, node.stop, count
    return count
