"""`save` and `load`, for every kind of model."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from pyrandomforest.archive import read_state, write_state
from pyrandomforest.arguments import named_arguments
from pyrandomforest.state import Stored, require

_MODELS = {
    "forest": ("pyrandomforest.forest", "RandomForest"),
    "tree": ("pyrandomforest.companions.tree", "Tree"),
    "gbm": ("pyrandomforest.companions.gbm", "Gbm"),
}


@named_arguments
def save(model: Stored, path: str | os.PathLike[str]) -> None:
    """Write a forest, tree or gbm to one file, without its training predictors.

    The file is replaced in one step, so a failed save leaves the old one whole.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rf, f"{folder}/boston.npz")
    ...     os.listdir(folder)
    ['boston.npz']
    """
    if not isinstance(model, Stored):
        raise TypeError(
            f"save(model, path) takes a forest, tree or gbm first, not {type(model).__name__}."
        )
    write_state(path, model._state())


@named_arguments
def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run, and all of it is checked.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(rf, f"{folder}/boston.npz")
    ...     load(f"{folder}/boston.npz").predicted.equals(rf.predicted)
    True
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            state = read_state(file)
            require(state.kind() in _MODELS, "it holds a kind of model that this release lacks")
            module, name = _MODELS[state.kind()]
            return getattr(import_module(module), name)._read(state)
        # Damage surfaces from zipfile, json, NumPy and pandas under a dozen exception types.
        except Exception as fault:
            cause = f"{fault!s:.300}".rstrip(".") or type(fault).__name__
            raise ValueError(f"Cannot load {os.fspath(path)!r}: {cause}.") from fault
