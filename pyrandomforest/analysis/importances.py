"""`importance()`: choosing and scaling a forest's importance figures."""

from typing import Any, overload

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, whole_number
from pyrandomforest.analysis.classes import class_position
from pyrandomforest.forest.model import RandomForest, forest_of
from pyrandomforest.forest.ranger import Ranger
from pyrandomforest.forest.ranger.fitted import RangerForest

_ROUNDING_NOISE = 1e-12
"""A standard error this small beside its mean says that every tree gave the same figure."""


def _of_ranger(forest: RangerForest, type: int | None, class_: Any, scale: bool) -> pd.Series:
    if type is not None or class_ is not None or not scale:
        raise ValueError(
            "A ranger forest has one measure, which its fit chose. Drop type, class_ and scale."
        )
    if (values := Ranger(forest).variable_importance) is None:
        raise ValueError(
            'This forest has no importance. Fit it with importance="permutation", '
            '"impurity_corrected" or "impurity".'
        )
    return values


@overload
def importance(x: Ranger) -> pd.Series: ...
@overload
def importance(
    x: Any, type: int | None = None, class_: Any = None, scale: bool = True
) -> pd.DataFrame: ...
@named_arguments
def importance(x: Any, type: int | None = None, class_: Any = None, scale: bool = True) -> Any:
    """Return a table of importance measures, with a row for each predictor.

    A ranger forest has only the measure that it was fitted with, which is returned as a Series.

    Args:
        x: The forest.
        type: 1 gives permutation importance, which is how much worse the out-of-bag predictions get
            when the predictor is shuffled. It needs a fit with `importance=True`. 2 gives how much
            the splits on the predictor reduced the nodes' impurity. By default you get every
            measure that the forest has.
        class_: The one class whose permutation importance is wanted.
        scale: Whether permutation figures are divided by the forest's `importanceSD`.

    >>> from pyrandomforest import load_dataset, randomForest, set_seed
    >>> set_seed(71)
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), importance=True)
    >>> importance(rf, type=1).round(2)
                  MeanDecreaseAccuracy
    Sepal.Length                 10.62
    Sepal.Width                   4.94
    Petal.Length                 32.39
    Petal.Width                  33.85
    """
    forest, scale = forest_of(x), flag("scale", scale)
    if isinstance(forest, RangerForest):
        return _of_ranger(forest, type, class_, scale)
    type = None if type is None else whole_number("type", type, most=2)
    if class_ is not None and type == 2:
        raise ValueError("Node impurity (type=2) is not measured by class. Drop type or class_.")
    place = -2 if class_ is None else class_position(forest.schema, class_, "class_")
    # Not the cached fields, which the user may have changed in place.
    fields = RandomForest(forest)
    table, errors = fields.importance, fields.importanceSD
    if errors is None and (type == 1 or class_ is not None):
        raise ValueError("This forest has no permutation importance. Fit it with importance=True.")
    if errors is not None and scale:
        means, spreads = table.to_numpy()[:, :-1], errors.to_numpy()
        table.iloc[:, :-1] = means / np.where(spreads > _ROUNDING_NOISE * abs(means), spreads, 1)
    if type is None and class_ is None:
        return table
    return table.iloc[:, [-1 if type == 2 else place]]
