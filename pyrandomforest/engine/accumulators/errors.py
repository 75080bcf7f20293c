"""The predictions for the out-of-bag rows and a test set, and their error after each tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest._util.messages import argument_names, warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import block_of, in_order, spans
from pyrandomforest.data import TrainingSet
from pyrandomforest.data.compact import take_rows
from pyrandomforest.data.schema import Task
from pyrandomforest.engine.accumulators.trees import KeptTrees, lengthened
from pyrandomforest.engine.alignment import Alignment
from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import Accumulator, Forest, OutputOptions
from pyrandomforest.storage.records import NOT_NEGATIVE, Array, Record, Value
from pyrandomforest.storage.state import State, require
from pyrandomforest.trees.format import Trees, take
from pyrandomforest.trees.routing import NO_LEAF, find_leaves, routable_rows
from pyrandomforest.trees.totals import (
    NO_CLASS,
    count_errors,
    first_winners,
    squared_errors,
    sum_shares,
    update_means,
    update_votes,
)

NO_CORRECTION = (0.0, 1.0)
"""The intercept and slope of a bias correction that leaves a prediction as it is."""
_ROWS_TIMES_TREES = 1 << 20


@dataclass
class Scores(ABC):
    """Running totals of the trees' predictions for one set of rows, and the error curve."""

    y: Floats
    """The true values, `(n_rows,)`, centred like the totals. Empty if they are not known."""
    errors: Floats
    """The error after each tree, overall and by class, `(n_trees, 1 + n_classes)`, or NaN."""
    times: Ints
    """How many trees have scored each row, `(n_rows,)`."""
    stored: ClassVar[Record] = Record(
        times=Array(np.int32, "n_scored", within=(0, "n_trees")),
        errors=Array(np.float64, "n_trees", "n_classes + 1"),
    )

    def open(self, lines: Floats, n_blocks: int, refit: bool = False) -> None:
        """Make room for the errors of all the trees, and for each block's part of them.

        `lines`, `(n_trees, 2)`, has the bias correction after each tree. With `refit`, it is
        worked out from these rows as the trees are added.
        """
        self.lines, self._refit, n_trees = lines, refit, len(lines)
        self._n_known, width = len(self.errors), self.errors.shape[1]
        size = 8 * n_trees * width * (1 + 2 * n_blocks)
        require_memory(size, f"The errors of {n_trees:,} trees", f"Lower {argument_names().ntree}.")
        self.errors = np.vstack([self.errors, np.full((n_trees - self._n_known, width), np.nan)])
        self.losses = np.zeros((n_blocks, n_trees, 2, width))

    def update_errors(self, n_trees: int) -> None:
        """Work out the errors up to `n_trees`, which every block must have reached."""
        if n_trees > self._n_known:
            total = np.cumsum(self.losses[:, self._n_known : n_trees], axis=0)[-1]
            self.errors[self._n_known : n_trees] = _ratio(total)
            self._n_known = n_trees

    def close(self) -> None:
        self.update_errors(len(self.errors))
        del self.losses

    def _block(self, block: int) -> slice:
        return block_of(len(self.times), block, len(self.losses))

    def _set_error(self, tree: int, loss: Floats) -> None:
        self.errors[tree], self._n_known = _ratio(loss), tree + 1

    @abstractmethod
    def add(
        self, first: int, block: int, trees: Trees, offset: float, leaves: Ints, scored: Bools
    ) -> None:
        """Add trees, from place `first` on, to a block of the rows that `scored` marks.

        `offset` is added to their values.
        """

    @abstractmethod
    def pool(self, other: Self, last: int) -> None:
        """Add another forest's totals, and note the error after the tree in place `last`."""

    @abstractmethod
    def predictions(self, bias_correction: Floats | None) -> np.ndarray:
        """Return each row's number or class, as `Outcome.predicted` does, `(n_rows,)`."""

    def aligned(self, alignment: Alignment) -> Self:
        return self

    def loaded(self, state: State, prefix: str, forest: Forest) -> Self:
        """Return these empty totals, filled from a file."""
        sizes = forest.sizes() | {"n_scored": len(self.times)}
        return replace(self, **self.stored.get(state, prefix, sizes))


def _ratio(loss: Floats) -> Floats:
    """Divide losses, `(..., 2, width)`, by their counts. No count gives NaN."""
    counts = loss[..., 1, :]
    return loss[..., 0, :] / np.where(counts > 0, counts, np.nan)


