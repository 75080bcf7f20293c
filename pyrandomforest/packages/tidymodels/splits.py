"""rsample's splits of a table's rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, number, unported_arguments, whole_number
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import warn
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data.columns.column import as_factor, as_numbers, recode
from pyrandomforest.data.columns.labels import r_labels, text_order
from pyrandomforest.packages.caret.splits import numbered, quantile_bins
from pyrandomforest.packages.tidymodels.tables import named_column, own_table
from pyrandomforest.rbase.arithmetic import rows_by_code
from pyrandomforest.rbase.random import Stream, draws_for

_MAX_VALUES_AS_CLASSES, _MIN_ROWS_PER_BIN = 5, 20


@dataclass(frozen=True, eq=False, repr=False)
class Split(RList):
    """A table's rows in two parts: those to fit on, and all the others."""

    data: pd.DataFrame
    in_id: Longs
    """The positions, from 0, of the rows to fit on."""

    @property
    def out_id(self) -> Longs:
        """The positions of the other rows."""
        return np.delete(np.arange(len(self.data)), self.in_id)

    def training(self) -> pd.DataFrame:
        """Return the rows to fit on, with their labels. `analysis` is another name for it."""
        return self.data.take(self.in_id)

    def testing(self) -> pd.DataFrame:
        """Return the other rows. `assessment` is another name for it."""
        return self.data.take(self.out_id)

    analysis, assessment = training, testing

    def __repr__(self) -> str:
        return f"<Training/Testing/Total>\n<{len(self.in_id)}/{len(self.out_id)}/{len(self.data)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Resamples(RList):
    """Several splits of one table."""

    splits: list[Split]
    ids: pd.DataFrame
    """Each split's name as `id` or, with repeats, its repeat as `id` and its fold as `id2`."""
    title: str

    def __len__(self) -> int:
        return len(self.splits)

    def __repr__(self) -> str:
        sizes = [f"[{len(each.in_id)}/{len(each.out_id)}]" for each in self.splits]
        return f"# {self.title}\n{pd.DataFrame({'splits': sizes}).join(self.ids)}"


