"""One round of `rfImpute`: the value that each missing cell takes from its neighbours."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.threads import spans
from pyrandomforest.analysis.neighbours import Neighbours, Sparse
from pyrandomforest.data.columns.column import Column
from pyrandomforest.rbase.arithmetic import r_mean, r_sum
from pyrandomforest.rbase.offsets import large_offset

_GUARD = 1e-8
"""What R adds to a sum of proximities before it divides by it."""

_NEAR_TIE = 1 - 1e-9

_LARGE_LEAF = 128
"""The mean size of a row's leaves above which its pairs are too many to weigh one by one."""

_CELLS_AT_ONCE = 1 << 22


def _weighted_means(near: Sparse, values: Floats, as_r: bool) -> Floats:
    """Average the observed values by proximity; NaN for a row that is near none."""
    if as_r:
        totals = np.array([r_sum(each) for each in np.split(near.data, near.indptr[1:-1])])
    else:
        totals = near.sum(axis=1)
    # A matrix product would fuse the multiplication and the addition on some CPUs.
    rows = np.repeat(np.arange(len(totals)), np.diff(near.indptr))
    sums = np.bincount(rows, near.data * values[near.indices], len(totals))
    return np.where(totals > 0, sums / (_GUARD + totals), np.nan)


def _nearest_levels(near: Sparse, values: Floats, as_r: bool) -> Floats:
    """Return the level of highest mean proximity; NaN for a row that is near none."""
    levels, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    shape = near.shape[0], len(levels)
    cells = np.repeat(np.arange(shape[0]), np.diff(near.indptr)) * shape[1] + groups[near.indices]
    means = np.bincount(cells, near.data, shape[0] * shape[1]).reshape(shape) / sizes
    best, leading = means.argmax(axis=1), means > _NEAR_TIE * means.max(axis=1, keepdims=True)
    for row in np.flatnonzero(leading.sum(axis=1) > 1) if as_r else ():
        proximities, tied = near[[row]].toarray()[0], np.flatnonzero(leading[row])
        best[row] = tied[np.argmax([r_mean(proximities[groups == group]) for group in tied])]
    return np.where(leading.any(axis=1), levels[best], np.nan)


def _origin(column: Column) -> float:
    """Return the offset to subtract before averaging, since `_GUARD` shrinks a mean towards 0."""
    observed = column.values[~np.isnan(column.values)]
    return observed.min() if column.kind == "date" else large_offset(observed)


def _fills_by_pairs(
    incomplete: dict[int, Column], neighbours: Neighbours, wanted: Longs, as_r: bool
) -> Iterator[tuple[int, Longs, Floats]]:
    """Yield a column's position, some rows that lack it, and their fills by proximity."""
    missing = {j: np.isnan(column.values) for j, column in incomplete.items()}
    origins = {j: _origin(column) for j, column in incomplete.items()}
    for rows, block in neighbours.of(wanted):
        for j, column in incomplete.items():
            lacking, observed = np.flatnonzero(missing[j][rows]), np.flatnonzero(~missing[j])
            if not len(lacking):
                continue
            near, values = block[lacking][:, observed], column.values[observed]
            if column.discrete:
                fills = _nearest_levels(near, values, as_r)
            else:
                fills = origins[j] + _weighted_means(near, values - origins[j], as_r)
            yield j, rows[lacking], fills


def _fills_by_leaves(
    incomplete: dict[int, Column], neighbours: Neighbours, wanted: Longs
) -> Iterator[tuple[int, Longs, Floats]]:
    """Yield the same, with each neighbour weighted by the number of leaves that it shares.

    A proximity divides that number by the trees in which both rows are out of bag. Without that
    divisor, which is pure chance, the sums can be taken once for each leaf.
    """
    from scipy.sparse import csr_array

    for j, column in incomplete.items():
        missing = np.isnan(column.values)
        rows, observed = wanted[missing[wanted]], np.flatnonzero(~missing)
        if not len(rows):
            continue
        if column.discrete:
            levels, groups, sizes = np.unique(
                column.values[observed], return_inverse=True, return_counts=True
            )
            table = csr_array(
                (np.ones(len(groups)), (observed, groups)), (len(missing), len(levels))
            )
            for some in spans(0, len(rows), _CELLS_AT_ONCE // len(levels)):
                part = rows[some.start : some.stop]
                means = neighbours.leaf_totals(part, table).toarray() / sizes
                yield j, part, np.where(means.any(axis=1), levels[means.argmax(axis=1)], np.nan)
        else:
            origin = _origin(column)
            table = np.column_stack([np.where(missing, 0, column.values - origin), ~missing])
            sums, counts = neighbours.leaf_totals(rows, table).T
            yield j, rows, origin + sums / np.where(counts > 0, counts, np.nan)


def refill(x: Floats, incomplete: dict[int, Column], neighbours: Neighbours, as_r: bool) -> None:
    """Impute `x`, `(n_predictors, n_rows)`, again. A row near no observed value is unchanged."""
    wanted = np.flatnonzero(np.any([np.isnan(each.values) for each in incomplete.values()], axis=0))
    by_leaves = (neighbours.mean_leaf_sizes(wanted) > _LARGE_LEAF) & (not as_r)
    for j, rows, fills in chain(
        _fills_by_pairs(incomplete, neighbours, wanted[~by_leaves], as_r),
        _fills_by_leaves(incomplete, neighbours, wanted[by_leaves]),
    ):
        found = ~np.isnan(fills)
        x[j, rows[found]] = fills[found]
