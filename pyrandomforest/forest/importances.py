"""Running totals of the trees' importance figures."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyrandomforest.arrays import Floats


@dataclass
class Permutations:
    """Sums over the trees that have out-of-bag rows: columns by classes, then overall."""

    sums: Floats
    squares: Floats
    """Of the figures divided by `unit`."""
    unit: float
    """A power of two near the figures' size. It changes no digit, and keeps squares in range."""
    trees: int

    @classmethod
    def of(cls, columns: int, classes: int, variance: float = 1.0) -> Self:
        unit = float(np.ldexp(1.0, np.frexp(variance)[1] - 1))
        return cls(np.zeros((columns, classes + 1)), np.zeros((columns, classes + 1)), unit, 0)

    def __add__(self, other: "Permutations") -> "Permutations":
        unit = max(self.unit, other.unit)
        squares = self.squares * (self.unit / unit) ** 2 + other.squares * (other.unit / unit) ** 2
        return Permutations(self.sums + other.sums, squares, unit, self.trees + other.trees)

    def mean(self) -> Floats:
        return self.sums / (self.trees or np.nan)

    def standard_error(self) -> Floats:
        count, mean = self.trees or np.nan, self.mean() / self.unit
        # Where every tree agrees, rounding can leave a variance just below 0.
        return np.sqrt(np.maximum(self.squares / count - mean * mean, 0.0) / count) * self.unit
