"""A table of predictors that stores only the values that are not 0."""

import operator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64
from numba.extending import overload

from pyrandomforest._util.arrays import Floats, Ints, Longs, Words
from pyrandomforest._util.kernel import INLINED, inlined, kernel
from pyrandomforest._util.references import Reference, ReferenceType
from pyrandomforest._util.resources import require_memory

_BITS_PER_VALUE = 32
"""With so many marks for each stored value, about 3% of the zeros have to be searched for."""


class StoredValues(NamedTuple):
    """A `SparseTable` as kernels get it. They index it as `x[column, row]`."""

    shape: tuple[int, int]
    starts: Longs
    """Where each row starts in `columns` and `values`, `(n_rows + 1,)`."""
    columns: Ints
    values: Floats
    marks: Words
    """A bit for each stored value, at its column modulo a row's bits, `(n_rows, n_words)`."""


class SparseTable:
    """Encoded predictors, with the shape `(n_columns, n_rows)` of a dense `x`."""

    def __init__(self, matrix: Any) -> None:
        """Copy a SciPy matrix or array, `(n_rows, n_columns)`."""
        from scipy.sparse import csr_array

        own = csr_array(matrix, copy=True)
        own.sum_duplicates()  # In the matrix's own type, as `toarray` does.
        self.matrix = own.astype(np.float64, copy=False)
        self.matrix.eliminate_zeros()
        self.shape: tuple[int, int] = int(matrix.shape[1]), int(matrix.shape[0])
        self.size = self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTable, (self.matrix,)

    def dense(self) -> Floats:
        """Return all the values, `(n_columns, n_rows)`."""
        what = f"A sparse table of {self.shape[1]:,} x {self.shape[0]:,}, with its zeros,"
        require_memory(8 * self.size, what, "Use fewer rows or columns.")
        return self.matrix.T.toarray(order="C")

    @cached_property
    def stored(self) -> Any:
        """The `StoredValues`, by reference."""
        (n_columns, n_rows), matrix = self.shape, self.matrix
        n_bits = min(_BITS_PER_VALUE * matrix.nnz // max(n_rows, 1), n_columns)
        marks = np.zeros((n_rows, 1 << (n_bits // 64).bit_length()), np.uint64)
        starts = matrix.indptr.astype(np.int64)
        columns = matrix.indices.astype(np.int32, copy=False)
        stored: Any = Reference(StoredValues(self.shape, starts, columns, matrix.data, marks))
        _mark_columns(stored)
        return stored


Table = np.ndarray | SparseTable
"""Encoded predictors, `(n_columns, n_rows)`: C-ordered float64 or float32, or sparse."""


def as_dense(x: Table) -> Floats:
    """Return predictors as float64, with a copy only if they have another form."""
    return x.dense() if isinstance(x, SparseTable) else x.astype(np.float64, copy=False)


def for_kernels(x: Table) -> Any:
    """Return what a kernel can index as `x[column, row]`, and ask for its `shape`."""
    return x.stored if isinstance(x, SparseTable) else x


def has_missing(x: Table, axis: int) -> np.ndarray:
    """Say which rows (along axis 0) or columns (along axis 1) have a missing value."""
    if not isinstance(x, SparseTable):
        return np.isnan(x.max(axis=axis, initial=0))
    places = np.flatnonzero(np.isnan(x.matrix.data))
    lines = x.matrix.indices[places] if axis else x.matrix.indptr.searchsorted(places, "right") - 1
    return np.bincount(lines, minlength=x.shape[1 - axis]) > 0


@inlined
def _word_of(x: StoredValues, column: int) -> int:
    return uint64(column >> 6 & x.marks.shape[1] - 1)


@kernel
def _mark_columns(x: StoredValues) -> None:
    for row in range(x.shape[1]):
        for place in range(x.starts[row], x.starts[row + 1]):
            column = int64(x.columns[place])
            x.marks[row, _word_of(x, column)] |= uint64(1 << (column & 63))


@inlined
def place_of(x: StoredValues, column: int, row: int) -> int:
    """Return where a value is stored, or -1 if it is 0."""
    column, row = int64(column), int64(row)
    if not int64(x.marks[uint64(row), _word_of(x, column)]) >> (column & 63) & 1:
        return -1
    place, count = x.starts[row], x.starts[row + 1] - x.starts[row]
    while count > 1:
        half = count >> 1
        place, count = place + half * (x.columns[uint64(place + half)] <= column), count - half
    return place if x.columns[uint64(place)] == column else -1


@overload(operator.getitem, jit_options=INLINED, strict=False)
def _getitem(x: Any, at: Any) -> Any:
    def value(x: StoredValues, at: tuple[int, int]) -> float:
        place = place_of(x, at[0], at[1])
        return x.values[uint64(place)] if place >= 0 else 0.0

    return value if isinstance(x, ReferenceType) and x.instance_class is StoredValues else None
