"""Splitting rows into folds and resamples, and balancing their classes."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, number, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label, as_frame, as_series, factor
from pyrandomforest.data.columns.column import Column, as_factor, as_numbers
from pyrandomforest.data.columns.labels import text_order
from pyrandomforest.data.columns.tables import align, has_index, read_vector
from pyrandomforest.data.columns.text import read_groups
from pyrandomforest.data.formula.functions import LEARNERS, TRUE
from pyrandomforest.rbase.arithmetic import r_quantiles, rows_by_code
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


def quantile_bins(values: Floats, breaks: int) -> Column:
    """Cut numbers at so many evenly spaced quantiles. A constant is returned as it is."""
    if len(edges := np.unique(r_quantiles(values, np.linspace(0, 1, breaks)))) < 2:
        return Column(values)
    return LEARNERS["cut"](Column(values), Column(edges), include_lowest=TRUE)[0]


def _strata(y: Column, breaks: int) -> dict[Label, Longs]:
    """Return the rows of each class, or of each bin between quantiles, in ascending order."""
    if not y.labelled and y.kind != "logical":
        y = quantile_bins(y.values, breaks)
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


def draw_repeated_folds(
    source: Stream, y: Column, k: int, times: int, ignore_minus: bool
) -> dict[str, Longs]:
    """Return the training rows of every fold of every repeat."""
    count = len(y.values)
    total = min(k, count) * times
    require_memory(8 * count * total, f"{total:,} resamples", "Use fewer folds or repeats.")
    deals = [fold_rows(draw_folds(source, y, k, ignore_minus), True) for _ in range(times)]
    return {
        f"{fold}.{repeat}": rows
        for repeat, folds in numbered("Rep", deals).items()
        for fold, rows in folds.items()
    }


@named_arguments
def createMultiFolds(
    y: Any, k: int = 10, times: int = 5, *, ignore_minus: bool = False, random_state: Any = None
) -> dict[str, Longs]:
    """Deal `k` folds `times` times, and return the training rows of each, for `trainControl`.

    Args:
        y: The response.
        k: The number of folds.
        times: How many times the rows are dealt into folds.
        ignore_minus: As in `createFolds`.
        random_state: A seed for this call alone. With it, R's stream is left alone even after
            `set_seed`.

    >>> list(createMultiFolds(["a", "b"] * 4, k=2, times=2))
    ['Fold1.Rep1', 'Fold2.Rep1', 'Fold1.Rep2', 'Fold2.Rep2']
    """
    column, k, times = _read_response(y), whole_number("k", k), whole_number("times", times)
    with draws_for(random_state) as (source, _):
        return draw_repeated_folds(source, column, k, times, flag("ignore_minus", ignore_minus))


@named_arguments
def groupKFold(group: Any, k: int | None = None, *, random_state: Any = None) -> dict[str, Longs]:
    """Put each group in one of `k` folds, and return each fold's training rows, for `trainControl`.

    As in R, each group draws its fold by itself, so the folds differ in size and some may be empty.
    Those are left out.

    Args:
        group: Each row's subject, site or block.
        k: The number of folds. By default, the number of groups.
        random_state: A seed for draws apart from R's stream, even after `set_seed`.

    >>> from pyrandomforest import set_seed
    >>> set_seed(1)
    >>> groupKFold([3, 1, 2, 1])
    {'Fold1': array([1, 3]), 'Fold2': array([0, 2])}
    """
    values = read_groups(read_vector(group, "group"), "group").values
    if missing := np.count_nonzero(np.isnan(values)):
        raise ValueError(f"group is missing in {missing:,} rows. Drop those rows first.")
    codes, distinct = pd.factorize(values)
    if len(distinct) < (count := whole_number("k", max(len(distinct), 2) if k is None else k, 2)):
        raise ValueError(f"{count:,} folds need as many groups, but there are {len(distinct):,}.")
    with draws_for(random_state) as (source, _):
        folds = source.sample(count, len(distinct), replace=True)
        while not np.ptp(folds):  # R would return one fold, with no rows to train on.
            folds = source.sample(count, len(distinct), replace=True)
    return fold_rows(folds[codes], training=True)


def draw_bootstrap(source: Stream, n_rows: int, times: int) -> list[Longs]:
    require_memory(8 * n_rows * times, f"{times:,} resamples", "Use fewer.")
    return [np.sort(source.sample(n_rows, replace=True)) for _ in range(times)]


@named_arguments
def createResample(
    y: Any, times: int = 10, list: bool = True, *, random_state: Any = None
) -> dict[str, Longs] | Longs:
    """Draw bootstrap samples of the rows, as positions from 0.

    Args:
        y: The response.
        times: The number of samples.
        list: Whether to return the samples by name. If not, they are a matrix's columns.
        random_state: A seed for this call alone. With it, R's stream is left alone even after
            `set_seed`.

    >>> createResample(range(5), times=3, list=False).shape
    (5, 3)
    """
    count, times = len(_read_response(y).values), whole_number("times", times)
    as_list = flag("list", list)
    with draws_for(random_state) as (source, _):
        samples = draw_bootstrap(source, count, times)
    return numbered("Resample", samples) if as_list else np.column_stack(samples)


@named_arguments
def createTimeSlices(
    y: Any, initialWindow: int, horizon: int = 1, fixedWindow: bool = True, skip: int = 0
) -> dict[str, dict[str, Longs]]:
    """Return the positions of each resample's rows as "train", and of the next ones as "test".

    `y` has a value for each row, in time order. `initialWindow`, `horizon`, `fixedWindow` and
    `skip` are as in `trainControl`.

    >>> createTimeSlices(range(5), 3)["test"]
    {'Testing3': array([3]), 'Testing4': array([4])}
    """
    width, ahead = whole_number("initialWindow", initialWindow), whole_number("horizon", horizon)
    ends = range(width, len(y) - ahead + 1, 1 + whole_number("skip", skip, 0))
    if not ends:
        raise ValueError(f"initialWindow and horizon add up to more than the {len(y):,} rows.")
    is_fixed = flag("fixedWindow", fixedWindow)
    digits, rows = len(str(len(y) - ahead)), np.arange(len(y))
    require_memory(8 * len(ends) * (width if is_fixed else len(y)), "These slices", "Raise skip.")
    return {
        "train": {f"Training{k:0{digits}}": rows[(k - width) * is_fixed : k].copy() for k in ends},
        "test": {f"Testing{k:0{digits}}": rows[k : k + ahead].copy() for k in ends},
    }


def read_share(p: Any) -> float:
    if (share := number("p, a share of the rows,", p, 0, 1)) == 0:
        raise ValueError("p, a share of the rows, must be above 0.")
    return share


def draw_partitions(
    source: Stream, y: Column, times: int, p: float, breaks: int | None = None
) -> list[Longs]:
    """Choose the share `p` of each class or quantile bin, `times` times."""
    count = len(y.values)
    require_memory(16 * count * p * times, f"{times:,} partitions", "Use fewer.")
    strata = _strata(y, max(breaks or min(_MAX_BREAKS, count), 2)).values()

    def chosen(rows: Longs) -> Longs:
        return rows[source.sample(len(rows), math.ceil(len(rows) * p))] if len(rows) > 1 else rows

    return [np.sort(np.concatenate([*map(chosen, strata)])) for _ in range(times)]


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
    p, breaks = read_share(p), None if groups is None else whole_number("groups", groups, 1, 1e6)
    with draws_for(random_state) as (source, _):
        partitions = draw_partitions(source, column, times, p, breaks)
    if as_list:
        return numbered("Resample", partitions)
    return partitions[0] if times == 1 else np.column_stack(partitions)


def balanced_rows(source: Stream, codes: Floats, direction: str) -> Longs:
    """Draw rows class by class: "down" to the smallest class, or "up" to the largest."""
    classes = rows_by_code(codes)
    if direction == "down":
        size = min(map(len, classes))
        return np.concatenate([rows[source.sample(len(rows), size)] for rows in classes])
    size = max(map(len, classes))
    extra = [rows[source.sample(len(rows), size - len(rows), replace=True)] for rows in classes]
    return np.concatenate([part for pair in zip(classes, extra, strict=True) for part in pair])


def _balance(direction: str, x: Any, y: Any, as_dict: bool, yname: str, random_state: Any) -> Any:
    frame, labels = as_frame(x, "x"), as_series(y, "y")
    if has_index(y) and has_index(x):
        labels = align(labels, frame.index, "y")
    if len(labels) != len(frame):
        raise ValueError(f"y has {len(labels):,} values, but x has {len(frame):,} rows.")
    column = read_vector(labels, "y")
    if not column.discrete or not len(labels) or np.isnan(column.values).any():
        raise ValueError("y must give every row a class. For numbers, pass factor(y).")
    if not as_dict and yname in frame.columns:
        raise ValueError(f"x has a column {yname!r}. Drop it, or choose another yname.")
    with draws_for(random_state) as (source, _):
        rows = balanced_rows(source, as_factor(column).values, direction)
    chosen = frame.iloc[rows].reset_index(drop=True)
    classes = pd.Series(factor(labels)).iloc[rows].reset_index(drop=True)
    if as_dict:
        return {"x": chosen, "y": classes}
    chosen[yname] = classes
    return chosen


@named_arguments
def downSample(
    x: Any, y: Any, list: bool = False, yname: str = "Class", *, random_state: Any = None
) -> Any:
    """Keep as many rows of each class as the smallest class has.

    Args:
        x: The predictors.
        y: Each row's class.
        list: Whether to return a dict of `x` and `y`. If not, the result is one table.
        yname: The name of that table's column of classes.
        random_state: A seed for this call alone. With it, R's stream is left alone even after
            `set_seed`.

    >>> downSample({"a": [1, 2, 3]}, ["no", "no", "yes"]).Class.tolist()
    ['no', 'yes']
    """
    return _balance("down", x, y, flag("list", list), yname, random_state)


@named_arguments
def upSample(
    x: Any, y: Any, list: bool = False, yname: str = "Class", *, random_state: Any = None
) -> Any:
    """Repeat rows until each class has as many as the largest.

    `x`, `y`, `list`, `yname` and `random_state` are as in `downSample`.

    >>> upSample({"a": [1, 2, 3]}, ["no", "no", "yes"]).a.tolist()
    [1, 2, 3, 3]
    """
    return _balance("up", x, y, flag("list", list), yname, random_state)
