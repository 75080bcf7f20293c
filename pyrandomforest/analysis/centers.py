"""`classCenter()`: a prototype of each class."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.analysis.classes import read_groups, read_proximity
from pyrandomforest.data import Label, as_frame
from pyrandomforest.data.columns.column import as_numbers, read_column
from pyrandomforest.data.columns.missing import rough_value
from pyrandomforest.data.columns.tables import align, column_names, has_index
from pyrandomforest.data.variables import describe
from pyrandomforest.rbase.random import is_seeded, stream


def _nearest(proximities: Floats, count: int) -> Longs:
    """Return the rows of highest proximity. Of equals, the earlier are taken."""
    least = np.partition(proximities, -count)[-count]
    closer = np.flatnonzero(proximities > least)
    return np.concatenate([closer, np.flatnonzero(proximities == least)[: count - len(closer)]])


def _largest(counts: Longs) -> np.ndarray:
    """Return each class's row of largest count, from `(n_classes, n_rows)`."""
    if not is_seeded():
        return counts.argmax(axis=1)
    from pyrandomforest.growers.r_stream import draw_largest

    with stream() as source:
        return draw_largest(source, counts.astype(float))


def _typical(series: pd.Series, name: Label, groups: list[Longs]) -> pd.Series:
    """Return each group's median, or its commonest level."""
    column = as_numbers(read_column(series, f"Column {name!r}"), "")
    parts = (column.take(rows) for rows in groups)
    values = [np.nan if np.isnan(part.values).all() else rough_value(part, name) for part in parts]
    return describe(name, column, None).decode(values)


@named_arguments
def classCenter(x: Any, label: Any, prox: Any, nNbr: int | None = None) -> pd.DataFrame:
    """Return a typical row for each class, in the order in which the classes first appear.

    It is the median of the largest group of that class among any one row's nearest neighbours,
    and for a factor their commonest level. After `set_seed`, ties are drawn as R draws them.

    Args:
        x: The columns to describe.
        label: Each row's class.
        prox: The rows' proximity matrix, or a forest that has one.
        nNbr: How many neighbours a row has, itself included. The smallest class's size less 1
            by default.

    >>> from pyrandomforest import load_dataset, randomForest, set_seed
    >>> iris = load_dataset("iris")
    >>> set_seed(1)
    >>> rf = randomForest("Species ~ .", iris, proximity=True)
    >>> classCenter(iris[["Petal.Length", "Petal.Width"]], iris.Species, rf.proximity)
                Petal.Length  Petal.Width
    setosa              1.50         0.20
    versicolor          4.30         1.30
    virginica           5.55         2.05
    """
    frame, (matrix, index) = as_frame(x, "x"), read_proximity(prox, "prox")
    if len(matrix) != len(frame):
        raise ValueError(f"x has {len(frame):,} rows, but prox is for {len(matrix):,}.")
    if not frame.shape[1]:
        raise ValueError("x has no columns.")
    if has_index(x):
        frame = frame.iloc[align(pd.Series(range(len(frame)), frame.index), index, "x")]
    codes, labels = read_groups(label, "label", len(frame), frame.index if has_index(x) else index)
    groups, appearing = pd.factorize(codes)
    usual = max(1, np.bincount(groups).min() - 1)
    count = usual if nNbr is None else whole_number("nNbr", nNbr, most=len(frame))
    counts = [np.bincount(groups[_nearest(row, count)], minlength=len(labels)) for row in matrix]
    members = []
    for group, row in enumerate(_largest(np.transpose(counts))):
        near = _nearest(matrix[row], count)
        near = near[groups[near] == group]
        # Rows of other classes can crowd a class out of every neighbourhood.
        members.append(near if len(near) else np.flatnonzero(groups == group))
    names = column_names(frame)
    columns = [_typical(frame.iloc[:, place], name, members) for place, name in enumerate(names)]
    table = pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)
    return table.set_axis([labels[code] for code in appearing])
