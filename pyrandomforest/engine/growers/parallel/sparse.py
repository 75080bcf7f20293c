"""Searching a column in which most rows share one value, its mode, by reading only the others.

Such columns make very deep trees, since each split takes few rows from a large node.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Ints, Longs
from pyrandomforest._util.kernel import inlined, routine
from pyrandomforest.engine.growers.parallel.rows import Rows
from pyrandomforest.engine.growers.parallel.samples import Samples

DENSE = -1

_PROBES = 64
_MIN_REPEATS = 0.75
"""The share of probed rows that equal the one before, if about 7 in 8 have the mode."""


_LISTING = np.dtype([("start", np.int64), ("stop", np.int64), ("count", np.int64)])


class SparseColumns(NamedTuple):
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
    """What one thread remembers, so that a large node need not look at all its samples."""

    columns: SparseColumns
    rows: NDArray[np.uint32]
    """Those of each column's rows that were in the last large node to search it."""
    listings: NDArray[np.void]
    """That node's span of the bag and its number of such rows. The current node's span is last."""
    positions: NDArray[np.uint32]
    """Where each row is among the current node's samples, once that node's `count` is set."""


def find_sparse_columns(ranks: Ints, eligible: Bools) -> SparseColumns:
    """Judge columns of `ranks`, `(n_columns, n_rows)`, by a few rows. A miss costs only time."""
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
    listings = np.zeros(len(columns.modes) + 1, _LISTING)
    positions = np.zeros(64 * columns.differs.shape[1] * bool(len(columns.modes)), np.uint32)
    return SparseWorkspace(columns, np.empty_like(columns.rows), listings, positions)


@inlined
def begin_node(sparse: SparseWorkspace, start: int, stop: int, is_root: bool) -> None:
    """Note the current node's span of the bag, which lies within that of each of its ancestors."""
    for place in range(len(sparse.listings) if is_root else 0):
        sparse.listings[place].stop = 0
    node = sparse.listings[-1]
    node.start, node.stop, node.count = start, stop, 0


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
    node, last, positions = sparse.listings[-1], sparse.listings[place], sparse.positions
    for index in range(node.count, len(samples)):
        positions[samples[uint64(index)].row] = index
    node.count = len(samples)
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
