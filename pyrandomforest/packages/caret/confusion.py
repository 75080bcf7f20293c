"""`confusionMatrix` and its printout, and single rates such as `sensitivity`."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import choice, flag, named_arguments, number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data import MAX_LEVELS, Label, as_frame, as_label, by_label
from pyrandomforest.data.columns.column import Column, as_factor, read_column, recode
from pyrandomforest.data.columns.labels import match_labels, unknown_labels
from pyrandomforest.data.columns.tables import as_series, has_index
from pyrandomforest.metrics.scores import agreement, class_rates, cross_table, overall_figures
from pyrandomforest.packages.caret.model import Train
from pyrandomforest.packages.caret.summaries import class_codes, read_pair
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table, right_aligned

MODES = {
    "sens_spec": ["Precision", "Recall", "F1"],
    "prec_recall": ["Sensitivity", "Specificity", "Pos Pred Value", "Neg Pred Value"],
    "everything": [],
}
"""The rates that each mode leaves out."""

_ENTRIES = {
    "overall": "percentual average cell counts across resamples",
    "average": "average cell counts across resamples",
    "none": "un-normalized aggregated counts",
}


def _cells(values: Iterable[float], digits: int = 4) -> list[str]:
    return right_aligned(cell.replace("NaN", "NA") for cell in format_numbers(values, digits))


def format_p_values(values: list[float]) -> list[str]:
    """Show the usual ones with the same decimals, and the small ones with the same digits."""
    shown: dict[float, str] = {}
    for low, high in ((1e-4, math.inf), (sys.float_info.epsilon, 1e-4)):
        group = [value for value in values if low <= value < high]
        shown |= dict(zip(group, format_numbers(group, 4), strict=True))
    return [shown.get(value, "NA" if math.isnan(value) else "< 2.2e-16") for value in values]


def _crossed(table: pd.DataFrame) -> list[str]:
    title = str(table.index.name)
    columns = np.reshape(_cells(table.to_numpy().ravel(), 15), table.shape).T.tolist()
    longest = max(len(str(level)) for level in table.index)
    indent = max(2, len(title) - longest)
    stubs = [(" " * indent + str(level)).ljust(len(title)) for level in table.index]
    lines = format_table(stubs, table.columns, columns).split("\n")
    heading = " " * (indent + longest) + str(table.columns.name)
    return [
        part
        for place, line in enumerate(lines)
        for part in ([line] if place % (len(table) + 1) else [heading, title + line[len(title) :]])
    ]


def _pairs(entries: list[tuple[str, str]]) -> list[str]:
    left, right = (max(map(len, side)) for side in zip(*entries, strict=True))
    return [
        f" {f'{name} :' if name else '':>{left + 2}} {value:<{right}}" for name, value in entries
    ]


@dataclass(frozen=True, repr=False, eq=False)
class Confusion(RList):
    """What `confusionMatrix` returns."""

    positive: Label | None
    """Of two classes, the one that sensitivity is for."""
    table: pd.DataFrame
    """Counts, with predictions in rows."""
    overall: pd.Series
    """The accuracy with its interval, kappa, and the p-values of caret's tests."""
    byClass: pd.Series | pd.DataFrame
    """The positive class's rates or, with more than two classes, a row for each."""
    mode: str
    """Which rates are printed."""

    def __repr__(self) -> str:
        overall, gap = self.overall, ("", "")

        def rounded(name: str) -> str:
            return format_number(round(float(overall[name]), 4))

        better, symmetric = format_p_values(overall[["AccuracyPValue", "McnemarPValue"]].tolist())
        entries = [
            gap,
            ("Accuracy", rounded("Accuracy")),
            ("95% CI", f"({rounded('AccuracyLower')}, {rounded('AccuracyUpper')})"),
            ("No Information Rate", rounded("AccuracyNull")),
            ("P-Value [Acc > NIR]", better),
            gap,
            ("Kappa", rounded("Kappa")),
            gap,
            ("Mcnemar's Test P-Value", symmetric),
        ]
        lines = ["Confusion Matrix and Statistics", "", *_crossed(self.table)]
        if self.positive is not None:
            rates = self.byClass.drop(MODES[self.mode])
            entries += [gap, *zip(rates.index, _cells(rates), strict=True)]
            entries += [gap, ("'Positive' Class", str(self.positive)), gap]
            return "\n".join(lines + _pairs(entries))
        rates = self.byClass.drop(columns=MODES[self.mode])
        by_class = format_table(rates.columns, rates.index, map(_cells, rates.to_numpy()))
        lines += ["", "Overall Statistics", *_pairs(entries), "", "Statistics by Class:", ""]
        return "\n".join([*lines, by_class])


