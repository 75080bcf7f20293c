"""R's na.action functions: called on data, or named as a model's `na_action`."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice
from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import Column, as_numbers, read_column
from pyrandomforest.data.columns.labels import Label
from pyrandomforest.data.columns.tables import as_frame, column_names


def na_fail(object: Any) -> Any:
    """Return the data, or raise an error that counts each column's missing values.

    As `na_action` it is the default.

    >>> na_fail(pd.DataFrame({"a": [1.0, None]}))
    Traceback (most recent call last):
    ValueError: There are missing values in 'a' (1 row, at index 1). ...
    """
    frame = as_frame(object)
    missing = frame.isna().to_numpy()
    if missing.any():
        raise missing_error(dict(zip(column_names(frame), missing.T, strict=True)), frame.index)
    return object


def na_omit(object: Any) -> Any:
    """Return the rows that have no missing value. As `na_action`, fit on those.

    >>> na_omit(pd.DataFrame({"a": [1.0, None, 3.0]})).index.tolist()
    [0, 2]
    """
    frame = as_frame(object)
    return like_container(object, frame[frame.notna().all(axis=1).to_numpy()])


def na_exclude(object: Any) -> Any:
    """Do what `na_omit` does. As `na_action`, `predict(rf)` is missing for the dropped rows.

    >>> na_exclude(pd.Series([1.0, None])).tolist()
    [1.0]
    """
    return na_omit(object)


def na_learn(object: Any) -> Any:
    """Return the data as it is. As `na_action`, each split learns where missing values go.

    The forest then predicts incomplete rows too, and takes an unseen label as a missing value.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> iris.loc[::5, "Petal.Width"] = None
    >>> rf = randomForest("Species ~ .", iris, ntree=50, na_action=na_learn, random_state=1)
    >>> rf.predict(iris.iloc[[0, 100]]).tolist()
    ['setosa', 'virginica']
    """
    return object


def na_roughfix(object: Any) -> Any:
    """Fill numbers and dates with their column's median, and the rest with its commonest value.

    Of equally common values, the first level is taken. As `na_action`, the model keeps the
    training rows' fills and uses them on new rows.

    >>> na_roughfix(pd.DataFrame({"a": [1, None, 4], "b": ["x", "x", None]}))
         a  b
    0  1.0  x
    1  2.5  x
    2  4.0  x
    """
    frame = as_frame(object).copy()
    names = column_names(frame)
    for place in np.flatnonzero(frame.isna().any().to_numpy()).tolist():
        frame.isetitem(place, _filled(frame.iloc[:, place], names[place]))
    return like_container(object, frame)


def _filled(series: pd.Series, name: Label) -> pd.Series:
    column = as_numbers(read_column(series, f"Column {name!r}"), "")
    value = rough_value(column, name)
    holders = np.flatnonzero(column.values == value)
    if len(holders):
        fill = series.iloc[holders[0]]
    elif column.kind == "number":  # A median between two values may not fit an integer type.
        fill = series.dropna().to_numpy().dtype.type(value) if series.dtype.kind == "f" else value
        if series.dtype.kind != "f" and not (series.dtype.kind in "iu" and value.is_integer()):
            series = pd.Series(column.values, series.index)
    else:
        below = series.iloc[np.nanargmax(np.where(column.values < value, column.values, np.nan))]
        above = series.iloc[np.nanargmin(np.where(column.values > value, column.values, np.nan))]
        fill = pd.Series([below, above]).median() if series.dtype.kind in "mM" else below
    return series.mask(np.isnan(column.values), fill)


def like_container(data: Any, frame: pd.DataFrame) -> Any:
    """Return the result in the caller's kind of container, if that is pandas' or NumPy's."""
    if isinstance(data, pd.Series):
        return frame.iloc[:, 0].rename(data.name)
    if isinstance(data, pd.Categorical):
        return frame.iloc[:, 0].array
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return frame.to_numpy(copy=True).reshape(len(frame), *data.shape[1:])
    return frame


def rough_value(column: Column, name: Label) -> float:
    """Return `na_roughfix`'s fill: the median, or the code of the commonest level."""
    present = column.values[~np.isnan(column.values)]
    if not len(present):
        raise ValueError(
            f"Column {name!r} has no value to fill its missing ones from. Leave it out."
        )
    if column.discrete:
        return float(np.bincount(present.astype(np.intp)).argmax())
    return median(present)


def median(values: Floats) -> float:
    """Return the median of `(n,)` values, without overflow."""
    middle = [(len(values) - 1) // 2, len(values) // 2]
    low, high = np.partition(values, middle)[middle].tolist()
    return low if low == high else low / 2 + high / 2


def rough_fill(column: Column, name: Label) -> Column:
    """Return the column with its missing values filled as by `na_roughfix`."""
    missing: Bools = np.isnan(column.values)
    if not missing.any():
        return column
    return column._replace(values=np.where(missing, rough_value(column, name), column.values))


def action_name(na_action: object) -> str | None:
    """Return "na_omit" for the function, for that name and for R's "na.omit"; and so on."""
    actions = (na_fail, na_omit, na_exclude, na_roughfix, na_learn)
    if na_action is None:
        return None
    if any(na_action is action for action in actions):
        return na_action.__name__  # type: ignore[attr-defined]
    if not isinstance(na_action, str):
        raise TypeError(
            "na_action must be na_fail, na_omit, na_exclude, na_roughfix or na_learn, or the name "
            "of one. Apply any other function to the data before the fit."
        )
    names = [action.__name__ for action in actions]
    return choice("na_action", na_action.replace(".", "_"), [*names, "na_pass"])


def any_of(masks: Iterable[Bools], n_rows: int) -> Bools:
    """Mark the rows, `(n_rows,)`, that any of the masks marks."""
    return reduce(np.logical_or, masks, np.zeros(n_rows, bool))


def count_listing(marks: Mapping[Label, Bools], index: pd.Index) -> str:
    """For a message, list each column's number of marked rows and the label of the first."""

    def show(name: Label) -> str:
        count, first = int(marks[name].sum()), listing(index[[marks[name].argmax()]].tolist())
        where = "1 row," if count == 1 else f"{count:,} rows, the first"
        return f"{name!r} ({where} at index {first})"

    return listing([name for name, rows in marks.items() if rows.any()], 30, show)


def missing_error(
    missing: Mapping[Label, Bools], index: pd.Index, offer_learning: bool = False
) -> ValueError:
    learning = "na_action=na_learn to let the trees split on them, " * offer_learning
    return ValueError(
        f"There are missing values in {count_listing(missing, index)}. Pass {learning}"
        "na_action=na_omit to drop those rows or na_action=na_roughfix to fill in medians, or "
        "impute them with rfImpute."
    )
