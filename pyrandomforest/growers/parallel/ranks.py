"""Replacing each column by its ranks, which is all that the search reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyrandomforest.arrays import Floats, Ints, Longs
from pyrandomforest.growers.parallel.lanes import Lanes, word_at
from pyrandomforest.kernel import inlined, kernel
from pyrandomforest.threads import for_each, spans

_VALUES_AT_ONCE = 1 << 15


class Ranks(NamedTuple):
    """Each value's place among its column's distinct values, or its level, from 0.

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


def rank_columns(x: Floats, levels: Ints, n_jobs: int) -> NDArray[np.unsignedinteger]:
    """Return the ranks of a table, columns by rows, in the narrowest type that holds them."""
    columns, rows = x.shape
    table = _padded(x.shape, np.min_scalar_type(max(rows - 1, int(levels.max()))))

    def rank_block(span: range) -> None:
        block = slice(span.start, span.stop)
        numeric = levels[block] == 0
        values = x[block] if numeric.all() else x[block][numeric]
        ranks = np.empty(values.shape, np.int32)
        _count_steps(values, values.argsort(), ranks)
        table[block][numeric] = ranks
        table[block][~numeric] = x[block][~numeric] - 1

    for_each(rank_block, spans(0, columns, max(1, _VALUES_AT_ONCE // rows)), n_jobs)
    narrowest = np.min_scalar_type(table.max())
    return table if narrowest == table.dtype else padded_copy(table, narrowest)


def padded_copy(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Copy ranks to where `readable` can take them."""
    copy = _padded(table.shape, dtype)
    copy[:] = table
    return copy


def _padded(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Make a table with spare bytes after it, since its last rank is read as 32 bits too."""
    return np.ndarray(shape, dtype, np.zeros(shape[0] * shape[1] * dtype.itemsize + 3, np.uint8))


def readable(table: np.ndarray) -> Ranks:
    """Return the form that kernels take of a table from `rank_columns` or `padded_copy`."""
    width = table.itemsize
    return Ranks(np.asarray(table.base), width, width * table.shape[1], 256**width - 1)


@kernel
def _count_steps(values: Floats, order: Longs, ranks: Ints) -> None:
    for column in range(len(values)):
        rank, previous = 0, values[column, order[column, 0]]
        for position in range(values.shape[1]):
            row = order[column, position]
            rank += values[column, row] > previous
            ranks[column, row], previous = rank, values[column, row]
