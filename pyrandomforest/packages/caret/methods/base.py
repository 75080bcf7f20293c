"""What `train` needs to know of a model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data import Schema, TrainingSet
from pyrandomforest.rbase.random import Stream

Candidate = dict[str, Any]
"""One row of the grid: a value for each tuning parameter."""


class FitRequest(NamedTuple):
    training: TrainingSet
    rows: Longs | None
    """The rows to fit, perhaps with repeats. None is all of them."""
    settings: dict[str, Any]
    """The user's arguments for the model, with the candidate's."""
    seed: int | None
    """None to draw from R's stream."""
    n_jobs: int
    probabilities: bool
    is_final: bool
    copies_of_predictors: tuple[str, ...] = ()
    """Which of "weights" and "strata" repeat a predictor, and so may not be stored."""

    @property
    def has_copies(self) -> bool:
        """Whether some row comes more than once, and so can be in a bag and out of it."""
        return self.rows is not None and len(np.unique(self.rows)) < len(self.rows)

    @property
    def part(self) -> TrainingSet:
        return self.training if self.rows is None else self.training.take(self.rows)


class PredictRequest(NamedTuple):
    schema: Schema
    """The variables by which `x` was encoded."""
    x: Floats
    index: pd.Index
    candidate: Candidate
    probabilities: bool
    n_jobs: int


@dataclass(frozen=True)
class Method:
    label: str
    model_class: Any
    parameters: Mapping[str, str]
    """Each tuning parameter's title in plots."""
    settings: Collection[str]
    """The other arguments that `train` passes on."""
    grid: Callable[[TrainingSet, int], list[Candidate]]
    """The default candidates, for a `tuneLength`."""
    random_grid: Callable[[TrainingSet, int, Stream], list[Candidate]]
    fit: Callable[[FitRequest], Any]
    predict: Callable[[Any, PredictRequest], Floats]
    """Numbers or classes from 0, `(n_rows,)`; or probabilities, `(n_rows, n_classes)`.

    The classes are those of the rows that were fitted. NaN is no prediction.
    """
    importance: Callable[[Any], pd.DataFrame]
    out_of_bag: Callable[[Any], list[float]] | None = None
    """RMSE and Rsquared, or Accuracy and Kappa."""
    check: Callable[[Schema, list[Candidate]], None] = lambda schema, grid: None
    """Refuses, or warns of, what is wrong before anything is fitted."""
    staged: tuple[str, ...] = ()
    """The parameters in the order of the fits, if one fit also predicts for lesser values of the
    last of them."""
    sorted_by: tuple[str, ...] = ()
    """The parameters that put the simplest candidate first, where the grid's order does not."""
    is_serial: Callable[[Schema, bool], bool] = lambda schema, follows_r: False
    """Whether a fit uses only one thread."""
    keeps_missing: bool = False
    r_needs_every_class: bool = True
    """Whether R passes over a resample that lacks a class, as a fit on R's stream then must."""
    takes_strata: bool = False
    unported: Collection[str] = ()
    """Further arguments that R passes on, and that its model uses."""
    r_ignores_others: bool = True
    """Whether R's model drops an argument that it does not know."""
