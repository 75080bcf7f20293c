"""`confusionMatrix()`: reading classes or counts into a square table."""

from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.companions.caret.confusion_text import MODES, Confusion, ResampledConfusion
from pyrandomforest.companions.caret.metrics import agreement, cross_table
from pyrandomforest.companions.caret.model import Train
from pyrandomforest.companions.caret.rates import class_rates, overall_figures
from pyrandomforest.data import MAX_LEVELS, Label, as_frame, as_label, by_label
from pyrandomforest.data.columns.column import Column, as_factor, read_column, recode
from pyrandomforest.data.columns.labels import match_labels, unknown_labels
from pyrandomforest.data.columns.tables import as_series, has_index, read_vector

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


def _codes(predicted: Column, observed: Column, levels: list[Label]) -> tuple[Floats, Floats]:
    rows, columns = (
        recode(as_factor(each), levels)[0].values - 1 for each in (predicted, observed)
    )
    return rows, columns


def read_classes(data: Any, reference: Any) -> tuple[Floats, Floats, list[Label]]:
    """Return the predicted and the true classes, from 0 or NaN, `(n_rows,)`, and their labels."""
    series = as_series(data, "data")
    predicted = read_column(series, "data")
    observed = read_vector(reference, "reference", series.index if has_index(data) else None)
    if len(series) != len(observed.values):
        raise ValueError(
            f"data has {len(series):,} values, but reference has {len(observed.values):,}."
        )
    levels = _shared_levels(predicted, observed)
    return *_codes(predicted, observed, levels), levels


def _from_vectors(data: Any, reference: Any) -> pd.DataFrame:
    """Cross predicted classes, in rows, with the true ones."""
    rows, columns, levels = read_classes(data, reference)
    known = ~np.isnan(rows + columns)
    if not known.all():
        warn(f"{np.count_nonzero(~known):,} rows with a missing class are left out.")
    return pd.DataFrame(cross_table(rows[known], columns[known], len(levels)), levels, levels)


def read_counts(function: str, data: Any) -> pd.DataFrame:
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
    rows, columns = (places.astype(np.intp) for places in _codes(predicted, observed, levels))
    table = np.zeros((len(levels), len(levels)), np.int64)
    np.add.at(table, np.ix_(rows, columns), counts.astype(np.int64))
    return pd.DataFrame(table, levels, levels)


def check_counts(function: str, counts: Longs, levels: list[Label]) -> None:
    """Refuse a table, `(n_classes, n_classes)`, that counts no row or has only one class."""
    if len(levels) < 2 or not counts.any():
        raise ValueError(
            f"{function}() needs some rows and two classes, not {counts.sum():,.0f} rows and the "
            f"classes [{listing(levels)}]. Name an absent class with factor(reference, levels=...)."
        )


def class_place(argument: str, label: Any, levels: list[Label]) -> int:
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
    counts, count = fit._held_out, len(fit._sample_sizes)
    table = {"overall": counts / counts.sum() * 100, "average": counts / count, "none": counts}[
        norm
    ]
    labelled = pd.DataFrame(table, fit.levels, fit.levels).rename_axis(index=dnn[0], columns=dnn[1])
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
        norm = choice("norm", norm or "overall", ("overall", "average", "none"))
        return _from_resamples(data, norm, titles)
    if norm is not None:
        raise TypeError("norm is only for the result of train().")
    table = (
        read_counts("confusionMatrix", data)
        if reference is None
        else _from_vectors(data, reference)
    )
    counts, levels = table.to_numpy(), list(table.index)
    check_counts("confusionMatrix", counts, levels)
    place = 0 if positive is None else class_place("positive", positive, levels)
    rates = class_rates(counts, _read_prevalence(prevalence, levels, place))
    rates.index = [f"Class: {level}" for level in levels]
    return Confusion(
        positive=levels[place] if len(levels) == 2 else None,
        table=table.rename_axis(index=titles[0], columns=titles[1]),
        overall=overall_figures(counts),
        byClass=rates.iloc[place].rename(None) if len(levels) == 2 else rates,
        mode=mode,
    )
