"""The digest by which a saved model knows its training table again."""

import hashlib

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data.schema import Schema
from pyrandomforest.data.variables import Variable


def _by_label(variable: Variable, values: Floats, first_code: int) -> bytes:
    """Return a column's bytes, the same for any order of its levels."""
    if variable.levels:
        ranks = np.argsort(np.argsort([str(level) for level in variable.levels]))
        known = ~np.isnan(values)
        values = np.where(known, ranks[np.where(known, values - first_code, 0).astype(int)], -1)
    return np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes()


def fingerprint(schema: Schema, x: Floats, y: Floats | None) -> str:
    """Identify encoded rows, whatever the order of their columns and levels.

    `x` is `(n_predictors, n_rows)` and `y` is `(n_rows,)`. Saved models hold these digests, so
    they must never change.
    """
    digest = hashlib.sha256()
    for column in np.argsort([str(name) for name in schema.names]):
        digest.update(_by_label(schema.predictors[column], x[column], 1))
    if schema.response is not None and y is not None:
        digest.update(_by_label(schema.response, y, 0))
    return digest.hexdigest()
