"""One stream of R's random numbers."""

import copy

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.rbase.random.normal import fill_normal
from pyrandomforest.rbase.random.samplers import (
    by_alias,
    by_running_sum,
    discarding_repeats,
    with_replacement,
    without_replacement,
)
from pyrandomforest.rbase.random.twister import fill_uniform, seeded_state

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
        """Return a copy to draw from, the same one for as long as this stream stands still."""
        if self._copy is None or self._copied_state != self.state.tobytes():
            self._copy, self._copied_state = None, self.state.tobytes()
            self._copy = copy.deepcopy(self)
        return self._copy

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
