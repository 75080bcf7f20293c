"""`summary` of a tree."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyrandomforest._util.fields import RList
from pyrandomforest.companions.summary import summary
from pyrandomforest.companions.tree.model import Tree
from pyrandomforest.companions.tree.printing import significant
from pyrandomforest.data import Label
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.formula.functions import SUMMARIES
from pyrandomforest.rbase.arithmetic import r_mean, r_sum
from pyrandomforest.rbase.printing import LINE_WIDTH, format_number, format_numbers

_QUARTILES = ("Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max.")


def _four_digits(value: float) -> str:
    return significant([value], 4)[0]


def _ratio(top: float, bottom: float) -> str:
    quotient = _four_digits(top / bottom if bottom > 0 else math.nan)
    return f"{quotient} = {_four_digits(top)} / {format_number(bottom, 4)} "


def _names(names: list[Label]) -> list[str]:
    """Lay names out as R prints a vector of them."""
    quoted = [f'"{name}"' for name in names]
    width, stub = max(map(len, quoted)), len(f"[{len(quoted)}]")
    step = max(1, (LINE_WIDTH - stub) // (width + 1))
    return [
        " ".join([f"[{first + 1}]".rjust(stub), *(q.ljust(width) for q in quoted[first:][:step])])
        for first in range(0, len(quoted), step)
    ]


def _spread(residuals: pd.Series) -> list[str]:
    quartiles = SUMMARIES["quantile"](Column(residuals.to_numpy())).values
    figures = [float(_four_digits(each)) for each in np.insert(quartiles, 3, r_mean(residuals))]
    if largest := max(map(abs, figures)):  # What is only rounding error shows as 0.
        figures = [round(value, max(0, round(7 - math.log10(largest)))) for value in figures]
    cells = format_numbers(figures)
    width = max(map(len, (*cells, *_QUARTILES)))
    return ["".join(f"{cell:>{width}} " for cell in line) for line in (_QUARTILES, cells)]


@dataclass(repr=False, eq=False)
class TreeSummary(RList):
    """R's summary of a tree."""

    call: str
    used: list[Label] | None
    """The predictors that some split uses, unless that is all of them."""
    size: int
    df: float
    dev: float
    residuals: pd.Series | None
    misclass: tuple[float, float] | None
    """The weight of the rows that are not of their leaf's class, and that of all rows."""

    def __repr__(self) -> str:
        lines = ["", "Classification tree:" if self.misclass else "Regression tree:", self.call]
        if self.used:
            lines += ["Variables actually used in tree construction:", *_names(self.used)]
        lines.append(f"Number of terminal nodes:  {self.size} ")
        lines.append(f"Residual mean deviance:  {_ratio(self.dev, self.df)}")
        if self.misclass:
            wrong, total = self.misclass
            rate = f"{_four_digits(wrong / total)} = {format_number(wrong)}"
            lines.append(f"Misclassification error rate: {rate} / {format_number(total)} ")
        else:
            lines += ["Distribution of residuals:", *_spread(self.residuals)]
        return "\n".join(lines)


@summary.register
def _summarise_tree(object: Tree) -> TreeSummary:
    fitted = object._fitted
    nodes, names, training = fitted.nodes, fitted.schema.names, fitted.training
    used = [names[column] for column in pd.unique(nodes.column[~nodes.is_leaf])]
    size, total = int(nodes.is_leaf.sum()), float(nodes.weight[0])
    residuals = training.targets - nodes.value[fitted.where]
    classifies = bool(fitted.schema.classes)
    if not classifies:
        fitted.require_rows("A summary needs their residuals, so print the tree instead.")
    return TreeSummary(
        call=fitted.call,
        used=used if len(used) < len(names) else None,
        size=size,
        df=total - size,
        dev=r_sum(nodes.deviance[nodes.is_leaf]),
        residuals=None if classifies else pd.Series(residuals, training.index, name="residuals"),
        misclass=(r_sum(nodes.errors[nodes.is_leaf]), total) if classifies else None,
    )
