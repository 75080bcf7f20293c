"""Labels that no training row had: an error, or missing values for a model that handles those."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.labels import NUMBER, Label, refuse_respelled, unknown_labels


class Unseen(NamedTuple):
    """Some labels of one column, and a mask of the rows that hold them, `(n_rows,)`."""

    labels: Sequence[Label]
    rows: Bools


_found: ContextVar[list[Unseen] | None] = ContextVar("found", default=None)


@contextmanager
def collecting_unseen() -> Iterator[list[Unseen]]:
    """List the unseen labels that this thread meets, however deep in a term, and allow them."""
    found: list[Unseen] = []
    before = _found.set(found)
    try:
        yield found
    finally:
        _found.reset(before)


def report_unseen(
    what: str,
    labels: Sequence[Label],
    levels: Sequence[Label],
    given: Column,
    coded: Column,
    remedy: str = "",
) -> None:
    """Collect or refuse the labels that became missing when `given` was `coded` by the levels.

    Other spellings of a level, and codes in the place of words, are mistakes and always refused.
    """
    found = _found.get()
    are_codes = not any(isinstance(label, str) for label in labels) and all(
        isinstance(level, str) and not NUMBER.fullmatch(level) for level in levels
    )
    if found is None or are_codes:
        raise ValueError(unknown_labels(what, labels, levels, "training levels") + remedy)
    refuse_respelled(what, labels, levels)
    found.append(Unseen(labels, np.isnan(coded.values) & ~np.isnan(given.values)))
