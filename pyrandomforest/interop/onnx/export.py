"""`to_onnx`."""

import os
from typing import Any

from pyrandomforest._util.arguments import named_arguments, whole_number
from pyrandomforest._util.extras import require_extra
from pyrandomforest.analysis.leaf_outputs import averages_shares
from pyrandomforest.companions.gbm.model import Gbm, read_tree_count
from pyrandomforest.forest.base import Forest
from pyrandomforest.forest.model import forest_of
from pyrandomforest.growers.base import Task
from pyrandomforest.storage.archive import write_atomically


def _exportable(model: Any) -> Forest:
    if hasattr(model, "finalModel"):
        raise TypeError(
            "A train fit cannot be written as ONNX, since it prepares its columns itself. Its "
            "finalModel can, and takes them as dummies and after any preprocessing."
        )
    if not isinstance(getattr(getattr(model, "forest_", model), "_fitted", None), Forest):
        raise TypeError(
            "to_onnx(model, path) takes a fitted forest, estimator or gbm first, not "
            f"{type(model).__name__}."
        )
    forest = forest_of(model)
    if forest.task == Task.UNSUPERVISED:
        raise ValueError("An unsupervised forest has no response to predict.")
    return forest


@named_arguments
def to_onnx(model: Any, path: str | os.PathLike[str], *, n_trees: int | None = None) -> None:
    """Write a forest of any kind, or a gbm, as a file that ONNX Runtime 1.25 or later can serve.

    The file has one input for each original column, under its name, of shape `(n_rows, 1)`:
    doubles, or strings for a factor. Its outputs are `predicted`, `(n_rows,)`, and for classes
    `prob`, `(n_rows, n_classes)`. It needs the extra "onnx".

    Args:
        model: The fitted model.
        path: The file to write. It is replaced in one step.
        n_trees: For a gbm, how many trees to use. By default, as many as `predict` does.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     to_onnx(rf, f"{folder}/boston.onnx")
    ...     os.listdir(folder)
    ['boston.onnx']
    """
    require_extra("onnx")
    from pyrandomforest.interop.onnx.models import forest_model, gbm_model

    if isinstance(model, Gbm):
        count = model._usual_count() if n_trees is None else whole_number("n_trees", n_trees)
        written = gbm_model(model._fitted, read_tree_count(model._fitted, count))
    elif n_trees is not None:
        raise TypeError("n_trees is for a gbm. A forest is written with all its trees.")
    else:
        forest = _exportable(model)
        written = forest_model(forest, averages_shares(model))
    write_atomically(path, lambda file: file.write(written.SerializeToString()))
