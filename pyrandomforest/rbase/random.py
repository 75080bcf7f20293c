"""A stream of R's random numbers, and the one that `set_seed` starts."""

import copy
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pyrandomforest._util.arguments import choice, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import set_in_context, warn
from pyrandomforest.rbase.generator import fill_normal, fill_uniform, lecuyer_states, seeded_state
from pyrandomforest.rbase.samplers import (
    by_alias,
    by_running_sum,
    discarding_repeats,
    with_replacement,
    without_replacement,
)

SAMPLE_KINDS = ("Rejection", "Rounding")
RELEASES = ("4.7-1.2", "4.6-12")


class Stream:
    """R's generator after `set.seed(seed)`, or for None in an unpredictable state.

    Kernels draw from `state` in place. The methods check nothing: the public functions do.

    >>> Stream(1).sample(506, 3)
    array([504, 323, 166])
    """

    def __init__(
        self, seed: int | None, sample_kind: str = SAMPLE_KINDS[0], release: str = RELEASES[0]
    ) -> None:
        self.state = seeded_state(None if seed is None else int(seed))
        self.sample_kind = sample_kind
        self.release = release
        self._copy: Stream | None = None
        self._copied_state = b""

    def reseed(self, seed: int) -> None:
        """Start again from this seed, keeping the sample kind and the release."""
        self.state[:] = seeded_state(int(seed))
        self._copy = None

    def working_copy(self) -> "Stream":
        """Return a copy to draw from. Calls share one copy until this stream's state changes."""
        if self._copy is None or self._copied_state != self.state.tobytes():
            self._copy, self._copied_state = None, self.state.tobytes()
            self._copy = copy.deepcopy(self)
        return self._copy

    def substreams(self, count: int) -> list["Stream"]:
        """Return the streams that tidymodels gives to its resamples. This one does not move."""
        seed = int(copy.deepcopy(self).runif(1)[0] * (2**32 - 1))
        made = [Stream(None, self.sample_kind, self.release) for _ in range(count)]
        for each, state in zip(made, lecuyer_states(seed), strict=False):
            each.state = state
        return made

    def runif(self, n: int) -> Floats:
        """Draw n numbers between 0 and 1."""
        values = np.empty(n)
        fill_uniform(self.state, values)
        return values

    def rnorm(self, n: int) -> Floats:
        """Draw n standard normal numbers."""
        values = np.empty(n)
        fill_normal(self.state, values)
        return values

    def sample(
        self, n: int, size: int | None = None, replace: bool = False, prob: Floats | None = None
    ) -> Longs:
        """Draw `size` positions below n, by default n of them."""
        drawn = np.empty(n if size is None else size, np.int64)
        rounding = self.sample_kind == "Rounding"
        if len(drawn) == 0:
            return drawn
        if prob is not None:
            shares = prob / np.cumsum(prob)[-1]
            if replace and np.count_nonzero(n * shares > 0.1) > 200:
                by_alias(self.state, shares, rounding, drawn)
            else:
                by_running_sum(self.state, shares, replace, drawn)
        elif replace:
            with_replacement(self.state, n, rounding, drawn)
        elif n > 10**7 and len(drawn) <= n / 2:
            discarding_repeats(self.state, n, rounding, drawn)
        else:
            without_replacement(self.state, np.arange(n, dtype=np.int64), rounding, drawn)
        return drawn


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


def own_stream(source: Stream) -> AbstractContextManager[None]:
    """Make this thread draw from a stream of its own, so that seeded fits can run side by side."""
    return set_in_context(_own, source)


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


_may_draw = ContextVar("may_draw", default=True)


def without_draws() -> AbstractContextManager[None]:
    """Make this thread's predictions settle ties as they do without `set_seed`."""
    return set_in_context(_may_draw, False)


def draws_ties() -> bool:
    """Say whether a prediction should settle its ties by R's draws."""
    return is_seeded() and _may_draw.get()
