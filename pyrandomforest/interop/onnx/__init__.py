"""Writing a model as an ONNX graph. The modules inside need the extra, and this one does not."""

import os
from typing import Any

from pyrandomforest._util.arguments import named_arguments
from pyrandomforest._util.resources import require_extra
from pyrandomforest.model.base import model_of
from pyrandomforest.model.intervals import IntervalScale
from pyrandomforest.storage.files import write_atomically


@named_arguments
def to_onnx(
    model: Any,
    path: str | os.PathLike[str],
    *,
    n_trees: int | None = None,
    interval: str | None = None,
    level: float | None = None,
) -> None:
    """Write a model of any kind as a file that ONNX Runtime 1.25 or later can serve.

    The file has one input for each original column, under its name, of shape `(n_rows, 1)`:
    doubles, or strings for a factor. Its outputs are `predicted`, `(n_rows,)`, and for classes
    `prob`, `(n_rows, n_classes)`. A `train` fit's dummy columns and preprocessing are computed
    in the file. It needs the extra "onnx".

    Args:
        model: The fitted model.
        path: The file to write. It is replaced in one step.
        n_trees: For a gbm, how many trees to use. By default, as many as `predict` does.
        interval, level: As in `predict`. The file then has the outputs `lwr` and `upr` too, and is
            twice as large.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ .", load_dataset("Boston"), ntree=30, random_state=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     to_onnx(rf, f"{folder}/boston.onnx")
    ...     os.listdir(folder)
    ['boston.onnx']
    """
    require_extra("onnx")
    from pyrandomforest.interop.onnx.models import onnx_model

    view = model_of(model, "The first argument of to_onnx(model, path)")
    multiples = IntervalScale.of(view, interval, level) if interval or level else None
    written = onnx_model(view, view.first_trees(n_trees), multiples)
    write_atomically(path, lambda file: file.write(written.SerializeToString()))
