"""`importance()`: choosing and scaling a model's importance figures."""

from typing import Any, Protocol, overload

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, whole_number
from pyrandomforest.model.base import model_of
from pyrandomforest.model.outcome import class_position

_ROUNDING_NOISE = 1e-12
"""A standard error this small beside its mean says that every tree gave the same figure."""


class _Ranger(Protocol):
    @property
    def importance_mode(self) -> str: ...


@overload
def importance(x: _Ranger) -> pd.Series: ...
@overload
def importance(
    x: Any, type: int | None = None, class_: Any = None, scale: bool = True
) -> pd.DataFrame: ...
@named_arguments
def importance(x: Any, type: int | None = None, class_: Any = None, scale: bool = True) -> Any:
    """Return a table of importance measures, with a row for each predictor.

    Other models than randomForest's have one measure, which is returned as a Series. For ranger it
    is the one that the fit asked for, for a `tree` the deviance that the splits removed, and for a
    `gbm` the relative influence. A `train` fit has that of its final model.

    Args:
        x: The model.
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
    model, scale = model_of(x), flag("scale", scale)
    if (measured := model.importance()) is None:
        raise ValueError(
            'This forest has no importance. Fit it with importance="permutation", '
            '"impurity_corrected" or "impurity".'
        )
    table, errors = measured.values, measured.spreads
    if isinstance(table, pd.Series):
        if type is not None or class_ is not None or not scale:
            raise ValueError(
                "This model has one measure of importance. Drop type, class_ and scale."
            )
        return table
    type = None if type is None else whole_number("type", type, most=2)
    if class_ is not None and type == 2:
        raise ValueError("Node impurity (type=2) is not measured by class. Drop type or class_.")
    place = -2 if class_ is None else class_position(model.schema.class_labels, class_, "class_")
    if errors is None and (type == 1 or class_ is not None):
        raise ValueError(
            "This forest has no permutation importance. Measure it with vimp(), or fit a "
            "randomForest with importance=True."
        )
    if errors is not None and scale:
        means, spreads = table.to_numpy()[:, :-1], errors.to_numpy()
        table.iloc[:, :-1] = means / np.where(spreads > _ROUNDING_NOISE * abs(means), spreads, 1)
    if type is None and class_ is None:
        return table
    return table.iloc[:, [-1 if type == 2 else place]]
