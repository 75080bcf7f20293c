"""`margin()`: by how much the true class leads the vote."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.messages import listing
from pyrandomforest.analysis.classes import ByClass, read_groups
from pyrandomforest.data import as_frame, match_labels
from pyrandomforest.data.columns.tables import column_names, has_index
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.forest.model import RandomForest


class Margin(ByClass):
    """The Series that `margin` returns."""


def _forest_votes(rf: RandomForest) -> tuple[pd.DataFrame, pd.Series]:
    if rf.type != "classification":
        remedy = HOW_TO_CLASSIFY if rf.type == "regression" else "Give it a response."
        raise ValueError(f"A margin is for classification, and this forest is {rf.type}. {remedy}")
    if rf.votes is None or rf.y is None:
        raise ValueError(
            "This forest has no out-of-bag votes, as after combining forests that grew on "
            'different rows. Use margin(predict(rf, newdata, type="prob"), observed).'
        )
    return rf.votes, rf.y


def _shares(table: pd.DataFrame) -> np.ndarray:
    """Return a new array of shares. A row without votes is NaN."""
    if table.shape[1] < 2 or any(dtype.kind not in "iuf" for dtype in table.dtypes):
        raise TypeError(
            "x must be a forest, or a table of votes with a column of numbers for each class, "
            'such as predict(rf, newdata, type="prob").'
        )
    votes = table.to_numpy(np.float64, na_value=np.nan, copy=True)
    if (votes < 0).any() or np.isinf(votes).any():
        raise ValueError("x holds negative or infinite votes. Give counts or probabilities.")
    if (votes > 1).any() or not (votes % 1 > 0).any():
        with np.errstate(invalid="ignore"):
            votes /= votes.sum(axis=1, keepdims=True)
    return votes


@named_arguments
def margin(x: Any, observed: Any = None) -> Margin:
    """Return the true class's share of each row's votes, less the largest other share.

    A positive margin is a correct majority. A row that was never out of bag gets NaN.

    Args:
        x: A classification forest, or a table of votes or probabilities with a column per class.
        observed: With a table, each row's true class.

    >>> margin(pd.DataFrame({"no": [0.75, 0.75], "yes": [0.25, 0.25]}), ["no", "yes"]).tolist()
    [0.5, -0.5]
    """
    if isinstance(x, RandomForest):
        if observed is not None:
            raise TypeError("A forest knows its rows' classes. observed goes with a vote table.")
        x, observed = _forest_votes(x)
    table = as_frame(x, "x")
    shares, classes = _shares(table), column_names(table)
    if observed is None:
        raise TypeError("With a table of votes, margin() needs observed: each row's true class.")
    groups, labels = read_groups(
        observed, "observed", len(table), x.index if has_index(x) else None
    )
    places = np.array(match_labels(labels, classes), int)
    if isinstance(x, np.ndarray) and len(labels) == len(classes):
        places = np.arange(len(labels))  # With no names, the columns are the classes in order.
    if (places < 0).any():
        lacking = [labels[group] for group in np.flatnonzero(places < 0)]
        raise ValueError(
            f"observed holds {listing(lacking)}, but the columns of x are {listing(classes)}."
        )
    true = np.arange(len(table)), places[groups]
    own = shares[true]
    shares[true] = -np.inf
    return Margin(own - shares.max(axis=1), table.index, name="margin").of_groups(groups, labels)
