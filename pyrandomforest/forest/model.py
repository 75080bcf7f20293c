"""The forest as users hold it."""

import functools
import sys
from importlib import import_module
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema
from pyrandomforest.forest.base import Forest
from pyrandomforest.forest.checks import HOW_TO_CLASSIFY
from pyrandomforest.forest.prediction import Prediction, Request, predict_out_of_bag, predict_rows
from pyrandomforest.forest.printing import as_html, as_text
from pyrandomforest.forest.results import ForestFields
from pyrandomforest.forest.settings import read_cutoff
from pyrandomforest.forest.storage import read_forest, without_rows, write_forest
from pyrandomforest.growers.base import Task
from pyrandomforest.storage.state import State

if TYPE_CHECKING:
    import xarray

_TYPES = {
    "response": "response",
    "class": "response",
    "prob": "prob",
    "vote": "vote",
    "votes": "vote",
}

_TableType = Literal["prob", "vote", "votes"]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", covariant=True)


class _Options(TypedDict, total=False):
    """The keywords of a forest's `predict` that leave the type of its result as it is."""

    norm_votes: bool
    cutoff: Any
    n_jobs: int | None


# These describe classes by a method, since a type checker takes one that is not installed for Any.
class Raster(Protocol):
    def isel(self) -> Any: ...


class _DaskFrame(Protocol):
    def persist(self) -> Any: ...


class _Estimator(Protocol):
    def get_params(self) -> Any: ...


