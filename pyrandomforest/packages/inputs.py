"""What the packages' calls share in reading their data."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import quietly
from pyrandomforest.data import TrainingSet, caller_scope, read_training
from pyrandomforest.data.columns.column import Column, as_factor
from pyrandomforest.data.columns.labels import MAX_LEVELS
from pyrandomforest.data.compact import columns_where
from pyrandomforest.data.design import read_design
from pyrandomforest.data.task import Task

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


def has_logical_response(rows: TrainingSet, x: Any, y: Any, data: Any, compact: bool) -> bool:
    """Say whether the response, which `rows` holds as numbers, was given as True and False."""
    if rows.schema.task != Task.REGRESSION or not np.all((rows.y == 0) | (rows.y == 1)):
        return False
    with quietly():
        response = read_design(x, y, data, caller_scope(), compact).response
    return response is not None and response.column.kind == "logical"


def with_classes(rows: TrainingSet) -> TrainingSet:
    """Take the values of a numeric response as classes."""
    response, column = rows.schema.response, as_factor(Column(rows.targets))
    assert response is not None
    if not 2 <= len(column.levels) <= MAX_LEVELS:
        raise ValueError(
            f"Classification needs from 2 to {MAX_LEVELS:,} classes, but the response "
            f"{response.name!r} has {len(column.levels):,}."
        )
    response = replace(response, kind="factor", levels=column.levels)
    return replace(rows, schema=replace(rows.schema, response=response), y=column.values - 1)


def with_missing_sides(rows: TrainingSet) -> TrainingSet:
    """Let the trees take missing values, unless those are filled in."""
    if rows.schema.missing == "fill":
        return rows
    missing = "learn" if columns_where(np.isnan, rows.x) else "follow"
    return replace(rows, schema=replace(rows.schema, missing=missing))
