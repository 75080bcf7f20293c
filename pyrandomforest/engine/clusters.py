"""Rows that come in clusters, such as the visits of one subject: leaving them out, and shuffling.

Clusters are numbered from 0 with no gaps, `(n_rows,)`.
"""

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Ints, Longs
from pyrandomforest.data import TrainingSet
from pyrandomforest.rbase.random import Stream

_LEAST_IN_BAND = 4
"""In a smaller band, a cluster would too often borrow from itself."""


def out_of_bag(inbag: Ints, clusters: Ints | None) -> Bools:
    """Mark the rows of whose cluster a bag drew nothing, `(n_trees, n_rows)`."""
    if clusters is None:
        return inbag == 0
    return np.array([(np.bincount(clusters, counts) == 0)[clusters] for counts in inbag])


def clusters_of(rows: TrainingSet) -> Longs:
    """Return each row's cluster. Rows that the user's own bags always draw alike are one too."""
    if rows.inbag is not None:
        return pd.factorize(np.array([counts.tobytes() for counts in rows.inbag.T], object))[0]
    return np.arange(len(rows)) if rows.clusters is None else rows.clusters.astype(np.int64)


def _size_bands(sizes: Longs) -> Longs:
    """Group the clusters by the power of two of their size, with at least a few in each band."""
    _, bands, counts = np.unique(np.frexp(sizes)[1], return_inverse=True, return_counts=True)
    merged, number, held = np.zeros(len(counts), np.int64), 0, 0
    for band in reversed(range(len(counts))):  # A sparse band takes in the next smaller one.
        merged[band], held = number, held + counts[band]
        if held >= _LEAST_IN_BAND and counts[:band].sum() >= _LEAST_IN_BAND:
            number, held = number - 1, 0
    return merged[bands]


def shuffled_rows(clusters: Longs, source: Stream) -> Longs:
    """Return the row that lends its values to each row, `(n_rows,)`.

    A cluster borrows from one random cluster of a similar size. It takes that one's rows in a
    random order, and starts again if they run out.
    """
    sizes, rows = np.bincount(clusters), source.sample(len(clusters))
    if len(sizes) == len(clusters):
        return rows
    bands, order = _size_bands(sizes), source.sample(len(sizes))
    # Within each band, pair the clusters in their own order with those in the random order.
    lenders = np.empty_like(order)
    lenders[np.argsort(bands, kind="stable")] = order[np.argsort(bands[order], kind="stable")]
    # Group the shuffled rows by cluster, and find where each cluster starts.
    rows, starts = rows[np.argsort(clusters[rows], kind="stable")], np.cumsum(sizes) - sizes
    # A cluster's first row borrows from its lender's first, and so on.
    places = np.argsort(np.argsort(clusters, kind="stable")) - starts[clusters]
    return rows[starts[lenders[clusters]] + places % sizes[lenders[clusters]]]
