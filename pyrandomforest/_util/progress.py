"""The progress bar of a long fit."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 2.0


def _someone_is_watching() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(total: int, unit: str = "tree", show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with how many are done so far."""
    if not (show and _someone_is_watching()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, leave=False, delay=QUIET_SECONDS) as bar:
        yield lambda done: bar.update(done - bar.n)
