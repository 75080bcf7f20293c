"""Running totals of the trees' predictions for one set of rows: out of bag, or `xtest`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pyrandomforest.arrays import Bools, Floats, Ints
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.means import fit_line, follow_means, squared_error
from pyrandomforest.trees.votes import NO_CLASS, first_winners, follow_votes, rate_errors

NO_CORRECTION = (0.0, 1.0)
"""The intercept and slope that leave a prediction as it is."""


@dataclass
class Rows:
    """The rows being scored. Shared between forests, and never changed."""

    index: pd.Index
    y: Floats | None
    """Numbers or class codes. An unsupervised forest's go on past `index`, for its made-up rows."""
    x: Floats | None
    """The encoded predictors, which are never saved or pickled."""
    fingerprint: str = ""
    """Stands in for `x` and `y` once `x` is gone."""

    def __len__(self) -> int:
        return len(self.index if self.y is None else self.y)


@dataclass
class Scores(ABC):
    rows: Rows
    errors: Floats
    """The error after each tree, overall and then by class. NaN where it is not known."""
    times: Ints
    """How many trees have scored each row."""

    @abstractmethod
    def emptied(self) -> Self:
        """Return the totals of no trees."""

    @abstractmethod
    def add(
        self, first: int, trees: Trees, leaves: Ints, scored: Bools, lines: Floats, refit: bool
    ) -> None:
        """Add fresh trees from number `first` on. `lines` has the bias correction after each."""

    @abstractmethod
    def pool(self, other: Self, last: int, line: Floats, refit: bool) -> None:
        """Add another forest's totals, and note the error at tree number `last`."""

    def make_room(self, ntree: int) -> None:
        unknown = np.full((ntree - len(self.errors), self.errors.shape[1]), np.nan)
        self.errors = np.concatenate([self.errors, unknown])

    def _truth(self) -> Floats:
        return np.empty(0) if self.rows.y is None else self.rows.y


@dataclass
class Votes(Scores):
    votes: Ints
    winners: Ints
    cutoff: Floats
    r_votes: Floats | None = None
    """After a `combine` on R's stream, the table that R would hold. Its ties decide R's draws."""

    @classmethod
    def of(cls, rows: Rows, cutoff: Floats) -> Self:
        return cls(
            rows,
            errors=np.empty((0, 1 + len(cutoff))),
            times=np.zeros(len(rows), np.int32),
            votes=np.zeros((len(rows), len(cutoff)), np.int32),
            winners=np.full(len(rows), NO_CLASS, np.int32),
            cutoff=cutoff,
        )

    def emptied(self) -> Self:
        return self.of(self.rows, self.cutoff)

    def add(
        self, first: int, trees: Trees, leaves: Ints, scored: Bools, lines: Floats, refit: bool
    ) -> None:
        scratch, rates = np.empty(self.errors.shape[1]), self.errors[first:]
        tallies = self.votes, self.times, self.winners
        follow_votes(trees, leaves, scored, self.cutoff, *tallies, self._truth(), scratch, rates)

    def pool(self, other: Self, last: int, line: Floats, refit: bool) -> None:
        self.votes += other.votes
        self.times += other.times
        self.declare(first_winners(self.votes, self.cutoff), last)

    def declare(self, winners: Ints, last: int) -> None:
        """Take these as the winners at tree number `last`."""
        self.winners = winners
        rate_errors(winners, self._truth(), np.empty(self.errors.shape[1]), self.errors[last])

    def break_ties(self, drawn: Ints, last: int) -> None:
        """Let each row's drawn class win, if no other has more votes for its cutoff."""
        rows, strength = np.arange(len(drawn)), self.votes / self.cutoff
        level = (strength[rows, drawn] == strength[rows, self.winners]) & (self.times > 0)
        self.declare(np.where(level, drawn, self.winners), last)

    def shares(self) -> Floats:
        """Return the votes as shares, NaN for a row that has none."""
        with np.errstate(invalid="ignore"):
            return self.votes / self.times[:, None]


@dataclass
class Means(Scores):
    means: Floats
    """Less `center`, and before any bias correction."""
    center: float

    @classmethod
    def of(cls, rows: Rows, center: float) -> Self:
        times = np.zeros(len(rows), np.int32)
        return cls(rows, np.empty((0, 1)), times, np.zeros(len(rows)), center)

    def emptied(self) -> Self:
        return self.of(self.rows, self.center)

    def add(
        self, first: int, trees: Trees, leaves: Ints, scored: Bools, lines: Floats, refit: bool
    ) -> None:
        y, errors = self._truth() - self.center, self.errors[first:]
        follow_means(trees, leaves, scored, self.means, self.times, y, refit, lines, errors)

    def pool(self, other: Self, last: int, line: Floats, refit: bool) -> None:
        self.times += other.times
        their_share = other.times / np.maximum(self.times, 1)
        self.means += their_share * (other.means + (other.center - self.center) - self.means)
        y = self._truth() - self.center
        if refit:
            fit_line(self.means, self.times, y, line)
        self.errors[last] = squared_error(self.means, self.times, y, line)

    def predictions(self, line: Floats | None) -> Floats:
        intercept, slope = NO_CORRECTION if line is None else line
        return np.where(self.times > 0, intercept + slope * self.means + self.center, np.nan)
