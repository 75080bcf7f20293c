"""Every setting that shapes a tree, in one record that kernels take whole."""

from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs

MAX_DRAWS = 500_000_000
NO_LIMIT = MAX_DRAWS + 1
"""More than any tree can have of leaves."""
MAX_DEPTH = 65_535
"""The largest `max_depth` that can be set. Without one, a tree's depth has no limit."""
MAX_RANDOM_SPLITS = 250
MAX_SET_LEVELS = 53
"""The most levels whose sets are searched at each node. R refuses a factor that has more."""


class TreeParams(NamedTuple):
    """A field always has the type of its default, so one compiled kernel serves every value."""

    mtry: int = 1
    """The columns tried at each split."""
    nodesize: int = 1
    """The largest node left unsplit: in draws for regression, and in distinct rows for classes."""
    maxnodes: int = NO_LIMIT
    """The most leaves."""
    replace: bool = True
    sampsize: Longs = np.empty(0, np.int64)
    """The draws from each stratum, `(n_strata,)`. Empty if the settings are not known."""
    classwt: Floats = np.empty(0)
    """The classes' priors as given, `(n_classes,)`. Empty for their shares of the rows."""

    # R's stream has none of the rest.
    na_learn: bool = False
    """Whether each split has a side for missing values."""
    class_shares: bool = False
    """Whether a leaf that holds several classes keeps their shares."""
    max_depth: int = NO_LIMIT
    """The most splits on the way to a leaf."""
    min_node_size: int = 0
    """The largest node left unsplit, as ranger counts: always in draws, and the root too."""
    min_bucket: int = 1
    """The fewest draws that a split may leave on either side."""
    num_random_splits: int = 0
    """The random splits that are tried in each column, or 0 to find the best one."""
    column_weights: Floats = np.empty(0)
    """Each column's weight in being drawn, `(n_columns,)`. Empty for equal weights."""
    always_split: Longs = np.empty(0, np.int64)
    """The columns, ascending, that every node tries beside its `mtry`."""
    class_costs: Floats = np.empty(0)
    """ranger's class weights, `(n_classes,)`: of each class's squared count, and of its vote."""
    max_set_levels: int = MAX_SET_LEVELS
    """A factor with more levels has them put in order by each tree's bag, and is split in order."""
    shuffled_copies: bool = False
    """Whether ranger's engine also splits on a shuffled copy of each column, at a negative gain."""
    time_points: Floats = np.empty(0)
    """In survival, the ascending times at which the leaves report their curves."""
    drawable_share: float = 1.0
    """The random share of the rows or clusters that a bag draws from, whatever their weights."""

    @property
    def lacks_sampling(self) -> bool:
        """Whether it is not known how the bags were drawn, as in a forest from R's file."""
        return not len(self.sampsize)

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        defaults = self._field_defaults
        return {k: v for k, v in self._asdict().items() if not np.array_equal(v, defaults[k])}
