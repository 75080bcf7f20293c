"""Finding a predictor that is the response under another name."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyrandomforest.data.columns.column import Column, read_column, same_values
from pyrandomforest.data.columns.tables import column_names, copy_numbers, plain_numbers

_FIRST_ROWS = 16


def find_copy(response: Column, frame: pd.DataFrame, places: Sequence[int]) -> int | None:
    """Return the first of these columns that equals the response in every row, if any does."""
    first, head = frame.iloc[:_FIRST_ROWS], response.take(np.arange(len(frame))[:_FIRST_ROWS])
    plain, names = plain_numbers(frame), column_names(frame)
    numeric = [place for place in places if plain[place]]
    values = np.empty((len(numeric), len(first)))
    copy_numbers(first, dict(enumerate(numeric)), values)
    # A copy repeats its first value where the response does. That rules out most columns at once.
    alike = ((values == values[:, :1]) == (head.values == head.values[:1])).all(axis=1)
    if not head.levels:
        alike &= ((values == head.values) | np.isnan(head.values)).all(axis=1)

    def equal(rows: pd.DataFrame, place: int, column: Column) -> bool:
        return same_values(read_column(rows.iloc[:, place], f"Column {names[place]!r}"), column)

    for place in [*np.compress(alike, numeric).tolist(), *(p for p in places if not plain[p])]:
        if equal(first, place, head) and equal(frame, place, response):
            return place
    return None
