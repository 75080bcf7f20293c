"""A second thread for a fit on R's stream, to do the work that draws nothing."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter

_LEAST_SECONDS = 2e-3
"""Jobs that come more often than this are mostly Python, and would only contend for the GIL."""


class Background:
    """Runs jobs in order, each beside whatever the caller does until it hands over the next.

    So at most one job holds memory meanwhile. A job's error is raised by the next `run` or `wait`.
    """

    def __init__(self, n_jobs: int) -> None:
        self._pool = ThreadPoolExecutor(1) if n_jobs > 1 else None
        self._running: Future[None] | None = None
        self._last = perf_counter()

    def run(self, job: Callable[..., None], *arguments: object) -> None:
        worthwhile = perf_counter() - self._last >= _LEAST_SECONDS
        self.wait()
        if self._pool is not None and worthwhile:
            self._running = self._pool.submit(job, *arguments)
        else:
            job(*arguments)
        self._last = perf_counter()

    def wait(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.result()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
