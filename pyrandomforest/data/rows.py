"""Which rows a fit uses, and the vectors that go with them: `subset`, `weights` and `strata`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import DESCRIPTIONS, Column, as_numbers, read_column
from pyrandomforest.data.columns.labels import Label
from pyrandomforest.data.columns.tables import as_series, has_index
from pyrandomforest.data.columns.text import read_groups
from pyrandomforest.data.formula.evaluation import Sources, evaluate
from pyrandomforest.data.formula.syntax import Node, parse_expression


class Subset(NamedTuple):
    """The chosen positions (None for all rows), and a mask of those whose condition is missing."""

    rows: Longs | None = None
    unknown: Bools | None = None


def read_subset(subset: Any, sources: Sources, index: pd.Index) -> Subset:
    """Read positions, a mask, labels, a slice, or a condition in R's syntax."""
    if subset is None:
        return Subset()
    if isinstance(subset, slice):
        return Subset(np.arange(len(index))[subset])
    if isinstance(subset, str):
        condition = evaluate(parse_expression(subset), sources)[0]
        if condition.kind != "logical":
            raise ValueError(f'subset={subset!r:.80} is not a condition, such as "age > 30".')
        return _from_mask(condition.values)
    if isinstance(subset, pd.Index) and subset.dtype.kind != "b":
        return Subset(_from_labels(subset, index))
    if isinstance(subset, tuple) and len(subset) == 1 and isinstance(subset[0], np.ndarray):
        subset = subset[0]  # What np.where returns.
    series = as_series(subset, "subset")
    column = as_numbers(read_column(series, "subset"), "subset")
    if column.kind == "logical":
        if len(series) != len(index):
            raise ValueError(f"subset is a mask of {len(series):,} for {len(index):,} rows.")
        return _from_mask(sources.vector(subset, "subset").values)
    if column.kind != "number":
        return Subset(_from_labels(pd.Index(series), index))
    return Subset(_from_positions(column.values, len(index)))


def _from_mask(truth: Floats) -> Subset:
    rows = np.flatnonzero(truth != 0)
    unknown = np.isnan(truth[rows])
    return Subset(rows, unknown if unknown.any() else None)


def _from_labels(labels: pd.Index, index: pd.Index) -> Longs:
    single = ~index.duplicated(keep=False)
    places = index[single].get_indexer(labels)
    if (places >= 0).all():
        return np.flatnonzero(single)[places]
    lacking = labels[places < 0]
    if len(absent := lacking[~lacking.isin(index)]):
        raise ValueError(f"subset has labels that the data's index lacks: {listing(absent)}.")
    raise ValueError(
        f"subset has labels that several rows share: {listing(lacking.unique())}. "
        "Give positions or a mask."
    )


def _from_positions(values: Floats, count: int) -> Longs:
    if not (values == np.floor(values)).all():
        raise ValueError("subset's positions must be whole numbers, with none missing.")
    if (values < 0).any():
        raise ValueError(
            "subset has negative positions. Write R's subset=-train as "
            "subset=np.setdiff1d(range(len(data)), train)."
        )
    if (values >= count).any():
        raise ValueError(
            f"subset has the position {values.max():.0f}, but the {count:,} rows count from 0. "
            "To choose rows by label, pass a pd.Index."
        )
    if len(values) == count > 2 and values.max() <= 1:
        raise ValueError("subset is all 0 and 1. If it is a mask, use .astype(bool).")
    return values.astype(np.int64)


class Rows(NamedTuple):
    """The data's index, the positions that `subset` chose, and those of them `na_action` kept."""

    index: pd.Index
    chosen: Longs | None
    kept: Longs | None

    @property
    def positions(self) -> Longs | None:
        """Where the remaining rows are in the data, or None if they are the data."""
        if self.chosen is None or self.kept is None:
            return self.kept if self.chosen is None else self.chosen
        return self.chosen[self.kept]

    def labels(self, rows: Longs | None) -> pd.Index:
        """Return the labels at these positions in the data, or for None all of them."""
        return self.index if rows is None else self.index.take(rows)


def _per_row(value: Any, argument: str, sources: Sources, rows: Rows) -> Column:
    """Read a column's name, or a vector as long as the data or as the rows that remain."""
    if isinstance(value, str):
        if sources.place(value) is None:
            raise ValueError(f"{argument}: {sources.not_found(value)}")
        return sources.setting(Node("name", value=value)).take(rows.positions)
    series = as_series(value, argument)
    # As in R, a vector as long as the data is cut with it, unless its labels say otherwise.
    stages = [(None, rows.positions), (rows.chosen, rows.kept), (rows.positions, None)]
    stages = [stage for stage in stages if len(rows.labels(stage[0])) == len(series)]
    if has_index(value):
        stages.sort(key=lambda stage: not series.index.equals(sources.row_labels(stage[0])))
    if stages:
        given_for, cut = stages[0]
        return sources.vector(value, argument, given_for).take(cut)
    remaining = len(rows.labels(rows.positions))
    left = f", of which {remaining:,} remain" if remaining != len(rows.index) else ""
    raise ValueError(f"{argument} has {len(series):,} values for {len(rows.index):,} rows{left}.")


def _refuse_rows(bad: Bools, rows: Rows, fault: str) -> None:
    if bad.any():
        raise ValueError(f"{fault} in rows {listing(rows.labels(rows.positions)[bad])}.")


def read_weights(value: Any, sources: Sources, rows: Rows) -> Floats:
    """Return the weights of the remaining rows, `(n_rows,)`, from a vector or a column's name."""
    column = as_numbers(_per_row(value, "weights", sources, rows), "weights")
    if column.kind not in ("number", "logical"):
        raise TypeError(f"weights must be numbers, not {DESCRIPTIONS[column.kind]}.")
    weights = np.array(column.values)
    bad = ~np.isfinite(weights) | (weights < 0)
    _refuse_rows(bad, rows, "weights must be finite and at least 0, but are missing or not so")
    if not weights.any():
        raise ValueError("weights are all 0, so no row could be drawn.")
    return weights


def read_strata(value: Any, sources: Sources, rows: Rows) -> tuple[Ints, tuple[Label, ...]]:
    """Return each remaining row's stratum from 0, `(n_rows,)`, and the strata's labels."""
    column = read_groups(_per_row(value, "strata", sources, rows), "strata")
    _refuse_rows(np.isnan(column.values), rows, "strata is missing")
    return (column.values - 1).astype(np.int32), column.levels


def read_clusters(value: Any, sources: Sources, rows: Rows) -> Ints:
    """Number each remaining row's cluster from 0, in the order in which they first appear."""
    column = read_groups(_per_row(value, "clusters", sources, rows), "clusters")
    _refuse_rows(np.isnan(column.values), rows, "clusters is missing")
    return pd.factorize(column.values)[0].astype(np.int32)
