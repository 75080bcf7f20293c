"""The progress bar of a long fit."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

QUIET_SECONDS = 2.0


def _someone_is_watching() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(total: int, unit: str = "tree", show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with how many are done so far."""
    start = time.monotonic()
    show = show and _someone_is_watching()
    bar: Any = None

    def report(done: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif show and time.monotonic() - start > QUIET_SECONDS:
            from tqdm import tqdm

            bar = stack.enter_context(tqdm(total=total, initial=done, unit=unit, leave=False))

    with ExitStack() as stack:
        yield report
