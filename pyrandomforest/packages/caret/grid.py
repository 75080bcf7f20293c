"""The candidates that `train` tries, and the fits that they need."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import number
from pyrandomforest._util.messages import listing
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import as_series
from pyrandomforest.packages.caret.methods import Candidate, Method
from pyrandomforest.rbase.printing import format_numbers, right_aligned


def _values(given: Any, what: str) -> list[Any]:
    return as_series(given, what).tolist() if is_list_like(given) else [given]


def expand_grid(**columns: Any) -> pd.DataFrame:
    """Return every combination of the values, as R's `expand.grid`. The first varies fastest.

    Args:
        columns: Each column's values, under its name.

    >>> expand_grid(mtry=[2, 4], splitrule="gini", min_node_size=[1, 5]).mtry.tolist()
    [2, 4, 2, 4]
    """
    values = [_values(each, name) for name, each in columns.items()]
    require_memory(math.prod(map(len, values), start=100.0), "The grid", "Give fewer values.")
    rows = [row[::-1] for row in itertools.product(*values[::-1])]
    return pd.DataFrame(rows, columns=list(columns))


def r_name(parameter: str) -> str:
    return parameter.replace("_", ".")


def _checked(name: str, given: list[Any]) -> list[Any]:
    if all(isinstance(each, str) for each in given):
        return given
    values = [number(f"Each {name} of tuneGrid", each) for each in given]
    return [int(value) for value in values] if all(map(float.is_integer, values)) else values


def read_grid(grid: Any, method: Method) -> list[Candidate]:
    """Read the user's `tuneGrid`, whose columns may have R's names."""
    wanted = list(method.parameters)
    if not isinstance(grid, Mapping | pd.DataFrame):
        grid = {wanted[0]: grid}
    names = [str(name).lstrip(".").replace(".", "_") for name in grid]
    if sorted(names) != sorted(wanted):
        raise ValueError(
            f"tuneGrid must have the {'columns' if wanted[1:] else 'one column'} "
            f"{listing(wanted)}, not {listing(grid) or 'none'}. Give other settings, such as the "
            "number of a forest's trees, to train() itself."
        )
    columns = [
        _checked(name, _values(values, "tuneGrid"))
        for name, (_, values) in zip(names, grid.items(), strict=True)
    ]
    if not all(columns):
        raise ValueError("tuneGrid is empty.")
    if isinstance(grid, pd.DataFrame):
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if sum(len(column) > 1 for column in columns) > 1:
        raise ValueError(
            "tuneGrid has several values for more than one parameter. For every combination pass "
            "expand_grid(**grid), and for one candidate a row pass pd.DataFrame(grid)."
        )
    return [dict(zip(names, row, strict=True)) for row in itertools.product(*columns)]


def formatted(values: list[Any], digits: int = 7) -> list[str]:
    """Format a column to one width, as R does: text on the left, and numbers on the right."""
    if isinstance(values[0], str):
        return [value.ljust(max(map(len, values))) for value in values]
    return right_aligned(format_numbers(values, digits))


@dataclass(frozen=True)
class Grid:
    """The distinct candidates. A place is a position among them."""

    candidates: list[Candidate]
    columns: list[str]
    """The parameters, in the order of the results' columns."""
    fits: list[list[int]]
    """For each fit, in the order in which they get seeds, the places that it predicts for.

    The first of them is the one that is fitted.
    """
    simplest_first: list[int]

    @classmethod
    def of(cls, given: list[Candidate], method: Method, pooled: bool) -> "Grid":
        candidates = list({tuple(each.values()): each for each in given}.values())
        places, columns = range(len(candidates)), list(candidates[0])
        words = [value for each in candidates for value in each.values() if isinstance(value, str)]

        def key(place: int, names: Any) -> list[Any]:
            values = (candidates[place][name] for name in names)
            return [words.index(each) if isinstance(each, str) else each for each in values]

        fits = [[place] for place in places]
        if method.staged and len(candidates) > 1:
            *others, staged = columns = list(method.staged)
            sign = 1 if method.smaller_is_more_complex else -1
            ordered = sorted(places, key=lambda place: key(place, others))
            fits = [
                sorted(group, key=lambda place: sign * candidates[place][staged])
                for _, group in itertools.groupby(ordered, lambda place: key(place, others))
            ]
        columns = list(method.parameters) if pooled else columns
        order = sorted(places, key=lambda place: key(place, [*method.sorted_by, *columns]))
        return cls(candidates, columns, fits, order)

    def table(self, places: list[int]) -> pd.DataFrame:
        return pd.DataFrame([self.candidates[place] for place in places], places, self.columns)

    def labels(self, method: Method) -> list[str]:
        """Describe each fit, for `verboseIter`."""
        names = method.staged if method.staged and len(self.candidates) > 1 else self.candidates[0]
        fitted = [self.candidates[places[0]] for places in self.fits]
        columns = [
            [f"{r_name(name)}={cell}" for cell in formatted([each[name] for each in fitted], 4)]
            for name in names
        ]
        return list(map(", ".join, zip(*columns, strict=True)))
