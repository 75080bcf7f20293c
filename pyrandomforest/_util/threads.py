"""Running kernels on threads.

Each call has a pool of its own. Unlike Numba's threading layers, that survives a fork and any
number of concurrent callers.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from pyrandomforest._util.arguments import whole_number
from pyrandomforest._util.resources import cpu_quota

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024

_worker = threading.local()


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`. None or -1 is every core that the process may use, -2 all but one."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    cores = min(cores, cpu_quota() or cores)
    if n_jobs is None:
        return cores
    count = whole_number("n_jobs", n_jobs, least=-MAX_THREADS, most=MAX_THREADS)
    if count == 0:
        raise ValueError("n_jobs cannot be 0. Give a number of threads, or None for every core.")
    return count if count > 0 else max(1, cores + 1 + count)


def spans(start: int, stop: int, length: int) -> list[range]:
    """Cut a range into pieces of at most this length."""
    return [range(first, min(first + length, stop)) for first in range(start, stop, length)]


def block_of(n_rows: int, block: int, n_blocks: int) -> slice:
    """Return one of `n_blocks` nearly equal blocks of rows."""
    return slice(n_rows * block // n_blocks, n_rows * (block + 1) // n_blocks)


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item in turn, working a few items ahead on threads."""
    pending = iter(items)
    first = list(islice(pending, 2))
    if n_jobs == 1 or len(first) < 2:
        yield from map(function, chain(first, pending))
        return
    ahead: deque[Future[Result]] = deque()
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(n_jobs, initializer=lambda: setattr(_worker, "abandoned", abandoned))
    try:
        for item in chain(first, pending):
            ahead.append(pool.submit(function, item))
            # Enough to keep every thread busy, and few enough to bound the memory they hold.
            if len(ahead) > 2 * n_jobs:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """On a thread of `in_order`, give up if nobody waits for the result, as after Ctrl-C."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


def for_each(function: Callable[[Item], object], items: Iterable[Item], n_jobs: int) -> None:
    """Call a function that writes its results in place on every item."""
    deque(in_order(function, items, n_jobs), maxlen=0)