@dataclass
class VoteTotals(Scores):
    """A classifier's totals: each row's votes, and the class that they elect."""

    votes: Ints
    """`(n_rows, n_classes)`."""
    winners: Ints
    cutoff: Floats
    r_votes: Floats | None = None
    """After a `combine` on R's stream, the table that R would hold. Its ties decide R's draws."""
    stored = Record(
        **Scores.stored.fields,
        votes=Array(np.int32, "n_scored", "n_classes", within=(0, "n_trees")),
        winners=Array(np.int32, "n_scored", within=(NO_CLASS, "n_classes - 1")),
        r_votes=Array(np.float64, "n_scored", "n_classes", default=None),
    )

    def add(
        self, first: int, block: int, trees: Trees, offset: float, leaves: Ints, scored: Bools
    ) -> None:
        rows, losses = self._block(block), self.losses[block, first:]
        own = self.votes[rows], self.times[rows], self.winners[rows], self.y[rows]
        scratch = np.empty(len(own[0]) + 1, np.int32)
        last = self.losses[block, first - 1]
        if not first or not last.any():  # No loss was kept for the tree before.
            count_errors(*own[2:], last := np.empty_like(last))
        update_votes(trees, leaves, scored, rows.start, self.cutoff, *own, scratch, last, losses)

    def pool(self, other: Self, last: int) -> None:
        self.votes += other.votes
        self.times += other.times
        self.set_winners(first_winners(self.votes, self.cutoff), last)

    def predictions(self, bias_correction: Floats | None) -> Ints:
        return self.winners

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


@dataclass
class Means(Scores):
    """A regression's totals: each row's mean prediction."""

    means: Floats
    """Each row's mean prediction, less `center` and before any bias correction."""
    center: float
    stored = Record(**Scores.stored.fields, means=Array(np.float64, "n_scored"))

    def add(
        self, first: int, block: int, trees: Trees, offset: float, leaves: Ints, scored: Bools
    ) -> None:
        rows, losses = self._block(block), self.losses[block, first:]
        own = rows.start, offset - self.center, self.means[rows], self.times[rows], self.y[rows]
        update_means(trees, leaves, scored, *own, self._refit, self.lines[first:], losses)

    def pool(self, other: Self, last: int) -> None:
        self.times += other.times
        their_share = other.times / np.maximum(self.times, 1)
        self.means += their_share * (other.means + (other.center - self.center) - self.means)
        self._measure(last, self.lines[last], self._refit)

    def set_means(self, means: Floats, last: int) -> None:
        """Take these as the means after the tree in place `last`, with no bias correction."""
        self.means = means
        self._measure(last, np.array(NO_CORRECTION), False)

    def _measure(self, last: int, line: Floats, refit: bool) -> None:
        squared_errors(self.means, self.times, self.y, refit, line, loss := np.empty((2, 1)))
        self._set_error(last, loss)

    def predictions(self, bias_correction: Floats | None) -> Floats:
        intercept, slope = NO_CORRECTION if bias_correction is None else bias_correction
        return np.where(self.times > 0, intercept + slope * self.means + self.center, np.nan)


def new_scores(y: Floats | None, n_rows: int, options: OutputOptions) -> VoteTotals | Means:
    """Create empty totals: votes for a classifier, and means for a regression."""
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
    return VoteTotals(*common, votes, winners, options.cutoff)


