"""The process's one seeded stream, and the choice between it and a `random_state`."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, named_arguments, number, whole_number
from pyrandomforest._util.messages import warn
from pyrandomforest.rbase.random.generator import RELEASES, SAMPLE_KINDS, Stream

_LARGEST_SEED = 2**31 - 1

_seeded: Stream | None = None
_lock = threading.RLock()
_own: ContextVar[Stream | None] = ContextVar("own_stream", default=None)


def _renew_lock() -> None:
    """Free a forked child from a lock held by a thread that it does not have."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@named_arguments
def set_seed(
    seed: float | None, sample_kind: str | None = None, release: str | None = None
) -> None:
    """Make everything that follows draw the numbers that R draws after `set.seed(seed)`.

    Args:
        seed: A whole number; a fraction is cut off, as in R. None returns to the unseeded state,
            in which forests grow on all cores.
        sample_kind: "Rejection" by default. "Rounding" gives the `sample` of R before 3.6.
        release: "4.7-1.2" by default. "4.6-12" gives the forests of that release of randomForest,
            which books and courses from before 2018 print.

    Each call sets all three. R keeps the last two from one seed to the next, so a call that changes
    one of them by leaving it out warns.

    >>> from pyrandomforest import sample
    >>> set_seed(1, sample_kind="Rounding")
    >>> sample(506, 3) + 1
    array([135, 188, 289])
    """
    global _seeded
    kind = SAMPLE_KINDS[0] if sample_kind is None else sample_kind
    version = RELEASES[0] if release is None else release
    choice("sample_kind", kind, SAMPLE_KINDS)
    choice("release", version, RELEASES)
    if seed is not None:
        seed = int(number("seed", seed, -_LARGEST_SEED, _LARGEST_SEED))
    with _lock:
        before, _seeded = _seeded, None if seed is None else Stream(seed, kind, version)
    if before is not None and seed is not None:
        if sample_kind is None:
            _warn_of_reset("sample_kind", before.sample_kind, kind)
        if release is None:
            _warn_of_reset("release", before.release, version)


def _warn_of_reset(name: str, before: str, now: str) -> None:
    if before != now:
        warn(
            f'set_seed() went back to {name}="{now}", where R would have kept "{before}". '
            f'Pass {name}="{before}" again for R\'s digits, or {name}="{now}" to go on.'
        )


def is_seeded() -> bool:
    """Say whether `set_seed` is in force."""
    return (_own.get() or _seeded) is not None


@contextmanager
def stream() -> Iterator[Stream]:
    """Hold the lock and yield the seeded stream or, if there is none, a new unpredictable one."""
    if (own := _own.get()) is not None:
        yield own
        return
    with _lock:
        yield _seeded or Stream(None)


@contextmanager
def own_stream(source: Stream) -> Iterator[None]:
    """Make this thread draw from a stream of its own, so that seeded fits can run side by side."""
    before = _own.set(source)
    try:
        yield
    finally:
        _own.reset(before)


@contextmanager
def working_copy() -> Iterator[Stream]:
    """Hold the lock and yield the copy that R's `predict` draws from and never saves.

    The next use continues the same copy, unless the stream itself has moved in between.
    """
    with stream() as current:
        yield current.working_copy()


def follows_r(random_state: Any) -> bool:
    """Say whether a call with this `random_state` draws from R's stream."""
    return random_state is None and is_seeded()


def read_seed(random_state: Any) -> int:
    """Return the parallel engine's seed, which has 64 bits."""
    if random_state is None:
        return secrets.randbits(64)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    seed = whole_number("random_state", random_state, least=0)
    if seed >= 2**64:
        raise ValueError(f"random_state must be below 2**64, not {seed}.")
    return seed


@contextmanager
def draws_for(random_state: Any) -> Iterator[tuple[Stream, int | None]]:
    """Yield a stream for a call's own draws, and a seed for its forests.

    If the call follows R, that is R's stream, held from one fit to the next, and the seed is None.
    """
    if follows_r(random_state):
        with stream() as source:
            yield source, None
    else:
        seed = read_seed(random_state)
        yield Stream(seed ^ seed >> 32), seed  # R's seeds have 32 bits.
