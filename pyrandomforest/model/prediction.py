"""`predict`, on any model and any kind of new data."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    Required,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.fields import RList
from pyrandomforest._util.hooks import CONTAINERS
from pyrandomforest.model.base import Model, is_model, model_of
from pyrandomforest.model.intervals import predict_interval

if TYPE_CHECKING:
    import xarray

_TableType = Literal["prob", "vote", "votes"]
_Arguments = ParamSpec("_Arguments")
_Method = TypeVar("_Method", bound=Callable[..., Any])
_Result = TypeVar("_Result", covariant=True)


class _Options(TypedDict, total=False):
    """The keywords of a forest's `predict` that leave the type of its result as it is."""

    norm_votes: bool
    cutoff: Any
    n_jobs: int | None


# Each of these has one of the keywords that make the result a `Prediction`.
class _WithTrees(_Options, total=False):
    predict_all: Required[Literal[True]]
    proximity: bool
    nodes: bool


class _WithProximity(_Options, total=False):
    predict_all: bool
    proximity: Required[Literal[True]]
    nodes: bool


class _WithNodes(_Options, total=False):
    predict_all: bool
    proximity: bool
    nodes: Required[Literal[True]]


# These describe classes by a method, since a type checker takes one that is not installed for Any.
class Raster(Protocol):
    def isel(self) -> Any: ...


class _DaskFrame(Protocol):
    def persist(self) -> Any: ...


class _Estimator(Protocol):
    def get_params(self) -> Any: ...


class _Model(Protocol[_Arguments, _Result]):
    def predict(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...


class _Forest(Protocol):
    """A `RandomForest`, which this layer cannot name."""

    @property
    def ntree(self) -> int: ...


@dataclass(frozen=True)
class Prediction(RList):
    """What `predict` returns when asked for more than the predictions."""

    predicted: pd.Series | pd.DataFrame
    """What a plain call returns. R also calls it `aggregate` and `pred`."""
    individual: pd.DataFrame | None = None
    """Each tree's prediction: rows by trees."""
    nodes: pd.DataFrame | None = None
    """Each row's leaf in each tree, numbered as by `getTree`."""
    proximity: Floats | None = None
    """How often each pair of rows falls in the same leaf."""

    def __repr__(self) -> str:
        present = (name for name, value in vars(self).items() if value is not None)
        return f"<prediction of {len(self.predicted):,} rows, in .{' and .'.join(present)}>"

    @property
    def aggregate(self) -> pd.Series | pd.DataFrame:
        """Another name for `predicted`."""
        return self.predicted

    @property
    def pred(self) -> pd.Series | pd.DataFrame:
        """Another name for `predicted`."""
        return self.predicted


def _container_predictor(data: Any) -> Callable[..., Any] | None:
    """Return the function that predicts a raster or a Dask frame, or None for other data."""
    for recognise in CONTAINERS:
        if found := recognise(data):
            return found
    return None


def on_any_data(method: _Method) -> _Method:
    """Let a model's `predict` method, which takes a table first, take a raster or a Dask frame.

    It also gains the keywords `interval` and `level`.
    """
    signature = inspect.signature(method)
    first = list(signature.parameters)[1]

    @functools.wraps(method)
    def predict(fit: Any, *args: Any, **kwargs: Any) -> Any:
        data = args[0] if args else kwargs.get(first)
        asked = {"interval": kwargs.pop("interval", None), "level": kwargs.pop("level", None)}
        if asked["interval"] not in (None, "none"):
            data = data if args else kwargs.pop(first, None)
            return _intervals(model_of(fit), kwargs.pop("X", data), asked, args[1:], kwargs)
        if asked["level"] is not None:
            raise TypeError('level goes with interval="prediction".')
        if predict_container := _container_predictor(data):
            options = signature.bind(fit, *args, **kwargs).arguments
            del options["self"], options[first]
            return predict_container(model_of(fit), data, options.pop("options", {}) | options)
        return method(fit, *args, **kwargs)

    predict.further_arguments = "interval", "level"  # type: ignore[attr-defined]
    return cast(_Method, predict)


def _intervals(model: Model, data: Any, asked: dict[str, Any], args: Any, kwargs: Any) -> Any:
    """Predict with the `interval` and `level` in `asked`. Only the threads may be given too."""
    asked["n_jobs"] = kwargs.pop("n_jobs", None) or kwargs.pop("num_threads", None)
    if args or kwargs:
        raise TypeError("With interval, predict takes only the new rows, level and the threads.")
    if predict_container := _container_predictor(data):
        return predict_container(model, data, asked)
    return predict_interval(model, data, **asked)


@overload
def predict(
    object: Any,
    newdata: Any,
    *,
    interval: Literal["prediction"],
    level: float = ...,
    n_jobs: int | None = ...,
) -> Any: ...
@overload
def predict(
    object: _Forest, newdata: Raster, type: str = ..., **options: Unpack[_Options]
) -> "xarray.DataArray": ...
@overload
def predict(
    object: _Forest, newdata: _DaskFrame, type: str = ..., **options: Unpack[_Options]
) -> Any: ...
@overload
def predict(
    object: _Forest,
    newdata: Any = ...,
    type: Literal["response", "class"] = ...,
    **options: Unpack[_Options],
) -> pd.Series: ...
@overload
def predict(
    object: _Forest, newdata: Any = ..., type: _TableType = ..., **options: Unpack[_Options]
) -> pd.DataFrame: ...
@overload
def predict(
    object: _Forest, newdata: Any = ..., type: str = ..., **options: Unpack[_WithTrees]
) -> Prediction: ...
@overload
def predict(
    object: _Forest, newdata: Any = ..., type: str = ..., **options: Unpack[_WithProximity]
) -> Prediction: ...
@overload
def predict(
    object: _Forest, newdata: Any = ..., type: str = ..., **options: Unpack[_WithNodes]
) -> Prediction: ...
@overload
def predict(
    object: _Forest,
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

    With an xarray raster as the new data, any model gives a map on the same grid, and with a
    Dask DataFrame a lazy result. A scikit-learn estimator also takes `type`, and a classifier's
    "prob" is a DataFrame.

    With `interval="prediction"`, any regression forest gives the columns `fit`, `lwr` and `upr`. On
    average those limits hold the share `level` of new rows' responses, 0.95 by default.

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
    if not (is_model(object) or hasattr(object, "predict")):
        raise TypeError(f"predict() takes a fitted model first, not {type(object).__name__}.")
    return (model_of(object) if is_model(object) else object).predict(*args, **kwargs)
