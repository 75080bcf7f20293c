"""Fitted changes to a table, which stand between a model's predictors and its trees."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data import Schema
from pyrandomforest.data.columns.column import Column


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
