"""`readRDS`, `readRData` and `saveRDS`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from pyrandomforest.archive import write_atomically
from pyrandomforest.arguments import choice, flag, named_arguments
from pyrandomforest.extras import require_extra
from pyrandomforest.forest.model import RandomForest, fitted_of
from pyrandomforest.interop.r_files.compression import METHODS, open_compressed
from pyrandomforest.interop.r_files.reading import as_forest
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.interop.r_files.variables import Answers
from pyrandomforest.messages import listing, warn
from pyrandomforest.state import require

FilePath = str | os.PathLike[str]


@contextmanager
def _opened(path: FilePath, workspace: bool) -> Iterator[Value]:
    """Yield a file's object, and make any fault in using it a ValueError that names the file."""
    require_extra("r")
    from pyrandomforest.interop.r_files.parsing import parse

    with Path(path).expanduser().open("rb") as file:
        try:
            value, is_workspace = parse(file)
            require(workspace or not is_workspace, "R's save wrote it, so use readRData")
            require(is_workspace or not workspace, "R's saveRDS wrote it, so use readRDS")
            yield value
        # Damage surfaces from the decompressors, rdata and NumPy under a dozen exception types.
        except Exception as fault:
            cause = f"{fault!s:.1500}".rstrip(".") or type(fault).__name__
            raise ValueError(f"Cannot read {os.fspath(path)!r}: {cause}.") from fault


def _holds_forest(value: Value) -> bool:
    return (value["finalModel"] if value.inherits("train") else value).inherits("randomForest")


def _forest(value: Value, answers: Answers) -> RandomForest:
    if not _holds_forest(value):
        kinds = value.attribute("class").texts()
        if not kinds and any(map(_holds_forest, value.items())):
            raise ValueError("it holds a list. In R, save each of the forests in it by itself")
        found = f" but an object of class {listing(kinds):.200}" if kinds else ""
        raise ValueError(f"it holds no randomForest{found}")
    if value.inherits("train"):
        require(
            not (value["preProcess"] or value["recipe"]),
            "caret transforms the predictors of this model before its forest sees them. To do "
            "that yourself, save the finalModel alone",
        )
        value = value["finalModel"]
    rf = as_forest(value, answers)
    if rf.coefs is not None:
        warn(
            "This forest has a bias correction, which R's predict misapplies. Its predictions here "
            "are those that R gives for xtest, and differ by a constant from those of R's predict."
        )
    return rf


@named_arguments
def readRDS(
    file: FilePath,
    levels: Mapping[Any, Sequence[Any]] | None = None,
    dates: Mapping[Any, str] | None = None,
) -> RandomForest:
    """Read a forest that R's `saveRDS` wrote. Nothing in the file is run, and all of it is checked.

    Args:
        file: The file. It may also hold a caret model, whose `finalModel` is then read.
        levels: The labels, in R's order, of the ordered factors and text columns for which R
            stored none. The error says which they are.
        dates: Likewise "Date", "POSIXct" or "number" for each column of dates or times.

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> iris = load_dataset("iris")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     saveRDS(randomForest("Species ~ .", iris, ntree=50), f"{folder}/iris.rds")
    ...     readRDS(f"{folder}/iris.rds").predict(iris.head(2)).tolist()
    ['setosa', 'setosa']
    """
    answers = Answers.read(levels, dates)
    with _opened(file, workspace=False) as value:
        rf = _forest(value, answers)
    answers.refuse_unused()
    return rf


@named_arguments
def readRData(
    file: FilePath,
    levels: Mapping[Any, Sequence[Any]] | None = None,
    dates: Mapping[Any, str] | None = None,
    names: str | Sequence[str] | None = None,
) -> dict[str, RandomForest]:
    """Read the forests in a workspace that R's `save` or `save.image` wrote, by their names.

    Args:
        file: The file. Its other objects are passed over.
        levels: As for `readRDS`. They apply to every forest that lacks them.
        dates: Likewise.
        names: The forests to read, if not all of them.

    >>> readRData("no such.RData")
    Traceback (most recent call last):
    FileNotFoundError: ...
    """
    answers, forests = Answers.read(levels, dates), {}
    with _opened(file, workspace=True) as workspace:
        objects = dict(workspace.cells())
        found = [name for name, value in objects.items() if _holds_forest(value)]
        require(found, f"there is no randomForest among its objects ({listing(objects):.300})")
        for name in found if names is None else [names] if isinstance(names, str) else names:
            require(name in found, f"it has no forest {name!r}, only {listing(found, 20)}")
            try:
                forests[name] = _forest(objects[name], answers)
            except ValueError as fault:
                others = ". To read other forests, pass their names" * (len(found) > 1)
                raise ValueError(f"in {name!r}, {str(fault).rstrip('.')}{others}") from fault
    answers.refuse_unused()
    return forests


@named_arguments
def saveRDS(object: RandomForest, file: FilePath, compress: bool | str = True) -> None:
    """Write a forest for R's randomForest package, without its training predictors.

    The file is replaced in one step, so a failed save leaves the old one whole.

    Args:
        object: The forest.
        file: The file.
        compress: True for "gzip", False for none, or "bzip2", "xz" or "zstd".

    >>> import tempfile
    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("medv ~ . + log(crim)", load_dataset("Boston"), ntree=50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     saveRDS(rf, f"{folder}/boston.rds")
    ...     os.listdir(folder)
    ['boston.rds']
    """
    fitted = fitted_of(object, "The first argument of saveRDS(object, file)")
    if isinstance(compress, str):
        method = choice("compress", compress, METHODS)
    else:
        method = "gzip" if flag("compress", compress) else ""
    require_extra("r")
    from pyrandomforest.interop.r_files.building import write
    from pyrandomforest.interop.r_files.writing import as_r_object

    built = as_r_object(fitted)

    def write_to(draft: IO[bytes]) -> None:
        with open_compressed(draft, method, "wb") if method else nullcontext(draft) as stream:
            write(stream, built)

    write_atomically(file, write_to)
