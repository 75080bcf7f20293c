"""Stratified partitions and folds."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from pyrandomforest._util.arguments import flag, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.memory import require_memory
from pyrandomforest.companions.ordering import rows_by_code
from pyrandomforest.data import Label
from pyrandomforest.data.columns.collation import text_order
from pyrandomforest.data.columns.column import Column, as_factor, as_numbers
from pyrandomforest.data.columns.tables import read_vector
from pyrandomforest.data.formula.functions import LEARNERS, SUMMARIES, TRUE
from pyrandomforest.rbase.random import Stream, draws_for

Item = TypeVar("Item")

_MAX_BREAKS = 5


def numbered(prefix: str, items: Sequence[Item]) -> dict[str, Item]:
    """Name items as caret does: Fold01 to Fold10, or Fold1 to Fold5."""
    width = len(str(len(items)))
    return {f"{prefix}{place:0{width}}": item for place, item in enumerate(items, 1)}


def _read_response(y: Any) -> Column:
    column = as_numbers(read_vector(y, "y"), "y")
    if len(column.values) < 2:
        raise ValueError("y must have at least two values, one for each row to split.")
    if bad := np.count_nonzero(~np.isfinite(column.values)):
        raise ValueError(f"y is missing or infinite in {bad:,} rows. Drop those rows first.")
    return column


def _strata(y: Column, breaks: int) -> dict[Label, Longs]:
    """Return the rows of each class, or of each bin between quantiles, in ascending order."""
    if not y.labelled and y.kind != "logical":
        y = Column(y.values)
        edges = np.unique(SUMMARIES["quantile"](y, Column(np.linspace(0, 1, breaks))).values)
        if len(edges) > 1:
            y = LEARNERS["cut"](y, Column(edges), include_lowest=TRUE)[0]
    y = as_factor(y)
    return dict(zip(y.used_levels(), rows_by_code(y.values), strict=True))


def draw_folds(source: Stream, y: Column, k: int, ignore_minus: bool) -> Longs:
    """Return each row's fold, from 1."""
    count = len(y.values)
    if k >= count:
        return np.arange(1, count + 1)

    def place(label: Label) -> tuple[Any, ...]:
        text = str(label)
        return text_order(text.replace("-", "") if ignore_minus else text), text

    strata, folds = _strata(y, min(max(count // k, 2), _MAX_BREAKS)), np.empty(count, np.int64)
    for label in sorted(strata, key=place):
        rows = strata[label]
        laps, spare = divmod(len(rows), k)
        dealt = np.concatenate([np.arange(laps * k) % k, source.sample(k, spare)])
        folds[rows] = 1 + (dealt[source.sample(len(rows))] if laps else dealt)
    return folds


def fold_rows(folds: Longs, training: bool) -> dict[str, Longs]:
    """List the rows of each fold that has any or, with `training`, all the other rows."""
    held_out = rows_by_code(folds)
    if not training:
        return numbered("Fold", held_out)
    require_memory(8 * len(folds) * len(held_out), f"{len(held_out):,} folds", "Use fewer.")
    return numbered("Fold", [np.delete(np.arange(len(folds)), rows) for rows in held_out])


@named_arguments
def createFolds(
    y: Any,
    k: int = 10,
    list: bool = True,
    returnTrain: bool = False,
    *,
    ignore_minus: bool = False,
    random_state: Any = None,
) -> dict[str, Longs] | Longs:
    """Deal the rows into `k` folds, evenly within each class or quantile bin of `y`.

    Args:
        y: The response.
        k: The number of folds.
        list: Whether to return each fold's positions by name, or else each row's fold from 1.
        returnTrain: Whether the positions are those outside the fold.
        ignore_minus: Order the bins as an R does whose locale skips minus signs in sorting.
        random_state: A seed for draws apart from R's stream, even after `set_seed`.

    >>> from pyrandomforest import load_dataset, set_seed
    >>> set_seed(1)
    >>> createFolds(load_dataset("Boston").medv, list=False)[:6]
    array([1, 4, 1, 8, 5, 5])
    """
    column, k = _read_response(y), whole_number("k", k)
    as_list, training = flag("list", list), flag("returnTrain", returnTrain)
    ignore_minus = flag("ignore_minus", ignore_minus)
    if training and not as_list:
        raise ValueError("returnTrain=True lists each fold's training rows, so it needs list=True.")
    with draws_for(random_state) as (source, _):
        folds = draw_folds(source, column, k, ignore_minus)
    return fold_rows(folds, training) if as_list else folds


def _partition(source: Stream, strata: list[Longs], p: float) -> Longs:
    taken = [
        rows[source.sample(len(rows), math.ceil(len(rows) * p))] if len(rows) > 1 else rows
        for rows in strata
    ]
    return np.sort(np.concatenate(taken))


@named_arguments
def createDataPartition(
    y: Any,
    times: int = 1,
    p: float = 0.5,
    list: bool = True,
    groups: int | None = None,
    *,
    random_state: Any = None,
) -> dict[str, Longs] | Longs:
    """Choose training rows: the share `p`, rounded up, of each class or quantile bin of `y`.

    Args:
        y: The response.
        times: The number of partitions.
        p: The share of the rows to choose.
        list: Whether to return the positions by name, as `Resample1`. If not, one partition is
            a vector, ready for `.iloc`, and several are the columns of a matrix.
        groups: How many quantiles, from the least to the greatest, cut a numeric `y`: 5.
        random_state: A seed for draws apart from R's stream, even after `set_seed`.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> rows = createDataPartition(iris.Species, p=0.8, list=False)
    >>> iris.iloc[rows].Species.value_counts().tolist()
    [40, 40, 40]
    """
    column, times, as_list = _read_response(y), whole_number("times", times), flag("list", list)
    count, p = len(column.values), number("p, a share of the rows,", p, 0, 1)
    if p == 0:
        raise ValueError("p, a share of the rows, must be above 0.")
    breaks = min(_MAX_BREAKS, count) if groups is None else whole_number("groups", groups, 1, 1e6)
    require_memory(16 * count * p * times, f"{times:,} partitions", "Lower times.")
    strata = [*_strata(column, max(breaks, 2)).values()]
    with draws_for(random_state) as (source, _):
        partitions = [_partition(source, strata, p) for _ in range(times)]
    if as_list:
        return numbered("Resample", partitions)
    return partitions[0] if times == 1 else np.column_stack(partitions)
