"""The compact forms of a large `x`, float32 and sparse: when they are kept, and how they are read.

Only a caller that asks for them gets them. Each function here takes any form of `x`,
`(n_columns, n_rows)`, and needs no dense copy of the whole.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.sparse import SparseTable, Table, as_dense
from pyrandomforest.data.columns.labels import EXACT_INTEGERS

MIN_CELLS = 2**22
"""A smaller training table is not worth the wait for other kernels to compile."""
MAX_STORED = 0.1
"""The largest share of its values that a sparse table stores."""
_CELLS_AT_ONCE = 2**20


def is_sparse_matrix(data: Any) -> bool:
    """Tell whether this is a table of SciPy's, without the cost of importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data) and data.ndim == 2


def large_sparse(data: Any, training: bool) -> Any:
    """Return a SciPy matrix or a frame of sparse columns as CSR if it should stay so, or None."""
    is_frame = isinstance(data, pd.DataFrame)
    if not is_frame and not is_sparse_matrix(data):
        return None
    cells = math.prod(data.shape)
    # Predicting reads few of the values, so making them all is soon the larger cost.
    if cells <= (MIN_CELLS if training else MIN_CELLS // 16):
        return None
    if is_frame:
        dtypes = data.dtypes.tolist()
        if not all(map(_omits_zeros, dtypes)):
            return None
        if len({dtype.kind == "b" for dtype in dtypes}) > 1:  # Their common type would be `object`.
            data = data.astype(pd.SparseDtype(np.float64, 0.0))
        data = data.sparse.to_coo()
    matrix = data.tocsr()
    if matrix.dtype.kind not in "biuf" or matrix.nnz > MAX_STORED * cells:
        return None
    has_integers = any(dtype.kind in "iu" for dtype in (dtypes if is_frame else [matrix.dtype]))
    return None if has_integers and (abs(matrix.data / 1) >= EXACT_INTEGERS).any() else matrix


def _omits_zeros(dtype: Any) -> bool:
    if not isinstance(dtype, pd.SparseDtype) or dtype.kind not in "biuf":
        return False
    return dtype.fill_value is not pd.NA and dtype.fill_value == 0


def suits_float32(dtypes: list[Any], n_rows: int) -> bool:
    """Tell whether a large table has float32 columns, and none that float32 would round."""

    def is_exact(dtype: Any) -> bool:
        if isinstance(dtype, pd.CategoricalDtype):
            return len(dtype.categories) < 2**24
        return isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)

    if len(dtypes) * n_rows <= MIN_CELLS:
        return False
    return all(map(is_exact, dtypes)) and np.dtype(np.float32) in dtypes


def take_rows(x: Table, rows: Longs | slice) -> Any:
    """Return some rows, in the same form."""
    if isinstance(x, SparseTable):
        return SparseTable(x.matrix[rows])
    return np.ascontiguousarray(x[:, rows]) if isinstance(rows, slice) else x.take(rows, axis=1)


def take_columns(x: Table, columns: Longs) -> Any:
    """Return a copy of some columns, in the same form."""
    return SparseTable(x.matrix[:, columns]) if isinstance(x, SparseTable) else x[columns]


def side_by_side(first: Any, second: Any) -> Table:
    """Return the columns of two tables of the same form and rows."""
    if not isinstance(first, SparseTable):
        return np.vstack([first, second])
    from scipy.sparse import hstack

    return SparseTable(hstack([first.matrix, second.matrix]))


def stored_columns(x: SparseTable, columns: Iterable[int]) -> Iterator[tuple[Longs, Floats]]:
    """Yield, for each of these columns, the rows that are not 0 and their values."""
    by_column = None
    for column in columns:
        by_column = x.matrix.tocsc() if by_column is None else by_column
        own = slice(by_column.indptr[column], by_column.indptr[column + 1])
        yield by_column.indices[own], by_column.data[own]


def each_column(x: Table, columns: Iterable[int]) -> Iterator[Floats]:
    """Yield each of these columns as float64, `(n_rows,)`."""
    if not isinstance(x, SparseTable):
        yield from (as_dense(x[column]) for column in columns)
        return
    for rows, stored in stored_columns(x, columns):
        values = np.zeros(x.shape[1])
        values[rows] = stored
        yield values


def columns_where(test: np.ufunc, x: Table) -> list[int]:
    """List the columns that have a value for which `test` is true. It must be false for 0."""
    if isinstance(x, SparseTable):
        return np.unique(x.matrix.indices[test(x.matrix.data)]).tolist()
    step, found = max(1, _CELLS_AT_ONCE // max(1, x.shape[1])), []
    for start in range(0, len(x), step):
        if (marks := test(x[start : start + step])).any():
            found += (start + np.flatnonzero(marks.any(axis=1))).tolist()
    return found


def count_stored(x: Table) -> int:
    """Count the values that are not 0."""
    return x.matrix.nnz if isinstance(x, SparseTable) else int(np.count_nonzero(x))


def same_table(one: Table, other: Table) -> bool:
    """Tell whether two tables have the same values, whatever their forms. NaN equals NaN."""
    if one.shape != other.shape:
        return False
    if isinstance(one, SparseTable) and isinstance(other, SparseTable):
        parts = [(x.matrix.indptr, x.matrix.indices, x.matrix.data) for x in (one, other)]
    else:
        parts = [each_column(x, range(len(x))) for x in (one, other)]  # type: ignore[misc]
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(*parts, strict=True))
