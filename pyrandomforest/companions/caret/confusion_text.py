"""What `confusionMatrix` returns, and how it prints."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from pyrandomforest._util.fields import RList
from pyrandomforest.data import Label
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table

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
    cells = [cell.replace("NaN", "NA") for cell in format_numbers(values, digits)]
    return [cell.rjust(max(map(len, cells))) for cell in cells]


def format_p_values(values: list[float]) -> list[str]:
    """Show the usual ones with the same decimals, and the small ones with the same digits."""
    shown: dict[float, str] = {}
    for low, high in ((1e-4, math.inf), (sys.float_info.epsilon, 1e-4)):
        group = [value for value in values if low <= value < high]
        shown |= dict(zip(group, format_numbers(group, 4), strict=True))
    return [shown.get(value, "NA" if math.isnan(value) else "< 2.2e-16") for value in values]


def _crossed(table: pd.DataFrame) -> list[str]:
    title, cells = str(table.index.name), format_numbers(table.to_numpy().ravel(order="F"), 15)
    width = max(map(len, cells))
    columns = [
        [cell.rjust(width) for cell in cells[first : first + len(table)]]
        for first in range(0, len(cells), len(table))
    ]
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
            entries += [gap, *zip(rates.index, _cells(rates), strict=True), gap]
            return "\n".join(
                lines + _pairs([*entries, ("'Positive' Class", str(self.positive)), gap])
            )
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
