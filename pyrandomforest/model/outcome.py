"""What a model predicts: what its leaves hold, and how their totals become labelled results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pyrandomforest._util.arrays import Floats, Ints
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label, Variable, as_label, match_labels
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.engine.accumulators.errors import probabilities
from pyrandomforest.engine.calibration import Calibration
from pyrandomforest.rbase.arithmetic import r_exp, r_log
from pyrandomforest.trees.format import Trees, vector_numbers
from pyrandomforest.trees.totals import NO_CLASS, count_votes, first_winners, sum_shares, sum_values


def class_position(classes: tuple[Label, ...], label: Any, argument: str) -> int:
    """Return where a class stands among a model's."""
    if not classes:
        raise ValueError(f"{argument} is for classification, not regression. {HOW_TO_CLASSIFY}")
    place = -1 if is_list_like(label) else match_labels([as_label(label)], classes)[0]
    if place < 0:
        raise ValueError(
            f"{argument} must be one of the classes {listing(classes, most=12)}, not "
            f"{label!r:.60}.{suggestion(label, classes)}"
        )
    return place


@dataclass(frozen=True)
class Outcome(ABC):
    """One kind of prediction. Its methods take the totals that `Ensemble.combine` returns.

    Where a method takes `which`, that is the position of a class, or 0 if there are none.
    """

    response: Variable

    has_leaf_vectors: ClassVar[bool] = False
    """Whether a leaf may hold a row of `Trees.leaf_vectors`, and not just one value."""

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.response.levels

    @property
    def main_class(self) -> int:
        """The position of the class that partial dependence follows by default."""
        return 0

    @abstractmethod
    def zero_totals(self, n_rows: int) -> np.ndarray:
        """Make room for the totals, as `(n_rows,)` or `(n_rows, n_classes)`."""

    @abstractmethod
    def add(self, trees: Trees, leaves: Ints, sums: np.ndarray) -> None:
        """Add what some trees' leaves, `(n_trees, n_rows)`, hold to the rows' sums."""

    @abstractmethod
    def predicted(self, totals: np.ndarray) -> np.ndarray:
        """Return numbers with NaN for none, or classes from 0 with `NO_CLASS` for none."""

    def probabilities(self, totals: np.ndarray) -> Floats:
        """Return each class's probability, `(n_rows, n_classes)`."""
        raise ValueError(f"Probabilities are for classes, not for a regression. {HOW_TO_CLASSIFY}")

    def node_values(self, trees: Trees, which: int) -> Floats:
        """Return what each leaf adds to the one output that is explained, `(n_nodes,)`."""
        return trees.value

    def output_line(self, which: int) -> tuple[float, float]:
        """Return the intercept and slope that turn the combined values into the output."""
        return 0.0, 1.0

    def output_name(self, which: int) -> str:
        """Return the label of the output that is explained."""
        return f"Predicted {self.response.name}"

    def effect(self, totals: np.ndarray, which: int, n_trees: int) -> Floats:
        """Return what partial dependence averages by default, `(n_rows,)`."""
        intercept, slope = self.output_line(which)
        return intercept + slope * totals

    def effect_name(self, which: int) -> str:
        """Return the label of the mean of `effect`."""
        return f"Mean predicted {self.response.name}"

    def as_series(self, predicted: np.ndarray, index: pd.Index, name: Label) -> pd.Series:
        """Label what `predicted` returns."""
        if self.response.levels:
            predicted = self.response.categorical(predicted + 1.0)
        return pd.Series(predicted, index, name=name, copy=False)

    def as_table(self, by_class: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Label a table with a column for each class."""
        columns = self.response.level_index.view() if self.response.levels else list(self.classes)
        return pd.DataFrame(by_class, index, columns, copy=False)


class Numbers(Outcome):
    """Each leaf holds a number."""

    def add(self, trees: Trees, leaves: Ints, sums: np.ndarray) -> None:
        sum_values(trees, leaves, sums)

    def zero_totals(self, n_rows: int) -> Floats:
        return np.zeros(n_rows)

    def predicted(self, totals: Floats) -> Floats:
        return totals


class Risk(Numbers):
    """Each leaf holds a survival curve. General functions follow its risk score, a number."""

    def probabilities(self, totals: np.ndarray) -> Floats:
        raise ValueError(
            "Probabilities are for classes. A survival forest explains its risk score."
        )

    def output_name(self, which: int) -> str:
        return "Risk score"

    def effect_name(self, which: int) -> str:
        return "Mean risk score"


@dataclass(frozen=True)
class Binary(Numbers):
    """Each leaf adds to the score of one of two classes, as in boosting."""

    modelled: int = 1
    """The position of that class."""
    logit: bool = True
    """Whether the score is the class's log odds. If not, it is its probability."""
    predicts: Literal["score", "probability", "class"] = "score"

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.response.levels or (0, 1)

    @property
    def main_class(self) -> int:
        return self.modelled

    def predicted(self, totals: Floats) -> np.ndarray:
        if self.predicts == "score":
            return totals
        if self.predicts == "probability":
            return self.probabilities(totals)[:, self.modelled]
        return (self.probabilities(totals)[:, 0] < 0.5).astype(np.int32)

    def probabilities(self, totals: Floats) -> Floats:
        modelled = 1 / (1 + r_exp(-totals)) if self.logit else totals
        return np.column_stack([1 - modelled, modelled][:: 1 if self.modelled else -1])

    def output_line(self, which: int) -> tuple[float, float]:
        return (0.0, 1.0) if which == self.modelled else (float(not self.logit), -1.0)

    def output_name(self, which: int) -> str:
        score = "Log odds" if self.logit else "Probability"
        return f"{score} of {self.response.name} = {self.classes[which]}"

    def effect_name(self, which: int) -> str:
        return f"Mean {'log odds' if self.logit else 'probability'} of {self.classes[which]}"

    def as_series(self, predicted: np.ndarray, index: pd.Index, name: Label) -> pd.Series:
        if self.predicts == "class":
            return super().as_series(predicted, index, name)
        return pd.Series(predicted, index, name=name, copy=False)


@dataclass(frozen=True)
class Votes(Outcome):
    """Each leaf votes for one class."""

    cutoff: Floats
    """The class with the largest total / cutoff wins, and in a tie the first, `(n_classes,)`."""
    least_total: float = 0.5
    """What a total of 0 counts as under a logarithm. R's 2e-16 draws false peaks."""

    dtype: ClassVar[type] = np.int32

    def add(self, trees: Trees, leaves: Ints, sums: np.ndarray) -> None:
        count_votes(trees, leaves, sums)

    def zero_totals(self, n_rows: int) -> np.ndarray:
        n_classes = len(self.cutoff)
        what = f"The votes of {n_rows:,} rows for {n_classes:,} classes"
        require_memory(12 * n_rows * n_classes, what, "Predict fewer rows at a time.")
        return np.zeros((n_rows, n_classes), self.dtype)

    def predicted(self, totals: np.ndarray) -> np.ndarray:
        return first_winners(totals, self.cutoff)

    def probabilities(self, totals: np.ndarray) -> Floats:
        return probabilities(totals)

    def node_values(self, trees: Trees, which: int) -> Floats:
        return (trees.value == which).astype(np.float64)

    def output_name(self, which: int) -> str:
        return f"Probability of {self.response.name} = {self.classes[which]}"

    def effect(self, totals: np.ndarray, which: int, n_trees: int) -> Floats:
        """Return the class's log share, less the mean of all the classes' log shares."""
        logs = r_log(np.maximum(totals, self.least_total))
        return logs[:, which] - np.cumsum(logs, axis=1)[:, -1] / logs.shape[1]

    def effect_name(self, which: int) -> str:
        return f"Centred log share of votes for {self.classes[which]}"


class Shares(Votes):
    """Each leaf holds the classes' shares of its rows."""

    dtype, has_leaf_vectors = np.float64, True

    def add(self, trees: Trees, leaves: Ints, sums: np.ndarray) -> None:
        sum_shares(trees, leaves, sums)

    def predicted(self, totals: Floats) -> np.ndarray:
        shares = self.probabilities(totals)
        return np.where(np.isnan(shares[:, 0]), NO_CLASS, (shares / self.cutoff).argmax(axis=1))

    def node_values(self, trees: Trees, which: int) -> Floats:
        values = super().node_values(trees, which)
        if len(trees.leaf_vectors):  # They are in the order of their leaves.
            has_vector = vector_numbers(trees.nodes) > 0
            values[has_vector] = trees.leaf_vectors[:, which]
        return values


@dataclass(frozen=True)
class CalibratedShares(Shares):
    """The leaves' mean shares are calibrated to give the probabilities."""

    calibration: Calibration = field(kw_only=True)

    def probabilities(self, totals: np.ndarray) -> Floats:
        return self.calibration.apply(probabilities(totals))

    def effect(self, totals: np.ndarray, which: int, n_trees: int) -> Floats:
        return super().effect(n_trees * self.probabilities(totals), which, n_trees)

    def effect_name(self, which: int) -> str:
        return f"Centred log probability of {self.classes[which]}"
