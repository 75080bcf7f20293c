"""Reading a whole table again for a fitted model: its response, or its training rows."""

from typing import Any

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.missing import rough_fill
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.data.schema import Encoded, Schema


def reread(
    schema: Schema, data: Any, y: Any = None, argument: str = "data", unseen: str = "error"
) -> tuple[Encoded, Floats | None]:
    """Read the predictors, and the response if `y` is given or the data holds it.

    The response is numbers or classes from 0, with NaN where it is missing.
    """
    table = schema.locate(data, argument)
    encoded, response = schema.encode_located(table, argument, unseen), schema.response
    if y is not None:
        column = read_vector(y, "y", encoded.index if table.labelled else None)
        if len(column.values) != len(encoded.index):
            raise ValueError(
                f"y has {len(column.values):,} values for the {len(encoded.index):,} rows "
                f"of {argument}."
            )
        return encoded, schema.response_values(column, "y")
    if response is None or not all(name in table.places for name in response.inputs):
        return encoded, None
    if schema.formula is None and str(response.name) in schema.inputs:
        return encoded, None  # A column of that name is a predictor.
    column = response.compute(table.sources(), argument)
    return encoded, schema.response_values(column, response.within(argument))


def recover(schema: Schema, data: Any, positions: Longs) -> Floats:
    """Encode the training table again, as `(n_predictors, n_rows)`, as the fit had it."""
    table = schema.locate(data, "data")
    if len(positions) and not 0 <= positions.min() <= positions.max() < len(table.frame):
        raise ValueError(
            f"data has {len(table.frame):,} rows, fewer than the table that the fit was given."
        )
    table = table._replace(frame=table.frame.take(positions))
    x, sources = schema.encode_located(table, "data", "error").x, table.sources()
    if schema.missing:
        return x
    # A model may have been fitted with na_roughfix and hold no fills, as in format version 1.
    predictors = set(map(str, schema.names))
    for values, variable in zip(x, schema.predictors, strict=True):
        if variable.expression is None and not np.isnan(values).any():
            continue
        column = variable.compute(sources, "data", predictors)
        conformed = variable.conform(column, variable.within("data"))
        kind = variable.kind if variable.levels else column.kind
        values[:] = rough_fill(Column(conformed, kind), variable.name).values
    return x
