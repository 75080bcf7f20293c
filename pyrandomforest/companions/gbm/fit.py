"""Running the folds of a cross-validation, and then the fit itself."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.threads import in_order, spans
from pyrandomforest.companions.gbm.boosting import Booster, BoostingResult, Settings
from pyrandomforest.companions.gbm.ensemble import add_trees
from pyrandomforest.rbase.arithmetic import r_row_sums
from pyrandomforest.rbase.random import Stream

_LARGEST_SEED = 2**31 - 1


class GbmInput(NamedTuple):
    """The rows of a fit, of which the first `n_train` train."""

    x: Floats
    n_levels: Ints
    y: Floats
    w: Floats
    n_train: int
    settings: Settings


def start_fit(given: GbmInput, rows: str = "the training rows") -> Booster:
    """Start a fit, or say why these training rows cannot have one."""
    count, settings = given.n_train, given.settings
    if count * settings.bag_fraction <= 2 * settings.n_minobsinnode + 1:
        raise ValueError(
            f"The data set is too small: {rows} ({count:,}) times bag_fraction must exceed "
            f"2 * n_minobsinnode + 1, which is {2 * settings.n_minobsinnode + 1:,}. Lower "
            "n_minobsinnode or raise bag_fraction."
        )
    if settings.bernoulli and np.ptp(given.y[:count]) == 0:
        raise ValueError(
            f"Bernoulli needs both classes, but {rows} hold only one. With train_fraction the "
            "first rows train, so shuffle data that is sorted."
        )
    return Booster(*given)


def _fold(given: GbmInput, held: Longs) -> Booster:
    rows = np.concatenate([np.delete(np.arange(given.n_train), held), held])
    x, y, w = given.x.take(rows, axis=1), given.y[rows], given.w[rows]
    fold = given._replace(x=x, y=y, w=w, n_train=len(rows) - len(held))
    return start_fit(fold, "a fold's training rows")


def _run_in_parallel(fits: list[Iterator[range]], threads: int) -> Iterator[int]:
    """Advance each fit by a batch at a time, so that Ctrl-C waits for none to finish."""
    while done := sum(in_order(lambda fit: len(next(fit, ())), fits, threads)):
        yield done


def cross_validate(
    given: GbmInput,
    folds: int,
    source: Stream,
    threads: int,
    continue_stream: bool,
    advance: Callable[[int], None],
) -> tuple[Floats, Floats]:
    """Return the held-out loss after each tree, and the held-out predictions at its least.

    With `continue_stream`, `source` goes on from the last fold's stream, as with R's `n.cores=1`.
    """
    member = source.sample(given.n_train) % folds
    seeds = -_LARGEST_SEED + (2 * _LARGEST_SEED + 1) * source.runif(folds)
    streams = [Stream(int(seed)) for seed in seeds]
    losses, models = [], []
    for group in spans(0, folds, threads):
        held = [np.flatnonzero(member == fold) for fold in group]
        boosters = [_fold(given, rows) for rows in held]
        fits = [each.batches(streams[k].state) for k, each in zip(group, boosters, strict=True)]
        for done in _run_in_parallel(fits, threads):
            advance(done)
        for rows, booster in zip(held, boosters, strict=True):
            losses.append(len(rows) * booster.result.valid_error)
            models.append((rows, booster.start, booster.result.trees))
    if continue_stream:
        source.state[:] = streams[-1].state
    mean, fitted = r_row_sums(np.column_stack(losses)) / given.n_train, np.empty(given.n_train)
    for rows, start, trees in models:
        f = np.full(len(rows), start)
        add_trees(trees, range(mean.argmin() + 1), given.x.take(rows, axis=1), given.n_levels, f)
        fitted[rows] = f
    return mean, fitted


def _trace(result: BoostingResult, trees: range, settings: Settings) -> None:
    if trees.start == 0:
        print("Iter   TrainDeviance   ValidDeviance   StepSize   Improve")
    for tree in trees:
        if tree < 10 or (tree + 1) % 20 == 0 or tree + 1 == settings.n_trees:
            print(
                f"{tree + 1:6} {result.train_error[tree]:13.4f} {result.valid_error[tree]:15.4f} "
                f"{settings.shrinkage:10.4f} {result.oobag_improve[tree]:9.4f}",
                flush=True,
            )


def finish(booster: Booster, source: Stream, verbose: bool, advance: Callable[[int], None]) -> None:
    """Grow the main fit's trees."""
    result = booster.result
    for trees in booster.batches(source.state):
        new = slice(trees.start, trees.stop)
        figures = result.train_error[new], result.trees.gain[new], result.trees.value[new], result.f
        if not all(np.isfinite(each).all() for each in figures):
            raise ValueError("The loss overflowed. Rescale the response, or lower shrinkage.")
        if verbose:
            _trace(result, trees, booster.settings)
        advance(len(trees))
    if verbose:
        print()
