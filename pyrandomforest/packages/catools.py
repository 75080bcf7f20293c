"""caTools' `sample.split`."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, number, unported_arguments
from pyrandomforest._util.arrays import Bools, Longs
from pyrandomforest.data.columns.tables import as_series, has_index, read_vector, table_width
from pyrandomforest.rbase.random import Stream, draws_for


def _by_class(source: Stream, codes: Longs, share: float) -> Bools:
    """Choose a share of each class, in order of first appearance. The code -1 is no class."""
    rows = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    classes, sizes = codes[rows], np.bincount(codes[rows])
    shuffled = rows[np.lexsort((source.runif(len(rows)), classes))]
    ranks = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[classes]
    chosen = np.zeros(len(codes), bool)
    chosen[shuffled] = ranks < np.maximum(np.round(share * sizes), 1)[classes]
    return chosen


def _make_up_count(source: Stream, chosen: Bools, count: float) -> None:
    """Mark or unmark random rows until `count` are marked, which rounding by class can miss."""
    excess = np.count_nonzero(chosen) - count
    rows = np.flatnonzero(chosen == (excess > 0))
    chosen[rows[source.sample(len(rows), int(abs(excess)))]] = excess < 0


@unported_arguments(
    group="R's version can put one group on both sides. Split the distinct groups, and then "
    "choose their rows with .isin()."
)
@named_arguments
def sample_split(Y: Any, SplitRatio: float = 2 / 3, *, random_state: Any = None) -> Any:
    """Mark rows for training, with the same share of each class, as caTools does.

    Args:
        Y: The response. If it has more distinct values than half its length, rows are drawn
            without regard to it. Otherwise a row with a missing value is in no class.
        SplitRatio: The share of rows to mark or, from 1 upwards, their number.
        random_state: A seed for this call alone. Without it, `set_seed` gives R's split.

    Returns:
        True or False for each row: a Series on the same index for a Series, or else an array.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> split = sample_split(iris.Species, SplitRatio=0.7)
    >>> iris[split].Species.value_counts().tolist(), len(iris[~split])
    ([35, 35, 35], 45)
    """
    if table_width(Y) > 1:
        raise ValueError(
            "Y is a whole table. Pass its response column. Given a table, R splits the columns, "
            "and the pattern is then repeated down the rows. To get that very split, write "
            "np.resize(sample_split(range(data.shape[1]), SplitRatio), len(data))."
        )
    codes, distinct = pd.factorize(read_vector(Y, "Y").values)
    ratio, n_rows = number("SplitRatio", SplitRatio, least=0), len(codes)
    if ratio >= n_rows or n_rows == 0:
        raise ValueError(
            f"SplitRatio must be a share below 1, or a number of rows below the {n_rows:,} "
            f"that Y has, not {SplitRatio}."
        )
    n_values = len(distinct) + int((codes < 0).any())
    with draws_for(random_state) as (source, _):
        if n_values == 1 or 2 * n_values > n_rows:
            chosen = np.zeros(n_rows, bool)
            count = max(1, int(ratio if ratio >= 1 else ratio * n_rows))  # R marks at least one.
            chosen[np.argsort(source.runif(n_rows), kind="stable")[:count]] = True
        else:
            chosen = _by_class(source, codes, ratio / n_rows if ratio >= 1 else ratio)
            if ratio >= 1:
                _make_up_count(source, chosen, ratio)
    return pd.Series(chosen, as_series(Y, "Y").index) if has_index(Y) else chosen
