"""What the calls of tree and gbm share in reading their data."""

from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data import TrainingSet, caller_scope, read_training

_MAX_WEIGHT = 1e100


def read_formula(function: str, formula: Any, data: Any, **options: Any) -> TrainingSet:
    """Read a model that is always given by a formula, and always has a response."""
    if not isinstance(formula, str):
        raise TypeError(
            f'{function}() takes a formula first, such as "y ~ .", not {type(formula).__name__}. '
            "Pass the table as data=."
        )
    training = read_training(formula, None, data, scope=caller_scope(), **options)
    if training.y is None:
        raise ValueError(f'{function}() needs a response on the left of the formula: "y ~ .".')
    if training.weights is not None and training.weights.max() > _MAX_WEIGHT:
        raise ValueError(
            f"weights above {_MAX_WEIGHT:g} would overflow. Divide them by their mean."
        )
    return training


def row_weights(training: TrainingSet) -> Floats:
    """Return the weights, `(n_rows,)`, which are 1 if none were given."""
    return np.ones(len(training)) if training.weights is None else training.weights
