"""Searching a column in which most rows share one value, its mode, by reading only the others.

Such columns make very deep trees, since each split takes few rows from a large node.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Ints
from pyrandomforest._util.kernel import inlined
from pyrandomforest.growers.parallel.rows import Rows
from pyrandomforest.growers.parallel.samples import Samples

DENSE = -1

_PROBES = 64
_MIN_REPEATS = 0.75
"""The share of probed rows that equal the one before, if about 7 in 8 have the mode."""


class SparseColumns(NamedTuple):
    places: Ints
    """Each column's place among the sparse ones, or `DENSE`."""
    modes: Ints
    """The rank of each sparse column's mode."""
    differs: NDArray[np.uint64]
    """A bit for each row that lacks the mode, `(n_sparse, n_words)`."""


def find_sparse_columns(ranks: Ints, eligible: Bools) -> SparseColumns:
    """Judge columns of `ranks`, `(n_columns, n_rows)`, by a few rows. A miss costs only time."""
    probes = ranks[:, :: -(-ranks.shape[1] // _PROBES)]
    repeats = np.count_nonzero(probes[:, 1:] == probes[:, :-1], axis=1)
    columns = np.flatnonzero(eligible & (repeats > _MIN_REPEATS * probes.shape[1]))
    modes = np.sort(probes[columns])[:, probes.shape[1] // 2].copy()
    places = np.full(len(ranks), DENSE, np.int32)
    places[columns] = range(len(columns))
    differs = np.zeros((len(columns), -(-ranks.shape[1] // 64) * 8), np.uint8)
    for own, column, mode in zip(differs, columns, modes, strict=True):
        bits = np.packbits(ranks[column] != mode, bitorder="little")
        own[: len(bits)] = bits
    return SparseColumns(places, modes, differs.view("<u8"))


@inlined
def list_off_mode(differs: NDArray[np.uint64], samples: Samples, keys: Rows, lane: int) -> int:
    """Write in a lane the indices of the samples that lack the mode, and count them."""
    count = 0
    for index in range(len(samples)):
        row = uint64(samples[index].row)
        keys[count, lane] = index
        count += int64(differs[row >> uint64(6)] >> (row & uint64(63)) & uint64(1))
    return count
