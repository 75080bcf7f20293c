"""A survival response: a time and a status, which the rest of the package carries as one number.

That number is the time of an event. For a censored row it is minus the float just above its time,
so that it is negative even at the time 0.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Bools, Floats
from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import DESCRIPTIONS, Column
from pyrandomforest.data.columns.labels import Label, as_label
from pyrandomforest.data.columns.tables import align, as_frame, as_series, has_index, read_vector
from pyrandomforest.data.formula.syntax import Node, quote_name

BY_POSITION = "by_position"
"""Marks a table from `Surv` whose row labels are made up."""


def times_and_events(y: Floats) -> tuple[Floats, Bools]:
    """Return each row's time, and whether it had an event then."""
    return np.where(y < 0, np.nextafter(-y, 0), y), y >= 0


def event_times(y: Floats) -> Floats:
    """Return the distinct times of events, ascending."""
    return np.unique(y[y >= 0])


def _read_times(name: Label, column: Column) -> Floats:
    if column.kind not in ("number", "duration"):
        raise TypeError(
            f"The time {name!r} holds {DESCRIPTIONS[column.kind]}. It must be the number of days, "
            "or of any other unit, from the start to the event. The status comes second."
        )
    if wrong := np.count_nonzero((column.values < 0) | np.isinf(column.values)):
        raise ValueError(
            f"The time {name!r} is negative or infinite in {wrong:,} rows. Correct or drop them."
        )
    return column.values + 0.0  # This turns -0.0 into 0.0.


def _read_status(name: Label, column: Column) -> Floats:
    """Return 1 for an event, 0 for censoring and NaN where it is missing."""
    found = np.unique(column.values[~np.isnan(column.values)]).tolist()
    if column.kind in ("number", "logical") and (set(found) <= {0, 1} or set(found) <= {1, 2}):
        return column.values - (2 in found)
    labels = column.used_levels() if column.levels else list(map(as_label, found))
    raise ValueError(
        f"The status {name!r} holds {DESCRIPTIONS[column.kind]}: {listing(labels)}. It must be 0 "
        "and 1, False and True, or 1 and 2, of which the second is an event. Give the time first, "
        f"and say which value is the event: Surv(time, {quote_name(str(name))} == ...)."
    )


def survival_column(names: list[Label], columns: list[Column]) -> Column:
    """Join a time and a status. Without a status, every row has an event."""
    times = _read_times(names[0], columns[0])
    status = _read_status(names[1], columns[1]) if len(columns) > 1 else np.ones(len(times))
    y = np.where(status == 1, times, -np.nextafter(times, np.inf))
    return Column(np.where(np.isnan(status), np.nan, y), "survival")


def surv_name(names: Iterable[Label]) -> str:
    """Return the name of the response whose time and status have these names."""
    return f"Surv({', '.join(quote_name(str(name)) for name in names)})"


def surv_arguments(node: Node) -> list[Node] | None:
    """Return the time and any status of a call of `Surv`, or None if this is something else."""
    if node.op != "call" or node.value != "Surv":
        return None
    named = {each.value: each.args[0] for each in node.args if each.op == "="}
    parts = [each for each in node.args if each.op != "="]
    if named.pop("type", Node("constant", value="right")).value == "right":
        parts = [*[named.pop(key) for key in ["time"] if key in named], *parts]
        parts += [named.pop(key) for key in ("time2", "event") if key in named]
        if not named and len(parts) in (1, 2):
            return parts
    raise ValueError(
        "Surv takes a time and a status, as in Surv(time, status). Start and stop times, and "
        "censoring on the left or in an interval, are not supported."
    )


def survival_table(y: Any) -> pd.DataFrame | None:
    """Return a response of two columns as a table, or None if it has another shape.

    A structured array may have a status of True and False first, as scikit-survival's do.
    """
    if len(fields := getattr(getattr(y, "dtype", None), "names", None) or ()) == 2:
        return pd.DataFrame(y)[list(fields[:: -1 if y.dtype[0].kind == "b" else 1])]
    return as_frame(y, "y") if getattr(y, "shape", ())[1:] == (2,) else None


def response_of_table(table: pd.DataFrame) -> Floats:
    """Return the coded times of a table of times and statuses, `(n_rows,)`."""
    return survival_column(list(table), [read_vector(own, "y") for _, own in table.items()]).values


def Surv(time: Any, event: Any) -> pd.DataFrame:
    """Make a survival response, for `ranger(x=, y=)`. In a formula, write "Surv(time, status) ~ .".

    Args:
        time: Each row's time from the start to its event, or to its censoring.
        event: Its status: 0 and 1, False and True, or 1 and 2, of which the second is an event.

    >>> Surv([5, 8], [2, 1])
       time  status
    0     5       1
    1     8       0
    """
    times, status = as_series(time, "time"), as_series(event, "event")
    if len(times) != len(status):
        raise ValueError(f"time has {len(times):,} values, but event has {len(status):,}.")
    if has_index(time) and has_index(event):
        status = align(status, times.index, "event")
    index = status.index if has_index(event) and not has_index(time) else times.index
    table = pd.DataFrame({"time": times.array, "status": status.array}, index)
    y = response_of_table(table.assign(time=table.time.fillna(table.time.max())))
    # Rows taken from it later could not tell which coding a lone 1 belongs to.
    table = table.assign(
        status=np.where(np.isnan(y), np.nan, y >= 0) if np.isnan(y).any() else (y >= 0) * 1
    )
    table.attrs[BY_POSITION] = not (has_index(time) or has_index(event))
    return table
