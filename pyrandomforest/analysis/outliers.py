"""`outlier()`: how far each row stands from the rest of its class."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.arrays import Floats
from pyrandomforest.analysis.classes import ByClass, read_groups, read_proximity
from pyrandomforest.data.columns.missing import median
from pyrandomforest.forest.model import RandomForest
from pyrandomforest.rbase.arithmetic import r_mean, r_sum

# Each turns a typical deviation into the standard deviation of a normal distribution.
_PER_MEDIAN_DEVIATION = 1.4826
_PER_MEAN_DEVIATION = 1.2533


class Outliers(ByClass):
    """The Series that `outlier` returns."""


def _closeness(proximities: Floats) -> float:
    near = proximities[proximities != 0]
    return r_sum(near * near) or 1.0


def _standardised(values: Floats) -> Floats:
    centred = values - median(values)
    spread = _PER_MEDIAN_DEVIATION * median(abs(centred))
    return centred / (spread or _PER_MEAN_DEVIATION * r_mean(abs(centred)) or 1.0)


@named_arguments
def outlier(x: Any, cls: Any = None) -> Outliers:
    """Score how far each row lies from the rest of its class. Above about 10 is worth a look.

    A row's raw score is the number of rows divided by the sum of its squared proximities to its own
    class. The class's median is subtracted from that, and the result is divided by the class's
    median absolute deviation.

    Args:
        x: A forest fitted with `proximity=True`, or a proximity matrix.
        cls: Each row's class. By default a classifier's response, or else one class for all.

    >>> from pyrandomforest import load_dataset, randomForest, set_seed
    >>> set_seed(1)
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), proximity=True)
    >>> int(outlier(rf).idxmax())
    106
    """
    matrix, index = read_proximity(x, "x")
    if cls is None and isinstance(x, RandomForest) and x.type == "classification":
        cls = x.y
    groups, labels = read_groups(
        ["all"] * len(matrix) if cls is None else cls, "cls", len(matrix), index
    )
    scores = np.empty(len(matrix))
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        closeness = np.array([_closeness(matrix[row, members]) for row in members])
        scores[members] = _standardised(len(matrix) / closeness)
    if index is None and isinstance(cls, pd.Series):
        index = cls.index
    return Outliers(scores, index, name="outlier").of_groups(groups, labels)
