"""What the caller of a fit calls its arguments, for the messages that name them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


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
