"""Running totals of the trees' predictions for one set of rows, and the error after each tree."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.messages import argument_names
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import block_of
from pyrandomforest.engine.alignment import Alignment
from pyrandomforest.engine.forest import OutputOptions
from pyrandomforest.storage.state import State
from pyrandomforest.trees.format import Trees
from pyrandomforest.trees.totals import (
    NO_CLASS,
    count_errors,
    first_winners,
    fit_line,
    squared_errors,
    update_means,
    update_votes,
)

NO_CORRECTION = (0.0, 1.0)
"""The intercept and slope of a bias correction that leaves a prediction as it is."""


@dataclass
class Scores(ABC):
    y: Floats
    """The true values, `(n_rows,)`, centred like the totals. Empty if they are not known."""
    errors: Floats
    """The error after each tree, overall and by class, `(n_trees, 1 + n_classes)`, or NaN."""
    times: Ints
    """How many trees have scored each row, `(n_rows,)`."""

    def open(self, n_trees: int, n_blocks: int) -> None:
        """Make room for the errors of `n_trees` in all, and for each block's part of them."""
        self._n_known, width = len(self.errors), self.errors.shape[1]
        size = 8 * n_trees * width * (1 + 2 * n_blocks)
        require_memory(size, f"The errors of {n_trees:,} trees", f"Lower {argument_names().ntree}.")
        self.errors = np.vstack([self.errors, np.full((n_trees - self._n_known, width), np.nan)])
        self._losses = np.zeros((n_blocks, n_trees, 2, width))

    def update_errors(self, n_trees: int) -> None:
        """Work out the errors up to `n_trees`, which every block must have reached."""
        if n_trees > self._n_known:
            total = np.cumsum(self._losses[:, self._n_known : n_trees], axis=0)[-1]
            self.errors[self._n_known : n_trees] = _ratio(total)
            self._n_known = n_trees

    def close(self) -> None:
        self.update_errors(len(self.errors))
        del self._losses

    def _block(self, block: int) -> slice:
        return block_of(len(self.times), block, len(self._losses))

    def _set_error(self, tree: int, loss: Floats) -> None:
        self.errors[tree], self._n_known = _ratio(loss), tree + 1

    @abstractmethod
    def add(
        self,
        first: int,
        block: int,
        trees: Trees,
        offset: float,
        leaves: Ints,
        scored: Bools,
        lines: Floats,
        refit: bool,
    ) -> None:
        """Add trees, from place `first` on, to a block of the rows that `scored` marks.

        `offset` is added to their values. `lines`, `(n_trees, 2)`, has the bias correction after
        each tree of the forest, which `refit` works out here.
        """

    @abstractmethod
    def pool(self, other: Self, last: int, line: Floats, refit: bool) -> None:
        """Add another forest's totals, and note the error after the tree in place `last`."""

    def aligned(self, alignment: Alignment) -> Self:
        return self

    def write(self, state: State, name: str) -> None:
        state.put(f"{name}.errors", self.errors)
        state.put(f"{name}.times", self.times)


def _ratio(loss: Floats) -> Floats:
    """Divide losses, `(..., 2, width)`, by their counts. No count gives NaN."""
    counts = loss[..., 1, :]
    return loss[..., 0, :] / np.where(counts > 0, counts, np.nan)


