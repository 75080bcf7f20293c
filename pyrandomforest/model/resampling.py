"""The loop that scores candidates over splits, on all cores.

A candidate is a choice of settings, and a split says which rows to fit and which to hold out. The
loop looks inside neither. A trial is one candidate on one split.
"""

import itertools
import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from pyrandomforest._util.messages import progress, quietly, warn
from pyrandomforest._util.threads import in_order
from pyrandomforest.data import TrainingSet
from pyrandomforest.rbase.random import Stream, own_stream

Candidate = TypeVar("Candidate")
Split = TypeVar("Split")
Result = TypeVar("Result")

_MAX_SMALL_FIT = 100_000
"""The most values in a table whose fits the parallel engine runs side by side."""
_MIN_SERIAL_FIT = 2_000
"""With fewer values, a classifier on R's stream is mostly Python, which threads only slow down."""
_SPARE_BYTES = 2**31
"""About how much the copies of the table in fits that run side by side may take."""


class Trial(NamedTuple, Generic[Result]):
    """The positions of a split and a candidate, and either their result or why there is none."""

    split: int
    candidate: int
    result: Result
    """None if the trial failed."""
    fault: ValueError | None


def fits_at_once(training: TrainingSet, settings: Mapping[str, Any], is_serial: bool) -> int:
    """Return the most fits with these arguments that are worth running side by side.

    `is_serial` says that a fit uses one thread. Much of a small parallel fit does so too.
    """
    if any(settings.get(name) for name in ("do_trace", "verbose")) or "client" in settings:
        return 1
    if is_serial:
        pays = not training.schema.classes or training.x.size >= _MIN_SERIAL_FIT
    else:
        pays = training.x.size <= _MAX_SMALL_FIT
    return max(1, _SPARE_BYTES // (4 * training.x.nbytes)) if pays else 1


@contextmanager
def seeded(seed: int | None, r_stream: Stream | None) -> Iterator[int | None]:
    """Yield a fit's `random_state`. With `r_stream` it is None, and this thread is reseeded."""
    if r_stream is None:
        yield seed
        return
    with own_stream(Stream(seed, r_stream.sample_kind, r_stream.release)):
        yield None


def run_trials(
    score: Callable[[Candidate, Split, int | None, int], Result],
    candidates: Sequence[Candidate],
    splits: Sequence[Split],
    seeds: Sequence[Sequence[int]] | None,
    n_jobs: int,
    *,
    at_once: int = 1,
    r_stream: Stream | None = None,
    may_fail: bool = False,
    unit: str | None = None,
    announce: Callable[[int, int], None] = lambda split, candidate: None,
) -> Generator[Trial[Result], None, None]:
    """Yield each split's trials in turn. Neither they nor their warnings depend on the threads.

    Closing the generator stops the search. With `at_once=1`, a trial runs only when asked for.

    Args:
        score: Fits and scores, given a candidate, a split, a `random_state` and a number of
            threads. It returns None to pass a trial over.
        candidates: What to try.
        splits: What to try each candidate on.
        seeds: Each trial's seed, `(n_splits, n_candidates)`. With None the trials draw from R's
            stream, one after another.
        n_jobs: The threads that the trials share.
        at_once: The most trials to run side by side, as from `fits_at_once`.
        r_stream: If it is given, each trial draws what R draws after `set.seed` of its seed, from
            a stream of this kind.
        may_fail: Whether to go on after a trial's `ValueError`. It is then a warning at the end,
            or an error if no trial had a result.
        unit: What the progress bar calls a trial. Without it there is no bar.
        announce: Called with the positions of each trial, before its result is waited for.
    """
    pairs = list(itertools.product(range(len(splits)), range(len(candidates))))
    at_once = 1 if seeds is None else max(1, min(at_once, n_jobs, len(pairs)))
    threads_each = math.ceil(n_jobs / at_once)

    def run(pair: tuple[int, int]) -> tuple[Trial[Any], list[str]]:
        (split, candidate), messages = pair, list[str]()
        try:
            seed = None if seeds is None else seeds[split][candidate]
            with seeded(seed, r_stream) as random_state, quietly(messages):
                result = score(candidates[candidate], splits[split], random_state, threads_each)
        except ValueError as fault:
            if not may_fail:
                raise
            # Its frames hold copies of the table.
            return Trial(*pair, None, fault.with_traceback(None)), messages
        return Trial(*pair, result, None), messages

    faults, has_result = [], False
    with (
        closing(in_order(run, pairs, at_once)) as finished,
        progress(len(pairs), unit or "", show=unit is not None) as report,
    ):
        for done, pair in enumerate(pairs, 1):
            announce(*pair)
            trial, messages = next(finished)
            for message in messages:
                warn(message)
            if trial.fault is not None:
                faults.append(trial.fault)
            has_result |= trial.result is not None
            report(done)
            yield trial
    if faults and not has_result:
        raise ValueError(f"No candidate could be fitted. {faults[0]}")
    if faults:
        warn(f"{len(faults):,} of {len(pairs):,} fits failed and are passed over. {faults[0]}")
