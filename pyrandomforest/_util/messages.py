"""The words of errors and warnings: lists, suggestions, and the caller's names for arguments."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back this package's warnings. Unlike `catch_warnings`, it affects no other thread."""
    before = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(before)


def warn(message: str) -> None:
    """Warn, pointing at the caller's line outside this package."""
    if _quiet.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("pyrandomforest."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items, and count the rest."""
    values = list(items)
    shown = ", ".join(repr(str(v)) if isinstance(v, str) else str(v) for v in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(word: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" if a known name is close, or else nothing."""
    names = {str(name).strip().casefold(): str(name) for name in known}
    given = str(word).strip().casefold()
    # R accepts the start of an argument's name, so scripts have `prox=` and `imp=`.
    close = [name for name in names if len(given) > 2 and name.startswith(given)]
    close = sorted(close, key=len) or difflib.get_close_matches(given, names, n=1)
    return f" Did you mean {names[close[0]]!r}?" if close else ""


class ArgumentNames(NamedTuple):
    """The caller's name for each of randomForest's arguments."""

    ntree: str = "ntree"
    nodesize: str = "nodesize"
    maxnodes: str = "maxnodes"
    keep_forest: str = "keep_forest"
    sampsize: str = "sampsize"
    n_jobs: str = "n_jobs"


_NAMES = ContextVar("argument_names", default=ArgumentNames())  # noqa: B039


def argument_names() -> ArgumentNames:
    return _NAMES.get()


@contextmanager
def using_names(names: ArgumentNames) -> Iterator[None]:
    """Have this thread's messages use these names."""
    token = _NAMES.set(names)
    try:
        yield
    finally:
        _NAMES.reset(token)