class _Model(Protocol[_Arguments, _Result]):
    def predict(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...


class RandomForest(ForestFields):
    """A fitted forest, with R's fields as attributes. `rf["err.rate"]` works too.

    A field that does not apply, or that the fit did not ask for, is None.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), ntree=50, random_state=1)
    >>> rf.type, rf.engine, rf.mtry, rf["err.rate"].shape
    ('classification', 'parallel', 2, (50, 4))
    """

    _kind = "forest"

    @overload
    def predict(
        self, newdata: Raster, type: str = ..., **options: Unpack[_Options]
    ) -> "xarray.DataArray": ...
    @overload
    def predict(self, newdata: _DaskFrame, type: str = ..., **options: Unpack[_Options]) -> Any: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Literal["response", "class"] = ...,
        **options: Unpack[_Options],
    ) -> pd.Series: ...
    @overload
    def predict(
        self, newdata: Any = ..., *, type: _TableType, **options: Unpack[_Options]
    ) -> pd.DataFrame: ...
    @overload
    def predict(
        self, newdata: Any, type: _TableType, **options: Unpack[_Options]
    ) -> pd.DataFrame: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: str = ...,
        *,
        predict_all: Literal[True],
        proximity: bool = ...,
        nodes: bool = ...,
        **options: Unpack[_Options],
    ) -> Prediction: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: str = ...,
        *,
        proximity: Literal[True],
        predict_all: bool = ...,
        nodes: bool = ...,
        **options: Unpack[_Options],
    ) -> Prediction: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: str = ...,
        *,
        nodes: Literal[True],
        predict_all: bool = ...,
        proximity: bool = ...,
        **options: Unpack[_Options],
    ) -> Prediction: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: str = ...,
        norm_votes: bool = ...,
        predict_all: bool = ...,
        proximity: bool = ...,
        nodes: bool = ...,
        cutoff: Any = ...,
        *,
        n_jobs: int | None = ...,
    ) -> Any: ...
    @named_arguments
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        norm_votes: bool = True,
        predict_all: bool = False,
        proximity: bool = False,
        nodes: bool = False,
        cutoff: Any = None,
        *,
        n_jobs: int | None = None,
    ) -> Any:
        """Predict `newdata` or, without it, return the out-of-bag predictions.

        Columns are matched by name and levels by label. A row with a missing predictor gets a
        missing prediction, unless the forest was fitted with `na_learn` or `na_roughfix`.

        A tied vote goes to the first of the tied classes. The exception is a forest grown on R's
        stream: while `set_seed` is in force, it settles a tie at random, as R does.

        With `predict_all`, `proximity` or `nodes`, the result is a `Prediction`, which holds the
        extra tables beside the predictions.

        Args:
            newdata: The rows to predict, as a DataFrame, array or dict. One row can be a Series or
                a dict. A Dask DataFrame gives a lazy result, and an xarray raster gives a map.
            type: "response" gives a Series of predictions on the index of `newdata`. For a
                classifier, "prob" and "vote" give a DataFrame with a column of votes for each
                class.
            norm_votes: Whether "vote" gives shares of the votes. If not, it gives counts.
            predict_all: Whether to add each tree's prediction, as `individual`.
            proximity: Whether to add how often each pair of rows falls in the same leaf.
            nodes: Whether to add the leaf that each row falls into in each tree.
            cutoff: The classes' cutoffs, as in `randomForest`, in place of those of the fit.
            n_jobs: The most threads to use. By default, one for each core, or one for each Dask
                partition.

        >>> from pyrandomforest import load_dataset, randomForest
        >>> iris = load_dataset("iris")
        >>> rf = randomForest("Species ~ .", iris, ntree=50, random_state=1)
        >>> rf.predict(iris.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        if _is_raster(newdata):
            options = type, norm_votes, predict_all, proximity, nodes, cutoff
            return _predict_raster(self, newdata, *options, n_jobs=n_jobs)
        forest = self._fitted
        if forest.task == Task.UNSUPERVISED:
            raise ValueError(
                "An unsupervised forest has no response to predict. See its proximity."
            )
        kind = _TYPES[choice("type", type, list(_TYPES))]
        if forest.task == Task.REGRESSION and kind != "response":
            raise ValueError(
                f"type={type!r} is for classification, but the response was numeric, so this "
                f"forest is a regression. {HOW_TO_CLASSIFY}"
            )
        lazy = isinstance(newdata, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))
        request = Request(
            type=kind,
            norm_votes=flag("norm_votes", norm_votes),
            predict_all=flag("predict_all", predict_all),
            proximity=flag("proximity", proximity),
            nodes=flag("nodes", nodes),
            cutoff=None if cutoff is None else read_cutoff(cutoff, forest.schema.classes),
            n_jobs=thread_count(1 if lazy and n_jobs is None else n_jobs),
        )
        if newdata is None:
            return predict_out_of_bag(forest, request)
        if lazy:  # An extra, which builds on this layer.
            dask = import_module("pyrandomforest.interop.dask")
            return dask.predict_partitions(forest, newdata, request)
        return predict_rows(forest, newdata, request)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _without_rows(self) -> Self:
        return self.__class__(without_rows(self._fitted))

    def _write(self, state: State) -> None:
        write_forest(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_forest(state))


def forest_of(rf: object, argument: str = "x") -> Forest:
    """Return what a forest holds. A `train` fit or an estimator stands for its forest."""
    rf = getattr(rf, "finalModel", None) or getattr(rf, "forest_", rf)
    if not isinstance(forest := getattr(rf, "_fitted", None), Forest):
        raise TypeError(f"{argument} must be a fitted random forest, not {type(rf).__name__}.")
    return forest


def refuse_preprocessing(rf: object) -> None:
    """Refuse a `train` fit whose forest has other units or columns than the user's table."""
    if getattr(rf, "preProcess", None) is not None:
        raise ValueError(
            "This fit preprocesses its columns, and its forest alone does not. Pass "
            "fit.finalModel, which takes the columns of predict(fit.preProcess, table)."
        )


def forest_on_own_columns(rf: object, argument: str = "x") -> Forest:
    """Return a forest that will be given the user's columns, and so must need no preprocessing."""
    refuse_preprocessing(rf)
    return forest_of(rf, argument)


def schema_of(model: Any) -> Schema:
    """Return the variables by which any model of this package reads new data."""
    held = getattr(getattr(model, "forest_", model), "_fitted", None)
    schema = getattr(model, "_schema", None) or getattr(held, "schema", None)
    if not isinstance(schema, Schema) or schema.response is None:
        raise TypeError(
            f"This needs a fitted pyrandomforest model with a response, not {type(model).__name__}."
        )
    return schema


