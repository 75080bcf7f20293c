"""`rfImpute`: filling missing values from the rows that a forest finds similar."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, whole_number
from pyrandomforest._util.arrays import Bools, Floats, Longs
from pyrandomforest._util.messages import progress
from pyrandomforest._util.threads import in_order, spans, thread_count
from pyrandomforest.data import TrainingSet, Variable, as_frame, as_series, formula_or_table
from pyrandomforest.data.columns.column import Column, as_numbers, read_column
from pyrandomforest.data.columns.labels import as_label, match_labels
from pyrandomforest.data.columns.missing import rough_value
from pyrandomforest.data.columns.tables import align, column_names, column_places, has_index
from pyrandomforest.engine.accumulators.errors import OutOfBag, routed
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.engine.forest import MAX_TREES, Forest
from pyrandomforest.engine.refits import Refits, check_options
from pyrandomforest.rbase.arithmetic import large_offset, r_mean, r_sum
from pyrandomforest.rbase.random import draws_for

Sparse = Any
"""scipy's compressed rows, which is not imported just to name a type."""

_PAIRS_AT_ONCE = 1 << 20
_CELLS_AT_ONCE = 1 << 22
_GUARD = 1e-8
"""What R adds to a sum of proximities before it divides by it."""
_NEAR_TIE = 1 - 1e-9
_LARGE_LEAF = 128
"""The mean size of a row's leaves above which its pairs are too many to weigh one by one."""


class Neighbours:
    """The rows in each leaf of a forest. With `out_of_bag`, only those that were not drawn."""

    def __init__(self, forest: Forest, x: Floats, out_of_bag: bool, n_jobs: int) -> None:
        from scipy.sparse import csr_array

        trees = kept_trees(forest)
        oob_mask = forest[OutOfBag].oob_mask(range(forest.n_trees))
        oob_mask |= not out_of_bag
        leaves = np.vstack([found for _, _, found in routed(forest, x, out_of_bag, n_jobs)])
        row, tree = np.nonzero(oob_mask.T)
        places = row, trees.starts[tree] + leaves[tree, row]
        shape = x.shape[1], len(trees.nodes)
        self._leaves = csr_array((np.ones(len(row), np.int32), places), shape)
        self._members = self._leaves.T.tocsr()
        padded = np.pad(oob_mask.T, ((0, 0), (0, -forest.n_trees % 64)))
        self._oob_bits = np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64).T.copy()
        self._n_jobs = n_jobs

    def _proximities(self, rows: Longs) -> tuple[Longs, Sparse]:
        shared = self._leaves[rows] @ self._members
        shared.sort_indices()
        own = np.repeat(rows, np.diff(shared.indptr))
        n_trees_in_common = np.zeros(shared.nnz, np.int32)
        for words in self._oob_bits:
            n_trees_in_common += np.bitwise_count(words[own] & words[shared.indices])
        shared.data = shared.data / n_trees_in_common
        return rows, shared

    def mean_leaf_sizes(self, rows: Longs) -> Floats:
        """Return the mean number of rows in the leaves that each of these rows is in."""
        return self._total_leaf_sizes(rows) / np.maximum(1, np.diff(self._leaves.indptr)[rows])

    def leaf_totals(self, rows: Longs, table: Sparse) -> Sparse:
        """Add up `table`, `(n_rows, n_columns)`, over every leaf that each of these rows is in."""
        return self._leaves[rows] @ (self._members @ table)

    def _total_leaf_sizes(self, rows: Longs) -> Longs:
        return self._leaves[rows] @ np.diff(self._members.indptr).astype(np.int64)

    def of(self, rows: Longs) -> Iterator[tuple[Longs, Sparse]]:
        """Yield blocks of the rows, each with its sparse proximities, `(n_block, n_rows)`."""
        pairs = np.minimum(self._total_leaf_sizes(rows), self._leaves.shape[0])
        block = np.cumsum(pairs) // _PAIRS_AT_ONCE
        blocks = np.split(rows, np.flatnonzero(np.diff(block)) + 1)
        return in_order(self._proximities, blocks, self._n_jobs)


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


def _originals(x: Any, y: Any, data: Any, training: TrainingSet) -> list[pd.Series]:
    """Return the response and the predictors as the user had them, where they were columns."""
    schema, by_formula = training.schema, isinstance(x, str)
    table = data if by_formula else x
    frame = pd.DataFrame() if table is None else as_frame(table)
    places = column_places(column_names(frame))

    def original(variable: Variable, decoded: pd.Series) -> pd.Series:
        if variable.expression is not None or str(variable.name) not in places:
            return decoded
        return frame.iloc[training.positions, places[str(variable.name)]]

    assert schema.response is not None
    assert training.y is not None
    if by_formula:
        response = original(schema.response, schema.decode_response(training.y))
    else:
        index = frame.index if has_index(x) and has_index(y) else None
        name = schema.response.name
        while str(name) in places:
            name = f"{name}_"
        response = align(as_series(y, "y"), index, "y").iloc[training.positions].rename(name)
    pairs = zip(schema.predictors, training.x, strict=True)
    columns = [response, *(original(each, each.decode(values)) for each, values in pairs)]
    return [column.reset_index(drop=True) for column in columns]


