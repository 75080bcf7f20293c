"""Adding batches of trees to a forest's accumulators, in tree order and from any thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter

from pyrandomforest.engine.batches import BatchResult, BatchTask
from pyrandomforest.engine.forest import Accumulator, Forest


@dataclass
class _Queue:
    """Some accumulators, or one block of their rows, which take the batches one at a time."""

    accumulators: list[Accumulator]
    block: int
    n_trees: int
    busy: bool = False


class ForestBuilder:
    """Takes a forest, which it changes, from its present number of trees to `n_trees`.

    Batches may be submitted in any order. The thread that submits one also does whatever adding
    has become possible, and never waits for another, so no thread has to do the adding alone.
    """

    def __init__(self, forest: Forest, n_trees: int, task: BatchTask) -> None:
        self._forest, self._lock = forest, threading.Lock()
        self._waiting: dict[int, BatchResult] = {}
        for each in forest.results.values():
            each.open(forest, n_trees, task)
        own = forest.results.values()
        by_rows, whole = ([a for a in own if a.by_rows == flag] for flag in (True, False))
        self._queues = [_Queue(whole, 0, forest.n_trees)]
        self._queues += [_Queue(by_rows, block, forest.n_trees) for block in range(task.n_blocks)]

    def submit(self, batch: BatchResult) -> None:
        with self._lock:
            self._waiting[batch.first] = batch
        for queue in self._queues:
            while self._advance(queue):
                pass

    def _advance(self, queue: _Queue) -> bool:
        """Give a queue its next batch, unless that has not arrived or the queue is busy."""
        with self._lock:
            if queue.busy or queue.n_trees not in self._waiting:
                return False
            queue.busy, batch = True, self._waiting[queue.n_trees]
        deferred = []
        try:
            for each in queue.accumulators:
                deferred.append(each.add(self._forest, batch, queue.block))
            with self._lock:
                queue.busy, queue.n_trees = False, batch.places.stop
                self._forest.n_trees = min(each.n_trees for each in self._queues)
                if self._forest.n_trees >= queue.n_trees:
                    del self._waiting[batch.first]
        finally:
            for work in filter(None, deferred):
                work()
        return True

    def finish(self, n_jobs: int) -> None:
        for each in self._forest.results.values():
            each.close(self._forest, n_jobs)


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
