"""What only some forests need. A kernel that is given None in its place compiles none of it."""

from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Bools, Floats, Ints, Longs
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.params import TreeParams

NO_MISSING, MISSING_LEFT, MISSING_RIGHT = range(3)
"""Where a split sends missing values, if it has any to send."""

LAST_RANK = 2**31 - 2
"""A missing value has rank 0. In a split that sends it right, it counts as this instead."""


class Extras(NamedTuple):
    """One thread's arrays for missing values, orders of levels and the optional settings."""

    has_missing: Bools
    """Whether each column has a missing value, `(n_columns,)`."""
    order_slots: Ints
    """Each column's row of `level_ranks`, or -1 if its levels are not put in order."""
    level_ranks: Ints
    """The rank that each level has in the current tree, `(n_ordered, 1 + max_levels)`."""
    level_sums: Floats
    """Each level's weight and then its sums, `(1 + max_levels, 1 + n_sums)`."""
    component: Floats
    """The estimate of a principal component and the next one, `(2, n_sums)`."""
    column_sums: Floats
    """A heap of sums of the columns' weights, `(2 * n_columns,)`, or empty if they have none."""
    heap: Longs
    """Room for `min_bucket` ranks."""
    values: Floats
    """A node's values in one column, `(max_samples,)`, if thresholds are random."""
    cuts: Floats
    """The random thresholds, and then the draws between them, `(2, num_random_splits + 2)`."""
    thresholds: Floats
    """Each node's random threshold, `(max_nodes,)`."""


def needs_extras(data: TrainingArrays, params: TreeParams, has_missing: Bools) -> bool:
    settings = params.min_bucket > 1, params.num_random_splits, len(params.column_weights)
    return bool(any(settings) or has_missing.any() or data.n_levels.max() > params.max_set_levels)


def make_extras(
    data: TrainingArrays, params: TreeParams, has_missing: Bools, max_samples: int, max_nodes: int
) -> Extras:
    """Allocate one thread's extras."""
    is_ordered, is_random = data.n_levels > params.max_set_levels, params.num_random_splits > 0
    n_codes = 1 + int(data.n_levels.max()) * bool(is_ordered.any())
    n_sums = data.n_classes if data.n_classes > 2 else 1
    column_sums = np.concatenate([params.column_weights, params.column_weights])
    if n_columns := len(params.column_weights):
        column_sums[n_columns + params.always_split] = 0.0
        for place in range(n_columns - 1, 0, -1):
            column_sums[place] = column_sums[2 * place] + column_sums[2 * place + 1]
    return Extras(
        has_missing=has_missing,
        order_slots=np.where(is_ordered, np.cumsum(is_ordered) - 1, -1).astype(np.int32),
        level_ranks=np.zeros((np.count_nonzero(is_ordered), n_codes), np.int32),
        level_sums=np.empty((n_codes, 1 + n_sums)),
        component=np.empty((2, n_sums)),
        column_sums=column_sums,
        heap=np.empty(min(params.min_bucket, int(params.sampsize.sum())), np.int64),
        values=np.empty(max_samples * is_random),
        cuts=np.empty((2, params.num_random_splits + 2)),
        thresholds=np.empty(max_nodes * is_random),
    )
