"""The picture that `tuneRF` draws."""

import pandas as pd

from pyrandomforest.plots.look import Look
from pyrandomforest.plots.style import Axes, axes


def plot_tuning(errors: pd.Series, classifies: bool, ax: Axes) -> None:
    """Draw the out-of-bag error against each `mtry` that was tried."""
    look, ax = Look("tuneRF", {"log": "x"}), axes(ax)
    look.draw(ax, errors.index, errors.to_numpy(), type="o")
    measure = "error rate" if classifies else "mean squared error"
    look.finish(ax, f"The least error is at mtry = {errors.idxmin():g}", "mtry", f"OOB {measure}")
    ax.set_xticks(errors.index, [f"{mtry:g}" for mtry in errors.index])
    ax.set_xticks([], minor=True)