@dataclass
class Votes(Scores):
    votes: Ints
    """`(n_rows, n_classes)`."""
    winners: Ints
    cutoff: Floats
    r_votes: Floats | None = None
    """After a `combine` on R's stream, the table that R would hold. Its ties decide R's draws."""

    def add(
        self,
        first: int,
        block: int,
        trees: Trees,
        offset: float,
        leaves: Ints,
        scored: Bools,
        lines: Floats,
        refit: bool,
    ) -> None:
        rows, losses = self._block(block), self._losses[block, first:]
        own = self.votes[rows], self.times[rows], self.winners[rows], self.y[rows]
        scratch = np.empty(len(own[0]) + 1, np.int32)
        update_votes(trees, leaves, scored, rows.start, self.cutoff, *own, scratch, losses)

    def pool(self, other: Self, last: int, line: Floats, refit: bool) -> None:
        self.votes += other.votes
        self.times += other.times
        self.set_winners(first_winners(self.votes, self.cutoff), last)

    def set_winners(self, winners: Ints, last: int) -> None:
        """Take these as the winners after the tree in place `last`."""
        self.winners, loss = winners, np.empty((2, self.errors.shape[1]))
        count_errors(winners, self.y, loss)
        self._set_error(last, loss)

    def break_ties(self, drawn: Ints, last: int) -> None:
        """Let each row's drawn class win, if no other has more votes for its cutoff."""
        rows, strength = np.arange(len(drawn)), self.votes / self.cutoff
        tied = (strength[rows, drawn] == strength[rows, self.winners]) & (self.times > 0)
        self.set_winners(np.where(tied, drawn, self.winners), last)

    def shares(self) -> Floats:
        """Return the votes as shares, which are NaN for a row that has none."""
        with np.errstate(invalid="ignore"):
            return self.votes / self.times[:, None]

    def aligned(self, alignment: Alignment) -> Self:
        classes = alignment.classes
        return replace(
            self,
            y=alignment.class_codes(self.y),
            errors=self.errors[:, [0, *(classes + 1)]],
            votes=self.votes.take(classes, axis=1),
            winners=alignment.class_codes(self.winners),
            cutoff=self.cutoff[classes],
            r_votes=None if self.r_votes is None else self.r_votes.take(classes, axis=1),
        )

    def write(self, state: State, name: str) -> None:
        super().write(state, name)
        state.put(f"{name}.votes", self.votes)
        state.put(f"{name}.winners", self.winners)
        state.put(f"{name}.r_votes", self.r_votes)


@dataclass
class Means(Scores):
    means: Floats
    """Each row's mean prediction, less `center` and before any bias correction."""
    center: float

    def add(
        self,
        first: int,
        block: int,
        trees: Trees,
        offset: float,
        leaves: Ints,
        scored: Bools,
        lines: Floats,
        refit: bool,
    ) -> None:
        rows, losses = self._block(block), self._losses[block, first:]
        own = rows.start, offset - self.center, self.means[rows], self.times[rows], self.y[rows]
        update_means(trees, leaves, scored, *own, refit, lines[first:], losses)

    def pool(self, other: Self, last: int, line: Floats, refit: bool) -> None:
        self.times += other.times
        their_share = other.times / np.maximum(self.times, 1)
        self.means += their_share * (other.means + (other.center - self.center) - self.means)
        if refit:
            fit_line(self.means, self.times, self.y, line)
        squared_errors(self.means, self.times, self.y, line, loss := np.empty((2, 1)))
        self._set_error(last, loss)

    def predictions(self, bias_correction: Floats | None) -> Floats:
        intercept, slope = NO_CORRECTION if bias_correction is None else bias_correction
        return np.where(self.times > 0, intercept + slope * self.means + self.center, np.nan)

    def write(self, state: State, name: str) -> None:
        super().write(state, name)
        state.put(f"{name}.means", self.means)


def new_scores(y: Floats | None, n_rows: int, options: OutputOptions) -> Votes | Means:
    """Return the totals of no trees."""
    n_classes, truth = len(options.cutoff), np.empty(0) if y is None else y - options.center
    require_memory(
        20 * n_rows * n_classes,
        f"The votes of {n_rows:,} rows for {n_classes:,} classes",
        "Use fewer classes. If the response is a quantity, make it numeric.",
    )
    common = truth, np.empty((0, 1 + n_classes)), np.zeros(n_rows, np.int32)
    if not n_classes:
        return Means(*common, np.zeros(n_rows), options.center)
    votes, winners = np.zeros((n_rows, n_classes), np.int32), np.full(n_rows, NO_CLASS, np.int32)
    return Votes(*common, votes, winners, options.cutoff)


def read_scores(state: State, name: str, scores: Votes | Means, n_trees: int) -> Votes | Means:
    """Fill empty totals from a file."""
    n_rows, n_classes = len(scores.times), scores.errors.shape[1] - 1
    scores.times = state.array(f"{name}.times", np.int32, n_rows, within=(0, n_trees))
    scores.errors = state.array(f"{name}.errors", np.float64, n_trees, 1 + n_classes)
    if isinstance(scores, Means):
        scores.means = state.array(f"{name}.means", np.float64, n_rows)
        return scores
    scores.votes = state.array(f"{name}.votes", np.int32, n_rows, n_classes, within=(0, n_trees))
    classes = NO_CLASS, n_classes - 1
    scores.winners = state.array(f"{name}.winners", np.int32, n_rows, within=classes)
    scores.r_votes = state.optional_array(f"{name}.r_votes", np.float64, n_rows, n_classes)
    return scores