def _stratified(
    source: Stream, frame: pd.DataFrame, strata: Any, breaks: Any, pool: Any
) -> list[Longs]:
    """Return each stratum's rows. Missing values and rare labels join strata at random."""
    if len(frame) < 2:
        raise ValueError("data must have at least two rows to split.")
    if strata is None:
        return [np.arange(len(frame))]
    column = as_numbers(named_column(frame, strata, "strata"), "strata")
    pool, breaks = number("pool", pool, 0, 1), whole_number("breaks", breaks)
    if column.discrete or len(np.unique(column.values)) <= _MAX_VALUES_AS_CLASSES:
        column = as_factor(column)
        column = column._replace(levels=tuple(r_labels(column.levels)))
        counts = zip(column.levels, column.counts(), strict=True)
        common = [str(label) for label, n in counts if n and n / len(column.values) >= pool]
        column = recode(column, sorted(common, key=text_order))[0]
    elif (breaks := min(breaks, len(column.values) // _MIN_ROWS_PER_BIN)) > 1:
        column = as_factor(quantile_bins(column.values, breaks + 1))
    if not column.levels:
        warn("There are too few rows in each stratum, so the split is not stratified.")
        return [np.arange(len(column.values))]
    codes, lacking = column.codes(), np.isnan(column.values)
    codes[lacking] = 1 + source.sample(len(column.levels), lacking.sum(), replace=True)
    return rows_by_code(codes)


@named_arguments
def initial_split(
    data: Any,
    prop: float = 0.75,
    strata: str | None = None,
    breaks: int = 4,
    pool: float = 0.1,
    *,
    random_state: Any = None,
) -> Split:
    """Split a table into training and test rows.

    Args:
        data: The table.
        prop: The share of the rows, or of each stratum, to train on. It is rounded down.
        strata: A column whose classes, or quantile bins, are each split on their own.
        breaks: The number of bins of a numeric `strata`. There are fewer if one would have fewer
            than 20 rows.
        pool: Classes with less than this share of the rows join other strata at random.
        random_state: A seed for this call alone, which then leaves R's stream as it is.

    >>> from pyrandomforest import load_dataset
    >>> initial_split(load_dataset("iris"), strata="Species")
    <Training/Testing/Total>
    <111/39/150>
    """
    frame, share = own_table(data), number("prop", prop, 0, 1)
    with draws_for(random_state) as (source, _):
        groups = _stratified(source, frame, strata, breaks, pool)
        drawn = [rows[source.sample(len(rows), math.floor(len(rows) * share))] for rows in groups]
    rows = drawn[0] if strata is None else np.concatenate(list(map(np.sort, drawn)))
    if not 0 < len(rows) < len(frame):
        raise ValueError(f"prop={prop} leaves no row on one side of the split.")
    return Split(frame, rows)


def _deal(source: Stream, groups: list[Longs], v: int, starts: Any) -> Longs:
    """Give each item a fold from 0. Each group's are a shuffled run of them, from its start."""
    folds = np.empty(sum(map(len, groups)), np.int64)
    for items, start in zip(groups, starts, strict=True):
        folds[items] = (start + source.sample(len(items))) % v
    return folds


def _folds(frame: pd.DataFrame, deals: Iterator[Longs], name: str, title: str) -> Resamples:
    """Make a split for each fold that has a row, in each deal of the rows."""
    rows = [[np.flatnonzero(deal != fold) for fold in np.unique(deal)] for deal in deals]
    named = numbered("Repeat", [numbered(name, each) for each in rows])
    ids = pd.DataFrame([(a, b) for a in named for b in named[a]], columns=["id", "id2"])
    splits = [Split(frame, each) for own in rows for each in own]
    if len(rows) == 1:
        return Resamples(splits, pd.DataFrame({"id": ids.id2}), title)
    return Resamples(splits, ids, f"{title} repeated {len(rows)} times")


def _repeats(name: str, repeats: Any, n_positions: int) -> range:
    count = whole_number(name, repeats)
    require_memory(8 * count * n_positions, "These resamples", "Use fewer.")
    return range(count)


@named_arguments
def vfold_cv(
    data: Any,
    v: int = 10,
    repeats: int = 1,
    strata: str | None = None,
    breaks: int = 4,
    pool: float = 0.1,
    *,
    random_state: Any = None,
) -> Resamples:
    """Deal the rows into `v` folds, `repeats` times. Each fold is held out in turn.

    `data`, `strata`, `breaks`, `pool` and `random_state` are as in `initial_split`.

    >>> from pyrandomforest import load_dataset
    >>> vfold_cv(load_dataset("iris"), v=2).ids.id.tolist()
    ['Fold1', 'Fold2']
    """
    v = whole_number("v", v, 2, len(frame := own_table(data)))
    with draws_for(random_state) as (source, _):
        times = _repeats("repeats", repeats, v * len(frame))
        groups = (_stratified(source, frame, strata, breaks, pool) for _ in times)
        deals = (_deal(source, each, v, [0] * len(each)) for each in groups)
        return _folds(frame, deals, "Fold", f"{v}-fold cross-validation")


@unported_arguments(balance="The folds have equal numbers of groups.")
@named_arguments
def group_vfold_cv(
    data: Any,
    group: str,
    v: int | None = None,
    repeats: int = 1,
    *,
    strata: str | None = None,
    pool: float = 0.1,
    random_state: Any = None,
) -> Resamples:
    """Deal whole groups of rows, such as subjects, into `v` folds: by default one for each.

    `group` names their column, and `strata` one that has a single value in each group. `data`,
    `repeats`, `pool` and `random_state` are as in `vfold_cv`.

    >>> from pyrandomforest import load_dataset
    >>> len(group_vfold_cv(load_dataset("iris"), "Species"))
    3
    """
    frame = own_table(data)
    groups = pd.factorize(named_column(frame, group, "group").values)[0]
    if (groups < 0).any() or not groups.any():
        raise ValueError(f"The column {group!r} must give every row one of two or more groups.")
    firsts = np.unique(groups, return_index=True)[1]
    v = whole_number("v", len(firsts) if v is None else v, 2, len(firsts))
    if strata is not None:
        values = pd.factorize(named_column(frame, strata, "strata").values)[0]
        if (values != values[firsts][groups]).any():
            raise ValueError(f"strata is {strata!r}, which must have one value in each group.")

    def deal(source: Stream) -> Longs:
        parts = _stratified(source, frame.take(firsts), strata, 4, pool)
        order = np.argsort([each[0] for each in parts])
        order = order if strata is None else order[source.sample(len(parts))]
        sizes = np.array(list(map(len, parts)))[order]
        return _deal(source, parts, v, (np.cumsum(sizes) - sizes)[np.argsort(order)])[groups]

    with draws_for(random_state) as (source, _):
        deals = (deal(source) for _ in _repeats("repeats", repeats, v * len(frame)))
        return _folds(frame, deals, "Resample", f"Group {v}-fold cross-validation")


@unported_arguments("apparent")
@named_arguments
def bootstraps(
    data: Any,
    times: int = 25,
    strata: str | None = None,
    breaks: int = 4,
    pool: float = 0.1,
    *,
    random_state: Any = None,
) -> Resamples:
    """Draw `times` samples of the rows with replacement. Each holds out the rows that it missed.

    `data`, `strata`, `breaks`, `pool` and `random_state` are as in `initial_split`.

    >>> from pyrandomforest import load_dataset
    >>> len(bootstraps(load_dataset("iris"), 5).splits[0].training())
    150
    """
    count = _repeats("times", times, len(frame := own_table(data)))
    with draws_for(random_state) as (source, _):
        groups = _stratified(source, frame, strata, breaks, pool)
        drawn = [[rows[source.sample(len(rows), replace=True)] for _ in count] for rows in groups]
    parts = drawn if strata is None else [np.sort(each) for each in drawn]
    splits = [Split(frame, rows) for rows in np.hstack(parts)]
    ids = pd.DataFrame({"id": list(numbered("Bootstrap", splits))})
    return Resamples(splits, ids, "Bootstrap sampling")
