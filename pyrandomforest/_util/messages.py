"""What the user is told while a call runs: warnings, the wording of errors, and progress bars."""

import difflib
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple, TypeVar

Value = TypeVar("Value")

_held: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


@contextmanager
def set_in_context(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Give a context variable this value, on this thread, until the `with` block ends."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def quietly(held: list[str] | None = None) -> AbstractContextManager[None]:
    """Hold back this package's warnings, and add their messages to `held` if it is given.

    Unlike `catch_warnings`, it affects no other thread.
    """
    return set_in_context(_held, [] if held is None else held)


def warn(message: str) -> None:
    """Warn, pointing at the caller's line outside this package."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    own = "pyrandomforest.", "functools"  # singledispatch puts a frame among ours.
    while frame and frame.f_globals.get("__name__", "").startswith(own):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def _quoted(item: object) -> str:
    return repr(str(item)) if isinstance(item, str) else str(item)


def listing(items: Iterable[Value], most: int = 8, show: Callable[[Value], str] = _quoted) -> str:
    """Show the first few items, and count the rest."""
    values = list(items)
    shown = ", ".join(map(show, values[:most]))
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
    """Return the names of arguments that this thread's messages should use."""
    return _NAMES.get()


def using_names(names: ArgumentNames) -> AbstractContextManager[None]:
    """Have this thread's messages use these names."""
    return set_in_context(_NAMES, names)


QUIET_SECONDS = 2.0


def _is_interactive() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(total: int, unit: str = "tree", show: bool = True) -> Iterator[Callable[[int], None]]:
    """Show a progress bar in a terminal or notebook. Yield a function to report the count done."""
    if not (show and _is_interactive()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, leave=False, delay=QUIET_SECONDS) as bar:
        yield lambda done: bar.update(done - bar.n)
