"""What `train` returns."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.threads import thread_count
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.companions.caret.dummies import Dummies
from pyrandomforest.companions.caret.storage import read_train, write_train
from pyrandomforest.companions.unported import unported_arguments
from pyrandomforest.data import Label, Schema, TrainingSet
from pyrandomforest.forest import RandomForest
from pyrandomforest.forest.model import forest_of
from pyrandomforest.forest.prediction import Request, predict_encoded
from pyrandomforest.rbase.printing import format_number, format_numbers
from pyrandomforest.storage.state import State, Stored

_SIZES_SHOWN = 6


@dataclass(frozen=True, repr=False, eq=False)
class Train(RList, Stored):
    """A tuned forest, with R's fields as attributes."""

    call: str
    metric: str
    maximize: bool
    control: Control
    results: pd.DataFrame
    """By ascending `mtry`, each metric's mean and SD over the resamples."""
    bestTune: pd.DataFrame
    resample: pd.DataFrame | None
    """Each resample's figures."""
    pred: pd.DataFrame | None
    """The held-out predictions, if saved. `rowIndex` is a position among the training rows."""
    finalModel: RandomForest
    _schema: Schema
    _dummies: Dummies | None
    _held_out: Longs | None
    _rows: TrainingSet | pd.DataFrame | None
    """The rows that the forest saw. A pickle of release 0.1.0 has them as a table."""
    _strata_are_predictor: bool = False
    """Whether the forest's strata spell out a predictor that it knows only as dummies."""

    method = "rf"
    _kind = "train"

    @property
    def modelType(self) -> str:
        return self.finalModel.type.capitalize()

    @property
    def levels(self) -> list[Label] | None:
        return self.finalModel.classes

    @property
    def coefnames(self) -> list[str] | None:
        """The columns that a formula was expanded to."""
        return None if self._dummies is None else list(self._dummies.names)

    @property
    def perfNames(self) -> list[str]:
        return [name for name in self.results.columns[1:] if not name.endswith("SD")]

    @unported_arguments(na_action="A row with a missing predictor gets a missing prediction.")
    @named_arguments
    def predict(self, newdata: Any = None, type: str = "raw", *, n_jobs: int | None = None) -> Any:
        """Predict `newdata` or, without it, the training rows.

        `type` is "raw" for a Series of values or classes, or "prob" for a DataFrame. As in R,
        every tree scores the training rows, unless the tuning was by "oob": then they get their
        out-of-bag predictions.

        >>> from pyrandomforest import load_dataset, train, trainControl
        >>> iris = load_dataset("iris")
        >>> fit = train("Species ~ .", iris, ntree=50, trControl=trainControl("oob"))
        >>> fit.predict(iris.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        kind = "prob" if choice("type", type, ("raw", "prob")) == "prob" else "response"
        if newdata is None:
            if self._rows is None and self.control.method != "oob":
                raise ValueError("A saved or pickled fit lacks the training rows. Pass newdata.")
            if isinstance(rows := self._rows, TrainingSet):
                request = Request(kind, n_jobs=thread_count(n_jobs))
                return predict_encoded(forest_of(self.finalModel), rows.x, rows.index, request)
            newdata = rows
        elif self._dummies is not None:
            newdata = self._dummies.expand(*self._schema.encode(newdata))
        return self.finalModel.predict(newdata, kind, n_jobs=n_jobs)

    def __repr__(self) -> str:
        lines = ["Random Forest ", "", *_sizes(self), "", "No pre-processing"]
        return "\n".join([*lines, *_resampling(self), *_outcome(self)])

    def _write(self, state: State) -> None:
        write_train(vars(self), state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(**read_train(state))

    # As with a forest, a pickle leaves the training predictors out and a copy keeps them.
    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__class__(**copy.deepcopy(vars(self), memo))


def _sizes(fit: Train) -> list[str]:
    assert fit.finalModel.y is not None
    rows, columns, classes = len(fit.finalModel.y), len(fit._schema.inputs), fit._schema.classes
    width = len(str(max(rows, columns)))
    plural = "s" * (columns > 1 and len(str(columns)) == width)  # R's own rule.
    lines = [f"{rows:>{width}} samples", f"{columns:>{width}} predictor{plural}"]
    quoted = ", ".join(f"'{label}'" for label in classes)
    return lines + [f"{len(classes):>{width}} classes: {quoted} "] * bool(classes)


def _resampling(fit: Train) -> list[str]:
    if fit.control.index is None:
        return ["Resampling: None "] * (fit.control.method == "none")
    sizes = [str(len(rows)) for rows in fit.control.index.values()]
    shown = ", ".join(sizes[:_SIZES_SHOWN] + ["..."] * (len(sizes) >= _SIZES_SHOWN))
    return [f"Resampling: {fit.control.description} ", f"Summary of sample sizes: {shown} "]


def _table(results: pd.DataFrame) -> list[str]:
    columns = []
    for name, values in results.items():
        cells = format_numbers(values)
        cells = [name, *(cell.rjust(max(map(len, cells))) for cell in cells)]
        columns.append(["  " + cell.ljust(max(map(len, cells))) for cell in cells])
    return list(map("".join, zip(*columns, strict=True)))


def _outcome(fit: Train) -> list[str]:
    best = format_number(fit.bestTune.mtry.iloc[0])
    if fit.results.empty:
        return []
    if len(fit.results) == 1:
        table = _table(fit.results[fit.perfNames])
        held = f"Tuning parameter 'mtry' was held constant at a value of {best}"
        return ["Resampling results:", "", *table, "", held]
    end = "largest" if fit.maximize else "smallest"
    return [
        "Resampling results across tuning parameters:",
        "",
        *_table(fit.results[["mtry", *fit.perfNames]]),
        "",
        f"{fit.metric} was used to select the optimal model using the {end} value.",
        f"The final value used for the model was mtry = {best}.",
    ]
