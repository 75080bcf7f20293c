"""Fitted changes to a table, which stand between a model's predictors and its trees."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data import Schema
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.formula.functions import BY_ROW


class Step(ABC):
    """One fitted change to encoded columns, `(n_columns, n_rows)`."""

    @abstractmethod
    def apply(self, x: Floats) -> Floats:
        """Return the new columns as a C-ordered array, and leave `x` as it is."""

    @abstractmethod
    def sources(self) -> list[list[int]]:
        """List the positions of the columns that each new column is made from."""


@dataclass(frozen=True, eq=False)
class Rescale(Step):
    """Keeps some columns, as `(x - shift) / divisor + offset`, and fills their missing values.

    Each array is `(n_kept,)`. A fill of NaN leaves them missing.
    """

    kept: Longs
    shift: Floats
    divisor: Floats
    offset: Floats
    fill: Floats

    @classmethod
    def keeping(cls, kept: Longs) -> "Rescale":
        """Return a step that keeps these columns as they are, until its figures are set."""
        return cls(kept, *(np.full(len(kept), each) for each in (0.0, 1.0, 0.0, np.nan)))

    def apply(self, x: Floats) -> Floats:
        values = (x[self.kept] - self.shift[:, None]) / self.divisor[:, None] + self.offset[:, None]
        return np.ascontiguousarray(np.where(np.isnan(values), self.fill[:, None], values))

    def sources(self) -> list[list[int]]:
        return self.kept[:, None].tolist()


@dataclass(frozen=True, eq=False)
class Recode(Step):
    """Turns one schema's codes into those of another, which has its levels in another order.

    A ranger forest may have its own order if it is seeded, is R's, or was saved before format 3.
    """

    source: Schema
    target: Schema

    @property
    def is_possible(self) -> bool:
        """Whether both have the same columns, with the same levels."""
        old, new = (
            [(each.name, set(each.levels)) for each in schema.predictors]
            for schema in (self.source, self.target)
        )
        return old == new

    def new_codes(self) -> dict[int, Floats]:
        """Return the new code of each old level, `(n_levels,)`, for each column that changes."""
        found, pairs = {}, zip(self.source.predictors, self.target.predictors, strict=True)
        for column, (old, new) in enumerate(pairs):
            if old.levels != new.levels:
                codes = {level: code for code, level in enumerate(new.levels, 1)}
                found[column] = np.array([codes[level] for level in old.levels], np.float64)
        return found

    def apply(self, x: Floats) -> Floats:
        result = x.copy() if (changed := self.new_codes()) else x
        for column, codes in changed.items():
            result[column] = Column(x[column]).lookup(codes)
        return result

    def sources(self) -> list[list[int]]:
        return [[column] for column in range(len(self.source.predictors))]


@dataclass(frozen=True, eq=False)
class InPlace(Step):
    """A step that changes some of `n_columns`, and keeps their places."""

    n_columns: int

    def sources(self) -> list[list[int]]:
        return [[column] for column in range(self.n_columns)]


class LookupTable(NamedTuple):
    """A value for each of a column's ascending keys, and one for anything else but NaN."""

    column: int
    keys: Floats
    values: Floats
    other: float


@dataclass(frozen=True, eq=False)
class Lookup(InPlace):
    """Replaces the values of some columns by tables."""

    tables: tuple[LookupTable, ...]

    @property
    def columns(self) -> list[int]:
        return [each.column for each in self.tables]

    def apply(self, x: Floats) -> Floats:
        result = x.copy()
        for column, keys, values, other in self.tables:
            places = np.searchsorted(keys[:-1], x[column])
            found = np.where(keys[places] == x[column], values[places], other)
            result[column] = np.where(np.isnan(x[column]), np.nan, found)
        return result


@dataclass(frozen=True, eq=False)
class Logarithm(InPlace):
    """Takes the logarithm of some columns plus an offset. Below 0 it is minus infinity, as at 0."""

    columns: Longs
    offset: float
    base: float

    def apply(self, x: Floats) -> Floats:
        result, base = x.copy(), Column(np.array([self.base]))
        for column in self.columns:
            values = Column(np.maximum(x[column] + self.offset, 0.0))
            with np.errstate(divide="ignore"):
                result[column] = BY_ROW["log"](values, base).values
        return result


@dataclass(frozen=True, eq=False)
class Indicators(Step):
    """Adds, for some columns, one that is 1 where they are missing."""

    n_columns: int
    columns: Longs

    def apply(self, x: Floats) -> Floats:
        return np.vstack([x, np.isnan(x[self.columns])])

    def sources(self) -> list[list[int]]:
        return [[column] for column in (*range(self.n_columns), *self.columns.tolist())]


@dataclass(frozen=True, eq=False)
class Projection(Step):
    """Replaces some columns by weighted sums of them, which come after the other columns."""

    n_columns: int
    columns: Longs
    loadings: Floats
    """`(len(columns), n_components)`."""

    @property
    def others(self) -> Longs:
        return np.delete(np.arange(self.n_columns), self.columns)

    def apply(self, x: Floats) -> Floats:
        sums = np.zeros((self.loadings.shape[1], x.shape[1]))
        with np.errstate(invalid="ignore"):
            for column, weights in zip(self.columns, self.loadings, strict=True):
                sums += weights[:, None] * x[column]  # Not by the BLAS, whose last bits vary.
        return np.vstack([x[self.others], sums])

    def sources(self) -> list[list[int]]:
        return self.others[:, None].tolist() + [self.columns.tolist()] * self.loadings.shape[1]
