"""`Model`: what any fitted thing offers to the general functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import set_in_context, warn
from pyrandomforest._util.sparse import Table
from pyrandomforest.data import Encoded, Schema, Variable, encode_training_rows
from pyrandomforest.data.columns.missing import any_of, count_listing
from pyrandomforest.data.compact import columns_where, each_column
from pyrandomforest.engine.forest import Forest
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import Outcome
from pyrandomforest.model.steps import Step

_warns_of_missing = ContextVar("warns_of_missing", default=True)


class Importance(NamedTuple):
    """A model's own measures of importance, with a row for each of its trees' columns."""

    values: pd.Series | pd.DataFrame
    """Its one measure; or randomForest's table, whose last column is the decrease in impurity."""
    spreads: pd.DataFrame | None = None
    """The spread over the trees of each of that table's other columns."""
    is_impurity: bool = True
    """Whether the last measure is a decrease in impurity, and so is never negative."""


class Model(ABC):
    """A view of one fitted model. Each kind has a subclass, which it registers with `model_of`.

    New data becomes predictors by the `schema`, then columns by the `steps`, and then predictions
    by the `ensemble`.
    """

    steps: tuple[Step, ...] = ()
    forest: Forest | None = None
    """The forest, with its training rows if it kept them, or None for any other kind of model."""
    has_preprocessing = False
    """Whether the steps give the trees other units or fewer columns than the user's table has."""
    splits_between_levels = True
    """Whether an ordered factor is split as its codes, so that a value between two has a place."""

    def __init__(self, fit: Any, schema: Schema) -> None:
        self.fit, self.schema = fit, schema

    @property
    def response(self) -> Variable:
        if self.schema.response is None:
            raise ValueError(
                "An unsupervised forest has no response to predict. See its proximity."
            )
        return self.schema.response

    @property
    def columns(self) -> Schema:
        """The variables that the trees read."""
        return self.schema

    @abstractmethod
    def ensemble(self) -> Ensemble:
        """Return the trees that `predict` uses, or say why there are none."""

    @abstractmethod
    def importance(self) -> Importance | None:
        """Return the importance that the fit measured, or None if it measured none."""

    def first_trees(self, n_trees: Any) -> Ensemble:
        """Return the ensemble for a general function's `n_trees`, which may be None."""
        if n_trees is not None:
            raise TypeError("n_trees is only for a gbm. Other models predict with all their trees.")
        return self.ensemble()

    @property
    def outcome(self) -> Outcome:
        """The ensemble's outcome."""
        return self.ensemble().outcome

    def totals(self, x: Floats, n_jobs: int, n_trees: Any = None) -> np.ndarray:
        """Sum the leaves for encoded columns in `predict`'s order, so that every bit agrees."""
        return self.first_trees(n_trees).totals(x, n_jobs)

    def encode_predictors(self, data: Any, argument: str) -> Encoded:
        """Return the predictors of a table. `argument` names it in messages."""
        return self.schema.encode(data, argument)

    def transform(self, x: Floats) -> Floats:
        """Turn predictors into the columns that the trees read, `(n_columns, n_rows)`."""
        for step in self.steps:
            x = step.apply(x)
        return x

    def encode(self, data: Any, argument: str = "newdata") -> Encoded:
        """Return the columns that the trees read, after every step."""
        x, index = self.encode_predictors(data, argument)
        return Encoded(self.transform(x), index)

    def sources(self) -> list[list[int]]:
        """List the positions of the predictors that each of the trees' columns is made from."""
        found = [[place] for place in range(len(self.schema.predictors))]
        for step in self.steps:
            found = [sorted({p for each in own for p in found[each]}) for own in step.sources()]
        return found

    def training_columns(self, data: Any, positions: Longs, compact: bool = False) -> Any:
        """Return the trees' columns for the training rows, given the fit's own table.

        With `compact`, a large sparse table may stay sparse.
        """
        compact = compact and not self.steps
        return self.transform(encode_training_rows(self.schema, data, positions, compact))

    @property
    def predict(self) -> Callable[..., Any]:
        """The function that `pyrandomforest.predict` calls, with the arguments of R's method."""
        return self.fit.predict

    def chunk_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Check `predict`'s arguments and fix their defaults, before predicting in chunks."""
        return options

    def predict_chunk(self, rows: pd.DataFrame, options: dict[str, Any]) -> Any:
        """Predict a raster's tile or a Dask partition, perhaps empty, as a pandas object."""
        return self.predict(rows, **options)

    def snapshot(self, options: dict[str, Any]) -> Any:
        """Return a small, independent copy of the fit, to send to Dask workers."""
        return self.fit._without_rows()

    def with_forest(self, forest: Forest) -> Any:
        """Return a fit like this one, with another forest. Only a model that has one is asked."""
        return type(self.fit)(forest)

    def forest_for_export(self) -> Forest | None:
        """Return the forest without whatever its user has asked to keep out of files."""
        return self.forest

    def printout(self) -> str:
        """Return the text that heads the model's summary."""
        return repr(self.fit)


@singledispatch
def model_of(fit: Any, argument: str = "x") -> Model:
    """Return the `Model` of anything that a user has fitted. `argument` names it in the error."""
    raise TypeError(
        f"{argument} must be a fitted model of this package, such as a random forest, not "
        f"{type(fit).__name__}."
    )


def is_model(fit: Any) -> bool:
    return model_of.dispatch(type(fit)) is not model_of.dispatch(object)


def register_model(kind: type, view: Callable[[Any], Model]) -> None:
    """Make every general function work on a class of fitted models."""
    model_of.register(kind, lambda fit, argument="x": view(fit))


register_model(Model, lambda model: model)


def forest_of(fit: object, argument: str = "x") -> Forest:
    """Return the forest of any model that has one."""
    if (forest := model_of(fit, argument).forest) is None:
        raise TypeError(
            f"{argument} must be a fitted random forest, whose trees grow independently of one "
            f"another. This {type(fit).__name__} is a single tree or a boosted model."
        )
    return forest


def forest_without_preprocessing(fit: object, argument: str) -> Forest:
    """Return a forest that is to be shown or used without the rest of its model."""
    if model_of(fit, argument).has_preprocessing:
        raise ValueError(
            "This fit preprocesses its columns, and its forest alone does not. Pass "
            "fit.finalModel, which takes the columns of predict(fit.preProcess, table), or a "
            "workflow's extract_fit_engine(), which takes those of its recipe's bake()."
        )
    return forest_of(fit, argument)


def expecting_missing_rows() -> AbstractContextManager[None]:
    """Suppress, in this thread, the warning about rows that get no prediction."""
    return set_in_context(_warns_of_missing, False)


def warn_of_unpredicted_rows(schema: Schema, x: Table, index: pd.Index, argument: str) -> None:
    """Warn if encoded rows have missing values that the model has no way to handle."""
    if schema.learns_missing or not _warns_of_missing.get():
        return
    if not (places := columns_where(np.isnan, x)):
        return
    names = (schema.predictors[place].name for place in places)
    missing = dict(zip(names, map(np.isnan, each_column(x, places)), strict=True))
    count, columns = any_of(missing.values(), len(index)).sum(), count_listing(missing, index)
    warn(
        f"{count:,} of {len(index):,} rows of {argument} get no prediction, "
        f"for missing values in {columns}. To predict such rows, fit with na_action=na_learn or "
        "na_action=na_roughfix."
    )
