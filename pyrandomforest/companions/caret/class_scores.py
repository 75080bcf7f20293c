"""`sensitivity`, `precision` and their kin: one rate of some classes against the rest."""

import math
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import flag, named_arguments, number
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.messages import listing
from pyrandomforest.companions.caret.confusion import (
    check_counts,
    class_place,
    read_classes,
    read_counts,
)
from pyrandomforest.companions.caret.metrics import cross_table
from pyrandomforest.companions.caret.rates import class_rates


def _counts(function: str, data: Any, reference: Any, argument: str, chosen: Any) -> Longs:
    """Cross the positive classes and the rest, `(3, 2)`, with missing predictions in the last row.

    `chosen` names the positive classes or, if `argument` is "negative", the others.
    """
    if np.ndim(data) == 2 and chosen is None and np.size(reference) < len(data):
        chosen, reference = reference, None  # After a table, R's second argument is the class.
    if reference is None:
        frame = read_counts(function, data)
        levels, table = list(frame.index), np.pad(frame.to_numpy(), ((0, 1), (0, 0)))
    else:
        predicted, observed, levels = read_classes(data, reference)
        predicted, known = np.nan_to_num(predicted, nan=len(levels)), ~np.isnan(observed)
        table = cross_table(predicted[known], observed[known], len(levels) + 1)[:, :-1]
    check_counts(function, table[:-1], levels)
    positive = np.arange(len(levels)) == 0
    if chosen is not None:
        labels = chosen if is_list_like(chosen) else [chosen]
        places = [class_place(argument, label, levels) for label in labels]
        positive = np.isin(np.arange(len(levels)), places, invert=argument == "negative")
    elif len(levels) > 2:
        raise ValueError(
            f"{function}() sets some classes against the rest. Name them in {argument}, from "
            f"{listing(levels)}."
        )
    if positive.all() or not positive.any():
        raise ValueError(f"{argument} must name some of the classes {listing(levels)}, not all.")
    sides = np.array([positive, ~positive], np.int64)
    return np.vstack([sides @ table[:-1], table[-1]]) @ sides.T


def _share_found(counts: Longs, side: int, na_rm: Any) -> float:
    total = counts[: 2 if flag("na_rm", na_rm) else 3, side].sum()
    return float(counts[side, side] / total) if total else math.nan


def _rates(counts: Longs, prevalence: Any = None) -> pd.Series:
    """Return the positive side's rates. As in R, an unpredicted row counts in the prevalence."""
    share = counts[:, 0].sum() / counts.sum()
    share = share if prevalence is None else number("prevalence", prevalence, 0, 1)
    return class_rates(counts[:2], np.array([share, 1 - share])).iloc[0]


@named_arguments
def sensitivity(
    data: Any, reference: Any = None, positive: Any = None, na_rm: bool = True
) -> float:
    """Return the share of the positive rows that are predicted to be positive.

    Args:
        data: The predicted classes, or a table of counts with the predictions in rows.
        reference: The true classes. They are matched to the predicted ones by label.
        positive: The class of interest, or a list of them. Of two classes, the first by default.
        na_rm: Whether to leave out rows with no prediction. If not, they count as wrong.

    >>> sensitivity(list("aaabbbbbaa"), list("aaaabbbbbb"))
    0.75
    """
    return _share_found(_counts("sensitivity", data, reference, "positive", positive), 0, na_rm)


@named_arguments
def specificity(
    data: Any, reference: Any = None, negative: Any = None, na_rm: bool = True
) -> float:
    """Return the share of the negative rows that are predicted to be negative.

    `data`, `reference` and `na_rm` are as in `sensitivity`. `negative` names the negative class, or
    a list of them. Of two classes, it is the second by default.

    >>> specificity(list("aaabbbbbaa"), list("aaaabbbbbb"), negative="a")
    0.75
    """
    return _share_found(_counts("specificity", data, reference, "negative", negative), 1, na_rm)


@named_arguments
def posPredValue(
    data: Any, reference: Any = None, positive: Any = None, prevalence: float | None = None
) -> float:
    """Return the chance that a row which is predicted to be positive is so.

    `data`, `reference` and `positive` are as in `sensitivity`. `prevalence` is the share of the
    population that is positive. By default it is that of these rows.

    >>> round(posPredValue(list("aaabbbbbaa"), list("aaaabbbbbb"), prevalence=0.25), 4)
    0.4286
    """
    counts = _counts("posPredValue", data, reference, "positive", positive)
    return float(_rates(counts, prevalence)["Pos Pred Value"])


@named_arguments
def negPredValue(
    data: Any, reference: Any = None, negative: Any = None, prevalence: float | None = None
) -> float:
    """Return the chance that a row which is predicted to be negative is so.

    `data`, `reference` and `negative` are as in `specificity`. `prevalence` is the share of the
    population that is positive. By default it is that of these rows.

    >>> round(negPredValue(list("aaabbbbbaa"), list("aaaabbbbbb")), 4)
    0.8
    """
    counts = _counts("negPredValue", data, reference, "negative", negative)
    return float(_rates(counts, prevalence)["Neg Pred Value"])


@named_arguments
def precision(data: Any, reference: Any = None, relevant: Any = None, na_rm: bool = True) -> float:
    """Return the share of the rows predicted to be relevant that are so.

    Args:
        data: The predicted classes, or a table of counts with the predictions in rows.
        reference: The true classes. They are matched to the predicted ones by label.
        relevant: The class of interest, or a list of them. Of two classes, the first by default.
        na_rm: Has no effect. As in R, rows with a missing class are always left out.

    >>> precision(list("aaabbbbbaa"), list("aaaabbbbbb"))
    0.6
    """
    flag("na_rm", na_rm)
    return float(_rates(_counts("precision", data, reference, "relevant", relevant))["Precision"])


@named_arguments
def recall(data: Any, reference: Any = None, relevant: Any = None, na_rm: bool = True) -> float:
    """Return the share of the relevant rows that are predicted to be so.

    `data`, `reference`, `relevant` and `na_rm` are as in `precision`.

    >>> recall(list("aaabbbbbaa"), list("aaaabbbbbb"))
    0.75
    """
    flag("na_rm", na_rm)
    return float(_rates(_counts("recall", data, reference, "relevant", relevant))["Recall"])


@named_arguments
def F_meas(
    data: Any, reference: Any = None, relevant: Any = None, beta: float = 1, na_rm: bool = True
) -> float:
    """Return the F measure, a harmonic mean of precision and recall.

    `data`, `reference`, `relevant` and `na_rm` are as in `precision`. Recall counts `beta` times as
    much as precision.

    >>> round(F_meas(list("aaabbbbbaa"), list("aaaabbbbbb"), beta=2), 4)
    0.7143
    """
    flag("na_rm", na_rm)
    rates = _rates(_counts("F_meas", data, reference, "relevant", relevant))
    beta = number("beta", beta, 0)
    weight, right, found = beta * beta, float(rates["Precision"]), float(rates["Recall"])
    total = weight * right + found
    return (1 + weight) * right * found / total if total else math.nan