def _with_labels(series: pd.Series, missing: Bools, fills: pd.Series) -> pd.Series:
    """Put categorical fills into a column of any type, which may lack some of their labels."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        own, theirs = series.cat.categories, fills.cat.categories
        places = np.array(match_labels(map(as_label, theirs), list(map(as_label, own))))
        codes = fills.cat.codes.to_numpy()
        if (places[codes[missing]] >= 0).all():
            codes = np.where(missing, places[codes], series.cat.codes)
            return pd.Series(pd.Categorical.from_codes(codes, dtype=series.dtype), name=series.name)
        categories = theirs.append(own[~own.isin(theirs)])
        series = series.cat.set_categories(categories)
    elif series.dtype.kind in "fiu" and (missing.all() or fills.cat.categories.dtype.kind == "O"):
        series = series.astype(object)
    return series.mask(missing, fills.astype(object).astype(series.dtype))


def with_fills(series: pd.Series, variable: Variable, values: Floats) -> pd.Series:
    """Fill the user's column from encoded values. It keeps its type, if that can hold the fills."""
    column = read_column(series, f"Column {variable.name!r}")
    if not (missing := np.isnan(column.values)).any():
        return series
    fills = variable.decode(values)
    if variable.levels:
        return _with_labels(series, missing, fills)
    if column.kind == "logical":
        return series.mask(missing, (fills > 0.5).astype(series.dtype))
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.mask(missing, fills.dt.to_period(series.dtype.freq))
    if series.dtype.kind not in ("f" if variable.kind == "number" else "mM"):
        return fills.rename(series.name)
    if getattr(series.dtype, "tz", None) is None and fills.dtype.kind == "M":
        fills = fills.dt.tz_localize(None)
    return series.mask(missing, fills.astype(series.dtype))


def rfImpute(
    x: Any,
    y: Any = None,
    iter: int = 5,
    ntree: int = 300,
    *,
    data: Any = None,
    subset: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return the response and then the predictors, with the predictors' missing values filled.

    They start as by `na_roughfix`. Each round grows a forest and fills them again: a number
    with the mean of its column weighted by proximity, a factor with its nearest level.

    Args:
        x: A formula, or the predictors.
        y: The response, which must be complete; or a formula's data.
        iter: The number of rounds.
        ntree: The trees in each round.
        data: The table in which the formula's names are looked up.
        subset: The rows to use, as in `randomForest`.
        random_state: A seed for the parallel engine.
        n_jobs: The most threads to use.
        options: Any other arguments of `randomForest`. `do_trace=True` prints each round's error.

    >>> from pyrandomforest import load_dataset
    >>> air = load_dataset("airquality")
    >>> filled = rfImpute("Temp ~ .", air, iter=2, ntree=50, random_state=1)
    >>> int(air.isna().sum().sum()), int(filled.isna().sum().sum()), filled.columns[0]
    (44, 0, 'Temp')
    """
    reserved = ["xtest", "ytest", "na_action", "proximity", "keep_forest"]
    if "clusters" in options:
        raise TypeError("rfImpute() takes no clusters. Leave it out.")
    check_options(rfImpute, options, reserved)
    rounds, ntree = whole_number("iter", iter), whole_number("ntree", ntree, most=MAX_TREES)
    threads, oob_prox = thread_count(n_jobs), options.pop("oob_prox", None)
    out_of_bag = oob_prox is None or flag("oob_prox", oob_prox)
    if options.get("do_trace") is True:
        options["do_trace"] = ntree
    options |= {"data": data, "subset": subset, "random_state": random_state, "n_jobs": n_jobs}
    refits = Refits.read("rfImpute", x, y, options, keep_missing=True)
    training, variables = refits.training, refits.training.schema.predictors
    response, *columns = _originals(*formula_or_table("rfImpute", x, y, None, data), training)
    table, incomplete = training.x.copy(), {}
    for j in np.flatnonzero(np.isnan(table).any(axis=1)).tolist():
        kind = as_numbers(read_column(columns[j], "x"), "x").kind
        incomplete[j] = Column(training.x[j], kind)
        table[j, np.isnan(table[j])] = rough_value(incomplete[j], variables[j].name)
    refits = replace(refits, training=replace(training, x=table))
    with draws_for(random_state) as (_, seed), progress(rounds, "round") as report:
        for done in range(rounds if incomplete else 0):
            own = None if seed is None else (seed + done) % 2**64
            forest = refits.fit(ntree=ntree, random_state=own)
            refill(table, incomplete, Neighbours(forest, table, out_of_bag, threads), seed is None)
            report(done + 1)
    for j in incomplete:
        columns[j] = with_fills(columns[j], variables[j], table[j])
    # The complete columns may still be views of the caller's array.
    return pd.concat([response, *columns], axis=1).set_axis(training.index).copy()
