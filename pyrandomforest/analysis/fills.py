"""One round of `rfImpute`: the value that each gap takes from its neighbours."""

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


def has_levels(column: Column) -> bool:
    return column.labelled or column.kind == "logical"


def _origin(column: Column) -> float:
    """Return what to measure a column from, since the guard pulls every fill towards that."""
    observed = column.values[~np.isnan(column.values)]
    return observed.min() if column.kind == "date" else large_offset(observed)


def _fills_by_pairs(
    gappy: dict[int, Column], neighbours: Neighbours, wanted: Longs, as_r: bool
) -> Iterator[tuple[int, Longs, Floats]]:
    """Yield a column's slot, some rows that lack it, and their fills by proximity."""
    gaps = {slot: np.isnan(column.values) for slot, column in gappy.items()}
    origins = {slot: _origin(column) for slot, column in gappy.items()}
    for rows, block in neighbours.of(wanted):
        for slot, column in gappy.items():
            wanting, observed = np.flatnonzero(gaps[slot][rows]), np.flatnonzero(~gaps[slot])
            if not len(wanting):
                continue
            near, values = block[wanting][:, observed], column.values[observed]
            if has_levels(column):
                fills = _nearest_levels(near, values, as_r)
            else:
                fills = origins[slot] + _weighted_means(near, values - origins[slot], as_r)
            yield slot, rows[wanting], fills


def _fills_by_leaves(
    gappy: dict[int, Column], neighbours: Neighbours, wanted: Longs
) -> Iterator[tuple[int, Longs, Floats]]:
    """Yield the same, with each neighbour weighted by the number of leaves that it shares.

    A proximity divides that number by the trees in which both rows are out of bag. Without that
    divisor, which is pure chance, the sums can be taken once for each leaf.
    """
    from scipy.sparse import csr_array

    for slot, column in gappy.items():
        gaps = np.isnan(column.values)
        rows, observed = wanted[gaps[wanted]], np.flatnonzero(~gaps)
        if not len(rows):
            continue
        if has_levels(column):
            levels, groups, sizes = np.unique(
                column.values[observed], return_inverse=True, return_counts=True
            )
            table = csr_array((np.ones(len(groups)), (observed, groups)), (len(gaps), len(levels)))
            for some in spans(0, len(rows), _CELLS_AT_ONCE // len(levels)):
                part = rows[some.start : some.stop]
                means = neighbours.leaf_totals(part, table).toarray() / sizes
                yield slot, part, np.where(means.any(axis=1), levels[means.argmax(axis=1)], np.nan)
        else:
            origin = _origin(column)
            table = np.column_stack([np.where(gaps, 0, column.values - origin), ~gaps])
            sums, counts = neighbours.leaf_totals(rows, table).T
            yield slot, rows, origin + sums / np.where(counts > 0, counts, np.nan)


def refill(x: Floats, gappy: dict[int, Column], neighbours: Neighbours, as_r: bool) -> None:
    """Fill the gaps of x again. A row that is near no observed value keeps what it has."""
    wanted = np.flatnonzero(np.any([np.isnan(each.values) for each in gappy.values()], axis=0))
    by_leaves = (neighbours.mean_leaf_sizes(wanted) > _LARGE_LEAF) & (not as_r)
    for slot, rows, fills in chain(
        _fills_by_pairs(gappy, neighbours, wanted[~by_leaves], as_r),
        _fills_by_leaves(gappy, neighbours, wanted[by_leaves]),
    ):
        found = ~np.isnan(fills)
        x[slot, rows[found]] = fills[found]
