"""`readRDS`, `readRData` and `saveRDS`."""

import codecs
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from pyrandomforest._util.arguments import choice, flag, named_arguments
from pyrandomforest._util.messages import listing, warn
from pyrandomforest._util.resources import require_extra
from pyrandomforest.engine.storage import without_rows
from pyrandomforest.interop.r_files.randomforest_reader import as_forest
from pyrandomforest.interop.r_files.ranger_reader import RangerClassifier, as_ranger
from pyrandomforest.interop.r_files.recipes import as_workflow, steps_for_new_data
from pyrandomforest.interop.r_files.rpart_reader import as_rpart
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.interop.r_files.variables import ColumnHints
from pyrandomforest.interop.r_files.wrappers import (
    bare_forests,
    find_models,
    read_model,
    refuse_clipping,
)
from pyrandomforest.model.base import forest_without_preprocessing, model_of
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.packages.ranger.fitted import RangerForest
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.storage.files import write_atomically
from pyrandomforest.storage.state import require

FilePath = str | os.PathLike[str]


@contextmanager
def _opened(path: FilePath, workspace: bool, encoding: str | None) -> Iterator[Value]:
    """Yield a file's object, and make any fault in using it a ValueError that names the file."""
    require_extra("r")
    from pyrandomforest.interop.r_files.serialization import parse

    try:
        codecs.lookup("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding must be one such as "cp1252", not {encoding!r:.60}.') from None
    with Path(path).expanduser().open("rb") as file:
        try:
            value, is_workspace = parse(file, encoding)
            require(workspace or not is_workspace, "R's save wrote it, so use readRData")
            require(is_workspace or not workspace, "R's saveRDS wrote it, so use readRDS")
            yield value
        # Damage surfaces from the decompressors, rdata and NumPy under a dozen exception types.
        except Exception as fault:
            cause = f"{fault!s:.1500}".rstrip(".") or type(fault).__name__
            raise ValueError(f"Cannot read {os.fspath(path)!r}: {cause}.") from fault


def _how_to_read_data(values: Iterable[Value], function: str) -> str:
    if not any(value.inherits("data.frame") for value in values):
        return ""
    return f". To read a data frame, use the rdata package: rdata.{function}(file)"


def _pick(models: dict[str, Value], name: str) -> Value:
    choices = bare_forests(models) | models
    known = listing(list(filter(None, models)), 20) or "one, which needs no name"
    require(name in choices, f"it has no forest {name!r}, only {known}")
    return choices[name]


def _only_model(value: Value, name: str | None) -> Value:
    models = dict(find_models(value))
    if not models:
        kinds = value.attribute("class").keywords()
        found = f" but an object of class {listing(kinds):.200}" if kinds else ""
        raise ValueError(f"it holds no randomForest{found}{_how_to_read_data([value], 'read_rds')}")
    first = next(iter(models))
    require(
        name is not None or len(models) == 1,
        f"it holds the forests {listing(models, 20)}. Pick one, as in name={first!r}",
    )
    return _pick(models, first if name is None else name)


def _forest(value: Value, hints: ColumnHints) -> Any:
    if value.inherits("workflow") and steps_for_new_data(value):
        return as_workflow(value, _forest)
    fit: Any
    if (model := read_model(value)).forest.inherits("ranger"):
        forest = as_ranger(model, hints)
        predicts_classes = forest.n_classes and not value.inherits("ranger")
        fit = RangerClassifier(forest) if predicts_classes else Ranger(forest)
    else:
        fit = (as_rpart if model.forest.inherits("rpart") else as_forest)(model, hints)
    refuse_clipping(value, model_of(fit))
    if isinstance(fit, RandomForest) and fit.coefs is not None:
        warn(
            "This forest has a bias correction, which R's predict misapplies. Its predictions here "
            "are those that R gives for xtest, and differ by a constant from those of R's predict."
        )
    return fit


@named_arguments
def readRDS(
    file: FilePath,
    levels: Mapping[Any, Sequence[Any]] | None = None,
    dates: Mapping[Any, str] | None = None,
    *,
    name: str | None = None,
    encoding: str | None = None,
) -> Any:
    """Read a forest that R's `saveRDS` wrote. Nothing in the file is run, and all of it is checked.

    The result is a `RandomForest` or, for a forest of R's ranger, a `Ranger`, and for a tree of
    R's rpart an `Rpart`. A workflow whose recipe changes new data is a `tidymodels.Workflow`.

    Args:
        file: The file. The forest may be inside lists, or a fit of caret, parsnip or workflows.
        levels: The labels, in R's order, of the ordered factors and text columns for which R
            stored none. The error says which they are.
        dates: For each column of dates or times, which it is: "Date", "POSIXct" or "number".
        name: Which of several forests to read, as R would reach it: "rf", "fits$rf" or "[[2]]".
        encoding: That of the R that wrote the file, if the file does not state it.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     saveRDS(randomForest("Species ~ .", iris, ntree=50), f"{folder}/iris.rds")
    ...     readRDS(f"{folder}/iris.rds").predict(iris.head(2)).tolist()
    ['setosa', 'setosa']
    """
    hints = ColumnHints.read(levels, dates)
    with _opened(file, False, encoding) as value:
        rf = _forest(_only_model(value, name), hints)
    hints.refuse_unused()
    return rf


@named_arguments
def readRData(
    file: FilePath,
    levels: Mapping[Any, Sequence[Any]] | None = None,
    dates: Mapping[Any, str] | None = None,
    names: str | Sequence[str] | None = None,
    *,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Read the forests in a workspace that R's `save` or `save.image` wrote, by their names.

    Args:
        file: The file. Its other objects are passed over.
        levels: As for `readRDS`. They apply to every forest that lacks them.
        dates: As for `readRDS`.
        names: The forests to read, if not all of them. One in a list is named as "fits$rf".
        encoding: As for `readRDS`.

    >>> readRData("no such.RData")
    Traceback (most recent call last):
    FileNotFoundError: ...
    """
    hints, forests = ColumnHints.read(levels, dates), {}
    with _opened(file, True, encoding) as workspace:
        objects = dict(workspace.cells())
        models = dict(pair for key, value in objects.items() for pair in find_models(value, key))
        require(
            models,
            f"there is no randomForest among its objects ({listing(objects):.300})"
            + _how_to_read_data(objects.values(), "read_rda"),
        )
        faults = []
        for name in models if names is None else [names] if isinstance(names, str) else names:
            value = _pick(models, name)
            try:
                forests[name] = _forest(value, hints)
            except ValueError as fault:
                others = ". To read other forests, pass their names" * (len(models) > 1)
                faults.append(f"in {name!r}, {str(fault).rstrip('.')}")
                # One that merely lies in some list does not keep the others from being read.
                require(names is None and name not in objects, faults[-1] + others)
        require(forests or not faults, ". ".join(faults))
        for cause in faults:
            warn(f"A forest is passed over: {cause}.")
    hints.refuse_unused()
    return forests


@named_arguments
def saveRDS(
    object: RandomForest | Ranger,
    file: FilePath,
    compress: bool | str = True,
    *,
    keep_rows: bool = True,
) -> None:
    """Write a forest for R's randomForest or ranger package, without its training predictors.

    The file is replaced in one step, so a failed save leaves the old one whole.

    Args:
        object: A forest from `randomForest` or `ranger`. R's package of that name reads it.
        file: The file.
        compress: True for "gzip", False for none, or "bzip2", "xz" or "zstd".
        keep_rows: With False, the file has no responses, row labels, bags or out-of-bag
            predictions. R still predicts new data, but gives no quantiles or standard errors.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ . + log(crim)", load_dataset("Boston"), ntree=50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     saveRDS(rf, f"{folder}/boston.rds")
    ...     os.listdir(folder)
    ['boston.rds']
    """
    forest = forest_without_preprocessing(object, "The first argument of saveRDS(object, file)")
    if forest.calibration:
        raise ValueError(
            "R has no forest that predicts as an autoForest does. Keep it with save(), or serve it "
            "with to_onnx()."
        )
    fitted = model_of(object).forest_for_export() or forest
    keep_rows = flag("keep_rows", keep_rows)
    require_extra("r")
    from pyrandomforest.interop.r_files.randomforest_writer import as_r_object
    from pyrandomforest.interop.r_files.ranger_writer import as_r_ranger
    from pyrandomforest.interop.r_files.serialization import METHODS, open_compressed, write

    if isinstance(compress, str):
        method = choice("compress", compress, METHODS)
    else:
        method = "gzip" if flag("compress", compress) else ""
    if isinstance(fitted, RangerForest):
        built = as_r_ranger(fitted if keep_rows else Ranger(fitted)._without_rows()._fitted)
    else:
        built = as_r_object(fitted if keep_rows else without_rows(fitted))

    def write_to(draft: IO[bytes]) -> None:
        with open_compressed(draft, method, "wb") if method else nullcontext(draft) as stream:
            write(stream, built)

    write_atomically(file, write_to)
