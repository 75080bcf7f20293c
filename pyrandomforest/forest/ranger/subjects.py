"""Shuffling rows so that those which the user's bags keep together stay together."""

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Ints, Longs
from pyrandomforest.rbase.random import Stream


def subjects_of(inbag: Ints | None, n_rows: int) -> Longs:
    """Number each row's subject from 0. Every bag draws the rows of one subject equally often."""
    if inbag is None:
        return np.arange(n_rows)
    return pd.factorize(np.array([counts.tobytes() for counts in inbag.T], object))[0]


def shuffled_rows(subjects: Longs, source: Stream) -> Longs:
    """Return the row that lends its values to each row, `(n_rows,)`.

    A subject borrows from one random subject whose size is in the same power-of-two band: 1, 2 to
    3, 4 to 7 and so on. It takes that one's rows in a random order, and starts again if they run
    out.
    """
    sizes, rows = np.bincount(subjects), source.sample(len(subjects))
    if len(sizes) == len(subjects):
        return rows
    bands, order = np.frexp(sizes)[1], source.sample(len(sizes))
    # Within each band, pair the subjects in their own order with those in the random order.
    lenders = np.empty_like(order)
    lenders[np.argsort(bands, kind="stable")] = order[np.argsort(bands[order], kind="stable")]
    # Group the shuffled rows by subject, and find where each subject starts.
    rows, starts = rows[np.argsort(subjects[rows], kind="stable")], np.cumsum(sizes) - sizes
    # A subject's first row borrows from its lender's first, and so on.
    places = np.argsort(np.argsort(subjects, kind="stable")) - starts[subjects]
    return rows[starts[lenders[subjects]] + places % sizes[lenders[subjects]]]