@dataclass
class OutOfBag(Accumulator):
    """Each training row's prediction by the trees whose bags left it out, and the error."""

    scores: VoteTotals | Means
    packed_masks: NDArray[np.uint8] | None
    """Each tree's out-of-bag rows, eight to a byte. R's files do not have them."""
    given_bags: bool = False
    """Whether the user gave the bags, which were otherwise drawn row by row."""
    is_scored: bool = True
    """If not, only the masks are kept: no row has a prediction, and the errors are NaN."""
    by_rows = True
    stored = Record(
        packed_masks=Array(np.uint8, "n_trees", "n_bytes", key="masks", default=None),
        given_bags=Value(bool, default=False),
        is_scored=Value(bool, default=True),
    )

    def oob_mask(self, trees: range) -> Bools:
        """Mark the out-of-bag rows of some trees, as `(n_trees, n_rows)`."""
        assert self.packed_masks is not None
        packed = self.packed_masks[trees.start : trees.stop]
        return np.unpackbits(packed, axis=1, count=len(self.scores.times)).view(np.bool_)

    @classmethod
    def start(cls, forest: Forest) -> Self:
        y = forest.rows.targets
        masks = np.empty((0, -(-len(y) // 8)), np.uint8)
        given_bags = forest.rows.inbag is not None
        truth = None if forest.task == Task.SURVIVAL else y  # Its means are of risk scores.
        return cls(new_scores(truth, len(y), forest.options), masks, given_bags=given_bags)

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        assert self.packed_masks is not None
        remedy = f"Lower {argument_names().ntree}."
        self.packed_masks = lengthened(self.packed_masks, n_trees, "bags", remedy)
        task.route_oob |= self.is_scored
        lines = np.tile(NO_CORRECTION, (n_trees, 1))
        self.scores.open(lines, task.n_blocks, forest.options.corr_bias)

    def add(self, forest: Forest, batch: BatchResult, block: int) -> Callable[[], None] | None:
        if self.is_scored and not batch.is_voted:
            rows = batch.leaves, batch.oob_mask
            self.scores.add(batch.first, block, batch.trees, batch.offset, *rows)
        return None if block else lambda: self._keep_masks(batch)

    def _keep_masks(self, batch: BatchResult) -> None:
        assert self.packed_masks is not None
        self.packed_masks[batch.places] = np.packbits(batch.oob_mask, axis=1)

    def close(self, forest: Forest, n_jobs: int) -> None:
        self.scores.close()
        forest.bias_correction = self.scores.lines[-1].copy() if forest.options.corr_bias else None

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        own, masks = cls.start(merged), [part[cls].packed_masks for part in parts]
        known = [each for each in masks if each is not None]
        own.packed_masks = np.concatenate(known) if len(known) == len(masks) else None
        # A part that can only be pooled leaves the corrections inside it unknown.
        line = np.full(2, np.nan) if merged.options.corr_bias else NO_CORRECTION
        own.scores.open(np.tile(line, (merged.n_trees, 1)), 1, merged.options.corr_bias)
        unscored = [part for part in parts if not part[cls].is_scored]
        can_score = all(can_route(part, merged.rows) for part in unscored)
        own.is_scored = len(unscored) < len(parts) and can_score
        if own.is_scored:
            _merge_scores(own.scores, cls, parts, merged.rows, n_jobs)
        elif len(unscored) < len(parts):
            warn(
                "The result has no out-of-bag predictions, since a forest has neither its own "
                "nor the trees and rows to work them out. Fit it with oob_error=True."
            )
        own.close(merged, n_jobs)
        return own

    def aligned(self, alignment: Alignment) -> Self:
        return replace(self, scores=self.scores.aligned(alignment))

    def write(self, state: State) -> None:
        self.scores.stored.put(state, "oob", self.scores)
        super().write(state)

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self:
        scores = cls.start(forest).scores.loaded(state, "oob", forest)
        n_bytes = -(-len(scores.times) // 8)
        own = cls(scores, **cls.stored.read(state, n_trees=forest.n_trees, n_bytes=n_bytes))
        from_r = forest.params.lacks_sampling and not forest.rows.fingerprint
        require(own.packed_masks is not None or (from_r and not own.given_bags), "masks is missing")
        return own


_SUMMARY: dict[str, Any] = {"key": "test_summary", "default": None}
_CONFUSION = Record(
    summary=Array(np.float64, "n_classes", "n_classes", within=(0, "n_test"), **_SUMMARY)
)
_VARIANCE = Record(summary=Array(np.float64, 1, within=NOT_NEGATIVE, **_SUMMARY))


def clear_out_of_bag(forest: Forest) -> None:
    """Count no row as out of bag, in a forest that grew on copied rows."""
    cleared, found = OutOfBag.start(forest), forest[OutOfBag]
    cleared.scores.errors = np.full_like(found.scores.errors, np.nan)
    cleared.packed_masks = np.zeros_like(found.packed_masks)
    forest.put(cleared)
    forest.has_copies = True


@dataclass
class TestErrors(Accumulator):
    """The predictions for `xtest`, and their error after each tree."""

    scores: VoteTotals | Means
    summary: Floats | None = None
    """All that R's files keep of `ytest`: the confusion counts, or in regression its variance."""
    by_rows = True
    __test__ = False

    @classmethod
    def start(cls, forest: Forest) -> Self:
        assert forest.test_set is not None
        return cls(new_scores(forest.test_set.y, len(forest.test_set), forest.options))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        assert forest.test_set is not None
        task.xtest = forest.test_set.x
        self.scores.open(forest[OutOfBag].scores.lines, task.n_blocks)

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        assert batch.test_leaves is not None
        if not batch.is_voted:
            rows = batch.test_leaves, batch.test_leaves != NO_LEAF
            self.scores.add(batch.first, block, batch.trees, batch.offset, *rows)

    def close(self, forest: Forest, n_jobs: int) -> None:
        self.scores.close()

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self | None:
        if merged.test_set is None:
            return None
        own = cls.start(merged)
        own.scores.open(merged[OutOfBag].scores.lines, 1)
        _merge_scores(own.scores, cls, parts, merged.test_set, n_jobs)
        own.close(merged, n_jobs)
        return own

    def aligned(self, alignment: Alignment) -> Self:
        return replace(self, scores=self.scores.aligned(alignment))

    def write(self, state: State) -> None:
        self.scores.stored.put(state, "test", self.scores)
        (_CONFUSION if isinstance(self.scores, VoteTotals) else _VARIANCE).write(state, self)

    @classmethod
    def read(cls, state: State, forest: Forest) -> Self | None:
        if forest.test_set is None:
            return None
        scores = cls.start(forest).scores.loaded(state, "test", forest)
        summary = _CONFUSION if forest.n_classes else _VARIANCE
        return cls(scores, **summary.read(state, **forest.sizes()))


def _merge_scores(
    merged: Any,
    kind: type[OutOfBag] | type[TestErrors],
    parts: Sequence[Forest],
    rows: TrainingSet,
    n_jobs: int,
) -> None:
    """Follow the error tree by tree where the rows and trees are at hand; else pool the totals."""
    first = 0
    for part in parts:
        scores, stop = part[kind].scores, first + part.n_trees
        # The first part's curve is the start of the whole, drawn ties and all.
        has_curve = first == 0 and not np.isnan(scores.errors[:, 0]).any()
        if can_route(part, rows) and not has_curve:
            for span, trees, leaves in routed(part, rows.x, kind is OutOfBag, n_jobs):
                merged.add(first + span.start, 0, trees, 0.0, leaves, leaves != NO_LEAF)
            merged.update_errors(stop)
        else:
            merged.pool(scores, stop - 1)
            if first == 0:
                merged.errors[: stop - 1] = scores.errors[:-1]
        first = stop


def can_route(forest: Forest, rows: TrainingSet) -> bool:
    """Say whether a forest has the trees and bags, and the rows the predictors, for `routed`."""
    has_trees = KeptTrees in forest.results and forest[OutOfBag].packed_masks is not None
    return has_trees and rows.has_x and forest.task != Task.UNSUPERVISED


def routed(
    forest: Forest, x: Floats, only_oob: bool, n_jobs: int = 1, rows: Longs | None = None
) -> Iterator[tuple[range, Trees, Ints]]:
    """Yield a few of a forest's trees at a time: their places, themselves and the rows' leaves.

    With `rows`, only those rows of `x` are sent down, and the leaves are `(n_trees, len(rows))`.
    """
    sent = x if rows is None else take_rows(x, rows)

    def route(span: range) -> tuple[range, Trees, Ints]:
        trees = take(forest[KeptTrees].trees, span.start, span.stop)
        wanted = forest[OutOfBag].oob_mask(span) if only_oob else routable_rows(trees, x)
        wanted = wanted if rows is None else wanted.take(rows, axis=1)
        return span, trees, find_leaves(trees, sent, forest.schema.n_levels, wanted)

    return in_order(route, spans(0, forest.n_trees, 1 + _ROWS_TIMES_TREES // x.shape[1]), n_jobs)


def probabilities(sums: Floats) -> Floats:
    """Turn sums of shares, `(n_rows, n_classes)`, into their means. A row with none is NaN."""
    with np.errstate(invalid="ignore"):
        return sums / sums.sum(axis=1, keepdims=True)


@dataclass
class OutOfBagShares(Accumulator):
    """The out-of-bag class probabilities of a forest whose leaves keep their shares."""

    sums: Floats
    """Each row's sums of the class shares in its out-of-bag leaves, `(n_rows, n_classes)`."""
    by_rows = True
    stored = Record(default=None, sums=Array(np.float64, "n_rows", "n_classes", key="oob.shares"))

    @classmethod
    def start(cls, forest: Forest) -> Self:
        return cls(np.zeros((len(forest.rows), forest.n_classes)))

    def open(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        self._n_blocks = task.n_blocks

    def add(self, forest: Forest, batch: BatchResult, block: int) -> None:
        rows = block_of(len(self.sums), block, self._n_blocks)
        leaves = np.where(batch.oob_mask[:, rows], batch.leaves[:, rows], NO_LEAF)
        sum_shares(batch.trees, leaves, self.sums[rows])

    @classmethod
    def merge(cls, parts: Sequence[Forest], merged: Forest, n_jobs: int) -> Self:
        return cls(sum((part[cls].sums for part in parts[1:]), parts[0][cls].sums))

    def aligned(self, alignment: Alignment) -> Self:
        return type(self)(self.sums.take(alignment.classes, axis=1))