def _is_raster(data: object) -> bool:
    module = sys.modules.get("xarray")
    if not isinstance(data, (getattr(module, "Dataset", ()), getattr(module, "DataArray", ()))):
        return False
    return import_module("pyrandomforest.interop.rasters").is_raster(data)


def _predict_raster(*args: Any, **kwargs: Any) -> Any:
    return import_module("pyrandomforest.interop.rasters").predict_raster(*args, **kwargs)


@functools.singledispatch
def predict_table(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Predict rows. A class whose `predict` method lacks R's arguments registers a function."""
    return model.predict(*args, **kwargs)


@overload
def predict(
    object: RandomForest, newdata: Raster, type: str = ..., **options: Unpack[_Options]
) -> "xarray.DataArray": ...
@overload
def predict(
    object: RandomForest, newdata: _DaskFrame, type: str = ..., **options: Unpack[_Options]
) -> Any: ...
@overload
def predict(
    object: RandomForest,
    newdata: Any = ...,
    type: Literal["response", "class"] = ...,
    **options: Unpack[_Options],
) -> pd.Series: ...
@overload
def predict(
    object: RandomForest, newdata: Any = ..., *, type: _TableType, **options: Unpack[_Options]
) -> pd.DataFrame: ...
@overload
def predict(
    object: RandomForest, newdata: Any, type: _TableType, **options: Unpack[_Options]
) -> pd.DataFrame: ...
@overload
def predict(
    object: RandomForest,
    newdata: Any = ...,
    type: str = ...,
    *,
    predict_all: Literal[True],
    proximity: bool = ...,
    nodes: bool = ...,
    **options: Unpack[_Options],
) -> Prediction: ...
@overload
def predict(
    object: RandomForest,
    newdata: Any = ...,
    type: str = ...,
    *,
    proximity: Literal[True],
    predict_all: bool = ...,
    nodes: bool = ...,
    **options: Unpack[_Options],
) -> Prediction: ...
@overload
def predict(
    object: RandomForest,
    newdata: Any = ...,
    type: str = ...,
    *,
    nodes: Literal[True],
    predict_all: bool = ...,
    proximity: bool = ...,
    **options: Unpack[_Options],
) -> Prediction: ...
@overload
def predict(
    object: RandomForest,
    newdata: Any = ...,
    type: str = ...,
    norm_votes: bool = ...,
    predict_all: bool = ...,
    proximity: bool = ...,
    nodes: bool = ...,
    cutoff: Any = ...,
    *,
    n_jobs: int | None = ...,
) -> Any: ...
@overload
def predict(
    object: Any,
    newdata: Raster,
    *,
    type: str = ...,
    n_trees: Any = ...,
    quantiles: Any = ...,
    n_jobs: int | None = ...,
) -> "xarray.DataArray": ...
@overload
def predict(object: _Estimator, newdata: Any, type: str, *, quantiles: Any = ...) -> Any: ...
@overload
def predict(
    object: _Model[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result: ...
def predict(object: Any, *args: Any, **kwargs: Any) -> Any:
    """Predict from any model of this package: `predict(model, newdata)` is its `predict` method.

    With an xarray raster as the new data, any model gives a map on the same grid. A
    scikit-learn estimator also takes `type`, and a classifier's "prob" is a DataFrame.

    Args:
        object: The fitted model.
        args: The new data, and any further arguments of the model's `predict` method. For a forest,
            see `RandomForest.predict`.
        kwargs: Arguments of that method by name, such as `type="prob"`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> rf = randomForest("Species ~ .", iris, ntree=50, random_state=1)
    >>> predict(rf, iris.head(1), type="prob").columns.tolist()
    ['setosa', 'versicolor', 'virginica']
    """
    if not hasattr(object, "predict"):
        raise TypeError(f"predict() takes a fitted model first, not {type(object).__name__}.")
    if args and _is_raster(args[0]):
        return _predict_raster(object, *args, **kwargs)
    for name in ("newdata", "data", "X"):
        if not args and _is_raster(kwargs.get(name)):
            return _predict_raster(object, kwargs.pop(name), **kwargs)
    return predict_table(object, *args, **kwargs)
