"""What the resampling functions share: the stream that they draw from, and strata."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyrandomforest.arrays import Longs
from pyrandomforest.forest.settings import follows_r, read_seed
from pyrandomforest.random import Stream, stream


@contextmanager
def draws_for(random_state: Any) -> Iterator[Stream]:
    """Hold R's stream if the call follows it. Otherwise yield a stream of the call's own."""
    if follows_r(random_state):
        with stream() as source:
            yield source
    else:
        seed = read_seed(random_state)
        yield Stream(seed ^ seed >> 32)  # R's seeds have 32 bits.


def rows_by_code(codes: np.ndarray) -> list[Longs]:
    """Return the rows of each stratum that has any, by ascending code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