@dataclass(frozen=True, repr=False, eq=False)
class ResampledConfusion(RList):
    """The held-out classes of all the resamples, at the best settings."""

    table: pd.DataFrame
    norm: str
    B: int
    """The number of resamples."""
    text: str
    accuracy: float

    def __repr__(self) -> str:
        lines = [f"{self.text} Confusion Matrix ", "", f"(entries are {_ENTRIES[self.norm]})", " "]
        accuracy = format_number(self.accuracy, 4)
        lines += _crossed(self.table.map(lambda cell: round(cell, 1)))
        return "\n".join(lines + _pairs([("", ""), ("Accuracy (average)", accuracy)]))


_NAMES = ("Prediction", "Reference")


def _classes(values: Column, what: str) -> Column:
    if values.kind == "number" and (values.values % 1 > 0).any():
        raise ValueError(
            f"{what} holds fractions, not classes. Turn probabilities into classes first, and "
            "judge a regression by its errors."
        )
    return as_factor(values)


def _shared_levels(predicted: Column, observed: Column) -> list[Label]:
    """Return the reference's levels, unless only the predictions have an order of their own."""
    stated = [column.kind in ("factor", "ordered") for column in (observed, predicted)]
    first, second = _classes(observed, "reference"), _classes(predicted, "data")
    if stated == [False, True]:
        first, second = second, first
    extra = recode(second, first.levels)[1]
    if extra and len(extra) == len(second.used_levels()) and len(first.levels) > 1:
        found, known = (listing(as_factor(each).levels) for each in (predicted, observed))
        raise ValueError(f"data holds {found}, but reference holds {known}. Give both one coding.")
    levels = [*first.levels, *extra]
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"There are {len(levels):,} classes; the limit is {MAX_LEVELS:,}.")
    return levels if any(stated) else list(as_factor(_column_of(levels)).levels)


def _column_of(labels: Any) -> Column:
    return read_column(pd.Series(list(labels), dtype=object), "The table's labels")


def _read_classes(data: Any, reference: Any) -> tuple[Floats, Floats, list[Label]]:
    """Return the predicted and the true classes, from 0 or NaN, `(n_rows,)`, and their labels."""
    predicted, observed = read_pair(data, reference, ("data", "reference"))
    levels = _shared_levels(predicted, observed)
    return class_codes(predicted, levels), class_codes(observed, levels), levels


