"""The encoded rows that a model is fitted on, and their fingerprint."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.sparse import SparseTable, Table, as_dense
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.labels import Label
from pyrandomforest.data.compact import (
    count_stored,
    each_column,
    stored_columns,
    take_columns,
    take_rows,
)
from pyrandomforest.data.schema import Schema
from pyrandomforest.data.variables import Variable

# A table with more cells, of which at most a tenth are not 0, has a digest of those alone. Saved
# models hold fingerprints, so these must never change.
_MAX_CELLS_DIGESTED, _SPARSE = 2**27, "sparse-"


def _by_label(variable: Variable, values: Floats, first_code: int) -> Floats:
    """Return a column's values, with the same bytes for any order of its levels."""
    if variable.levels:
        ranks = np.argsort(np.argsort([str(level) for level in variable.levels]))
        known = ~np.isnan(values)
        values = np.where(known, ranks[np.where(known, values - first_code, 0).astype(int)], -1)
    return np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8", copy=False)


@dataclass(frozen=True)
class TrainingSet:
    """Training rows, or test rows. No array is the caller's memory, and none is ever changed."""

    schema: Schema
    x: Any
    """The predictors, `(n_columns, n_rows)`, with factors as codes from 1.

    They are float64, or any `Table` if they were read with `compact`, as a forest's may be.
    They are never saved, so a loaded model's are `(0, n_rows)`.
    """
    y: Floats | None
    """The response, as numbers, classes from 0 or coded survival times, `(n_rows,)`."""
    index: pd.Index
    positions: Longs
    """Where each row is in the table as it was given."""
    weights: Floats | None = None
    strata: Ints | None = None
    """Each row's position in `strata_levels`."""
    strata_levels: tuple[Label, ...] = ()
    na_exclude_index: tuple[pd.Index, Longs] | None = None
    """Under `na_exclude`, the index before rows were dropped, and the positions that were kept."""
    text_columns: tuple[Label, ...] = ()
    """The predictors that arrived as text."""
    inbag: Ints | None = None
    """Bags that the user gave, `(n_trees, n_rows)`."""
    clusters: Ints | None = None
    """Each row's subject, site or block, numbered from 0 with no gaps."""
    n_dropped: int = 0
    """How many rows were dropped for missing values."""
    saved_fingerprint: str = ""
    saved_as_column: dict[str, int] = field(default_factory=dict)
    """For weights, strata or clusters that were not saved, the predictor that they repeat."""

    def __len__(self) -> int:
        return len(self.index)

    @classmethod
    def of(
        cls, schema: Schema, x: Table | None, y: Floats | None, index: pd.Index
    ) -> "TrainingSet":
        """Make a set of all the rows of a table. `x` is None if the predictors are not known."""
        x = np.empty((0, len(index))) if x is None else x
        return cls(schema, x, y, index, np.arange(len(index), dtype=np.int64))

    @property
    def has_x(self) -> bool:
        return len(self.x) > 0

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the rows, whatever the order of their columns and levels.

        It is "" if the predictors were never known. Saved models hold it, so it must never change.
        """
        if not self.has_x:
            return self.saved_fingerprint
        schema, digest = self.schema, hashlib.sha256()
        x, saved = self.x, self.saved_fingerprint
        if saved:  # Older files have the digest of every cell, whatever the table.
            skips_zeros = saved.startswith(_SPARSE)
        else:
            skips_zeros = x.size > _MAX_CELLS_DIGESTED and 10 * count_stored(x) <= x.size
        for part in self._column_parts(skips_zeros):
            digest.update(part)
        if schema.response is not None and self.y is not None:
            digest.update(_by_label(schema.response, self.y, 0).data)
        return _SPARSE * skips_zeros + digest.hexdigest()

    def _column_parts(self, skips_zeros: bool) -> Iterator[Any]:
        """Yield the arrays that stand for the predictors in the fingerprint."""
        variables, order = self.schema.predictors, np.argsort(list(map(str, self.schema.names)))
        if isinstance(self.x, SparseTable):
            whole = np.zeros(len(self), "<f8")
            for column, (rows, values) in zip(order, stored_columns(self.x, order), strict=True):
                values = _by_label(variables[column], values, 1)
                if skips_zeros:
                    yield from _stored_parts(rows, values)
                else:
                    whole[rows] = values
                    yield whole
                    whole[rows] = 0
            return
        for column, values in zip(order, each_column(self.x, order), strict=True):
            values = _by_label(variables[column], values, 1)
            if skips_zeros:
                yield from _stored_parts(rows := np.flatnonzero(values), values[rows])
            else:
                yield values

    @cached_property
    def targets(self) -> Floats:
        """The response. Without one, 0 for each real row and then 1 for each synthetic row."""
        return np.repeat([0.0, 1.0], len(self)) if self.y is None else self.y

    @property
    def relative_weights(self) -> Floats:
        """The weights over the largest, or all 1 if there are none, `(n_rows,)`."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.max()

    @property
    def stratum_codes(self) -> Ints:
        """The stratum of each of `targets`, or all 0 if there are no strata."""
        return np.zeros(len(self.targets), np.int32) if self.strata is None else self.strata

    @property
    def lacks_weights(self) -> bool:
        """Whether the fit had weights that its file left out."""
        return "weights" in self.saved_as_column

    def _per_row(self, name: str, column: Floats) -> np.ndarray:
        """Turn a predictor's values into weights, strata or clusters, as `name` says."""
        if name == "clusters":
            return pd.factorize(column)[0].astype(np.int32)
        return column if name == "weights" else _codes(column)[1]

    def _possible_originals(self, name: str, values: np.ndarray) -> Longs:
        """Rule out, from a few rows, most predictors that `_per_row` would not turn into these."""
        if name == "clusters":  # The original is constant within the largest cluster.
            rows = np.flatnonzero(values == np.bincount(values).argmax())
            some = as_dense(take_rows(self.x, rows))
            return np.flatnonzero((some == some[:, :1]).all(axis=1))
        # The original is least and greatest in the same rows as its copy.
        rows = np.array([values.argmin(), values.argmax(), *range(min(64, len(self)))])
        some = as_dense(take_rows(self.x, rows)).T
        low, high = some[:2]
        alike = ~((some < low) | (some > high)).any(axis=0)
        if name == "weights":
            alike &= high == values.max()
        return np.flatnonzero(alike & ((low != high) | (np.ptp(values) == 0)))

    def repeated_columns(self) -> dict[str, int]:
        """Find any predictor that the weights, strata or clusters copy, which no file may hold."""
        found = dict(self.saved_as_column)
        for name in ("weights", "strata", "clusters"):
            if (values := getattr(self, name)) is not None and self.has_x:
                suspects = self._possible_originals(name, values)
                for column, own in zip(suspects, each_column(self.x, suspects), strict=True):
                    if np.array_equal(self._per_row(name, own), values):
                        found.setdefault(name, int(column))
                        break
        return found

    def with_x(self, x: Table) -> "TrainingSet":
        """Put back the predictors that saving left out."""
        restored: dict = {
            name: self._per_row(name, *each_column(x, [column]))
            for name, column in self.saved_as_column.items()
        }
        return replace(self, x=x, saved_as_column={}, **restored)

    def take(self, rows: Longs | None = None, columns: Longs | None = None) -> "TrainingSet":
        """Return some rows of some columns, as float64. Classes and strata with no row go."""
        rows = np.arange(len(self)) if rows is None else rows
        columns = np.arange(len(self.x)) if columns is None else columns
        if isinstance(self.x, SparseTable):
            x = take_columns(take_rows(self.x, rows), columns).dense()
        else:
            x = as_dense(self.x[np.ix_(columns, rows)])
        response = self.schema.response
        y = None if self.y is None else self.y[rows]
        if y is not None and response is not None and response.levels:
            used, codes = _codes(y)
            y = codes.astype(np.float64)
            response = replace(response, levels=tuple(response.levels[k] for k in used), absent=())
        predictors = map(_with_absent_levels, (self.schema.predictors[c] for c in columns), x)
        used, strata = ([], None) if self.strata is None else _codes(self.strata[rows])
        return TrainingSet(
            schema=replace(self.schema, predictors=tuple(predictors), response=response),
            x=x,
            y=y,
            index=self.index.take(rows),
            positions=self.positions[rows],
            weights=None if self.weights is None else self.weights[rows],
            strata=strata,
            strata_levels=tuple(self.strata_levels[k] for k in used),
            clusters=None if self.clusters is None else _codes(self.clusters[rows])[1],
        )


def _stored_parts(rows: Longs, values: Floats) -> tuple[np.ndarray, ...]:
    return np.array([len(rows)], "<i8"), rows.astype("<i8"), values


def _codes(values: np.ndarray) -> tuple[list[int], Ints]:
    """Return the distinct values as whole numbers, and each value's place among them."""
    distinct, codes = np.unique(values, return_inverse=True)
    return np.nan_to_num(distinct).clip(0, 2**31 - 1).astype(int).tolist(), codes.astype(np.int32)


def _with_absent_levels(variable: Variable, codes: Floats) -> Variable:
    if variable.kind != "factor":
        return variable
    return replace(variable, absent=tuple(Column(codes, "factor", variable.levels).unused_levels()))
