"""What `train` returns."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.threads import thread_count
from pyrandomforest.companions.caret.control import Control
from pyrandomforest.companions.caret.dummies import Dummies
from pyrandomforest.companions.caret.methods import METHODS
from pyrandomforest.companions.caret.methods.base import PredictRequest
from pyrandomforest.companions.caret.preprocessing import PreProcess
from pyrandomforest.companions.caret.printing import train_text
from pyrandomforest.companions.caret.storage import read_train, write_train
from pyrandomforest.companions.caret.trials import kept_columns
from pyrandomforest.companions.unported import unported_arguments
from pyrandomforest.data import Label, Schema, TrainingSet, Variable
from pyrandomforest.forest import RandomForest
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.storage.state import State, Stored


def column_schema(schema: Schema, dummies: Dummies | None) -> Schema:
    """Return the variables once a formula's factors have become numeric columns."""
    if dummies is None or schema.response is None:
        return schema
    response = replace(schema.response, expression=None, term_inputs=())
    missing = schema.missing if schema.learns_missing else None
    return Schema(tuple(map(Variable, dummies.names)), response, None, missing, schema.incomplete)


@dataclass(frozen=True, repr=False, eq=False)
class Train(RList, Stored):
    """A tuned model, as `train` returns it, with R's fields as attributes.

    >>> from pyrandomforest import caret, load_dataset
    >>> oob = caret.trainControl("oob")
    >>> fit = caret.train("Species ~ .", load_dataset("iris"), ntree=50, trControl=oob)
    >>> fit.metric, fit.results.mtry.tolist()
    ('Accuracy', [2, 3, 4])
    """

    call: str
    """The text of the call."""
    metric: str
    """The figure by which the best candidate was chosen."""
    maximize: bool
    """Whether more of that figure is better."""
    control: Control
    """The settings from `trainControl`."""
    results: pd.DataFrame
    """For each candidate, simplest first, each metric's mean and SD over the resamples."""
    bestTune: pd.DataFrame
    """The tuning parameters of the best candidate, as a table of one row."""
    resample: pd.DataFrame | None
    """Each resample's figures."""
    pred: pd.DataFrame | None
    """The held-out predictions, if saved. `rowIndex` is a position among the training rows."""
    finalModel: Any
    """A forest, a gbm or a ranger forest. It reads the columns as they are after preprocessing."""
    _schema: Schema
    _dummies: Dummies | None
    _held_out: Longs | None
    _rows: TrainingSet | None
    """The training rows, which are never stored."""
    # A pickle of 0.1.0 lacks the fields from here on, and so takes their defaults.
    method: str = "rf"
    """The kind of model: "rf", "gbm" or "ranger"."""
    preProcess: PreProcess | None = None
    """The preprocessing that was learned from the training rows, if any."""
    _metrics: list[str] | None = None
    _n_rows: int | None = None
    _sizes: list[int] | None = None

    _kind = "train"

    @property
    def modelType(self) -> str:
        """Either "Classification" or "Regression"."""
        return self._schema.task.capitalize()

    @property
    def levels(self) -> list[Label] | None:
        """The labels of the classes, or None in regression."""
        return list(self._schema.classes) or None

    @property
    def coefnames(self) -> list[str] | None:
        """The columns that a formula was expanded to."""
        return None if self._dummies is None else list(self._dummies.names)

    @property
    def perfNames(self) -> list[str]:
        """The metrics that were measured."""
        return list(self._metrics or (n for n in self.results.columns[1:] if not n.endswith("SD")))

    @property
    def _n_samples(self) -> int:
        return self._n_rows or len(self.finalModel.y)

    @property
    def _sample_sizes(self) -> list[int]:
        return self._sizes or list(map(len, (self.control.index or {}).values()))

    def _columns(self, x: Floats) -> Floats:
        """Turn encoded predictors into the columns that the final model reads."""
        x = x if self._dummies is None else self._dummies.columns(x)
        return x if self.preProcess is None else np.ascontiguousarray(self.preProcess._transform(x))

    def _column_sources(self) -> list[list[int]]:
        """List the predictors that each of those columns is made from."""
        sources = [[place] for place in range(len(self._schema.predictors))]
        if self._dummies is not None:
            sources = [[place for place, _ in parts] for parts in self._dummies.parts]
        if self.preProcess is None:
            return sources
        return [sources[column] for column in np.flatnonzero(self.preProcess._kept)]

    @unported_arguments(na_action="A row with a missing predictor gets a missing prediction.")
    @named_arguments
    def predict(self, newdata: Any = None, type: str = "raw", *, n_jobs: int | None = None) -> Any:
        """Predict `newdata` or, without it, the training rows. Preprocessing is done here.

        `type` is "raw" for a Series of values or classes, or "prob" for a DataFrame. As in R,
        every tree scores the training rows, unless method="rf" was tuned by "oob": then they get
        their out-of-bag predictions.

        >>> from pyrandomforest import load_dataset, train, trainControl
        >>> iris = load_dataset("iris")
        >>> fit = train("Species ~ .", iris, ntree=50, trControl=trainControl("oob"))
        >>> fit.predict(iris.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        wants_prob, classes = choice("type", type, ("raw", "prob")) == "prob", self._schema.classes
        if wants_prob and not classes:
            raise ValueError(f'type="prob" is for classes, not for a regression. {HOW_TO_CLASSIFY}')
        if newdata is None:
            as_forest = self.control.method == "oob" and not self.control.sampling
        else:
            as_forest = self._dummies is None and self.preProcess is None
        if as_forest and isinstance(self.finalModel, RandomForest):
            kind = "prob" if wants_prob else "response"
            return self.finalModel.predict(newdata, kind, n_jobs=n_jobs)
        if newdata is not None:
            x, index = self._schema.encode(newdata)
        elif self._rows is not None:
            x, index = self._rows.x, self._rows.index
        else:
            raise ValueError("A saved or pickled fit lacks the training rows. Pass newdata.")
        schema = kept_columns(column_schema(self._schema, self._dummies), self.preProcess)
        threads = thread_count(n_jobs)
        request = PredictRequest(schema, self._columns(x), index, {}, wants_prob, threads)
        values = METHODS[self.method].predict(self.finalModel, request)
        if wants_prob:
            return pd.DataFrame(values, index, list(classes))
        if classes:
            return self._schema.decode_response(values, index).rename("predicted")
        return pd.Series(values, index, name="predicted")

    def __repr__(self) -> str:
        return train_text(self)

    def _without_rows(self) -> Self:
        control = replace(self.control, index=None, indexOut=None)
        if control.method in ("boot", "LGOCV"):  # Their description counts the resamples.
            control = replace(control, number=len(self._sample_sizes))
        sizes: dict[str, Any] = {"_n_rows": self._n_samples, "_sizes": self._sample_sizes}
        return replace(self, control=control, pred=None, _rows=None, **sizes)

    def _write(self, state: State) -> None:
        write_train(self, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(**read_train(state))

    # As with a forest, a pickle leaves the training predictors out and a copy keeps them.
    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__class__(**copy.deepcopy(vars(self), memo))