def _read_counts(function: str, data: Any) -> tuple[Longs, list[Label]]:
    """Read a table by its labels: `pd.crosstab` leaves out a class that was never predicted."""
    if np.ndim(data) != 2:
        raise TypeError(f"{function}() needs data and reference, or a table of counts.")
    frame = as_frame(data)
    counts = frame.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    whole = (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all()
    if not whole or not counts.size or "class.error" in frame.columns:
        raise ValueError(
            "A table must hold only counts, with predictions in rows. For a forest's out-of-bag "
            "classes, use confusionMatrix(rf.predicted, rf.y)."
        )
    if frame.columns[-1] == "All" and len(counts) > 2 and (counts[-1] == counts[:-1].sum(0)).all():
        raise ValueError("The table's last row and column are totals. Leave out margins=True.")
    if not has_index(data) and counts.shape[0] != counts.shape[1]:
        raise ValueError(f"A table without labels must be square, not of shape {counts.shape}.")
    predicted = _column_of(frame.index)
    labels = list(dict.fromkeys(map(as_label, frame.columns)))
    observed = recode(as_factor(_column_of(frame.columns)), labels)[0]
    levels = _shared_levels(predicted, observed)
    rows, columns = (class_codes(each, levels).astype(np.intp) for each in (predicted, observed))
    table = np.zeros((len(levels), len(levels)), np.int64)
    np.add.at(table, np.ix_(rows, columns), counts.astype(np.int64))
    return table, levels


def _labelled(table: np.ndarray, levels: Any, dnn: list[str]) -> pd.DataFrame:
    return pd.DataFrame(table, levels, levels).rename_axis(index=dnn[0], columns=dnn[1])


def _check_counts(function: str, counts: Longs, levels: list[Label]) -> None:
    """Refuse a table, `(n_classes, n_classes)`, that counts no row or has only one class."""
    if len(levels) < 2 or not counts.any():
        raise ValueError(
            f"{function}() needs some rows and two classes, not {counts.sum():,.0f} rows and the "
            f"classes [{listing(levels)}]. Name an absent class with factor(reference, levels=...)."
        )


def _class_place(argument: str, label: Any, levels: list[Label]) -> int:
    """Return the position among `levels` of the class that an argument names."""
    place = match_labels([as_label(label)], levels)[0]
    if place < 0:
        raise ValueError(unknown_labels(argument, [as_label(label)], levels, "classes"))
    return place


def _from_resamples(fit: Train, norm: str, dnn: list[str]) -> ResampledConfusion:
    if fit._held_out is None:
        raise ValueError(
            "Only a classifier tuned on resamples has held-out counts. Use "
            "confusionMatrix(predict(fit, newdata), classes)."
        )
    counts, count = fit._held_out, len(fit._sizes)
    tables = {"overall": counts / counts.sum() * 100, "average": counts / count, "none": counts}
    labelled = _labelled(tables[norm], fit.levels, dnn)
    return ResampledConfusion(labelled, norm, count, fit.control.description, agreement(counts)[0])


def _read_prevalence(prevalence: Any, levels: list[Label], positive: int) -> Floats | None:
    if prevalence is None:
        return None
    if len(levels) == 2 and np.ndim(prevalence) == 0 and not hasattr(prevalence, "items"):
        share = number("prevalence", prevalence, 0, 1)
        return np.where(np.arange(2) == positive, share, 1 - share)
    shares = by_label("prevalence", prevalence, levels, "classes")
    return np.array([number("Each prevalence", share, 0, 1) for share in shares])


@named_arguments
def confusionMatrix(
    data: Any,
    reference: Any = None,
    positive: Any = None,
    dnn: Any = _NAMES,
    prevalence: Any = None,
    mode: str = "sens_spec",
    *,
    norm: str | None = None,
) -> Confusion | ResampledConfusion:
    """Cross predicted classes, in rows, with the true ones, and work out caret's statistics.

    Args:
        data: The predicted classes; or a table of counts; or the result of `train`.
        reference: The true classes. They are matched to the predicted ones by label.
        positive: Of two classes, the one that sensitivity is for. The first by default.
        dnn: The titles of the rows and the columns.
        prevalence: The positive class's share of the population, or each class's.
        mode: Which rates to print: "sens_spec", "prec_recall" or "everything".
        norm: For the result of `train`: "overall" for percentages, "average" or "none".

    >>> result = confusionMatrix(["a", "a", "b", "b"], ["a", "b", "b", "b"], positive="b")
    >>> result.table.to_numpy().tolist(), float(result.overall["Kappa"])
    ([[1, 1], [0, 2]], 0.5)
    """
    mode, titles = choice("mode", mode, list(MODES)), list(map(str, as_series(dnn, "dnn")))
    if len(titles) != 2:
        raise ValueError(f"dnn must be two titles, not {listing(titles)}.")
    if isinstance(data, Train):
        norm = reference if norm is None and isinstance(reference, str) else norm
        if any(v is not None and v is not norm for v in (reference, positive, prevalence)):
            raise TypeError(
                "With the result of train(), confusionMatrix() takes only norm and dnn. To judge "
                "other rows, use confusionMatrix(predict(fit, newdata), classes)."
            )
        norm = choice("norm", norm or "overall", list(_ENTRIES))
        return _from_resamples(data, norm, titles)
    if norm is not None:
        raise TypeError("norm is only for the result of train().")
    if reference is None:
        counts, levels = _read_counts("confusionMatrix", data)
    else:
        rows, columns, levels = _read_classes(data, reference)
        known = ~np.isnan(rows + columns)
        if not known.all():
            warn(f"{np.count_nonzero(~known):,} rows with a missing class are left out.")
        counts = cross_table(rows[known], columns[known], len(levels))
    _check_counts("confusionMatrix", counts, levels)
    place = 0 if positive is None else _class_place("positive", positive, levels)
    rates = class_rates(counts, _read_prevalence(prevalence, levels, place))
    rates.index = [f"Class: {level}" for level in levels]
    return Confusion(
        positive=levels[place] if len(levels) == 2 else None,
        table=_labelled(counts, levels, titles),
        overall=overall_figures(counts),
        byClass=rates.iloc[place].rename(None) if len(levels) == 2 else rates,
        mode=mode,
    )


def _counts(function: str, data: Any, reference: Any, argument: str, chosen: Any) -> Longs:
    """Cross the positive classes and the rest, `(3, 2)`, with missing predictions in the last row.

    `chosen` names the positive classes or, if `argument` is "negative", the others.
    """
    if np.ndim(data) == 2 and chosen is None and np.size(reference) < len(data):
        chosen, reference = reference, None  # After a table, R's second argument is the class.
    if reference is None:
        table, levels = _read_counts(function, data)
        table = np.pad(table, ((0, 1), (0, 0)))
    else:
        predicted, observed, levels = _read_classes(data, reference)
        predicted, known = np.nan_to_num(predicted, nan=len(levels)), ~np.isnan(observed)
        table = cross_table(predicted[known], observed[known], len(levels) + 1)[:, :-1]
    _check_counts(function, table[:-1], levels)
    positive = np.arange(len(levels)) == 0
    if chosen is not None:
        labels = chosen if is_list_like(chosen) else [chosen]
        places = [_class_place(argument, label, levels) for label in labels]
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
