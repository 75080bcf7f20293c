"""The values of `mtry` that `train` tries."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import number, whole_number
from pyrandomforest._util.messages import listing
from pyrandomforest.data import Schema, as_series
from pyrandomforest.forest.settings import read_mtry

_GEOMETRIC_FROM = 500


def _default_grid(length: int, schema: Schema) -> list[float]:
    width = len(schema.predictors)
    if length == 1 or width == 1:
        return [read_mtry(None, schema)]
    if width <= length:
        return list(range(2, width + 1))
    if width < _GEOMETRIC_FROM:
        steps = np.linspace(2, width, length).tolist()
    else:
        steps = [math.pow(2, power) for power in np.linspace(1, math.log2(width), length)]
    return list(map(math.floor, steps))


def _given_grid(grid: Any, schema: Schema) -> list[float]:
    if isinstance(grid, Mapping | pd.DataFrame):
        names = list(grid)
        if names not in (["mtry"], [".mtry"]):
            raise ValueError(
                f"tuneGrid must have the one column 'mtry', not {listing(names) or 'none'}. Give "
                "other settings, such as ntree, to train() itself."
            )
        grid = grid[names[0]]
    given = as_series(grid, "tuneGrid").tolist() if is_list_like(grid) else [grid]
    values = [number("Each mtry of tuneGrid", each) for each in given]
    if not values:
        raise ValueError("tuneGrid is empty.")
    for each in given:
        read_mtry(each, schema)  # It warns of one that is out of range.
    return [int(value) for value in values] if all(map(float.is_integer, values)) else values


def read_grid(tuneGrid: Any, tuneLength: Any, schema: Schema) -> list[float]:
    """Return the distinct values, in the order in which they are fitted."""
    length = whole_number("tuneLength", tuneLength)
    values = _default_grid(length, schema) if tuneGrid is None else _given_grid(tuneGrid, schema)
    return list(dict.fromkeys(values))
