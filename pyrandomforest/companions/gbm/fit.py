"""Running the folds of a cross-validation, and then the fit itself."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Ints, Longs
from pyrandomforest._util.threads import in_order, spans
from pyrandomforest.companions.gbm.boosting import Booster, Run, Settings
from pyrandomforest.companions.gbm.ensemble import add_trees
from pyrandomforest.rbase.arithmetic import r_row_sums
from pyrandomforest.rbase.random import Stream

_LARGEST_SEED = 2**31 - 1


class Problem(NamedTuple):
    """The rows of a fit, of which the first `n_train` train."""

    x: Floats
    levels: Ints
    y: Floats
    w: Floats
    n_train: int
    settings: Settings


def start_fit(problem: Problem, rows: str = "the training rows") -> Booster:
    """Start a fit, or say why these training rows cannot have one."""
    count, settings = problem.n_train, problem.settings
    if count * settings.bag_fraction <= 2 * settings.n_minobsinnode + 1:
        raise ValueError(
            f"The data set is too small: {rows} ({count:,}) times bag_fraction must exceed "
            f"2 * n_minobsinnode + 1, which is {2 * settings.n_minobsinnode + 1:,}. Lower "
            "n_minobsinnode or raise bag_fraction."
        )
    if settings.bernoulli and np.ptp(problem.y[:count]) == 0:
        raise ValueError(
            f"Bernoulli needs both classes, but {rows} hold only one. With train_fraction the "
            "first rows train, so shuffle data that is sorted."
        )
    return Booster(*problem)


def _fold(problem: Problem, held: Longs) -> Booster:
    rows = np.concatenate([np.delete(np.arange(problem.n_train), held), held])
    x, y, w = problem.x.take(rows, axis=1), problem.y[rows], problem.w[rows]
    fold = problem._replace(x=x, y=y, w=w, n_train=len(rows) - len(held))
    return start_fit(fold, "a fold's training rows")


def _side_by_side(runs: list[Iterator[range]], threads: int) -> Iterator[int]:
    """Advance each fit by a batch at a time, so that Ctrl-C waits for none to finish."""
    while done := sum(in_order(lambda run: len(next(run, ())), runs, threads)):
        yield done


def cross_validate(
    problem: Problem,
    folds: int,
    source: Stream,
    threads: int,
    carry_on: bool,
    advance: Callable[[int], None],
) -> tuple[Floats, Floats]:
    """Return the held-out loss after each tree, and the held-out predictions at its least.

    With `carry_on`, the stream is left where the last fold left its own, as by R's `n.cores=1`.
    """
    member = source.sample(problem.n_train) % folds
    seeds = -_LARGEST_SEED + (2 * _LARGEST_SEED + 1) * source.runif(folds)
    streams = [Stream(int(seed)) for seed in seeds]
    losses, models = [], []
    for group in spans(0, folds, threads):
        held = [np.flatnonzero(member == fold) for fold in group]
        boosters = [_fold(problem, rows) for rows in held]
        runs = [each.batches(streams[k].state) for k, each in zip(group, boosters, strict=True)]
        for done in _side_by_side(runs, threads):
            advance(done)
        for rows, booster in zip(held, boosters, strict=True):
            losses.append(len(rows) * booster.run.valid_error)
            models.append((rows, booster.start, booster.run.trees))
    if carry_on:
        source.state[:] = streams[-1].state
    mean, fitted = r_row_sums(np.column_stack(losses)) / problem.n_train, np.empty(problem.n_train)
    for rows, start, trees in models:
        f = np.full(len(rows), start)
        add_trees(trees, range(mean.argmin() + 1), problem.x.take(rows, axis=1), problem.levels, f)
        fitted[rows] = f
    return mean, fitted


def _trace(run: Run, trees: range, settings: Settings) -> None:
    if trees.start == 0:
        print("Iter   TrainDeviance   ValidDeviance   StepSize   Improve")
    for tree in trees:
        if tree < 10 or (tree + 1) % 20 == 0 or tree + 1 == settings.n_trees:
            print(
                f"{tree + 1:6} {run.train_error[tree]:13.4f} {run.valid_error[tree]:15.4f} "
                f"{settings.shrinkage:10.4f} {run.oobag_improve[tree]:9.4f}",
                flush=True,
            )


def finish(booster: Booster, source: Stream, verbose: bool, advance: Callable[[int], None]) -> None:
    """Grow the main fit's trees."""
    run = booster.run
    for trees in booster.batches(source.state):
        new = slice(trees.start, trees.stop)
        figures = run.train_error[new], run.trees.gain[new], run.trees.value[new], run.f
        if not all(np.isfinite(each).all() for each in figures):
            raise ValueError("The loss overflowed. Rescale the response, or lower shrinkage.")
        if verbose:
            _trace(run, trees, booster.settings)
        advance(len(trees))
    if verbose:
        print()
