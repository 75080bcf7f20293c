"""Finding the columns that hardly vary, and those that others repeat."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import as_frame
from pyrandomforest.data.columns.column import read_column
from pyrandomforest.rbase.arithmetic import r_correlation, r_mean, r_row_sums

_STEPWISE_BELOW = 100
_MAX_PAIRS_IN_80_BITS = 1_000
_MAX_PRODUCTS_IN_80_BITS = 2_000_000


class Variation(NamedTuple):
    """A column's row of `nearZeroVar`'s table."""

    freqRatio: float
    percentUnique: float
    zeroVar: bool
    nzv: bool


def variation(values: Floats, freqCut: float, uniqueCut: float) -> Variation:
    counts = np.sort(np.unique(values[~np.isnan(values)], return_counts=True)[1])
    constant, percent = len(counts) <= 1, 100 * len(counts) / max(len(values), 1)
    ratio = 0.0 if constant else float(counts[-1] / counts[-2])
    is_near = constant or (ratio > freqCut and percent <= uniqueCut)
    return Variation(ratio, percent, constant, is_near)


@named_arguments
def nearZeroVar(
    x: Any,
    freqCut: float = 95 / 5,
    uniqueCut: float = 10,
    saveMetrics: bool = False,
    names: bool = False,
) -> Any:
    """Return the positions, from 0, of the columns that are constant or nearly so.

    Args:
        x: A table, or one column.
        freqCut: A column is nearly constant if its commonest value is more than this many times
            as frequent as the next, and it has few distinct values.
        uniqueCut: Few is at most this percentage of the rows.
        saveMetrics: Whether to return those figures for every column instead.
        names: Whether to return names in place of positions.

    >>> nearZeroVar({"rare": [0] * 99 + [1], "usual": range(100)}, names=True)
    ['rare']
    """
    frame = as_frame(pd.DataFrame(x) if np.ndim(x) == 1 else x, "x")
    cuts = number("freqCut", freqCut, 0), number("uniqueCut", uniqueCut, 0)
    columns = (read_column(values, f"Column {name!r}").values for name, values in frame.items())
    rows = [variation(values, *cuts) for values in columns]
    table = pd.DataFrame(rows, frame.columns, Variation._fields)
    if flag("saveMetrics", saveMetrics):
        return table
    places = np.flatnonzero(table.nzv)
    return frame.columns[places].tolist() if flag("names", names) else places


def _standardised(x: Floats) -> Floats:
    centred = x - x.mean(axis=-1, keepdims=True)
    centred /= np.abs(centred).max(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).sum(axis=-1, keepdims=True))


def correlations(x: Floats) -> Floats:
    """Correlate each pair of columns, `(n_columns, n_rows)`, over the rows that have both.

    A small table gets R's last digits, which decide between columns that repeat one another.
    """
    width, pairs = len(x), math.comb(len(x), 2)
    require_memory(32 * width * width, f"The correlations of {width:,} columns", "Use fewer.")
    as_r = pairs <= _MAX_PAIRS_IN_80_BITS and pairs * x.shape[1] <= _MAX_PRODUCTS_IN_80_BITS
    table, known = np.eye(width), ~np.isnan(x)
    one_by_one = np.full(width, as_r) | ~known.all(axis=1)
    with np.errstate(invalid="ignore"):
        scaled = _standardised(x)
        for i in np.flatnonzero(~one_by_one).tolist():  # Not by the BLAS, whose last bits vary.
            table[i, i + 1 :] = (scaled[i] * scaled[i + 1 :]).sum(axis=1)
    for i, j in itertools.combinations(range(width), 2) if one_by_one.any() else ():
        if one_by_one[i] or one_by_one[j]:
            both = x[[i, j]][:, known[i] & known[j]]
            if not (both.size and np.ptp(both, axis=1).all()):
                table[i, j] = math.nan
            else:
                table[i, j] = r_correlation(*both) if as_r else _standardised(both).prod(0).sum()
    return np.clip(np.triu(table) + np.triu(table, 1).T, -1, 1)


def _known_mean(values: Floats) -> float:
    known = values.ravel("F")
    return r_mean(known[~np.isnan(known)])


def _drop_stepwise(sizes: Floats, cutoff: float) -> Longs:
    """Go from the most correlated column down, and average afresh after each removal."""
    left = np.where(np.eye(len(sizes), dtype=bool), np.nan, sizes)
    order = np.argsort([-_known_mean(row) for row in left], kind="stable")
    left = left[np.ix_(order, order)]
    dropped = []
    for i, j in np.argwhere(np.triu(left > cutoff)):
        if not np.isnan(left[i, j]):
            worse = i if _known_mean(left[i]) > _known_mean(np.delete(left, j, axis=0)) else j
            left[worse] = left[:, worse] = np.nan
            dropped.append(worse)
    return order[sorted(dropped)]


def _drop_at_once(sizes: Floats, cutoff: float) -> Longs:
    """Of each pair, drop the column whose mean correlation with all the others is larger."""
    means = r_row_sums(np.nan_to_num(sizes.T), len(sizes))
    second, first = np.nonzero(np.triu(sizes > cutoff, 1).T)
    is_second = means[second] > means[first]
    return pd.unique(np.concatenate([second[is_second], first[~is_second]]))


def correlated_columns(table: Floats, cutoff: float, exact: bool | None = None) -> Longs:
    """Return the columns to drop. A missing correlation counts as none."""
    stepwise = len(table) < _STEPWISE_BELOW if exact is None else exact
    drop = _drop_stepwise if stepwise else _drop_at_once
    return drop(np.abs(table), cutoff)


@named_arguments
def findCorrelation(
    x: Any,
    cutoff: float = 0.9,
    verbose: bool = False,
    names: bool = False,
    exact: bool | None = None,
) -> Any:
    """Return the positions, from 0, of columns to drop so that no correlation exceeds `cutoff`.

    Args:
        x: A correlation matrix, such as `table.corr()`.
        cutoff: The largest absolute correlation to keep.
        verbose: Has no effect.
        names: Whether to return names in place of positions.
        exact: Whether to average the correlations afresh after each removal, which drops fewer
            columns. By default, if there are fewer than 100.

    >>> from pyrandomforest import load_dataset
    >>> findCorrelation(load_dataset("iris").iloc[:, :4].corr(), names=True)
    ['Petal.Length']
    """
    frame = as_frame(x, "x")
    flag("verbose", verbose)
    table = frame.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if table.shape != table.T.shape or not np.allclose(table, table.T, equal_nan=True):
        raise ValueError("x must be a symmetric matrix of correlations, such as table.corr().")
    if np.isnan(table).any():
        raise ValueError(
            "x has missing correlations, as a constant column gives. Drop such columns first: "
            "nearZeroVar finds them."
        )
    exact = None if exact is None else flag("exact", exact)
    places = correlated_columns(table, number("cutoff", cutoff, 0, 1), exact)
    return frame.columns[places].tolist() if flag("names", names) else places
