"""The parameters that can be tuned, their ranges, and grids of their values."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, number, whole_number
from pyrandomforest._util.messages import listing
from pyrandomforest.data import as_frame
from pyrandomforest.packages.caret.grid import expand_grid

_MAX_STRIDES_TRIED = 1_000


class Tune(NamedTuple):
    """Stands for an argument whose value `tune_grid` will choose."""

    id: str = ""

    def __repr__(self) -> str:
        return f"tune({self.id!r})" if self.id else "tune()"


def tune(id: str = "") -> Tune:
    """Mark an argument of a model or a step for tuning. `id` gives its column another name.

    >>> tune("leaf")
    tune('leaf')
    """
    return Tune(str(id))


@dataclass(frozen=True)
class Parameter:
    """A tuning parameter, with the range that a grid spans."""

    id: str
    label: str
    range: tuple[float, float | None] | None = None
    """Its upper end is None until `finalize` has counted the predictors."""
    is_whole: bool = True
    is_log: bool = False
    """Whether the range is in powers of 10."""

    def __call__(self, range: Any = None) -> Self:
        """Return the parameter with another range, or as it is."""
        if range is None:
            return self
        if np.shape(range) != (2,):
            raise TypeError(f"range must be two numbers, such as (1, 10), not {range!r:.60}.")
        low = number("The start of range", range[0])
        return replace(self, range=(low, number("The end of range", range[1], low)))

    def finalize(self, x: Any) -> "Parameter":
        """End an open range at the number of columns of a table."""
        is_open = self.range is not None and self.range[1] is None
        return self((1, as_frame(x, "x").shape[1])) if is_open else self

    def values(self, count: int) -> np.ndarray:
        """Return so many evenly spaced values. Whole ones are rounded down, and may repeat."""
        if self.range is None or self.range[1] is None:
            remedy = "Use finalize(predictors)" if self.range else "Pass a table as the grid"
            raise ValueError(f"{self.id!r} has no known range. {remedy}.")
        values = np.linspace(self.range[0], self.range[1], count)
        if self.is_log:
            return np.array([10**power for power in values.tolist()])
        return values.astype(np.int64) if self.is_whole else values


mtry = Parameter("mtry", "# Randomly Selected Predictors", (1, None))
trees = Parameter("trees", "# Trees", (1, 2000))
min_n = Parameter("min_n", "Minimal Node Size", (2, 40))
cost_complexity = Parameter("cost_complexity", "Cost-Complexity Parameter", (-10, -1), False, True)
tree_depth = Parameter("tree_depth", "Tree Depth", (1, 15))
num_comp = Parameter("num_comp", "# Components", (1, None))
threshold = Parameter("threshold", "Threshold", (0, 1), False)

_KNOWN = {
    **{each.id: each for each in (mtry, trees, min_n, cost_complexity, tree_depth)},
    **{"pca.num_comp": num_comp((1, 4)), "other.threshold": threshold((0, 0.1))},
    **dict.fromkeys(["pca.threshold", "corr.threshold"], threshold),
    "nzv.freq_cut": Parameter("freq_cut", "Frequency Distribution Ratio", (5, 25), False),
    "nzv.unique_cut": Parameter("unique_cut", "% Unique Values", (0, 100), False),
}
"""The usual range of a model's argument, or of a step's as "step.argument"."""


def marked(arguments: Mapping[str, Any], step: str = "") -> Iterator[tuple[str, Parameter]]:
    """Yield the name and the parameter of each `tune()` among a model's or a step's arguments."""
    for name, value in arguments.items():
        if isinstance(value, Tune):
            usual = _KNOWN.get(f"{step}.{name}" if step else name, Parameter(name, name))
            yield name, replace(usual, id=value.id or name)


class Parameters(tuple[Parameter, ...]):
    """The tuning parameters of a model or a workflow."""

    def finalize(self, x: Any) -> "Parameters":
        """End the open ranges at the number of columns of a table."""
        return Parameters(each.finalize(x) for each in self)

    def update(self, **parameters: Parameter) -> "Parameters":
        """Give some of them other ranges, as in `update(mtry=mtry((2, 6)))`."""
        if unknown := parameters.keys() - (ids := [each.id for each in self]):
            raise ValueError(f"The parameters are {listing(ids)}, not {listing(unknown)}.")
        return Parameters(replace(parameters.get(each.id, each), id=each.id) for each in self)


def flat_parameters(given: Iterable[Any]) -> Parameters:
    found = [one for each in given for one in (each if isinstance(each, tuple | list) else [each])]
    if not found or not all(isinstance(each, Parameter) for each in found):
        raise TypeError("Give parameters such as mtry((1, 5)), or extract_parameter_set_dials().")
    return Parameters(found)


@named_arguments
def grid_regular(*parameters: Any, levels: Any = 3) -> pd.DataFrame:
    """Return every combination of evenly spaced values of some parameters.

    Args:
        parameters: Such as `mtry((1, 5))`, or the result of `extract_parameter_set_dials`.
        levels: How many values each takes: one number, a list, or a dict by name.

    >>> grid_regular(mtry((1, 291)), levels=4).mtry.tolist()
    [1, 97, 194, 291]
    """
    own = flat_parameters(parameters)
    counts = [levels.get(p.id) for p in own] if isinstance(levels, dict) else np.ravel(levels)
    if len(counts) not in (1, len(own)):
        raise ValueError(f"levels must be one number, or one for each of {len(own)} parameters.")
    pairs = zip(own, itertools.cycle(whole_number("levels", n, most=10**6) for n in counts))
    return expand_grid(**{each.id: np.unique(each.values(count)) for each, count in pairs})


def space_filling(parameters: Parameters, size: int) -> pd.DataFrame:
    """Pair `size` evenly spaced values of each parameter, so that no two rows are close.

    The rows form a lattice: each column goes through its values with a stride of its own.
    """
    places, columns = np.arange(size), {}
    gaps = np.zeros(size - 1)  # Each row's squared distance from the first, on a torus.
    strides = [k for k in range(1, min(size, _MAX_STRIDES_TRIED) + 1) if math.gcd(k, size) == 1]
    for count, each in enumerate(parameters):
        orders = np.outer(strides, places) % size
        tried = gaps + np.minimum(orders, size - orders)[:, 1:] ** 2
        best = tried.min(axis=1, initial=np.inf).argmax()
        gaps, columns[each.id] = tried[best], each.values(size)[(orders[best] + count) % size]
    return pd.DataFrame(columns)
