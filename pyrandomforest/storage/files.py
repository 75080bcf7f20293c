"""`save` and `load`, for every kind of model."""

import os
from functools import singledispatch
from pathlib import Path
from typing import Any, TypeVar, overload

from pyrandomforest._util.arguments import flag, named_arguments
from pyrandomforest.storage.archive import read_state, starts_as_archive, write_state
from pyrandomforest.storage.state import InvalidState, Stored, restore

_R_READERS = {"rds": "readRDS", "rdata": "readRData", "rda": "readRData"}

Model = TypeVar("Model")


@singledispatch
def as_stored(model: Any) -> Stored:
    """Return what `save` writes for a model. A class that cannot be `Stored` registers this."""
    if not isinstance(model, Stored):
        raise TypeError(
            "save(model, path) takes a fitted model of this package first, such as a forest, "
            f"not {type(model).__name__}. Pickle other objects."
        )
    return model


@named_arguments
def save(model: Any, path: str | os.PathLike[str], *, keep_rows: bool = True) -> None:
    """Write a model to one file, without its training predictors.

    The file is replaced in one step, so a failed save leaves the old one whole.

    Args:
        model: A fitted model of this package, or an estimator of `pyrandomforest.sklearn`.
        path: The file to write.
        keep_rows: With False the file is much smaller, and holds no response, label, weight or
            out-of-bag result by row. The model still predicts new data exactly, so a leaf that had
            one row still holds that row's response.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rf, f"{folder}/boston.npz")
    ...     os.listdir(folder)
    ['boston.npz']
    """
    write_state(path, as_stored(model)._state(flag("keep_rows", keep_rows)))


@overload
def load(path: str | os.PathLike[str], kind: type[Model]) -> Model: ...
@overload
def load(path: str | os.PathLike[str], kind: None = None) -> Any: ...
@named_arguments
def load(path: str | os.PathLike[str], kind: type | None = None) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run, and all of it is checked.

    Args:
        path: The file to read.
        kind: The class that you expect, such as `RandomForest`. Any other model is then an error,
            and a type checker knows the result.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rf, f"{folder}/boston.npz")
    ...     load(f"{folder}/boston.npz").predicted.equals(rf.predicted)
    True
    """
    if not isinstance(kind, type | None):
        raise TypeError(f"kind must be a class, such as RandomForest, not {kind!r:.60}.")
    model = _read_model(path)
    if kind is not None and not isinstance(model, kind):
        raise TypeError(
            f"{os.fspath(path)!r} holds a {type(model).__name__}, not a {kind.__name__}."
        )
    return model


def _read_model(path: str | os.PathLike[str]) -> Any:
    name = os.fspath(path)
    with Path(path).expanduser().open("rb") as file:
        reader = _R_READERS.get(name.rpartition(".")[2].lower())
        if reader and not starts_as_archive(file):
            raise ValueError(
                f"load reads the files that save writes. For R's files, use {reader}({name!r})."
            )
        try:
            state = read_state(file)
            return restore(state.header, state.arrays)
        except InvalidState as fault:
            cause = f"{fault!s:.300}".rstrip(".")
            raise ValueError(f"Cannot load {name!r}: {cause}.") from fault
        except Exception as fault:
            fault.add_note(f"This was raised while loading {name!r}.")
            raise
